//! A print job, as a message's body holds it.

use std::collections::BTreeMap;
use std::fmt;

use ackq_core::{Timestamp, clipped, quoted};
use base64::Engine;
use base64::engine::general_purpose::STANDARD_NO_PAD;
use percent_encoding::percent_decode_str;
use serde::{Deserialize, Serialize};
use url::Url;

use crate::document::ContentType;
use crate::envelope::job_in;
use crate::expiry::expiry_among;
use crate::fault::{Fault, Result};

const DOCUMENTS_MAX: usize = 100;
pub(crate) const COPIES_MAX: u32 = 999;
const PAGE_RANGES_MAX: usize = 100;

#[derive(Debug)]
pub(crate) struct Document {
    /// Such as `document 2 ("Invoice")`.
    pub label: String,
    pub name: Option<String>,
    pub printer: Option<String>,
    pub content: Content,
    pub content_type: ContentType,
    pub copies: u32,
    pub options: Options,
    /// Its job's.
    pub expires_at: Option<Timestamp>,
}

#[derive(Debug, PartialEq, Eq)]
pub(crate) enum Content {
    Url(Url),
    Bytes(Vec<u8>),
    Text(String),
}

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields, expecting = "an object of options")]
pub(crate) struct Options {
    pub sides: Option<Sides>,
    pub media: Option<Keyword>,
    pub color: Option<bool>,
    pub orientation: Option<Orientation>,
    pub tray: Option<Keyword>,
    pub pages: Option<Pages>,
    pub scaling: Option<Scaling>,
    pub cut: Option<bool>,
    pub open_drawer: Option<bool>,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Scaling {
    /// Shrinks only what is too large.
    #[default]
    Auto,
    Fit,
    Fill,
    None,
    /// Takes away the blank paper around the content first.
    Crop,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Sides {
    #[serde(rename = "one-sided")]
    One,
    #[serde(rename = "two-sided-long-edge")]
    LongEdge,
    #[serde(rename = "two-sided-short-edge")]
    ShortEdge,
}

/// The values are IPP's.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Orientation {
    Portrait = 3,
    Landscape = 4,
    ReverseLandscape = 5,
    ReversePortrait = 6,
}

/// Safe in an IPP request and as a command's argument.
#[derive(Debug, Clone, Deserialize)]
#[serde(try_from = "String")]
pub(crate) struct Keyword(pub String);

/// First and last pages, ascending and apart.
#[derive(Debug, Clone, PartialEq, Eq, Deserialize)]
#[serde(try_from = "String")]
pub(crate) struct Pages(pub Vec<(i32, i32)>);

#[derive(Deserialize)]
#[serde(expecting = "an object with \"documents\"")]
struct WrittenJob {
    printer: Option<String>,
    documents: Vec<WrittenDocument>,
    /// Its expiry in any spelling, and the sender's own fields, one of which is the job's ID.
    #[serde(flatten)]
    others: BTreeMap<String, serde_json::Value>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields, expecting = "an object with url, base64 or text")]
struct WrittenDocument {
    url: Option<String>,
    base64: Option<String>,
    text: Option<String>,
    name: Option<String>,
    content_type: Option<String>,
    printer: Option<String>,
    copies: Option<u32>,
    options: Option<Options>,
}

pub(crate) fn parse(body: &str) -> Result<Vec<Document>> {
    read(&job_in(body))
        .map_err(|why| Fault::Permanent(format!("not a valid print job: {}", without_queries(&why))))
}

fn read(body: &str) -> Result<Vec<Document>, String> {
    let mut json = serde_json::Deserializer::from_str(body.trim_start_matches('\u{feff}'));
    let job: WrittenJob =
        serde_path_to_error::deserialize(&mut json).map_err(|error| match error.to_string() {
            why if why.starts_with("missing field") && body.to_lowercase().contains("\"cancel\"") => {
                r#"it has no documents, and an order to cancel names one job, as in {"cancel": "JOB-ID"}"#
                    .to_owned()
            }
            why => why,
        })?;
    json.end().map_err(|error| error.to_string())?;
    // Passing over these would print on the wrong printer or in the wrong way.
    for field in job.others.keys() {
        let lower = field.to_lowercase();
        if job.printer.is_none() && lower.len() < 20 && strsim::damerau_levenshtein(&lower, "printer") <= 1 {
            return Err(format!("unknown field {}, which looks like \"printer\"", quoted(field)));
        }
        if matches!(lower.as_str(), "copies" | "options") {
            return Err(format!("{} belongs in each document", quoted(field)));
        }
    }
    if !(1..=DOCUMENTS_MAX).contains(&job.documents.len()) {
        return Err(format!("a job has 1 to {DOCUMENTS_MAX} documents, not {}", job.documents.len()));
    }
    let expires_at = expiry_among(&job.others)?;
    let documents = job.documents.into_iter().enumerate().map(|(index, mut written)| {
        written.printer = written.printer.or_else(|| job.printer.clone());
        written.check(index, expires_at).map_err(|why| format!("documents[{index}]: {why}"))
    });
    documents.collect()
}

