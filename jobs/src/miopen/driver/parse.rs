//! Finds MIOpenDriver commands in a list or a log. Text that may be a damaged command is refused,
//! since passing it over would lose or change cases unnoticed.

use std::sync::LazyLock;

use regex::Regex;

use super::flags::{CommandError, Flags, is_flag, problem_flag, unknown};
use super::pasted;
use crate::miopen::excerpt;

const MAX_COMMAND_BYTES: usize = 64 << 10;

/// Each sub-command, and the data type in its find keys.
const SUBCOMMANDS: [(&str, &str); 6] = [
    ("conv", "FP32"),
    ("convfp16", "FP16"),
    ("convbfp16", "BF16"),
    ("convint8", "INT8"),
    ("convfp8", "FP8"),
    ("convbfp8", "BF8"),
];

#[derive(Debug, PartialEq, Eq)]
pub(crate) enum DriverCommand {
    Convolution {
        /// The find key of each direction that the command runs.
        keys: Vec<String>,
        /// MIOpen logged it while looking for a solver, and logs it again when it runs.
        is_search: bool,
    },
    /// The words of a command for something else, such as `bnorm`.
    Other(String),
}

/// A command or what is wrong with it, and the line where it began.
pub(crate) type Found = (u64, Result<DriverCommand, CommandError>);

/// Takes the lines of a file in order, each after [`pasted::repair`].
#[derive(Default)]
pub(crate) struct CommandReader {
    unfinished: Option<(u64, String)>,
    follows_convolution: bool,
}

impl CommandReader {
    pub(crate) fn line(&mut self, number: u64, text: &str) -> Option<Found> {
        let (number, command) = self.unfinished.get_or_insert((number, String::new()));
        let continued = pasted::continued(text);
        command.extend([continued.unwrap_or(text), " "]);
        match continued {
            None => self.finish(),
            Some(_) if command.len() > MAX_COMMAND_BYTES => {
                Some((*number, Err(CommandError::TooLong)))
            }
            Some(_) => None,
        }
    }

    /// Ends a command that is still being continued.
    pub(crate) fn finish(&mut self) -> Option<Found> {
        let (number, text) = self.unfinished.take()?;
        let found = parse(&text, self.follows_convolution).transpose();
        self.follows_convolution = matches!(found, Some(Ok(DriverCommand::Convolution { .. })));
        Some((number, found?))
    }
}

/// `None` means that the text is some other part of a log.
fn parse(text: &str, follows_convolution: bool) -> Result<Option<DriverCommand>, CommandError> {
    static DRIVER_WITH_SIZES: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"(?i)MIOpenDriver.*?conv(?:b?fp\d+|int8)?(?:[^a-z_.]\D*\d.*){2}")
            .expect("it is valid")
    });
    let words = pasted::words(text);
    let starts = Vec::from_iter((0..words.len()).filter(|&at| begins_convolution(&words, at)));
    let program = words.iter().rposition(|word| is_program(word));
    let start = match starts[..] {
        [] => program.map_or(0, |position| position + 1),
        [start] => start,
        _ => return Err(CommandError::Several),
    };
    let command = without_shell_syntax(&words[start..], !starts.is_empty())?;
    let (&subcommand, flags) = command.split_first().unwrap_or((&"", &[]));
    let has_flags = flags.first().is_some_and(|word| word.starts_with('-'));
    let has_sizes = || DRIVER_WITH_SIZES.is_match(text);

    match SUBCOMMANDS.iter().find(|(name, _)| *name == subcommand) {
        Some((_, data_type))
            if has_flags || flags.is_empty() || count_settings(flags) >= 3 || has_sizes() =>
        {
            let keys = Flags::parse(flags)?.keys(data_type)?;
            Ok(Some(DriverCommand::Convolution { keys, is_search: text.contains("[LogCmdFind") }))
        }
        None if has_flags && resembles_subcommand(subcommand) => {
            Err(unknown("sub-command", subcommand, SUBCOMMANDS.map(|(name, _)| name.to_owned())))
        }
        None if has_flags && program.is_some() => {
            Ok(Some(DriverCommand::Other(excerpt(&command.join(" ")).to_owned())))
        }
        _ if follows_convolution && program.is_none() && is_tail(&words) => {
            Err(CommandError::Wrapped(excerpt(&words.join(" ")).to_owned()))
        }
        _ if count_settings(&command) >= if program.is_some() { 1 } else { 3 } => {
            Err(CommandError::NoSubcommand)
        }
        _ if has_sizes() => Err(CommandError::Unreadable(excerpt(text.trim()).to_owned())),
        _ => Ok(None),
    }
}

/// Older drivers put a colon after their name when they echo a command.
fn is_program(word: &str) -> bool {
    let word = word.trim_end_matches(':').to_ascii_lowercase();
    word.trim_end_matches(".exe").ends_with("miopendriver")
}

fn begins_convolution(words: &[&str], at: usize) -> bool {
    let is_mode = at > 0 && problem_flag(words[at - 1]) == Some("mode");
    SUBCOMMANDS.iter().any(|(name, _)| *name == words[at])
        && words.get(at + 1).is_some_and(|next| is_flag(next))
        && !is_mode
}

/// The words that a shell would give the program: none of a redirection, and none after its end.
fn without_shell_syntax<'a>(
    words: &[&'a str],
    is_convolution: bool,
) -> Result<Vec<&'a str>, CommandError> {
    let mut kept = Vec::new();
    let mut words = words.iter().copied().peekable();
    while let Some(word) = words.next() {
        let is_redirection = word.trim_start_matches(['1', '2', '&']).starts_with(['>', '<']);
        if !is_redirection && !word.starts_with(['#', '|', '&', ';']) {
            kept.push(word);
            continue;
        }
        let lacks_operand = word.ends_with(['>', '<', '|', '&', ';']);
        if let Some(flag) = words.peek().filter(|it| is_convolution && lacks_operand && is_flag(it))
        {
            let (flag, operator) = ((*flag).to_owned(), excerpt(word).to_owned());
            return Err(CommandError::AfterOperator { flag, operator });
        } else if !is_redirection {
            break;
        } else if lacks_operand {
            words.next();
        }
    }
    Ok(kept)
}

/// Whether the words could be the rest of a command that was wrapped, even within a word.
fn is_tail(words: &[&str]) -> bool {
    let is_number = |word: &str| word.parse::<u32>().is_ok();
    match *words {
        [] => false,
        [only] => is_flag(only) || is_number(only),
        [first, second, ..] => {
            // A log's time or a list's bullet may come first, but not another program's name.
            let rest = words.iter().position(|it| {
                is_flag(it) || it.starts_with(|first: char| first.is_alphabetic() || first == '$')
            });
            let opening = rest.and_then(|at| words.get(at..at + 2)).unwrap_or_default();
            is_flag(first) || (is_number(first) && is_flag(second)) || count_settings(opening) > 0
        }
    }
}

fn resembles_subcommand(word: &str) -> bool {
    let word = excerpt(word).to_lowercase();
    word.starts_with("conv")
        || SUBCOMMANDS.iter().any(|(name, _)| strsim::osa_distance(name, &word) <= 1)
}

/// How many flags that describe a convolution are given a number.
fn count_settings(words: &[&str]) -> usize {
    let is_set = |pair: &&[&str]| problem_flag(pair[0]).is_some() && pair[1].parse::<u32>().is_ok();
    words.windows(2).filter(is_set).count()
}
