//! A farm of separate processes, any of which may go away.

use gfxfarm_jobs::report::{RunState, Status, Verdict};
use gfxfarm_jobs::wire::DeviceState;
use nix::sys::signal::Signal;

use crate::harness::{
    AWAIT_GO, Farm, HANG, Lab, assert_has, eventually, is_alive, outcomes, places,
};

/// Hangs on the agent called `doomed`, and passes anywhere else.
const HANG_ON_DOOMED: &str =
    "[ $GFXFARM_AGENT != doomed ] || { echo $$ >$LAB/pid; exec sleep 600; }";

fn start_on_doomed(lab: &Lab, farm: &mut Farm) -> String {
    farm.cpu_agents(&["doomed"]);
    lab.job("retry: {attempts: 1}", &[("long", HANG_ON_DOOMED)]);
    let run = farm.submit("");
    eventually("the case is in flight", || !lab.read("pid").is_empty());
    run
}

#[test]
fn submit_prints_the_id_alone_and_with_wait_exits_with_the_verdict() {
    let lab = Lab::new();
    let mut farm = Farm::start(&lab, "");
    farm.cpu_agents(&["a"]);
    lab.job("", &[("bad", "exit 1")]);
    let submitted = farm.gfxfarm("submit job.yaml --wait --junit junit.xml").expect(1);

    let run = submitted.stdout.trim_end();
    assert_has(&submitted.stderr, &format!("gfxfarm retry {run}"));
    assert_has(lab.read("junit.xml"), "<failure");
    assert_has(farm.gfxfarm("status").expect(0).stdout, run);
    assert_has(farm.gfxfarm(&format!("status {run}")).expect(1).stdout, "failed");
}

#[test]
fn retry_runs_only_what_failed_and_keeps_the_earlier_attempts() {
    let lab = Lab::new();
    let mut farm = Farm::start(&lab, "");
    farm.cpu_agents(&["a"]);
    let until_mended = "[ -e $LAB/mended ] || { echo unmended; kill -SEGV $$; }";
    lab.job("retry: {attempts: 1}", &[("good", "true"), ("bad", until_mended)]);
    let first = farm.run("").expect(Verdict::Failed);

    lab.write("mended", "");
    let run = farm.gfxfarm(&format!("retry {}", first.run)).expect(0).stdout.trim().to_owned();
    let second = farm.finish(&run).expect(Verdict::Passed);
    assert_eq!(second.retry_of.as_ref(), Some(&first.run));
    assert_eq!(outcomes(second.case("bad", Status::Flaky)), ["crashed", "passed"]);
    assert_eq!((lab.starts("good"), second.counts.passed), (1, 1));
    assert_has(farm.gfxfarm(&format!("logs {run} bad")).expect(0).stdout, "unmended");
    assert_has(farm.gfxfarm(&format!("repro {run} good")).expect(0).stdout, "CASE=good");
    farm.finish(first.run.as_str()).expect(Verdict::Failed);
}

#[test]
fn cancel_ends_the_case_in_flight_and_frees_its_device() {
    let lab = Lab::new();
    let mut farm = Farm::start(&lab, "");
    let run = start_on_doomed(&lab, &mut farm);
    assert_eq!(farm.gfxfarm(&format!("report {run} --json -")).results().verdict, None);

    farm.gfxfarm(&format!("cancel {run}")).expect(0);
    let results = farm.finish(&run).expect(Verdict::Inconclusive);
    assert_eq!((results.state, results.counts.not_run), (RunState::Cancelled, 1));
    farm.await_state("doomed", DeviceState::Idle);
    assert!(!is_alive(&lab.read("pid")));
}

#[test]
fn status_says_why_work_waits_and_the_queue_deadline_ends_the_wait() {
    let lab = Lab::new();
    let farm = Farm::start(&lab, "");
    lab.job("targets: [gfx1250]", &[("good", "true")]);
    let status = farm.gfxfarm(&format!("status {}", farm.submit(""))).expect(3).stdout;
    assert_has(status, "no gfx1250");

    lab.job("targets: [gfx1250]\ntimeouts: {queue: 1s}", &[("good", "true")]);
    assert_has(&farm.run("").expect(Verdict::Inconclusive).text, "no gfx1250");
}

