//! Prunes old runs and collects blobs. A blob goes only after two passes a day apart have found
//! nothing that names it, and nobody has asked after it in between.

use std::collections::{BTreeMap, HashSet};
use std::ops::RangeInclusive;
use std::time::Duration;

use futures_util::TryStreamExt;
use gfxfarm_jobs::blob::{self, Digest};
use gfxfarm_jobs::id::{ChannelName, RunId};
use gfxfarm_jobs::wire::{Evidence, Prune, Pruned, Publication};
use serde_json::value::RawValue;

use super::freezer::Freezer;
use crate::error::{Error, Result};
use crate::options::SHORTEST_KEEP;
use crate::policy::model::{Refused, Time};
use crate::policy::results::open_question;
use crate::store::{Blobs, Part, Store};
use crate::system::off_thread;
use crate::writer::WriterHandle;

/// Longer than any upload or submission takes between saying that a blob is there and naming it.
const GRACE: Duration = Duration::from_secs(24 * 3600);

/// A line that is broken, with what a bisection of it would need.
struct OpenQuestion {
    channel: ChannelName,
    /// Its last good run, and its first bad one.
    runs: [RunId; 2],
    /// When their builds were published.
    builds: RangeInclusive<u64>,
}

pub struct Retention {
    store: Store,
    blobs: Blobs,
    writer: WriterHandle,
    freezer: Freezer,
}

impl Retention {
    pub fn new(
        store: &Store,
        blobs: &Blobs,
        writer: &WriterHandle,
        freezer: &Freezer,
    ) -> Retention {
        Retention {
            store: store.clone(),
            blobs: blobs.clone(),
            writer: writer.clone(),
            freezer: freezer.clone(),
        }
    }

    pub async fn prune(&self, request: Prune, now: Time) -> Result<Pruned> {
        let Prune { older_than_seconds, dry_run } = request;
        if older_than_seconds < SHORTEST_KEEP.as_secs() {
            return Err(Refused::Invalid("a run is kept for at least a minute".into()).into());
        }
        let cutoff = Time(now.0.saturating_sub(older_than_seconds.saturating_mul(1000)));
        self.freezer.score_ended_runs().await?;
        let mut pruned = Pruned::default();
        let questions = self.open_questions().await?;
        for (run, is_spared) in self.store.runs_ended_before(cutoff).await? {
            let mut goes = !is_spared && !questions.iter().any(|it| it.runs.contains(&run));
            if goes && !dry_run {
                goes = self.store.delete_run(&run).await?;
            }
            if goes { pruned.runs.push(run) } else { pruned.spared.push(run) }
        }
        if !dry_run {
            let is_needed = |channel: &str, at| {
                questions.iter().any(|it| it.channel.as_str() == channel && it.builds.contains(&at))
            };
            self.store.release_builds_before(cutoff, is_needed).await?;
            self.store.forget_before(cutoff).await?;
            self.writer.call(move |farm, _| farm.remove_absent_hosts(cutoff)).await?;
            self.store.delete_damaged_hosts().await?;
            self.blobs
                .delete_parts_before(Time(now.0.saturating_sub(GRACE.as_millis() as u64)))
                .await?;
            self.collect_blobs(&mut pruned, now).await?;
        }
        Ok(pruned)
    }

    async fn open_questions(&self) -> Result<Vec<OpenQuestion>> {
        let mut questions = Vec::new();
        for Publication { channel, .. } in self.store.channels().await? {
            let (runs, mut lines) =
                (self.store.ended_in_channel(&channel, None).await?, BTreeMap::new());
            for entry @ (_, run) in &runs {
                lines.entry((&run.summary.job, &run.line)).or_insert_with(Vec::new).push(entry);
            }
            for ends @ [(good, _), (bad, _)] in
                lines.values().filter_map(|line| open_question(line))
            {
                let runs = ends.map(|(_, run)| run.summary.run.clone());
                questions.push(OpenQuestion {
                    channel: channel.clone(),
                    runs,
                    builds: *good..=*bad,
                });
            }
        }
        Ok(questions)
    }

