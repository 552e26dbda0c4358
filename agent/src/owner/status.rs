//! What a running agent tells its owner, through a file in its state directory.

use std::fs::{self, File, TryLockError};
use std::path::{Path, PathBuf};
use std::time::Duration;
use std::{fmt, io};

use gfxfarm_jobs::text::printable;
use serde::{Deserialize, Serialize};

use crate::devices::{DeviceActivity, DeviceTable};
use crate::error::Error;

const LEAST_INTERVAL: Duration = Duration::from_millis(200);

#[derive(Serialize, Deserialize)]
pub struct Status {
    heading: String,
    #[serde(default)]
    limits: String,
    /// Why the controller was last out of reach, until it answers again.
    #[serde(rename = "trouble")]
    contact_error: Option<String>,
    devices: Vec<DeviceActivity>,
}

/// Keeps the status up to date. Its lock, which ends with the agent, shows that the file is live.
pub struct StatusWriter {
    file: PathBuf,
    heading: String,
    limits: String,
    _lock: File,
}

impl StatusWriter {
    pub fn create(state: &Path, heading: String, limits: String) -> Result<StatusWriter, Error> {
        let file = state.join("status.json");
        let _ = fs::remove_file(&file);
        let lock = File::create(file.with_extension("lock"));
        let lock = lock.and_then(|lock| lock.lock().map(|()| lock)).map_err(Error::file(&file))?;
        Ok(StatusWriter { file, heading, limits, _lock: lock })
    }

    pub async fn follow(&self, table: &DeviceTable) {
        let mut changes = table.subscribe();
        loop {
            let (heading, contact_error) = (self.heading.clone(), table.contact_error());
            let written = self.write(&Status {
                heading,
                limits: self.limits.clone(),
                contact_error,
                devices: table.activities(),
            });
            tokio::time::sleep(LEAST_INTERVAL).await;
            if written.is_ok() {
                let _ = changes.changed().await;
            }
        }
    }

    fn write(&self, status: &Status) -> io::Result<()> {
        let draft = self.file.with_extension("new");
        fs::write(&draft, serde_json::to_vec(status)?)?;
        fs::rename(draft, &self.file)
    }
}

impl Status {
    pub fn devices(&self) -> &[DeviceActivity] {
        &self.devices
    }

    pub fn is_live(state: &Path) -> io::Result<bool> {
        match File::open(state.join("status.lock")).map(|lock| lock.try_lock_shared()) {
            Ok(Ok(())) => Ok(false),
            Ok(Err(TryLockError::WouldBlock)) => Ok(true),
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(false),
            Ok(Err(TryLockError::Error(error))) | Err(error) => Err(error),
        }
    }

    /// `None` until the agent has written one.
    pub fn read(state: &Path) -> Option<Status> {
        serde_json::from_slice(&fs::read(state.join("status.json")).ok()?).ok()
    }
}

impl fmt::Display for Status {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", self.heading)?;
        for DeviceActivity { device, description, .. } in &self.devices {
            write!(f, "\n  {device}: {}", printable(description))?;
        }
        self.contact_error
            .iter()
            .try_for_each(|why| write!(f, "\nOut of contact: {}", printable(why)))?;
        write!(f, "\n{}", self.limits)
    }
}
