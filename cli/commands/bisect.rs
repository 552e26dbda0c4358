//! `gfxfarm bisect`: which published build began a failure or a slowdown.

use std::time::Duration;

use gfxfarm_jobs::id::RunId;
use gfxfarm_jobs::report::{CaseReport, RunState, Status};
use gfxfarm_jobs::wire::{Bisection, BisectionStep, Change, GateRequest, NewBisection, Place};

use crate::exit::{Exit, Failure, Result};
use crate::farm::{Farm, Service};
use crate::lookup::CaseFilter;
use crate::output::{JsonFlag, note, one_line, quoted};
use crate::report::bisection::describe;
use crate::run_name::RunName;
use crate::{interrupt, watch};

const POLL_EVERY: Duration = Duration::from_millis(250);

#[derive(clap::Args)]
pub struct Bisect {
    run: RunName,
    /// A case that failed or became slower. Without one, the run's bisections are listed
    case: Option<String>,
    /// The most of its device's time that it may take
    #[arg(long, value_name = "TIME", default_value = "12h", value_parser = humantime::parse_duration)]
    budget: Duration,
    /// Start it, and do not follow it
    #[arg(long, requires = "case")]
    no_wait: bool,
    /// End the run's open bisections, or that of one case
    #[arg(long, conflicts_with = "no_wait")]
    cancel: bool,
    #[command(flatten)]
    filter: CaseFilter,
    #[command(flatten)]
    json: JsonFlag,
    #[command(flatten)]
    service: Service,
}

impl Bisect {
    pub async fn run(self) -> Result {
        let (farm, stop) = (self.service.connect()?, interrupt::token()?);
        farm.client.require_lines("bisecting").await?;
        let run = self.run.find(&farm).await?;
        farm.require_ended(&run).await?;
        let Some(case) = self.case.clone().filter(|_| !self.cancel) else {
            return self.list(&farm, &run).await;
        };
        let place = self.place_of(&farm, &run, &case).await?;
        let new = NewBisection { place, case, budget_seconds: self.budget.as_secs() };
        let mut bisection = farm.client.bisect(&run, &new).await?;
        if !self.no_wait {
            let followed = stop.run_until_cancelled(follow(&farm, &mut bisection)).await;
            if followed.transpose()?.is_none() {
                let again = format!("gfxfarm bisect {run} {}", quoted(&new.case));
                note(format_args!("It goes on; `{again}` follows it, and with --cancel ends it"));
            }
        }
        self.json.answer(&bisection, describe(&bisection).join("\n"))?;
        Ok(if self.no_wait || bisection.culprit().is_some() {
            Exit::Success
        } else {
            Exit::Inconclusive
        })
    }

    async fn list(&self, farm: &Farm, run: &RunId) -> Result {
        let mut all = farm.client.bisections(run).await?;
        all.retain(|it| self.case.as_ref().is_none_or(|case| *case == it.case));
        if self.cancel {
            all.retain(|it| it.state == RunState::Running && self.filter.admits_place(&it.place));
            if all.is_empty() {
                return Err(Failure::input(format_args!("run {run} has no such open bisection")));
            }
            for bisection in &mut all {
                *bisection = farm.client.cancel_bisection(&bisection.id).await?;
            }
        }
        let text = all.iter().flat_map(describe).reduce(|text, line| format!("{text}\n{line}"));
        self.json.answer(&all, text.unwrap_or_else(|| format!("Run {run} has no bisection.")))?;
        Ok(Exit::Success)
    }

    /// Where the case did worst, or if it passed everywhere, where it looked slower.
    async fn place_of(&self, farm: &Farm, run: &RunId, name: &str) -> Result<Place> {
        let cases = self.filter.find(farm, run, name).await?;
        let mut case = &cases[0];
        if cases.iter().any(|other| other.origin() != case.origin()) {
            if case.status < Some(Status::Flaky) {
                let decision = farm.client.gate_dry_run(run, &GateRequest::default()).await?;
                let changes =
                    [Change::Slower, Change::Unmeasured].map(|it| decision.changes.get(&it));
                let slower = Vec::from_iter(changes.into_iter().flatten().flat_map(|it| &it.cases));
                let is_slower = |case: &&CaseReport| {
                    slower.iter().any(|it| it.name == name && it.place.to_string() == case.origin())
                };
                case = cases.iter().find(is_slower).unwrap_or(case);
            }
            note(format_args!(
                "Bisecting in {}; --suite, --variant and --target choose",
                case.origin()
            ));
        }
        let shards = farm.client.shards(run).await?;
        let mut pools = shards.into_iter().filter_map(|shard| shard.pool);
        let CaseReport { suite, variant, target, pool, .. } = case.clone();
        Ok(Place { suite, variant, target, pool: pools.find(|it| Some(it.to_string()) == pool) })
    }
}

/// Prints each step as it ends.
async fn follow(farm: &Farm, bisection: &mut Bisection) -> Result<()> {
    let mut shown = 0;
    loop {
        while let Some(BisectionStep { version, finding: Some(finding), run }) =
            bisection.steps.get(shown)
        {
            note(one_line(&format!("{version}: {finding} (run {run})"), 400));
            shown += 1;
        }
        if bisection.state != RunState::Running {
            return Ok(());
        }
        tokio::time::sleep(POLL_EVERY).await;
        let id = bisection.id.clone();
        *bisection =
            watch::through_outage(|text| note(text), || farm.client.bisection(&id)).await?;
    }
}
