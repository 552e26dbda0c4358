//! Schedules and their slots. A slot is decided by the one controller that moves its schedule on.

use gfxfarm_jobs::id::{RunId, ScheduleName};
use gfxfarm_jobs::wire::{Announcement, Publication, Schedule, Slot, Submission};
use sqlx::{Any, Transaction, query, query_as, query_scalar};

use super::database::Store;
use super::encoding::{from_json, gate_verdict, parse, to_json};
use crate::error::Result;
use crate::policy::model::Time;

const SLOTS_LISTED: i64 = 14;

pub struct StoredSchedule {
    pub schedule: Schedule,
    pub job: String,
    pub done_until: Time,
    /// What the last slot that ran was given.
    pub tested: Vec<Publication>,
}

/// A slot with its run yet to be submitted, if it has one.
pub struct Booking {
    pub schedule: ScheduleName,
    pub slot: Slot,
    pub submission: Option<Submission>,
}

impl Store {
    /// Returns false if the name is taken. A replacement with the same times keeps a waiting slot.
    pub async fn add_schedule(
        &self,
        schedule: &Schedule,
        job: &str,
        replace: bool,
        now: Time,
    ) -> Result<bool> {
        let upsert = "INSERT INTO schedules (name, job, times, schedule, done_until, tested)
            VALUES ($1, $2, $3, $4, $5, '[]')
            ON CONFLICT (name) DO UPDATE SET job = $2, times = $3, schedule = $4,
                done_until = CASE WHEN schedules.times = $3 THEN schedules.done_until ELSE $5 END
            WHERE $6 = 1";
        let upsert = query(upsert)
            .bind(schedule.name.as_str())
            .bind(job)
            .bind(format!("{} {}", schedule.cron, schedule.zone))
            .bind(to_json(schedule)?)
            .bind(now.0 as i64)
            .bind(i64::from(replace));
        Ok(upsert.execute(self.pool()).await?.rows_affected() > 0)
    }

    /// Returns false if there was none.
    pub async fn remove_schedule(&self, name: &ScheduleName) -> Result<bool> {
        let mut transaction = self.pool().begin().await?;
        let delete = query("DELETE FROM schedules WHERE name = $1").bind(name.as_str());
        let found = delete.execute(&mut *transaction).await?.rows_affected() > 0;
        query("DELETE FROM slots WHERE schedule = $1")
            .bind(name.as_str())
            .execute(&mut *transaction)
            .await?;
        transaction.commit().await?;
        Ok(found)
    }

    pub async fn schedules(&self) -> Result<Vec<StoredSchedule>> {
        let rows =
            query_as("SELECT schedule, job, done_until, tested FROM schedules ORDER BY name");
        let read = |(schedule, job, done_until, tested): (String, String, i64, String)| {
            let (schedule, tested) = (from_json(&schedule)?, from_json(&tested)?);
            Ok(StoredSchedule { schedule, job, done_until: Time(done_until as u64), tested })
        };
        rows.fetch_all(self.pool()).await?.into_iter().map(read).collect()
    }

    /// Keeps the booking and moves the schedule on, unless it has changed since `from` was read.
    pub async fn book(
        &self,
        from: &StoredSchedule,
        done_until: Time,
        booking: &Booking,
        now: Time,
    ) -> Result<bool> {
        let Slot { manual, run, builds, at, .. } = &booking.slot;
        let mut transaction = self.pool().begin().await?;
        if !manual {
            let update = "UPDATE schedules SET done_until = $1, tested = $2 WHERE name = $3 AND done_until = $4";
            let update = query(update)
                .bind(done_until.0 as i64)
                .bind(to_json(if run.is_some() { builds } else { &from.tested })?)
                .bind(booking.schedule.as_str())
                .bind(from.done_until.0 as i64);
            if update.execute(&mut *transaction).await?.rows_affected() == 0 {
                return Ok(false);
            }
        }
        let insert = "INSERT INTO slots (schedule, slot_at, manual, slot, run, submission)
            VALUES ($1, $2, $3, $4, $5, $6) ON CONFLICT DO NOTHING";
        let insert = query(insert)
            .bind(booking.schedule.as_str())
            .bind(*at as i64)
            .bind(i64::from(*manual))
            .bind(to_json(&booking.slot)?)
            .bind(run.as_ref().map_or("", RunId::as_str))
            .bind(booking.submission.as_ref().map(to_json).transpose()?.unwrap_or_default());
        if insert.execute(&mut *transaction).await?.rows_affected() > 0 {
            self.announce_problem(&mut transaction, booking, now).await?;
        }
        transaction.commit().await?;
        Ok(true)
    }

