//! What a printer says of itself, and a document's options in its terms.

use ackq_core::{Timestamp, quoted};
use ipp::prelude::*;

use super::Client;
use super::wire::{Group, bounded, keyword, name};
use crate::Language;
use crate::document::{Format, Paper};
use crate::fault::{Fault, Result, excerpt};
use crate::job::{Options, Orientation, Sides, color_mode};
use crate::printer::spooler::Driver;
use crate::printer::stock::paper_called;

const WANTED: [&str; 41] = [
    "color-supported",
    "copies-supported",
    "device-uri",
    "document-format-supported",
    "marker-levels",
    "marker-low-levels",
    "marker-names",
    "marker-types",
    "media-bottom-margin-supported",
    "media-col-default",
    "media-default",
    "media-left-margin-supported",
    "media-ready",
    "media-right-margin-supported",
    "media-source-supported",
    "media-supported",
    "media-top-margin-supported",
    "multiple-document-handling-supported",
    "operations-supported",
    "orientation-requested-supported",
    "page-ranges-supported",
    "print-color-mode-default",
    "print-color-mode-supported",
    "print-scaling-supported",
    "printer-is-accepting-jobs",
    "printer-make-and-model",
    "printer-state",
    "printer-state-message",
    "printer-state-reasons",
    "printer-supply",
    "printer-supply-description",
    "printer-type",
    "printer-up-time",
    "printer-uuid",
    "pwg-raster-document-resolution-supported",
    "pwg-raster-document-sheet-back",
    "pwg-raster-document-type-supported",
    "sides-default",
    "sides-supported",
    "urf-supported",
    "which-jobs-supported",
];
const COLLATED: &str = "separate-documents-collated-copies";
/// How many of a printer's choices an error lists.
const CHOICES_MAX: usize = 12;

pub(crate) struct Abilities {
    attributes: IppAttributeGroup,
    asked_at: Timestamp,
    answered_at: Timestamp,
    /// Of a Windows printer.
    driver: Option<Box<Driver>>,
}

/// How one document is to be printed.
#[derive(Clone)]
pub(crate) struct Ticket {
    pub(super) media_type: &'static str,
    pub(super) attributes: Vec<(&'static str, IppValue)>,
}

impl Client {
    /// None if the server has no such printer.
    pub async fn abilities(&self) -> Result<Option<Abilities>> {
        let asked_at = Timestamp::now();
        let reply = self.ask(self.request(Operation::GetPrinterAttributes).wanting(&WANTED)).await?;
        let attributes = reply.groups(DelimiterTag::PrinterAttributes).next().map(|group| group.0.clone());
        Ok(attributes.map(|attributes| Abilities {
            attributes,
            asked_at,
            answered_at: Timestamp::now(),
            driver: None,
        }))
    }
}

impl Abilities {
    pub fn of_driver(described: Vec<(&str, IppValue)>, driver: Driver) -> Self {
        let mut attributes = IppAttributeGroup::new(DelimiterTag::PrinterAttributes);
        for (name, value) in described {
            attributes.attributes_mut().push(IppAttribute::new(bounded(name), value));
        }
        let now = Timestamp::now();
        Self { attributes, asked_at: now, answered_at: now, driver: Some(Box::new(driver)) }
    }

    pub fn driver(&self) -> Option<&Driver> {
        self.driver.as_deref()
    }

    pub(super) fn all(&self) -> Group<'_> {
        Group(&self.attributes)
    }

    pub fn model(&self) -> Option<String> {
        self.all().text("printer-make-and-model").map(excerpt)
    }

    pub fn uuid(&self) -> Option<String> {
        self.all().values("printer-uuid").next().map(|uuid| excerpt(&uuid.to_string()))
    }

    pub(super) fn lists_finished_jobs(&self) -> bool {
        self.all().texts("which-jobs-supported").any(|which| which == "completed")
    }

    pub fn is_cups(&self) -> bool {
        self.all().number("printer-type").is_some()
    }

    /// Whether a job that it lists as completed is on paper. CUPS knows that only of an IPP printer that it waits for,
    /// and Windows does not say whether it knows.
    pub fn confirms_jobs(&self) -> bool {
        let leads_to_ipp = |uri: String| match uri.split_once(':').map(|(scheme, _)| scheme) {
            _ if uri.contains("waitjob=") => false,
            Some("dnssd") => uri.contains("._ipp"),
            scheme => matches!(scheme, Some("ipp" | "ipps" | "http" | "https")),
        };
        self.driver.is_none()
            && (!self.is_cups() || self.all().values("device-uri").map(ToString::to_string).any(leads_to_ipp))
    }

    /// A CUPS queue without a driver claims every format and option, and passes on the bytes alone.
    pub fn is_raw_queue(&self) -> bool {
        self.driver().is_some_and(|driver| driver.is_raw)
            || (self.is_cups() && self.model().is_some_and(|model| model == "Local Raw Printer"))
    }

    pub fn is_accepting(&self) -> bool {
        self.all().flag("printer-is-accepting-jobs") != Some(false)
    }

