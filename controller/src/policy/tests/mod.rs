//! The policy, driven by simulated agents through the same calls that real ones make.

mod blame;
mod damage;
mod experiments;
mod gate;
mod machine;
mod planning;
mod properties;
mod repeats;
mod retries;
mod scheduling;
mod simulation;
mod starts;
mod volunteers;
pub mod world;

use gfxfarm_jobs::report::{CaseReport, Report, Status, Verdict};

use self::machine::{Act, Call, Step};
use self::world::{GOOGLETEST, ONE_SUITE, World};
use crate::policy::results::{Judged, summary};

/// The verdict, and each case that did not simply pass, as in `failed: c1 flaky, c7 failed`.
fn outline(report: &Report) -> String {
    let cases = report.cases.iter().map(|case| format!("{} {}", case.name, case.status.unwrap()));
    format!("{}: {}", report.verdict.unwrap(), gfxfarm_jobs::text::list(cases))
}

#[track_caller]
fn assert_says(text: impl std::fmt::Debug, words: &str) {
    let text = format!("{text:?}");
    assert!(text.contains(words), "{text} does not say {words:?}");
}
