//! Runs that repeat their cases.

use gfxfarm_jobs::job::{Job, JobSource};
use gfxfarm_jobs::wire::RunSelection;

use super::*;
use crate::policy::plan::select;

fn repeat(world: &mut World, times: u32) -> Report {
    let text = format!("name: job\n{GOOGLETEST}");
    let job = Job::parse(&JobSource { text, ..JobSource::default() }).unwrap();
    let patterns = vec!["c1?".parse().unwrap()];
    let selection = RunSelection { patterns, repeat: Some(times), ..RunSelection::default() };
    let plan = select(world.plan(GOOGLETEST), &job, selection, &[]).unwrap();
    let id = world.open(plan);
    world.finish(&id)
}

#[test]
fn each_selected_case_runs_as_often_as_asked_and_never_twice_in_a_process() {
    let mut world =
        World::new(500, |call| Act::Crash.when(call.is(13) && call.host == "h0")).with_hosts(3);
    let report = repeat(&mut world, 50);
    let runs = |case| world.hosts_of(case).len();
    assert_eq!([9, 10, 13, 19, 20].map(runs), [0, 50, 50, 50, 0]);
    let crashes = world.hosts_of(13).into_iter().filter(|&host| host == "h0").count() as u64;
    assert!(crashes > 0 && report.counts.failed == crashes, "{}", report.counts);
    let is_again =
        |call: &Call| matches!(call.step, Step::Case(case) if call.after.contains(&case));
    assert!(!world.log.iter().any(|(call, _)| is_again(call)));
}

#[test]
fn a_hang_is_repeated_only_in_the_lab_and_only_so_often() {
    let mut world = World::new(20, |call| Act::Hang.when(call.is(10))).with_hosts(1);
    world.add_host("gfx1100", 1).caller.volunteer = Some("owner".into());
    let report = repeat(&mut world, 100);
    let hosts = world.hosts_of(10);
    assert!(
        hosts.len() <= 13 && hosts.iter().filter(|&&host| host == "h1").count() <= 1,
        "{hosts:?}"
    );
    assert_says(report.reasons, "stopped after 12 hangs");
}
