//! What experiments settle, and what they may cost.

use gfxfarm_jobs::report::Answer;
use gfxfarm_jobs::wire::{Change, GateReport};

use super::*;

fn starts(world: &World) -> usize {
    world.log.iter().filter(|(call, _)| call.step == Step::Start).count()
}

fn with_dear_starts(mut world: World) -> World {
    world.seconds = machine::Seconds { start: 80.0, case: 0.01 };
    world
}

/// The world's own behaviour makes the baseline. `tonight` is told whether it runs the new build.
fn gate_after(
    mut world: World,
    mut tonight: impl FnMut(&Call, bool) -> Act + 'static,
) -> (GateReport, World) {
    let id = world.submit(GOOGLETEST);
    let (baseline, job) = (world.score(&id), format!("# new\n{GOOGLETEST}"));
    let new = world.plan(&job).job;
    world.behave(move |call| tonight(call, call.job == new));
    world.log.clear();
    let id = world.submit(&job);
    let run = world.score(&id);
    (world.gate(&run, Some(&baseline)), world)
}

#[test]
fn the_victims_of_a_culprit_that_passes_on_retry_are_not_excused() {
    let spoiled = |call: &Call| call.attempt == 1 && (call.is(0) || call.after.contains(&0));
    let world = World::new(24, move |call| Act::Wrong.when(call.is_case() && spoiled(call)));
    let report = world.with_hosts(1).run(GOOGLETEST);
    assert!(report.counts.flaky > 1 && report.counts.failed == 0, "{}", report.counts);
    assert!(report.cases.iter().all(|case| case.status == Some(Status::Flaky)));
}

#[test]
fn with_no_peer_nothing_is_set_aside() {
    let mut turn = 0;
    let mut world = World::new(100, move |call| {
        turn += 1;
        Act::Wrong.when(call.is_case() && turn % 4 == 0)
    })
    .with_hosts(1);
    let report = world.run(GOOGLETEST);
    assert!(report.verdict != Some(Verdict::Passed) && world.quarantined().is_empty());
}

#[test]
fn where_starts_are_dear_a_spoiler_is_not_searched_for_and_the_report_says_so() {
    let spoiled = |call: &Call| Act::Wrong.when(call.is_case() && call.after.contains(&0));
    let mut world = with_dear_starts(World::new(400, spoiled).with_hosts(2));
    let report = world.run(GOOGLETEST);
    assert_eq!(report.verdict, Some(Verdict::Failed));
    assert_says(&report.cases[0].reason, "fails after the others in its launch");
    assert!(starts(&world) <= 16, "{}", starts(&world));
}

#[test]
fn a_stated_fault_budget_holds_at_any_size_and_the_default_grows() {
    for (retry, verdict) in [("{}", Verdict::Passed), ("{fault_budget: 20}", Verdict::Inconclusive)]
    {
        let one_off = |call: &Call| matches!(call.step, Step::Case(case) if case % 1201 == 0);
        let mut world =
            World::new(30_000, move |call| Act::Fault.when(one_off(call) && call.attempt == 1));
        (world.keeps_log, world.seconds.case) = (false, 0.01);
        let report = world.with_hosts(2).run(&format!("retry: {retry}\n{GOOGLETEST}"));
        assert_eq!(report.verdict, Some(verdict), "{:?}", report.reasons);
    }
}

#[test]
fn hosts_that_list_differently_are_named_whichever_lists_first() {
    for longer in [0, 1] {
        let mut world = World::new(20, |_| Act::Pass).with_hosts(2);
        world.list_on(longer, 40);
        let report = world.run(GOOGLETEST);
        assert_eq!(report.verdict, Some(Verdict::Inconclusive));
        assert_says(&report.reasons, &format!("40 on h{longer}"));
        assert_says(&report.reasons, &format!("20 on h{}", 1 - longer));
    }
}

#[test]
fn a_control_blames_the_machine_only_if_the_last_good_build_fails_in_the_same_way() {
    for (old, answer, change) in [
        (Act::Pass, Answer::Build, Change::NewFailure),
        (Act::Wrong, Answer::Machine, Change::MachineFailure),
        (Act::Crash, Answer::NotKnown, Change::NewFailure),
    ] {
        let tonight =
            move |call: &Call, is_new| if is_new { Act::Wrong } else { old }.when(call.is(3));
        let (report, _) = gate_after(World::new(10, |_| Act::Pass).with_hosts(2), tonight);
        assert_eq!(report.causes[0].blame.answer, answer);
        assert_eq!(Vec::from_iter(report.changes.into_keys()), [change]);
    }
}

#[test]
fn a_case_that_the_baseline_did_not_pass_gets_no_control_and_stays_failed() {
    let world = World::new(10, |call| Act::Skip.when(call.is(3))).with_hosts(1);
    let (report, world) = gate_after(world, |call, _| Act::Wrong.when(call.is(3)));
    assert_eq!((report.verdict, world.journals.len()), (Some(Verdict::Failed), 2));
}

#[test]
fn no_control_repeats_a_hang_on_a_volunteer() {
    let mut world = World::new(10, |_| Act::Pass);
    for owner in ["a", "b"] {
        world.add_host("gfx1100", 1).caller.volunteer = Some(owner.into());
    }
    let (report, world) = gate_after(world, |call, _| Act::Hang.when(call.is(3)));
    assert_eq!(world.hosts_of(3).len(), 2);
    assert_says(&report.causes[0].blame, "no device on which it failed can take a control run");
}

#[test]
fn early_stops_on_two_hosts_do_not_fail_a_case() {
    let mut world = with_dear_starts(World::new(300, |_| Act::Pass).with_hosts(2));
    world.run(GOOGLETEST);
    // A lagging report lets the other host take over the very case that is running.
    world.behave(|call| Act::Take(21.0).when(call.is(20)));
    let report = world.run(GOOGLETEST);
    assert_eq!(outline(&report), "passed: c20 passed");
    assert_eq!(report.cases[0].attempts.iter().filter(|it| it.outcome.is_failure()).count(), 2);
}
