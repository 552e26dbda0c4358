//! `gfxfarm invite`.

use std::fs;
use std::path::PathBuf;
use std::time::{Duration, SystemTime};

use gfxfarm_agent::Invitation;
use gfxfarm_jobs::id::OwnerName;
use gfxfarm_jobs::wire::{IssuedToken, NewInvitation};

use crate::client::Client;
use crate::exit::{Exit, Failure, Result};
use crate::farm::Service;
use crate::output::{note, say};

#[derive(clap::Args)]
pub struct Invite {
    /// Whose machine it is; use one name for all of a person's machines
    owner: OwnerName,
    /// The .pub file of the key whose jobs and builds the machine will run
    #[arg(long, value_name = "FILE", env = "GFXFARM_PUBLISHER_FILE")]
    publisher: PathBuf,
    /// How long the invitation can be used, at most 90 days
    #[arg(long, value_name = "TIME", default_value = "7d", value_parser = humantime::parse_duration)]
    expires: Duration,
    /// The controller as the volunteer reaches it [default: as this command does]
    #[arg(long, value_name = "URL")]
    public_url: Option<String>,
    #[command(flatten)]
    service: Service,
}

impl Invite {
    pub async fn run(self) -> Result {
        let Invite { owner, publisher: file, expires, public_url, service } = self;
        let text = fs::read_to_string(&file).map_err(Failure::reading(&file))?;
        let publisher = text.parse().map_err(Failure::reading(&file))?;
        let farm = service.connect()?;
        let controller = match public_url {
            Some(url) => Client::new(&url, "", &service.transport)?.url().to_owned(),
            None => farm.client.url().to_owned(),
        };
        let request = NewInvitation { owner: owner.clone(), valid_seconds: expires.as_secs() };
        let IssuedToken { token: secret } = farm.client.invite(&request).await?;
        note(format_args!(
            "Send this to {owner} privately. It joins one machine to {controller} until {}, \
             by `gfxfarm-agent join INVITATION`.",
            humantime::format_rfc3339_seconds(SystemTime::now() + expires)
        ));
        say(Invitation { controller, ca: service.transport.ca, publisher, owner, secret }.encode())?;
        Ok(Exit::Success)
    }
}
