//! Any case can be found.

use gfxfarm_jobs::report::Verdict;

use crate::harness::{Browser, ENTER, Farm, Gpu, Lab, Visitor, assert_has, numbered};

/// On `a`, 130 cases fail in 65 ways, each in two. On `b`, one fails in a way of its own.
fn many_causes<'a>(lab: &'a Lab) -> (Farm<'a>, String) {
    let mut farm = Farm::start(lab, "--public");
    farm.gpu_agents(Gpu::GFX1100, &["a"]);
    farm.gpu_agents(Gpu::GFX1151, &["b"]);
    let script = "[ $GFXFARM_AGENT = b ] || exit $(($(echo $CASE | cut -c6-) % 65 + 1))";
    // A suite in which nothing passes would be stopped early.
    let cases = [vec![("good".to_owned(), "true")], numbered(130, script)].concat();
    let suites = lab.suite("many", "", &cases)
        + &lab.suite("few", "", &[("Conv.Forward/3", "[ $GFXFARM_AGENT = a ] || exit 99")]);
    lab.write("job.yaml", format!("name: test\nretry: {{attempts: 1}}\nsuites:\n{suites}"));
    let run = farm.run("").expect(Verdict::Failed).run.to_string();
    (farm, run)
}

#[test]
fn the_table_of_cases_takes_every_filter_and_names_a_bad_one() {
    let lab = Lab::new();
    let (farm, run) = many_causes(&lab);
    let visitor = Visitor::of(&farm.url);
    let table = |query: &str| visitor.get(&format!("/runs/{run}/cases?{query}"));
    let total = |query: &str| {
        let body = table(query).body;
        let position =
            body.split("class=\"pager\"").nth(1).unwrap().split("</span>").next().unwrap();
        position
            .trim_end_matches(" in all")
            .rsplit([' ', '>'])
            .next()
            .unwrap()
            .parse::<u32>()
            .unwrap()
    };
    for (query, expected) in [
        ("", 264),
        ("q=&status=&target=&suite=&cause=&device=", 264),
        ("status=failed", 131),
        ("status=undecided", 0),
        ("target=gfx1151/linux&status=passed", 131),
        ("suite=few", 2),
        ("device=B", 132),
        ("device=b/0000:03:00.0&failed=1", 1),
        ("q=+CASE-12+", 22),
        ("q=case-1%3F", 20),
        ("q=*d/3&device=a&failed=1", 0),
        ("page=18446744073709551615", 264),
    ] {
        assert_eq!(total(query), expected, "{query}");
    }
    let shards = visitor.page(&format!("/v1/runs/{run}/shards")).matches("\"number\"").count();
    assert_eq!((0..shards).map(|it| total(&format!("shard={it}"))).sum::<u32>(), 264);
    for (query, why) in [
        ("status=red", "`red` is no status"),
        ("cause=z", "`z` is no cause"),
        ("shard=-1", "no shard"),
    ] {
        assert_eq!(table(query).status, 400);
        assert_has(table(query).body, why);
    }
}

#[test]
#[ignore = "needs chromium and chromedriver"]
fn a_case_is_found_by_keyboard_from_part_of_its_name_and_every_failure_has_a_page() {
    let lab = Lab::new();
    let (farm, run) = many_causes(&lab);
    let browser = Browser::of_admin(&farm);
    browser.go(&format!("/runs/{run}"));
    assert_has(browser.text("#causes"), "exited with code 99");
    browser.tab_to("#q");
    browser.press(&format!("conv.FORW {ENTER}"));
    browser.await_text(".pager", "1 to 2 of 2");
    browser.tab_to("#cases td a");
    browser.press(ENTER);
    browser.await_text("h1", "Conv.Forward/3");
    assert_has(browser.text(".facts"), "few on gfx1151/linux");
    assert_has(browser.text("#elsewhere"), "few on gfx1100/linux\t\npassed");

    browser.go(&format!("/runs/{run}/case?name=conv.forward/3%20"));
    assert_has(browser.text(".pager"), "1 to 2 of 2");
    browser.go(&format!("/runs/{run}/cases?target=gfx1100/linux"));
    browser.click("#statuses .bad");
    let mut names = Vec::new();
    for position in ["1 to 50 of 130", "51 to 100 of 130", "101 to 130 of 130"] {
        browser.await_text(".pager", position);
        names.extend(browser.text("#cases td a").lines().map(String::from));
        browser.ask(
            "[...document.querySelectorAll('.pager a')].find(it => it.text == 'Next')?.click()",
        );
    }
    assert_eq!(names, Vec::from_iter(numbered(130, "").into_iter().map(|(name, _)| name)));

    browser.go(&format!("/runs/{run}/cases"));
    browser.tab_to("[name=cause]");
    browser.press("2");
    browser.click(".filters button");
    browser.await_text(".pager", "1 to 2 of 2");
    assert_eq!(browser.text("#cases td a"), "case-0\ncase-65");
    assert_has(browser.ask("location.search").as_str().unwrap(), "cause=");

    browser.go("/history");
    browser.enter("#case", "CASE-12?");
    browser.await_text("#names", "case-129");
    assert_eq!(browser.count("#names a"), 10);
    browser.enter("#case", " forward");
    browser.await_text("h1", "Conv.Forward/3");
    assert_eq!(browser.count(".chart"), 2);
}
