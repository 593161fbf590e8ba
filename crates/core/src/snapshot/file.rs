//! The export file: JSON Lines with a header, one [`Item`] a line, and a trailer that proves it whole.

use futures_util::{Stream, StreamExt, TryStreamExt, stream};
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use super::{Item, Items};
use crate::error::clipped;
use crate::{Error, Result};

const FORMAT: &str = "ackq-export";
/// Each version only adds fields and items to the one before.
const VERSION: u64 = 2;
/// Above the largest message with every byte escaped.
pub const LINE_BYTES_MAX: usize = 8 << 20;
const CHUNK_BYTES: usize = 64 << 10;
const TRAILER_START: &[u8] = br#"{"end":"#;

/// Other fields are let through, so that a newer file is refused for its version and not for them.
#[derive(Serialize, Deserialize)]
struct Header {
    format: String,
    version: u64,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Trailer {
    end: Totals,
    sha256: String,
}

/// What a file holds.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Totals {
    pub queues: u64,
    pub messages: u64,
    /// Every line between the header and the trailer.
    pub items: u64,
}

impl Totals {
    fn count(&mut self, item: &Item) {
        self.queues += u64::from(matches!(item, Item::Queue { .. }));
        self.messages += u64::from(matches!(item, Item::Message(_)));
        self.items += 1;
    }
}

fn write_line(chunk: &mut Vec<u8>, line: &impl Serialize) {
    serde_json::to_writer(&mut *chunk, line).expect("a line has only text for keys");
    chunk.push(b'\n');
}

/// The file of `items`, in chunks. After an error no trailer follows.
pub fn encode(items: Items) -> impl Stream<Item = Result<Vec<u8>>> + Send {
    let mut header = Vec::new();
    write_line(&mut header, &Header { format: FORMAT.into(), version: VERSION });
    let start = (items, Sha256::new_with_prefix(&header), Totals::default());
    let rest = stream::try_unfold(Some(start), |state| async {
        let Some((mut items, mut digest, mut totals)) = state else { return Ok(None) };
        let mut chunk = Vec::with_capacity(2 * CHUNK_BYTES);
        while let Some(item) = items.try_next().await? {
            totals.count(&item);
            write_line(&mut chunk, &item);
            if chunk.len() >= CHUNK_BYTES {
                digest.update(&chunk);
                return Ok(Some((chunk, Some((items, digest, totals)))));
            }
        }
        digest.update(&chunk);
        write_line(&mut chunk, &Trailer { end: totals, sha256: hex::encode(digest.finalize()) });
        Ok(Some((chunk, None)))
    });
    stream::iter([Ok(header)]).chain(rest)
}

/// The items of a file. The stream ends without an error only if the whole file is sound.
pub fn decode<B: AsRef<[u8]> + 'static>(chunks: impl Stream<Item = Result<B>> + Send + 'static) -> Items {
    let start = (chunks.boxed(), Reader::default());
    let batches = stream::try_unfold(start, |(mut chunks, mut reader)| async {
        let Some(chunk) = chunks.try_next().await? else { return reader.finish().map(|_| None) };
        let items = reader.feed(chunk.as_ref())?;
        Ok(Some((stream::iter(items).map(Ok), (chunks, reader))))
    });
    batches.try_flatten().boxed()
}

/// Verifies a file that comes in pieces of any size. Its items can be trusted once [`Reader::finish`] succeeds.
#[derive(Default)]
pub struct Reader {
    partial_line: Vec<u8>,
    lines_read: u64,
    expects: Part,
    digest: Sha256,
    totals: Totals,
}

#[derive(Default, PartialEq)]
enum Part {
    #[default]
    Header,
    ItemOrTrailer,
    Nothing,
}

