//! `gfxfarm agent`.

use gfxfarm_agent::{Control, Options};

use crate::exit::{Exit, Result};

#[derive(clap::Args)]
#[command(args_conflicts_with_subcommands = true)]
pub struct Serve {
    #[command(subcommand)]
    control: Option<Control>,
    #[command(flatten)]
    options: Options,
}

impl Serve {
    pub async fn run(self) -> Result {
        match self.control {
            Some(control) => println!("{}", control.run()?),
            None => gfxfarm_agent::serve(self.options).await?,
        }
        Ok(Exit::Success)
    }
}
