//! Which build to try next, and how often, given what the steps so far have shown.
//!
//! One failure shows that a build is bad, but only many passes show that it is good. So the rate is
//! measured first, and no build is taken for good until it has been tried.

use std::time::Duration;

use gfxfarm_jobs::id::RunId;
use gfxfarm_jobs::text::count;
use gfxfarm_jobs::wire::MAX_REPEATS;
use serde::{Deserialize, Serialize};

/// The chance that any step takes a bad build for good.
const DOUBT: f64 = 0.01;
const FAILURES_FOR_A_RATE: u32 = 10;
const HANGS_FOR_A_RATE: u32 = 3;
const MAX_HANGS: u32 = 12;
/// With no failure in so many attempts, the case is not going to fail by itself.
const ATTEMPTS_TO_REPRODUCE: u32 = 40;
const ATTEMPTS_FOR_A_RATE: u32 = 320;
/// A build cannot run if so many of its steps show nothing. One could be chance.
const FRUITLESS_STEPS: usize = 2;

#[derive(Clone, Serialize, Deserialize)]
pub struct Search {
    pub test: Test,
    /// For each build, oldest first: whether the device could be given it. The last is the bad one.
    pub runnable: Vec<bool>,
    /// Where the line last saw the case well, which for an intermittent failure may have been luck.
    pub last_seen_good: Option<usize>,
    /// Of the device's time.
    pub budget: Duration,
    pub steps: Vec<Step>,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Test {
    Failure {
        is_hang: bool,
    },
    /// The bad build took `ratio` times as long as the good one.
    Slowdown {
        ratio: f64,
        repeats: u32,
    },
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Step {
    pub build: usize,
    pub run: RunId,
    pub seen: Observation,
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Observation {
    pub passes: u32,
    /// Only those that resemble the one being traced.
    pub failures: u32,
    pub hangs: u32,
    pub seconds: f64,
    /// The median.
    pub kernel_ms: Option<f64>,
    /// Why it shows nothing, if it does not.
    pub problem: Option<String>,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Trial {
    pub build: usize,
    pub repeats: u32,
    pub enough_failures: Option<u32>,
}

pub enum Next {
    Try(Trial),
    /// With the reason, if there is no answer or it could have been narrower.
    Stop(Option<String>),
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum BuildState {
    Untried,
    Good,
    Bad,
    CannotRun,
}

impl Search {
    pub fn next(&self) -> Next {
        let trial = match self.measure() {
            Some(measurement) => measurement,
            None => self.narrow(),
        };
        match trial {
            Next::Try(trial) => self.within_budget(trial),
            stop => stop,
        }
    }

    /// The newest build shown good, and the oldest after it shown bad.
    pub fn ends(&self) -> (Option<usize>, Option<usize>) {
        let (good, bad) = self.bounds();
        (good.filter(|_| self.confirm().is_none()), bad)
    }

    fn bounds(&self) -> (Option<usize>, Option<usize>) {
        let bad = (0..=self.last()).find(|&build| self.state(build) == BuildState::Bad);
        let good = (0..bad.unwrap_or(0)).rfind(|&build| self.state(build) == BuildState::Good);
        (good, bad)
    }

    pub fn is_intermittent(&self) -> bool {
        let Observation { passes, failures, .. } = self.total(self.last());
        passes > 0 && failures > 0
    }

    /// What the answer rests on.
    pub fn grounds(&self) -> Option<String> {
        let (good, bad) = self.ends();
        let (before, after) = (self.total(good?), self.total(bad?));
        let Observation { passes, failures, .. } = self.total(self.last());
        let (attempts, needed) = (passes + failures, count(self.passes_needed()?, "time"));
        Some(match self.test {
            Test::Failure { .. } => format!(
                "{}: {failures} of {attempts} attempts failed on the bad build, so a good build had \
                 to pass {needed}, which makes the answer 99% sure",
                if passes > 0 { "the failure is intermittent" } else { "it fails every time" },
            ),
            Test::Slowdown { ratio, .. } => {
                let (before, after) = (before.kernel_ms?, after.kernel_ms?);
                let is_gradual = after / before < ratio.sqrt();
                format!(
                    "its kernel went from {before:.4} ms to {after:.4} ms ({:+.1}%){}",
                    (after / before - 1.0) * 100.0,
                    if is_gradual { "; the rest of the slowdown came in other builds" } else { "" },
                )
            }
        })
    }

    /// `None` once the bad build has shown all that the other steps need.
    fn measure(&self) -> Option<Next> {
        let (build, stop) = (self.last(), |why: String| Some(Next::Stop(Some(why))));
        let Observation { passes, failures, kernel_ms, problem, .. } = self.total(build);
        if self.state(build) == BuildState::CannotRun {
            let why = problem.unwrap_or_else(|| "its files are gone, or not signed".to_owned());
            return stop(format!("the bad build cannot run now: {why}"));
        }
        let enough = match self.test {
            Test::Slowdown { repeats, .. } => {
                let trial = Trial { build, repeats, enough_failures: Some(1) };
                return kernel_ms.is_none().then_some(Next::Try(trial));
            }
            Test::Failure { is_hang: true } => HANGS_FOR_A_RATE,
            Test::Failure { is_hang: false } => FAILURES_FOR_A_RATE,
        };
        let attempts = passes + failures;
        if failures == 0 && attempts >= ATTEMPTS_TO_REPRODUCE {
            return stop(format!(
                "by itself, it passed all of {attempts} attempts on the bad build"
            ));
        }
        if failures < enough && attempts < ATTEMPTS_FOR_A_RATE && !self.is_fruitless(build) {
            let (repeats, enough_failures) = (attempts.max(enough), Some(enough - failures));
            return Some(Next::Try(Trial { build, repeats, enough_failures }));
        }
        match self.passes_needed() {
            Some(_) => None,
            None => stop(format!("{failures} of {attempts} attempts failed, too few to trace")),
        }
    }

    fn narrow(&self) -> Next {
        let (good, bad) = self.bounds();
        let bad = bad.unwrap_or(self.last());
        let was_seen_fast = matches!(self.test, Test::Slowdown { .. });
        if was_seen_fast && self.last_seen_good.is_some_and(|seen| seen >= bad) {
            return Next::Stop(Some(
                "the build that was fast is as slow now on this device".into(),
            ));
        }
        let floor = good.unwrap_or_else(|| self.presumed_good(bad));
        let is_untried = |&build: &usize| build < bad && self.state(build) == BuildState::Untried;
        // Off centre, since either end may need one more step to confirm, and the old one another
        // for `floor`.
        let middle =
            if good.is_some() { (floor + bad).div_ceil(2) } else { floor + (bad - floor) * 2 / 5 };
        let between = (floor + 1..bad).filter(is_untried).min_by_key(|it| it.abs_diff(middle));
        match (between.or(Some(floor).filter(is_untried)), good) {
            (Some(build), _) => Next::Try(self.trial_of(build)),
            (None, Some(good)) => self.confirm().unwrap_or_else(|| {
                Next::Stop((good + 1 < bad).then(|| "the builds between them cannot run".into()))
            }),
            (None, None) => Next::Stop(Some(
                "no older build that can run is good, so it is older still, or the machine's"
                    .into(),
            )),
        }
    }

    /// If every failure came before every pass, the machine may only have been mended meanwhile.
    /// `None` once something has failed after a good build passed.
    fn confirm(&self) -> Option<Next> {
        let build = self.bounds().1.filter(|_| matches!(self.test, Test::Failure { .. }))?;
        let first_good =
            self.steps.iter().position(|it| self.state(it.build) == BuildState::Good)?;
        let later = &self.steps[first_good..];
        if later.iter().any(|step| step.seen.failures > 0) {
            return None;
        }
        let again = || later.iter().filter(|step| step.build == build).map(|step| &step.seen);
        let repeats = self.passes_needed()?.saturating_sub(again().map(|it| it.passes).sum());
        Some(if repeats > 0 && again().count() < FRUITLESS_STEPS {
            Next::Try(Trial { build, repeats, enough_failures: Some(1) })
        } else {
            Next::Stop(Some(
                "a build that failed no longer does, so the machine has changed".into(),
            ))
        })
    }

    /// Goes twice as far back each time that the build that was seen good turns out not to be.
    fn presumed_good(&self, bad: usize) -> usize {
        let mut build = self.last_seen_good.unwrap_or(0);
        while build > 0 && (build >= bad || self.state(build) == BuildState::CannotRun) {
            build = build.saturating_sub((self.last() - build).max(1));
        }
        build
    }

    fn trial_of(&self, build: usize) -> Trial {
        let repeats = match self.test {
            Test::Slowdown { repeats, .. } => repeats,
            Test::Failure { .. } => self.passes_needed().unwrap_or(1) - self.total(build).passes,
        };
        Trial { build, repeats, enough_failures: Some(1) }
    }

    fn within_budget(&self, trial: Trial) -> Next {
        let seen = || self.steps.iter().map(|step| &step.seen);
        let spent: f64 = seen().map(|it| it.seconds).sum();
        let left = self.budget.as_secs_f64() - spent;
        if left <= 0.0 {
            let budget = humantime::format_duration(self.budget);
            return Next::Stop(Some(format!("its budget of {budget} is spent")));
        }
        if seen().map(|it| it.hangs).sum::<u32>() >= MAX_HANGS {
            return Next::Stop(Some(format!("its budget of {MAX_HANGS} hangs is spent")));
        }
        let attempts: u32 = seen().map(|it| it.passes + it.failures).sum();
        let affordable = match self.test {
            Test::Failure { .. } if attempts > 0 => (left * f64::from(attempts) / spent) as u32,
            _ => u32::MAX,
        };
        Next::Try(Trial { repeats: trial.repeats.min(affordable).max(1), ..trial })
    }

    /// How often in a row a build must pass, or `None` if that is too often. The chance that a bad
    /// build does so is averaged over every rate that the measurement allows.
    fn passes_needed(&self) -> Option<u32> {
        let Observation { passes, failures, .. } = self.total(self.last());
        if let Test::Slowdown { repeats, .. } = self.test {
            return Some(repeats);
        }
        let steps = self.runnable.len().ilog2() + 1;
        let mut chance = 1.0;
        (1..=MAX_REPEATS).find(|&more| {
            chance *= f64::from(passes + more) / f64::from(passes + failures + 1 + more);
            chance * f64::from(steps) <= DOUBT
        })
    }

    fn state(&self, build: usize) -> BuildState {
        let Observation { passes, failures, kernel_ms, .. } = self.total(build);
        let is_good = match self.test {
            Test::Failure { .. } if failures > 0 => Some(false),
            Test::Failure { .. } if build == self.last() || passes == 0 => None,
            Test::Failure { .. } => self.passes_needed().filter(|&it| passes >= it).map(|_| true),
            // Nearer to the good build's time than to the bad one's.
            Test::Slowdown { ratio, .. } => {
                let slow = self.total(self.last()).kernel_ms;
                kernel_ms.zip(slow).map(|(own, slow)| own * ratio.sqrt() < slow)
            }
        };
        match is_good {
            Some(true) => BuildState::Good,
            Some(false) => BuildState::Bad,
            None if !self.runnable[build] || self.is_fruitless(build) => BuildState::CannotRun,
            None => BuildState::Untried,
        }
    }

    fn is_fruitless(&self, build: usize) -> bool {
        self.seen_of(build).filter(|seen| seen.problem.is_some()).count() >= FRUITLESS_STEPS
    }

    /// The last build's rate rests on the opening steps alone, and not on those that confirm.
    fn seen_of(&self, build: usize) -> impl Iterator<Item = &Observation> {
        let is_last = build == self.last();
        self.steps
            .iter()
            .take_while(move |step| !is_last || step.build == build)
            .filter(move |step| step.build == build)
            .map(|step| &step.seen)
    }

    fn total(&self, build: usize) -> Observation {
        self.seen_of(build).fold(Observation::default(), |sum, seen| Observation {
            passes: sum.passes + seen.passes,
            failures: sum.failures + seen.failures,
            kernel_ms: seen.kernel_ms.or(sum.kernel_ms),
            problem: seen.problem.clone().or(sum.problem),
            ..sum
        })
    }

    fn last(&self) -> usize {
        self.runnable.len() - 1
    }
}

impl Observation {
    pub fn describe(&self) -> String {
        match (self, self.passes + self.failures) {
            (Observation { problem: Some(why), .. }, _) => format!("cannot run: {why}"),
            (Observation { kernel_ms: Some(ms), .. }, _) => format!("{ms:.4} ms"),
            (Observation { failures: 0, .. }, all) => format!("passed {}", count(all, "time")),
            (Observation { failures, .. }, all) => format!("failed {failures} of {all}"),
        }
    }
}
