//! A volunteer's whole time with a farm: from the pasted line, through updates, to `leave`.

use std::fs;
use std::path::Path;
use std::process::Command;

use gfxfarm_jobs::blob::Digest;
use gfxfarm_jobs::report::Verdict;
use gfxfarm_jobs::wire::DeviceState;

use crate::harness::{AWAIT_GO, CURRENT, Farm, Lab, Process, assert_has, eventually};

const VERSION: &str = env!("CARGO_PKG_VERSION");
const INSTALLED: &str = "home/.local/bin/gfxfarm-agent";
const STATE: &str = "home/.local/state/gfxfarm-agent";

/// Writes the agent as `agent-N`, with N for its major version, and gives the whole version.
fn agent_of_version(lab: &Lab, major: u8) -> String {
    let (file, version) = (format!("agent-{major}"), format!("{major}{}", &VERSION[1..]));
    let mark = "gfxfarm-agent version";
    let built = Path::new(CURRENT).with_file_name("gfxfarm-agent");
    lab.shell(&format!(
        "strip -o {file} '{}' && LC_ALL=C sed -i 's/{mark} {VERSION}/{mark} {version}/' {file}",
        built.display()
    ))
    .expect(0);
    version
}

/// A shell of an unprivileged user, whose PATH has only the system's tools.
fn at_home(lab: &Lab, script: &str) -> Process {
    let mut command = Command::new("setpriv");
    if lab.shell("id -u").stdout == "0\n" {
        command.args(["--reuid", "65534", "--regid", "65534", "--clear-groups"]);
    }
    command.args(["sh", "-c", script]).current_dir(lab.path("home"));
    command.env_clear().env("PATH", "/usr/bin:/bin").env("HOME", lab.path("home"));
    Process::start(command)
}

fn blob_of(lab: &Lab, file: &str) -> String {
    let hex = Digest::of(&fs::read(lab.path(file)).unwrap()).hex();
    format!("controller/blobs/{}/{hex}", &hex[..2])
}

#[test]
#[ignore = "needs gfxfarm-agent to be built, bubblewrap, binutils, curl and util-linux"]
fn a_volunteer_pastes_a_line_works_updates_refuses_what_is_tampered_with_and_leaves() {
    let lab = Lab::new();
    let farm = Farm::start(&lab, "");
    lab.shell("chmod 755 . && mkdir -m 777 home && for key in jobs agents forger; do gfxfarm key create $key; done").expect(0);
    let agent = |words: &str| at_home(&lab, &format!("exec ../{INSTALLED} {words}"));
    let shown = || farm.devices()[0].describe_agent();

    agent_of_version(&lab, 0);
    farm.gfxfarm("publish-agent agent-0 --key agents").expect(0);
    let invited =
        farm.gfxfarm("invite owner --publisher jobs.pub --agent-key agents.pub").expect(0);
    assert_has(&invited.stderr, "other people cannot reach");
    let [line] = Vec::from_iter(invited.stdout.lines())[..] else { panic!("{}", invited.stdout) };
    let paste = || {
        at_home(&lab, &format!("{line} --yes -- --cpu --sysfs {}", lab.path("tmp").display()))
            .wait()
    };

    lab.script(&blob_of(&lab, "agent-0"), "touch $HOME/ran");
    assert_ne!(paste().code, Some(0));
    assert_eq!(lab.path("home").read_dir().unwrap().count(), 0, "nothing ran, and nothing is left");
    fs::copy(lab.path("agent-0"), lab.path(&blob_of(&lab, "agent-0"))).unwrap();
    let joined = paste().expect(0).stdout;
    assert_has(&joined, "to download and");
    let start = joined.lines().find_map(|line| line.strip_prefix("To start the agent: ")).unwrap();
    assert!(start.starts_with(lab.path(INSTALLED).to_str().unwrap()), "{start}");
    let running = at_home(&lab, &format!("exec {start}"));
    eventually("it is online", || farm.devices().iter().any(|it| it.state == DeviceState::Idle));

    let private = "pwd; echo $HOME $0; ls /sys/class/net /sys/block; ! (pwd; env) | grep gfxfarm-test && ! ls /sys/class/net/*/address";
    lab.job_of(&format!("kind: command, cases: {{private: [sh, -c, {private:?}]}}"));
    farm.run("--key jobs").expect(Verdict::Passed);
    assert_has(agent("status").wait().expect(0).stdout, "Run: 1 case, with 0 failures");
    agent("set max-disk 3GB").wait().expect(0);
    agent("set max-disk plenty").wait().expect(2);
    eventually("it has the new limit", || {
        agent("status").wait().stdout.contains("max-disk 3.0 GB")
    });

    let newer = agent_of_version(&lab, 1);
    farm.gfxfarm("publish-agent agent-1 --key agents").expect(0);
    assert_has(shown(), "behind");
    assert_has(agent("update").wait().expect(0).stdout, &newer);
    eventually("it has updated", || shown() == newer);

    let refused = |why: &str| {
        assert_has(agent("update").wait().expect(4).stderr, why);
        assert_eq!(blob_of(&lab, INSTALLED), blob_of(&lab, "agent-1"));
    };
    agent_of_version(&lab, 2);
    farm.gfxfarm("publish-agent agent-2 --key agents").expect(0);
    fs::copy(lab.path("agent-0"), lab.path(&blob_of(&lab, "agent-2"))).unwrap();
    refused("do not match that digest");
    agent_of_version(&lab, 3);
    farm.gfxfarm("publish-agent agent-3 --key forger").expect(0);
    refused("signed");
    agent_of_version(&lab, 4);
    lab.shell("LC_ALL=C sed -i 's/libc[.]so[.]6/libc.so.9/' agent-4").expect(0);
    farm.gfxfarm("publish-agent agent-4 --key agents").expect(0);
    refused("does not start here");
    farm.run("--key jobs").expect(Verdict::Passed);

    agent("leave").wait().expect(0);
    running.wait().expect(0);
    assert!(farm.devices().is_empty() && !farm.gfxfarm("token list").stdout.contains("owner"));
    assert!(!lab.path(STATE).exists() && !lab.path(INSTALLED).exists());
}

