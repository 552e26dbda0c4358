//! The database. One set of queries serves SQLite and PostgreSQL.

mod channels;
mod farm;
mod gates;
mod outbox;
mod overviews;
mod retention;
mod runs;
mod schedules;
mod scores;
mod tokens;

use std::fs::File;
use std::path::Path;
use std::sync::Arc;

use gfxfarm_jobs::blob;
use serde::Serialize;
use serde::de::DeserializeOwned;
use sqlx::any::AnyPoolOptions;
use sqlx::migrate::{MigrateError, Migration, MigrationType, Migrator};
use sqlx::sqlite::SqliteConnectOptions;
use sqlx::{AnyPool, Executor, SqlSafeStr};

pub use self::farm::Revision;
pub use self::outbox::Letter;
use self::outbox::Outbox;
pub use self::schedules::{Booking, StoredSchedule};
pub use self::tokens::{Terms, Token};
use crate::error::{Cause, Error, Result};

/// A released migration is never edited: its checksum is in every database that it has run on.
const MIGRATIONS: &[(&str, &str)] = &[("farm", include_str!("../../migrations/1_farm.sql"))];
const CONNECTIONS: u32 = 8;
const SQLITE_SETUP: &str =
    "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA busy_timeout = 30000";

#[derive(Clone)]
pub struct Store {
    pool: AnyPool,
    pub outbox: Outbox,
    _sqlite_lock: Option<Arc<File>>,
}

impl Store {
    /// With no URL, the database is a SQLite file in the state directory.
    pub async fn open(url: Option<&str>, state: &Path) -> Result<Store> {
        sqlx::any::install_default_drivers();
        let options = AnyPoolOptions::new().max_connections(CONNECTIONS).test_before_acquire(false);
        let store = match url {
            Some(url) if url.starts_with("postgres://") || url.starts_with("postgresql://") => {
                Store {
                    pool: options.connect(url).await?,
                    outbox: Outbox::default(),
                    _sqlite_lock: None,
                }
            }
            Some(url) => {
                let refusal =
                    || Cause::Setting("--database takes a postgres:// or sqlite: URL".into());
                let file =
                    url.parse::<SqliteConnectOptions>().ok().filter(|_| url.starts_with("sqlite:"));
                Store::open_sqlite(file.ok_or_else(refusal)?.get_filename(), options).await?
            }
            None => Store::open_sqlite(&state.join("farm.db"), options).await?,
        };
        store.migrate().await?;
        Ok(store)
    }

    async fn open_sqlite(path: &Path, options: AnyPoolOptions) -> Result<Store> {
        let path = std::path::absolute(path).map_err(Error::file(path))?;
        let lock_path = path.with_added_extension("lock");
        let lock = File::create(&lock_path).map_err(Error::file(&lock_path))?;
        lock.try_lock().map_err(|_| Cause::StateInUse(path.clone()))?;
        let mut url = url::Url::from_file_path(&path)
            .map_err(|()| Cause::Setting("bad database path".into()))?;
        url.set_query(Some("mode=rwc"));
        let url = url.as_str().replacen("file:", "sqlite:", 1);
        let options = options.after_connect(|connection, _| {
            Box::pin(async { connection.execute(SQLITE_SETUP).await.map(drop) })
        });
        Ok(Store {
            pool: options.connect(&url).await?,
            outbox: Outbox::default(),
            _sqlite_lock: Some(Arc::new(lock)),
        })
    }

    async fn migrate(&self) -> Result<()> {
        let migrations = (1..).zip(MIGRATIONS).map(|(version, &(name, sql))| {
            Migration::new(version, name.into(), MigrationType::Simple, sql.into_sql_str(), false)
        });
        Migrator::with_migrations(migrations.collect()).run(&self.pool).await.map_err(|error| {
            match error {
                MigrateError::VersionMissing(version) => Cause::NewerSchema(version).into(),
                error => Cause::Migration(error).into(),
            }
        })
    }

    pub async fn close(&self) {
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
