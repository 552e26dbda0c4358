//! A case's files are part of its result.

use gfxfarm_jobs::report::{Status, Verdict};
use gfxfarm_jobs::wire::RunStatus;
use nix::sys::signal::Signal;

use crate::harness::{Farm, Lab, eventually, limiting_proxy, numbered};

fn job_with_outputs(lab: &Lab, cases: usize, script: &str) {
    let suite = lab.suite("s", "outputs: ['*.out']", &numbered(cases, script));
    lab.write("job.yaml", format!("name: test\nsuites:\n{suite}"));
}

#[test]
fn the_cases_whose_files_went_with_a_killed_agent_run_again() {
    let lab = Lab::new();
    let sixth_waits = "[ $(wc -l <$LAB/ledger) != 6 ] || sleep 600";
    job_with_outputs(&lab, 60, &format!("{sixth_waits}; echo $CASE >$CASE.out"));
    let mut farm = Farm::start(&lab, "");
    farm.cpu_agents(&["a"]);
    let run = farm.submit("");
    eventually("five have passed", || {
        farm.gfxfarm(&format!("status {run} --json -")).json::<RunStatus>().summary.counts.passed
            == 5
    });
    farm.stop_agent("a", Signal::SIGKILL);
    farm.cpu_agents(&["a"]);

    let results = farm.finish(&run).expect(Verdict::Passed);
    assert_eq!(results.counts.passed, 60);
    assert!(lab.read("ledger").lines().count() > 61, "some that had passed ran again");
    farm.gfxfarm(&format!("fetch {run} --out files")).expect(0);
    assert_eq!(
        lab.shell("find files -name '*.out' -printf '%f\\n' | sort -u | wc -l").stdout,
        "60\n"
    );
}

#[test]
fn files_that_are_refused_make_the_run_inconclusive_and_say_why() {
    let lab = Lab::new();
    job_with_outputs(&lab, 2, "head -c 200000 /dev/urandom >$CASE.out");
    let mut farm = Farm::start(&lab, "");
    farm.agent_via(&limiting_proxy(&farm.url, 100_000), "a", "--cpu");
    let results = farm.run("").expect(Verdict::Inconclusive);
    results.assert_reason("case-0", Status::NotRun, "the outputs could not be sent");
    results.assert_reason("case-1", Status::NotRun, "413");
}