    pub async fn unstarted_slots(&self) -> Result<Vec<Booking>> {
        let rows = query_as(
            "SELECT schedule, slot, submission FROM slots WHERE submission <> '' ORDER BY slot_at",
        );
        let read = |(schedule, slot, submission): (String, String, String)| {
            let (schedule, slot) = (parse(&schedule)?, from_json(&slot)?);
            Ok(Booking { schedule, slot, submission: Some(from_json(&submission)?) })
        };
        rows.fetch_all(self.pool()).await?.into_iter().map(read).collect()
    }

    /// The slot's run has been submitted, or it has none after all.
    pub async fn close_slot(&self, booking: &Booking, now: Time) -> Result<()> {
        let mut transaction = self.pool().begin().await?;
        let update = "UPDATE slots SET submission = '', slot = $1
            WHERE schedule = $2 AND slot_at = $3 AND manual = $4 AND submission <> ''";
        let update = query(update)
            .bind(to_json(&booking.slot)?)
            .bind(booking.schedule.as_str())
            .bind(booking.slot.at as i64)
            .bind(i64::from(booking.slot.manual));
        if update.execute(&mut *transaction).await?.rows_affected() > 0
            && booking.slot.run.is_none()
        {
            self.announce_problem(&mut transaction, booking, now).await?;
        }
        Ok(transaction.commit().await?)
    }

    async fn announce_problem(
        &self,
        transaction: &mut Transaction<'static, Any>,
        booking: &Booking,
        now: Time,
    ) -> Result<()> {
        let Some(problem) = &booking.slot.problem else { return Ok(()) };
        let (schedule, slot) = (booking.schedule.clone(), booking.slot.clone());
        tracing::warn!("schedule {schedule}: {problem}");
        self.announce(transaction, &Announcement::ScheduleMissed { schedule, slot }, now).await
    }

    pub async fn slots(&self, schedule: &ScheduleName) -> Result<Vec<Slot>> {
        let rows = query_as(
            "SELECT slot, COALESCE(verdict, '') FROM slots LEFT JOIN scorecards USING (run)
             WHERE schedule = $1 ORDER BY slot_at DESC LIMIT $2",
        );
        let rows = rows.bind(schedule.as_str()).bind(SLOTS_LISTED).fetch_all(self.pool()).await?;
        let read = |(slot, verdict): (String, String)| {
            Ok(Slot { gate: gate_verdict(verdict), ..from_json(&slot)? })
        };
        rows.into_iter().map(read).collect()
    }

    /// Scheduled runs that have ended and have no decision, oldest first.
    pub async fn ungated_runs(&self) -> Result<Vec<RunId>> {
        let rows = query_scalar(
            "SELECT run FROM slots JOIN scorecards USING (run) WHERE verdict = '' ORDER BY dated",
        );
        rows.fetch_all(self.pool()).await?.iter().map(|run: &String| parse(run)).collect()
    }

    /// Scheduled runs that have a decision and have yet to be bisected, oldest first.
    pub async fn unbisected_runs(&self) -> Result<Vec<(RunId, ScheduleName)>> {
        let rows = query_as(
            "SELECT run, schedule FROM slots JOIN scorecards USING (run)
             WHERE verdict <> '' AND bisected = 0 ORDER BY dated",
        );
        let rows: Vec<(String, String)> = rows.fetch_all(self.pool()).await?;
        rows.iter().map(|(run, schedule)| Ok((parse(run)?, parse(schedule)?))).collect()
    }

    pub async fn note_bisected(&self, run: &RunId) -> Result<()> {
        let update = query("UPDATE slots SET bisected = 1 WHERE run = $1").bind(run.as_str());
        Ok(update.execute(self.pool()).await.map(drop)?)
    }

    /// Empty unless a schedule made the run.
    pub async fn builds_of_slot(&self, run: &RunId) -> Result<Vec<Publication>> {
        let row = query_scalar("SELECT slot FROM slots WHERE run = $1").bind(run.as_str());
        let slot: Option<String> = row.fetch_optional(self.pool()).await?;
        Ok(slot
            .map(|slot| from_json::<Slot>(&slot))
            .transpose()?
            .map_or(Vec::new(), |it| it.builds))
    }
}
