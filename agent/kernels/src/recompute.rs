//! Recomputes a sample of MIOpenDriver's result from the tensors that it dumped.
//!
//! The driver has compared every element with its reference and found some error. If that
//! reference is sound, the host finds about the same error.

use std::path::Path;
use std::{fs, io};

use gfxfarm_jobs::conv::{DataType, DriverCase};
use gfxfarm_jobs::miopen::host_check::{AGREED, Dumps};
use half::{bf16, f16};
use rayon::prelude::*;

use crate::data::Stream;
use crate::geometry::{Geometry, INNER, SPATIAL, Shape};

/// The sample is as large as this many multiply-adds allow, within [`SAMPLES`].
const BUDGET: usize = 1 << 27;
const SAMPLES: (usize, usize) = (32, 4096);
const MAX_ELEMENTS: usize = 1 << 40;
/// How many times the driver's error a sample may show, since errors are not spread evenly.
const SAMPLING_MARGIN: f64 = 8.0;
/// No error is excused beyond this part of the values' own size. The driver's tolerance for some
/// bf16 solvers is wide enough to pass a result of zeros.
const LARGEST_ERROR: f64 = 0.25;

#[derive(Debug, thiserror::Error)]
pub enum Disagreement {
    #[error("{0}")]
    Shape(String),
    #[error("cannot read {name}, which the driver should have written")]
    NoDump { name: &'static str, source: io::Error },
    #[error("{name} has {found} bytes, where its tensor has {expected}")]
    Size { name: &'static str, found: usize, expected: usize },
    #[error("the operands give only zeros, so the result shows nothing")]
    Vacuous,
    #[error("the device wrote only zeros; {at} should be {expected:.6e}")]
    Zeros { at: String, expected: f64 },
    #[error("{at} is {found:.6e}, but should be {expected:.6e}")]
    Wrong { at: String, found: f64, expected: f64 },
}

/// Checks the dumps in `directory`, removes them, and says how many elements agreed.
/// `driver_error` is the figure on the driver's `Verifies OK` line.
pub fn recompute(
    case: &DriverCase,
    driver_error: f64,
    directory: &Path,
) -> Result<String, Disagreement> {
    let geometry = Geometry::with_limit(&case.plain, MAX_ELEMENTS)
        .map_err(|why| Disagreement::Shape(why.to_string()))?;
    let (dumps, data_type) = (Dumps::of(case), case.plain.data_type);
    let read = |name, shape, width| Tensor::read(directory, name, shape, data_type, width);
    let left = read(dumps.operands[0], geometry.left, data_type.operand_bytes())?;
    let right = read(dumps.operands[1], geometry.right, data_type.operand_bytes())?;
    let result = read(dumps.result, geometry.result, data_type.result_bytes())?;
    // Dumps that were cut short stay, so that the agent sees its full disk and blames no build.
    dumps.remove(directory);

    let sums: Vec<Sum> = sample(&geometry)
        .into_par_iter()
        .map(|offset| Sum::at(offset, &geometry, &left, &right))
        .collect();
    judge(&sums, &result, driver_error, &geometry)?;
    Ok(format!("{} of {} {AGREED}", sums.len(), geometry.result.len()))
}

/// Offsets in the result: its two ends, and one from each equal stretch of it. They are the same
/// on every attempt and every machine, so that a failure can be repeated.
fn sample(geometry: &Geometry) -> Vec<usize> {
    let taps: usize = SPATIAL.iter().map(|&axis| geometry.right.extents[axis]).product();
    let (length, terms) = (geometry.result.len(), geometry.right.extents[INNER] * taps);
    let count = (BUDGET / terms).clamp(SAMPLES.0, SAMPLES.1).min(length);
    let draw = |index: usize| {
        let [start, end] = [index, index + 1].map(|index| index * length / count);
        match index {
            0 => start,
            _ if end == length => end - 1,
            _ => start + Stream::Samples.at(index) as usize % (end - start),
        }
    };
    (0..count).map(draw).collect()
}

fn judge(
    sums: &[Sum],
    result: &Tensor,
    driver_error: f64,
    geometry: &Geometry,
) -> Result<(), Disagreement> {
    let rms = |of: &dyn Fn(&Sum) -> f64| {
        (sums.iter().map(|sum| of(sum).powi(2)).sum::<f64>() / sums.len() as f64).sqrt()
    };
    let error = |sum: &Sum| (result.get(sum.offset) - sum.value).abs();
    let size = rms(&|sum| sum.value);
    let worst = sums.iter().max_by(|a, b| error(a).total_cmp(&error(b)));
    let worst = worst.filter(|_| size != 0.0).ok_or(Disagreement::Vacuous)?;

    let magnitudes = (0..result.shape.len()).into_par_iter().map(|at| result.get(at).abs());
    let largest = magnitudes.reduce(|| 0.0, f64::max);
    let explained =
        SAMPLING_MARGIN * driver_error * largest + rms(&|sum| sum.rounding(result.data_type));
    let (at, found, expected) =
        (geometry.name(worst.offset), result.get(worst.offset), worst.value);
    // A NaN compares as false, and so fails.
    if rms(&error) <= explained.min(LARGEST_ERROR * size) {
        Ok(())
    } else if largest == 0.0 && found == 0.0 {
        Err(Disagreement::Zeros { at, expected })
    } else {
        Err(Disagreement::Wrong { at, found, expected })
    }
}

/// One element of the result, from the definition.
#[derive(Default)]
struct Sum {
    offset: usize,
    value: f64,
    /// The sum of the terms' magnitudes.
    magnitude: f64,
    terms: f64,
}

impl Sum {
    fn at(offset: usize, geometry: &Geometry, left: &Tensor, right: &Tensor) -> Sum {
        let [row, group, column, d, h, w] = geometry.result.coordinates(offset);
        let [depths, heights, widths] =
            [(0, d), (1, h), (2, w)].map(|(axis, at)| geometry.meetings(axis, at));
        let mut sum = Sum { offset, ..Sum::default() };
        for inner in 0..left.shape.extents[INNER] {
            for (&(left_d, right_d), &(left_h, right_h)) in
                depths.iter().flat_map(|d| heights.iter().map(move |h| (d, h)))
            {
                for &(left_w, right_w) in &widths {
                    let term = left
                        .get(left.shape.offset([row, group, inner, left_d, left_h, left_w]))
                        * right.get(
                            right.shape.offset([column, group, inner, right_d, right_h, right_w]),
                        );
                    sum.value += term;
                    sum.magnitude += term.abs();
                    sum.terms += 1.0;
                }
            }
        }
        sum
    }

    /// How far off a sound reference may be: it may add in fp32, and then rounds to the type.
    fn rounding(&self, data_type: DataType) -> f64 {
        let (epsilon, smallest) = match data_type {
            DataType::Fp32 => (f32::EPSILON.into(), 0.0),
            DataType::Fp16 => (f16::EPSILON.to_f64(), f16::MIN_POSITIVE_SUBNORMAL.to_f64()),
            DataType::Bf16 => (bf16::EPSILON.to_f64(), 0.0),
            DataType::Int8 => return 0.0,
        };
        // Roundings cancel like a random walk, until terms near the last place of their sum.
        let unit = f64::from(f32::EPSILON) / 2.0;
        let adding = unit * self.terms.sqrt() + (unit * self.terms).powi(2);
        adding * self.magnitude + epsilon * self.value.abs() + smallest
    }
}

struct Tensor {
    shape: Shape,
    data_type: DataType,
    /// The bytes in an element.
    width: usize,
    bytes: Vec<u8>,
}

impl Tensor {
    fn read(
        directory: &Path,
        name: &'static str,
        shape: Shape,
        data_type: DataType,
        width: usize,
    ) -> Result<Tensor, Disagreement> {
        let bytes = fs::read(directory.join(name))
            .map_err(|source| Disagreement::NoDump { name, source })?;
        match (bytes.len(), shape.len() * width) {
            (found, expected) if found == expected => Ok(Tensor { shape, data_type, width, bytes }),
            (found, expected) => Err(Disagreement::Size { name, found, expected }),
        }
    }

    fn get(&self, offset: usize) -> f64 {
        use bytemuck::pod_read_unaligned as read;
        let bytes = &self.bytes[offset * self.width..][..self.width];
        match self.data_type {
            DataType::Fp32 => read::<f32>(bytes).into(),
            DataType::Fp16 => read::<f16>(bytes).into(),
            DataType::Bf16 => read::<bf16>(bytes).into(),
            DataType::Int8 if self.width == 1 => read::<i8>(bytes).into(),
            DataType::Int8 => read::<i32>(bytes).into(),
        }
    }
}
