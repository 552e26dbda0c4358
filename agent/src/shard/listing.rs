//! Lists a suite's cases, by asking its programs where the suite cannot tell by itself.

use std::collections::HashSet;
use std::fs::File;
use std::io::{self, BufReader, Read, Seek, SeekFrom};
use std::path::Path;
use std::time::Instant;

use gfxfarm_jobs::selection::MAX_CASES;
use gfxfarm_jobs::suite::{
    CaseEvent, Context, Exit, Kind, Launch, Lister, Listing, Next, Query, Reader,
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
    let listing = match kind.list(context).map_err(ShardStop::suite_failed)? {
        Lister::Known(listing) => listing,
        Lister::Ask(queries) => {
            let mut all = Listing::default();
            for query in queries {
                let listing = ask(setup, recorder, query, &context.scratch.join("listing.txt"))?;
                all.names.extend(listing.names);
                all.skipped.extend(listing.skipped);
            }
            all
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

fn ask(
    setup: &ShardSetup<'_>,
    recorder: &mut ShardRecorder,
    query: Query,
    file: &Path,
) -> Result<Listing, ShardStop> {
    let reader = Box::new(MustSucceed::default());
    let launch = Launch { cases: Vec::new(), commands: vec![query.command], reader };
    let began = Instant::now();
    let ran = run_launch(
        setup,
        recorder,
        launch,
        &mut LeasedCases::new(Vec::new(), Vec::new(), 1),
        Some(file),
    );
    if ran.is_ok() {
        recorder.note_listing_time(began.elapsed());
    }
    // The agent must not follow a link that the program has left in the file's place.
    if file.symlink_metadata().is_ok_and(|metadata| !metadata.is_file()) {
        return Err(ShardStop::suite_failed("the program replaced the file that held its listing"));
    }
    let mut parsed = ran.and_then(|()| {
        let text =
            File::open(file).map_err(|error| GiveBackReason::io("read the listing", &error))?;
        (query.parse)(&mut BufReader::new(text)).map_err(ShardStop::suite_failed)
    });
    if let Err(ShardStop::Failure(failure)) = &mut parsed {
        let output = tail(file).unwrap_or_default() + &failure.take_output();
        failure.label_on(setup.device, output);
    }
    parsed
}

fn tail(path: &Path) -> io::Result<String> {
    let (mut file, mut bytes) = (File::open(path)?, Vec::new());
    file.seek(SeekFrom::Start(file.metadata()?.len().saturating_sub(EVIDENCE_BYTES)))?;
    file.take(EVIDENCE_BYTES).read_to_end(&mut bytes)?;
    Ok(String::from_utf8_lossy(&bytes).into_owned())
}

#[derive(Default)]
struct MustSucceed {
    last_line: String,
}

impl Reader for MustSucceed {
    fn line(&mut self, line: &str, _: &mut Vec<CaseEvent>) {
        if !line.trim().is_empty() {
            self.last_line = format!(": {}", quote(line));
        }
    }

    fn exited(&mut self, exit: Exit, events: &mut Vec<CaseEvent>) -> Next {
        if exit != Exit::SUCCESS {
            let why = format!("asked for its cases, the program {exit}{}", self.last_line);
            events.push(CaseEvent::SuiteFailed(why));
        }
        Next::Done
    }
}
