//! MIOpenDriver's flags, and the convolutions that they describe.

use crate::conv::{Axis, Direction, Layout};
use crate::miopen::excerpt;
use crate::miopen::key::{self, FindKey, ShapeError};

/// Each direction, and its bit in `--forw`.
pub(super) const DIRECTIONS: [(Direction, u32); 3] =
    [(Direction::Forward, 1), (Direction::BackwardData, 2), (Direction::BackwardWeights, 4)];

/// The flags that say which convolution is meant: long name, short name and default.
#[rustfmt::skip]
const PROBLEM_FLAGS: &[(&str, &str, &str)] = &[
    ("batchsize", "n", "100"), ("in_channels", "c", "3"), ("out_channels", "k", "32"),
    ("in_d", "!", "32"), ("in_h", "H", "32"), ("in_w", "W", "32"),
    ("fil_d", "@", "3"), ("fil_h", "y", "3"), ("fil_w", "x", "3"),
    ("pad_d", "$", "0"), ("pad_h", "p", "0"), ("pad_w", "q", "0"),
    ("conv_stride_d", "#", "1"), ("conv_stride_h", "u", "1"), ("conv_stride_w", "v", "1"),
    ("dilation_d", "^", "1"), ("dilation_h", "l", "1"), ("dilation_w", "j", "1"),
    ("trans_output_pad_d", "%", "0"), ("trans_output_pad_h", "Y", "0"),
    ("trans_output_pad_w", "X", "0"),
    ("in_layout", "I", ""), ("fil_layout", "f", ""), ("out_layout", "O", ""),
    ("spatial_dim", "_", "2"), ("group_count", "g", "1"), ("forw", "F", "0"), ("bias", "b", "0"),
    ("mode", "m", "conv"), ("pad_mode", "z", "default"), ("pad_val", "r", "0"),
    ("tensor_vect", "Z", "0"), ("vector_length", "L", "1"),
    ("in_cast_type", "U", "-1"), ("wei_cast_type", "R", "-1"), ("out_cast_type", "T", "-1"),
];

/// Flags that change the convolution in ways that no runner follows, and their mark in its name.
const MARKED_FLAGS: [(&str, &str); 7] = [
    ("pad_mode", "_pad"),
    ("pad_val", "_padval"),
    ("tensor_vect", "_vect"),
    ("vector_length", "_veclen"),
    ("in_cast_type", "_ci"),
    ("wei_cast_type", "_cw"),
    ("out_cast_type", "_co"),
];

