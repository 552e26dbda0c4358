//! The search, over simulated builds.

use std::time::Duration;

use rand::rngs::StdRng;
use rand::{Rng, SeedableRng};

use super::search::{Next, Observation, Search, Step, Test};

const FAILURE: Test = Test::Failure { is_hang: false };

/// What one attempt on a build does.
#[derive(Clone, Copy, PartialEq)]
enum Attempt {
    Passes,
    Fails,
    Takes(f64),
    CannotRun,
}

fn search(test: Test, builds: usize, last_seen_good: Option<usize>) -> Search {
    let (runnable, budget) = (vec![true; builds], Duration::from_secs(3600));
    Search { test, runnable, last_seen_good, budget, steps: Vec::new() }
}

/// Each attempt takes a second. Gives why it stopped short, if it did.
fn finish(search: &mut Search, mut attempt: impl FnMut(usize) -> Attempt) -> Option<String> {
    loop {
        let trial = match search.next() {
            Next::Try(trial) => trial,
            Next::Stop(why) => return why,
        };
        let mut seen = Observation::default();
        for _ in 0..trial.repeats {
            seen.seconds += 1.0;
            match attempt(trial.build) {
                Attempt::Passes => seen.passes += 1,
                Attempt::Fails => seen.failures += 1,
                Attempt::Takes(ms) => (seen.passes, seen.kernel_ms) = (seen.passes + 1, Some(ms)),
                Attempt::CannotRun => seen.problem = Some("no library".into()),
            }
            if Some(seen.failures) == trial.enough_failures {
                break;
            }
        }
        if matches!(search.test, Test::Failure { is_hang: true }) {
            seen.hangs = seen.failures;
        }
        search.steps.push(Step { build: trial.build, run: "r".parse().unwrap(), seen });
    }
}

fn fails_if(is_so: bool) -> Attempt {
    if is_so { Attempt::Fails } else { Attempt::Passes }
}

#[test]
fn sixteen_untested_builds_take_at_most_six_steps_wherever_the_culprit_is() {
    let slowdown = Test::Slowdown { ratio: 1.3, repeats: 7 };
    for test in [FAILURE, Test::Failure { is_hang: true }, slowdown] {
        for culprit in 11..=27 {
            let mut search = search(test, 28, Some(10));
            let why = finish(&mut search, |build| match test {
                Test::Slowdown { .. } => Attempt::Takes(if build >= culprit { 2.6 } else { 2.0 }),
                Test::Failure { .. } => fails_if(build >= culprit),
            });
            assert_eq!((search.ends(), why), ((Some(culprit - 1), Some(culprit)), None));
            assert!(search.steps.len() <= 6, "{} steps to {culprit}", search.steps.len());
        }
    }
}

/// The nights between may have passed by luck, so the build last seen good is often bad.
#[test]
fn a_failure_that_shows_three_times_in_ten_is_traced_to_the_right_build() {
    let (mut right, mut attempts) = (0, 0.0);
    for seed in 0..200 {
        let mut random = StdRng::seed_from_u64(seed);
        let (culprit, seen_good) = (random.random_range(1..40), random.random_range(0..39));
        let mut search = search(FAILURE, 40, Some(seen_good));
        finish(&mut search, |build| fails_if(build >= culprit && random.random_bool(0.3)));
        right += usize::from(search.ends() == (Some(culprit - 1), Some(culprit)));
        attempts += search.steps.iter().map(|step| step.seen.seconds).sum::<f64>();
    }
    println!("right in {right} of 200, with {:.0} attempts each", attempts / 200.0);
    assert!(right >= 194, "{right} of 200");
}

#[test]
fn builds_that_cannot_run_are_stepped_around_and_never_blamed() {
    let run = |broken: &[usize], gone: usize| {
        let mut search = search(FAILURE, 18, Some(0));
        search.runnable[gone] = false;
        let why = finish(&mut search, |build| match build {
            _ if broken.contains(&build) => Attempt::CannotRun,
            _ => fails_if(build >= 12),
        });
        assert!(search.steps.iter().all(|step| step.build != gone));
        (search.ends(), why.is_some())
    };
    assert_eq!(run(&[8, 7, 13], 9), ((Some(11), Some(12)), false));
    assert_eq!(run(&[11], 12), ((Some(10), Some(13)), true));
}

#[test]
fn no_build_is_blamed_for_what_all_of_them_do_or_none_does() {
    let outcome = |test, attempt| {
        let mut search = search(test, 18, Some(9));
        let why = finish(&mut search, |_| attempt).unwrap();
        assert_eq!(search.ends().0, None);
        why
    };
    assert!(outcome(FAILURE, Attempt::Fails).contains("older still, or the machine's"));
    assert!(outcome(FAILURE, Attempt::Passes).contains("passed all of 40 attempts"));
    assert!(outcome(FAILURE, Attempt::CannotRun).contains("cannot run now: no library"));
    let slowdown = Test::Slowdown { ratio: 2.0, repeats: 7 };
    assert!(outcome(slowdown, Attempt::Takes(1.0)).contains("as slow now"));
}

#[test]
fn no_build_is_blamed_because_the_machine_was_mended_meanwhile() {
    for sick_attempts in 10..14 {
        let (mut search, mut attempts) = (search(FAILURE, 40, Some(0)), 0..);
        let why = finish(&mut search, |_| fails_if(attempts.next() < Some(sick_attempts)));
        assert!(why.unwrap().contains("the machine has changed"));
        assert_eq!(search.ends().0, None);
        search.steps.pop();
        assert_eq!(search.ends().0, None, "nor if it is stopped before that shows");
    }
}

#[test]
fn the_budget_bounds_both_time_and_hangs() {
    let mut random = StdRng::seed_from_u64(0);
    let mut rare = Search { budget: Duration::from_secs(100), ..search(FAILURE, 200, None) };
    let why = finish(&mut rare, |build| fails_if(build >= 150 && random.random_bool(0.15)));
    assert_eq!(why.unwrap(), "its budget of 1m 40s is spent");
    assert_eq!(rare.steps.iter().map(|step| step.seen.seconds).sum::<f64>(), 100.0);

    let mut hanging = search(Test::Failure { is_hang: true }, 4000, None);
    let why = finish(&mut hanging, |_| Attempt::Fails);
    assert_eq!(why.unwrap(), "its budget of 12 hangs is spent");
    assert_eq!(hanging.steps.iter().map(|step| step.seen.hangs).sum::<u32>(), 12);
}
