//! The fleet as people are shown it.

use gfxfarm_jobs::wire::{AgentRelease, AgentVersion, DeviceSummary};

use super::all::Services;
use crate::error::Result;

impl Services {
    pub async fn devices(&self) -> Result<Vec<DeviceSummary>> {
        let (releases, own) = (self.store.agent_releases().await?, AgentVersion::own());
        let mut devices = self.writer.call(|farm, _| farm.fleet().summaries()).await?;
        for device in &mut devices {
            let published =
                AgentRelease::newest(&releases, &device.os.to_string()).map(|it| &it.version);
            device.is_behind = device.agent_version.as_ref() < published.max(Some(&own));
        }
        Ok(devices)
    }
}
