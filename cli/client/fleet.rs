//! The farm's devices, and the state of its store.

use std::time::Duration;

use gfxfarm_jobs::id::DeviceName;
use gfxfarm_jobs::wire::{AgentRelease, AuditEntry, Damage, DeviceSummary, Usage};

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
        reason: Option<&str>,
    ) -> Result<DeviceSummary> {
        let action = match action {
            DeviceAction::Drain => "drain",
            DeviceAction::Resume => "resume",
            DeviceAction::Forget => "forget",
        };
        let query = reason.map(|it| {
            form_urlencoded::Serializer::for_suffix(String::from("?"), 1)
                .append_pair("reason", it)
                .finish()
        });
        Ok(self
            .http
            .post(&format!("/v1/devices/{device}/{action}{}", query.unwrap_or_default()), &())
            .await?)
    }

    pub async fn audit(&self, since: Option<Duration>) -> Result<Vec<AuditEntry>> {
        self.require_lines("the audit log").await?;
        Ok(self.http.get(&format!("/v1/audit{}", period(since))).await?)
    }

    pub async fn usage(&self, since: Duration) -> Result<Usage> {
        self.require_lines("usage").await?;
        Ok(self.http.get(&format!("/v1/usage{}", period(Some(since)))).await?)
    }

    pub async fn publish_agent(&self, release: &AgentRelease, program: Vec<u8>) -> Result<()> {
        self.require_lines("publishing an agent").await?;
        self.http.put_bytes(program).await?;
        Ok(self.http.post("/v1/agent/releases", release).await?)
    }

    pub async fn agent_releases(&self) -> Result<Vec<AgentRelease>> {
        Ok(self.http.agent_releases().await?)
    }

    /// It is checked against the release's digest.
    pub async fn agent_program(&self, release: &AgentRelease) -> Result<Vec<u8>> {
        Ok(self.http.agent_program(release).await?)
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

fn period(since: Option<Duration>) -> String {
    since.map_or(String::new(), |since| format!("?seconds={}", since.as_secs()))
}
