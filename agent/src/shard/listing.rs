//! Lists a suite's cases, by asking its programs where the suite cannot tell by itself.

use std::collections::HashSet;
use std::fs::File;
use std::io::{self, BufReader, Read, Seek, SeekFrom};
use std::path::Path;
use std::sync::mpsc;
use std::time::Instant;

use gfxfarm_jobs::selection::MAX_CASES;
use gfxfarm_jobs::suite::{
    Answer, Asker, CaseEvent, Command, Context, Exit, Kind, Launch, ListError, Listing, Next,
    Reader, SuiteError,
};

use super::launch::run_launch;
use super::leased_cases::LeasedCases;
use super::recorder::ShardRecorder;
use super::setup::ShardSetup;
use super::stop::{GiveBackReason, ShardStop};
use crate::text::quote;

const EVIDENCE_BYTES: u64 = 8 << 10;

pub fn list_cases(
    setup: &ShardSetup<'_>,
    recorder: &mut ShardRecorder,
    kind: &dyn Kind,
    context: &Context,
) -> Result<Listing, ShardStop> {
    let lister = kind.list(context).map_err(ShardStop::suite_failed)?;
    let file = context.scratch.join("listing.txt");
    let mut asker = ShardAsker { setup, recorder, file: &file, failure: None, stop: None };
    let listing = match (lister.run(&mut asker), asker.stop) {
        (Ok(listing), None) => listing,
        (_, Some(stop)) => return Err(with_evidence(stop, setup, &file)),
        // Another machine may have what this one lacks.
        (Err(ListError::Unsupported(why)), _) => return Err(GiveBackReason::Other(why).into()),
        (Err(ListError::Failed(why)), _) => {
            let stop = asker.failure.unwrap_or_else(|| ShardStop::suite_failed(why));
            return Err(with_evidence(stop, setup, &file));
        }
    };
    if listing.names.len() + listing.skipped.len() > MAX_CASES as usize {
        return Err(ShardStop::suite_failed(format!(
            "the suite lists more than {MAX_CASES} cases"
        )));
    }
    let mut seen = HashSet::with_capacity(listing.names.len());
    for name in &listing.names {
        let is_new = seen.insert(name.as_str());
        if !is_new {
            return Err(ShardStop::suite_failed(format!("the suite lists {} twice", quote(name))));
        }
    }
    Ok(listing)
}

struct ShardAsker<'a> {
    setup: &'a ShardSetup<'a>,
    recorder: &'a mut ShardRecorder,
    file: &'a Path,
    /// How the last command failed, for the report if the kind cannot do without it.
    failure: Option<ShardStop>,
    /// Why no more may be run, whatever the kind makes of it.
    stop: Option<ShardStop>,
}

impl Asker for ShardAsker<'_> {
    fn ask(&mut self, command: Command) -> Result<Answer, ListError> {
        if let Some(why) = self.setup.missing_program(std::slice::from_ref(&command)) {
            return Err(ListError::Unsupported(why));
        }
        match self.stop.take().map_or_else(|| self.run(command), Err) {
            Ok(answer) => Ok(answer?),
            Err(stop) => {
                self.stop = Some(stop);
                Err(ListError::Unsupported("the listing was stopped".into()))
            }
        }
    }
}

impl ShardAsker<'_> {
    /// The inner error is that of a program that could not start.
    fn run(&mut self, command: Command) -> Result<Result<Answer, SuiteError>, ShardStop> {
        let (ended, ending) = mpsc::channel();
        let reader = Box::new(MustSucceed { last_line: None, ended });
        let launch = Launch { cases: Vec::new(), commands: vec![command], reader };
        let (began, mut no_cases) = (Instant::now(), LeasedCases::new(Vec::new(), Vec::new(), 1));
        let ran = run_launch(self.setup, self.recorder, launch, &mut no_cases, Some(self.file));
        // The agent must not follow a link that the program has left in the file's place.
        if self.file.symlink_metadata().is_ok_and(|metadata| !metadata.is_file()) {
            return Err(ShardStop::suite_failed(
                "the program replaced the file that held its listing",
            ));
        }
        self.failure = match ran {
            Ok(()) => None,
            Err(ShardStop::Failure(it)) if !it.needs_device_check() => Some(ShardStop::Failure(it)),
            Err(stop) => return Err(stop),
        };
        let Ok((exit, complaint)) = ending.try_recv() else {
            return Ok(Err(SuiteError("the program did not start".into())));
        };
        self.recorder.note_listing_time(began.elapsed());
        let text =
            File::open(self.file).map_err(|it| GiveBackReason::io("read the listing", &it))?;
        Ok(Ok(Answer { exit, complaint, stdout: Box::new(BufReader::new(text)) }))
    }
}

fn with_evidence(mut stop: ShardStop, setup: &ShardSetup<'_>, listing: &Path) -> ShardStop {
    if let ShardStop::Failure(failure) = &mut stop {
        let is_plain = listing.symlink_metadata().is_ok_and(|metadata| metadata.is_file());
        let printed = is_plain.then(|| tail(listing).ok()).flatten().unwrap_or_default();
        let output = printed + &failure.take_output();
        failure.label_on(setup.device, output);
    }
    stop
}

fn tail(path: &Path) -> io::Result<String> {
    let (mut file, mut bytes) = (File::open(path)?, Vec::new());
    file.seek(SeekFrom::Start(file.metadata()?.len().saturating_sub(EVIDENCE_BYTES)))?;
    file.take(EVIDENCE_BYTES).read_to_end(&mut bytes)?;
    Ok(String::from_utf8_lossy(&bytes).into_owned())
}

struct MustSucceed {
    last_line: Option<String>,
    ended: mpsc::Sender<(Exit, Option<String>)>,
}

impl Reader for MustSucceed {
    fn line(&mut self, line: &str, _: &mut Vec<CaseEvent>) {
        if !line.trim().is_empty() {
            self.last_line = Some(quote(line));
        }
    }

    fn exited(&mut self, exit: Exit, events: &mut Vec<CaseEvent>) -> Next {
        let answer =
            Answer { exit, complaint: self.last_line.clone(), stdout: Box::new(io::empty()) };
        events.extend(answer.success().err().map(|why| CaseEvent::SuiteFailed(why.0)));
        let _ = self.ended.send((exit, self.last_line.take()));
        Next::Done
    }
}
