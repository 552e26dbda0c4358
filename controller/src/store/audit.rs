//! Who did what. Pruning leaves it alone.

use gfxfarm_jobs::text::one_line;
use gfxfarm_jobs::wire::AuditEntry;
use sqlx::{query, query_as};

use super::database::Store;
use crate::error::Result;
use crate::policy::model::Time;
use crate::system::now;

const MOST_LISTED: i64 = 10_000;
const LONGEST_SUBJECT: usize = 1000;

impl Store {
    /// The change has been made, so a failure here must not fail it. The log has it either way.
    pub async fn audit(&self, who: &str, action: &str, subject: &str) {
        let subject = one_line(subject, LONGEST_SUBJECT);
        tracing::info!(who, subject, "{action}");
        let insert =
            query("INSERT INTO audit (made_at, who, action, subject) VALUES ($1, $2, $3, $4)");
        let insert = insert.bind(now().0 as i64).bind(who).bind(action).bind(&subject);
        if let Err(error) = insert.execute(self.pool()).await {
            tracing::error!(who, action, subject, "the audit log lacks this change: {error}");
        }
    }

    /// The latest entries, oldest first.
    pub async fn audit_entries(&self, since: Time) -> Result<Vec<AuditEntry>> {
        let rows = query_as(
            "SELECT made_at, who, action, subject FROM audit WHERE made_at >= $1 ORDER BY made_at DESC LIMIT $2",
        );
        let rows: Vec<(i64, _, _, _)> =
            rows.bind(since.0 as i64).bind(MOST_LISTED).fetch_all(self.pool()).await?;
        let entry = |(at, who, action, subject)| AuditEntry { at: at as u64, who, action, subject };
        Ok(rows.into_iter().rev().map(entry).collect())
    }
}
