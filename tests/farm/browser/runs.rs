//! What a run's, a case's, a shard's and a volunteer's pages say is so, and is the answer.

use gfxfarm_jobs::report::Verdict;

use super::CONVOLUTIONS;
use crate::harness::{Browser, Farm, Gpu, Lab, RUNTIME_HANG, assert_has, numbered};

#[test]
#[ignore = "needs chromium and chromedriver"]
fn causes_keep_codes_apart_show_where_values_vary_and_have_no_colour_codes() {
    let lab = Lab::new();
    let mut farm = Farm::start(&lab, "");
    farm.cpu_agents(&["a"]);
    let wrong = "echo \"Forward Convolution FAILED: $([ $n = 1 ] && echo 0.0011 || echo 9500000) > 1.5e-06\"; exit";
    lab.miopen_build("build", &[1, 2], wrong);
    let red = r"printf '\033[1;31mtoo red\033[0m\n'; exit 1";
    let exits = lab.suite("exits", "", &[("one", red), ("other", "exit 127")]);
    lab.write(
        "job.yaml",
        format!("name: test\nretry: {{attempts: 1}}\nsuites:\n{exits}{CONVOLUTIONS}"),
    );
    let results = farm.run("--build build").expect(Verdict::Failed);

    let browser = Browser::of_admin(&farm);
    browser.go(&format!("/runs/{}", results.run));
    for text in [browser.text("#causes"), results.text.clone()] {
        for part in [
            "[0.0011 … 9500000] > 1.5e-06",
            " 9500000 > 1.5e-06",
            " 0.0011 > 1.5e-06",
            "code 1: too red\n",
            "code 127\n",
        ] {
            assert_has(&text, part);
        }
    }
    assert_has(&results.text, "| too red\n");
    browser.go(&format!("/runs/{}/case?name=one", results.run));
    assert_eq!(browser.text(".log"), "too red");
}

#[test]
#[ignore = "needs chromium and chromedriver"]
fn the_newest_attempts_of_a_much_retried_case_have_their_output() {
    let lab = Lab::new();
    let mut farm = Farm::start(&lab, "");
    farm.cpu_agents(&["a"]);
    lab.job("", &[("wrong", "echo start $(wc -l <$LAB/ledger).; exit 1")]);
    let mut run = farm.run("").run.to_string();
    while lab.starts("wrong") < 11 {
        run = farm.gfxfarm(&format!("retry {run} --wait --json -")).results().run.to_string();
    }
    let browser = Browser::of_admin(&farm);
    browser.go(&format!("/runs/{run}/case?name=wrong"));
    assert_has(
        browser.text(".attempt:last-child .log"),
        &format!("start {}.", lab.starts("wrong")),
    );
    assert_has(browser.text(".log"), "start 1.");
    assert_has(browser.text(".attempt"), "Its output is left out here");
}

#[test]
#[ignore = "needs chromium and chromedriver"]
fn a_run_leads_with_what_a_quarantined_device_failed_and_a_shard_with_its_fault() {
    let lab = Lab::new();
    let mut farm = Farm::start(&lab, "");
    farm.gpu_agents(Gpu::GFX1100, &["a", "bad"]);
    let script = format!(
        "if [ $GFXFARM_AGENT = bad ]; then echo $CASE >$LAB/bad.sick; {RUNTIME_HANG}; fi; \
         until [ -e $LAB/bad.sick ]; do sleep 0.05; done"
    );
    lab.job("", &numbered(6, &script));
    let run = farm.run("").expect(Verdict::Passed).run.clone();
    let victim = lab.read("bad.sick").trim().to_owned();

    let browser = Browser::of_admin(&farm);
    browser.go(&format!("/runs/{run}"));
    assert_eq!(browser.ask("document.querySelector('.card').id"), "answers");
    assert_has(browser.text("#answers"), "quarantined bad/0000:03:00.0");
    assert_has(browser.text("#answers"), &format!("1 case failed on it: {victim}"));
    browser.click("#answers a[href*='failed=1']");
    browser.await_text(".pager", "1 to 1 of 1");
    browser.click("#cases td a");
    browser.await_text("h1", &victim);
    browser.click(".attempt a");
    browser.await_text("#outcome", "hang");
    assert_has(browser.text("#failures"), &format!("{victim}\ngpu_hang"));
    browser.click(".heading a");
    browser.await_text("#cases", &victim);
}

#[test]
#[ignore = "needs chromium and chromedriver"]
fn the_control_runs_answer_replaces_the_runs_own_on_every_page() {
    let lab = Lab::new();
    let mut farm = Farm::start(&lab, "");
    farm.gpu_agents(Gpu::GFX1100, &["a"]);
    lab.job("", &[("machines", "test ! -e $LAB/upgraded || exit 5"), ("builds", "${build}/check")]);
    farm.publish(1, "true");
    farm.gate(farm.run("--build v1").run.as_str(), 0);
    lab.write("upgraded", "");
    farm.publish(2, "exit 6");
    let run = farm.run("--build v2").run.clone();
    let control = farm.gate(&format!("{run} --wait"), 1).controls.remove(0);

    let browser = Browser::of_admin(&farm);
    browser.go(&format!("/runs/{run}"));
    assert_eq!(browser.text("#answers .badge"), "the build\nthe machine");
    assert_eq!(browser.text("#answers .finding a"), "builds\nmachines");
    assert_has(browser.text("#controls"), control.as_str());
    assert_has(browser.text("#causes"), "code 5\nthe machine");
    browser.go(&format!("/runs/{run}/case?name=machines"));
    assert_eq!(browser.text(".blame .badge"), "the machine");
}

#[test]
#[ignore = "needs chromium and chromedriver"]
fn a_phone_shows_how_to_lend_what_is_wanted_and_what_a_volunteer_found() {
    let lab = Lab::new();
    let mut farm = Farm::start(&lab, "--public --contact lend@example.com");
    farm.volunteers(Gpu::GFX1100, 1);
    lab.job("targets: [gfx1100]", &[("good", "true"), ("wrong", "exit 1")]);
    farm.run("--key key");
    lab.job("targets: [{arch: gfx1100, min_memory: 48GiB, labels: [cooled]}]", &[("big", "true")]);
    farm.submit("--key key");

    let browser = Browser::start(&lab);
    browser.emulate(390, "light");
    browser.open(&farm.url);
    browser.click("nav a[href='/volunteers']");
    browser.await_text("#lend a[href='mailto:lend@example.com']", "lend@example.com");
    assert_eq!(browser.ask("lend.getBoundingClientRect().bottom < innerHeight"), true);
    assert_has(browser.text("#wanted .lead"), "with 48.0 GiB, labelled cooled");
    assert_eq!(browser.count("#wanted .lead"), 1);
    browser.click("#volunteers a");
    browser.await_text("h1", "owner");
    assert_has(browser.text("#runs"), "found 1 failing\n\nwrong");
}
