//! Chooses the cheapest launches that make a program run exactly some of its tests.
//!
//! A launch pays for the program's start, for trying each wildcard pattern on each test, and for
//! copying the whole filter around each test that runs.

use super::cover::{Cover, Piece, Prices, Search, Test};
use super::filter::{Filter, is_wildcard};
use crate::suite::name;

const MATCH_SECONDS: f64 = 3e-8;
const COPY_SECONDS: f64 = 6e-11;
const PARSE_SECONDS: f64 = 2e-8;
/// Exact names run the right tests even where a device lists others than the listing has, so
/// anything else must save at least this much.
const MARGIN_SECONDS: f64 = 0.01;

/// What a launch of this program costs and can take.
#[derive(Clone, Copy)]
pub struct Terms {
    pub start_seconds: f64,
    pub filter_bytes: usize,
}

/// googletest deals the tests that pass its filter to `total` shards in turn.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Shard {
    pub index: u32,
    pub total: u32,
}

/// One launch.
#[derive(Debug)]
pub struct Pick {
    /// Positions in the listing, ascending.
    pub tests: Vec<u32>,
    pub filter: Filter,
    pub shard: Option<Shard>,
}

/// `names` are the enabled tests that pass `base`, in order; `asked` ascends and is not empty.
pub fn plan(names: &[&str], asked: &[u32], base: &Filter, terms: Terms) -> Vec<Pick> {
    let mut planner = Planner { names, base, terms, sorted: Vec::new() };
    if let Some(pick) = planner.without_search(asked) {
        return vec![pick];
    }
    let tests = names.iter().zip(0..);
    planner.sorted = tests
        .map(|(name, position)| Test { name: name.as_bytes(), position, wanted: false })
        .collect();
    planner.sorted.sort_by_key(|test| test.name);
    let whole = planner.cheapest(asked);

    // After a crash it is the half-finished suite that is hard to describe, not the later ones.
    let suite = |test: u32| name::of_suite(names[test as usize]);
    let in_first_suite = asked.iter().take_while(|&&test| suite(test) == suite(asked[0])).count();
    let (first, later) = asked.split_at(in_first_suite);
    if whole.len() <= 2 || step_of(later).is_none() {
        return whole;
    }
    let split: Vec<Pick> = [first, later].iter().flat_map(|part| planner.cheapest(part)).collect();
    if planner.cost(&split) < planner.cost(&whole) { split } else { whole }
}

struct Planner<'a> {
    names: &'a [&'a str],
    base: &'a Filter,
    terms: Terms,
    sorted: Vec<Test<'a>>,
}

