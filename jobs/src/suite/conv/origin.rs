//! Marks each result with the list that its case came from, such as a model's.

use std::path::Path;

use crate::result::Measurement;
use crate::suite::{CaseEvent, Command, Exit, Launch, Next, Reader};

pub(super) fn mark(launch: Launch, list: &Path) -> Launch {
    let file = list.file_name().unwrap_or_default().to_string_lossy();
    let source = file.trim_end_matches(".bz2").trim_end_matches(".txt").to_owned();
    Launch { reader: Box::new(Marker { reader: launch.reader, source }), ..launch }
}

struct Marker {
    reader: Box<dyn Reader>,
    source: String,
}

impl Marker {
    fn mark(&self, events: &mut [CaseEvent]) {
        for event in events {
            if let CaseEvent::Ended { details, .. } = event {
                let source = Measurement::Text(self.source.clone());
                details.measurements.insert("source".to_owned(), source);
            }
        }
    }
}

impl Reader for Marker {
    fn prepare(&mut self, command: &mut Command) {
        self.reader.prepare(command);
    }

    fn started(&mut self, events: &mut Vec<CaseEvent>) {
        self.reader.started(events);
    }

    fn line(&mut self, line: &str, events: &mut Vec<CaseEvent>) {
        let earlier = events.len();
        self.reader.line(line, events);
        self.mark(&mut events[earlier..]);
    }

    fn exited(&mut self, exit: Exit, events: &mut Vec<CaseEvent>) -> Next {
        let earlier = events.len();
        let next = self.reader.exited(exit, events);
        self.mark(&mut events[earlier..]);
        next
    }
}
