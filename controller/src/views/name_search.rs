//! Finds cases by what a reader types.

use regex::{Regex, RegexBuilder};

use crate::policy::model::Refused;

const MAX_CHARS: usize = 1000;

/// Matches a name that holds the text, or all of which fits it with `*` and `?` as wildcards.
/// Letter case, and spaces around the text, do not matter.
#[derive(Clone, Default)]
pub struct NameSearch(Option<Regex>);

impl NameSearch {
    pub fn new(text: &str) -> Result<NameSearch, Refused> {
        let text = text.trim();
        if text.chars().count() > MAX_CHARS {
            return Err(Refused::Invalid(format!("search for at most {MAX_CHARS} characters")));
        }
        let mut pattern = regex::escape(text);
        if text.contains(['*', '?']) {
            let wildcards = text
                .split('*')
                .map(|part| Vec::from_iter(part.split('?').map(regex::escape)).join("."));
            pattern += &format!("|^{}$", Vec::from_iter(wildcards).join(".*"));
        }
        let regex =
            (!text.is_empty()).then(|| RegexBuilder::new(&pattern).case_insensitive(true).build());
        regex.transpose().map(NameSearch).map_err(|why| Refused::Invalid(why.to_string()))
    }

    pub fn matches(&self, name: &str) -> bool {
        self.0.as_ref().is_none_or(|regex| regex.is_match(name))
    }
}

#[cfg(test)]
mod tests {
    use super::NameSearch;

    #[test]
    fn a_name_is_found_by_a_part_or_a_pattern_in_any_letter_case() {
        let finds = |text| NameSearch::new(text).unwrap().matches("Smoke/GPU_Conv.Fwd/(3*4)");
        for text in ["", " gpu_conv ", "smoke/*.fwd/*", "*(?*?)", "3*4", "fwd/(3"] {
            assert!(finds(text), "{text}");
        }
        for text in ["GPU.Conv", "Conv*", "Smoke/?", "Bwd"] {
            assert!(!finds(text), "{text}");
        }
        assert!(
            NameSearch::new(&"é*".repeat(500)).is_ok()
                && NameSearch::new(&"x".repeat(1001)).is_err()
        );
    }
}
