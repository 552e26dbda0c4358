//! Several controllers on one database.

use gfxfarm_jobs::report::{Status, Verdict};
use nix::sys::signal::Signal;

use crate::harness::{
    AWAIT_GO, Farm, Lab, PostgresServer, SQLITE, assert_has, eventually, outcomes,
};

#[test]
fn a_second_controller_on_one_sqlite_directory_is_refused() {
    let lab = Lab::new();
    let farm = Farm::start(&lab, SQLITE);
    let second = lab.gfxfarm("controller --state controller --listen 127.0.0.1:0").expect(4);
    assert_has(second.stderr, "several can share only PostgreSQL");
    farm.gfxfarm("status").expect(0);
}

#[test]
#[ignore = "needs PostgreSQL's server"]
fn a_database_that_is_down_is_named_at_once_and_its_password_is_not() {
    let (lab, postgres) = (Lab::new(), PostgresServer::start());
    postgres.crash();
    let refused =
        lab.gfxfarm(&format!("controller --listen 127.0.0.1:0 {}", postgres.flag())).expect(4);
    assert_has(&refused.stderr, "Connection refused");
    assert!(
        !refused.stderr.contains(postgres.url.parse::<reqwest::Url>().unwrap().password().unwrap())
    );
}

#[test]
#[ignore = "needs PostgreSQL's server"]
fn controllers_that_first_start_together_serve_one_farm() {
    let (lab, postgres) = (Lab::new(), PostgresServer::start());
    let flags = format!("--listen 127.0.0.1:0 --blobs blobs {}", postgres.flag());
    let mut controllers =
        [1, 2, 3, 4].map(|it| lab.spawn(&format!("controller --state state-{it} {flags}")));
    let urls = controllers.each_mut().map(|controller| {
        eventually("the controller listens", || {
            assert!(controller.status().is_none(), "{}", controller.stderr());
            controller.stdout().ends_with('\n')
        });
        controller.stdout().split_whitespace().last().unwrap().to_owned()
    });
    let tokens = lab.shell("cat state-*/admin.token").expect(0).stdout;
    for (token, url) in tokens.lines().flat_map(|token| urls.iter().map(move |url| (token, url))) {
        lab.shell(&format!("GFXFARM_URL={url} GFXFARM_TOKEN={token} gfxfarm status")).expect(0);
    }
}

#[test]
#[ignore = "needs PostgreSQL's server"]
fn a_run_goes_on_when_its_agent_moves_to_another_controller() {
    let (lab, postgres) = (Lab::new(), PostgresServer::start());
    let (mut first, mut second) =
        (Farm::start(&lab, &postgres.flag()), Farm::start(&lab, &postgres.flag()));
    first.cpu_agents(&["a"]);
    lab.job("", &[("first", "echo said once"), ("gated", AWAIT_GO), ("last", "true")]);
    let run = second.submit("");
    lab.await_start("gated");

    // The address passes to a controller that has never heard from the agent, as behind a balancer.
    first.kill_controller();
    second.gfxfarm(&format!("status {run}")).expect(3);
    second.kill_controller();
    second.url.clone_from(&first.url);
    second.start_controller();
    lab.write("go", "");
    let results = second.finish(&run).expect(Verdict::Passed);
    assert_eq!(outcomes(results.case("gated", Status::Passed)), ["passed"]);
    assert_eq!(["first", "gated", "last"].map(|case| lab.starts(case)), [1, 1, 1]);
    assert_has(second.gfxfarm(&format!("logs {run}")).expect(0).stdout, "said once");
}

#[test]
#[ignore = "needs PostgreSQL's server"]
fn a_controller_frozen_in_a_transaction_is_dropped_and_later_catches_up() {
    let (lab, postgres) = (Lab::new(), PostgresServer::start());
    let frozen = Farm::start(&lab, &postgres.flag());
    let controller = frozen.controller.as_ref().unwrap();
    let query = |sql: &str| lab.shell(&format!("psql {} -Atc \"{sql}\"", postgres.url));
    // It is made to wait for its turn, so that it is frozen at the moment when it gets it.
    let begin = "echo 'BEGIN; UPDATE farm SET latest_revision = latest_revision;'";
    let hold = format!("({begin}; LAB=$PWD; {AWAIT_GO}) | psql {}", postgres.url);
    std::thread::scope(|scope| {
        scope.spawn(|| lab.shell(&hold).expect(0));
        let waiting = "SELECT query FROM pg_stat_activity WHERE wait_event_type = 'Lock'";
        eventually("it waits for its turn", || {
            query(waiting).stdout.contains("latest_revision + 1")
        });
        controller.signal(Signal::SIGSTOP);
        lab.write("go", "");
    });
    let holding = "SELECT query FROM pg_stat_activity WHERE state = 'idle in transaction'";
    eventually("it has its turn", || query(holding).stdout.contains("latest_revision + 1"));

    let mut other = Farm::start(&lab, &postgres.flag());
    other.cpu_agents(&["a"]);
    lab.job("", &[("good", "true")]);
    let run = other.run("").expect(Verdict::Passed).run.clone();
    controller.signal(Signal::SIGCONT);
    eventually("it knows of the agent", || frozen.gfxfarm("devices").stdout.contains("a/cpu"));
    frozen.finish(run.as_str()).expect(Verdict::Passed);
}