/// The flags that say how to run it, which is the runner's decision.
#[rustfmt::skip]
const RUN_FLAGS: &[(&str, &str)] = &[
    ("iter", "i"), ("verify", "V"), ("verification_cache", "C"), ("time", "t"), ("wall", "w"),
    ("search", "s"), ("printconv", "P"), ("dump_output", "o"), ("in_data", "d"), ("weights", "e"),
    ("in_bias", "a"), ("dout_data", "D"), ("solution", "S"), ("gpualloc", "G"), ("math_type", "M"),
    ("init_output_nan", "N"), ("tuning_policy", "&"), ("gpubuffer_check", "~"),
    ("use_hip_graph", ""),
];

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub(crate) enum CommandError {
    #[error("unknown {what} `{word}`{}", .nearest.as_ref().map(|name| format!("; did you mean `{name}`?")).unwrap_or_default())]
    Unknown { what: &'static str, word: String, nearest: Option<String> },
    #[error("these flags follow no sub-command, such as `conv` or `convfp16`")]
    NoSubcommand,
    #[error("the line holds several commands; give each a line of its own")]
    Several,
    #[error("`{0}` seems to continue the command above; join the lines, or end that one with `\\`")]
    Wrapped(String),
    #[error("`{flag}` follows `{operator}`, where a shell would end the command")]
    AfterOperator { flag: String, operator: String },
    #[error("`{0}` names the driver, but cannot be read as a command")]
    Unreadable(String),
    #[error("the command continues past the limit of 64 KiB")]
    TooLong,
    #[error("`{0}` has no value")]
    NoValue(String),
    #[error("`--{flag}` is `{value}`, but must be {expected}")]
    Value { flag: String, value: String, expected: &'static str },
    #[error(transparent)]
    Shape(#[from] ShapeError),
}

fn is_spelt(word: &str, long: &str, short: &str) -> bool {
    word.strip_prefix("--") == Some(long)
        || (word.len() == 2 && word.strip_prefix('-') == Some(short))
}

pub(crate) fn problem_flag(word: &str) -> Option<&'static str> {
    PROBLEM_FLAGS.iter().find(|(long, short, _)| is_spelt(word, long, short)).map(|flag| flag.0)
}

pub(super) fn is_flag(word: &str) -> bool {
    problem_flag(word).is_some()
        || RUN_FLAGS.iter().any(|(long, short)| is_spelt(word, long, short))
}

pub(super) fn unknown(
    what: &'static str,
    word: &str,
    known: impl IntoIterator<Item = String>,
) -> CommandError {
    let word = excerpt(word).to_owned();
    let scored = known.into_iter().map(|name| (strsim::osa_distance(&name, &word), name));
    let nearest = scored.min().filter(|(distance, _)| *distance <= 2).map(|(_, name)| name);
    CommandError::Unknown { what, word, nearest }
}

/// The problem flags that a command sets, by long name.
pub(super) struct Flags<'a>(Vec<(&'static str, &'a str)>);

impl<'a> Flags<'a> {
    pub(super) fn parse(words: &[&'a str]) -> Result<Self, CommandError> {
        let mut given = Vec::new();
        for pair in words.chunks(2) {
            let flag = problem_flag(pair[0]);
            if !is_flag(pair[0]) {
                let problem = PROBLEM_FLAGS.iter().map(|flag| flag.0);
                let known = problem.chain(RUN_FLAGS.iter().map(|flag| flag.0));
                return Err(unknown("flag", pair[0], known.map(|name| format!("--{name}"))));
            }
            let value = pair.get(1).filter(|value| problem_flag(value).is_none());
            let value = value.ok_or_else(|| CommandError::NoValue(pair[0].to_owned()))?;
            given.extend(flag.map(|flag| (flag, *value)));
        }
        Ok(Flags(given))
    }

    fn default(flag: &str) -> &'static str {
        PROBLEM_FLAGS.iter().find(|known| known.0 == flag).map_or("", |known| known.2)
    }

    fn text(&self, flag: &str) -> &'a str {
        self.0.iter().rfind(|given| given.0 == flag).map_or(Self::default(flag), |given| given.1)
    }

    fn wrong(&self, flag: &str, expected: &'static str) -> CommandError {
        CommandError::Value { flag: flag.into(), value: excerpt(self.text(flag)).into(), expected }
    }

    fn number(&self, flag: &str) -> Result<u32, CommandError> {
        self.text(flag).parse().map_err(|_| self.wrong(flag, "a whole number from 0 to 4294967295"))
    }

    fn size(&self, flag: &str) -> Result<u32, CommandError> {
        match self.number(flag)? {
            0 => Err(self.wrong(flag, "at least 1")),
            size => Ok(size),
        }
    }

    fn layout(&self, flag: &str, is_3d: bool) -> Result<&'a str, CommandError> {
        match self.text(flag) {
            "" => Ok(key::layout_name(Layout::ChannelsFirst, is_3d)),
            name if key::is_layout(name) => Ok(name),
            _ => Err(self.wrong(flag, "NCHW, NHWC, CHWN, NCDHW or NDHWC")),
        }
    }

    /// One dimension, and the size of its output.
    fn axis(&self, letter: char, is_transposed: bool) -> Result<(Axis, u32), CommandError> {
        let axis = Axis {
            input: self.size(&format!("in_{letter}"))?,
            filter: self.size(&format!("fil_{letter}"))?,
            pad: self.number(&format!("pad_{letter}"))?,
            stride: self.size(&format!("conv_stride_{letter}"))?,
            dilation: self.size(&format!("dilation_{letter}"))?,
        };
        let output = if is_transposed {
            let extra = self.number(&format!("trans_output_pad_{letter}"))?;
            let span = |count: u32, step: u32| i128::from(count - 1) * i128::from(step);
            let spread = span(axis.input, axis.stride) + span(axis.filter, axis.dilation) + 1;
            u32::try_from(spread + i128::from(extra) - 2 * i128::from(axis.pad)).ok()
        } else if self.text("pad_mode") == "same" {
            Some(axis.input.div_ceil(axis.stride))
        } else {
            axis.output()
        };
        Ok((axis, output.ok_or(ShapeError::FilterTooLarge)?))
    }

    fn suffix(&self, is_transposed: bool) -> String {
        let mut suffix = String::from(if is_transposed { FindKey::TRANSPOSED } else { "" });
        for (flag, mark) in MARKED_FLAGS {
            if self.text(flag) != Self::default(flag) {
                suffix.push_str(mark);
                let value = self.text(flag).chars().filter(char::is_ascii_alphanumeric).take(16);
                suffix.extend(value.map(|letter| letter.to_ascii_uppercase()));
            }
        }
        suffix
    }

    pub(super) fn keys(&self, data_type: &str) -> Result<Vec<String>, CommandError> {
        let choice = |flag, [no, yes]: [&str; 2], expected| match self.text(flag) {
            text if text == no || text == yes => Ok(text == yes),
            _ => Err(self.wrong(flag, expected)),
        };
        let is_3d = choice("spatial_dim", ["2", "3"], "2 or 3")?;
        let is_transposed = choice("mode", ["conv", "trans"], "conv or trans")?;
        let mask = match self.number("forw")? {
            0 => 7,
            mask @ 1..=7 => mask,
            _ => return Err(self.wrong("forw", "from 0 to 7")),
        };
        // A 2D command's depth flags are never read, and real lists set them to zero.
        let depth = if is_3d { self.axis('d', is_transposed)? } else { (Axis::UNIT, 1) };
        let axes = [depth, self.axis('h', is_transposed)?, self.axis('w', is_transposed)?];
        let layout = |flag| self.layout(flag, is_3d);
        let suffix = self.suffix(is_transposed);
        let forward = FindKey {
            is_3d,
            axes: axes.map(|(axis, _)| axis),
            output: axes.map(|(_, output)| output),
            in_channels: self.size("in_channels")?,
            out_channels: self.size("out_channels")?,
            batch: self.size("batchsize")?,
            bias: self.number("bias")?,
            groups: self.number("group_count")?.max(1),
            layouts: [layout("in_layout")?, layout("fil_layout")?, layout("out_layout")?],
            data_type,
            direction: Direction::Forward,
            suffix: &suffix,
        };
        if suffix.is_empty() {
            forward.check_shape()?;
        }
        let chosen = DIRECTIONS.into_iter().filter(|(_, bit)| mask & bit != 0);
        Ok(chosen.map(|(direction, _)| FindKey { direction, ..forward }.to_string()).collect())
    }
}
