//! The files that pause an agent or a device. As files, they outlast the agent and a reboot.

use std::path::{Path, PathBuf};
use std::{fs, io};

use crate::platform::disk;

const PAUSE_FILE: &str = "paused";

pub fn pause_file(state: &Path) -> PathBuf {
    state.join(PAUSE_FILE)
}

pub fn reset_file(state: &Path, device: &str) -> PathBuf {
    state.join(format!("{PAUSE_FILE}-{}", disk::file_name(device)))
}

pub fn pause_files(state: &Path) -> io::Result<Vec<PathBuf>> {
    let files = fs::read_dir(state)?.flatten();
    let pause_files =
        files.filter(|file| file.file_name().to_string_lossy().starts_with(PAUSE_FILE));
    Ok(pause_files.map(|file| file.path()).collect())
}
