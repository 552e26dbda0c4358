//! `gfxfarm bisect`.

use gfxfarm_jobs::report::{RunState, Verdict};
use gfxfarm_jobs::wire::{Bisection, RunSummary};
use nix::sys::signal::Signal;

use crate::harness::{AWAIT_GO, Farm, Lab, assert_has, ends, eventually};

/// Builds 0 to `last`, of which the first and the last have been run. Gives the last's run.
fn channel(lab: &Lab, farm: &Farm, last: u32, check: &str) -> String {
    lab.job("", &[("other", "true"), ("check", "exec ${build}/check")]);
    (0..=last).for_each(|number| farm.publish(number, check));
    farm.run("--build main@v0").expect(Verdict::Passed);
    farm.run(&format!("--build main@v{last}")).expect(Verdict::Failed).run.to_string()
}

#[test]
fn sixteen_untested_builds_take_at_most_six_steps_on_one_device_with_only_that_case() {
    let lab = Lab::new();
    let mut farm = Farm::start(&lab, "");
    farm.cpu_agents(&["a", "b"]);
    let run = channel(&lab, &farm, 17, "echo $GFXFARM_AGENT >>$LAB/agents; [ $BUILD -lt 16 ]");
    lab.shell("rm agents ledger").expect(0);

    let ended = farm.gfxfarm(&format!("bisect {run} check --json found.json")).expect(0);
    assert_has(
        ended.stdout,
        "by main@v16 (commit c0ffee16); the last good build is main@v15 (commit c0ffee15)",
    );
    assert_has(ended.stderr, "v6: passed");
    let found: Bisection = serde_json::from_str(&lab.read("found.json")).unwrap();
    assert_eq!((ends(&found), found.builds_tested, found.steps.len()), (["v15", "v16"], 5, 5));
    assert!(lab.read("agents").lines().all(|agent| agent == found.device.agent.as_str()));
    assert_eq!(lab.starts("other"), 0);

    let starts = lab.starts("check");
    assert_eq!(
        farm.gfxfarm("bisect last check --json -").expect(0).json::<Bisection>().id,
        found.id
    );
    assert_eq!(lab.starts("check"), starts);
    assert_has(
        farm.gfxfarm(&format!("bisect {run} other")).expect(2).stderr,
        "neither failed nor was slower",
    );
    lab.script("own/check", "exit 1");
    let own = farm.run("--build own").run.clone();
    assert_has(
        farm.gfxfarm(&format!("bisect {own} check")).expect(2).stderr,
        "did not come from a channel",
    );
}

#[test]
fn a_build_that_cannot_run_is_stepped_around_and_named_if_it_could_be_the_one() {
    let lab = Lab::new();
    let mut farm = Farm::start(&lab, "");
    farm.cpu_agents(&["a"]);
    let check = "[ ! -e $LAB/broken.$BUILD ] || exec /no/such/library; [ $BUILD -lt 6 ]";
    let run = channel(&lab, &farm, 8, check);
    lab.shell("touch broken.4 broken.5").expect(0);
    let found: Bisection = farm.gfxfarm(&format!("bisect {run} check --json -")).expect(3).json();
    assert_eq!((ends(&found), &found.untested), (["v3", "v6"], &vec!["v4".into(), "v5".into()]));

    lab.shell("rm broken.5").expect(0);
    let found: Bisection = farm.gfxfarm(&format!("bisect {run} check --json -")).expect(0).json();
    assert_eq!(ends(&found), ["v5", "v6"]);
}

#[test]
fn a_bisection_outlives_its_client_and_its_controller_and_can_be_cancelled() {
    let lab = Lab::new();
    let mut farm = Farm::start(&lab, "");
    farm.cpu_agents(&["a"]);
    let check = format!("[ $BUILD != 3 ] || {{ echo >>$LAB/held; {AWAIT_GO}; }}; [ $BUILD -lt 7 ]");
    let run = channel(&lab, &farm, 8, &check);
    let await_hold = |times| eventually("a step is held", || lab.read("held").len() == times);

    farm.gfxfarm(&format!("bisect {run} check --no-wait")).expect(0);
    await_hold(1);
    let listed = farm.gfxfarm("status").expect(0).stdout;
    assert!(
        listed.lines().any(|it| it.contains("test (bisection)") && it.ends_with("main@v3")),
        "{listed}"
    );
    farm.gfxfarm(&format!("bisect {run} check --cancel")).expect(0);
    assert_eq!(farm.ended_bisection(&run, "check").state, RunState::Cancelled);
    let runs: Vec<RunSummary> = farm.gfxfarm("status --json -").expect(0).json();
    assert!(runs.iter().all(|run| run.state != RunState::Running));

    let watcher = farm.spawn_as(&farm.token, &format!("bisect {run} check"));
    await_hold(2);
    assert_has(watcher.end_with(Signal::SIGINT).expect(3).stderr, "It goes on");
    farm.kill_controller();
    farm.start_controller();
    lab.write("go", "");
    let found: Bisection = farm.gfxfarm(&format!("bisect {run} check --json -")).expect(0).json();
    assert_eq!((ends(&found), found.steps.len()), (["v6", "v7"], 4));
}

#[test]
#[ignore = "needs a C++ compiler and googletest"]
fn a_googletest_case_is_bisected_by_itself_even_to_the_build_that_added_it() {
    let lab = Lab::new();
    let mut farm = Farm::start(&lab, "");
    farm.cpu_agents(&["a"]);
    lab.googletest("many");
    let suite = "{name: s, kind: gtest, program: '${build}/check'}";
    lab.write("job.yaml", format!("name: test\nsuites: [{suite}]"));
    for number in 1..=6 {
        let broken = if number >= 3 { ",7,104," } else { "" };
        let settings =
            format!("CASES={} BROKEN={broken} LEDGER={:?}", 100 + number, lab.path("ledger"));
        farm.publish(number, &format!("{settings} exec {:?} \"$@\"", lab.path("many")));
    }
    farm.run("--build main@v1").expect(Verdict::Passed);
    let run = farm.run("--build main@v6").run.clone();
    for (case, number, expected) in
        [("Suite0.Case7", "7", ["v2", "v3"]), ("Suite1.Case104", "104", ["v4", "v5"])]
    {
        lab.write("ledger", "");
        let found: Bisection =
            farm.gfxfarm(&format!("bisect {run} {case} --json -")).expect(0).json();
        assert_eq!(ends(&found), expected);
        assert_eq!(lab.read("ledger").lines().count(), lab.starts(number));
    }
}
