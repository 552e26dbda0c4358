//! The database. One set of queries serves SQLite and PostgreSQL.

mod channels;
mod copy;
mod farm;
mod gates;
mod listings;
mod location;
mod lookups;
mod outbox;
mod overviews;
mod retention;
mod runs;
mod schedules;
mod schema;
mod scores;
#[cfg(test)]
mod tests;
mod tokens;

use std::fs::File;
use std::path::Path;
use std::sync::Arc;

use gfxfarm_jobs::blob;
use serde::Serialize;
use serde::de::DeserializeOwned;
use sqlx::{AnyPool, Connection};

pub use self::copy::Snapshot;
pub use self::farm::Revision;
use self::location::Access;
pub use self::location::Location;
use self::lookups::Lookups;
pub use self::outbox::Letter;
use self::outbox::Outbox;
pub use self::overviews::{EndedRun, RunEntry};
pub use self::schedules::{Booking, StoredSchedule};
pub use self::tokens::{Terms, Token};
use crate::error::{Error, Result};

const CONNECTIONS: u32 = 8;
/// One for a turn, while the pool checks the one from the turn before.
const TURN_CONNECTIONS: u32 = 2;

#[derive(Clone)]
pub struct Store {
    pool: AnyPool,
    pub outbox: Outbox,
    /// Apart, so that heartbeats never wait behind people reading reports.
    turns: AnyPool,
    tokens_by_hash: Arc<Lookups<Option<Token>>>,
    token_ids: Arc<Lookups<bool>>,
    _sqlite_lock: Option<Arc<File>>,
}

impl Store {
    /// With no URL, the database is a SQLite file in the state directory.
    pub async fn open(url: Option<&str>, state: &Path) -> Result<Store> {
        let location = Location::new(url, state)?;
        let lock = location.lock()?;
        let mut connection = location.connect(Access::Write).await?;
        schema::migrate(&mut connection, schema::LATEST).await?;
        connection.close().await?;
        let (pool, turns) = (location.pool(CONNECTIONS)?, location.pool(TURN_CONNECTIONS)?);
        // The first connection to SQLite changes its journal mode, for which it must be alone.
        pool.acquire().await?;
        Ok(Store {
            pool,
            turns,
            outbox: Outbox::default(),
            tokens_by_hash: Arc::default(),
            token_ids: Arc::default(),
            _sqlite_lock: lock.map(Arc::new),
        })
    }

    pub async fn close(&self) {
        self.turns.close().await;
        self.pool.close().await;
    }
}

fn pack(value: &impl Serialize) -> Result<Vec<u8>> {
    blob::pack(value).map_err(Error::damaged)
}

fn unpack<T: DeserializeOwned>(packed: &[u8]) -> Result<T> {
    blob::unpack(packed).map_err(Error::damaged)
}

fn to_json(value: &impl Serialize) -> Result<String> {
    serde_json::to_string(value).map_err(Error::damaged)
}

fn from_json<T: DeserializeOwned>(json: &str) -> Result<T> {
    serde_json::from_str(json).map_err(Error::damaged)
}

fn parse<T: std::str::FromStr<Err: ToString>>(text: &str) -> Result<T> {
    text.parse().map_err(Error::damaged)
}
