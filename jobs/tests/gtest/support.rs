//! A suite in a shard's surroundings, and a minimal supervisor for it.

use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::process;

use gfxfarm_jobs::device::{DeviceInfo, Os};
use gfxfarm_jobs::job::{Job, JobSource};
use gfxfarm_jobs::suite::{
    Answer, Asker, CaseEvent, Command, Context, Exit, Kind, Launch, ListError, Lister, Listing,
    Query,
};
use tempfile::TempDir;

pub struct Suite {
    pub kind: Box<dyn Kind>,
    pub context: Context,
    _root: TempDir,
}

impl Suite {
    pub fn new(settings: &str) -> Suite {
        Suite::parse(settings).unwrap()
    }

    pub fn parse(settings: &str) -> Result<Suite, String> {
        let text = format!("name: job\nsuites: [{{name: s, kind: gtest, {settings}}}]");
        let job = Job::parse(&JobSource { text, ..JobSource::default() });
        let mut suite = job.map_err(|e| e.to_string())?.every_suite().next().unwrap().1.unwrap();
        let root = TempDir::new().unwrap();
        let arch = "gfx1201".into();
        let context = Context {
            repeats: 1,
            start_seconds: None,
            work: root.path().into(),
            scratch: root.path().into(),
            build: None,
            helper: "gfxfarm".into(),
            device: DeviceInfo { id: "0".into(), arch, compute_units: 64, memory_bytes: 16 << 30 },
            os: Os::Linux,
            attempt: 1,
            env: suite.env,
            args: Vec::new(),
            require: Vec::new(),
        };
        Ok(Suite { kind: suite.parts.remove(0).kind, context, _root: root })
    }

    pub fn queries(&self) -> Result<Vec<Query>, String> {
        match self.kind.list(&self.context).map_err(|error| error.to_string())? {
            Lister::Ask(queries) => Ok(queries),
            _ => panic!("one program is asked once"),
        }
    }

    pub fn launches(&self, listing: &Listing, cases: impl IntoIterator<Item = u32>) -> Vec<Launch> {
        self.kind.launches(&self.context, listing, &Vec::from_iter(cases)).unwrap()
    }

    pub fn list(&self) -> Listing {
        self.list_with(|command| self.execute(command)).unwrap()
    }

    /// With `answer` in place of the programs.
    pub fn list_with(
        &self,
        answer: impl FnMut(&Command) -> (String, Exit),
    ) -> Result<Listing, ListError> {
        self.kind.list(&self.context)?.run(&mut Answers(answer))
    }

    /// Runs these cases, resuming after each that ends the program, and tells what happened.
    pub fn run(&self, listing: &Listing, cases: impl IntoIterator<Item = u32>) -> Vec<String> {
        let (mut waiting, mut events) = (Vec::from_iter(cases), Vec::new());
        while !waiting.is_empty() {
            let mut begun = vec![false; listing.names.len()];
            for mut launch in self.launches(listing, waiting.iter().copied()) {
                let (output, exit) = self.execute(&launch.commands[0]);
                for event in follow(&mut launch, &output, exit) {
                    if let CaseEvent::Began(case) = event {
                        begun[case as usize] = true;
                    }
                    events.push(event);
                }
            }
            waiting.retain(|&case| !begun[case as usize] && begun.contains(&true));
        }
        tell(listing, events)
    }

    /// The merged output and the end of a command.
    pub fn execute(&self, command: &Command) -> (String, Exit) {
        let (mut pipe, writer) = io::pipe().unwrap();
        let mut child = process::Command::new(&command.program)
            .args(&command.args)
            .env_clear()
            .envs(command.environment(&self.context.env))
            .current_dir(command.cwd.as_ref().unwrap_or(&self.context.work))
            .stdout(writer.try_clone().unwrap())
            .stderr(writer)
            .spawn()
            .unwrap();
        let mut output = String::new();
        pipe.read_to_string(&mut output).unwrap();
        let code = child.wait().unwrap().code();
        (output, code.map_or(Exit::Signal(6), |code| Exit::Code(code as u32)))
    }
}

struct Answers<F>(F);

impl<F: FnMut(&Command) -> (String, Exit)> Asker for Answers<F> {
    fn ask(&mut self, command: Command) -> Result<Answer, ListError> {
        let (output, exit) = self.0(&command);
        Ok(Answer {
            exit,
            complaint: Some(output.clone()),
            stdout: Box::new(io::Cursor::new(output)),
        })
    }
}

pub fn listing_of(names: impl IntoIterator<Item = impl Into<String>>) -> Listing {
    Listing { names: names.into_iter().map(Into::into).collect(), ..Listing::default() }
}

pub fn follow(launch: &mut Launch, output: &str, exit: Exit) -> Vec<CaseEvent> {
    let mut events = Vec::new();
    output.lines().for_each(|line| launch.reader.line(line, &mut events));
    launch.reader.exited(exit, &mut events);
    events
}

/// A line for each case that began and each failure of the suite. A bare name never ended.
pub fn tell(listing: &Listing, events: Vec<CaseEvent>) -> Vec<String> {
    let mut story: Vec<String> = Vec::new();
    for event in events {
        match event {
            CaseEvent::Began(case) => story.push(listing.names[case as usize].clone()),
            CaseEvent::SuiteFailed(why) => story.push(format!("(suite) {why}")),
            CaseEvent::Ended { outcome, details, .. } => {
                let size = if details.too_big { " as too big" } else { "" };
                let why = details.reason.map(|why| format!(": {why}")).unwrap_or_default();
                *story.last_mut().unwrap() += &format!(" {outcome}{size}{why}");
            }
        }
    }
    story
}

pub fn fixture(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/gtest").join(path)
}

/// Builds one of the programs against the system's googletest, and returns its path.
pub fn compile(source: &str, define: &str) -> String {
    let program = format!("{}/gtest-{source}-{define}", env!("CARGO_TARGET_TMPDIR"));
    let mut compiler = process::Command::new("c++");
    compiler.arg(fixture(&format!("programs/{source}.cpp"))).arg(format!("-D{define}"));
    compiler.args(["-std=c++17", "-o", &program, "-lgtest", "-pthread"]);
    assert!(compiler.status().unwrap().success());
    program
}
