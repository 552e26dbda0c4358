//! The agent's end of a [keeper](super::keeper). Pipes cannot be polled here, so threads read them.

use std::io::{self, BufRead, BufReader, PipeReader, Read, Write};
use std::os::windows::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command};
use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, SyncSender};
use std::thread;
use std::time::{Duration, Instant};

use windows_sys::Win32::System::Threading::CREATE_NO_WINDOW;

use super::job::{self, Job};
use super::system::BASIC_VARIABLES;
use crate::deadline::in_time;
use crate::platform::program::{ProgramEnd, ProgramEvent, ProgramSpec, inherited_variables};

const PIECE_BYTES: usize = 64 << 10;
const QUEUED_PIECES: usize = 16;
const RECHECK: Duration = Duration::from_millis(5);
/// For the output of processes that have all gone.
const LAST_OUTPUT_TIME: Duration = Duration::from_secs(5);
const MODULES_TIME: Duration = Duration::from_millis(200);

enum KeeperMessage {
    Output(Vec<u8>),
    Ended(ProgramEnd),
}

/// A program and all that descends from it. Dropping it ends them, without waiting.
pub struct ProcessTree {
    job: Arc<Job>,
    keeper: Child,
    messages: Receiver<KeeperMessage>,
    piece: Vec<u8>,
}

impl ProcessTree {
    pub fn spawn(helper: &Path, _owner: &str, spec: &ProgramSpec) -> io::Result<ProcessTree> {
        let (job, request) = (Job::new()?, serde_json::to_string(spec)? + "\n");
        let (stdin, mut control) = io::pipe()?;
        let ((output, stdout), (ending, stderr)) = (io::pipe()?, io::pipe()?);
        let keeper = Command::new(helper)
            .args(["internal", "keep"])
            .env_clear()
            .envs(inherited_variables(BASIC_VARIABLES))
            // A console of its own, since Ctrl-C is the agent's to handle.
            .creation_flags(CREATE_NO_WINDOW)
            .stdin(stdin)
            .stdout(stdout)
            .stderr(stderr)
            .spawn()?;
        job.adopt(&keeper)?;
        control.write_all(request.as_bytes())?;
        let (sender, messages) = mpsc::sync_channel(QUEUED_PIECES);
        let other = sender.clone();
        thread::Builder::new().spawn(move || forward_output(output, &sender))?;
        thread::Builder::new().spawn(move || forward_ending(ending, &other))?;
        Ok(ProcessTree { job, keeper, messages, piece: Vec::new() })
    }

    /// Waits for output or for the program's end, after which only [`end`](Self::end) is of use.
    pub fn step(&mut self, wait: Duration) -> ProgramEvent<'_> {
        match self.messages.recv_timeout(wait) {
            Ok(KeeperMessage::Output(piece)) => {
                self.piece = piece;
                ProgramEvent::Output(&self.piece)
            }
            Ok(KeeperMessage::Ended(ending)) => ProgramEvent::Ended(ending),
            Err(RecvTimeoutError::Timeout) if !self.has_lost_keeper() => ProgramEvent::Quiet,
            Err(_) => ProgramEvent::Ended(ProgramEnd::KeeperLost),
        }
    }

    /// Ends whatever still runs, hands over the rest of the output, and tells whether the tree is
    /// empty. It can be called again to see whether a survivor has gone.
    pub fn end(&mut self, limit: Duration, output: &mut dyn FnMut(&[u8])) -> bool {
        let deadline = Instant::now() + limit;
        self.job.terminate();
        let is_empty = loop {
            let is_empty = self.job.processes().is_ok_and(|left| left.is_empty());
            if is_empty || Instant::now() >= deadline {
                break is_empty;
            }
            thread::sleep(RECHECK);
        };
        let wait = if is_empty { LAST_OUTPUT_TIME } else { Duration::ZERO };
        while let Ok(messages) = self.messages.recv_timeout(wait) {
            if let KeeperMessage::Output(piece) = messages {
                output(&piece);
            }
        }
        is_empty
    }

    /// The files that the tree's processes have loaded.
    pub fn libraries(&self) -> Vec<PathBuf> {
        let processes = self.job.processes().unwrap_or_default();
        let read = move || Some(processes.into_iter().flat_map(job::libraries).collect());
        in_time(MODULES_TIME, read).unwrap_or_default()
    }

    /// The program inherits the keeper's pipes, so they need not close with it.
    fn has_lost_keeper(&mut self) -> bool {
        self.keeper.try_wait().is_ok_and(|status| status.is_some_and(|it| !it.success()))
    }
}

fn forward_output(mut pipe: PipeReader, messages: &SyncSender<KeeperMessage>) {
    let mut buffer = vec![0; PIECE_BYTES];
    while let Ok(count @ 1..) = pipe.read(&mut buffer)
        && messages.send(KeeperMessage::Output(buffer[..count].to_vec())).is_ok()
    {}
}

fn forward_ending(pipe: PipeReader, messages: &SyncSender<KeeperMessage>) {
    let mut line = String::new();
    let _ = BufReader::new(pipe.take(PIECE_BYTES as u64)).read_line(&mut line);
    let _ = messages
        .send(KeeperMessage::Ended(serde_json::from_str(&line).unwrap_or(ProgramEnd::KeeperLost)));
}
