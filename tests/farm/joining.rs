//! From an operator's invitation to a volunteer's agent, and back out again.

use std::os::unix::fs::PermissionsExt;

use gfxfarm_jobs::report::Verdict;
use gfxfarm_jobs::wire::{DeviceState, TokenSummary};
use nix::sys::signal::Signal;

use crate::harness::{Farm, Gpu, HANG, Lab, Process, assert_has, eventually};

/// With an empty sysfs, so that the agent does not stand aside for this machine's battery.
const CPU: &str = "--cpu --sysfs tmp";
const ENROLMENT: &str = ".local/state/gfxfarm-agent/enrolment.json";

fn invite(lab: &Lab, farm: &Farm) -> String {
    if !lab.path("key").exists() {
        lab.gfxfarm("key create key").expect(0);
    }
    farm.gfxfarm("invite owner --publisher key.pub").expect(0).stdout.trim().to_owned()
}

/// Joins, starts the agent with no flag that names the farm, and gives its name.
fn volunteer(lab: &Lab, farm: &mut Farm, flags: &str) -> String {
    let flags = format!("--unconfined {flags}");
    lab.gfxfarm(&format!("join {} --yes -- {flags}", invite(lab, farm))).expect(0);
    let name = tokens(farm).pop().unwrap().agent.unwrap().to_string();
    farm.agents.insert(name.clone(), lab.spawn(&format!("agent {flags}")));
    farm.await_state(&name, DeviceState::Idle);
    name
}

fn tokens(farm: &Farm) -> Vec<TokenSummary> {
    farm.gfxfarm("token list --json -").expect(0).json()
}

fn job(lab: &Lab, settings: &str, script: &str) {
    let suite = format!("{{name: s, kind: command, cases: {{a: [sh, -c, {script:?}]}}}}");
    lab.write("job.yaml", format!("name: test\n{settings}\nsuites: [{suite}]"));
}

fn is_private(lab: &Lab, file: &str) -> bool {
    lab.path(file).metadata().unwrap().permissions().mode() & 0o077 == 0
}

#[test]
fn joining_shows_the_machine_and_the_risks_and_spends_the_invitation_only_on_a_yes() {
    let lab = Lab::new();
    let farm = Farm::start(&lab, "");
    let (invitation, gpu) = (invite(&lab, &farm), lab.host("desktop", &[Gpu::GFX1100]));
    let join = format!("join {invitation} -- {gpu}");
    let unanswered = lab.gfxfarm(&join).expect(2);
    let key = lab.read("key.pub");
    for part in
        ["gfx1100", "The farm will see", "end your desktop session", key.lines().last().unwrap()]
    {
        assert_has(&unanswered.stdout, part);
    }
    let no_gpu = lab.hardware("empty", &[]);
    assert_has(
        lab.gfxfarm(&format!("join {invitation} --yes -- {no_gpu}")).expect(4).stderr,
        "no GPU",
    );
    let cut = &invitation[..invitation.len() - 20];
    assert_has(lab.gfxfarm(&format!("join {cut} --yes")).expect(2).stderr, "cut short");
    assert_has(farm.gfxfarm("token list").expect(0).stdout, "invitation, until");

    lab.write("answers", "y\nn\n");
    let joined = lab.shell(&format!("HOME=$PWD XDG_STATE_HOME= gfxfarm {join} <answers")).expect(0);
    assert_has(&joined.stdout, "Joined as owner-");
    assert_has(&joined.stdout, "gfxfarm agent --state");
    assert!(is_private(&lab, ENROLMENT) && is_private(&lab, "key"));

    assert_has(lab.gfxfarm(&join).expect(2).stderr, "this machine has joined");
    let again = lab.gfxfarm(&format!("join {invitation} --yes --state second -- --cpu")).expect(4);
    assert_has(again.stderr, "has been used");
    let elsewhere = lab.gfxfarm(&format!("agent --cpu --controller {}/other", farm.url)).expect(2);
    assert_has(elsewhere.stderr, "use another --state");
    assert_has(lab.gfxfarm("key create key").expect(2).stderr, "never replaced");
}

