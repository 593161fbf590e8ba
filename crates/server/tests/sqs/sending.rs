use serde_json::{Value, json};

use crate::harness::*;

fn attribute(data_type: &str, value: &str) -> Value {
    json!({"DataType": data_type, "StringValue": value})
}

async fn send_with(queue: &Queue<'_>, attributes: Value) -> Answer {
    queue.call("SendMessage", json!({"MessageBody": "msg", "MessageAttributes": attributes})).await
}

#[tokio::test]
async fn digests_match_those_of_aws() {
    let sqs = Sqs::start().await;
    let queue = sqs.standard().await;
    let mut attributes = json!({"Hello": attribute("String", "There")});
    let sent = send_with(&queue, attributes.clone()).await.ok();
    assert_eq!(sent["MD5OfMessageBody"], "6e2baaf3b97dbeef01c0043275f9a0e7");
    assert_eq!(sent["MD5OfMessageAttributes"], "a311262e065454b75da111d535b8dacd");
    assert!(text(&sent["MessageId"]).parse::<uuid::Uuid>().is_ok());
    attributes["General"] = attribute("String", "Kenobi");
    assert_eq!(
        send_with(&queue, attributes).await.ok()["MD5OfMessageAttributes"],
        "fca026605781cb4126a1e9044df24232"
    );
}

