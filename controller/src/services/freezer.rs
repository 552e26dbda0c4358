//! Freezes each run once it has ended. From then on it is read, and never judged again.

use std::sync::Arc;
use std::time::Duration;

use gfxfarm_jobs::blob::Digest;
use gfxfarm_jobs::id::RunId;
use tokio::sync::Mutex;

use super::journals::{Journals, Replayed, no_end};
use super::listings::ListingCache;
use super::packing::{Archive, Packer};
use crate::error::{Cause, Error, Result};
use crate::policy::model::{Refused, Time};
use crate::policy::results::{Listings, RunOutline, render_news};
use crate::store::{Blobs, FrozenReport, FrozenRun, Lessons, NamePages, Part, Store, StoredRun};
use crate::system::{now, off_thread, release_freed_memory};
use crate::views::{Headline, Overview, RunUsage};
use crate::writer::WriterHandle;

/// How far back other builds' runs say something about a pool.
const RECENT: Duration = Duration::from_secs(14 * 24 * 3600);
const CASES_IN_LARGE_RUN: u64 = 100_000;
const SWEEP: Duration = Duration::from_secs(30);

#[derive(Clone)]
pub struct Freezer {
    store: Store,
    blobs: Blobs,
    writer: WriterHandle,
    listings: ListingCache,
    journals: Journals,
    /// A large run takes hundreds of megabytes while it is frozen.
    one_at_a_time: Arc<Mutex<()>>,
}

/// A run that is judged, with all that its cases' names need.
pub struct Judgement {
    pub run: Replayed,
    pub outline: RunOutline,
    pub listings: Listings,
}

/// A report whose blobs are not yet stored.
struct PackedReport {
    report: Vec<u8>,
    archive: Archive,
    headline: Headline,
    overview: Overview,
}

impl Freezer {
    pub fn new(
        store: &Store,
        blobs: &Blobs,
        writer: &WriterHandle,
        listings: &ListingCache,
        journals: &Journals,
    ) -> Freezer {
        Freezer {
            store: store.clone(),
            blobs: blobs.clone(),
            writer: writer.clone(),
            listings: listings.clone(),
            journals: journals.clone(),
            one_at_a_time: Arc::default(),
        }
    }

    /// Freezes the run if that is what it takes for it to be `enough`.
    pub async fn ended(&self, id: &RunId, enough: fn(&StoredRun) -> bool) -> Result<StoredRun> {
        let stored = self.store.run(id).await?;
        if stored.is_open {
            return Err(Refused::Conflict(format!("run {id} is still running")).into());
        }
        if enough(&stored) { Ok(stored) } else { self.freeze(id).await }
    }

    /// Until the writer stops. The next run needs this one's durations even if nobody asks for its
    /// report, and the first release's runs get their turn when there is nothing newer.
    pub async fn run(&self) {
        let mut endings = self.writer.endings();
        loop {
            let unfrozen = self.store.unfrozen_runs().await.unwrap_or_default();
            for id in self.writer.ended().into_iter().chain(unfrozen.into_iter().map(|(id, _)| id))
            {
                self.freeze_unless_damaged(&id).await;
                while let Some(newer) = self.writer.ended().first() {
                    self.freeze_unless_damaged(newer).await;
                }
            }
            if let Ok(Err(_closed)) = tokio::time::timeout(SWEEP, endings.changed()).await {
                return;
            }
        }
    }

    /// For whatever reads many runs' scores. One damaged run does not hide the others.
    pub async fn score_ended_runs(&self) -> Result<()> {
        for (id, _) in self.store.unfrozen_runs().await?.iter().filter(|(_, is_scored)| !is_scored)
        {
            self.freeze_unless_damaged(id).await;
        }
        Ok(())
    }

    /// Reads what judging a run needs from the store.
    pub async fn judge(&self, run: Replayed) -> Result<Judgement> {
        let submitted = match &run {
            Replayed::Current(run) => run.submitted(),
            Replayed::Other(_) => now(),
        };
        let since = Time(submitted.0.saturating_sub(RECENT.as_millis() as u64));
        let precedents = self.store.pool_records(since).await?;
        let (outline, run) =
            off_thread(move || (run.judged().outline(&precedents, now()), run)).await?;
        let listings = self.listings.get_all(outline.listings().collect()).await?;
        Ok(Judgement { run, outline, listings })
    }

    /// A damaged run is tried again only when someone asks for it.
    async fn freeze_unless_damaged(&self, id: &RunId) {
        if self.store.damage().has(id.as_str(), Part::Journal) {
            drop(self.writer.take_ended(id));
        } else if let Err(error) = self.freeze(id).await
            && error.damage().is_none()
        {
            tracing::error!("cannot freeze run {id}: {error}");
        }
    }

