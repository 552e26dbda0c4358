//! Evaluates `CTestTestfile.cmake` files, so that an agent needs no CMake. A command that could
//! change the tests and is not understood is an error, never passed over.

use std::collections::{BTreeMap, HashMap};
use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use super::syntax::{self, Call};

pub const TEST_FILE: &str = "CTestTestfile.cmake";
const MAX_NESTING: usize = 32;
/// For all files together, however often each is read, and the variables that they set.
const MAX_BYTES: u64 = 64 << 20;
const MAX_FILES: u32 = 10_000;

#[derive(Clone)]
pub struct Entry {
    pub name: String,
    pub program: String,
    pub args: Vec<String>,
    pub dir: PathBuf,
    /// Each value that a property was given.
    properties: HashMap<String, Vec<String>>,
}

impl Entry {
    pub fn is_fixture(&self) -> bool {
        ["FIXTURES_SETUP", "FIXTURES_CLEANUP"].iter().any(|it| self.last(it).is_some())
    }

    pub fn last(&self, property: &str) -> Option<&str> {
        self.properties.get(property)?.last().map(String::as_str)
    }

    pub fn list(&self, property: &str) -> impl Iterator<Item = &str> {
        let values = self.properties.get(property).into_iter().flatten();
        values.flat_map(|value| value.split(';')).filter(|item| !item.is_empty())
    }

    pub fn is_on(&self, property: &str) -> bool {
        let value = self.last(property).unwrap_or_default();
        ["1", "on", "true", "y", "yes"].iter().any(|on| on.eq_ignore_ascii_case(value))
    }

    pub fn working_directory(&self) -> PathBuf {
        self.last("WORKING_DIRECTORY").map_or(self.dir.clone(), |dir| self.dir.join(dir))
    }

    pub fn set(&mut self, pairs: &[String]) {
        for [property, value] in pairs.as_chunks().0 {
            self.properties.entry(property.clone()).or_default().push(value.clone());
        }
    }
}

/// `env` is what `$ENV{NAME}` sees.
pub fn read(dir: &Path, env: &BTreeMap<String, String>) -> Result<Vec<Entry>, String> {
    let mut script = Script::default();
    script
        .variables
        .extend(env.iter().map(|(name, value)| (format!("ENV{{{name}"), value.clone())));
    script.run_file(&dir.join(TEST_FILE), dir, 0)?;
    Ok(script.entries)
}

#[derive(Default)]
struct Script {
    entries: Vec<Entry>,
    by_name: HashMap<String, Vec<usize>>,
    variables: syntax::Variables,
    bytes: u64,
    files: u32,
}

impl Script {
    fn run_file(&mut self, path: &Path, dir: &Path, nesting: usize) -> Result<(), String> {
        let text = self.load(path, nesting).map_err(|why| format!("{}: {why}", path.display()))?;
        let at = |line, why| format!("{}:{line}: {why}", path.display());
        let list_dir = path.parent().unwrap_or(dir).to_string_lossy();
        // Whether each open `if` is in the branch that it takes.
        let mut branches: Vec<bool> = Vec::new();
        for call in syntax::parse(&text).map_err(|(line, why)| at(line, why))? {
            self.variables.insert("CMAKE_CURRENT_LIST_DIR".into(), list_dir.to_string());
            self.follow(&call, &mut branches, dir, nesting).map_err(|why| at(call.line, why))?;
        }
        match branches.is_empty() {
            true => Ok(()),
            false => Err(format!("{}: an `if` has no `endif`", path.display())),
        }
    }

    fn load(&mut self, path: &Path, nesting: usize) -> Result<String, String> {
        let text = File::open(path).and_then(|file| io::read_to_string(file.take(MAX_BYTES + 1)));
        let text = text.map_err(|error| error.to_string())?;
        self.files += 1;
        self.spend(text.len(), nesting)?;
        Ok(text.trim_start_matches('\u{feff}').replace("\r\n", "\n"))
    }

    fn spend(&mut self, bytes: usize, nesting: usize) -> Result<(), String> {
        self.bytes += bytes as u64;
        if nesting > MAX_NESTING || self.bytes > MAX_BYTES || self.files > MAX_FILES {
            return Err(format!(
                "ctest files are limited to {MAX_NESTING} levels, {MAX_FILES} files and {} MiB",
                MAX_BYTES >> 20
            ));
        }
        Ok(())
    }

    fn follow(
        &mut self,
        call: &Call,
        branches: &mut Vec<bool>,
        dir: &Path,
        nesting: usize,
    ) -> Result<(), String> {
        let active = branches.iter().all(|&taken| taken);
        match (call.name.as_str(), branches.last_mut()) {
            ("if", _) => branches.push(active && condition(&call.words(&self.variables)?, dir)?),
            ("else", Some(taken)) => *taken = !*taken,
            ("endif", Some(_)) => drop(branches.pop()),
            (name, _) if active || name == "elseif" => {
                self.run(name, &call.words(&self.variables)?, dir, nesting)?;
            }
            _ => {}
        }
        Ok(())
    }

    fn run(
        &mut self,
        call: &str,
        words: &[String],
        dir: &Path,
        nesting: usize,
    ) -> Result<(), String> {
        match (call, words) {
            ("add_test", [name, program, args @ ..]) => {
                self.by_name.entry(name.clone()).or_default().push(self.entries.len());
                self.entries.push(Entry {
                    name: name.clone(),
                    program: program.clone(),
                    args: args.to_vec(),
                    dir: dir.into(),
                    properties: HashMap::new(),
                });
            }
            ("set_tests_properties", _) => {
                let at = words.iter().position(|word| word == "PROPERTIES");
                let (names, pairs) = words.split_at(at.ok_or("PROPERTIES is missing")?);
                for &index in names.iter().filter_map(|name| self.by_name.get(name)).flatten() {
                    self.entries[index].set(&pairs[1..]);
                }
            }
            ("set_directory_properties", [_, pairs @ ..]) => {
                let here = self.entries.iter_mut().filter(|entry| entry.dir == dir);
                here.for_each(|entry| entry.set(pairs));
            }
            ("subdirs" | "add_subdirectory", _) => {
                // CMake names every subdirectory, but an install has only those with tests.
                for subdir in words.iter().map(|word| dir.join(word)) {
                    if subdir.join(TEST_FILE).exists() {
                        self.run_file(&subdir.join(TEST_FILE), &subdir, nesting + 1)?;
                    }
                }
            }
            ("include", [file, options @ ..]) => {
                if dir.join(file).exists() || options != ["OPTIONAL"] {
                    self.run_file(&dir.join(file), dir, nesting + 1)?;
                }
            }
            ("set", [name, values @ ..]) if !name.starts_with("ENV{") => {
                let value = values.join(";");
                self.spend(value.len(), nesting)?;
                self.variables.insert(name.clone(), value);
            }
            ("cmake_minimum_required" | "cmake_policy", _) => {}
            _ => return Err(format!("this use of `{call}` is not supported")),
        }
        Ok(())
    }
}

fn condition(words: &[String], dir: &Path) -> Result<bool, String> {
    match words {
        [exists, path] if exists == "EXISTS" => Ok(dir.join(path).exists()),
        [not, exists, path] if not == "NOT" && exists == "EXISTS" => Ok(!dir.join(path).exists()),
        _ => Err("the only condition that is supported is `EXISTS`".into()),
    }
}
