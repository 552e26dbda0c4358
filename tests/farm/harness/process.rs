//! A child process whose output can be read while it runs, and which never outlives its test.

use std::fs;
use std::process::{Child, Command, ExitStatus, Stdio};

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use tempfile::NamedTempFile;

use super::{Results, eventually};

pub struct Process {
    child: Child,
    stdout: NamedTempFile,
    stderr: NamedTempFile,
    peak_bytes: u64,
}

pub struct Ended {
    /// `None` after a signal.
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
    #[allow(dead_code, reason = "the benchmarks read it")]
    pub peak_bytes: u64,
}

impl Process {
    pub fn start(mut command: Command) -> Process {
        let [stdout, stderr] = [(); 2].map(|()| NamedTempFile::new().unwrap());
        command.stdout(stdout.reopen().unwrap()).stderr(stderr.reopen().unwrap());
        let child = command.stdin(Stdio::null()).spawn();
        let child = child.unwrap_or_else(|error| panic!("{:?}: {error}", command.get_program()));
        Process { child, stdout, stderr, peak_bytes: 0 }
    }

    #[allow(dead_code, reason = "the benchmarks use it")]
    pub fn id(&self) -> u32 {
        self.child.id()
    }

    pub fn stdout(&self) -> String {
        String::from_utf8_lossy(&fs::read(&self.stdout).unwrap()).into_owned()
    }

    pub fn stderr(&self) -> String {
        String::from_utf8_lossy(&fs::read(&self.stderr).unwrap()).into_owned()
    }

    pub fn signal(&self, signal: Signal) {
        kill(Pid::from_raw(self.child.id() as i32), signal).unwrap();
    }

    pub fn status(&mut self) -> Option<ExitStatus> {
        self.child.try_wait().unwrap()
    }

    /// The most memory that this process has had resident, not counting its children.
    pub fn peak_bytes(&mut self) -> u64 {
        let status = fs::read_to_string(format!("/proc/{}/status", self.child.id()));
        let kib = status.ok().and_then(|status| {
            let line = status.lines().find_map(|line| line.strip_prefix("VmHWM:"))?;
            line.trim().trim_end_matches(" kB").parse::<u64>().ok()
        });
        self.peak_bytes = self.peak_bytes.max(kib.unwrap_or(0) << 10);
        self.peak_bytes
    }

    #[allow(dead_code, reason = "the benchmarks read it")]
    pub fn cpu_seconds(&self) -> f64 {
        const TICKS_A_SECOND: f64 = 100.0;
        let stat = fs::read_to_string(format!("/proc/{}/stat", self.child.id())).unwrap();
        let user_and_system = stat.rsplit_once(')').unwrap().1.split_whitespace().skip(11).take(2);
        user_and_system.map(|ticks| ticks.parse::<f64>().unwrap() / TICKS_A_SECOND).sum()
    }

    pub fn wait(mut self) -> Ended {
        eventually("the process has ended", || {
            self.peak_bytes();
            self.status().is_some()
        });
        let code = self.status().and_then(|status| status.code());
        Ended { code, stdout: self.stdout(), stderr: self.stderr(), peak_bytes: self.peak_bytes }
    }

    pub fn end_with(self, signal: Signal) -> Ended {
        self.signal(signal);
        self.wait()
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        if self.status().is_none() {
            // An agent that is asked to go takes its children with it.
            self.signal(Signal::SIGINT);
            self.signal(Signal::SIGCONT);
            let is_gone = (0..1500).any(|_| {
                std::thread::sleep(std::time::Duration::from_millis(20));
                self.status().is_some()
            });
            if !is_gone {
                let _ = self.child.kill().and_then(|()| self.child.wait());
            }
        }
        if std::thread::panicking() {
            eprintln!("--- process {}\n{}", self.child.id(), self.stderr());
        }
    }
}

impl Ended {
    #[track_caller]
    pub fn expect(self, code: i32) -> Ended {
        assert_eq!(self.code, Some(code), "\n{}\n{}", self.stdout, self.stderr);
        self
    }

    /// For a command that was given `--json -`.
    #[track_caller]
    pub fn json<T: serde::de::DeserializeOwned>(&self) -> T {
        serde_json::from_str(&self.stdout)
            .unwrap_or_else(|error| panic!("{error} in:\n{}\n{}", self.stdout, self.stderr))
    }

    #[track_caller]
    pub fn results(self) -> Results {
        Results::of(self)
    }
}

/// A zombie is dead, whether or not anyone has collected it.
pub fn is_alive(pid: &str) -> bool {
    let stat = fs::read_to_string(format!("/proc/{}/stat", pid.trim()));
    stat.is_ok_and(|stat| !stat.contains(") Z "))
}
