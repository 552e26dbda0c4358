//! The signals that ask an agent to end.

use std::io::{self, IsTerminal};

use tokio::signal::unix::{Signal, SignalKind, signal};

use crate::platform::Request;

pub struct Requests {
    terminate: Signal,
    interrupt: Signal,
    /// Only on a terminal, since a handler would undo `nohup`.
    hangup: Option<Signal>,
}

impl Requests {
    pub fn listen() -> io::Result<Requests> {
        Ok(Requests {
            terminate: signal(SignalKind::terminate())?,
            interrupt: signal(SignalKind::interrupt())?,
            hangup: io::stderr().is_terminal().then(|| signal(SignalKind::hangup())).transpose()?,
        })
    }

    pub async fn next(&mut self) -> Request {
        tokio::select! {
            _ = self.terminate.recv() => Request::Drain,
            _ = self.interrupt.recv() => Request::Stop,
            Some(()) = async { self.hangup.as_mut()?.recv().await } => Request::Stop,
        }
    }
}
