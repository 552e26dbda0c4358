//! Starting programs, judging how they end, and leaving none behind.

use gfxfarm_jobs::archive::{self, Limits};
use gfxfarm_jobs::fault::Fault;
use gfxfarm_jobs::result::Outcome::{Crashed, Failed, Interrupted, Passed, TimedOut};
use gfxfarm_jobs::wire::{Condition, End, Order, ShardLog};
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use serde_json::json;

use crate::farm::{Farm, is_alive, scripts, until, with};

/// Leaves a process that has its own session, no environment, the output pipe and no ear for TERM.
pub const ESCAPE: &str = r#"setsid env -i sh -c "trap '' TERM; echo \$\$ > $SITE/escaped; exec sleep 600" &
    until [ -s $SITE/escaped ]; do sleep 0.01; done"#;

#[test]
fn failures_and_crashes_are_told_apart_and_the_shard_goes_on() {
    let mut farm = Farm::cpu();
    let ran = farm.run(&scripts(&[
        "echo first; echo wrong >&2; exit 3",
        "kill -SEGV $$",
        "kill -40 $$",
        "true",
    ]));
    assert_eq!(ran.outcomes(), [Failed, Crashed, Crashed, Passed]);
    assert_eq!(farm.evidence(&ran.results[0].1).output, "first\nwrong\n");
    assert_eq!(ran.results[1].1.reason(), Some("the program was killed by SIGSEGV"));
    assert_eq!(ran.results[1].1.fault(), Some(Fault::Crash));
    assert!(matches!(ran.close.end, End::Ran));
}

#[test]
fn a_timeout_ends_the_whole_tree_and_gives_the_later_cases_back() {
    let mut farm = Farm::cpu();
    let suite = scripts(&[&format!("{ESCAPE}; echo ready; sleep 600"), "true"]);
    let ran = farm.run(&with(suite, "timeouts", json!({"case": "3s"})));
    assert_eq!((ran.outcomes(), ran.last().reason()), (vec![TimedOut], Some("timed out after 3s")));
    assert!(!is_alive(&farm.read("escaped")));
}

#[test]
fn what_a_passing_case_leaves_running_is_ended() {
    let mut farm = Farm::cpu();
    assert_eq!(farm.run(&scripts(&[ESCAPE])).outcomes(), [Passed]);
    assert!(!is_alive(&farm.read("escaped")));
}

#[test]
fn a_case_that_kills_its_group_or_its_parent_harms_only_itself() {
    let mut farm = Farm::cpu();
    let ran = farm.run(&scripts(&[
        "kill -KILL 0",
        "echo $$ > $SITE/pid; kill -KILL $PPID; sleep 600",
        "true",
    ]));
    assert_eq!((ran.outcomes(), ran.close.broke), (vec![Crashed, Crashed, Passed], None));
    assert!(!is_alive(&farm.read("pid")));
}

#[test]
fn a_tree_that_cannot_be_emptied_makes_the_device_sick_until_it_has_gone() {
    let mut farm = Farm::cpu();
    // A stopped keeper reaps nothing, just as if its child were stuck in the driver.
    let suite = scripts(&["kill -STOP $PPID; echo $PPID > $SITE/keeper; sleep 600"]);
    let lease = farm.begin(&suite);
    let keeper = farm.read("keeper");
    farm.order(Order::Stop(lease.clone()));
    let broke = farm.reported(&lease).close.broke;
    kill(Pid::from_raw(keeper.parse().unwrap()), Signal::SIGCONT).unwrap();
    assert!(broke.unwrap().contains("would not die"));
    until(|| !is_alive(&keeper));
    farm.order(Order::Probe { ticket: 1 });
    assert_eq!(farm.settled(Some(1)), Condition::Ready);
}

#[test]
fn ctrl_c_leaves_no_process_and_gives_the_work_back() {
    let mut farm = Farm::cpu();
    let lease = farm.begin(&scripts(&["true", &format!("{ESCAPE}; sleep 600"), "true"]));
    let escaped = farm.read("escaped");
    assert!(farm.stop(Signal::SIGINT).success());
    assert!(!is_alive(&escaped));
    assert!(
        farm.controller.wait_for(|books| books
            .polls
            .iter()
            .any(|poll| poll.leaving)
            .then_some(true))
    );
    let ran = farm.reported(&lease);
    assert_eq!(
        (ran.outcomes(), ran.gave_back()),
        (vec![Passed, Interrupted], "the agent was told to stop")
    );
}

#[test]
fn a_stop_order_frees_the_device_for_the_next_lease() {
    let mut farm = Farm::cpu();
    let lease = farm.begin(&scripts(&["echo $$ > $SITE/pid; sleep 600"]));
    let pid = farm.read("pid");
    farm.order(Order::Stop(lease.clone()));
    assert_eq!(farm.reported(&lease).outcomes(), [Interrupted]);
    assert!(!is_alive(&pid));
    assert_eq!(farm.run(&scripts(&["true"])).outcomes(), [Passed]);
}

