//! The JSON report, written a case at a time and a case to a line.

use std::io::{self, Write};

use gfxfarm_jobs::report::Report;

use crate::client::Cases;

/// Writes the report with `cases` in place of its own.
pub fn write(out: &mut dyn Write, report: &Report, cases: &Cases) -> io::Result<()> {
    let head = serde_json::to_string_pretty(&Report { cases: Vec::new(), ..report.clone() })?;
    let (before, after) = head.rsplit_once(r#""cases": []"#).expect("a report has cases");
    write!(out, r#"{before}"cases": ["#)?;
    for (index, case) in cases.iter()?.enumerate() {
        out.write_all(if index == 0 { b"\n    " } else { b",\n    " })?;
        out.write_all(&serde_json::to_vec(&case?)?)?;
    }
    writeln!(out, "\n  ]{after}")
}
