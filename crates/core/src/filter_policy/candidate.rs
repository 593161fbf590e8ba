//! A message as filters see it. Only the parts that one looks at are parsed, so what the rest holds cannot matter.

use std::borrow::Cow;
use std::cell::OnceCell;
use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::Value;
use serde_json::value::RawValue;

use super::FilterScope;
use crate::{Attribute, NewMessage};

/// Each level that is looked into is scanned once more.
const DEPTH_MAX: usize = 64;

/// It is parsed at most once for all filters.
pub struct Candidate<'a> {
    message: &'a NewMessage,
    attributes: OnceCell<Node<'a>>,
    body: Node<'a>,
}

pub(super) struct Node<'a> {
    json: &'a str,
    depth: usize,
    shape: OnceCell<Shape<'a>>,
}

pub(super) enum Shape<'a> {
    Object(BTreeMap<Cow<'a, [u8]>, Node<'a>>),
    List(Vec<Node<'a>>),
    Single(Value),
    /// It is no JSON, or lies too deep.
    Unseen,
}

/// A JSON string. It may hold half of a surrogate pair, as when JavaScript cuts one inside an emoji.
#[derive(PartialEq, Eq, PartialOrd, Ord, Deserialize)]
struct Text<'a>(#[serde(borrow)] Cow<'a, [u8]>);

impl<'a> Candidate<'a> {
    pub fn new(message: &'a NewMessage) -> Self {
        Self { message, attributes: OnceCell::new(), body: Node::unread(message.body.trim_ascii_start(), 0) }
    }

    /// An object, or none if no filter of this scope can take the message.
    pub(super) fn fields(&self, scope: FilterScope) -> Option<&Node<'a>> {
        let attributes = &self.message.attributes;
        let field = |(name, attribute): (&'a String, _)| Some((name.as_bytes().into(), node_of(attribute)?));
        match scope {
            FilterScope::Attributes => (!attributes.is_empty()).then(|| {
                self.attributes
                    .get_or_init(|| Shape::Object(attributes.iter().filter_map(field).collect()).into())
            }),
            FilterScope::Body => matches!(self.body.shape(), Shape::Object(_)).then_some(&self.body),
        }
    }
}

fn node_of(attribute: &Attribute) -> Option<Node<'_>> {
    let text = attribute.text()?;
    if attribute.base_type() == "Number" {
        return Some(Shape::Single(number(text)?).into());
    }
    let list = Some(Node::unread(text.trim_ascii_start(), 0))
        .filter(|list| attribute.data_type == "String.Array" && matches!(list.shape(), Shape::List(_)));
    Some(list.unwrap_or_else(|| Shape::Single(text.into()).into()))
}

fn number(text: &str) -> Option<Value> {
    let float = || text.parse().map(|number: f64| number.clamp(f64::MIN, f64::MAX).into());
    text.parse::<i64>().map(Value::from).or(text.parse::<u64>().map(Value::from)).or_else(|_| float()).ok()
}

impl<'a> Node<'a> {
    fn unread(json: &'a str, depth: usize) -> Self {
        Self { json, depth, shape: OnceCell::new() }
    }

    pub fn shape(&self) -> &Shape<'a> {
        self.shape.get_or_init(|| self.read().unwrap_or(Shape::Unseen))
    }

    fn read(&self) -> Option<Shape<'a>> {
        let inner = |raw: &'a RawValue| Self::unread(raw.get(), self.depth + 1);
        Some(match self.json.bytes().next().filter(|_| self.depth <= DEPTH_MAX)? {
            b'{' => {
                let fields: BTreeMap<Text<'a>, _> = serde_json::from_str(self.json).ok()?;
                Shape::Object(fields.into_iter().map(|(Text(key), raw)| (key, inner(raw))).collect())
            }
            b'[' => {
                Shape::List(serde_json::from_str::<Vec<_>>(self.json).ok()?.into_iter().map(inner).collect())
            }
            b'"' => {
                let Text(bytes) = serde_json::from_str(self.json).ok()?;
                Shape::Single(String::from_utf8_lossy(&bytes).into())
            }
            b't' | b'f' | b'n' => Shape::Single(serde_json::from_str(self.json).ok()?),
            _ => Shape::Single(number(self.json)?),
        })
    }
}

impl<'a> From<Shape<'a>> for Node<'a> {
    fn from(shape: Shape<'a>) -> Self {
        Self { json: "", depth: 0, shape: shape.into() }
    }
}
