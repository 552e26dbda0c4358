//! The manual: its tutorial prints what it shows, its links lead somewhere, and it names every command.

use std::fs;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};

use nix::sys::signal::{Signal, killpg};
use nix::unistd::Pid;
use regex::Regex;

use crate::harness::{CURRENT, Ended, Lab, Process, repository};

/// Stands for any text, or on a line of its own for any lines.
const GAP: &str = "…";
/// Printed between the steps of a script.
const SEPARATOR: &str = "--- next step ---\n";

/// A whole `sh` block, which must succeed, or one command of a `console` block with its output.
struct Step {
    script: String,
    shown: Option<String>,
}

/// The process group of a shell that a test has started, which its background jobs share.
struct Group(Pid);

impl Drop for Group {
    fn drop(&mut self) {
        // After a shell that ran to its end there is nothing left, and the id may be another's.
        if std::thread::panicking() {
            let _ = killpg(self.0, Signal::SIGKILL);
        }
    }
}

fn page(path: &str) -> String {
    fs::read_to_string(repository(path)).unwrap()
}

fn steps(page: &str) -> Vec<Step> {
    let mut steps = Vec::new();
    for block in page.split("```").skip(1).step_by(2) {
        match block.split_once('\n').unwrap() {
            ("sh", script) => steps.push(Step { script: script.to_owned(), shown: None }),
            ("console", session) => {
                for exchange in format!("\n{session}").trim_end().split("\n$ ").skip(1) {
                    let (script, shown) = exchange.split_once('\n').unwrap_or((exchange, ""));
                    steps.push(Step { script: script.to_owned(), shown: Some(shown.to_owned()) });
                }
            }
            (language, _) => panic!("a `{language}` block would go untried"),
        }
    }
    steps
}

/// Runs them in one shell, as a reader would, but on a free port.
fn follow(steps: &[Step], lab: &Lab) -> Ended {
    let mut script = "exec 2>&1\n".to_owned();
    for Step { script: step, shown } in steps {
        // The status is handed on, since the next step may print it.
        script += &match shown {
            None => format!("set -e\n{step}\nset +e; printf %s '{SEPARATOR}'\n"),
            Some(_) => format!("{step}\nstatus=$?; printf %s '{SEPARATOR}'; (exit $status)\n"),
        };
    }
    lab.write("steps.sh", script);
    let binaries = Path::new(CURRENT).parent().unwrap().display();
    let mut command = lab.command_of(Path::new("bash"), "steps.sh");
    command.env("PATH", format!("{binaries}:{}", std::env::var("PATH").unwrap()));
    command.env("GFXFARM_LISTEN", "127.0.0.1:0").process_group(0);
    let shell = Process::start(command);
    let _group = Group(Pid::from_raw(shell.id() as i32));
    shell.wait().expect(0)
}

/// Without what differs from one run or machine to the next.
fn steady(text: &str) -> String {
    let varying = [
        (r"\d{8}-[0-9a-f]{10}", "RUN"),
        (r"\b(in|after) (\d+m ?)?[\d.]+ ?s\b", "$1 TIME"),
        (r"\b(lab|cpu-)[12]/", "HOST/"),
        (r"cpu:\d+/", "cpu/"),
        (r"[\d.]+ [MGT]iB", "SIZE"),
        (r" +", " "),
    ];
    varying.iter().fold(text.trim().to_owned(), |text, (pattern, word)| {
        Regex::new(pattern).unwrap().replace_all(&text, *word).into_owned()
    })
}

fn fits(shown: &str, printed: &str) -> bool {
    let line = |line: &str| match line {
        GAP => "(?:.*\n)*".to_owned(),
        _ => regex::escape(line).replace(GAP, ".*") + "\n",
    };
    let pattern = String::from_iter(steady(shown).lines().map(line));
    Regex::new(&format!("^{pattern}$")).unwrap().is_match(&(steady(printed) + "\n"))
}

