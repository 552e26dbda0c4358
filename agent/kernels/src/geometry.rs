//! A problem's three tensors, arranged so that every direction has the same form:
//! `result[a][g][b] = Σ left[a][g][r] · right[b][g][r]`, summed over `r` and the spatial taps.

use gfxfarm_jobs::conv::{Axis, Direction, Layout, Problem};

pub const OUTER: usize = 0;
pub const GROUP: usize = 1;
pub const INNER: usize = 2;
pub const SPATIAL: [usize; 3] = [3, 4, 5];

/// Offsets and grid sizes are 32 bits wide on a GPU.
const MAX_ELEMENTS: usize = 2_000_000_000;
const MAX_GROUPS: u32 = 65_535;
const MAX_PADDED_SIZE: u64 = 1 << 24;
/// Backward data takes one launch for each offset within the stride.
const MAX_STRIDE_OFFSETS: u128 = 4096;

/// Why the kernels cannot run a problem.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum Unsupported {
    #[error("a size, stride or dilation is zero, or the filter does not fit the padded input")]
    Empty,
    #[error("the group count does not divide both channel counts")]
    UnevenGroups,
    #[error("the built-in kernels take at most {MAX_GROUPS} groups")]
    Groups,
    #[error("the built-in kernels take at most {MAX_ELEMENTS} elements in a tensor")]
    Elements,
    #[error("the built-in kernels take a padded depth, height or width up to {MAX_PADDED_SIZE}")]
    PaddedSize,
    #[error("the built-in kernels take strides whose product is at most {MAX_STRIDE_OFFSETS}")]
    Strides,
}

/// A dense tensor, indexed by [`OUTER`], [`GROUP`], [`INNER`] and [`SPATIAL`].
#[derive(Clone, Copy, Debug)]
pub struct Shape {
    pub extents: [usize; 6],
    pub strides: [usize; 6],
}

impl Shape {
    /// `order` lists the dimensions as memory has them, slowest first.
    fn new(extents: [u32; 6], order: [usize; 6], limit: usize) -> Result<Self, Unsupported> {
        let extents = extents.map(|extent| extent as usize);
        let mut strides = [0; 6];
        let mut len = 1_usize;
        for dimension in order.into_iter().rev() {
            strides[dimension] = len;
            len = len.saturating_mul(extents[dimension]);
        }
        match len {
            0 => Err(Unsupported::Empty),
            _ if len <= limit => Ok(Shape { extents, strides }),
            _ => Err(Unsupported::Elements),
        }
    }

    pub fn len(&self) -> usize {
        self.extents.iter().product()
    }

    pub fn offset(&self, at: [usize; 6]) -> usize {
        at.iter().zip(self.strides).map(|(index, stride)| index * stride).sum()
    }

    pub fn coordinates(&self, offset: usize) -> [usize; 6] {
        std::array::from_fn(|dimension| offset / self.strides[dimension] % self.extents[dimension])
    }

    /// The same order in memory, with one dimension shrunk to a single element.
    pub fn collapsed(mut self, dimension: usize) -> Self {
        let (extent, below) = (self.extents[dimension], self.strides[dimension]);
        self.strides = self.strides.map(|s| if s > below { s / extent } else { s });
        self.extents[dimension] = 1;
        self
    }

    /// The same memory, with [`OUTER`] and [`INNER`] exchanged.
    fn transposed(mut self) -> Self {
        self.extents.swap(OUTER, INNER);
        self.strides.swap(OUTER, INNER);
        self
    }
}

#[derive(Clone, Debug)]
pub struct Geometry {
    pub problem: Problem,
    /// The input, or in backward data the output's gradient.
    pub left: Shape,
    /// The weights, or in backward weights the output's gradient.
    pub right: Shape,
    pub result: Shape,
    /// The forward output's depth, height and width.
    pub outputs: [u32; 3],
}

impl Geometry {
    /// For a problem that the built-in kernels can run.
    pub fn new(problem: &Problem) -> Result<Self, Unsupported> {
        let (groups, axes) = (problem.groups, problem.axes());
        if groups > MAX_GROUPS {
            return Err(Unsupported::Groups);
        }
        if axes.iter().any(|axis| padded(axis) > MAX_PADDED_SIZE) {
            return Err(Unsupported::PaddedSize);
        }
        if axes.iter().map(|axis| u128::from(axis.stride)).product::<u128>() > MAX_STRIDE_OFFSETS {
            return Err(Unsupported::Strides);
        }
        Geometry::with_limit(problem, MAX_ELEMENTS)
    }