impl Reader {
    /// Gives the items whose lines `bytes` completes.
    pub fn feed(&mut self, bytes: &[u8]) -> Result<Vec<Item>> {
        let mut items = Vec::new();
        for piece in bytes.split_inclusive(|&byte| byte == b'\n') {
            if self.partial_line.len() + piece.len() > LINE_BYTES_MAX {
                let text = format!("it is longer than {LINE_BYTES_MAX} bytes, which no line of an export is");
                return Err(Error::invalid(text).at(format_args!("line {}", self.lines_read + 1)));
            }
            self.partial_line.extend_from_slice(piece);
            if piece.ends_with(b"\n") {
                items.extend(self.end_line()?);
            }
        }
        Ok(items)
    }

    /// What has been read so far.
    pub fn totals(&self) -> Totals {
        self.totals
    }

    pub fn finish(mut self) -> Result<Totals> {
        let whole_lines = self.lines_read;
        let was_inside = self.expects == Part::ItemOrTrailer;
        match (self.end_line(), self.expects) {
            (Ok(_), Part::Nothing) => Ok(self.totals),
            (Ok(_), Part::Header) => Err(Error::invalid("the file is empty")),
            (Err(error), expects) if !was_inside || expects == Part::Nothing => Err(error),
            _ => Err(Error::invalid(format!("the file is cut short: no trailer follows line {whole_lines}"))),
        }
    }

    fn end_line(&mut self) -> Result<Option<Item>> {
        self.lines_read += 1;
        let mut line = std::mem::take(&mut self.partial_line);
        let item = self.read(line.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&line).trim_ascii());
        line.clear();
        self.partial_line = line;
        item.map_err(|error| error.at(format_args!("line {}", self.lines_read)))
    }

    fn read(&mut self, line: &[u8]) -> Result<Option<Item>> {
        let item = match self.expects {
            _ if line.is_empty() => return Ok(None),
            Part::Nothing => return Err(Error::invalid("the file goes on after its trailer")),
            Part::Header => {
                check_header(line)?;
                self.expects = Part::ItemOrTrailer;
                None
            }
            Part::ItemOrTrailer if line.starts_with(TRAILER_START) => {
                let trailer: Trailer = parse(line)?;
                self.expects = Part::Nothing;
                return self.check_trailer(&trailer).map(|()| None);
            }
            Part::ItemOrTrailer => {
                let item = parse(line)?;
                check_item(&item)?;
                self.totals.count(&item);
                Some(item)
            }
        };
        self.digest.update(line);
        self.digest.update(b"\n");
        Ok(item)
    }

    fn check_trailer(&self, trailer: &Trailer) -> Result<()> {
        let (stated, found) = (trailer.end.items, self.totals.items);
        if stated != found {
            let text = format!("the file was altered: it has {found} items, and its trailer says {stated}");
            return Err(Error::invalid(text));
        }
        if trailer.end != self.totals || trailer.sha256 != hex::encode(self.digest.clone().finalize()) {
            return Err(Error::invalid("the file was altered or damaged: it does not match its checksum"));
        }
        Ok(())
    }
}

fn parse<'a, T: Deserialize<'a>>(line: &'a [u8]) -> Result<T> {
    serde_json::from_slice(line).map_err(|error| {
        let place =
            || crate::field_error::decode::<T>(&mut serde_json::Deserializer::from_slice(line), &[]).err();
        // The parser sees one line at a time, so its own line number would mislead.
        let malformed = || Error::invalid(clipped(&error.to_string().replace(" at line 1 ", " at ")));
        error.is_data().then(place).flatten().map_or_else(malformed, Error::from)
    })
}

fn check_header(line: &[u8]) -> Result<()> {
    if matches!(line, [0xff, 0xfe, ..] | [0xfe, 0xff, ..] | [b'{', 0, ..] | [0, b'{', ..]) {
        return Err(Error::invalid("the file is in UTF-16, and an export is in UTF-8: convert it back"));
    }
    let header = parse::<Header>(line).ok();
    if header.as_ref().is_some_and(|header| header.format == super::encrypted::FORMAT) {
        return Err(Error::invalid(
            "the export is encrypted; give its key to `ackq import --encryption-key-file`",
        ));
    }
    match header.filter(|header| header.format == FORMAT).map(|header| header.version) {
        Some(1..=VERSION) => Ok(()),
        Some(version) if version > VERSION => Err(Error::invalid(format!(
            "the export has format version {version}, and this ackq reads up to {VERSION}: use a newer ackq"
        ))),
        _ => Err(Error::invalid("this is not the header of an ackq export")),
    }
}

