//! One item of a key's list.

use std::cmp::Ordering;
use std::net::IpAddr;
use std::ops::{Bound, RangeBounds};

use ipnet::IpNet;
use serde_json::Value;

pub(super) const OPERATORS: [&str; 8] =
    ["anything-but", "cidr", "equals-ignore-case", "exists", "numeric", "prefix", "suffix", "wildcard"];
const WILDCARDS_MAX: usize = 3;

#[derive(Debug, Clone)]
pub(super) enum Condition {
    /// Anything but a list or an object.
    Equals(Value),
    Prefix(String),
    Suffix(String),
    /// In lower case.
    EqualsIgnoringCase(String),
    /// The texts between its stars.
    Wildcard(Vec<String>),
    /// An `anything-but` list, which may be long, so it is sorted by [`order`].
    OneOf(Vec<Value>),
    AnythingBut(Box<Condition>),
    Numeric(Bound<f64>, Bound<f64>),
    Exists(bool),
    Cidr(IpNet),
}

type Read<T> = Result<T, String>;

impl Condition {
    pub fn read(item: &Value) -> Read<Self> {
        let not_a_value = "Match value must be String, number, true, false, or null";
        let expression = match item {
            Value::Object(expression) => expression,
            Value::Array(_) => return Err(not_a_value.into()),
            value => return Ok(Self::Equals(value.clone())),
        };
        let (operator, operand) = expression.iter().next().ok_or("Match expression name not found")?;
        if expression.len() > 1 {
            return Err("Only one key allowed in match expression".into());
        }
        let text = |name: &str| operand.as_str().ok_or(format!("{name} match pattern must be a string"));
        Ok(match operator.as_str() {
            "prefix" => Self::Prefix(text(operator)?.into()),
            "suffix" => Self::Suffix(text(operator)?.into()),
            "equals-ignore-case" => Self::EqualsIgnoringCase(text(operator)?.to_lowercase()),
            "wildcard" => wildcard(text(operator)?)?,
            "cidr" => Self::Cidr(network(text("prefix")?)?),
            "exists" => {
                Self::Exists(operand.as_bool().ok_or("exists match pattern must be either true or false.")?)
            }
            "numeric" => numeric(operand.as_array().ok_or("Value of numeric must be an array.")?)?,
            "anything-but" => Self::AnythingBut(excluded(operand)?.into()),
            _ => return Err(format!("Unrecognized match type {operator}")),
        })
    }

    /// `value` is no list and no object.
    pub fn holds_for(&self, value: &Value) -> bool {
        match (self, value) {
            (Self::Equals(wanted), _) => is_same(wanted, value),
            (Self::OneOf(values), _) => {
                let from_it = values[values.partition_point(|one| order(one, value).is_lt())..].iter();
                from_it.take_while(|one| order(one, value).is_eq()).any(|one| is_same(one, value))
            }
            (Self::Prefix(start), Value::String(text)) => text.starts_with(start),
            (Self::Suffix(end), Value::String(text)) => text.ends_with(end),
            (Self::EqualsIgnoringCase(wanted), Value::String(text)) => text.to_lowercase() == *wanted,
            (Self::Wildcard(parts), Value::String(text)) => fits(parts, text).is_some(),
            (Self::AnythingBut(excluded), _) => !excluded.holds_for(value),
            (Self::Numeric(bottom, top), Value::Number(number)) => {
                number.as_f64().is_some_and(|number| (*bottom, *top).contains(&number))
            }
            (Self::Exists(wanted), _) => *wanted && is_filled(value),
            (Self::Cidr(network), Value::String(text)) => {
                text.parse::<IpAddr>().is_ok_and(|address| network.contains(&address))
            }
            _ => false,
        }
    }

    pub fn has_wildcard(&self) -> bool {
        match self {
            Self::AnythingBut(excluded) => excluded.has_wildcard(),
            _ => matches!(self, Self::Wildcard(_)),
        }
    }

    /// What it counts toward a policy's wildcard complexity.
    pub fn wildcard_points(&self) -> usize {
        match self {
            Self::Wildcard(parts) if parts.len() > 2 => 3 * (parts.len() - 1),
            Self::Wildcard(_) => 1,
            Self::AnythingBut(excluded) => excluded.wildcard_points().max(1),
            _ => 0,
        }
    }
}

fn is_same(wanted: &Value, value: &Value) -> bool {
    // Whole numbers may be IDs, too large for a float to tell apart.
    if wanted.is_f64() || value.is_f64() { wanted.as_f64() == value.as_f64() } else { wanted == value }
}

/// Values that are the same are equal in it.
fn order(left: &Value, right: &Value) -> Ordering {
    let [left, right] = [left, right].map(|value| (value.as_str(), value.as_f64()));
    left.partial_cmp(&right).unwrap_or(Ordering::Equal)
}

