//! Blobs in a real S3 server.

use std::process::Command;

use gfxfarm_jobs::report::Verdict;

use crate::harness::{
    Farm, Lab, Process, SQLITE, assert_has, cutting_proxy, eventually, free_ports, limiting_proxy,
    slow_proxy,
};

const BLOBS: &str = "--blobs s3://blobs/farm";

/// A server with the bucket `blobs`.
struct S3 {
    endpoint: String,
    _weed: Process,
}

impl S3 {
    fn start(lab: &Lab) -> S3 {
        let (ports, mut weed) = (free_ports::<8>(), Command::new("weed"));
        weed.current_dir(lab.root())
            .env("AWS_ACCESS_KEY_ID", "farm")
            .env("AWS_SECRET_ACCESS_KEY", "test");
        weed.args(["server", "-s3", "-dir=.", "-ip=127.0.0.1", "-ip.bind=127.0.0.1"]);
        for (part, ports) in ["s3", "master", "volume", "filer"].iter().zip(ports.chunks(2)) {
            weed.arg(format!("-{part}.port={}", ports[0]));
            weed.arg(format!("-{part}.port.grpc={}", ports[1]));
        }
        let s3 =
            S3 { endpoint: format!("http://127.0.0.1:{}", ports[0]), _weed: Process::start(weed) };
        eventually("the bucket is made", || lab.shell(&s3.curl("-X PUT")).code == Some(0));
        s3
    }

    fn curl(&self, flags: &str) -> String {
        format!(
            "curl -sf --noproxy '*' --aws-sigv4 aws:amz:us-east-1:s3 -u farm:test {}/blobs {flags}",
            self.endpoint
        )
    }
}

fn environment(endpoint: &str, secret: &str) -> Vec<(&'static str, String)> {
    let all = [
        ("AWS_ENDPOINT", endpoint),
        ("AWS_ALLOW_HTTP", "true"),
        ("AWS_ACCESS_KEY_ID", "farm"),
        ("AWS_SECRET_ACCESS_KEY", secret),
    ];
    all.map(|(name, value)| (name, value.to_owned())).into()
}

#[test]
#[ignore = "needs SeaweedFS's weed, curl and faketime"]
fn builds_and_logs_can_live_in_s3_and_are_backed_up_however_slowly_it_answers() {
    let lab = Lab::new();
    let s3 = S3::start(&lab);
    let mut wrong = lab.command(&format!("controller --state other --listen 127.0.0.1:0 {BLOBS}"));
    wrong.envs(environment(&s3.endpoint, "mistaken"));
    assert_has(Process::start(wrong).wait().expect(2).stderr, "cannot write to --blobs");

    let mut farm =
        Farm::start_in(&lab, &format!("{BLOBS} {SQLITE}"), environment(&s3.endpoint, "test"));
    let proxy = cutting_proxy(&farm.url, 1, 4 << 20);
    farm.agent_via(&proxy.url, "a", "--cpu");
    lab.script("build/bin/tool", "echo kept in S3");
    lab.shell("head -c 20000000 /dev/urandom >build/ballast").expect(0);
    lab.job("", &[("tool", "${build}/bin/tool")]);
    let in_parts = limiting_proxy(&farm.url, 1 << 20);
    let results =
        farm.run(&format!("--build build --controller {in_parts}")).expect(Verdict::Passed);
    assert_eq!(proxy.cuts(), 1);
    assert_has(farm.gfxfarm(&format!("logs {}", results.run)).expect(0).stdout, "\nkept in S3");
    let (listing, build) =
        (lab.shell(&s3.curl("")).expect(0).stdout, results.targets[0].build.unwrap().hex());
    assert_has(&listing, &build);
    assert!(!listing.contains("parts/"), "{listing}");

    // The build takes at least 20 s, which by the backup's clock is four minutes.
    let mut backup = lab.command(&format!("backup saved --state controller {BLOBS}"));
    backup.envs(environment(&slow_proxy(&s3.endpoint, 1_000_000), "test"));
    backup.envs(lab.false_clock(&[("FAKETIME", "+0 x12"), ("FAKETIME_DONT_FAKE_MONOTONIC", "0")]));
    Process::start(backup).wait().expect(0);
    assert!(lab.path(&format!("saved/blobs/{}/{build}", &build[..2])).exists());
}
