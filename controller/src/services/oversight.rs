//! The audit log and the devices' time, over some period that ends now.

use gfxfarm_jobs::wire::{AuditEntry, Since, Usage};

use super::all::Services;
use crate::error::Result;
use crate::policy::model::Time;
use crate::system::now;

impl Services {
    pub async fn audit_entries(&self, since: &Since) -> Result<Vec<AuditEntry>> {
        self.store.audit_entries(start(since)).await
    }

    pub async fn usage(&self, since: &Since) -> Result<Usage> {
        self.freezer.score_ended_runs().await?;
        self.store.usage(start(since)).await
    }
}

fn start(since: &Since) -> Time {
    Time(since.seconds.map_or(0, |seconds| now().0.saturating_sub(seconds.saturating_mul(1000))))
}
