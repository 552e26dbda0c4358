//! What an operator can see of a farm: its log, who did what, and where the time went.

use gfxfarm_jobs::report::Verdict;
use gfxfarm_jobs::wire::{AuditEntry, DeviceState, TokenSummary, Usage};
use nix::sys::signal::Signal;
use serde_json::Value;

use crate::harness::{Farm, Gpu, HANG, Lab, NEVER, SQLITE, Visitor, assert_has, eventually, sql};

fn audit(farm: &Farm) -> Vec<AuditEntry> {
    farm.gfxfarm("audit --json -").expect(0).json()
}

#[test]
fn the_log_names_the_run_agent_and_device_of_whatever_happens() {
    let lab = Lab::new();
    let mut farm = Farm::start(&lab, "--log-format json --lease-time 3s");
    farm.agent("lost", "--cpu --log-format json");
    lab.job("", &[("only", &format!("[ $GFXFARM_AGENT = other ] || {HANG}"))]);
    let run = farm.submit("");
    lab.await_start("only");
    let lines = |log: &str| {
        Vec::from_iter(log.lines().map(|line| serde_json::from_str::<Value>(line).unwrap()))
    };
    farm.agents["lost"].signal(Signal::SIGSTOP);
    assert!(!lines(&farm.agents["lost"].stderr()).is_empty());
    eventually("it is missed", || farm.log().contains("taken back"));
    farm.agent("other", "--cpu --log error");
    farm.finish(&run).expect(Verdict::Passed);
    assert_eq!(farm.agents["other"].stderr(), "");

    let log = lines(&farm.log());
    let find = |message: &str| {
        log.iter()
            .find(|line| line["message"] == message)
            .unwrap_or_else(|| panic!("{message}: {log:?}"))
    };
    let lease = find("a lease was taken back");
    assert_eq!([&lease["run"], &lease["agent"], &lease["device"]], [&run, "lost", "lost/cpu"]);
    assert_eq!(find("an agent is offline")["agent"], "lost");
    assert_eq!(find("a run has ended")["verdict"], "passed");
    assert_eq!(find("submit")["subject"], run);
}

#[test]
fn the_audit_log_has_each_change_by_command_or_by_page_and_nothing_that_was_refused_or_read() {
    let lab = Lab::new();
    let mut farm = Farm::start(&lab, "");
    let token = farm.gfxfarm("token create --role submit --owner release-team").expect(0).stdout;
    let as_team = |arguments: &str| farm.spawn_as(token.trim(), arguments).wait();
    lab.job("targets: [gfx1100]", &[("good", "true")]);
    let [first, second] =
        [(); 2].map(|()| as_team("submit job.yaml").expect(0).stdout.trim().to_owned());
    as_team(&format!("cancel {first}"));
    as_team(&format!("pin {first}")).expect(0);
    as_team(&format!("schedule add nightly job.yaml {NEVER}")).expect(0);
    as_team("status").expect(0);
    assert_ne!(as_team("audit").code, Some(0));
    assert_ne!(as_team("prune --older-than 1h").code, Some(0));
    let mut visitor = Visitor::of(&farm.url);
    visitor.sign_in(&farm.token);
    assert_eq!(visitor.post(&format!("/runs/{second}/cancel"), "").status, 303);

    farm.kill_controller();
    farm.start_controller();
    let entries = audit(&farm);
    let actions = Vec::from_iter(entries.iter().map(|it| it.action.as_str()));
    assert_eq!(
        actions,
        ["token create", "submit", "submit", "cancel", "pin", "schedule add", "cancel"]
    );
    assert_eq!([3, 5, 6].map(|it| entries[it].subject.as_str()), [&first, "nightly", &second]);
    assert_eq!(entries[3].who, entries[0].subject);
    assert_has(&entries[3].who, "release-team (submit token ");
    assert_has(&entries[6].who, "admin token ");
    let page = visitor.page("/audit?q=cancel+Release-Team");
    assert!(
        page.contains(&first) && !page.contains(&second) && !page.contains(token.trim()),
        "{page}"
    );
}

#[test]
fn a_run_is_queued_until_it_starts_and_its_time_is_counted_by_target_job_and_device() {
    let lab = Lab::new();
    let mut farm = Farm::start(&lab, "--public");
    let settings = "targets: [gfx1100]\ntimeouts: {case: 3s}\nretry: {attempts: 1}";
    lab.job(settings, &[("works", "sleep 1"), ("hangs", HANG)]);
    let (run, visitor) = (farm.submit(""), Visitor::of(&farm.url));
    assert_has(farm.gfxfarm("status").expect(0).stdout, " queued ");
    for page in ["/runs".to_owned(), format!("/runs/{run}")] {
        assert_has(visitor.page(&page), "queued</span>");
    }
    farm.gpu_agents(Gpu::GFX1100, &["a"]);
    lab.await_start("hangs");
    assert!(!farm.gfxfarm("status").expect(0).stdout.contains("queued"));
    let length = farm.finish(&run).seconds;

    let usage: Usage = farm.gfxfarm("usage --json -").expect(0).json();
    for ((kind, rows), name) in
        usage.groups().into_iter().zip(["gfx1100", "test", "a/0000:03:00.0"])
    {
        let [row] = rows else { panic!("{usage:?}") };
        assert_eq!(row.name, name);
        assert!(row.lost_seconds >= 2.9 && row.busy_seconds >= row.lost_seconds + 0.9, "{row:?}");
        assert!(
            row.queued_seconds > 0.0 && row.queued_seconds + row.busy_seconds <= length + 0.1,
            "{row:?}"
        );
        assert_has(visitor.page("/usage"), name);
        let metrics = visitor.page("/metrics");
        let sample = |line: &&str| {
            line.starts_with(&format!("gfxfarm_{kind}_seconds_last_day{{")) && line.contains("lost")
        };
        assert!(
            metrics.lines().find(sample).unwrap().ends_with(&format!(" {}", row.lost_seconds)),
            "{metrics}"
        );
    }
    eventually("the run is too old", || {
        farm.gfxfarm("usage --since 1s --json -").json::<Usage>().jobs.is_empty()
    });
}

