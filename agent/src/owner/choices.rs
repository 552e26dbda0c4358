//! The flags with which a machine's owner limits the agent.

use std::path::PathBuf;
use std::time::Duration;

use bytesize::ByteSize;

use super::hours::Hours;
use crate::devices::{Device, DeviceOptions};
use crate::error::Error;

/// Below this, a transfer would look like a cut connection.
const LEAST_BANDWIDTH: ByteSize = ByteSize::kb(50);

#[derive(Clone, Debug, Default, clap::Args)]
#[command(next_help_heading = "The owner's choices")]
pub struct Choices {
    /// Treat this machine as someone's own: confine tests, stand aside for its user, and keep names
    /// out of uploads. Joining a farm implies it
    #[arg(long)]
    pub(crate) volunteer: bool,
    /// Confine tests, as a volunteer's agent does
    #[arg(long)]
    confine: bool,
    /// Let a volunteer's tests run with all of this user's rights
    #[arg(long, conflicts_with = "confine")]
    unconfined: bool,
    /// Run proposed changes from `change` tokens without confining them, as on a throwaway machine
    #[arg(long)]
    accept_changes: bool,
    /// A directory that confined tests may read
    #[arg(long, value_name = "DIR")]
    pub(crate) share: Vec<PathBuf>,
    /// Work only then, in local time: `22:00-07:00`, or `sat,sun 00:00-24:00`
    #[arg(long, value_name = "[DAYS] FROM-TO")]
    pub(super) hours: Vec<Hours>,
    /// A GPU that drives no desktop, whatever is plugged into it
    #[arg(long, value_name = "ID")]
    pub(super) headless: Vec<String>,
    /// The disk space for builds and tests' files together
    #[arg(long, value_name = "SIZE")]
    pub(crate) max_disk: Option<ByteSize>,
    /// The main memory for all tests together
    #[arg(long, value_name = "SIZE")]
    pub(super) max_memory: Option<ByteSize>,
    /// Bytes a second, for downloads and uploads together
    #[arg(long, value_name = "SIZE")]
    pub(crate) max_bandwidth: Option<ByteSize>,
    /// The builds and job files to download in a calendar month
    #[arg(long, value_name = "SIZE")]
    pub(crate) max_download: Option<ByteSize>,
    /// Install newer agents that the operator publishes, unasked
    #[arg(long)]
    pub(crate) auto_update: bool,
    /// Stand aside while a GPU is hotter than this
    #[arg(long, value_name = "CELSIUS", value_parser = clap::value_parser!(u8).range(30..=120))]
    pub(super) max_temperature: Option<u8>,
    /// How long to stay away after another program's load or a broken cap [default: 1m]
    #[arg(long, value_name = "TIME", value_parser = humantime::parse_duration)]
    quiet_time: Option<Duration>,
}

impl Choices {
    pub(crate) fn confines(&self) -> bool {
        self.confine || (self.volunteer && !self.unconfined)
    }

    pub(crate) fn runs_untrusted_code(&self) -> bool {
        self.confines() || self.accept_changes
    }

    pub(super) fn quiet_time(&self) -> Duration {
        self.quiet_time.unwrap_or(Duration::from_secs(60))
    }

    /// The limits that are set, as `set` takes them.
    pub(crate) fn limits(&self) -> Vec<String> {
        let sizes = [
            ("max-disk", self.max_disk),
            ("max-download", self.max_download),
            ("max-memory", self.max_memory),
            ("max-bandwidth", self.max_bandwidth),
        ];
        let sizes = sizes
            .into_iter()
            .filter_map(|(name, size)| Some(format!("{name} {}", size?.display().si())));
        let heat = self.max_temperature.map(|celsius| format!("max-temperature {celsius}"));
        self.hours.iter().map(|hours| format!("hours {hours}")).chain(sizes).chain(heat).collect()
    }

    /// Refuses a limit that the agent could not enforce, rather than ignoring it.
    pub(crate) fn check(&self, options: &DeviceOptions, devices: &[Device]) -> Result<(), Error> {
        let refuse = |flag, why: &str| Err(Error::BadOption { flag, why: why.to_owned() });
        if self.volunteer && (options.reset_command.is_some() || options.reboot_command.is_some()) {
            let why = "a volunteer's agent never resets a GPU or reboots";
            return refuse("--reset-command and --reboot-command", why);
        }
        if self.auto_update && cfg!(windows) {
            return refuse(
                "--auto-update",
                "the service may not change its own program; use `update`",
            );
        }
        if self.max_bandwidth.is_some_and(|cap| cap < LEAST_BANDWIDTH) {
            return refuse("--max-bandwidth", "the least is 50kB");
        }
        for (flag, cap) in [
            ("--max-disk", self.max_disk),
            ("--max-memory", self.max_memory),
            ("--max-download", self.max_download),
        ] {
            if cap.is_some_and(|cap| cap < ByteSize::mb(1)) {
                return refuse(flag, "the least is 1MB; give a unit, as in 20GB");
            }
        }
        if let Some(device) = devices.iter().find(|device| device.amd.is_none())
            && self.max_temperature.is_some()
        {
            let why = format!("the agent cannot read the temperature of {}", device.info.id);
            return refuse("--max-temperature", &why);
        }
        match self.headless.iter().find(|id| devices.iter().all(|it| it.info.id != **id)) {
            Some(id) => refuse("--headless", &format!("there is no {id}; `doctor` lists the ids")),
            None => Ok(()),
        }
    }
}
