//! Find keys, MIOpen's names for convolutions, which also name the cases of a `conv` suite.
//!
//! A 2D key is `C-H-W-FyxFx-K-Ho-Wo-N-pads-strides-dilations-bias-LAYOUT-TYPE-DIRECTION`, and a 3D
//! key has a depth before each height. In the backward directions the two tensors change places.

use std::fmt::{self, Display};

use super::excerpt;
use crate::conv::{Axis, DataType, Direction, DriverCase, Layout, Layouts, Problem};

const LAYOUTS: [&str; 5] = ["NCHW", "NHWC", "CHWN", "NCDHW", "NDHWC"];
const TYPES: [&str; 11] =
    ["FP32", "FP16", "BF16", "FP64", "TF32", "INT8x4", "INT8", "INT32", "INT64", "FP8", "BF8"];

/// Any convolution that MIOpen can name, which is more than a [`Problem`] can hold.
/// Sizes are those of the forward convolution, and triples are depth, height and width.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct FindKey<'a> {
    pub is_3d: bool,
    pub axes: [Axis; 3],
    /// As the key states it, which real databases do not always get right.
    pub output: [u32; 3],
    pub in_channels: u32,
    pub out_channels: u32,
    pub batch: u32,
    pub bias: u32,
    pub groups: u32,
    pub layouts: [&'a str; 3],
    pub data_type: &'a str,
    pub direction: Direction,
    /// Whatever follows the group count, such as `_ciFP8`.
    pub suffix: &'a str,
}

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error("the key has `{found}` where {expected} should be")]
pub(crate) struct KeyError {
    found: String,
    expected: &'static str,
}

