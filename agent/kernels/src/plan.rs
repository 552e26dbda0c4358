//! Turns a convolution in any direction into matrix products over its tensors where they lie.
//!
//! The GPU kernel and the CPU code both run these products; the checker knows nothing of them.

use std::cmp::Reverse;

use gfxfarm_jobs::conv::{Axis, Direction};

use crate::geometry::{GROUP, Geometry, INNER, OUTER, SPATIAL, Shape};

/// What a row or a term adds to an element's address. Arithmetic wraps, so steps may be negative.
#[repr(C)]
#[derive(Clone, Copy, Debug, Default)]
pub struct Place {
    /// The depth, height and width in the left operand, where padding lies out of bounds.
    pub at: [u32; 3],
    pub left: u32,
    /// The offset in the result for a row, and in the right operand for a term.
    pub other: u32,
}

impl Place {
    fn plus(self, times: u32, step: Place) -> Place {
        let add = |base: u32, step: u32| base.wrapping_add(step.wrapping_mul(times));
        Place {
            at: std::array::from_fn(|axis| add(self.at[axis], step.at[axis])),
            left: add(self.left, step.left),
            other: add(self.other, step.other),
        }
    }
}

/// Numbers the rows or the terms, as a counter of four digits with the fastest first.
#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct Counter {
    pub len: u32,
    extents: [u32; 4],
    steps: [Place; 4],
    origin: Place,
}

impl Counter {
    pub fn place(&self, mut index: u32) -> Place {
        let mut place = self.origin;
        for (extent, step) in self.extents.into_iter().zip(self.steps) {
            place = place.plus(index % extent, step);
            index /= extent;
        }
        place
    }
}

/// For each group, `result[row][column] = Σ left[row][term] · right[column][term]`.
/// `gpu/conv.hip` declares the same struct.
#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct Product {
    pub rows: Counter,
    pub terms: Counter,
    pub columns: u32,
    pub groups: u32,
    pub bounds: [u32; 3],
    pub right_per_column: u32,
    pub result_per_column: u32,
    pub left_per_group: u32,
    pub right_per_group: u32,
    pub result_per_group: u32,
    /// 1 if the left operand's neighbours in memory are terms, 0 if they are rows.
    pub left_along_terms: u32,
}

/// Products that together write each element of the result exactly once.
pub fn products(geometry: &Geometry) -> Vec<Product> {
    let axes = geometry.problem.axes();
    let [depths, heights, widths] = std::array::from_fn(|axis| {
        walks(geometry.problem.direction, axes[axis], geometry.outputs[axis])
    });
    let mut products = Vec::new();
    for depth in &depths {
        for height in &heights {
            products.extend(widths.iter().map(|width| product(geometry, [depth, height, width])));
        }
    }
    products
}

/// Two arithmetic progressions in step: coordinates in the left operand and in another tensor.
#[derive(Clone, Copy)]
struct Run {
    len: u32,
    left_first: i64,
    left_step: i64,
    other_first: i64,
    other_step: i64,
}

impl Run {
    /// All `len` coordinates of the other tensor.
    fn whole(len: u32, left_first: i64, left_step: i64) -> Self {
        Run { len, left_first, left_step, other_first: 0, other_step: 1 }
    }
}

/// How a product's rows and terms move along one spatial axis.
struct Walk {
    rows: Run,
    terms: Run,
}

fn walks(direction: Direction, axis: Axis, outputs: u32) -> Vec<Walk> {
    let outputs = Run::whole(outputs, -i64::from(axis.pad), axis.stride.into());
    let taps = Run::whole(axis.filter, 0, axis.dilation.into());
    match direction {
        Direction::Forward => vec![Walk { rows: outputs, terms: taps }],
        Direction::BackwardWeights => vec![Walk { rows: taps, terms: outputs }],
        Direction::BackwardData => {
            (0..axis.stride.min(axis.input)).map(|first| backward_walk(axis, first)).collect()
        }
    }
}

/// The inputs `first`, `first + stride` and so on all meet the same taps, so walking them together
/// leaves no division and no wasted term in the inner loop.
fn backward_walk(axis: Axis, first: u32) -> Walk {
    let (stride, dilation) = (i64::from(axis.stride), i64::from(axis.dilation));
    let reach = |tap: i64| i64::from(first) + i64::from(axis.pad) - tap * dilation;
    let taps: Vec<i64> = (0..axis.filter.into()).filter(|&tap| reach(tap) % stride == 0).collect();
    let first_tap = taps.first().copied().unwrap_or(0);
    let tap_step = taps.get(1).map_or(0, |second| second - first_tap);
    Walk {
        rows: Run {
            len: (axis.input - first).div_ceil(axis.stride),
            left_first: 0,
            left_step: 1,
            other_first: first.into(),
            other_step: stride,
        },
        terms: Run {
            len: taps.len() as u32,
            left_first: reach(first_tap) / stride,
            left_step: -tap_step * dilation / stride,
            other_first: first_tap,
            other_step: tap_step,
        },
    }
}

fn product(geometry: &Geometry, walks: [&Walk; 3]) -> Product {
    let Geometry { left, right, result, .. } = geometry;
    let rows = digits(left, result, OUTER, walks.map(|walk| walk.rows));
    let terms = digits(left, right, INNER, walks.map(|walk| walk.terms));
    Product {
        rows: counter(rows),
        terms: counter(terms),
        columns: result.extents[INNER] as u32,
        groups: result.extents[GROUP] as u32,
        bounds: SPATIAL.map(|dimension| left.extents[dimension] as u32),
        right_per_column: right.strides[OUTER] as u32,
        result_per_column: result.strides[INNER] as u32,
        left_per_group: left.strides[GROUP] as u32,
        right_per_group: right.strides[GROUP] as u32,
        result_per_group: result.strides[GROUP] as u32,
        left_along_terms: (terms[0].spread() < rows[0].spread()).into(),
    }
}

#[derive(Clone, Copy)]
struct Digit {
    extent: u32,
    first: Place,
    step: Place,
    left_stride: usize,
}

impl Digit {
    /// Least for the digit that reads the longest runs of neighbours in the left operand.
    fn spread(&self) -> impl Ord + use<> {
        (self.extent == 1, self.left_stride, Reverse(self.extent))
    }
}

/// The digits for `shared`, a dimension of both tensors, and for the three spatial `runs`.
fn digits(left: &Shape, other: &Shape, shared: usize, runs: [Run; 3]) -> [Digit; 4] {
    let digit = |dimension: usize, run: Run| {
        let place = |in_left: i64, in_other: i64| Place {
            at: SPATIAL.map(|spatial| if spatial == dimension { in_left as u32 } else { 0 }),
            left: (in_left as u32).wrapping_mul(left.strides[dimension] as u32),
            other: (in_other as u32).wrapping_mul(other.strides[dimension] as u32),
        };
        Digit {
            extent: run.len,
            first: place(run.left_first, run.other_first),
            step: place(run.left_step, run.other_step),
            left_stride: left.strides[dimension],
        }
    };
    let [d, h, w] = std::array::from_fn(|axis| digit(SPATIAL[axis], runs[axis]));
    let mut digits = [digit(shared, Run::whole(left.extents[shared] as u32, 0, 1)), d, h, w];
    digits.sort_by_key(Digit::spread);
    digits
}

fn counter(digits: [Digit; 4]) -> Counter {
    Counter {
        len: digits.iter().map(|digit| digit.extent).product(),
        extents: digits.map(|digit| digit.extent),
        steps: digits.map(|digit| digit.step),
        origin: digits.iter().fold(Place::default(), |sum, digit| sum.plus(1, digit.first)),
    }
}
