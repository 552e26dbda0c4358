//! Programs that are dear to start, and agents that are too old for some work.

use super::*;

const GTEST: &str = "suites: [{name: s, kind: gtest, program: p}]";
const MIOPEN: &str = "suites: [{name: s, kind: conv, runner: miopen, cases: c}]";

fn dear(cases: u32, hosts: usize, behaviour: impl FnMut(&Call) -> Act + 'static) -> World {
    let mut world = World::new(cases, behaviour).with_hosts(hosts);
    world.seconds.start = 80.0;
    world
}

/// A tenth of the cases are always wrong, and `c5` is wrong once. A wrong one takes a second.
fn tenth_wrong(call: &Call) -> Act {
    match call.step {
        Step::Case(case) if case % 10 == 0 || (case == 5 && call.attempt == 1) => Act::Wrong,
        Step::Case(_) => Act::Take(0.002),
        _ => Act::Pass,
    }
}

fn starts(world: &World) -> Vec<&Call> {
    let calls = world.log.iter().map(|(call, _)| call);
    calls.filter(|call| matches!(call.step, Step::List | Step::Start)).collect()
}

#[test]
fn one_device_lists_and_then_runs_a_passing_suite_in_one_start() {
    let mut world = dear(2000, 1, |_| Act::Take(0.002));
    for _without_then_with_history in 0..2 {
        world.log.clear();
        assert_eq!(outline(&world.run(GTEST)), "passed: ");
        assert_eq!(starts(&world).len(), 2);
    }
}

#[test]
fn devices_get_a_shard_each_until_history_shows_that_they_gain_nothing() {
    let mut world = dear(2000, 3, |_| Act::Take(0.002));
    let shards = [(); 2].map(|()| {
        world.log.clear();
        world.run(GTEST);
        starts(&world).len() - 1
    });
    assert_eq!(shards, [3, 1]);
}

#[test]
fn each_round_of_retries_takes_one_start_and_so_do_the_passes_that_clear_a_wrong_result() {
    let mut world = dear(300, 1, tenth_wrong);
    let report = world.run(GTEST);
    assert_eq!((report.counts.failed, report.counts.flaky), (30, 1));
    assert_says(&report.cases, "then passed 11 times");
    let mut repeats = Vec::from_iter(starts(&world).iter().map(|call| call.repeats));
    repeats.sort();
    assert_eq!(repeats, [1, 1, 1, 1, 10]);
}

#[test]
fn an_idle_device_waits_for_the_fresh_work_to_end_before_it_retries() {
    let mut world = dear(300, 2, |call| match tenth_wrong(call) {
        Act::Take(_) if call.host == "h0" => Act::Take(0.5),
        act => act,
    });
    world.run(GTEST);
    let attempts = world.log.iter().filter(|(call, _)| call.is_case()).map(|(it, _)| it.attempt);
    assert!(attempts.is_sorted());
    // Each host retries what failed on the other.
    assert_eq!(starts(&world).iter().filter(|call| call.attempt == 2).count(), 2);
}

#[test]
fn an_agent_or_a_kind_that_cannot_repeat_is_not_asked_to() {
    for (job, is_released) in [(GTEST, true), (ONE_SUITE, false)] {
        let mut world = dear(300, 1, tenth_wrong);
        world.machines[0].abilities.retain(|_| !is_released);
        assert_eq!(world.run(job).counts.flaky, 1);
        assert_eq!(world.hosts_of(5).len(), 12);
    }
}

#[test]
fn a_released_agent_gets_no_work_that_it_cannot_judge_and_the_wait_says_why() {
    let newer_settings = "suites: [{name: s, kind: gtest, program: p, retry_whole_shard: False}]";
    for (job, why) in [(MIOPEN, "check MIOpenDriver's results"), (newer_settings, "read this job")]
    {
        let mut world = World::new(10, |_| Act::Pass).with_hosts(1);
        world.machines[0].abilities.clear();
        let report = world.run(job);
        assert_eq!((report.verdict, world.log.len()), (Some(Verdict::Inconclusive), 0));
        assert_says(
            &report.cases,
            &format!("h0/0 needs a newer agent, since its own cannot {why}"),
        );

        world.add_host("gfx1100", 1);
        assert_eq!(outline(&world.run(job)), "passed: ");
        assert!(world.log.iter().all(|(call, _)| call.host == "h1"));
    }
}
