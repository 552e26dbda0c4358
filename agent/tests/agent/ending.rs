//! Draining, and leaving when there is nothing to do.

use std::fs;
use std::net::TcpListener;

use gfxfarm_jobs::id::LeaseId;
use gfxfarm_jobs::result::Outcome::{Interrupted, Passed};
use gfxfarm_jobs::wire::Condition;
use nix::sys::signal::Signal;

use crate::farm::{Farm, scripts, until};

fn draining() -> (Farm, LeaseId) {
    let mut farm = Farm::cpu();
    let waits = "echo > $SITE/began; until [ -e $SITE/go ]; do sleep 0.05; done";
    let lease = farm.begin(&scripts(&[waits, "true"]));
    farm.read("began");
    farm.signal(Signal::SIGTERM);
    until(|| fs::read_to_string(farm.path("agent.log")).unwrap().contains("finishing the work"));
    (farm, lease)
}

#[test]
fn sigterm_lets_the_shard_finish_and_offers_the_device_no_more() {
    let (mut farm, lease) = draining();
    farm.controller.with(|books| books.polls.clear());
    farm.write("go", "");
    assert!(farm.exited().success());
    let polls = farm.controller.with(|books| books.polls.clone());
    assert!(polls.iter().all(|poll| poll.devices[0].condition != Condition::Ready));
    assert_eq!(farm.reported(&lease).outcomes(), [Passed, Passed]);
}

#[test]
fn a_second_signal_gives_the_shard_back() {
    let (mut farm, lease) = draining();
    assert!(farm.stop(Signal::SIGTERM).success());
    assert_eq!(farm.reported(&lease).outcomes(), [Interrupted]);
}

#[test]
fn an_ephemeral_agent_outlasts_its_idle_time_while_it_works_and_then_leaves() {
    let mut farm = Farm::new(&["--cpu", "--ephemeral", "5s"]);
    farm.start();
    assert_eq!(farm.run(&scripts(&["sleep 6"])).outcomes(), [Passed]);
    assert!(farm.exited().success());
}

#[test]
fn an_ephemeral_agent_that_cannot_ask_for_work_does_not_call_that_success() {
    let mut farm = Farm::new(&["--cpu", "--ephemeral", "1s"]);
    let hangs_up = TcpListener::bind("127.0.0.1:0").unwrap();
    farm.controller.url = format!("http://{}", hangs_up.local_addr().unwrap());
    std::thread::spawn(move || hangs_up.incoming().for_each(drop));
    farm.start();
    assert_eq!(farm.exited().code(), Some(4));
}
