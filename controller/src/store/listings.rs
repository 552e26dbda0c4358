//! Listings that are kept for later runs of the same job and build.

use std::collections::BTreeMap;

use gfxfarm_jobs::blob::Digest;
use sqlx::{AnyConnection, query, query_as};

use super::{Store, from_json, to_json};
use crate::error::Result;
use crate::policy::{KnownListing, ListingKey, ListingRecord, Run};

impl Store {
    /// Each key has one for each pool that has listed it.
    pub async fn known_listings(
        &self,
        job: Digest,
        build: Digest,
    ) -> Result<BTreeMap<ListingKey, Vec<KnownListing>>> {
        let rows = query_as("SELECT task, listing FROM listings WHERE job = $1 AND build = $2");
        let rows: Vec<(String, String)> =
            rows.bind(job.to_string()).bind(build.to_string()).fetch_all(&self.pool).await?;
        let mut known: BTreeMap<_, Vec<_>> = BTreeMap::new();
        for (task, listing) in rows {
            known.entry(ListingKey { build, task }).or_default().push(from_json(&listing)?);
        }
        Ok(known)
    }
}

pub(super) async fn record(run: &Run, connection: &mut AnyConnection) -> Result<()> {
    const KEEP: &str = "INSERT INTO listings (job, build, task, pool, run, listing)
        VALUES ($1, $2, $3, $4, $5, $6)
        ON CONFLICT (job, build, task, pool) DO UPDATE SET run = excluded.run, listing = excluded.listing";
    const FORGET: &str =
        "DELETE FROM listings WHERE job = $1 AND build = $2 AND task = $3 AND pool = $4";
    for ListingRecord { key, listing, is_sound } in Vec::from_iter(run.listing_records()) {
        let mut statement = query(if is_sound { KEEP } else { FORGET })
            .bind(run.plan.job.to_string())
            .bind(key.build.to_string())
            .bind(key.task)
            .bind(listing.pool.to_string());
        if is_sound {
            statement = statement.bind(run.id.as_str()).bind(to_json(&listing)?);
        }
        statement.execute(&mut *connection).await?;
    }
    Ok(())
}
