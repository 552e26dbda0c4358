//! What the tests share, and the CPU code against a plain reference against NumPy.

mod checker;
mod dumps;
#[cfg(unix)]
mod emulated;
mod reference;
mod requests;
mod toolchains;

use std::env;
use std::io::Seek;
use std::process::Command;

use gfxfarm_jobs::conv::{Axis, DataType, Direction, Layout, Layouts, Problem};
use proptest::prelude::*;
use proptest::strategy::ValueTree;
use proptest::test_runner::{RngSeed, TestRunner};

use crate::data::Operands;
use crate::geometry::Geometry;
use crate::{PROBE, cpu};

const DIRECTIONS: [Direction; 3] =
    [Direction::Forward, Direction::BackwardData, Direction::BackwardWeights];
const TYPES: [DataType; 3] = [DataType::Fp32, DataType::Fp16, DataType::Bf16];
const FIXTURES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/src/tests/fixtures");

/// Returns what the command printed.
fn succeed(command: &mut Command) -> Vec<u8> {
    let output = command.output().unwrap_or_else(|error| panic!("{command:?}: {error}"));
    let [out, errors] = [&output.stdout, &output.stderr].map(|it| String::from_utf8_lossy(it));
    assert!(output.status.success(), "{command:?}: {out}{errors}");
    output.stdout
}

/// The command that runs the test `name` in a process of its own, or `None` in that process.
fn alone(name: &str) -> Option<Command> {
    const ALONE: &str = "GFXFARM_TEST_ALONE";
    let mut command = Command::new(env::current_exe().unwrap());
    command.args(["--include-ignored", name]).env(ALONE, "1");
    env::var_os(ALONE).is_none().then_some(command)
}

fn small(direction: Direction) -> Problem {
    let axis = Axis { input: 5, filter: 3, pad: 1, stride: 2, dilation: 1 };
    let (in_channels, out_channels) = (4, 6);
    Problem {
        direction,
        batch: 2,
        in_channels,
        out_channels,
        groups: 2,
        height: axis,
        width: axis,
        ..PROBE
    }
}

fn seeded() -> ProptestConfig {
    ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() }
}

fn any_axis() -> impl Strategy<Value = Axis> {
    (1..8_u32, 1..5_u32, 0..4_u32, 1..5_u32, 1..4_u32)
        .prop_map(|(input, filter, pad, stride, dilation)| Axis {
            input,
            filter,
            pad,
            stride,
            dilation,
        })
        .prop_filter("the filter must fit", |axis| axis.output().is_some())
}

fn any_problem() -> impl Strategy<Value = Problem> {
    let layout = || prop::sample::select(&[Layout::ChannelsFirst, Layout::ChannelsLast]);
    let layouts = (layout(), layout(), layout()).prop_map(|(input, weights, output)| Layouts {
        input,
        weights,
        output,
    });
    let counts = (1..4_u32, 1..4_u32, 1..5_u32, 1..5_u32);
    let axes = (prop::option::of(any_axis()), any_axis(), any_axis());
    (prop::sample::select(&DIRECTIONS), layouts, counts, axes).prop_map(
        |(direction, layouts, (batch, groups, c, k), (depth, height, width))| Problem {
            direction,
            data_type: DataType::Fp32,
            layouts,
            batch,
            in_channels: groups * c,
            out_channels: groups * k,
            groups,
            depth,
            height,
            width,
        },
    )
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn the_cpu_computes_what_the_reference_does(problem in any_problem()) {
        let geometry = Geometry::new(&problem).unwrap();
        let operands = Operands::seeded(&geometry);
        let computed = cpu::convolve::<f32>(&geometry, &operands, None);
        prop_assert_eq!(computed.outputs, reference::convolve(&problem, &operands));
    }
}

#[test]
#[ignore = "needs python3 with NumPy"]
fn the_reference_computes_what_numpy_does() {
    let mut runner = TestRunner::new(seeded());
    let (mut cases, mut expected) = (Vec::new(), Vec::new());
    for _ in 0..200 {
        let problem = any_problem().new_tree(&mut runner).unwrap().current();
        let operands = Operands::seeded(&Geometry::new(&problem).unwrap());
        expected.push(reference::convolve(&problem, &operands));
        cases.push((problem, operands.left, operands.right));
    }
    let mut input = tempfile::tempfile().unwrap();
    serde_json::to_writer(std::io::BufWriter::new(&input), &cases).unwrap();
    input.rewind().unwrap();
    let script = format!("{FIXTURES}/numpy_conv.py");
    let output = succeed(Command::new("python3").arg(script).stdin(input));
    assert_eq!(serde_json::from_slice::<Vec<Vec<f32>>>(&output).unwrap(), expected);
}
