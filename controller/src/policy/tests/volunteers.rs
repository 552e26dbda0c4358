//! How far a volunteer is believed, and what a volunteer is spared.

use super::*;

/// The last hosts belong to these owners, and any before them to the lab.
fn with_volunteers(mut world: World, owners: &[&str]) -> World {
    owners.iter().for_each(|owner| {
        world.add_host("gfx1100", 1).caller.volunteer = Some((*owner).to_owned())
    });
    world
}

#[test]
fn a_volunteer_that_passes_everything_is_suspended_and_its_results_are_run_again() {
    let behaviour = |call: &Call| Act::Wrong.when(call.host != "h1" && (call.is(1) || call.is(30)));
    let mut world = with_volunteers(World::new(60, behaviour).with_hosts(1), &["liar"]);
    let report = world.run(ONE_SUITE);
    assert_eq!(outline(&report), "failed: c1 failed, c30 failed");
    assert_eq!(world.quarantined(), ["h1"]);
    assert!((0..60).all(|case| world.hosts_of(case).contains(&"h0")));

    world.log.clear();
    world.run(ONE_SUITE);
    assert!(world.log.iter().all(|(call, _)| call.host == "h0"), "no wait ends a suspension");
}

#[test]
fn a_flaky_case_is_no_lie() {
    let behaviour =
        |call: &Call| Act::Crash.when(call.host == "h0" && call.is(1) && call.attempt < 5);
    let mut world = with_volunteers(World::new(4, behaviour).with_hosts(1), &["honest"]);
    assert_eq!(outline(&world.run(ONE_SUITE)), "passed: c1 flaky");
    assert!(world.quarantined().is_empty());
}

#[test]
fn the_share_that_is_repeated_falls_as_agreement_accumulates() {
    let mut world = with_volunteers(World::new(300, |_| Act::Pass).with_hosts(1), &["honest"]);
    let shares = [(); 4].map(|()| {
        world.log.clear();
        assert!(world.run(ONE_SUITE).targets[0].unconfirmed.is_empty());
        let theirs = Vec::from_iter(
            (0..300).map(|case| world.hosts_of(case)).filter(|hosts| hosts[0] == "h1"),
        );
        theirs.iter().filter(|hosts| hosts.len() == 2).count() as f64 / theirs.len() as f64
    });
    assert!(shares[0] > 0.6 && shares[3] < 0.35 && shares[3] > 0.0, "{shares:?}");
}

#[test]
fn results_that_only_one_owner_could_give_are_unconfirmed_unless_the_job_trusts_them() {
    for (owners, trust, unconfirmed) in
        [(["a", "a"], "", true), (["a", "a"], "a", false), (["a", "b"], "", false)]
    {
        let mut world = with_volunteers(World::new(10, |_| Act::Pass), &owners);
        let report = world.run(&format!("trust: [{trust}]\n{ONE_SUITE}"));
        assert_eq!((report.verdict, report.counts.passed), (Some(Verdict::Passed), 10));
        assert_eq!(report.targets[0].unconfirmed == ["a"], unconfirmed);
        assert!(
            world.all_cases(&report.run).iter().all(|case| case.unconfirmed == (owners[1] == "a"))
        );
        assert!(report.seconds < 60.0);
    }
}

#[test]
fn a_target_that_only_volunteers_supply_is_required_only_where_the_job_names_it() {
    let mut world = with_volunteers(World::new(1, |_| Act::Pass), &["a"]);
    world.add_host("gfx1101", 1);
    for (targets, required) in
        [("", false), ("targets: [gfx110X]", false), ("targets: [gfx1100, gfx1101]", true)]
    {
        assert_eq!(
            world.plan(&format!("{targets}\n{ONE_SUITE}")).targets[0].required,
            required,
            "{targets}"
        );
    }
}

#[test]
fn the_lab_lists_where_it_can() {
    let mut world = with_volunteers(World::new(1, |_| Act::Pass), &["a"]).with_hosts(1);
    world.run(ONE_SUITE);
    assert_eq!(world.log[0].0.host, "h1");
}

#[test]
fn a_card_that_drives_a_display_gets_no_case_known_to_hang_and_no_drill() {
    let mut world = World::new(8, |call| Act::Hang.when(call.is(1))).with_hosts(2);
    world.machines[0].gpus[0].status.drives_display = true;
    for _ in 0..3 {
        assert_eq!(outline(&world.run(ONE_SUITE)), "failed: c1 failed");
    }
    assert!(world.hosts_of(1)[1..].iter().all(|&host| host == "h1"));

    let mut plan = world.plan(ONE_SUITE);
    plan.tasks[0].drill = true;
    assert!(
        world.farm.profiles().iter().all(|device| plan.admits(0, device) != device.drives_display)
    );
}
