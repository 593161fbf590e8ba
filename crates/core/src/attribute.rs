use std::collections::BTreeMap;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde::{Deserialize, Serialize};
use utoipa::openapi::{RefOr, Schema};
use utoipa::{PartialSchema, ToSchema};

use crate::error::quoted;
use crate::limits::ATTRIBUTE_NAME_CHARS_MAX;
use crate::{Error, Result};

/// In name order, which is the order of SQS's digest.
pub type Attributes = BTreeMap<String, Attribute>;

/// In JSON a string, or `{"type","value"}` with a binary value in base 64.
#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(try_from = "AttributeJson", into = "AttributeJson")]
pub struct Attribute {
    /// `String`, `Number` or `Binary`, with an optional `.label`.
    pub data_type: String,
    /// UTF-8 unless the type is binary.
    pub value: Vec<u8>,
}

impl Attribute {
    pub fn string(value: impl Into<String>) -> Self {
        Self { data_type: "String".into(), value: value.into().into_bytes() }
    }

    /// The type without its label.
    pub fn base_type(&self) -> &str {
        self.data_type.split_once('.').map_or(&self.data_type, |(base, _)| base)
    }

    /// The value, unless it is binary.
    pub fn text(&self) -> Option<&str> {
        if self.base_type() == "Binary" { None } else { str::from_utf8(&self.value).ok() }
    }

    fn check(&self) -> Result<()> {
        let known = matches!(self.base_type(), "String" | "Number" | "Binary");
        if !known || self.data_type.chars().count() > ATTRIBUTE_NAME_CHARS_MAX {
            return Err(Error::invalid(format!(
                "the type must be String, Number or Binary, with a \".label\" if you like, in at most \
                 {ATTRIBUTE_NAME_CHARS_MAX} characters, not {}",
                quoted(&self.data_type)
            )));
        }
        match (self.base_type(), self.text()) {
            ("String" | "Number", None) => Err(Error::invalid("the value is not UTF-8 text")),
            ("Number", Some(text)) if !is_decimal(text) => {
                Err(Error::invalid(format!("{} is not a number", quoted(text))))
            }
            _ => Ok(()),
        }
    }
}

/// Rust's float syntax, less its words for infinity and not-a-number.
pub fn is_decimal(text: &str) -> bool {
    text.parse::<f64>().is_ok() && text.bytes().any(|byte| byte.is_ascii_digit())
}

pub(crate) fn check_attributes(attributes: &Attributes, most: usize) -> Result<()> {
    if attributes.len() > most {
        let count = attributes.len();
        return Err(Error::invalid(format!("a message has at most {most} attributes, not {count}")));
    }
    for (name, attribute) in attributes {
        let plain = name.chars().all(|letter| letter.is_alphanumeric() || matches!(letter, '_' | '-' | '.'));
        if !plain || !(1..=ATTRIBUTE_NAME_CHARS_MAX).contains(&name.chars().count()) {
            return Err(Error::invalid(format!(
                "{} is not an attribute name: use 1 to {ATTRIBUTE_NAME_CHARS_MAX} letters, digits, '_', '-' and '.'",
                quoted(name)
            )));
        }
        attribute.check().map_err(|error| error.at(format_args!("attribute {}", quoted(name))))?;
    }
    Ok(())
}

#[derive(Serialize, Deserialize, ToSchema)]
#[serde(untagged, deny_unknown_fields)]
#[serde(
    expecting = r#"an attribute must be a string, or an object with just the strings "type" and "value""#
)]
enum AttributeJson {
    Text(String),
    Typed {
        /// `String`, `Number` or `Binary`, with an optional `.label`.
        r#type: String,
        /// Base 64 for a binary type.
        value: String,
    },
}

impl TryFrom<AttributeJson> for Attribute {
    type Error = Error;

    fn try_from(json: AttributeJson) -> Result<Self> {
        match json {
            AttributeJson::Text(value) => Ok(Self::string(value)),
            AttributeJson::Typed { r#type, value } => {
                let mut attribute = Self { data_type: r#type, value: value.into_bytes() };
                if attribute.base_type() == "Binary" {
                    attribute.value = STANDARD
                        .decode(&attribute.value)
                        .map_err(|_| Error::invalid("a binary attribute's value must be base 64"))?;
                }
                Ok(attribute)
            }
        }
    }
}

impl From<Attribute> for AttributeJson {
    fn from(attribute: Attribute) -> Self {
        let value = attribute.text().map_or_else(|| STANDARD.encode(&attribute.value), str::to_owned);
        if attribute.data_type == "String" {
            Self::Text(value)
        } else {
            Self::Typed { r#type: attribute.data_type, value }
        }
    }
}

impl PartialSchema for Attribute {
    fn schema() -> RefOr<Schema> {
        AttributeJson::schema()
    }
}

impl ToSchema for Attribute {}
