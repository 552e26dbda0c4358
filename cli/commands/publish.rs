//! `gfxfarm publish`: makes a build the newest of a channel.

use std::path::Path;

use gfxfarm_jobs::id::ChannelName;
use gfxfarm_jobs::job::Link;
use gfxfarm_jobs::signing::PublicKey;
use gfxfarm_jobs::text::suggestion;
use gfxfarm_jobs::wire::{NewPublication, Publication, ScheduleSummary};

use crate::builds::{self, Scan, Source};
use crate::exit::{Exit, Result};
use crate::farm::Farm;
use crate::interrupt;
use crate::output::{note, say};
use crate::signing::{SigningService, warn_of_signer};

#[derive(clap::Args)]
pub struct Publish {
    channel: ChannelName,
    /// A directory, a tar archive or a URL, with an optional `#sha256=HEX`. Several are flattened into
    /// one tree. CHANNEL@VERSION promotes a build from another channel
    #[arg(required = true, value_name = "PATH|URL")]
    build: Vec<String>,
    /// What people call this build, such as 7.13.0a20260430
    #[arg(long, value_name = "TEXT")]
    version: Option<String>,
    /// The commit that it was built from, which a bisection ends with
    #[arg(long, value_name = "SHA")]
    commit: Option<String>,
    /// Where to read about it, such as the run that built it
    #[arg(long, value_name = "URL")]
    link: Option<Link>,
    #[command(flatten)]
    service: SigningService,
}

impl Publish {
    pub async fn run(self) -> Result {
        let sources = self.build.iter().map(|text| Source::find(text, Path::new("")));
        let (sources, farm) = (sources.collect::<Result<Vec<_>>>()?, self.service.connect()?);
        say(interrupt::until(&interrupt::token()?, self.publish(&farm, &sources)).await?.build)?;
        Ok(Exit::Success)
    }

    async fn publish(&self, farm: &Farm, sources: &[Source]) -> Result<Publication> {
        // These come first, so that a wrong URL or token is known before a build is packed.
        let (channels, schedules) = (farm.client.channels().await?, farm.client.schedules().await?);
        if self.commit.is_some() || self.link.is_some() {
            farm.client.require_lines("a commit or a link").await?;
        }
        // Nobody knows yet which jobs will ask what the build holds.
        let build = builds::send(sources, farm, Scan::Required, false).await?;
        let (earlier, signer) =
            (build.publication.clone(), build.signature.clone().map(|it| it.signer));
        let earlier = earlier.map(|it| (it.version, it.commit, it.link)).unwrap_or_default();
        let new = NewPublication {
            build,
            version: self.version.clone().or(earlier.0),
            commit: self.commit.clone().or(earlier.1),
            link: self.link.as_ref().map(ToString::to_string).or(earlier.2),
        };
        if channels.iter().any(|it| it.channel == self.channel)
            && !farm.client.is_first_release().await?
        {
            let builds = farm.client.builds_of(&self.channel).await?;
            if let Some(same) = builds
                .iter()
                .rev()
                .skip(1)
                .find(|it| it.publication.build == new.build.tree.digest())
            {
                note(format_args!(
                    "warning: this build is already {}, and now follows newer ones too",
                    same.publication
                ));
            }
        }
        let published = farm.client.publish(&self.channel, &new).await?;
        self.warn(&channels, &schedules, signer.as_ref());
        Ok(published)
    }

    fn warn(
        &self,
        channels: &[Publication],
        schedules: &[ScheduleSummary],
        signer: Option<&PublicKey>,
    ) {
        let own = &self.channel;
        let followed = schedules.iter().flat_map(|schedule| &schedule.channels);
        let known = Vec::from_iter(channels.iter().map(|newest| &newest.channel).chain(followed));
        let hint = suggestion(own.as_str(), known.iter().map(|name| name.as_str()));
        if !known.contains(&own) && !hint.is_empty() {
            note(format_args!("warning: {own} is a new channel that no schedule follows{hint}"));
        }
        for schedule in schedules.iter().filter(|schedule| schedule.channels.contains(own)) {
            warn_of_signer(schedule, "this build", signer);
        }
    }
}
