//! `gfxfarm-agent`: the agent alone, for hosts that need no controller or command line.

use std::process::ExitCode;

use clap::Parser;
use gfxfarm_agent::{Agent, DeviceOptions, Error, Options};
use tokio_util::sync::CancellationToken;

/// Runs a gfxfarm's tests on this machine's GPUs
#[derive(Parser)]
#[command(version, args_conflicts_with_subcommands = true, subcommand_negates_reqs = true)]
struct Arguments {
    #[command(subcommand)]
    command: Option<Command>,
    #[command(flatten)]
    options: Options,
}

#[derive(clap::Subcommand)]
enum Command {
    /// Show this machine's devices, which detectors work, and how to mend each gap
    Doctor(DeviceOptions),
}

fn main() -> ExitCode {
    let mut words = std::env::args_os().skip(1);
    if words.next().is_some_and(|word| word == "internal") {
        return gfxfarm_agent::internal(words.collect());
    }
    tracing_subscriber::fmt().with_writer(std::io::stderr).with_target(false).init();
    match run(Arguments::parse()) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error}");
            ExitCode::from(if error.is_bad_input() { 2 } else { 4 })
        }
    }
}

#[tokio::main(worker_threads = 2)]
async fn run(arguments: Arguments) -> Result<(), Error> {
    if let Some(Command::Doctor(options)) = arguments.command {
        print!("{}", gfxfarm_agent::doctor(&options).await?);
        return Ok(());
    }
    let token = arguments.options.token()?;
    let agent = Agent::start(arguments.options, token).await?;
    let stop = CancellationToken::new();
    let serve = agent.serve(stop.clone());
    tokio::pin!(serve);
    tokio::select! {
        biased;
        Ok(()) = tokio::signal::ctrl_c() => stop.cancel(),
        Some(()) = terminated() => stop.cancel(),
        result = &mut serve => return result,
    }
    serve.await
}

#[cfg(unix)]
async fn terminated() -> Option<()> {
    use tokio::signal::unix::{SignalKind, signal};
    signal(SignalKind::terminate()).ok()?.recv().await
}

#[cfg(windows)]
async fn terminated() -> Option<()> {
    tokio::signal::windows::ctrl_shutdown().ok()?.recv().await
}
