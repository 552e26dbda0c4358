//! Reads runs for the pages without ever going through all of one: an open run from the desk, an
//! ended one from what was frozen with it.

use std::cmp::Reverse;
use std::sync::Arc;

use gfxfarm_jobs::id::RunId;
use gfxfarm_jobs::report::{CaseReport, RunState};
use gfxfarm_jobs::wire::{RunSummary, ShardSummary, WorkStatus};

use crate::error::{Error, Result};
use crate::policy::{Overview, Run, Time, Whereabouts};
use crate::store::RunEntry;
use crate::{App, off_thread};

impl App {
    /// Brings the open ones among stored runs up to date.
    pub(super) async fn entries(&self, mut stored: Vec<RunEntry>) -> Result<Vec<RunEntry>> {
        let look = self.desk.call(|farm, _| {
            for entry in &mut stored {
                if let Some(run) = farm.open_run(&entry.summary.run) {
                    (entry.summary, entry.headline) = (run.summary(), run.headline());
                }
            }
            stored
        });
        look.await
    }

    /// With the state of its suites, if the run is open.
    pub(super) async fn overview(&self, id: &RunId) -> Result<(Overview, Vec<WorkStatus>)> {
        if let Some(wanted) = self.if_open(id, |run, _| run.listings_with_trouble()).await? {
            let (id, listings) = (id.clone(), self.listings(wanted).await?);
            let look = self.desk.call(move |farm, now| {
                let run = farm.open_run(&id)?;
                Some((run.overview(&mut run.sampled_report(&listings, now)), farm.work(run, now)))
            });
            if let Some(open) = look.await? {
                return Ok(open);
            }
        }
        self.archive(id).await?;
        let overview = self.store.overview(id).await?;
        Ok((overview.ok_or_else(|| Error::damaged("the run has no overview"))?, Vec::new()))
    }

    pub(super) async fn current_shards(&self, id: &RunId) -> Result<Vec<ShardSummary>> {
        match self.if_open(id, |run, _| run.shards()).await? {
            Some(shards) => Ok(shards),
            None => self.shards(id).await,
        }
    }

    /// The cases of that name, the worst first. Given its origin, one that an ended run's page
    /// links to is found without the journal.
    pub(super) async fn cases_named(
        &self,
        run: &RunSummary,
        name: &str,
        origin: Option<&str>,
    ) -> Result<Vec<CaseReport>> {
        let mut cases = Vec::new();
        if run.state != RunState::Running && origin.is_some() {
            let causes = self.overview(&run.run).await?.0.causes.into_iter();
            cases.extend(causes.flat_map(|cause| cause.examples).filter(|case| case.name == name));
        }
        if !cases.iter().any(|case| origin == Some(&case.origin())) {
            cases = self.search(&run.run, name.to_owned()).await?;
        }
        cases.sort_by_key(|case| Reverse(case.status));
        Ok(cases)
    }

    async fn search(&self, id: &RunId, name: String) -> Result<Vec<CaseReport>> {
        let find = async {
            let wanted = match self.if_open(id, |run, _| run.listings().collect()).await? {
                Some(wanted) => wanted,
                None => self.scorecard(id).await?.listings().collect(),
            };
            let listings = self.listings(wanted).await?;
            off_thread(move || Arc::new(Whereabouts::of(name, &listings))).await
        };
        // An ended run is replayed meanwhile.
        let (places, ()) = tokio::try_join!(find, self.look_at(id, |_| ()))?;
        self.look_at(id, move |run| run.cases_at(&places)).await
    }

    async fn look_at<T: Send + 'static>(
        &self,
        id: &RunId,
        look: impl Fn(&Run) -> T + Clone + Send + 'static,
    ) -> Result<T> {
        let at_the_desk = look.clone();
        if let Some(seen) = self.if_open(id, move |run, _| at_the_desk(run)).await? {
            return Ok(seen);
        }
        let replay = async { self.replay(id).await.map(Arc::new) };
        let run = self.ended_runs.get_or_insert_async(id, replay).await?;
        Ok(look(&run))
    }

    async fn if_open<T: Send + 'static>(
        &self,
        id: &RunId,
        look: impl FnOnce(&Run, Time) -> T + Send + 'static,
    ) -> Result<Option<T>> {
        let id = id.clone();
        self.desk.call(move |farm, now| farm.open_run(&id).map(|run| look(run, now))).await
    }
}
