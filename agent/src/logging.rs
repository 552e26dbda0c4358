//! The log of a controller or an agent, on standard error.

use std::io;

use tracing_subscriber::EnvFilter;

#[derive(Clone, Debug, clap::Args)]
#[command(next_help_heading = "The log")]
#[group(skip)]
pub struct LogOptions {
    /// What to log: a level, or a filter such as `warn,gfxfarm_controller=debug` [default: RUST_LOG, or info]
    #[arg(long, value_name = "FILTER", value_parser = filter)]
    log: Option<String>,
    /// Write lines for people, or JSON objects
    #[arg(long, value_name = "FORMAT", default_value = "text")]
    log_format: Format,
}

#[derive(Clone, Copy, Debug, clap::ValueEnum)]
enum Format {
    Text,
    Json,
}

fn filter(text: &str) -> Result<String, String> {
    EnvFilter::try_new(text).map(|_| text.to_owned()).map_err(|why| why.to_string())
}

impl LogOptions {
    /// For a command that is no service.
    pub fn warnings() -> LogOptions {
        LogOptions { log: Some("warn".into()), log_format: Format::Text }
    }

    pub fn start(&self) {
        let filter = self.log.clone().or_else(|| std::env::var(EnvFilter::DEFAULT_ENV).ok());
        let log = tracing_subscriber::fmt().with_env_filter(filter.as_deref().unwrap_or("info"));
        let log = log.with_writer(io::stderr).log_internal_errors(false);
        match self.log_format {
            Format::Text => log.with_target(false).init(),
            Format::Json => log.json().flatten_event(true).init(),
        }
    }
}
