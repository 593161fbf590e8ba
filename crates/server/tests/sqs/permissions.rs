use serde_json::{Value, json};

use crate::harness::*;

async fn policy(queue: &Queue<'_>) -> Value {
    queue
        .attributes()
        .await
        .get("Policy")
        .map_or(Value::Null, |policy| serde_json::from_str(text(policy)).unwrap())
}

async fn add(queue: &Queue<'_>, label: &str, accounts: &[&str], actions: &[&str]) -> Answer {
    queue.call("AddPermission", json!({"Label": label, "AWSAccountIds": accounts, "Actions": actions})).await
}

#[tokio::test]
async fn permissions_are_statements_of_the_policy() {
    let sqs = Sqs::start().await;
    let queue = sqs.standard().await;
    add(&queue, "one", &["111111111111"], &["SendMessage"]).await.ok();
    let arn = &queue.arn;
    let expected = format!(
        r#"{{"Version":"2008-10-17","Id":"{arn}/SQSDefaultPolicy","Statement":[{{"Sid":"one","Effect":"Allow","Principal":{{"AWS":"arn:aws:iam::111111111111:root"}},"Action":"SQS:SendMessage","Resource":"{arn}"}}]}}"#
    );
    assert_eq!(queue.attributes().await["Policy"], expected);
    add(&queue, "one", &["222222222222"], &["*"]).await.bad_value("Label", "one", "Already exists.");

    add(&queue, "two", &["111111111111", "222222222222"], &["ReceiveMessage", "DeleteMessage"]).await.ok();
    let remove = async |label| queue.call("RemovePermission", json!({"Label": label})).await;
    remove("one").await.ok();
    let statement = policy(&queue).await["Statement"][0].take();
    assert_eq!(statement["Action"], json!(["SQS:ReceiveMessage", "SQS:DeleteMessage"]));
    assert_eq!(statement["Principal"]["AWS"][1], "arn:aws:iam::222222222222:root");
    remove("two").await.ok();
    assert_eq!(policy(&queue).await, Value::Null);
    remove("two").await.bad_value("Label", "two", "can't find label.");
}

#[tokio::test]
async fn a_bad_permission_is_refused() {
    let sqs = Sqs::start().await;
    let queue = sqs.standard().await;
    assert_eq!(add(&queue, "a b", &[ACCOUNT], &["*"]).await.code(), INVALID);
    assert_eq!(add(&queue, "a", &["someone"], &["*"]).await.code(), INVALID);
    let unknown = "Please refer to the appropriate WSDL for a list of valid actions.";
    let owners = "Only the queue owner is allowed to invoke this action.";
    for (action, reason) in [("Dance", unknown), ("SendMessageBatch", unknown), ("CreateQueue", owners)] {
        add(&queue, "a", &[ACCOUNT], &[action]).await.bad_value(
            "ActionName",
            format!("SQS:{action}"),
            reason,
        );
    }
    add(&queue, "a", &[ACCOUNT], &[]).await.lacks("Actions");
    add(&queue, "a", &[ACCOUNT], &["*"; 8]).await.fails(
        403,
        "OverLimit",
        "8 Actions were found, maximum allowed is 7.",
    );
    assert_eq!(add(&queue, "a", &[ACCOUNT; 51], &["*"]).await.code(), "OverLimit");
    for number in 0..20 {
        add(&queue, &format!("label{number}"), &[ACCOUNT], &["*"]).await.ok();
    }
    assert_eq!(add(&queue, "more", &[ACCOUNT], &["*"]).await.code(), "OverLimit");
}

#[tokio::test]
async fn a_policy_that_is_set_directly_reads_back_and_grants_nothing() {
    let sqs = Sqs::start().await;
    let queue = sqs.standard().await;
    let statement = json!({"Effect": "Deny", "Principal": "*", "Action": "sqs:*", "Resource": "nonsense"});
    let given = json!({"Version": "2012-10-17", "Statement": statement});
    queue.set(json!({"Policy": format!("{given:#}")})).await.ok();
    assert_eq!(policy(&queue).await, given);
    queue.send("not denied").await;
    add(&queue, "more", &[ACCOUNT], &["*"]).await.ok();
    assert_eq!(policy(&queue).await["Statement"][0], statement);

    for bad in ["{", "[]", r#"{"Statement":[7]}"#] {
        queue.set(json!({"Policy": bad})).await.fails(
            400,
            "InvalidAttributeValue",
            "Invalid value for the parameter Policy.",
        );
    }
    let conditions: serde_json::Map<_, _> =
        (0..11).map(|number| (format!("key{number}"), json!("v"))).collect();
    for large in
        [json!({"Id": "x".repeat(8192)}), json!({"Statement": [{"Condition": {"StringEquals": conditions}}]})]
    {
        assert_eq!(queue.set(json!({"Policy": large.to_string()})).await.code(), "OverLimit");
    }
    queue.set(json!({"Policy": ""})).await.ok();
    assert_eq!(policy(&queue).await, Value::Null);
}
