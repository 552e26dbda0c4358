//! `gfxfarm controller`.

use gfxfarm_controller::{Controller, Options};

use crate::exit::{Exit, Result};
use crate::interrupt;
use crate::output::say;

#[derive(clap::Args)]
pub struct Serve {
    #[command(flatten)]
    options: Options,
}

impl Serve {
    pub async fn run(self) -> Result {
        let stop = interrupt::token()?;
        let controller = Controller::start(self.options).await?;
        say(format_args!("Listening on {}", controller.url()))?;
        controller.serve(stop).await?;
        Ok(Exit::Success)
    }
}