#[test]
#[ignore = "needs gfxfarm-agent to be built, binutils, curl and util-linux"]
fn an_update_waits_for_the_shard_in_hand_and_one_that_dies_is_undone() {
    let lab = Lab::new();
    let farm = Farm::start(&lab, "");
    lab.shell("touch ledger && chmod 777 . ledger && mkdir -m 777 home && gfxfarm key create jobs && gfxfarm key create agents").expect(0);
    let (older, newer) = (agent_of_version(&lab, 0), agent_of_version(&lab, 1));
    farm.gfxfarm("publish-agent agent-0 --key agents").expect(0);
    let line =
        farm.gfxfarm("invite owner --publisher jobs.pub --agent-key agents.pub").expect(0).stdout;
    at_home(&lab, &format!("{} --yes -- --cpu --unconfined --sysfs ../tmp", line.trim()))
        .wait()
        .expect(0);
    let agent = |words: &str| at_home(&lab, &format!("exec ../{INSTALLED} {words}"));
    let runs =
        |version: &str| farm.devices().iter().any(|it| it.describe_agent().starts_with(version));

    let running = agent("");
    lab.job("targets: [cpu]", &[("waits", AWAIT_GO)]);
    let run = farm.submit("--key jobs");
    lab.await_start("waits");
    farm.gfxfarm("publish-agent agent-1 --key agents").expect(0);
    agent("update").wait().expect(0);
    eventually("it has noticed", || running.stderr().contains("updating, once"));
    assert!(runs(&older));
    lab.write("go", "");
    farm.finish(&run).expect(Verdict::Passed);
    eventually("it has updated", || runs(&newer));
    assert_eq!(lab.starts("waits"), 1);

    // As it would be left by a crash at its start, however long this test has taken.
    running.end_with(nix::sys::signal::Signal::SIGKILL);
    lab.write(&format!("{STATE}/update-trial"), &newer);
    let restarted = agent("");
    eventually("it has gone back", || runs(&older));
    assert_has(restarted.stderr(), "going back");

    let newest = agent_of_version(&lab, 2);
    farm.gfxfarm("publish-agent agent-2 --key agents").expect(0);
    agent("set auto-update true").wait().expect(0);
    eventually("it has updated by itself", || runs(&newest));
}

#[test]
#[ignore = "needs faketime"]
fn a_case_that_fails_after_the_machine_has_slept_is_charged_nothing() {
    let lab = Lab::new();
    let farm = Farm::start(&lab, "");
    lab.write("clock", "+0");
    let mut agent = lab.command(&format!("agent --cpu --controller {}", farm.url));
    let clock = lab.path("clock").display().to_string();
    // As in a suspend, the date moves on and the steady clock does not.
    agent.envs(lab.false_clock(&[("FAKETIME_TIMESTAMP_FILE", &clock), ("FAKETIME_NO_CACHE", "1")]));
    agent.env("GFXFARM_TOKEN", farm.new_token("lab"));
    let _agent = Process::start(agent);
    let sleeps =
        "[ -e $LAB/slept ] || { touch $LAB/slept; echo +8h >$LAB/clock; sleep 1; exit 1; }";
    lab.job("targets: [cpu]\nretry: {attempts: 1}", &[("sleeps", sleeps)]);
    assert_eq!((farm.run("").expect(Verdict::Passed).counts.passed, lab.starts("sleeps")), (1, 2));
}
