//! Which of a build's files a suite runs or loads.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Component, Path};
use std::sync::LazyLock;

use regex::Regex;
use serde::{Deserialize, Serialize};

use crate::job::BUILD_PLACEHOLDER;
use crate::suite::Kind;
use crate::suite::ctest;

/// Agents put these first on the paths that are searched for programs and libraries.
const SEARCHED: [&str; 2] = ["bin", "lib"];

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct Loading {
    /// Each host binary, and the names of the libraries that it loads.
    binaries: BTreeMap<String, BTreeSet<String>>,
    /// Each link, and the file that it leads to.
    links: BTreeMap<String, String>,
    /// Each ctest directory, and its entries' programs and labels.
    ctest: BTreeMap<String, Vec<(String, Vec<String>)>>,
}

impl Loading {
    pub fn add_binary(&mut self, path: String, libraries: BTreeSet<String>) {
        self.binaries.insert(path, libraries);
    }

    pub fn add_link(&mut self, link: String, file: String) {
        self.links.insert(link, file);
    }

    pub fn add_ctest(&mut self, dir: String, entries: Vec<(String, Vec<String>)>) {
        self.ctest.insert(dir, entries);
    }

    /// The paths of the programs that these suites run on `arch`, and of the libraries that those
    /// load. The suites were resolved with [`BUILD_PLACEHOLDER`].
    pub fn used_by(&self, suites: &[&dyn Kind], arch: &str) -> BTreeSet<String> {
        let mut waiting = Vec::from_iter(suites.iter().flat_map(|&it| self.programs(it, arch)));
        let mut used = BTreeSet::new();
        while let Some(path) = waiting.pop() {
            let path = self.links.get(&path).cloned().unwrap_or(path);
            if !used.contains(&path) {
                let libraries = self.binaries.get(&path).into_iter().flatten();
                waiting.extend(libraries.flat_map(|name| self.find_library(name, &path)));
                used.insert(path);
            }
        }
        used
    }

    fn programs(&self, suite: &dyn Kind, arch: &str) -> Vec<String> {
        let mut programs = Vec::new();
        for text in suite.programs() {
            // A script for a shell names its programs among other words.
            let text = text.to_string_lossy();
            let words = text.split(|it: char| it.is_whitespace() || "\"';&|()=".contains(it));
            for word in words.chain([&*text]).filter(|word| !word.is_empty()) {
                let path = in_build(Path::new(word)).unwrap_or_else(|| format!("bin/{word}"));
                programs.extend([format!("{path}.exe"), path]);
            }
        }
        if let Some((dir, category)) = suite.ctest()
            && let Some(entries) = in_build(dir).and_then(|dir| self.ctest.get(&dir))
        {
            let labels = entries.iter().flat_map(|(_, labels)| labels).map(String::as_str);
            let arch_label = ctest::arch_label(arch, &labels.collect());
            let picked = entries
                .iter()
                .filter(|(_, it)| ctest::belongs(it, category, arch_label.as_deref()));
            programs.extend(picked.map(|(program, _)| program.clone()));
        }
        programs
    }

    /// Where the loader looks first. Failing that, a run path may lead to any file of the name.
    fn find_library(&self, name: &str, loader: &str) -> Vec<String> {
        let paths = self.binaries.keys().chain(self.links.keys());
        // Windows does not tell letter cases apart.
        let named = Vec::from_iter(paths.filter(|path| split(path).1.eq_ignore_ascii_case(name)));
        let mut directories = SEARCHED.into_iter().chain([split(loader).0]);
        match directories.find_map(|dir| named.iter().find(|path| split(path).0 == dir)) {
            Some(&path) => vec![path.clone()],
            None => named.into_iter().cloned().collect(),
        }
    }
}

/// Whether a file is one of MIOpen's or rocBLAS's programs, libraries or kernels.
pub(super) fn is_miopen_or_rocblas(path: &str) -> bool {
    static OWN: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"(?i)(^|/)((lib)?(miopen|rocblas)[^/]*|blas_[^/]*\.kpack|rocblas/([^/]+/)?library(/.*)?)$")
            .expect("a valid pattern")
    });
    OWN.is_match(path)
}

/// A path under `${build}`, as an inventory spells it.
fn in_build(path: &Path) -> Option<String> {
    let mut parts = Vec::new();
    for part in path.strip_prefix(BUILD_PLACEHOLDER).ok()?.components() {
        match part {
            Component::Normal(name) => parts.push(name.to_string_lossy()),
            Component::ParentDir => drop(parts.pop()?),
            _ => {}
        }
    }
    Some(parts.join("/"))
}

/// The directory and the name.
fn split(path: &str) -> (&str, &str) {
    path.rsplit_once('/').unwrap_or(("", path))
}
