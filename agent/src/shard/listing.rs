//! Lists a suite's cases, by asking its programs where the suite cannot tell by itself.

use std::collections::HashSet;
use std::fs::File;
use std::io::{self, BufReader, Read, Seek, SeekFrom};
use std::path::Path;
use std::time::Instant;

use gfxfarm_jobs::blob::{self, Digest};
use gfxfarm_jobs::selection::MAX_CASES;
use gfxfarm_jobs::suite::{
    CaseEvent, Context, Exit, Kind, Launch, Lister, Listing, Next, Query, Reader,
};

use super::supervisor::Roster;
use super::{Halt, Setback, Shard};
use crate::process::quote;

const EVIDENCE_BYTES: u64 = 8 << 10;

impl Shard<'_> {
    pub(super) fn list(&mut self, kind: &dyn Kind, context: &Context) -> Result<Listing, Halt> {
        let listing = match kind.list(context).map_err(Halt::suite)? {
            Lister::Known(listing) => listing,
            Lister::Ask(queries) => {
                let mut all = Listing::default();
                for query in queries {
                    let listing = self.ask(query, &context.scratch.join("listing.txt"))?;
                    all.names.extend(listing.names);
                    all.skipped.extend(listing.skipped);
                }
                all
            }
        };
        if listing.names.len() + listing.skipped.len() > MAX_CASES as usize {
            return Err(Halt::suite(format!("the suite lists more than {MAX_CASES} cases")));
        }
        let mut seen = HashSet::with_capacity(listing.names.len());
        if let Some(name) = listing.names.iter().find(|name| !seen.insert(name.as_str())) {
            return Err(Halt::suite(format!("the suite lists {} twice", quote(name))));
        }
        Ok(listing)
    }

    pub(super) fn attach_listing(&mut self, listing: &Listing) -> Result<Digest, Setback> {
        let kept = blob::pack(listing).and_then(|packed| self.journal.attach_bytes(&packed));
        kept.map_err(|error| Setback::io("keep the listing", &error))
    }

    fn ask(&mut self, query: Query, file: &Path) -> Result<Listing, Halt> {
        let reader = Box::new(MustSucceed::default());
        let launch = Launch { cases: Vec::new(), commands: vec![query.command], reader };
        let began = Instant::now();
        let ran = self.launch(launch, &mut Roster::new(Vec::new(), Vec::new(), 1), Some(file));
        // Listing is all start-up, so the first shards can be cut knowing what a start costs.
        self.startup = self.startup.max(ran.is_ok().then(|| began.elapsed()));
        // The agent must not follow a link that the program has left in the file's place.
        if file.symlink_metadata().is_ok_and(|metadata| !metadata.is_file()) {
            return Err(Halt::suite("the program replaced the file that held its listing"));
        }
        let parsed = ran.and_then(|()| {
            let text = File::open(file).map_err(|error| Setback::io("read the listing", &error))?;
            (query.parse)(&mut BufReader::new(text)).map_err(Halt::suite)
        });
        parsed.map_err(|mut halt| {
            if let Halt::Incident(incident) = &mut halt {
                let output = tail(file).unwrap_or_default() + &incident.output;
                self.examine(incident, output);
            }
            halt
        })
    }
}

fn tail(path: &Path) -> io::Result<String> {
    let (mut file, mut bytes) = (File::open(path)?, Vec::new());
    file.seek(SeekFrom::Start(file.metadata()?.len().saturating_sub(EVIDENCE_BYTES)))?;
    file.take(EVIDENCE_BYTES).read_to_end(&mut bytes)?;
    Ok(String::from_utf8_lossy(&bytes).into_owned())
}

#[derive(Default)]
struct MustSucceed {
    last_words: String,
}

impl Reader for MustSucceed {
    fn line(&mut self, line: &str, _: &mut Vec<CaseEvent>) {
        if !line.trim().is_empty() {
            self.last_words = format!(": {}", quote(line));
        }
    }

    fn exited(&mut self, exit: Exit, events: &mut Vec<CaseEvent>) -> Next {
        if exit != Exit::SUCCESS {
            let why = format!("asked for its cases, the program {exit}{}", self.last_words);
            events.push(CaseEvent::SuiteFailed(why));
        }
        Next::Done
    }
}
