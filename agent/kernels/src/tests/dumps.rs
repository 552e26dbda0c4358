//! The host's check of MIOpenDriver's dumps.

use std::fs;

use gfxfarm_jobs::conv::DriverCase;
use gfxfarm_jobs::miopen::host_check::Dumps;
use half::{bf16, f16};

use super::*;
use crate::data::Stream;
use crate::recompute;

/// The operands and the result.
type Tensors = [Vec<f32>; 3];

fn sound(problem: &Problem) -> Tensors {
    let operands = Operands::seeded(&Geometry::new(problem).unwrap());
    let widen = |values: &[i8]| values.iter().copied().map(f32::from).collect();
    [widen(&operands.left), widen(&operands.right), reference::convolve(problem, &operands)]
}

fn check(problem: &Problem, tensors: &Tensors, driver_error: f64) -> Result<String, String> {
    let case = DriverCase { plain: problem.clone(), is_transposed: false };
    let (directory, Dumps { operands, result }) = (tempfile::tempdir().unwrap(), Dumps::of(&case));
    for (name, values) in [operands[0], operands[1], result].into_iter().zip(tensors) {
        let bytes = values.iter().flat_map(|&value| match problem.data_type {
            DataType::Fp32 => value.to_le_bytes().to_vec(),
            DataType::Fp16 => f16::from_f32(value).to_le_bytes().to_vec(),
            DataType::Bf16 => bf16::from_f32(value).to_le_bytes().to_vec(),
            DataType::Int8 if name == result => (value as i32).to_le_bytes().to_vec(),
            DataType::Int8 => vec![value as i8 as u8],
        });
        fs::write(directory.path().join(name), Vec::from_iter(bytes)).unwrap();
    }
    let checked = recompute(&case, driver_error, directory.path()).map_err(|why| why.to_string());
    assert!(checked.is_err() || directory.path().read_dir().unwrap().next().is_none());
    checked
}

fn with_result(problem: &Problem, change: impl Fn(usize, f32) -> f32) -> Tensors {
    let [left, right, result] = sound(problem);
    [left, right, result.into_iter().enumerate().map(|(at, value)| change(at, value)).collect()]
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn a_right_result_passes_and_one_a_few_percent_off_does_not(
        problem in any_problem(),
        data_type in prop::sample::select(&TYPES),
    ) {
        let problem = Problem { data_type, ..problem };
        prop_assume!(sound(&problem)[2].iter().any(|&value| value != 0.0));
        prop_assert!(check(&problem, &sound(&problem), 0.0).is_ok());
        prop_assert!(check(&problem, &with_result(&problem, |_, value| value * 1.03), 0.0).is_err());
    }
}

#[test]
fn only_as_much_error_is_excused_as_the_driver_found_against_its_reference() {
    let problem = small(Direction::Forward);
    let inexact = with_result(&problem, |_, value| value * 1.0001);
    assert!(check(&problem, &inexact, 0.0).unwrap_err().contains("but should be"));
    assert_eq!(
        check(&problem, &inexact, 3e-5).unwrap(),
        "108 of 108 elements recomputed on the host"
    );
}

#[test]
fn what_was_not_computed_fails_whatever_the_driver_tolerated() {
    let problem = Problem { data_type: DataType::Bf16, ..small(Direction::BackwardWeights) };
    let why = |tensors: Tensors| check(&problem, &tensors, 0.6).unwrap_err();
    assert!(why(with_result(&problem, |_, _| 0.0)).starts_with("the device wrote only zeros; dw["));
    assert!(why(with_result(&problem, |at, it| it * (at % 2) as f32)).contains("but should be"));
    assert!(
        why(with_result(&problem, |at, it| if at == 7 { f32::NAN } else { it })).contains("is NaN")
    );
    assert!(why(sound(&problem).map(|tensor| vec![0.0; tensor.len()])).contains("only zeros, so"));
    assert!(why(sound(&problem).map(|tensor| tensor[1..].to_vec())).starts_with("dump_in.bin has"));
}

#[test]
fn int8_must_be_exact() {
    let problem = Problem { data_type: DataType::Int8, ..small(Direction::Forward) };
    assert!(check(&problem, &sound(&problem), 0.0).is_ok());
    assert!(
        check(&problem, &with_result(&problem, |at, it| it + f32::from(at == 50)), 0.0).is_err()
    );
}

#[test]
fn a_large_result_is_sampled_to_its_last_element() {
    let axis = Axis { input: 64, ..PROBE.height };
    let problem = Problem { batch: 1, height: axis, width: axis, ..PROBE };
    assert!(check(&problem, &sound(&problem), 0.0).unwrap().starts_with("4096 of 32768"));
    let last_is_wrong = with_result(&problem, |at, value| value + f32::from(at == 32767));
    assert!(check(&problem, &last_is_wrong, 0.0).unwrap_err().contains("k=7, h=63, w=63"));
}

#[test]
fn a_reference_that_adds_millions_of_terms_in_fp32_is_not_called_wrong() {
    for batch in [1, 64, 512] {
        let axis = Axis { input: 112, ..Axis::UNIT };
        let (direction, height, width) = (Direction::BackwardWeights, axis, axis);
        let problem =
            Problem { direction, batch, in_channels: 1, out_channels: 1, height, width, ..PROBE };
        let [left, right] = [Stream::Left, Stream::Right].map(|stream| {
            let value = |at| (stream.at(at) >> 40) as f32 / (1 << 24) as f32 * 0.01;
            Vec::from_iter((0..batch as usize * 112 * 112).map(value))
        });
        let sum = left.iter().zip(&right).fold(0.0_f32, |sum, (a, b)| sum + a * b);
        check(&problem, &[left, right, vec![sum]], 0.0).unwrap();
    }
}
