use std::io::{self, Read};

use encoding_rs::{Decoder, DecoderResult, UTF_8};

pub(super) const BOM: &[u8] = "\u{feff}".as_bytes();
const CHUNK_BYTES: usize = 256 << 10;
/// Stands for what could not be decoded. It is never valid UTF-8, so the reader will object.
const MALFORMED: u8 = 0xff;

/// Input as UTF-8 without a byte order mark, still unchecked: bad bytes are passed on, never replaced.
pub struct Text {
    source: Box<dyn Read + Send>,
    chunk: Vec<u8>,
    is_at_start: bool,
    utf16: Option<Decoder>,
}

impl Text {
    pub fn new(source: impl Read + Send + 'static) -> Self {
        Self { source: Box::new(source), chunk: vec![0; CHUNK_BYTES], is_at_start: true, utf16: None }
    }

    /// Appends what one read gives. False means that the input has ended, and must not be read again.
    pub fn append_to(&mut self, text: &mut Vec<u8>) -> io::Result<bool> {
        let count = loop {
            match self.source.read(&mut self.chunk) {
                Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                outcome => break outcome?,
            }
        };
        let mut bytes = &self.chunk[..count];
        if std::mem::take(&mut self.is_at_start) {
            // The decoder takes its encoding from the mark.
            self.utf16 = matches!(bytes, [0xfe | 0xff, ..]).then(|| UTF_8.new_decoder());
            bytes = bytes.strip_prefix(BOM).unwrap_or(bytes);
        }
        match &mut self.utf16 {
            Some(decoder) => decode(decoder, bytes, text),
            None => text.extend_from_slice(bytes),
        }
        Ok(count > 0)
    }

    /// Reads to the end, or until there is more than `bytes_max`.
    pub fn read_past(&mut self, bytes_max: usize) -> io::Result<Vec<u8>> {
        let mut text = Vec::new();
        while text.len() <= bytes_max && self.append_to(&mut text)? {}
        Ok(text)
    }
}

fn decode(decoder: &mut Decoder, mut bytes: &[u8], text: &mut Vec<u8>) {
    let is_last = bytes.is_empty();
    let mut decoded = [0; 4096];
    loop {
        let (result, read, written) =
            decoder.decode_to_utf8_without_replacement(bytes, &mut decoded, is_last);
        text.extend_from_slice(&decoded[..written]);
        bytes = &bytes[read..];
        match result {
            DecoderResult::InputEmpty => return,
            DecoderResult::Malformed(..) => text.push(MALFORMED),
            DecoderResult::OutputFull => {}
        }
    }
}
