//! A scratch directory in which to run gfxfarm, and ways to make its tests and hardware misbehave.

mod browser;
mod channel;
mod debian;
mod farm;
mod gpu;
mod network;
mod nights;
mod postgres;
mod process;
mod results;
mod sql;
mod visitor;

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::{Duration, Instant};

use tempfile::TempDir;

pub use self::browser::{Browser, ENTER};
pub use self::channel::{NEVER, changes, ends};
pub use self::debian::Debian;
pub use self::farm::{Farm, Programs};
pub use self::gpu::{Gpu, HANG_LINE, RUNTIME_HANG};
pub use self::network::{
    cutting_proxy, forward_proxy, free_ports, limiting_proxy, serve_file, serve_refusal, slow_proxy,
};
pub use self::nights::Receiver;
pub use self::postgres::{PostgresServer, SQLITE};
pub use self::process::{Ended, Process, is_alive};
pub use self::results::{Results, junit_cases, outcomes, places};
pub use self::sql::sql;
pub use self::visitor::Visitor;

/// The `gfxfarm` under test.
pub const CURRENT: &str = env!("CARGO_BIN_EXE_gfxfarm");
/// Generous, since it is reached only when a test is about to fail.
const PATIENCE: Duration = Duration::from_secs(180);
/// A test that never ends by itself, as far as a test suite can tell.
pub const HANG: &str = "sleep 600";
/// A test that waits for `lab.write("go", "")`.
pub const AWAIT_GO: &str = "until [ -e $LAB/go ] || [ ! -d $LAB ]; do sleep 0.05; done";

pub fn eventually(what: &str, is_so: impl FnMut() -> bool) {
    within(PATIENCE, what, is_so);
}

fn within(patience: Duration, what: &str, mut is_so: impl FnMut() -> bool) {
    let began = Instant::now();
    while !is_so() {
        assert!(began.elapsed() < patience, "gave up waiting until {what}");
        std::thread::sleep(Duration::from_millis(20));
    }
}

#[track_caller]
pub fn assert_has(text: impl AsRef<str>, part: &str) {
    assert!(text.as_ref().contains(part), "expected {part:?} in:\n{}", text.as_ref());
}

pub fn repository(path: &str) -> String {
    format!("{}/{path}", env!("CARGO_MANIFEST_DIR"))
}

/// The working directory of every command, and `$LAB` to the cases of [`Lab::job`].
pub struct Lab(TempDir);

impl Lab {
    pub fn new() -> Lab {
        let lab = Lab(TempDir::with_prefix("gfxfarm-test-").unwrap());
        fs::create_dir(lab.path("tmp")).unwrap();
        lab
    }

    pub fn root(&self) -> &Path {
        self.0.path()
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.root().join(name)
    }

    pub fn write(&self, name: &str, contents: impl AsRef<[u8]>) {
        let path = self.path(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, contents).unwrap();
    }

    pub fn script(&self, name: &str, body: &str) {
        self.write(name, format!("#!/bin/sh\n{body}\n"));
        fs::set_permissions(self.path(name), fs::Permissions::from_mode(0o755)).unwrap();
    }

