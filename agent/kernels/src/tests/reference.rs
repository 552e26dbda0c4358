//! A convolution as textbooks write it, sharing no index arithmetic with the product.

use gfxfarm_jobs::conv::{Direction, Layout, Problem};

use crate::data::Operands;

/// Sizes or coordinates in the order N, C, D, H, W.
type Five = [u32; 5];

fn offset(layout: Layout, sizes: Five, at: Five) -> usize {
    let order = match layout {
        Layout::ChannelsFirst => [0, 1, 2, 3, 4],
        Layout::ChannelsLast => [0, 2, 3, 4, 1],
    };
    order.into_iter().fold(0, |offset, i| offset * sizes[i] + at[i]) as usize
}

fn every([a, b, c, d, e]: Five) -> impl Iterator<Item = Five> {
    (0..a * b * c * d * e)
        .map(move |i| [i / e / d / c / b, i / e / d / c % b, i / e / d % c, i / e % d, i % e])
}

pub fn convolve(problem: &Problem, Operands { left, right }: &Operands) -> Vec<f32> {
    let Problem { batch, in_channels, out_channels, groups, layouts, .. } = *problem;
    let axes = problem.axes();
    let five = |first, second, [d, h, w]: [u32; 3]| [first, second, d, h, w];
    let group_inputs = in_channels / groups;
    let x_sizes = five(batch, in_channels, axes.map(|axis| axis.input));
    let w_sizes = five(out_channels, group_inputs, axes.map(|axis| axis.filter));
    let y_sizes = five(batch, out_channels, axes.map(|axis| axis.output().unwrap()));
    let result_sizes = match problem.direction {
        Direction::Forward => y_sizes,
        Direction::BackwardData => x_sizes,
        Direction::BackwardWeights => w_sizes,
    };

    let mut result = vec![0_i64; every(result_sizes).count()];
    for [n, k, output @ ..] in every(y_sizes) {
        for [_, c, tap @ ..] in every([1, group_inputs, w_sizes[2], w_sizes[3], w_sizes[4]]) {
            let input = [0, 1, 2].map(|i| {
                (output[i] * axes[i].stride + tap[i] * axes[i].dilation).wrapping_sub(axes[i].pad)
            });
            if (0..3).any(|i| input[i] >= axes[i].input) {
                continue;
            }
            let channel = k / (out_channels / groups) * group_inputs + c;
            let x = offset(layouts.input, x_sizes, five(n, channel, input));
            let w = offset(layouts.weights, w_sizes, five(k, c, tap));
            let y = offset(layouts.output, y_sizes, five(n, k, output));
            match problem.direction {
                Direction::Forward => result[y] += i64::from(left[x] * right[w]),
                Direction::BackwardData => result[x] += i64::from(left[y] * right[w]),
                Direction::BackwardWeights => result[w] += i64::from(left[x] * right[y]),
            }
        }
    }
    result.into_iter().map(|sum| sum as f32).collect()
}
