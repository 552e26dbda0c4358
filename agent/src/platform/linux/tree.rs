//! The agent's end of a [keeper](super::keeper).

use std::io::{self, BufRead, BufReader, PipeReader, Read, Write};
use std::net::Shutdown;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};
use std::process::{Child, Command};
use std::thread;
use std::time::{Duration, Instant};

use nix::fcntl::{FcntlArg, OFlag, fcntl};
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use nix::unistd::Pid;

use super::procfs::{self, OWNER_VARIABLE};
use super::sandbox;
use crate::deadline::in_time;
use crate::platform::program::{ProgramEnd, ProgramEvent, ProgramSpec};
use crate::text::quote;

const PIPE_BYTES: usize = 1 << 20;
/// After a read smaller than this, more output gets time to gather. A program that flushes each
/// line would otherwise pay for waking the agent each time.
const TRICKLE_BYTES: usize = 16 << 10;
const GATHER: Duration = Duration::from_millis(2);
const SANDBOX_TIME: Duration = Duration::from_secs(30);
const MAPS_TIME: Duration = Duration::from_millis(200);

/// A program and all that descends from it. Dropping it ends them, without waiting.
pub struct ProcessTree {
    keeper: Child,
    owner: String,
    control: UnixStream,
    /// `None` once every writer has closed it.
    output: Option<PipeReader>,
    buffer: Vec<u8>,
    is_trickling: bool,
}

impl ProcessTree {
    pub fn spawn(helper: &Path, owner: &str, spec: &ProgramSpec) -> io::Result<ProcessTree> {
        let (mut control, keepers_end) = UnixStream::pair()?;
        let (output, writer) = io::pipe()?;
        fcntl(&output, FcntlArg::F_SETFL(OFlag::O_NONBLOCK))?;
        // The default size works too, more slowly.
        let _ = fcntl(&output, FcntlArg::F_SETPIPE_SZ(PIPE_BYTES as i32));
        let (mut command, mut spec) = (Command::new(helper), spec.clone());
        if let Some(sandbox) = spec.sandbox.clone() {
            command = sandbox::command(&sandbox)?;
            sandbox::adapt(&sandbox, &mut spec);
        }
        sandbox::drop_capabilities(&mut command);
        let request = serde_json::to_string(&spec)? + "\n";
        let keeper = command
            .args(["internal", "keep"])
            .env_clear()
            .env(OWNER_VARIABLE, owner)
            .stdin(OwnedFd::from(keepers_end))
            .stdout(writer.try_clone()?)
            .stderr(writer)
            .spawn()?;
        // `command` holds copies of the keeper's descriptors, which would hide the keeper's exit.
        drop(command);
        // If the keeper has died already, `step` says so.
        let _ = control.write_all(request.as_bytes());
        let (owner, output, buffer) = (owner.to_owned(), Some(output), vec![0; PIPE_BYTES]);
        let tree = ProcessTree { keeper, owner, control, output, buffer, is_trickling: false };
        if spec.sandbox.is_some() { tree.await_sandbox() } else { Ok(tree) }
    }

    /// A sandbox that cannot be set up is the host's failure, and must not pass for a test's.
    fn await_sandbox(mut self) -> io::Result<ProcessTree> {
        self.control.set_read_timeout(Some(SANDBOX_TIME))?;
        if self.control.read_exact(&mut [0]).is_ok() {
            return Ok(self);
        }
        let _ = self.keeper.kill();
        let mut output = Vec::new();
        self.end(SANDBOX_TIME, &mut |bytes| output.extend(bytes));
        let output = quote(&String::from_utf8_lossy(&output));
        Err(io::Error::other(format!("the sandbox did not start: {output}")))
    }

    /// Waits for output or for the program's end, after which only [`end`](Self::end) is of use.
    pub fn step(&mut self, wait: Duration) -> ProgramEvent<'_> {
        if self.wait(wait) {
            let mut line = String::new();
            let _ = BufReader::new(&self.control).read_line(&mut line);
            return ProgramEvent::Ended(
                serde_json::from_str(&line).unwrap_or(ProgramEnd::KeeperLost),
            );
        }
        match self.read() {
            [] => ProgramEvent::Quiet,
            bytes => ProgramEvent::Output(bytes),
        }
    }

    /// Ends whatever still runs, hands over the rest of the output, and tells whether the tree is
    /// empty. It can be called again to see whether a survivor has gone.
    pub fn end(&mut self, limit: Duration, output: &mut dyn FnMut(&[u8])) -> bool {
        let deadline = Instant::now() + limit;
        let _ = self.control.shutdown(Shutdown::Write);
        loop {
            let left = deadline.saturating_duration_since(Instant::now());
            let has_input = self.wait(left);
            let mut has_exited = false;
            if has_input {
                let read = self.control.read(&mut [0; 4096]);
                has_exited = !matches!(read, Ok(1..));
            }
            // One read takes all that the pipe can hold.
            output(self.read());
            if has_exited {
                let is_empty = self.keeper.wait().is_ok_and(|status| status.success());
                return is_empty || procfs::end_leftovers(&self.owner, limit);
            }
            if left.is_zero() && !has_input {
                return false;
            }
        }
    }

    /// The files that the tree's processes have loaded.
    pub fn libraries(&self) -> Vec<PathBuf> {
        let keeper = Pid::from_raw(self.keeper.id().cast_signed());
        let read =
            move || procfs::descendants(keeper).into_iter().flat_map(procfs::libraries).collect();
        in_time(MAPS_TIME, move || Some(read())).unwrap_or_default()
    }

    /// Waits for output or for the keeper, and tells whether the keeper has written or exited.
    fn wait(&mut self, wait: Duration) -> bool {
        let (output, wait) = match self.is_trickling {
            true => (None, wait.min(GATHER)),
            false => (self.output.as_ref().map(AsFd::as_fd), wait),
        };
        self.is_trickling = false;
        let sources = [self.control.as_fd()].into_iter().chain(output);
        let mut waits: Vec<_> = sources.map(|it| PollFd::new(it, PollFlags::POLLIN)).collect();
        if poll(&mut waits, PollTimeout::try_from(wait).unwrap_or(PollTimeout::MAX)).is_err() {
            thread::sleep(GATHER);
        }
        waits[0].any() == Some(true)
    }

    fn read(&mut self) -> &[u8] {
        match self.output.as_mut().map(|pipe| pipe.read(&mut self.buffer)) {
            Some(Ok(0)) => self.output = None,
            Some(Ok(count)) => {
                self.is_trickling = count < TRICKLE_BYTES;
                return &self.buffer[..count];
            }
            Some(Err(_)) | None => {}
        }
        &[]
    }
}
