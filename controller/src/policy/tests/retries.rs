//! Rules 1 to 5: what is accounted for, what is retried and where, and how a run ends.

use gfxfarm_jobs::wire::Receipt;

use super::*;

#[test]
fn a_crash_is_retried_on_another_host_and_then_on_its_own_and_nothing_else_runs_twice() {
    let mut world =
        World::new(40, |call| Act::Crash.when(call.is(8) && call.attempt == 1)).with_hosts(3);
    assert_eq!(outline(&world.run(ONE_SUITE)), "passed: c8 flaky");
    let hosts = world.hosts_of(8);
    assert!(hosts.len() == 3 && hosts[0] != hosts[1] && hosts[0] == hosts[2], "{hosts:?}");
    assert!((0..40).all(|case| case == 8 || world.hosts_of(case).len() == 1));
}

#[test]
fn a_case_fails_on_two_hosts_or_after_all_its_attempts_on_one() {
    for (hosts, attempts, words) in [(3, 2, "on 2 hosts"), (1, 3, "only one host: h0")] {
        let mut world = World::new(5, |call| Act::Wrong.when(call.is(1))).with_hosts(hosts);
        let report = world.run(ONE_SUITE);
        assert_eq!(outline(&report), "failed: c1 failed");
        assert_eq!(world.hosts_of(1).len(), attempts);
        assert_says(&report.cases[0].reason, words);
    }
}

#[test]
fn with_one_host_the_retry_goes_to_its_other_device() {
    let mut world = World::new(1, |call| Act::Crash.when(call.is(0) && call.attempt == 1));
    world.add_host("gfx1100", 2);
    let attempts = &world.run(ONE_SUITE).cases[0].attempts;
    assert_ne!(attempts[0].device, attempts[1].device);
}

#[test]
fn a_pass_in_another_pool_clears_nothing() {
    let mut world =
        World::new(6, |call| Act::Crash.when(call.is_case() && call.host == "h0")).with_hosts(2);
    world.machines[1].gpus[0].status.info.compute_units = 84;
    let report = world.run(ONE_SUITE);
    assert_eq!((report.verdict, report.counts.flaky), (Some(Verdict::Failed), 0));
    assert!(
        report
            .cases
            .iter()
            .flat_map(|case| &case.attempts)
            .all(|attempt| attempt.agent.as_str() == "h0")
    );
}

#[test]
fn one_pass_does_not_clear_a_wrong_result() {
    let mut once =
        World::new(3, |call| Act::Wrong.when(call.is(0) && call.attempt == 1)).with_hosts(2);
    assert_eq!(outline(&once.run(ONE_SUITE)), "passed: c0 flaky");
    assert_eq!(once.hosts_of(0).len(), 13, "twelve, and one more where it failed");

    let mut twice =
        World::new(3, |call| Act::Wrong.when(call.is(0) && [1, 9].contains(&call.attempt)))
            .with_hosts(2);
    assert_eq!(outline(&twice.run(ONE_SUITE)), "failed: c0 failed");
}

#[test]
fn two_hosts_that_pass_nothing_do_not_fail_a_case_between_them() {
    let behaviour = |call: &Call| {
        Act::Wrong.when(matches!(call.step, Step::Case(_)) && ["h0", "h1"].contains(&&*call.host))
    };
    let report = World::new(40, behaviour).with_hosts(4).run(ONE_SUITE);
    assert_eq!((report.verdict, report.counts.failed), (Some(Verdict::Passed), 0));
    assert_says(&report.reasons, "h0/0: the device was quarantined");
}

#[test]
fn a_skip_never_clears_a_failure() {
    let behaviour =
        |call: &Call| if call.attempt == 1 { Act::Crash } else { Act::Skip }.when(call.is(0));
    assert_eq!(
        outline(&World::new(3, behaviour).with_hosts(2).run(ONE_SUITE)),
        "failed: c0 failed"
    );
}

#[test]
fn a_suite_that_only_skips_or_lists_nothing_is_inconclusive() {
    for cases in [0, 4] {
        let report =
            World::new(cases, |call| Act::Skip.when(call.is_case())).with_hosts(1).run(ONE_SUITE);
        assert_eq!(outline(&report), "inconclusive: ");
        assert_says(&report.reasons, "neither a pass nor a failure");
    }
}

#[test]
fn a_listed_case_that_the_program_never_runs_is_not_run() {
    let report = World::new(9, |call| Act::Omit.when(call.is(4))).with_hosts(2).run(ONE_SUITE);
    assert_eq!(outline(&report), "inconclusive: c4 not_run");
    assert_says(&report.cases[0].reason, "the program did not run it");
}

