//! The checker accepts the reference's results, and nothing else.

use gfxfarm_jobs::conv::{Axis, DataType, Direction, Problem};
use half::{bf16, f16};
use proptest::prelude::*;

use super::{DIRECTIONS, any_problem, reference, seeded, small};
use crate::PROBE;
use crate::check::{Wrong, verify};
use crate::data::{Computed, Element, Operands};
use crate::geometry::Geometry;

/// A problem with the reference's result, for a test to spoil.
struct Solved<E> {
    geometry: Geometry,
    operands: Operands,
    computed: Computed<E>,
}

impl<E: Element> Solved<E> {
    fn new(problem: &Problem) -> Self {
        let geometry = Geometry::new(problem).unwrap();
        let operands = Operands::seeded(&geometry);
        let accumulators = reference::convolve(problem, &operands);
        let outputs = accumulators.iter().map(|&sum| E::round(sum)).collect();
        let computed = Computed { accumulators, outputs, kernel_seconds: 1.0 };
        Solved { geometry, operands, computed }
    }

    /// Changes a sum and its output alike, as a kernel that miscomputed would.
    fn add(&mut self, offset: usize, error: f32) {
        self.computed.accumulators[offset] += error;
        self.computed.outputs[offset] = E::round(self.computed.accumulators[offset]);
    }

    fn verify(&self) -> Result<(), Wrong> {
        verify(&self.geometry, &self.operands, &self.computed)
    }
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn the_reference_passes_and_any_one_error_is_named(
        problem in any_problem(),
        offset in any::<prop::sample::Index>(),
        power in 0..24,
    ) {
        let mut solved = Solved::<bf16>::new(&problem);
        prop_assert_eq!(solved.verify(), Ok(()));

        let offset = offset.index(solved.computed.outputs.len());
        let expected = solved.computed.accumulators[offset] as i32;
        solved.add(offset, (1 << power) as f32);
        let (at, found) = (solved.geometry.name(offset), expected + (1 << power));
        prop_assert_eq!(solved.verify(), Err(Wrong::Sum { at, found, expected }));
    }
}

#[test]
fn no_element_escapes_even_in_a_depthwise_convolution() {
    for direction in DIRECTIONS {
        let depthwise = Problem { batch: 1, out_channels: 4, groups: 4, ..small(direction) };
        for problem in [small(direction), depthwise] {
            let mut solved = Solved::<f16>::new(&problem);
            for offset in 0..solved.computed.outputs.len() {
                solved.add(offset, -1.0);
                assert!(matches!(solved.verify(), Err(Wrong::Sum { .. })), "{problem:?} {offset}");
                solved.add(offset, 1.0);
            }
            assert_eq!(solved.verify(), Ok(()));
        }
    }
}

#[test]
fn two_errors_that_a_plain_checksum_would_cancel_are_found() {
    let mut solved = Solved::<f32>::new(&small(Direction::Forward));
    let next_image = solved.computed.outputs.len() / 2;
    solved.add(0, 1.0);
    solved.add(next_image, -1.0);
    assert!(matches!(solved.verify(), Err(Wrong::Sum { .. })));
}

#[test]
fn the_last_place_of_a_bf16_sum_of_1_6_million_terms_is_checked() {
    let axis = Axis { input: 112, ..Axis::UNIT };
    let mut solved = Solved::<bf16>::new(&Problem {
        direction: Direction::BackwardWeights,
        data_type: DataType::Bf16,
        batch: 128,
        in_channels: 2,
        out_channels: 2,
        height: axis,
        width: axis,
        ..PROBE
    });
    assert_eq!(solved.verify(), Ok(()));

    let right = solved.computed.outputs[3];
    solved.computed.outputs[3] = bf16::from_bits(right.to_bits() + 1);
    assert!(matches!(solved.verify(), Err(Wrong::Misrounded { .. })));

    solved.add(3, 1.0);
    assert_eq!(solved.computed.outputs[3], right, "bf16 is too coarse to show this error");
    assert!(matches!(solved.verify(), Err(Wrong::Sum { .. })));
}

#[test]
fn an_element_that_was_never_written_fails() {
    let mut solved = Solved::<f16>::new(&small(Direction::Forward));
    solved.computed.outputs[7] = f16::NAN;
    assert!(matches!(solved.verify(), Err(Wrong::Misrounded { .. })));
    solved.computed.accumulators[7] = f32::NAN;
    assert!(matches!(solved.verify(), Err(Wrong::Impossible { .. })));
}

#[test]
fn an_error_of_less_than_one_fails() {
    let mut solved = Solved::<f32>::new(&small(Direction::Forward));
    solved.add(7, 0.25);
    assert!(matches!(solved.verify(), Err(Wrong::Impossible { .. })));
}

#[test]
fn elements_are_named_as_their_tensors_are_indexed() {
    let last = |direction| {
        let geometry = Geometry::new(&small(direction)).unwrap();
        geometry.name(geometry.result.len() - 2)
    };
    let names = ["y[n=1, k=5, h=2, w=1]", "dx[n=1, c=3, h=4, w=3]", "dw[k=5, c=1, h=2, w=1]"];
    assert_eq!(DIRECTIONS.map(last), names);
}