#[tokio::test]
async fn a_body_holds_only_xmls_characters() {
    let sqs = Sqs::start().await;
    let queue = sqs.standard().await;
    let edges = "\t\n\r \"\\\u{7f}\u{d7ff}\u{e000}\u{fffd}\u{10000}\u{10ffff}";
    queue.send(edges).await;
    assert_eq!(queue.receive_one().await["Body"], edges);
    for (escape, shown) in [("0000", "0"), ("000b", "B"), ("001f", "1F"), ("d800", "D800"), ("fffe", "FFFE")]
    {
        let refusal =
            sqs.call("SendMessage", format!(r#"{{"QueueUrl":"jobs","MessageBody":"é\u{escape}."}}"#)).await;
        let message = format!(
            "Invalid binary character '#x{shown}' was found in the message body, the set of allowed characters \
             is #x9 | #xA | #xD | #x20 to #xD7FF | #xE000 to #xFFFD | #x10000 to #x10FFFF"
        );
        refusal.fails(400, "InvalidMessageContents", &message);
    }
    queue.call("SendMessage", json!({"MessageBody": ""})).await.lacks("MessageBody");
    queue.call("SendMessage", json!({})).await.lacks("MessageBody");
}

#[tokio::test]
async fn size_counts_the_body_and_user_attributes() {
    let sqs = Sqs::start().await;
    let queue = sqs.create("jobs", json!({"MaximumMessageSize": "1024"})).await;
    let send = async |body_bytes: usize| {
        let message = json!({
            "MessageBody": "x".repeat(body_bytes),
            "MessageAttributes": {"é": {"DataType": "Binary", "BinaryValue": "AAAA"}},
            "MessageSystemAttributes": {"AWSTraceHeader": attribute("String", "Root=1")},
        });
        queue.call("SendMessage", message).await
    };
    send(1024 - 11).await.ok();
    let message = "One or more parameters are invalid. Reason: Message must be shorter than 1024 bytes.";
    send(1024 - 10).await.fails(400, INVALID, message);
}

#[tokio::test]
async fn the_largest_message_fits_however_it_is_escaped() {
    let sqs = Sqs::start().await;
    let queue = sqs.standard().await;
    sqs.call(
        "SendMessage",
        format!(r#"{{"QueueUrl":"jobs","MessageBody":"{}"}}"#, r"\u003c".repeat(1 << 20)),
    )
    .await
    .ok();
    let form = format!("Action=SendMessage&QueueUrl=jobs&MessageBody={}", "%3C".repeat(1 << 20));
    assert_eq!(sqs.query("/", &form).await.status, 200);
    assert!(bodies(&queue.receive().await) == ["<".repeat(1 << 20), "<".repeat(1 << 20)]);
    assert!(
        sqs.query("/", &format!("{form}x")).await.element("Message").ends_with("shorter than 1048576 bytes.")
    );
}

#[tokio::test]
async fn a_messages_delay_replaces_the_queues() {
    let sqs = Sqs::start().await;
    let queue = sqs.create("jobs", json!({"DelaySeconds": "10", "VisibilityTimeout": "9999"})).await;
    let send = async |body, delay| {
        queue.call("SendMessage", json!({"MessageBody": body, "DelaySeconds": delay})).await
    };
    queue.send("queue's").await;
    send("none", 0).await.ok();
    send("longest", 900).await.ok();
    for (seconds, expected) in [(0, vec!["none"]), (9, vec![]), (1, vec!["queue's"]), (890, vec!["longest"])]
    {
        sqs.advance(seconds);
        assert_eq!(bodies(&queue.receive().await), expected);
    }
    for delay in [-1, 901] {
        send("a", delay).await.bad_value("DelaySeconds", delay, "DelaySeconds must be >= 0 and <= 900.");
    }
}

#[tokio::test]
async fn good_attributes_come_back_as_sent() {
    let sqs = Sqs::start().await;
    let queue = sqs.standard().await;
    let attributes = json!({
        "attr.1øßä_-": attribute("String.label.more", "é\n"),
        "awsome": attribute("Number.int", "-12.5e3"),
        "n".repeat(256): attribute(&format!("Number.{}", "t".repeat(249)), &"9".repeat(38)),
        "bytes": {"DataType": "Binary.gif", "BinaryValue": "AP8="},
    });
    let sent = send_with(&queue, attributes.clone()).await.ok();
    let received = queue.receive_one().await;
    assert_eq!(received["MessageAttributes"], attributes);
    assert_eq!(received["MD5OfMessageAttributes"], sent["MD5OfMessageAttributes"]);
}

#[tokio::test]
async fn a_json_number_keeps_every_digit_as_an_attributes_value() {
    let sqs = Sqs::start().await;
    let queue = sqs.standard().await;
    let send = async |value: &str| {
        let attributes = format!(r#"{{"n": {{"DataType": "String", "StringValue": {value} }}}}"#);
        sqs.call(
            "SendMessage",
            format!(r#"{{"QueueUrl":"jobs","MessageBody":"a","MessageAttributes":{attributes}}}"#),
        )
        .await
    };
    for value in ["-123456789012345678901234567890.50", "false"] {
        send(value).await.ok();
        assert_eq!(queue.receive_one().await["MessageAttributes"]["n"]["StringValue"], value);
    }
    assert_eq!(send(r#""\ud800""#).await.code(), INVALID);
}

#[tokio::test]
async fn a_number_loses_its_outer_zeros_after_the_senders_digest() {
    let sqs = Sqs::start().await;
    let queue = sqs.standard().await;
    for (given, kept) in [("000123.4500", "123.45"), ("1.0", "1"), ("00", "0"), ("-00.50", "-0.5")] {
        let [as_given, as_kept] = [given, kept].map(|number| json!({"n": attribute("Number", number)}));
        let sent = send_with(&queue, as_given).await.ok();
        let received = queue.receive_one().await;
        assert_eq!(received["MessageAttributes"], as_kept);
        assert_ne!(received["MD5OfMessageAttributes"], sent["MD5OfMessageAttributes"]);
    }
    for number in ["100", "1e126", "1E-128", "0e999"] {
        send_with(&queue, json!({"n": attribute("Number", number)})).await.ok();
        assert_eq!(queue.receive_one().await["MessageAttributes"]["n"]["StringValue"], number);
    }
}

#[tokio::test]
async fn bad_attributes_are_refused() {
    let sqs = Sqs::start().await;
    let queue = sqs.standard().await;
    for name in ["", "a§", "a b", "aWs.x", "AMAZON.x", ".a", "a.", "a..b", &"n".repeat(257)] {
        assert_eq!(
            send_with(&queue, json!({name: attribute("String", "v")})).await.code(),
            INVALID,
            "{name}"
        );
    }
    let long_type = format!("Number.{}", "t".repeat(250));
    let types =
        ["", "string", "Strings", "String.", "Binary", &long_type].map(|data_type| attribute(data_type, "1"));
    let numbers =
        ["one", "NaN", ".", "1e", "2e126", "9e-129", &"9".repeat(39)].map(|value| attribute("Number", value));
    for bad in types.into_iter().chain(numbers).chain([attribute("String", "\u{8}")]) {
        assert_eq!(send_with(&queue, json!({"a": bad})).await.code(), INVALID, "{bad}");
    }
    let message = "Message (user) attribute 'a' must contain a non-empty value of type 'String'.";
    send_with(&queue, json!({"a": attribute("String", "")})).await.fails(400, INVALID, message);
    let message = "You can't use message attribute names beginning with 'AWS.' or 'Amazon'. \
                   These strings are reserved for internal use.";
    send_with(&queue, json!({"AWS.a": attribute("String", "v")})).await.fails(400, INVALID, message);
    let many: serde_json::Map<_, _> =
        (0..11).map(|number| (format!("a{number}"), attribute("String", "v"))).collect();
    let message = "Number of message attributes [11] exceeds the allowed maximum [10].";
    send_with(&queue, json!(many)).await.fails(400, INVALID, message);
    let listed = json!({"a": {"DataType": "String", "StringListValues": ["v"]}});
    assert_eq!(send_with(&queue, listed).await.code(), "AWS.SimpleQueueService.UnsupportedOperation");
    assert_eq!(queue.counts().await, [0, 0, 0]);
}

#[tokio::test]
async fn the_trace_header_comes_from_its_attribute_or_else_the_request() {
    let sqs = Sqs::start().await;
    let queue = sqs.standard().await;
    let traced = async |message| {
        answer(sqs.request("/", "SendMessage", message).header("x-amzn-trace-id", "Root=http")).await
    };
    let system = json!({"AWSTraceHeader": attribute("String", "Root=given")});
    let sent =
        traced(json!({"QueueUrl": "jobs", "MessageBody": "a", "MessageSystemAttributes": system})).await.ok();
    assert_eq!(keys(&sent), ["MD5OfMessageBody", "MD5OfMessageSystemAttributes", "MessageId"]);
    assert_eq!(queue.receive_one().await["Attributes"]["AWSTraceHeader"], "Root=given");
    let plain = traced(json!({"QueueUrl": "jobs", "MessageBody": "a"})).await.ok();
    assert_eq!(keys(&plain), ["MD5OfMessageBody", "MessageId"]);
    assert_eq!(queue.receive_one().await["Attributes"]["AWSTraceHeader"], "Root=http");
    assert_eq!(
        send_with(&queue, system).await.ok()["MD5OfMessageAttributes"],
        sent["MD5OfMessageSystemAttributes"]
    );

    for bad in
        [json!({"SenderId": attribute("String", "me")}), json!({"AWSTraceHeader": attribute("Number", "1")})]
    {
        let refusal =
            queue.call("SendMessage", json!({"MessageBody": "a", "MessageSystemAttributes": bad})).await;
        assert_eq!(refusal.code(), INVALID);
    }
}

#[tokio::test]
async fn a_standard_queue_keeps_a_group_but_orders_nothing_by_it() {
    let sqs = Sqs::start().await;
    let queue = sqs.standard().await;
    assert_eq!(keys(&queue.send_to("tenant", "a").await), ["MD5OfMessageBody", "MessageId"]);
    queue.send_to("tenant", "a").await;
    for _ in 0..2 {
        assert_eq!(queue.receive_one().await["Attributes"]["MessageGroupId"], "tenant");
    }
    assert_eq!(
        queue.call("SendMessage", json!({"MessageBody": "a", "MessageGroupId": ""})).await.code(),
        INVALID
    );
    let refusal = queue.call("SendMessage", json!({"MessageBody": "a", "MessageDeduplicationId": "d"})).await;
    refusal.bad_value(
        "MessageDeduplicationId",
        "d",
        "The request include parameter that is not valid for this queue type.",
    );
}
