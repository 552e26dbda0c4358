//! Which of a run's listings later runs of the same job and build may use.

use crate::policy::journal::End;
use crate::policy::model::{KnownListing, ListingKey};
use crate::policy::run::{Phase, Run};

/// What a run has shown of a listing.
pub struct ListingRecord {
    pub key: ListingKey,
    pub listing: KnownListing,
    /// Whether the program ran every case of it, and no other. If not, the next run lists afresh.
    pub is_sound: bool,
}

pub fn listing_records(run: &Run) -> impl Iterator<Item = ListingRecord> {
    run.shards().iter().filter_map(|shard| {
        let End::Listed(digest) = shard.close()?.end else { return None };
        let (index, profile) = (shard.grant().task, &shard.grant().profile);
        let task = run.task(index);
        let is_in_use = task.listing().is_some_and(|listed| listed.digest == digest);
        let is_sound = *task.phase() == Phase::Done
            && task.cases().has_pass()
            && task.counts().not_run == 0
            && task.listers().disagreement().is_none()
            && !task.checks().any(|(_, check)| check.has_failure());
        // No audit would find the cases that a volunteer's listing leaves out.
        if !is_in_use || (is_sound && profile.volunteer.is_some()) {
            return None;
        }
        let start_seconds = task.timings().start_seconds().map(|seconds| seconds as f32);
        let listing = KnownListing { pool: profile.pool.clone(), digest, start_seconds };
        Some(ListingRecord { key: run.plan().listing_key(index)?, listing, is_sound })
    })
}
