//! Follows a growing log file, as `tail -f` does.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};

/// Skips what the log already holds, which is about earlier work.
pub fn follow(mut file: File) -> io::Result<Box<dyn Read + Send>> {
    if file.metadata()?.is_dir() {
        return Err(io::ErrorKind::IsADirectory.into());
    }
    match file.seek(SeekFrom::End(0)) {
        Err(error) if error.kind() != io::ErrorKind::NotSeekable => Err(error),
        _ => Ok(Box::new(Followed(file))),
    }
}

/// Starts again when the file is truncated.
struct Followed(File);

impl Read for Followed {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let metadata = self.0.metadata()?;
        if metadata.is_file() && self.0.stream_position()? > metadata.len() {
            self.0.rewind()?;
        }
        self.0.read(buffer)
    }
}
