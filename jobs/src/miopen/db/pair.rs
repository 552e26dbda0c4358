//! Finds the databases at a path and pairs them by name.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use crate::miopen::{FileError, InFile};

const FIND_SUFFIX: &str = ".HIP.fdb.txt";
const PERF_SUFFIX: &str = ".db.txt";
/// A user's files are named `BASE.HIP.VERSION` and one of these.
const USER_FIND_SUFFIX: &str = ".ufdb.txt";
const USER_PERF_SUFFIX: &str = ".udb.txt";
const SQLITE_SUFFIX: &str = ".db";

/// Where one database is there in several forms, the earliest wins, being what a build installs.
const FORMS: [(&str, Role); 8] = [
    (".HIP.fdb.txt", Role::Find),
    (".HIP.fdb.txt.bz2", Role::Find),
    (".db.txt", Role::Perf),
    (".db.txt.bz2", Role::Perf),
    (".db", Role::Perf),
    (".db.bz2", Role::Perf),
    (USER_FIND_SUFFIX, Role::Find),
    (USER_PERF_SUFFIX, Role::Perf),
];

/// Endings of a database that is packed in some other way, or has yet to be fetched.
const UNREAD_ENDINGS: [&str; 5] = ["gz", "xz", "zst", "zip", "dvc"];

#[derive(Clone, Copy)]
enum Role {
    Find,
    Perf,
}

/// The two databases of one GPU, at least one of which exists.
#[derive(Clone, Debug, Default)]
pub(crate) struct Pair {
    /// Such as `gfx110060`.
    pub name: String,
    pub find: Option<PathBuf>,
    pub perf: Option<PathBuf>,
}

impl Pair {
    /// The name that MIOpen looks for.
    pub(crate) fn find_file_name(&self) -> String {
        format!("{}{}", self.name, if self.is_users() { USER_FIND_SUFFIX } else { FIND_SUFFIX })
    }

    pub(crate) fn perf_file_name(&self) -> String {
        format!("{}{}", self.name, if self.is_users() { USER_PERF_SUFFIX } else { PERF_SUFFIX })
    }

    /// Its name as a system database.
    pub(super) fn base_name(&self) -> &str {
        self.name.split(".HIP").next().unwrap_or_default()
    }

    /// Whether MIOpen wrote it on a user's machine.
    pub(super) fn is_users(&self) -> bool {
        let is_users = |path: &PathBuf| {
            [USER_FIND_SUFFIX, USER_PERF_SUFFIX].iter().any(|it| file_name(path).ends_with(it))
        };
        self.find.iter().chain(&self.perf).any(is_users)
    }

    /// A user has no perf database until something has been tuned.
    pub(super) fn is_whole(&self) -> bool {
        self.find.is_some() && (self.perf.is_some() || self.is_users())
    }

    /// Whether a file of this name is one of the pair's, in any form.
    pub(super) fn owns(&self, file: &str) -> bool {
        classify(Path::new(file)).is_some_and(|(name, _)| name == self.name)
    }

    fn slot(&mut self, role: Role) -> &mut Option<PathBuf> {
        match role {
            Role::Find => &mut self.find,
            Role::Perf => &mut self.perf,
        }
    }
}

/// The pairs in a directory, by name, or the pair that one file belongs to. Never empty.
pub(crate) fn pairs(path: &Path) -> Result<Vec<Pair>, FileError> {
    let names = "NAME.HIP.fdb.txt and NAME.db.txt or NAME.db, each plain or with .bz2; or NAME.ufdb.txt and NAME.udb.txt";
    if fs::metadata(path).in_file(path)?.is_dir() {
        let pairs = pairs_in(path)?;
        refuse_unread(path, &pairs)?;
        let mut pairs: Vec<Pair> = pairs.into_values().collect();
        // Other programs' `.db` files are not ours, nor are MIOpen's for batch normalisation.
        pairs.retain(|pair| pair.find.is_some() || pair.name.starts_with("gfx"));
        if pairs.is_empty() {
            return Err(FileError::new(path, format!("holds no MIOpen database ({names})")));
        }
        return Ok(pairs);
    }
    let (name, form) = classify(path)
        .ok_or_else(|| FileError::new(path, format!("is not named like a database ({names})")))?;
    let mut pair = pairs_in(directory_of(path))?.remove(&name).unwrap_or_default();
    *pair.slot(FORMS[form].1) = Some(path.to_owned());
    Ok(vec![Pair { name, ..pair }])
}

pub(super) fn directory_of(file: &Path) -> &Path {
    file.parent().filter(|parent| !parent.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

pub(crate) fn is_sqlite(path: &Path) -> bool {
    file_name(path).trim_end_matches(".bz2").ends_with(SQLITE_SUFFIX)
}

pub(super) fn file_name(path: &Path) -> String {
    path.file_name().unwrap_or_default().to_string_lossy().into_owned()
}

fn pairs_in(directory: &Path) -> Result<BTreeMap<String, Pair>, FileError> {
    let mut files = Vec::new();
    for entry in fs::read_dir(directory).in_file(directory)? {
        let path = entry.in_file(directory)?.path();
        files.extend(classify(&path).map(|(name, form)| (form, name, path)));
    }
    files.sort();
    let mut pairs = BTreeMap::new();
    for (form, name, path) in files {
        let pair = pairs.entry(name.clone()).or_insert(Pair { name, ..Pair::default() });
        pair.slot(FORMS[form].1).get_or_insert(path);
    }
    Ok(pairs)
}

/// Passing over such a pair would let the others stand for the whole directory.
fn refuse_unread(directory: &Path, pairs: &BTreeMap<String, Pair>) -> Result<(), FileError> {
    for entry in fs::read_dir(directory).in_file(directory)? {
        let path = entry.in_file(directory)?.path();
        let is_unread = path.extension().is_some_and(|it| UNREAD_ENDINGS.iter().any(|e| it == *e));
        if is_unread
            && let Some((name, form)) = classify(&path.with_extension(""))
            && matches!(FORMS[form].1, Role::Find)
            && !pairs.contains_key(&name)
        {
            return Err(FileError::new(&path, "is neither plain nor .bz2; unpack or fetch it"));
        }
    }
    Ok(())
}

/// A file's pair name and its position in [`FORMS`]. Hidden files are editors' and archivers'.
fn classify(path: &Path) -> Option<(String, usize)> {
    let file = path.file_name()?.to_str().filter(|file| !file.starts_with('.'))?;
    let named = |(form, (suffix, _)): (usize, &(&str, Role))| {
        Some((file.strip_suffix(suffix)?.to_owned(), form))
    };
    FORMS.iter().enumerate().find_map(named)
}
