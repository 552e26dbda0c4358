//! `gfxfarm doctor`.

use gfxfarm_agent::DeviceOptions;

use crate::exit::{Exit, Result};
use crate::output::JsonFlag;

#[derive(clap::Args)]
pub struct Doctor {
    #[command(flatten)]
    json: JsonFlag,
    #[command(flatten)]
    devices: DeviceOptions,
}

impl Doctor {
    pub async fn run(self) -> Result {
        let diagnosis = gfxfarm_agent::doctor(&self.devices).await?;
        self.json.answer(&diagnosis, &diagnosis)?;
        Ok(if diagnosis.has_problems() { Exit::Failed } else { Exit::Success })
    }
}
