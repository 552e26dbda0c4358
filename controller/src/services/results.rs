//! Reads a run's results: an open one's from the writer, an ended one's from what was frozen.

use std::sync::Arc;

use bytes::Bytes;
use gfxfarm_jobs::blob::Digest;
use gfxfarm_jobs::id::RunId;
use gfxfarm_jobs::report::RunState;
use gfxfarm_jobs::wire::{ShardSummary, WorkStatus};
use quick_cache::sync::Cache;
use tokio::sync::Mutex;

use super::freezer::{Freezer, Judgement};
use super::journals::Journals;
use super::listings::ListingCache;
use super::packing::{Archive, Packer};
use crate::error::{Error, Result};
use crate::policy::dispatch::work_status;
use crate::policy::farm::Farm;
use crate::policy::model::Time;
use crate::policy::results::{Contents, Judged, Listings, Results, Scorecard, notable_cases};
use crate::policy::run::Run;
use crate::store::{Blobs, Part, RunEntry, Store};
use crate::system::off_thread;
use crate::views::{Headline, Overview};
use crate::writer::WriterHandle;

const CACHED_ARCHIVES: usize = 8;
/// An open run is looked at while everything else waits, so only this many of its cases are.
const SAMPLED_CASES: usize = 5000;

#[derive(Clone)]
pub struct RunResults {
    store: Store,
    blobs: Blobs,
    writer: WriterHandle,
    listings: ListingCache,
    journals: Journals,
    freezer: Freezer,
    archives: Arc<Cache<Digest, Arc<Archive>>>,
    /// Each replay of an open run holds a second copy of it.
    one_replay_at_a_time: Arc<Mutex<()>>,
}

impl RunResults {
    pub fn new(
        store: &Store,
        blobs: &Blobs,
        writer: &WriterHandle,
        listings: &ListingCache,
        journals: &Journals,
        freezer: &Freezer,
    ) -> RunResults {
        RunResults {
            store: store.clone(),
            blobs: blobs.clone(),
            writer: writer.clone(),
            listings: listings.clone(),
            journals: journals.clone(),
            freezer: freezer.clone(),
            archives: Arc::new(Cache::new(CACHED_ARCHIVES)),
            one_replay_at_a_time: Arc::default(),
        }
    }

