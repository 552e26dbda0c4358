//! One execution of a case, as it is stored.

use std::sync::Arc;

use gfxfarm_jobs::blob::Digest;
use gfxfarm_jobs::fault::Fault;
use gfxfarm_jobs::result::{Details, Measurement, Outcome};
use gfxfarm_jobs::wire::{self, EvidenceRef};
use serde::{Deserialize, Serialize};

/// The keys are short because a run holds millions.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Execution {
    #[serde(rename = "o")]
    outcome: Outcome,
    #[serde(rename = "s")]
    seconds: f32,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    notes: Option<Box<Notes>>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
struct Notes {
    details: Arc<Details>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    stopped_early: bool,
    /// A packed list of evidence, and a position in it.
    #[serde(skip_serializing_if = "Option::is_none")]
    evidence: Option<(Digest, u32)>,
}

impl Execution {
    pub fn passed(seconds: f32) -> Execution {
        Execution { outcome: Outcome::Passed, seconds, notes: None }
    }

    /// An outcome that the controller has inferred, and so has no duration.
    pub fn because(outcome: Outcome, reason: &str) -> Execution {
        let notes = Notes { details: Arc::new(Details::because(reason)), ..Notes::default() };
        Execution { outcome, seconds: 0.0, notes: Some(Box::new(notes)) }
    }

    pub fn outcome(&self) -> Outcome {
        self.outcome
    }

    pub fn seconds(&self) -> f32 {
        self.seconds
    }

    pub fn details(&self) -> Option<&Details> {
        self.notes.as_ref().map(|notes| &*notes.details)
    }

    pub fn fault(&self) -> Option<Fault> {
        self.details()?.fault
    }

    pub fn reason(&self) -> Option<&str> {
        self.details()?.reason.as_deref()
    }

    /// Skipped only because its device has too little memory.
    pub fn is_too_big(&self) -> bool {
        self.outcome == Outcome::Skipped && self.details().is_some_and(|it| it.too_big)
    }

    /// Why gfxfarm or the machine could not run the case, if that is how it ended.
    pub fn why_unsupported(&self) -> Option<&str> {
        self.details().filter(|details| details.unsupported)?.reason.as_deref()
    }

    pub fn is_hang(&self) -> bool {
        self.outcome == Outcome::TimedOut
            || (self.outcome.is_failure() && self.fault() == Some(Fault::GpuHang))
    }

    /// Stopped for being far beyond its usual duration, before its deadline.
    pub fn stopped_early(&self) -> bool {
        self.notes.as_ref().is_some_and(|notes| notes.stopped_early)
    }

    pub fn evidence(&self) -> Option<EvidenceRef> {
        self.notes.as_ref()?.evidence.map(|(blob, index)| EvidenceRef { blob, index })
    }

    /// A case mostly fails in the same words each time, and one copy of them is enough.
    pub fn share_details_with(&mut self, earlier: &Execution) {
        if let Some((own, theirs)) = self.notes.as_mut().zip(earlier.notes.as_ref())
            && own.details == theirs.details
        {
            own.details = Arc::clone(&theirs.details);
        }
    }
}

impl TryFrom<wire::Execution> for Execution {
    type Error = &'static str;

    fn try_from(from: wire::Execution) -> Result<Execution, &'static str> {
        let is_infinite = |it: &Measurement| matches!(it, Measurement::Number(n) if !n.is_finite());
        if from.details().is_some_and(|details| details.measurements.values().any(is_infinite)) {
            return Err("gives an impossible measurement");
        }
        let notes = from.notes.map(|notes| Notes {
            details: Arc::new(notes.details),
            stopped_early: notes.stopped_early,
            evidence: notes.evidence.map(|it| (it.blob, it.index)),
        });
        let notes = notes.filter(|notes| *notes != Notes::default());
        let seconds = checked_seconds(from.seconds)?;
        Ok(Execution { outcome: from.outcome, seconds, notes: notes.map(Box::new) })
    }
}

/// JSON would store an infinite one as `null`, which does not read back.
pub fn checked_seconds(seconds: f32) -> Result<f32, &'static str> {
    if (0.0..=f32::MAX).contains(&seconds) {
        Ok(seconds)
    } else {
        Err("gives an impossible duration")
    }
}
