//! For an agent that has pinned a key: checks that a lease asks only for what the publisher signed.
//!
//! The job and the build are signed. The rest of a lease is not, so it may only choose among the
//! things that the job allows.

use gfxfarm_jobs::device::DeviceInfo;
use gfxfarm_jobs::job::{Job, JobSource};
use gfxfarm_jobs::result::CaseIndex;
use gfxfarm_jobs::signing::{PublicKey, SigningError, Subject};
use gfxfarm_jobs::suite::{Context, Kind, Listing};
use gfxfarm_jobs::text::printable;
use gfxfarm_jobs::wire::{BuildManifest, Lease};
use tracing::warn;

use super::stop::GiveBackReason;

pub struct LeaseVerifier {
    publisher: PublicKey,
    labels: Vec<String>,
}

impl LeaseVerifier {
    pub fn new(publisher: PublicKey, labels: Vec<String>) -> LeaseVerifier {
        LeaseVerifier { publisher, labels }
    }

    /// Call this before fetching anything that the lease names.
    pub fn check_signatures(&self, lease: &Lease) -> Result<(), GiveBackReason> {
        let job = (Subject::Job(lease.job), &lease.job_signature);
        let build = lease.build.iter().map(|tree| (Subject::Build(tree), &lease.build_signature));
        [job].into_iter().chain(build).try_for_each(|(subject, signature)| {
            self.publisher.verify(subject, signature.as_ref()).map_err(refusal)
        })
    }

    /// One that the publisher has not signed is passed over, and the archives are used.
    pub fn signed_manifest<'a>(
        &self,
        lease: &'a Lease,
    ) -> Result<Option<&'a BuildManifest>, GiveBackReason> {
        let Some((listed, tree)) = lease.manifest.as_ref().zip(lease.build.as_ref()) else {
            return Ok(None);
        };
        match self
            .publisher
            .verify(Subject::Manifest(listed.manifest.digest, tree), listed.signature.as_ref())
        {
            Ok(()) => Ok(Some(listed)),
            Err(SigningError::Unsigned(_) | SigningError::OtherSigner { .. }) => Ok(None),
            Err(why) => Err(refusal(why)),
        }
    }

    pub fn check_choice(
        &self,
        source: &JobSource,
        lease: &Lease,
        device: &DeviceInfo,
    ) -> Result<(), GiveBackReason> {
        let outdated =
            |why| refusal(format_args!("it cannot read the job; is it out of date? {why}"));
        let is_offered =
            Job::parse(source).map_err(outdated)?.offers(&lease.choice, device, &self.labels);
        let suite = lease.choice.suite.escape_debug();
        let why =
            format_args!("the job does not run the suite {suite:.64} that way on this device");
        if is_offered { Ok(()) } else { Err(refusal(why)) }
    }

    /// Another machine made the listing, and the controller could have changed it.
    pub fn check_cases(
        &self,
        kind: &dyn Kind,
        context: &Context,
        listing: &Listing,
        cases: &[CaseIndex],
    ) -> Result<(), GiveBackReason> {
        let names = Vec::from_iter(cases.iter().map(|&case| &*listing.names[case as usize]));
        let first_unknown_case = kind.first_unknown_case(context, &names).map_err(refusal)?;
        match first_unknown_case {
            Some(name) => Err(refusal(format_args!("the job has no case {name:.200}"))),
            None => Ok(()),
        }
    }
}

fn refusal(why: impl ToString) -> GiveBackReason {
    let why = printable(&why.to_string());
    warn!("refusing a lease: {why}");
    GiveBackReason::Other(format!("the agent refuses the work: {why}"))
}