    pub fn is_printing(&self) -> bool {
        self.all().number("printer-state") == Some(PrinterState::Processing as i32)
    }

    pub(super) fn can(&self, operation: Operation) -> bool {
        self.all().numbers("operations-supported").any(|known| known == operation as i32)
    }

    /// The printer's clock: seconds since it was switched on.
    pub(super) fn up_seconds(&self) -> Option<i32> {
        self.all().number("printer-up-time").filter(|seconds| *seconds >= 0)
    }

    /// The earliest and the latest moment at which it can have been switched on.
    pub fn started_between(&self) -> Option<(Timestamp, Timestamp)> {
        let up = u64::try_from(self.up_seconds()?).ok()? * 1000;
        let before = |time: Timestamp, millis| Timestamp(time.0.saturating_sub(millis));
        Some((before(self.asked_at, up + 1000), before(self.answered_at, up).plus_seconds(1)))
    }

    pub fn takes(&self, format: Format) -> bool {
        self.lists(format.media_type())
    }

    fn lists(&self, media_type: &str) -> bool {
        self.all().texts("document-format-supported").any(|known| known.eq_ignore_ascii_case(media_type))
    }

    pub fn formats(&self) -> String {
        choices(
            self.all().texts("document-format-supported").filter(|name| *name != "application/octet-stream"),
        )
    }

    /// Whether commands in this language would reach a printer that may know them.
    pub fn passes_on(&self, format: Format) -> bool {
        let model = self.model().unwrap_or_default().to_lowercase();
        match format {
            // Windows cannot tell, so it is the sender's word.
            _ if self.driver.is_some() => true,
            Format::Raw => self.takes(format),
            _ if self.is_cups() => self.is_raw_queue() || (format == Format::Zpl && model.contains("zpl")),
            _ => self.takes(format),
        }
    }

    /// The language that decides what plain text means: a raw queue reads it itself, and a Zebra's may be ZPL.
    pub fn language(&self) -> Option<Language> {
        let speaks_zpl =
            self.driver().map_or_else(|| self.passes_on(Format::Zpl), |driver| driver.speaks_zpl);
        self.is_raw_queue().then_some(Language::Text).or(speaks_zpl.then_some(Language::Zpl))
    }

    pub fn has(&self, attribute: &str, value: &str) -> bool {
        self.all().texts(attribute).any(|known| known == value)
    }

    pub fn listed(&self, attribute: &str) -> Vec<String> {
        self.all().texts(attribute).map(excerpt).collect()
    }

    pub fn has_color(&self) -> Option<bool> {
        self.all().flag("color-supported")
    }

    pub fn turns(&self, orientation: Orientation) -> bool {
        self.all().numbers("orientation-requested-supported").any(|known| known == orientation as i32)
    }

    pub fn selects_pages(&self) -> bool {
        self.all().flag("page-ranges-supported") == Some(true)
    }

    pub fn makes_copies(&self, copies: u32) -> bool {
        let most =
            self.all().values("copies-supported").find_map(|range| Some(*range.as_range_of_integer()?.1));
        copies as i32 <= most.unwrap_or(1).max(1)
    }

    /// `is_untouched` is for a document in the printer's own language.
    pub fn ticket(
        &self,
        options: &Options,
        copies: u32,
        format: Format,
        is_untouched: bool,
    ) -> Result<Ticket> {
        let media_type = match is_untouched {
            true if self.is_cups() => Format::Raw.media_type(),
            true if !self.takes(format) => "application/octet-stream",
            _ => format.media_type(),
        };
        let attributes = match options.written().first() {
            Some((option, _)) if is_untouched || self.is_raw_queue() => {
                Err(format!("the option {option} cannot be applied to a document that is sent as it is"))
            }
            _ => self.attributes_for(options, copies),
        };
        Ok(Ticket { media_type, attributes: attributes.map_err(Fault::Permanent)? })
    }

