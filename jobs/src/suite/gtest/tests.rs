//! Checks filters and plans against a model of how googletest picks its tests.

use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::filter::Filter;
use super::plan::{Shard, Terms, plan};

fn glob(pattern: &[u8], name: &[u8]) -> bool {
    match (pattern, name) {
        ([], _) => name.is_empty(),
        ([b'*', rest @ ..], _) => (0..=name.len()).any(|skip| glob(rest, &name[skip..])),
        ([a, pattern @ ..], [b, name @ ..]) => (*a == b'?' || a == b) && glob(pattern, name),
        _ => false,
    }
}

/// The positions of the tests that the program runs.
fn googletest(program: &[String], filter: &str, shard: Option<Shard>) -> Vec<usize> {
    let (positive, negative) = filter.split_once('-').unwrap_or((filter, ""));
    let any = |list: &str, name: &str| list.split(':').any(|p| glob(p.as_bytes(), name.as_bytes()));
    let Shard { index, total } = shard.unwrap_or(Shard { index: 0, total: 1 });
    let passes = |&test: &usize| any(positive, &program[test]) && !any(negative, &program[test]);
    (0..program.len()).filter(passes).skip(index as usize).step_by(total as usize).collect()
}

/// Few letters, so that names repeat, contain one another and differ only in awkward bytes.
fn programs() -> impl Strategy<Value = Vec<String>> {
    let suite = ("[ab]{1,2}[-:]?", prop::collection::vec("[ab1*?:é -]{1,3}", 0..8), 0..130u32);
    prop::collection::vec(suite, 1..4).prop_map(|suites| {
        let tests = |(suite, named, numbered): (String, Vec<String>, u32)| {
            let numbered = (0..numbered).map(|n| format!("a/{n}"));
            named.into_iter().chain(numbered).map(move |test| format!("{suite}.{test}"))
        };
        suites.into_iter().flat_map(tests).collect()
    })
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 400, rng_seed: RngSeed::Fixed(1), ..Default::default() })]

    #[test]
    fn two_filters_combine_into_one_that_selects_what_both_do(
        filters in prop::array::uniform2("[ab*?]{1,5}(:[ab*?]{1,4})?(-[ab*?]{1,3})?"),
        program in prop::collection::vec("[ab]{1,7}", 60),
    ) {
        let [left, right] = filters.each_ref().map(|text| Filter::parse(text).unwrap());
        let [mut both, second] = filters.map(|text| googletest(&program, &text, None));
        both.retain(|test| second.contains(test));
        prop_assert_eq!(googletest(&program, &left.and(&right).unwrap().to_string(), None), both);
    }

    #[test]
    fn the_launches_run_exactly_the_asked_tests_once(
        program in programs(),
        base in prop::sample::select(&["*", "*-*1", "a*", "*a/*:b?.*-*/2?", "*1:*b:*/?", "?.a/1?*"]),
        (from, to, step, by_name) in (0..60usize, 40..140usize, 1..5usize, any::<bool>()),
        holes in prop_oneof![Just(0), Just(1u64), any::<u64>()],
        filter_bytes in prop_oneof![Just(usize::MAX), 20..400usize],
    ) {
        let listed = googletest(&program, base, None);
        let names: Vec<&str> = listed.iter().map(|&test| program[test].as_str()).collect();
        let mut order: Vec<u32> = (0..names.len() as u32).collect();
        order.sort_by_key(|&test| by_name.then_some(names[test as usize]));
        let share = order.into_iter().take(names.len() * to / 100).skip(names.len() * from / 100);
        let mut asked: Vec<u32> = share.step_by(step).filter(|n| holes >> (n % 64) & 1 == 0).collect();
        asked.sort_unstable();
        prop_assume!(!asked.is_empty());

        let terms = Terms { start_seconds: 120.0, filter_bytes };
        let mut ran = Vec::new();
        for pick in plan(&names, &asked, &Filter::parse(base).unwrap(), terms) {
            let filter = pick.filter.to_string();
            let promised: Vec<usize> = pick.tests.iter().map(|&test| listed[test as usize]).collect();
            prop_assert_eq!(googletest(&program, &filter, pick.shard), promised, "{:?}", pick);
            prop_assert!(filter.len() <= filter_bytes);
            ran.extend(pick.tests);
        }
        ran.sort_unstable();
        prop_assert_eq!(ran, asked);
    }
}
