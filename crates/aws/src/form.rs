//! Reads the Query protocol's flat parameters into a tree, and that into the shape that the JSON protocol gives them.

use std::borrow::Cow;

use memchr::{memchr, memchr_iter, memchr2};
use serde_json::{Map, Value};

use super::dialect::Dialect;
use super::fault::{Fault, MALFORMED_INPUT, MALFORMED_QUERY, Result, echo};

/// The largest valid request, a batch of SNS with every attribute, has about 3,100.
const PARAMETERS_MAX: usize = 4000;
/// The deepest name, `…Entries.member.1.MessageAttributes.entry.1.Value.StringValue`, has eight parts.
const NAME_PARTS_MAX: usize = 8;
/// Bounds the search for a part among its siblings. A list has at most 1,000 items.
const SIBLINGS_MAX: usize = 1024;

/// The parameters of a URL's query and of a form body, as JSON would have them.
pub fn parse(dialect: &Dialect, query: &[u8], body: &[u8]) -> Result<Value> {
    Fields::parse(query, body)?.into_object(dialect)
}

/// A form's parameters, as they were sent.
pub fn pairs(form: &[u8]) -> impl Iterator<Item = &[u8]> {
    let mut start = 0;
    let ends = memchr_iter(b'&', form).chain([form.len()]);
    ends.map(move |end| &form[std::mem::replace(&mut start, end + 1)..end]).filter(|pair| !pair.is_empty())
}

/// The decoded names and values of a form, in order.
pub fn parameters(form: &[u8]) -> impl Iterator<Item = Result<(Cow<'_, str>, Cow<'_, str>)>> {
    pairs(form).map(|pair| {
        let (name, value) = memchr(b'=', pair).map_or((pair, &[][..]), |at| (&pair[..at], &pair[at + 1..]));
        Ok((decode(name)?, decode(value)?))
    })
}

/// Strict, because a guess at a broken escape would store another message than the one meant.
fn decode(encoded: &[u8]) -> Result<Cow<'_, str>> {
    let not_text = || MALFORMED_QUERY.with("Parameters must be encoded as UTF-8.");
    if memchr2(b'%', b'+', encoded).is_none() {
        return str::from_utf8(encoded).map(Cow::from).map_err(|_| not_text());
    }
    let (mut decoded, mut bytes) = (Vec::with_capacity(encoded.len()), encoded.iter());
    while let Some(&byte) = bytes.next() {
        let mut digit = || char::from(*bytes.next()?).to_digit(16);
        decoded.push(match byte {
            b'+' => b' ',
            b'%' => match (digit(), digit()) {
                (Some(high), Some(low)) => (high << 4 | low) as u8,
                _ => return Err(MALFORMED_QUERY.with("A '%' must be followed by two hexadecimal digits.")),
            },
            _ => byte,
        });
    }
    String::from_utf8(decoded).map(Cow::from).map_err(|_| not_text())
}

/// One part of a dotted name, with those that follow it.
#[derive(Default)]
pub struct Fields<'a> {
    text: Option<Cow<'a, str>>,
    children: Vec<(Cow<'a, str>, Fields<'a>)>,
}

impl<'a> Fields<'a> {
    /// The body wins where both have a parameter.
    pub fn parse(query: &'a [u8], body: &'a [u8]) -> Result<Self> {
        let mut root = Self::default();
        for (count, parameter) in parameters(query).chain(parameters(body)).enumerate() {
            if count == PARAMETERS_MAX {
                return Err(
                    MALFORMED_INPUT.with(format!("A request has at most {PARAMETERS_MAX} parameters."))
                );
            }
            let (name, value) = parameter?;
            let node = match name {
                Cow::Borrowed(name) => root.make(name.splitn(NAME_PARTS_MAX, ['.']).map(Cow::from)),
                Cow::Owned(name) => {
                    root.make(name.splitn(NAME_PARTS_MAX, '.').map(|part| part.to_owned().into()))
                }
            };
            node?.text = Some(value);
        }
        Ok(root)
    }

