//! Reports outlive outages and the agent's own death.

use std::fs;
use std::process::Command;

use gfxfarm_jobs::result::Outcome::{Failed, Interrupted, Passed};
use gfxfarm_jobs::wire::{Condition, End};
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use serde_json::json;

use crate::farm::{Farm, is_alive, scripts, until};
use crate::processes::ESCAPE;

const WAIT_FOR_GO: &str = "echo > $SITE/waiting; until [ -e $SITE/go ]; do sleep 0.01; done";

/// Whether the spool says that this case is running.
fn is_in_flight(farm: &Farm, case: u32) -> bool {
    let pages = walkdir::WalkDir::new(farm.path("state/spool")).into_iter().flatten();
    pages
        .filter_map(|page| fs::read_to_string(page.path()).ok())
        .any(|text| text.contains(&format!(r#""InFlight":{case}"#)))
}

#[test]
fn an_agent_out_of_contact_finishes_its_shard_and_reports_after_a_restart() {
    let mut farm = Farm::cpu();
    let lease = farm.begin(&scripts(&[WAIT_FOR_GO, "echo oops; false", "echo > $SITE/done"]));
    farm.read("waiting");
    farm.controller.with(|books| books.refusal = Some(503));
    farm.write("go", "");
    farm.read("done");
    until(|| !farm.path("state/work/cpu").exists());
    assert!(farm.stop(Signal::SIGINT).success());

    farm.controller.with(|books| books.refusal = None);
    farm.start();
    let ran = farm.reported(&lease);
    assert_eq!(ran.outcomes(), [Passed, Failed, Passed]);
    assert_eq!(farm.evidence(&ran.results[1].1).output, "oops\n");
    assert!(matches!(ran.close.end, End::Ran) && ran.close.log.is_some());
    assert_eq!(farm.settled(None), Condition::Ready);
    assert_eq!(fs::read_dir(farm.path("state/spool")).unwrap().count(), 0);
}

#[test]
fn a_report_that_arrives_before_its_token_is_known_is_sent_again() {
    let mut farm = Farm::cpu();
    let lease = farm.begin(&scripts(&[WAIT_FOR_GO]));
    farm.read("waiting");
    farm.controller.with(|books| books.refusal = Some(403));
    farm.write("go", "");
    farm.controller.wait_for(|books| (books.refused > 0).then_some(()));
    farm.controller.with(|books| books.refusal = None);
    assert_eq!(farm.reported(&lease).outcomes(), [Passed]);
}

#[test]
fn a_killed_agent_takes_its_tree_along_and_then_names_the_case_in_flight() {
    let mut farm = Farm::cpu();
    let lease =
        farm.begin(&scripts(&[WAIT_FOR_GO, "true", &format!("{ESCAPE}; sleep 600"), "true"]));
    farm.read("waiting");
    farm.controller.with(|books| books.refusal = Some(503));
    farm.write("go", "");
    let escaped = farm.read("escaped");
    until(|| is_in_flight(&farm, 2));
    farm.stop(Signal::SIGKILL);
    until(|| !is_alive(&escaped));

    farm.controller.with(|books| books.refusal = None);
    farm.start();
    let ran = farm.reported(&lease);
    assert_eq!((ran.outcomes(), ran.in_flight), (vec![Passed, Passed], Some(2)));
    assert!(matches!(ran.close.end, End::Lost(_)));
}

#[test]
fn a_restarted_agent_ends_its_own_leftovers_and_no_others() {
    let mut farm = Farm::cpu();
    farm.begin(&scripts(&[
        "kill -STOP $PPID; echo $PPID > $SITE/keeper; echo $$ > $SITE/pid; exec sleep 600",
    ]));
    let (leftover, keeper) = (farm.read("pid"), farm.read("keeper"));
    farm.stop(Signal::SIGKILL);
    kill(Pid::from_raw(keeper.parse().unwrap()), Signal::SIGKILL).unwrap();
    assert!(is_alive(&leftover));
    let mut stranger = Command::new("sleep")
        .arg("600")
        .env("GFXFARM_OWNER", "0123456789abcdef/cpu/")
        .spawn()
        .unwrap();

    farm.start();
    let condition = farm.settled(None);
    let has_survived = stranger.try_wait().unwrap().is_none();
    stranger.kill().and_then(|()| stranger.wait()).unwrap();
    assert_eq!(condition, Condition::Ready);
    assert!(!is_alive(&leftover) && has_survived);
}

#[test]
fn work_stops_when_its_lease_has_gone_or_is_unknown() {
    let mut farm = Farm::cpu();
    let endless = scripts(&[WAIT_FOR_GO, "sleep 600"]);
    let lease = farm.begin(&endless);
    farm.read("waiting");
    farm.controller.with(|books| books.is_lease_gone = true);
    farm.write("go", "");
    let ran = farm.reported(&lease);
    assert!(
        ran.gave_back().contains("stop")
            && ran.outcomes().iter().all(|it| [Passed, Interrupted].contains(it))
    );

    farm.controller.with(|books| books.is_lease_gone = false);
    fs::remove_file(farm.path("go")).unwrap();
    let lease = farm.begin(&endless);
    farm.controller.with(|books| books.refusal = Some(404));
    farm.write("go", "");
    farm.controller.wait_for(|books| (books.refused > 0).then_some(()));
    until(|| !farm.path(&format!("state/spool/{lease}")).exists());
    assert_eq!(farm.controller.with(|books| books.refused), 1);
}

#[test]
fn many_quick_cases_arrive_once_each_in_bounded_reports() {
    let mut farm = Farm::cpu();
    let program = br#"#!/bin/sh
case "$*" in *list_tests*) echo S.; seq -f '  t%g' 70000; exit;; esac
echo '[==========] Running 70000 tests from 1 test suite.'
seq 70000 | sed 's/.*/[ RUN      ] S.t&\n[       OK ] S.t& (0 ms)/'
echo '[==========] 70000 tests from 1 test suite ran. (1 ms total)'; echo '[  PASSED  ] 70000 tests.'"#;
    farm.files = Some(farm.tree(&[("tests", program)]));
    let ran = farm.run(&json!({"kind": "gtest", "program": "./tests"}));
    assert!(
        ran.results
            .iter()
            .map(|(case, it)| (*case, it.outcome))
            .eq((0..70_000).map(|case| (case, Passed)))
    );
    assert!(
        farm.controller
            .with(|books| books.reports.iter().all(|report| report.results.len() < 70_000))
    );
}

#[test]
fn an_agent_that_cannot_work_says_why_and_exits() {
    let farm = Farm::cpu();
    farm.settled(None);
    let refusal = |command: &mut Command| {
        let output = command.output().unwrap();
        let said = String::from_utf8(output.stderr).unwrap();
        (output.status.code().unwrap(), said.lines().last().unwrap().to_owned())
    };
    let locked = "error: another agent is using state; give each its own --state";
    assert_eq!(refusal(&mut farm.command()), (4, locked.to_owned()));
    let other = Farm::new(&["--cpu"]);
    let unknown = "error: the token is not known";
    assert_eq!(refusal(other.command().env("GFXFARM_TOKEN", "wrong")), (4, unknown.to_owned()));
    assert_eq!(refusal(other.command().env_remove("GFXFARM_TOKEN")).0, 2);
    assert_eq!(refusal(other.command().args(["--pass-env", "GFXFARM_TOKEN"])).0, 2);
    assert_eq!(refusal(other.command().args(["--kernel-log", "missing"])).0, 2);
}
