//! Notices that the agent has not been running for a while, as when its machine is suspended.

use std::time::{Duration, Instant, SystemTime};

/// The agent looks many times a second.
const LEAST: Duration = Duration::from_secs(2);
/// A stop that no clock tells from running, as on Windows or in a paused virtual machine.
const LONG: Duration = Duration::from_secs(30);

pub struct Absences {
    seen: (Instant, SystemTime),
    has_slept: bool,
}

impl Absences {
    pub fn new() -> Absences {
        Absences { seen: (Instant::now(), SystemTime::now()), has_slept: false }
    }

    /// Gives the time since the last look that deadlines would count, if it is an absence.
    pub fn look(&mut self) -> Option<Duration> {
        let (before, date_before) =
            std::mem::replace(&mut self.seen, (Instant::now(), SystemTime::now()));
        let (gap, by_date) =
            (self.seen.0 - before, self.seen.1.duration_since(date_before).unwrap_or_default());
        // Linux's steady clock stands still while the machine sleeps.
        self.has_slept |= by_date > gap + LEAST || gap > LONG;
        (gap > LEAST).then_some(gap)
    }

    /// A program may not have kept its GPU through that, so none of its failures counts.
    pub fn has_slept(&self) -> bool {
        self.has_slept
    }
}