#[test]
fn too_many_flaky_cases_make_a_target_inconclusive() {
    let flaky = |cases: u32| {
        move |call: &Call| {
            Act::Crash.when((0..cases).any(|case| call.is(case)) && call.attempt == 1)
        }
    };
    assert_eq!(World::new(9, flaky(5)).with_hosts(1).run(ONE_SUITE).verdict, Some(Verdict::Passed));
    assert_eq!(
        World::new(9, flaky(6)).with_hosts(1).run(ONE_SUITE).verdict,
        Some(Verdict::Inconclusive)
    );
}

#[test]
fn a_failure_with_no_case_in_flight_is_the_suites_own() {
    for (step, not_run) in [(Step::List, 0), (Step::Start, 8), (Step::Exit, 0)] {
        let report = World::new(8, move |call| Act::Crash.when(call.step == step))
            .with_hosts(2)
            .run(ONE_SUITE);
        assert!(outline(&report).starts_with("failed: (suite) failed"), "{step:?}");
        assert_eq!((report.counts.failed, report.counts.not_run), (1, not_run), "{step:?}");

        let mut has_failed = false;
        let once = move |call: &Call| {
            Act::Crash.when(call.step == step && !std::mem::replace(&mut has_failed, true))
        };
        assert_eq!(
            outline(&World::new(8, once).with_hosts(2).run(ONE_SUITE)),
            "passed: (suite) flaky",
            "{step:?}"
        );
    }
}

#[test]
fn a_failure_at_exit_that_one_case_causes_is_not_waved_through() {
    let leak = |call: &Call| Act::Wrong.when(call.step == Step::Exit && call.after.contains(&3));
    assert_eq!(
        outline(&World::new(64, leak).with_hosts(2).run(ONE_SUITE)),
        "failed: (suite) failed"
    );
}

#[test]
fn a_case_that_fails_only_after_another_is_order_dependent_where_the_suite_asks() {
    let polluted = |call: &Call| Act::Crash.when(call.is(16) && call.after.contains(&0));
    assert_eq!(
        outline(&World::new(64, polluted).with_hosts(2).run(ONE_SUITE)),
        "passed: c16 flaky"
    );

    let job = ONE_SUITE.replace("name: s", "name: s, retry_whole_shard: true");
    let report = World::new(64, polluted).with_hosts(2).run(&job);
    assert_eq!(outline(&report), "failed: c16 failed");
    assert_says(&report.cases[0].reason, "order-dependent");

    let mut merely_flaky =
        World::new(64, |call| Act::Crash.when(call.is(16) && call.attempt == 1)).with_hosts(2);
    assert_eq!(outline(&merely_flaky.run(&job)), "passed: c16 flaky");
}

#[test]
fn a_lost_agent_charges_nothing_unless_the_same_case_is_in_flight_again() {
    let mut has_frozen = false;
    let once = move |call: &Call| {
        Act::Freeze.when(call.is(2) && !std::mem::replace(&mut has_frozen, true))
    };
    assert_eq!(outline(&World::new(5, once).with_hosts(2).run(ONE_SUITE)), "passed: c2 passed");

    let mut always = World::new(5, |call| Act::Freeze.when(call.is(2))).with_hosts(4);
    assert_eq!(outline(&always.run(ONE_SUITE)), "failed: c2 failed");
    assert_eq!(always.hosts_of(2).len(), 3);
}

#[test]
fn a_failure_reported_after_its_lease_has_gone_is_not_dropped_for_a_pass() {
    let behaviour = |call: &Call| match call.step {
        Step::Case(0) if call.host == "h0" => Act::Crash,
        Step::Case(1) => Act::Take(500.0),
        _ => Act::Pass,
    };
    let mut world = World::new(2, behaviour).with_hosts(3);
    let id = world.submit(ONE_SUITE);
    world.step_until(|world| world.log.iter().any(|(call, _)| call.step == Step::Start));
    world.machines[0].silent = true;
    world.step_until(|world| summary(world.farm.open_run(&id).unwrap()).counts.passed == 1);

    let (machine, late) = world.mail.pop().unwrap();
    assert_eq!(world.hand_in(machine, late.clone()), Receipt::LeaseGone);
    world.hand_in(machine, late);
    let report = world.finish(&id);
    assert_eq!(outline(&report), "passed: c0 flaky");
    assert_eq!(report.cases[0].attempts.len(), 2);
}

#[test]
fn a_controller_that_was_down_expires_no_lease() {
    let mut world = World::new(1, |call| Act::Take(4000.0).when(call.is(0))).with_hosts(2);
    let id = world.submit(ONE_SUITE);
    world.step_until(|world| !world.hosts_of(0).is_empty());
    world.now = world.now + std::time::Duration::from_secs(3600);
    world.restart();
    world.farm.tick(world.now);
    assert_eq!(outline(&world.finish(&id)), "passed: ");
    assert_eq!(world.hosts_of(0).len(), 1);
}

