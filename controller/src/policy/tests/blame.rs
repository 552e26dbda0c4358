//! Whether the build, a device or a whole pool is at fault.

use std::collections::BTreeSet;

use rand::rngs::StdRng;
use rand::{Rng, SeedableRng};

use super::*;
use crate::policy::results::PoolRecord;

#[test]
fn a_hang_that_passes_on_retry_is_one_flaky_case() {
    let mut world =
        World::new(30, |call| Act::Hang.when(call.is(5) && call.attempt == 1)).with_hosts(3);
    assert_eq!(outline(&world.run(ONE_SUITE)), "passed: c5 flaky");
    assert!(world.quarantined().is_empty());
}

#[test]
fn a_case_that_hangs_two_devices_goes_to_no_third_even_where_another_fault_has_moved() {
    for hanger in 1..30 {
        let behaviour =
            move |call: &Call| Act::Hang.when(call.is(hanger) || (call.is(0) && call.attempt == 1));
        let mut world = World::new(30, behaviour).with_hosts(5);
        assert_eq!(outline(&world.run(ONE_SUITE)), format!("failed: c0 flaky, c{hanger} failed"));
        assert_eq!(BTreeSet::from_iter(world.hosts_of(hanger)).len(), 2);
    }
}

#[test]
fn an_early_stop_alone_never_fails_a_case() {
    let behaviour = |call: &Call| Act::StoppedEarly.when(call.is(0) && call.usual_ms > 0);
    let mut world = World::new(3, behaviour).with_hosts(1);
    let job = format!("retry: {{attempts: 1}}\n{ONE_SUITE}");
    assert_eq!(outline(&world.run(&job)), "passed: ");
    let with_history = world.run(&job);
    assert_eq!(outline(&with_history), "passed: c0 passed");
    assert!(!with_history.cases[0].attempts[0].counted);
}

#[test]
fn one_bad_device_among_three_is_quarantined_and_returns_once_it_is_well() {
    for act in [Act::Wrong, Act::Fault] {
        let behaviour = move |call: &Call| {
            act.when(call.is_case() && call.host == "h1" && call.run.as_str() == "run0")
        };
        let mut world = World::new(60, behaviour).with_hosts(3);
        let report = world.run(ONE_SUITE);
        assert_eq!((report.verdict, report.counts.passed), (Some(Verdict::Passed), 60));
        assert_eq!(world.quarantined(), ["h1"]);
        assert!(
            report.cases.len() >= 3 && report.cases.iter().all(|case| !case.attempts[0].counted)
        );
        world.step_until(|world| world.quarantined().is_empty());
    }
}

#[test]
fn one_sound_peer_shows_any_number_of_devices_to_be_bad() {
    let mut world =
        World::new(300, |call| Act::Fault.when(call.is_case() && call.host != "h0")).with_hosts(3);
    let report = world.run(ONE_SUITE);
    assert_eq!((report.verdict, report.counts.passed), (Some(Verdict::Passed), 300));
    assert_says(&report.reasons, "h1/0: the device was quarantined");
    assert_says(&report.reasons, "h2/0: the device was quarantined");
}

#[test]
fn a_device_that_fails_its_probe_waits_twice_as_long_each_time() {
    let mut world = World::new(0, |_| Act::Pass).with_hosts(1);
    world.machines[0].gpus[0].broken = true;
    let mut probes = Vec::new();
    for _ in 0..3 {
        let last = world.machines[0].gpus[0].status.probed;
        world.step_until(|world| world.machines[0].gpus[0].status.probed != last);
        probes.push(world.now.0 / 1000);
    }
    assert_eq!(
        [probes[1] - probes[0], probes[2] - probes[1]],
        [130, 250],
        "each with a step to notice"
    );
    world.step();
    world.machines[0].gpus[0].broken = false;
    world.step();
    assert_eq!(world.quarantined(), ["h0"], "only a probe lets it back");
    world.step_until(|world| world.quarantined().is_empty());
}

#[test]
fn a_case_in_flight_when_two_devices_broke_is_failed_and_the_run_gets_no_more_there() {
    let mut world = World::new(400, |call| Act::Wedge.when(call.is(0))).with_hosts(5);
    let report = world.run(ONE_SUITE);
    assert_eq!((report.verdict, report.counts.failed), (Some(Verdict::Failed), 1));
    assert_eq!(world.quarantined().len(), 2);
    assert_says(&report.reasons, "gets no more there");
}

#[test]
fn a_device_that_breaks_by_itself_costs_the_build_nothing() {
    let mut world =
        World::new(30, |call| Act::Wedge.when(call.is_case() && call.host == "h1")).with_hosts(2);
    let report = world.run(ONE_SUITE);
    assert_eq!((report.verdict, report.counts.flaky), (Some(Verdict::Passed), 1));
}

#[test]
fn a_sick_pool_is_named_and_other_targets_and_wrong_results_stand() {
    for (has_regression, verdict) in [(false, Verdict::Inconclusive), (true, Verdict::Failed)] {
        let mut random = StdRng::seed_from_u64(1);
        let mut world = World::new(200, move |call| match call.host.as_str() {
            "h3" => Act::Pass,
            _ if has_regression && call.is(150) => Act::Wrong,
            _ => Act::Fault.when(call.is_case() && random.random_bool(0.3)),
        });
        (0..3).for_each(|_| _ = world.add_host("gfx1151", 1));
        world.add_host("gfx1201", 1);
        let report = world.run(ONE_SUITE);
        assert_eq!(
            Vec::from_iter(report.targets.iter().map(|it| it.verdict.unwrap())),
            [verdict, Verdict::Passed]
        );
        assert_eq!(report.counts.failed, u64::from(has_regression));
        assert_says(&report.reasons, "the pool gfx1151:96/linux (24 GiB) is sick");
        assert!(world.quarantined().is_empty());

        let (run, build) =
            (world.replay(&report.run), Some(gfxfarm_jobs::blob::Digest::of(b"other")));
        for (moved, words) in [(0, "ran clean there"), (9, "faulted there too")] {
            let precedent = PoolRecord { pool: "gfx1151:96/linux (24 GiB)".into(), build, moved };
            assert_says(run.outline(&[precedent], world.now).report.reasons, words);
        }
    }
}
