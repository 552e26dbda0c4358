//! Slowdowns. One timing against another only makes a suspect; both builds are then timed again,
//! several times and on one device, so that neither noise nor a slow machine is blamed on a build.

use std::collections::BTreeMap;

use gfxfarm_jobs::job::Performance;
use gfxfarm_jobs::target::Pool;
use gfxfarm_jobs::wire::Change;
use serde::Serialize;

use crate::policy::results::{Results, Timing, paired};

/// Of each suite on each kind of device, the worst of which stand for the rest.
const MAX_SUSPECTS: usize = 200;
/// A slowdown is this many standard errors. So few timings estimate their own noise poorly, and a
/// night has thousands of cases.
const STANDARD_ERRORS: f64 = 6.0;

/// The cases of one task that looked slower on one kind of device. The ids of the runs that time them
/// again are made from its JSON.
#[derive(Serialize)]
pub struct Suspects {
    /// The baseline's task and the run's.
    #[serde(rename = "sheets")]
    pub tasks: [usize; 2],
    pub pool: Pool,
    /// Worst first, each with its time before and after.
    pub cases: Vec<(String, [f64; 2])>,
    pub left_out: usize,
}

/// What has come of timing the suspects again.
pub enum SecondTiming {
    /// Nothing, for this reason.
    Missing(String),
    /// The baseline's build and the run's. Each has a task for each [`Suspects`], in order.
    Measured(Box<[Results; 2]>),
}

pub fn suspects(baseline: &Results, run: &Results, rules: &Performance) -> Vec<Suspects> {
    let mut all = Vec::new();
    for task in (0..run.scores.len()).filter(|_| rules.enabled) {
        let is_timed = !run.card.tasks[task].totals.is_empty();
        let Some(earlier) = run.card.counterpart(task, &baseline.card).filter(|_| is_timed) else {
            continue;
        };
        let mut by_pool: BTreeMap<_, Vec<_>> = BTreeMap::new();
        for (name, before, after) in paired(Some((baseline, earlier)), Some((run, task))) {
            if let Some((pool, before)) = before.and_then(|score| baseline.card.timed(score))
                && let Some((same_pool, after)) = after.and_then(|score| run.card.timed(score))
                && pool == same_pool
                && is_slower([before.kernel_ms, after.kernel_ms], rules)
            {
                let times = [before.kernel_ms, after.kernel_ms];
                by_pool.entry(pool).or_default().push((name.to_owned(), times));
            }
        }
        for (pool, mut cases) in by_pool {
            cases.sort_by(|(_, a), (_, b)| (b[1] / b[0]).total_cmp(&(a[1] / a[0])));
            let left_out = cases.len().saturating_sub(MAX_SUSPECTS);
            cases.truncate(MAX_SUSPECTS);
            all.push(Suspects { tasks: [earlier, task], pool: pool.clone(), cases, left_out });
        }
    }
    all
}

pub fn is_slower([before, after]: [f64; 2], rules: &Performance) -> bool {
    after - before > (before * rules.threshold.0 / 100.0).max(rules.floor.0.as_secs_f64() * 1e3)
}

impl Suspects {
    /// Judges each case, with the figures in words. `position` is this one's among the suspects.
    pub(super) fn judge(
        &self,
        position: usize,
        again: &SecondTiming,
        rules: &Performance,
    ) -> Vec<(&str, Change, String)> {
        let (measured, why_not) = match again {
            SecondTiming::Measured(sides) => (Some(sides), "too few of its repeats passed"),
            SecondTiming::Missing(why) => (None, why.as_str()),
        };
        let sides = measured.map(|sides| sides.each_ref().map(|it| timings(it, position)));
        let comparison = |name: &str| {
            let [before, after] = sides.as_ref()?.each_ref().map(|side| side.get(name));
            Some(Comparison([Series::of(before?)?, Series::of(after?)?]))
        };
        let comparisons = Vec::from_iter(self.cases.iter().map(|(name, _)| comparison(name)));
        let mut spreads = Vec::from_iter(comparisons.iter().flatten().map(Comparison::spread));
        spreads.sort_by(f64::total_cmp);
        let usual_spread = spreads.get(spreads.len() / 2).copied().unwrap_or(0.0);
        let judged = self.cases.iter().zip(&comparisons).map(|((name, first), comparison)| {
            let (change, detail) = match comparison {
                Some(comparison) => comparison.judge(usual_spread, rules),
                None => (Change::Unmeasured, format!("{}; {why_not}", describe(*first))),
            };
            (name.as_str(), change, detail)
        });
        judged.collect()
    }
}

fn timings(results: &Results, task: usize) -> BTreeMap<&str, Vec<&Timing>> {
    let mut timings: BTreeMap<_, Vec<_>> = BTreeMap::new();
    for (name, score) in results.cases(task) {
        timings.entry(name).or_default().extend(score.timing());
    }
    timings
}

/// One build's timings of one case, as logarithms, since noise grows with the time.
struct Series<'a> {
    mean: f64,
    variance: f64,
    count: f64,
    solver: Option<&'a str>,
}

impl<'a> Series<'a> {
    const FEWEST: usize = 5;

    /// Leaves out the slowest, which may have met a cold cache or a busy host.
    fn of(timings: &[&'a Timing]) -> Option<Series<'a>> {
        let solver = timings.get(Self::FEWEST - 1)?.solver.as_deref();
        let mut logs = Vec::from_iter(timings.iter().map(|timing| timing.kernel_ms.ln()));
        logs.sort_by(f64::total_cmp);
        logs.pop();
        let count = logs.len() as f64;
        let mean = logs.iter().sum::<f64>() / count;
        let variance = logs.iter().map(|log| (log - mean).powi(2)).sum::<f64>() / (count - 1.0);
        Some(Series { mean, variance, count, solver })
    }
}

/// Before and after.
struct Comparison<'a>([Series<'a>; 2]);

impl Comparison<'_> {
    fn spread(&self) -> f64 {
        self.0[0].variance.midpoint(self.0[1].variance).sqrt()
    }

    /// A case that happened to repeat well is still held to the noise of its neighbours.
    fn judge(&self, usual_spread: f64, rules: &Performance) -> (Change, String) {
        let [before, after] = &self.0;
        let error =
            self.spread().max(usual_spread) * (1.0 / before.count + 1.0 / after.count).sqrt();
        let (bound, times) = (STANDARD_ERRORS * error, [before.mean.exp(), after.mean.exp()]);
        let is_real = is_slower(times, rules) && after.mean - before.mean > bound;
        let mut detail = format!("{}, noise bound {:.1}%", describe(times), bound.exp_m1() * 100.0);
        if let Some((old, new)) = before.solver.zip(after.solver).filter(|(old, new)| old != new) {
            detail += &format!("; {old} became {new}");
        }
        (if is_real { Change::Slower } else { Change::Noise }, detail)
    }
}

pub(super) fn describe([before, after]: [f64; 2]) -> String {
    format!("{before:.4} ms to {after:.4} ms ({:+.1}%)", (after / before - 1.0) * 100.0)
}
