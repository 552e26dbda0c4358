//! Writes the MIOpenDriver arguments for a convolution.

use super::flags::DIRECTIONS;
use crate::conv::{DataType, DriverCase, Layout, Problem};
use crate::miopen::key::layout_name;

/// Runs the case's one direction, verified and timed.
pub(crate) fn arguments(case: &DriverCase) -> Vec<String> {
    let Problem { depth, height, width, layouts, .. } = &case.plain;
    let mut words = vec![String::from(match case.plain.data_type {
        DataType::Fp32 => "conv",
        DataType::Fp16 => "convfp16",
        DataType::Bf16 => "convbfp16",
        DataType::Int8 => "convint8",
    })];
    let mut flag = |name: &str, value: &dyn ToString| {
        words.extend([name.to_owned(), value.to_string()]);
    };
    let mut channels = [case.plain.in_channels, case.plain.out_channels];
    let mut layouts = [layouts.input, layouts.weights, layouts.output];
    if case.is_transposed {
        channels.reverse();
        layouts.reverse();
        flag("-m", &"trans");
    }
    flag("-n", &case.plain.batch);
    flag("-c", &channels[0]);
    flag("-k", &channels[1]);
    flag("-g", &case.plain.groups);
    if depth.is_some() {
        flag("--spatial_dim", &3);
    }
    let depth_names = ["--in_d", "--fil_d", "--pad_d", "--conv_stride_d", "--dilation_d"];
    for (axis, names, output_pad) in [
        (*depth, depth_names, "--trans_output_pad_d"),
        (Some(*height), ["-H", "-y", "-p", "-u", "-l"], "-Y"),
        (Some(*width), ["-W", "-x", "-q", "-v", "-j"], "-X"),
    ] {
        let Some(axis) = axis else { continue };
        let input = if case.is_transposed { axis.output().unwrap_or(0) } else { axis.input };
        let sizes = [input, axis.filter, axis.pad, axis.stride, axis.dilation];
        names.iter().zip(sizes).for_each(|(name, size)| flag(name, &size));
        if case.is_transposed {
            flag(output_pad, &axis.leftover().unwrap_or(0));
        }
    }
    if layouts != [Layout::ChannelsFirst; 3] {
        for (name, layout) in ["--in_layout", "--fil_layout", "--out_layout"].iter().zip(layouts) {
            flag(name, &layout_name(layout, depth.is_some()));
        }
    }
    for (_, bit) in DIRECTIONS.iter().filter(|(direction, _)| *direction == case.direction()) {
        flag("-F", bit);
    }
    flag("-V", &1);
    flag("-t", &1);
    words
}
