//! What a request to the CPU reports, read as the agent reads it.

use gfxfarm_jobs::conv::{Axis, Direction, Problem};
use gfxfarm_jobs::device::Backend;
use gfxfarm_jobs::result::{Details, Outcome};
use gfxfarm_jobs::suite::conv::request::{Drill, Request, RequestedCase};
use gfxfarm_jobs::suite::native::NativeReader;
use gfxfarm_jobs::suite::{CaseEvent, Reader};

use super::{DIRECTIONS, TYPES, alone, small};
use crate::{PROBE, probe, run};

fn request(cases: impl IntoIterator<Item = (Problem, Option<Drill>)>) -> Request {
    let cases = (0..).zip(cases);
    let cases = cases.map(|(index, (problem, drill))| RequestedCase { index, problem, drill });
    Request { backend: Backend::Cpu, arch: "cpu".to_owned(), cases: cases.collect() }
}

fn events(output: &[u8]) -> Vec<CaseEvent> {
    let mut events = Vec::new();
    str::from_utf8(output).unwrap().lines().for_each(|line| NativeReader.line(line, &mut events));
    events
}

fn results<const N: usize>(cases: [(Problem, Option<Drill>); N]) -> [(Outcome, Details); N] {
    let mut out = Vec::new();
    run(&request(cases), &mut out).unwrap();
    let events = events(&out);
    assert_eq!(events.len(), 2 * N);
    std::array::from_fn(|nth| match &events[2 * nth..] {
        [CaseEvent::Began(index), CaseEvent::Ended { outcome, details, .. }, ..] => {
            assert_eq!(*index as usize, nth);
            (*outcome, details.clone())
        }
        other => panic!("{other:?}"),
    })
}

#[test]
fn a_wrong_element_fails_its_case_and_the_next_passes_with_its_figures() {
    for (direction, data_type) in DIRECTIONS.into_iter().flat_map(|d| TYPES.map(|t| (d, t))) {
        let problem = Problem { data_type, ..small(direction) };
        let [(drilled, why), (next, details)] =
            results([(problem.clone(), Some(Drill::WrongElement)), (problem, None)]);
        assert_eq!((drilled, next), (Outcome::Failed, Outcome::Passed));
        assert!(why.reason.unwrap().contains("but should be"));
        assert!(details.measurements.keys().eq([
            "check_ms",
            "gflops",
            "kernel_ms",
            "runtime",
            "verified_by"
        ]));
    }
}

#[test]
fn the_drills_crash_ends_the_process_with_its_case_in_flight() {
    let Some(mut child) = alone("the_drills_crash") else {
        let cases = [None, Some(Drill::Crash), None].map(|it| (small(Direction::Forward), it));
        return run(&request(cases), &mut std::io::stdout()).unwrap();
    };
    let for_a_core_file = tempfile::TempDir::new().unwrap();
    let output = child.current_dir(&for_a_core_file).output().unwrap();
    assert!(!output.status.success());
    assert!(matches!(events(&output.stdout)[..], [_, _, CaseEvent::Began(1)]));
}

#[test]
fn what_the_kernels_cannot_do_is_skipped_with_its_reason() {
    let height = |height| Problem { height, ..PROBE };
    let problems = [
        (Problem { groups: 3, ..PROBE }, "does not divide"),
        (Problem { groups: 0, ..PROBE }, "does not divide"),
        (Problem { batch: 0, ..PROBE }, "is zero"),
        (Problem { batch: u32::MAX, ..PROBE }, "elements in a tensor"),
        (height(Axis { stride: 0, ..Axis::UNIT }), "is zero"),
        (height(Axis { filter: 2, ..Axis::UNIT }), "does not fit"),
        (height(Axis { pad: u32::MAX, ..Axis::UNIT }), "padded depth"),
        (height(Axis { stride: u32::MAX, ..Axis::UNIT }), "strides"),
    ];
    for (problem, reason) in problems {
        let [(outcome, details)] = results([(problem, None)]);
        assert_eq!((outcome, details.too_big), (Outcome::Skipped, false));
        assert!(details.reason.as_ref().unwrap().contains(reason), "{details:?}");
    }
}

#[test]
fn the_cpu_passes_the_probe_but_never_in_a_gpus_name() {
    assert!(probe(Backend::Cpu, "cpu").unwrap().ends_with("on the CPU"));
    assert!(!probe(Backend::Cpu, "gfx1100").unwrap_err().is_no_runtime());
}
