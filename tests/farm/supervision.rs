//! Programs that hang, hide, flood or are interrupted.

use gfxfarm_jobs::report::{RunState, Status, Verdict};
use gfxfarm_jobs::wire::RunSummary;
use nix::sys::signal::Signal;

use crate::harness::{AWAIT_GO, HANG, Lab, Process, assert_has, eventually, is_alive, outcomes};

/// Leaves a child that has its own session, ignores SIGTERM and holds the output pipe.
const HIDE_A_CHILD: &str = "setsid sh -c 'trap \"\" TERM; echo $$ >$LAB/pid; exec sleep 600' & \
                            until [ -s $LAB/pid ]; do sleep 0.02; done";

#[test]
fn a_hang_is_ended_with_all_that_it_started() {
    let lab = Lab::new();
    let hang = format!("{HIDE_A_CHILD}; {HANG}");
    lab.job("timeouts: {case: 3s}\nretry: {attempts: 1}", &[("stuck", &hang), ("next", "true")]);
    let results = lab.run("--cpu-agents 1").expect(Verdict::Failed);

    assert_eq!(outcomes(results.case("stuck", Status::Failed)), ["timed_out"]);
    results.case("next", Status::Passed);
    assert!(!is_alive(&lab.read("pid")));
}

#[test]
fn a_child_that_a_passing_case_leaves_behind_neither_holds_it_up_nor_survives() {
    let lab = Lab::new();
    lab.job("", &[("untidy", HIDE_A_CHILD)]);
    lab.run("--cpu-agents 1").case("untidy", Status::Passed);
    assert!(!is_alive(&lab.read("pid")));
}

#[test]
fn silence_has_a_deadline_of_its_own() {
    let lab = Lab::new();
    lab.job("timeouts: {case: 1h, silence: 1s}\nretry: {attempts: 1}", &[("mute", HANG)]);
    assert_eq!(outcomes(lab.run("--cpu-agents 1").case("mute", Status::Failed)), ["timed_out"]);
}

#[test]
fn an_interrupt_cancels_reports_and_leaves_nothing_behind() {
    for signal in [Signal::SIGINT, Signal::SIGTERM] {
        let lab = Lab::new();
        lab.job("", &[("stuck", &format!("{HIDE_A_CHILD}; {HANG}"))]);
        let run = lab.spawn("run job.yaml --cpu-agents 1 --json -");
        eventually("the child is hidden", || !lab.read("pid").is_empty());
        let results = run.end_with(signal).results().expect(Verdict::Inconclusive);

        assert_eq!(results.state, RunState::Cancelled);
        results.case("stuck", Status::NotRun);
        assert!(!is_alive(&lab.read("pid")));
        assert_eq!(lab.path("tmp").read_dir().unwrap().count(), 0);
    }
}

#[test]
fn a_run_that_was_killed_does_not_carry_on_inside_the_next() {
    let lab = Lab::new();
    lab.job("", &[("stuck", HANG)]);
    let killed = lab.spawn("run job.yaml --cpu-agents 1 --state state");
    eventually("the case has begun", || lab.starts("stuck") == 1);
    killed.end_with(Signal::SIGKILL);

    lab.job("", &[("quick", "true")]);
    lab.run("--cpu-agents 1 --state state").expect(Verdict::Passed);
    let runs: Vec<RunSummary> = lab.gfxfarm("status --state state --json -").expect(0).json();
    assert_eq!((runs[1].state, lab.starts("stuck")), (RunState::Cancelled, 1));
}

#[test]
fn a_run_under_nohup_outlives_its_terminal() {
    let lab = Lab::new();
    lab.job("", &[("patient", AWAIT_GO)]);
    let script = "nohup gfxfarm run job.yaml --cpu-agents 1 & \
                  until [ -e ledger ]; do sleep 0.05; done; kill -HUP $!; touch go; wait $!";
    lab.shell(script).expect(0);
}

#[test]
fn of_a_flood_of_output_the_head_and_the_tail_are_kept() {
    let lab = Lab::new();
    let flood = "echo first words; yes $(seq 200) | head -c 20000000; \
                 head -c 20000000 /dev/zero; echo; echo last words; exit 1";
    lab.job("retry: {attempts: 1}", &[("loud", flood)]);
    let run = lab.run("--cpu-agents 1 --state state").expect(Verdict::Failed).run.clone();

    let log = lab.gfxfarm(&format!("logs {run} --state state")).expect(0).stdout;
    assert!(log.contains("\nfirst words\n") && log.contains("\nlast words\n"));
    assert!(log.len() < 10_000_000, "{} bytes", log.len());
}

#[test]
fn a_case_gets_a_clean_environment_and_never_a_token() {
    let lab = Lab::new();
    lab.job("", &[("spy", "env >$LAB/seen")]);
    let mut command = lab.command("run job.yaml --cpu-agents 1 --pass-env WANTED");
    command.envs([("WANTED", "yes"), ("PRIVATE", "hush"), ("GFXFARM_TOKEN", "hush")]);
    Process::start(command).wait().expect(0);

    let seen = lab.read("seen");
    for line in ["WANTED=yes", "GFXFARM_AGENT=cpu-1", "GFXFARM_DEVICE=cpu", "GFXFARM_ATTEMPT=1"] {
        assert_has(&seen, line);
    }
    assert!(!seen.contains("hush") && !seen.contains("TOKEN"), "{seen}");
}
