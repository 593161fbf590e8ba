//! Encrypts values on their way to the database, and decrypts those that come back.

use std::borrow::Cow;
use std::sync::Arc;

use ackq_core::{Error, ErrorCode, KeyId, Keyring, Result, Undecryptable, missing_key};
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::page::{from_json, to_json, unreadable};

/// Starts each encrypted value. Plain ones are UTF-8, which never has it.
const MARK: u8 = 0xFF;
/// What encryption adds to a value.
pub const OVERHEAD_BYTES: usize = 1 + Keyring::HEADER_BYTES;

/// With no keys it leaves values as they are.
///
/// A value is bound to the name of its column, and not to its row, since SQL copies it from one row to another.
#[derive(Clone)]
pub struct Cipher(Option<Arc<Keyring>>);

impl Cipher {
    pub fn new(keyring: Option<Arc<Keyring>>) -> Self {
        Self(keyring)
    }

    pub fn has_key(&self) -> bool {
        self.0.is_some()
    }

    /// The first is of the key that encrypts.
    pub fn key_ids(&self) -> Vec<String> {
        self.0.iter().flat_map(|keyring| keyring.ids()).map(|id| id.to_string()).collect()
    }

    /// Why a database that needs these keys cannot be used, if one of them is missing.
    pub fn lacks(&self, needed: &[String]) -> Option<String> {
        let own = self.key_ids();
        let id = u32::from_str_radix(needed.iter().find(|id| !own.contains(id))?, 16).unwrap_or_default();
        Some(self.explain_missing(KeyId(id.to_be_bytes())))
    }

    fn explain_missing(&self, id: KeyId) -> String {
        missing_key("the database", id, self.0.as_deref())
    }

    pub fn encrypt<'a>(&self, column: &str, plain: impl Into<Cow<'a, [u8]>>) -> Cow<'a, [u8]> {
        let Some(keyring) = &self.0 else { return plain.into() };
        let mut stored = [&[MARK; OVERHEAD_BYTES], &*plain.into()].concat();
        keyring.encrypt_in_place(&mut stored[1..], column.as_bytes());
        stored.into()
    }

    pub fn encrypt_json(&self, column: &str, value: &impl Serialize) -> Vec<u8> {
        self.encrypt(column, to_json(value)).into_owned()
    }

    pub fn decrypt<'a>(&self, column: &str, stored: &'a [u8]) -> Result<Cow<'a, [u8]>> {
        let Some(encrypted) = stored.strip_prefix(&[MARK]) else { return Ok(stored.into()) };
        let plain = match &self.0 {
            Some(keyring) => keyring.decrypt(encrypted, column.as_bytes()),
            None => Err(Keyring::key_of(encrypted).map_or(Undecryptable::Forged, Undecryptable::NeedsKey)),
        };
        plain.map(Cow::Owned).map_err(|why| match why {
            // Another node has just brought that key, and this one is about to stop.
            Undecryptable::NeedsKey(id) => Error::new(ErrorCode::Unavailable, self.explain_missing(id)),
            Undecryptable::Forged => unreadable(why),
        })
    }

    pub fn decrypt_json<T: DeserializeOwned>(&self, column: &str, stored: &[u8]) -> Result<T> {
        from_json(&self.decrypt(column, stored)?)
    }

    pub fn decrypt_text(&self, column: &str, stored: &[u8]) -> Result<String> {
        String::from_utf8(self.decrypt(column, stored)?.into_owned()).map_err(unreadable)
    }
}
