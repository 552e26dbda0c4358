//! Writes the MIOpenDriver arguments for a convolution.

use super::parse::DIRECTIONS;
use crate::conv::{DataType, Layout, Problem};
use crate::miopen::key::layout_name;

/// Runs the problem's one direction, verified and timed.
pub(crate) fn arguments(problem: &Problem) -> Vec<String> {
    let Problem { depth, height, width, layouts, .. } = problem;
    let mut words = vec![String::from(match problem.data_type {
        DataType::Fp32 => "conv",
        DataType::Fp16 => "convfp16",
        DataType::Bf16 => "convbfp16",
    })];
    let mut flag = |name: &str, value: &dyn ToString| {
        words.extend([name.to_owned(), value.to_string()]);
    };
    flag("-n", &problem.batch);
    flag("-c", &problem.in_channels);
    flag("-k", &problem.out_channels);
    flag("-g", &problem.groups);
    if depth.is_some() {
        flag("--spatial_dim", &3);
    }
    for (axis, names) in [
        (*depth, ["--in_d", "--fil_d", "--pad_d", "--conv_stride_d", "--dilation_d"]),
        (Some(*height), ["-H", "-y", "-p", "-u", "-l"]),
        (Some(*width), ["-W", "-x", "-q", "-v", "-j"]),
    ] {
        let Some(axis) = axis else { continue };
        let sizes = [axis.input, axis.filter, axis.pad, axis.stride, axis.dilation];
        names.iter().zip(sizes).for_each(|(name, size)| flag(name, &size));
    }
    let layouts = [layouts.input, layouts.weights, layouts.output];
    if layouts != [Layout::ChannelsFirst; 3] {
        for (name, layout) in ["--in_layout", "--fil_layout", "--out_layout"].iter().zip(layouts) {
            flag(name, &layout_name(layout, depth.is_some()));
        }
    }
    for (_, bit) in DIRECTIONS.iter().filter(|(direction, _)| *direction == problem.direction) {
        flag("-F", bit);
    }
    flag("-V", &1);
    flag("-t", &1);
    words
}