#[test]
fn the_tutorial_prints_what_it_and_the_readme_show() {
    let (lab, tutorial) = (Lab::new(), steps(&page("docs/tutorial.md")));
    let said = follow(&tutorial, &lab).stdout;
    let printed = Vec::from_iter(said.split_terminator(SEPARATOR));
    assert_eq!(printed.len(), tutorial.len(), "{said}");
    let done = || tutorial.iter().zip(&printed);
    for (Step { script, shown }, printed) in done() {
        if let Some(shown) = shown {
            assert!(
                fits(shown, printed),
                "`{script}` is shown with:\n{shown}\nbut printed:\n{printed}"
            );
        }
    }

    let mut excerpts = steps(&page("README.md"));
    excerpts.retain(|step| step.shown.is_some());
    assert!(!excerpts.is_empty());
    for Step { script, shown } in excerpts {
        let shown = shown.unwrap();
        let is_real = done().any(|(step, printed)| step.script == script && fits(&shown, printed));
        assert!(is_real, "the tutorial's `{script}` never printed:\n{shown}");
    }
}

#[test]
fn shown_output_may_differ_only_in_its_gaps_ids_and_times() {
    let shown = "…\nPASSED (run 20261231-c09f7f4a60): 3 passed in 0.2s; …";
    assert!(fits(shown, "one\ntwo\nPASSED (run 20270101-0123456789): 3 passed in 11.0s; main@1\n"));
    assert!(!fits(shown, "PASSED (run 20270101-0123456789): 2 passed in 0.2s; main@1\n"));
    assert!(!fits("1", "1\nerror\n"));
}

/// The lines outside code blocks.
fn prose(page: &Path) -> String {
    String::from_iter(fs::read_to_string(page).unwrap().split("```").step_by(2))
}

/// As GitHub makes them from the headings.
fn anchors(page: &Path) -> Vec<String> {
    let is_kept = |it: &char| it.is_alphanumeric() || " -_".contains(*it);
    let anchor = |line: &str| {
        let title = line.strip_prefix('#')?.trim_start_matches('#').trim().to_lowercase();
        Some(String::from_iter(title.chars().filter(is_kept)).replace(' ', "-"))
    };
    prose(page).lines().filter_map(anchor).collect()
}

fn pages_in_docs() -> Vec<PathBuf> {
    let files = fs::read_dir(repository("docs")).unwrap().map(|entry| entry.unwrap().path());
    files.filter(|path| path.extension().is_some_and(|it| it == "md")).collect()
}

#[test]
fn every_relative_link_leads_to_a_file_and_a_heading() {
    let link = Regex::new(r"\]\(([^)#]*)(?:#([^)]*))?\)").unwrap();
    let others = ["README.md", "CONTRIBUTING.md", "deploy/README.md"].map(repository);
    let (mut count, mut broken) = (0, Vec::new());
    for page in pages_in_docs().into_iter().chain(others.map(PathBuf::from)) {
        for found in link.captures_iter(&prose(&page)).filter(|it| !it[1].contains("://")) {
            let file = match &found[1] {
                "" => page.clone(),
                path => page.parent().unwrap().join(path),
            };
            let is_heading = |it: regex::Match| anchors(&file).contains(&it.as_str().to_owned());
            if !(file.exists() && found.get(2).is_none_or(is_heading)) {
                broken.push(format!("{}: {}", page.display(), &found[0][1..]));
            }
            count += 1;
        }
    }
    assert!(count > 100);
    assert!(broken.is_empty(), "these lead nowhere:\n{}", broken.join("\n"));
}

#[test]
fn the_index_has_every_page() {
    let index = page("docs/README.md");
    for page in pages_in_docs() {
        let name = page.file_name().unwrap().to_str().unwrap();
        assert!(name == "README.md" || index.contains(&format!("]({name})")), "{name}");
    }
}

#[test]
fn the_page_of_commands_names_every_command() {
    let help = Lab::new().gfxfarm("--help").expect(0).stdout;
    let entry = Regex::new(r"(?m)^  ([a-z][a-z-]*)  ").unwrap();
    let commands = Vec::from_iter(entry.captures_iter(&help).map(|it| it[1].to_owned()));
    assert!(commands.len() > 30, "{help}");
    let text = prose(repository("docs/commands.md").as_ref());
    let named =
        Vec::from_iter(text.split('`').skip(1).step_by(2).flat_map(|it| it.split(' ').next()));
    let missing = Vec::from_iter(commands.iter().filter(|it| !named.contains(&it.as_str())));
    assert!(missing.is_empty(), "docs/commands.md lacks {missing:?}");
}
