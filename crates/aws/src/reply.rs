//! Writes a reply straight into its buffer, in whichever form the request calls for.

use std::fmt::Display;
use std::io::Write;

use ackq_core::json_text::write_string;
use bytes::Bytes;
use http::header::{ACCEPT, CONTENT_TYPE, RETRY_AFTER};
use http::request::Parts;
use http::{HeaderMap, HeaderName, HeaderValue, Response, StatusCode};
use http_body_util::Full;
use uuid::Uuid;

use super::dialect::Dialect;
use super::fault::{Fault, NO_ACTION, UNAVAILABLE};
use super::xml;

pub const TARGET: HeaderName = HeaderName::from_static("x-amz-target");
const REQUEST_ID: HeaderName = HeaderName::from_static("x-amzn-requestid");
const QUERY_ERROR: HeaderName = HeaderName::from_static("x-amzn-query-error");
const XML_DECLARATION: &str = r#"<?xml version="1.0"?>"#;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Format {
    /// The JSON protocol.
    Json,
    /// The Query protocol.
    Xml,
    /// The Query protocol with `Accept: application/json`: XML's structure in JSON's syntax.
    QueryJson,
}

impl Format {
    pub fn of(head: &Parts) -> Self {
        if head.headers.contains_key(TARGET) {
            Self::Json
        } else if head
            .headers
            .get(ACCEPT)
            .is_some_and(|accept| accept.as_bytes().starts_with(b"application/json"))
        {
            Self::QueryJson
        } else {
            Self::Xml
        }
    }

    fn content_type(self) -> HeaderValue {
        match self {
            Self::Json => const { HeaderValue::from_static("application/x-amz-json-1.0") },
            Self::Xml => const { HeaderValue::from_static("text/xml") },
            Self::QueryJson => const { HeaderValue::from_static("application/json") },
        }
    }
}

/// What a reply answers.
#[derive(Clone, Copy)]
pub struct Operation {
    pub name: &'static str,
    /// Whether a Query reply has a `Result` element.
    pub has_output: bool,
}

/// What a list or a map is called: as a whole in JSON, and item by item in XML.
#[derive(Clone, Copy)]
pub struct Names(pub &'static str, pub &'static str);

/// A reply in the making. As on AWS, an empty list or map is left out.
pub struct Reply {
    format: Format,
    out: Vec<u8>,
    request_id: Uuid,
}

impl Reply {
    fn new(format: Format) -> Self {
        let request_id = uuid::Builder::from_random_bytes(fastrand::u128(..).to_le_bytes()).into_uuid();
        Self { format, out: Vec::with_capacity(256), request_id }
    }

    /// Opens the reply, ready for its fields.
    pub fn begin(dialect: &Dialect, format: Format, Operation { name, has_output }: Operation) -> Self {
        let mut reply = Self::new(format);
        reply.open_document(dialect, format_args!("{name}Response"));
        if format == Format::QueryJson {
            reply.open(&format!("{name}Response"));
        }
        if format != Format::Json && has_output {
            reply.open(&format!("{name}Result"));
        }
        reply
    }

    pub fn finish(mut self, Operation { name, has_output }: Operation) -> Self {
        if self.format != Format::Json {
            let request_id = self.request_id;
            if has_output {
                self.close(&format!("{name}Result"));
            }
            self.object("ResponseMetadata", |reply| reply.plain("RequestId", request_id));
            self.close(&format!("{name}Response"));
        }
        if self.format != Format::Xml {
            self.push("}");
        }
        self
    }

    pub fn refusal(dialect: &Dialect, format: Format, fault: &Fault) -> Response<Full<Bytes>> {
        let Fault { kind, message } = fault;
        let side = if kind.is_senders() { "Sender" } else { "Receiver" };
        let mut reply = Self::new(format);
        if format == Format::Json {
            reply.push("{");
            reply.plain("__type", kind.json_type);
            reply.text("message", message);
            reply.push("}");
        } else if *kind == NO_ACTION {
            reply.format = Format::Xml;
            reply.push("<UnknownOperationException/>\n");
        } else {
            reply.open_document(dialect, "ErrorResponse");
            reply.object("Error", |reply| {
                reply.plain("Type", side);
                reply.plain("Code", kind.code);
                reply.text("Message", message);
                if format == Format::Xml {
                    reply.push("<Detail/>");
                }
            });
            reply.plain("RequestId", reply.request_id);
            reply.close("ErrorResponse");
        }
        let mut response = reply.into_response(HeaderMap::new());
        *response.status_mut() = StatusCode::from_u16(kind.status).unwrap_or_default();
        if format == Format::Json
            && let Ok(code) = format!("{};{side}", kind.code).try_into()
        {
            response.headers_mut().insert(QUERY_ERROR, code);
        }
        if *kind == UNAVAILABLE {
            response.headers_mut().insert(RETRY_AFTER, HeaderValue::from_static("1"));
        }
        response
    }

    pub fn is_xml(&self) -> bool {
        self.format == Format::Xml
    }

    pub fn reserve(&mut self, bytes: usize) {
        self.out.reserve(bytes);
    }

    pub fn text(&mut self, name: &str, text: &str) {
        self.field(name, |reply| reply.escaped(text));
    }

    /// A string that needs no escaping, such as an ID or a digest.
    pub fn plain(&mut self, name: &str, text: impl Display) {
        let quote = if self.is_xml() { "" } else { "\"" };
        self.field(name, |reply| {
            reply.push(quote);
            reply.display(text);
            reply.push(quote);
        });
    }

