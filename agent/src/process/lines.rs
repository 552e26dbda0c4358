//! Cuts a stream into lines of bounded length.

use super::excerpt::Excerpt;

/// A longer line loses its middle, since markers stand at its start or its end.
const MAX_LINE_BYTES: usize = 1 << 20;

pub struct Lines {
    unfinished: Excerpt,
}

impl Default for Lines {
    fn default() -> Self {
        Lines { unfinished: Excerpt::new(MAX_LINE_BYTES / 2, MAX_LINE_BYTES / 2) }
    }
}

impl Lines {
    pub fn push(&mut self, bytes: &[u8], mut each: impl FnMut(&str)) {
        let mut start = 0;
        for end in memchr::memchr_iter(b'\n', bytes) {
            let line = &bytes[start..end];
            match str::from_utf8(line) {
                Ok(line) if self.unfinished.is_empty() && line.len() <= MAX_LINE_BYTES => {
                    each(line.trim_end_matches('\r'));
                }
                _ => {
                    self.unfinished.push(line);
                    each(&self.take_rest().unwrap_or_default());
                }
            }
            start = end + 1;
        }
        self.unfinished.push(&bytes[start..]);
    }

    /// The last line, if no line end has followed it.
    pub fn take_rest(&mut self) -> Option<String> {
        let text = self.unfinished.text();
        self.unfinished.clear();
        (!text.is_empty()).then(|| text.trim_end_matches('\r').to_owned())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn split(bytes: &[u8], piece: usize) -> Vec<String> {
        let (mut lines, mut found) = (Lines::default(), Vec::new());
        bytes.chunks(piece).for_each(|bytes| lines.push(bytes, |line| found.push(line.to_owned())));
        found.extend(lines.take_rest());
        found
    }

    #[test]
    fn lines_are_the_same_wherever_reads_end() {
        for piece in 1..20 {
            let lines = split(b"caf\xc3\xa9\r\n\nbad \xff\nlast", piece);
            assert_eq!(lines, ["café", "", "bad \u{fffd}", "last"]);
        }
    }

    #[test]
    fn a_huge_line_keeps_both_of_its_ends() {
        let text = format!("start{}[  OK  ]\nnext\n", ".".repeat(5 * MAX_LINE_BYTES));
        let lines = split(text.as_bytes(), 100_000);
        assert!(lines[0].starts_with("start") && lines[0].ends_with("[  OK  ]"));
        assert!(lines[0].len() < MAX_LINE_BYTES + 100);
        assert_eq!(lines[1], "next");
    }
}