    /// Empty if there is no such file.
    pub fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap_or_default()
    }

    /// Writes `job.yaml` with one suite of shell scripts, under the job's other `settings`.
    pub fn job<N: AsRef<str>>(&self, settings: &str, cases: &[(N, &str)]) {
        let suite = self.suite("shell", "", cases);
        self.write("job.yaml", format!("name: test\n{settings}\nsuites:\n{suite}"));
    }

    /// An entry of `suites`. Each case signs the ledger before it does anything else.
    pub fn suite<N: AsRef<str>>(&self, name: &str, setting: &str, cases: &[(N, &str)]) -> String {
        let mut yaml = format!("  - name: {name}\n    kind: command\n    {setting}\n");
        yaml += &format!("    env: {{LAB: {:?}}}\n    cases:\n", self.root());
        for (case, script) in cases {
            let case = case.as_ref();
            let script = format!("CASE={case}; echo $CASE >>$LAB/ledger; {script}");
            yaml += &format!("      {case}: [sh, -c, {}]\n", serde_json::json!(script));
        }
        yaml
    }

    /// How often a case has started, by its own account.
    pub fn starts(&self, case: &str) -> usize {
        self.read("ledger").lines().filter(|line| *line == case).count()
    }

    pub fn await_start(&self, case: &str) {
        eventually(&format!("{case} has started"), || self.starts(case) > 0);
    }

    /// gfxfarm with these arguments, which are split as a shell would, and nothing of the
    /// developer's own farm or GPUs.
    pub fn command(&self, arguments: &str) -> Command {
        self.command_of(Path::new(CURRENT), arguments)
    }

    /// As [`Lab::command`], for any version of gfxfarm.
    pub fn command_of(&self, program: &Path, arguments: &str) -> Command {
        let mut command = Command::new(program);
        command.args(shlex::split(arguments).unwrap()).current_dir(self.root()).env_clear();
        command.env("PATH", std::env::var_os("PATH").unwrap()).env("HOME", self.root());
        command.env("TMPDIR", self.path("tmp"));
        command
    }

    pub fn spawn(&self, arguments: &str) -> Process {
        Process::start(self.command(arguments))
    }

    pub fn gfxfarm(&self, arguments: &str) -> Ended {
        self.spawn(arguments).wait()
    }

    /// Runs `job.yaml` to its end.
    pub fn run(&self, arguments: &str) -> Results {
        self.gfxfarm(&format!("run job.yaml --json - --all-cases {arguments}")).results()
    }

    /// Runs a script in the lab, with gfxfarm on its `PATH`.
    pub fn shell(&self, script: &str) -> Ended {
        let binaries = Path::new(CURRENT).parent().unwrap();
        let path = format!("{}:{}", binaries.display(), std::env::var("PATH").unwrap());
        let mut command = Command::new("sh");
        command.args(["-c", script]).current_dir(self.root()).env("PATH", path);
        command.env("XDG_CACHE_HOME", self.path(".cache"));
        Process::start(command).wait()
    }

    /// The environment in which a program takes its date from faketime's `settings`.
    pub fn false_clock(&self, settings: &[(&'static str, &str)]) -> Vec<(&'static str, String)> {
        let library = self.shell("faketime -f +0 printenv LD_PRELOAD").expect(0).stdout;
        let preload = [("LD_PRELOAD", library.trim()), ("FAKETIME_DONT_FAKE_MONOTONIC", "1")];
        preload.iter().chain(settings).map(|&(name, value)| (name, value.to_owned())).collect()
    }

    /// Compiles `tests/programs/catch.cpp` as `catch`, against this version of Catch2.
    pub fn catch2(&self, version: u8) {
        let flags = match version {
            2 => String::new(),
            _ => {
                let at = std::env::var("GFXFARM_TEST_CATCH2")
                    .expect("GFXFARM_TEST_CATCH2 names Catch2 3");
                format!("-I{at}/include -L{at}/lib -Wl,-rpath,{at}/lib -lCatch2Main -lCatch2")
            }
        };
        let source = repository("tests/programs/catch.cpp");
        self.shell(&format!("c++ -std=c++17 '{source}' -o catch {flags}")).expect(0);
    }

    /// Writes `job.yaml` with this one suite.
    pub fn job_of(&self, suite: &str) {
        self.write(
            "job.yaml",
            format!("name: test\ntimeouts: {{case: 5s}}\nsuites: [{{name: s, {suite}}}]"),
        );
    }

    /// Compiles one of `tests/programs` against the system's googletest.
    pub fn googletest(&self, name: &str) {
        let source = repository(&format!("tests/programs/{name}.cpp"));
        self.shell(&format!("c++ -std=c++17 '{source}' -o {name} -lgtest -pthread")).expect(0);
    }
}

/// `case-0` and so on, each with the same script.
pub fn numbered(count: usize, script: &str) -> Vec<(String, &str)> {
    (0..count).map(|number| (format!("case-{number}"), script)).collect()
}
