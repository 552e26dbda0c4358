//! The head and the tail of a stream of any length.

pub struct Excerpt {
    /// The head, and then up to twice the tail, so that trimming is rare.
    bytes: Vec<u8>,
    head: usize,
    tail: usize,
    dropped: u64,
}

impl Excerpt {
    pub fn new(head: usize, tail: usize) -> Excerpt {
        Excerpt { bytes: Vec::new(), head, tail, dropped: 0 }
    }

    pub fn push(&mut self, bytes: &[u8]) {
        self.bytes.extend_from_slice(bytes);
        if self.bytes.len() > self.head + 2 * self.tail {
            let middle = self.head..self.bytes.len() - self.tail;
            self.dropped += middle.len() as u64;
            self.bytes.drain(middle);
        }
    }

    pub fn push_line(&mut self, line: &str) {
        self.push(line.as_bytes());
        self.push(b"\n");
    }

    pub fn clear(&mut self) {
        self.bytes.clear();
        self.dropped = 0;
    }

    pub fn is_empty(&self) -> bool {
        self.bytes.is_empty()
    }

    pub fn text(&self) -> String {
        let excess = self.bytes.len().saturating_sub(self.head + self.tail);
        match self.dropped + excess as u64 {
            0 => String::from_utf8_lossy(&self.bytes).into_owned(),
            missing => {
                let head = String::from_utf8_lossy(&self.bytes[..self.head]);
                let tail = String::from_utf8_lossy(&self.bytes[self.head + excess..]);
                format!("{head}[... {missing} bytes left out ...]{tail}")
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_same_ends_are_kept_however_the_stream_is_cut() {
        for piece in 1..=26 {
            let mut excerpt = Excerpt::new(3, 4);
            b"abcdefghijklmnopqrstuvwxyz".chunks(piece).for_each(|bytes| excerpt.push(bytes));
            assert_eq!(excerpt.text(), "abc[... 19 bytes left out ...]wxyz");
        }
    }

    #[test]
    fn a_stream_that_just_fits_is_whole() {
        let mut excerpt = Excerpt::new(3, 4);
        excerpt.push(b"abcdefg");
        assert_eq!(excerpt.text(), "abcdefg");
    }
}
