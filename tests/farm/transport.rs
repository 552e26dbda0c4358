//! TLS, proxies and what may cross them. Only a test's own proxy knows the name `farm.test`.

use nix::sys::signal::Signal;
use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};

use crate::harness::{Ended, Lab, Process, assert_has, eventually, forward_proxy, serve_refusal};

/// Writes `NAME.pem`, a CA, and `NAME.cert` and `NAME.key`, which it has issued.
fn certify(lab: &Lab, name: &str) {
    let mut authority = CertificateParams::default();
    authority.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    authority.distinguished_name.push(DnType::CommonName, name);
    let authority = CertifiedIssuer::self_signed(authority, KeyPair::generate().unwrap()).unwrap();
    let names = CertificateParams::new(["127.0.0.1", "farm.test"].map(String::from)).unwrap();
    let key = KeyPair::generate().unwrap();
    lab.write(&format!("{name}.pem"), format!("\u{feff}{}", authority.pem().replace('\n', "\r\n")));
    lab.write(&format!("{name}.cert"), names.signed_by(&key, &authority).unwrap().pem());
    lab.write(&format!("{name}.key"), key.serialize_pem());
}

fn controller(lab: &Lab, flags: &str) -> (Process, String) {
    let mut process = lab.spawn(&format!("controller --state farm --listen 127.0.0.1:0 {flags}"));
    eventually("the controller listens", || {
        assert!(process.status().is_none(), "{}", process.stderr());
        process.stdout().ends_with('\n')
    });
    let url = process.stdout().split_whitespace().last().unwrap().to_owned();
    (process, url)
}

fn through(lab: &Lab, proxy: &str, arguments: &str) -> Process {
    let mut command = lab.command(arguments);
    command.env("HTTP_PROXY", proxy).env("HTTPS_PROXY", proxy);
    Process::start(command)
}

#[test]
fn a_volunteer_behind_a_proxy_joins_and_works_over_tls_with_a_private_ca() {
    let lab = Lab::new();
    certify(&lab, "ours");
    let (_controller, url) = controller(&lab, "--tls-cert ours.cert --tls-key ours.key");
    let operate = |command: &str| -> Ended {
        lab.gfxfarm(&format!(
            "{command} --controller {url} --token-file farm/admin.token --ca ours.pem"
        ))
    };
    // A client that never finishes its handshake must hold up no other.
    let _silent = std::net::TcpStream::connect(url.trim_start_matches("https://")).unwrap();
    lab.gfxfarm("key create key").expect(0);
    let invitation = operate("invite owner --publisher key.pub --public-url https://farm.test");
    let (proxy, requests) = forward_proxy(&url);
    let join = format!("join {} --yes -- --cpu", invitation.expect(0).stdout);
    through(&lab, &proxy, &join).wait().expect(0);

    let _agent = through(&lab, &proxy, "agent --cpu --unconfined --sysfs tmp");
    lab.write(
        "job.yaml",
        "{name: j, targets: [cpu], suites: [{name: s, kind: command, cases: {a: ['true']}}]}",
    );
    assert_eq!(operate("submit job.yaml --key key --wait --json -").results().counts.passed, 1);
    let seen = Vec::from_iter(requests.try_iter());
    assert!(
        seen.len() > 1 && seen.iter().all(|it| it.starts_with("CONNECT farm.test:443")),
        "{seen:?}"
    );
}

#[test]
fn a_certificate_from_another_ca_is_refused() {
    let lab = Lab::new();
    certify(&lab, "ours");
    certify(&lab, "theirs");
    let (_controller, url) = controller(&lab, "--tls-cert theirs.cert --tls-key theirs.key");
    let status = format!("status --controller {url} --token-file farm/admin.token");
    assert_has(lab.gfxfarm(&format!("{status} --ca ours.pem")).expect(4).stderr, "certificate");
    assert_has(lab.gfxfarm(&format!("{status} --ca ours.key")).expect(2).stderr, "no certificate");
    lab.gfxfarm(&format!("{status} --ca theirs.pem")).expect(0);

    let start = "controller --state other --listen 127.0.0.1:0 --tls-cert";
    for (files, why) in [
        ("ours.cert --tls-key theirs.key", "cannot use --tls-cert with --tls-key"),
        ("ours.key --tls-key ours.key", "ours.key: expected a PEM certificate"),
    ] {
        assert_has(lab.gfxfarm(&format!("{start} {files}")).expect(2).stderr, why);
    }
}

#[test]
fn no_token_crosses_plain_http_to_another_machine_unless_that_is_allowed() {
    let lab = Lab::new();
    let (_controller, url) = controller(&lab, "");
    let (proxy, requests) = forward_proxy(&url);
    lab.gfxfarm("key create key").expect(0);
    let invite = format!(
        "invite owner --publisher key.pub --controller {url} --token-file farm/admin.token \
         --public-url http://farm.test --allow-plain-http"
    );
    let join = format!("join {} --yes", lab.gfxfarm(&invite).expect(0).stdout);
    let remote = "--controller http://farm.test --token-file farm/admin.token";
    for command in [format!("status {remote}"), format!("agent --cpu {remote}"), join] {
        assert_has(through(&lab, &proxy, &command).wait().expect(2).stderr, "--allow-plain-http");
    }
    assert!(requests.try_recv().is_err());

    through(&lab, &proxy, &format!("status {remote} --allow-plain-http")).wait().expect(0);
    assert_has(requests.try_recv().unwrap(), "GET http://farm.test/v1/runs");
}

#[test]
fn an_agent_that_is_told_to_upgrade_says_so_and_stops() {
    let lab = Lab::new();
    lab.write("token", "any");
    let url = serve_refusal(426, "upgrade the agent");
    let agent = lab.gfxfarm(&format!("agent --cpu --controller {url} --token-file token"));
    assert_has(agent.expect(4).stderr, "error: upgrade the agent");
}

#[test]
fn sighup_takes_up_a_renewed_certificate_and_an_expired_one_is_never_used() {
    let lab = Lab::new();
    certify(&lab, "ours");
    let flags = "--tls-cert ours.cert --tls-key ours.key";
    let (controller, url) = controller(&lab, flags);
    let status = || {
        lab.gfxfarm(&format!(
            "status --controller {url} --token-file farm/admin.token --ca ours.pem"
        ))
    };
    certify(&lab, "ours");
    status().expect(4);
    controller.signal(Signal::SIGHUP);
    eventually("the new certificate is in use", || status().code == Some(0));

    let (mut expired, key) = (CertificateParams::default(), KeyPair::generate().unwrap());
    expired.not_after = rcgen::date_time_ymd(2020, 1, 1);
    lab.write("ours.cert", expired.self_signed(&key).unwrap().pem());
    lab.write("ours.key", key.serialize_pem());
    controller.signal(Signal::SIGHUP);
    eventually("it is refused", || {
        controller.stderr().contains("the old certificate stays in use")
    });
    status().expect(0);
    let start = lab.gfxfarm(&format!("controller --state other --listen 127.0.0.1:0 {flags}"));
    assert_has(start.expect(2).stderr, "--tls-cert ours.cert: it expired on");
}
