//! Keeps a [`Farm`] in step with the database, one transaction at a time.

use std::collections::BTreeSet;

use futures_util::TryStreamExt;
use gfxfarm_jobs::id::RunId;
use gfxfarm_jobs::wire::Announcement;
use sqlx::{Any, AnyConnection, AssertSqlSafe, query, query_as, query_scalar};

use super::damage::Part;
use super::database::Store;
use super::encoding::{from_json, parse, to_json};
use super::journal::{JournalRows, Row, read_row};
use super::lines::place_new_run;
use super::runs::set_aside;
use super::schema;
use crate::error::{Cause, Error, Result};
use crate::policy::farm::{Changes, Farm, Opened, RunChanges, missing_entries};
use crate::policy::fleet::FleetChanges;
use crate::policy::journal::VERSION;
use crate::policy::model::{Refused, Time};

const OPEN_RUNS: &str = "SELECT id FROM runs WHERE archive IS NULL AND ended_at IS NULL";
/// Each size is a prepared statement of its own, so there are few.
const HOSTS_PER_STATEMENT: [usize; 4] = [64, 16, 4, 1];

/// Counts the transactions that have changed the farm.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Revision(i64);

impl Revision {
    pub const FIRST: Revision = Revision(0);
}

/// The sole right to change the farm, among all controllers, until it is committed or dropped.
pub struct Transaction<'a> {
    store: &'a Store,
    sql: sqlx::Transaction<'static, Any>,
    revision: i64,
    removal_revision: i64,
}

impl Store {
    pub async fn revision(&self) -> Result<Revision> {
        let latest = query_scalar("SELECT latest_revision FROM farm");
        Ok(Revision(latest.fetch_one(self.writer_pool()).await?))
    }

    /// Fills a new farm, holding up no other controller however long that takes. What they store
    /// meanwhile comes with [`Transaction::catch_up`].
    pub async fn load(&self, farm: &mut Farm, revision: Revision) -> Result<()> {
        let connection = &mut *self.writer_pool().acquire().await?;
        self.restore_hosts(farm, Revision::FIRST, connection).await?;
        for id in names::<RunId>(OPEN_RUNS, connection).await? {
            let rows = query_as(
                "SELECT position, version, entries, revision FROM journal WHERE run = $1 ORDER BY position",
            );
            let rows: Vec<(_, _, _, i64)> =
                rows.bind(id.as_str()).fetch_all(&mut *connection).await?;
            if rows.first().is_none_or(|&(position, ..)| position != 0) {
                farm.set_aside(&id, missing_entries(0));
                continue;
            }
            for (position, version, packed, _) in rows.into_iter().filter(|row| row.3 <= revision.0)
            {
                restore_row(farm, &id, &(position, version, packed));
            }
        }
        Ok(())
    }

    pub async fn begin(&self) -> Result<Transaction<'_>> {
        let mut sql = self.writer_pool().begin().await?;
        let raise = query_as(
            "UPDATE farm SET latest_revision = latest_revision + 1
             RETURNING latest_revision, removal_revision, (SELECT MAX(version) FROM _sqlx_migrations)",
        );
        let (revision, removal_revision, version) = raise.fetch_one(&mut *sql).await?;
        if version > schema::LATEST {
            return Err(Cause::NewerSchema(version).into());
        }
        Ok(Transaction { store: self, sql, revision, removal_revision })
    }

    /// A host that cannot be read is left out, and its agent's next poll registers it afresh.
    async fn restore_hosts(
        &self,
        farm: &mut Farm,
        after: Revision,
        from: &mut AnyConnection,
    ) -> Result<()> {
        let hosts =
            query_as::<_, (String, String)>("SELECT name, state FROM hosts WHERE revision > $1");
        for (name, state) in hosts.bind(after.0).fetch_all(from).await? {
            let read = parse(&name).and_then(|name| Ok((name, from_json(&state)?)));
            if let Ok((name, host)) = self.damage().check(&name, Part::Host, read) {
                farm.restore_host(name, host);
            }
        }
        Ok(())
    }
}

