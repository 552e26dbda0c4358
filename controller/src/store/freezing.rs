//! Stores all of an ended run's results. They appear at once, with the last transaction.

use gfxfarm_jobs::blob::Digest;
use gfxfarm_jobs::id::RunId;
use sqlx::query;

use super::cases::{CasePages, NamePages};
use super::database::Store;
use super::encoding::{pack, to_json};
use super::lessons::Lessons;
use super::scores::ScorePages;
use super::usage::insert_usage;
use super::writes::Writes;
use crate::error::Result;
use crate::policy::model::Time;
use crate::policy::results::Contents;
use crate::system::off_thread;
use crate::views::{CaseTable, Headline, Overview, RunUsage};

/// The optional parts are those that a run of the first release may have already.
pub struct FrozenRun {
    pub run: RunId,
    pub was_set_aside: bool,
    pub contents: Contents,
    pub cases: CasePages,
    pub case_table: CaseTable,
    /// For the listings that have no index yet.
    pub names: Vec<NamePages>,
    pub scores: Option<ScorePages>,
    pub report: Option<FrozenReport>,
    pub lessons: Option<Lessons>,
    pub usage: RunUsage,
}

pub struct FrozenReport {
    pub archive: Digest,
    pub headline: Headline,
    pub overview: Overview,
}

impl Store {
    /// Has no effect if another controller has frozen the run or set it aside meanwhile.
    pub async fn freeze(&self, frozen: FrozenRun, now: Time) -> Result<()> {
        let FrozenRun {
            run,
            was_set_aside,
            contents,
            cases,
            case_table,
            names,
            scores,
            report,
            lessons,
            usage,
        } = frozen;
        let pack_rest = move || {
            let report =
                report.map(|it| Ok((it.archive, to_json(&it.headline)?, pack(&it.overview)?)));
            Ok((pack(&contents)?, pack(&case_table)?, Option::<Result<_>>::transpose(report)?))
        };
        let packed: Result<_> = off_thread(pack_rest).await?;
        let (contents, case_table, report) = packed?;

        let mut writes = Writes::new(self.pool());
        cases.write(&run, &mut writes).await?;
        for pages in &names {
            pages.write(&mut writes).await?;
        }
        if let Some(scores) = &scores {
            scores.write_pages(&mut writes).await?;
        }
        if let Some(lessons) = &lessons {
            lessons.write_tasks(&mut writes, now).await?;
        }

        let mut transaction = writes.transaction().await?;
        let claim = query(
            "UPDATE runs SET frozen = 1, scored = 1, contents = $1, case_table = $4
             WHERE id = $2 AND frozen = 0 AND (damage IS NULL OR $3 = 1)",
        );
        let claim = claim.bind(contents).bind(run.as_str()).bind(i64::from(was_set_aside));
        if claim.bind(case_table).execute(&mut *transaction).await?.rows_affected() == 0 {
            transaction.rollback().await?;
            return self.delete_pages_if_pruned(&run).await;
        }
        if let Some((archive, headline, overview)) = report {
            query("UPDATE runs SET archive = $1, headline = $2, overview = $3 WHERE id = $4")
                .bind(archive.to_string())
                .bind(headline)
                .bind(overview)
                .bind(run.as_str())
                .execute(&mut *transaction)
                .await?;
        }
        if let Some(scores) = &scores {
            scores.write_card(self, &mut transaction, now).await?;
        }
        if let Some(lessons) = &lessons {
            lessons.write_pools(&mut transaction, now).await?;
        }
        insert_usage(&usage, &mut transaction).await?;
        Ok(transaction.commit().await?)
    }

    /// A run of the first release can be pruned while its cases are being frozen.
    async fn delete_pages_if_pruned(&self, run: &RunId) -> Result<()> {
        let delete = "DELETE FROM case_pages WHERE run = $1 AND NOT EXISTS (SELECT 1 FROM runs WHERE id = $1)";
        Ok(query(delete).bind(run.as_str()).execute(self.pool()).await.map(drop)?)
    }
}
