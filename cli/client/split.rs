//! Takes the cases out of a report's JSON one at a time.

use std::fmt;
use std::io::{self, Read};

use gfxfarm_jobs::report::Report;
use serde::de::{self, DeserializeSeed, Deserializer, MapAccess, SeqAccess, Visitor};
use serde_json::value::RawValue;
use serde_json::{Map, Value};

use super::spool::SpoolWriter;

#[derive(Debug)]
pub enum SplitError {
    Json(serde_json::Error),
    Spool(io::Error),
}

/// Appends each case to `cases` as a line, and gives the rest of the report.
pub fn split_report(json: impl Read, cases: &mut SpoolWriter) -> Result<Report, SplitError> {
    let mut splitter = Splitter { cases, spool_error: None };
    let mut json = serde_json::Deserializer::from_reader(json);
    let head = json.deserialize_map(Head(&mut splitter));
    if let Some(error) = splitter.spool_error {
        return Err(SplitError::Spool(error));
    }
    let head = head.map_err(SplitError::Json)?;
    json.end().map_err(SplitError::Json)?;
    serde_json::from_value(Value::Object(head)).map_err(SplitError::Json)
}

struct Splitter<'a> {
    cases: &'a mut SpoolWriter,
    /// Kept apart from serde's errors, so that a full disk is not taken for a bad answer.
    spool_error: Option<io::Error>,
}

struct Head<'a, 'b>(&'a mut Splitter<'b>);

impl<'de> Visitor<'de> for Head<'_, '_> {
    type Value = Map<String, Value>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a report")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut fields: A) -> Result<Self::Value, A::Error> {
        let mut head = Map::new();
        while let Some(name) = fields.next_key::<String>()? {
            let value = if name == "cases" {
                fields.next_value_seed(&mut *self.0)?;
                Value::Array(Vec::new())
            } else {
                fields.next_value()?
            };
            head.insert(name, value);
        }
        Ok(head)
    }
}

impl<'de> DeserializeSeed<'de> for &mut Splitter<'_> {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, json: D) -> Result<(), D::Error> {
        json.deserialize_seq(self)
    }
}

impl<'de> Visitor<'de> for &mut Splitter<'_> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a list of cases")
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut cases: A) -> Result<(), A::Error> {
        // Copied as text, since parsing a number and printing it again can change its last digit.
        while let Some(case) = cases.next_element::<Box<RawValue>>()? {
            let line = case.get().replace('\n', " ") + "\n";
            if let Err(error) = self.cases.append(line.as_bytes()) {
                self.spool_error = Some(error);
                return Err(de::Error::custom("a case could not be kept"));
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::client::Cases;

    fn report() -> Value {
        let case = |name| {
            json!({
                "suite": "s", "variant": null, "target": "cpu", "name": name, "status": "failed",
                "reason": "two\nlines", "findings": [], "attempts": [],
            })
        };
        let counts = gfxfarm_jobs::report::Counts::default();
        json!({
            "version": 1, "run": "r", "job": "\"cases\":[", "retry_of": null, "state": "finished",
            "drill": false, "verdict": "failed", "reasons": [], "seconds": 1.5, "counts": counts,
            "targets": [], "cases": [case("a"), case("]},")],
        })
    }

    fn split(json: &str) -> Result<Value, SplitError> {
        let mut cases = SpoolWriter::new().unwrap();
        let mut report = split_report(json.as_bytes(), &mut cases)?;
        assert!(report.cases.is_empty());
        report.cases = Cases::new(cases.finish().unwrap(), Default::default())
            .iter()
            .unwrap()
            .flatten()
            .collect();
        Ok(json!(report))
    }

    #[test]
    fn the_parts_add_up_to_the_report_however_it_is_laid_out() {
        let mut newer = report();
        newer["unknown"] = json!({"cases": [1]});
        for json in [report().to_string(), format!("{:#}", report()), newer.to_string()] {
            assert_eq!(split(&json).unwrap(), report());
        }
    }

    #[test]
    fn a_report_that_is_cut_short_or_has_no_cases_is_refused() {
        let whole = report().to_string();
        let cut = (0..whole.len()).map(|length| whole[..length].to_owned());
        for json in cut.chain([whole.replacen("cases", "other", 1), format!("{whole}x")]) {
            assert!(matches!(split(&json), Err(SplitError::Json(_))), "{json}");
        }
    }
}
