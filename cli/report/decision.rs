//! The gate's decision and the support matrix, for a terminal.

use gfxfarm_jobs::text::{count, list};
use gfxfarm_jobs::wire::{FailureCause, GateReport, GateTarget, SupportRow};

use super::bisection;
use crate::output::{one_line, table};

const MAX_EXAMPLES: usize = 10;
const WIDTH: usize = 300;

pub fn text(report: &GateReport) -> String {
    let mut sections = Vec::new();
    // The gravest come last, next to the verdict.
    for (change, changed) in report.changes.iter().rev() {
        let mut lines = vec![format!("{} {}:", count(changed.count, "case"), change.describe())];
        for case in changed.cases.iter().take(MAX_EXAMPLES) {
            lines.push(format!("  {}  ({})", one_line(&case.name, WIDTH), case.place));
            lines.extend(
                case.detail.iter().map(|detail| format!("    {}", one_line(detail, WIDTH))),
            );
        }
        let rest = changed.count.saturating_sub(MAX_EXAMPLES as u64);
        lines.extend((rest > 0).then(|| format!("  and {rest} more")));
        sections.push(lines.join("\n"));
    }
    for FailureCause { place, cause, cases, blame, .. } in report.causes.iter().take(MAX_EXAMPLES) {
        let (blame, cause) = (one_line(&blame.to_string(), 3 * WIDTH), one_line(cause, WIDTH));
        sections.push(format!("{blame}\n  {} of {place}: {cause}", count(*cases, "case")));
    }
    sections.extend(report.bisections.iter().map(|it| bisection::describe(it).join("\n")));
    if report.targets.len() > 1 {
        sections.push(table(["TARGET", "GATE", "CASES"], report.targets.iter().map(target_row)));
    }
    let issues = report.known_issues.iter().filter_map(|issue| {
        Some(format!("the known issue for {} {}: {}", issue.case, issue.remark()?, issue.link))
    });
    let control = report.awaits_control.then(|| "`gate --wait` waits for the control run".into());
    let notes = report
        .notes
        .iter()
        .cloned()
        .chain(issues)
        .chain(control)
        .map(|note| format!("note: {note}"));
    let reasons = report.reasons.iter().map(|reason| format!("- {reason}"));
    let mut ending = Vec::from_iter(notes.chain(reasons).map(|line| one_line(&line, 3 * WIDTH)));
    let against =
        report.baseline.as_ref().map(|run| format!(" against run {run}")).unwrap_or_default();
    let (word, job) = (verdict_word(report).to_uppercase(), one_line(&report.job, WIDTH));
    let mut phrases = report.tags.phrases();
    let builds = &report.baseline_builds;
    phrases.extend((!builds.is_empty()).then(|| format!("the baseline is {}", list(builds))));
    let phrases = String::from_iter(phrases.iter().map(|it| format!("; {}", one_line(it, WIDTH))));
    ending.push(format!("GATE {word} {job} (run {}){against}{phrases}", report.run));
    sections.push(ending.join("\n"));
    sections.join("\n\n")
}

pub fn verdict_word(report: &GateReport) -> String {
    report.verdict.map_or("undecided".to_owned(), |verdict| verdict.to_string())
}

pub fn target_row(target: &GateTarget) -> [String; 3] {
    let optional = if target.required { "" } else { " (optional)" };
    [format!("{}{optional}", target.target), target.verdict.to_string(), target.counts.to_string()]
}

pub fn matrix(rows: &[SupportRow]) -> String {
    let header =
        ["ARCHITECTURE", "OS", "BUILD PASSING", "SANITY TESTED", "RELEASE READY", "WHY NOT"];
    table(header, rows.iter().map(|row| matrix_row(row, "yes")))
}

pub fn matrix_row(row: &SupportRow, yes: &str) -> [String; 6] {
    let levels = [row.build_passing, row.sanity_tested, row.release_ready];
    let [build, sanity, release] = levels.map(|is_so| if is_so { yes } else { "no" }.to_owned());
    let os = row.os.map_or("unstated".to_owned(), |os| os.to_string());
    [row.arch.clone(), os, build, sanity, release, row.reason.clone().unwrap_or_default()]
}
