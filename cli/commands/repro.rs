//! `gfxfarm repro`: a shell script that runs a case with the command and environment that it had.

use gfxfarm_jobs::report::causes::telling_attempt;
use gfxfarm_jobs::report::repro;

use crate::exit::{Exit, Failure, Result};
use crate::farm::{Connection, Farm};
use crate::lookup::{AttemptLog, CaseFilter};
use crate::output::{note, say};
use crate::run_name::RunName;

#[derive(clap::Args)]
pub struct Repro {
    run: RunName,
    case: String,
    /// Keep the other cases of its process, for a failure that depends on order
    #[arg(long)]
    whole_shard: bool,
    #[command(flatten)]
    filter: CaseFilter,
    #[command(flatten)]
    connection: Connection,
}

impl Repro {
    pub async fn run(self) -> Result {
        say(self.connection.with(async |farm| self.script(farm).await).await?)?;
        Ok(Exit::Success)
    }

    async fn script(&self, farm: &Farm) -> Result<String> {
        let run = &self.run.find(farm).await?;
        let cases = self.filter.find(farm, run, &self.case).await?;
        let case = &cases[0];
        if cases.len() > 1 {
            note(format_args!("Showing {}; --suite, --variant and --target choose", case.origin()));
        }
        let unknown = || Failure::input(format_args!("no command is on record for {}", case.name));
        let attempt = telling_attempt(case).or(case.attempts.last()).ok_or_else(unknown)?;
        let shards = farm.client.shards(run).await?;
        let found = AttemptLog::of(farm, case, attempt, &shards).await?;
        let AttemptLog { shard, log } =
            found.filter(|found| !found.log.processes.is_empty()).ok_or_else(unknown)?;
        let source = farm.client.job(shard.job).await?;
        let whole_shard = self.whole_shard;
        let repro =
            repro::Repro { run, case, attempt, shard, log: &log, source: &source, whole_shard };
        repro.script().map_err(Failure::operating)
    }
}