    /// For any problem whose tensors have at most this many elements.
    pub fn with_limit(problem: &Problem, elements: usize) -> Result<Self, Unsupported> {
        let Problem { batch, groups, in_channels, out_channels, layouts, .. } = *problem;
        if !in_channels.is_multiple_of(groups) || !out_channels.is_multiple_of(groups) {
            return Err(Unsupported::UnevenGroups);
        }
        let axes = problem.axes();
        if groups == 0 || axes.iter().any(|axis| axis.dilation == 0) {
            return Err(Unsupported::Empty);
        }

        let outputs = axes.map(|axis| axis.output().unwrap_or(0));
        let extents = |outer, inner, [d, h, w]: [u32; 3]| [outer, groups, inner, d, h, w];
        let (c, k) = (in_channels / groups, out_channels / groups);
        let x = Shape::new(
            extents(batch, c, axes.map(|a| a.input)),
            image_order(layouts.input),
            elements,
        )?;
        let w = Shape::new(
            extents(k, c, axes.map(|a| a.filter)),
            filter_order(layouts.weights),
            elements,
        )?;
        let y = Shape::new(extents(batch, k, outputs), image_order(layouts.output), elements)?;
        let (left, right, result) = match problem.direction {
            Direction::Forward => (x, w, y),
            Direction::BackwardData => (y, w.transposed(), x),
            Direction::BackwardWeights => (x.transposed(), y.transposed(), w.transposed()),
        };
        Ok(Geometry { problem: problem.clone(), left, right, result, outputs })
    }

    /// Two for each multiply-add of the forward convolution, padding included, as MIOpen counts.
    pub fn flop(&self) -> f64 {
        let problem = &self.problem;
        let counts = [problem.batch, problem.out_channels, problem.in_channels / problem.groups];
        let sizes = counts.into_iter().chain(self.outputs).chain(problem.axes().map(|a| a.filter));
        2.0 * sizes.map(f64::from).product::<f64>()
    }

    /// Along one spatial axis, the coordinates in the left and the right operand whose product goes
    /// into coordinate `at` of the result. All three directions solve the same equation:
    /// `input + pad = output · stride + tap · dilation`.
    pub fn meetings(&self, axis: usize, at: usize) -> Vec<(usize, usize)> {
        let outputs = self.outputs[axis] as usize;
        let axis = self.problem.axes()[axis];
        let [inputs, taps, pad, stride, dilation] =
            [axis.input, axis.filter, axis.pad, axis.stride, axis.dilation]
                .map(|size| size as usize);
        let input = |output: usize, tap: usize| {
            (output * stride + tap * dilation).checked_sub(pad).filter(|&input| input < inputs)
        };
        let output = |input: usize, tap: usize| {
            let span = (input + pad).checked_sub(tap * dilation)?;
            (span % stride == 0 && span / stride < outputs).then_some(span / stride)
        };
        match self.problem.direction {
            Direction::Forward => {
                (0..taps).filter_map(|tap| Some((input(at, tap)?, tap))).collect()
            }
            Direction::BackwardData => {
                (0..taps).filter_map(|tap| Some((output(at, tap)?, tap))).collect()
            }
            Direction::BackwardWeights => {
                (0..outputs).filter_map(|o| Some((input(o, at)?, o))).collect()
            }
        }
    }

    /// Names an element of the result as its tensor is usually indexed: `y[n=0, k=3, h=1, w=2]`.
    pub fn name(&self, offset: usize) -> String {
        let [a, group, b, d, h, w] = self.result.coordinates(offset);
        let channel = group * self.result.extents[INNER] + b;
        let head = match self.problem.direction {
            Direction::Forward => format!("y[n={a}, k={channel}"),
            Direction::BackwardData => format!("dx[n={a}, c={channel}"),
            Direction::BackwardWeights => format!("dw[k={channel}, c={a}"),
        };
        let depth = self.problem.depth.map(|_| format!(", d={d}")).unwrap_or_default();
        format!("{head}{depth}, h={h}, w={w}]")
    }
}

fn padded(axis: &Axis) -> u64 {
    u64::from(axis.input) + 2 * u64::from(axis.pad)
}

fn image_order(layout: Layout) -> [usize; 6] {
    let [d, h, w] = SPATIAL;
    match layout {
        Layout::ChannelsFirst => [OUTER, GROUP, INNER, d, h, w],
        Layout::ChannelsLast => [OUTER, d, h, w, GROUP, INNER],
    }
}

fn filter_order(layout: Layout) -> [usize; 6] {
    let [d, h, w] = SPATIAL;
    match layout {
        Layout::ChannelsFirst => [GROUP, OUTER, INNER, d, h, w],
        Layout::ChannelsLast => [GROUP, OUTER, d, h, w, INNER],
    }
}
