//! A queue's Policy, with AddPermission and RemovePermission. It grants nothing; the service enforces what it denies.

use ackq_core::Settings;
use ackq_service::{Action, Project};
use serde::{Deserialize, Serialize};
use serde_json::value::{RawValue, to_raw_value};
use serde_json::{Map, Value, json};

use super::call::Call;
use super::charset::is_label;
use super::fault::{Fault, OVER_LIMIT, Result, required};
use super::queue_attributes::{given, keep};
use crate::input::{Few, Pair};
use ackq_core::arn::is_account;

pub const POLICY: &str = ackq_core::SQS_POLICY;

/// White space does not count towards this.
const BYTES_MAX: usize = 8192;
/// With white space.
const TEXT_BYTES_MAX: usize = 4 * BYTES_MAX;
const STATEMENTS_MAX: usize = 20;
const PRINCIPALS_MAX: usize = 50;
const CONDITIONS_MAX: usize = 10;
const ACTIONS_MAX: usize = 7;

/// Statements stay as text, so that changing one leaves the others as they were written.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "PascalCase", deny_unknown_fields)]
struct Document {
    #[serde(skip_serializing_if = "Option::is_none")]
    version: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    id: Option<String>,
    #[serde(default, deserialize_with = "one_or_many")]
    statement: Vec<Box<RawValue>>,
}

fn one_or_many<'de, D: serde::Deserializer<'de>>(deserializer: D) -> Result<Vec<Box<RawValue>>, D::Error> {
    let raw = Box::<RawValue>::deserialize(deserializer)?;
    Ok(serde_json::from_str(raw.get()).unwrap_or_else(|_| vec![raw]))
}

impl Document {
    fn of(settings: &Settings) -> Option<Self> {
        serde_json::from_str(settings.sqs.get(POLICY)?).ok()
    }

    fn position(&self, label: &str) -> Option<usize> {
        let has_label = |raw: &RawValue| {
            serde_json::from_str::<Value>(raw.get()).is_ok_and(|value| value["Sid"] == label)
        };
        self.statement.iter().position(|raw| has_label(raw))
    }

    fn keep_in(&self, settings: &mut Settings) -> Result<()> {
        let text = match self.statement.is_empty() {
            true => String::new(),
            false => checked(&serde_json::to_string(self).map_err(invalid)?)?,
        };
        keep(settings, POLICY, &text);
        Ok(())
    }
}

fn invalid(_: serde_json::Error) -> Fault {
    Fault::invalid_attribute(POLICY)
}

fn check_count(what: &str, count: usize, max: usize) -> Result<()> {
    if count <= max {
        return Ok(());
    }
    Err(OVER_LIMIT.with(format!("{count} {what} were found, maximum allowed is {max}.")))
}

/// The policy as it is kept.
pub fn checked(text: &str) -> Result<String> {
    let too_large = || OVER_LIMIT.with("Submitted policy is over max allowed size.");
    if text.len() > TEXT_BYTES_MAX {
        return Err(too_large());
    }
    let whole: Map<String, Value> = serde_json::from_str(text).map_err(invalid)?;
    if Value::Object(whole).to_string().len() > BYTES_MAX {
        return Err(too_large());
    }
    let document: Document = serde_json::from_str(text).map_err(invalid)?;
    check_count("Statements", document.statement.len(), STATEMENTS_MAX)?;
    for raw in &document.statement {
        let statement: Map<String, Value> = serde_json::from_str(raw.get()).map_err(invalid)?;
        let groups = |key| statement.get(key).and_then(Value::as_object).into_iter().flat_map(Map::values);
        let principals = groups("Principal").map(|group| group.as_array().map_or(1, Vec::len));
        check_count("Principals", principals.sum(), PRINCIPALS_MAX)?;
        let conditions = groups("Condition").map(|group| group.as_object().map_or(1, Map::len));
        check_count("Conditions", conditions.sum(), CONDITIONS_MAX)?;
    }
    Ok(text.into())
}

