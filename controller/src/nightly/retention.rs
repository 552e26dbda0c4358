//! Prunes old runs and collects blobs. A blob goes only after two passes a day apart have found
//! nothing that names it, and nobody has asked after it in between.

use std::collections::HashSet;
use std::time::Duration;

use futures_util::TryStreamExt;
use gfxfarm_jobs::blob::{self, Digest};
use gfxfarm_jobs::id::RunId;
use gfxfarm_jobs::wire::{Evidence, Prune, Pruned};
use serde::Serialize;

use crate::error::{Cause, Error, Result};
use crate::policy::{Refused, Time};
use crate::{App, off_thread};

/// Longer than any upload or submission takes between saying that a blob is there and naming it.
const GRACE: Duration = Duration::from_secs(24 * 3600);
/// Every controller must have seen a run end before its journal goes.
pub const SHORTEST_KEEP: Duration = Duration::from_secs(60);

impl App {
    pub async fn prune(&self, request: Prune, now: Time) -> Result<Pruned> {
        let Prune { older_than_seconds, dry_run } = request;
        if older_than_seconds < SHORTEST_KEEP.as_secs() {
            return Err(Refused::Invalid("a run is kept for at least a minute".into()).into());
        }
        let cutoff = Time(now.0.saturating_sub(older_than_seconds.saturating_mul(1000)));
        self.score_ended_runs().await?;
        let mut pruned = Pruned::default();
        for (run, is_spared) in self.store.runs_ended_before(cutoff).await? {
            match !is_spared && (dry_run || self.store.delete_run(&run).await?) {
                true => pruned.runs.push(run),
                false => pruned.spared.push(run),
            }
        }
        if !dry_run {
            self.store.forget_before(cutoff).await?;
            self.collect_blobs(&mut pruned, now).await?;
        }
        Ok(pruned)
    }

    /// Stores a value that the same bytes, long unused, may stand for already.
    pub(super) async fn put_needed(
        &self,
        value: impl Serialize + Send + 'static,
    ) -> Result<Digest> {
        self.store.note_wanted(Digest::of(&blob::pack(&value).map_err(Error::damaged)?)).await?;
        self.blobs.put_packed(value).await
    }

    async fn collect_blobs(&self, pruned: &mut Pruned, now: Time) -> Result<()> {
        let unused = self.store.unused_blobs().await?;
        let needed = self.needed_blobs().await.map_err(|error| match &*error.0 {
            Cause::Refused(why) => Error::damaged(why),
            _ => error,
        })?;
        let mut newly_unused = Vec::new();
        for (blob, size) in self.blobs.list().try_collect::<Vec<_>>().await? {
            match (needed.contains(&blob), unused.get(&blob)) {
                (true, None) => {}
                (true, Some(_)) => self.store.note_wanted(blob).await?,
                (false, Some(&since)) if now.since(since) >= GRACE => {
                    if self.store.delete_unused(blob, since, self.blobs.delete(blob)).await? {
                        pruned.deleted_blobs += 1;
                        pruned.deleted_bytes += size;
                    }
                }
                (false, noted) => {
                    newly_unused.extend(noted.is_none().then_some(blob));
                    pruned.unused_bytes += size;
                }
            }
        }
        self.store.note_unused(&newly_unused, now).await
    }

    /// Any failure ends the pass, since what could not be read might name anything.
    async fn needed_blobs(&self) -> Result<HashSet<Digest>> {
        let (texts, packed) = self.store.other_mentions().await?;
        let mut needed = HashSet::from_iter(texts.iter().flat_map(|json| digests_in(json)));
        needed.extend(off_thread(move || digests_in_packed(packed)).await??);
        // A schedule names its job, and the job names its files.
        for stored in self.store.schedules().await? {
            needed.extend(self.named_by(stored.schedule.submission.job).await?);
        }
        for (run, archive) in self.store.all_runs().await? {
            needed.extend(self.holdings(&run, archive).await?);
        }
        Ok(needed)
    }

    async fn holdings(&self, run: &RunId, archive: Option<Digest>) -> Result<Vec<Digest>> {
        if let Some(known) = self.store.holdings(run).await? {
            return Ok(known);
        }
        let journal = self.store.packed_journal(run).await?;
        let mut holdings = off_thread(move || digests_in_packed(journal)).await??;
        if let Some(archive) = archive {
            holdings.extend(self.named_by(archive).await?.into_iter().chain([archive]));
        }
        let attempts = self.report(run).await?.cases.into_iter().flat_map(|case| case.attempts);
        let lists: HashSet<_> = attempts.filter_map(|it| Some(it.evidence?.blob)).collect();
        for list in lists {
            // An agent may have named evidence that it never sent.
            match self.blobs.get_packed::<Vec<Evidence>>(list).await {
                Err(error) if matches!(*error.0, Cause::Refused(_)) => {}
                evidence => holdings.extend(evidence?.into_iter().filter_map(|it| it.core_dump)),
            }
        }
        let holdings = Vec::from_iter(holdings);
        if archive.is_some() {
            self.store.keep_holdings(run, &holdings).await?;
        }
        Ok(holdings)
    }

    async fn named_by(&self, packed: Digest) -> Result<Vec<Digest>> {
        let value: serde_json::Value = self.blobs.get_packed(packed).await?;
        Ok(digests_in(&value.to_string()).collect())
    }
}

/// Goes by the text and not by the types, so that no field, old or new, can be overlooked.
fn digests_in(json: &str) -> impl Iterator<Item = Digest> {
    json.split("\"sha256:").skip(1).filter_map(|rest| rest.get(..64)?.parse().ok())
}

fn digests_in_packed(rows: Vec<Vec<u8>>) -> Result<HashSet<Digest>> {
    let mut digests = HashSet::new();
    for row in rows {
        let json: Box<serde_json::value::RawValue> = blob::unpack(&row).map_err(Error::damaged)?;
        digests.extend(digests_in(json.get()));
    }
    Ok(digests)
}
