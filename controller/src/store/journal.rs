//! Runs' journals, each packed into rows of consecutive entries.

use gfxfarm_jobs::blob;
use gfxfarm_jobs::id::RunId;
use serde::de::DeserializeOwned;
use serde_json::value::{RawValue, to_raw_value};
use sqlx::{AnyConnection, query, query_as, query_scalar};

use super::database::Store;
use super::encoding::{pack, parse};
use crate::error::{Error, Result};
use crate::policy::farm::missing_entries;
use crate::policy::journal::{Entry, VERSION};

/// A row is closed once it has this much JSON, so that any row can be unpacked in little memory.
const ROW_BYTES: usize = 4 << 20;

/// Position, version and packed entries.
pub(super) type Row = (i64, i64, Vec<u8>);

/// Still packed, so that it can be read on another thread, a row at a time.
pub struct StoredJournal(Vec<Row>);

/// Entries on their way into the store.
pub struct JournalRows {
    closed: Vec<(i64, Vec<u8>)>,
    /// That of the first of `open`.
    position: i64,
    open: Vec<Box<RawValue>>,
    open_bytes: usize,
}

impl StoredJournal {
    pub fn version(&self) -> i64 {
        self.0.first().map_or(VERSION, |&(_, version, _)| version)
    }

    /// `E` must be the entry type of [`StoredJournal::version`].
    pub fn for_each<E: DeserializeOwned>(
        self,
        mut take: impl FnMut(E) -> Result<()>,
    ) -> Result<()> {
        let (version, mut next) = (self.version(), 0);
        if self.0.is_empty() {
            return Err(Error::damaged(missing_entries(0)));
        }
        for row in self.0 {
            if row.0 != i64::from(next) {
                return Err(Error::damaged(missing_entries(next)));
            }
            let entries: Vec<E> = read_row(&row, version).map_err(Error::damaged)?;
            next += entries.len() as u32;
            entries.into_iter().try_for_each(&mut take)?;
        }
        Ok(())
    }

    pub fn into_packed(self) -> Vec<Vec<u8>> {
        self.0.into_iter().map(|(_, _, packed)| packed).collect()
    }
}

pub(super) fn read_row<E: DeserializeOwned>(row: &Row, version: i64) -> Result<Vec<E>, String> {
    match row {
        (position, own, _) if *own != version => {
            Err(format!("its journal changes to version {own} at entry {position}"))
        }
        (position, _, packed) => blob::unpack(packed)
            .map_err(|why| format!("its journal cannot be read from entry {position}: {why}")),
    }
}

impl JournalRows {
    pub fn starting_at(position: u32) -> JournalRows {
        JournalRows {
            closed: Vec::new(),
            position: position.into(),
            open: Vec::new(),
            open_bytes: 0,
        }
    }

    pub fn push(&mut self, entry: &Entry) -> Result<()> {
        let json = to_raw_value(entry).map_err(Error::damaged)?;
        self.open_bytes += json.get().len();
        self.open.push(json);
        if self.open_bytes >= ROW_BYTES { self.close_row() } else { Ok(()) }
    }

    fn close_row(&mut self) -> Result<()> {
        if !self.open.is_empty() {
            self.closed.push((self.position, pack(&self.open)?));
            self.position += self.open.len() as i64;
            self.open.clear();
            self.open_bytes = 0;
        }
        Ok(())
    }

    pub(super) async fn insert(
        mut self,
        run: &RunId,
        revision: i64,
        into: &mut AnyConnection,
    ) -> Result<()> {
        self.close_row()?;
        for (position, entries) in self.closed {
            query("INSERT INTO journal (run, position, revision, version, entries) VALUES ($1, $2, $3, $4, $5)")
                .bind(run.as_str())
                .bind(position)
                .bind(revision)
                .bind(VERSION)
                .bind(entries)
                .execute(&mut *into)
                .await?;
        }
        Ok(())
    }
}

impl Store {
    pub async fn journal(&self, id: &RunId) -> Result<StoredJournal> {
        self.journal_before(id, i64::MAX).await
    }

    /// Only the row that holds its plan.
    pub async fn start_of_journal(&self, id: &RunId) -> Result<StoredJournal> {
        self.journal_before(id, 1).await
    }

    async fn journal_before(&self, id: &RunId, position: i64) -> Result<StoredJournal> {
        let rows = query_as(
            "SELECT position, version, entries FROM journal WHERE run = $1 AND position < $2
             ORDER BY position",
        );
        Ok(StoredJournal(rows.bind(id.as_str()).bind(position).fetch_all(self.pool()).await?))
    }

    pub async fn open_runs_with_old_journals(&self) -> Result<Vec<RunId>> {
        let rows = query_scalar(
            "SELECT id FROM runs WHERE archive IS NULL AND ended_at IS NULL
                 AND EXISTS (SELECT 1 FROM journal WHERE run = id AND version < $1)",
        );
        rows.bind(VERSION)
            .fetch_all(self.pool())
            .await?
            .iter()
            .map(|id: &String| parse(id))
            .collect()
    }

    /// Does nothing if another controller has got there first.
    pub async fn replace_old_journal(&self, id: &RunId, rows: JournalRows) -> Result<()> {
        let mut transaction = self.pool().begin().await?;
        let delete = query("DELETE FROM journal WHERE run = $1 AND version < $2");
        let deleted = delete.bind(id.as_str()).bind(VERSION).execute(&mut *transaction).await?;
        if deleted.rows_affected() > 0 {
            // Revision 0 is news to no controller.
            rows.insert(id, 0, &mut transaction).await?;
            transaction.commit().await?;
        }
        Ok(())
    }
}
