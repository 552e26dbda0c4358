//! What listing, planning and following 600,000 googletest cases cost, beside the program's own
//! time. Needs a C++ compiler and googletest.

#[allow(dead_code, reason = "the tests use the rest")]
#[path = "../tests/gtest/support.rs"]
mod support;

use std::time::Instant;

use gfxfarm_jobs::suite::CaseEvent;

use self::support::{Suite, compile, follow};

const CASES: u32 = 600_000;

fn timed<T>(seconds: &mut f64, work: impl FnOnce() -> T) -> T {
    let start = Instant::now();
    let result = work();
    *seconds += start.elapsed().as_secs_f64();
    result
}

fn main() {
    let program = compile("empty", "BENCHMARK");
    let suite = Suite::new(&format!("program: {program}, env: {{CASES: {CASES}}}"));
    let query = suite.queries().unwrap().remove(0);
    let [mut printing, mut reading] = [0.0; 2];
    let (output, _) = timed(&mut printing, || suite.execute(&query.command));
    let listing = timed(&mut reading, || (query.parse)(&mut output.as_bytes()).unwrap());
    println!("listing: the program {printing:.2} s, reading {reading:.2} s");

    let mut sorted: Vec<u32> = (0..CASES).collect();
    sorted.sort_by_key(|&case| &listing.names[case as usize]);
    let mut range = sorted[123_456..423_456].to_vec();
    range.retain(|case| case % 30_011 != 0);
    range.sort_unstable();
    println!("selection              cases  launches  plan s  read s  program s");
    for (name, cases) in [
        ("everything", (0..CASES).collect()),
        ("stride", (1..CASES).step_by(2).collect()),
        ("tail of a stride", (123_457..CASES).step_by(2).collect()),
        ("range with holes", range.clone()),
        ("tail of that range", range[54_321..].to_vec()),
        ("scattered", (0..CASES).filter(|case| case % 61 % 37 == 0).collect()),
    ] {
        let [mut planning, mut reading, mut running] = [0.0; 3];
        let mut launches = timed(&mut planning, || suite.launches(&listing, cases.iter().copied()));
        let mut began = Vec::new();
        for launch in &mut launches {
            let (output, exit) = timed(&mut running, || suite.execute(&launch.commands[0]));
            for event in timed(&mut reading, || follow(launch, &output, exit)) {
                match event {
                    CaseEvent::Began(case) => began.push(case),
                    CaseEvent::Ended { .. } => {}
                    CaseEvent::SuiteFailed(why) => panic!("{name}: {why}"),
                }
            }
        }
        began.sort_unstable();
        assert!(began == cases, "{name} ran other cases");
        let (cases, launches) = (cases.len(), launches.len());
        println!("{name:20} {cases:7} {launches:9} {planning:7.2} {reading:7.2} {running:10.2}");
    }
}
