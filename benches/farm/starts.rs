//! How often the real rocblas-test is started, at 80 s a time. It needs `.ci/rocm`.

use gfxfarm_jobs::report::Verdict;

use crate::harness::{Debian, Gpu};
use crate::{Figures, timed};

/// About a tenth of these fail on a device that computes nothing, a few of them by chance.
const MIXED: &str = "*bad_arg*:*quick*_scal_f32*:*auxiliary*quick*-*known_bug*";
const PASSING: &str = "*set_get_vector*quick*-*known_bug*";

pub fn measure(figures: &mut Figures) {
    let debian = Debian::new();
    let count = format!(
        "echo >>{:?}\nexec /usr/libexec/rocm/*/rocblas-test \"$@\"",
        debian.lab.path("starts")
    );
    debian.lab.script("build/bin/rocblas-test", &count);
    for (what, filter, verdict, target) in [
        ("a tenth failing", MIXED, Verdict::Failed, 5.0),
        ("the same with its listing stored", MIXED, Verdict::Failed, 4.0),
        ("a selection that passes", PASSING, Verdict::Passed, 2.0),
    ] {
        let program = "kind: gtest, flavor: rocblas, program: '${build}/bin/rocblas-test'";
        debian.job(&format!("{program}, filter: '{filter}'"), "");
        debian.lab.write("starts", "");
        let (seconds, results) = timed(|| debian.run(&[Gpu::GFX1030], "--state state"));
        let counts = results.expect(verdict).counts;
        let (total, failed, flaky) = (counts.total, counts.failed, counts.flaky);
        figures.show(
            &format!("{what}: {total} cases, {failed} failed, {flaky} flaky"),
            seconds,
            "s",
        );
        figures.at_most("  starts", debian.lab.read("starts").lines().count() as f64, "", target);
    }
}
