//! The signals that ask an agent to end.

use std::io::{self, IsTerminal};
use std::path::Path;

use tokio::signal::unix::{Signal, SignalKind, signal};

use crate::platform::stop::{AgentFailure, StopRequest};

pub struct StopSignals {
    terminate: Signal,
    interrupt: Signal,
    /// Only on a terminal, since a handler would undo `nohup`.
    hangup: Option<Signal>,
}

impl StopSignals {
    pub fn listen(_state: &Path) -> io::Result<StopSignals> {
        Ok(StopSignals {
            terminate: signal(SignalKind::terminate())?,
            interrupt: signal(SignalKind::interrupt())?,
            hangup: io::stderr().is_terminal().then(|| signal(SignalKind::hangup())).transpose()?,
        })
    }

    /// Does nothing here, since systemd reads the exit code.
    pub fn close(self, _failure: Option<AgentFailure>) {}

    pub async fn next(&mut self) -> StopRequest {
        tokio::select! {
            _ = self.terminate.recv() => StopRequest::Drain,
            _ = self.interrupt.recv() => StopRequest::Stop,
            Some(()) = async { self.hangup.as_mut()?.recv().await } => StopRequest::Stop,
        }
    }
}
