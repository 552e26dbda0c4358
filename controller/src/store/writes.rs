//! Splits a great many writes among short transactions, since SQLite lets only one writer in at a
//! time and heartbeats must not wait behind a large run's results.

use std::time::Duration;

use sqlx::any::AnyArguments;
use sqlx::query::Query;
use sqlx::{Any, AnyPool, Transaction};

use crate::error::Result;

const ROWS: usize = 256;
const BYTES: usize = 4 << 20;
/// SQLite keeps no queue for its lock, so a waiting writer needs a gap in which to try again.
const PAUSE: Duration = Duration::from_millis(25);

pub struct Writes<'a> {
    pool: &'a AnyPool,
    transaction: Option<Transaction<'static, Any>>,
    rows: usize,
    bytes: usize,
}

impl<'a> Writes<'a> {
    pub fn new(pool: &'a AnyPool) -> Writes<'a> {
        Writes { pool, transaction: None, rows: 0, bytes: 0 }
    }

    /// The statement must be safe to repeat, and to leave done if what follows it is not.
    pub async fn add(
        &mut self,
        statement: Query<'_, Any, AnyArguments>,
        bytes: usize,
    ) -> Result<()> {
        let mut transaction = self.transaction().await?;
        statement.execute(&mut *transaction).await?;
        self.rows += 1;
        self.bytes += bytes;
        if self.rows < ROWS && self.bytes < BYTES {
            self.transaction = Some(transaction);
            return Ok(());
        }
        transaction.commit().await?;
        *self = Writes::new(self.pool);
        tokio::time::sleep(PAUSE).await;
        Ok(())
    }

    /// The one that holds the latest writes, for the caller to add to and commit.
    pub async fn transaction(&mut self) -> Result<Transaction<'static, Any>> {
        match self.transaction.take() {
            Some(transaction) => Ok(transaction),
            None => Ok(self.pool.begin().await?),
        }
    }
}
