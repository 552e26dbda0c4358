//! Signatures that span lines, such as a kernel report whose subject comes after its heading.

use std::ops::Range;

use super::Fault;

/// What a reader of one log remembers of the lines so far, for one set of signatures.
#[derive(Clone, Debug, Default)]
pub struct Context {
    pub(super) builtin: Vec<Progress>,
    pub(super) site: Vec<Progress>,
}

/// Patterns are named by their places in the table's set.
#[derive(Clone, Debug)]
pub(super) struct Sequence {
    pub label: Fault,
    pub steps: Range<usize>,
    pub until: Option<usize>,
    pub within: u16,
}

#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Progress {
    steps_seen: usize,
    lines_left: u16,
}

impl Sequence {
    /// Takes the next line, and gives the label if that completes the sequence.
    pub fn advance(&self, at: &mut Progress, matched: impl Fn(usize) -> bool) -> Option<Fault> {
        if matched(self.steps.start) {
            *at = Progress { steps_seen: 0, lines_left: self.within };
        } else if at.lines_left == 0 || self.until.is_some_and(&matched) {
            *at = Progress::default();
            return None;
        } else {
            at.lines_left -= 1;
        }
        // One line may take several steps, as where a log tool has joined a report's lines.
        at.steps_seen +=
            self.steps.clone().skip(at.steps_seen).take_while(|&it| matched(it)).count();
        (at.steps_seen == self.steps.len()).then(|| {
            *at = Progress::default();
            self.label
        })
    }
}
