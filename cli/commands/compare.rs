//! `gfxfarm compare`: speed-ups between two runs, or two variants.

use gfxfarm_jobs::wire::CompareQuery;

use crate::exit::{Exit, Result};
use crate::farm::{Connection, Farm};
use crate::report::{AnswerFlags, comparison};
use crate::run_name::RunName;

#[derive(clap::Args)]
pub struct Compare {
    before: RunName,
    /// [default with --variants: the same run]
    #[arg(required_unless_present = "variants")]
    after: Option<RunName>,
    /// Compare one variant of the suites with another
    #[arg(long, num_args = 2, value_names = ["BEFORE", "AFTER"], action = clap::ArgAction::Set)]
    variants: Vec<String>,
    #[command(flatten)]
    answer: AnswerFlags,
    #[command(flatten)]
    connection: Connection,
}

impl Compare {
    pub async fn run(self) -> Result {
        let answer = self.answer.open()?;
        let ask = async |farm: &Farm| {
            let query = CompareQuery {
                before: self.before.find(farm).await?,
                after: self.after.as_ref().unwrap_or(&self.before).find(farm).await?,
                before_variant: self.variants.first().cloned(),
                after_variant: self.variants.last().cloned(),
            };
            let mut sides = Vec::new();
            for (run, variant) in
                [(&query.before, &query.before_variant), (&query.after, &query.after_variant)]
            {
                let summary = farm.require_ended(run).await?;
                let variant =
                    variant.as_ref().map(|it| format!(", variant {it}")).unwrap_or_default();
                sides.push(format!("{} (run {run}{variant})", summary.tags.title(&summary.job)));
            }
            Ok((sides, farm.client.compare(&query).await?))
        };
        let (sides, found) = self.connection.with(ask).await?;
        answer.write(&found, comparison::text(&found), || comparison::markdown(&sides, &found))?;
        Ok(Exit::Success)
    }
}
