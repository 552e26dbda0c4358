//! Every action can be taken twice, keeps the reader's place, and says what it did.

use gfxfarm_jobs::report::Verdict;
use gfxfarm_jobs::wire::{DeviceState, RunSummary};
use nix::sys::signal::Signal;

use crate::dashboard::{MARKUP, troubled_run};
use crate::harness::{Browser, ENTER, Farm, Gpu, Lab, Visitor, assert_has, eventually};

fn runs(farm: &Farm) -> Vec<RunSummary> {
    farm.gfxfarm("status --json -").expect(0).json()
}

#[test]
#[ignore = "needs chromium and chromedriver"]
fn an_operator_finds_a_failure_retries_it_and_drains_a_device() {
    let lab = Lab::new();
    let (farm, _) = troubled_run(&lab, "");
    let browser = Browser::start(&lab);
    browser.open(&farm.url);
    browser.enter("#token", &farm.token);
    browser.await_text(".matrix", "1 case failed");
    assert_eq!(browser.ask("document.cookie"), "");

    browser.click("a.cell.bad");
    browser.await_text("#causes", MARKUP);
    browser.click(".cause li a");
    browser.await_text(".attempt .log", &format!("said </pre>{MARKUP}"));
    assert_eq!(browser.text("h1"), MARKUP);
    assert_has(lab.shell(&browser.text(".script")).expect(1).stdout, MARKUP);

    lab.write("fixed", "");
    browser.click(".crumbs a + a");
    browser.await_text(".actions", "Retry");
    browser.click("#retry-run button");
    browser.await_text(".facts", "retry of");
    browser.await_text("#verdict", "passed");

    browser.click("nav a[href='/fleet']");
    browser.await_text("#devices", "Drain");
    browser.click("[formaction$='/drain']");
    browser.await_text("#devices", "drained by an operator");
    browser.click("[formaction$='/resume']");
    eventually("the device is back", || !browser.text("#devices").contains("drained"));
    farm.await_state("a", DeviceState::Idle);
    browser.click("[action='/sign-out'] button");
    browser.await_text("h1", "Sign in");
}

#[test]
fn retry_and_repeat_asked_many_times_at_once_start_one_run_each() {
    let lab = Lab::new();
    let mut farm = Farm::start(&lab, "");
    farm.cpu_agents(&["a"]);
    lab.job("", &[("wrong", "exit 1")]);
    let run = farm.run("").expect(Verdict::Failed).run.clone();
    let (url, token) = (&farm.url, &farm.token);
    for (action, form, total) in
        [("retry", "", 2), ("case/repeat", "name=wrong&origin=shell+on+cpu/linux&times=3", 3)]
    {
        let ask = || {
            let mut visitor = Visitor::of(url);
            visitor.sign_in(token);
            visitor.post(&format!("/runs/{run}/{action}"), form).headers["location"].clone()
        };
        let mut places = std::thread::scope(|scope| {
            [(); 4].map(|()| scope.spawn(ask)).map(|it| it.join().unwrap())
        })
        .to_vec();
        places.dedup();
        assert_eq!((places.len(), runs(&farm).len()), (1, total), "{action}");
    }
}

#[test]
#[ignore = "needs chromium and chromedriver"]
fn a_double_click_on_retry_starts_one_run_and_the_first_says_so() {
    let lab = Lab::new();
    let (farm, run) = troubled_run(&lab, "");
    let browser = Browser::of_admin(&farm);
    browser.go(&format!("/runs/{run}"));
    browser.double_click("#retry-run button");
    browser.await_text(".facts", "retry of");
    let all = runs(&farm);
    assert_eq!(all.len(), 2);

    browser.go(&format!("/runs/{run}"));
    assert_has(browser.text("main"), &format!("This run was retried as {}", all[0].run));
    assert_eq!(browser.count("#retry-run"), 0);
}

#[test]
#[ignore = "needs chromium and chromedriver"]
fn a_drain_keeps_the_filter_touches_one_device_and_shows_in_any_state() {
    let lab = Lab::new();
    let mut farm = Farm::start(&lab, "");
    farm.cpu_agents(&["aside"]);
    farm.gpu_agents(Gpu::GFX1100, &["Navi-1", "Navi-2", "gone"]);
    farm.stop_agent("gone", Signal::SIGTERM);
    farm.await_state("gone", DeviceState::Offline);
    let drained = || {
        Vec::from_iter(
            farm.devices().into_iter().filter(|it| it.drained).map(|it| it.agent.to_string()),
        )
    };
    let browser = Browser::of_admin(&farm);
    browser.go("/fleet");
    browser.enter("#q", "nAVI IDLE");
    browser.await_text("#devices header", "Show all");
    assert_eq!(browser.count("#devices tbody tr"), 2);

    browser.ask("window.neverReloaded = true");
    browser.double_click("[formaction*='/drain']");
    browser.await_text("[id^='device-Navi-1'] #done", "Drained.");
    assert_eq!(drained(), ["Navi-1"]);
    assert_eq!(
        (browser.count("#devices tbody tr"), browser.ask("neverReloaded")),
        (2, true.into())
    );
    assert_has(browser.ask("location.search").as_str().unwrap(), "q=nAVI+IDLE");

    browser.go("/fleet?q=gone");
    browser.tab_to("[formaction*='/drain']");
    browser.press(ENTER);
    browser.await_text("#done", "Drained.");
    assert_eq!(browser.text("#devices .badge"), "offline\ndrained");
    browser.tab_to("[formaction*='/resume']");
    browser.press(ENTER);
    browser.await_text("#done", "It takes work when its agent is back");
    assert_eq!(drained(), ["Navi-1"]);
}

#[test]
#[ignore = "needs chromium and chromedriver"]
fn an_operator_bisects_and_repeats_a_case_from_its_page() {
    let lab = Lab::new();
    let mut farm = Farm::start(&lab, "");
    farm.gpu_agents(Gpu::GFX1100, &["a"]);
    lab.job("", &[("sum", "${build}/check"), ("other", "true")]);
    (1..=4).for_each(|number| farm.publish(number, "[ $BUILD -lt 3 ]"));
    farm.run("--build main@v1").expect(Verdict::Passed);
    let run = farm.run("--build main@v4").expect(Verdict::Failed).run.clone();
    let (browser, case) = (Browser::of_admin(&farm), format!("/runs/{run}/case?name=sum"));

    browser.go(&case);
    browser.double_click("#bisect");
    browser.await_text("#bisections", "sum was broken by main@v3");
    assert_eq!(browser.count("#bisections .answer"), 1);

    browser.go(&case);
    assert_eq!(browser.count("#bisect"), 0);
    let others = lab.starts("other");
    browser.double_click("#repeat");
    browser.await_text(".facts", "20 times");
    browser.await_text(".overall", "20 failed");
    assert_has(browser.text(".facts"), "main@v4");
    assert_eq!((lab.starts("other"), browser.count("#retry-run")), (others, 0));
}
