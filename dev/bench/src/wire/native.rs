//! ackq's own HTTP API.

use std::net::SocketAddr;

use memchr::memmem::Finder;

use super::http::{self, Member};
use super::template::Template;
use crate::work::Work;

pub const PROJECT_PATH: &str = "/v1/projects/default";
pub const HEADERS: &str = "content-type: application/json\r\n";
const KEY_GAP: &str = "########################";

pub static HANDLE: Member = Member::new(|| Finder::new(r#""receiptHandle":""#));
static MESSAGE_ID: Member = Member::new(|| Finder::new(r#""messageId":""#));
static DUPLICATE: Member = Member::new(|| Finder::new(r#""duplicate":true"#));

pub fn head(address: SocketAddr, path: &str) -> String {
    http::head("POST", &format!("{PROJECT_PATH}{path}"), address, HEADERS)
}

pub fn send(address: SocketAddr, queue: &str, work: &Work) -> Template {
    let mut template = Template::default();
    template.text(r#"{"messages":["#);
    for index in 0..work.shape.batch {
        template.text(if index == 0 { "{" } else { ",{" });
        template.json_message(work, ["body", "groupId", "dedupId", "delaySeconds"]);
        if work.tenants.is_some() {
            template.json_tenant();
        }
        template.text("}");
    }
    template.text("]}");
    let key = if work.has_idempotency_keys { &format!("idempotency-key: {KEY_GAP}\r\n") } else { "" };
    let (path, headers) = (format!("{PROJECT_PATH}/queues/{queue}/messages"), [HEADERS, key].concat());
    template.prepend(&http::framing(&http::head("POST", &path, address, &headers), template.bytes.len()));
    template.randomize(KEY_GAP);
    template
}

pub fn all_stored(reply: &[u8], count: usize) -> bool {
    MESSAGE_ID.find_iter(reply).count() == count && DUPLICATE.find(reply).is_none()
}

pub fn receive(address: SocketAddr, queue: &str, work: &Work) -> Vec<u8> {
    let mut request = format!(r#"{{"max":{},"waitSeconds":{}}}"#, work.shape.batch, work.wait_seconds).into();
    http::frame(&head(address, &format!("/queues/{queue}/receive")), &mut request);
    request
}

pub fn acknowledge_head(address: SocketAddr) -> String {
    head(address, "/receipts/ack")
}

pub fn acknowledge<'a>(head: &str, handles: impl Iterator<Item = &'a [u8]>, request: &mut Vec<u8>) {
    request.extend_from_slice(br#"{"receiptHandles":["#);
    for (index, handle) in handles.enumerate() {
        request.extend_from_slice(if index == 0 { b"\"" } else { b",\"" });
        request.extend_from_slice(handle);
        request.push(b'"');
    }
    request.extend_from_slice(b"]}");
    http::frame(head, request);
}

pub fn all_acknowledged(reply: &[u8]) -> bool {
    reply.trim_ascii_end() == br#"{"failed":[]}"#
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_missing_duplicate_or_failed_entry_is_no_success() {
        assert!(all_stored(br#"{"messages":[{"messageId":"a"},{"messageId":"b","seq":2}]}"#, 2));
        assert!(!all_stored(br#"{"messages":[{"messageId":"a"}]}"#, 2));
        assert!(!all_stored(br#"{"messages":[{"messageId":"a","duplicate":true}]}"#, 1));
        assert!(all_acknowledged(br#"{"failed":[]}"#));
        assert!(!all_acknowledged(br#"{"failed":[{"index":0,"code":"handle_expired","message":""}]}"#));
    }

    #[test]
    fn an_acknowledgement_lists_its_handles() {
        let mut request = Vec::new();
        acknowledge("length: ", [&b"a"[..], b"b"].into_iter(), &mut request);
        assert_eq!(request, b"length: 28\r\n\r\n{\"receiptHandles\":[\"a\",\"b\"]}");
    }
}
