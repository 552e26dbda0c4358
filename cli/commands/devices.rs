//! `gfxfarm devices`: the fleet, and draining a device.

use bytesize::ByteSize;
use gfxfarm_jobs::id::DeviceName;
use gfxfarm_jobs::text::list;
use gfxfarm_jobs::wire::DeviceSummary;

use crate::client::DeviceAction;
use crate::exit::{Exit, Result};
use crate::farm::{Connection, Farm};
use crate::output::{JsonFlag, table};

#[derive(clap::Args)]
pub struct Devices {
    #[arg(requires = "device")]
    action: Option<DeviceAction>,
    #[arg(value_name = "AGENT/ID")]
    device: Option<DeviceName>,
    #[command(flatten)]
    json: JsonFlag,
    #[command(flatten)]
    connection: Connection,
}

impl Devices {
    pub async fn run(self) -> Result {
        let devices = self.connection.with(async |farm| self.ask(farm).await).await?;
        let header = ["DEVICE", "TARGET", "MEMORY", "LABELS", "STATE", "VERSIONS", "REASON"];
        let text = match (self.action, &self.device) {
            (Some(DeviceAction::Forget), Some(device)) => format!("Forgot {device}."),
            _ => table(header, devices.iter().map(row)),
        };
        self.json.answer(&devices, text)?;
        Ok(Exit::Success)
    }

    async fn ask(&self, farm: &Farm) -> Result<Vec<DeviceSummary>> {
        if let (Some(action), Some(device)) = (self.action, &self.device) {
            return Ok(vec![farm.client.act_on_device(device, action).await?]);
        }
        let devices = farm.client.devices().await?;
        farm.warn_of_damage().await?;
        Ok(devices)
    }
}

fn row(device: &DeviceSummary) -> [String; 7] {
    // `--json` also has the version of each piece of firmware.
    let shown = ["kernel", "driver", "runtime", "vbios"].into_iter();
    let versions = shown.filter_map(|name| Some(format!("{name} {}", device.versions.get(name)?)));
    [
        format!("{}/{}", device.agent, device.id),
        format!("{}:{}/{}", device.arch, device.compute_units, device.os),
        ByteSize(device.memory_bytes).to_string(),
        list(&device.labels),
        device.state.to_string(),
        list(versions),
        device.reason.clone().unwrap_or_default(),
    ]
}
