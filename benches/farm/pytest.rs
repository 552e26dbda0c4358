//! What the farm adds to pytest's own time.

use crate::harness::Lab;
use crate::{Figures, median, timed};

const FILES: usize = 50;
const CASES_A_FILE: usize = 100;

pub fn measure(figures: &mut Figures) {
    let lab = Lab::new();
    let test =
        format!("@pytest.mark.parametrize('n', range({CASES_A_FILE}))\ndef test(n): assert n >= 0");
    (0..FILES)
        .for_each(|n| lab.write(&format!("tests/test_{n}.py"), format!("import pytest\n{test}")));
    lab.job_of("kind: pytest, paths: [tests]");
    let (mut bare, mut farm) = (Vec::new(), Vec::new());
    for _ in 0..3 {
        bare.push(
            timed(|| lab.shell("python3 -Bm pytest -q -p no:cacheprovider tests").expect(0)).0,
        );
        let (seconds, results) = timed(|| lab.run("--cpu-agents 1"));
        assert_eq!(results.counts.passed as usize, FILES * CASES_A_FILE);
        farm.push(seconds);
    }
    let (bare, farm) = (median(bare), median(farm));
    figures.show("5,000 cases in bare pytest", bare, "s");
    figures.at_most("the same through one agent", farm / bare, "times", 2.0);
}