    /// On a task of its own, so that the work is not lost with a request that gives up.
    async fn freeze(&self, id: &RunId) -> Result<StoredRun> {
        let (freezer, id) = (self.clone(), id.clone());
        let frozen = tokio::spawn(async move {
            let _guard = freezer.one_at_a_time.lock().await;
            freezer.store.damage().check(
                id.as_str(),
                Part::Journal,
                freezer.freeze_or_set_aside(&id).await,
            )
        });
        frozen.await.map_err(|_| Cause::Stopped)?
    }

    async fn freeze_or_set_aside(&self, id: &RunId) -> Result<StoredRun> {
        let mut in_memory = self.writer.take_ended(id).map(|run| Replayed::Current(Box::new(run)));
        loop {
            let stored = self.store.run(id).await?;
            if stored.is_frozen {
                return off_thread(move || drop(in_memory)).await.map(|()| stored);
            }
            let may_set_aside =
                stored.archive.is_none() && !stored.is_scored && stored.set_aside.is_none();
            let Err(error) = self.freeze_once(id, stored, in_memory.take()).await else { continue };
            match error.damage() {
                Some(why) if may_set_aside => self.store.set_aside(id, why, now()).await?,
                // A blob may be missing only because --blobs is wrong, so the run is left as it is.
                None if error.is_refusal() => return Err(Error::damaged(error)),
                _ => return Err(error),
            }
        }
    }

    async fn freeze_once(
        &self,
        id: &RunId,
        mut stored: StoredRun,
        in_memory: Option<Replayed>,
    ) -> Result<()> {
        let was_set_aside = stored.set_aside.is_some();
        let run = match (stored.set_aside.take(), in_memory) {
            (Some(set_aside), _) => Replayed::Other(Box::new(set_aside)),
            (None, Some(run)) => run,
            (None, None) => self.journals.replay(id).await?,
        };
        if matches!(&run, Replayed::Current(run) if run.ending().is_none()) {
            return Err(no_end());
        }
        let judgement = self.judge(run).await?;
        let mut unindexed = Vec::new();
        for &digest in judgement.listings.keys() {
            if !self.store.has_name_pages(digest).await? {
                unindexed.push(digest);
            }
        }
        let pack_and_drop = move || {
            let (packed, cases) =
                (pack(&judgement, &stored, &unindexed), judgement.outline.summary.counts.total);
            drop(judgement);
            if cases >= CASES_IN_LARGE_RUN {
                release_freed_memory();
            }
            packed
        };
        let (mut frozen, report) = off_thread(pack_and_drop).await??;
        frozen.was_set_aside = was_set_aside;
        if let Some(PackedReport { report, archive, headline, overview }) = report {
            self.blobs.put(report).await?;
            let archive = self.blobs.put_packed(archive).await?;
            frozen.report = Some(FrozenReport { archive, headline, overview });
        }
        self.store.freeze(frozen, now()).await
    }
}

/// Packs what is not stored yet. Someone is usually waiting for it, so it takes two threads.
fn pack(
    judgement: &Judgement,
    stored: &StoredRun,
    unindexed: &[Digest],
) -> Result<(FrozenRun, Option<PackedReport>)> {
    let Judgement { run, outline, listings } = judgement;
    let packer = Packer::new(run.judged(), outline, listings);
    let (cases, report, others) = std::thread::scope(|scope| {
        let others = scope.spawn(|| {
            let scores = (!stored.is_scored).then(|| packer.scores()).transpose()?;
            let names = unindexed.iter().map(|digest| NamePages::pack(*digest, &listings[digest]));
            Ok::<_, Error>((scores, names.collect::<Result<_>>()?))
        });
        let report = stored.archive.is_none().then(|| pack_report(judgement, &packer));
        (packer.cases(), report.transpose(), others.join())
    });
    let (scores, names) = others.unwrap_or_else(|panic| std::panic::resume_unwind(panic))?;
    let (cases, case_table) = cases?;
    let frozen = FrozenRun {
        run: outline.summary.run.clone(),
        was_set_aside: false,
        contents: packer.into_contents(),
        cases,
        case_table,
        names,
        scores,
        report: None,
        usage: RunUsage::of(outline),
        lessons: match run {
            Replayed::Current(run) if run.plan().line_place().is_some() => Some(Lessons::of(run)?),
            _ => None,
        },
    };
    Ok((frozen, report?))
}

fn pack_report(
    Judgement { run, outline, listings }: &Judgement,
    packer: &Packer,
) -> Result<PackedReport> {
    let news = match run {
        Replayed::Current(run) => {
            run.news().iter().map(|news| render_news(news, listings)).collect()
        }
        Replayed::Other(_) => outline.report.reasons.clone(),
    };
    let report = packer.report()?;
    let shards = outline.shards.iter().map(|shard| shard.summary.clone()).collect();
    Ok(PackedReport {
        archive: Archive { report: Digest::of(&report), shards, news },
        report,
        headline: Headline::of(outline),
        overview: packer.overview(),
    })
}
