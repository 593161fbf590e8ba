//! AWS Signature Version 4, in headers and presigned. Nothing here reads a clock or keeps state.

use std::borrow::Cow;

use hmac::{Hmac, KeyInit, Mac};
use http::header::{AUTHORIZATION, DATE};
use http::request::Parts;
use jiff::civil::DateTime;
use jiff::tz::Offset;
use jiff::{SignedDuration, Timestamp};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use sha2::{Digest, Sha256};

use super::fault::{Fault, INCOMPLETE_SIGNATURE, MISSING_CREDENTIALS, Result, WRONG_SIGNATURE};
use super::form;
use super::reply::TARGET;

const ALGORITHM: &str = "AWS4-HMAC-SHA256";
const TIME_FORMAT: &str = "%Y%m%dT%H%M%SZ";
const CLOCK_WINDOW: SignedDuration = SignedDuration::from_mins(15);
const EXPIRES_SECONDS_MAX: u32 = 7 * 24 * 3600;
/// With these two bounds, the work of checking a request is in proportion to its size.
const SIGNED_HEADERS_MAX: usize = 100;
const QUERY_PARAMETERS_MAX: usize = 2000;
const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.').remove(b'~');

/// A secret narrowed to one day, region and service.
#[derive(Clone)]
pub struct SigningKey(Hmac<Sha256>);

impl SigningKey {
    pub fn derive(secret: &str, scope: &str) -> Self {
        let keyed = |key: &[u8]| Hmac::<Sha256>::new_from_slice(key).expect("HMAC takes a key of any length");
        let narrow = |key: Hmac<Sha256>, part: &str| keyed(&key.chain_update(part).finalize().into_bytes());
        Self(scope.split('/').fold(keyed(format!("AWS4{secret}").as_bytes()), narrow))
    }
}

/// What a request says of its own signing.
pub struct Signature<'a> {
    /// `KEY/DAY/REGION/SERVICE/aws4_request`.
    credential: Cow<'a, str>,
    signed_headers: Cow<'a, str>,
    hex: Cow<'a, str>,
    time: Cow<'a, str>,
    /// Set exactly when the request is presigned.
    lifetime: Option<SignedDuration>,
    query: Vec<(String, String)>,
}

impl<'a> Signature<'a> {
    pub fn read(head: &'a Parts) -> Result<Self> {
        let query = form::parameters(head.uri.query().unwrap_or_default().as_bytes());
        let query = query
            .take(QUERY_PARAMETERS_MAX + 1)
            .map(|pair| pair.map(|(name, value)| (name.into_owned(), value.into_owned())));
        let query = query.collect::<Result<Vec<_>>>()?;
        if query.len() > QUERY_PARAMETERS_MAX {
            return Err(incomplete("The query string has too many parameters."));
        }
        match head.headers.get(AUTHORIZATION) {
            Some(header) => Self::from_header(head, header.to_str().unwrap_or_default(), query),
            None => Self::from_query(query),
        }
    }

    fn from_header(head: &'a Parts, header: &'a str, query: Vec<(String, String)>) -> Result<Self> {
        let (algorithm, fields) = header.split_once(' ').unwrap_or((header, ""));
        check_algorithm(algorithm)?;
        let field = |name: &str| {
            let mut fields = fields.split(',').filter_map(|field| field.trim().split_once('='));
            let value = fields.find(|(key, _)| *key == name).map(|(_, value)| Cow::from(value));
            value.ok_or_else(|| incomplete(format!("Authorization header requires '{name}' parameter.")))
        };
        let text = |name: &str| head.headers.get(name).and_then(|value| value.to_str().ok());
        let time = text("x-amz-date").map(Cow::from).or_else(|| {
            let date = text(DATE.as_str())?;
            let parsed = jiff::fmt::rfc2822::DateTimeParser::new().parse_timestamp(date);
            Some(parsed.map_or(date.into(), |time| time.strftime(TIME_FORMAT).to_string().into()))
        });
        Ok(Self {
            credential: field("Credential")?,
            signed_headers: field("SignedHeaders")?,
            hex: field("Signature")?,
            time: time.ok_or_else(|| {
                incomplete(
                    "Authorization header requires existence of either a 'X-Amz-Date' or a 'Date' header.",
                )
            })?,
            lifetime: None,
            query,
        })
    }

