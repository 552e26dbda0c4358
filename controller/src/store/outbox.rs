//! Announcements that a webhook has yet to accept. Each is stored along with what it announces.

use gfxfarm_jobs::wire::Announcement;
use serde::Serialize;
use sqlx::{Any, Transaction, query, query_as};

use super::{Store, to_json};
use crate::error::Result;
use crate::policy::Time;

#[derive(Clone, Copy, Default)]
pub struct Outbox {
    /// With no webhook, nothing is kept.
    pub is_open: bool,
}

pub struct Letter {
    pub id: String,
    pub body: String,
    pub written: Time,
    pub attempts: u32,
}

#[derive(Serialize)]
struct Body<'a> {
    #[serde(flatten)]
    announcement: &'a Announcement,
    timestamp: String,
}

impl Outbox {
    pub(super) async fn add(
        self,
        transaction: &mut Transaction<'static, Any>,
        announcement: &Announcement,
        now: Time,
    ) -> Result<()> {
        if self.is_open {
            query("INSERT INTO outbox (id, body, written_at, due_at, attempts) VALUES ($1, $2, $3, $3, 0)")
                .bind(format!("msg_{}", hex::encode(rand::random::<[u8; 12]>())))
                .bind(to_json(&Body { announcement, timestamp: now.to_string() })?)
                .bind(now.0 as i64)
                .execute(&mut **transaction)
                .await?;
        }
        Ok(())
    }
}

impl Store {
    pub async fn due_letter(&self, now: Time) -> Result<Option<Letter>> {
        let row = query_as(
            "SELECT id, body, written_at, attempts FROM outbox WHERE due_at <= $1
             ORDER BY due_at LIMIT 1",
        );
        let row: Option<(_, _, i64, i64)> =
            row.bind(now.0 as i64).fetch_optional(&self.pool).await?;
        Ok(row.map(|(id, body, written, attempts)| Letter {
            id,
            body,
            written: Time(written as u64),
            attempts: attempts as u32,
        }))
    }

    /// Counts an attempt, and keeps the letter from everyone until then. Returns false if another
    /// controller has counted one since the letter was read.
    pub async fn postpone(&self, letter: &Letter, until: Time) -> Result<bool> {
        let update = query(
            "UPDATE outbox SET due_at = $1, attempts = $3 + 1 WHERE id = $2 AND attempts = $3",
        );
        let update = update.bind(until.0 as i64).bind(&letter.id).bind(i64::from(letter.attempts));
        Ok(update.execute(&self.pool).await?.rows_affected() > 0)
    }

    pub async fn set_due(&self, letter: &Letter, due: Time) -> Result<()> {
        let update = query("UPDATE outbox SET due_at = $1 WHERE id = $2");
        Ok(update.bind(due.0 as i64).bind(&letter.id).execute(&self.pool).await.map(drop)?)
    }

    pub async fn discard(&self, letter: &Letter) -> Result<()> {
        let delete = query("DELETE FROM outbox WHERE id = $1").bind(&letter.id);
        Ok(delete.execute(&self.pool).await.map(drop)?)
    }
}
