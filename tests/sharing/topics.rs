//! Roles, narrowed tokens, limits and policies, through SNS.

use serde_json::json;

use crate::site::*;

fn topic(name: &str) -> String {
    format!("arn:aws:sns:us-east-1:{ACCOUNT}:{name}")
}

impl User {
    fn publish(&self, name: &str) -> Answer {
        self.sns("Publish", &[("TopicArn", &topic(name)), ("Message", "m")])
    }

    fn subscribe(&self, name: &str, queue: &str) -> Answer {
        self.sns("Subscribe", &[("TopicArn", &topic(name)), ("Protocol", "sqs"), ("Endpoint", &arn(queue))])
    }

    fn set_topic_attribute(&self, name: &str, attribute: &str, value: &str) -> Answer {
        self.sns(
            "SetTopicAttributes",
            &[("TopicArn", &topic(name)), ("AttributeName", attribute), ("AttributeValue", value)],
        )
    }
}

impl Answer {
    #[track_caller]
    fn fails_in_xml(&self, status: u16, code: &str, words: &str) {
        self.is(status);
        assert!(
            self.text.contains(&format!("<Code>{code}</Code>")) && self.text.contains(words),
            "{}",
            self.text
        );
    }

    #[track_caller]
    fn is_forbidden(&self, words: &str) {
        self.fails_in_xml(403, "AuthorizationError", words);
    }
}

#[test]
fn each_action_needs_its_role() {
    let site = Site::new();
    let [creator, sender, reader] = ["create", "send", "read"].map(|role| site.root.grant(role, role, ""));
    sender.sns("CreateTopic", &[("Name", "news")]).is_forbidden("role create");
    creator.sns("CreateTopic", &[("Name", "news")]).is(200);
    creator.subscribe("news", "jobs").is_forbidden("role admin");
    reader.publish("news").is_forbidden("role send");
    sender.publish("news").is(200);
    sender.sns("ListSubscriptions", &[]).is_forbidden("role read");
    reader.sns("ListSubscriptions", &[]).is(200);
}

#[test]
fn a_narrowed_token_sees_its_own_topics_and_sends_their_messages_nowhere_else() {
    let site = Site::new();
    site.root.create("team-news.topic team-jobs other.topic payroll");
    site.root.subscribe("other", "team-jobs").is(200);
    let team = site.root.grant("team", "admin", "team-*");
    for listing in ["ListTopics", "ListSubscriptions"] {
        assert!(!team.sns(listing, &[]).text.contains("other"));
    }
    for name in ["other", "missing"] {
        team.publish(name).is_forbidden("is narrowed");
        team.subscribe(name, "team-jobs").is_forbidden("is narrowed");
        team.sns("CreateTopic", &[("Name", name)]).is_forbidden("is narrowed");
    }
    for queue in ["payroll", "not-yet"] {
        team.subscribe("team-news", queue).is_forbidden("is narrowed");
    }
    let made = team.subscribe("team-news", "team-jobs").text;
    let subscription = made.split("SubscriptionArn>").nth(1).unwrap().trim_end_matches("</");
    let redrive = json!({ "deadLetterTargetArn": arn("payroll") }).to_string();
    let change =
        [("SubscriptionArn", subscription), ("AttributeName", "RedrivePolicy"), ("AttributeValue", &redrive)];
    team.sns("SetSubscriptionAttributes", &change).is_forbidden("is narrowed");
    team.publish("team-news").is(200);
    assert_eq!([site.root.ready("team-jobs"), site.root.ready("payroll")], [1, 0]);
}

#[test]
fn a_projects_caps_have_the_codes_of_sns() {
    let site = Site::new();
    site.root.create("news.topic jobs");
    site.root.subscribe("news", "jobs").is(200);
    site.root.call("PATCH limits", json!({ "queues": 2, "subscriptions": 1, "storedMessages": 1 })).is(200);
    site.root.sns("CreateTopic", &[("Name", "more")]).fails_in_xml(403, "TopicLimitExceeded", "queues");
    site.root.subscribe("news", "more").fails_in_xml(403, "SubscriptionLimitExceeded", "subscriptions");
    site.root.publish("news").is(200);
    site.root.publish("news").fails_in_xml(403, "OverLimit", "storedMessages");
}

#[test]
fn a_topics_denial_holds_in_both_protocols() {
    let site = Site::new();
    site.root.create("news.topic news");
    let statement =
        json!({ "Effect": "Deny", "Principal": "*", "Action": "SNS:Publish", "Resource": topic("news") });
    site.root.set_topic_attribute("news", "Policy", &json!({ "Statement": statement }).to_string()).is(200);
    site.root.publish("news").is_forbidden("denies sns:Publish");
    site.root.send("news.topic", "m").fails(403, "forbidden", "denies sns:Publish");
    site.root.send("news", "m").is(200);
}

#[test]
fn encryption_can_be_asked_for_only_where_the_store_has_a_key() {
    let folder = tempfile::tempdir().unwrap();
    let key = folder.path().join("key");
    std::fs::write(&key, "7".repeat(64)).unwrap();
    let asked = [json!({ "SqsManagedSseEnabled": "true" }), json!({ "KmsMasterKeyId": "alias/aws/sqs" })];
    for (site, has_key) in
        [(Site::new(), false), (Site::with(&["--encryption-key-file", key.to_str().unwrap()]), true)]
    {
        site.root.create("jobs news.topic");
        let read =
            site.root.sqs("GetQueueAttributes", json!({ "QueueUrl": "jobs", "AttributeNames": ["All"] }));
        assert_eq!(read.is(200)["Attributes"]["SqsManagedSseEnabled"], has_key.to_string());
        assert_eq!(site.root.metric("ackq_store_encrypted"), Some(f64::from(u8::from(has_key))));
        let set = |attributes| {
            site.root.sqs("SetQueueAttributes", json!({ "QueueUrl": "jobs", "Attributes": attributes }))
        };
        let on_topic = site.root.set_topic_attribute("news", "KmsMasterKeyId", "alias/aws/sns");
        for answer in asked.iter().map(set).chain([on_topic]) {
            answer.is(if has_key { 200 } else { 400 });
            assert_eq!(answer.text.contains("--encryption-key-file"), !has_key, "{}", answer.text);
        }
    }
}
