//! `gfxfarm publish` and `gfxfarm channels`: the builds that schedules test.

use std::path::Path;

use gfxfarm_jobs::id::ChannelName;
use gfxfarm_jobs::wire::{NewPublication, Publication};

use crate::builds::{Build, Scan, Source};
use crate::exit::{Exit, Result};
use crate::farm::Service;
use crate::interrupt;
use crate::output::{JsonFlag, moment, say, table};
use crate::signing::SigningService;

#[derive(clap::Args)]
pub struct Publish {
    channel: ChannelName,
    /// A directory, a tar archive or a URL, with an optional `#sha256=HEX`. Several are flattened into one tree
    #[arg(required = true, value_name = "PATH|URL")]
    build: Vec<String>,
    /// What people call this build, such as 7.13.0a20260430
    #[arg(long, value_name = "TEXT")]
    version: Option<String>,
    #[command(flatten)]
    service: SigningService,
}

impl Publish {
    pub async fn run(self) -> Result {
        let sources = self.build.iter().map(|text| Source::find(text, Path::new("")));
        let (sources, farm) = (sources.collect::<Result<Vec<_>>>()?, self.service.connect()?);
        let publish = async {
            // So that a wrong URL or token is known before a build is packed.
            farm.client.channels().await?;
            // Nobody knows yet which jobs will ask what the build holds.
            let build = Build::gather(&sources).await?.send(&farm, Scan::Required).await?;
            let new = NewPublication { version: self.version, build };
            farm.client.publish(&self.channel, &new).await
        };
        let published = interrupt::until(&interrupt::token()?, publish).await?;
        say(published.build)?;
        Ok(Exit::Success)
    }
}

#[derive(clap::Args)]
pub struct Channels {
    #[command(flatten)]
    json: JsonFlag,
    #[command(flatten)]
    service: Service,
}

impl Channels {
    pub async fn run(self) -> Result {
        let newest = self.service.connect()?.client.channels().await?;
        let row = |it: &Publication| {
            let version = it.version.clone().unwrap_or_default();
            [it.channel.to_string(), version, moment(it.published_at), it.build.to_string()]
        };
        self.json.answer(
            &newest,
            table(["CHANNEL", "VERSION", "PUBLISHED", "BUILD"], newest.iter().map(row)),
        )?;
        Ok(Exit::Success)
    }
}
