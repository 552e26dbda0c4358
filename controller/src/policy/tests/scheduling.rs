//! How work is cut into shards and shared out.

use rand::rngs::StdRng;
use rand::{Rng, SeedableRng};

use super::*;

fn launches(world: &World) -> usize {
    world.log.iter().filter(|(call, _)| call.step == Step::Start).count()
}

#[test]
fn with_history_heavy_tailed_cases_end_near_the_ideal_although_one_device_is_slow() {
    for seed in 0..4 {
        let mut random = StdRng::seed_from_u64(seed);
        let seconds =
            Vec::from_iter((0..400).map(|_| random.random_range(0.003..1.0f32).powf(-0.8)));
        let ideal = f64::from(seconds.iter().sum::<f32>()) / (7.0 + 1.0 / 3.0);
        let mut world = World::new(400, move |call| match call.step {
            Step::Case(case) => {
                Act::Take(seconds[case as usize] * if call.host == "h0" { 3.0 } else { 1.0 })
            }
            _ => Act::Pass,
        });
        world.seconds.start = 0.2;
        let mut world = world.with_hosts(8);
        world.run(ONE_SUITE);
        let ratio = world.run(ONE_SUITE).seconds / ideal;
        assert!(ratio < 1.1, "seed {seed} took {ratio} times the ideal");
    }
}

#[test]
fn a_slow_start_up_is_paid_only_a_few_times() {
    let mut world = World::new(2000, |_| Act::Take(0.1)).with_hosts(2);
    world.seconds.start = 120.0;
    for _without_then_with_history in 0..2 {
        world.log.clear();
        world.run(ONE_SUITE);
        assert!(launches(&world) <= 4, "{} launches", launches(&world));
    }
}

#[test]
fn without_history_every_shard_is_a_stride() {
    for startup_seconds in [0.5, 5000.0] {
        let mut world = World::new(2000, |_| Act::Pass).with_hosts(3);
        world.seconds.start = startup_seconds;
        world.run(ONE_SUITE);
        let exits = world.log.iter().map(|(call, _)| call).filter(|call| call.step == Step::Exit);
        let large = Vec::from_iter(exits.map(|exit| &exit.after).filter(|cases| cases.len() > 100));
        assert!(large.len() >= 3);
        for cases in large {
            let step = cases[1] - cases[0];
            assert!(
                step.is_power_of_two() && cases.windows(2).all(|pair| pair[1] - pair[0] == step)
            );
        }
    }
}

#[test]
fn a_device_that_joins_late_gets_work() {
    let mut world = World::new(400, |_| Act::Pass).with_hosts(1);
    let id = world.submit(ONE_SUITE);
    world.step_until(|world| !world.hosts_of(0).is_empty());
    world.add_host("gfx1100", 1);
    assert!(world.finish(&id).seconds < 230.0);
}

#[test]
fn an_urgent_run_overtakes_at_the_next_shard_and_starves_nothing() {
    let mut world = World::new(100, |_| Act::Take(200.0)).with_hosts(1);
    let job = format!("timeouts: {{run: 2d}}\n{ONE_SUITE}");
    let nightly = world.submit(&job);
    world.step_until(|world| !world.hosts_of(0).is_empty());
    world.log.clear();
    let gate = world.submit(&format!("priority: 1\n{job}"));
    world.finish(&gate);

    let starts = world.log.iter().filter(|(call, _)| matches!(call.step, Step::List | Step::Start));
    let turns: String =
        starts.take(16).map(|(call, _)| if call.run == nightly { 'n' } else { 'G' }).collect();
    assert_eq!(turns, "GGGGGGGnGGGGGGGn");
}
