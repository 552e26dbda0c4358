//! The connections to the database, and the little that is remembered beside it.

use std::fs::File;
use std::path::Path;
use std::sync::Arc;

use sqlx::{AnyPool, Connection};

use super::damage::DamageLog;
use super::location::{Access, Location};
use super::lookups::Lookups;
use super::schema;
use super::token::Token;
use crate::error::{Cause, Result};

const CONNECTIONS: u32 = 8;
/// One for a transaction, while the pool checks the one from the transaction before.
const WRITER_CONNECTIONS: u32 = 2;

#[derive(Clone)]
pub struct Store {
    pool: AnyPool,
    /// Apart, so that heartbeats never wait behind people reading reports.
    writer_pool: AnyPool,
    has_webhook: bool,
    damage: Arc<DamageLog>,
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
        Store::connect(&location, lock).await
    }

    /// For a small change while a controller may be serving. It neither locks nor upgrades.
    pub async fn open_beside_controller(location: &Location) -> Result<Store> {
        if schema::version(&mut location.connect(Access::Read).await?).await? < schema::LATEST {
            return Err(Cause::Setting(
                "the database is of an older gfxfarm; upgrade its controller first".into(),
            )
            .into());
        }
        Store::connect(location, None).await
    }

    async fn connect(location: &Location, lock: Option<File>) -> Result<Store> {
        let (pool, writer_pool) = (location.pool(CONNECTIONS)?, location.pool(WRITER_CONNECTIONS)?);
        // The first connection to SQLite changes its journal mode, for which it must be alone.
        pool.acquire().await?;
        Ok(Store {
            pool,
            writer_pool,
            has_webhook: false,
            damage: Arc::default(),
            tokens_by_hash: Arc::default(),
            token_ids: Arc::default(),
            _sqlite_lock: lock.map(Arc::new),
        })
    }

    /// Without one, no announcement is kept.
    pub fn with_webhook(self, has_webhook: bool) -> Store {
        Store { has_webhook, ..self }
    }

    pub fn damage(&self) -> &DamageLog {
        &self.damage
    }

    pub(super) fn has_webhook(&self) -> bool {
        self.has_webhook
    }

    pub(super) fn pool(&self) -> &AnyPool {
        &self.pool
    }

    pub(super) fn writer_pool(&self) -> &AnyPool {
        &self.writer_pool
    }

    pub(super) fn tokens_by_hash(&self) -> &Lookups<Option<Token>> {
        &self.tokens_by_hash
    }

    pub(super) fn token_ids(&self) -> &Lookups<bool> {
        &self.token_ids
    }

    pub async fn close(&self) {
        self.writer_pool.close().await;
        self.pool.close().await;
    }
}
