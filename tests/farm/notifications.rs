//! What a schedule's chat and the operator's webhook are told, and how they can answer.

use std::time::Duration;

use crate::harness::{Farm, Lab, NEVER, Receiver, assert_has, eventually};

const SECRETS: [&str; 2] = [
    "Z2Z4ZmFybSB0ZXN0IHNlY3JldCwgMzIgYnl0ZXMhISE=",
    "YW5vdGhlciB0ZXN0IHNlY3JldCwgb2YgMzIgYnl0ZXM=",
];

fn texts(chat: &Receiver) -> String {
    chat.all().iter().map(|it| format!("{}\n", it.body["text"].as_str().unwrap())).collect()
}

#[test]
fn a_chat_hears_once_that_a_line_broke_and_by_which_build_and_once_that_it_is_fixed() {
    let (lab, chat) = (Lab::new(), Receiver::answering(|_| "200 OK"));
    let mut farm = Farm::start(&lab, "--public-url https://farm.test/");
    farm.cpu_agents(&["a", "b"]);
    lab.job("", &[("check", "${build}/check")]);
    let (good, bad) = ("true", "echo '<!channel>'; exit 7");
    farm.publish(1, good);
    let add = format!("schedule add nightly job.yaml {NEVER} --channel main --notify {}", chat.url);
    assert_has(
        farm.spawn_as(&farm.new_token("submit"), &add).wait().stderr,
        "--notify takes an admin token",
    );
    farm.gfxfarm(&add).expect(0);
    assert!(!farm.gfxfarm("schedule list --json -").expect(0).stdout.contains(&chat.url));
    farm.nightly();

    farm.publish(2, bad);
    farm.publish(3, bad);
    let broken = farm.nightly().run;
    eventually("the culprit is named", || texts(&chat).contains("check was broken by"));
    for part in [
        "nightly is broken on",
        "v3",
        "code 7",
        "v2 (commit c0ffee2)",
        &format!("<https://farm.test/runs/{broken}>"),
    ] {
        assert_has(texts(&chat), part);
    }

    farm.publish(4, bad);
    farm.nightly();
    farm.publish(5, good);
    farm.nightly();
    eventually("the fix is announced", || texts(&chat).contains("is fixed"));
    let all = texts(&chat);
    assert_eq!(
        ["is broken", "was broken by", "is fixed", "<!"].map(|it| all.matches(it).count()),
        [1, 1, 1, 0],
        "{all}"
    );
}

#[test]
fn a_chat_hears_of_a_missed_slot() {
    let (lab, chat) = (Lab::new(), Receiver::answering(|_| "200 OK"));
    let farm = Farm::start(&lab, "");
    lab.job("targets: [cpu]", &[("good", "true")]);
    let add = "schedule add often job.yaml --cron '*/2 * * * * *' --channel main --wait-for-build 0s --notify";
    assert_has(
        farm.gfxfarm(&format!("{add} '#nightly'")).expect(2).stderr,
        "--notify takes an http",
    );
    farm.gfxfarm(&format!("{add} {}", chat.url)).expect(0);
    eventually("the miss is announced", || !chat.all().is_empty());
    assert_has(texts(&chat), "often missed a run: no new build appeared in main");
}

fn farm_with<'a>(lab: &'a Lab, receiver: &Receiver, flags: &str) -> Farm<'a> {
    lab.write("secrets", SECRETS.join("\r\n"));
    lab.job("", &[("good", "true")]);
    let mut farm = Farm::start(
        lab,
        &format!("--webhook {} --webhook-secret-file secrets {flags}", receiver.url),
    );
    farm.cpu_agents(&["a"]);
    farm
}

#[test]
fn the_webhook_gets_its_own_types_with_a_link_and_both_signatures_and_no_sooner_than_it_asks() {
    let lab = Lab::new();
    let receiver =
        Receiver::answering(|tries| if tries == 0 { "429 -\r\nretry-after: 4" } else { "200 OK" });
    let farm = farm_with(&lab, &receiver, "--webhook-types gate.decided");
    let run = farm.run("").run.clone();
    farm.gate(run.as_str(), 0);
    eventually("it is accepted", || !receiver.accepted("gate.decided").is_empty());
    let [refused, accepted] = &receiver.all()[..] else { panic!("run.finished came too") };
    assert!(accepted.at - refused.at >= Duration::from_millis(3900));
    assert_eq!(accepted.body["link"], format!("{}/runs/{run}", farm.url));
    let signatures = Vec::from_iter(accepted.signature.split(' '));
    assert!(signatures.len() == 2 && signatures[0] != signatures[1], "{signatures:?}");
}

#[test]
fn a_webhook_that_is_gone_is_left_alone() {
    let (lab, receiver) = (Lab::new(), Receiver::answering(|_| "410 Gone"));
    let farm = farm_with(&lab, &receiver, crate::harness::SQLITE);
    farm.run("");
    eventually("it is logged", || farm.log().contains("410 Gone, so it gets nothing more"));
    farm.run("");
    eventually("the outbox is empty", || {
        crate::harness::sql(&lab, "SELECT id FROM outbox").is_none()
    });
    assert_eq!(receiver.all().len(), 1);
}

#[test]
fn a_chat_hears_of_a_break_after_a_good_night_has_failed_a_stricter_gate() {
    let (lab, chat) = (Lab::new(), Receiver::answering(|_| "200 OK"));
    let mut farm = Farm::start(&lab, "");
    farm.cpu_agents(&["a"]);
    lab.job("", &[("good", "true"), ("check", "${build}/check")]);
    farm.publish(1, "true");
    let release = farm.run("--build main@v1").run.clone();
    let add = format!(
        "schedule add nightly job.yaml {NEVER} --channel main --bisect-budget 0s --notify {}",
        chat.url
    );
    farm.gfxfarm(&add).expect(0);
    farm.publish(2, "exit 1");
    let night = farm.nightly().run;
    eventually("the break is announced", || texts(&chat).contains("is broken on main@v2"));
    farm.gate(&format!("{night} --baseline {night}"), 0);
    farm.gate(&format!("{night} --baseline {release} --wait"), 1);
    farm.publish(3, "kill -ABRT $$");
    farm.nightly();
    eventually("the next is too", || texts(&chat).contains("is broken on main@v3"));
}
