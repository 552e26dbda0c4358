//! The builds that have been published to each channel.

use gfxfarm_jobs::blob::Digest;
use gfxfarm_jobs::id::ChannelName;
use gfxfarm_jobs::wire::{NewPublication, Publication, SubmittedBuild};
use sqlx::{query, query_as, query_scalar};

use super::database::Store;
use super::encoding::{from_json, parse, to_json};
use crate::error::Result;
use crate::policy::model::Time;

impl Store {
    pub async fn publish(
        &self,
        channel: ChannelName,
        NewPublication { version, build }: NewPublication,
        now: Time,
    ) -> Result<Publication> {
        // The last to be published is the newest, even by a controller whose clock is behind.
        let last = self.newest(&channel).await?.map_or(0, |(last, _)| last.published_at);
        let (digest, published_at) = (build.tree.digest(), now.0.max(last + 1));
        query("INSERT INTO publications (channel, published_at, digest, version, build) VALUES ($1, $2, $3, $4, $5)")
            .bind(channel.as_str())
            .bind(published_at as i64)
            .bind(digest.to_string())
            .bind(version.as_deref().unwrap_or_default())
            .bind(to_json(&build)?)
            .execute(self.pool())
            .await?;
        Ok(Publication { channel, version, build: digest, published_at })
    }

    pub async fn newest(
        &self,
        channel: &ChannelName,
    ) -> Result<Option<(Publication, SubmittedBuild)>> {
        let row = query_as(
            "SELECT published_at, version, build FROM publications WHERE channel = $1
             ORDER BY published_at DESC LIMIT 1",
        );
        let row = row.bind(channel.as_str()).fetch_optional(self.pool()).await?;
        let Some((published_at, version, build)): Option<(i64, String, String)> = row else {
            return Ok(None);
        };
        let build: SubmittedBuild = from_json(&build)?;
        let publication = Publication {
            channel: channel.clone(),
            version: Some(version).filter(|version| !version.is_empty()),
            build: build.tree.digest(),
            published_at: published_at as u64,
        };
        Ok(Some((publication, build)))
    }

    /// The newest build of each.
    pub async fn channels(&self) -> Result<Vec<Publication>> {
        let names = query_scalar("SELECT DISTINCT channel FROM publications ORDER BY channel");
        let mut newest = Vec::new();
        for name in names.fetch_all(self.pool()).await? as Vec<String> {
            newest.extend(self.newest(&parse(&name)?).await?.map(|(publication, _)| publication));
        }
        Ok(newest)
    }

    pub async fn version_of(&self, build: Digest) -> Result<Option<String>> {
        let row = query_scalar(
            "SELECT version FROM publications WHERE digest = $1 AND version <> ''
             ORDER BY published_at LIMIT 1",
        );
        Ok(row.bind(build.to_string()).fetch_optional(self.pool()).await?)
    }
}
