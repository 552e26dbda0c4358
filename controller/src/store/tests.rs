//! The store on SQLite or, if `GFXFARM_TEST_POSTGRES` holds a server's URL, on PostgreSQL.

use std::time::Duration;

use gfxfarm_jobs::blob::Digest;
use gfxfarm_jobs::id::RunId;
use gfxfarm_jobs::job::{Job, JobSource};
use gfxfarm_jobs::report::{RunState, Verdict};
use gfxfarm_jobs::suite::Listing;
use gfxfarm_jobs::wire::{Order, PROTOCOL, Role, RunQuery};
use serde_json::{Value, json};
use sqlx::{AssertSqlSafe, Executor};
use tempfile::TempDir;

use super::location::Access;
use super::*;
use crate::error::{Cause, Result};
use crate::policy::farm::{Farm, NewRun, Settings};
use crate::policy::model::{Caller, Time};
use crate::policy::plan::plan_job;

const NOW: Time = Time(1_000_000);
const MINUTE: Duration = Duration::from_secs(60);

/// An empty database. One on PostgreSQL is left for whoever throws the server away.
struct Database {
    url: Option<String>,
    state: TempDir,
}

impl Database {
    async fn new() -> Database {
        let mut url = std::env::var("GFXFARM_TEST_POSTGRES").ok();
        if let Some(url) = &mut url {
            let name = format!("gfxfarm_store_{}", rand::random::<u64>());
            let mut server = Location::Postgres(url.clone()).connect(Access::Write).await.unwrap();
            server.execute(AssertSqlSafe(format!("CREATE DATABASE {name}"))).await.unwrap();
            let mut own = url::Url::parse(url).unwrap();
            own.set_path(&name);
            *url = own.into();
        }
        Database { url, state: TempDir::new().unwrap() }
    }

    fn location(&self) -> Location {
        Location::new(self.url.as_deref(), self.state.path()).unwrap()
    }

    async fn open(&self) -> Result<Store> {
        Store::open(self.url.as_deref(), self.state.path()).await
    }
}

/// One controller's farm, and how far it has read.
struct View(Farm, Revision);

impl View {
    async fn at(store: &Store, revision: Revision) -> View {
        let settings =
            Settings { lease_time: MINUTE, quarantine_wait: MINUTE, closed_fleet: false };
        let mut farm = Farm::new(settings, NOW);
        store.load(&mut farm, revision).await.unwrap();
        View(farm, revision)
    }

    async fn new(store: &Store) -> View {
        View::at(store, store.revision().await.unwrap()).await
    }

    async fn change<T>(&mut self, store: &Store, change: impl FnOnce(&mut Farm) -> T) -> Result<T> {
        let mut transaction = store.begin().await?;
        transaction.catch_up(&mut self.0, self.1).await?;
        let value = change(&mut self.0);
        self.1 = transaction.commit(&self.0.take_changes(), NOW).await?;
        Ok(value)
    }
}

/// The ids of the devices that get work.
fn poll(farm: &mut Farm, agent: &str, conditions: &[Value]) -> Vec<String> {
    let devices = conditions.iter().enumerate().map(|(id, condition)| {
        let info = json!({"id": id.to_string(), "arch": "gfx1100", "compute_units": 96, "memory_bytes": 1});
        json!({"info": info, "condition": condition})
    });
    let poll = json!({
        "protocol": PROTOCOL, "agent": agent, "identity": 1, "instance": 1, "turn": 1,
        "os": "linux", "labels": [], "devices": Vec::from_iter(devices),
    });
    let caller = Caller { token: "lab".into(), volunteer: None };
    farm.poll(&caller, &serde_json::from_value(poll).unwrap(), NOW).unwrap();
    let orders =
        farm.orders([&agent.parse().unwrap()], NOW).into_iter().flat_map(|(_, it)| it.orders);
    orders.filter(|(_, order)| matches!(order, Order::Work(_))).map(|(id, _)| id).collect()
}

fn join(farm: &mut Farm, agent: &str) -> Vec<String> {
    poll(farm, agent, &[json!("ready")])
}

fn submit(farm: &mut Farm, id: &str) -> RunId {
    let text = "{name: j, targets: [gfx1100], suites: [{name: s, kind: command, cases: {c: [c]}}]}";
    let source = JobSource { text: text.into(), ..JobSource::default() };
    let job = Job::parse(&source).unwrap();
    let plan = plan_job(&job, Digest::of(b"job"), &source, &[None], &farm.profiles()).unwrap();
    farm.open(NewRun::submitted(id.parse().unwrap(), plan, NOW).unwrap(), NOW).unwrap().run
}

