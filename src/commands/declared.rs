//! Declared settings as flags, as rows of a description, and in errors.

use ackq_client::Error;
use ackq_core::field_error::not_one_of;
use ackq_core::setting::{Kind, Setting};
use ackq_core::{
    BadFilter, ErrorCode, FieldError, QueueName, QueueSpec, Settings, SubscriptionOptions, SubscriptionSpec,
};
use bytesize::ByteSize;
use clap::error::ErrorKind;
use clap::{Arg, ArgMatches, Args, Command, FromArgMatches};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use crate::failure::usage;
use crate::output::human;
use crate::values;

/// The flags of the request's fields that are not declared settings.
const OTHER_FLAGS: &[(&str, &str)] = &[
    ("tags", "tag"),
    ("toQueue", "to-queue"),
    ("email", "email"),
    ("sms", "sms"),
    ("sns", "sns"),
    ("filter", "filter"),
    ("filterScope", "filter-scope"),
    ("groupId", "group"),
    ("dedupId", "dedup-id"),
    ("deliverAt", "at"),
    ("priority", "priority"),
    ("key", "key"),
    ("onConflict", "on-conflict"),
    ("maxWaitSeconds", "max-wait"),
    ("cron", "cron"),
    ("timezone", "timezone"),
    ("archiveRetentionSeconds", "archive"),
];

/// A request that changes declared settings.
pub trait Changes: DeserializeOwned {
    fn declared() -> &'static [Setting];
}

impl Changes for QueueSpec {
    fn declared() -> &'static [Setting] {
        Settings::declared()
    }
}

impl Changes for SubscriptionSpec {
    fn declared() -> &'static [Setting] {
        SubscriptionOptions::declared()
    }
}

/// A flag for each of the settings, read into a request that says nothing else.
pub struct Flags<T>(pub Box<T>);

impl<T: Changes> Args for Flags<T> {
    fn augment_args(command: Command) -> Command {
        command.args(T::declared().iter().filter_map(flag))
    }

    fn augment_args_for_update(command: Command) -> Command {
        Self::augment_args(command)
    }
}

impl<T: Changes> FromArgMatches for Flags<T> {
    fn from_arg_matches(matches: &ArgMatches) -> Result<Self, clap::Error> {
        let given = |setting: &Setting| {
            Some((setting.name.clone(), matches.get_one::<Value>(setting.flag?)?.clone()))
        };
        let request = serde_json::from_value(T::declared().iter().filter_map(given).collect());
        request.map(Self).map_err(|error| clap::Error::raw(ErrorKind::InvalidValue, error))
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), clap::Error> {
        Self::from_arg_matches(matches).map(|flags| *self = flags)
    }
}

fn flag(setting: &'static Setting) -> Option<Arg> {
    let name = setting.flag?;
    let arg = Arg::new(name).long(name).help(help(setting)).value_parser(|text: &str| parse(setting, text));
    Some(match setting.kind {
        Kind::Number => arg.value_name("N"),
        Kind::Duration => arg.value_name("DURATION"),
        Kind::DurationRange => arg.value_name("MIN..MAX"),
        Kind::Size => arg.value_name("SIZE"),
        Kind::Choice => arg.value_name("WORD"),
        Kind::Queue => arg.value_name("QUEUE"),
        Kind::Switch => {
            arg.value_name("BOOL").num_args(0..=1).require_equals(true).default_missing_value("true")
        }
    })
}

fn help(setting: &Setting) -> String {
    let only =
        if setting.types.len() == 1 { format!("{} only. ", setting.type_names()) } else { String::new() };
    let mut takes: Vec<_> = setting.choices.iter().map(|choice| choice.to_string()).collect();
    takes.extend(setting.min.map(|min| bounds(setting, min.into(), setting.max.map(u64::from))));
    takes.extend(unset_word(setting).map(String::from));
    let takes = if takes.is_empty() { String::new() } else { takes.join(", or ") + "; " };
    format!(
        "{only}{} [{takes}default: {}]",
        setting.help.trim_end_matches('.'),
        show(setting, &setting.default)
    )
}

/// Any word could be a queue's name.
fn unset_word(setting: &Setting) -> Option<&'static str> {
    setting.unset.filter(|_| setting.kind != Kind::Queue)
}

