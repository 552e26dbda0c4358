//! Picks ctest entries by their labels, as TheRock's test runner does, and makes their commands.

mod script;
mod syntax;

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use self::script::Entry;
pub use self::script::TEST_FILE;
use crate::device::Os;
use crate::suite::{Command, Context, SuiteError};
use crate::text;

/// Each costs a launch to list.
const MAX_ENTRIES: usize = 1000;
const ARCH_LABEL: &str = "ex_gpu_";

/// The name and command of each enabled entry that `category` has for this device; never none.
pub fn pick(
    dir: &Path,
    category: Option<&str>,
    context: &Context,
) -> Result<Vec<(String, Command)>, SuiteError> {
    let refuse = |message: String| SuiteError(format!("{}: {message}", dir.display()));
    let entries = script::read(dir, &context.env)?;
    let labels: BTreeSet<&str> = entries.iter().flat_map(|entry| entry.list("LABELS")).collect();
    if let Some(category) = category.filter(|category| !labels.contains(category)) {
        let known = text::list(labels.iter().filter(|label| !label.starts_with(ARCH_LABEL)));
        return Err(refuse(format!("no entry has the label `{category}`; there are: {known}")));
    }
    let arch_label = arch_label(&context.device.arch, &labels);
    let picked: Vec<&Entry> = (entries.iter())
        .filter(|entry| !entry.is_on("DISABLED"))
        .filter(|entry| {
            belongs(&Vec::from_iter(entry.list("LABELS")), category, arch_label.as_deref())
        })
        .collect();
    if picked.is_empty() {
        let wanted = text::list(category.into_iter().chain(arch_label.as_deref()));
        let arch = &context.device.arch;
        return Err(refuse(format!("no enabled entry is for {arch} with the labels [{wanted}]")));
    } else if picked.len() > MAX_ENTRIES {
        return Err(refuse(format!("over {MAX_ENTRIES} entries; name the `program` instead")));
    }
    let mut names = BTreeSet::new();
    let command = |entry: &Entry| {
        let name = entry.name.clone();
        if name.contains(|c: char| c == '#' || c.is_control()) || !names.insert(name.clone()) {
            return Err(refuse(format!("{name:?} must be unique, printable and without `#`")));
        }
        let command = command(entry, context.os).map_err(|why| refuse(format!("{name}: {why}")))?;
        Ok((name, command))
    };
    picked.into_iter().map(command).collect()
}

/// The program and the labels of each enabled entry whose program exists.
pub fn programs(dir: &Path) -> Result<BTreeSet<(PathBuf, Vec<String>)>, SuiteError> {
    let entries = script::read(dir, &Default::default())?;
    let enabled = entries.iter().filter(|entry| !entry.is_on("DISABLED"));
    let found = enabled.filter_map(|entry| {
        let labels = entry.list("LABELS").map(String::from).collect();
        Some((locate(entry, Os::Windows)?, labels))
    });
    Ok(found.collect())
}

/// The most specific label that the build has for an architecture: gfx1151, gfx115X, gfx11X.
pub fn arch_label(arch: &str, labels: &BTreeSet<&str>) -> Option<String> {
    let stems = ("gfx11".len()..arch.len()).rev().filter_map(|end| arch.get(..end));
    let names = [arch.to_owned()].into_iter().chain(stems.map(|stem| format!("{stem}X")));
    names.map(|name| format!("{ARCH_LABEL}{name}")).find(|label| labels.contains(label.as_str()))
}

/// Whether an entry with these labels is picked.
pub fn belongs(
    labels: &[impl AsRef<str>],
    category: Option<&str>,
    arch_label: Option<&str>,
) -> bool {
    let has = |wanted: &str| labels.iter().any(|label| label.as_ref() == wanted);
    let in_category = |category| {
        has(category)
            && !has(&format!("{category}_exclude"))
            && !has(&format!("{category}_therock_ci_exclude"))
    };
    let for_any_arch = || !labels.iter().any(|label| label.as_ref().starts_with(ARCH_LABEL));
    category.is_none_or(in_category) && arch_label.map_or_else(for_any_arch, has)
}

fn working_directory(entry: &Entry) -> PathBuf {
    entry.last("WORKING_DIRECTORY").map_or(entry.dir.clone(), |dir| entry.dir.join(dir))
}

/// Windows' rule finds either system's programs.
fn locate(entry: &Entry, os: Os) -> Option<PathBuf> {
    let cwd = working_directory(entry);
    let exe = (os == Os::Windows).then(|| cwd.join(format!("{}.exe", entry.program)));
    exe.into_iter().chain([cwd.join(&entry.program)]).find(|path| path.is_file())
}

fn command(entry: &Entry, os: Os) -> Result<Command, String> {
    if entry.is_on("WILL_FAIL") || entry.list("FIXTURES_REQUIRED").next().is_some() {
        return Err("WILL_FAIL and FIXTURES_REQUIRED are not supported".into());
    }
    let cwd = working_directory(entry);
    let program = match locate(entry, os) {
        Some(path) => path,
        None if entry.program.contains('/') => {
            return Err(format!("{} does not exist", cwd.join(&entry.program).display()));
        }
        None => entry.program.clone().into(),
    };
    let mut command =
        Command { program, args: entry.args.clone(), cwd: Some(cwd), ..Command::default() };
    for (name, value) in entry.list("ENVIRONMENT").filter_map(|item| item.split_once('=')) {
        command.env.insert(name.into(), Some(value.into()));
    }
    for item in entry.list("ENVIRONMENT_MODIFICATION") {
        match item.split_once('=').and_then(|(name, change)| Some((name, change.split_once(':')?)))
        {
            Some((name, ("set", value))) => command.env.insert(name.into(), Some(value.into())),
            Some((name, ("unset", _))) => command.env.insert(name.into(), None),
            _ => return Err(format!("`{item}` is not supported, only `set` and `unset`")),
        };
    }
    Ok(command)
}
