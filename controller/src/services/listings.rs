//! Reads listings from the blob store, and keeps the latest few.

use std::collections::hash_map::Entry;
use std::sync::Arc;

use gfxfarm_jobs::blob::Digest;
use gfxfarm_jobs::suite::Listing;
use quick_cache::sync::Cache;

use crate::error::Result;
use crate::policy::results::Listings;
use crate::store::Blobs;

/// A listing can take 50 MB.
const CACHED: usize = 8;

#[derive(Clone)]
pub struct ListingCache {
    blobs: Blobs,
    cache: Arc<Cache<Digest, Arc<Listing>>>,
}

impl ListingCache {
    pub fn new(blobs: &Blobs) -> ListingCache {
        ListingCache { blobs: blobs.clone(), cache: Arc::new(Cache::new(CACHED)) }
    }

    pub async fn get(&self, digest: Digest) -> Result<Arc<Listing>> {
        self.cache.get_or_insert_async(&digest, self.blobs.get_packed(digest)).await
    }

    pub async fn get_all(&self, digests: Vec<Digest>) -> Result<Listings> {
        let mut listings = Listings::new();
        for digest in digests {
            if let Entry::Vacant(entry) = listings.entry(digest) {
                entry.insert(self.get(digest).await?);
            }
        }
        Ok(listings)
    }
}
