//! Writes new rows over those of an older database, as a sorted pair for each pool.

use std::fs;
use std::path::{Path, PathBuf};

use serde::Serialize;

use super::output::Output;
use super::pair::{Pair, pairs};
use super::serves::serves;
use super::tuned::{NewRows, winner};
use crate::miopen::{FileError, InFile};

/// What `gfxfarm db merge --json` prints for each pair. The counts are of find rows.
#[derive(Debug, Default, Serialize)]
pub struct MergedDatabase {
    pub name: String,
    pub pool: Option<String>,
    pub directory: PathBuf,
    /// The older pair, if there was one for this card.
    pub onto: Option<String>,
    pub added: u64,
    pub left: u64,
    pub perf_rows: u64,
    /// Greatest speed-up first.
    pub replaced: Vec<Change>,
}

#[derive(Debug, Serialize)]
pub struct Change {
    pub key: String,
    pub old_solver: Option<String>,
    pub new_solver: Option<String>,
    /// The old winner's recorded time over the new one's.
    pub speedup: Option<f64>,
}

/// No file is overwritten, and none appears unless all could be made.
pub fn merge(
    all: Vec<NewRows>,
    onto: Option<&Path>,
    out_dir: &Path,
) -> Result<Vec<MergedDatabase>, FileError> {
    let older = onto.map(pairs).transpose()?.unwrap_or_default();
    let names = Vec::from_iter(all.iter().map(|new| new.database.clone()));
    let (mut summaries, mut outputs) = (Vec::<MergedDatabase>::new(), Vec::new());
    for new in all {
        let pool = new.origin.as_ref().map(|(pool, variant)| match variant {
            Some(variant) => format!("{pool} {variant}"),
            None => pool.to_string(),
        });
        // Pools that differ only in system or memory have the same name for their databases.
        let is_shared = names.iter().filter(|name| **name == new.database).count() > 1;
        let directory = match &pool {
            Some(pool) if is_shared => out_dir.join(directory_name(pool)),
            None if is_shared => {
                let why =
                    format!("would get {} twice; name one version's file in --from", new.database);
                return Err(FileError::new(out_dir, why));
            }
            _ => out_dir.to_owned(),
        };
        let base = older.iter().find(|pair| pair.base_name() == new.database).or_else(|| {
            let (pool, _) = new.origin.as_ref()?;
            older.iter().find(|pair| serves(&pair.name, &pool.arch, Some(pool.compute_units)))
        });
        let mut rows = base.map(NewRows::of_pair).transpose()?.unwrap_or_default();
        let (name, onto) = (new.database.clone(), base.map(|pair| pair.name.clone()));
        let summary = MergedDatabase { name, pool, directory, onto, ..lay_over(&mut rows, new) };
        outputs.extend(write(&rows, &summary)?);
        summaries.push(summary);
    }
    outputs.into_iter().try_for_each(Output::finish)?;
    Ok(summaries)
}

fn lay_over(rows: &mut NewRows, new: NewRows) -> MergedDatabase {
    let mut summary = MergedDatabase { left: rows.find.len() as u64, ..MergedDatabase::default() };
    for (key, row) in new.find {
        if let Some(old) = rows.find.get(&key) {
            let (old, new) = (winner(old), winner(&row));
            let [old_solver, new_solver] = [old, new].map(|it| Some(it?.0.to_owned()));
            let speedup = old.zip(new).map(|(old, new)| old.1 / new.1).filter(|it| it.is_normal());
            summary.replaced.push(Change { key: key.clone(), old_solver, new_solver, speedup });
            summary.left -= 1;
        } else {
            summary.added += 1;
        }
        rows.find.insert(key, row);
    }
    summary.replaced.sort_by(|a, b| b.speedup.unwrap_or(0.0).total_cmp(&a.speedup.unwrap_or(0.0)));
    // An older tuning stays unless it is replaced, since another find row may use it.
    for (key, entries) in new.perf {
        rows.perf.entry(key).or_default().extend(entries);
    }
    MergedDatabase { perf_rows: rows.perf.len() as u64, ..summary }
}

fn write(rows: &NewRows, summary: &MergedDatabase) -> Result<[Output; 2], FileError> {
    let MergedDatabase { name, directory, .. } = summary;
    fs::create_dir_all(directory).in_file(directory)?;
    let pair = Pair { name: name.clone(), ..Pair::default() };
    let mut find = Output::new(directory, &pair.find_file_name())?;
    rows.find.values().try_for_each(|row| find.line(row))?;
    let mut perf = Output::new(directory, &pair.perf_file_name())?;
    rows.perf_rows().try_for_each(|row| perf.line(&row))?;
    Ok([find, perf])
}

/// `gfx1100-96-linux-24-GiB`.
fn directory_name(pool: &str) -> String {
    let words = pool.split(|it: char| !it.is_ascii_alphanumeric()).filter(|word| !word.is_empty());
    Vec::from_iter(words).join("-")
}
