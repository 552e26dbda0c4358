//! The builds that have been published to each channel.

use gfxfarm_jobs::blob::Digest;
use gfxfarm_jobs::id::{ChannelName, RunId};
use gfxfarm_jobs::wire::{NewPublication, Publication, SubmittedBuild};
use sqlx::{query, query_as, query_scalar};

use super::database::Store;
use super::encoding::{from_json, parse, to_json};
use crate::error::Result;
use crate::policy::bisect::Candidate;
use crate::policy::model::Time;

type Row = (String, i64, String, String, Option<String>, Option<String>, String);

macro_rules! select {
    ($rest:literal) => {
        query_as(concat!(
            "SELECT channel, published_at, digest, version, source_commit, link, build FROM publications ",
            $rest
        ))
    };
}

impl Store {
    pub async fn publish(
        &self,
        channel: ChannelName,
        NewPublication { version, build, commit, link }: NewPublication,
        now: Time,
    ) -> Result<Publication> {
        // The last to be published is the newest, even by a controller whose clock is behind.
        let last = self.newest(&channel).await?.map_or(0, |(last, _)| last.published_at);
        let (digest, published_at) = (build.tree.digest(), now.0.max(last + 1));
        let insert = "INSERT INTO publications (channel, published_at, digest, version, source_commit, link, build)
            VALUES ($1, $2, $3, $4, $5, $6, $7)";
        query(insert)
            .bind(channel.as_str())
            .bind(published_at as i64)
            .bind(digest.to_string())
            .bind(version.as_deref().unwrap_or_default())
            .bind(commit.as_deref())
            .bind(link.as_deref())
            .bind(to_json(&SubmittedBuild { publication: None, ..build })?)
            .execute(self.pool())
            .await?;
        Ok(Publication { channel, version, build: digest, published_at, commit, link })
    }

    pub async fn newest(
        &self,
        channel: &ChannelName,
    ) -> Result<Option<(Publication, SubmittedBuild)>> {
        let newest = self.published(channel, u64::MAX, 1).await?.pop();
        Ok(newest.and_then(|Candidate { publication, build }| Some((publication, build?))))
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

    /// The last few that were published up to that moment, oldest first.
    pub async fn published(
        &self,
        channel: &ChannelName,
        until: u64,
        most: u32,
    ) -> Result<Vec<Candidate>> {
        let rows = select!(
            "WHERE channel = $1 AND published_at <= $2 ORDER BY published_at DESC LIMIT $3"
        );
        let rows = rows.bind(channel.as_str()).bind(i64::try_from(until).unwrap_or(i64::MAX));
        rows.bind(i64::from(most))
            .fetch_all(self.pool())
            .await?
            .into_iter()
            .rev()
            .map(read)
            .collect()
    }

    /// In any channel, oldest first.
    pub async fn publications_of(&self, build: Digest) -> Result<Vec<Candidate>> {
        let rows = select!("WHERE digest = $1 ORDER BY published_at").bind(build.to_string());
        rows.fetch_all(self.pool()).await?.into_iter().map(read).collect()
    }

    pub async fn count_published_between(
        &self,
        older: &Publication,
        newer: &Publication,
    ) -> Result<u64> {
        let count = query_scalar(
            "SELECT COUNT(*) FROM publications WHERE channel = $1 AND published_at > $2 AND published_at < $3",
        );
        let count = count.bind(newer.channel.as_str()).bind(older.published_at as i64);
        let count: i64 = count.bind(newer.published_at as i64).fetch_one(self.pool()).await?;
        Ok(count as u64)
    }

    /// Empty for a run that has no channel, and for a side run.
    pub async fn builds_of_run(&self, run: &RunId) -> Result<Vec<Publication>> {
        let rows = select!("JOIN run_builds USING (channel, published_at) WHERE run = $1")
            .bind(run.as_str());
        let rows = rows.fetch_all(self.pool()).await?;
        rows.into_iter().map(|row| Ok(read(row)?.publication)).collect()
    }
}

fn read((channel, published_at, digest, version, commit, link, build): Row) -> Result<Candidate> {
    let publication = Publication {
        channel: parse(&channel)?,
        version: Some(version).filter(|version| !version.is_empty()),
        build: parse(&digest)?,
        published_at: published_at as u64,
        commit,
        link,
    };
    let build = (!build.is_empty()).then(|| from_json::<SubmittedBuild>(&build)).transpose()?;
    let build = build.map(|it| SubmittedBuild { publication: Some(publication.clone()), ..it });
    Ok(Candidate { publication, build })
}
