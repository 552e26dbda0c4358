//! The agents' programs that the operator has published.

use gfxfarm_jobs::wire::AgentRelease;
use sqlx::{query, query_scalar};

use super::database::Store;
use super::encoding::{from_json, to_json};
use crate::error::Result;

impl Store {
    pub async fn agent_releases(&self) -> Result<Vec<AgentRelease>> {
        let rows: Vec<String> =
            query_scalar("SELECT signed FROM agent_releases").fetch_all(self.pool()).await?;
        rows.iter().map(|row| from_json(row)).collect()
    }

    pub async fn add_agent_release(&self, release: &AgentRelease) -> Result<()> {
        let upsert = query(
            "INSERT INTO agent_releases (platform, version, signed) VALUES ($1, $2, $3)
             ON CONFLICT (platform, version) DO UPDATE SET signed = excluded.signed",
        );
        let upsert = upsert
            .bind(&release.platform)
            .bind(release.version.to_string())
            .bind(to_json(release)?);
        Ok(upsert.execute(self.pool()).await.map(drop)?)
    }
}
