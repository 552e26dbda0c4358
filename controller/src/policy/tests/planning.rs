//! How a job and a fleet become targets, and why work waits.

use gfxfarm_jobs::device::Os;

use super::*;
use crate::policy::dispatch::work_status;
use crate::policy::farm::{Farm, Settings};
use crate::policy::fleet::DeviceAction;

fn mixed_farm() -> World {
    let mut world = World::new(2, |_| Act::Pass);
    world.add_host("gfx1100", 1);
    world.add_host("gfx1101", 1);
    world.add_host("gfx1151", 1).os = Os::Windows;
    world.add_host("gfx1151", 1);
    world
}

fn targets(report: &Report) -> Vec<&str> {
    report.targets.iter().map(|target| target.target.as_str()).collect()
}

#[test]
fn a_job_without_targets_runs_on_all_that_the_farm_has() {
    assert_eq!(
        targets(&mixed_farm().run(ONE_SUITE)),
        ["gfx1100/linux", "gfx1101/linux", "gfx1151/linux", "gfx1151/windows"]
    );

    let report = World::new(2, |_| Act::Pass).run(ONE_SUITE);
    assert_eq!(report.verdict, Some(Verdict::Inconclusive));
    assert_says(&report.reasons, "there was no target");
}

#[test]
fn a_family_is_its_members_in_the_farm_and_an_exact_entry_overrides_it() {
    let report = mixed_farm()
        .run(&format!("targets: [gfx110X, {{arch: gfx1101, required: false}}]\n{ONE_SUITE}"));
    assert_eq!(targets(&report), ["gfx1100/linux", "gfx1101/linux"]);
    assert!(report.targets[0].required && !report.targets[1].required);
    assert_says(&report.reasons, "the farm has no gfx1102, gfx1103");
}

#[test]
fn a_suite_with_no_target_or_a_target_with_no_suite_is_missed() {
    let job = |targets: &str, narrowed: &str| {
        let suite = |name, on| {
            format!("{{name: {name}, targets: [{on}], kind: command, cases: {{c: [c]}}}}")
        };
        let suites = [suite("s", "gfx1100"), suite("t", narrowed)].join(", ");
        mixed_farm().run(&format!("targets: [{targets}]\nsuites: [{suites}]"))
    };
    for (report, reason) in [
        (job("gfx110X", "gfx1103"), "the suite t applies to none of the run's targets"),
        (job("gfx1100, gfx1151", "gfx1100"), "no suite applies to the target gfx1151"),
    ] {
        assert_eq!(report.verdict, Some(Verdict::Inconclusive));
        assert_says(&report.reasons, reason);
    }
    let optional = job("gfx1100, {arch: gfx115X, required: false}", "gfx1150");
    assert_eq!(optional.verdict, Some(Verdict::Passed));
}

#[test]
fn a_target_with_no_device_says_so_waits_and_is_missed() {
    for (required, verdict) in [(true, Verdict::Inconclusive), (false, Verdict::Passed)] {
        let mut world = mixed_farm();
        let id = world.submit(&format!(
            "targets: [gfx1100, {{arch: gfx1250, required: {required}}}]\n{ONE_SUITE}"
        ));
        let work = work_status(world.farm.open_run(&id).unwrap(), world.farm.fleet(), world.now);
        assert_eq!(work[1].waiting.as_deref(), Some("no gfx1250 device online"));
        let report = world.finish(&id);
        assert_eq!((report.verdict, report.counts.not_run), (Some(verdict), 1));
        assert!((3600.0..3620.0).contains(&report.seconds));
    }
}

#[test]
fn a_closed_fleet_does_not_wait_for_a_device_that_it_lacks() {
    let mut world = mixed_farm();
    world.farm = Farm::new(Settings { closed_fleet: true, ..world::SETTINGS }, world.now);
    let report = world.run(&format!("targets: [gfx1250]\n{ONE_SUITE}"));
    assert_eq!(outline(&report), "inconclusive: (suite) not_run");
    assert!(report.seconds < 20.0);
}

#[test]
fn an_offline_device_is_a_target_until_it_is_forgotten() {
    let mut world = mixed_farm();
    world.step();
    world.machines[0].silent = true;
    world.step_until(|world| world.farm.fleet().summaries()[0].state.to_string() == "offline");
    assert_eq!(world.run(ONE_SUITE).verdict, Some(Verdict::Inconclusive));

    world.farm.act_on(&"h0/0".parse().unwrap(), DeviceAction::Forget, None, world.now).unwrap();
    assert_eq!(world.run(ONE_SUITE).verdict, Some(Verdict::Passed));
}

#[test]
fn the_queue_clock_stands_still_while_a_usable_device_is_merely_busy() {
    let mut world = World::new(1, |call| Act::Take(600.0).when(call.is(0))).with_hosts(1);
    let job = format!("timeouts: {{queue: 1m}}\n{ONE_SUITE}");
    let runs = [world.submit(&job), world.submit(&job)];
    assert!(runs.iter().all(|id| world.finish(id).verdict == Some(Verdict::Passed)));
}

#[test]
fn a_drained_device_takes_no_work_and_status_names_it() {
    let mut world = World::new(1, |_| Act::Pass).with_hosts(1);
    let (id, device) = (world.submit(ONE_SUITE), "h0/0".parse().unwrap());
    world.farm.act_on(&device, DeviceAction::Drain, None, world.now).unwrap();
    world.step();
    assert_says(
        work_status(world.farm.open_run(&id).unwrap(), world.farm.fleet(), world.now),
        "h0/0 is drained",
    );
    world.farm.act_on(&device, DeviceAction::Resume, None, world.now).unwrap();
    assert_eq!(outline(&world.finish(&id)), "passed: ");
}

#[test]
fn a_suite_runs_only_where_what_it_needs_has_passed_or_does_not_apply() {
    let job = "targets: [gfx1100, gfx1101, gfx1151/windows]
suites:
  - {name: main, kind: command, needs: [sanity], cases: {c: [c]}}
  - {name: sanity, kind: command, targets: [{os: linux}], cases: {c: [c]}}";
    let mut world = mixed_farm();
    world.behave(|call| Act::Wrong.when(call.is(0) && call.suite == "sanity" && call.host == "h1"));
    let report = world.run(job);
    assert_eq!(outline(&report), "failed: c0 failed, (suite) not_run");
    assert_says(&report.cases[1], "needs the suite sanity");
    assert_eq!(Vec::from_iter(report.targets.iter().map(|it| it.counts.passed)), [4, 1, 2]);
}

#[test]
fn the_structure_check_runs_once_and_the_library_check_in_every_pool() {
    let mut world = mixed_farm();
    world.add_host("gfx1100", 1).gpus[0].status.info.compute_units = 84;
    let plan = world.plan(
        "targets: [gfx110X]\nsuites: [{name: db, kind: dbsync, checks: [structure, library]}]",
    );
    let places = [
        "structure on any",
        "library on gfx1100:84",
        "library on gfx1100:96",
        "library on gfx1101:96",
    ];
    assert_eq!(plan.tasks.len(), places.len());
    places.iter().enumerate().for_each(|(task, place)| assert_says(plan.describe(task), place));
}
