//! The part of AWS's policy language that a `Deny` statement can be evaluated in here.

use ackq_core::quoted;
use serde_json::{Map, Value};
use wildmatch::WildMatch;

/// A part that cannot be evaluated counts as met, so the statement denies no less than it would on AWS.
#[derive(Default)]
pub struct Denial {
    /// In lower case.
    actions: Option<Patterns>,
    /// By name alone: a queue has no region, and its policy was often written for an account on AWS.
    queues: Option<Patterns>,
    spares_secure: bool,
    spares_insecure: bool,
    pub unknown_part: Option<String>,
}

struct Patterns {
    any_of: Vec<WildMatch>,
    /// As `NotAction` and `NotResource` are.
    is_negated: bool,
}

impl Patterns {
    fn read(key: &str, value: &Value, pattern: impl Fn(&str) -> Option<String>) -> Option<Self> {
        let any_of = items(value).iter().map(|item| Some(WildMatch::new(&pattern(item.as_str()?)?)));
        Some(Self { any_of: any_of.collect::<Option<_>>()?, is_negated: key.starts_with("Not") })
    }

    fn cover(&self, text: &str) -> bool {
        self.any_of.iter().any(|pattern| pattern.matches(text)) != self.is_negated
    }
}

impl Denial {
    /// Every statement that is not plainly an `Allow`.
    pub fn all_in(policy: &str) -> Vec<Self> {
        let policy: Value = serde_json::from_str(policy).unwrap_or_default();
        let statements = items(&policy["Statement"]).iter().filter_map(Value::as_object);
        statements
            .filter(|statement| statement.get("Effect").is_none_or(|effect| effect != "Allow"))
            .map(Self::read)
            .collect()
    }

    /// `action` has its service, as in `sqs:SendMessage`.
    pub fn applies(&self, action: &str, queue: &str, is_secure: bool) -> bool {
        !(if is_secure { self.spares_secure } else { self.spares_insecure })
            && self.queues.as_ref().is_none_or(|queues| queues.cover(queue))
            && self.actions.as_ref().is_none_or(|actions| actions.cover(&action.to_lowercase()))
    }

    fn read(statement: &Map<String, Value>) -> Self {
        let mut denial = Self::default();
        for (key, value) in statement {
            let is_known = match key.as_str() {
                "Sid" => true,
                "Effect" => value == "Deny",
                "Principal" => is_everyone(value),
                "Action" | "NotAction" if denial.actions.is_none() => {
                    denial.actions = Patterns::read(key, value, |action| {
                        (action == "*" || action.contains(':')).then(|| action.to_lowercase())
                    });
                    denial.actions.is_some()
                }
                "Resource" | "NotResource" if denial.queues.is_none() => {
                    denial.queues = Patterns::read(key, value, name_in_arn);
                    denial.queues.is_some()
                }
                "Condition" => value.as_object().map(|operators| denial.read_conditions(operators)).is_some(),
                _ => false,
            };
            if !is_known {
                denial.unknown_part.get_or_insert_with(|| format!("this {}", quoted(key)));
            }
        }
        if !statement.contains_key("Effect") {
            denial.unknown_part.get_or_insert_with(|| "no Effect".into());
        }
        denial
    }

    /// All conditions must hold, and each does if any of its values does.
    fn read_conditions(&mut self, operators: &Map<String, Value>) {
        for (operator, keys) in operators {
            let Some(keys) =
                keys.as_object().filter(|_| matches!(operator.as_str(), "Bool" | "BoolIfExists"))
            else {
                self.unknown_part.get_or_insert_with(|| format!("the operator {}", quoted(operator)));
                continue;
            };
            for (key, values) in keys {
                let values: Option<Vec<_>> = items(values).iter().map(boolean).collect();
                match (key.to_lowercase().as_str(), values) {
                    ("aws:securetransport", Some(values)) => {
                        self.spares_secure |= !values.contains(&true);
                        self.spares_insecure |= !values.contains(&false);
                    }
                    // No request comes from or through one of AWS's services.
                    ("aws:principalisawsservice" | "aws:viaawsservice", Some(values)) => {
                        self.spares_secure |= !values.contains(&false);
                        self.spares_insecure |= !values.contains(&false);
                    }
                    _ => {
                        _ = self
                            .unknown_part
                            .get_or_insert_with(|| format!("this condition on {}", quoted(key)))
                    }
                }
            }
        }
    }
}

