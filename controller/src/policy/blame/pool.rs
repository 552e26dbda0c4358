//! How a pool has behaved in one run.

use gfxfarm_jobs::job::Retry;

/// Fewer moved faults than this say nothing about their rate.
const FAULTS_FOR_A_RATE: u32 = 3;
/// The most often that a run may blame a case for faults that its pool deals out at random.
const FALSE_BLAME: f64 = 0.01;

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct PoolHealth {
    pub passes: u64,
    /// GPU faults in cases that also passed there.
    pub moved: u32,
}

impl PoolHealth {
    pub fn is_sick(self, retry: Retry) -> bool {
        self.moved > retry.fault_budget
    }

    /// Whether some case in the pool would be expected to fault this often by bad luck alone.
    pub fn explains(self, faults: usize) -> bool {
        let executions = self.passes as f64 + f64::from(self.moved);
        let rate = f64::from(self.moved) / executions;
        self.moved >= FAULTS_FOR_A_RATE && executions * rate.powf(faults as f64) > FALSE_BLAME
    }
}
