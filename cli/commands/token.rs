//! `gfxfarm token`.

use gfxfarm_jobs::wire::{IssuedToken, NewToken, Role};

use crate::exit::{Exit, Result};
use crate::farm::Service;
use crate::output::say;

#[derive(clap::Subcommand)]
pub enum Token {
    /// Print a new token, which the controller cannot show again
    Create {
        /// admin, submit, read, lab (an agent of yours) or volunteer (someone else's)
        #[arg(long)]
        role: Role,
        #[command(flatten)]
        service: Service,
    },
}

impl Token {
    pub async fn run(self) -> Result {
        let Token::Create { role, service } = self;
        let farm = service.connect()?;
        let issued: IssuedToken =
            farm.client.post("/v1/tokens", &NewToken { role, owner: None }).await?;
        say(issued.token)?;
        Ok(Exit::Success)
    }
}
