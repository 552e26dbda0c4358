//! `internal keep`: the parent of one program and of every orphan that the program leaves.
//!
//! Standard input is a socket to the agent. A [`ProgramSpec`] comes down it, and how the program
//! ended goes back. When the program ends, or the agent closes the socket or dies, the keeper ends
//! whatever is left. It exits 0 only once it has no child, which proves that the tree is empty.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Write};
use std::os::fd::AsFd;
use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};
use std::thread;
use std::time::{Duration, Instant};

use gfxfarm_jobs::suite::Exit;
use nix::errno::Errno;
use nix::libc;
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use nix::sys::signal::{SigSet, Signal, kill};
use nix::sys::signalfd::{SfdFlags, SignalFd};
use nix::unistd::Pid;

use super::procfs::{self, OWNER_VARIABLE};
use crate::platform::program::{ProgramEnd, ProgramSpec};

/// Lets a `tee` finish writing after the program has gone.
const LINGER: Duration = Duration::from_millis(100);
/// From TERM to KILL.
const GRACE: Duration = Duration::from_millis(500);
const RECHECK_MS: u16 = 20;
/// A process that has not died by now is stuck in the kernel, perhaps for good.
const STUCK: Duration = Duration::from_secs(10);

pub fn keep() -> io::Result<()> {
    // Leave the terminal's session, so that Ctrl-C reaches only the agent.
    nix::unistd::setsid()?;
    nix::sys::prctl::set_child_subreaper(true)?;
    let control = File::from(io::stdin().as_fd().try_clone_to_owned()?);
    if Pid::this().as_raw() == 1 {
        // Tell the agent that the sandbox has started. Any later failure may be the program's.
        (&control).write_all(b"\n")?;
    }
    let mut line = String::new();
    BufReader::new(&control).read_line(&mut line)?;
    let spec: ProgramSpec = serde_json::from_str(&line)?;
    match start(&spec) {
        Ok(program) => watch(program, &control),
        Err(error) => {
            report_end(&control, &ProgramEnd::CannotStart(spec.explain(&error)));
            Ok(())
        }
    }
}

fn start(spec: &ProgramSpec) -> io::Result<Pid> {
    let mut command = Command::new(&spec.program);
    // The program inherits the keeper's only variable, the owner tag, and may not override it.
    let env = spec.env.iter().filter(|(name, _)| *name != OWNER_VARIABLE);
    // In a group of its own, so that a test's `kill 0` spares the keeper.
    command.args(&spec.args).envs(env).stdin(Stdio::null()).process_group(0);
    if let Some(cwd) = &spec.cwd {
        command.current_dir(cwd);
    }
    if let Some(path) = &spec.stdout {
        command.stdout(File::create(path)?);
    }
    let began = Instant::now();
    loop {
        match command.spawn() {
            // A fork in the agent can hold a freshly copied file open for a moment.
            Err(error)
                if error.kind() == io::ErrorKind::ExecutableFileBusy && began.elapsed() < GRACE =>
            {
                thread::sleep(Duration::from_millis(RECHECK_MS.into()));
            }
            child => return child.map(|child| Pid::from_raw(child.id().cast_signed())),
        }
    }
}

fn watch(program: Pid, control: &File) -> io::Result<()> {
    // Blocked only now, since the program would have inherited the mask.
    let wanted = SigSet::from_iter([Signal::SIGCHLD, Signal::SIGTERM, Signal::SIGHUP]);
    wanted.thread_block()?;
    let signals = SignalFd::with_flags(&wanted, SfdFlags::SFD_NONBLOCK)?;
    let (mut end_at, mut has_sent_term) = (None, false);
    loop {
        loop {
            match reap() {
                Ok(Some((child, exit))) if child == program => {
                    report_end(control, &ProgramEnd::Exited(exit));
                    end_at.get_or_insert(Instant::now() + LINGER);
                }
                Ok(Some(_)) => {}
                Ok(None) => break,
                Err(Errno::ECHILD) => return Ok(()),
                Err(error) => return Err(error.into()),
            }
        }
        let overdue = end_at.and_then(|at| Instant::now().checked_duration_since(at));
        match overdue {
            Some(_) if !has_sent_term => {
                signal_all(Signal::SIGTERM);
                has_sent_term = true;
            }
            Some(overdue) if overdue >= GRACE => signal_all(Signal::SIGKILL),
            _ => {}
        }

        let mut waits =
            [signals.as_fd(), control.as_fd()].map(|it| PollFd::new(it, PollFlags::POLLIN));
        let _ = match end_at {
            None => poll(&mut waits, PollTimeout::NONE),
            Some(_) if overdue > Some(STUCK) => poll(&mut waits[..1], 1000u16),
            Some(_) => poll(&mut waits[..1], RECHECK_MS),
        };
        let mut is_asked = waits[1].any() == Some(true);
        while let Some(signal) = signals.read_signal()? {
            is_asked |= signal.ssi_signo != Signal::SIGCHLD as u32;
        }
        if is_asked {
            end_at.get_or_insert_with(Instant::now);
        }
    }
}

#[allow(unsafe_code, reason = "nix's waitpid loses a child that a real-time signal has killed")]
fn reap() -> nix::Result<Option<(Pid, Exit)>> {
    let mut status = 0;
    // SAFETY: `status` outlives the call.
    let child = Errno::result(unsafe { libc::waitpid(-1, &mut status, libc::WNOHANG) })?;
    let exit = match libc::WIFSIGNALED(status) {
        true => Exit::Signal(libc::WTERMSIG(status)),
        false => Exit::Code(libc::WEXITSTATUS(status).cast_unsigned()),
    };
    Ok((child != 0).then_some((Pid::from_raw(child), exit)))
}

fn signal_all(signal: Signal) {
    for process in procfs::descendants(Pid::this()) {
        let _ = kill(process, signal);
    }
}

/// A failed write is ignored: the agent may be dead, and the tree must be ended all the same.
fn report_end(mut control: &File, ending: &ProgramEnd) {
    if let Ok(json) = serde_json::to_string(ending) {
        let _ = control.write_all(format!("{json}\n").as_bytes());
    }
}
