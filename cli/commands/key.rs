//! `gfxfarm key`.

use std::fs;
use std::io::Write;
use std::path::{Path, PathBuf};

use gfxfarm_jobs::signing::SecretKey;
use tempfile::NamedTempFile;

use crate::exit::{Exit, Failure, Result};
use crate::output::say;

#[derive(clap::Subcommand)]
pub enum Key {
    /// Write a new secret key to FILE and its public key to FILE.pub, and print the public key
    Create { file: PathBuf },
}

impl Key {
    pub fn run(self) -> Result {
        let Key::Create { file } = self;
        let public_file = file.with_added_extension("pub");
        if let Some(taken) = [&file, &public_file].into_iter().find(|path| path.exists()) {
            return Err(Failure::reading(taken)("it exists, and a key is never replaced"));
        }
        let key = SecretKey::generate().map_err(Failure::operating)?;
        write_secret(&file, &key.file_text().map_err(Failure::operating)?)
            .map_err(Failure::writing(&file))?;
        let public =
            format!("untrusted comment: gfxfarm publisher's public key\n{}\n", key.public());
        fs::write(&public_file, public).map_err(Failure::writing(&public_file))?;
        say(key.public())?;
        Ok(Exit::Success)
    }
}

/// A temporary file is made for its owner alone, and appears whole.
fn write_secret(file: &Path, text: &str) -> std::io::Result<()> {
    let mut draft = NamedTempFile::new_in(file.parent().unwrap_or(Path::new(".")))?;
    draft.write_all(text.as_bytes())?;
    draft.as_file().sync_all()?;
    draft.persist_noclobber(file).map(drop).map_err(|failure| failure.error)
}
