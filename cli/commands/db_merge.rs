//! `gfxfarm db merge`: new MIOpen databases from tuned rows.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use gfxfarm_jobs::id::RunId;
use gfxfarm_jobs::job::{Job, Suite};
use gfxfarm_jobs::miopen::db::{self, Change, MergedDatabase, NewRows, Tuned};
use gfxfarm_jobs::report::Status;
use gfxfarm_jobs::target::Pool;
use gfxfarm_jobs::text::count;

use crate::exit::{Exit, Failure, Result};
use crate::farm::{Connection, Farm};
use crate::output::{JsonFlag, note, one_line};
use crate::run_name::RunName;

const MAX_EXAMPLES: usize = 5;

#[derive(clap::Args)]
pub struct Merge {
    /// A run with `tune: true`, or the path of a user's own .ufdb.txt and .udb.txt files
    #[arg(long, value_name = "RUN|PATH")]
    from: String,
    /// The databases to start from, whose other rows stay
    #[arg(long, value_name = "DIR")]
    onto: Option<PathBuf>,
    /// Where the pairs go; nothing is overwritten
    #[arg(long, value_name = "DIR")]
    out: PathBuf,
    /// Go on although some of the run's keys have no row
    #[arg(long)]
    allow_missing: bool,
    #[command(flatten)]
    json: JsonFlag,
    #[command(flatten)]
    connection: Connection,
}

impl Merge {
    pub async fn run(self) -> Result {
        let rows = match self.from.parse::<RunName>() {
            Ok(run) if !Path::new(&self.from).exists() => {
                self.connection.with(async |farm| self.rows_of(farm, &run).await).await?
            }
            _ => NewRows::read(Path::new(&self.from))?,
        };
        let merged = db::merge(rows, self.onto.as_deref(), &self.out)?;
        let text = Vec::from_iter(merged.iter().flat_map(|it| describe(it, self.onto.is_some())));
        self.json.answer(&merged, text.join("\n"))?;
        Ok(Exit::Success)
    }

    async fn rows_of(&self, farm: &Farm, run: &RunName) -> Result<Vec<NewRows>> {
        let run = run.find(farm).await?;
        if farm.client.status(&run).await?.summary.verdict.is_none() {
            return Err(Failure::input(format_args!("run {run} is still open")));
        }
        let (mut pools, mut missing) = (BTreeMap::new(), Vec::new());
        for case in farm.client.cases(&run, None).await?.iter()? {
            let case = case?;
            let place = case.origin();
            let has_passed = matches!(case.status, Some(Status::Passed | Status::Flaky));
            let tuned = Tuned::of_measurements(&case.measurements).filter(|_| has_passed);
            let Some((tuned, pool)) = tuned.zip(case.pool.as_deref().and_then(Pool::parse)) else {
                // A case that its list skips could never have had a row.
                let is_listed = case.status != Some(Status::Skipped) || !case.attempts.is_empty();
                missing
                    .extend((is_listed && !has_passed).then_some((case.suite, place, case.name)));
                continue;
            };
            let rows = pools
                .entry((pool, case.variant))
                .or_insert_with_key(|origin| NewRows::measured_on(origin.clone()));
            let refuse = |why| Failure::input(format_args!("{} ({place}): {why}", case.name));
            rows.add(&tuned).map_err(refuse)?;
        }
        if pools.is_empty() {
            return Err(Failure::input(format_args!(
                "no case of run {run} has passed with `tune: true`"
            )));
        }
        let suites = tuning_suites(farm, &run).await?;
        missing.retain(|(suite, ..)| suites.contains(suite));
        if let Some((_, place, name)) = missing.first() {
            let (keys, name) = (count(missing.len(), "key"), one_line(name, 200));
            let gap = format!("run {run} has no row for {keys}, the first being {name} ({place})");
            if !self.allow_missing {
                return Err(Failure::input(format_args!(
                    "{gap}; `retry` it, or give --allow-missing"
                )));
            }
            note(gap);
        }
        Ok(pools.into_values().collect())
    }
}

async fn tuning_suites(farm: &Farm, run: &RunId) -> Result<BTreeSet<String>> {
    let Some(shard) = farm.client.shards(run).await?.pop() else { return Ok(BTreeSet::new()) };
    let job = Job::parse(&farm.client.job(shard.job).await?).map_err(Failure::operating)?;
    let tunes = |suite: &Suite| suite.kinds().any(|kind| kind.is_tuning());
    let tuning = job.every_suite().filter(|(_, suite)| suite.as_ref().is_ok_and(tunes));
    Ok(tuning.map(|(outline, _)| outline.name.clone()).collect())
}

fn describe(merged: &MergedDatabase, has_onto: bool) -> Vec<String> {
    let MergedDatabase { name, pool, directory, onto, added, left, perf_rows, replaced } = merged;
    let pool = pool.as_ref().map(|pool| format!(" for {pool}")).unwrap_or_default();
    let mut lines = vec![format!(
        "{}{pool}: {added} added, {} replaced, {left} left; {}",
        directory.join(name).display(),
        replaced.len(),
        count(*perf_rows, "perf row")
    )];
    if has_onto && onto.is_none() {
        lines.push("  --onto has no database for this card".to_owned());
    }
    if *perf_rows == 0 {
        lines.push(
            "  no solver was tuned, so `db check` will find the perf database empty".to_owned(),
        );
    }
    let logs = Vec::from_iter(replaced.iter().filter_map(|it| it.speedup).map(f64::ln));
    if !logs.is_empty() {
        let mean = (logs.iter().sum::<f64>() / logs.len() as f64).exp();
        lines.push(format!("  the replaced are {mean:.2} times as fast, by their geometric mean"));
    }
    let changes = Vec::from_iter(replaced.iter().filter(|it| it.old_solver != it.new_solver));
    if !changes.is_empty() {
        lines.push(format!("  {}, which --json lists:", count(changes.len(), "new winner")));
    }
    lines.extend(changes.into_iter().take(MAX_EXAMPLES).map(
        |Change { key, old_solver, new_solver, speedup }| {
            let [old, new] = [old_solver, new_solver].map(|it| it.as_deref().unwrap_or("none"));
            let speedup = speedup.map(|it| format!(", {it:.2} times as fast")).unwrap_or_default();
            format!("    {key}: {old} → {new}{speedup}")
        },
    ));
    lines
}