#[tokio::test]
async fn controllers_take_turns_and_each_sees_all_that_the_other_wrote() {
    let database = Database::new().await;
    let store = &database.open().await.unwrap();
    let work = async |name: &str| {
        let (mut view, mut counts) = (View::new(store).await, Vec::new());
        for turn in 0..10 {
            let add = |farm: &mut Farm| {
                // Enough to need a statement of each size.
                (0..87).for_each(|host| _ = join(farm, &format!("{name}-{turn}-{host}")));
                farm.fleet().summaries().len()
            };
            counts.push(view.change(store, add).await.unwrap());
        }
        counts
    };
    let (first, second) = tokio::join!(work("a"), work("b"));
    let mut counts = [first, second].concat();
    counts.sort();
    assert_eq!(counts, Vec::from_iter((1..=20).map(|turns| 87 * turns)));
}

#[tokio::test]
async fn what_is_stored_while_a_controller_loads_reaches_it_once() {
    let database = Database::new().await;
    let store = &database.open().await.unwrap();
    let mut writer = View::new(store).await;
    let both = |farm: &mut Farm| [submit(farm, "open"), submit(farm, "ended")];
    let [open, ended] = writer.change(store, both).await.unwrap();
    let began_loading = store.revision().await.unwrap();
    writer.change(store, |farm| farm.cancel(&ended, NOW)).await.unwrap();
    assert_eq!(writer.change(store, |farm| join(farm, "a")).await.unwrap(), ["0"]);

    let mut reader = View::at(store, began_loading).await;
    reader.change(store, |_| ()).await.unwrap();
    assert_eq!(reader.0.open_run(&open).unwrap().shards().len(), 1);
    assert!(reader.0.open_run(&ended).is_none());
    assert_eq!(store.summary(&ended).await.unwrap().state, RunState::Cancelled);
    assert_eq!(store.unfrozen_runs().await.unwrap(), [(ended, false)]);
}

#[tokio::test]
async fn a_transaction_that_fails_half_way_stores_nothing() {
    let database = Database::new().await;
    let store = &database.open().await.unwrap();
    let mut view = View::new(store).await;
    let run = view.change(store, |farm| submit(farm, "twice")).await.unwrap();
    view.change(store, |farm| farm.cancel(&run, NOW)).await.unwrap();
    let before = store.revision().await.unwrap();
    view.change(store, |farm| (join(farm, "a"), submit(farm, "twice"))).await.unwrap_err();
    assert_eq!(store.revision().await.unwrap(), before);
    assert!(View::new(store).await.0.fleet().summaries().is_empty());
}

#[tokio::test]
async fn a_controller_notices_a_database_that_has_gone_back() {
    let database = Database::new().await;
    let store = &database.open().await.unwrap();
    let mut view = View::new(store).await;
    view.change(store, |farm| join(farm, "a")).await.unwrap();
    store.pool().execute("UPDATE farm SET latest_revision = latest_revision - 1").await.unwrap();
    assert!(matches!(view.change(store, |_| ()).await.unwrap_err().cause(), Cause::WentBack));
}

#[tokio::test]
async fn what_one_controller_removes_the_other_drops() {
    let database = Database::new().await;
    let store = &database.open().await.unwrap();
    let (mut first, mut second) = (View::new(store).await, View::new(store).await);
    let both = |farm: &mut Farm| [submit(farm, "broken"), submit(farm, "sound")];
    let [broken, sound] = first.change(store, both).await.unwrap();
    first.change(store, |farm| poll(farm, "a", &[])).await.unwrap();
    assert_eq!(second.change(store, |farm| farm.fleet().hosts().count()).await.unwrap(), 1);

    let remove = |farm: &mut Farm| {
        farm.read_run(&broken, |_| panic!("a slip"));
        farm.dismiss_holders_of("lab", NOW);
    };
    first.change(store, remove).await.unwrap();
    second.change(store, |_| ()).await.unwrap();
    assert_eq!(second.0.read_runs(|run| run.id().clone()), [sound]);
    assert_eq!(second.0.fleet().hosts().count(), 0);
    assert_eq!(store.summary(&broken).await.unwrap().verdict, Some(Verdict::Inconclusive));
}

