//! SNS's Query protocol. A batch of one uses `Publish`, as an application would.

use std::net::SocketAddr;

use memchr::memmem::Finder;

use super::http::{self, Member};

const HEADERS: &str = "content-type: application/x-www-form-urlencoded; charset=utf-8\r\n";

static MESSAGE_ID: Member = Member::new(|| Finder::new("<MessageId>"));

pub fn arn(service: &str, name: &str) -> String {
    format!("arn:aws:{service}:us-east-1:000000000000:{name}")
}

pub fn head(address: SocketAddr) -> String {
    http::head("POST", "/", address, HEADERS)
}

pub fn encoded(text: &str) -> String {
    form_urlencoded::byte_serialize(text.as_bytes()).collect()
}

/// A request's body, to which more parameters may be added.
pub fn form(action: &str, parameters: &[(&str, &str)]) -> String {
    let start = format!("Action={action}&Version=2010-03-31");
    form_urlencoded::Serializer::for_suffix(start, 0).extend_pairs(parameters).finish()
}

pub fn request(address: SocketAddr, action: &str, parameters: &[(&str, &str)]) -> Vec<u8> {
    let mut request = form(action, parameters).into_bytes();
    http::frame(&head(address), &mut request);
    request
}

pub fn all_stored(reply: &[u8], count: usize) -> bool {
    MESSAGE_ID.find_iter(reply).count() == count
}
