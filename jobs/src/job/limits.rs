//! A job's deadlines and retry policy.

use std::num::NonZeroU32;
use std::time::Duration;

use serde::{Deserialize, Deserializer, Serialize, de};
use serde_with::{DisplayFromStr, serde_as};

const MINUTE: Duration = Duration::from_secs(60);
const LONGEST: Duration = Duration::from_secs(30 * 24 * 3600);
const MAX_REPEATS: u32 = 1000;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Timeouts {
    /// For listing, and for each stretch of a program's life with no case in flight.
    pub startup: Duration,
    pub case: Duration,
    /// How long a case may print nothing.
    pub silence: Option<Duration>,
    pub queue: Duration,
    pub run: Duration,
}

impl Default for Timeouts {
    fn default() -> Self {
        Timeouts {
            startup: 5 * MINUTE,
            case: 10 * MINUTE,
            silence: None,
            queue: 60 * MINUTE,
            run: 360 * MINUTE,
        }
    }
}

#[derive(Clone, Copy, Debug, Default, Deserialize)]
#[serde(deny_unknown_fields, expecting = "a mapping such as {case: 10m}")]
pub(super) struct TimeoutSettings {
    startup: Option<Deadline>,
    case: Option<Deadline>,
    silence: Option<Deadline>,
    queue: Option<Deadline>,
    pub run: Option<Deadline>,
}

impl TimeoutSettings {
    pub fn over(self, base: Timeouts) -> Timeouts {
        let pick = |own: Option<Deadline>, base| own.map_or(base, |own| own.0);
        Timeouts {
            startup: pick(self.startup, base.startup),
            case: pick(self.case, base.case),
            silence: self.silence.map(|own| own.0).or(base.silence),
            queue: pick(self.queue, base.queue),
            run: pick(self.run, base.run),
        }
    }
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Deadline(Duration);

impl<'de> Deserialize<'de> for Deadline {
    fn deserialize<D: Deserializer<'de>>(reader: D) -> Result<Self, D::Error> {
        let text = String::deserialize(reader)?;
        match humantime::parse_duration(&text) {
            Ok(duration) if !duration.is_zero() && duration <= LONGEST => Ok(Deadline(duration)),
            Ok(_) => Err(de::Error::custom("must be above zero and at most 30 days")),
            Err(_) => {
                Err(de::Error::custom(format!("`{text}` is no duration, such as 90s, 10m or 2h")))
            }
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Retry {
    /// The first attempt is one of them.
    pub attempts: u32,
    /// The further passes that clear a wrong result.
    pub confirm: u32,
    /// `None` is the larger of 5 and 0.1% of a target's cases.
    pub max_flaky: Option<u32>,
    /// The moved GPU faults that a pool may show before it is called sick.
    pub fault_budget: u32,
    /// The job states no `fault_budget`, so it grows with the cases that the pool has passed.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub fault_budget_grows: bool,
}

impl Default for Retry {
    fn default() -> Self {
        Retry {
            attempts: 3,
            confirm: 10,
            max_flaky: None,
            fault_budget: 20,
            fault_budget_grows: true,
        }
    }
}

#[serde_as]
#[derive(Debug, Default, Deserialize)]
#[serde(deny_unknown_fields, expecting = "a mapping such as {attempts: 3}")]
pub(super) struct RetrySettings {
    #[serde_as(as = "Option<DisplayFromStr>")]
    attempts: Option<NonZeroU32>,
    #[serde_as(as = "Option<DisplayFromStr>")]
    confirm: Option<u32>,
    #[serde_as(as = "Option<DisplayFromStr>")]
    max_flaky: Option<u32>,
    #[serde_as(as = "Option<DisplayFromStr>")]
    fault_budget: Option<u32>,
}

impl TryFrom<RetrySettings> for Retry {
    type Error = String;

    fn try_from(settings: RetrySettings) -> Result<Retry, String> {
        let default = Retry::default();
        let retry = Retry {
            attempts: settings.attempts.map_or(default.attempts, NonZeroU32::get),
            confirm: settings.confirm.unwrap_or(default.confirm),
            max_flaky: settings.max_flaky,
            fault_budget: settings.fault_budget.unwrap_or(default.fault_budget),
            fault_budget_grows: settings.fault_budget.is_none(),
        };
        if retry.attempts.max(retry.confirm) > MAX_REPEATS {
            return Err(format!("attempts and confirm may be at most {MAX_REPEATS}"));
        }
        Ok(retry)
    }
}
