//! Windows. Starting processes is not implemented, so an agent here can run nothing.

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};
use std::time::Duration;

use crate::process::{Spec, Step};

/// More than about five display-driver resets in a minute stop the whole host.
pub const COOL_DOWN: Duration = Duration::from_secs(15);
pub const BASIC_VARIABLES: &[&str] =
    &["PATH", "PATHEXT", "SystemRoot", "ComSpec", "TEMP", "TMP", "USERPROFILE", "LOCALAPPDATA"];
pub const LIBRARY_VARIABLE: &str = "PATH";
pub const LIBRARY_DIRECTORY: &str = "bin";

pub enum ProcessTree {}

impl ProcessTree {
    pub fn spawn(_helper: &Path, _owner: &str, _spec: &Spec) -> io::Result<ProcessTree> {
        Err(io::ErrorKind::Unsupported.into())
    }

    pub fn step(&mut self, _wait: Duration) -> Step<'_> {
        match *self {}
    }

    pub fn end(&mut self, _patience: Duration, _output: &mut dyn FnMut(&[u8])) -> bool {
        match *self {}
    }

    pub fn libraries(&self) -> Vec<PathBuf> {
        match *self {}
    }
}

pub fn keep() -> io::Result<()> {
    Err(io::ErrorKind::Unsupported.into())
}

pub fn end_leftovers(_owner: &str, _patience: Duration) -> bool {
    true
}

pub fn shell(command: &str) -> (PathBuf, Vec<String>) {
    ("cmd.exe".into(), vec!["/C".to_owned(), command.to_owned()])
}

pub fn free_bytes(_path: &Path) -> io::Result<u64> {
    Err(io::ErrorKind::Unsupported.into())
}

pub fn sync_tree(_path: &Path) -> io::Result<()> {
    Ok(())
}

pub fn open_up(_directory: &Path) -> io::Result<()> {
    Ok(())
}

pub fn copy_link(link: &Path, copy: &Path) -> io::Result<()> {
    fs::copy(link, copy).map(drop)
}

pub fn open_unblocked(path: &Path) -> io::Result<File> {
    File::open(path)
}

pub fn open_kfd_events(_kfd: &Path, _gpu_id: u32) -> io::Result<File> {
    Err(io::ErrorKind::Unsupported.into())
}

pub fn release_memory() {}

pub struct Requests(tokio::signal::windows::CtrlC, tokio::signal::windows::CtrlBreak);

impl Requests {
    pub fn listen() -> io::Result<Requests> {
        Ok(Requests(tokio::signal::windows::ctrl_c()?, tokio::signal::windows::ctrl_break()?))
    }

    pub async fn next(&mut self) -> super::Request {
        tokio::select! {
            _ = self.0.recv() => super::Request::Stop,
            _ = self.1.recv() => super::Request::Drain,
        }
    }
}