    fn attributes_for(
        &self,
        options: &Options,
        copies: u32,
    ) -> Result<Vec<(&'static str, IppValue)>, String> {
        let (all, mut attributes) = (self.all(), Vec::new());
        if copies > 1 {
            attributes.push(("copies", IppValue::Integer(copies as i32)));
            if self.has("multiple-document-handling-supported", COLLATED) {
                attributes.push(("multiple-document-handling", keyword(COLLATED)));
            }
        }
        // A printer need not have an attribute for the only thing that it can do.
        match options.sides {
            Some(Sides::One) if all.text("sides-supported").is_none() => {}
            Some(sides) => {
                attributes.push(("sides", keyword(self.choose("sides", "sides-supported", sides.keyword())?)))
            }
            None => {}
        }
        match options.color {
            Some(is_color) if self.has("print-color-mode-supported", color_mode(is_color)) => {
                attributes.push(("print-color-mode", keyword(color_mode(is_color))));
            }
            Some(true) if all.flag("color-supported") != Some(true) => {
                return Err("it cannot print in colour (the option color)".to_owned());
            }
            Some(false) if all.flag("color-supported") == Some(true) => {
                return Err("it cannot be told to print in monochrome (the option color)".to_owned());
            }
            _ => {}
        }
        if let Some(orientation) = options.orientation {
            if self.turns(orientation) {
                attributes.push(("orientation-requested", IppValue::Enum(orientation as i32)));
            } else if orientation != Orientation::Portrait {
                return Err(format!("it cannot do the orientation {}", orientation.keyword()));
            }
        }
        if let Some(pages) = &options.pages {
            if !self.selects_pages() {
                return Err("it cannot print only some pages (the option pages)".to_owned());
            }
            let ranges = pages.0.iter().map(|&(min, max)| IppValue::RangeOfInteger { min, max });
            attributes.push(("page-ranges", IppValue::Array(ranges.collect())));
        }
        if let Some(scaling) = options.scaling {
            let listed = self.choose("scaling", "print-scaling-supported", scaling.keyword())?;
            attributes.push(("print-scaling", keyword(listed)));
        }
        let media = options.media.as_ref().map(|media| self.media(&media.0)).transpose()?;
        match &options.tray {
            Some(tray) => {
                attributes.push((
                    "media-col",
                    media_from(self.choose("tray", "media-source-supported", &tray.0)?, media),
                ));
            }
            None => attributes.extend(media.map(|media| ("media", keyword_or_name(media)))),
        }
        Ok(attributes)
    }

    /// Takes `A4` and `210x297mm` for `iso_a4_210x297mm`, and a custom size if the printer has any.
    pub fn media<'a>(&'a self, wanted: &'a str) -> Result<&'a str, String> {
        let known = || self.all().texts("media-supported");
        let short = known()
            .find(|name| name.split('_').nth(1).is_some_and(|short| short.eq_ignore_ascii_case(wanted)));
        let size = paper_called(wanted);
        let alike = known()
            .find(|name| size.is_some() && Paper::named(name) == size && !name.starts_with("custom_m"));
        let bound = |start| known().find(|name| name.starts_with(start)).and_then(Paper::named);
        let fits = |paper: Paper| {
            let (least, most) = bound("custom_min_").zip(bound("custom_max_"))?;
            let is_within = (least.width..=most.width).contains(&paper.width)
                && (least.height..=most.height).contains(&paper.height);
            is_within.then_some(wanted)
        };
        let custom = Paper::named(wanted).and_then(fits);
        self.choose("media", "media-supported", wanted).or_else(|why| short.or(alike).or(custom).ok_or(why))
    }

    fn choose(&self, option: &str, attribute: &str, wanted: &str) -> Result<&str, String> {
        let known = || self.all().texts(attribute);
        known().find(|name| name.eq_ignore_ascii_case(wanted)).ok_or_else(|| {
            format!("it cannot do the {option} {}; it has {}", quoted(wanted), choices(known()))
        })
    }
}

/// A tray is named in `media-col`, which then has to hold the size too.
fn media_from(tray: &str, media: Option<&str>) -> IppValue {
    let collection = |members: Vec<(&str, IppValue)>| {
        IppValue::Collection(members.into_iter().map(|(name, value)| (bounded(name), value)).collect())
    };
    let mut members = vec![("media-source", keyword_or_name(tray))];
    members.extend(media.map(|media| match Paper::named(media) {
        Some(Paper { width, height }) => {
            let size =
                vec![("x-dimension", IppValue::Integer(width)), ("y-dimension", IppValue::Integer(height))];
            ("media-size", collection(size))
        }
        None => ("media-size-name", keyword_or_name(media)),
    }));
    collection(members)
}

fn keyword_or_name(text: &str) -> IppValue {
    if text.contains(|letter: char| letter == ' ' || letter.is_uppercase()) {
        name(text)
    } else {
        keyword(text)
    }
}

fn choices<'a>(mut names: impl Iterator<Item = &'a str>) -> String {
    let mut shown: Vec<_> = names.by_ref().take(CHOICES_MAX).map(excerpt).collect();
    shown.extend(names.next().map(|_| "and more".to_owned()));
    if shown.is_empty() { "no choice".to_owned() } else { shown.join(", ") }
}

#[cfg(fuzzing)]
impl crate::Parsers {
    pub fn ipp_reply(bytes: &[u8]) {
        let Some(reply) = super::wire::Reply::decode(bytes.to_vec().into()) else { return };
        reply.complaint();
        for Group(attributes) in reply.groups(DelimiterTag::PrinterAttributes) {
            let now = Timestamp(1 << 40);
            let it =
                Abilities { attributes: attributes.clone(), asked_at: now, answered_at: now, driver: None };
            let paper = it.usual_media().and_then(Paper::named).unwrap_or(Paper::A4);
            _ = (it.health(), it.margins(paper), it.raster(&Options::default()), it.started_between());
            _ = (
                it.language(),
                it.formats(),
                it.media("A4"),
                it.ticket(&Options::default(), 2, Format::Pdf, false),
            );
        }
    }
}
