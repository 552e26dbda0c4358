//! `gfxfarm channels`: the builds that have been published, and what became of each.

use gfxfarm_jobs::id::ChannelName;
use gfxfarm_jobs::text::list;
use gfxfarm_jobs::wire::{ChannelBuild, Publication};

use crate::exit::{Exit, Result};
use crate::farm::Service;
use crate::output::{JsonFlag, moment, table};

#[derive(clap::Args)]
pub struct Channels {
    /// List every build of this channel, oldest first
    channel: Option<ChannelName>,
    #[command(flatten)]
    json: JsonFlag,
    #[command(flatten)]
    service: Service,
}

impl Channels {
    pub async fn run(self) -> Result {
        let client = self.service.connect()?.client;
        if let Some(channel) = &self.channel {
            let builds = client.builds_of(channel).await?;
            let header =
                ["VERSION", "PUBLISHED", "VERDICT", "SIGNATURE", "COMMIT", "BUILD", "RUNS"];
            self.json.answer(&builds, table(header, builds.iter().map(build_row)))?;
        } else {
            let newest = client.channels().await?;
            let header = ["CHANNEL", "VERSION", "PUBLISHED", "BUILD"];
            self.json.answer(&newest, table(header, newest.iter().map(channel_row)))?;
        }
        Ok(Exit::Success)
    }
}

fn channel_row(newest: &Publication) -> [String; 4] {
    let Publication { channel, version, published_at, build, .. } = newest;
    [channel.to_string(), list(version), moment(*published_at), build.to_string()]
}

fn build_row(
    ChannelBuild { publication, signer, is_kept, verdict, runs }: &ChannelBuild,
) -> [String; 7] {
    let signature = match signer {
        Some(key) => format!("signed by {:.12}", key.to_string()),
        None => if *is_kept { "unsigned" } else { "pruned" }.to_owned(),
    };
    [
        publication.name(),
        moment(publication.published_at),
        verdict.map_or("untested".to_owned(), |verdict| verdict.to_string()),
        signature,
        format!("{:.12}", list(&publication.commit)),
        publication.build.hex()[..12].to_owned(),
        list(runs.iter().map(|it| &it.run)),
    ]
}