#[test]
fn the_service_is_installed_with_the_agents_flags_and_the_proxy() {
    let lab = Lab::new();
    let farm = Farm::start(&lab, "");
    lab.script("bin/systemctl", "echo \"$@\" >>systemctl.log");
    let join = format!("join {} --yes --service -- --cpu", invite(&lab, &farm));
    let mut command = lab.command(&join);
    command.env("PATH", lab.path("bin")).env("https_proxy", &farm.url);
    Process::start(command).wait().expect(0);

    let file = ".config/systemd/user/gfxfarm-agent.service";
    assert!(is_private(&lab, file));
    assert_has(lab.read(file), &format!("Environment=\"https_proxy={}\"", farm.url));
    assert_has(lab.read("systemctl.log"), "--user enable --now gfxfarm-agent.service");
    let unit = lab.read(file);
    let start = unit.lines().find_map(|line| line.strip_prefix("ExecStart=")).unwrap();
    let _agent = lab.spawn(start.split_once("gfxfarm\" ").unwrap().1);
    eventually("the service's agent is online", || farm.devices().len() == 1);
}

#[test]
fn a_volunteer_gets_only_signed_work_and_status_says_so() {
    let lab = Lab::new();
    let mut farm = Farm::start(&lab, "");
    let name = volunteer(&lab, &mut farm, CPU);
    assert_eq!(farm.devices()[0].volunteer.as_deref(), Some("owner"));
    lab.script("build/test", "exit 0");
    job(&lab, "targets: [cpu]", "${build}/test");
    lab.gfxfarm("key create other").expect(0);
    for key in ["", "--key other"] {
        let run = farm.submit(&format!("--build build {key}"));
        let status = farm.gfxfarm(&format!("status {run}")).expect(3).stdout;
        assert_has(status, &format!("{name}/cpu runs only signed work, and the job is not signed"));
    }
    assert_eq!(farm.run("--build build --key key").counts.passed, 1);
    assert!(!farm.stop_agent(&name, Signal::SIGTERM).stderr.contains("refusing"));
}

#[test]
fn an_unsigned_run_does_not_wait_for_a_volunteer() {
    let lab = Lab::new();
    let mut farm = Farm::start(&lab, "");
    farm.cpu_agents(&["lab"]);
    volunteer(&lab, &mut farm, &lab.host("desktop", &[Gpu::GFX1100]));
    job(&lab, "", "true");
    let results = farm.run("").expect(Verdict::Passed);
    assert_eq!(results.targets.len(), 1);
    assert_has(results.reasons.join("\n"), "volunteers take no part");
}

#[test]
fn a_revoked_agent_is_locked_out_and_its_work_goes_to_another() {
    let lab = Lab::new();
    let mut farm = Farm::start(&lab, "--lease-time 10m");
    let name = volunteer(&lab, &mut farm, CPU);
    job(&lab, "retry: {attempts: 1}", &format!("[ $GFXFARM_AGENT = lab ] || {HANG}"));
    let run = farm.submit("--key key");
    let has_begun = || farm.agents[&name].stderr().contains(&format!("takes {run}.1 "));
    eventually("the volunteer has the case", has_begun);

    farm.gfxfarm(&format!("token revoke {}", tokens(&farm).pop().unwrap().id)).expect(0);
    assert_has(farm.agents.remove(&name).unwrap().wait().expect(4).stderr, "revoked");
    assert_has(lab.gfxfarm("agent --cpu").expect(4).stderr, "revoked");
    assert_has(lab.gfxfarm("agent status").stdout, "the farm has refused it");
    assert!(farm.devices().is_empty());
    farm.cpu_agents(&["lab"]);
    farm.finish(&run).expect(Verdict::Passed);
}
