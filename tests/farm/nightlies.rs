//! Schedules by the real clock, and what the webhook hears.

use gfxfarm_jobs::report::Verdict;
use gfxfarm_jobs::wire::{RunSummary, ScheduleSummary, Slot};

use crate::harness::{Farm, Gpu, Lab, Receiver, Visitor, assert_has, eventually};

fn slots(farm: &Farm) -> Vec<Slot> {
    farm.gfxfarm("schedule list --json -").expect(0).json::<Vec<ScheduleSummary>>().remove(0).slots
}

#[test]
fn a_schedule_reports_a_missing_build_then_tests_and_gates_it_once_across_a_restart() {
    let (lab, receiver) = (Lab::new(), Receiver::reluctant());
    let mut farm = Farm::with_webhook(&lab, &receiver);
    farm.cpu_agents(&["a"]);
    lab.job("", &[("built", "test -e ${build}/file")]);
    farm.gfxfarm(
        "schedule add often job.yaml --cron '*/3 * * * * *' --channel main --wait-for-build 0s",
    )
    .expect(0);
    eventually("a miss is announced", || !receiver.accepted("schedule.missed").is_empty());
    assert_has(farm.gfxfarm("schedule list").expect(0).stdout, "no new build appeared in main");

    let metrics = Visitor::of(&farm.url).page("/metrics");
    assert_has(metrics, r#"gfxfarm_last_slot_missed{schedule="often"} 1"#);

    lab.write("build/file", "");
    farm.gfxfarm("publish main build --version 7.1").expect(0);
    eventually("the run is gated", || {
        slots(&farm).iter().any(|slot| slot.gate == Some(Verdict::Passed))
    });
    farm.kill_controller();
    farm.start_controller();
    let before = slots(&farm)[0].at;
    eventually("another slot has passed", || slots(&farm)[0].at > before);
    let runs: Vec<RunSummary> = farm.gfxfarm("status --json -").expect(0).json();
    assert_eq!((runs.len(), lab.starts("built")), (1, 1));

    eventually("the decision is announced", || !receiver.accepted("gate.decided").is_empty());
    assert_eq!(receiver.accepted("gate.decided")[0].body["data"]["run"], runs[0].run.as_str());
    farm.gfxfarm("schedule remove often").expect(0);
    assert_has(
        farm.gfxfarm("schedule run-now often").expect(2).stderr,
        "there is no schedule often",
    );
}

#[test]
fn the_webhook_hears_of_a_finished_run_and_a_quarantine_though_it_refuses_each_at_first() {
    let (lab, receiver) = (Lab::new(), Receiver::reluctant());
    let mut farm = Farm::with_webhook(&lab, &receiver);
    farm.gpu_agents(Gpu::GFX1100, &["well"]);
    lab.write("ill.sick", "");
    farm.gpu_agents(Gpu::GFX1100, &["ill"]);
    lab.job("", &[("good", "true")]);
    let run = farm.run("").run.to_string();

    let kinds = ["run.finished", "device.quarantined"];
    eventually("both have arrived", || {
        kinds.iter().all(|kind| !receiver.accepted(kind).is_empty())
    });
    let [finished, quarantined] = kinds.map(|kind| receiver.accepted(kind).remove(0));
    assert_eq!(
        [&finished.body["data"]["run"], &finished.body["data"]["verdict"]],
        [&run, "passed"]
    );
    assert_has(quarantined.body["data"]["device"].as_str().unwrap(), "ill/");
    assert!(finished.signature.starts_with("v1,") && finished.signature != quarantined.signature);
}

#[test]
fn mistakes_in_schedules_retention_and_webhooks_are_named() {
    let lab = Lab::new();
    let farm = Farm::start(&lab, "");
    lab.job("targets: [gfx1100]", &[("good", "true")]);
    let add = "schedule add n job.yaml --cron";
    farm.gfxfarm(&format!("{add} '0 3 29 2 *' --channel gfx110X=main")).expect(0);
    for (arguments, complaint) in [
        (format!("{add} '0 3 * * *'"), "--replace changes it"),
        (format!("{add} nightly"), "is no cron expression"),
        (format!("{add} '0 3 30 2 *'"), "never comes round"),
        (format!("{add} '0 3 * * *' --zone PDT8"), "is no time zone"),
        (format!("{add} '0 3 * * *' --channel gfx1151=main"), "would get the channel main"),
        ("schedule run-now n".into(), "no build has been published to main"),
        ("prune --older-than 1s".into(), "at least a minute"),
        ("pin 20260101-0".into(), "there is no run"),
        ("history nothing".into(), "has a case called nothing"),
        (format!("controller --state other --webhook {}", farm.url), "needs a secret"),
    ] {
        assert_has(farm.gfxfarm(&arguments).expect(2).stderr, complaint);
    }
    assert_has(
        farm.gfxfarm(&format!("{add} '0 4 * * *' --replace")).expect(0).stdout,
        "T04:00:00Z",
    );
}
