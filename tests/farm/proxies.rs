//! A farm behind real nginx, and its database behind real pgbouncer.

use std::net::TcpStream;
use std::os::unix::fs::PermissionsExt;
use std::process::Command;

use gfxfarm_jobs::report::Verdict;

use crate::harness::{Farm, Lab, PostgresServer, Process, assert_has, eventually, free_ports};

fn serving(lab: &Lab, port: u16, program: &str, arguments: &[&str]) -> Process {
    let mut command = Command::new(program);
    command.args(arguments).current_dir(lab.root());
    let mut server = Process::start(command);
    eventually(&format!("{program} listens"), || {
        assert!(server.status().is_none(), "{}", server.stderr());
        TcpStream::connect(("127.0.0.1", port)).is_ok()
    });
    server
}

/// It answers with its own page of 403 or 404 while the lab has a file of that name.
fn nginx(lab: &Lab, upstream: &str, settings: &str) -> (Process, String) {
    let ([port], root) = (free_ports(), lab.root().display());
    let folders = ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"]
        .map(|it| format!("{it}_temp_path {root}/tmp/{it};"))
        .concat();
    let refusals = [403, 404].map(|it| format!("if (-f {root}/{it}) {{ return {it}; }}")).concat();
    lab.write("nginx.conf", format!(
        "daemon off; master_process off; user root; pid {root}/{port}.pid; events {{}} http {{ {folders} access_log {root}/access.log;
         server {{ listen 127.0.0.1:{port}; {settings} location / {{ {refusals} proxy_pass {upstream}; }} }} }}"
    ));
    let server =
        serving(lab, port, "nginx", &["-e", "stderr", "-c", &format!("{root}/nginx.conf")]);
    (server, format!("http://127.0.0.1:{port}"))
}

#[test]
#[ignore = "needs nginx"]
fn builds_and_outputs_pass_the_usual_limit_on_a_body_and_a_lower_one_is_named() {
    let lab = Lab::new();
    let mut farm = Farm::start(&lab, "");
    let (_nginx, url) = nginx(&lab, &farm.url, "");
    farm.agent_via(&url, "a", "--cpu");
    lab.shell("mkdir build && head -c 5000000 /dev/urandom >build/ballast").expect(0);
    let suite = lab.suite("s", "outputs: [copy]", &[("copies", "cp ${build}/ballast copy")]);
    lab.write("job.yaml", format!("name: test\nsuites:\n{suite}"));
    let run =
        farm.run(&format!("--build build --controller {url}")).expect(Verdict::Passed).run.clone();
    farm.gfxfarm(&format!("fetch {run} --out fetched")).expect(0);
    lab.shell("cmp build/ballast \"$(find fetched -name copy)\"").expect(0);
    assert_has(lab.read("access.log"), "\" 413 ");

    let (_strict, url) = nginx(&lab, &farm.url, "client_max_body_size 100k;");
    lab.write("build/more", "");
    let refused = farm.gfxfarm(&format!("submit job.yaml --build build --controller {url}"));
    assert_has(refused.expect(2).stderr, "raise the limit on a request's body in the proxy");
}

#[test]
#[ignore = "needs nginx"]
fn an_agent_outlives_a_proxys_refusals_and_still_stops_at_the_controllers() {
    let lab = Lab::new();
    let mut farm = Farm::start(&lab, "--lease-time 6s");
    let (_nginx, url) = nginx(&lab, &farm.url, "");
    farm.agent_via(&url, "a", "--cpu");
    lab.job("targets: [cpu]", &[("good", "true")]);
    for status in ["403", "404"] {
        lab.write(status, "");
        eventually("the agent is refused twice", || {
            lab.read("access.log").matches(&format!("poll HTTP/1.1\" {status} ")).count() > 1
        });
        std::fs::remove_file(lab.path(status)).unwrap();
        farm.run("").expect(Verdict::Passed);
    }
    let tokens: serde_json::Value = farm.gfxfarm("token list --json -").json();
    farm.gfxfarm(&format!("token revoke {}", tokens[1]["id"].as_str().unwrap())).expect(0);
    assert_has(farm.agents.remove("a").unwrap().wait().expect(4).stderr, "revoked");
}

fn pgbouncer(lab: &Lab, server: &PostgresServer, settings: &str) -> (Process, String) {
    let (mut url, [port]) = (server.url.parse::<reqwest::Url>().unwrap(), free_ports());
    lab.write("users.txt", format!("\"postgres\" \"{}\"\n", url.password().unwrap()));
    lab.write("pgbouncer.ini", format!(
        "[databases]\n* = host=127.0.0.1 port={}\n[pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = {port}\n\
         unix_socket_dir =\nauth_type = md5\nauth_file = users.txt\npool_mode = session\n{settings}\n",
        url.port().unwrap()
    ));
    // It refuses to run as root.
    std::fs::set_permissions(lab.root(), PermissionsExt::from_mode(0o755)).unwrap();
    let user = if lab.shell("id -u").stdout == "0\n" { &["-u", "nobody"][..] } else { &[] };
    url.set_port(Some(port)).unwrap();
    (
        serving(lab, port, "pgbouncer", &[user, &["pgbouncer.ini"]].concat()),
        format!("--database {url}"),
    )
}

#[test]
#[ignore = "needs PostgreSQL and pgbouncer"]
fn a_farm_runs_through_pgbouncer_once_it_has_the_setting_that_the_error_gives() {
    let (lab, server) = (Lab::new(), PostgresServer::start());
    let (_plain, database) = pgbouncer(&lab, &server, "");
    let refusal =
        lab.gfxfarm(&format!("controller --listen 127.0.0.1:0 {database}")).expect(2).stderr;
    let (_advised, database) = pgbouncer(&lab, &server, refusal.split('`').nth(1).unwrap());
    let mut farm = Farm::start(&lab, &database);
    farm.cpu_agents(&["a"]);
    lab.job("", &[("good", "true")]);
    farm.run("").expect(Verdict::Passed);
    assert_has(
        lab.gfxfarm(&format!("backup saved --state controller {database}")).expect(0).stdout,
        "runs: 1",
    );
}

#[test]
#[ignore = "needs PostgreSQL"]
fn the_first_requests_after_postgres_returns_succeed() {
    let (lab, mut server) = (Lab::new(), PostgresServer::start());
    let farm = Farm::start(&lab, &server.flag());
    // While it is stopped, its background work cannot find the dead connections first.
    let crowd = || Vec::from_iter((0..8).map(|_| farm.spawn_as(&farm.token, "token list")));
    crowd().into_iter().for_each(|asked| drop(asked.wait().expect(0)));
    let controller = farm.controller.as_ref().unwrap();
    controller.signal(nix::sys::signal::Signal::SIGSTOP);
    server.crash();
    server.start_again();
    let asking = crowd();
    controller.signal(nix::sys::signal::Signal::SIGCONT);
    asking.into_iter().for_each(|asked| drop(asked.wait().expect(0)));
}