    /// `None` if the run has ended, which is found out without waiting for the writer.
    pub async fn if_open<T: Send + 'static>(
        &self,
        id: &RunId,
        look: impl FnOnce(&Run, &Farm, Time) -> T + Send + 'static,
    ) -> Result<Option<T>> {
        if self.store.run(id).await?.is_open {
            self.writer.read_run(id, look).await
        } else {
            Ok(None)
        }
    }

    /// As [`RunResults::if_open`], for what needs all of a run's cases and so cannot be quick.
    pub async fn pack_if_open<T: Send + 'static>(
        &self,
        id: &RunId,
        pack: impl FnOnce(Packer, Listings) -> Result<T> + Send + 'static,
    ) -> Result<Option<T>> {
        if !self.store.run(id).await?.is_open {
            return Ok(None);
        }
        let _guard = self.one_replay_at_a_time.lock().await;
        if !self.store.run(id).await?.is_open {
            return Ok(None);
        }
        let run =
            self.store.damage().check(id.as_str(), Part::Report, self.journals.replay(id).await)?;
        let Judgement { run, outline, listings } = self.freezer.judge(run).await?;
        let packed = off_thread(move || {
            pack(Packer::new(run.judged(), &outline, &listings), listings.clone())
        });
        packed.await?.map(Some)
    }

    /// For a run that has ended.
    pub async fn archive(&self, id: &RunId) -> Result<Arc<Archive>> {
        let stored = self.freezer.ended(id, |stored| stored.archive.is_some()).await?;
        let archive = async {
            let digest = stored.archive.ok_or_else(|| Error::damaged("it is missing"))?;
            self.archives.get_or_insert_async(&digest, self.blobs.get_packed(digest)).await
        };
        self.check(id, Part::Report, archive.await)
    }

    /// A packed report, which may be too large to unpack in memory.
    pub async fn packed_report(&self, id: &RunId) -> Result<Bytes> {
        if let Some(open) = self.pack_if_open(id, |packer, _| packer.report()).await? {
            return Ok(open.into());
        }
        let digest = self.archive(id).await?.report;
        self.check(id, Part::Report, self.blobs.get(digest).await)
    }

    pub async fn shards(&self, id: &RunId) -> Result<Vec<ShardSummary>> {
        if let Some(outline) = self.if_open(id, |run, _, now| run.outline(&[], now)).await? {
            return Ok(outline.shards.into_iter().map(|shard| shard.summary).collect());
        }
        let mut shards = self.archive(id).await?.shards.clone();
        // A shard that was stopped by its run's end has a log all the same.
        for late in self.store.late_reports(id).await? {
            if let Some((shard, close)) = shards.get_mut(late.lease.number as usize).zip(late.close)
            {
                shard.log = shard.log.or(close.log);
            }
        }
        Ok(shards)
    }

    /// With the state of its tasks, if the run is open.
    pub async fn overview(&self, id: &RunId) -> Result<(Overview, Vec<WorkStatus>)> {
        let look = |run: &Run, farm: &Farm, now| {
            let outline = run.outline(&[], now);
            let listed = outline.tasks.iter().filter(|task| task.listed() > 0).count();
            let share = SAMPLED_CASES.div_ceil(listed.max(1));
            let sample = Vec::from_iter(notable_cases(run, &outline, share));
            (outline, sample, work_status(run, farm.fleet(), now))
        };
        let Some((outline, sample, work)) = self.if_open(id, look).await? else {
            self.freezer.ended(id, |stored| stored.archive.is_some()).await?;
            return Ok((self.store.overview(id).await?, Vec::new()));
        };
        let named = sample.iter().filter(|(_, case, _)| case.is_some());
        let wanted =
            named.filter_map(|(task, ..)| Some(outline.tasks[*task].listing.as_ref()?.digest));
        let listings = self.listings.get_all(wanted.collect()).await?;
        off_thread(move || {
            let contents = Contents::of(&outline);
            (Overview::of(&outline, || contents.reports(sample.iter().cloned(), &listings)), work)
        })
        .await
    }

    /// Brings the open ones among stored runs up to date.
    pub async fn refresh(&self, mut stored: Vec<RunEntry>) -> Result<Vec<RunEntry>> {
        if stored.iter().all(|run| run.summary.state != RunState::Running) {
            return Ok(stored);
        }
        let look = self.writer.call(|farm, now| {
            for entry in &mut stored {
                if let Some(outline) =
                    farm.read_run(&entry.summary.run, |run| run.outline(&[], now))
                {
                    entry.headline = Headline::of(&outline);
                    entry.summary = outline.summary;
                }
            }
            stored
        });
        look.await
    }

    /// For a run that has ended.
    pub async fn scorecard(&self, id: &RunId) -> Result<Scorecard> {
        self.freezer.ended(id, |stored| stored.is_scored).await?;
        self.store.scorecard(id).await
    }

    pub async fn scores(&self, id: &RunId) -> Result<Results> {
        let card = self.scorecard(id).await?;
        let listings = self.listings.get_all(card.listings().collect()).await;
        let listings = self.check(id, Part::Scores, listings)?;
        Ok(Results { scores: self.store.scores(&card).await?, card, listings })
    }

    /// For a read of the run's own blobs, where one that is missing is damage too.
    pub fn check<T>(&self, id: &RunId, part: Part, read: Result<T>) -> Result<T> {
        let read =
            read.map_err(|error| if error.is_refusal() { Error::damaged(error) } else { error });
        self.store.damage().check(id.as_str(), part, read)
    }
}
