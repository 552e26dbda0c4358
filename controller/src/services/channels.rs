//! Finds published builds by name or by digest, and says what has become of each.

use std::collections::{BTreeMap, BTreeSet};

use gfxfarm_jobs::blob::{Blob, Digest, Tree};
use gfxfarm_jobs::id::ChannelName;
use gfxfarm_jobs::text::{list, suggestion};
use gfxfarm_jobs::wire::{BuildRun, ChannelBuild, Publication, SubmittedBuild};

use crate::error::{Error, Result};
use crate::policy::bisect::Candidate;
use crate::policy::model::{Refused, Time};
use crate::policy::results::LineRun;
use crate::store::{Blobs, Store};

/// Of one job, when looking for those that a digest may be in.
const MAX_LINES: u32 = 100;

#[derive(Clone)]
pub struct Channels {
    store: Store,
    blobs: Blobs,
}

impl Channels {
    pub fn new(store: &Store, blobs: &Blobs) -> Channels {
        Channels { store: store.clone(), blobs: blobs.clone() }
    }

    /// Oldest first.
    pub async fn builds(&self, channel: &ChannelName) -> Result<Vec<ChannelBuild>> {
        let (published, mut latest) =
            (self.published(channel).await?, BTreeMap::<_, Vec<LineRun>>::new());
        for (at, run) in self.store.ended_in_channel(channel, None).await? {
            let runs = latest.entry(at).or_default();
            let is_same_line =
                |it: &LineRun| it.summary.job == run.summary.job && it.line == run.line;
            if run.is_finished() && !runs.iter().any(is_same_line) {
                runs.push(run);
            }
        }
        let describe = |Candidate { publication, build }| {
            let runs = latest.remove(&publication.published_at).unwrap_or_default();
            let brief = |LineRun { summary, gate, .. }| BuildRun {
                job: summary.job,
                run: summary.run,
                verdict: summary.verdict,
                gate,
            };
            ChannelBuild {
                publication,
                is_kept: build.is_some(),
                signer: build.and_then(|build| Some(build.signature?.signer)),
                verdict: runs.iter().filter_map(LineRun::verdict).max(),
                runs: runs.into_iter().map(brief).collect(),
            }
        };
        Ok(published.into_iter().map(describe).collect())
    }

    /// Takes `CHANNEL@VERSION` or a digest. Where a name has been used twice, the newer build has it.
    pub async fn find(&self, name: &str) -> Result<SubmittedBuild> {
        let Some((channel, version)) = name.split_once('@') else {
            return self.with_digest(name.parse().map_err(invalid)?).await;
        };
        let channel = channel.parse().map_err(invalid)?;
        let published = self.published(&channel).await?;
        let Some(found) = published.iter().rfind(|it| it.publication.name() == version) else {
            let names = Vec::from_iter(published.iter().map(|it| it.publication.name()));
            let hint = suggestion(version, names.iter().map(String::as_str));
            return Err(Refused::Unknown(format!("{channel} has no build {version}{hint}")).into());
        };
        let gone = || Refused::Unknown(format!("{name} has been pruned; publish it again")).into();
        found.build.clone().ok_or_else(gone)
    }

    /// What a run of these builds is of, if every one had been published by then, and otherwise
    /// nothing. Where a build is in several channels, it is in one that the job has run on, if any.
    pub async fn identify(
        &self,
        job: &str,
        builds: &[Digest],
        until: Time,
    ) -> Result<Vec<Publication>> {
        let mut found = Vec::new();
        for &digest in BTreeSet::from_iter(builds) {
            let all =
                self.store.publications_of(digest).await?.into_iter().map(|it| it.publication);
            let mut all = Vec::from_iter(all.filter(|it| it.published_at <= until.0));
            let Some(mut channel) = all.first().map(|first| first.channel.clone()) else {
                return Ok(Vec::new());
            };
            let lines = self.store.lines(Some(job), MAX_LINES).await?;
            let mut used = lines.into_iter().flat_map(|(_, line)| line.channels);
            channel = used.find(|used| all.iter().any(|it| it.channel == *used)).unwrap_or(channel);
            all.retain(|it| it.channel == channel);
            found.extend(all.pop());
        }
        Ok(found)
    }

    /// The channel's own record of a build that a client has named, so that it cannot make one up.
    pub async fn confirm(&self, claimed: &Publication, build: Digest) -> Result<Publication> {
        let found = self.store.published(&claimed.channel, claimed.published_at, 1).await?.pop();
        let found =
            found.map(|it| it.publication).filter(|it| it.published_at == claimed.published_at);
        found
            .filter(|it| it.build == build)
            .ok_or_else(|| invalid(format!("{claimed} is not {build}")))
    }

    /// All of the channel's builds, oldest first, of which there is at least one.
    pub async fn published(&self, channel: &ChannelName) -> Result<Vec<Candidate>> {
        let published = self.store.published(channel, u64::MAX, u32::MAX).await?;
        if !published.is_empty() {
            return Ok(published);
        }
        let known = list(self.store.channels().await?.iter().map(|newest| &newest.channel));
        let known = if known.is_empty() { "none" } else { &known };
        Err(Refused::Unknown(format!("there is no channel {channel}; the farm has {known}")).into())
    }

    /// One that was never published will do if it is a single archive that the farm still has.
    async fn with_digest(&self, digest: Digest) -> Result<SubmittedBuild> {
        let published = self.store.publications_of(digest).await?;
        if let Some(build) = published.into_iter().rev().find_map(|it| it.build) {
            return Ok(SubmittedBuild { publication: None, ..build });
        }
        let size = match self.blobs.size(digest).await {
            Err(error) if error.is_refusal() => {
                return Err(Refused::Unknown(format!("the farm has no build {digest}")).into());
            }
            size => size?,
        };
        let tree = Tree { archives: vec![Blob { digest, size }] };
        Ok(SubmittedBuild {
            tree,
            inventory: None,
            signature: None,
            publication: None,
            manifest: None,
        })
    }
}

fn invalid(why: impl ToString) -> Error {
    Refused::Invalid(why.to_string()).into()
}
