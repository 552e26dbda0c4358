//! What the policy knows of a listing. It decides nothing by a case's name.

use std::sync::Arc;

use gfxfarm_jobs::blob::Digest;
use gfxfarm_jobs::target::Pool;
use serde::{Deserialize, Serialize};

use super::forecast::Forecast;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Listed {
    pub digest: Digest,
    pub cases: u32,
    /// The further cases that cannot run at all.
    pub skipped: u32,
    pub forecast: Option<Arc<Forecast>>,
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
