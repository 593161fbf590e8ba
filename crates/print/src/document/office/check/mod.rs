//! For a LibreOffice that cannot be confined: lets through only what is known to reach nothing outside a document.
//!
//! LibreOffice never sees the sender's file. It gets a new package of the parts that passed, with their XML written
//! anew, so it cannot read a name, an encoding or an entity differently. A part is judged by its content, since any
//! other part may use it as anything.

mod fields;
mod formula;
mod metafile;
mod names;
mod ooxml;
mod open_document;
mod picture;
mod shown;
mod svg;
mod xml;

use std::collections::HashSet;
use std::fs::File;
use std::io::{BufWriter, Read, Write};
use std::path::Path;

use ackq_core::quoted;
use zip::ZipWriter;

use self::shown::Shown;
use crate::document::container::{self, Container, Package, damaged, unwritten};
use crate::fault::{Fault, Result};

const PARTS_MAX: usize = 20_000;
const UNPACKED_BYTES_MAX: u64 = 512 << 20;
/// A binary part with one of these in its name, or at the end of it, is not printed.
const UNPRINTED_FOLDERS: &str = "activex/ basic/ configurations2/ embeddings/ media/audio printersettings/ scripts/ thumbnail \
    [trash]/ _xmlsignatures/ customdata/ model/ __macosx/";
const UNPRINTED_ENDINGS: &str = "layout-cache metadata .bin .ds_store .wdp .aif .avi .m4a .m4v .mid .mov .mp3 .mp4 \
    .mpeg .mpg .ogg .ogv .wav .webm .wma .wmv";

/// The error completes "the part has …".
type Checked<T = ()> = std::result::Result<T, String>;

#[derive(Clone, Copy, PartialEq)]
enum Family {
    Word,
    Excel,
    PowerPoint,
    OpenDocument,
}

impl Family {
    /// LibreOffice reads a workbook's part as `.xlsb` records if it is named so, even one that starts as a picture.
    fn name_in_copy(self, name: &str) -> String {
        let is_binary = self == Self::Excel && name.to_ascii_lowercase().ends_with(".bin");
        format!("{name}{}", if is_binary { "_" } else { "" })
    }
}

/// Copies what is harmless and prints, and gives the filter that LibreOffice must read the copy with.
pub(in crate::document) fn copy_checked(from: &Path, to: &Path) -> Result<&'static str> {
    let (filter, container) = container::open(from)?;
    let family = match filter {
        container::WORD => Family::Word,
        container::EXCEL => Family::Excel,
        container::POWERPOINT => Family::PowerPoint,
        _ => Family::OpenDocument,
    };
    match container {
        Container::Package(package) if filter != container::EXCEL_BINARY => copy_parts(package, family, to)?,
        _ => {
            return Err(Fault::Permanent(format!(
                "its format ({filter}) can link to this machine's files in ways that cannot be checked, and \
                 LibreOffice cannot be confined here; send it as PDF, .docx, .xlsx, .pptx or OpenDocument, or if \
                 you trust all senders, set documents.confineLibreOffice to false and resend"
            )));
        }
    }
    Ok(filter)
}

