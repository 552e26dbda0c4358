//! Real googletest at full size: overhead, repeated work, and balance.

use std::collections::BTreeSet;

use gfxfarm_jobs::report::{Report, Verdict};

use crate::harness::Lab;
use crate::{Figures, median, megabytes, timed};

const REPEATS: usize = 3;

pub fn measure(figures: &mut Figures) {
    let lab = Lab::new();
    lab.googletest("many");
    overhead(&lab, figures);
    repeated_work(&lab, figures);
    balance(&lab, figures);
}

fn write_job(lab: &Lab, env: &str) {
    let suite = format!("{{name: s, kind: gtest, program: ./many, env: {{{env}}}}}");
    lab.write("job.yaml", format!("name: bench\ntimeouts: {{case: 20s}}\nsuites: [{suite}]"));
}

/// The seconds and peak bytes of a whole `gfxfarm run`, which must account for every case.
fn run(lab: &Lab, cases: usize, flags: &str) -> (f64, u64) {
    let (seconds, ended) = timed(|| lab.gfxfarm(&format!("run job.yaml --json - {flags}")));
    let report: Report = ended.json();
    assert_eq!(report.verdict, Some(Verdict::Passed), "{}", ended.stderr);
    assert_eq!(report.counts.passed + report.counts.flaky, cases as u64);
    (seconds, ended.peak_bytes)
}

fn overhead(lab: &Lab, figures: &mut Figures) {
    let mut peak = 0;
    let [small, large] = [60_000, 600_000].map(|cases| {
        write_job(lab, &format!("CASES: {cases}"));
        let alternate = |_| {
            let bare = timed(|| lab.shell(&format!("CASES={cases} ./many >bare.txt")).expect(0)).0;
            let (farm, bytes) = run(lab, cases, "--cpu-agents 2");
            peak = peak.max(bytes);
            (bare, farm)
        };
        let (bare, farm) = (0..REPEATS).map(alternate).unzip();
        let (bare, farm) = (median(bare), median(farm));
        figures.show(&format!("{cases} empty cases, the bare binary"), bare, "s");
        figures.show(&format!("{cases} empty cases, gfxfarm on two agents"), farm, "s");
        (bare, farm)
    });
    figures.at_most("600000 cases, over the bare binary", large.1 / large.0, "times", 5.0);
    figures.at_most("600000 cases, over 60000", large.1 / small.1, "times", 12.0);
    figures.at_most("600000 cases, gfxfarm's peak memory", megabytes(peak), "MB", 500.0);

    run(lab, 600_000, "--cpu-agents 2 --state large");
    let runs: Vec<serde_json::Value> = lab.gfxfarm("status --state large --json -").json();
    let id = runs[0]["run"].as_str().unwrap();
    let report = format!("report {id} --state large --all-cases --json all.json --junit all.xml");
    let (seconds, ended) = timed(|| lab.gfxfarm(&report).expect(0));
    figures.show("600000 cases written as JSON and JUnit", seconds, "s");
    figures.at_most("  peak memory, with the controller", megabytes(ended.peak_bytes), "MB", 500.0);
}

fn repeated_work(lab: &Lab, figures: &mut Figures) {
    let faults = "CRASH: ',1234,9000,17017,', HANG: ',4321,15555,'";
    write_job(lab, &format!("CASES: 20000, LEDGER: {:?}, {faults}", lab.path("ledger")));
    run(lab, 20_000, "--cpu-agents 2");
    let ledger = lab.read("ledger");
    assert_eq!(ledger.lines().collect::<BTreeSet<_>>().len(), 20_000);
    let retries = ["1234", "9000", "17017", "4321", "15555"].map(|case| lab.starts(case) - 1);
    assert!(!retries.contains(&0), "each of the five faults is retried");
    let needless = (ledger.lines().count() - 20_000 - retries.iter().sum::<usize>()) as f64;
    figures.at_most("3 crashes and 2 hangs in 20000: finished cases run again", needless, "", 0.0);
}

fn balance(lab: &Lab, figures: &mut Figures) {
    const CASES: usize = 2000;
    // Evenly spaced quantiles of a Pareto distribution, dealt out in a scattered order.
    let milliseconds = (0..CASES).map(|case| {
        let quantile = ((case * 1237 % CASES) as f64 + 0.5) / CASES as f64;
        (20.0 / quantile.powf(1.0 / 1.2)).min(8000.0) as u64
    });
    let milliseconds: Vec<_> = milliseconds.collect();
    lab.write("times", milliseconds.iter().map(|it| format!("{it}\n")).collect::<String>());
    let ideal = milliseconds.iter().sum::<u64>() as f64 / 1e3 / (7.0 + 1.0 / 3.0);

    let shards = format!(
        "for n in 1 2 3 4 5 6 7 8; do CASES={CASES} TIMES=times SLOW=cpu-8 GFXFARM_AGENT=cpu-$n \
         GTEST_TOTAL_SHARDS=8 GTEST_SHARD_INDEX=$((n - 1)) ./many >/dev/null & done; wait"
    );
    let fixed = timed(|| lab.shell(&shards).expect(0)).0;
    write_job(lab, &format!("CASES: {CASES}, TIMES: {:?}, SLOW: cpu-8", lab.path("times")));
    // The first run's slow agent may take three times the longest case.
    lab.write("job.yaml", lab.read("job.yaml").replace("20s", "1m"));
    let [first, second] = [(); 2].map(|()| run(lab, CASES, "--cpu-agents 8 --state history").0);

    figures.show("heavy tail on 8 agents, one 3 times slower: the ideal", ideal, "s");
    figures.show("  fixed round-robin shards, over the ideal", fixed / ideal, "times");
    figures.show("  gfxfarm with no history", first / ideal, "times");
    figures.at_most("  gfxfarm with history", second / ideal, "times", 1.15);
}
