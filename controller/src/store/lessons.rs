//! What an ended run leaves for later ones: durations, listings, and how its pools behaved.

use std::collections::BTreeMap;

use futures_util::TryStreamExt;
use gfxfarm_jobs::blob::Digest;
use gfxfarm_jobs::id::RunId;
use sqlx::{AnyConnection, query, query_as, query_scalar};

use super::database::Store;
use super::encoding::{from_json, pack, to_json, unpack};
use super::writes::Writes;
use crate::error::Result;
use crate::policy::model::{KnownListing, ListingKey, Time};
use crate::policy::results::{
    History, ListingRecord, PoolRecord, histories, listing_records, pool_records,
};
use crate::policy::run::Run;

pub struct Lessons {
    run: RunId,
    job: Digest,
    /// Packed, each under its task's history key.
    histories: Vec<(String, Vec<u8>)>,
    listings: Vec<ListingRecord>,
    pools: Vec<PoolRecord>,
}

impl Lessons {
    pub fn of(run: &Run) -> Result<Lessons> {
        let packed = histories(run).map(|(task, history)| Ok((task, pack(&history)?)));
        Ok(Lessons {
            run: run.id().clone(),
            job: run.plan().job,
            histories: packed.collect::<Result<_>>()?,
            listings: listing_records(run).collect(),
            pools: pool_records(run),
        })
    }

    pub(super) async fn write_tasks(&self, writes: &mut Writes<'_>, now: Time) -> Result<()> {
        for (task, history) in &self.histories {
            let upsert = "INSERT INTO histories (task, history, updated_at) VALUES ($1, $2, $3)
                ON CONFLICT (task) DO UPDATE SET history = excluded.history, updated_at = excluded.updated_at";
            writes
                .add(query(upsert).bind(task).bind(history).bind(now.0 as i64), history.len())
                .await?;
        }
        const KEEP: &str = "INSERT INTO listings (job, build, task, pool, run, listing)
        VALUES ($1, $2, $3, $4, $5, $6)
        ON CONFLICT (job, build, task, pool) DO UPDATE SET run = excluded.run, listing = excluded.listing";
        const FORGET: &str =
            "DELETE FROM listings WHERE job = $1 AND build = $2 AND task = $3 AND pool = $4";
        for ListingRecord { key, listing, is_sound } in &self.listings {
            let mut statement = query(if *is_sound { KEEP } else { FORGET })
                .bind(self.job.to_string())
                .bind(key.build.to_string())
                .bind(&key.task)
                .bind(listing.pool.to_string());
            if *is_sound {
                statement = statement.bind(self.run.as_str()).bind(to_json(listing)?);
            }
            writes.add(statement, 0).await?;
        }
        Ok(())
    }

    /// Unlike the rest, this must be done only once.
    pub(super) async fn write_pools(
        &self,
        connection: &mut AnyConnection,
        now: Time,
    ) -> Result<()> {
        for PoolRecord { pool, build, moved } in &self.pools {
            query("INSERT INTO pool_records (run, pool, build, moved, ended_at) VALUES ($1, $2, $3, $4, $5)")
                .bind(self.run.as_str())
                .bind(pool)
                .bind(build.map(|build| build.to_string()).unwrap_or_default())
                .bind(i64::from(*moved))
                .bind(now.0 as i64)
                .execute(&mut *connection)
                .await?;
        }
        Ok(())
    }
}

impl Store {
    /// Each key has one for each pool that has listed it.
    pub async fn known_listings(
        &self,
        job: Digest,
        build: Digest,
    ) -> Result<BTreeMap<ListingKey, Vec<KnownListing>>> {
        let rows = query_as("SELECT task, listing FROM listings WHERE job = $1 AND build = $2");
        let rows: Vec<(String, String)> =
            rows.bind(job.to_string()).bind(build.to_string()).fetch_all(self.pool()).await?;
        let mut known: BTreeMap<_, Vec<_>> = BTreeMap::new();
        for (task, listing) in rows {
            // One that cannot be read costs only a start of the program.
            known.entry(ListingKey { build, task }).or_default().extend(from_json(&listing).ok());
        }
        Ok(known)
    }

    pub async fn history(&self, task: &str) -> Result<Option<History>> {
        let row = query_scalar("SELECT history FROM histories WHERE task = $1").bind(task);
        row.fetch_optional(self.pool()).await?.map(|history: Vec<u8>| unpack(&history)).transpose()
    }

    pub async fn pool_records(&self, since: Time) -> Result<Vec<PoolRecord>> {
        let rows = query_as("SELECT pool, build, moved FROM pool_records WHERE ended_at >= $1")
            .bind(since.0 as i64);
        let record = |(pool, build, moved): (String, String, i64)| PoolRecord {
            pool,
            build: build.parse().ok(),
            moved: moved as u32,
        };
        Ok(rows.fetch(self.pool()).map_ok(record).try_collect().await?)
    }
}