    async fn collect_blobs(&self, pruned: &mut Pruned, now: Time) -> Result<()> {
        let unused = self.store.unused_blobs().await?;
        let needed = self.needed_blobs().await?;
        let mut newly_unused = Vec::new();
        for (blob, size) in self.blobs.list().try_collect::<Vec<_>>().await? {
            match (needed.contains(&blob), unused.get(&blob)) {
                (true, None) => {}
                (true, Some(_)) => self.store.note_wanted(blob).await?,
                (false, Some(&since)) if now.since(since) >= GRACE => {
                    let was_deleted =
                        self.store.delete_unused(blob, since, self.blobs.delete(blob)).await?;
                    if was_deleted {
                        pruned.deleted_blobs += 1;
                        pruned.deleted_bytes += size;
                    }
                }
                (false, noted) => {
                    if noted.is_none() {
                        newly_unused.push(blob);
                    }
                    pruned.unused_bytes += size;
                }
            }
        }
        self.store.note_unused(&newly_unused, now).await
    }

    /// A failure that may pass ends the pass, since what could not be read might name anything.
    /// A damaged row or report is passed over, or it would keep every blob for ever.
    async fn needed_blobs(&self) -> Result<HashSet<Digest>> {
        let (texts, packed) = self.store.other_mentions().await?;
        let mut needed = HashSet::from_iter(texts.iter().flat_map(|json| digests_in(json)));
        needed.extend(off_thread(move || digests_in_packed(&packed)).await?);
        // A schedule names its job, and the job names its files.
        for stored in self.store.schedules().await? {
            needed.extend(self.named_by(stored.schedule.submission.job).await?);
        }
        for run in self.store.all_runs().await? {
            needed.extend(self.blobs_of_run(&run).await?);
        }
        Ok(needed)
    }

    async fn blobs_of_run(&self, run: &RunId) -> Result<Vec<Digest>> {
        if let Some(known) = self.store.blobs_of_run(run).await? {
            return Ok(known);
        }
        let Some(stored) = self.store.find_run(run).await? else { return Ok(Vec::new()) };
        let (journal, pages) = (self.store.journal(run).await?, self.store.case_pages(run).await?);
        let rows: Vec<_> = journal.into_packed().into_iter().chain(pages.into_packed()).collect();
        let (mut blobs, evidence) =
            off_thread(move || (digests_in_packed(&rows), evidence_in_packed(&rows))).await?;
        let mut is_final = stored.archive.is_some();
        if let Some(archive) = stored.archive {
            blobs.extend([archive]);
            match self.named_by(archive).await {
                Err(error)
                    if error.damage().is_some() && self.blobs.size(archive).await.is_ok() =>
                {
                    let _ = self.store.damage().check::<()>(run.as_str(), Part::Report, Err(error));
                    is_final = false;
                }
                named => blobs.extend(named?),
            }
        }
        for list in evidence {
            // An agent may have named evidence that it never sent.
            match self.blobs.get_packed::<Vec<Evidence>>(list).await {
                Err(error) if error.is_refusal() => {}
                evidence => blobs.extend(evidence?.into_iter().filter_map(|it| it.core_dump)),
            }
        }
        let blobs = Vec::from_iter(blobs);
        if is_final {
            self.store.keep_blobs_of_run(run, &blobs).await?;
        }
        Ok(blobs)
    }

    /// A blob that is missing ends the pass too, since --blobs may be wrong.
    async fn named_by(&self, packed: Digest) -> Result<Vec<Digest>> {
        let value = self.blobs.get_packed::<Box<RawValue>>(packed).await;
        let value = value.map_err(|it| if it.is_refusal() { Error::damaged(it) } else { it })?;
        Ok(digests_in(value.get()).collect())
    }
}

/// Goes by the text and not by the types, so that no field, old or new, can be overlooked.
fn digests_in(json: &str) -> impl Iterator<Item = Digest> {
    json.split("\"sha256:").skip(1).filter_map(|rest| rest.get(..64)?.parse().ok())
}

fn digests_in_packed(rows: &[Vec<u8>]) -> HashSet<Digest> {
    readable(rows).flat_map(|json| Vec::from_iter(digests_in(json.get()))).collect()
}

/// The lists of evidence, which may name core dumps. In every version of a journal, the digest of
/// one is the first after the key.
fn evidence_in_packed(rows: &[Vec<u8>]) -> HashSet<Digest> {
    let lists = |json: Box<RawValue>| {
        let values = json.get().split("\"evidence\":").skip(1);
        Vec::from_iter(values.filter_map(|value| digests_in(value).next()))
    };
    readable(rows).flat_map(lists).collect()
}

fn readable(rows: &[Vec<u8>]) -> impl Iterator<Item = Box<RawValue>> {
    rows.iter().filter_map(|row| blob::unpack(row).ok())
}
