//! One agent process in a directory of its own, and the leases that a test hands it.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus};
use std::time::{Duration, Instant};

use gfxfarm_jobs::archive;
use gfxfarm_jobs::blob::{self, Blob, Digest, Tree};
use gfxfarm_jobs::id::LeaseId;
use gfxfarm_jobs::job::JobSource;
use gfxfarm_jobs::result::Outcome;
use gfxfarm_jobs::suite::Listing;
use gfxfarm_jobs::wire::{Choice, Close, Condition, End, Evidence, Execution, Lease, Order, Work};
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::controller::{Controller, PATIENCE};

pub struct Farm {
    pub controller: Controller,
    /// The device that gets the work.
    pub device: &'static str,
    /// What the next leases bring.
    pub build: Option<Tree>,
    pub files: Option<Tree>,
    /// Laid over the agent's environment.
    pub env: Vec<(&'static str, String)>,
    flags: Vec<String>,
    agent: Option<Child>,
    leases: u32,
    directory: TempDir,
}

/// All that was reported on a lease.
#[derive(Debug)]
pub struct Reported {
    pub results: Vec<(u32, Execution)>,
    pub in_flight: Option<u32>,
    pub close: Close,
}

impl Reported {
    pub fn outcomes(&self) -> Vec<Outcome> {
        self.results.iter().map(|(_, execution)| execution.outcome).collect()
    }

    pub fn last(&self) -> &Execution {
        &self.results.last().expect("a case has a result").1
    }

    #[track_caller]
    pub fn gave_back(&self) -> &str {
        let End::GaveBack(why) = &self.close.end else { panic!("not given back: {self:?}") };
        why
    }

    #[track_caller]
    pub fn suite_failure(&self) -> &Execution {
        let End::SuiteFailed(failure) = &self.close.end else {
            panic!("the suite did not fail: {self:?}")
        };
        failure
    }
}

/// A `command` suite with a case for each script. `$SITE` is the farm's directory.
pub fn scripts(scripts: &[&str]) -> Value {
    let case = |(index, script)| (format!("case{index}"), json!(["sh", "-c", script]));
    json!({"kind": "command", "cases": scripts.iter().enumerate().map(case).collect::<serde_json::Map<_, _>>()})
}

pub fn with(mut suite: Value, key: &str, value: Value) -> Value {
    suite[key] = value;
    suite
}

impl Farm {
    /// Nothing runs until [`Farm::start`].
    pub fn new(flags: &[&str]) -> Farm {
        Farm {
            controller: Controller::start(),
            device: "cpu",
            build: None,
            files: None,
            env: Vec::new(),
            flags: flags.iter().map(|&flag| flag.to_owned()).collect(),
            agent: None,
            leases: 0,
            directory: tempfile::tempdir().unwrap(),
        }
    }

    pub fn cpu() -> Farm {
        let mut farm = Farm::new(&["--cpu"]);
        farm.start();
        farm
    }

    pub fn command(&self) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_gfxfarm-agent"));
        command
            .current_dir(&self.directory)
            .env_clear()
            .env("PATH", std::env::var_os("PATH").unwrap());
        command.env("GFXFARM_TOKEN", "secret").env("SITE", self.directory.path()).env("STRAY", "1");
        command.args(["--controller", &self.controller.url, "--name", "rig", "--state", "state"]);
        command.args(["--pass-env", "SITE"]).args(&self.flags).envs(self.env.clone());
        command
    }

    pub fn start(&mut self) {
        self.controller.with(|books| (books.polls.clear(), books.orders.clear()));
        let log = fs::File::create(self.path("agent.log")).unwrap();
        self.agent = Some(self.command().stderr(log).spawn().unwrap());
    }

    pub fn stop(&mut self, signal: Signal) -> ExitStatus {
        self.signal(signal);
        self.exited()
    }

    pub fn signal(&self, signal: Signal) {
        kill(Pid::from_raw(self.agent.as_ref().unwrap().id().cast_signed()), signal).unwrap();
    }

    pub fn exited(&mut self) -> ExitStatus {
        self.agent.take().unwrap().wait().unwrap()
    }

    /// Runs `status`, `pause` or `resume`, and gives what it printed.
    pub fn control(&self, verb: &str) -> String {
        let mut command = Command::new(env!("CARGO_BIN_EXE_gfxfarm-agent"));
        let output = command.args([verb, "--state"]).arg(self.path("state")).output().unwrap();
        assert!(output.status.success(), "{output:?}");
        String::from_utf8(output.stdout).unwrap()
    }

    /// Waits until the device is paused for a reason that holds these words.
    #[track_caller]
    pub fn paused_for(&self, words: &str) {
        self.shows(|it| matches!(it, Condition::Paused { reason } if reason.contains(words)));
    }

    #[track_caller]
    pub fn shows(&self, is_wanted: impl Fn(&Condition) -> bool) {
        self.controller.wait_for(|books| {
            let latest = books.polls.iter().max_by_key(|poll| poll.turn)?;
            let status = latest.devices.iter().find(|status| status.info.id == self.device)?;
            is_wanted(&status.condition).then_some(())
        });
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.directory.path().join(name)
    }

    pub fn write(&self, name: &str, text: &str) {
        write(&self.path(name), text.as_bytes());
    }