/// Refuses a policy among a request's attributes that denies something which the server could not enforce.
pub fn check_enforceable(project: &Project<'_>, attributes: &[Pair<String>]) -> Result<()> {
    match given(attributes, POLICY).and_then(|text| project.unenforceable_part(text)) {
        Some(reason) => Err(Fault::invalid_attribute(POLICY).because(&format!("{reason}."))),
        None => Ok(()),
    }
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Request {
    queue_url: Option<String>,
    label: Option<String>,
    #[serde(default, rename = "AWSAccountIds")]
    accounts: Few<String>,
    #[serde(default)]
    actions: Few<String>,
}

#[derive(Serialize)]
#[serde(rename_all = "PascalCase")]
struct Grant<'a> {
    sid: &'a str,
    effect: &'a str,
    principal: Value,
    action: Value,
    resource: &'a str,
}

pub async fn add_permission(call: &Call<'_>) -> Result<()> {
    let request: Request = call.input.read()?;
    let target = call.target(request.queue_url.as_deref()).await?;
    let label = required("Label", request.label.as_deref())?;
    if !is_label(label) {
        let reason = "Can only include alphanumeric characters, hyphens, or underscores. 1 to 80 in length";
        return Err(Fault::bad_value("Label", label, reason));
    }
    let (accounts, actions) = (request.accounts.all("AWSAccountIds")?, request.actions.all("Actions")?);
    required("AWSAccountIds", accounts.first().map(String::as_str))?;
    required("Actions", actions.first().map(String::as_str))?;
    check_count("Actions", actions.len(), ACTIONS_MAX)?;
    if let Some(account) = accounts.iter().find(|account| !is_account(account)) {
        return Err(Fault::bad_value("PrincipalId", format_args!("[{account}]"), "Unable to verify."));
    }
    actions.iter().try_for_each(|action| check_grantable(action))?;

    let arns = call.arns(&target.project);
    let arn = arns.of(&target.queue.name);
    let principals = accounts.iter().map(|account| format!("arn:{}:iam::{account}:root", arn.partition));
    let grant = Grant {
        sid: label,
        effect: "Allow",
        principal: json!({ "AWS": string_or_list(principals.collect()) }),
        action: string_or_list(actions.iter().map(|action| format!("SQS:{action}")).collect()),
        resource: &arn.to_string(),
    };
    let add = |settings: &mut Settings| {
        let mut document = Document::of(settings).unwrap_or_else(|| Document {
            version: Some("2008-10-17".into()),
            id: Some(format!("{arn}/SQSDefaultPolicy")),
            statement: Vec::new(),
        });
        if document.position(label).is_some() {
            return Err(Fault::bad_value("Label", label, "Already exists."));
        }
        document.statement.push(to_raw_value(&grant).map_err(invalid)?);
        document.keep_in(settings)
    };
    target.update(add).await.map(drop)
}

/// A batch action has no permission of its own: it comes with that of the single one.
fn check_grantable(name: &str) -> Result<()> {
    use Action::*;
    let reason = match Action::try_from(name).ok() {
        None if name == "*" => return Ok(()),
        None | Some(SendMessageBatch | DeleteMessageBatch | ChangeMessageVisibilityBatch) => {
            "Please refer to the appropriate WSDL for a list of valid actions."
        }
        Some(
            AddPermission | RemovePermission | CreateQueue | DeleteQueue | ListQueues | SetQueueAttributes,
        ) => "Only the queue owner is allowed to invoke this action.",
        Some(_) => return Ok(()),
    };
    Err(Fault::bad_value("ActionName", format_args!("SQS:{name}"), reason))
}

pub async fn remove_permission(call: &Call<'_>) -> Result<()> {
    let request: Request = call.input.read()?;
    let target = call.target(request.queue_url.as_deref()).await?;
    let label = required("Label", request.label.as_deref())?;
    let remove = |settings: &mut Settings| {
        let found = Document::of(settings).and_then(|document| Some((document.position(label)?, document)));
        let (index, mut document) =
            found.ok_or_else(|| Fault::bad_value("Label", label, "can't find label."))?;
        document.statement.remove(index);
        document.keep_in(settings)
    };
    target.update(remove).await.map(drop)
}

pub fn string_or_list(items: Vec<String>) -> Value {
    if let [only] = &items[..] { json!(only) } else { json!(items) }
}
