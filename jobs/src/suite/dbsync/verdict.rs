//! Turns a check's findings into the result of its case.

use std::collections::BTreeMap;

use crate::result::{Details, Finding, Measurement, Outcome, Severity};

/// Fails on any error. Keeps at most `limit` findings, errors first, and counts them all.
pub(super) fn judge(mut findings: Vec<Finding>, limit: usize) -> (Outcome, Details) {
    let mut counts = BTreeMap::<_, u64>::new();
    let mut ranks = Vec::new();
    for finding in &findings {
        let count = counts.entry((is_warning(finding), finding.kind.clone())).or_default();
        *count += 1;
        ranks.push((is_warning(finding), *count));
    }
    let outcome = if findings.iter().all(is_warning) { Outcome::Passed } else { Outcome::Failed };
    let tally: Vec<String> = counts.iter().map(|((_, kind), n)| format!("{n} {kind}")).collect();
    let mut reason = tally.join(", ");

    // The kinds take turns, so that a flood of one does not hide a single finding of another.
    let mut ranked: Vec<_> = ranks.into_iter().zip(findings.drain(..)).collect();
    ranked.sort_by_key(|(rank, _)| *rank);
    if ranked.len() > limit {
        reason += &format!(" (the report lists {limit})");
    }
    let counted = |((_, kind), count)| (kind, Measurement::Number(count as f64));
    let details = Details {
        reason: Some(reason).filter(|reason| !reason.is_empty()),
        measurements: counts.into_iter().map(counted).collect(),
        findings: ranked.into_iter().take(limit).map(|(_, finding)| finding).collect(),
        ..Details::default()
    };
    (outcome, details)
}

fn is_warning(finding: &Finding) -> bool {
    finding.severity == Severity::Warning
}
