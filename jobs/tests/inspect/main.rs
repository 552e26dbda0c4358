//! Inspects builds on disk: ones written byte by byte, damaged ones, and ones that clang makes.

mod builds;
mod damage;
mod files;
mod llvm;
mod used;

use std::fs;
use std::path::{Path, PathBuf};

use gfxfarm_jobs::inspect::Inventory;
use tempfile::TempDir;

struct Build(TempDir);

impl Build {
    fn new() -> Self {
        Build(TempDir::new().unwrap())
    }

    fn with(self, path: &str, contents: impl AsRef<[u8]>) -> Self {
        fs::create_dir_all(self.path(path).parent().unwrap()).unwrap();
        fs::write(self.path(path), contents).unwrap();
        self
    }

    fn dir(&self) -> &Path {
        self.0.path()
    }

    fn path(&self, path: &str) -> PathBuf {
        self.dir().join(path)
    }

    /// By way of JSON, as the controller gets it.
    fn scan(&self) -> Inventory {
        let scanned = Inventory::scan(self.dir()).unwrap();
        let stored = serde_json::from_str(&serde_json::to_string(&scanned).unwrap()).unwrap();
        assert_eq!(scanned, stored);
        stored
    }

    fn damaged(&self) -> Vec<String> {
        self.scan().inspect(&[]).damaged.into_iter().map(|file| file.path).collect()
    }
}
