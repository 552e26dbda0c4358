//! The cases of a lease, and how often each has begun and passed.

use gfxfarm_jobs::result::CaseIndex;

pub struct LeasedCases {
    /// Ascending.
    cases: Vec<CaseIndex>,
    usual_ms: Vec<u32>,
    repeats: u32,
    begun: Vec<u32>,
    passed: Vec<u32>,
}

impl LeasedCases {
    pub fn new(cases: Vec<CaseIndex>, usual_ms: Vec<u32>, repeats: u32) -> LeasedCases {
        let (begun, passed) = (vec![0; cases.len()], vec![0; cases.len()]);
        LeasedCases { cases, usual_ms, repeats, begun, passed }
    }

    pub fn cases(&self) -> &[CaseIndex] {
        &self.cases
    }

    /// Counts a start, and gives the case's usual duration in milliseconds. `None` if the case is
    /// not in the lease, or has begun more often than the lease asks.
    pub fn begin(&mut self, case: CaseIndex) -> Option<u32> {
        let position = self.cases.binary_search(&case).ok()?;
        self.begun[position] += 1;
        let is_expected = self.begun[position] <= self.repeats;
        is_expected.then(|| self.usual_ms.get(position).copied().unwrap_or(0))
    }

    /// Counts a pass, and tells whether the case has now passed as often as the lease asks.
    pub fn count_pass(&mut self, case: CaseIndex) -> bool {
        let Ok(position) = self.cases.binary_search(&case) else { return false };
        self.passed[position] += 1;
        self.passed[position] == self.repeats
    }
}
