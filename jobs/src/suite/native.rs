//! How gfxfarm's own child processes report: one [`CaseEvent`] a line, as marked JSON.

use std::io::{self, Write};

use super::{CaseEvent, Command, Context, Exit, Next, Reader};

const MARK: &str = "gfxfarm-event ";

/// The command `gfxfarm internal TASK ARGS...`.
pub fn command(context: &Context, task: &str, args: impl IntoIterator<Item = String>) -> Command {
    let args = ["internal".to_owned(), task.to_owned()].into_iter().chain(args).collect();
    Command { program: context.helper.clone(), args, ..Command::default() }
}

/// Writes an event, which must fit the supervisor's line limit of 1 MiB.
pub fn emit(out: &mut dyn Write, event: &CaseEvent) -> io::Result<()> {
    let line = format!("{MARK}{}\n", serde_json::to_string(event)?);
    out.write_all(line.as_bytes())?;
    out.flush()
}

/// Reads what [`emit`] wrote. The child exits 0 however its cases went.
pub struct NativeReader;

impl Reader for NativeReader {
    fn line(&mut self, line: &str, events: &mut Vec<CaseEvent>) {
        if let Some((_, json)) = line.split_once(MARK) {
            events.push(serde_json::from_str(json).unwrap_or_else(|error| {
                CaseEvent::SuiteFailed(format!("printed an unreadable result: {error}"))
            }));
        }
    }

    fn exited(&mut self, exit: Exit, events: &mut Vec<CaseEvent>) -> Next {
        if exit != Exit::SUCCESS {
            events.push(CaseEvent::SuiteFailed(format!("the program {exit}")));
        }
        Next::Done
    }
}