    /// A number or a boolean.
    pub fn literal(&mut self, name: &str, value: impl Display) {
        self.field(name, |reply| reply.display(value));
    }

    pub fn object(&mut self, name: &str, fields: impl FnOnce(&mut Self)) {
        self.open(name);
        fields(self);
        self.close(name);
    }

    /// `item` writes one value, under the name that it is given.
    pub fn list<T>(
        &mut self,
        Names(json_name, xml_name): Names,
        items: impl IntoIterator<Item = T>,
        mut item: impl FnMut(&mut Self, &str, T),
    ) {
        let mut items = items.into_iter().peekable();
        if self.is_xml() || items.peek().is_none() {
            return items.for_each(|value| item(self, xml_name, value));
        }
        self.key(match (self.format, json_name) {
            (Format::QueryJson, "Messages") => "messages",
            (Format::QueryJson, "QueueUrls") => "queueUrls",
            _ => json_name,
        });
        self.push("[");
        items.for_each(|value| item(self, "", value));
        self.push("]");
    }

    /// A list of objects that is not flattened, as SNS has them. For XML alone.
    pub fn members<T>(
        &mut self,
        name: &str,
        items: impl IntoIterator<Item = T>,
        mut fields: impl FnMut(&mut Self, T),
    ) {
        self.object(name, |reply| {
            items.into_iter().for_each(|item| reply.object("member", |reply| fields(reply, item)))
        });
    }

    /// For the few lists that JSON replies carry even when they are empty.
    pub fn empty_list(&mut self, Names(json_name, _): Names) {
        if !self.is_xml() {
            self.literal(json_name, "[]");
        }
    }

    /// `value` writes one value, under the name that it is given. In XML the key is the element `key_name`.
    pub fn map<K: AsRef<str>, V>(
        &mut self,
        names: Names,
        key_name: &str,
        entries: impl IntoIterator<Item = (K, V)>,
        mut value: impl FnMut(&mut Self, &str, V),
    ) {
        if self.format != Format::Json {
            return self.list(names, entries, |reply, name, (key, entry)| {
                reply.object(name, |reply| {
                    reply.text(key_name, key.as_ref());
                    value(reply, "Value", entry);
                });
            });
        }
        let mut entries = entries.into_iter().peekable();
        if entries.peek().is_some() {
            self.object(names.0, |reply| {
                for (key, entry) in entries {
                    reply.text("", key.as_ref());
                    reply.push(":");
                    value(reply, "", entry);
                }
            });
        }
    }

    fn open_document(&mut self, dialect: &Dialect, root: impl Display) {
        if self.is_xml() {
            self.display(format_args!(r#"{XML_DECLARATION}<{root} xmlns="{}">"#, dialect.xml_namespace));
        } else {
            self.push("{");
        }
    }

    fn field(&mut self, name: &str, value: impl FnOnce(&mut Self)) {
        self.key(name);
        value(self);
        if self.is_xml() {
            self.end_tag(name);
        }
    }

    fn open(&mut self, name: &str) {
        self.key(name);
        if !self.is_xml() {
            self.push("{");
        }
    }

    fn close(&mut self, name: &str) {
        if !self.is_xml() {
            return self.push("}");
        }
        let before_name = self.out.strip_suffix(b">").and_then(|out| out.strip_suffix(name.as_bytes()));
        if before_name.is_some_and(|out| out.ends_with(b"<")) {
            self.out.pop();
            self.push("/>");
        } else {
            self.end_tag(name);
        }
    }

    /// Starts a value. In JSON, one in a list or after a map's key has the empty name.
    fn key(&mut self, name: &str) {
        if self.is_xml() {
            return ["<", name, ">"].into_iter().for_each(|part| self.push(part));
        }
        if !matches!(self.out.last(), Some(b'{' | b'[' | b':')) {
            self.push(",");
        }
        if !name.is_empty() {
            ["\"", name, "\":"].into_iter().for_each(|part| self.push(part));
        }
    }

    fn end_tag(&mut self, name: &str) {
        ["</", name, ">"].into_iter().for_each(|part| self.push(part));
    }

    fn escaped(&mut self, text: &str) {
        if !self.is_xml() {
            return write_string(&mut self.out, text);
        }
        for byte in xml::replace_forbidden(text).bytes() {
            match byte {
                b'&' => self.push("&amp;"),
                b'<' => self.push("&lt;"),
                b'>' => self.push("&gt;"),
                b'"' => self.push("&quot;"),
                // A parser would read a bare one as a line feed.
                b'\r' => self.push("&#xD;"),
                _ => self.out.push(byte),
            }
        }
    }

    fn display(&mut self, value: impl Display) {
        let _ = write!(self.out, "{value}");
    }

    fn push(&mut self, text: &str) {
        self.out.extend_from_slice(text.as_bytes());
    }

    /// Hyper reads the next request into the reply's `headers`, so with the request's own, one allocation serves a
    /// whole connection.
    pub fn into_response(self, mut headers: HeaderMap) -> Response<Full<Bytes>> {
        headers.clear();
        headers.insert(CONTENT_TYPE, self.format.content_type());
        let mut text = Uuid::encode_buffer();
        if let Ok(id) = HeaderValue::from_str(self.request_id.hyphenated().encode_lower(&mut text)) {
            headers.insert(REQUEST_ID, id);
        }
        let mut response = Response::new(Full::new(self.out.into()));
        *response.headers_mut() = headers;
        response
    }
}