#[test]
fn a_whole_agent_is_drained_for_a_reason_that_stays_while_it_is_offline() {
    let lab = Lab::new();
    let mut farm = Farm::start(&lab, "");
    farm.agent("rack", &lab.host("rack", &[Gpu::GFX1100, Gpu::GFX1151]));
    assert_has(farm.gfxfarm("devices drain rakc").expect(2).stderr, "there is no agent rakc");
    farm.gfxfarm("devices drain rack --reason 'fan & PSU #2'").expect(0);
    assert_eq!(farm.states_of("rack"), [DeviceState::Drained; 2]);
    farm.stop_agent("rack", Signal::SIGTERM);
    farm.kill_controller();
    farm.start_controller();
    assert_eq!(farm.gfxfarm("devices").expect(0).stdout.matches("fan & PSU #2").count(), 2);
    assert_has(&audit(&farm).pop().unwrap().subject, "rack/0000:04:00.0 (fan & PSU #2)");
    farm.gfxfarm("devices resume rack").expect(0);
    assert!(!farm.gfxfarm("devices").expect(0).stdout.contains("fan"));
}

#[test]
fn a_token_expires_and_a_lost_admin_token_is_replaced_while_the_controller_serves() {
    let lab = Lab::new();
    let farm = Farm::start(&lab, SQLITE);
    let create = |time: &str| {
        farm.gfxfarm(&format!("token create --role admin --expires {time}")).expect(0).stdout
    };
    let (brief, lasting) = (create("1s"), create("30d"));
    eventually("it has expired", || {
        farm.spawn_as(brief.trim(), "status").wait().stderr.contains("expired")
    });
    let tokens: Vec<TokenSummary> =
        farm.spawn_as(lasting.trim(), "token list --json -").wait().expect(0).json();
    let revoke = format!("token revoke {}", tokens[0].id);
    assert_has(farm.gfxfarm(&revoke).stderr, "last admin token that never expires");

    assert_has(
        lab.gfxfarm("token recover --state typo").expect(2).stderr,
        "there is no typo/farm.db",
    );
    let recovered = lab.gfxfarm("token recover --state controller").expect(0).stdout;
    farm.spawn_as(recovered.trim(), &revoke).wait().expect(0);
    assert_has(farm.spawn_as(recovered.trim(), "audit").wait().expect(0).stdout, "token recover");
}

#[test]
fn a_controller_stops_once_a_newer_one_has_upgraded_the_database() {
    let lab = Lab::new();
    let mut farm = Farm::start(&lab, SQLITE);
    sql(
        &lab,
        "INSERT INTO _sqlx_migrations (version, description, success, checksum, execution_time) VALUES (999, '', 1, x'', 0)",
    );
    assert_has(farm.controller.take().unwrap().wait().expect(4).stderr, "schema 999");
}

#[test]
fn a_suite_that_cannot_be_listed_says_why() {
    let lab = Lab::new();
    let mut farm = Farm::start(&lab, "");
    farm.cpu_agents(&["a"]);
    lab.write("build.tar.zst", b"\x28\xb5\x2f\xfd cut short");
    lab.job_of("kind: gtest, program: '${build}/test'");
    let results = farm.run("--build build.tar.zst").expect(Verdict::Inconclusive);
    assert!(
        !results.text.lines().any(|line| line.ends_with("could not be listed")),
        "{}",
        results.text
    );
    assert_has(&results.text, "archive");
}

#[test]
#[ignore = "needs script, from util-linux"]
fn the_live_display_fits_a_narrow_terminal() {
    let lab = Lab::new();
    let suite =
        lab.suite("a-suite-whose-name-goes-on-and-on-and-on-and-on", "", &[("waits", "sleep 2")]);
    lab.write("job.yaml", format!("name: test\nsuites:\n{suite}"));
    let shown = lab.shell("TERM=xterm script -qec 'stty cols 50 rows 20; gfxfarm run job.yaml --cpu-agents 1' /dev/null").expect(0).stdout;
    assert_has(&shown, "  a-suite-whose-name-goes-on-and-on-and-on-and-o…");
}
