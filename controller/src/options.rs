//! The controller's settings.

use std::net::{Ipv4Addr, SocketAddr};
use std::path::PathBuf;
use std::time::Duration;

const SHORTEST: Duration = Duration::from_millis(100);
/// An agent waits five minutes for the answer to a poll, which is held for a third of this.
const LONGEST_LEASE: Duration = Duration::from_secs(600);
/// Every controller must have seen a run end before its journal goes.
pub const SHORTEST_KEEP: Duration = Duration::from_secs(60);
const WEBHOOK_TYPES: [&str; 5] =
    ["run.finished", "gate.decided", "bisection.ended", "device.quarantined", "schedule.missed"];

#[derive(Clone, Debug, clap::Args)]
#[group(skip)]
pub struct Options {
    /// The address to serve on
    #[arg(long, env = "GFXFARM_LISTEN", default_value_t = Options::default().listen, value_name = "ADDRESS")]
    pub listen: SocketAddr,
    #[command(flatten)]
    pub tls: TlsOptions,
    /// Where to keep the database, the blobs and the first admin token
    #[arg(long, env = "GFXFARM_STATE", default_value_os_t = Options::default().state, value_name = "DIR")]
    pub state: PathBuf,
    /// A postgres:// URL, in place of SQLite in the state directory
    #[arg(long, env = "GFXFARM_DATABASE", hide_env_values = true, value_name = "URL")]
    pub database: Option<String>,
    /// s3://BUCKET/PREFIX or a directory, in place of blobs/ in the state directory
    #[arg(long, env = "GFXFARM_BLOBS", value_name = "URL")]
    pub blobs: Option<String>,
    /// How long an agent may be silent before its work is taken back
    #[arg(long, env = "GFXFARM_LEASE_TIME", default_value = "1m", value_parser = lease_time, value_name = "TIME")]
    pub lease_time: Duration,
    /// A device's first quarantine; each further one is twice as long
    #[arg(long, env = "GFXFARM_QUARANTINE_WAIT", default_value = "1m", value_parser = humantime::parse_duration, value_name = "TIME")]
    pub quarantine_wait: Duration,
    /// Let anyone read runs, logs, devices and metrics without a token
    #[arg(long, env = "GFXFARM_PUBLIC")]
    pub public: bool,
    /// Where volunteers ask for an invitation: a link, an email address or a few words
    #[arg(long, env = "GFXFARM_CONTACT", value_name = "TEXT")]
    pub contact: Option<String>,
    #[command(flatten)]
    pub nightly: NightlyOptions,
    /// No device will join later, so work that none can take ends at once.
    #[arg(skip)]
    pub closed_fleet: bool,
}

#[derive(Clone, Debug, Default, clap::Args)]
#[group(skip)]
pub struct TlsOptions {
    /// Serve HTTPS with this PEM certificate chain, the controller's own first
    #[arg(long, env = "GFXFARM_TLS_CERT", requires = "tls_key", value_name = "FILE")]
    pub tls_cert: Option<PathBuf>,
    /// The certificate's PEM private key
    #[arg(long, env = "GFXFARM_TLS_KEY", requires = "tls_cert", value_name = "FILE")]
    pub tls_key: Option<PathBuf>,
}

#[derive(Clone, Debug, Default, clap::Args)]
#[group(skip)]
pub struct NightlyOptions {
    /// Delete runs and builds this old, unless they are pinned or still in use [default: keep all]
    #[arg(long, env = "GFXFARM_KEEP", value_parser = keep, value_name = "TIME")]
    pub keep: Option<Duration>,
    /// Post finished runs, gates' decisions, quarantines and missed slots here
    #[arg(long, env = "GFXFARM_WEBHOOK", hide_env_values = true, value_name = "URL")]
    pub webhook: Option<String>,
    /// Post only these types [default: all]
    #[arg(long, env = "GFXFARM_WEBHOOK_TYPES", requires = "webhook", value_delimiter = ',', value_parser = WEBHOOK_TYPES, value_name = "TYPE")]
    pub webhook_types: Vec<String>,
    /// The dashboard's address as people reach it, for the links in webhooks and chats [default: that of --listen]
    #[arg(long, env = "GFXFARM_PUBLIC_URL", value_name = "URL")]
    pub public_url: Option<url::Url>,
    /// A file that holds the webhook's secret, or two during a change, in place of GFXFARM_WEBHOOK_SECRET
    #[arg(long, requires = "webhook", value_name = "FILE")]
    pub webhook_secret_file: Option<PathBuf>,
}

impl Default for Options {
    fn default() -> Self {
        Options {
            listen: (Ipv4Addr::LOCALHOST, 7400).into(),
            tls: TlsOptions::default(),
            state: "gfxfarm-state".into(),
            database: None,
            blobs: None,
            lease_time: Duration::from_secs(60),
            quarantine_wait: Duration::from_secs(60),
            public: false,
            contact: None,
            nightly: Default::default(),
            closed_fleet: false,
        }
    }
}

fn keep(text: &str) -> Result<Duration, String> {
    let time = humantime::parse_duration(text).map_err(|why| why.to_string())?;
    (time >= SHORTEST_KEEP).then_some(time).ok_or_else(|| "give at least 1m".to_owned())
}

fn lease_time(text: &str) -> Result<Duration, String> {
    let time = humantime::parse_duration(text).map_err(|why| why.to_string())?;
    (SHORTEST..=LONGEST_LEASE)
        .contains(&time)
        .then_some(time)
        .ok_or_else(|| "give 100ms to 10m".to_owned())
}
