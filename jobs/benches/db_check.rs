//! Times `db check` against `bzcat` on MIOpen's large databases, and measures its peak memory.
//!
//! `cargo bench -p gfxfarm-jobs --bench db_check` needs Linux, `bzcat` and `../shared`, and fails
//! if a figure misses its goal.

use std::fs::{self, File};
use std::io::{self, BufWriter};
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode, Stdio};
use std::time::Instant;

use gfxfarm_jobs::miopen::db;

const DATABASES: [&str; 2] = ["gfx1030_36", "gfx90a68"];
const ROUNDS: usize = 5;
const MAX_MEGABYTES: u64 = 300;

fn main() -> ExitCode {
    if let [_, flag, path] = &std::env::args().collect::<Vec<_>>()[..]
        && flag == "--check"
    {
        check_and_print_peak(Path::new(path));
        return ExitCode::SUCCESS;
    }
    println!("database    form   bzcat s  check s  ratio  goal  peak MB");
    let missed = DATABASES.into_iter().filter(|name| !meets_goals(name)).count();
    if missed == 0 { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}

/// What `gfxfarm db check --json` does, in a process of its own.
fn check_and_print_peak(path: &Path) {
    let report = db::check(path).unwrap();
    serde_json::to_writer(BufWriter::new(io::stdout().lock()), &report).unwrap();
    let status = fs::read_to_string("/proc/self/status").unwrap();
    let peak = status.lines().find_map(|line| line.strip_prefix("VmHWM:")).unwrap();
    eprint!("{}", peak.trim_end_matches("kB").trim());
}

fn meets_goals(name: &str) -> bool {
    let data = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../shared/data/miopen");
    let [find, sqlite] =
        [".HIP.fdb.txt.bz2", ".db.bz2"].map(|it| data.join(format!("db/{name}{it}")));
    let text = data.join(format!("derived/{name}.db.txt.bz2"));
    let with = |perf: PathBuf| [Some(find.clone()), perf.exists().then_some(perf)];

    let plain = tempfile::tempdir().unwrap();
    for file in with(text).iter().flatten() {
        let unpacked = File::create(plain.path().join(file.file_stem().unwrap())).unwrap();
        time(Command::new("bzcat").arg(file).stdout(unpacked));
    }
    let packed = with(sqlite);
    let forms = [("bzip2", find.as_path(), 1.5), ("plain", plain.path(), 1.0)];
    let (mut bzcat, mut checks, mut peaks) = (Vec::new(), [Vec::new(), Vec::new()], [0; 2]);
    for _ in 0..ROUNDS {
        bzcat.push(
            time(Command::new("bzcat").args(packed.iter().flatten()).stdout(Stdio::null())).0,
        );
        for (form, (_, path, _)) in forms.iter().enumerate() {
            let mut check = Command::new(std::env::current_exe().unwrap());
            let (seconds, kibibytes) = time(check.arg("--check").arg(path).stdout(Stdio::null()));
            checks[form].push(seconds);
            peaks[form] = peaks[form].max(kibibytes.parse::<u64>().unwrap() * 1024 / 1_000_000);
        }
    }

    let bzcat = median(bzcat);
    let mut is_met = true;
    for (((form, _, goal), check), peak) in forms.into_iter().zip(checks.map(median)).zip(peaks) {
        let ratio = check / bzcat;
        println!("{name:11} {form}  {bzcat:7.2}  {check:7.2}  {ratio:5.2}  {goal:4.1}  {peak:7}");
        is_met &= ratio <= goal && peak < MAX_MEGABYTES;
    }
    is_met
}

/// The seconds that a command takes, and its standard error.
fn time(command: &mut Command) -> (f64, String) {
    let start = Instant::now();
    let output = command.output().unwrap();
    let errors = String::from_utf8_lossy(&output.stderr).into_owned();
    assert!(output.status.success(), "{command:?}: {errors}");
    (start.elapsed().as_secs_f64(), errors)
}

fn median(mut seconds: Vec<f64>) -> f64 {
    seconds.sort_by(f64::total_cmp);
    seconds[seconds.len() / 2]
}
