//! Lays out databases in a shard's scratch directory as a build would install them.

use std::fs::{self, File};
use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};

use super::source::Chosen;
use crate::miopen::lines::{Lines, Unpacked};
use crate::miopen::{FileError, InFile, db};
use crate::suite::Context;

const EMPTY_KERNEL_DATABASE: &str = "CREATE TABLE kern_db (
    id INTEGER PRIMARY KEY, kernel_name TEXT, kernel_args TEXT, kernel_blob BLOB, kernel_hash TEXT,
    uncompressed_size INT)";

/// What goes beside a find database: its perf database, and the build's heuristic models and
/// compiled kernels for the architecture, which MIOpen expects in the same directory.
pub(super) struct Stage {
    find_name: String,
    companions: Vec<PathBuf>,
}

impl Stage {
    pub(super) fn prepare(context: &Context, chosen: &Chosen) -> Result<Self, FileError> {
        let text = context.scratch.join(chosen.pair.perf_file_name());
        write_rows(&text, |write| db::for_each_perf_row(&chosen.perf, |_, row| write(row)))?;
        let mut companions = vec![text.clone()];
        if db::is_sqlite(&chosen.perf) {
            // Older builds read this form.
            let sqlite = text.with_extension("");
            let mut file = File::create(&sqlite).in_file(&sqlite)?;
            io::copy(&mut Unpacked::open(&chosen.perf)?, &mut file).in_file(&chosen.perf)?;
            companions.push(sqlite);
        }
        if let Some(packaged) = context.build.as_deref().and_then(db::packaged) {
            for entry in fs::read_dir(&packaged).in_file(&packaged)? {
                let entry = entry.in_file(&packaged)?;
                let name = entry.file_name().to_string_lossy().into_owned();
                if name.starts_with(&context.device.arch)
                    && (name.ends_with(".model") || name.ends_with(".kdb"))
                {
                    companions.push(entry.path());
                }
            }
        }
        Ok(Stage { find_name: chosen.pair.find_file_name(), companions })
    }

    /// StaticFDBSync stops if there is no kernel database, and builds need not have one. Adds an
    /// empty one if so, and tells whether it did.
    pub(super) fn supply_kernel_database(&mut self, context: &Context) -> Result<bool, FileError> {
        let name = format!("{}.kdb", context.device.arch);
        if self.companions.iter().any(|path| path.ends_with(&name)) {
            return Ok(false);
        }
        let path = context.scratch.join(name);
        let database = rusqlite::Connection::open(&path).in_file(&path)?;
        database.execute_batch(EMPTY_KERNEL_DATABASE).in_file(&path)?;
        self.companions.push(path);
        Ok(true)
    }

    /// Makes `directory` with these find rows, and gives the path of its find database.
    pub(super) fn with_rows<'a>(
        &self,
        directory: &Path,
        mut rows: impl Iterator<Item = &'a str>,
    ) -> Result<PathBuf, FileError> {
        let find = self.make(directory)?;
        write_rows(&find, |write| rows.try_for_each(write))?;
        Ok(find)
    }

    /// The same with every row of a file.
    pub(super) fn with_file(&self, directory: &Path, source: &Path) -> Result<PathBuf, FileError> {
        let find = self.make(directory)?;
        write_rows(&find, |write| Lines::open(source)?.for_each(|_, row| write(row)))?;
        Ok(find)
    }

    fn make(&self, directory: &Path) -> Result<PathBuf, FileError> {
        fs::create_dir(directory).in_file(directory)?;
        for companion in &self.companions {
            let path = directory.join(companion.file_name().unwrap_or_default());
            #[cfg(unix)]
            std::os::unix::fs::symlink(companion, &path).in_file(&path)?;
            // Windows allows links only to privileged users.
            #[cfg(not(unix))]
            fs::copy(companion, &path).in_file(&path)?;
        }
        Ok(directory.join(&self.find_name))
    }
}

type WriteRow<'a> = dyn FnMut(&str) -> Result<(), FileError> + 'a;

fn write_rows(
    path: &Path,
    fill: impl FnOnce(&mut WriteRow) -> Result<(), FileError>,
) -> Result<(), FileError> {
    let mut file = BufWriter::new(File::create(path).in_file(path)?);
    fill(&mut |row| writeln!(file, "{row}").in_file(path))?;
    file.flush().in_file(path)
}

/// Whether a path as MIOpen prints it, perhaps quoted and escaped, is this file.
pub(super) fn is_same_file(printed: &str, cwd: &Path, file: &Path) -> bool {
    let path = match printed.strip_prefix('"').and_then(|rest| rest.strip_suffix('"')) {
        Some(quoted) => quoted.replace(r"\\", r"\").replace(r#"\""#, "\""),
        None => printed.to_owned(),
    };
    let real = |path: &Path| path.canonicalize().ok();
    real(&cwd.join(path)).is_some_and(|path| Some(path) == real(file))
}