#[test]
fn work_given_back_five_times_is_not_run_but_one_bad_host_costs_nothing() {
    let report = World::new(3, |call| Act::GiveBack.when(call.step == Step::List))
        .with_hosts(2)
        .run(ONE_SUITE);
    assert_eq!(outline(&report), "inconclusive: (suite) not_run");
    assert_says(&report.cases[0].reason, "the disk is full");

    let mut world = World::new(50, |call| Act::GiveBack.when(call.host == "h0")).with_hosts(2);
    assert_eq!(outline(&world.run(ONE_SUITE)), "passed: ");
}

#[test]
fn a_suite_stops_early_when_cases_all_over_it_fail_but_not_when_only_its_head_does() {
    let mut hopeless = World::new(5000, |call| Act::Crash.when(call.is_case())).with_hosts(3);
    let report = hopeless.run(ONE_SUITE);
    assert_eq!(report.verdict, Some(Verdict::Failed));
    assert!(hopeless.log.iter().filter(|(call, _)| call.is_case()).count() < 60);
    assert!(hopeless.quarantined().is_empty());

    let bad_head = |call: &Call| Act::Crash.when(matches!(call.step, Step::Case(..60)));
    let counts = World::new(200, bad_head).with_hosts(3).run(ONE_SUITE).counts;
    assert_eq!((counts.failed, counts.passed), (60, 140));
}

#[test]
fn a_suite_whose_failures_name_their_rows_runs_to_its_end() {
    let mut world = World::new(100, |call| Act::BadRow.when(call.is_case())).with_hosts(2);
    assert_eq!(world.run(ONE_SUITE).counts.failed, 100);
}

#[test]
fn a_case_too_big_for_one_device_goes_to_a_larger_one_before_it_is_skipped() {
    let behaviour =
        |call: &Call| Act::TooBig.when(call.is(1) || (call.is_case() && call.host == "h0"));
    let mut world = World::new(4, behaviour).with_hosts(2);
    world.machines[0].gpus[0].status.info.memory_bytes = 8 << 30;
    let counts = world.run(ONE_SUITE).counts;
    assert_eq!((counts.passed, counts.skipped), (3, 1));
    assert_eq!(world.hosts_of(1).last(), Some(&"h1"));
}

#[test]
fn cancelling_or_reaching_the_deadline_leaves_the_rest_not_run() {
    let mut world = World::new(100, |_| Act::Pass).with_hosts(1);
    let report = world.run(&format!("timeouts: {{run: 20s}}\n{ONE_SUITE}"));
    assert_eq!((report.verdict, report.counts.settled()), (Some(Verdict::Inconclusive), 100));
    assert_says(&report.reasons, "deadline of 20s");

    let id = world.submit(ONE_SUITE);
    world.farm.cancel(&id, world.now);
    assert_eq!(outline(&world.finish(&id)), "inconclusive: (suite) not_run");
}

#[test]
fn retrying_a_run_reruns_only_what_failed_or_did_not_run_and_keeps_the_attempts() {
    let behaviour = |call: &Call| match (call.run.as_str(), call.step) {
        ("run0", Step::Case(1)) | (_, Step::Case(2)) => Act::Crash,
        ("run0", Step::Case(3)) => Act::Omit,
        _ => Act::Pass,
    };
    let mut world = World::new(6, behaviour).with_hosts(2);
    let first = world.run(ONE_SUITE);
    assert_eq!(outline(&first), "failed: c1 failed, c2 failed, c3 not_run");

    world.log.clear();
    let second = world.retry(&first.run);
    assert_eq!(outline(&second), "failed: c1 flaky, c2 failed");
    assert_eq!((second.counts.passed, second.cases[1].attempts.len()), (4, 4));
    assert_eq!([0, 1, 2, 3, 4].map(|case| world.hosts_of(case).len()), [0, 1, 2, 1, 0]);
}

#[test]
fn what_a_quarantined_device_has_tuned_is_tuned_again_elsewhere() {
    let mut world = World::new(200, |_| Act::Pass).with_hosts(2);
    let id = world.submit("suites: [{name: s, kind: conv, runner: miopen, tune: true, cases: /c}]");
    world.step_until(|world| {
        world.log.iter().filter(|(it, _)| it.is_case() && it.host == "h0").count() > 5
    });
    world.behave(|call| Act::Wrong.when(call.is_case() && call.host == "h0"));
    world.step_until(|world| world.quarantined() == ["h0"]);
    assert_eq!(world.finish(&id).verdict, Some(Verdict::Passed));
    assert!((0..200).all(|case| world.hosts_of(case).contains(&"h1")));
}