/// The parser quotes a value of the wrong type, and that may be a signed URL.
fn without_queries(message: &str) -> String {
    let words = message.split(' ').map(|word| word.split_once('?').map_or(word, |(start, _)| start));
    clipped(&words.collect::<Vec<_>>().join(" "))
}

impl WrittenDocument {
    fn check(self, index: usize, expires_at: Option<Timestamp>) -> Result<Document, String> {
        let mut content_type = self.content_type.as_deref().map_or(Ok(ContentType::default()), str::parse)?;
        let content = match (self.url, self.base64, self.text) {
            (Some(uri), None, None) | (None, Some(uri), None) if is_data_uri(&uri) => {
                let (media_type, bytes) = data_uri(&uri)?;
                content_type = match media_type.parse() {
                    Err(_) if content_type.format.is_some() => content_type,
                    own => content_type.or(own?),
                };
                Content::Bytes(bytes)
            }
            (Some(url), None, None) => Content::Url(web_url(&url)?),
            (None, Some(base64), None) => Content::Bytes(decode(&base64)?),
            (None, None, Some(text)) => Content::Text(text),
            _ => return Err("a document has exactly one of url, base64 and text".to_owned()),
        };
        let copies = self.copies.unwrap_or(1);
        if !(1..=COPIES_MAX).contains(&copies) {
            return Err(format!("copies must be from 1 to {COPIES_MAX}, not {copies}"));
        }
        let label = match &self.name {
            Some(name) => format!("document {} ({})", index + 1, quoted(&without_queries(name))),
            None => format!("document {}", index + 1),
        };
        Ok(Document {
            label,
            name: self.name,
            printer: self.printer,
            content,
            content_type,
            copies,
            options: self.options.unwrap_or_default(),
            expires_at,
        })
    }
}

fn web_url(text: &str) -> Result<Url, String> {
    match Url::parse(text) {
        Ok(url) if matches!(url.scheme(), "http" | "https") => Ok(url),
        Ok(_) => Err("a url must start with https:// or http://; local files are never printed".to_owned()),
        Err(error) => Err(format!("a url must start with https:// or http:// and name a host ({error})")),
    }
}

fn is_data_uri(text: &str) -> bool {
    text.trim_start().get(..5).is_some_and(|scheme| scheme.eq_ignore_ascii_case("data:"))
}

/// Gives its media type and its bytes. Unlike in a browser, a `#` does not end it, which would cut a page short.
fn data_uri(text: &str) -> Result<(&str, Vec<u8>), String> {
    let (media_type, data) =
        text.trim_start()[5..].split_once(',').ok_or("a data: URI has a comma before its data")?;
    let data = percent_decode_str(data);
    let is_base64 = media_type.split(';').any(|part| part.trim().eq_ignore_ascii_case("base64"));
    Ok((media_type, if is_base64 { decode(&data.decode_utf8_lossy())? } else { data.collect() }))
}

/// Takes either alphabet, with or without padding and line breaks.
fn decode(text: &str) -> Result<Vec<u8>, String> {
    let letters = text.trim_end().trim_end_matches('=').bytes().filter(|byte| !byte.is_ascii_whitespace());
    let standard = letters.map(|byte| match byte {
        b'-' => b'+',
        b'_' => b'/',
        other => other,
    });
    STANDARD_NO_PAD
        .decode(standard.collect::<Vec<_>>())
        .map_err(|error| format!("base64 is not valid: {error}"))
}

impl Options {
    /// Those that are set, by their names in a job.
    pub fn written(&self) -> Vec<(&'static str, String)> {
        let all = [
            ("sides", self.sides.map(|sides| sides.keyword().to_owned())),
            ("media", self.media.clone().map(|media| media.0)),
            ("color", self.color.map(|color| color_mode(color).to_owned())),
            ("orientation", self.orientation.map(|orientation| orientation.keyword().to_owned())),
            ("tray", self.tray.clone().map(|tray| tray.0)),
            ("pages", self.pages.as_ref().map(Pages::to_string)),
            ("scaling", self.scaling.map(|scaling| scaling.keyword().to_owned())),
            ("cut", self.cut.map(|cut| cut.to_string())),
            ("openDrawer", self.open_drawer.map(|opens| opens.to_string())),
        ];
        all.into_iter().filter_map(|(name, value)| Some((name, value?))).collect()
    }
}

pub(crate) fn color_mode(is_color: bool) -> &'static str {
    if is_color { "color" } else { "monochrome" }
}

impl Sides {
    pub fn keyword(self) -> &'static str {
        match self {
            Self::One => "one-sided",
            Self::LongEdge => "two-sided-long-edge",
            Self::ShortEdge => "two-sided-short-edge",
        }
    }
}

impl Scaling {
    pub fn keyword(self) -> &'static str {
        match self {
            Self::Auto => "auto",
            Self::Fit => "fit",
            Self::Fill => "fill",
            Self::None => "none",
            Self::Crop => "crop",
        }
    }
}

impl Orientation {
    pub fn keyword(self) -> &'static str {
        match self {
            Self::Portrait => "portrait",
            Self::Landscape => "landscape",
            Self::ReverseLandscape => "reverse-landscape",
            Self::ReversePortrait => "reverse-portrait",
        }
    }
}

