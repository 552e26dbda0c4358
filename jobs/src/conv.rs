//! One convolution, in one direction, as the built-in kernels and MIOpen both describe it.

use serde::{Deserialize, Serialize};

/// Sizes are always those of the forward convolution, whatever the direction.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Problem {
    pub direction: Direction,
    pub data_type: DataType,
    pub layouts: Layouts,
    pub batch: u32,
    /// The total over all groups.
    pub in_channels: u32,
    /// The total over all groups.
    pub out_channels: u32,
    pub groups: u32,
    /// `None` for a 2D convolution.
    pub depth: Option<Axis>,
    pub height: Axis,
    pub width: Axis,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Direction {
    Forward,
    BackwardData,
    BackwardWeights,
}

impl Direction {
    /// The direction that does the same sums once input and output have changed places.
    pub fn reversed(self) -> Direction {
        match self {
            Direction::Forward => Direction::BackwardData,
            Direction::BackwardData => Direction::Forward,
            Direction::BackwardWeights => Direction::BackwardWeights,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum DataType {
    Fp32,
    Fp16,
    Bf16,
    /// Only MIOpen runs it, and only forward. Its results are 32-bit integers.
    Int8,
}

impl DataType {
    pub fn operand_bytes(self) -> usize {
        match self {
            DataType::Fp32 => 4,
            DataType::Fp16 | DataType::Bf16 => 2,
            DataType::Int8 => 1,
        }
    }

    pub fn result_bytes(self) -> usize {
        if self == DataType::Int8 { 4 } else { self.operand_bytes() }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Layouts {
    pub input: Layout,
    pub weights: Layout,
    pub output: Layout,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Layout {
    /// NCHW or NCDHW.
    ChannelsFirst,
    /// NHWC or NDHWC.
    ChannelsLast,
}

/// One spatial dimension.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Axis {
    pub input: u32,
    pub filter: u32,
    pub pad: u32,
    pub stride: u32,
    pub dilation: u32,
}

impl Axis {
    /// The depth of a 2D convolution.
    pub const UNIT: Axis = Axis { input: 1, filter: 1, pad: 0, stride: 1, dilation: 1 };

    /// The output's size, or `None` if the filter does not fit or the stride is zero.
    pub fn output(&self) -> Option<u32> {
        u32::try_from(self.travel()?.checked_div(self.stride.into())? + 1).ok()
    }

    /// How much of the padded input lies beyond the filter's last position.
    pub(crate) fn leftover(&self) -> Option<u64> {
        self.travel()?.checked_rem(self.stride.into())
    }

    /// How far the filter can move within the padded input.
    fn travel(&self) -> Option<u64> {
        let padded = u64::from(self.input) + 2 * u64::from(self.pad);
        let reach = u64::from(self.dilation) * u64::from(self.filter.checked_sub(1)?) + 1;
        padded.checked_sub(reach)
    }
}

impl Problem {
    /// Depth, height and width.
    pub fn axes(&self) -> [Axis; 3] {
        [self.depth.unwrap_or(Axis::UNIT), self.height, self.width]
    }
}

/// A convolution as MIOpenDriver runs it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct DriverCase {
    /// The sums that it comes to. A transposed convolution is a plain one with its input and
    /// output exchanged.
    pub plain: Problem,
    pub is_transposed: bool,
}

impl DriverCase {
    /// The direction that the driver is asked for.
    pub fn direction(&self) -> Direction {
        if self.is_transposed { self.plain.direction.reversed() } else { self.plain.direction }
    }
}
