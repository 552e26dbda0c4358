//! `gfxfarm schedule`: jobs that run by the clock, on the newest builds of their channels.

use std::time::Duration;

use gfxfarm_jobs::id::{ChannelName, ScheduleName};
use gfxfarm_jobs::job::TargetEntry;
use gfxfarm_jobs::target::Target;
use gfxfarm_jobs::text::{list, suggestion};
use gfxfarm_jobs::wire::{self, NewSchedule, ScheduleSummary, Slot};

use super::submit::Waiting;
use crate::exit::{Exit, Failure, Result};
use crate::farm::{Farm, Service};
use crate::interrupt;
use crate::job::JobArgs;
use crate::output::{JsonFlag, build_name, moment, note, one_line, say, table};
use crate::signing::{SigningService, warn_of_signer};

#[derive(clap::Subcommand)]
pub enum Schedule {
    /// Run a job at set times
    Add(Add),
    /// Show each schedule, and what became of its latest slots
    List {
        #[command(flatten)]
        json: JsonFlag,
        #[command(flatten)]
        service: Service,
    },
    /// Delete a schedule; its runs stay
    Remove {
        name: ScheduleName,
        #[command(flatten)]
        service: Service,
    },
    /// Run a schedule's job on the newest builds now, and print the run's id
    RunNow {
        name: ScheduleName,
        #[command(flatten)]
        waiting: Waiting,
        #[command(flatten)]
        service: Service,
    },
}

#[derive(clap::Args)]
pub struct Add {
    name: ScheduleName,
    #[command(flatten)]
    job: JobArgs,
    /// When to run, such as "0 3 * * *"
    #[arg(long, value_name = "EXPRESSION")]
    cron: String,
    /// The time zone of --cron, such as America/Los_Angeles
    #[arg(long, default_value = "UTC")]
    zone: String,
    /// The channel whose newest build is tested: for the targets with no `build:`, or for some
    #[arg(long, value_name = "[TARGET=]NAME", value_parser = subscription, conflicts_with = "build")]
    channel: Vec<Subscription>,
    /// How long a slot waits for a new build before it is reported as missed
    #[arg(long, value_name = "TIME", default_value = "6h", value_parser = humantime::parse_duration)]
    wait_for_build: Duration,
    /// Run even if the newest build has been tested already
    #[arg(long)]
    repeat_builds: bool,
    /// The most device time for bisecting each new cause of failure; with 0s, none is bisected
    #[arg(long, value_name = "TIME", default_value = "1h", value_parser = humantime::parse_duration)]
    bisect_budget: Duration,
    /// A chat's incoming webhook (Slack's format), to tell when the line breaks, is fixed or misses a slot
    #[arg(long, value_name = "URL", env = "GFXFARM_NOTIFY", hide_env_values = true)]
    notify: Option<String>,
    /// Change the schedule of this name, if there is one
    #[arg(long)]
    replace: bool,
    #[command(flatten)]
    service: SigningService,
}

type Subscription = (Option<Target>, ChannelName);

fn subscription(
    text: &str,
) -> std::result::Result<Subscription, Box<dyn std::error::Error + Send + Sync>> {
    Ok(match text.split_once('=') {
        Some((target, channel)) => (Some(target.parse()?), channel.parse()?),
        None => (None, text.parse()?),
    })
}

impl Schedule {
    pub async fn run(self) -> Result {
        match self {
            Schedule::Add(add) => add.run().await?,
            Schedule::List { json, service } => {
                let all = service.connect()?.client.schedules().await?;
                let text =
                    all.iter().map(describe).reduce(|text, next| format!("{text}\n\n{next}"));
                json.answer(&all, text.as_deref().unwrap_or("There are no schedules."))?;
            }
            Schedule::Remove { name, service } => {
                service.connect()?.client.remove_schedule(&name).await?;
            }
            Schedule::RunNow { name, waiting, service } => {
                let reports = waiting.open()?;
                let farm = service.connect()?;
                return waiting.start(&farm, reports, farm.client.run_schedule_now(&name)).await;
            }
        }
        Ok(Exit::Success)
    }
}

