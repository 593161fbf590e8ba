//! A topic's Policy, with AddPermission and RemovePermission. It grants nothing; the service enforces what it denies.

use ackq_core::arn::{Arn, is_account};
use ackq_core::{SQS_POLICY as POLICY, Settings};
use serde_json::{Value, json};

use super::call::Call;
use super::fault::{Result, absent, bad};
use super::topic_attributes::json_object;
use crate::form::Fields;
use crate::sqs::string_or_list;

const DEFAULT_ACTIONS: [&str; 8] = [
    "GetTopicAttributes",
    "SetTopicAttributes",
    "AddPermission",
    "RemovePermission",
    "DeleteTopic",
    "Subscribe",
    "ListSubscriptionsByTopic",
    "Publish",
];
const OTHER_ACTIONS: [&str; 4] =
    ["GetDataProtectionPolicy", "ListTagsForResource", "PutDataProtectionPolicy", "Receive"];

pub fn default_policy(topic: Arn<'_>) -> Value {
    json!({
        "Version": "2008-10-17",
        "Id": "__default_policy_ID",
        "Statement": [{
            "Sid": "__default_statement_ID",
            "Effect": "Allow",
            "Principal": { "AWS": "*" },
            "Action": DEFAULT_ACTIONS.map(|action| format!("SNS:{action}")),
            "Resource": topic.to_string(),
            "Condition": { "StringEquals": { "AWS:SourceOwner": topic.account } },
        }],
    })
}

pub async fn add(call: &Call<'_>, fields: &Fields<'_>) -> Result<()> {
    let topic = call.topic(fields, "TopicArn").await?;
    let (arn, label) = (topic.own_arn(), label(fields)?);
    let list = |name| {
        Some(fields.texts(name))
            .filter(|list| !list.as_ref().is_ok_and(Vec::is_empty))
            .ok_or_else(|| absent(name))?
    };
    let (accounts, actions) = (list("AWSAccountId")?, list("ActionName")?);
    if !actions.iter().all(|action| DEFAULT_ACTIONS.contains(action) || OTHER_ACTIONS.contains(action)) {
        return Err(bad("Policy statement action out of service scope!"));
    }
    if !accounts.iter().all(|account| is_account(account)) {
        return Err(bad("Policy Error: PrincipalNotFound"));
    }
    let principals = accounts.iter().map(|account| format!("arn:{}:iam::{account}:root", arn.partition));
    let grant = json!({
        "Sid": label,
        "Effect": "Allow",
        "Principal": { "AWS": string_or_list(principals.collect()) },
        "Action": string_or_list(actions.iter().map(|action| format!("SNS:{action}")).collect()),
        "Resource": arn.to_string(),
    });
    let add = |statements: &mut Vec<Value>| {
        if statements.iter().any(|statement| statement["Sid"] == label) {
            return Err(bad("Statement already exists"));
        }
        statements.push(grant.clone());
        Ok(())
    };
    topic.update(|settings| change_statements(settings, arn, add)).await.map(drop)
}

pub async fn remove(call: &Call<'_>, fields: &Fields<'_>) -> Result<()> {
    let (topic, label) = (call.topic(fields, "TopicArn").await?, label(fields)?);
    let remove = |statements: &mut Vec<Value>| {
        statements.retain(|statement| statement["Sid"] != label);
        Ok(())
    };
    topic.update(|settings| change_statements(settings, topic.own_arn(), remove)).await.map(drop)
}

fn label<'a>(fields: &'a Fields<'_>) -> Result<&'a str> {
    fields.text("Label").filter(|label| !label.is_empty()).ok_or_else(|| absent("Label"))
}

fn change_statements(
    settings: &mut Settings,
    topic: Arn<'_>,
    change: impl Fn(&mut Vec<Value>) -> Result<()>,
) -> Result<()> {
    let stored = json_object(POLICY, settings.sqs.get(POLICY).map_or("", String::as_str))?;
    let mut policy = stored.map_or_else(|| default_policy(topic), Value::Object);
    let mut statements = match policy["Statement"].take() {
        Value::Array(statements) => statements,
        Value::Null => Vec::new(),
        only => vec![only],
    };
    change(&mut statements)?;
    policy["Statement"] = statements.into();
    let text = policy.to_string();
    json_object(POLICY, &text)?;
    settings.sqs.insert(POLICY.into(), text);
    Ok(())
}
