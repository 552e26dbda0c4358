//! Schedules and retention against a real database and blob store, at moments of the test's choosing.

use std::sync::Arc;

use gfxfarm_jobs::blob::{Blob, Digest, Tree};
use gfxfarm_jobs::job::JobSource;
use gfxfarm_jobs::report::Verdict;
use gfxfarm_jobs::wire::*;
use tempfile::TempDir;

use super::*;
use crate::Controller;
use crate::policy::Time;

const DAY: Duration = Duration::from_secs(24 * 3600);

/// A controller that does no chores by itself.
async fn start(state: &TempDir) -> Arc<App> {
    let options = crate::Options {
        listen: ([127, 0, 0, 1], 0).into(),
        state: state.path().into(),
        ..Default::default()
    };
    let Controller { app, clerk, .. } = Controller::start(options).await.unwrap();
    tokio::spawn(clerk.work());
    app
}

async fn tree(app: &App, contents: &'static str) -> Tree {
    let digest = app.blobs.put_packed(contents).await.unwrap();
    Tree { archives: vec![Blob { digest, size: app.blobs.size(digest).await.unwrap() }] }
}

async fn build(app: &App, contents: &'static str) -> SubmittedBuild {
    SubmittedBuild { tree: tree(app, contents).await, inventory: None, signature: None }
}

async fn submission(app: &App, files: &'static str, build: Option<SubmittedBuild>) -> Submission {
    let text =
        "name: job\ntargets: [gfx1100]\nsuites: [{name: s, kind: command, cases: {c: [c]}}]".into();
    let source = JobSource { text, files: Some(tree(app, files).await), ..JobSource::default() };
    Submission {
        job: app.blobs.put_packed(source).await.unwrap(),
        builds: vec![build],
        signature: None,
    }
}

async fn publish(app: &App, contents: &'static str) {
    let new = NewPublication { version: None, build: build(app, contents).await };
    app.publish("main".parse().unwrap(), new).await.unwrap();
}

/// Returns its first slot.
async fn add_yearly(app: &App) -> Time {
    let schedule = Schedule {
        name: "yearly".parse().unwrap(),
        cron: "0 0 1 1 *".into(),
        zone: "UTC".into(),
        submission: submission(app, "scheduled files", None).await,
        channels: vec!["main".parse().ok()],
        wait_seconds: 0,
        repeat_builds: true,
    };
    Time(
        app.add_schedule(NewSchedule { schedule, replace: false })
            .await
            .unwrap()
            .next_slot
            .unwrap(),
    )
}

async fn ended_run(app: &App, contents: &'static str) -> RunId {
    let run = app
        .submit(submission(app, "files", Some(build(app, contents).await)).await)
        .await
        .unwrap()
        .run;
    let id = run.clone();
    app.desk.call(move |farm, now| farm.cancel(&id, now)).await.unwrap();
    app.archive(&run).await.unwrap();
    run
}

async fn accept(app: &App, run: &RunId) {
    let decision = app.gate(run, GateRequest::default(), true).await.unwrap();
    let passed = GateReport { verdict: Some(Verdict::Passed), ..decision };
    app.store.keep_decision(&passed, &Default::default(), now()).await.unwrap();
}

fn digest(contents: &str) -> Digest {
    Digest::of(&gfxfarm_jobs::blob::pack(&contents).unwrap())
}

#[tokio::test]
async fn a_slot_gets_one_run_however_many_see_it_and_wherever_one_of_them_dies() {
    let state = TempDir::new().unwrap();
    let app = start(&state).await;
    publish(&app, "build").await;
    let slot = add_yearly(&app).await;
    futures_util::future::try_join_all((0..4).map(|_| app.keep_schedules(slot))).await.unwrap();
    let runs = app.store.recent_runs().await.unwrap();
    assert_eq!(runs.len(), 1);

    // As if a controller had died between submitting a slot's run and saying so.
    let stored = app.store.schedules().await.unwrap().remove(0);
    let booked =
        Slot { manual: true, ..app.store.slots(&stored.schedule.name).await.unwrap().remove(0) };
    assert_eq!(booked.run.as_ref(), Some(&runs[0].run));
    let (schedule, submission) =
        (stored.schedule.name.clone(), Some(stored.schedule.submission.clone()));
    let booking = crate::store::Booking { schedule, slot: booked, submission };
    app.store.book(&stored, slot, &booking, slot).await.unwrap();
    app.keep_schedules(slot + DAY).await.unwrap();
    assert!(app.store.unstarted_slots().await.unwrap().is_empty());
    assert_eq!(app.store.recent_runs().await.unwrap().len(), 1);
}

#[tokio::test]
async fn pruning_spares_what_is_pinned_or_in_use_and_takes_a_blob_only_after_a_quiet_day() {
    let state = TempDir::new().unwrap();
    let app = start(&state).await;
    let mut runs = Vec::new();
    for contents in ["old baseline", "pinned", "baseline"] {
        runs.push(ended_run(&app, contents).await);
    }
    app.store.pin(&runs[1], true).await.unwrap();
    for run in [&runs[0], &runs[2]] {
        accept(&app, run).await;
    }
    app.submit(submission(&app, "files", Some(build(&app, "open").await)).await).await.unwrap();
    publish(&app, "superseded").await;
    publish(&app, "newest").await;
    add_yearly(&app).await;
    tree(&app, "asked for again").await;

    let began = now();
    let prune = async |days: u32, dry_run| {
        app.prune(Prune { older_than_seconds: 60, dry_run }, began + DAY * days).await.unwrap()
    };
    assert_eq!(prune(1, true).await.runs, runs[..1]);
    let first = prune(1, false).await;
    assert_eq!((&*first.runs, &*first.spared, first.deleted_blobs), (&runs[..1], &runs[1..], 0));
    app.store.note_wanted(digest("asked for again")).await.unwrap();
    prune(2, false).await;

    for kept in
        ["pinned", "baseline", "open", "files", "newest", "scheduled files", "asked for again"]
    {
        assert!(app.blobs.size(digest(kept)).await.is_ok(), "{kept}");
    }
    for gone in ["old baseline", "superseded"] {
        assert!(app.blobs.size(digest(gone)).await.is_err(), "{gone}");
    }
    assert!(app.report(&runs[0]).await.is_err());
    assert_eq!(app.report(&runs[1]).await.unwrap().run, runs[1]);
}

#[tokio::test]
async fn a_run_that_stays_keeps_the_baseline_that_it_was_held_against() {
    let state = TempDir::new().unwrap();
    let app = start(&state).await;
    let runs = [ended_run(&app, "baseline").await, ended_run(&app, "release").await];
    for run in &runs {
        accept(&app, run).await;
    }
    app.store.pin(&runs[1], true).await.unwrap();
    let request = Prune { older_than_seconds: 60, dry_run: false };
    assert_eq!(app.prune(request, now() + DAY).await.unwrap().spared, runs);
}
