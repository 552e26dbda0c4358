//! What one suite on one target may spend on experiments.

use serde::{Deserialize, Serialize};

const DEAR_LAUNCHES: u32 = 16;
const CHEAP_LAUNCHES: u32 = 100;
const CASES_PER_FURTHER_LAUNCH: u32 = 1000;
const HANGS: u32 = 12;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Budget {
    pub launches: u32,
    pub hangs: u32,
}

impl Budget {
    pub const NOTHING: Budget = Budget { launches: 0, hangs: 0 };

    pub fn of_suite(cases: u32, are_starts_cheap: bool) -> Budget {
        let cheap = CHEAP_LAUNCHES + cases / CASES_PER_FURTHER_LAUNCH;
        Budget { launches: if are_starts_cheap { cheap } else { DEAR_LAUNCHES }, hangs: HANGS }
    }

    /// What is left after spending so much, if that is enough.
    pub fn after(self, cost: Budget) -> Option<Budget> {
        let launches = self.launches.checked_sub(cost.launches)?;
        Some(Budget { launches, hangs: self.hangs.checked_sub(cost.hangs)? })
    }
}
