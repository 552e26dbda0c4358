//! "Build or machine?" for a case, once the gate's control run has had its say.

use std::collections::HashMap;

use super::gate::{Change, GateReport};
use crate::report::causes::{answer_of, cause_of, without_values};
use crate::report::{Answer, Blame, CaseReport, Status};

/// The gate may have only the start of a cause that is this long.
const LONG_CAUSE_CHARS: usize = 200;

/// The answers of one decision, ready to be matched with many cases.
#[derive(Default)]
pub struct GateAnswers {
    causes: Vec<CauseAnswer>,
    /// By origin and name, for the failed cases that the decision lists.
    changes: HashMap<(String, String), Change>,
}

struct CauseAnswer {
    origin: String,
    pattern: String,
    is_long: bool,
    blame: Blame,
}

impl GateAnswers {
    pub fn new(decision: Option<&GateReport>) -> GateAnswers {
        use Change::{
            ChangedFailure, ExpiredIssue, KnownFailure, MachineFailure, NewFailure, OldFailure,
        };
        let Some(decision) = decision else { return GateAnswers::default() };
        let causes = decision.causes.iter().map(|cause| CauseAnswer {
            origin: cause.place.to_string(),
            pattern: without_values(&cause.cause),
            is_long: cause.cause.chars().count() >= LONG_CAUSE_CHARS,
            blame: cause.blame.clone(),
        });
        let failures =
            [NewFailure, ChangedFailure, MachineFailure, OldFailure, KnownFailure, ExpiredIssue];
        let changes = failures.into_iter().flat_map(|change| {
            let cases = decision.changes.get(&change).into_iter().flat_map(|it| &it.cases);
            cases.map(move |case| ((case.place.to_string(), case.name.clone()), change))
        });
        GateAnswers { causes: causes.collect(), changes: changes.collect() }
    }

    /// The gate's answer for the case's cause, since its control came later, or else the case's own.
    pub fn blame_of(&self, case: &CaseReport) -> Option<Blame> {
        self.of_cause(case).or(case.blame.as_ref()).cloned()
    }

    fn of_cause(&self, case: &CaseReport) -> Option<&Blame> {
        if self.causes.is_empty() {
            return None;
        }
        let (_, cause) = cause_of(case).filter(|(status, _)| *status == Status::Failed)?;
        let (origin, pattern) = (case.origin(), without_values(&cause));
        // Cases that fail in the same words may still have different answers.
        let is_machines = match self.changes.get(&(origin.clone(), case.name.clone())) {
            None => None,
            Some(Change::MachineFailure) => Some(true),
            Some(Change::NewFailure | Change::ChangedFailure) => Some(false),
            Some(_) => return None,
        };
        let alike = self.causes.iter().filter(|it| {
            it.origin == origin
                && (pattern == it.pattern || (it.is_long && pattern.starts_with(&it.pattern)))
                && is_machines.is_none_or(|is_so| is_so == (it.blame.answer == Answer::Machine))
        });
        alike.map(|it| &it.blame).max_by_key(|it| Some(it.answer) == answer_of(case))
    }
}
