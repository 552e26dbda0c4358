//! Finds cheap filter patterns that match some of a program's tests and none of its others.

use super::filter::{is_literal, is_wildcard, spell};

/// Longer common prefixes are not explored, which bounds the recursion.
const MAX_PREFIX_BYTES: usize = 512;

#[derive(Clone, Copy)]
pub struct Test<'a> {
    pub name: &'a [u8],
    pub position: u32,
    pub wanted: bool,
}

/// What patterns cost, in seconds.
#[derive(Clone, Copy)]
pub struct Prices {
    pub wildcard: f64,
    pub byte: f64,
}

pub struct Piece {
    pub pattern: String,
    /// The positions of the tests that it matches.
    pub tests: Vec<u32>,
}

#[derive(Default)]
pub struct Cover {
    pub pieces: Vec<Piece>,
    /// The wanted tests that no pattern can tell from an unwanted one.
    pub left_over: Vec<u32>,
    cost: f64,
}

pub struct Search<'a> {
    /// Every test in the listing, sorted by name.
    pub tests: &'a [Test<'a>],
    pub prices: Prices,
    pub budget: f64,
    /// Whether a wildcard pattern is sure to select no test from outside the listing.
    pub allows: &'a dyn Fn(&str) -> bool,
}

/// How the patterns for a group of names end.
#[derive(Clone, Copy, PartialEq)]
enum Tail {
    Star,
    /// The names are of one length, and each `?` stands for a digit.
    Digits,
}

impl Search<'_> {
    /// `None` if the patterns would cost more than the budget.
    pub fn cover(&self) -> Option<Cover> {
        let mut cover = Cover::default();
        self.walk(self.tests, 0, Tail::Star, &mut cover);
        (cover.cost <= self.budget).then_some(cover)
    }

    /// `group` holds every test that its first `known` bytes and `tail` would match.
    fn walk(&self, group: &[Test], known: usize, tail: Tail, cover: &mut Cover) {
        if cover.cost > self.budget || !group.iter().any(|test| test.wanted) {
            return;
        }
        let (first, last) = (group[0].name, group[group.len() - 1].name);
        let shared = first.iter().zip(last).take_while(|(a, b)| a == b).count();
        if known <= shared && group.iter().all(|test| test.wanted) {
            let one_by_one: f64 = group.iter().map(|test| self.price_of_name(test.name)).sum();
            if one_by_one <= self.prices.wildcard {
                return self.name_each(group, cover);
            }
            for stem in [&first[..known], &first[..shared]] {
                let pattern = match tail {
                    Tail::Star => spell(stem) + "*",
                    Tail::Digits => spell(stem) + &"?".repeat(first.len() - stem.len()),
                };
                if self.price(&pattern) < one_by_one && self.is_sound(&pattern, stem) {
                    return self.add(pattern, group, cover);
                }
            }
        }
        if first == last || shared > MAX_PREFIX_BYTES {
            return self.name_each(group, cover);
        }
        let numbered = |test: &Test| test.name[shared..].iter().all(u8::is_ascii_digit);
        let mid_number = first[..shared].last().is_some_and(u8::is_ascii_digit);
        if tail == Tail::Star && !mid_number && group.iter().all(numbered) {
            return self.walk_numbered(group, shared, cover);
        }
        self.walk_branches(group, shared, tail, cover);
    }

    fn walk_branches(&self, group: &[Test], shared: usize, tail: Tail, cover: &mut Cover) {
        let mut rest = group;
        while let Some(first) = rest.first() {
            let byte = first.name.get(shared);
            let branch;
            (branch, rest) = rest.split_at(rest.partition_point(|t| t.name.get(shared) == byte));
            self.walk(branch, shared + 1, tail, cover);
        }
    }

    /// Instances run in the order of their numbers, so "all before 1234" is no range of names. It
    /// is one among the numbers of each length: `/?`, `/??`, `/???`, `/10??` and so on.
    fn walk_numbered(&self, group: &[Test], shared: usize, cover: &mut Cover) {
        let [mut by_prefix, mut by_length] =
            [(); 2].map(|()| Cover { cost: cover.cost, ..Cover::default() });
        let mut sorted = group.to_vec();
        sorted.sort_by_key(|test| test.name.len());
        for alike in sorted.chunk_by(|a, b| a.name.len() == b.name.len()) {
            self.walk(alike, shared, Tail::Digits, &mut by_length);
        }
        let rival = Search { budget: self.budget.min(by_length.cost), ..*self };
        rival.walk_branches(group, shared, Tail::Star, &mut by_prefix);
        let best = if by_prefix.cost <= rival.budget { by_prefix } else { by_length };
        cover.pieces.extend(best.pieces);
        cover.left_over.extend(best.left_over);
        cover.cost = best.cost;
    }

    fn name_each(&self, group: &[Test], cover: &mut Cover) {
        for namesakes in group.chunk_by(|a, b| a.name == b.name) {
            let wanted = namesakes.iter().filter(|test| test.wanted);
            let name = namesakes[0].name;
            let pattern = spell(name);
            if wanted.clone().count() == namesakes.len() && self.is_sound(&pattern, name) {
                self.add(pattern, namesakes, cover);
            } else {
                cover.left_over.extend(wanted.map(|test| test.position));
            }
        }
    }

    /// Whether a pattern that spells `stem` matches no name that starts otherwise.
    fn is_sound(&self, pattern: &str, stem: &[u8]) -> bool {
        if pattern.is_empty() || is_wildcard(pattern) && !(self.allows)(pattern) {
            return false;
        }
        let Some(blur) = stem.iter().position(|&byte| !is_literal(byte)) else { return true };
        let start = self.tests.partition_point(|test| test.name < &stem[..blur]);
        let mut near = self.tests[start..].iter().take_while(|t| t.name.starts_with(&stem[..blur]));
        near.all(|test| test.name.starts_with(stem) || !matches(pattern, test.name))
    }

    fn add(&self, pattern: String, group: &[Test], cover: &mut Cover) {
        cover.cost += self.price(&pattern);
        cover.pieces.push(Piece { pattern, tests: group.iter().map(|t| t.position).collect() });
    }

    fn price(&self, pattern: &str) -> f64 {
        self.price_of(pattern.len(), is_wildcard(pattern))
    }

    fn price_of_name(&self, name: &[u8]) -> f64 {
        self.price_of(name.len(), !name.iter().copied().all(is_literal))
    }

    fn price_of(&self, bytes: usize, wildcard: bool) -> f64 {
        (bytes + 1) as f64 * self.prices.byte + if wildcard { self.prices.wildcard } else { 0.0 }
    }
}

/// For a pattern that has no `*` but at its end.
fn matches(pattern: &str, name: &[u8]) -> bool {
    let stem = pattern.strip_suffix('*');
    stem.map_or(name.len() == pattern.len(), |stem| name.len() >= stem.len())
        && stem.unwrap_or(pattern).bytes().zip(name).all(|(a, &b)| a == b'?' || a == b)
}
