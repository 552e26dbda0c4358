//! Schedules and retention against a real database and blob store, at moments of the test's choosing.

use std::sync::Arc;
use std::time::Duration;

use gfxfarm_jobs::blob::{Blob, Digest, Tree};
use gfxfarm_jobs::id::RunId;
use gfxfarm_jobs::job::JobSource;
use gfxfarm_jobs::report::{Report, Verdict};
use gfxfarm_jobs::wire::*;
use tempfile::TempDir;

use crate::Controller;
use crate::policy::model::{Submitter, Time};
use crate::services::Services;
use crate::system::now;

const DAY: Duration = Duration::from_secs(24 * 3600);

/// A controller that does nothing unasked.
async fn start(state: &TempDir) -> Arc<Services> {
    let options = crate::Options {
        listen: ([127, 0, 0, 1], 0).into(),
        state: state.path().into(),
        ..Default::default()
    };
    let controller = Controller::start(options).await.unwrap();
    let (services, _) = controller.parts();
    tokio::spawn(controller.run_writer());
    services
}

async fn tree(services: &Services, contents: &'static str) -> Tree {
    let digest = services.blobs.put_packed(contents).await.unwrap();
    Tree { archives: vec![Blob { digest, size: services.blobs.size(digest).await.unwrap() }] }
}

async fn build(services: &Services, contents: &'static str) -> SubmittedBuild {
    SubmittedBuild {
        manifest: None,
        tree: tree(services, contents).await,
        inventory: None,
        signature: None,
        publication: None,
    }
}

async fn submission(
    services: &Services,
    files: &'static str,
    build: Option<SubmittedBuild>,
) -> Submission {
    let text =
        "name: job\ntargets: [gfx1100]\nsuites: [{name: s, kind: command, cases: {c: [c]}}]".into();
    let source =
        JobSource { text, files: Some(tree(services, files).await), ..JobSource::default() };
    Submission::new(services.blobs.put_packed(source).await.unwrap(), vec![build])
}

async fn publish(services: &Services, contents: &'static str) {
    let new = NewPublication {
        version: None,
        build: build(services, contents).await,
        commit: None,
        link: None,
    };
    services.schedules.publish("main".parse().unwrap(), new).await.unwrap();
}

/// Returns its first slot.
async fn add_yearly(services: &Services) -> Time {
    let schedule = Schedule {
        name: "yearly".parse().unwrap(),
        cron: "0 0 1 1 *".into(),
        zone: "UTC".into(),
        submission: submission(services, "scheduled files", None).await,
        channels: vec!["main".parse().ok()],
        wait_seconds: 0,
        repeat_builds: true,
        notify: None,
        bisect_seconds: 0,
    };
    Time(
        services
            .schedules
            .add(NewSchedule { schedule, replace: false })
            .await
            .unwrap()
            .next_slot
            .unwrap(),
    )
}

async fn ended_run(services: &Services, contents: &'static str) -> RunId {
    let run = services
        .runs
        .submit(
            submission(services, "files", Some(build(services, contents).await)).await,
            Submitter::Trusted,
        )
        .await
        .unwrap()
        .run;
    services.runs.cancel(&run).await.unwrap();
    services.results.archive(&run).await.unwrap();
    run
}

async fn accept(services: &Services, run: &RunId) {
    let decision = services
        .gates
        .decide(run, GateRequest::default(), crate::services::Keep::AtOnce)
        .await
        .unwrap();
    let passed = GateReport { verdict: Some(Verdict::Passed), ..decision };
    services.store.keep_decision(&passed, None, &Default::default(), now()).await.unwrap();
}

fn digest(contents: &str) -> Digest {
    Digest::of(&gfxfarm_jobs::blob::pack(&contents).unwrap())
}

#[tokio::test]
async fn a_slot_gets_one_run_however_many_see_it_and_wherever_one_of_them_dies() {
    let state = TempDir::new().unwrap();
    let services = start(&state).await;
    publish(&services, "build").await;
    let slot = add_yearly(&services).await;
    futures_util::future::try_join_all((0..4).map(|_| services.schedules.start_due(slot)))
        .await
        .unwrap();
    let runs = services.runs.list(&RunQuery::default()).await.unwrap();
    assert_eq!(runs.len(), 1);

    // As if a controller had died between submitting a slot's run and saying so.
    let stored = services.store.schedules().await.unwrap().remove(0);
    let booked = Slot {
        manual: true,
        ..services.store.slots(&stored.schedule.name).await.unwrap().remove(0)
    };
    assert_eq!(booked.run.as_ref(), Some(&runs[0].run));
    let (schedule, submission) =
        (stored.schedule.name.clone(), Some(stored.schedule.submission.clone()));
    let booking = crate::store::Booking { schedule, slot: booked, submission };
    services.store.book(&stored, slot, &booking, slot).await.unwrap();
    services.schedules.start_due(slot + DAY).await.unwrap();
    assert!(services.store.unstarted_slots().await.unwrap().is_empty());
    assert_eq!(services.runs.list(&RunQuery::default()).await.unwrap().len(), 1);
}

