//! Finds any one wrong element of a result, exactly, for a fraction of the convolution's cost.
//!
//! A convolution is linear in each operand. So a weighted sum of the result over its two
//! non-spatial dimensions must equal the convolution of the operands' own weighted sums, which has
//! one row and one column a group. The arithmetic is modulo 2³² and the weights are odd, so a
//! single error never vanishes. Where both dimensions are 1, this is the plain reference.

use rayon::prelude::*;

use crate::data::{Computed, Element, Operands, Stream};
use crate::geometry::{Geometry, INNER, OUTER, Shape};

/// fp32 holds every integer up to here.
const EXACT: f32 = (1 << 24) as f32;

#[derive(Debug, PartialEq, thiserror::Error)]
pub enum Wrong {
    #[error("{at} is {found}, which no sum of these integers can be; NaN means never written")]
    Impossible { at: String, found: f32 },
    #[error("{at} was stored as {found}, but its sum {sum} rounds to {expected}")]
    Misrounded { at: String, found: f32, sum: f32, expected: f32 },
    #[error("{at} sums to {found}, but should be {expected}")]
    Sum { at: String, found: i32, expected: i32 },
    /// Narrowing a mismatch down always ends at an element, unless the host miscomputes.
    #[error(
        "a weighted sum that includes {at} is wrong, but no element of it is; suspect the host"
    )]
    Inconsistent { at: String },
}

pub fn verify<E: Element>(
    geometry: &Geometry,
    operands: &Operands,
    computed: &Computed<E>,
) -> Result<(), Wrong> {
    verify_rounding(geometry, computed)?;
    verify_sums(geometry, operands, &computed.accumulators)
}

fn verify_rounding<E: Element>(geometry: &Geometry, computed: &Computed<E>) -> Result<(), Wrong> {
    let possible = |sum: f32| sum.abs() <= EXACT && sum as i32 as f32 == sum;
    let rounded = |sum: f32| E::round(sum).widen();
    let pairs = computed.accumulators.par_iter().zip_eq(&computed.outputs);
    let Some(offset) =
        pairs.position_first(|(&sum, o)| !possible(sum) || o.widen() != rounded(sum))
    else {
        return Ok(());
    };
    let (at, sum) = (geometry.name(offset), computed.accumulators[offset]);
    let found = computed.outputs[offset].widen();
    Err(match possible(sum) {
        true => Wrong::Misrounded { at, found, sum, expected: rounded(sum) },
        false => Wrong::Impossible { at, found: sum },
    })
}

fn verify_sums(geometry: &Geometry, operands: &Operands, sums: &[f32]) -> Result<(), Wrong> {
    let left = Tensor { shape: geometry.left, values: &operands.left };
    let right = Tensor { shape: geometry.right, values: &operands.right };
    let result = Tensor { shape: geometry.result, values: sums };
    let [rows, columns] = [OUTER, INNER].map(|dimension| result.shape.extents[dimension]);
    let row_weights = odd_weights(Stream::OuterWeights, rows);
    let column_weights = odd_weights(Stream::InnerWeights, columns);

    let all_rows = left.project(OUTER, &row_weights);
    let all_columns = right.project(OUTER, &column_weights);
    let totals = result.project(OUTER, &row_weights).view().project(INNER, &column_weights);
    let mismatch = totals.values.par_iter().enumerate().find_map_first(|(offset, &total)| {
        let at = totals.shape.coordinates(offset);
        (total != element(geometry, all_rows.view(), all_columns.view(), at)).then_some(at)
    });
    let Some(at) = mismatch else { return Ok(()) };

    // Undo one projection, then the other, to name the element.
    let [_, group, _, d, h, w] = at;
    let index = |row, column| [row, group, column, d, h, w];
    let name = |at| geometry.name(result.shape.offset(at));
    let row = (0..rows).into_par_iter().find_first(|&row| {
        let found =
            (0..columns).map(|column| (result.get(index(row, column)), column_weights[column]));
        dot(found) != element(geometry, left, all_columns.view(), index(row, 0))
    });
    let wrong = row.and_then(|row| {
        (0..columns).into_par_iter().find_map_first(|column| {
            let at = index(row, column);
            let (found, expected) = (result.get(at), element(geometry, left, right, at));
            (found != expected).then(|| Wrong::Sum { at: name(at), found, expected })
        })
    });
    Err(wrong.unwrap_or_else(|| Wrong::Inconsistent { at: name(at) }))
}