/// A store checks these too, but could not name the line.
fn check_item(item: &Item) -> Result<()> {
    match item {
        Item::Message(message) => message.content().map(drop),
        other => other.check(),
    }
}

#[cfg(test)]
mod tests {
    use futures_util::FutureExt;

    use super::*;
    use crate::snapshot::StoredMessage;

    fn message(body: &str) -> Item {
        Item::Message(Box::new(StoredMessage { body: body.to_owned().into(), ..Default::default() }))
    }

    fn file(items: &[Item]) -> String {
        let chunks = encode(stream::iter(items.to_vec()).map(Ok).boxed()).try_concat();
        String::from_utf8(chunks.now_or_never().unwrap().unwrap()).unwrap()
    }

    fn read(file: impl AsRef<[u8]>, piece_bytes: usize) -> Result<Vec<Item>> {
        let pieces: Vec<_> = file.as_ref().chunks(piece_bytes).map(|piece| Ok(piece.to_vec())).collect();
        decode(stream::iter(pieces)).try_collect().now_or_never().unwrap()
    }

    #[test]
    fn a_file_reads_back_however_it_was_saved_or_split() {
        let items = [message("a\r\nb"), message("\u{feff}é ")];
        let clean = file(&items);
        let saved = format!("\u{feff}\r\n{}", clean.replace('\n', "\r\n\r\n"));
        for text in [&clean, &saved, clean.trim_end()] {
            for piece_bytes in [1, 7, 4096] {
                assert_eq!(read(text, piece_bytes).unwrap(), items);
            }
        }
    }

    #[test]
    fn the_largest_message_fits_a_line() {
        let items = [message(&"\0".repeat(crate::limits::MESSAGE_BYTES_MAX)), message("after")];
        assert_eq!(read(file(&items), 1 << 16).unwrap(), items);
    }

    #[test]
    fn any_cut_or_changed_byte_is_refused() {
        let whole = file(&[message("one"), message("two")]).trim_end().as_bytes().to_vec();
        let header_bytes = whole.iter().position(|&byte| byte == b'\n').unwrap();
        for place in 0..whole.len() {
            let error = read(&whole[..place], 50).unwrap_err();
            assert!(place < header_bytes || error.message.contains("cut short"), "{place}: {error}");
            let mut changed = whole.clone();
            changed[place] ^= 1;
            assert!(read(changed, 50).is_err(), "{place}");
        }
    }

    #[test]
    fn a_refusal_names_its_line_and_cause() {
        let good = file(&[message("one")]);
        let utf16: Vec<u8> = format!("\u{feff}{good}").encode_utf16().flat_map(u16::to_le_bytes).collect();
        let cases = [
            (
                good.replace(r#""version":2"#, r#""version":3,"more":0"#).into(),
                "line 1: the export has format",
            ),
            (good.replace("body", "text").into(), "line 2: message.text: there is no such field"),
            (good.replace("one", "two").trim_end().into(), "line 3: the file was altered"),
            (good.repeat(2).into(), "line 4: the file goes on"),
            (utf16, "line 1: the file is in UTF-16"),
            (b"{}".to_vec(), "line 1: this is not"),
            (vec![b'x'; LINE_BYTES_MAX + 1], "line 1: it is longer"),
            (Vec::new(), "the file is empty"),
        ];
        for (text, start) in cases {
            let error = read(text, 1 << 16).unwrap_err();
            assert!(error.message.starts_with(start), "{error}");
        }
    }
}
