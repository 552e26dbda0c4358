//! `require: spirv`: makes HIP load SPIR-V, and passes only what HIP's log shows to have done so.
//!
//! The variable that forces SPIR-V is read only for offload bundles. Code in a kpack archive, or
//! compiled at run time, is loaded as usual and in silence.

use super::{CaseEvent, Command, Context, Exit, Launch, Next, Reader, Requirement};
use crate::boolean::Boolean;
use crate::result::{Details, Outcome};

pub(crate) const FORCE: &str = "HIP_FORCE_SPIRV_CODEOBJECT";
const PROOF: &str = "Using spirv code object for device";
/// HIP logs the proof at its info level whatever the mask, and an empty mask hides each API call.
const VARIABLES: [(&str, &str); 3] = [(FORCE, "1"), ("AMD_LOG_LEVEL", "3"), ("AMD_LOG_MASK", "0")];

pub(crate) fn is_forced_by(value: Option<impl AsRef<str>>) -> bool {
    value.is_some_and(|value| {
        let value = value.as_ref();
        Boolean::parse(value).unwrap_or(!matches!(value, "" | "0"))
    })
}

/// Leaves the launch as it is unless the suite requires SPIR-V.
pub fn enforce(mut launch: Launch, context: &Context) -> Launch {
    if !context.require.contains(&Requirement::Spirv) {
        return launch;
    }
    for command in &mut launch.commands {
        command.env.extend(VARIABLES.map(|(name, value)| (name.into(), Some(value.into()))));
    }
    Launch { reader: Box::new(ProofReader { reader: launch.reader, has_proof: false }), ..launch }
}

struct ProofReader {
    reader: Box<dyn Reader>,
    /// For the last process that was a program under test.
    has_proof: bool,
}

impl ProofReader {
    fn fail_unproven(&self, events: &mut [CaseEvent]) {
        for event in events.iter_mut().filter(|_| !self.has_proof) {
            if let CaseEvent::Ended { outcome: outcome @ Outcome::Passed, details, .. } = event {
                let why = format!("SPIR-V is required, but HIP's log has no `{PROOF}`");
                (*outcome, *details) = (Outcome::Failed, Details::because(why));
            }
        }
    }
}

impl Reader for ProofReader {
    fn obstacle(&self) -> Option<String> {
        self.reader.obstacle()
    }

    fn prepare(&mut self, command: &mut Command) {
        // gfxfarm's own check of a result comes after the process that computed it.
        self.has_proof &= command.is_internal();
        self.reader.prepare(command);
    }

    fn started(&mut self, events: &mut Vec<CaseEvent>) {
        self.reader.started(events);
    }

    fn line(&mut self, line: &str, events: &mut Vec<CaseEvent>) {
        self.has_proof |= line.contains(PROOF);
        let earlier = events.len();
        self.reader.line(line, events);
        self.fail_unproven(&mut events[earlier..]);
    }

    fn exited(&mut self, exit: Exit, events: &mut Vec<CaseEvent>) -> Next {
        let earlier = events.len();
        let next = self.reader.exited(exit, events);
        self.fail_unproven(&mut events[earlier..]);
        next
    }
}
