//! The table of cases of a large run in which a tenth fail, each page just after a restart.

use gfxfarm_jobs::result::CaseIndex;

use super::crowd::{Script, name};
use super::{gather, submit};
use crate::harness::{Farm, Lab, SQLITE, Visitor, assert_has};
use crate::requests::await_end;
use crate::{Figures, timed};

/// An unoptimised build only shows that the benchmark works.
const CASES: CaseIndex = if cfg!(debug_assertions) { 6000 } else { 600_000 };
const SCRIPT: Script =
    Script { agents: 8, arch: "gfx1100", cases: CASES as usize, seconds: |_| 0.01, fails };

/// One of each ten, in a pattern that no stride of cases follows.
fn fails(case: CaseIndex) -> bool {
    case % 10 == (case / 10).count_ones() % 10
}

pub fn measure(figures: &mut Figures) {
    let lab = Lab::new();
    let mut farm = Farm::start(&lab, &format!("{SQLITE} --public"));
    let crowd = gather(&farm, SCRIPT);
    let run = submit(&lab, &farm, SCRIPT);
    assert_eq!(await_end(&farm, &run).counts.failed, u64::from(CASES / 10));
    let page = Visitor::of(&farm.url).page(&format!("/runs/{run}"));
    let cause = page.split("id=\"cause-").nth(1).unwrap().split('"').next().unwrap();
    crowd.disconnect();

    let last = name(CASES - 1);
    // Well past the first shards, which are one listing for each host and run no case.
    let shard = 2 * SCRIPT.agents;
    let table = |query: &str| format!("/runs/{run}/cases?{query}");
    let searches = [
        ("the first page", table(""), "1 to 50 of"),
        ("the last page", table(&format!("page={}", CASES / 50)), "Previous"),
        (
            "the last page of failures",
            table(&format!("status=failed&page={}", CASES / 500)),
            "Previous",
        ),
        ("part of a name", table(&format!("q={}", last[9..].to_lowercase())), &last),
        ("a pattern, with rows from all over the run", table("q=*solver*0_fp32*/499"), "/499"),
        ("a cause", table(&format!("cause={cause}")), "1 to 50 of"),
        ("what failed in a shard", table(&format!("shard={shard}&failed=1")), "1 to "),
        ("part of a name, in Trends", format!("/history?case={}", last[9..].to_lowercase()), &last),
    ];
    for (what, path, part) in searches {
        farm.kill_controller();
        farm.start_controller();
        let visitor = Visitor::of(&farm.url);
        visitor.page("/healthz");
        let [first, again] = [(); 2].map(|()| timed(|| assert_has(visitor.page(&path), part)).0);
        figures.at_most(what, first * 1e3, "ms", 300.0);
        figures.at_most("  again", again * 1e3, "ms", 300.0);
    }
}
