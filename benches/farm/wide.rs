//! A job with very many suites and targets, for which no device ever comes.

use gfxfarm_jobs::report::Verdict;
use gfxfarm_jobs::text::list;

use crate::harness::{Farm, Lab, SQLITE};
use crate::requests::{await_end, longest_wait};
use crate::{Figures, timed};

const TARGETS: u64 = 20;
/// An unoptimised build only shows that the benchmark works.
const SUITES: u64 = if cfg!(debug_assertions) { 5 } else { 200 };
const VARIANTS: u64 = 8;

pub fn measure(figures: &mut Figures) {
    let lab = Lab::new();
    let farm = Farm::start(&lab, SQLITE);
    let targets = list((1..=TARGETS).map(|number| format!("'gfx1100:{}/linux'", 2 * number)));
    let variants = list((0..VARIANTS).map(|number| format!("v{number}: {{env: {{V: {number}}}}}")));
    let suites = list((0..SUITES).map(|number| {
        format!(
            "{{name: s{number}, kind: command, cases: {{a: ['true']}}, variants: {{{variants}}}}}"
        )
    }));
    let timeouts = "{queue: 2s, run: 20m}";
    let job = format!("name: wide\ntimeouts: {timeouts}\ntargets: [{targets}]\nsuites: [{suites}]");
    lab.write("job.yaml", job);

    let (longest, (seconds, ended)) =
        longest_wait(&farm, || timed(|| await_end(&farm, &farm.submit(""))));
    assert_eq!(ended.verdict, Some(Verdict::Inconclusive));
    assert_eq!(ended.counts.not_run, TARGETS * SUITES * VARIANTS);
    let what = format!("{TARGETS} targets, {SUITES} suites, {VARIANTS} variants, queued for 2 s");
    figures.show(&what, seconds, "s");
    figures.at_most("  the longest that a request was held", longest * 1e3, "ms", 1000.0);
}
