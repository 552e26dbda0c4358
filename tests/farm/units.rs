//! The shipped units' settings, reproduced with namespaces, since a test has no systemd to start them.

use std::process::Command;

use gfxfarm_jobs::report::Verdict;
use gfxfarm_jobs::wire::DeviceState;

use crate::harness::{CURRENT, Farm, Lab, Process, assert_has, eventually, repository};

/// What systemd mounts over for each setting. Some covers of /proc keep a sandbox from having its own.
const READ_ONLY: [(&str, &str); 5] = [
    ("ProtectKernelTunables=yes", "/proc/sys /proc/irq /proc/bus /sys"),
    ("ProtectHostname=yes", "/proc/sys/kernel/hostname /proc/sys/kernel/domainname"),
    ("ProtectKernelLogs=yes", "/proc/kmsg"),
    ("ReadOnlyPaths=/sys", "/sys"),
    ("ProtectSystem=strict", "/usr /etc"),
];

fn unit(name: &str) -> String {
    std::fs::read_to_string(repository(&format!("deploy/systemd/gfxfarm-{name}.service"))).unwrap()
}

fn setting<'a>(unit: &'a str, key: &str) -> &'a str {
    unit.lines().find_map(|line| line.strip_prefix(key)?.strip_prefix('=')).unwrap_or_default()
}

/// Runs gfxfarm as nobody, in a mount namespace of its own.
fn start_under(lab: &Lab, unit: &str, groups: &str, arguments: &str) -> Process {
    let has = |line: &str| unit.lines().any(|it| it == line);
    let mut script = String::new();
    if has("ProtectProc=invisible") {
        script += "mount -t proc -o hidepid=invisible proc /proc\n";
    }
    for (_, paths) in READ_ONLY.iter().filter(|(line, _)| has(line)) {
        script += &format!(
            "for path in {paths}; do [ ! -e $path ] || mount --rbind -o ro $path $path; done\n"
        );
    }
    let capabilities = |key| {
        String::from_iter(
            setting(unit, key).split_whitespace().map(|it| format!(",+{}", it[4..].to_lowercase())),
        )
    };
    let (ambient, bounding) =
        (capabilities("AmbientCapabilities"), capabilities("CapabilityBoundingSet"));
    let users = if has("PrivateUsers=yes") { "unshare --map-current-user" } else { "" };
    script += &format!(
        "exec setpriv --reuid 65534 --regid 65534 --groups {groups} --no-new-privs --inh-caps=-all{ambient} \
         --ambient-caps=-all{ambient} --bounding-set=-all{bounding} {users} ./gfxfarm {arguments}"
    );
    let mut command = Command::new("unshare");
    command.args(["--mount", "sh", "-ec", &script]).current_dir(lab.root());
    command.env_clear().env("PATH", "/usr/bin:/bin");
    Process::start(command)
}

/// With a copy of gfxfarm, and a folder `own` that belongs to nobody.
fn open_lab() -> Lab {
    let lab = Lab::new();
    lab.shell(&format!("chmod 755 . && cp '{CURRENT}' . && install -d -o 65534 own")).expect(0);
    lab
}

#[test]
#[ignore = "needs root, bubblewrap and util-linux"]
fn under_the_agents_unit_tests_can_be_confined_and_inherit_no_capability() {
    let lab = open_lab();
    let farm = Farm::start(&lab, "");
    lab.write("token", farm.new_token("lab"));
    let agent = |unit: &str, name: &str, flags: &str| {
        let own = format!("--name {name} --state own/{name} --label {name} {flags}");
        start_under(
            &lab,
            unit,
            "65534",
            &format!("agent --cpu --controller {} --token-file token {own}", farm.url),
        )
    };
    lab.job_of("kind: command, cases: {powerless: [grep, -E, '^CapEff:.0+$', /proc/self/status]}");
    for (name, flags) in [("confined", "--confine"), ("plain", "")] {
        let running = agent(&unit("agent"), name, flags);
        farm.await_state(name, DeviceState::Idle);
        assert_has(
            std::fs::read_to_string(format!("/proc/{}/status", running.id())).unwrap(),
            "CapAmb:\t0000000400000000",
        );
        farm.run("").expect(Verdict::Passed);
    }

    let _hardened =
        agent(&(unit("agent") + "ProtectKernelTunables=yes\n"), "hardened", "--confine");
    eventually("it cannot confine", || farm.gfxfarm("devices").stdout.contains("proc"));
}

#[test]
#[ignore = "needs root and util-linux"]
fn under_the_controllers_unit_a_key_that_belongs_to_its_group_can_be_read() {
    let (lab, unit) = (open_lab(), unit("controller"));
    let declared = std::fs::read_to_string(repository("deploy/systemd/sysusers.conf")).unwrap();
    assert_has(declared, &format!("g {} -", setting(&unit, "SupplementaryGroups")));
    let issued = rcgen::generate_simple_self_signed(["localhost".to_owned()]).unwrap();
    lab.write("chain.pem", issued.cert.pem());
    lab.write("key.pem", issued.signing_key.serialize_pem());
    lab.shell("chown 0:64999 key.pem && chmod 640 key.pem").expect(0);
    let serve =
        "controller --state own --listen 127.0.0.1:0 --tls-cert chain.pem --tls-key key.pem";
    assert_has(
        start_under(&lab, &unit, "65534", serve).wait().expect(2).stderr,
        "key.pem: Permission denied",
    );
    let mut controller = start_under(&lab, &unit, "64999", serve);
    eventually("it listens", || {
        assert!(controller.status().is_none(), "{}", controller.stderr());
        controller.stdout().contains("https://")
    });
}
