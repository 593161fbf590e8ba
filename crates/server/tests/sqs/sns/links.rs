use ackq_server::Options;

use super::*;

/// Nothing listens there, so what is posted to it stays in the backlog to be read.
const NOWHERE: &str = "http://127.0.0.1:1/in";

async fn subscription(server: &Sqs) -> Value {
    server.native_get("/queues/news.topic/subscriptions").await["subscriptions"][0].take()
}

async fn last_posted(server: &Sqs) -> Value {
    let path = format!("/queues/{}/messages?limit=100", text(&subscription(server).await["backlogQueue"]));
    let waiting = server.native_get(&path).await;
    serde_json::from_str(text(&waiting["messages"].as_array().unwrap().last().unwrap()["body"])).unwrap()
}

/// In the backlog, or as dead letters.
async fn held(server: &Sqs) -> u64 {
    let status = subscription(server).await["status"].take();
    ["backlog", "deadLetters"].map(|count| status[count].as_u64().unwrap()).iter().sum()
}

async fn follow(server: &Sqs, link: &Value) -> Answer {
    answer(server.http.get(text(link))).await
}

#[tokio::test]
async fn a_token_lasts_two_days_and_confirms_only_its_own_subscription() {
    let server = Sqs::start().await;
    let (topic, other) = (server.create_topic("news").await, server.create_topic("other").await);
    let arn = topic.try_subscribe("http", NOWHERE, &[]).await.element("SubscriptionArn").to_owned();
    let request = last_posted(&server).await;
    let token = text(&request["Token"]);
    other.call("ConfirmSubscription", &[("Token", token)]).await.is_invalid("Topic");
    topic
        .call("ConfirmSubscription", &[("Token", &format!("{}{}", &token[..64], "0".repeat(32)))])
        .await
        .is_invalid("Token");
    topic.call("ConfirmSubscription", &[("Token", "words")]).await.refuses(
        400,
        "InvalidParameter",
        "Invalid token",
    );
    let elsewhere = topic.arn.replace("us-east-1", "eu-central-1");
    follow(&server, &json!(text(&request["SubscribeURL"]).replace(&topic.arn, &elsewhere)))
        .await
        .is_invalid("Topic");
    topic.publish("too early", &[]).await;
    assert_eq!(last_posted(&server).await, request);

    server.advance(2 * 24 * 3600);
    follow(&server, &request["SubscribeURL"]).await.is_invalid("Token");
    assert_eq!(subscription(&server).await["status"]["state"], "pending");
    topic.try_subscribe("http", NOWHERE, &[]).await;
    assert_eq!(
        follow(&server, &last_posted(&server).await["SubscribeURL"]).await.element("SubscriptionArn"),
        arn
    );
}

#[tokio::test]
async fn an_unsubscribe_link_removes_no_message_and_voids_the_first_token() {
    let server = Sqs::start().await;
    let topic = server.create_topic("news").await;
    topic.try_subscribe("http", NOWHERE, &[]).await;
    let first = last_posted(&server).await["SubscribeURL"].take();
    assert_eq!(follow(&server, &first).await.status, 200);
    topic.publish("m", &[]).await;
    let link = last_posted(&server).await["UnsubscribeURL"].take();
    for _ in 0..2 {
        assert_eq!(follow(&server, &link).await.status, 200);
    }
    assert_eq!(topic.call("ListSubscriptionsByTopic", &[]).await.count("member"), 0);
    eventually(async || (held(&server).await == 3).then_some(())).await;
    follow(&server, &first).await.is_invalid("Token");
    assert_eq!(follow(&server, &last_posted(&server).await["SubscribeURL"]).await.status, 200);
    assert_eq!(topic.call("ListSubscriptionsByTopic", &[]).await.count("member"), 1);
}

#[tokio::test]
async fn an_endpoint_that_has_not_confirmed_is_sent_nothing_else() {
    let server = Sqs::start().await;
    server.create_topic("news").await.try_subscribe("http", NOWHERE, &[]).await;
    let path = format!("/queues/{}/messages", text(&subscription(&server).await["backlogQueue"]));
    server.native(&path, json!({"messages": [{"body": "forged"}]})).await;
    let letter = super::undeliverable::dead_letter(&server, "news").await;
    assert!(
        letter["body"] == "forged" && text(&letter["lastError"]).contains("has not confirmed"),
        "{letter}"
    );
}

#[tokio::test]
async fn unsubscribe_deletes_what_the_link_has_ended() {
    let server = Sqs::start().await;
    let topic = server.create_topic("news").await;
    topic.try_subscribe("http", NOWHERE, &[]).await;
    let confirmed = follow(&server, &last_posted(&server).await["SubscribeURL"]).await;
    let arn = [("SubscriptionArn", confirmed.element("SubscriptionArn"))];
    follow(&server, &json!(format!("{}/?Action=Unsubscribe&SubscriptionArn={}", server.url, arn[0].1))).await;
    assert_eq!(server.sns("GetSubscriptionAttributes", &arn).await.status, 404);
    assert_eq!(server.sns("Unsubscribe", &arn).await.status, 200);
    assert_eq!(server.native_get("/queues/news.topic/subscriptions").await["subscriptions"], json!([]));
}

#[tokio::test]
async fn with_tokens_a_stranger_has_the_certificate_and_nothing_else() {
    let public_url = Some("https://queues.example.com/".into());
    let server =
        Sqs::start_with(Options { token: Some("root-token".into()), public_url, ..Options::default() }).await;
    let as_root = async |path: &str, body: Value| {
        let request = server.http.post(format!("{}/v1/projects/default{path}", server.url));
        answer(request.bearer_auth("root-token").json(&body)).await.json()
    };
    as_root("/queues", json!({"name": "jobs"})).await;
    as_root("/queues", json!({"name": "news.topic"})).await;
    as_root(
        "/queues/news.topic/subscriptions",
        json!({"name": "work", "toQueue": "jobs", "sns": "envelope"}),
    )
    .await;
    as_root("/queues/news.topic/messages", json!({"messages": [{"body": "m"}]})).await;
    let received = as_root("/queues/jobs/receive", json!({})).await;
    let envelope: Value = serde_json::from_str(text(&received["messages"][0]["body"])).unwrap();
    let here = |name: &str| {
        json!(server.url.clone() + text(&envelope[name]).strip_prefix("https://queues.example.com").unwrap())
    };

    assert!(follow(&server, &here("SigningCertURL")).await.text.starts_with("-----BEGIN CERTIFICATE-----"));
    assert_eq!(
        follow(&server, &json!(format!("{}/SimpleNotificationService-00.pem", server.url))).await.status,
        404
    );
    let link = here("UnsubscribeURL");
    for link in [json!(text(&link).replace(":news:", ":missing:")), link.clone()] {
        follow(&server, &link).await.refuses(
            403,
            "AuthorizationError",
            "Only a signed request can end this subscription.",
        );
    }
    let smuggled =
        json!(format!("{}&Action=DeleteTopic&TopicArn={}", text(&link), text(&envelope["TopicArn"])));
    assert_eq!(follow(&server, &smuggled).await.element("Code"), "InvalidAction");
    assert_eq!(
        server.topic("news").call("Publish", &[("Message", "m")]).await.element("Code"),
        "MissingAuthenticationToken"
    );
}
