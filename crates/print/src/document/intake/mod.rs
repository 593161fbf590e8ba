//! Takes a document as a program handed it over, and stores it as a clean file of a known format. Text that will be
//! laid out becomes UTF-8, and text that a printer will read itself gets that printer's encoding.

mod escpos;
mod identify;
mod letters;
mod signature;
mod source;
mod text;
mod zpl;

use std::fs::{self, File};
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::path::Path;

use self::identify::Clues;
use self::text::Text;
use super::{Charset, ContentType, Fetcher, Format, Stored, blocking, create, fetch, html};
use crate::fault::{Fault, Result};
use crate::job::{Content, Document};
use crate::pages::RESET;
use crate::printer::Printer;

/// How much of a file's start is looked at, which has room for some of PHP's warnings.
const HEAD_BYTES: u64 = 64 << 10;
/// The same at its end, where a whole web page may follow.
const TAIL_BYTES: u64 = 1 << 20;

impl Stored {
    /// Fetches or writes the document.
    pub async fn obtain(
        document: &Document,
        folder: &Path,
        index: usize,
        fetcher: &Fetcher,
        printer: &Printer,
    ) -> Result<Self> {
        // The message holds an inline document, so its file need not last. Under this name no later run finds it,
        // and each writes it again for the printer that it then meets.
        let is_fetched = matches!(document.content, Content::Url(_));
        let draft = folder.join(format!("{index}{}.part", if is_fetched { "" } else { "-inline" }));
        let mut clues = Clues {
            declared: document.content_type.format,
            named: document.name.as_deref().and_then(Format::of_name),
            language: printer.language,
            is_fetched,
            ..Clues::default()
        };
        let mut text = Text {
            charset: document.content_type.charset,
            characters: None,
            is_inline: matches!(document.content, Content::Text(_)),
            declared: clues.declared,
            language: printer.language,
            code_page: printer.code_page,
            may_get_pages: printer.device.describes_itself(),
        };
        let mut address = None;
        match &document.content {
            Content::Url(url) => {
                let _ = fs::remove_file(&draft);
                let served = fetcher.download(url, &draft, &fetch::bytes_in(folder)?.into()).await?;
                let ContentType { format, charset } = served.content_type.parse().unwrap_or_default();
                address = Some(served.url);
                clues.served = format;
                clues.named = clues
                    .named
                    .or(Format::of_disposition(&served.disposition))
                    .or(Format::of_name(url.path()));
                // Servers say UTF-8 of any file, and that is tried first anyway.
                text.charset = text.charset.or(charset.filter(|charset| *charset != Charset::UTF_8));
            }
            Content::Bytes(bytes) => create(&draft)?.write_all(bytes)?,
            // A till opens its drawer also without a sale.
            Content::Text(characters)
                if characters.is_empty() && document.options.open_drawer == Some(true) =>
            {
                create(&draft)?.write_all(RESET)?;
            }
            Content::Text(characters) => {
                create(&draft)?.write_all(characters.as_bytes())?;
                text.characters = Some(characters.trim_start_matches('\u{feff}').to_owned());
            }
        }
        blocking(move || {
            let format = clean(&draft, clues, text)?;
            if let Some(address) = address.filter(|_| format == Format::Html) {
                html::keep_address(&draft, &address)?;
            }
            Self::keep(&draft, format, is_fetched)
        })
        .await
    }
}

/// Rewrites the file where it needs that, and gives its format.
fn clean(path: &Path, mut clues: Clues, mut text: Text) -> Result<Format> {
    let mut head = Vec::new();
    File::open(path)?.take(HEAD_BYTES).read_to_end(&mut head)?;
    let marked = Charset::marked(&head).map(|(charset, _)| charset);
    let is_utf_16 =
        marked.or(text.charset).is_some_and(|charset| charset.is_unicode() && charset != Charset::UTF_8);
    if is_utf_16 && !text.is_inline && !clues.declared.is_some_and(Format::is_raw) {
        let characters = text.read(path, Format::Text)?;
        head = signature::first(characters.as_bytes(), HEAD_BYTES as usize).to_vec();
        text.characters = Some(characters);
    }
    clues.is_characters = text.characters.is_some();
    clues.is_ascii =
        text.is_inline && text.characters.as_ref().is_some_and(|characters| characters.is_ascii());
    let (format, start) = clues.identify(&head).map_err(Fault::Permanent)?;
    if format.is_textual() || format.is_raw() {
        return text.rewrite(path, format);
    }
    if is_utf_16 && !text.is_inline {
        return Err(Fault::Permanent(format!("it is {format} that was saved as UTF-16, which damages it")));
    }
    trim(path, format, start as u64)?;
    Ok(format)
}

/// Takes away the stray bytes around a file.
fn trim(path: &Path, format: Format, start: u64) -> io::Result<()> {
    let mut file = File::options().read(true).write(true).open(path)?;
    let (length, mut tail) = (file.metadata()?.len(), Vec::new());
    file.seek(SeekFrom::Start(length.saturating_sub(TAIL_BYTES).max(start)))?;
    file.read_to_end(&mut tail)?;
    let stray = signature::stray_after(&tail, format) as u64;
    if stray > 0 {
        file.set_len(length - stray)?;
    }
    if start > 0 {
        let trimmed = path.with_extension("trimmed");
        file.seek(SeekFrom::Start(start))?;
        io::copy(&mut file, &mut create(&trimmed)?)?;
        drop(file);
        ackq_os::in_use::rename(&trimmed, path)?;
    }
    Ok(())
}

#[cfg(fuzzing)]
impl crate::Parsers {
    /// The three bytes choose what the job and its printer say of the file.
    pub fn document(path: &Path, [declared, language, how]: [u8; 3], bytes: &[u8]) {
        use crate::Language::*;
        let declared = Format::ALL.get(usize::from(declared)).copied();
        let language = [Zpl, Escpos, Pdf, Postscript, Text].get(usize::from(language)).copied();
        let characters = str::from_utf8(bytes).ok().filter(|_| how & 1 == 1).map(str::to_owned);
        let text = text::Text {
            charset: (how & 2 == 2).then(|| Charset::numbered(1252)).flatten(),
            is_inline: characters.is_some(),
            characters,
            declared,
            language,
            code_page: (how & 4 == 4).then(|| Charset::numbered(850)).flatten(),
            may_get_pages: how & 8 == 8,
        };
        fs::write(path, bytes).unwrap();
        let clues = Clues { declared, language, is_fetched: how & 17 == 16, ..Clues::default() };
        match clean(path, clues, text) {
            Ok(Format::Office) => _ = super::container::copy_safely(path, &path.with_extension("copy")),
            Ok(Format::Csv) => Self::table(&fs::read_to_string(path).unwrap()),
            Ok(format) if format.is_image() => Self::image(bytes),
            _ => {}
        }
    }
}