/// A list of one may be written without its brackets.
fn items(value: &Value) -> &[Value] {
    value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice)
}

fn boolean(value: &Value) -> Option<bool> {
    value.as_bool().or_else(|| value.as_str()?.to_lowercase().parse().ok())
}

fn is_everyone(principal: &Value) -> bool {
    items(principal.get("AWS").unwrap_or(principal)).iter().any(|item| item == "*")
}

fn name_in_arn(resource: &str) -> Option<String> {
    match resource.splitn(6, ':').collect::<Vec<_>>()[..] {
        // A policy variable.
        _ if resource.contains("${") => None,
        ["arn", _, "sqs" | "sns" | "*", _, _, name] if !name.is_empty() => Some(name.into()),
        ["*"] | ["arn", _, "sqs" | "sns" | "*", .., "*"] => Some("*".into()),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    /// A statement that denies everything, with `changes`; a null takes a part out.
    fn denial(changes: Value) -> Denial {
        let mut statement = json!({ "Effect": "Deny", "Principal": "*", "Action": "sqs:*" });
        let parts = statement.as_object_mut().unwrap();
        parts.extend(changes.as_object().unwrap().clone());
        parts.retain(|_, value| !value.is_null());
        Denial::all_in(&json!({ "Statement": statement }).to_string()).remove(0)
    }

    #[test]
    fn each_known_part_narrows_a_denial() {
        let condition = |key: &str, value: Value| json!({ "Condition": { "Bool": { key: value } } });
        // Whether it denies a send to `jobs` without TLS, and with.
        for (changes, expected) in [
            (json!({ "Principal": { "AWS": ["*"] }, "Action": ["s3:*", "SQS:send*"] }), [true, true]),
            (json!({ "Action": "sqs:ReceiveMessage" }), [false, false]),
            (json!({ "Action": null, "NotAction": "sqs:ReceiveMessage" }), [true, true]),
            (json!({ "Action": null, "NotAction": "sqs:SendMessag?" }), [false, false]),
            (json!({ "Resource": "arn:aws:sqs:eu-west-1:123456789012:jo*" }), [true, true]),
            (json!({ "Resource": "arn:aws:sqs:*" }), [true, true]),
            (json!({ "Resource": "arn:aws:sqs:*:*:Jobs" }), [false, false]),
            (json!({ "NotResource": "*" }), [false, false]),
            (condition("aws:SecureTransport", json!("false")), [true, false]),
            (condition("AWS:securetransport", json!([true])), [false, true]),
            (condition("aws:PrincipalIsAWSService", json!("false")), [true, true]),
            (condition("aws:ViaAWSService", json!("true")), [false, false]),
        ] {
            let denial = denial(changes.clone());
            let denied = [false, true].map(|is_secure| denial.applies("sqs:SendMessage", "jobs", is_secure));
            assert_eq!((denied, denial.unknown_part), (expected, None), "{changes}");
        }
    }

    #[test]
    fn an_unknown_part_is_named_and_counts_as_met() {
        for (changes, part) in [
            (json!({ "Principal": { "AWS": "123456789012" } }), "Principal"),
            (json!({ "Principal": null, "NotPrincipal": { "AWS": "*" } }), "NotPrincipal"),
            (json!({ "Effect": "deny" }), "Effect"),
            (json!({ "Action": "SendMessage" }), "Action"),
            (json!({ "Resource": "arn:aws:sqs:*:*:${aws:username}" }), "Resource"),
            (json!({ "Condition": { "NotIpAddress": { "aws:SourceIp": "10.0.0.0/8" } } }), "NotIpAddress"),
            (json!({ "Condition": { "Bool": { "aws:MultiFactorAuthPresent": false } } }), "MultiFactor"),
        ] {
            let denial = denial(changes);
            assert!(
                denial.applies("sqs:SendMessage", "jobs", true)
                    && denial.unknown_part.unwrap().contains(part),
                "{part}"
            );
        }
    }
}
