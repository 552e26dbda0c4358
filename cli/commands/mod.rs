//! The commands, one to a file.

mod agent;
mod audit;
mod backup;
mod bisect;
mod cancel;
mod channels;
mod check;
mod compare;
mod controller;
mod db;
mod db_merge;
mod devices;
mod doctor;
mod fetch;
mod gate;
mod history;
mod inspect;
mod invite;
mod join;
mod key;
mod logs;
mod manual;
mod matrix;
mod prune;
mod publish;
mod publish_agent;
mod report;
mod repro;
mod retry;
mod run;
mod schedule;
mod status;
mod submit;
mod token;
mod triage;
mod usage;

use gfxfarm_agent::LogOptions;

use crate::exit::Result;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Run a job on this machine, with no service
    Run(run::Run),
    /// Check a job file, and with --list show its cases
    Check(check::Check),
    /// Send a job to a farm, and print the run's id
    Submit(submit::Submit),
    /// List the runs, or show what one is doing and why it waits
    Status(status::Status),
    /// Show a run's results
    Report(report::Report),
    /// Show what a run's programs printed, or the evidence on one case
    Logs(logs::Logs),
    /// Print a shell script that runs one case as the farm did
    Repro(repro::Repro),
    /// Save the `outputs` of a run's suites, and any GPU core dumps
    Fetch(fetch::Fetch),
    /// Run again only what failed or did not run
    Retry(retry::Retry),
    /// End a run; what remains is `not_run`
    Cancel(cancel::Cancel),
    /// Decide whether a run's build may go on, by its baseline and the job's `gate:` block
    Gate(gate::Gate),
    /// Show the speed-ups between two runs, or two variants
    Compare(compare::Compare),
    /// Show which architectures a run makes Build Passing, Sanity Tested and Release Ready
    Matrix(matrix::Matrix),
    /// Show a case over the latest runs: since when it fails, how flaky and how slow it is
    History(history::History),
    /// Find the published build in which a case began to fail, or became slower
    Bisect(bisect::Bisect),
    /// Make a build the newest of a channel, and print its digest
    Publish(publish::Publish),
    /// List each channel's newest build, or every build of one
    Channels(channels::Channels),
    /// Run jobs by the clock
    #[command(subcommand)]
    Schedule(schedule::Schedule),
    /// Delete old runs, and the blobs that nothing needs
    Prune(prune::Prune),
    /// Keep a run, with its builds and logs, from being pruned
    Pin(prune::Pin),
    /// Let a run be pruned again
    Unpin(prune::Pin),
    /// List the farm's devices, or take one out of service
    Devices(devices::Devices),
    /// Show who changed what
    Audit(audit::Audit),
    /// Show busy, queued and lost time, by target, job and device
    Usage(usage::Usage),
    /// Serve a farm
    Controller(controller::Serve),
    /// Copy a farm's database and blobs while it serves
    Backup(backup::Backup),
    /// Fill a new state directory or database from a backup
    Restore(backup::Restore),
    /// Offer this machine's devices to a farm
    Agent(agent::Serve),
    /// Manage a farm's tokens
    #[command(subcommand)]
    Token(token::Token),
    /// Make a publisher's key, which signs what volunteers run
    #[command(subcommand)]
    Key(key::Key),
    /// Sign a build of gfxfarm-agent, for volunteers to install and update from
    PublishAgent(publish_agent::PublishAgent),
    /// Print a single-use invitation for a volunteer's machine
    Invite(invite::Invite),
    /// Lend this machine to a farm that has invited you
    Join(join::Join),
    /// Show this machine's devices, which detectors work, and how to mend each gap
    Doctor(doctor::Doctor),
    /// Name the fault that a kernel or test log shows
    Triage(triage::Triage),
    /// Check or clean MIOpen's find and perf databases
    #[command(subcommand)]
    Db(db::Db),
    /// Show what a build holds for each GPU
    Inspect(inspect::Inspect),
    /// Write the manual pages and shell completions
    Manual(manual::Manual),
}

impl Command {
    pub async fn run(self) -> Result {
        match &self {
            Command::Controller(service) => service.log.start(),
            Command::Agent(service) => service.log.start(),
            _ => LogOptions::warnings().start(),
        }
        match self {
            Command::Run(command) => command.run().await,
            Command::Check(command) => command.run().await,
            Command::Submit(command) => command.run().await,
            Command::Status(command) => command.run().await,
            Command::Report(command) => command.run().await,
            Command::Logs(command) => command.run().await,
            Command::Repro(command) => command.run().await,
            Command::Fetch(command) => command.run().await,
            Command::Retry(command) => command.run().await,
            Command::Cancel(command) => command.run().await,
            Command::Gate(command) => command.run().await,
            Command::Compare(command) => command.run().await,
            Command::Matrix(command) => command.run().await,
            Command::History(command) => command.run().await,
            Command::Bisect(command) => command.run().await,
            Command::Publish(command) => command.run().await,
            Command::Channels(command) => command.run().await,
            Command::Schedule(command) => command.run().await,
            Command::Prune(command) => command.run().await,
            Command::Pin(command) => command.set_pinned(true).await,
            Command::Unpin(command) => command.set_pinned(false).await,
            Command::Devices(command) => command.run().await,
            Command::Audit(command) => command.run().await,
            Command::Usage(command) => command.run().await,
            Command::Controller(command) => command.run().await,
            Command::Backup(command) => command.run().await,
            Command::Restore(command) => command.run().await,
            Command::Agent(command) => command.run().await,
            Command::Token(command) => command.run().await,
            Command::Key(command) => command.run(),
            Command::PublishAgent(command) => command.run().await,
            Command::Invite(command) => command.run().await,
            Command::Join(command) => command.run().await,
            Command::Doctor(command) => command.run().await,
            Command::Triage(command) => command.run(),
            Command::Db(command) => command.run().await,
            Command::Inspect(command) => command.run().await,
            Command::Manual(command) => command.run(),
        }
    }
}
