//! How long the dashboard's pages take with runs of 600,000 cases in the store.

use gfxfarm_jobs::wire::RunStatus;

use crate::harness::{Farm, Lab, Visitor, assert_has, eventually};
use crate::{Figures, timed};

const CASES: u64 = 600_000;
const REPEATS: usize = 5;
const LAST_CASE: &str = "Suite5999.Case599999";

pub fn measure(figures: &mut Figures) {
    let lab = Lab::new();
    lab.googletest("many");
    let mut farm = Farm::start(&lab, "--public");
    farm.cpu_agents(&["a", "b"]);
    let submit = |farm: &Farm, faults: &str| {
        let suite =
            format!("{{name: s, kind: gtest, program: ./many, env: {{CASES: {CASES}, {faults}}}}}");
        lab.write("job.yaml", format!("name: bench\ntimeouts: {{case: 1h}}\nsuites: [{suite}]"));
        farm.submit("")
    };
    let await_status = |farm: &Farm, run: &str, is_so: fn(RunStatus) -> bool| {
        let visitor = Visitor::of(&farm.url);
        let status = || visitor.page(&format!("/v1/runs/{run}?wait=1"));
        eventually("the run is ready", || is_so(serde_json::from_str(&status()).unwrap()));
    };

    let ended = submit(&farm, "CRASH: ',1234,'");
    await_status(&farm, &ended, |status| status.summary.verdict.is_some());
    // Nothing follows an early hang for an hour, so nearly all of this run is left to cancel.
    lab.write("times", "3600000\n".repeat(CASES as usize));
    let stuck = format!("TIMES: {:?}", lab.path("times"));
    let cancelled = submit(&farm, &stuck);
    await_status(&farm, &cancelled, |status| status.summary.counts.total == CASES);
    farm.gfxfarm(&format!("cancel {cancelled}"));
    await_status(&farm, &cancelled, |status| status.summary.counts.not_run == CASES);
    Visitor::of(&farm.url).page("/history");
    // So that the first request for each page finds nothing in a cache.
    let restart = |farm: &mut Farm| {
        farm.kill_controller();
        farm.start_controller();
        Visitor::of(&farm.url).page("/healthz");
    };
    let time_run = |figures: &mut Figures, farm: &mut Farm, what: &str, run: &str, case: &str| {
        restart(farm);
        let pages = [
            ("its page", format!("/runs/{run}"), "Shards by device"),
            (
                "a case that it links to",
                format!("/runs/{run}/case?name={case}&origin=s+on+cpu/linux"),
                case,
            ),
            ("any case, by name", format!("/runs/{run}/case?name={LAST_CASE}"), LAST_CASE),
            ("a shard", format!("/runs/{run}/shards/1"), "Shard 1"),
        ];
        for (page, path, part) in pages {
            time(figures, farm, &format!("{what}: {page}"), &path, part);
        }
    };
    time_run(figures, &mut farm, "an ended run", &ended, "Suite12.Case1234");
    time_run(figures, &mut farm, "600000 not run", &cancelled, "Suite0.Case0");

    let open = submit(&farm, "CRASH: ',1234,', HANG: ',599990,'");
    await_status(&farm, &open, |status| status.summary.counts.passed > CASES * 9 / 10);
    time_run(figures, &mut farm, "an open run", &open, "Suite12.Case1234");
    let history = format!("/history?case={LAST_CASE}");
    for path in ["/", "/runs", "/fleet", "/history", &history, "/metrics"] {
        time(figures, &farm, path, path, "gfxfarm");
    }
}

fn time(figures: &mut Figures, farm: &Farm, what: &str, path: &str, part: &str) {
    let visitor = Visitor::of(&farm.url);
    let times = (0..REPEATS).map(|_| timed(|| assert_has(visitor.page(path), part)).0);
    let slowest = times.fold(0.0, f64::max);
    figures.at_most(&format!("{what}, slowest of {REPEATS}"), slowest * 1e3, "ms", 300.0);
}
