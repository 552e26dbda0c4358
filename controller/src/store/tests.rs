//! The store on SQLite or, if `GFXFARM_TEST_POSTGRES` holds a server's URL, on PostgreSQL.

use std::time::Duration;

use gfxfarm_jobs::blob::Digest;
use gfxfarm_jobs::id::RunId;
use gfxfarm_jobs::job::{Job, JobSource};
use gfxfarm_jobs::report::RunState;
use gfxfarm_jobs::wire::{Order, PROTOCOL, Role};
use serde_json::{Value, json};
use sqlx::{AssertSqlSafe, Executor};
use tempfile::TempDir;

use super::*;
use crate::error::Cause;
use crate::policy::{Caller, Farm, Plan, Settings, Time};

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
        let mut turn = store.take_turn().await?;
        turn.catch_up(&mut self.0, self.1).await?;
        let value = change(&mut self.0);
        self.1 = turn.commit(&self.0.take_changes(), NOW).await?;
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
    let plan = Plan::new(&job, Digest::of(b"job"), &source, &[None], &farm.profiles()).unwrap();
    farm.submit(id.parse().unwrap(), plan, NOW).unwrap().run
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
                farm.devices().len()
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
    assert_eq!(store.run(&ended).await.unwrap().0.state, RunState::Cancelled);
    assert_eq!(store.unarchived_runs().await.unwrap(), [ended]);
}

#[tokio::test]
async fn a_turn_that_fails_half_way_stores_nothing() {
    let database = Database::new().await;
    let store = &database.open().await.unwrap();
    let mut view = View::new(store).await;
    let run = view.change(store, |farm| submit(farm, "twice")).await.unwrap();
    view.change(store, |farm| farm.cancel(&run, NOW)).await.unwrap();
    let before = store.revision().await.unwrap();
    view.change(store, |farm| (join(farm, "a"), submit(farm, "twice"))).await.unwrap_err();
    assert_eq!(store.revision().await.unwrap(), before);
    assert!(View::new(store).await.0.devices().is_empty());
}

#[tokio::test]
async fn a_controller_notices_a_database_that_has_gone_back() {
    let database = Database::new().await;
    let store = &database.open().await.unwrap();
    let mut view = View::new(store).await;
    view.change(store, |farm| join(farm, "a")).await.unwrap();
    store.pool.execute("UPDATE farm SET revision = revision - 1").await.unwrap();
    assert!(matches!(*view.change(store, |_| ()).await.unwrap_err().0, Cause::WentBack));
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
    store.pool.execute(newer).await.unwrap();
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
        let vacancy = snapshot.prepare(to).await.unwrap();
        assert_eq!(snapshot.copy_to(vacancy).await.unwrap(), 1);
    };
    let (file, target) =
        (Location::Sqlite(original.state.path().join("copy.db")), restored.location());
    copy(snapshot, &file).await;
    copy(Snapshot::take(&file).await.unwrap(), &target).await;
    let store = &restored.open().await.unwrap();
    let View(farm, _) = View::new(store).await;
    assert!(farm.open_run(&early).unwrap().shards().is_empty() && farm.devices().is_empty());
    let token = store.token(&secret).await.unwrap().unwrap();
    assert_eq!((token.role, token.owner), (Role::Read, None));
}
