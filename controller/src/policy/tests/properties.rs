//! What holds however results, crashes, lost leases and repeated reports interleave.

use std::collections::BTreeSet;

use gfxfarm_jobs::report::SUITE_CASE;
use gfxfarm_jobs::result::Outcome;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use rand::rngs::StdRng;
use rand::seq::{IndexedRandom, SliceRandom};
use rand::{Rng, SeedableRng};

use super::*;

const MISHAPS: [Act; 11] = {
    use Act::*;
    [Skip, TooBig, Wrong, Crash, Fault, Hang, StoppedEarly, Wedge, Omit, GiveBack, Freeze]
};

/// No deadline is near, so a run ends only if the policy ends it.
const JOB: &str = "timeouts: {run: 30d, queue: 10m}
retry: {confirm: 2, fault_budget: 4}
suites:
  - {name: first, kind: command, cases: {c: [c]}}
  - {name: second, kind: command, retry_whole_shard: true, cases: {c: [c]}}
  - {name: third, kind: command, needs: [first], cases: {c: [c]}}";

fn troubled_world(seed: u64, cases: u32, hosts: usize, mishaps: f64) -> World {
    let mut random = StdRng::seed_from_u64(seed);
    let mut world = World::new(cases, move |_| {
        MISHAPS.choose(&mut random).unwrap().when(random.random_bool(mishaps))
    });
    let mut random = StdRng::seed_from_u64(!seed);
    for host in 0..hosts {
        let machine = world.add_host("gfx1100", random.random_range(1..=2));
        machine.gpus[0].status.info.memory_bytes =
            if random.random_bool(0.2) { 8 << 30 } else { 24 << 30 };
        machine.caller.volunteer = random.random_bool(0.2).then(|| format!("owner{host}"));
    }
    world
}

/// Hosts drop out and return, reports are held, reordered and repeated, and the controller restarts.
fn run_in_chaos(world: &mut World, seed: u64) -> Report {
    let (id, mut random) = (world.submit(JOB), StdRng::seed_from_u64(seed));
    for _ in 0..20_000 {
        let Some(run) = world.farm.open_run(&id) else { return world.finish(&id) };
        // A fact updates only the tasks that it touches, which must leave none out of date.
        assert!((0..run.tasks().len()).all(|task| run.due_phase(task) == *run.task(task).phase()));
        if random.random_bool(0.01) {
            let before = summary(run).counts;
            world.restart();
            assert_eq!(summary(world.farm.open_run(&id).unwrap()).counts, before);
        }
        for machine in &mut world.machines {
            machine.silent ^= random.random_bool(if machine.silent { 0.03 } else { 0.01 });
            machine.gpus.iter_mut().for_each(|gpu| gpu.broken &= random.random_bool(0.9));
        }
        world.step();
        world
            .mail
            .extend(world.mail.choose(&mut random).filter(|_| random.random_bool(0.2)).cloned());
        if random.random_bool(0.5) {
            world.mail.shuffle(&mut random);
            world.deliver(|machine| !machine.silent);
        }
    }
    panic!("the run did not end");
}

fn check_accounts(world: &World, report: &Report, listed: u32) {
    let cases = world.all_cases(&report.run);
    let mut counts = gfxfarm_jobs::report::Counts::default();
    cases.iter().for_each(|case| counts.add(case.status, 1));
    assert_eq!(
        (counts, counts.settled()),
        (report.counts, counts.total),
        "every case has a status"
    );
    let names: BTreeSet<_> = cases.iter().map(|case| (&case.suite, &case.name)).collect();
    assert_eq!(names.len(), cases.len(), "and only one");
    for suite in ["first", "second", "third"] {
        let own = cases.iter().filter(|case| case.suite == suite);
        let (of_suite, of_listing): (Vec<_>, Vec<_>) =
            own.partition(|case| case.name == SUITE_CASE);
        let never_listed = of_listing.is_empty() && of_suite[0].status >= Some(Status::NotRun);
        assert!(never_listed || of_listing.len() == listed as usize);
    }
    cases.iter().for_each(|case| check_evidence(world, case));
    if report.verdict == Some(Verdict::Passed) {
        assert!(counts.failed + counts.not_run == 0 && counts.passed + counts.flaky > 0);
    }
}

fn check_evidence(world: &World, case: &CaseReport) {
    let has = |outcome: fn(Outcome) -> bool| {
        case.attempts.iter().any(|it| it.counted && outcome(it.outcome))
    };
    let shards: BTreeSet<_> = case.attempts.iter().map(|attempt| attempt.shard).collect();
    assert_eq!(shards.len(), case.attempts.len(), "a repeated report was counted twice: {case:#?}");
    let status = case.status.unwrap();
    if matches!(status, Status::Passed | Status::Flaky) {
        let is_this = |call: &Call| {
            call.suite == case.suite && case.name[1..].parse().map_or(true, |it| call.is(it))
        };
        let really_passed = world
            .log
            .iter()
            .any(|(call, act)| is_this(call) && (*act == Act::Pass || !call.is_case()));
        assert!(has(|it| it == Outcome::Passed) && really_passed, "{case:#?}");
    }
    if matches!(status, Status::Passed | Status::Skipped) {
        assert!(!has(Outcome::is_failure), "{case:#?}");
    }
    if status == Status::Failed {
        assert!(
            case.attempts.iter().any(|it| it.outcome.is_failure() || it.outcome == Outcome::Lost),
            "{case:#?}"
        );
    }
    assert!(status == Status::Passed || case.reason.is_some(), "{case:#?}");
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn every_run_ends_with_one_status_a_case_and_no_pass_without_evidence(
        seed: u64,
        cases in 1..30u32,
        hosts in 1..5usize,
        mishaps in prop::sample::select(&[0.0, 0.02, 0.1, 0.4, 0.9][..]),
    ) {
        let mut world = troubled_world(seed, cases, hosts, mishaps);
        let report = run_in_chaos(&mut world, seed);
        check_accounts(&world, &report, cases);

        // The oracle for a retry: it runs the cases that failed or did not run, and leaves none so.
        let earlier = world.all_cases(&report.run);
        world.behave(|_| Act::Pass);
        for machine in &mut world.machines {
            machine.silent = false;
            machine.gpus.iter_mut().for_each(|gpu| gpu.broken = false);
        }
        world.step_until(|world| world.machines.iter().flat_map(|it| &it.gpus).all(|gpu| gpu.due().is_none()));
        let retried = world.retry(&report.run);
        check_accounts(&world, &retried, cases);
        prop_assert_eq!(retried.counts.failed, 0);
        for (before, after) in earlier.iter().zip(world.all_cases(&retried.run)).filter(|(a, b)| a.name == b.name && a.suite == b.suite) {
            let was_wanting = before.status >= Some(Status::NotRun);
            prop_assert!(after.attempts.len() >= before.attempts.len());
            prop_assert!(was_wanting || after.status == before.status || after.status == Some(Status::Passed));
        }
    }
}
