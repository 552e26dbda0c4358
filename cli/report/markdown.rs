//! The gate's decision, the support matrix and tables as Markdown. Whatever came from a job or a test is
//! put in a code span, where GitHub makes no link, mention or markup of it.

use gfxfarm_jobs::text::{count, list};
use gfxfarm_jobs::wire::{
    Bisection, ChangedCase, FailureCause, GateReport, IssueReport, SupportRow,
};

use super::decision::{matrix_row, target_row, verdict_word};
use crate::output::one_line;

/// GitHub drops a step's summary that is over 1 MiB.
const WHOLE: Room = Room { bytes: 1_000_000, lines: usize::MAX };
/// It refuses a comment of over 65,536 characters, and nobody would read one so long.
const COMMENT: Room = Room { bytes: 20_000, lines: 10 };
const MAX_CHARS: usize = 600;

#[derive(Clone, Copy)]
struct Room {
    bytes: usize,
    /// Of each section.
    lines: usize,
}

/// For a proposed change it is short enough to be a comment.
pub fn gate(report: &GateReport) -> String {
    let of = |names: String| if names.is_empty() { names } else { format!(" of {}", code(&names)) };
    let (own, others) = (of(list(report.tags.phrases())), of(list(&report.baseline_builds)));
    let against = report.baseline.as_ref().map(|run| format!(", against run `{run}`{others}"));
    let head = format!(
        "## Gate {}: {}\n\nRun `{}`{own}{}.\n",
        verdict_word(report),
        code(&report.job),
        report.run,
        against.unwrap_or_default()
    );
    let bullet = |text: &String| format!("- {}", code(text));
    let targets = report.targets.iter().map(|target| row(target_row(target)));
    let mut sections = vec![
        Section::new("", report.reasons.iter().map(bullet)),
        Section::new(&header(["Target", "Gate", "Cases"]), targets),
        Section::new("### Build or machine?\n\n", report.causes.iter().map(cause)),
        Section::new("### Which build?\n\n", report.bisections.iter().map(bisection)),
    ];
    sections.extend(report.changes.iter().map(|(change, changed)| {
        let title = format!("### {} {}\n\n", count(changed.count, "case"), change.describe());
        Section {
            total: changed.count as usize,
            ..Section::new(&title, changed.cases.iter().map(case))
        }
    }));
    sections.push(Section::new("### Known issues\n\n", report.known_issues.iter().map(issue)));
    sections.push(Section::new("### Notes\n\n", report.notes.iter().map(bullet)));
    if report.tags.change.is_some() {
        return fit(head, &sections, COMMENT);
    }
    sections.push(support("### Support\n\n", &report.support));
    fit(head, &sections, WHOLE)
}

pub fn matrix(rows: &[SupportRow]) -> String {
    fit("## Support matrix\n".to_owned(), &[support("", rows)], WHOLE)
}

struct Section {
    head: String,
    lines: Vec<String>,
    total: usize,
}

impl Section {
    fn new(head: &str, lines: impl Iterator<Item = String>) -> Section {
        let lines = Vec::from_iter(lines);
        Section { head: head.to_owned(), total: lines.len(), lines }
    }
}

/// Each section gets an equal share of the room that is left, so that a long one hides no other.
fn fit(mut text: String, sections: &[Section], room: Room) -> String {
    let sections = Vec::from_iter(sections.iter().filter(|section| section.total > 0));
    for (index, Section { head, lines, total }) in sections.iter().enumerate() {
        let end = text.len() + room.bytes.saturating_sub(text.len()) / (sections.len() - index);
        text += &format!("\n{head}");
        let mut shown = 0;
        while let Some(line) =
            lines.get(shown).filter(|line| shown < room.lines && text.len() + line.len() < end)
        {
            text += &format!("{line}\n");
            shown += 1;
        }
        if shown < *total {
            text += &format!("\nand {} more\n", total - shown);
        }
    }
    text
}

