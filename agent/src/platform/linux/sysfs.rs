//! Reads the small files of sysfs and procfs, which may vanish at any time.

use std::fs;
use std::path::{Path, PathBuf};

pub fn entries(directory: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    fs::read_dir(directory).into_iter().flatten().flatten().map(|entry| entry.path())
}

pub fn file_has_word(directory: &Path, file: &str, word: &str) -> bool {
    fs::read_to_string(directory.join(file)).is_ok_and(|text| text.trim() == word)
}
