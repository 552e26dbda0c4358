//! Listings that later runs of the same job and build use, in place of starting the program again.

use gfxfarm_jobs::blob::Digest;
use gfxfarm_jobs::target::Pool;
use gfxfarm_jobs::wire::End;
use serde::{Deserialize, Serialize};

use super::event::TaskIndex;
use super::task::Phase;
use super::{Plan, Run};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct KnownListing {
    /// Programs list other cases on other devices, so it holds for this pool alone.
    pub pool: Pool,
    pub digest: Digest,
    pub start_seconds: Option<f32>,
}

/// With the job and a pool, all that a listing depends on.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct ListingKey {
    pub build: Digest,
    /// The suite, the variant and the target.
    pub task: String,
}

/// What a run has shown of a listing.
pub struct ListingRecord {
    pub key: ListingKey,
    pub listing: KnownListing,
    /// Whether the program ran every case of it, and no other. If not, the next run lists afresh.
    pub is_sound: bool,
}

impl Plan {
    /// `None` if the listing could change while the job and the build stay the same.
    pub fn listing_key(&self, task: TaskIndex) -> Option<ListingKey> {
        let build = self.target_of(task).build.as_ref()?.digest();
        self.tasks[task].is_listed_by_build.then(|| ListingKey { build, task: self.describe(task) })
    }

    pub(super) fn known_listing(&self, task: TaskIndex, pool: &Pool) -> Option<&KnownListing> {
        self.tasks[task].known_listings.iter().find(|known| known.pool == *pool)
    }
}

impl Run {
    pub fn listing_records(&self) -> impl Iterator<Item = ListingRecord> {
        self.ledger.shards.iter().filter_map(|shard| {
            let End::Listed(digest) = shard.close.as_ref()?.end else { return None };
            let (index, profile) = (shard.grant.task, &shard.grant.profile);
            let task = &self.tasks[index];
            let is_in_use = task.listing.as_ref().is_some_and(|listed| listed.digest == digest);
            let is_sound = task.phase == Phase::Done
                && task.cases.has_pass
                && self.counts_of([index]).not_run == 0
                && !task.incidents.iter().any(|incident| incident.is_charged());
            // No audit would find the cases that a volunteer's listing leaves out.
            if !is_in_use || (is_sound && profile.volunteer.is_some()) {
                return None;
            }
            let start_seconds = task.stopwatch.start_seconds().map(|seconds| seconds as f32);
            let listing = KnownListing { pool: profile.pool.clone(), digest, start_seconds };
            Some(ListingRecord { key: self.plan.listing_key(index)?, listing, is_sound })
        })
    }
}
