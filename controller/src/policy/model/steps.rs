//! Stores a list of cases as the step from each to the next. Most steps are alike, so that it packs
//! into almost nothing.

use gfxfarm_jobs::result::CaseIndex;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

/// For `#[serde(with = "Steps")]`.
pub struct Steps;

impl Steps {
    pub fn serialize<S: Serializer>(cases: &[CaseIndex], serializer: S) -> Result<S::Ok, S::Error> {
        let previous = [0].iter().chain(cases);
        let steps = cases.iter().zip(previous).map(|(case, &from)| case.wrapping_sub(from) as i32);
        Vec::from_iter(steps).serialize(serializer)
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(from: D) -> Result<Vec<CaseIndex>, D::Error> {
        let (mut cases, mut case): (_, CaseIndex) = (Vec::new(), 0);
        for step in Vec::<i32>::deserialize(from)? {
            case = case.wrapping_add_signed(step);
            cases.push(case);
        }
        Ok(cases)
    }
}
