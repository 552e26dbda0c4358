//! Readers around an archive: decompression, and telling a failed read from bad contents.

use std::cell::Cell;
use std::io::{self, BufReader, Read};

/// Enough for `xz -9`, `zstd --ultra -22` and `zstd --long`.
const MAX_WINDOW_LOG: u32 = 27;

/// Picks the decoder by the first bytes, since a blob has no name.
pub(crate) fn decompress<'a>(mut source: impl Read + 'a) -> io::Result<Box<dyn Read + 'a>> {
    let mut magic = Vec::new();
    source.by_ref().take(6).read_to_end(&mut magic)?;
    let source = BufReader::with_capacity(1 << 16, io::Cursor::new(magic.clone()).chain(source));
    Ok(match magic[..] {
        [0x1f, 0x8b, ..] => Box::new(flate2::bufread::MultiGzDecoder::new(source)),
        [0xfd, b'7', b'z', b'X', b'Z', 0] => {
            use liblzma::stream::{CONCATENATED, Stream};
            let stream = Stream::new_stream_decoder(1 << MAX_WINDOW_LOG, CONCATENATED)?;
            Box::new(liblzma::bufread::XzDecoder::new_stream(source, stream))
        }
        // The second is a skippable frame, with which pzstd starts.
        [0x28, 0xb5, 0x2f, 0xfd, ..] | [0x50..=0x5f, 0x2a, 0x4d, 0x18, ..] => {
            let mut decoder = zstd::Decoder::with_buffer(source)?;
            decoder.window_log_max(MAX_WINDOW_LOG)?;
            Box::new(decoder)
        }
        _ => Box::new(source),
    })
}

/// Keeps its reader's error, which the layers above would pass off as one of their own.
pub(super) struct Watched<R> {
    reader: R,
    pub failure: Option<io::Error>,
}

impl<R> Watched<R> {
    pub fn new(reader: R) -> Self {
        Watched { reader, failure: None }
    }
}

impl<R: Read> Read for Watched<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        loop {
            match self.reader.read(buffer) {
                Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                Err(error) => return Err(self.failure.insert(error).kind().into()),
                Ok(count) => return Ok(count),
            }
        }
    }
}

/// Closes two gaps in the tar reader, which holds a long name or extended header in memory
/// whatever its size, and takes the end of its input for the end of the archive.
pub(super) struct Guarded<'a, R> {
    pub reader: R,
    /// How many more bytes may be read.
    pub allowance: &'a Cell<u64>,
}

impl<R: Read> Read for Guarded<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.reader.read(buffer)?;
        if count == 0 && !buffer.is_empty() {
            return Err(io::Error::other("it is cut short"));
        }
        let left = self.allowance.get().checked_sub(count as u64);
        self.allowance.set(left.ok_or_else(|| io::Error::other("a header is too large"))?);
        Ok(count)
    }
}