    fn from_query(mut query: Vec<(String, String)>) -> Result<Self> {
        let find = |name: &str| query.iter().find(|(key, _)| key == name).map(|(_, value)| value.clone());
        let field = |name: &str| {
            let missing = || incomplete(format!("AWS query-string parameters must include '{name}'."));
            find(name).map(Cow::from).ok_or_else(missing)
        };
        let algorithm = find("X-Amz-Algorithm");
        check_algorithm(
            &algorithm.ok_or_else(|| MISSING_CREDENTIALS.with("Request is missing Authentication Token"))?,
        )?;
        let lifetime = match find("X-Amz-Expires").map(|seconds| seconds.parse()) {
            None => CLOCK_WINDOW,
            Some(Ok(seconds @ 0..=EXPIRES_SECONDS_MAX)) => SignedDuration::from_secs(seconds.into()),
            Some(_) => return Err(incomplete("X-Amz-Expires must be from 0 to 604800 seconds.")),
        };
        let (credential, signed_headers) = (field("X-Amz-Credential")?, field("X-Amz-SignedHeaders")?);
        let (hex, time) = (field("X-Amz-Signature")?, field("X-Amz-Date")?);
        query.retain(|(name, _)| name != "X-Amz-Signature");
        Ok(Self { credential, signed_headers, hex, time, lifetime: Some(lifetime), query })
    }

    pub fn credential(&self) -> &str {
        &self.credential
    }

    pub fn access_key(&self) -> &str {
        self.credential.split('/').next().unwrap_or_default()
    }

    pub fn scope(&self) -> &str {
        self.credential.split_once('/').map_or("", |(_, scope)| scope)
    }

    pub fn region(&self) -> Option<&str> {
        self.scope().split('/').nth(1)
    }

    pub fn service(&self) -> Option<&str> {
        self.scope().split('/').nth(2)
    }

    /// Checks all that needs no secret. It comes before a key is derived from the scope.
    pub fn check_claims(&self, expected_service: &str, head: &Parts, now: Timestamp) -> Result<()> {
        let signed_at = DateTime::strptime(TIME_FORMAT, &*self.time)
            .and_then(|time| Offset::UTC.to_timestamp(time))
            .map_err(|_| incomplete("Date must be in ISO-8601 'basic format'."))?;
        self.check_scope(expected_service)?;
        self.check_signed_headers(head)?;
        let age = now.duration_since(signed_at);
        let lifetime = self.lifetime.unwrap_or(CLOCK_WINDOW);
        let (verdict, relation, sign, span) = if age > lifetime {
            ("expired", "is now earlier", '-', -lifetime)
        } else if age < -CLOCK_WINDOW {
            ("not yet current", "is still later", '+', CLOCK_WINDOW)
        } else {
            return Ok(());
        };
        Err(WRONG_SIGNATURE.with(format!(
            "Signature {verdict}: {} {relation} than {} ({} {sign} {} min.)",
            signed_at.strftime(TIME_FORMAT),
            now.saturating_add(span).unwrap_or(now).strftime(TIME_FORMAT),
            now.strftime(TIME_FORMAT),
            span.abs().as_mins(),
        )))
    }

    fn check_scope(&self, expected_service: &str) -> Result<()> {
        let mut parts = self.scope().split('/');
        let [Some(day), Some(_region), Some(service), Some(end), None] = [(); 5].map(|()| parts.next())
        else {
            return Err(incomplete(
                "Credential must have exactly 5 slash-delimited elements, e.g. keyid/date/region/service/term.",
            ));
        };
        let complaint = if self.time.get(..8) != Some(day) {
            "Date in Credential scope does not match YYYYMMDD from ISO-8601 version of date from HTTP."
        } else if service != expected_service {
            &format!("Credential should be scoped to correct service: '{expected_service}'.")
        } else if end != "aws4_request" {
            "Credential should be scoped with a valid terminator: 'aws4_request'."
        } else {
            return Ok(());
        };
        Err(WRONG_SIGNATURE.with(complaint))
    }