#[tokio::test]
async fn pruning_spares_what_is_pinned_or_in_use_and_takes_a_blob_only_after_a_quiet_day() {
    let state = TempDir::new().unwrap();
    let services = start(&state).await;
    let mut runs = Vec::new();
    for contents in ["old baseline", "pinned", "baseline"] {
        runs.push(ended_run(&services, contents).await);
    }
    services.store.pin(&runs[1], true).await.unwrap();
    for run in [&runs[0], &runs[2]] {
        accept(&services, run).await;
    }
    services
        .runs
        .submit(
            submission(&services, "files", Some(build(&services, "open").await)).await,
            Submitter::Trusted,
        )
        .await
        .unwrap();
    publish(&services, "superseded").await;
    publish(&services, "newest").await;
    add_yearly(&services).await;
    tree(&services, "asked for again").await;

    let began = now();
    let prune = async |days: u32, dry_run| {
        services
            .retention
            .prune(Prune { older_than_seconds: 60, dry_run }, began + DAY * days)
            .await
            .unwrap()
    };
    assert_eq!(prune(1, true).await.runs, runs[..1]);
    let first = prune(1, false).await;
    assert_eq!((&*first.runs, &*first.spared, first.deleted_blobs), (&runs[..1], &runs[1..], 0));
    services.store.note_wanted(digest("asked for again")).await.unwrap();
    prune(2, false).await;

    for kept in
        ["pinned", "baseline", "open", "files", "newest", "scheduled files", "asked for again"]
    {
        assert!(services.blobs.size(digest(kept)).await.is_ok(), "{kept}");
    }
    for gone in ["old baseline", "superseded"] {
        assert!(services.blobs.size(digest(gone)).await.is_err(), "{gone}");
    }
    assert!(services.results.packed_report(&runs[0]).await.is_err());
    let report = services.results.packed_report(&runs[1]).await.unwrap();
    assert_eq!(gfxfarm_jobs::blob::unpack::<Report>(&report).unwrap().run, runs[1]);
}

#[tokio::test]
async fn a_run_that_stays_keeps_the_baseline_that_it_was_held_against() {
    let state = TempDir::new().unwrap();
    let services = start(&state).await;
    let runs = [ended_run(&services, "baseline").await, ended_run(&services, "release").await];
    for run in &runs {
        accept(&services, run).await;
    }
    services.store.pin(&runs[1], true).await.unwrap();
    let request = Prune { older_than_seconds: 60, dry_run: false };
    assert_eq!(services.retention.prune(request, now() + DAY).await.unwrap().spared, runs);
}

/// A finished run of the published build of this name, on which the gate has given this verdict.
async fn judged_run(services: &Services, contents: &'static str, verdict: Verdict) -> RunId {
    let submission = submission(services, "files", Some(build(services, contents).await)).await;
    let run = services.runs.submit(submission, Submitter::Trusted).await.unwrap().run;
    // With no device, it would otherwise wait.
    let (id, late) = (run.clone(), now() + DAY * 30);
    services.writer.call(move |farm, _| farm.tick(late)).await.unwrap();
    let decision =
        services.gates.decide(&id, GateRequest::default(), crate::services::Keep::Nothing).await;
    let decision = GateReport { verdict: Some(verdict), ..decision.unwrap() };
    services.store.keep_decision(&decision, None, &Default::default(), now()).await.unwrap();
    run
}

#[tokio::test]
async fn pruning_keeps_the_builds_between_a_lines_last_good_and_first_bad_until_it_is_mended() {
    let state = TempDir::new().unwrap();
    let services = start(&state).await;
    for contents in ["older", "good", "between", "bad", "later", "still bad", "mended", "newest"] {
        publish(&services, contents).await;
    }
    let kept = async || {
        let request = Prune { older_than_seconds: 60, dry_run: false };
        services.retention.prune(request, now() + DAY).await.unwrap();
        let builds = services.channels.builds(&"main".parse().unwrap()).await.unwrap();
        String::from_iter(builds.iter().map(|build| if build.is_kept { 'k' } else { '-' }))
    };
    judged_run(&services, "good", Verdict::Passed).await;
    judged_run(&services, "still bad", Verdict::Failed).await;
    judged_run(&services, "bad", Verdict::Failed).await;
    assert_eq!(kept().await, "-kkk---k");
    judged_run(&services, "newest", Verdict::Passed).await;
    assert_eq!(kept().await, "-------k");
}