pub(super) fn is_filled(value: &Value) -> bool {
    !value.is_null() && value.as_str() != Some("")
}

/// A backslash makes a star, or another backslash, stand for itself.
fn wildcard(pattern: &str) -> Read<Condition> {
    let (mut parts, mut part, mut letters) = (Vec::new(), String::new(), pattern.chars());
    while let Some(letter) = letters.next() {
        match letter {
            '*' if part.is_empty() && !parts.is_empty() => {
                return Err("Consecutive wildcard characters are not allowed".into());
            }
            '*' => parts.push(std::mem::take(&mut part)),
            '\\' => part.push(
                letters.next().filter(|next| matches!(next, '*' | '\\')).ok_or("Invalid escape character")?,
            ),
            _ => part.push(letter),
        }
    }
    if parts.len() > WILDCARDS_MAX {
        return Err(format!("A pattern can not have more than {WILDCARDS_MAX} wildcards"));
    }
    parts.push(part);
    Ok(Condition::Wildcard(parts))
}

/// The earliest place of each part leaves the most room for the others, so nothing is tried twice.
fn fits(parts: &[String], text: &str) -> Option<()> {
    let [first, middle @ .., last] = parts else { return (parts[0] == text).then_some(()) };
    let inner = text.strip_prefix(first)?.strip_suffix(last)?;
    middle.iter().try_fold(inner, |rest, part| Some(rest.split_once(part)?.1)).map(drop)
}

fn network(text: &str) -> Read<IpNet> {
    let [address, bits] = text.split('/').collect::<Vec<_>>()[..] else {
        return Err("Malformed CIDR, one '/' required".into());
    };
    let bits: i64 = bits.parse().map_err(|_| "Malformed CIDR, mask bits must be an integer")?;
    let address: IpAddr = address.parse().map_err(|_| format!("Nonstandard IP address: {address}"))?;
    let network = u8::try_from(bits).ok().and_then(|bits| IpNet::new(address, bits).ok());
    network.ok_or(format!("Malformed CIDR, {bits} mask bits do not fit the address"))
}

fn excluded(operand: &Value) -> Read<Condition> {
    let mut values = match operand {
        Value::Array(items) if items.is_empty() => return Err("Empty arrays are not allowed".into()),
        Value::Array(items) => items.clone(),
        Value::Object(expression) => {
            let is_allowed = |name: &&String| matches!(name.as_str(), "prefix" | "suffix" | "wildcard");
            return match expression.keys().find(|name| !is_allowed(name)) {
                Some(name) => Err(format!("Unsupported anything-but pattern: {name}")),
                None => Condition::read(operand),
            };
        }
        _ => vec![operand.clone()],
    };
    if !values.iter().all(|value| value.is_string() || value.is_number()) {
        return Err("Value of anything-but must be an array or single string/number value.".into());
    }
    values.sort_by(order);
    values.dedup();
    Ok(Condition::OneOf(values))
}

fn numeric(terms: &[Value]) -> Read<Condition> {
    let bound = |operator: &str, place: usize| {
        let name = if operator == "=" { "equals" } else { operator };
        let number =
            terms.get(place).and_then(Value::as_f64).ok_or(format!("Value of {name} must be numeric"))?;
        Ok::<_, String>((
            number,
            if operator.ends_with('=') { Bound::Included(number) } else { Bound::Excluded(number) },
        ))
    };
    let operator_at = |place: usize, complaint: &str| match terms.get(place) {
        Some(Value::String(operator)) => Ok(operator.as_str()),
        Some(other) => Err(format!("{complaint}: {other}")),
        None => Err(format!("{complaint}: ]")),
    };
    let first = operator_at(0, "Invalid member in numeric match")?;
    if !matches!(first, "=" | "<" | "<=" | ">" | ">=") {
        return Err(format!("Unrecognized numeric range operator: {first}"));
    }
    let (least, limit) = bound(first, 1)?;
    match (first, terms.len()) {
        ("=", 2) => return Ok(Condition::Numeric(limit, limit)),
        ("<" | "<=", 2) => return Ok(Condition::Numeric(Bound::Unbounded, limit)),
        (_, 2) => return Ok(Condition::Numeric(limit, Bound::Unbounded)),
        ("=" | "<" | "<=", _) => return Err("Too many elements in numeric expression".into()),
        _ => {}
    }
    let second = operator_at(2, "Bad value in numeric range")?;
    if !matches!(second, "<" | "<=") {
        return Err(format!("Bad numeric range operator: {second}"));
    }
    let (most, top) = bound(second, 3)?;
    if terms.len() > 4 {
        return Err("Too many terms in numeric range expression".into());
    }
    if least >= most {
        return Err("Bottom must be less than top".into());
    }
    Ok(Condition::Numeric(limit, top))
}
