//! `gfxfarm devices`: the fleet, and draining a device.

use bytesize::ByteSize;
use gfxfarm_jobs::id::DeviceName;
use gfxfarm_jobs::text::list;
use gfxfarm_jobs::wire::DeviceSummary;

use crate::exit::{Exit, Result};
use crate::farm::{Connection, Farm};
use crate::output::{JsonFlag, table};

#[derive(clap::Args)]
pub struct Devices {
    #[arg(requires = "device")]
    action: Option<Action>,
    #[arg(value_name = "AGENT/ID")]
    device: Option<DeviceName>,
    #[command(flatten)]
    json: JsonFlag,
    #[command(flatten)]
    connection: Connection,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Action {
    /// Give the device no more work
    Drain,
    /// Put it back in service
    Resume,
    /// Stop counting an offline device among the farm's targets
    Forget,
}

impl Devices {
    pub async fn run(self) -> Result {
        let devices = self.connection.with(async |farm| self.ask(farm).await).await?;
        let header = ["DEVICE", "TARGET", "MEMORY", "LABELS", "STATE", "REASON"];
        let text = match (self.action, &self.device) {
            (Some(Action::Forget), Some(device)) => format!("Forgot {device}."),
            _ => table(header, devices.iter().map(row)),
        };
        self.json.answer(&devices, text)?;
        Ok(Exit::Success)
    }

    async fn ask(&self, farm: &Farm) -> Result<Vec<DeviceSummary>> {
        let (verb, device) = match (self.action, &self.device) {
            (Some(Action::Drain), Some(device)) => ("drain", device),
            (Some(Action::Resume), Some(device)) => ("resume", device),
            (Some(Action::Forget), Some(device)) => ("forget", device),
            _ => return Ok(farm.client.get("/v1/devices").await?),
        };
        Ok(vec![farm.client.post(&format!("/v1/devices/{device}/{verb}"), &()).await?])
    }
}

fn row(device: &DeviceSummary) -> [String; 6] {
    [
        format!("{}/{}", device.agent, device.id),
        format!("{}:{}/{}", device.arch, device.compute_units, device.os),
        ByteSize(device.memory_bytes).to_string(),
        list(&device.labels),
        device.state.to_string(),
        device.reason.clone().unwrap_or_default(),
    ]
}
