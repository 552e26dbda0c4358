//! The settings, and the commands that they and a selection lead to.

use gfxfarm_jobs::device::Os;
use gfxfarm_jobs::suite::{Command, Launch, Listing};

use crate::support::{Suite, listing_of};

fn numbered(count: u32) -> Listing {
    listing_of((0..count).map(|n| format!("Many/Empty.Case/{n}")))
}

fn only(mut launches: Vec<Launch>) -> Command {
    assert_eq!(launches.len(), 1);
    launches.remove(0).commands.remove(0)
}

fn shard(command: &Command) -> [Option<&str>; 2] {
    ["GTEST_SHARD_INDEX", "GTEST_TOTAL_SHARDS"].map(|name| command.env[name].as_deref())
}

#[test]
fn settings_that_cannot_work_are_refused_with_the_reason() {
    for (settings, why) in [
        ("filter: a", "needs `program` or `ctest`"),
        ("program: t, ctest: d", "not both"),
        ("program: t, category: quick", "needs `ctest`"),
        ("ctest: d, cwd: e", "their own directory"),
        ("program: t, flavor: rocblass", "rocblas"),
        ("program: t, args: [--gtest_repeat=3]", "`--gtest_repeat=3` cannot be used"),
        (
            "program: t, args: ['--gtest_filter=*?*?*?*?*?*?*?*?*?*?'], filter: '*?*?*?*?*?*?*?*?*?*?'",
            "too intricate",
        ),
        ("program: t, filter: \"a\\nb\"", "control character"),
    ] {
        let error = Suite::parse(settings).err().unwrap();
        assert!(error.contains(why), "{error}");
    }
}

#[test]
fn the_listing_joins_the_filters_and_drops_flags_that_hide_results() {
    let suite =
        Suite::new("program: t, args: [-v, --gtest_brief=1, --gtest_filter=a*-b], filter: '*z-c'");
    let command = suite.queries().unwrap().remove(0).command;
    assert_eq!(command.args, ["-v", "--gtest_filter=a*z-b:c", "--gtest_list_tests"]);
}

#[test]
fn a_few_cases_are_named_and_no_name_can_smuggle_in_a_flag_or_pattern() {
    let listing = listing_of(["A.x", "A.y", "A.*:b-c\n--gtest_repeat=0", "A.z"]);
    let command = only(Suite::new("program: t").launches(&listing, [0, 2]));
    assert_eq!(command.args, ["--gtest_filter=A.??b?c???gtest_repeat=0:A.x"]);
    assert_eq!(shard(&command), [None, None]);
}

#[test]
fn strides_their_tails_and_sorted_ranges_take_one_launch_and_a_short_filter() {
    let listing = numbered(100_000);
    let mut sorted: Vec<u32> = (0..100_000).collect();
    sorted.sort_by_key(|&case| &listing.names[case as usize]);
    let mut range = sorted[31_234..76_543].to_vec();
    range.retain(|case| case % 10_007 != 0 && *case > 40_321);
    range.sort_unstable();

    let suite = Suite::new("program: t, filter: '*Case*'");
    let stride = only(suite.launches(&listing, (3..100_000).step_by(4)));
    assert_eq!(stride.args, ["--gtest_filter=*Case*"]);
    assert_eq!(shard(&stride), [Some("3"), Some("4")]);
    for cases in [(34_567..100_000).step_by(4).collect(), range] {
        let command = only(suite.launches(&listing, cases));
        let word = &command.args[0];
        assert!(word.starts_with("--gtest_filter=") && word.len() < 20_000, "{word}");
    }
}

#[test]
fn a_long_filter_goes_in_a_file_which_repro_does_without() {
    let (suite, listing) = (Suite::new("program: t, args: [-v]"), numbered(60_000));
    let command = only(suite.launches(&listing, (0..60_000).filter(|case| case % 13 % 7 == 0)));
    let file = command.args[1].strip_prefix("--gtest_flagfile=").unwrap();
    assert!(std::fs::read_to_string(file).unwrap().starts_with("--gtest_filter=Many/"));
    assert_eq!(suite.kind.narrow(command, "A.x # 2").args, ["-v", "--gtest_filter=A.x"]);

    let stride = only(suite.launches(&listing, (0..60_000).step_by(2)));
    assert_eq!(shard(&suite.kind.narrow(stride, "A.x")), [None, None]);
}

#[test]
fn rocblas_resumes_within_the_windows_command_line_in_few_launches() {
    let name =
        |n: u32| format!("_/f{}.blas/quick_{:010}_f32_1024", n / 2000, n.wrapping_mul(2654435761));
    let listing = listing_of((0..40_000).map(name));
    let mut suite = Suite::new("program: t, flavor: rocblas, filter: '*quick*'");
    suite.context.os = Os::Windows;
    let launches = suite.launches(&listing, (5_001..40_000).step_by(4));
    assert!(launches.len() <= 2, "{}", launches.len());
    for launch in
        launches.iter().chain(&suite.launches(&listing, (0..40_000).filter(|n| n % 7 < 2)))
    {
        let word = &launch.commands[0].args[0];
        assert!(word.starts_with("--gtest_filter=") && word.len() < 32_500);
    }
}

#[test]
fn rocblas_leaves_out_stress_tests_just_when_it_would_by_itself() {
    for (settings, filter) in [
        ("", "*-*stress*"),
        ("filter: '-*known_bug*'", "*-*known_bug*:*stress*"),
        ("filter: '*'", "*"),
        ("args: [--yaml, smoke.yaml]", "*"),
    ] {
        let suite = Suite::new(&format!("program: t, flavor: rocblas, {settings}"));
        let args = suite.queries().unwrap().remove(0).command.args;
        assert!(args.contains(&format!("--gtest_filter={filter}")), "{args:?}");
    }
}
