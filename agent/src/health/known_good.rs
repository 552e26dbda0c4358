//! The runtimes that a device has passed its probe with, remembered across starts.

use std::fs;
use std::path::{Path, PathBuf};

use tracing::warn;

use crate::cache::{CachedTree, TreeCache};

pub struct KnownGoodRuntimes {
    /// Exists once the device has passed with the host's own runtime.
    host_file: PathBuf,
    has_passed_on_host: bool,
    build_file: PathBuf,
    build: Option<CachedTree>,
}

impl KnownGoodRuntimes {
    pub fn load(host_file: PathBuf, build_file: PathBuf, trees: &TreeCache) -> KnownGoodRuntimes {
        let digest = fs::read_to_string(&build_file).unwrap_or_default().parse().ok();
        let build = digest.and_then(|digest| trees.find(digest));
        KnownGoodRuntimes { has_passed_on_host: host_file.exists(), host_file, build_file, build }
    }

    pub fn has_passed_on_host(&self) -> bool {
        self.has_passed_on_host
    }

    /// A build that the device has passed with, for a host whose own runtime is absent or broken.
    pub fn build(&self) -> Option<&CachedTree> {
        self.build.as_ref()
    }

    pub fn add_host(&mut self) {
        if !self.has_passed_on_host {
            self.has_passed_on_host = true;
            remember(&self.host_file, "");
        }
    }

    pub fn add_build(&mut self, build: &CachedTree) {
        remember(&self.build_file, &build.digest.to_string());
        self.build = Some(build.for_probes());
    }
}

fn remember(file: &Path, text: &str) {
    if let Err(error) = fs::write(file, text) {
        warn!("{}: {error}", file.display());
    }
}
