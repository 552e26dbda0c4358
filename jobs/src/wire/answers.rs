//! "Build or machine?" for a case, once the gate's control run has had its say.

use super::gate::FailureCause;
use crate::report::causes::{answer_of, cause_of, without_values};
use crate::report::{Blame, CaseReport, Status};

/// The answers of one decision, ready to be matched with many cases.
#[derive(Default)]
pub struct GateAnswers(Vec<CauseAnswer>);

struct CauseAnswer {
    origin: String,
    pattern: String,
    blame: Blame,
}

impl GateAnswers {
    pub fn new(causes: &[FailureCause]) -> GateAnswers {
        let answer = |cause: &FailureCause| CauseAnswer {
            origin: cause.place.to_string(),
            pattern: without_values(&cause.cause),
            blame: cause.blame.clone(),
        };
        GateAnswers(causes.iter().map(answer).collect())
    }

    /// The gate's answer for the case's cause, since its control came later, or else the case's own.
    pub fn blame_of(&self, case: &CaseReport) -> Option<Blame> {
        self.of_cause(case).or(case.blame.as_ref()).cloned()
    }

    fn of_cause(&self, case: &CaseReport) -> Option<&Blame> {
        if self.0.is_empty() {
            return None;
        }
        let (_, cause) = cause_of(case).filter(|(status, _)| *status == Status::Failed)?;
        let (origin, pattern) = (case.origin(), without_values(&cause));
        // The gate has only the start of a long reason.
        let alike =
            self.0.iter().filter(|it| it.origin == origin && pattern.starts_with(&it.pattern));
        let best =
            alike.max_by_key(|it| (it.pattern.len(), Some(it.blame.answer) == answer_of(case)));
        best.map(|it| &it.blame)
    }
}
