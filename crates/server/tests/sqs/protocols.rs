use ackq_server::Options;
use serde_json::json;

use crate::harness::*;

const JOBS: &str = "/000000000000/jobs";

/// A whole Query reply, around what is particular to it.
fn document(answer: &Answer, action: &str, result: &str) -> String {
    format!(
        "<?xml version=\"1.0\"?><{action}Response xmlns=\"http://queue.amazonaws.com/doc/2012-11-05/\">{result}\
         <ResponseMetadata><RequestId>{}</RequestId></ResponseMetadata></{action}Response>",
        answer.request_id()
    )
}

#[tokio::test]
async fn json_is_served_at_the_root_and_at_a_queue() {
    let sqs = Sqs::start().await;
    let queue = sqs.standard().await;
    let sent = answer(sqs.request(JOBS, "SendMessage", json!({"MessageBody": "a"}))).await;
    assert_eq!(sent.headers["content-type"], "application/x-amz-json-1.0");
    assert_eq!(sent.request_id().len(), 36);
    assert_eq!(keys(&sent.ok()), ["MD5OfMessageBody", "MessageId"]);
    let listed = answer(sqs.request(JOBS, "ListQueues", "")).await;
    assert_eq!(listed.ok(), json!({"QueueUrls": [queue.url]}));
    assert_ne!(listed.request_id(), sent.request_id());
    sqs.call("SendMessage", json!({"MessageBody": "a"})).await.lacks("QueueUrl");
}

