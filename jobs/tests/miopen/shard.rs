//! Runs a kind's launches as an agent would, against the stand-in programs.

use std::io::{self, BufRead, BufReader};
use std::os::unix::process::ExitStatusExt;
use std::path::PathBuf;
use std::{fs, process};

use gfxfarm_jobs::result::{CaseIndex, Details, Measurement, Outcome};
use gfxfarm_jobs::suite::{CaseEvent, Command, Exit, Kind, Launch, Next, spirv};

use crate::fixtures::{FIND, PERF};
use crate::support::{Bench, repository, write};

/// In place of the host's check, which has tests of its own: any result but zeros will do.
const RECOMPUTE: &str = r#"[ -n "$(cat dump_*_gpu.bin | tr -d '\0')" ] || { echo only zeros; exit 1; }
rm dump_*.bin; echo 9 of 9 elements recomputed on the host"#;

#[derive(Debug)]
pub struct Attempt {
    pub outcome: Outcome,
    pub details: Details,
}

impl Attempt {
    #[track_caller]
    pub fn assert_passed(&self) {
        assert_eq!(self.outcome, Outcome::Passed, "{self:?}");
    }

    #[track_caller]
    pub fn assert_failed(&self, reason: &str) {
        assert_eq!(self.outcome, Outcome::Failed, "{self:?}");
        crate::support::assert_contains(self.details.reason.as_ref().unwrap(), reason);
    }

    pub fn measured(&self, name: &str) -> String {
        match &self.details.measurements[name] {
            Measurement::Number(number) => number.to_string(),
            Measurement::Text(text) => text.clone(),
        }
    }
}

impl Bench {
    /// A shard whose build has MIOpen's programs.
    pub fn with_miopen() -> Self {
        let bench = Bench::new();
        fs::create_dir(bench.in_build("bin")).unwrap();
        fs::create_dir(bench.in_build("lib")).unwrap();
        for name in ["MIOpenDriver", "miopen_gtest"] {
            let stand_in = repository("jobs/tests/stand_ins").join(name);
            std::os::unix::fs::symlink(stand_in, bench.in_build("bin").join(name)).unwrap();
        }
        bench
    }

    pub fn in_build(&self, path: &str) -> PathBuf {
        self.context.build.as_ref().unwrap().join(path)
    }

    pub fn package(&self, find: &str, perf: &str) {
        write(&self.in_build("share/miopen/db").join(FIND), find);
        write(&self.in_build("share/miopen/db").join(PERF), perf);
    }

    /// Sets a variable in the suite's `env`.
    pub fn set(&mut self, name: &str, value: &str) {
        self.context.env.insert(name.to_owned(), value.to_owned());
    }

    /// The launches of a new shard that holds every case.
    pub fn launches(&self, kind: &dyn Kind) -> Result<Vec<Launch>, String> {
        let listing = self.list(kind)?;
        fs::remove_dir_all(&self.context.scratch).unwrap();
        fs::create_dir(&self.context.scratch).unwrap();
        let cases: Vec<CaseIndex> = (0..).take(listing.names.len()).collect();
        kind.launches(&self.context, &listing, &cases).map_err(|error| error.to_string())
    }

    pub fn run(&self, kind: &dyn Kind) -> Vec<Attempt> {
        self.launches(kind).unwrap().into_iter().map(|launch| self.follow(launch)).collect()
    }

    /// Runs a suite of one case.
    pub fn run_one(&self, kind: &dyn Kind) -> Attempt {
        let [attempt] = self.run(kind).try_into().unwrap();
        attempt
    }

    pub fn follow(&self, mut launch: Launch) -> Attempt {
        let mut events = Vec::new();
        launch = spirv::enforce(launch, &self.context);
        for command in &mut launch.commands {
            launch.reader.prepare(command);
            if command.is_internal() {
                (command.program, command.args) =
                    ("sh".into(), vec!["-c".into(), RECOMPUTE.into()]);
            }
            let (mut child, output) = self.spawn(command);
            launch.reader.started(&mut events);
            output.lines().for_each(|line| launch.reader.line(&line.unwrap(), &mut events));
            let status = child.wait().unwrap();
            let exit = status.signal().map(Exit::Signal);
            let exit = exit.unwrap_or_else(|| Exit::Code(status.code().unwrap() as u32));
            if launch.reader.exited(exit, &mut events) == Next::Done {
                break;
            }
        }
        events.dedup();
        assert_eq!(events.remove(0), CaseEvent::Began(launch.cases[0]));
        match &events[..] {
            [CaseEvent::Ended { outcome, details, .. }] => {
                Attempt { outcome: *outcome, details: details.clone() }
            }
            // The supervisor charges a case that is left in flight.
            [] => Attempt { outcome: Outcome::Crashed, details: Details::default() },
            _ => panic!("{events:?}"),
        }
    }

    fn spawn(&self, command: &Command) -> (process::Child, impl BufRead + use<>) {
        let (output, input) = io::pipe().unwrap();
        let mut child = process::Command::new(&command.program);
        child.args(&command.args).stdout(input.try_clone().unwrap()).stderr(input);
        child.current_dir(self.context.work.join(command.cwd.clone().unwrap_or_default()));
        child.env_clear().env("PATH", std::env::var_os("PATH").unwrap()).envs(&self.context.env);
        for (name, value) in &command.env {
            match value {
                Some(value) => child.env(name, value),
                None => child.env_remove(name),
            };
        }
        (child.spawn().unwrap(), BufReader::new(output))
    }
}
