//! rocBLAS's entries start a script, which takes its googletest commands from named sets in an XML
//! file. Each of those commands becomes an entry of its own.

use std::fs;
use std::path::{Path, PathBuf};

use roxmltree::{Document, Node};

use super::script::Entry;

const MAX_BYTES: u64 = 1 << 20;

/// The entries that this one stands for, if it starts such a script.
pub fn expand(entry: &Entry) -> Option<Result<Vec<Entry>, String>> {
    let mut words = [&entry.program].into_iter().chain(&entry.args);
    let script = entry.working_directory().join(words.find(|word| word.ends_with("rtest.py"))?);
    let set = words.skip_while(|word| !matches!(word.as_str(), "-t" | "--test")).nth(1)?;
    let file = script.with_extension("xml");
    Some(runs_of(entry, &file, set).map_err(|why| {
        format!("{}: {why}; name its program in a `gtest` suite instead", file.display())
    }))
}

fn runs_of(entry: &Entry, file: &Path, set: &str) -> Result<Vec<Entry>, String> {
    if file.metadata().is_ok_and(|it| it.len() > MAX_BYTES) {
        return Err("it is over the limit of 1 MiB".into());
    }
    let text = fs::read_to_string(file).map_err(|error| error.to_string())?;
    let document = Document::parse(&text).map_err(|error| error.to_string())?;
    let named = |name| document.descendants().filter(move |node| node.has_tag_name(name));
    let mut variables = Vec::from_iter(named("var").filter_map(|node| {
        Some((node.attribute("name")?, node.attribute("value").or(node.text())?))
    }));
    // A value may use those before it.
    variables.reverse();
    variables.push(("EXE_DIR", "./"));
    let is_in_set = |test: &Node| {
        test.attribute("sets").is_some_and(|sets| sets.split(',').any(|it| it.trim() == set))
    };
    let runs = named("test").filter(is_in_set).flat_map(|test| test.children());
    let entries = runs.filter(|node| node.has_tag_name("run")).map(|run| {
        let mut line = run.text().unwrap_or_default().to_owned();
        for (name, value) in &variables {
            line = line.replace(&format!("{{{name}}}"), value);
            line.truncate(line.floor_char_boundary(MAX_BYTES as usize));
        }
        let name = format!("{}/{}", entry.name, run.attribute("name").unwrap_or("run"));
        of_line(Entry::clone(entry), name, &line, file.with_file_name(""))
            .ok_or_else(|| format!("gfxfarm cannot follow the command `{:.200}`", line.trim()))
    });
    let entries = entries.collect::<Result<Vec<_>, _>>()?;
    if entries.is_empty() { Err(format!("it has no set `{set}`")) } else { Ok(entries) }
}

/// Reads `NAME=VALUE ... PROGRAM ARGUMENTS`, with the program beside the script.
fn of_line(mut entry: Entry, name: String, line: &str, dir: PathBuf) -> Option<Entry> {
    let needs_shell = line.contains(['{', '|', '&', ';', '>', '$']);
    let mut words = shlex::split(line).filter(|_| !needs_shell)?.into_iter().peekable();
    while let Some(assignment) = words.next_if(|word| word.contains('=')) {
        entry.set(&["ENVIRONMENT".into(), assignment]);
    }
    entry.set(&["WORKING_DIRECTORY".into(), dir.to_string_lossy().into_owned()]);
    (entry.name, entry.program) = (name, format!("./{}", words.next()?));
    entry.args = words.collect();
    Some(entry)
}