#[tokio::test]
async fn empty_collections_are_left_out() {
    let sqs = Sqs::start().await;
    assert_eq!(sqs.call("ListQueues", "{}").await.text, "{}");
    let queue = sqs.standard().await;
    for action in ["ReceiveMessage", "ListQueueTags", "GetQueueAttributes", "PurgeQueue"] {
        assert_eq!(queue.call(action, json!({})).await.text, "{}", "{action}");
    }
    assert_eq!(queue.call("ListDeadLetterSourceQueues", json!({})).await.text, r#"{"queueUrls":[]}"#);
}

#[tokio::test]
async fn a_json_error_has_a_type_and_a_query_code() {
    let sqs = Sqs::start().await;
    let missing = sqs.call("GetQueueUrl", json!({"QueueName": "jobs"})).await;
    let expected =
        r#"{"__type":"com.amazonaws.sqs#QueueDoesNotExist","message":"The specified queue does not exist."}"#;
    assert_eq!((missing.status, missing.text.as_str(), missing.code()), (400, expected, NO_QUEUE));
    assert_eq!(missing.request_id().len(), 36);
    let unnamed = sqs.call("ListQueueTags", "{}").await;
    assert_eq!(unnamed.json()["__type"], "com.amazon.coral.service#MissingRequiredParameterException");
    let misnamed = sqs.try_create("a/b", json!({})).await;
    assert_eq!(misnamed.json()["__type"], "com.amazon.coral.service#InvalidParameterValueException");
    assert_eq!(
        sqs.call("Dance", "{}").await.json()["__type"],
        "com.amazon.coral.service#UnknownOperationException"
    );
}

#[tokio::test]
async fn malformed_json_is_a_serialization_error() {
    let sqs = Sqs::start().await;
    sqs.standard().await;
    let nested = format!(r#"{{"MessageAttributes":{}}}"#, "[".repeat(100_000));
    let bad_blob = r#"{"MessageAttributes":{"a":{"DataType":"Binary","BinaryValue":"!"}}}"#;
    for body in
        ["{", "[]", "null", r#"{"MessageBody":7}"#, r#"{"DelaySeconds":"1"}"#, "{}x", &nested, bad_blob]
    {
        let refusal = answer(sqs.request(JOBS, "SendMessage", body)).await;
        assert_eq!((refusal.status, refusal.code()), (400, "MalformedInput"));
        assert_eq!(refusal.json()["__type"], "com.amazon.coral.service#SerializationException");
    }
    let tolerated = json!({"MessageBody": "a", "DelaySeconds": null, "MessageAttributes": null, "New": [{}]});
    answer(sqs.request(JOBS, "SendMessage", tolerated)).await.ok();
}

#[tokio::test]
async fn query_replies_are_exact() {
    let sqs = Sqs::start().await;
    let created = sqs
        .query("/", "Action=CreateQueue&QueueName=jobs&Version=2012-11-05&Tag.1.Key=a&Tag.1.Value=b")
        .await;
    let result = format!("<CreateQueueResult><QueueUrl>{}{JOBS}</QueueUrl></CreateQueueResult>", sqs.url);
    assert_eq!(created.text, document(&created, "CreateQueue", &result));
    assert_eq!(created.headers["content-type"], "text/xml");

    let empty = sqs.query(JOBS, "Action=ReceiveMessage").await;
    assert_eq!(empty.text, document(&empty, "ReceiveMessage", "<ReceiveMessageResult/>"));
    let set =
        sqs.query(JOBS, "Action=SetQueueAttributes&Attribute.1.Name=DelaySeconds&Attribute.1.Value=7").await;
    assert_eq!(set.text, document(&set, "SetQueueAttributes", ""));
    let read = sqs.query(JOBS, "Action=GetQueueAttributes&AttributeName.1=DelaySeconds").await;
    assert_eq!(
        read.element("GetQueueAttributesResult"),
        "<Attribute><Name>DelaySeconds</Name><Value>7</Value></Attribute>"
    );
    let tags = sqs.query(JOBS, "Action=ListQueueTags").await;
    assert_eq!(tags.element("ListQueueTagsResult"), "<Tag><Key>a</Key><Value>b</Value></Tag>");
}

#[tokio::test]
async fn a_query_message_is_escaped_and_carries_its_attributes() {
    let sqs = Sqs::start().await;
    sqs.standard().await;
    let form = "Action=SendMessage&MessageBody=%3Ca%3E+%26%22%0D%0A&MessageAttribute.1.Name=b\
                &MessageAttribute.1.Value.DataType=Binary&MessageAttribute.1.Value.BinaryValue=AP8%3D";
    assert_eq!(answer(sqs.http.get(format!("{}{JOBS}?{form}", sqs.url))).await.status, 200);
    let form = "Action=ReceiveMessage&MessageAttributeName.1=All&MessageSystemAttributeName.1=ApproximateReceiveCount";
    let received = sqs.query(JOBS, form).await;
    assert_eq!(received.element("Body"), "&lt;a&gt; &amp;&quot;&#xD;\n");
    assert_eq!(received.element("Attribute"), "<Name>ApproximateReceiveCount</Name><Value>1</Value>");
    let attribute = "<Name>b</Name><Value><BinaryValue>AP8=</BinaryValue><DataType>Binary</DataType></Value>";
    assert_eq!(received.element("MessageAttribute"), attribute);
}

#[tokio::test]
async fn the_parameter_beats_the_path() {
    let sqs = Sqs::start().await;
    let (jobs, other) = (sqs.standard().await, sqs.create("other", json!({})).await);
    assert_eq!(
        sqs.query(JOBS, &format!("Action=SendMessage&MessageBody=a&QueueUrl={}", other.url)).await.status,
        200
    );
    assert_eq!((jobs.counts().await, other.counts().await), ([0, 0, 0], [1, 0, 0]));
    assert_eq!(sqs.query(JOBS, "Action=GetQueueUrl&QueueName=other").await.element("QueueUrl"), other.url);
}

#[tokio::test]
async fn query_errors_are_exact() {
    let sqs = Sqs::start().await;
    let missing = sqs.query(JOBS, "Action=GetQueueAttributes").await;
    let expected = format!(
        "<?xml version=\"1.0\"?><ErrorResponse xmlns=\"http://queue.amazonaws.com/doc/2012-11-05/\"><Error>\
         <Type>Sender</Type><Code>{NO_QUEUE}</Code>\
         <Message>The specified queue does not exist for this wsdl version.</Message><Detail/></Error>\
         <RequestId>{}</RequestId></ErrorResponse>",
        missing.request_id()
    );
    assert_eq!((missing.status, &missing.text), (400, &expected));

    sqs.standard().await;
    for (path, action) in [(JOBS, "CreateQueue"), (JOBS, "ListQueues"), ("/", "Dance")] {
        let refusal = sqs.query(path, &format!("Action={action}&QueueName=a")).await;
        assert_eq!((refusal.status, refusal.element("Code")), (400, "InvalidAction"));
        assert_eq!(
            refusal.element("Message"),
            format!("The action {action} is not valid for this endpoint.")
        );
    }
    let marked_up = sqs.query("/", "Action=%3Cb%3E%00").await;
    assert_eq!(marked_up.element("Message"), "The action &lt;b&gt;\u{fffd} is not valid for this endpoint.");
    assert_eq!(
        sqs.query(JOBS, "Action=SendMessage&MessageBody=100%").await.element("Code"),
        "MalformedQueryString"
    );
    for accept in ["*/*", "application/json"] {
        let silent = answer(sqs.http.get(format!("{}{JOBS}", sqs.url)).header("accept", accept)).await;
        assert_eq!((silent.status, silent.text.trim()), (404, "<UnknownOperationException/>"));
    }
}

#[tokio::test]
async fn query_answers_in_json_when_asked() {
    let sqs = Sqs::start().await;
    sqs.standard().await.send("a").await;
    let ask = async |form| answer(sqs.form(JOBS, form).header("accept", "application/json")).await;
    let read = ask("Action=GetQueueAttributes&AttributeName.1=DelaySeconds").await;
    let expected = json!({"GetQueueAttributesResponse": {
        "GetQueueAttributesResult": {"Attributes": [{"Name": "DelaySeconds", "Value": "0"}]},
        "ResponseMetadata": {"RequestId": read.request_id()},
    }});
    assert_eq!(read.ok(), expected);
    assert_eq!(read.headers["content-type"], "application/json");
    let received = ask("Action=ReceiveMessage").await.ok();
    assert_eq!(received["ReceiveMessageResponse"]["ReceiveMessageResult"]["messages"][0]["Body"], "a");
    assert_eq!(keys(&ask("Action=PurgeQueue").await.ok()["PurgeQueueResponse"]), ["ResponseMetadata"]);
    let refusal = ask("Action=GetQueueAttributes&AttributeName.1=Colour").await;
    let error =
        json!({"Type": "Sender", "Code": "InvalidAttributeName", "Message": "Unknown Attribute Colour."});
    assert_eq!((refusal.status, &refusal.json()["Error"]), (400, &error));
}

#[tokio::test]
async fn a_server_that_cannot_store_says_so_in_a_way_that_sdks_retry() {
    let sqs = Sqs::start().await;
    let queue = sqs.standard().await;
    assert_eq!(answer(sqs.http.post(format!("{}/v1/export?freeze=true", sqs.url))).await.status, 200);
    let refusal = queue.call("SendMessage", json!({"MessageBody": "a"})).await;
    assert_eq!(refusal.status, 503);
    assert_eq!(refusal.headers["x-amzn-query-error"], "ServiceUnavailable;Receiver");
    assert!(refusal.headers.contains_key("retry-after"));
    assert_eq!(sqs.query(JOBS, "Action=SendMessage&MessageBody=a").await.element("Type"), "Receiver");
}

#[tokio::test]
async fn refusals_before_the_action_are_in_the_clients_protocol() {
    let open = Sqs::start().await;
    let foreign =
        answer(open.request("/", "ListQueues", "{}").header("origin", "https://other.example")).await;
    assert_eq!((foreign.status, foreign.code()), (403, "AccessDenied"));

    let guarded = Sqs::start_with(Options { token: Some("secret".into()), ..Options::default() }).await;
    guarded.call("ListQueues", "{}").await.fails(
        403,
        "MissingAuthenticationToken",
        "Request is missing Authentication Token",
    );
    assert_eq!(guarded.query("/", "Action=ListQueues").await.element("Code"), "MissingAuthenticationToken");
}
