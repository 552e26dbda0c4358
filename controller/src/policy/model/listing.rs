//! What the policy knows of a listing. It decides nothing by a case's name.

use std::sync::Arc;

use gfxfarm_jobs::blob::Digest;
use gfxfarm_jobs::suite::Listing;
use gfxfarm_jobs::target::Pool;
use serde::{Deserialize, Serialize};

use super::forecast::Forecast;
use super::subset::Subset;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Listed {
    pub digest: Digest,
    pub cases: u32,
    /// The further cases that cannot run at all.
    pub skipped: u32,
    pub forecast: Option<Arc<Forecast>>,
    /// `None` if this is the program's own listing.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub subset: Option<Arc<Subset>>,
}

impl Listed {
    pub fn new(digest: Digest, listing: &Listing) -> Listed {
        let (cases, skipped) = (listing.names.len() as u32, listing.skipped.len() as u32);
        Listed { digest, cases, skipped, forecast: None, subset: None }
    }

    /// The listing that agents are given.
    pub fn programs_digest(&self) -> Digest {
        self.subset.as_ref().map_or(self.digest, |subset| subset.of)
    }

    /// If the run has each case more than once.
    pub fn rounds(&self) -> Option<&Subset> {
        self.subset.as_deref().filter(|subset| self.cases > subset.round_size())
    }

    pub fn selects_nothing(&self) -> bool {
        self.subset.is_some() && self.cases + self.skipped == 0
    }
}

/// A listing from an earlier run of the same job and build, which saves starting the program.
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
