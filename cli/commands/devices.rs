//! `gfxfarm devices`: the fleet, and draining a device.

use bytesize::ByteSize;
use gfxfarm_jobs::id::DeviceName;
use gfxfarm_jobs::text::{list, suggestion};
use gfxfarm_jobs::wire::DeviceSummary;

use crate::client::DeviceAction;
use crate::exit::{Exit, Failure, Result};
use crate::farm::{Connection, Farm};
use crate::output::{JsonFlag, table};

#[derive(clap::Args)]
pub struct Devices {
    #[arg(requires = "device")]
    action: Option<DeviceAction>,
    /// One device, or all of an agent's
    #[arg(value_name = "AGENT[/ID]")]
    device: Option<String>,
    /// Why it is drained, shown until it is resumed
    #[arg(long, value_name = "TEXT", requires = "device")]
    reason: Option<String>,
    #[command(flatten)]
    json: JsonFlag,
    #[command(flatten)]
    connection: Connection,
}

impl Devices {
    pub async fn run(self) -> Result {
        let devices = self.connection.with(async |farm| self.ask(farm).await).await?;
        let header =
            ["DEVICE", "TARGET", "MEMORY", "LABELS", "STATE", "AGENT", "VERSIONS", "REASON"];
        let text = match (self.action, &self.device) {
            (Some(DeviceAction::Forget), Some(device)) => format!("Forgot {device}."),
            _ => table(header, devices.iter().map(row)),
        };
        self.json.answer(&devices, text)?;
        Ok(Exit::Success)
    }

    async fn ask(&self, farm: &Farm) -> Result<Vec<DeviceSummary>> {
        let (Some(action), Some(device)) = (self.action, &self.device) else {
            let devices = farm.client.devices().await?;
            farm.warn_of_damage().await?;
            return Ok(devices);
        };
        match (action, &self.reason) {
            (_, None) => {}
            (DeviceAction::Drain, Some(_)) => farm.client.require_lines("--reason").await?,
            (_, Some(_)) => return Err(Failure::input("--reason is for `devices drain`")),
        }
        let mut changed = Vec::new();
        for name in devices_called(device, farm).await? {
            changed.push(farm.client.act_on_device(&name, action, self.reason.as_deref()).await?);
        }
        Ok(changed)
    }
}

async fn devices_called(name: &str, farm: &Farm) -> Result<Vec<DeviceName>> {
    if name.contains('/') {
        return Ok(vec![name.parse().map_err(Failure::input)?]);
    }
    let all = farm.client.devices().await?;
    let own = all.iter().filter(|device| device.agent.as_str() == name);
    let own =
        Vec::from_iter(own.map(|it| DeviceName { agent: it.agent.clone(), id: it.id.clone() }));
    if own.is_empty() {
        let hint = suggestion(name, all.iter().map(|device| device.agent.as_str()));
        return Err(Failure::input(format_args!("there is no agent {name}{hint}")));
    }
    Ok(own)
}

fn row(device: &DeviceSummary) -> [String; 8] {
    // `--json` also has the version of each piece of firmware.
    let shown = ["kernel", "driver", "runtime", "vbios"].into_iter();
    let versions = shown.filter_map(|name| Some(format!("{name} {}", device.versions.get(name)?)));
    [
        format!("{}/{}", device.agent, device.id),
        format!("{}:{}/{}", device.arch, device.compute_units, device.os),
        ByteSize(device.memory_bytes).to_string(),
        list(&device.labels),
        device.state.to_string(),
        device.describe_agent(),
        list(versions),
        device.reason.clone().unwrap_or_default(),
    ]
}
