//! `gfxfarm invite`.

use std::path::PathBuf;
use std::time::{Duration, SystemTime};

use gfxfarm_agent::{Invitation, NightCost};
use gfxfarm_jobs::blob::Digest;
use gfxfarm_jobs::id::OwnerName;
use gfxfarm_jobs::signing::PublicKey;
use gfxfarm_jobs::wire::{AgentRelease, IssuedToken, NewInvitation};
use reqwest::Url;

use crate::client::Client;
use crate::exit::{Exit, Failure, Result};
use crate::farm::{Farm, Service};
use crate::output::{note, quoted, say};
use crate::signing::read_public_key;

#[derive(clap::Args)]
pub struct Invite {
    /// Whose machine it is; use one name for all of a person's machines
    owner: OwnerName,
    /// The .pub file of the key whose jobs and builds the machine will run
    #[arg(long, value_name = "FILE", env = "GFXFARM_PUBLISHER_FILE")]
    publisher: PathBuf,
    /// The .pub file of the key that `publish-agent` signs with. With it, the invitation is a line to
    /// paste, which fetches and installs the agent too
    #[arg(long, value_name = "FILE", env = "GFXFARM_AGENT_KEY_FILE")]
    agent_key: Option<PathBuf>,
    /// The machine that the line is for
    #[arg(long, default_value = "linux", value_parser = ["linux", "linux-aarch64", "windows"], requires = "agent_key")]
    platform: String,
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
        let Invite { owner, publisher, agent_key, platform, expires, public_url, service } = self;
        let publisher = read_public_key(&publisher)?;
        let agent_key = agent_key.as_deref().map(read_public_key).transpose()?;
        if agent_key.as_ref() == Some(&publisher) {
            return Err(Failure::input(
                "--agent-key must not be the key that signs jobs, whose tests are confined",
            ));
        }
        let farm = service.connect()?;
        let controller = match public_url {
            Some(url) => Client::new(&url, "", &service.transport)?.url().to_owned(),
            None => farm.client.url().to_owned(),
        };
        let platform = if platform.contains('-') { platform } else { format!("{platform}-x86_64") };
        let program = match &agent_key {
            Some(key) => Some(signed_program(&farm, key, &platform).await?),
            None => None,
        };
        let night = night_cost(&farm).await?;
        let request = NewInvitation { owner: owner.clone(), valid_seconds: expires.as_secs() };
        let IssuedToken { token: secret } = farm.client.invite(&request).await?;
        if is_local(&controller) {
            note(format_args!(
                "warning: other people cannot reach {controller}; give --public-url"
            ));
        }
        let how = if program.is_some() {
            match platform.starts_with("windows") {
                true => {
                    "when it is pasted into an administrator's PowerShell, where `--` must be written `'--'`"
                }
                false => "when it is pasted into a terminal",
            }
        } else {
            "by `gfxfarm-agent join INVITATION`"
        };
        note(format_args!(
            "Send this to {owner} privately. It joins one machine to {controller} until {}, {how}.",
            humantime::format_rfc3339_seconds(SystemTime::now() + expires)
        ));
        let invitation = Invitation {
            controller,
            ca: service.transport.ca,
            publisher,
            owner,
            secret,
            agent_key,
            night,
        };
        say(match program {
            Some((path, digest)) => {
                install_line(&invitation, &path, digest, platform.starts_with("windows"))
            }
            None => invitation.encode(),
        })?;
        Ok(Exit::Success)
    }
}

/// The newest agent's path on the controller, and its digest as it was worked out here.
async fn signed_program(farm: &Farm, key: &PublicKey, platform: &str) -> Result<(String, Digest)> {
    let releases = farm.client.agent_releases().await?;
    let release = AgentRelease::newest(&releases, platform).ok_or_else(|| {
        Failure::input(format_args!("the farm has no agent for {platform}; `publish-agent` one"))
    })?;
    release.verify(key).map_err(Failure::input)?;
    let digest = Digest::of(&farm.client.agent_program(release).await?);
    Ok((gfxfarm_agent::client::Client::program_path(release), digest))
}

async fn night_cost(farm: &Farm) -> Result<Option<NightCost>> {
    let mut costs = Vec::new();
    if !farm.client.is_first_release().await? {
        for newest in farm.client.channels().await? {
            let manifest = farm.client.find_build(&newest.build.to_string()).await?.manifest;
            costs.extend(
                manifest.map(|it| NightCost { download: it.pack.size, disk: it.unpacked_bytes }),
            );
        }
    }
    Ok(costs.into_iter().max())
}

fn is_local(url: &str) -> bool {
    let host = Url::parse(url)
        .ok()
        .and_then(|url| Some(url.host_str()?.trim_matches(['[', ']']).to_owned()));
    host.is_some_and(|host| match host.parse::<std::net::IpAddr>() {
        Ok(std::net::IpAddr::V4(ip)) => {
            ip.is_loopback() || ip.is_unspecified() || ip.is_private() || ip.is_link_local()
        }
        Ok(ip) => ip.is_loopback() || ip.is_unspecified(),
        Err(_) => {
            !host.contains('.') || [".localhost", ".local"].iter().any(|it| host.ends_with(it))
        }
    })
}

/// The digest vouches for the download, so a private CA need not. Further words go to `join`.
fn install_line(
    invitation: &Invitation,
    path: &str,
    digest: Digest,
    is_for_windows: bool,
) -> String {
    let (url, hex, word) =
        (format!("{}{path}", invitation.controller), digest.hex(), invitation.encode());
    let [curl, wget] = if invitation.ca.is_some() {
        ["-fsSk", "--no-check-certificate -q"]
    } else {
        ["-fsS", "-q"]
    };
    if is_for_windows {
        let url = url.replace('\'', "''");
        return format!(
            "& {{ $f = Join-Path $env:TEMP \"gfxfarm-agent-$PID.exe\"; curl.exe {curl} -o $f '{url}'; \
             if ((Get-FileHash $f).Hash -eq '{hex}') {{ & $f join {word} @args }} \
             else {{ Write-Error 'The download is not the agent.' }}; Remove-Item $f }}"
        );
    }
    // Not in /tmp, where programs may be forbidden.
    let script = format!(
        "u=$0 f=$(mktemp -p \"$HOME\"); {{ curl {curl} -o \"$f\" \"$u\" || wget {wget} -O \"$f\" \"$u\"; }} && \
         echo \"{hex}  $f\" | sha256sum -c --quiet && chmod +x \"$f\" && \"$f\" join \"$@\"; e=$?; rm -f \"$f\"; exit $e"
    );
    format!("sh -c '{script}' {} {word}", quoted(&url))
}