/// Why no runner takes a key.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub(crate) enum Unsupported {
    #[error("the data type {0} is not supported")]
    DataType(String),
    #[error("the layout {0} is not supported")]
    Layout(String),
    #[error("a bias is not supported")]
    Bias,
    #[error("only a `conv` suite with the runner `miopen` takes {0} convolutions")]
    DriverOnly(&'static str),
    #[error("MIOpenDriver runs int8 convolutions only forward, and not transposed")]
    BackwardInt8,
    #[error("the option `{0}` is not supported")]
    Suffix(String),
    #[error(transparent)]
    Shape(#[from] ShapeError),
}

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub(crate) enum ShapeError {
    #[error("a size, stride, dilation or count is zero")]
    Zero,
    #[error("{0} groups do not divide both channel counts")]
    Groups(u32),
    #[error("the filter is larger than the padded input")]
    FilterTooLarge,
    #[error("the key states an output size of {stated} where its other sizes give {computed}")]
    Output { stated: u32, computed: u32 },
}

impl<'a> FindKey<'a> {
    /// Not MIOpen's: it names a transposed convolution as the opposite direction of a plain one.
    pub(crate) const TRANSPOSED: &'static str = "_trans";

    pub(crate) fn parse(text: &'a str) -> Result<Self, KeyError> {
        let is_3d = text.split('-').nth(4).is_some_and(|field| field.contains('x'));
        let mut fields = text.split('-');
        let mut next = || fields.next().unwrap_or_default();

        let mut first = (number(next(), "a channel count")?, spatial(is_3d, 1, &mut next)?);
        let filter = joined(is_3d, 1, next(), "the filter's size")?;
        let mut second = (number(next(), "a channel count")?, spatial(is_3d, 1, &mut next)?);
        let batch = number(next(), "the batch size")?;
        let pad = joined(is_3d, 0, next(), "the padding")?;
        let stride = joined(is_3d, 1, next(), "the strides")?;
        let dilation = joined(is_3d, 1, next(), "the dilations")?;
        let bias = number(next(), "the bias")?;

        let input_layout = layout(next())?;
        let (layouts, data_type) = match next() {
            field if is_layout(field) => ([input_layout, field, layout(next())?], next()),
            field => ([input_layout; 3], field),
        };
        if !is_data_type(data_type) {
            return Err(unexpected(data_type, "a data type"));
        }
        let (direction, groups, suffix) = ending(next())?;
        if let Some(extra) = fields.next() {
            return Err(unexpected(extra, "its end"));
        }

        if direction != Direction::Forward {
            std::mem::swap(&mut first, &mut second);
        }
        let ((in_channels, input), (out_channels, output)) = (first, second);
        let axes = std::array::from_fn(|i| Axis {
            input: input[i],
            filter: filter[i],
            pad: pad[i],
            stride: stride[i],
            dilation: dilation[i],
        });
        Ok(FindKey {
            is_3d,
            axes,
            output,
            in_channels,
            out_channels,
            batch,
            bias,
            groups,
            layouts,
            data_type,
            direction,
            suffix,
        })
    }

    /// Checks that the sizes describe a convolution.
    pub(crate) fn check_shape(&self) -> Result<(), ShapeError> {
        let sizes = self.axes.map(|axis| [axis.input, axis.filter, axis.stride, axis.dilation]);
        let counts = [self.in_channels, self.out_channels, self.batch, self.groups];
        if counts.contains(&0) || sizes.as_flattened().contains(&0) {
            return Err(ShapeError::Zero);
        }
        if !(self.in_channels.is_multiple_of(self.groups)
            && self.out_channels.is_multiple_of(self.groups))
        {
            return Err(ShapeError::Groups(self.groups));
        }
        for (axis, stated) in self.axes.iter().zip(self.output) {
            let computed = axis.output().ok_or(ShapeError::FilterTooLarge)?;
            if computed != stated {
                return Err(ShapeError::Output { stated, computed });
            }
        }
        Ok(())
    }

    /// The convolution, if every runner takes it.
    pub(crate) fn problem(&self) -> Result<Problem, Unsupported> {
        match self.driver_case()? {
            DriverCase { is_transposed: true, .. } => Err(Unsupported::DriverOnly("transposed")),
            DriverCase { plain: Problem { data_type: DataType::Int8, .. }, .. } => {
                Err(Unsupported::DriverOnly("int8"))
            }
            DriverCase { plain, .. } => Ok(plain),
        }
    }

    /// The convolution, if MIOpenDriver can run and verify it.
    pub(crate) fn driver_case(&self) -> Result<DriverCase, Unsupported> {
        let (key, is_transposed) = match self.suffix.strip_prefix(Self::TRANSPOSED) {
            Some(suffix) => (FindKey { suffix, ..self.reversed() }, true),
            None => (*self, false),
        };
        let plain = key.plain_problem()?;
        if plain.data_type == DataType::Int8
            && (is_transposed || plain.direction != Direction::Forward)
        {
            return Err(Unsupported::BackwardInt8);
        }
        Ok(DriverCase { plain, is_transposed })
    }

    /// With input and output exchanged, which turns a transposed convolution into a plain one.
    fn reversed(&self) -> Self {
        let [input, weights, output] = self.layouts;
        FindKey {
            axes: std::array::from_fn(|i| Axis { input: self.output[i], ..self.axes[i] }),
            output: self.axes.map(|axis| axis.input),
            in_channels: self.out_channels,
            out_channels: self.in_channels,
            layouts: [output, weights, input],
            direction: self.direction.reversed(),
            ..*self
        }
    }

    fn plain_problem(&self) -> Result<Problem, Unsupported> {
        if !self.suffix.is_empty() {
            return Err(Unsupported::Suffix(self.suffix.to_owned()));
        } else if self.bias != 0 {
            return Err(Unsupported::Bias);
        }
        let data_type = self.known_type();
        let data_type = data_type.ok_or_else(|| Unsupported::DataType(self.data_type.into()))?;
        let [input, weights, output] = self.layouts.map(|name| {
            [Layout::ChannelsFirst, Layout::ChannelsLast]
                .into_iter()
                .find(|&layout| layout_name(layout, self.is_3d) == name)
                .ok_or_else(|| Unsupported::Layout(name.to_owned()))
        });
        let layouts = Layouts { input: input?, weights: weights?, output: output? };
        self.check_shape()?;
        let [depth, height, width] = self.axes;
        Ok(Problem {
            direction: self.direction,
            data_type,
            layouts,
            batch: self.batch,
            in_channels: self.in_channels,
            out_channels: self.out_channels,
            groups: self.groups,
            depth: self.is_3d.then_some(depth),
            height,
            width,
        })
    }

    pub(crate) fn known_type(&self) -> Option<DataType> {
        match self.data_type {
            "FP32" => Some(DataType::Fp32),
            "FP16" => Some(DataType::Fp16),
            "BF16" => Some(DataType::Bf16),
            // Databases name the types of both operands and of the result.
            "INT8" | "INT8INT8INT32" => Some(DataType::Int8),
            _ => None,
        }
    }

    /// The key of this convolution's row in the perf database, which several find keys may share.
    pub(crate) fn perf_key(&self) -> impl Display {
        fmt::from_fn(|f| {
            let [(c, [d, h, w]), (k, _)] = self.tensors();
            let [depth, y, x] = self.axes;
            let z = if self.is_3d { depth } else { Axis { stride: 0, dilation: 0, ..depth } };
            let numbers: [&[u32]; 6] = [
                &[if self.is_3d { 3 } else { 2 }, c, h, w, d],
                &[y.filter, x.filter, z.filter, k, self.batch],
                &[y.pad, x.pad, z.pad],
                &[y.stride, x.stride, z.stride],
                &[y.dilation, x.dilation, z.dilation],
                &[self.bias, self.groups],
            ];
            numbers.into_iter().flatten().try_for_each(|number| write!(f, "{number}x"))?;
            write!(f, "{}x{}x{}", self.layouts[0], self.data_type, letter(self.direction))
        })
    }

    /// The channels and sizes of the two tensors, in the order that keys give them.
    fn tensors(&self) -> [(u32, [u32; 3]); 2] {
        let input = (self.in_channels, self.axes.map(|axis| axis.input));
        let output = (self.out_channels, self.output);
        if self.direction == Direction::Forward { [input, output] } else { [output, input] }
    }
}

impl Display for FindKey<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let triple = |[d, h, w]: [u32; 3], separator: char| {
            fmt::from_fn(move |f| match self.is_3d {
                true => write!(f, "{d}{separator}{h}{separator}{w}"),
                false => write!(f, "{h}{separator}{w}"),
            })
        };
        let each = |part: fn(Axis) -> u32| triple(self.axes.map(part), 'x');
        let [(c, first), (k, second)] = self.tensors();
        write!(f, "{c}-{}-{}-", triple(first, '-'), each(|axis| axis.filter))?;
        write!(f, "{k}-{}-{}-{}-", triple(second, '-'), self.batch, each(|axis| axis.pad))?;
        write!(f, "{}-{}-{}-", each(|axis| axis.stride), each(|axis| axis.dilation), self.bias)?;
        match self.layouts {
            [plain @ "NCHW", "NCHW", "NCHW"] | [plain @ "NCDHW", "NCDHW", "NCDHW"] => {
                write!(f, "{plain}")?
            }
            [input, weights, output] => write!(f, "{input}-{weights}-{output}")?,
        }
        write!(f, "-{}-{}", self.data_type, letter(self.direction))?;
        if self.groups != 1 {
            write!(f, "_g{}", self.groups)?;
        }
        f.write_str(self.suffix)
    }
}

