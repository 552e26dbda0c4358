//! The farm's devices, and the state of its store.

use gfxfarm_jobs::id::DeviceName;
use gfxfarm_jobs::wire::{Damage, DeviceSummary};

use super::Client;
use crate::exit::Result;

#[derive(Clone, Copy, clap::ValueEnum)]
pub enum DeviceAction {
    /// Give the device no more work
    Drain,
    /// Put it back in service
    Resume,
    /// Stop counting an offline device among the farm's targets
    Forget,
}

impl Client {
    pub async fn devices(&self) -> Result<Vec<DeviceSummary>> {
        Ok(self.http.get("/v1/devices").await?)
    }

    pub async fn act_on_device(
        &self,
        device: &DeviceName,
        action: DeviceAction,
    ) -> Result<DeviceSummary> {
        let action = match action {
            DeviceAction::Drain => "drain",
            DeviceAction::Resume => "resume",
            DeviceAction::Forget => "forget",
        };
        Ok(self.http.post(&format!("/v1/devices/{device}/{action}"), &()).await?)
    }

    /// The stored rows that the controller has set aside.
    pub async fn damaged(&self) -> Result<Vec<Damage>> {
        match self.http.get("/v1/damaged").await {
            // The first release's controller has no such route.
            Err(error) if error.status() == Some(404) => Ok(Vec::new()),
            answer => Ok(answer?),
        }
    }
}