    fn make(&mut self, mut parts: impl Iterator<Item = Cow<'a, str>>) -> Result<&mut Self> {
        parts.try_fold(self, |node, part| {
            // Clients send the parameters of one item together, so it is nearly always the last.
            let place =
                node.children.iter().rposition(|(name, _)| *name == part).unwrap_or(node.children.len());
            if place == SIBLINGS_MAX {
                return Err(MALFORMED_INPUT
                    .with(format!("A list or a structure has at most {SIBLINGS_MAX} members.")));
            }
            if place == node.children.len() {
                node.children.push((part, Self::default()));
            }
            Ok(&mut node.children[place].1)
        })
    }

    pub fn part(&self, name: &str) -> Option<&Self> {
        self.children.iter().find(|(own, _)| own == name).map(|(_, node)| node)
    }

    pub fn text(&self, name: &str) -> Option<&str> {
        self.part(name)?.text.as_deref()
    }

    pub fn is_true(&self, name: &str) -> bool {
        self.text(name).is_some_and(|text| text.eq_ignore_ascii_case("true"))
    }

    /// Those named `LIST.ITEM.1` and so on, in order.
    pub fn items(&self, list: &str, item: &str) -> Result<Vec<&Self>> {
        let numbered =
            self.part(list).and_then(|list| list.part(item)).into_iter().flat_map(|items| &items.children);
        in_order(numbered.map(|(index, node)| (index, node)))
    }

    /// The values of `LIST.member.1` and so on, in order.
    pub fn texts(&self, list: &str) -> Result<Vec<&str>> {
        Ok(self.items(list, "member")?.into_iter().filter_map(|item| item.text.as_deref()).collect())
    }

    fn take(&mut self, name: &str) -> Option<Self> {
        self.children.extract_if(.., |(own, _)| own == name).next().map(|(_, node)| node)
    }

