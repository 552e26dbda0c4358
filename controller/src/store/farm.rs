//! Keeps a [`Farm`] in step with the database, one transaction at a time.

use futures_util::TryStreamExt;
use gfxfarm_jobs::wire::Announcement;
use sqlx::{Any, Transaction, query, query_as, query_scalar};

use super::outbox::Outbox;
use super::{Store, from_json, pack, parse, to_json, unpack};
use crate::error::Result;
use crate::policy::{Changes, Entry, Farm, Time};

/// Keeps the row of an inherited journal, and the memory to read it, small.
const ENTRIES_PER_ROW: usize = 256;

/// Counts the transactions that have changed the farm.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Revision(i64);

/// The sole right to change the farm, among all controllers, until it is committed or dropped.
pub struct Turn {
    transaction: Transaction<'static, Any>,
    revision: i64,
    outbox: Outbox,
}

impl Store {
    pub async fn take_turn(&self) -> Result<Turn> {
        let mut transaction = self.pool.begin().await?;
        let raise = query_scalar("UPDATE farm SET revision = revision + 1 RETURNING revision");
        let revision = raise.fetch_one(&mut *transaction).await?;
        Ok(Turn { transaction, revision, outbox: self.outbox })
    }
}

impl Turn {
    /// Gives the farm what was stored after `known`, or everything. Returns whether there was any.
    pub async fn catch_up(&mut self, farm: &mut Farm, known: Option<Revision>) -> Result<bool> {
        if known == Some(Revision(self.revision - 1)) {
            return Ok(false);
        }
        let since = known.map_or(0, |known| known.0);
        let hosts =
            query_as::<_, (String, String)>("SELECT name, state FROM hosts WHERE revision > $1");
        for (name, state) in hosts.bind(since).fetch_all(&mut *self.transaction).await? {
            farm.restore_host(parse(&name)?, from_json(&state)?);
        }
        let rows = match known {
            Some(_) => query_as(
                "SELECT run, entries FROM journal WHERE revision > $1 ORDER BY run, position",
            )
            .bind(since),
            None => query_as(
                "SELECT run, entries FROM journal
                 WHERE run IN (SELECT id FROM runs WHERE archive IS NULL AND ended_at IS NULL)
                 ORDER BY run, position",
            ),
        };
        let mut rows = rows.fetch(&mut *self.transaction);
        while let Some((run, entries)) = rows.try_next().await? as Option<(String, Vec<u8>)> {
            farm.restore_entries(&parse(&run)?, &unpack::<Vec<Entry>>(&entries)?);
        }
        Ok(true)
    }

    pub async fn commit(mut self, changes: &Changes, now: Time) -> Result<Revision> {
        if changes.is_empty() {
            self.transaction.rollback().await?;
            return Ok(Revision(self.revision - 1));
        }
        let connection = &mut *self.transaction;
        for (name, host) in &changes.hosts {
            let upsert = "INSERT INTO hosts (name, revision, state) VALUES ($1, $2, $3)
                ON CONFLICT (name) DO UPDATE SET revision = excluded.revision, state = excluded.state";
            query(upsert)
                .bind(name.as_str())
                .bind(self.revision)
                .bind(to_json(host)?)
                .execute(&mut *connection)
                .await?;
        }
        for summary in &changes.opened {
            query("INSERT INTO runs (id, job, submitted_at, summary) VALUES ($1, $2, $3, $4)")
                .bind(summary.run.as_str())
                .bind(&summary.job)
                .bind(summary.submitted_at as i64)
                .bind(to_json(summary)?)
                .execute(&mut *connection)
                .await?;
        }
        for (run, (first, entries)) in &changes.journals {
            for (position, entries) in
                (i64::from(*first)..).step_by(ENTRIES_PER_ROW).zip(entries.chunks(ENTRIES_PER_ROW))
            {
                query("INSERT INTO journal (run, position, revision, entries) VALUES ($1, $2, $3, $4)")
                    .bind(run.as_str())
                    .bind(position)
                    .bind(self.revision)
                    .bind(pack(&entries)?)
                    .execute(&mut *connection)
                    .await?;
            }
        }
        for summary in &changes.ended {
            query("UPDATE runs SET ended_at = $1, summary = $2 WHERE id = $3")
                .bind(now.0 as i64)
                .bind(to_json(summary)?)
                .bind(summary.run.as_str())
                .execute(&mut *connection)
                .await?;
        }
        for (device, reason) in changes.quarantined.iter().cloned() {
            let quarantined = Announcement::DeviceQuarantined { device, reason };
            self.outbox.add(&mut self.transaction, &quarantined, now).await?;
        }
        self.transaction.commit().await?;
        Ok(Revision(self.revision))
    }
}