#[tokio::test]
async fn paging_gives_every_ended_run_once_even_where_their_times_are_equal() {
    let database = Database::new().await;
    let store = &database.open().await.unwrap();
    let end_many = |farm: &mut Farm| {
        for run in 0..450 {
            let id = submit(farm, &format!("r{run}"));
            farm.cancel(&id, NOW);
        }
    };
    View::new(store).await.change(store, end_many).await.unwrap();
    let (mut seen, mut sizes) = (Vec::new(), Vec::new());
    while sizes.last() != Some(&0) {
        let page = store
            .ended_summaries(&RunQuery { before: seen.last().cloned(), ..RunQuery::default() })
            .await
            .unwrap();
        sizes.push(page.len());
        seen.extend(page.into_iter().map(|summary| summary.run));
    }
    assert_eq!(
        (sizes, std::collections::BTreeSet::from_iter(seen).len()),
        (vec![200, 200, 50, 0], 450)
    );
}

#[tokio::test]
async fn a_name_is_found_wherever_it_is_and_however_often() {
    let database = Database::new().await;
    let store = &database.open().await.unwrap();
    let names =
        (0..9000).map(|case| if case % 2 == 0 { "often".into() } else { format!("{case}z") });
    let (listing, digest) = (Listing::from(Vec::from_iter(names)), Digest::of(b"listing"));
    let mut writes = writes::Writes::new(store.pool());
    NamePages::pack(digest, &listing).unwrap().write(&mut writes).await.unwrap();
    writes.transaction().await.unwrap().commit().await.unwrap();

    assert_eq!(
        store.positions(digest, "often").await.unwrap(),
        Vec::from_iter((0..9000).step_by(2))
    );
    for (name, expected) in [("1001z", &[1001][..]), ("9z", &[9]), ("", &[]), ("zz", &[])] {
        assert_eq!(store.positions(digest, name).await.unwrap(), expected);
    }
}

#[tokio::test]
async fn after_a_restore_no_agent_holds_two_leases_of_one_number() {
    let database = Database::new().await;
    let store = &database.open().await.unwrap();
    let View(farm, _) = &mut View::new(store).await;
    let run = submit(farm, "restored");
    let forgotten = json!({"busy": {"lease": {"run": run, "number": 0}, "stopping": true}});
    assert!(poll(farm, "a", &[forgotten, json!("ready")]).is_empty());
    assert_eq!(poll(farm, "a", &[json!("probing"), json!("ready")]), ["1"]);
}

#[tokio::test]
async fn a_newer_schema_is_neither_served_nor_copied() {
    let database = Database::new().await;
    let store = database.open().await.unwrap();
    let newer =
        "INSERT INTO _sqlx_migrations (version, description, success, checksum, execution_time)
        SELECT 9000, description, success, checksum, 0 FROM _sqlx_migrations WHERE version = 1";
    store.pool().execute(newer).await.unwrap();
    store.close().await;
    drop(store);
    for refusal in [database.open().await.err(), Snapshot::take(&database.location()).await.err()] {
        let words =
            "the database has schema 9000, which a newer gfxfarm wrote; upgrade this controller";
        assert_eq!(refusal.unwrap().to_string(), words);
    }
}

#[tokio::test]
async fn a_copy_holds_one_moment_of_a_database_that_is_being_written() {
    let (original, restored) = (Database::new().await, Database::new().await);
    let store = &original.open().await.unwrap();
    let secret = store.issue_token(Role::Read.into(), NOW).await.unwrap();
    let mut view = View::new(store).await;
    let early = view.change(store, |farm| submit(farm, "early")).await.unwrap();
    let snapshot = Snapshot::take(&original.location()).await.unwrap();
    view.change(store, |farm| (submit(farm, "late"), join(farm, "a"))).await.unwrap();

    let copy = async |snapshot: Snapshot, to| {
        let empty = snapshot.prepare(to).await.unwrap();
        assert_eq!(snapshot.copy_to(empty).await.unwrap(), 1);
    };
    let (file, target) =
        (Location::Sqlite(original.state.path().join("copy.db")), restored.location());
    copy(snapshot, &file).await;
    copy(Snapshot::take(&file).await.unwrap(), &target).await;
    let store = &restored.open().await.unwrap();
    let View(farm, _) = View::new(store).await;
    assert!(
        farm.open_run(&early).unwrap().shards().is_empty() && farm.fleet().summaries().is_empty()
    );
    let token = store.token(&secret).await.unwrap().unwrap();
    assert_eq!((token.role, token.owner), (Role::Read, None));
}