    fn into_object(self, dialect: &Dialect) -> Result<Value> {
        let mut object = Map::new();
        for (name, node) in self.children {
            let json_name = |table: &[(&str, &'static str)]| {
                table.iter().find(|(query, json)| name == *query || name == *json).map(|(_, json)| *json)
            };
            if let Some(list) = json_name(dialect.lists) {
                let items = node.into_items()?.into_iter().map(|item| item.into_value(dialect));
                object.insert(list.into(), items.collect::<Result<_>>()?);
            } else if let Some(map) = json_name(dialect.maps) {
                let entries = node.into_items()?.into_iter().map(|entry| entry.into_entry(dialect, &name));
                object.insert(map.into(), Value::Object(entries.collect::<Result<_>>()?));
            } else if dialect.integers.contains(&&*name) {
                let text = node.text.unwrap_or_default();
                let number: i64 =
                    text.parse().map_err(|_| Fault::bad_value(&name, &text, "Must be an integer."))?;
                object.insert(name.into(), number.into());
            } else {
                object.insert(name.into(), node.into_value(dialect)?);
            }
        }
        Ok(Value::Object(object))
    }

    fn into_value(self, dialect: &Dialect) -> Result<Value> {
        if self.children.is_empty() {
            Ok(self.text.unwrap_or_default().into())
        } else {
            self.into_object(dialect)
        }
    }

    /// The numbered items in order, after the one that has no number, as in `AttributeName=All`.
    fn into_items(self) -> Result<Vec<Self>> {
        let is_number = |(part, _): &(Cow<'_, str>, Self)| part.bytes().all(|byte| byte.is_ascii_digit());
        let (numbered, children): (Vec<_>, _) = self.children.into_iter().partition(is_number);
        let unnumbered = Self { text: self.text.filter(|text| !text.is_empty()), children };
        let first = Some(unnumbered).filter(|node| node.text.is_some() || !node.children.is_empty());
        Ok(first.into_iter().chain(in_order(numbered.into_iter())?).collect())
    }

    fn into_entry(mut self, dialect: &Dialect, map: &str) -> Result<(String, Value)> {
        let key_part = if map.starts_with("Tag") { "Key" } else { "Name" };
        let key = self.take(key_part).and_then(|node| node.text);
        let key = key.ok_or_else(|| Fault::missing(&format!("{map}.{key_part}")))?;
        let value = self.take("Value").unwrap_or_default();
        Ok((
            key.into(),
            if map.starts_with("Message") {
                value.into_object(dialect)?
            } else {
                value.into_value(dialect)?
            },
        ))
    }
}

/// Sorts a list's items by their indexes, which need not be consecutive.
fn in_order<T>(items: impl Iterator<Item = (impl AsRef<str>, T)>) -> Result<Vec<T>> {
    let bad_index =
        |index: &str| MALFORMED_INPUT.with(format!("'{}' is not a valid list index.", echo(index)));
    let numbered =
        items.map(|(index, item)| Ok((index.as_ref().parse().map_err(|_| bad_index(index.as_ref()))?, item)));
    let mut numbered: Vec<(u32, T)> = numbered.collect::<Result<_>>()?;
    numbered.sort_by_key(|(index, _)| *index);
    match numbered.windows(2).find(|pair| pair[0].0 == pair[1].0) {
        Some(twins) => Err(bad_index(&twins[0].0.to_string())),
        None => Ok(numbered.into_iter().map(|(_, item)| item).collect()),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::mutation::mutants;
    use crate::sqs::SQS;

    const BATCH: &str = "Action=SendMessageBatch\
        &SendMessageBatchRequestEntry.10.Id=b&SendMessageBatchRequestEntry.10.MessageBody=x+%C3%A9%2B\
        &SendMessageBatchRequestEntry.9.Id=a&SendMessageBatchRequestEntry.9.DelaySeconds=5\
        &SendMessageBatchRequestEntry.9.MessageAttribute.1.Name=n\
        &SendMessageBatchRequestEntry.9.MessageAttribute.1.Value.DataType=String\
        &Tag.1.Key=k&Tag.1.Value=&AttributeName.1=All";

    #[test]
    fn flat_names_become_lists_and_maps_in_numeric_order() {
        let expected = json!({
            "Action": "SendMessageBatch",
            "Entries": [
                {"Id": "a", "DelaySeconds": 5, "MessageAttributes": {"n": {"DataType": "String"}}},
                {"Id": "b", "MessageBody": "x é+"},
            ],
            "Tags": {"k": ""},
            "AttributeNames": ["All"],
        });
        assert_eq!(parse(&SQS, b"", BATCH.as_bytes()), Ok(expected));
    }

    #[test]
    fn names_that_start_alike_are_kept_apart() {
        let read = parse(&SQS, b"", b"a.b.c=1&a.bc.c=2&a.b.d=3&a%2Eb.%C3%A9=4&a.b=&ab=5&a.b.c=6");
        assert_eq!(
            read,
            Ok(json!({"a": {"b": {"c": "6", "d": "3", "é": "4"}, "bc": {"c": "2"}}, "ab": "5"}))
        );
    }

    #[test]
    fn an_index_costs_nothing_and_may_be_left_out() {
        let read =
            parse(&SQS, b"TagKey.4000000000=z&TagKey=a&Attribute.Name=n&Attribute.Value=v&Entries=", b"");
        assert_eq!(read, Ok(json!({"TagKeys": ["a", "z"], "Attributes": {"n": "v"}, "Entries": []})));
    }

    #[test]
    fn broken_forms_are_refused() {
        let many = "a=b&".repeat(PARAMETERS_MAX + 1);
        for (form, code) in [
            ("a=100%", "MalformedQueryString"),
            ("a=%zz", "MalformedQueryString"),
            ("a=%ff", "MalformedQueryString"),
            ("TagKey.99999999999999999999=a", "MalformedInput"),
            ("TagKey.1=a&TagKey.01=b", "MalformedInput"),
            (&many, "MalformedInput"),
            ("Tag.1.Value=v", "MissingParameter"),
            ("DelaySeconds=soon", "InvalidParameterValue"),
        ] {
            assert_eq!(parse(&SQS, b"", form.as_bytes()).unwrap_err().kind.code, code, "{form}");
        }
    }

    #[test]
    fn no_mutation_panics() {
        let parsed = mutants(BATCH.as_bytes(), 5000).filter(|form| parse(&SQS, b"", form).is_ok()).count();
        assert!((500..4900).contains(&parsed), "{parsed} mutants parsed, so one outcome is hardly tried");
        assert!(parse(&SQS, b"", ".".repeat(100_000).as_bytes()).is_ok());
    }
}