#[test]
fn an_agent_that_falls_silent_costs_its_case_no_attempt() {
    let lab = Lab::new();
    let mut farm = Farm::start(&lab, "--lease-time 4s");
    let run = start_on_doomed(&lab, &mut farm);
    farm.agents["doomed"].signal(Signal::SIGSTOP);
    farm.cpu_agents(&["heir"]);
    let results = farm.finish(&run).expect(Verdict::Passed);

    assert_eq!(places(&results.cases[0]).last(), Some(&"heir"));
    assert_eq!(farm.states_of("doomed"), [DeviceState::Offline]);
    farm.agents["doomed"].signal(Signal::SIGCONT);
    farm.await_state("doomed", DeviceState::Idle);
    assert!(!is_alive(&lab.read("pid")));
}

#[test]
fn an_agent_that_is_asked_to_stop_gives_its_work_back_at_once() {
    let lab = Lab::new();
    let mut farm = Farm::start(&lab, "--lease-time 10m");
    let run = start_on_doomed(&lab, &mut farm);
    farm.stop_agent("doomed", Signal::SIGINT).expect(0);
    assert!(!is_alive(&lab.read("pid")));
    farm.cpu_agents(&["heir"]);
    farm.finish(&run).case("long", Status::Passed);
}

#[test]
fn a_killed_agent_comes_back_names_the_case_in_flight_and_clears_its_leftovers() {
    let lab = Lab::new();
    let mut farm = Farm::start(&lab, "--lease-time 10m");
    farm.cpu_agents(&["a"]);
    let once = format!("[ -e $LAB/pid ] || {{ echo $$ >$LAB/pid; exec {HANG}; }}");
    lab.job("", &[("long", &once)]);
    let run = farm.submit("");
    eventually("the case is in flight", || !lab.read("pid").is_empty());
    farm.stop_agent("a", Signal::SIGKILL);
    farm.cpu_agents(&["a"]);

    let results = farm.finish(&run).expect(Verdict::Passed);
    assert_eq!(outcomes(&results.cases[0]), ["lost", "passed"]);
    assert!(!is_alive(&lab.read("pid")));
}

#[test]
fn a_killed_controller_loses_nothing_and_a_waiting_client_rides_it_out() {
    let lab = Lab::new();
    let mut farm = Farm::start(&lab, "");
    farm.cpu_agents(&["a"]);
    let gated = format!("{AWAIT_GO}; touch $LAB/done");
    lab.job("", &[("first", "true"), ("gated", &gated), ("last", "true")]);
    let client = farm.spawn_as(&farm.token, "submit job.yaml --wait --json -");
    lab.await_start("gated");
    eventually("the client follows the run", || client.stderr().contains("Run "));

    farm.kill_controller();
    lab.write("go", "");
    eventually("the agent has carried on", || lab.path("done").exists());
    farm.start_controller();
    assert_eq!(client.wait().results().expect(Verdict::Passed).counts.passed, 3);
    assert_eq!(["first", "gated", "last"].map(|case| lab.starts(case)), [1, 1, 1]);
}

#[test]
fn a_drained_device_gets_no_work_until_it_is_resumed() {
    let lab = Lab::new();
    let mut farm = Farm::start(&lab, "");
    farm.cpu_agents(&["a", "b"]);
    assert_has(farm.gfxfarm("devices drain a/cpu").expect(0).stdout, "drained");
    lab.job("", &[("bad", "exit 1")]);
    assert_eq!(places(&farm.run("").cases[0]), ["b", "b", "b"]);

    farm.gfxfarm("devices resume a/cpu").expect(0);
    assert!(places(&farm.run("").cases[0]).contains(&"a"));
    farm.gfxfarm("devices drain nobody/cpu").expect(2);
}

#[test]
fn a_refusal_or_an_absent_controller_is_exit_4_and_an_unknown_run_is_exit_2() {
    let lab = Lab::new();
    let mut farm = Farm::start(&lab, "");
    lab.job("", &[("good", "true")]);
    let reader = farm.new_token("read");
    farm.spawn_as(&reader, "status").wait().expect(0);
    farm.spawn_as(&reader, "submit job.yaml").wait().expect(4);
    farm.spawn_as("guess", "status").wait().expect(4);
    assert_has(farm.spawn_as("", "status").wait().expect(2).stderr, "GFXFARM_TOKEN");
    farm.gfxfarm("report no-such-run").expect(2);

    farm.kill_controller();
    assert_has(farm.gfxfarm("submit job.yaml --wait").expect(4).stderr, "cannot reach");
}
