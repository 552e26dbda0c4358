//! The dashboard, the HTML report and the metrics, over HTTP.

use gfxfarm_jobs::report::Verdict;
use gfxfarm_jobs::wire::DeviceState;
use reqwest::Method;

use crate::harness::{
    AWAIT_GO, Farm, Gpu, HANG, HANG_LINE, Lab, Visitor, assert_has, eventually, numbered,
};

pub const MARKUP: &str = "<img src=x onerror=alert(1)>&amp;";

/// A run in which one case hangs a GPU once, and one with markup in its name and output fails.
pub fn troubled_run<'a>(lab: &'a Lab, flags: &str) -> (Farm<'a>, String) {
    let mut farm = Farm::start(lab, flags);
    farm.gpu_agents(Gpu::GFX1100, &["a", "b"]);
    let softmax = format!("[ $GFXFARM_ATTEMPT != 1 ] || {{ echo reducing; {HANG_LINE}; {HANG}; }}");
    let wrong = format!("test -e $LAB/fixed || {{ echo 'said </pre>{MARKUP}'; exit 1; }}");
    lab.job("", &[("good", "true"), ("softmax", &softmax), ("wrong", &wrong)]);
    lab.write("job.yaml", lab.read("job.yaml").replace(" wrong:", &format!(" '{MARKUP}':")));
    let run = farm.run("").expect(Verdict::Failed).run.to_string();
    (farm, run)
}

#[test]
fn reading_takes_a_token_and_acting_takes_the_right_one_from_our_own_pages() {
    let lab = Lab::new();
    let mut farm = Farm::start(&lab, "");
    farm.cpu_agents(&["a"]);
    let mut visitor = Visitor::of(&farm.url);
    for path in ["/", "/runs", "/runs/x/report.json", "/fleet", "/history", "/metrics"] {
        assert_eq!(visitor.get(path).status, 401, "{path}");
    }
    assert_eq!(visitor.sign_in("gfxfarm_unknown").status, 401);
    assert_eq!(visitor.sign_in(&farm.new_token("lab")).status, 401);

    let welcome = visitor.sign_in(&farm.new_token("read"));
    assert_eq!(welcome.headers["location"], "/fleet");
    assert_has(welcome.headers["set-cookie"].to_str().unwrap(), "HttpOnly; SameSite=Lax");
    let fleet = visitor.get("/fleet");
    assert_has(fleet.headers["content-security-policy"].to_str().unwrap(), "default-src 'none'");
    assert!(fleet.body.contains("/cpu") && !fleet.body.contains("Drain"));
    for action in ["/fleet/a/cpu/drain", "/runs/x/cancel", "/runs/x/retry"] {
        assert_eq!(visitor.post(action, "").status, 403, "{action}");
    }

    visitor.sign_in(&farm.token);
    for (name, value) in
        [("origin", "http://other.invalid"), ("sec-fetch-site", "same-site"), ("accept", "*/*")]
    {
        let forged = visitor.send(Method::POST, "/fleet/a/cpu/drain", |it| it.header(name, value));
        assert_eq!(forged.status, 403, "{name}");
    }
    assert_eq!(visitor.post("/v1/devices/a/cpu/drain", "").status, 401, "the API takes no cookie");
    assert_eq!(farm.states_of("a"), [DeviceState::Idle]);
    assert_eq!(visitor.post("/fleet/a/cpu/drain", "").status, 303);
    assert_eq!(farm.states_of("a"), [DeviceState::Drained]);
}

