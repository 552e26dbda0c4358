//! The `gfxfarm` command.

mod builds;
mod cache;
mod client;
mod commands;
mod examples;
mod exit;
mod farm;
mod help;
mod interrupt;
mod job;
mod local;
mod lookup;
mod output;
mod report;
mod run_name;
mod selection;
mod signing;
mod watch;

use std::process::ExitCode;

use clap::{CommandFactory, Parser};
use gfxfarm_agent::settings;

use self::commands::Command;
use self::exit::Failure;

const EPILOGUE: &str = "Exit codes: 0 passed, 1 failed, 2 bad usage or input, \
                        3 inconclusive or still open, 4 could not operate.";

/// Does this build work on this GPU, and if not, is the build or the machine at fault?
#[derive(Parser)]
#[command(name = "gfxfarm", version, after_help = EPILOGUE)]
struct Arguments {
    #[command(subcommand)]
    command: Command,
}

fn command() -> clap::Command {
    let root = help::grouped(Arguments::command());
    let controller = root.find_subcommand("controller").cloned().unwrap_or_default();
    root.mut_subcommands(|command| match command.get_name() {
        "agent" | "controller" => settings::layered(command),
        "backup" | "restore" => settings::layered(tolerating(command, &controller)),
        _ => command,
    })
}

/// Takes and ignores the other command's flags, so that one file of settings serves both.
fn tolerating(command: clap::Command, other: &clap::Command) -> clap::Command {
    let is_new = |flag: &&clap::Arg| command.get_arguments().all(|it| it.get_id() != flag.get_id());
    let flags =
        Vec::from_iter(other.get_arguments().filter(is_new).map(|it| it.clone().hide(true)));
    command.args(flags)
}

fn main() -> ExitCode {
    let mut words = std::env::args_os().skip(1);
    if words.next().is_some_and(|word| word == "internal") {
        return gfxfarm_agent::internal(words.collect());
    }
    let command = settings::parse::<Arguments>(command()).command;
    let ending = tokio::runtime::Runtime::new().map_err(Failure::operating).and_then(|runtime| {
        let ending = runtime.block_on(command.run());
        // After Ctrl-C a thread may still be packing a build that nobody wants.
        runtime.shutdown_background();
        ending
    });
    ExitCode::from(match ending {
        Ok(exit) => exit,
        Err(failure) => {
            output::note(format_args!("error: {}", failure.message));
            failure.exit
        }
    } as u8)
}

#[cfg(test)]
mod tests {
    #[test]
    fn no_two_flags_clash() {
        super::command().debug_assert();
    }
}
