//! Carries out one lease, from its digests to its last report.

mod close;
mod incident;
mod launch;
mod listing;
mod outputs;
mod prepare;
mod supervisor;
mod warrant;

use std::io;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use gfxfarm_jobs::job::Timeouts;
use gfxfarm_jobs::result::{Details, Outcome};
use gfxfarm_jobs::suite::spirv;
use gfxfarm_jobs::wire::{End, Evidence, Lease, ProcessLog, ShardLog, Work};
use tokio_util::sync::CancellationToken;

use self::incident::Incident;
use self::prepare::Prepared;
pub use self::prepare::Supplies;
use self::supervisor::Roster;
pub use self::warrant::Warrant;
use crate::cache::FetchError;
use crate::confinement::Cell;
use crate::disk;
use crate::environment::{self, Variables};
use crate::health::Health;
use crate::host::Station;
use crate::link::Journal;
use crate::process::Excerpt;
use crate::watch::Sensors;

/// A shard keeps this much of its programs' output, and as much again of its failures'. After that
/// each gets only [`LAST_WORDS`].
const OUTPUT_BUDGET: usize = 8 << 20;
const LAST_WORDS: usize = 256;

/// Why the work goes back, through no fault of the suite.
#[derive(Debug, thiserror::Error)]
pub enum Setback {
    #[error("the agent was told to stop")]
    Stopped,
    #[error("the agent's disk is full")]
    DiskFull,
    #[error("{0}")]
    Other(String),
}

impl Setback {
    fn give_back(&self, health: &Health) -> End {
        End::GaveBack(match (self, health.slot.objection()) {
            (Setback::Stopped, Some(why)) => format!("the device stands aside: {why}"),
            _ => self.to_string(),
        })
    }

    fn io(attempt: &str, error: &io::Error) -> Setback {
        match disk::means_full(error) {
            true => Setback::DiskFull,
            false => Setback::Other(format!("the agent cannot {attempt}: {error}")),
        }
    }

    fn fetch(what: &str, error: FetchError) -> Setback {
        match error {
            FetchError::Stopped => Setback::Stopped,
            error if error.is_disk_full() => Setback::DiskFull,
            error => Setback::Other(format!("{what} cannot be used: {error}")),
        }
    }
}

/// Why a lease ends before its launches have.
enum Halt {
    Incident(Box<Incident>),
    Setback(Setback),
}

impl Halt {
    fn suite(why: impl ToString) -> Halt {
        let details = Details::because(why.to_string());
        Incident::new(None, Outcome::Failed, details, Instant::now(), 0.0).into()
    }
}

impl From<Incident> for Halt {
    fn from(incident: Incident) -> Halt {
        Halt::Incident(Box::new(incident))
    }
}

impl From<Setback> for Halt {
    fn from(setback: Setback) -> Halt {
        Halt::Setback(setback)
    }
}

/// What a lease is carried out with.
pub struct Means<'a> {
    pub station: &'a Station,
    pub health: &'a mut Health,
    pub supplies: &'a mut Supplies,
    pub stop: &'a CancellationToken,
}

/// Closes the journal whatever happens, and tells whether a full disk got in the way.
pub fn carry_out(lease: Lease, journal: Journal, means: Means<'_>) -> bool {
    let Means { station, health, supplies, stop } = means;
    let prepared = supplies.prepare(&lease, station, stop).and_then(|prepared| {
        // A fault from before the first program has started is not this run's.
        if health.has_faulted() {
            health.recover();
        } else if health.owes_probe {
            health.check();
        }
        if stop.is_cancelled() {
            return Err(Setback::Stopped);
        }
        if prepared.kind.is_drill() && health.slot.drives_display() {
            return Err(Setback::Other("a GPU that drives a display takes no drill".to_owned()));
        }
        health.admit(prepared.build.as_ref(), stop).map(|()| prepared).map_err(Setback::Other)
    });
    let prepared = match prepared {
        Ok(prepared) => prepared,
        Err(setback) => {
            journal.close(setback.give_back(health).into(), None);
            return matches!(setback, Setback::DiskFull);
        }
    };
    let mut shard = Shard::new(station, journal, stop, &prepared, lease.attempt);
    let ended = shard.work(lease, &prepared, supplies).map_err(|halt| match halt {
        Halt::Incident(it) if !it.is_grave() && disk::is_full(&shard.work) => {
            Setback::DiskFull.into()
        }
        halt => halt,
    });
    let is_disk_full = matches!(ended, Err(Halt::Setback(Setback::DiskFull)));
    shard.close(ended, health);
    is_disk_full
}

