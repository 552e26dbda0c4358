//! A run in which half the cases fail: what it costs to hold, to read and to retry.

use std::sync::atomic::Ordering::Relaxed;

use gfxfarm_jobs::result::CaseIndex;

use super::crowd::{Script, name};
use super::{gather, submit};
use crate::harness::{Farm, Lab, SQLITE, assert_has, eventually};
use crate::requests::{await_end, longest_wait};
use crate::{Figures, megabytes, timed};

/// An unoptimised build only shows that the benchmark works.
const CASES: CaseIndex = if cfg!(debug_assertions) { 6000 } else { 600_000 };
const READERS: CaseIndex = 8;
const SCRIPT: Script =
    Script { agents: 8, arch: "gfx1100", cases: CASES as usize, seconds: |_| 0.01, fails };

/// One of each pair, in a pattern that no stride of cases follows.
fn fails(case: CaseIndex) -> bool {
    case.count_ones() % 2 == 1
}

pub fn measure(figures: &mut Figures) {
    let lab = Lab::new();
    let mut farm = Farm::start(&lab, SQLITE);
    let crowd = gather(&farm, SCRIPT);
    let run = submit(&lab, &farm, SCRIPT);
    let (seconds, ended) = timed(|| await_end(&farm, &run));
    let half = u64::from(CASES / 2);
    assert_eq!((ended.counts.passed, ended.counts.failed), (half, half));
    let peak = |farm: &mut Farm| megabytes(farm.controller.as_mut().unwrap().peak_bytes());
    figures.show(&format!("{CASES} cases, of which half fail"), seconds, "s");
    figures.at_most("  the controller's peak memory", peak(&mut farm), "MB", 700.0);

    let slowest = slowest_logs(&farm, &run);
    let what = format!("logs of a case, {READERS} at once: the slowest");
    figures.at_most(&what, slowest * 1e3, "ms", 300.0);
    figures.at_most("  the controller's peak memory by then", peak(&mut farm), "MB", 700.0);

    let report = format!("report {run} --json report.json --junit report.xml");
    let (seconds, reported) = timed(|| farm.gfxfarm(&report).expect(1));
    let failures = lab.shell("grep -c '<failure' report.xml").stdout;
    assert_eq!(failures.trim(), half.to_string());
    figures.show("report, as JSON and JUnit", seconds, "s");
    figures.at_most("  the client's peak memory", megabytes(reported.peak_bytes), "MB", 150.0);

    crowd.let_shards_finish(false);
    let leased = crowd.tally().leased.load(Relaxed);
    let retry = || {
        farm.gfxfarm(&format!("retry {run}")).expect(0);
        eventually("the retry has a lease", || crowd.tally().leased.load(Relaxed) > leased);
    };
    let (longest, (seconds, ())) = longest_wait(&farm, || timed(retry));
    figures.show("retry, until its first lease", seconds, "s");
    figures.at_most("  the longest that a request was held", longest * 1e3, "ms", 1000.0);
    figures.at_most("  the controller's peak memory by then", peak(&mut farm), "MB", 700.0);
}

/// In seconds, for failed cases from all over the run.
fn slowest_logs(farm: &Farm, run: &str) -> f64 {
    let read = |reader: CaseIndex| {
        let case = (reader * (CASES / READERS)..).find(|&case| fails(case)).unwrap();
        let (seconds, logs) = timed(|| farm.gfxfarm(&format!("logs {run} {}", name(case))));
        assert_has(logs.expect(0).stdout, &format!("[  FAILED  ] {}", name(case)));
        seconds
    };
    std::thread::scope(|scope| {
        let readers = Vec::from_iter((0..READERS).map(|reader| scope.spawn(move || read(reader))));
        readers.into_iter().map(|reader| reader.join().unwrap()).fold(0.0, f64::max)
    })
}
