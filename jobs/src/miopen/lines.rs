//! Streams the lines of a text file, plain or bzip2, within fixed limits.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read};
use std::path::{Path, PathBuf};
use std::sync::mpsc::{self, Receiver};
use std::thread;

use bzip2::read::MultiBzDecoder;

use super::{FileError, InFile};

/// The largest database that MIOpen ships is under a tenth of these.
const MAX_FILE_BYTES: u64 = 1 << 30;
const MAX_LINES: u64 = 4_000_000;
const MAX_LINE_BYTES: u64 = 1 << 20;

const CHUNK_BYTES: usize = 256 << 10;
const CHUNKS_AHEAD: usize = 8;

/// A file's content, unpacked on a thread of its own so that parsing costs no extra time.
pub(crate) struct Unpacked {
    chunks: Receiver<io::Result<Vec<u8>>>,
    current: io::Cursor<Vec<u8>>,
    total: u64,
}

impl Unpacked {
    pub(crate) fn open(path: &Path) -> Result<Self, FileError> {
        let file = File::open(path).in_file(path)?;
        let mut source: Box<dyn Read + Send> = match path.extension() {
            Some(extension) if extension == "bz2" => Box::new(MultiBzDecoder::new(file)),
            _ => Box::new(file),
        };
        let (sender, chunks) = mpsc::sync_channel(CHUNKS_AHEAD);
        let unpack = move || {
            loop {
                let mut chunk = Vec::with_capacity(CHUNK_BYTES);
                let read = source.by_ref().take(CHUNK_BYTES as u64).read_to_end(&mut chunk);
                let more = matches!(read, Ok(CHUNK_BYTES));
                if sender.send(read.map(|_| chunk)).is_err() || !more {
                    break;
                }
            }
        };
        thread::Builder::new().spawn(unpack).in_file(path)?;
        Ok(Unpacked { chunks, current: io::Cursor::default(), total: 0 })
    }
}

impl Read for Unpacked {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.current.fill_buf()?.is_empty()
            && let Ok(chunk) = self.chunks.recv()
        {
            self.current = io::Cursor::new(chunk?);
            self.total += self.current.get_ref().len() as u64;
        }
        if self.total > MAX_FILE_BYTES {
            return Err(io::Error::other("the file unpacks to more than the limit of 1 GiB"));
        }
        self.current.read(buffer)
    }
}

pub(crate) struct Lines {
    path: PathBuf,
    reader: BufReader<Unpacked>,
}

impl Lines {
    pub(crate) fn open(path: &Path) -> Result<Self, FileError> {
        let reader = BufReader::with_capacity(64 << 10, Unpacked::open(path)?);
        Ok(Lines { path: path.to_owned(), reader })
    }

    /// Visits each line that is neither blank nor a `#` comment, trimmed, with its number.
    pub(crate) fn for_each(
        mut self,
        mut visit: impl FnMut(u64, &str) -> Result<(), FileError>,
    ) -> Result<(), FileError> {
        let mut bytes = Vec::new();
        for number in 1.. {
            bytes.clear();
            let mut limited = self.reader.by_ref().take(MAX_LINE_BYTES + 1);
            let length = limited.read_until(b'\n', &mut bytes).in_file(&self.path)?;
            let refuse = |cause| Err(FileError::at(&self.path, number, cause));
            if length == 0 {
                break;
            } else if length as u64 > MAX_LINE_BYTES {
                return refuse("the line is longer than the limit of 1 MiB");
            } else if number > MAX_LINES {
                return refuse("the file has more than the limit of 4,000,000 lines");
            } else if bytes.contains(&0) {
                return refuse("this is not plain text; save it as UTF-8");
            }
            let text = String::from_utf8_lossy(&bytes);
            // Progress bars in a log end their lines with a carriage return alone.
            for line in text.trim_start_matches('\u{feff}').split('\r').map(str::trim) {
                if !line.is_empty() && !line.starts_with('#') {
                    visit(number, line)?;
                }
            }
        }
        Ok(())
    }
}