    /// Waits for a line in a file that a script writes.
    pub fn read(&self, name: &str) -> String {
        let text = || fs::read_to_string(self.path(name)).unwrap_or_default();
        until(|| text().ends_with('\n'));
        text().trim().to_owned()
    }

    /// Stores an archive of these files, all executable.
    pub fn tree(&self, files: &[(&str, &[u8])]) -> Tree {
        let (source, mut bytes) = (tempfile::tempdir().unwrap(), Vec::new());
        files.iter().for_each(|(name, contents)| write(&source.path().join(name), contents));
        archive::pack(&[(source.path().to_owned(), PathBuf::new())], &mut bytes).unwrap();
        Tree {
            archives: vec![Blob { size: bytes.len() as u64, digest: self.controller.store(bytes) }],
        }
    }

    pub fn order(&self, order: Order) {
        self.controller.with(|books| books.orders = vec![(self.device.to_owned(), order)]);
    }

    pub fn lease(&mut self, suite: &Value, work: Work) -> LeaseId {
        let text = json!({"name": "job", "suites": [with(suite.clone(), "name", "suite".into())]})
            .to_string();
        let source = JobSource { text, files: self.files.clone(), ..JobSource::default() };
        self.leases += 1;
        let lease = Lease {
            repeats: 1,
            start_seconds: None,
            known_listing: None,
            id: LeaseId { run: "run".parse().unwrap(), number: self.leases },
            job: self.controller.store(blob::pack(&source).unwrap()),
            choice: Choice { entry: 0, suite: "suite".into(), variant: None, part: String::new() },
            build: self.build.clone(),
            attempt: 2,
            job_signature: None,
            build_signature: None,
            manifest: None,
            work,
        };
        self.order(Order::Work(Box::new(lease.clone())));
        lease.id
    }

    pub fn list(&mut self, suite: &Value) -> Reported {
        let lease = self.lease(suite, Work::List);
        self.reported(&lease)
    }

    /// Lists the suite and hands out all of its cases.
    pub fn begin(&mut self, suite: &Value) -> LeaseId {
        let listed = self.list(suite);
        let End::Listed(listing) = listed.close.end else { panic!("not listed: {listed:?}") };
        let cases = (0..self.unpack::<Listing>(listing).names.len() as u32).collect();
        self.lease(suite, Work::Run { listing, cases, usual_ms: Vec::new() })
    }

    pub fn run(&mut self, suite: &Value) -> Reported {
        let lease = self.begin(suite);
        self.reported(&lease)
    }

    pub fn reported(&self, lease: &LeaseId) -> Reported {
        let reported = self.controller.wait_for(|books| {
            let reports: Vec<_> =
                books.reports.iter().filter(|report| report.lease == *lease).collect();
            let (close, in_flight) = (reports.last()?.close.clone()?, reports.last()?.in_flight);
            let results = reports.iter().flat_map(|report| report.results.clone()).collect();
            Some(Reported { results, in_flight, close })
        });
        // Those from before the lease must not pass for the device's state after it.
        self.controller.with(|books| books.polls.clear());
        reported
    }

    /// Waits until the device is neither busy nor probing, having carried out this probe if any.
    pub fn settled(&self, probed: Option<u64>) -> Condition {
        self.controller.wait_for(|books| {
            let latest = books.polls.iter().max_by_key(|poll| poll.turn)?;
            let status = latest.devices.iter().find(|status| status.info.id == self.device)?;
            let is_active = matches!(status.condition, Condition::Busy { .. } | Condition::Probing);
            (!is_active && status.probed >= probed).then(|| status.condition.clone())
        })
    }

    pub fn blob(&self, digest: Digest) -> Vec<u8> {
        self.controller.with(|books| books.blobs[&digest].clone())
    }

    pub fn unpack<T: DeserializeOwned>(&self, digest: Digest) -> T {
        blob::unpack(&self.blob(digest)).unwrap()
    }

    pub fn evidence(&self, execution: &Execution) -> Evidence {
        let place =
            execution.notes.as_ref().and_then(|notes| notes.evidence).expect("there is evidence");
        self.unpack::<Vec<Evidence>>(place.blob).remove(place.index as usize)
    }
}

impl Drop for Farm {
    fn drop(&mut self) {
        if self.agent.is_some() {
            self.stop(Signal::SIGINT);
        }
        if std::thread::panicking() {
            eprintln!("{}", fs::read_to_string(self.path("agent.log")).unwrap_or_default());
        }
    }
}

fn write(path: &Path, contents: &[u8]) {
    fs::create_dir_all(path.parent().unwrap()).unwrap();
    fs::write(path, contents).unwrap();
    fs::set_permissions(path, fs::Permissions::from_mode(0o755)).unwrap();
}

/// For what only the file system shows.
#[track_caller]
pub fn until(has_happened: impl Fn() -> bool) {
    let began = Instant::now();
    while !has_happened() {
        assert!(began.elapsed() < PATIENCE, "it never happened");
        std::thread::sleep(Duration::from_millis(10));
    }
}

pub fn is_alive(pid: &str) -> bool {
    fs::read_to_string(format!("/proc/{pid}/stat")).is_ok_and(|stat| !stat.contains(") Z "))
}
