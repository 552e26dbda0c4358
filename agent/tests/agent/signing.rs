//! An agent with a pinned key, and a controller that alters what the publisher signed.

use gfxfarm_jobs::blob::{self, Digest};
use gfxfarm_jobs::id::LeaseId;
use gfxfarm_jobs::job::JobSource;
use gfxfarm_jobs::result::Outcome::Passed;
use gfxfarm_jobs::signing::{SecretKey, Subject};
use gfxfarm_jobs::suite::Listing;
use gfxfarm_jobs::wire::{Choice, Condition, End, Lease, Order, Work};

use crate::farm::{Farm, Reported};

const JOB: &str = r#"
name: signed
vars: {word: honest}
targets: [{}, {arch: gfx1201, vars: {word: elsewhere}}]
suites:
  - name: shell
    kind: command
    cases: {only: [sh, "${build}/test", "${word}"]}
    variants: {dry: {args: [--dry-run]}}
  - {name: conv, kind: conv, runner: builtin, cases: cases.txt}
  - {name: gtest, kind: gtest, program: "${build}/test", filter: "Smoke.*-*Hang*"}
"#;
const TEST: &[u8] = b"#!/bin/sh\necho \"$@\" >> $SITE/ran";
const CONV: &[u8] = b"MIOpenDriver conv -n 1 -c 1 -H 4 -W 4 -k 1 -y 1 -x 1 -F 1";

struct Signed {
    farm: Farm,
    source: JobSource,
    lease: Lease,
}

impl Signed {
    fn new(flags: &[&str]) -> Signed {
        let key = SecretKey::generate().unwrap();
        let farm = Farm::new(&[&["--publisher", &key.public().to_string()], flags].concat());
        let files = Some(farm.tree(&[("cases.txt", CONV)]));
        let source = JobSource { text: JOB.into(), files, ..JobSource::default() };
        let (job, build) = (store(&farm, &source), farm.tree(&[("test", TEST)]));
        let lease = Lease {
            repeats: 1,
            start_seconds: None,
            known_listing: None,
            id: LeaseId { run: "run".parse().unwrap(), number: 0 },
            job,
            job_signature: key.sign(Subject::Job(job)).ok(),
            manifest: None,
            build_signature: key.sign(Subject::Build(&build)).ok(),
            build: Some(build),
            choice: choice("shell", Some("dry")),
            attempt: 1,
            work: run(&farm, "only"),
        };
        Signed { farm, source, lease }
    }

    fn cpu() -> Signed {
        let mut signed = Signed::new(&["--cpu"]);
        signed.farm.start();
        signed
    }

    fn send(&mut self, alter: impl FnOnce(&mut Lease, &Farm)) -> Reported {
        self.lease.id.number += 1;
        let mut lease = self.lease.clone();
        alter(&mut lease, &self.farm);
        self.farm.order(Order::Work(Box::new(lease)));
        self.farm.reported(&self.lease.id)
    }

    #[track_caller]
    fn refuses(&mut self, why: &str, alter: impl FnOnce(&mut Lease, &Farm)) {
        let reported = self.send(alter);
        assert!(reported.gave_back().contains(why), "{reported:?}");
        assert!(!self.farm.path("ran").exists());
    }

    fn downloads(&self) -> usize {
        self.farm.controller.with(|books| books.downloads.len())
    }
}

fn store(farm: &Farm, value: &impl serde::Serialize) -> Digest {
    farm.controller.store(blob::pack(value).unwrap())
}

fn choice(suite: &str, variant: Option<&str>) -> Choice {
    Choice { entry: 0, suite: suite.into(), variant: variant.map(Into::into), part: String::new() }
}

fn run(farm: &Farm, case: &str) -> Work {
    let listing = store(farm, &Listing::from(vec![case.to_owned()]));
    Work::Run { listing, cases: [0].into_iter().collect(), usual_ms: Vec::new() }
}

