//! `gfxfarm-agent`: the agent alone, for hosts that need no controller or command line.

use std::process::ExitCode;

use clap::{CommandFactory, Parser};
use gfxfarm_agent::{DeviceOptions, Diagnosis, Error, Join, LogOptions, Options, Upkeep, settings};
use gfxfarm_jobs::wire::AgentVersion;

const COMMANDS: &str = "`gfxfarm-agent doctor` checks whether this machine is ready.\n\
                        `gfxfarm-agent join INVITATION` lends it to a farm.\n\
                        `gfxfarm-agent status`, `pause`, `resume`, `set`, `unset`, `update` and `leave` look after it.";

/// Runs a farm's tests on this machine's GPUs
#[derive(Parser)]
#[command(version = &*AgentVersion::own().to_string().leak(), after_help = COMMANDS)]
struct Serve {
    #[command(flatten)]
    options: Options,
    #[command(flatten)]
    log: LogOptions,
}

/// Shows this machine's devices, which detectors work, and how to mend each gap
#[derive(Parser)]
#[command(bin_name = "gfxfarm-agent doctor")]
struct Doctor {
    #[command(flatten)]
    options: DeviceOptions,
}

/// Lends this machine to a farm that has invited you
#[derive(Parser)]
#[command(bin_name = "gfxfarm-agent join")]
struct Joining {
    #[command(flatten)]
    join: Join,
}

#[derive(Parser)]
struct Controlling {
    #[command(subcommand)]
    upkeep: Upkeep,
}

fn main() -> ExitCode {
    let words = || std::env::args_os().skip(1);
    let result = match words().next().as_ref().and_then(|word| word.to_str()) {
        Some("internal") => return gfxfarm_agent::internal(words().skip(1).collect()),
        Some("doctor") => match doctor(Doctor::parse_from(words()).options) {
            Ok(diagnosis) if diagnosis.has_problems() => return ExitCode::FAILURE,
            other => other.map(drop),
        },
        Some("join") => join(Joining::parse_from(words()).join),
        Some("status" | "pause" | "resume" | "set" | "unset" | "update" | "leave" | "apparmor") => {
            upkeep(Controlling::parse().upkeep)
        }
        // An older agent asks this of its update.
        Some("rehearse") => {
            let Serve { options, .. } =
                settings::parse_from(settings::layered(Serve::command()), words().collect());
            gfxfarm_agent::rehearse(options).map(|version| println!("{version}"))
        }
        _ => serve(settings::parse(settings::layered(Serve::command()))),
    };
    let Err(error) = result else { return ExitCode::SUCCESS };
    eprintln!("error: {error}");
    ExitCode::from(if error.is_bad_input() { 2 } else { 4 })
}

#[tokio::main(flavor = "current_thread")]
async fn doctor(options: DeviceOptions) -> Result<Diagnosis, Error> {
    let diagnosis = gfxfarm_agent::doctor(&options).await?;
    print!("{diagnosis}");
    Ok(diagnosis)
}

#[tokio::main(flavor = "current_thread")]
async fn join(join: Join) -> Result<(), Error> {
    join.run(None).await
}

#[tokio::main(flavor = "current_thread")]
async fn upkeep(upkeep: Upkeep) -> Result<(), Error> {
    upkeep.run().await.map(|answer| println!("{answer}"))
}

#[tokio::main(worker_threads = 2)]
async fn serve(Serve { options, log }: Serve) -> Result<(), Error> {
    log.start();
    gfxfarm_agent::serve(options).await
}
