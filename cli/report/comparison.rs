//! Speed-ups between two runs, for a terminal and as Markdown.

use gfxfarm_jobs::report::Status;
use gfxfarm_jobs::text::count;
use gfxfarm_jobs::wire::{CaseSpeedup, Comparison, ModelSpeedup, StatusChange};

use super::markdown;
use crate::output::table;

/// At each end of the cases, and of the changes of status.
const SHOWN: usize = 15;

#[derive(Clone, Copy)]
enum Style {
    Text,
    Markdown,
}

impl Style {
    fn table<const N: usize>(
        self,
        header: [&str; N],
        rows: impl Iterator<Item = [String; N]>,
    ) -> String {
        match self {
            Style::Text => {
                table(header.map(str::to_uppercase).each_ref().map(String::as_str), rows)
            }
            Style::Markdown => markdown::table(header, rows),
        }
    }
}

pub fn text(comparison: &Comparison) -> String {
    render(comparison, Style::Text)
}

/// `sides` name what is compared.
pub fn markdown(sides: &[String], comparison: &Comparison) -> String {
    let sides = Vec::from_iter(sides.iter().map(|side| markdown::code(side))).join(" to ");
    format!("## Comparison\n\nFrom {sides}.\n\n{}\n", render(comparison, Style::Markdown))
}

fn render(Comparison { models, cases, unpaired, statuses }: &Comparison, style: Style) -> String {
    let mut sections = Vec::new();
    if cases.is_empty() {
        sections.push("No case was timed on both sides on the same kind of device.".to_owned());
    } else {
        let hidden = SHOWN..cases.len().saturating_sub(SHOWN);
        let ends = cases.iter().enumerate().filter(|(index, _)| !hidden.contains(index));
        let header = ["Case", "Suite", "Before ms", "After ms", "Speed-up", "Solver"];
        sections.push(style.table(header, ends.map(|(_, case)| case_row(case))));
        sections.extend(more(hidden.len(), "between the worst and the best"));
        let header =
            ["Model", "Suite", "Device", "Cases", "Before ms", "After ms", "Speed-up", "Geomean"];
        sections.push(style.table(header, models.iter().map(model_row)));
    }
    if *unpaired > 0 {
        let cases = count(*unpaired, "case");
        sections.push(format!("Left out: {cases} timed on one side only, or on unlike devices."));
    }
    if !statuses.is_empty() {
        sections.push(style.table(
            ["Case", "Suite", "Before", "After"],
            statuses.iter().take(SHOWN).map(status_row),
        ));
        sections.extend(more(statuses.len().saturating_sub(SHOWN), "with another status"));
    }
    sections.join("\n\n")
}

fn more(cases: usize, which: &str) -> Option<String> {
    (cases > 0).then(|| format!("and {} {which}, which --json lists", count(cases, "case")))
}

fn case_row(case: &CaseSpeedup) -> [String; 6] {
    let solver = match (&case.before_solver, &case.after_solver) {
        (Some(before), Some(after)) if before != after => format!("{before} -> {after}"),
        (_, after) => after.clone().unwrap_or_default(),
    };
    let [before, after] = [case.before_ms, case.after_ms].map(|ms| format!("{ms:.4}"));
    [
        case.name.clone(),
        case.place.to_string(),
        before,
        after,
        format!("{:.2}x", case.speedup),
        solver,
    ]
}

fn model_row(model: &ModelSpeedup) -> [String; 8] {
    [
        model.model.clone().unwrap_or_default(),
        model.place.to_string(),
        model.device_model.clone(),
        model.cases.to_string(),
        format!("{:.3}", model.before_ms),
        format!("{:.3}", model.after_ms),
        format!("{:.2}x", model.speedup),
        format!("{:.2}x", model.geometric_mean),
    ]
}

fn status_row(change: &StatusChange) -> [String; 4] {
    let word = |status: Option<Status>| status.map_or("absent".to_owned(), |it| it.to_string());
    [change.name.clone(), change.place.to_string(), word(change.before), word(change.after)]
}