#[test]
fn a_tampered_job_is_refused_and_the_signed_one_runs() {
    let mut signed = Signed::cpu();
    let source = || signed.source.clone();
    let altered = [
        JobSource { text: JOB.replace("honest", "altered"), ..source() },
        JobSource { set: [("word".into(), "altered".into())].into_iter().collect(), ..source() },
        JobSource { files: Some(signed.farm.tree(&[("cases.txt", b"altered")])), ..source() },
    ];
    for source in &altered {
        signed.refuses("the job is not what its publisher signed", |lease, farm| {
            lease.job = store(farm, source);
        });
    }
    signed.refuses("the job is not signed", |lease, _| lease.job_signature = None);
    signed.refuses("the job is signed by", |lease, _| {
        lease.job_signature = SecretKey::generate().unwrap().sign(Subject::Job(lease.job)).ok();
    });
    assert_eq!(signed.downloads(), 0);

    assert_eq!(signed.send(|_, _| {}).outcomes(), [Passed]);
    assert_eq!(signed.farm.read("ran"), "honest --dry-run");
}

#[test]
fn a_tampered_build_is_refused() {
    let mut signed = Signed::cpu();
    let other = signed.farm.tree(&[("test", &[TEST, b" altered"].concat())]);
    let altered = "the build is not what its publisher signed";
    signed.refuses(altered, |lease, _| lease.build = Some(other.clone()));
    signed.refuses(altered, |lease, _| {
        lease.build.as_mut().unwrap().archives.push(other.archives[0])
    });
    signed.refuses(altered, |lease, _| lease.build_signature = lease.job_signature.clone());
    signed.refuses("the build is not signed", |lease, _| lease.build_signature = None);
    assert_eq!(signed.downloads(), 0);

    signed.refuses("do not match that digest", |lease, farm| {
        let (digest, bytes) = (lease.build.as_ref().unwrap().digest(), farm.blob(other.digest()));
        farm.controller.with(|books| books.blobs.insert(digest, bytes));
    });
}

#[test]
fn a_host_with_no_runtime_does_not_probe_with_an_unsigned_build() {
    let mut signed = Signed::new(&["--sysfs", "sys", "--kernel-log", "kmsg", "--rocm", "rocm"]);
    let gpu = "simd_count 192\nsimd_per_cu 2\ngfx_target_version 110000\nlocation_id 768\n";
    signed.farm.write("sys/class/kfd/kfd/topology/nodes/1/properties", gpu);
    signed.farm.write("kmsg", "");
    signed.farm.write("rocm/empty", "");
    signed.farm.device = "0000:03:00.0";
    signed.farm.start();
    let probed_with = |signed: &Signed| match signed.farm.settled(None) {
        Condition::Unproven { rejected_builds, .. } => rejected_builds.len(),
        other => panic!("{other:?}"),
    };
    assert_eq!(probed_with(&signed), 0);
    signed.refuses("the build is not signed", |lease, _| lease.build_signature = None);
    assert_eq!((probed_with(&signed), signed.downloads()), (0, 0));
    signed.refuses("the host has no GPU runtime", |_, _| {});
    assert_eq!(probed_with(&signed), 1);
}

#[test]
fn a_lease_can_pick_only_what_the_signed_job_gives_this_device() {
    let mut signed = Signed::cpu();
    let why = "the job does not run the suite shell that way";
    signed.refuses(why, |lease, _| lease.choice.entry = 1);
    signed.refuses(why, |lease, _| lease.choice.variant = None);
    signed.refuses("the run has no build", |lease, _| lease.build = None);
}

#[test]
fn a_listing_cannot_add_a_case_to_the_signed_job() {
    let mut signed = Signed::cpu();
    signed.lease.choice = choice("conv", None);
    let listed = signed.send(|lease, _| lease.work = Work::List);
    let End::Listed(listing) = listed.close.end else { panic!("{listed:?}") };
    let own = signed.farm.unpack::<Listing>(listing).names.remove(0);
    assert_eq!(signed.send(|lease, farm| lease.work = run(farm, &own)).outcomes(), [Passed]);
    let larger = own.replace('4', "8");
    signed.refuses("the job has no case", |lease, farm| lease.work = run(farm, &larger));

    signed.lease.choice = choice("gtest", None);
    for case in ["Smoke.Hang", "Stress.Melt", "*"] {
        signed.refuses("the job has no case", |lease, farm| lease.work = run(farm, case));
    }
    signed.send(|lease, farm| lease.work = run(farm, "Smoke.Fine"));
    assert_eq!(signed.farm.read("ran"), "--gtest_filter=Smoke.*-*Hang*");
}
