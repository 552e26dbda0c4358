//! A page that refreshes itself, while its reader types, selects, opens and scrolls.

use crate::harness::{AWAIT_GO, Browser, Farm, HANG, Lab, assert_has, eventually};

#[test]
#[ignore = "needs chromium and chromedriver"]
fn a_run_updates_in_place_can_be_cancelled_and_says_when_it_is_stale() {
    let lab = Lab::new();
    let mut farm = Farm::start(&lab, "");
    farm.cpu_agents(&["a"]);
    lab.job("", &[("first", AWAIT_GO), ("second", HANG)]);
    let browser = Browser::start(&lab);
    browser.open(&format!("{}/runs/{}", farm.url, farm.submit("")));
    browser.enter("#token", &farm.token);
    browser.await_text(".overall", "2 to go");
    browser.ask("window.neverReloaded = true");
    lab.write("go", "");
    browser.await_text(".overall", "1 passed");
    assert_eq!(browser.ask("window.neverReloaded"), true);

    browser.click("#cancel button");
    browser.accept_dialog();
    browser.await_text("#verdict", "cancelled");

    browser.open(&farm.url);
    assert_eq!(browser.ask("document.getElementById('stale').hidden"), true);
    farm.kill_controller();
    eventually("the page warns", || {
        browser.ask("document.getElementById('stale').hidden") == false
    });
}

#[test]
#[ignore = "needs chromium and chromedriver"]
fn a_refresh_goes_on_under_a_busy_reader_and_disturbs_nothing() {
    let lab = Lab::new();
    let mut farm = Farm::start(&lab, "");
    farm.cpu_agents(&["a"]);
    let fails_later = format!("{AWAIT_GO}; exit 2");
    let cases = [
        ("early", "seq 500; exit 1"),
        ("late-1", &fails_later),
        ("late-2", &fails_later),
        ("stuck", HANG),
    ];
    let second = lab.suite("second", "", &cases[1..]);
    lab.write(
        "job.yaml",
        format!(
            "name: test\nretry: {{attempts: 1}}\nsuites:\n{}{second}",
            lab.suite("first", "", &cases[..1])
        ),
    );
    let (run, browser) = (farm.submit(""), Browser::of_admin(&farm));
    browser.go(&format!("/runs/{run}"));
    browser.await_text("#causes", "exited with code 1");
    browser.click(".cause summary");
    browser.tab_to("#q");
    browser.press("half a na");
    let state = "[document.activeElement.id, q.value, [...document.querySelectorAll('.cause')].at(-1).open]";
    lab.write("go", "");
    // The larger cause comes in above the one that was closed.
    browser.await_text("#causes", "2 failed");
    assert_eq!(browser.ask(state), serde_json::json!(["q", "half a na", false]));

    browser.go(&format!("/runs/{run}/case?name=stuck"));
    assert_has(browser.text(".heading .badge"), "no result yet");
    browser.go(&format!("/runs/{run}/case?name=early"));
    let log = "document.querySelector('.log')";
    let is_at_its_end = format!(
        "(it => it.scrollHeight > it.clientHeight && it.firstChild.getBoundingClientRect().bottom <= it.getBoundingClientRect().bottom)({log})"
    );
    assert_eq!(browser.ask(&is_at_its_end), true);
    browser.ask(&format!(
        "[{log}.scrollTop = -300, getSelection().selectAllChildren(document.querySelector('h1'))]"
    ));
    farm.gfxfarm(&format!("cancel {run}"));
    browser.await_text(".actions", "Repeat");
    assert_eq!(
        browser.ask(&format!("[{log}.scrollTop, String(getSelection())]")),
        serde_json::json!([-300, "early"])
    );
}
