//! Announcements that a webhook has yet to accept. Each is stored along with what it announces.

use gfxfarm_jobs::wire::Announcement;
use serde::Serialize;
use sqlx::{Any, Transaction, query, query_as};

use super::database::Store;
use super::encoding::to_json;
use crate::error::Result;
use crate::policy::model::Time;

pub struct Notification {
    pub id: String,
    pub body: String,
    /// Its address. Empty for the operator's signed webhook.
    pub chat: String,
    pub written: Time,
    pub attempts: u32,
}

#[derive(Serialize)]
struct Body<'a> {
    #[serde(flatten)]
    announcement: &'a Announcement,
    timestamp: String,
}

pub(super) async fn enqueue(
    transaction: &mut Transaction<'static, Any>,
    chat: &str,
    body: &impl Serialize,
    now: Time,
) -> Result<()> {
    query("INSERT INTO outbox (id, body, written_at, due_at, attempts, chat) VALUES ($1, $2, $3, $3, 0, $4)")
        .bind(format!("msg_{}", hex::encode(rand::random::<[u8; 12]>())))
        .bind(to_json(body)?)
        .bind(now.0 as i64)
        .bind(chat)
        .execute(&mut **transaction)
        .await?;
    Ok(())
}

impl Store {
    pub(super) async fn announce(
        &self,
        transaction: &mut Transaction<'static, Any>,
        announcement: &Announcement,
        now: Time,
    ) -> Result<()> {
        if self.has_webhook() {
            enqueue(transaction, "", &Body { announcement, timestamp: now.to_string() }, now)
                .await?;
        }
        Ok(())
    }

    pub async fn due_notification(&self, now: Time) -> Result<Option<Notification>> {
        let row = query_as(
            "SELECT id, body, written_at, attempts, chat FROM outbox WHERE due_at <= $1 AND (chat <> '' OR $2 = 1)
             ORDER BY due_at, written_at LIMIT 1",
        );
        let row: Option<(_, _, i64, i64, _)> = row
            .bind(now.0 as i64)
            .bind(i64::from(self.has_webhook()))
            .fetch_optional(self.pool())
            .await?;
        Ok(row.map(|(id, body, written, attempts, chat)| Notification {
            chat,
            id,
            body,
            written: Time(written as u64),
            attempts: attempts as u32,
        }))
    }

    /// Counts an attempt, and keeps the notification from everyone until then. Returns false if another
    /// controller has counted one since the notification was read.
    pub async fn postpone(&self, notification: &Notification, until: Time) -> Result<bool> {
        let update = query(
            "UPDATE outbox SET due_at = $1, attempts = $3 + 1 WHERE id = $2 AND attempts = $3",
        );
        let update = update
            .bind(until.0 as i64)
            .bind(&notification.id)
            .bind(i64::from(notification.attempts));
        Ok(update.execute(self.pool()).await?.rows_affected() > 0)
    }

    pub async fn set_due(&self, notification: &Notification, due: Time) -> Result<()> {
        let update = query("UPDATE outbox SET due_at = $1 WHERE id = $2");
        Ok(update.bind(due.0 as i64).bind(&notification.id).execute(self.pool()).await.map(drop)?)
    }

    pub async fn discard(&self, notification: &Notification) -> Result<()> {
        let delete = query("DELETE FROM outbox WHERE id = $1").bind(&notification.id);
        Ok(delete.execute(self.pool()).await.map(drop)?)
    }
}