fn parse(setting: &Setting, text: &str) -> Result<Value, String> {
    let word = text.to_ascii_lowercase();
    if unset_word(setting).is_some_and(|unset| [unset, "forever", "none", "null"].contains(&word.as_str())) {
        return Ok(Value::Null);
    }
    let is_too_large = |number: u64| number > u32::MAX.into();
    let too_large = || {
        let (min, max) = (setting.min.unwrap_or(0), setting.max.unwrap_or(u32::MAX));
        Err(format!("it must be {}", bounds(setting, min.into(), Some(max.into()))))
    };
    let parsed = match setting.kind {
        Kind::Number if text.parse().is_ok_and(is_too_large) => too_large(),
        Kind::Size if text.parse().is_ok_and(|ByteSize(bytes)| is_too_large(bytes)) => too_large(),
        Kind::Number => text.parse::<u32>().map(Value::from).map_err(|_| "give a whole number".into()),
        Kind::Duration => values::seconds(text).map(Value::from),
        Kind::DurationRange => values::retry_delay(text).map(|range| json!(range)),
        Kind::Size => values::bytes(text).map(Value::from),
        Kind::Switch => word.parse::<bool>().map(Value::from).map_err(|_| "give true or false".into()),
        Kind::Choice if setting.choices.contains(&word.as_str()) => Ok(word.into()),
        Kind::Choice => Err(not_one_of(text, setting.choices)),
        Kind::Queue => text.parse::<QueueName>().map(|name| json!(name)).map_err(|error| error.message),
    };
    parsed.map_err(|why| why + &or_unset(setting))
}

fn or_unset(setting: &Setting) -> String {
    unset_word(setting).map(|word| format!("; or say {word}")).unwrap_or_default()
}

fn show(setting: &Setting, value: &Value) -> String {
    match value {
        Value::Null => setting.unset.unwrap_or_default().into(),
        Value::String(text) => text.clone(),
        Value::Object(_) => {
            format!("{}..{}", show(setting, &value["minSeconds"]), show(setting, &value["maxSeconds"]))
        }
        _ => value.as_u64().map_or_else(|| value.to_string(), |number| amount(setting, number)),
    }
}

fn amount(setting: &Setting, number: u64) -> String {
    match setting.kind {
        Kind::Duration | Kind::DurationRange => human::duration(number),
        Kind::Size => ByteSize(number).to_string(),
        _ => human::number(number),
    }
}

fn bounds(setting: &Setting, min: u64, max: Option<u64>) -> String {
    match max {
        Some(max) => format!("from {} to {}", amount(setting, min), amount(setting, max)),
        None => format!("at least {}", amount(setting, min)),
    }
}

/// The label and the value of each of `settings` that has a flag.
pub fn rows(
    settings: impl IntoIterator<Item = &'static Setting>,
    values: Value,
) -> impl Iterator<Item = (&'static str, Option<String>)> {
    let row = move |setting: &'static Setting| {
        (setting.label, setting.flag.map(|_| show(setting, &values[&setting.name])))
    };
    settings.into_iter().map(row)
}

/// An error in the words and units of the flag that caused it. Any other keeps its `message`.
pub fn in_flag_words(message: &str, field: Option<&FieldError>) -> String {
    let reword = |error: &FieldError| {
        if error.problem == BadFilter::Nested.to_string() {
            return Some(
                "--filter: a nested filter looks inside a JSON body, so it needs --filter-scope body".into(),
            );
        }
        let mut declared = Settings::declared().iter().chain(SubscriptionOptions::declared());
        let Some(setting) = declared.find(|setting| error.is_within(&setting.name)) else {
            let (_, flag) = OTHER_FLAGS.iter().find(|(field, _)| error.is_within(field))?;
            return Some(format!("--{flag}: {}", error.problem));
        };
        Some(match error.min {
            Some(min) => format!(
                "--{} must be {}{}",
                setting.flag?,
                bounds(setting, min, error.max),
                or_unset(setting)
            ),
            None => format!("--{}: {}", setting.flag?, error.problem),
        })
    };
    // The flags of a message are the same wherever in a request it stands.
    let of_message = |error: &FieldError| {
        let field = ["message.", "messages[0]."].iter().find_map(|start| error.field.strip_prefix(start));
        FieldError { field: field.unwrap_or(&error.field).into(), ..error.clone() }
    };
    field.map(of_message).as_ref().and_then(reword).unwrap_or_else(|| message.into())
}

/// For a request that the command checks by itself.
pub fn misused_flag(error: ackq_core::Error) -> anyhow::Error {
    usage(in_flag_words(&error.message, error.field.as_deref()))
}

/// For a request that the server refused.
pub fn blame_flags(mut error: Error) -> anyhow::Error {
    if let Error::Refused { code, message, field, .. } = &mut error {
        *message = in_flag_words(message, field.as_deref());
        match code {
            ErrorCode::InvalidRequest => return usage(message),
            ErrorCode::QueueExists => {
                *message += "\n`ackq get` shows a queue's settings, and `ackq update` changes them."
            }
            ErrorCode::SubscriptionExists => {
                *message += "\n`ackq subscriptions update` changes one that exists."
            }
            _ => {}
        }
    }
    error.into()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_default_reads_back_as_it_is_shown() {
        for setting in Settings::declared().iter().chain(SubscriptionOptions::declared()) {
            if setting.kind != Kind::Queue {
                assert_eq!(parse(setting, &show(setting, &setting.default)), Ok(setting.default.clone()));
            }
        }
    }
}
