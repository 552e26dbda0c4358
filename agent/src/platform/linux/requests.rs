//! The signals that ask an agent to end.

use std::io::{self, IsTerminal};
use std::path::Path;

use tokio::signal::unix::{Signal, SignalKind, signal};

use crate::Error;
use crate::platform::Request;

pub struct Requests {
    terminate: Signal,
    interrupt: Signal,
    /// Only on a terminal, since a handler would undo `nohup`.
    hangup: Option<Signal>,
}

impl Requests {
    pub fn listen(_state: &Path) -> io::Result<Requests> {
        Ok(Requests {
            terminate: signal(SignalKind::terminate())?,
            interrupt: signal(SignalKind::interrupt())?,
            hangup: io::stderr().is_terminal().then(|| signal(SignalKind::hangup())).transpose()?,
        })
    }

    /// The exit code says it all.
    pub fn close(self, _failure: Option<&Error>) {}

    pub async fn next(&mut self) -> Request {
        tokio::select! {
            _ = self.terminate.recv() => Request::Drain,
            _ = self.interrupt.recv() => Request::Stop,
            Some(()) = async { self.hangup.as_mut()?.recv().await } => Request::Stop,
        }
    }
}
