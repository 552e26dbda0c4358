//! The farm's figures, each beside its target. `cargo bench --bench farm -- NAME` runs the groups
//! that begin so; the exit code says whether every target was met.

mod delivery;
mod hangs;
#[allow(dead_code, unused_imports, reason = "the tests use the rest")]
#[path = "../../tests/farm/harness/mod.rs"]
mod harness;
mod idle;
mod load;
mod nights;
mod pages;
mod pytest;
mod requests;
mod starts;
mod suites;
mod wide;

use std::process::ExitCode;
use std::time::Instant;

type Group = fn(&mut Figures);

const GROUPS: [(&str, Group); 14] = [
    ("suites", suites::measure),
    ("pytest", pytest::measure),
    ("starts", starts::measure),
    ("idle", idle::measure),
    ("hangs", hangs::measure),
    ("nights", nights::measure),
    ("delivery", delivery::measure),
    ("pages", pages::measure),
    ("table", load::table::measure),
    ("failures", load::failures::measure),
    ("wide", wide::measure),
    ("load-fleet", load::fleet),
    ("load-shards", load::shards),
    ("load-storage", load::storage),
];

fn main() -> ExitCode {
    let wanted: Vec<_> = std::env::args().skip(1).filter(|word| !word.starts_with('-')).collect();
    if let Some(unknown) =
        wanted.iter().find(|word| GROUPS.iter().all(|(name, _)| !name.starts_with(*word)))
    {
        eprintln!("there is no group {unknown}; choose from {:?}", GROUPS.map(|(name, _)| name));
        return ExitCode::FAILURE;
    }
    let mut figures = Figures { missed: false };
    for (name, measure) in GROUPS {
        if wanted.is_empty() || wanted.iter().any(|word| name.starts_with(word)) {
            println!("{name}");
            measure(&mut figures);
        }
    }
    ExitCode::from(u8::from(figures.missed))
}

struct Figures {
    missed: bool,
}

impl Figures {
    fn show(&self, what: &str, figure: f64, unit: &str) {
        println!("  {what:<60} {figure:>8.2} {unit}");
    }

    fn at_least(&mut self, what: &str, figure: f64, unit: &str, target: f64) {
        let word = if figure >= target { "met" } else { "MISSED" };
        self.missed |= figure < target;
        self.show(what, figure, &format!("{unit:<5} at least {target}: {word}"));
    }

    fn at_most(&mut self, what: &str, figure: f64, unit: &str, target: f64) {
        let word = if figure <= target { "met" } else { "MISSED" };
        self.missed |= figure > target;
        self.show(what, figure, &format!("{unit:<5} at most {target}: {word}"));
    }
}

fn timed<T>(work: impl FnOnce() -> T) -> (f64, T) {
    let began = Instant::now();
    let result = work();
    (began.elapsed().as_secs_f64(), result)
}

fn median(mut figures: Vec<f64>) -> f64 {
    figures.sort_by(f64::total_cmp);
    figures[figures.len() / 2]
}

fn megabytes(bytes: u64) -> f64 {
    bytes as f64 / 1e6
}
