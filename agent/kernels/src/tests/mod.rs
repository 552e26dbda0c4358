//! The CPU code and the checker against a plain reference.

mod checker;
mod reference;

use gfxfarm_jobs::conv::{Axis, DataType, Direction, Layout, Layouts, Problem};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use crate::cpu;
use crate::data::Operands;
use crate::geometry::Geometry;

const DIRECTIONS: [Direction; 3] =
    [Direction::Forward, Direction::BackwardData, Direction::BackwardWeights];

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