pub(crate) fn layout_name(layout: Layout, is_3d: bool) -> &'static str {
    match (layout, is_3d) {
        (Layout::ChannelsFirst, false) => "NCHW",
        (Layout::ChannelsFirst, true) => "NCDHW",
        (Layout::ChannelsLast, false) => "NHWC",
        (Layout::ChannelsLast, true) => "NDHWC",
    }
}

/// Vectorised layouts, such as `NCHWc4`, count too.
pub(crate) fn is_layout(field: &str) -> bool {
    LAYOUTS
        .iter()
        .filter_map(|name| field.strip_prefix(name))
        .any(|vector| matches!(vector, "" | "c" | "c4" | "c8" | "_VECT_C"))
}

fn layout(field: &str) -> Result<&str, KeyError> {
    if is_layout(field) { Ok(field) } else { Err(unexpected(field, "a layout")) }
}

/// Mixed types are several names run together.
fn is_data_type(field: &str) -> bool {
    let mut rest = field;
    while let Some(shorter) = TYPES.iter().find_map(|name| rest.strip_prefix(name)) {
        rest = shorter;
    }
    rest.is_empty() && !field.is_empty()
}

fn letter(direction: Direction) -> char {
    match direction {
        Direction::Forward => 'F',
        Direction::BackwardData => 'B',
        Direction::BackwardWeights => 'W',
    }
}

/// Splits the last field, such as `B_g96_det`, into direction, groups and the rest.
fn ending(field: &str) -> Result<(Direction, u32, &str), KeyError> {
    let before_suffix = |text: &str| text.find('_').unwrap_or(text.len());
    let (direction, suffix) = field.split_at(before_suffix(field));
    let direction = match direction {
        "F" => Direction::Forward,
        "B" => Direction::BackwardData,
        "W" => Direction::BackwardWeights,
        other => return Err(unexpected(other, "F, B or W")),
    };
    let Some(grouped) = suffix.strip_prefix("_g") else { return Ok((direction, 1, suffix)) };
    let (groups, suffix) = grouped.split_at(before_suffix(grouped));
    Ok((direction, number(groups, "the group count")?, suffix))
}

/// MIOpen compares keys as text, so `+7` and `07` are not 7.
fn number(field: &str, expected: &'static str) -> Result<u32, KeyError> {
    let is_plain = field == "0" || !field.starts_with(['0', '+']);
    field.parse().ok().filter(|_| is_plain).ok_or_else(|| unexpected(field, expected))
}

fn spatial<'a>(
    is_3d: bool,
    flat_depth: u32,
    mut next: impl FnMut() -> &'a str,
) -> Result<[u32; 3], KeyError> {
    let mut size = || number(next(), "a size");
    Ok([if is_3d { size()? } else { flat_depth }, size()?, size()?])
}

fn joined(
    is_3d: bool,
    flat_depth: u32,
    field: &str,
    expected: &'static str,
) -> Result<[u32; 3], KeyError> {
    let mut parts = field.split('x');
    let sizes = spatial(is_3d, flat_depth, || parts.next().unwrap_or_default());
    sizes.ok().filter(|_| parts.next().is_none()).ok_or_else(|| unexpected(field, expected))
}

fn unexpected(found: &str, expected: &'static str) -> KeyError {
    KeyError { found: excerpt(found).to_owned(), expected }
}