impl Planner<'_> {
    /// The whole listing, or a whole stride that is too long to name, needs no filter of its own.
    fn without_search(&self, asked: &[u32]) -> Option<Pick> {
        let pick = |shard| Pick { tests: asked.to_vec(), filter: self.base.clone(), shard };
        if asked.len() == self.names.len() {
            return Some(pick(None));
        }
        let (window, shard) = self.window(asked)?;
        let bytes = asked.iter().map(|&test| self.names[test as usize].len() + 1).sum::<usize>();
        let long = bytes > self.terms.filter_bytes
            || bytes as f64 * byte_seconds(asked.len()) > MARGIN_SECONDS;
        (long && window.len() == self.names.len()).then(|| pick(Some(shard)))
    }

    fn cheapest(&mut self, asked: &[u32]) -> Vec<Pick> {
        let mut best = self.by_naming(asked);
        let window = self.window(asked).map(|(window, shard)| (window.collect(), Some(shard)));
        for (passing, shard) in window.into_iter().chain([(asked.to_vec(), None)]) {
            for subtract in [true, false].into_iter().filter(|&it| it || shard.is_some()) {
                let budget = self.cost(&best) - self.terms.start_seconds - MARGIN_SECONDS;
                if let Some(filter) = self.one_filter(&passing, subtract, asked.len(), budget) {
                    let rival = vec![Pick { tests: asked.to_vec(), filter, shard }];
                    if self.cost(&rival) + MARGIN_SECONDS < self.cost(&best) {
                        best = rival;
                    }
                }
            }
        }
        best
    }

    /// For a stride: a stretch of the listing that has it as one of its shards.
    fn window(&self, asked: &[u32]) -> Option<(std::ops::Range<u32>, Shard)> {
        let (total, count) = (step_of(asked)?, self.names.len() as u32);
        let (first, last) = (asked[0], asked[asked.len() - 1]);
        let start = if first < total { 0 } else { first };
        let end = if last + total >= count { count } else { last + 1 };
        Some((start..end, Shard { index: first - start, total }))
    }

    /// A filter that only `passing` pass, which either names them or subtracts the others.
    fn one_filter(
        &mut self,
        passing: &[u32],
        subtract: bool,
        runs: usize,
        budget: f64,
    ) -> Option<Filter> {
        if budget < 0.0 {
            return None;
        }
        let cover = self.cover(passing, subtract, runs, budget)?;
        if !cover.left_over.is_empty() {
            return None;
        }
        let patterns = cover.pieces.into_iter().map(|piece| piece.pattern);
        let filter = if subtract {
            let mut filter = self.base.clone();
            filter.negative.extend(patterns);
            filter
        } else {
            self.selecting(patterns.collect())
        };
        (filter.to_string().len() <= self.terms.filter_bytes).then_some(filter)
    }

    /// Always possible: positive patterns, in as many launches as they need.
    fn by_naming(&mut self, asked: &[u32]) -> Vec<Pick> {
        let cover = self.cover(asked, false, asked.len(), f64::INFINITY).unwrap_or_default();
        let kept = self.base.negative.iter().map(|pattern| pattern.len() + 1).sum::<usize>();
        let room = self.terms.filter_bytes.saturating_sub(kept);
        let mut alone = cover.left_over;
        let mut batches: Vec<Vec<Piece>> = Vec::new();
        let (mut bytes, mut runs) = (0, 0);
        for piece in cover.pieces {
            if piece.pattern.len() >= room {
                alone.extend(piece.tests);
                continue;
            }
            let size = (piece.pattern.len() + 1, piece.tests.len());
            (bytes, runs) = (bytes + size.0, runs + size.1);
            // The total is least when a launch's copying takes about as long as its start.
            let full = bytes > room || bytes as f64 * byte_seconds(runs) > self.terms.start_seconds;
            match batches.last_mut() {
                Some(batch) if !full => batch.push(piece),
                _ => {
                    (bytes, runs) = size;
                    batches.push(vec![piece]);
                }
            }
        }
        let named = batches.into_iter().map(|batch| {
            let mut tests: Vec<u32> = batch.iter().flat_map(|p| &p.tests).copied().collect();
            tests.sort_unstable();
            let filter = self.selecting(batch.into_iter().map(|piece| piece.pattern).collect());
            Pick { tests, filter, shard: None }
        });
        // With as many shards as tests, a test needs no name.
        let alone = alone.into_iter().map(|index| Pick {
            tests: vec![index],
            filter: self.base.clone(),
            shard: Some(Shard { index, total: self.names.len() as u32 }),
        });
        let mut picks: Vec<Pick> = named.chain(alone).collect();
        picks.sort_by_key(|pick| pick.tests[0]);
        picks
    }

    /// Covers `tests`, or with `subtract` the rest of the listing.
    fn cover(&mut self, tests: &[u32], subtract: bool, runs: usize, budget: f64) -> Option<Cover> {
        let mut wanted = vec![subtract; self.names.len()];
        tests.iter().for_each(|&test| wanted[test as usize] = !subtract);
        self.sorted.iter_mut().for_each(|test| test.wanted = wanted[test.position as usize]);
        let Terms { start_seconds, filter_bytes } = self.terms;
        let prices = Prices {
            wildcard: MATCH_SECONDS * self.names.len() as f64 + MARGIN_SECONDS / 10.0,
            byte: byte_seconds(runs) + start_seconds / filter_bytes.max(1) as f64,
        };
        let includes = self.base.includer();
        let allows = |pattern: &str| subtract || includes(pattern);
        // A launch that is already paid for has its room free.
        let budget = budget + if filter_bytes == usize::MAX { 0.0 } else { start_seconds };
        Search { tests: &self.sorted, prices, budget, allows: &allows }.cover()
    }

    fn selecting(&self, positive: Vec<String>) -> Filter {
        let exact = !positive.iter().any(|pattern| is_wildcard(pattern));
        Filter { positive, negative: if exact { Vec::new() } else { self.base.negative.clone() } }
    }

    fn cost(&self, picks: &[Pick]) -> f64 {
        let cost = |Pick { tests, filter, .. }: &Pick| {
            let patterns = filter.positive.iter().chain(&filter.negative);
            let wildcards = patterns.clone().filter(|pattern| is_wildcard(pattern)).count();
            let bytes = patterns.map(|pattern| pattern.len() + 1).sum::<usize>();
            self.terms.start_seconds
                + wildcards as f64 * self.names.len() as f64 * MATCH_SECONDS
                + bytes as f64 * byte_seconds(tests.len())
        };
        picks.iter().map(cost).sum()
    }
}

/// What a byte of the filter costs a launch that runs this many tests.
fn byte_seconds(runs: usize) -> f64 {
    PARSE_SECONDS + COPY_SECONDS * runs as f64
}

/// The distance between evenly spaced tests that are not neighbours.
fn step_of(tests: &[u32]) -> Option<u32> {
    let step = tests.get(1)? - tests[0];
    (step > 1 && tests.windows(2).all(|pair| pair[1] - pair[0] == step)).then_some(step)
}
