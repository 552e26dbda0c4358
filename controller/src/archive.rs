//! Reads runs back from their journals, and freezes each once it has ended.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use gfxfarm_jobs::blob::{self, Digest};
use gfxfarm_jobs::id::RunId;
use gfxfarm_jobs::report::{Report, RunState};
use gfxfarm_jobs::suite::Listing;
use gfxfarm_jobs::wire::ShardSummary;
use serde::{Deserialize, Serialize};

use crate::error::{Error, Result};
use crate::policy::{Listings, Run, Time};
use crate::{App, now, off_thread};

/// How far back other builds' runs speak for a pool.
const RECENT: Duration = Duration::from_secs(14 * 24 * 3600);
const SWEEP: Duration = Duration::from_secs(30);

/// An ended run as it was judged then, whatever a later version would make of its journal.
#[derive(Serialize, Deserialize)]
pub struct Archive {
    /// A packed [`Report`].
    pub report: Digest,
    pub shards: Vec<ShardSummary>,
    pub news: Vec<String>,
}

impl App {
    pub async fn listing(&self, digest: Digest) -> Result<Arc<Listing>> {
        self.listings.get_or_insert_async(&digest, self.blobs.get_packed(digest)).await
    }

    pub async fn listings(&self, digests: HashSet<Digest>) -> Result<Listings> {
        let mut listings = Listings::new();
        for digest in digests {
            listings.insert(digest, self.listing(digest).await?);
        }
        Ok(listings)
    }

    /// Takes time in proportion to the run, but holds nothing else up.
    pub async fn replay(&self, id: &RunId) -> Result<Run> {
        self.store.run(id).await?;
        let (id, mut journal) = (id.clone(), self.store.journal(id).await?);
        let replay = move || {
            journal.try_fold(None, |run, entries| Ok::<_, Error>(Run::replay(&id, run, &entries?)))
        };
        off_thread(replay).await??.ok_or_else(|| Error::damaged("a run's journal has no beginning"))
    }

    pub async fn report(&self, id: &RunId) -> Result<Report> {
        match self.archive(id).await? {
            Some(archive) => self.blobs.get_packed(archive.report).await,
            None => Ok(self.judge(self.replay(id).await?).await?.2),
        }
    }

    pub async fn shards(&self, id: &RunId) -> Result<Vec<ShardSummary>> {
        let Some(archive) = self.archive(id).await? else {
            return Ok(self.replay(id).await?.shards());
        };
        let mut shards = archive.shards.clone();
        // A shard that was stopped by its run's end has a log all the same.
        for late in self.store.late_reports(id).await? {
            if let Some((shard, close)) = shards.get_mut(late.lease.number as usize).zip(late.close)
            {
                shard.log = shard.log.or(close.log);
            }
        }
        Ok(shards)
    }

    /// `None` while the run is open.
    pub async fn archive(&self, id: &RunId) -> Result<Option<Arc<Archive>>> {
        let digest = match self.store.run(id).await? {
            (summary, _) if summary.state == RunState::Running => return Ok(None),
            (_, Some(digest)) => digest,
            (_, None) => self.freeze(id).await?,
        };
        self.archives.get_or_insert_async(&digest, self.blobs.get_packed(digest)).await.map(Some)
    }

    /// So that the next run has this one's durations even if nobody asks for its report.
    pub async fn freeze_ended_runs(&self) {
        let mut endings = self.desk.endings();
        loop {
            for id in self.store.unarchived_runs().await.unwrap_or_default() {
                if let Err(error) = self.freeze(&id).await {
                    tracing::error!("cannot archive run {id}: {error}");
                }
            }
            if let Ok(Err(_closed)) = tokio::time::timeout(SWEEP, endings.changed()).await {
                return;
            }
        }
    }

    async fn freeze(&self, id: &RunId) -> Result<Digest> {
        let _one_at_a_time = self.freezing.lock().await;
        loop {
            if let (_, Some(digest)) = self.store.run(id).await? {
                return Ok(digest);
            }
            let (run, listings, report) = self.judge(self.replay(id).await?).await?;
            let (run, report) = self.freeze_overview(run, report).await?;
            let news = run.news().iter().map(|news| news.render(&listings)).collect();
            let archive = Archive {
                report: self.blobs.put_packed(report).await?,
                shards: run.shards(),
                news,
            };
            let archive = self.blobs.put_packed(archive).await?;
            let learn = move || {
                let packed =
                    run.histories().map(|(task, history)| Ok((task, blob::pack(&history)?)));
                packed.collect::<std::io::Result<_>>().map(|histories| (run, histories))
            };
            let (run, histories) = off_thread(learn).await?.map_err(Error::damaged)?;
            self.store.archive(&run, archive, histories, now()).await?;
        }
    }

    async fn freeze_overview(&self, run: Run, mut report: Report) -> Result<(Run, Report)> {
        let sum_up = move || (run.headline(), run.overview(&mut report), run, report);
        let (headline, overview, run, report) = off_thread(sum_up).await?;
        self.store.keep_overview(&headline, &overview).await?;
        Ok((run, report))
    }

    async fn judge(&self, run: Run) -> Result<(Run, Listings, Report)> {
        let listings = self.listings(run.listings().collect()).await?;
        let since = Time(run.submitted.0.saturating_sub(RECENT.as_millis() as u64));
        let precedents = self.store.pool_records(since).await?;
        off_thread(move || {
            let report = run.report(&listings, &precedents, now());
            (run, listings, report)
        })
        .await
    }
}