#[test]
fn a_public_farm_shows_everyone_what_went_wrong_as_text_and_lets_nobody_act() {
    let lab = Lab::new();
    let (farm, run) = troubled_run(&lab, "--public");
    let visitor = Visitor::of(&farm.url);
    assert_has(visitor.page("/"), "1 case failed");
    let page = visitor.page(&format!("/runs/{run}"));
    for part in ["1 failed", "1 flaky", "gpu_hang", "mark hang", "rect class=\"retry\" x="] {
        assert_has(&page, part);
    }
    let links = page.split("href=\"").skip(1).filter_map(|rest| rest.split('"').next());
    let links = links.filter(|link| link.starts_with('/') && !link.ends_with(".json"));
    let pages = links.map(|link| visitor.page(&link.replace("&amp;", "&"))).collect::<String>();
    for part in ["MES failed to respond", "61 °C", "#!/bin/sh", "said &#60;/pre&#62;&#60;img"] {
        assert_has(&pages, part);
    }
    assert!(!pages.contains("<img") && !page.contains("<img"));

    assert_has(visitor.page(&format!("/runs/{run}/case?name=good")), "Log of shard");
    let unknown = visitor.get(&format!("/runs/{run}/case?name=<b>"));
    assert_eq!(unknown.status, 404);
    assert_has(unknown.body, "has no case called &#60;b&#62;");
    assert_eq!(visitor.post(&format!("/runs/{run}/retry"), "").status, 403);
    assert_eq!(visitor.post(&format!("/v1/runs/{run}/retry"), "").status, 401);
    assert_eq!(visitor.get(&format!("/v1/blobs/{}", "0".repeat(64))).status, 401);

    let metrics = visitor.page("/metrics");
    for sample in [
        r#"gfxfarm_devices{arch="gfx1100",os="linux",state="quarantined"} 0"#,
        r#"gfxfarm_last_run_verdict{job="test",verdict="failed"} 1"#,
        r#"gfxfarm_runs_last_day{job="test",verdict="passed"} 0"#,
        "gfxfarm_open_runs 0",
    ] {
        assert_has(&metrics, sample);
    }
}