fn odd_weights(stream: Stream, len: usize) -> Vec<i32> {
    (0..len).map(|index| stream.at(index) as i32 | 1).collect()
}

fn dot(pairs: impl Iterator<Item = (i32, i32)>) -> i32 {
    pairs.fold(0, |sum, (a, b)| sum.wrapping_add(a.wrapping_mul(b)))
}

/// One element of the convolution of `left` and `right`, from the definition.
fn element(
    geometry: &Geometry,
    left: Tensor<impl Integer>,
    right: Tensor<impl Integer>,
    [row, group, column, d, h, w]: [usize; 6],
) -> i32 {
    let [depths, heights, widths] =
        [(0, d), (1, h), (2, w)].map(|(axis, at)| geometry.meetings(axis, at));
    let mut sum = 0_i32;
    for inner in 0..left.shape.extents[INNER] {
        for (left_d, right_d) in &depths {
            for (left_h, right_h) in &heights {
                sum = sum.wrapping_add(dot(widths.iter().map(|(left_w, right_w)| {
                    (
                        left.get([row, group, inner, *left_d, *left_h, *left_w]),
                        right.get([column, group, inner, *right_d, *right_h, *right_w]),
                    )
                })));
            }
        }
    }
    sum
}

/// A number that is known to be an integer.
trait Integer: Copy + Sync {
    fn integer(self) -> i32;
}

impl Integer for i8 {
    fn integer(self) -> i32 {
        self.into()
    }
}

impl Integer for i32 {
    fn integer(self) -> i32 {
        self
    }
}

impl Integer for f32 {
    fn integer(self) -> i32 {
        self as i32
    }
}

#[derive(Clone, Copy)]
struct Tensor<'a, T> {
    shape: Shape,
    values: &'a [T],
}

impl<T: Integer> Tensor<'_, T> {
    fn get(&self, at: [usize; 6]) -> i32 {
        self.values[self.shape.offset(at)].integer()
    }

    /// The weighted sum over one dimension, read in the order of memory.
    fn project(&self, dimension: usize, weights: &[i32]) -> Projection {
        const RUN: usize = 4096;
        let stride = match weights.len() {
            1 => self.values.len(),
            _ => self.shape.strides[dimension],
        };
        let mut values = vec![0_i32; self.values.len() / weights.len()];
        let blocks = self.values.par_chunks(stride * weights.len());
        values.par_chunks_mut(stride).zip_eq(blocks).for_each(|(sums, block)| {
            sums.par_chunks_mut(RUN).enumerate().for_each(|(run, sums)| {
                for (slice, &weight) in block.chunks(stride).zip(weights) {
                    for (sum, value) in sums.iter_mut().zip(&slice[run * RUN..]) {
                        *sum = sum.wrapping_add(value.integer().wrapping_mul(weight));
                    }
                }
            });
        });
        Projection { shape: self.shape.collapsed(dimension), values }
    }
}

struct Projection {
    shape: Shape,
    values: Vec<i32>,
}

impl Projection {
    fn view(&self) -> Tensor<'_, i32> {
        Tensor { shape: self.shape, values: &self.values }
    }
}

/// The memory that [`verify`] takes beside its arguments.
pub fn scratch_bytes(geometry: &Geometry) -> u64 {
    let Geometry { left, right, result, .. } = geometry;
    let [left, right, result] = [left, right, result].map(|shape| shape.collapsed(OUTER));
    let values = left.len() + right.len() + result.len() + result.collapsed(INNER).len();
    (values * size_of::<i32>()) as u64
}
