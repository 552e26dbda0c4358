//! Keeps a [`Farm`] in step with the database, one transaction at a time.

use futures_util::TryStreamExt;
use gfxfarm_jobs::wire::Announcement;
use sqlx::any::AnyArguments;
use sqlx::query::QueryAs;
use sqlx::{Any, AnyConnection, AssertSqlSafe, Transaction, query, query_as, query_scalar};

use super::outbox::Outbox;
use super::{Store, from_json, pack, parse, to_json, unpack};
use crate::error::{Cause, Result};
use crate::policy::{Changes, Entry, Farm, Time};

/// Keeps the row of an inherited journal, and the memory to read it, small.
const ENTRIES_PER_ROW: usize = 256;
/// Each size is a prepared statement of its own, so there are few.
const HOSTS_PER_STATEMENT: [usize; 4] = [64, 16, 4, 1];

/// Counts the transactions that have changed the farm.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Revision(i64);

impl Revision {
    pub const FIRST: Revision = Revision(0);
}

/// The sole right to change the farm, among all controllers, until it is committed or dropped.
pub struct Turn {
    transaction: Transaction<'static, Any>,
    revision: i64,
    outbox: Outbox,
}

impl Store {
    pub async fn revision(&self) -> Result<Revision> {
        Ok(Revision(query_scalar("SELECT revision FROM farm").fetch_one(&self.turns).await?))
    }

    /// Fills a new farm, holding up no other controller however long that takes. What they store
    /// meanwhile comes with [`Turn::catch_up`].
    pub async fn load(&self, farm: &mut Farm, revision: Revision) -> Result<()> {
        let connection = &mut *self.turns.acquire().await?;
        restore_hosts(farm, Revision::FIRST, connection).await?;
        let rows = query_as(
            "SELECT run, entries FROM journal
             WHERE run IN (SELECT id FROM runs WHERE archive IS NULL AND ended_at IS NULL)
                 AND revision <= $1
             ORDER BY run, position",
        );
        restore_runs(farm, rows.bind(revision.0), connection).await
    }

    pub async fn take_turn(&self) -> Result<Turn> {
        let mut transaction = self.turns.begin().await?;
        let raise = query_scalar("UPDATE farm SET revision = revision + 1 RETURNING revision");
        let revision = raise.fetch_one(&mut *transaction).await?;
        Ok(Turn { transaction, revision, outbox: self.outbox })
    }
}

impl Turn {
    /// Gives the farm what was stored after `known`. Returns whether there was any.
    pub async fn catch_up(&mut self, farm: &mut Farm, known: Revision) -> Result<bool> {
        if known.0 >= self.revision {
            return Err(Cause::WentBack.into());
        }
        if known.0 == self.revision - 1 {
            return Ok(false);
        }
        restore_hosts(farm, known, &mut self.transaction).await?;
        let rows = query_as(
            "SELECT run, entries FROM journal WHERE revision > $1 ORDER BY revision, position",
        );
        restore_runs(farm, rows.bind(known.0), &mut self.transaction).await?;
        Ok(true)
    }

    pub async fn commit(mut self, changes: &Changes, now: Time) -> Result<Revision> {
        if changes.is_empty() {
            self.transaction.rollback().await?;
            return Ok(Revision(self.revision - 1));
        }
        self.store_hosts(changes).await?;
        let connection = &mut *self.transaction;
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

    async fn store_hosts(&mut self, changes: &Changes) -> Result<()> {
        let mut hosts = changes.hosts.as_slice();
        while let Some(count) = HOSTS_PER_STATEMENT.into_iter().find(|&size| size <= hosts.len()) {
            let rows = (1..=count).map(|row| format!("($1, ${}, ${})", 2 * row, 2 * row + 1));
            let upsert = format!(
                "INSERT INTO hosts (revision, name, state) VALUES {}
                 ON CONFLICT (name) DO UPDATE SET revision = excluded.revision, state = excluded.state",
                Vec::from_iter(rows).join(", ")
            );
            let mut upsert = query(AssertSqlSafe(upsert)).bind(self.revision);
            for (name, host) in &hosts[..count] {
                upsert = upsert.bind(name.as_str()).bind(to_json(host)?);
            }
            upsert.execute(&mut *self.transaction).await?;
            hosts = &hosts[count..];
        }
        Ok(())
    }
}

async fn restore_hosts(
    farm: &mut Farm,
    after: Revision,
    connection: &mut AnyConnection,
) -> Result<()> {
    let hosts =
        query_as::<_, (String, String)>("SELECT name, state FROM hosts WHERE revision > $1");
    for (name, state) in hosts.bind(after.0).fetch_all(connection).await? {
        farm.restore_host(parse(&name)?, from_json(&state)?);
    }
    Ok(())
}

async fn restore_runs(
    farm: &mut Farm,
    rows: QueryAs<'_, Any, (String, Vec<u8>), AnyArguments>,
    connection: &mut AnyConnection,
) -> Result<()> {
    let mut rows = rows.fetch(connection);
    while let Some((run, entries)) = rows.try_next().await? {
        farm.restore_entries(&parse(&run)?, &unpack::<Vec<Entry>>(&entries)?);
    }
    Ok(())
}
