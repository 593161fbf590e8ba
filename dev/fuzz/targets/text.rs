//! Print jobs, key files, and the names and values that have a syntax of their own. Every input goes to each.
#![no_main]

use ackq_core::arn::Arn;
use ackq_core::*;
use ackq_fuzz::plant;
use ackq_print::Parsers;

const SEEDS: [&str; 10] = [
    r#"{"expiresAt":"2030-01-01T00:00:00+01:00","documents":[{"url":"data:text/plain;charset=utf-8;base64,YQ==","copies":2,"options":{"pages":"1-3,5","media":"A4"}},{"base64":"YQ","contentType":"application/pdf"},{"text":"a"}]}"#,
    r#"{"Type":"Notification","Message":"{\"detail-type\":\"a\",\"detail\":{\"documents\":[]}}"}"#,
    "attachment; filename*=UTF-8''a%20b.pdf; filename=\"a.pdf\"",
    "text/plain; charset=\"ISO-8859-1\"",
    "na_letter_8.5x11in",
    "00112233445566778899aabbccddeeff00112233445566778899AABBCCDDEEFF\r\n\n",
    "arn:aws:sns:us-east-1:000000000000:t.fifo:a",
    "00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01",
    "2030-01-01T00:00:00.123Z",
    "-1.5e+3",
];

libfuzzer_sys::fuzz_target!(init: plant("text", SEEDS), |input: &[u8]| {
    let text = &*String::from_utf8_lossy(input);
    Parsers::job(text);
    _ = (Keyring::parse(text), Arn::parse(text), is_traceparent(text), is_decimal(text));
    _ = (text.parse::<QueueName>(), text.parse::<QueuePattern>(), text.parse::<Account>(), text.parse::<Limit>());
    _ = text.parse::<Timestamp>().map(|time| time.to_string());
    let mut json = Vec::new();
    json_text::write_string(&mut json, text);
    assert_eq!(serde_json::from_slice::<String>(&json).unwrap(), text);
});