    fn check_signed_headers(&self, head: &Parts) -> Result<()> {
        let names = self.signed_headers.split(';');
        if names.clone().count() > SIGNED_HEADERS_MAX || !names.clone().is_sorted_by(|one, next| one < next) {
            return Err(incomplete("SignedHeaders must name each header once, in order."));
        }
        let signs = |wanted: &str| names.clone().any(|name| name == wanted);
        if !signs("host") {
            return Err(WRONG_SIGNATURE.with("'Host' must be a 'SignedHeader' in the AWS Authorization."));
        }
        // Unsigned, it would let whoever saw one request turn it into another action.
        if head.headers.contains_key(TARGET) && !signs(TARGET.as_str()) {
            return Err(
                WRONG_SIGNATURE.with("'X-Amz-Target' must be a 'SignedHeader' in the AWS Authorization.")
            );
        }
        Ok(())
    }

    /// Checks the signature against the request as it arrived. A digest of the body in a header is not believed.
    pub fn verify(&self, head: &Parts, body: &[u8], key: SigningKey) -> Result<()> {
        let mut mac = key.0;
        for part in [ALGORITHM, "\n", &self.time, "\n", self.scope(), "\n"] {
            mac.update(part.as_bytes());
        }
        mac.update(&sha256_hex(&self.canonical_request(head, body)));
        let mut claimed = [0; 32];
        if hex::decode_to_slice(&*self.hex, &mut claimed).is_ok() && mac.verify_slice(&claimed).is_ok() {
            return Ok(());
        }
        Err(WRONG_SIGNATURE.with(
            "The request signature we calculated does not match the signature you provided. Check your AWS \
             Secret Access Key and signing method. Consult the service documentation for details.",
        ))
    }

    fn canonical_request(&self, head: &Parts, body: &[u8]) -> Vec<u8> {
        let mut text = Vec::with_capacity(512);
        text.extend(head.method.as_str().bytes().chain(*b"\n"));
        let path = head.uri.path();
        for segment in path.split('/').filter(|segment| !segment.is_empty()) {
            text.push(b'/');
            text.extend(utf8_percent_encode(segment, ESCAPED).flat_map(str::bytes));
        }
        text.extend(if path.ends_with('/') { "/\n" } else { "\n" }.bytes());

        let escape = |text| utf8_percent_encode(text, ESCAPED).to_string();
        let mut query: Vec<_> =
            self.query.iter().map(|(name, value)| [escape(name), escape(value)]).collect();
        query.sort_unstable();
        text.extend(
            query.iter().map(|pair| pair.join("=")).collect::<Vec<_>>().join("&").bytes().chain(*b"\n"),
        );

        for name in self.signed_headers.split(';') {
            text.extend(name.bytes().chain(*b":"));
            for (index, value) in head.headers.get_all(name).iter().enumerate() {
                text.extend((index > 0).then_some(b','));
                let words = value.as_bytes().split(u8::is_ascii_whitespace).filter(|word| !word.is_empty());
                for (index, word) in words.enumerate() {
                    text.extend((index > 0).then_some(b' '));
                    text.extend_from_slice(word);
                }
            }
            text.push(b'\n');
        }
        for part in [b"\n", self.signed_headers.as_bytes(), b"\n", &sha256_hex(body)] {
            text.extend_from_slice(part);
        }
        text
    }
}

fn check_algorithm(algorithm: &str) -> Result<()> {
    if algorithm == ALGORITHM {
        Ok(())
    } else {
        Err(incomplete(format!("Requests must be signed with {ALGORITHM}.")))
    }
}

fn incomplete(message: impl Into<String>) -> Fault {
    INCOMPLETE_SIGNATURE.with(message)
}

fn sha256_hex(bytes: &[u8]) -> [u8; 64] {
    let mut digits = [0; 64];
    let _ = hex::encode_to_slice(Sha256::digest(bytes), &mut digits);
    digits
}

#[cfg(test)]
mod tests;
