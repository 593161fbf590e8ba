//! An export inside an encrypted one: a header in JSON, and then a line of base 64 for each piece of the file.
//!
//! A piece is bound to its file and its place there. The inner file's own trailer shows whether the last is missing.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde::{Deserialize, Serialize};
use uuid::Uuid;

use super::file::LINE_BYTES_MAX;
use crate::{Error, Keyring, Result, Undecryptable, missing_key};

pub(super) const FORMAT: &str = "ackq-encrypted-export";
const VERSION: u64 = 1;
const PIECE_BYTES: usize = 48 << 10;

#[derive(Serialize, Deserialize)]
struct Header {
    format: String,
    version: u64,
    #[serde(default)]
    id: Uuid,
}

/// Which piece of which file comes next.
struct Place {
    file: Uuid,
    piece: u64,
}

impl Place {
    fn take(&mut self) -> Vec<u8> {
        self.piece += 1;
        [&self.file.as_bytes()[..], &self.piece.to_le_bytes()].concat()
    }
}

pub struct Encrypter<'a> {
    keyring: &'a Keyring,
    place: Place,
}

impl<'a> Encrypter<'a> {
    /// Also gives the file's first line.
    pub fn new(keyring: &'a Keyring) -> (Self, String) {
        let header = Header { format: FORMAT.into(), version: VERSION, id: Uuid::new_v4() };
        let line = serde_json::to_string(&header).expect("a header has only text for keys") + "\n";
        (Self { keyring, place: Place { file: header.id, piece: 0 } }, line)
    }

    /// The lines for the next bytes of the export.
    pub fn feed(&mut self, bytes: &[u8]) -> String {
        let mut lines = String::new();
        for piece in bytes.chunks(PIECE_BYTES) {
            STANDARD.encode_string(self.keyring.encrypt(piece, &self.place.take()), &mut lines);
            lines.push('\n');
        }
        lines
    }
}

/// Gives back the export inside a file that comes in pieces of any size. One that is not encrypted passes as it is.
pub struct Decrypter<'a> {
    keyring: &'a Keyring,
    partial_line: Vec<u8>,
    lines_read: u64,
    /// None until the first line is whole, and then none inside for a plain file.
    place: Option<Option<Place>>,
}

impl<'a> Decrypter<'a> {
    pub fn new(keyring: &'a Keyring) -> Self {
        Self { keyring, partial_line: Vec::new(), lines_read: 0, place: None }
    }

    pub fn feed(&mut self, bytes: &[u8], is_last: bool) -> Result<Vec<u8>> {
        let mut plain = Vec::with_capacity(bytes.len());
        for piece in bytes.split_inclusive(|&byte| byte == b'\n') {
            self.partial_line.extend_from_slice(piece);
            if piece.ends_with(b"\n") || self.partial_line.len() > LINE_BYTES_MAX {
                plain.extend(self.end_line()?);
            }
        }
        if is_last {
            plain.extend(self.end_line()?);
        }
        Ok(plain)
    }

    fn end_line(&mut self) -> Result<Vec<u8>> {
        let line = std::mem::take(&mut self.partial_line);
        self.lines_read += 1;
        self.read(line).map_err(|error| error.at(format_args!("line {}", self.lines_read)))
    }

    fn read(&mut self, line: Vec<u8>) -> Result<Vec<u8>> {
        let text = line.trim_ascii();
        match &mut self.place {
            Some(None) => Ok(line),
            _ if text.is_empty() => Ok(Vec::new()),
            Some(Some(place)) => {
                let altered = || Error::invalid("the file was altered, damaged or cut short");
                let encrypted = STANDARD.decode(text).map_err(|_| altered())?;
                self.keyring.decrypt(&encrypted, &place.take()).map_err(|cause| match cause {
                    Undecryptable::NeedsKey(id) => {
                        Error::invalid(missing_key("the export", id, Some(self.keyring)))
                    }
                    Undecryptable::Forged => altered(),
                })
            }
            None => {
                let header =
                    serde_json::from_slice::<Header>(text).ok().filter(|header| header.format == FORMAT);
                if let Some(version) =
                    header.as_ref().map(|header| header.version).filter(|version| *version > VERSION)
                {
                    return Err(Error::invalid(format!(
                        "the export is encrypted in format version {version}, and this ackq reads up to {VERSION}: use a newer ackq"
                    )));
                }
                let place = self.place.insert(header.map(|header| Place { file: header.id, piece: 0 }));
                Ok(if place.is_some() { Vec::new() } else { line })
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn keyring(digit: &str) -> Keyring {
        Keyring::parse(&digit.repeat(64)).unwrap()
    }

    fn encrypted(pieces: &[&str]) -> Vec<String> {
        let keys = keyring("1");
        let (mut encrypter, header) = Encrypter::new(&keys);
        [header].into_iter().chain(pieces.iter().map(|piece| encrypter.feed(piece.as_bytes()))).collect()
    }

    fn decrypted(digit: &str, file: &str) -> Result<String> {
        let keys = keyring(digit);
        let (mut decrypter, mut plain) = (Decrypter::new(&keys), Vec::new());
        for piece in file.as_bytes().chunks(7) {
            plain.extend(decrypter.feed(piece, false)?);
        }
        plain.extend(decrypter.feed(&[], true)?);
        Ok(String::from_utf8(plain).unwrap())
    }

    #[test]
    fn a_file_reads_back_however_it_was_saved_and_a_plain_one_passes() {
        let long = "secret ".repeat(20_000);
        let file = encrypted(&["one\n", &long]).concat();
        assert!(!file.contains("secret"));
        for saved in [&file, &file.replace('\n', "\r\n\r\n"), file.trim_end()] {
            assert_eq!(decrypted("1", saved).unwrap(), format!("one\n{long}"));
        }
        assert_eq!(decrypted("1", "{}\n\nplain").unwrap(), "{}\n\nplain");
    }

    #[test]
    fn another_key_and_pieces_out_of_place_are_refused() {
        let (own, other) = (encrypted(&["a", "b"]), encrypted(&["a", "b"]));
        assert!(decrypted("2", &own.concat()).unwrap_err().message.contains("needs the encryption key"));
        for lines in [[&own[0], &own[2], &own[1]], [&own[0], &other[1], &own[2]]] {
            let message = decrypted("1", &lines.map(String::as_str).concat()).unwrap_err().message;
            assert_eq!(message, "line 2: the file was altered, damaged or cut short");
        }
        assert!(
            decrypted("1", &own.concat().replace(":1,", ":2,")).unwrap_err().message.contains("newer ackq")
        );
    }
}