fn copy_parts(mut package: Package, family: Family, to: &Path) -> Result<()> {
    if package.len() > PARTS_MAX {
        return Err(Fault::Permanent(format!("it has over {PARTS_MAX} parts; send it as PDF")));
    }
    let mut copy = ZipWriter::new(BufWriter::new(File::create(to)?));
    let (mut seen, mut room) = (HashSet::new(), UNPACKED_BYTES_MAX);
    let too_large =
        || Fault::Permanent(format!("it unpacks to over {} MB; send it as PDF", UNPACKED_BYTES_MAX >> 20));
    if package.decompressed_size().is_some_and(|stated| stated > room.into()) {
        return Err(too_large());
    }
    let mut order: Vec<_> = (0..package.len()).collect();
    // It says whether the other parts have a password.
    let manifest = package.index_for_name("META-INF/manifest.xml");
    order.sort_by_key(|index| Some(*index) != manifest && *index > 0);
    let mut shown = Shown::default();
    for index in order {
        let part = package.by_index(index).map_err(container::unreadable)?;
        let name = part.name().map_err(damaged)?.into_owned();
        if name.ends_with('/') {
            continue;
        }
        let mut bytes = Vec::new();
        let length = part.take(room + 1).read_to_end(&mut bytes).map_err(container::unreadable)?;
        room = room.checked_sub(length as u64).ok_or_else(too_large)?;
        let (lower, new_name) = (name.to_lowercase(), family.name_in_copy(&name));
        check_name(&new_name.to_lowercase(), &mut seen).map_err(|cause| refusal(&name, &cause))?;
        shown.start_part(&lower);
        let checked =
            check_part(family, &lower, bytes, &mut shown).map_err(|cause| refusal(&name, &cause))?;
        if length > 0 {
            shown.end_part(checked.as_ref().is_some_and(|bytes| !bytes.is_empty()));
        }
        if let Some(bytes) = checked {
            copy.start_file(new_name, container::stored()).map_err(unwritten)?;
            copy.write_all(&bytes)?;
        }
    }
    if let Some((part, cause)) = shown.missing() {
        return Err(refusal(part, cause));
    }
    Ok(copy.finish().map_err(unwritten)?.flush()?)
}

fn refusal(part: &str, cause: &str) -> Fault {
    Fault::Permanent(format!(
        "its part {} has {cause}; LibreOffice cannot be confined here, so only what is known to reach nothing \
         outside a document is printed: remove that, embed what is linked, or send a PDF",
        quoted(part)
    ))
}

fn check_name(name: &str, seen: &mut HashSet<String>) -> Checked {
    let is_odd = name.contains(|letter: char| letter.is_control() || matches!(letter, '\\' | ':'))
        || name.split('/').any(|step| matches!(step, "" | "." | ".."));
    if is_odd {
        return Err("a name that is not a plain path".to_owned());
    }
    if !seen.insert(name.to_owned()) {
        return Err("the name of another part".to_owned());
    }
    Ok(())
}

/// Gives what LibreOffice gets of a part, if anything. Its `name` is in lower case.
fn check_part(family: Family, name: &str, bytes: Vec<u8>, shown: &mut Shown) -> Checked<Option<Vec<u8>>> {
    if name == "mimetype" && family == Family::OpenDocument {
        return open_document::check_media_type(&String::from_utf8_lossy(&bytes)).map(|()| Some(bytes));
    }
    if let Some(text) = xml::decode(&bytes)? {
        let copy = match (xml::root(&text)?.as_str(), family) {
            ("svg", _) => Some(svg::check(&text)?),
            (root, Family::OpenDocument) => open_document::check(name, root, &text, shown)?,
            (root, _) => ooxml::check(family, name, root, &text, shown)?,
        };
        return Ok(copy.map(String::into_bytes));
    }
    let is_font = name.split('/').any(|folder| folder == "fonts");
    // An embedded file is printed as the picture that was saved of it.
    let is_embedded = bytes.starts_with(b"PK\x03\x04") || bytes.starts_with(b"\xd0\xcf\x11\xe0");
    let is_unprinted = UNPRINTED_FOLDERS.split(' ').any(|folder| name.contains(folder))
        || UNPRINTED_ENDINGS.split(' ').any(|ending| name.ends_with(ending));
    if bytes.is_empty() || is_embedded {
        // In an OpenDocument file, LibreOffice shows that picture only while the object has a part.
        return Ok((family == Family::OpenDocument).then(Vec::new));
    }
    match if is_font { picture::check_font(bytes) } else { picture::check(bytes) } {
        Err(_) if is_unprinted => Ok(None),
        checked => checked.map(Some),
    }
}

#[cfg(fuzzing)]
impl crate::Parsers {
    pub fn office_part(name: &str, bytes: &[u8]) {
        let family = match name.split('/').next() {
            Some("word") => Family::Word,
            Some("xl") => Family::Excel,
            Some("ppt") => Family::PowerPoint,
            _ => Family::OpenDocument,
        };
        let mut shown = Shown::default();
        shown.start_part(name);
        if let Ok(copy) = check_part(family, name, bytes.to_vec(), &mut shown) {
            shown.end_part(copy.is_some());
            shown.missing();
        }
    }
}
