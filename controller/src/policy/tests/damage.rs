//! What goes wrong in one run stays there, and a retry goes by frozen results alone.

use std::time::Duration;

use super::world::{cases_of, replay};
use super::*;
use crate::policy::farm::NewRun;
use crate::policy::journal::{Entry, Event, Kept};
use crate::policy::model::SuiteCheck;

#[test]
fn a_panic_while_one_run_is_read_sets_aside_that_run_alone() {
    let mut world = World::new(3, |_| Act::Pass).with_hosts(1);
    let (broken, sound) = (world.submit(ONE_SUITE), world.submit(ONE_SUITE));
    assert_eq!(world.farm.read_run(&broken, |_| -> u8 { panic!("a slip") }), None);

    let set_aside = world.farm.take_changes().runs.set_aside;
    assert_eq!(set_aside, [(broken, "the controller met a fault of its own: a slip".to_owned())]);
    assert_eq!(outline(&world.finish(&sound)), "passed: ");
}

#[test]
fn a_fact_about_something_that_the_run_lacks_is_refused_and_changes_nothing() {
    let mut world = World::new(3, |_| Act::Pass);
    let id = world.submit(&format!("targets: [gfx1100]\n{ONE_SUITE}"));
    let mut run = world.replay(&id);
    let reason = String::new;
    for event in [
        Event::Abandoned { task: 1, reason: reason() },
        Event::Revoked { shard: 0, reason: reason(), lost: true },
        world.journals[&id][0].event.clone(),
    ] {
        assert_says(run.apply(&Entry { at: world.now, event }), "that the run does not have");
    }
    assert_eq!(run.length(), 1);
}

/// As if the rules had changed since the run was frozen.
#[test]
fn a_retry_keeps_what_was_frozen_however_the_journal_would_be_judged_now() {
    let mut world = World::new(3, |call| Act::Wrong.when(call.is(0))).with_hosts(2);
    let report = world.run(ONE_SUITE);
    assert_eq!(outline(&report), "failed: c0 failed");

    let kept = |status, reason: Option<&str>, case, checks| {
        let (reason, cases) = (reason.map(String::from), [case].into_iter().collect());
        Kept { task: 0, status, reason, cases, checks, blame: None }
    };
    let kept = vec![
        kept(Status::Flaky, Some("as it was frozen"), 0, vec![]),
        kept(Status::Passed, None, 2, vec![SuiteCheck::Listing]),
    ];
    let id: gfxfarm_jobs::id::RunId = "again".parse().unwrap();
    let retry =
        NewRun::retry(replay(&id, &world.journals[&report.run]), report.run, kept, world.now);
    world.farm.open(retry.unwrap(), world.now);
    world.log.clear();
    world.finish(&id);

    assert_eq!([0, 1, 2].map(|case| world.hosts_of(case).len()), [0, 1, 0]);
    let first = cases_of(&world.replay(&id), &world.listings()).remove(0);
    assert_eq!(
        (first.status, first.reason.as_deref()),
        (Some(Status::Flaky), Some("as it was frozen"))
    );
}

#[test]
fn absent_hosts_go_unless_that_would_lose_the_lab_a_target() {
    let mut world = World::new(1, |_| Act::Pass).with_hosts(3);
    world.add_host("gfx1201", 1);
    world.add_host("gfx1201", 1);
    world.add_host("gfx1151", 1).caller.volunteer = Some("owner".into());
    world.step();
    world.machines[1..].iter_mut().for_each(|machine| machine.silent = true);
    let left = world.now;
    world.step_until(|world| world.now > left + Duration::from_secs(120));
    let names = |world: &World| gfxfarm_jobs::text::list(world.farm.fleet().hosts().map(|it| it.0));

    world.farm.remove_absent_hosts(crate::policy::model::Time(left.0 - 60_000));
    assert_eq!(names(&world), "h0, h1, h2, h3, h4, h5");
    world.farm.remove_absent_hosts(world.now);
    world.restart();
    assert_eq!(names(&world), "h0, h4");
}
