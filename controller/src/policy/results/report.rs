//! A run's report, written without ever holding all of its cases.

use gfxfarm_jobs::report::{CaseReport, Report};
use gfxfarm_jobs::result::CaseIndex;
use serde::ser::{Error, Serialize, SerializeMap, Serializer};

use super::case::CaseResult;
use super::judged::{Judged, RunOutline};
use crate::policy::model::TaskIndex;

/// The cases that a report lists, at most so many of each task's. One with no index is `(suite)`.
pub fn notable_cases<'a>(
    run: &'a dyn Judged,
    outline: &'a RunOutline,
    most: usize,
) -> impl Iterator<Item = (TaskIndex, Option<CaseIndex>, CaseResult)> {
    outline.tasks.iter().enumerate().flat_map(move |(index, task)| {
        let (own, result) = (task.suite_case.clone().map(|it| (index, None, it)), run.cases(index));
        let listed = run.notable(index).take(most);
        own.into_iter().chain(listed.map(move |case| (index, Some(case), result(case))))
    })
}

/// Serializes as `head` would with the cases that `cases` gives.
pub struct StreamedReport<'a, F> {
    pub head: &'a Report,
    pub cases: F,
}

struct Sequence<'a, F>(&'a F);

impl<F: Fn() -> I, I: Iterator<Item = CaseReport>> Serialize for StreamedReport<'_, F> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut report = serializer.serialize_map(None)?;
        // The pattern stops compiling if a field is added and left out here.
        macro_rules! fields {
            ($($field:ident),*) => {
                let Report { $($field,)* tags: _, cases: _ } = self.head;
                $(report.serialize_entry(stringify!($field), $field)?;)*
            };
        }
        fields!(
            version, run, job, retry_of, state, drill, verdict, reasons, seconds, counts, targets
        );
        let tags = serde_json::to_value(&self.head.tags).map_err(S::Error::custom)?;
        for (name, value) in tags.as_object().into_iter().flatten() {
            report.serialize_entry(name, value)?;
        }
        report.serialize_entry("cases", &Sequence(&self.cases))?;
        report.end()
    }
}

impl<F: Fn() -> I, I: Iterator<Item = CaseReport>> Serialize for Sequence<'_, F> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_seq(self.0())
    }
}