impl Transaction<'_> {
    /// Gives the farm what was stored after `known`. Returns whether there was any.
    pub async fn catch_up(&mut self, farm: &mut Farm, known: Revision) -> Result<bool> {
        if known.0 >= self.revision {
            return Err(Cause::WentBack.into());
        }
        if known.0 == self.revision - 1 {
            return Ok(false);
        }
        self.store.restore_hosts(farm, known, &mut self.sql).await?;
        let rows = query_as::<_, (String, _, _, _)>(
            "SELECT run, position, version, entries FROM journal WHERE revision > $1
             ORDER BY revision, position",
        );
        let mut rows = rows.bind(known.0).fetch(&mut *self.sql);
        while let Some((run, position, version, packed)) = rows.try_next().await? {
            if let Ok(id) = run.parse() {
                restore_row(farm, &id, &(position, version, packed));
            }
        }
        drop(rows);
        if self.removal_revision > known.0 {
            let hosts = names("SELECT name FROM hosts", &mut self.sql).await?;
            farm.keep_only(&hosts, &names(OPEN_RUNS, &mut self.sql).await?);
        }
        Ok(true)
    }

    pub async fn commit(mut self, changes: &Changes, now: Time) -> Result<Revision> {
        if changes.is_empty() {
            self.sql.rollback().await?;
            return Ok(Revision(self.revision - 1));
        }
        self.store_fleet(&changes.fleet, now).await?;
        self.store_runs(&changes.runs, now).await?;
        if changes.removes_anything() {
            query("UPDATE farm SET removal_revision = latest_revision")
                .execute(&mut *self.sql)
                .await?;
        }
        self.sql.commit().await?;
        for (name, _) in &changes.fleet.hosts {
            self.store.damage().clear(name.as_str(), Part::Host);
        }
        Ok(Revision(self.revision))
    }

    async fn store_runs(&mut self, changes: &RunChanges, now: Time) -> Result<()> {
        for opened in &changes.opened {
            self.open_run(opened).await?;
        }
        for (run, (first, entries)) in &changes.journals {
            let mut rows = JournalRows::starting_at(*first);
            entries.iter().try_for_each(|entry| rows.push(entry))?;
            rows.insert(run, self.revision, &mut self.sql).await?;
        }
        for summary in &changes.ended {
            query("UPDATE runs SET ended_at = $1, summary = $2 WHERE id = $3")
                .bind(now.0 as i64)
                .bind(to_json(summary)?)
                .bind(summary.run.as_str())
                .execute(&mut *self.sql)
                .await?;
        }
        for (run, why) in &changes.set_aside {
            set_aside(run, why, now, &mut self.sql).await?;
        }
        Ok(())
    }

    async fn open_run(&mut self, Opened { summary, plan, retry_of }: &Opened) -> Result<()> {
        query("INSERT INTO runs (id, job, submitted_at, summary) VALUES ($1, $2, $3, $4)")
            .bind(summary.run.as_str())
            .bind(&summary.job)
            .bind(summary.submitted_at as i64)
            .bind(to_json(summary)?)
            .execute(&mut *self.sql)
            .await?;
        let Some(from) = retry_of else {
            return place_new_run(&summary.run, plan, None, &mut self.sql).await;
        };
        let copy = query(
            "INSERT INTO journal (run, position, revision, version, entries)
             SELECT $1, position, $2, version, entries FROM journal WHERE run = $3",
        );
        let copy = copy.bind(summary.run.as_str()).bind(self.revision).bind(from.as_str());
        match copy.execute(&mut *self.sql).await?.rows_affected() {
            0 => Err(Error::from(Refused::Unknown(format!("run {from} has just been pruned")))),
            _ => place_new_run(&summary.run, plan, Some(from), &mut self.sql).await,
        }
    }

    async fn store_fleet(&mut self, changes: &FleetChanges, now: Time) -> Result<()> {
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
            upsert.execute(&mut *self.sql).await?;
            hosts = &hosts[count..];
        }
        for name in &changes.removed {
            query("DELETE FROM hosts WHERE name = $1")
                .bind(name.as_str())
                .execute(&mut *self.sql)
                .await?;
        }
        for (device, reason) in changes.quarantined.iter().cloned() {
            let quarantined = Announcement::DeviceQuarantined { device, reason };
            self.store.announce(&mut self.sql, &quarantined, now).await?;
        }
        Ok(())
    }
}

fn restore_row(farm: &mut Farm, id: &RunId, row: &Row) {
    match read_row(row, VERSION) {
        Ok(entries) => farm.restore_entries(id, row.0 as u32, &entries),
        Err(why) => farm.set_aside(id, why),
    }
}

/// Leaves out any that is not a valid name, since nothing could refer to it.
async fn names<T: std::str::FromStr + Ord>(
    sql: &'static str,
    from: &mut AnyConnection,
) -> Result<BTreeSet<T>> {
    let names: Vec<String> = query_scalar(sql).fetch_all(from).await?;
    Ok(names.iter().filter_map(|name| name.parse().ok()).collect())
}