fn support(title: &str, rows: &[SupportRow]) -> Section {
    let names =
        ["Architecture", "OS", "Build Passing", "Sanity Tested", "Release Ready", "Why not"];
    let line = |support: &SupportRow| {
        let mut cells = matrix_row(support, "✅");
        cells[5] = cell(&cells[5]);
        row(cells)
    };
    Section::new(&format!("{title}{}", header(names)), rows.iter().map(line))
}

fn cause(FailureCause { place, cause, cases, blame, .. }: &FailureCause) -> String {
    let (cases, place) = (count(*cases, "case"), code(&place.to_string()));
    let (answer, experiment, cause) = (blame.answer, code(&blame.experiment), code(cause));
    format!("- **{answer}**: {experiment}. {cases} in {place}: {cause}")
}

fn bisection(bisection: &Bisection) -> String {
    let link = bisection.culprit().and_then(|build| build.link.as_ref());
    let link = link.map(|link| format!(" <{link}>")).unwrap_or_default();
    format!("- {}: {}{link}", code(&bisection.case), code(&bisection.headline()))
}

fn case(case: &ChangedCase) -> String {
    let detail =
        case.detail.as_ref().map(|detail| format!(": {}", code(detail))).unwrap_or_default();
    format!("- {} in {}{detail}", code(&case.name), code(&case.place.to_string()))
}

fn issue(issue: &IssueReport) -> String {
    let remark = issue.remark().map(|remark| format!(" **{remark}**")).unwrap_or_default();
    format!("- {}, <{}>, until {}{remark}", code(&issue.case), issue.link, issue.expires)
}

pub fn table<const N: usize>(names: [&str; N], rows: impl Iterator<Item = [String; N]>) -> String {
    let rows = Vec::from_iter(rows.map(|cells| row(cells.map(|text| cell(&text)))));
    header(names) + &rows.join("\n")
}

/// Renderers disagree on a pipe after a backslash in a table, so it gives way to a likeness.
fn cell(text: &str) -> String {
    if text.is_empty() { String::new() } else { code(&text.replace('|', "¦")) }
}

fn header<const N: usize>(names: [&str; N]) -> String {
    format!("{}\n{}\n", row(names.map(String::from)), row(names.map(|_| "---".to_owned())))
}

fn row<const N: usize>(cells: [String; N]) -> String {
    format!("| {} |", cells.join(" | "))
}

/// GitHub ends no code span whose fence is longer than 80, so long runs of backticks are broken up.
pub fn code(text: &str) -> String {
    let text = one_line(text, MAX_CHARS).replace(&"`".repeat(40), &("`".repeat(40) + " "));
    let longest = text.split(|c| c != '`').map(str::len).max().unwrap_or(0);
    let (fence, pad) =
        ("`".repeat(longest + 1), if longest > 0 || text.is_empty() { " " } else { "" });
    format!("{fence}{pad}{text}{pad}{fence}")
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn markup_in_a_name_stays_inside_its_code_span() {
        assert_eq!(code("<img src=x> @all\n# [a](b)"), "`<img src=x> @all # [a](b)`");
        assert_eq!(code("a` **b** ``c"), "``` a` **b** ``c ```");
    }

    #[test]
    fn the_worst_night_fits_a_step_summary_and_still_shows_every_kind_of_change() {
        let case = json!({"suite": "s", "target": "gfx1100", "name": "🦀".repeat(900), "detail": "🔥".repeat(900)});
        let changed = json!({"count": 600_000, "cases": vec![case; 1000]});
        let report = json!({
            "run": "r", "job": "j", "verdict": "failed", "reasons": ["why"], "notes": [], "targets": [],
            "changes": {"new_failure": changed, "vanished": changed, "fixed": changed},
            "known_issues": [], "measurements": [], "support": [],
        });
        let text = gate(&serde_json::from_value(report).unwrap());
        assert!((900_000..1 << 20).contains(&text.len()), "{}", text.len());
        assert!(text.contains("### 600000 cases got fixed\n\n- `🦀"));
        assert_eq!(text.matches(" more\n").count(), 3);
    }
}
