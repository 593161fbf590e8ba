//! Signature Version 4. An input is a request's line and headers; without the secret, each must be refused.
#![no_main]

use ackq_fuzz::aws::Endpoint;
use ackq_fuzz::plant;
use http::Request;

/// The present takes the place of `{day}`, `{time}` and `{date}`, so that a kept input does not expire.
const SEEDS: [&str; 3] = [
    "POST /\nhost:h\nx-amz-date:{time}\nx-amz-target:AmazonSQS.ListQueues\nx-note: a  b\nx-note:c
authorization:AWS4-HMAC-SHA256 Credential=root/{day}/r/sqs/aws4_request, \
SignedHeaders=host;x-amz-date;x-amz-target;x-note, \
Signature=0123456789abcdef0123456789abcdef0123456789abcdef0123456789abcdef",
    "GET /?Action=ListQueues\nhost:h\ndate:{date}
authorization:AWS4-HMAC-SHA256 Credential=root/{day}/r/sqs/aws4_request,SignedHeaders=date;host,Signature=00",
    "GET /000000000000/q/?Action=PurgeQueue&a=%C3%A9+&X-Amz-Algorithm=AWS4-HMAC-SHA256&X-Amz-Date={time}\
&X-Amz-Credential=root%2F{day}%2Fr%2Fsqs%2Faws4_request&X-Amz-Expires=60&X-Amz-SignedHeaders=host\
&X-Amz-Signature=00\nhost:h",
];

/// None if HTTP itself would refuse it.
fn request(input: &[u8]) -> Option<Request<Vec<u8>>> {
    let now = jiff::Timestamp::now();
    let formats =
        [("{day}", "%Y%m%d"), ("{time}", "%Y%m%dT%H%M%SZ"), ("{date}", "%a, %d %b %Y %H:%M:%S GMT")];
    let text = formats.iter().fold(String::from_utf8_lossy(input).into_owned(), |text, (name, format)| {
        text.replace(name, &now.strftime(format).to_string())
    });
    let mut lines = text.lines();
    let (method, uri) = lines.next()?.split_once(' ')?;
    let mut request = Request::builder().method(method).uri(uri);
    for (name, value) in lines.filter_map(|line| line.split_once(':')) {
        request = request.header(name, value);
    }
    request.body(b"{}".to_vec()).ok()
}

libfuzzer_sys::fuzz_target!(init: plant("sigv4", SEEDS), |input: &[u8]| {
    if let Some(request) = request(input) {
        // A new one each time, since a server makes an address wait that keeps guessing.
        assert!(Endpoint::new(Some("secret")).status_of(request).unwrap().is_client_error());
    }
});