#[test]
fn a_program_that_cannot_start_fails_with_the_cause() {
    let mut farm = Farm::cpu();
    farm.files = Some(farm.tree(&[("saved-on-windows", b"#!/bin/sh\r\ntrue\r\n")]));
    let ran = farm.run(
        &json!({"kind": "command", "cases": {"a": ["/no/such/file"], "b": ["./saved-on-windows"]}}),
    );
    assert_eq!(ran.outcomes(), [Crashed, Crashed]);
    assert!(
        ran.results[0].1.reason().unwrap().starts_with("cannot start /no/such/file: No such file")
    );
    assert!(ran.last().reason().unwrap().contains("its interpreter or loader is missing"));
}

#[test]
fn children_get_a_clean_environment_and_the_log_keeps_no_passed_value() {
    let mut farm = Farm::cpu();
    let own = json!({"OWN": "x", "HIP_VISIBLE_DEVICES": "3"});
    let ran = farm.run(&with(scripts(&["env > $SITE/env"]), "env", own));
    let env = farm.read("env");
    for line in ["OWN=x", "GFXFARM_AGENT=rig", "GFXFARM_DEVICE=cpu", "GFXFARM_ATTEMPT=2"] {
        assert!(env.lines().any(|other| other == line), "{line} in {env}");
    }
    for word in ["GFXFARM_TOKEN", "STRAY", "HIP_VISIBLE_DEVICES"] {
        assert!(!env.contains(word), "{word} in {env}");
    }
    let log: ShardLog = farm.unpack(ran.close.log.unwrap());
    assert!(log.env.contains_key("OWN") && !log.env.contains_key("SITE"));
}

#[test]
fn a_flood_of_output_keeps_its_head_and_its_tail() {
    let mut farm = Farm::cpu();
    let ran = farm.run(&scripts(&["echo head; head -c 30000000 /dev/zero; printf tail; exit 1"]));
    let log: ShardLog = farm.unpack(ran.close.log.unwrap());
    for output in [&log.processes[0].output, &farm.evidence(ran.last()).output] {
        assert!(output.starts_with("head\n") && output.trim_end().ends_with("tail"));
        assert!(output.len() < 200_000);
    }
}

#[test]
fn outputs_come_back_but_links_are_not_followed() {
    let mut farm = Farm::cpu();
    farm.write("private/key.db", "secret");
    let suite = scripts(&[
        "mkdir out; echo 1 > out/a.db; echo 2 > out/b.txt; ln -s $SITE/private/key.db out/c.db",
    ]);
    let ran = farm.run(&with(suite, "outputs", json!(["out/*.db"])));
    archive::unpack(
        &*farm.blob(ran.close.outputs.unwrap()),
        &farm.path("got"),
        &mut Limits::default(),
    )
    .unwrap();
    assert_eq!(std::fs::read_dir(farm.path("got/out")).unwrap().count(), 1);
    assert_eq!(farm.read("got/out/a.db"), "1");
}

#[test]
fn outputs_that_do_not_fit_fail_the_suite() {
    let mut farm = Farm::cpu();
    let ran = farm.run(&with(scripts(&["truncate -s 300M huge"]), "outputs", json!(["huge"])));
    assert!(ran.suite_failure().reason().unwrap().ends_with("the first being huge"));
}

#[test]
fn a_listing_that_fails_or_hangs_is_the_suites_failure() {
    let mut farm = Farm::cpu();
    let broken = b"#!/bin/sh\necho hipErrorNoDevice; echo giving up >&2; exit 1";
    farm.files = Some(farm.tree(&[("broken", broken), ("stuck", b"#!/bin/sh\nsleep 600")]));
    let listed = farm.list(&json!({"kind": "gtest", "program": "./broken"}));
    assert_eq!(listed.suite_failure().fault(), Some(Fault::NoDevice));
    assert_eq!(farm.evidence(listed.suite_failure()).output, "hipErrorNoDevice\ngiving up\n");
    let listed =
        farm.list(&json!({"kind": "gtest", "program": "./stuck", "timeouts": {"startup": "1s"}}));
    assert_eq!(listed.suite_failure().outcome, TimedOut);
}

#[test]
fn the_builtin_kernels_run_as_a_child_of_the_agents_own_program() {
    let mut farm = Farm::cpu();
    let line = b"MIOpenDriver conv -n 1 -c 2 -H 8 -W 8 -k 2 -y 3 -x 3 -F 1\n";
    farm.files = Some(farm.tree(&[("cases.txt", line)]));
    let ran = farm.run(&json!({"kind": "conv", "runner": "builtin", "cases": "cases.txt"}));
    assert_eq!(ran.outcomes(), [Passed]);
    assert!(ran.close.startup_seconds.is_some());
}
