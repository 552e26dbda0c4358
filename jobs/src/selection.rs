//! A set of a listing's cases, kept as evenly spaced runs so that strides and ranges stay tiny.

use serde::{Deserialize, Serialize};

use crate::result::CaseIndex;

/// The most cases in one listing.
pub const MAX_CASES: u32 = 5_000_000;

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema), schema(value_type = Vec<Vec<u32>>))]
#[serde(try_from = "Vec<Run>")]
pub struct Selection(Vec<Run>);

/// First case, number of cases, step.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
struct Run(CaseIndex, u32, u32);

impl Selection {
    pub fn len(&self) -> usize {
        self.0.iter().map(|&Run(_, count, _)| count as usize).sum()
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// In ascending order.
    pub fn iter(&self) -> impl Iterator<Item = CaseIndex> + '_ {
        self.0.iter().flat_map(|&Run(first, count, step)| (0..count).map(move |n| first + n * step))
    }

    pub fn contains(&self, case: CaseIndex) -> bool {
        let earlier = &self.0[..self.0.partition_point(|run| run.0 <= case)];
        earlier.last().is_some_and(|&Run(first, count, step)| {
            (case - first).is_multiple_of(step) && (case - first) / step < count
        })
    }
}

impl FromIterator<CaseIndex> for Selection {
    fn from_iter<I: IntoIterator<Item = CaseIndex>>(cases: I) -> Self {
        let mut cases: Vec<_> = cases.into_iter().collect();
        cases.sort_unstable();
        cases.dedup();
        let mut runs: Vec<Run> = Vec::new();
        for case in cases {
            match runs.last_mut() {
                Some(Run(first, count @ 1, step)) => (*count, *step) = (2, case - *first),
                Some(Run(first, count, step)) if case - *first == *count * *step => *count += 1,
                _ => runs.push(Run(case, 1, 1)),
            }
        }
        Selection(runs)
    }
}

impl TryFrom<Vec<Run>> for Selection {
    type Error = &'static str;

    fn try_from(runs: Vec<Run>) -> Result<Self, Self::Error> {
        let mut next = 0;
        for &Run(first, count, step) in &runs {
            if count == 0 || step == 0 || u64::from(first) < next {
                return Err("a selection's runs must ascend");
            }
            next = u64::from(first) + u64::from(count - 1) * u64::from(step) + 1;
        }
        if next > MAX_CASES.into() {
            return Err("a selection reaches beyond the largest listing");
        }
        Ok(Selection(runs))
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    #[test]
    fn a_stride_over_a_huge_listing_is_one_run() {
        let stride: Selection = (3..600_000).step_by(8).collect();
        assert_eq!(serde_json::to_string(&stride).unwrap(), "[[3,75000,8]]");
    }

    #[test]
    fn overlapping_or_overflowing_runs_are_refused() {
        for json in ["[[5,2,1],[6,1,1]]", "[[0,4294967295,4294967295]]", "[[0,2,0]]"] {
            assert!(serde_json::from_str::<Selection>(json).is_err(), "{json}");
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn it_holds_exactly_what_it_was_given(cases in prop::collection::btree_set(0..80u32, 0..60)) {
            let json = serde_json::to_string(&Selection::from_iter(cases.clone())).unwrap();
            let selection: Selection = serde_json::from_str(&json).unwrap();
            prop_assert!(selection.iter().eq(cases.iter().copied()));
            prop_assert!((0..90).all(|case| selection.contains(case) == cases.contains(&case)));
        }
    }
}