struct Shard<'a> {
    station: &'a Station,
    journal: Journal,
    stop: &'a CancellationToken,
    timeouts: Timeouts,
    work: PathBuf,
    env: Variables,
    cell: Option<Cell>,
    /// The suite's `outputs`, once there are cases to make them.
    outputs: &'a [String],
    /// The device was sound at this moment, so any later fault is the shard's.
    settled: Instant,
    sensors: Sensors,
    log: ShardLog,
    log_bytes: usize,
    evidence_bytes: usize,
    startup: Option<Duration>,
    runtime: Option<PathBuf>,
    /// The first failure of the suite's own that its program went on from.
    complaint: Option<Incident>,
}

impl<'a> Shard<'a> {
    fn new(
        station: &'a Station,
        journal: Journal,
        stop: &'a CancellationToken,
        prepared: &Prepared,
        attempt: u32,
    ) -> Self {
        let Prepared { suite, context, .. } = prepared;
        let mut env = station.host.environment.of(&station.device, context.build.as_deref());
        let mut logged = station.host.environment.for_the_log(&env);
        for env in [&mut env, &mut logged] {
            env.extend(suite.env.clone());
            env.insert("GFXFARM_ATTEMPT".into(), attempt.to_string());
            environment::pin(env, &station.device);
        }
        let text = |path: &PathBuf| path.to_string_lossy().into_owned();
        let log = ShardLog {
            env: logged,
            build: context.build.as_ref().map(text),
            work: text(&context.work),
            scratch: text(&context.scratch),
            ..ShardLog::default()
        };
        Shard {
            station,
            journal,
            stop,
            timeouts: suite.timeouts,
            work: context.work.clone(),
            env,
            cell: prepared.cell.clone(),
            outputs: &[],
            settled: Instant::now(),
            sensors: Sensors::start(&station.device),
            log,
            log_bytes: 0,
            evidence_bytes: 0,
            startup: None,
            runtime: None,
            complaint: None,
        }
    }

    fn work(
        &mut self,
        lease: Lease,
        prepared: &'a Prepared,
        supplies: &mut Supplies,
    ) -> Result<End, Halt> {
        let Prepared { suite, kind, context, .. } = prepared;
        let Work::Run { listing, cases, usual_ms } = lease.work else {
            // One that cannot be had is only a reason to list afresh.
            let known = lease.known_listing.and_then(|it| supplies.listing(it, self.stop).ok());
            let listing = match known {
                Some(known) => known,
                None => Arc::new(self.list(&**kind, context)?),
            };
            return Ok(End::Listed(self.attach_listing(&listing)?));
        };
        let listing = supplies.listing(listing, self.stop)?;
        let mut roster = Roster::new(cases.iter().collect(), usual_ms, context.repeats);
        if roster.cases.last().is_none_or(|&last| last as usize >= listing.names.len()) {
            return Err(Setback::Other("the lease's cases are not in its listing".into()).into());
        }
        supplies
            .warrant
            .iter()
            .try_for_each(|it| it.check_cases(prepared, &listing, &roster.cases))?;
        self.outputs = &suite.outputs;
        for launch in kind.launches(context, &listing, &roster.cases).map_err(Halt::suite)? {
            if let Some(setback) = self.setback() {
                return Err(setback.into());
            }
            self.launch(spirv::enforce(launch, context), &mut roster, None)?;
            if self.station.launcher.has_survivor() {
                break;
            }
        }
        Ok(End::Ran)
    }

    fn setback(&self) -> Option<Setback> {
        let unsaved = self.journal.failure().map(|error| Setback::io("write its spool", error));
        unsaved.or(self.stop.is_cancelled().then_some(Setback::Stopped))
    }

    fn examine(&self, incident: &mut Incident, output: String) {
        incident.examine(
            output,
            self.station.host.signatures(),
            self.station.sighting(incident.began),
        );
    }

    fn record(&mut self, mut incident: Incident) {
        let Some(case) = incident.case else { return };
        let mut output = std::mem::take(&mut incident.output);
        if self.evidence_bytes > OUTPUT_BUDGET {
            output.drain(..output.ceil_char_boundary(output.len().saturating_sub(LAST_WORDS)));
        }
        self.evidence_bytes += output.len();
        let evidence = (!output.is_empty()).then(|| Evidence { output, ..Evidence::default() });
        self.journal.record(case, incident.into_execution(), evidence);
    }

    fn log_excerpt(&self) -> Excerpt {
        match self.log_bytes < OUTPUT_BUDGET {
            true => Excerpt::new(32 << 10, 96 << 10),
            false => Excerpt::new(0, LAST_WORDS),
        }
    }

    fn keep_log(&mut self, process: ProcessLog) {
        self.log_bytes += process.output.len();
        self.log.processes.push(process);
    }

    fn wants_runtime(&self) -> bool {
        self.runtime.is_none() && self.station.device.is_gpu()
    }
}