impl TryFrom<String> for Keyword {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let is_plain = text.chars().all(|letter| letter.is_ascii_alphanumeric() || "-_. ".contains(letter));
        if is_plain && text.len() <= 255 && text.starts_with(|letter: char| letter.is_ascii_alphanumeric()) {
            return Ok(Self(text));
        }
        Err(format!("{} is not a name like iso_a4_210x297mm or tray-1", quoted(&text)))
    }
}

impl TryFrom<String> for Pages {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let range = |part: &str| {
            let (first, last) = part.split_once(['-', '–']).unwrap_or((part, part));
            let first = first.trim().parse().ok()?;
            let last = if last.trim().is_empty() { i32::MAX } else { last.trim().parse().ok()? };
            (1 <= first && first <= last).then_some((first, last))
        };
        let ranges: Option<Vec<_>> = text.split(',').map(range).collect();
        let ascends = |ranges: &Vec<(i32, i32)>| ranges.windows(2).all(|pair| pair[0].1 < pair[1].0);
        ranges.filter(|ranges| ranges.len() <= PAGE_RANGES_MAX && ascends(ranges)).map(Self).ok_or_else(
            || {
                format!(
                    "{} is not a list of up to {PAGE_RANGES_MAX} ascending ranges like 1-3,7,9-",
                    quoted(&text)
                )
            },
        )
    }
}

impl fmt::Display for Pages {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let ranges = self.0.iter().map(|&(first, last)| match last {
            i32::MAX => format!("{first}-"),
            _ if first == last => first.to_string(),
            _ => format!("{first}-{last}"),
        });
        f.write_str(&ranges.collect::<Vec<_>>().join(","))
    }
}

#[cfg(fuzzing)]
impl crate::Parsers {
    pub fn job(text: &str) {
        use crate::document::{Format, Paper};
        _ = (parse(text), text.parse::<ContentType>(), Format::of_disposition(text), Paper::named(text));
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_document_takes_the_jobs_printer_unless_it_names_one() {
        let job = json!({"orderId": 7, "printer": "office", "documents": [
            {"base64": "+/8=\r\n", "copies": null, "options": {"pages": "1 - 3, 7,9-"}},
            {"base64": "-_8", "printer": "zebra", "name": "Label"},
        ]});
        let [first, second] = &parse(&format!("\u{feff}{job}\r\n")).unwrap()[..] else { panic!() };
        assert_eq!((first.printer.as_deref(), second.printer.as_deref()), (Some("office"), Some("zebra")));
        assert_eq!([&first.content, &second.content], [&Content::Bytes(vec![0xfb, 0xff]); 2]);
        assert_eq!(first.options.written(), [("pages", "1-3,7,9-".to_owned())]);
        assert_eq!((first.copies, second.label.as_str()), (1, "document 2 (\"Label\")"));
    }

    #[test]
    fn an_invalid_job_says_where_and_keeps_signatures_out() {
        let with = |options| json!({"documents": [{"text": "a", "options": options}]});
        for (job, words) in [
            (json!("hello"), "an object with"),
            (json!({"documents": []}), "1 to 100"),
            (json!({"Cancel": ["a", "b"]}), "an order to cancel names one job"),
            (json!({"expiresAt": "tomorrow", "documents": [{"text": "a"}]}), "expiresAt must be a time"),
            (json!({"expires_at": "tomorrow", "documents": [{"text": "a"}]}), "expires_at must be a time"),
            (json!({"expireAt": 1_896_128_100, "documents": [{"text": "a"}]}), "looks like expiresAt"),
            (json!({"Printer": "a", "documents": [{"text": "a"}]}), "looks like"),
            (json!({"copies": 2, "documents": [{"text": "a"}]}), "belongs in each document"),
            (json!({"documents": ["https://files.example/a?sig=SECRET"]}), "documents[0]"),
            (json!({"documents": [{"text": "a", "url": "https://a.example"}]}), "exactly one"),
            (json!({"documents": [{"url": "file:///a.pdf"}]}), "local files"),
            (json!({"documents": [{"base64": "%PDF"}]}), "base64"),
            (json!({"documents": [{"text": "a", "copies": 0}]}), "1 to 999"),
            (json!({"documents": [{"text": "a", "contentType": "video/mp4"}]}), "video/mp4"),
            (json!({"documents": [{"url": "data:application/pdf;base64"}]}), "comma"),
            (with(json!({"duplex": true})), "duplex"),
            (with(json!({"sides": "both"})), "two-sided-long-edge"),
            (with(json!({"tray": "--delete"})), "documents[0].options.tray"),
            (with(json!({"pages": "3-1"})), "ascending"),
            (with(json!({"pages": "1-3,2"})), "ascending"),
            (with(json!({"pages": "0"})), "ascending"),
        ] {
            let Err(Fault::Permanent(why)) = parse(&job.to_string()) else { panic!("{job}") };
            assert!(why.contains(words) && !why.contains("SECRET"), "{why}");
        }
    }
}
