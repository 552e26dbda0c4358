//! What a volunteer's tests can and cannot reach.

use std::net::TcpListener;

use gfxfarm_jobs::fault::Fault;
use gfxfarm_jobs::result::Outcome::{Crashed, Failed, Interrupted, Passed, TimedOut};
use gfxfarm_jobs::wire::{Condition, ShardLog};
use serde_json::json;

use crate::devices::host;
use crate::farm::{Farm, scripts, with};

/// A machine whose home directory holds the agent's state, as it does after `join`.
fn at_home(mut farm: Farm) -> Farm {
    farm.env.push(("HOME", farm.path("").display().to_string()));
    farm.write("diary", "dear diary\n");
    farm.write("state/token", "secret\n");
    farm.start();
    farm
}

fn volunteer(flags: &[&str]) -> Farm {
    at_home(Farm::new(&[&["--cpu", "--volunteer", "--token-file", "state/token"], flags].concat()))
}

#[test]
#[ignore = "needs bubblewrap and bash"]
fn a_confined_job_cannot_do_what_an_unconfined_one_can() {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let port = listener.local_addr().unwrap().port();
    for (flags, outcome) in [(&["--unconfined"][..], Passed), (&[], Failed)] {
        let mut farm = volunteer(flags);
        farm.build = Some(farm.tree(&[("library", b"")]));
        let ran = farm.run(&scripts(&[
            "cat $SITE/diary",
            "cat $SITE/state/token",
            "(echo >> ${build}/library) 2>/dev/null",
            &format!("bash -c 'echo > /dev/tcp/127.0.0.1/{port}'"),
            &format!("kill -0 {}", std::process::id()),
        ]));
        assert_eq!(ran.outcomes(), [outcome; 5], "{ran:?}");
        let writes = farm.run(&scripts(&["echo > ${build}/output"])).outcomes();
        assert_eq!(
            writes,
            [if outcome == Passed { Passed } else { Interrupted }],
            "it is not the build's fault"
        );
        farm.run(&scripts(&["echo > $SITE/planted"]));
        assert_eq!(farm.path("planted").exists(), outcome == Passed);
    }
    listener.set_nonblocking(true).unwrap();
    assert_eq!(listener.incoming().map_while(Result::ok).count(), 1);
}

#[test]
#[ignore = "needs bubblewrap"]
fn a_confined_job_still_writes_its_own_files_crashes_and_hangs() {
    let mut farm = volunteer(&[]);
    let works = "echo > here && echo > $HOME/it && echo > /tmp/it && echo > /dev/shm/it \
                 && test $(id -un)@$(uname -n) = gfxfarm@gfxfarm";
    let ran = farm.run(&scripts(&[works, "kill -SEGV $$"]));
    assert_eq!((ran.outcomes(), ran.last().fault()), (vec![Passed, Crashed], Some(Fault::Crash)));
    let ran = farm.run(&with(scripts(&["sleep 600"]), "timeouts", json!({"case": "1s"})));
    assert_eq!((ran.outcomes(), ran.close.broke), (vec![TimedOut], None));
}

#[test]
#[ignore = "needs bubblewrap"]
fn the_agent_does_not_read_the_home_directory_on_a_jobs_behalf() {
    let mut farm = volunteer(&[]);
    let named = json!({"kind": "conv", "runner": "builtin", "cases": farm.path("diary")});
    assert!(farm.list(&named).gave_back().contains("does not share"));

    let link = b"#!/bin/sh\nln -sf $SITE/diary ../scratch/listing.txt; exit 1\n";
    farm.files = Some(farm.tree(&[("test", link)]));
    let listed = farm.list(&json!({"kind": "gtest", "program": "./test"}));
    assert!(listed.suite_failure().reason().unwrap().contains("replaced the file"));
}

#[test]
#[ignore = "needs bubblewrap"]
fn a_builds_probe_is_confined_and_sees_only_its_own_gpu() {
    let probe = "[ -n \"$ROCM_PATH\" ] && [ -e $ROCM_PATH/hip ] || exit 69; ! [ -e $SITE/diary ]";
    let mut farm = host(&["--confine", "--probe", probe]);
    for node in ["kfd", "dri/renderD128", "dri/renderD129"] {
        farm.write(&format!("dev/{node}"), "");
    }
    farm.device = "0000:07:00.0";
    let mut farm = at_home(farm);
    assert!(matches!(farm.settled(None), Condition::Unproven { .. }));
    farm.build = Some(farm.tree(&[("hip", b""), ("lib/libamdhip64.so", b"")]));
    let sees =
        "cd $SITE/dev; test \"$(echo kfd* dri/* $ROCR_VISIBLE_DEVICES)\" = 'kfd dri/renderD129 0'";
    assert_eq!(farm.run(&scripts(&[sees])).outcomes(), [Passed]);
}

#[test]
fn an_agent_that_cannot_confine_says_why_and_takes_no_work() {
    let mut farm = Farm::new(&["--cpu", "--volunteer", "--quiet-time", "1s", "--sysfs", "sys"]);
    farm.write("sys/empty", "");
    farm.env.push(("PATH", farm.path("bin").display().to_string()));
    farm.start();
    farm.paused_for("bubblewrap is not installed");
    farm.write("bin/bwrap", "#!/bin/sh\necho bwrap: no user namespaces >&2; exit 1\n");
    farm.paused_for("no user namespaces");
    assert!(farm.control("status").contains("--unconfined"));

    farm.write("proc/sys/kernel/apparmor_restrict_unprivileged_userns", "1\n");
    farm.paused_for("gfxfarm-agent apparmor | sudo");

    volunteer(&["--share", "."]).paused_for("which holds");
}

#[test]
fn uploads_name_neither_the_user_nor_the_home_nor_the_host() {
    let mut farm = Farm::new(&["--cpu", "--volunteer", "--unconfined"]);
    farm.env.push(("USER", "annabel".into()));
    let mut farm = at_home(farm);
    let tells = "pwd > out; echo \"$USER@$(uname -n) $HOME/x $PWD\"; exit 1";
    let ran = farm.run(&with(scripts(&[tells]), "outputs", json!(["out"])));
    let output = farm.evidence(ran.last()).output;
    assert!(
        output.contains("user@host /home/user/") && output.contains(" /gfxfarm/work/"),
        "{output}"
    );

    let log = serde_json::to_string(&farm.unpack::<ShardLog>(ran.close.log.unwrap())).unwrap();
    let (archive, place) = (farm.blob(ran.close.outputs.unwrap()), farm.path("fetched"));
    std::fs::create_dir(&place).unwrap();
    gfxfarm_jobs::archive::unpack(&archive[..], &place, &mut Default::default()).unwrap();
    let all = format!("{ran:?} {log} {}", farm.read("fetched/out"));
    let home = farm.path("").file_name().unwrap().to_str().unwrap().to_owned();
    assert!(!all.contains("annabel") && !all.contains(&home), "{all}");
}
