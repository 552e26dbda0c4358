//! How a pool has behaved in one run.

use gfxfarm_jobs::job::Retry;

/// Fewer moved faults than this say nothing about their rate.
const FAULTS_FOR_A_RATE: u32 = 3;
/// The most often that a run may blame a case for faults that its pool deals out at random.
const FALSE_BLAME: f64 = 0.01;
/// Where a job states no budget, a pool is sick above one moved fault in this many cases.
const PASSES_PER_FAULT: u64 = 500;

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct PoolHealth {
    pub passes: u64,
    /// GPU faults in cases that also passed there.
    pub moved: u32,
}

impl PoolHealth {
    pub fn budget(self, retry: Retry) -> u64 {
        let grown = if retry.fault_budget_grows { self.passes / PASSES_PER_FAULT } else { 0 };
        grown.max(retry.fault_budget.into())
    }

    pub fn is_sick(self, retry: Retry) -> bool {
        u64::from(self.moved) > self.budget(retry)
    }

    /// The most faults in a row that some case of the pool could owe to bad luck alone.
    pub fn explained_faults(self) -> usize {
        if self.moved < FAULTS_FOR_A_RATE {
            return 0;
        }
        let executions = self.passes as f64 + f64::from(self.moved);
        let rate = f64::from(self.moved) / executions;
        ((executions / FALSE_BLAME).ln() / rate.recip().ln()) as usize
    }
}
