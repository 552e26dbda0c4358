//! How much each schedule's chat has been told of its slots.

use gfxfarm_jobs::id::ScheduleName;
use gfxfarm_jobs::report::Verdict;
use gfxfarm_jobs::wire::Slot;
use sqlx::{query, query_as, query_scalar};

use super::database::Store;
use super::encoding::{from_json, gate_verdict, parse};
use super::outbox::enqueue;
use crate::error::Result;
use crate::policy::model::Time;

/// The numbers are stored.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Told {
    Nothing = 0,
    /// That the line broke. Its bisections have yet to end.
    Verdict = 1,
    All = 2,
}

pub struct UntoldSlot {
    pub schedule: ScheduleName,
    pub slot: Slot,
    pub told: Told,
}

impl Store {
    /// Those that were missed, or whose gate has had its last word, oldest first.
    pub async fn untold_slots(&self) -> Result<Vec<UntoldSlot>> {
        let rows = query_as(
            "SELECT schedule, slot, told FROM slots LEFT JOIN scorecards USING (run)
             WHERE told < 2 AND submission = '' AND (bisected = 1 OR run NOT IN (SELECT id FROM runs)) ORDER BY slot_at",
        );
        let read = |(schedule, slot, told): (String, String, i64)| {
            let told = if told == 0 { Told::Nothing } else { Told::Verdict };
            Ok(UntoldSlot { schedule: parse(&schedule)?, slot: from_json(&slot)?, told })
        };
        rows.fetch_all(self.pool()).await?.into_iter().map(read).collect()
    }

    /// A night that was accepted has passed, whatever it has been held against since.
    pub async fn gate_before(&self, slot: &UntoldSlot) -> Result<Option<Verdict>> {
        let row = query_scalar(
            "SELECT CASE WHEN accepted_under IS NULL THEN verdict ELSE 'passed' END
             FROM slots JOIN scorecards USING (run)
             WHERE schedule = $1 AND slot_at < $2 AND verdict <> '' ORDER BY slot_at DESC LIMIT 1",
        );
        let row = row.bind(slot.schedule.as_str()).bind(slot.slot.at as i64);
        Ok(row.fetch_optional(self.pool()).await?.and_then(gate_verdict))
    }

    /// `message` is a chat's address and its text. It is queued by one controller alone.
    pub async fn tell(
        &self,
        slot: &UntoldSlot,
        told: Told,
        message: Option<(&str, String)>,
        now: Time,
    ) -> Result<()> {
        let mut transaction = self.pool().begin().await?;
        let claim = query("UPDATE slots SET told = $1 WHERE schedule = $2 AND slot_at = $3 AND manual = $4 AND told = $5")
            .bind(told as i64)
            .bind(slot.schedule.as_str())
            .bind(slot.slot.at as i64)
            .bind(i64::from(slot.slot.manual))
            .bind(slot.told as i64);
        if claim.execute(&mut *transaction).await?.rows_affected() > 0
            && let Some((chat, text)) = message
        {
            enqueue(&mut transaction, chat, &serde_json::json!({ "text": text }), now).await?;
        }
        Ok(transaction.commit().await?)
    }
}
