//! What a retry takes over from a run's frozen results: all that neither failed nor went unrun.

use std::collections::BTreeMap;

use gfxfarm_jobs::report::Status;
use gfxfarm_jobs::result::CaseIndex;

use super::case::CaseResult;
use super::contents::Contents;
use crate::policy::journal::Kept;
use crate::policy::model::TaskIndex;

/// `result` is given each listed case's number, task and index, in ascending order.
pub fn kept_results<E>(
    contents: &Contents,
    mut result: impl FnMut(u64, TaskIndex, CaseIndex) -> Result<CaseResult, E>,
) -> Result<Vec<Kept>, E> {
    let mut groups: BTreeMap<_, (Vec<_>, Vec<_>)> = BTreeMap::new();
    for (number, task, case) in contents.listed() {
        let CaseResult { status, reason, blame, attempts, .. } = result(number, task, case)?;
        let Some(status) = status.filter(|&status| status < Status::NotRun) else { continue };
        let is_repeated =
            matches!(&*attempts, [only] if only.execution.reason() == reason.as_deref());
        groups
            .entry((task, status, reason.filter(|_| !is_repeated), blame))
            .or_default()
            .0
            .push(case);
    }
    for (task, passed) in contents.passed_checks() {
        groups
            .entry((task, passed.status, passed.reason.clone(), None))
            .or_default()
            .1
            .push(passed.check);
    }
    let kept = groups.into_iter().map(|((task, status, reason, blame), (cases, checks))| Kept {
        task,
        status,
        reason,
        blame,
        cases: cases.into_iter().collect(),
        checks,
    });
    Ok(kept.collect())
}
