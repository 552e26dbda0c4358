//! The publisher's key, for the commands that send jobs and builds.

use std::fs;
use std::path::{Path, PathBuf};

use gfxfarm_jobs::signing::{PublicKey, SecretKey, Signature, Subject};
use gfxfarm_jobs::wire::ScheduleSummary;

use crate::exit::{Failure, Result};
use crate::farm::{Farm, Service};
use crate::output::note;

/// A [`Service`] whose [`Farm`] signs what it is sent, if there is a key.
#[derive(clap::Args)]
pub struct SigningService {
    /// Sign with this secret key, without which volunteers' machines take no part
    #[arg(long, value_name = "FILE", env = "GFXFARM_KEY_FILE")]
    key: Option<PathBuf>,
    #[command(flatten)]
    service: Service,
}

impl SigningService {
    pub fn connect(&self) -> Result<Farm> {
        let key = self.key.as_deref().map(read_key).transpose()?;
        Ok(Farm { key, ..self.service.connect()? })
    }
}

impl Farm {
    pub fn sign(&self, subject: Subject<'_>) -> Result<Option<Signature>> {
        self.key.as_ref().map(|key| key.sign(subject)).transpose().map_err(Failure::operating)
    }
}

/// Volunteers take a schedule's run only if one key has signed both its job and its build.
pub fn warn_of_signer(schedule: &ScheduleSummary, build: &str, signer: Option<&PublicKey>) {
    let Some(wanted) = schedule.signer.as_ref().filter(|&wanted| Some(wanted) != signer) else {
        return;
    };
    let how = if signer.is_some() { "signed by another key" } else { "unsigned" };
    note(format_args!(
        "warning: {build} is {how}, and the schedule {} is signed by {wanted}, so agents that \
         pin that key will not run it; publish it with that --key",
        schedule.name
    ));
}

pub fn read_key(file: &Path) -> Result<SecretKey> {
    let text = fs::read_to_string(file).map_err(Failure::reading(file))?;
    SecretKey::from_file_text(&text).map_err(Failure::reading(file))
}

pub fn read_public_key(file: &Path) -> Result<PublicKey> {
    fs::read_to_string(file)
        .map_err(Failure::reading(file))?
        .parse()
        .map_err(Failure::reading(file))
}
