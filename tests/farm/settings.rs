//! Where a service's settings come from.

use crate::harness::{Farm, Lab, Process, assert_has, eventually};

#[test]
fn a_flag_beats_a_variable_which_beats_the_file() {
    let lab = Lab::new();
    let farm = Farm::start(&lab, "");
    lab.write("agent.token", &farm.token);
    let file = "\u{feff}# As Notepad saves it.\r\ncpu: true\r\nlabel: [a, b]\r\nname: file\r\ntoken-file: agent.token\r\n";
    lab.write("agent.yaml", format!("{file}controller: {}\r\n", farm.url));

    for (flag, variable, name) in
        [("", None, "file"), ("", Some("env"), "env"), ("--name flag", Some("env"), "flag")]
    {
        let mut command = lab.command(&format!("agent --config agent.yaml --state {name} {flag}"));
        command.envs(variable.map(|name| ("GFXFARM_NAME", name)));
        let _agent = Process::start(command);
        eventually("the agent has joined", || !farm.states_of(name).is_empty());
    }
    assert!(
        farm.devices().iter().all(|device| device.arch == "cpu" && device.labels == ["a", "b"])
    );
}

#[test]
fn a_mistake_in_the_file_is_named() {
    let lab = Lab::new();
    for (file, words) in [
        ("listn: 127.0.0.1:0", "farm.yaml: unknown key `listn`; did you mean `listen`?"),
        ("listen: [a, b]", "farm.yaml: `listen` takes one"),
        ("listen: {", "line"),
        ("public: no", "farm.yaml: `public` takes true or false"),
        ("lease-time: soon", "--lease-time"),
    ] {
        lab.write("farm.yaml", file);
        assert_has(lab.gfxfarm("controller --config farm.yaml").expect(2).stderr, words);
    }
}
