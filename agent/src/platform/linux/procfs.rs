//! Finds this agent's processes in /proc.

use std::collections::HashMap;
use std::path::PathBuf;
use std::time::{Duration, Instant};
use std::{fs, thread};

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

use crate::deadline::in_time;

/// In the environment of everything that an agent starts, as `AGENT/DEVICE/`.
pub const OWNER_VARIABLE: &str = "GFXFARM_OWNER";
const SEARCH_TIME: Duration = Duration::from_secs(10);

fn processes() -> impl Iterator<Item = Pid> {
    let entries = fs::read_dir("/proc").into_iter().flatten().flatten();
    entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok()).map(Pid::from_raw)
}

fn parent(process: Pid) -> Option<Pid> {
    let stat = fs::read(format!("/proc/{process}/stat")).ok()?;
    // The name before it may hold anything, brackets and spaces included.
    let after_name = str::from_utf8(stat.rsplit(|&byte| byte == b')').next()?).ok()?;
    after_name.split_whitespace().nth(1)?.parse().ok().map(Pid::from_raw)
}

pub fn descendants(root: Pid) -> Vec<Pid> {
    let mut children = HashMap::<Pid, Vec<Pid>>::new();
    for (process, parent) in processes().filter_map(|process| Some((process, parent(process)?))) {
        children.entry(parent).or_default().push(process);
    }
    let mut found = children.remove(&root).unwrap_or_default();
    let mut next = 0;
    while let Some(process) = found.get(next) {
        found.extend(children.remove(process).unwrap_or_default());
        next += 1;
    }
    found
}

/// What the agent's descendants hold in main memory, apart from files.
pub fn children_memory() -> u64 {
    let memory = |process: Pid| {
        let status = fs::read(format!("/proc/{process}/status")).unwrap_or_default();
        let kibibytes = |line: &str| {
            let value = line.strip_prefix("RssAnon:").or(line.strip_prefix("RssShmem:"))?;
            value.split_whitespace().next()?.parse::<u64>().ok()
        };
        String::from_utf8_lossy(&status).lines().filter_map(kibibytes).sum::<u64>() << 10
    };
    descendants(Pid::this()).into_iter().map(memory).sum()
}

/// The files that a process has mapped.
pub fn libraries(process: Pid) -> Vec<PathBuf> {
    let maps = fs::read(format!("/proc/{process}/maps")).unwrap_or_default();
    let maps = String::from_utf8_lossy(&maps);
    maps.lines().filter_map(|line| Some(line[line.find('/')?..].into())).collect()
}

/// Kills the processes whose owner starts with `owner`, and tells whether all have gone.
pub fn end_leftovers(owner: &str, limit: Duration) -> bool {
    let mark = format!("{OWNER_VARIABLE}={owner}");
    let deadline = Instant::now() + limit;
    in_time(limit + SEARCH_TIME, move || Some(kill_marked(&mark, deadline))).unwrap_or(false)
}

fn kill_marked(mark: &str, deadline: Instant) -> bool {
    let is_marked = |process: &Pid| {
        let environment = fs::read(format!("/proc/{process}/environ")).unwrap_or_default();
        environment.split(|&byte| byte == 0).any(|entry| entry.starts_with(mark.as_bytes()))
    };
    loop {
        let marked: Vec<_> =
            processes().filter(|&it| it != Pid::this()).filter(is_marked).collect();
        if marked.is_empty() {
            return true;
        }
        // A descendant that has cleared its environment is still ours.
        let family: Vec<_> = marked.iter().flat_map(|&process| descendants(process)).collect();
        for process in family.into_iter().chain(marked) {
            let _ = kill(process, Signal::SIGKILL);
        }
        if Instant::now() >= deadline {
            return false;
        }
        thread::sleep(Duration::from_millis(20));
    }
}
