//! A job's `gate:` block: what a run must show before its build is accepted.

use std::fmt;
use std::str::FromStr;
use std::time::{Duration, SystemTime};

use serde::{Deserialize, Serialize};
use serde_with::{DeserializeFromStr, DisplayFromStr, SerializeDisplay, serde_as};
use wildmatch::WildMatch;

use crate::boolean::Boolean;
use crate::suite::name;
use crate::target::Target;
use crate::wire::Place;

const DAY: Duration = Duration::from_secs(24 * 3600);

#[serde_as]
#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(default, deny_unknown_fields, expecting = "a mapping such as {require: [gfx1151]}")]
pub struct GateRules {
    /// Targets that need evidence, beyond those that the job requires.
    #[serde_as(as = "Vec<DisplayFromStr>")]
    #[cfg_attr(feature = "openapi", schema(value_type = Vec<String>))]
    pub require: Vec<Target>,
    /// The suites that make a target Sanity Tested, but not Release Ready.
    pub sanity: Vec<String>,
    pub known_issues: Vec<KnownIssue>,
    /// Cases that may vanish or become skipped.
    pub accept_missing: Vec<CasePattern>,
    pub performance: Performance,
}

impl Default for GateRules {
    fn default() -> Self {
        GateRules {
            require: Vec::new(),
            sanity: vec!["sanity".to_owned()],
            known_issues: Vec::new(),
            accept_missing: Vec::new(),
            performance: Performance::default(),
        }
    }
}

#[serde_as]
#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(deny_unknown_fields, expecting = "a mapping such as {case: \"Old.*\"}")]
pub struct CasePattern {
    case: Wildcard,
    suite: Option<Wildcard>,
    #[serde_as(as = "Vec<DisplayFromStr>")]
    #[cfg_attr(feature = "openapi", schema(value_type = Vec<String>))]
    #[serde(default)]
    targets: Vec<Target>,
}

impl CasePattern {
    pub fn applies_to(&self, place: &Place) -> bool {
        self.suite.as_ref().is_none_or(|suite| suite.matches(&place.suite))
            && (self.targets.is_empty() || self.targets.iter().any(|target| place.is_in(target)))
    }

    pub fn matches(&self, case: &str) -> bool {
        self.case.matches(case)
    }
}

#[serde_as]
#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(deny_unknown_fields, expecting = "a mapping with case, link and expires")]
pub struct KnownIssue {
    pub case: Wildcard,
    suite: Option<Wildcard>,
    #[serde_as(as = "Vec<DisplayFromStr>")]
    #[cfg_attr(feature = "openapi", schema(value_type = Vec<String>))]
    #[serde(default)]
    targets: Vec<Target>,
    pub link: Link,
    pub expires: Date,
}

impl KnownIssue {
    pub fn pattern(&self) -> CasePattern {
        let KnownIssue { case, suite, targets, .. } = self.clone();
        CasePattern { case, suite, targets }
    }
}

#[serde_as]
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(default, deny_unknown_fields, expecting = "a mapping such as {threshold: 10%}")]
pub struct Performance {
    #[serde_as(as = "Boolean")]
    #[cfg_attr(feature = "openapi", schema(value_type = String))]
    pub enabled: bool,
    pub threshold: Percent,
    /// A smaller difference is no slowdown, however short the kernel.
    pub floor: Floor,
    pub repeats: Repeats,
}

impl Default for Performance {
    fn default() -> Self {
        Performance {
            enabled: true,
            threshold: Percent(10.0),
            floor: Floor(Duration::from_micros(5)),
            repeats: Repeats(7),
        }
    }
}

/// A value that is checked as it is read, and is written as it would be in a job.
macro_rules! setting {
    ($(#[$meta:meta])* $name:ident($vis:vis $inner:ty), $parse:expr, $refusal:literal, |$it:ident| $show:expr) => {
        $(#[$meta])*
        #[derive(Clone, Debug, DeserializeFromStr, SerializeDisplay)]
        #[cfg_attr(feature = "openapi", derive(utoipa::ToSchema), schema(value_type = String))]
        pub struct $name($vis $inner);

        impl FromStr for $name {
            type Err = &'static str;

            fn from_str(text: &str) -> Result<Self, Self::Err> {
                let parse: fn(&str) -> Option<$inner> = $parse;
                parse(text).map($name).ok_or($refusal)
            }
        }

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                let $it = &self.0;
                $show.fmt(f)
            }
        }
    };
}

setting!(
    #[derive(PartialEq)]
    Wildcard(WildMatch),
    |text| (1..=4096).contains(&text.len()).then(|| WildMatch::new(text)),
    "give a pattern of 1 to 4096 bytes, with * and ? as wildcards",
    |pattern| pattern
);
setting!(
    /// Safe between `<` and `>` in Markdown, and as an `href`.
    Link(String),
    |text| {
        let rest = text.strip_prefix("https://").or_else(|| text.strip_prefix("http://"))?;
        let is_plain = |c: char| c.is_ascii_graphic() && !"<>\"`\\".contains(c);
        ((1..2000).contains(&rest.len()) && rest.chars().all(is_plain)).then(|| text.to_owned())
    },
    "give an http or https URL",
    |link| link
);
setting!(
    #[derive(Copy)]
    Date(SystemTime),
    |text| humantime::parse_rfc3339(&format!("{text}T00:00:00Z")).ok(),
    "give a date such as 2027-01-31",
    |midnight| humantime::format_rfc3339(*midnight).to_string()[..10]
);
setting!(
    #[derive(Copy)]
    Percent(pub f64),
    |text| text.strip_suffix('%')?.trim().parse().ok().filter(|it| (0.1..=1e4).contains(it)),
    "give a percentage such as 10%, from 0.1% to 10000%",
    |percent| format!("{percent}%")
);
setting!(
    #[derive(Copy)]
    Floor(pub Duration),
    |text| humantime::parse_duration(text).ok(),
    "give a duration such as 5us",
    |floor| humantime::format_duration(*floor)
);
setting!(
    #[derive(Copy)]
    Repeats(pub usize),
    |text| text.parse().ok().filter(|it| (5..=50).contains(it)),
    "give 5 to 50; fewer would say nothing of the noise",
    |repeats| repeats
);

impl Wildcard {
    pub fn matches(&self, text: &str) -> bool {
        // A pattern that spells out one of the first release's names still means that case.
        let is_old_name = || name::without_entry(&self.0.to_string()).is_some_and(|it| it == text);
        self.0.matches(text) || (self.0.pattern_chars().contains(&'#') && is_old_name())
    }
}

impl Date {
    /// Whether the whole of the day has gone by in UTC.
    pub fn is_past(self, now: SystemTime) -> bool {
        now >= self.0 + DAY
    }
}
