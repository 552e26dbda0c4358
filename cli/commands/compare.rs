//! `gfxfarm compare`: speed-ups between two runs, or two variants.

use gfxfarm_jobs::id::RunId;
use gfxfarm_jobs::report::Status;
use gfxfarm_jobs::text::count;
use gfxfarm_jobs::wire::{CaseSpeedup, CompareQuery, Comparison, ModelSpeedup, StatusChange};

use crate::exit::{Exit, Result};
use crate::farm::{Connection, Farm};
use crate::output::{JsonFlag, table};

/// At each end of the cases, and of the changes of status.
const SHOWN: usize = 15;

#[derive(clap::Args)]
pub struct Compare {
    before: RunId,
    /// [default with --variants: the same run]
    #[arg(required_unless_present = "variants")]
    after: Option<RunId>,
    /// Compare one variant of the suites with another
    #[arg(long, num_args = 2, value_names = ["BEFORE", "AFTER"], action = clap::ArgAction::Set)]
    variants: Vec<String>,
    #[command(flatten)]
    json: JsonFlag,
    #[command(flatten)]
    connection: Connection,
}

impl Compare {
    pub async fn run(self) -> Result {
        let query = CompareQuery {
            after: self.after.unwrap_or_else(|| self.before.clone()),
            before: self.before,
            before_variant: self.variants.first().cloned(),
            after_variant: self.variants.last().cloned(),
        };
        let ask = async |farm: &Farm| {
            farm.require_ended(&query.before).await?;
            farm.require_ended(&query.after).await?;
            farm.client.compare(&query).await
        };
        let comparison = self.connection.with(ask).await?;
        self.json.answer(&comparison, text(&comparison))?;
        Ok(Exit::Success)
    }
}

fn text(Comparison { models, cases, unpaired, statuses }: &Comparison) -> String {
    let mut sections = Vec::new();
    if cases.is_empty() {
        sections.push("No case was timed on both sides on the same kind of device.".to_owned());
    } else {
        let hidden = SHOWN..cases.len().saturating_sub(SHOWN);
        let ends = cases.iter().enumerate().filter(|(index, _)| !hidden.contains(index));
        let header = ["CASE", "SUITE", "BEFORE MS", "AFTER MS", "SPEED-UP", "SOLVER"];
        sections.push(table(header, ends.map(|(_, case)| case_row(case))));
        sections.extend(more(hidden.len(), "between the worst and the best"));
        let header =
            ["MODEL", "SUITE", "DEVICE", "CASES", "BEFORE MS", "AFTER MS", "SPEED-UP", "GEOMEAN"];
        sections.push(table(header, models.iter().map(model_row)));
    }
    if *unpaired > 0 {
        let cases = count(*unpaired, "case");
        sections.push(format!("Left out: {cases} timed on one side only, or on unlike devices."));
    }
    if !statuses.is_empty() {
        sections.push(table(
            ["CASE", "SUITE", "BEFORE", "AFTER"],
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
