//! The properties by which ctest judges an entry.

use regex::{Regex, RegexBuilder};

use super::script::Entry;
use crate::result::{Details, Outcome};
use crate::suite::Exit;
use crate::text::one_line;

/// Output is searched a stretch at a time, so a match may be at most `OVERLAP_BYTES` long.
const STRETCH_BYTES: usize = 16 << 20;
const OVERLAP_BYTES: usize = 1 << 20;

#[derive(Clone, Default)]
pub struct Rules {
    pass: Vec<Regex>,
    fail: Vec<Regex>,
    skip: Vec<Regex>,
    skip_exit: Option<Exit>,
    will_fail: bool,
}

/// Some of an entry's output, and the first match of each kind of expression in it.
#[derive(Default)]
pub struct Output {
    text: String,
    pass: Option<String>,
    fail: Option<String>,
    skip: Option<String>,
}

impl Rules {
    pub fn of(entry: &Entry) -> Result<Rules, String> {
        let expressions = |property| {
            let compile = |text| {
                let regex = RegexBuilder::new(&translate(text)).dot_matches_new_line(true).build();
                regex.map_err(|_| format!("gfxfarm cannot read the {property} `{text}`"))
            };
            entry.list(property).map(compile).collect::<Result<Vec<_>, _>>()
        };
        Ok(Rules {
            pass: expressions("PASS_REGULAR_EXPRESSION")?,
            fail: expressions("FAIL_REGULAR_EXPRESSION")?,
            skip: expressions("SKIP_REGULAR_EXPRESSION")?,
            skip_exit: entry
                .last("SKIP_RETURN_CODE")
                .and_then(|it| it.parse().ok())
                .map(Exit::Code),
            will_fail: entry.is_on("WILL_FAIL"),
        })
    }

    /// Whether they mean something only for the entry as a whole.
    pub fn need_whole_entry(&self) -> bool {
        self.will_fail || !self.pass.is_empty()
    }

    pub fn is_skip(&self, exit: Exit) -> bool {
        self.skip_exit == Some(exit)
    }

    pub fn see(&self, output: &mut Output, line: &str) {
        if self.pass.len() + self.fail.len() + self.skip.len() > 0 {
            output.text.extend([line, "\n"]);
        }
        if output.text.len() > STRETCH_BYTES {
            self.search(output);
            output.text.drain(..output.text.ceil_char_boundary(output.text.len() - OVERLAP_BYTES));
        }
    }

    /// The result that a skip code, or a skip or fail expression, forces.
    pub fn forced(&self, output: &mut Output, exit: Option<Exit>) -> Option<(Outcome, Details)> {
        self.search(output);
        let (outcome, why) = match (exit.filter(|&it| self.is_skip(it)), &output.skip, &output.fail)
        {
            (Some(exit), ..) => (Outcome::Skipped, format!("{exit}, its SKIP_RETURN_CODE")),
            (_, Some(text), _) => {
                (Outcome::Skipped, format!("SKIP_REGULAR_EXPRESSION matches `{text}`"))
            }
            (.., Some(text)) => {
                (Outcome::Failed, format!("FAIL_REGULAR_EXPRESSION matches `{text}`"))
            }
            _ => return None,
        };
        Some((outcome, Details::because(why)))
    }

    /// The result of a whole entry that did not crash. `ending` describes its exit.
    pub fn judge(&self, output: &mut Output, exit: Exit, ending: String) -> (Outcome, Details) {
        let failure = match self.forced(output, Some(exit)) {
            Some(skip @ (Outcome::Skipped, _)) => return skip,
            Some((_, details)) => Some(details),
            None if self.pass.is_empty() => {
                (exit != Exit::SUCCESS).then(|| Details::because(ending))
            }
            None if output.pass.is_some() => None,
            None => {
                Some(Details::because(format!("no PASS_REGULAR_EXPRESSION matches; it {ending}")))
            }
        };
        match (failure, self.will_fail) {
            (None, false) | (Some(_), true) => (Outcome::Passed, Details::default()),
            (Some(details), false) => (Outcome::Failed, details),
            (None, true) => (Outcome::Failed, Details::because("it passed, but has WILL_FAIL")),
        }
    }

    fn search(&self, Output { text, pass, fail, skip }: &mut Output) {
        for (expressions, found) in [(&self.pass, pass), (&self.fail, fail), (&self.skip, skip)] {
            let first = || expressions.iter().find_map(|it| it.find(text));
            *found = found.take().or_else(|| first().map(|it| one_line(it.as_str(), 200)));
        }
    }
}

/// CMake's expressions have no braces, and no escapes but for the next character as it is.
fn translate(expression: &str) -> String {
    let literal = |letter: char| regex::escape(&letter.to_string());
    let (mut translated, mut letters) = (String::new(), expression.chars().peekable());
    while let Some(letter) = letters.next() {
        match letter {
            '\\' => translated += &letters.next().map_or("\\".into(), literal),
            '{' | '}' => translated += &literal(letter),
            '[' => {
                translated.push('[');
                translated.extend(letters.next_if_eq(&'^'));
                translated.extend(letters.next_if(|first| "]-".contains(*first)).map(literal));
                while let Some(member) = letters.next_if(|&member| member != ']') {
                    translated += &if member == '-' { "-".into() } else { literal(member) };
                }
            }
            _ => translated.push(letter),
        }
    }
    translated
}