impl Add {
    async fn run(self) -> Result<()> {
        let job = self.job.load()?;
        let channels = assign(&self.channel, &job.job.targets)?;
        let job = job.prepare_without(|entry| channels[entry].is_some())?;
        let farm = self.service.connect()?;
        if self.notify.is_some() {
            farm.client.require_lines("--notify").await?;
        }
        let schedule = wire::Schedule {
            name: self.name,
            cron: self.cron,
            zone: self.zone,
            submission: interrupt::until(&interrupt::token()?, job.send(&farm)).await?,
            channels,
            wait_seconds: self.wait_for_build.as_secs(),
            repeat_builds: self.repeat_builds,
            bisect_seconds: self.bisect_budget.as_secs(),
            notify: self.notify,
        };
        let new = NewSchedule { schedule, replace: self.replace };
        let added = farm.client.add_schedule(&new).await?;
        say(describe(&added))?;
        warn_of_channels(&farm, &added).await
    }
}

async fn warn_of_channels(farm: &Farm, schedule: &ScheduleSummary) -> Result<()> {
    let known = Vec::from_iter(farm.client.channels().await?.into_iter().map(|it| it.channel));
    for channel in &schedule.channels {
        if !known.contains(channel) {
            let hint = suggestion(channel.as_str(), known.iter().map(ChannelName::as_str));
            note(format_args!("warning: no build has been published to {channel}{hint}"));
        } else if schedule.signer.is_some()
            && let Some(newest) = farm.client.builds_of(channel).await?.pop()
        {
            warn_of_signer(
                schedule,
                &one_line(&newest.publication.to_string(), 300),
                newest.signer.as_ref(),
            );
        }
    }
    Ok(())
}

/// A channel for each entry. One that no entry takes would go untested in silence, so it is refused.
fn assign(given: &[Subscription], entries: &[TargetEntry]) -> Result<Vec<Option<ChannelName>>> {
    let choose = |entry: &TargetEntry| {
        let named =
            given.iter().position(|(it, _)| it.as_ref().is_some_and(|it| it.covers(&entry.target)));
        named.or_else(|| given.iter().position(|(it, _)| it.is_none() && entry.build.is_empty()))
    };
    let chosen = Vec::from_iter(entries.iter().map(choose));
    match (0..given.len()).find(|&index| !chosen.contains(&Some(index))) {
        Some(unused) => Err(Failure::input(format_args!(
            "none of the job's targets would get the channel {}",
            given[unused].1
        ))),
        None => Ok(chosen.into_iter().map(|index| Some(given[index?].1.clone())).collect()),
    }
}

fn describe(schedule: &ScheduleSummary) -> String {
    let ScheduleSummary { name, job, cron, zone, channels, next_slot, slots, .. } = schedule;
    let mut text = one_line(&format!("{name}: {job} at `{cron}` ({zone})"), 600);
    if !channels.is_empty() {
        text += &format!(", on builds from {}", list(channels));
    }
    text += &format!("; next slot {}", next_slot.map_or("never".to_owned(), moment));
    if !slots.is_empty() {
        text += &format!(
            "\n{}",
            table(["SLOT", "RUN", "BUILD", "GATE", "PROBLEM"], slots.iter().map(row))
        );
    }
    text
}

fn row(slot: &Slot) -> [String; 5] {
    [
        moment(slot.at) + if slot.manual { " (run-now)" } else { "" },
        slot.run.as_ref().map_or("missed".to_owned(), ToString::to_string),
        list(slot.builds.iter().map(|it| build_name(it.build, it.version.as_deref()))),
        list(slot.gate),
        slot.problem.clone().unwrap_or_default(),
    ]
}