#[test]
fn work_with_no_device_shows_as_waiting_and_wanted_and_a_large_cause_is_abridged() {
    let lab = Lab::new();
    let mut farm = Farm::start(&lab, "--public");
    farm.gpu_agents(Gpu::GFX1100, &["a"]);
    lab.job("targets: [gfx1100, gfx1250]", &numbered(150, AWAIT_GO));
    let (run, visitor) = (farm.submit(""), Visitor::of(&farm.url));
    eventually("a case has started", || !lab.read("ledger").is_empty());

    let page = visitor.page(&format!("/runs/{run}"));
    assert_has(&page, "no gfx1250 device online");
    assert_has(&page, "data-refresh");
    assert_has(visitor.page(&format!("/runs/{run}/case?name=case-149")), "no result yet");
    assert_has(visitor.page("/fleet").split("id=\"wanted\"").nth(1).unwrap(), "gfx1250");
    let metrics = visitor.page("/metrics");
    assert_has(&metrics, r#"gfxfarm_open_suites{state="stalled",target="gfx1250"} 1"#);
    assert_has(&metrics, r#"gfxfarm_open_cases{target="gfx1100/linux"} 150"#);

    farm.gfxfarm(&format!("cancel {run}"));
    let page = visitor.page(&format!("/runs/{run}?target=gfx1100/linux"));
    assert_has(&page, "150 not run");
    assert_has(&page, "and 50 more");
    assert!(!page.contains("data-refresh"));
}

#[test]
fn an_html_report_is_one_file_that_holds_the_evidence() {
    let lab = Lab::new();
    lab.job("", &[("good", "true"), ("wrong", "echo 'off by <b>one</b>'; exit 1")]);
    lab.gfxfarm("run job.yaml --cpu-agents 1 --html report.html").expect(1);
    let report = lab.read("report.html");
    for part in
        ["<style>", "1 failed", "on the CPU and no GPU", "off by &#60;b&#62;one", "#!/bin/sh"]
    {
        assert_has(&report, part);
    }
    assert!(report.split("href=\"").skip(1).all(|address| address.starts_with('#')));
    assert!(["<script", "<form", "src="].iter().all(|outside| !report.contains(outside)));
}

#[test]
fn history_shows_since_when_a_case_fails_and_trends_show_each_runs_kernel_time() {
    let lab = Lab::new();
    let mut farm = Farm::start(&lab, "--public");
    farm.cpu_agents(&["a"]);
    lab.write("cases.txt", "MIOpenDriver conv -n 1 -c 2 -H 8 -W 8 -k 2 -y 1 -x 1 -F 1");
    lab.job("", &[("sum", "test ! -e $LAB/broken")]);
    let conv = "  - {name: tiny, kind: conv, runner: builtin, cases: cases.txt}\n";
    lab.write("job.yaml", lab.read("job.yaml") + conv);
    let good = farm.run("").expect(Verdict::Passed).run.clone();
    lab.write("broken", "");
    let bad = farm.run("").expect(Verdict::Failed).run.clone();

    let visitor = Visitor::of(&farm.url);
    let history = visitor.page("/history?job=test&case=sum");
    assert_has(&history, &format!("First failing</dt><dd><a href=\"/runs/{bad}\""));
    assert_has(&history, &format!("Last passing</dt><dd><a href=\"/runs/{good}\""));
    let point = history.split("href=\"").find(|link| link.contains("/case?")).unwrap();
    let point = point.split('"').next().unwrap().replace("&#38;", "&");
    assert_has(visitor.page(&point), "badge good");
    assert_eq!(visitor.page("/history").matches("<circle").count(), 2);

    visitor.send(Method::POST, &format!("/v1/runs/{bad}/gate"), |request| {
        request.bearer_auth(&farm.token).json(&serde_json::json!({}))
    });
    assert_has(visitor.page(&format!("/runs/{bad}")), "1 case newly failed");
}

#[test]
fn the_openapi_description_is_whole_and_has_the_methods_and_roles_that_the_controller_has() {
    let lab = Lab::new();
    let farm = Farm::start(&lab, "");
    let (visitor, reader) = (Visitor::of(&farm.url), farm.new_token("read"));
    let text = visitor.page("/v1/openapi.json");
    let description: serde_json::Value = serde_json::from_str(&text).unwrap();
    let references = Vec::from_iter(text.split("\"$ref\":\"#").skip(1));
    assert!(!references.is_empty());
    for reference in references.iter().filter_map(|rest| rest.split('"').next()) {
        assert!(description.pointer(reference).is_some(), "{reference}");
    }
    let mut names = std::collections::BTreeSet::new();
    for (path, item) in description["paths"].as_object().unwrap() {
        let example = path.replace(['{', '}'], "");
        for method in [Method::GET, Method::PUT, Method::POST, Method::DELETE] {
            let operation = &item[method.as_str().to_lowercase()];
            let status =
                visitor.send(method.clone(), &example, |it| it.bearer_auth(&reader)).status;
            if operation.is_null() {
                assert!([403, 405].contains(&status), "{method} {path}: {status}");
                let as_admin = visitor.send(method, &example, |it| it.bearer_auth(&farm.token));
                assert_eq!(as_admin.status, 405, "{path}");
                continue;
            }
            let roles = &operation["security"];
            let may_read = roles.is_null() || roles.to_string().contains("\"read\"");
            assert!(status != 405 && (status != 403) == may_read, "{method} {path}: {status}");
            assert!(names.insert(operation["operationId"].to_string()), "{method} {path}");
        }
    }
}

#[test]
fn an_unknown_address_gets_a_page_or_json_that_says_so() {
    let lab = Lab::new();
    let farm = Farm::start(&lab, "--public");
    let visitor = Visitor::of(&farm.url);
    let (page, api) = (visitor.get("/nowhere"), visitor.get("/v1/nowhere"));
    assert_eq!((page.status, api.status), (404, 404));
    assert_has(page.body, "<p class=\"text\">there is nothing at /nowhere");
    assert!(page.headers.contains_key("content-security-policy"));
    assert_eq!(api.body, r#"{"error":"there is nothing at /v1/nowhere"}"#);
}

#[test]
fn a_large_runs_html_report_has_evidence_from_every_target() {
    let lab = Lab::new();
    let host = lab.host("local", &[Gpu::GFX1100, Gpu::GFX1151]);
    let script = "echo said on $GFXFARM_DEVICE; exit 1";
    lab.job("retry: {attempts: 1}", &numbered(45, script));
    lab.gfxfarm(&format!("run job.yaml {host} --html report.html")).expect(1);
    for device in ["0000:03:00.0", "0000:04:00.0"] {
        assert_eq!(lab.read("report.html").matches(&format!("<span>said on {device}")).count(), 20);
    }
}
