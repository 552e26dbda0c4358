//! `gfxfarm controller`.

use std::sync::{Arc, OnceLock};

use gfxfarm_controller::{Certificate, Controller, Options};

use crate::exit::{Exit, Result};
use crate::interrupt;
use crate::output::say;

#[derive(clap::Args)]
pub struct Serve {
    #[command(flatten)]
    options: Options,
    #[command(flatten)]
    pub log: gfxfarm_agent::LogOptions,
}

impl Serve {
    pub async fn run(self) -> Result {
        let certificate = Arc::new(OnceLock::new());
        let loaded = Arc::clone(&certificate);
        let stop = interrupt::token_reloading(move || reload(loaded.get()))?;
        let controller = Controller::start(self.options).await?;
        if let Some(own) = controller.certificate() {
            certificate.get_or_init(|| own);
        }
        say(format_args!("Listening on {}", controller.url()))?;
        controller.serve(stop).await?;
        Ok(Exit::Success)
    }
}

fn reload(certificate: Option<&Certificate>) {
    match certificate.map(Certificate::reload) {
        None => tracing::info!("SIGHUP reloads the certificate, and there is no --tls-cert"),
        Some(Ok(())) => tracing::info!("the certificate has been reloaded"),
        Some(Err(error)) => tracing::error!("the old certificate stays in use: {error}"),
    }
}
