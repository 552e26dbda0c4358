//! Every page, with long names, at a phone's, a tablet's and a desktop's width, and by keyboard.

use gfxfarm_jobs::report::Verdict;
use serde_json::json;

use crate::harness::{Browser, Farm, Gpu, HANG, HANG_LINE, Lab, NEVER, assert_has};

const SUITE: &str = "miopen-grouped-convolution-solvers-with-composable-kernel";
const CASE: &str = "Smoke/GPU_UnitTestConvSolverImplicitGemmGroupFwdXdlops_FP16.ConvHipImplicitGemmGroupFwdXdlops/12";
const AGENT: &str = "radeon-pro-w7900-rack-14-slot-3.lab.example.com";

/// What overflows, is cut short, or is squeezed into a column a few letters wide.
const MISFITS: &str =
    "[...document.querySelectorAll('html, .top > div, .card, .latest, .text, .lead')].filter(it =>
    (it.clientWidth > 0 && it.scrollWidth > it.clientWidth + 1)
    || (it.innerText.length > 30 && it.getBoundingClientRect().width < 90 && it.checkVisibility())
).map(it => it.outerHTML.slice(0, 300))";
/// What scrolls or acts, and yet takes no focus.
const UNREACHABLE: &str = "[...document.querySelectorAll('main *')].filter(it => it.tabIndex < 0 && it.checkVisibility() && (
    it.matches('a[href], button, input, select')
    || (it.scrollHeight > it.clientHeight && getComputedStyle(it).overflowY == 'auto')
)).map(it => it.outerHTML.slice(0, 300))";

/// Three nights, of which the last has a failure, a hang and a slowdown. Gives the last two runs.
fn untidy_nights(lab: &Lab, farm: &mut Farm) -> [String; 2] {
    farm.gpu_agents(Gpu::GFX1100, &[AGENT, "b"]);
    farm.volunteers(Gpu::GFX1151, 1);
    let softmax = format!(
        "${{build}}/check || [ $GFXFARM_ATTEMPT != 1 ] || [ $GFXFARM_AGENT != b ] || {{ {HANG_LINE}; {HANG}; }}"
    );
    let cases = [(CASE, "seq 200; ${build}/check"), ("softmax", &softmax), ("good", "true")];
    let timed = format!(
        "  - {{name: {SUITE}-timed, kind: conv, runner: miopen, cases: '${{build}}/net.txt'}}"
    );
    let suites = lab.suite(SUITE, "", &cases) + &timed;
    lab.write("job.yaml", format!("name: {SUITE}-nightly\ntrust: [owner]\nsuites:\n{suites}"));
    farm.gfxfarm(&format!(
        "schedule add nightly job.yaml {NEVER} --channel main --key key --bisect-budget 0s"
    ))
    .expect(0);
    let nights = [1, 2, 3].map(|night| {
        lab.miopen_build("build", &[1, 2], if night < 3 { "" } else { "[ $n = 1 ] || ms=1400" });
        lab.script("build/check", &format!("[ {night} -lt 3 ]"));
        farm.gfxfarm(&format!("publish main build --version 7.13.0a2027010{night} --key key"))
            .expect(0);
        farm.nightly()
    });
    assert_eq!(nights[2].verdict, Some(Verdict::Failed));
    [1, 2].map(|night| nights[night].run.to_string())
}

#[test]
#[ignore = "needs chromium and chromedriver"]
fn every_page_fits_follows_the_theme_keeps_its_policy_and_works_by_keyboard() {
    let lab = Lab::new();
    let mut farm = Farm::start(&lab, "--contact https://example.com/lend");
    let [before, run] = untidy_nights(&lab, &mut farm);
    farm.gfxfarm(&format!("report {run} --html report.html")).expect(1);
    let browser = Browser::of_admin(&farm);
    browser.go(&format!("/runs/{run}/case?name={CASE}"));
    let shard = browser.ask("document.querySelector('.attempt a').pathname");
    let pages = [
        ("front", "/".to_owned()),
        ("runs", "/runs".into()),
        ("run", format!("/runs/{run}")),
        ("cases", format!("/runs/{run}/cases")),
        ("case", format!("/runs/{run}/case?name={CASE}")),
        ("shard", shard.as_str().unwrap().into()),
        ("compare", format!("/compare?before={before}&after={run}")),
        ("trends", "/history".into()),
        ("names", "/history?case=o".into()),
        ("history", format!("/history?case={CASE}")),
        ("fleet", "/fleet".into()),
        ("usage", "/usage".into()),
        ("audit", "/audit".into()),
        ("volunteers", "/volunteers".into()),
        ("volunteer", "/volunteer?name=owner".into()),
        ("sign-in", "/sign-in".into()),
    ];
    let mut urls = Vec::from_iter(pages.map(|(name, path)| (name, format!("{}{path}", farm.url))));
    urls.push(("file", format!("file://{}", lab.path("report.html").display())));

    let (light, dark) = (("light", "rgb(245, 246, 248)"), ("dark", "rgb(13, 16, 21)"));
    for (width, (scheme, paper)) in [(1280, light), (820, light), (390, dark)] {
        browser.emulate(width, scheme);
        for (name, url) in &urls {
            browser.open(url);
            browser.photograph(&format!("{name}-{width}"));
            assert_eq!(
                browser.ask("getComputedStyle(document.body).backgroundColor"),
                paper,
                "{name}"
            );
            assert_eq!(browser.ask(MISFITS), json!([]), "{name} at {width}");
            assert_eq!(browser.ask(UNREACHABLE), json!([]), "{name} at {width}");
            assert_eq!(browser.errors(), [""; 0], "{name}");
            browser.tab_to("main :is(a, button, input)");
            assert_eq!(
                browser.ask("getComputedStyle(document.activeElement).outlineStyle"),
                "solid"
            );
        }
        browser.open(&farm.url);
        assert_has(browser.text("td.latest"), "1 case failed");
    }
}
