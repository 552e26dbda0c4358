//! The Windows agent under wine, working for a Linux controller.

use std::process::Command;

use gfxfarm_jobs::fault::Fault;
use gfxfarm_jobs::report::{Status, Verdict};
use gfxfarm_jobs::wire::DeviceState;

use crate::harness::{Ended, Farm, Lab, Process, assert_has, outcomes, repository};

/// A Windows installation in the lab, with a stand-in for HIP.
struct Wine<'a>(&'a Lab);

impl Wine<'_> {
    fn install(lab: &Lab) -> Wine<'_> {
        let wine = Wine(lab);
        std::fs::create_dir(lab.path("wine")).unwrap();
        // Otherwise it stops whenever only services are left.
        assert!(wine.command("wineserver", &["--persistent"]).status().unwrap().success());
        // The first command sets it up. `wineboot` would start a second service manager.
        wine.run(&["cmd", "/c", "exit"]).expect(0);
        let agent = std::env::var("GFXFARM_WINDOWS_AGENT").expect(".ci/windows names the agent");
        std::fs::copy(agent, lab.path("wine/drive_c/agent.exe")).unwrap();
        let sources = repository("tests/programs/windows");
        let script = format!(
            "cc=x86_64-w64-mingw32-gcc system=wine/drive_c/windows/system32; mkdir build \
             && $cc '{sources}/test.c' -o build/test.exe \
             && $cc -shared '{sources}/hip.c' -o $system/amdhip64_6.dll \
             && $cc -shared '{sources}/random.c' -o $system/bcryptprimitives.dll"
        );
        lab.shell(&script).expect(0);
        wine
    }

    fn command(&self, program: &str, arguments: &[&str]) -> Command {
        let mut command = Command::new(program);
        command.args(arguments).current_dir(self.0.root()).env("WINEPREFIX", self.0.path("wine"));
        command.env("WINEDEBUG", "-all").env("WINEDLLOVERRIDES", "mscoree,mshtml=");
        command.env_remove("DISPLAY");
        command
    }

    fn run(&self, arguments: &[&str]) -> Ended {
        Process::start(self.command("wine", arguments)).wait()
    }
}

impl Drop for Wine<'_> {
    /// Ends this installation's processes, and no other's.
    fn drop(&mut self) {
        let _ = self.command("wineserver", &["--kill"]).status();
    }
}

#[test]
#[ignore = "needs wine, mingw and the agent that .ci/windows builds"]
fn a_windows_service_works_through_a_pass_a_crash_and_a_hang() {
    let lab = Lab::new();
    let farm = Farm::start(&lab, "");
    let wine = Wine::install(&lab);
    let doctor = wine.run(&[r"C:\agent.exe", "doctor", "--probe", "exit 0"]).expect(0).stdout;
    assert_has(&doctor, "0000:1a:00.0  gfx1036  2 CUs");
    assert_has(&doctor, "0000:03:00.0  gfx1100  96 CUs");

    lab.write("wine/drive_c/token", farm.new_token("lab"));
    let service = format!(
        r#"C:\agent.exe --controller {} --token-file C:\token --state C:\state --name desk --no-integrated --probe "exit 0" --cool-down 1s"#,
        farm.url
    );
    wine.run(&["sc", "create", "gfxfarm-agent", "binpath=", &service]).expect(0);
    wine.run(&["sc", "start", "gfxfarm-agent"]).expect(0);
    farm.await_state("desk", DeviceState::Idle);

    let suite = |name: &str, more: &str, cases: &[&str]| {
        let cases = cases.iter().map(|case| format!("{case}: ['${{build}}/test.exe', {case}]"));
        format!(
            "{{name: {name}, kind: command, {more} cases: {{{}}}}}",
            Vec::from_iter(cases).join(", ")
        )
    };
    let settings = "name: j\ntargets: ['gfx1100:96/windows']\nretry: {attempts: 1}";
    let first = suite("first", "timeouts: {case: 20s},", &["pass", "crash", "hang"]);
    lab.write("job.yaml", format!("{settings}\nsuites: [{first}]"));
    let run = farm.submit("--build build");
    let results = farm.finish(&run).expect(Verdict::Failed);
    results.case("pass", Status::Passed);
    let crash = results.case("crash", Status::Failed);
    assert_eq!(outcomes(crash), ["crashed"]);
    assert_eq!(crash.attempts[0].fault, Some(Fault::Crash));
    assert_has(&results.text, "0xC0000005");
    assert_eq!(outcomes(results.case("hang", Status::Failed)), ["timed_out"]);

    // The hung test had a child, which has gone with it.
    assert_has(farm.gfxfarm(&format!("logs {run} hang")).stdout, "lingering");
    lab.write("job.yaml", format!("{settings}\nsuites: [{}]", suite("second", "", &["alone"])));
    farm.run("--build build").expect(Verdict::Passed);

    let paused = wine.run(&[r"C:\agent.exe", "pause", "--state", r"C:\state"]).expect(0);
    assert_has(paused.stdout, "its owner has paused it");
    farm.await_state("desk", DeviceState::Paused);
    wine.run(&["sc", "stop", "gfxfarm-agent"]);
    farm.await_state("desk", DeviceState::Offline);
    assert_has(lab.read("wine/drive_c/state/agent.log"), "stands aside");
}
