//! The front page is green only for what the gate has passed.

use gfxfarm_jobs::report::Verdict;

use super::CONVOLUTIONS;
use crate::harness::{AWAIT_GO, Browser, Farm, Gpu, HANG, Lab, NEVER, Visitor, assert_has};

/// The first line's headline, its columns, and how many lines are failing.
fn front(browser: &Browser) -> [String; 3] {
    browser.go("/");
    [".headline", "th.night", "#failing b"].map(|part| browser.text(part).replace('\n', " "))
}

#[test]
#[ignore = "needs chromium and chromedriver"]
fn no_older_build_retry_side_run_or_cancel_turns_a_failing_line_green() {
    let lab = Lab::new();
    let mut farm = Farm::start(&lab, "");
    farm.gpu_agents(Gpu::GFX1100, &["a"]);
    lab.job("", &[("sum", "${build}/check")]);
    farm.gfxfarm(&format!(
        "schedule add nightly job.yaml {NEVER} --channel main --bisect-budget 0s"
    ))
    .expect(0);
    let browser = Browser::of_admin(&farm);
    farm.publish(1, "test -e $LAB/mended");
    let older = farm.nightly().run;
    farm.publish(2, "true");
    farm.nightly();
    assert_eq!(front(&browser), ["passed", "v1 v2", "0 of 1"]);
    farm.publish(3, "exit 1");
    front(&browser);
    assert_has(browser.text(".line"), "main@v3 is newer, and has not been run");
    assert_eq!(farm.nightly().verdict, Some(Verdict::Failed));
    let failing = ["failed", "v1 v2 v3", "1 of 1"];
    assert_eq!(front(&browser), failing);
    assert_has(browser.text(".line"), "Since v3");

    lab.write("mended", "");
    farm.gfxfarm(&format!("retry {older} --wait"));
    farm.run("--build v2").expect(Verdict::Passed);
    farm.run("--build v2 --change 7").expect(Verdict::Passed);
    assert_eq!(front(&browser), failing);
    assert_has(browser.text("#side-runs"), "change 7");
    assert_has(browser.text("#schedules"), "-02-29 03:00 UTC");
    browser.go("/runs");
    assert!(!browser.text("main").contains("change 7"));
    browser.click("a[href='/runs?side=1']");
    browser.await_text(".rows", "change 7");

    farm.publish(4, HANG);
    let run = farm.gfxfarm("schedule run-now nightly").expect(0).stdout.trim().to_owned();
    assert_eq!(front(&browser), ["not decided", "v1 v2 v3 v4", "1 of 1"]);
    farm.gfxfarm(&format!("cancel {run}"));
    let verdict = farm.gate(&format!("{run} --wait"), 3).verdict.unwrap();
    assert_eq!(front(&browser)[0], verdict.to_string());
}

#[test]
#[ignore = "needs chromium and chromedriver"]
fn a_line_is_not_decided_while_a_slowdown_is_timed_again_and_then_leads_to_the_times() {
    let lab = Lab::new();
    let mut farm = Farm::start(&lab, "");
    farm.gpu_agents(Gpu::GFX1100, &["a"]);
    lab.write("job.yaml", format!("name: test\nsuites:\n{CONVOLUTIONS}"));
    farm.gfxfarm(&format!(
        "schedule add nightly job.yaml {NEVER} --channel main --bisect-budget 0s"
    ))
    .expect(0);
    // Only the second timing runs the old build again.
    lab.miopen_build("v1", &[1, 2], &format!("[ ! -e $LAB/hold ] || {AWAIT_GO}"));
    farm.publish(1, "");
    farm.nightly();
    lab.write("hold", "");
    lab.miopen_build("v2", &[1, 2], "[ $n = 1 ] || ms=1500");
    farm.publish(2, "");
    let run = farm.gfxfarm("schedule run-now nightly").expect(0).stdout.trim().to_owned();

    let browser = Browser::of_admin(&farm);
    browser.await_text(".line", "it needed a second timing");
    assert_eq!(front(&browser), ["not decided", "v1 v2", "0 of 1"]);
    let mut operator = Visitor::of(&farm.url);
    operator.sign_in(&farm.token);
    assert_has(operator.page(&format!("/runs/{run}")), "not decided");
    lab.write("go", "");
    browser.await_text(".headline", "failed");
    assert_has(browser.text(".line"), "1 case became slower");

    browser.go(&format!("/runs/{run}"));
    assert_has(browser.text("#gate"), "1000.0000 ms to 1500.0000 ms");
    browser.go("/history");
    assert_eq!(browser.text(".drift"), "+25.0% since v1");
    browser.click(".drift");
    browser.await_text("#times tr:first-child", "1000 ms to 1500 ms\t+50.0%");
    browser.click("#times a");
    browser.await_text(".facts", "kernel_ms 1500");
    browser.click("a[href^='/history?']");
    browser.await_text(".figures", "Median kernel time\n1500 ms");

    // As many cases, and not the same ones.
    lab.miopen_build("v3", &[1, 3], "ms=10");
    farm.publish(3, "");
    farm.nightly();
    browser.go("/history");
    assert_eq!(
        (browser.count("circle"), browser.count(".trend"), browser.count(".drift")),
        (3, 1, 0)
    );
}

#[test]
#[ignore = "needs chromium and chromedriver"]
fn a_missed_slot_is_as_loud_as_a_failure_and_a_run_that_nobody_gated_is_not_decided() {
    let lab = Lab::new();
    let mut farm = Farm::start(&lab, "");
    farm.cpu_agents(&["a"]);
    lab.job("", &[("sum", "true ${build}")]);
    farm.publish(1, "");
    farm.run("--build v1").expect(Verdict::Passed);
    let browser = Browser::of_admin(&farm);
    assert_eq!(front(&browser), ["not decided", "v1", "0 of 1"]);
    assert_has(browser.text(".line"), "The run passed, and the gate has not been asked about it.");

    farm.gfxfarm(
        "schedule add often job.yaml --cron '*/2 * * * * *' --channel main --wait-for-build 0s",
    )
    .expect(0);
    browser.await_text("#missed b.bad", "1 of 1");
    assert_has(browser.text(".line .note.bad"), "no new build appeared in main");
    assert_has(browser.text("#schedules .badge.bad"), "missed");
}
