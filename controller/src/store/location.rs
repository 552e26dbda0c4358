//! Where a database is, and all that differs between reaching SQLite and PostgreSQL.

use std::fmt;
use std::fs::File;
use std::path::{Path, PathBuf};
use std::time::Duration;

use sqlx::any::AnyPoolOptions;
use sqlx::sqlite::SqliteConnectOptions;
use sqlx::{AnyConnection, AnyPool, Connection, Executor};

use crate::error::{Cause, Error, Result};

const SQLITE_SETUP: &str =
    "PRAGMA busy_timeout = 30000; PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL";
/// The server drops a controller that freezes or vanishes in a transaction, whose locks would
/// hold up every other. A limit that the operator has set stands.
const POSTGRES_SETUP: &str = "SELECT set_config(name, '10s', false) FROM pg_settings
    WHERE name IN ('idle_in_transaction_session_timeout', 'tcp_user_timeout') AND setting = '0'";
const POSTGRES_CONNECT_TIME: Duration = Duration::from_secs(10);
/// No server restarts as fast as this, so a busy connection is spared the test.
const TRUSTED_IDLE_TIME: Duration = Duration::from_millis(50);

pub enum Location {
    Postgres(String),
    Sqlite(PathBuf),
}

/// Leaves out a URL, which may hold a password.
impl fmt::Display for Location {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Location::Postgres(_) => f.write_str("PostgreSQL"),
            Location::Sqlite(path) => path.display().fmt(f),
        }
    }
}

#[derive(Clone, Copy)]
pub enum Access {
    Read,
    /// Creates a SQLite file that is missing.
    Write,
}

impl Location {
    /// With no URL, the database is a SQLite file in the state directory.
    pub fn new(url: Option<&str>, state: &Path) -> Result<Location> {
        let Some(url) = url else { return Ok(Location::Sqlite(state.join("farm.db"))) };
        match (url.split_once(':'), url.parse::<SqliteConnectOptions>()) {
            (Some(("postgres" | "postgresql", _)), _) if url::Url::parse(url).is_ok() => {
                Ok(Location::Postgres(url.to_owned()))
            }
            (Some(("sqlite", _)), Ok(file)) => Ok(Location::Sqlite(file.get_filename().to_owned())),
            _ => Err(Cause::Setting("--database takes a postgres:// or sqlite: URL".into()).into()),
        }
    }

    /// Keeps any other controller from a SQLite file until it is dropped.
    pub(super) fn lock(&self) -> Result<Option<File>> {
        let Location::Sqlite(path) = self else { return Ok(None) };
        let lock_path = path.with_added_extension("lock");
        let lock = File::create(&lock_path).map_err(Error::file(&lock_path))?;
        lock.try_lock().map_err(|_| Cause::StateInUse(path.clone()))?;
        Ok(Some(lock))
    }

    /// Tries once, and so can say why it failed, where a pool only says that it gave up.
    pub(super) async fn connect(&self, access: Access) -> Result<AnyConnection> {
        let url = self.url(access)?;
        let connected = tokio::time::timeout(POSTGRES_CONNECT_TIME, AnyConnection::connect(&url));
        match connected.await.map_err(|_| Cause::DatabaseSilent(POSTGRES_CONNECT_TIME))? {
            // The driver always sends it, and gfxfarm stores no floats.
            Err(error) if error.to_string().contains("extra_float_digits") => {
                let advice =
                    "add `ignore_startup_parameters = extra_float_digits` to pgbouncer.ini";
                Err(Cause::Setting(format!("--database: {error}; {advice}")).into())
            }
            connected => Ok(connected?),
        }
    }

    pub(super) fn pool(&self, connections: u32) -> Result<AnyPool> {
        let options = AnyPoolOptions::new().max_connections(connections).test_before_acquire(false);
        let (options, setup) = match self {
            Location::Postgres(_) => {
                let options = options.before_acquire(|connection, about| {
                    Box::pin(async move {
                        if about.idle_for > TRUSTED_IDLE_TIME {
                            connection.ping().await?;
                        }
                        Ok(true)
                    })
                });
                (options.acquire_timeout(POSTGRES_CONNECT_TIME), POSTGRES_SETUP)
            }
            Location::Sqlite(_) => (options, SQLITE_SETUP),
        };
        let options = options.after_connect(move |connection, _| {
            Box::pin(async move { connection.execute(setup).await.map(drop) })
        });
        Ok(options.connect_lazy(&self.url(Access::Write)?)?)
    }

    fn url(&self, access: Access) -> Result<String> {
        sqlx::any::install_default_drivers();
        let path = match self {
            Location::Postgres(url) => return Ok(url.clone()),
            Location::Sqlite(path) => std::path::absolute(path).map_err(Error::file(path))?,
        };
        let mut url = url::Url::from_file_path(&path)
            .map_err(|()| Cause::Setting("bad database path".into()))?;
        url.set_query(Some(match access {
            Access::Read => "mode=ro",
            Access::Write => "mode=rwc",
        }));
        Ok(url.as_str().replacen("file:", "sqlite:", 1))
    }
}
