//! Turns a request's signature into a caller.

use std::collections::HashMap;
use std::sync::Arc;

use http::request::Parts;
use parking_lot::RwLock;

use super::fault::{Result, UNKNOWN_ACCESS_KEY};
use super::sigv4::{Signature, SigningKey};
use crate::{Caller, Service};

/// One is needed for each access key, region and day. A full cache starts afresh.
const KEYS_CACHED_MAX: usize = 4096;

/// Deriving a signing key costs more than the rest of a check, so those that have signed a request are kept.
#[derive(Default)]
pub struct Authenticator {
    /// By credential, each with the secret that it came from.
    keys: RwLock<HashMap<String, (Arc<str>, SigningKey)>>,
}

impl Authenticator {
    pub fn caller(&self, service: &Service, head: &Parts, body: &[u8]) -> Result<Caller> {
        if let Some(anyone) = service.anonymous() {
            return Ok(anyone);
        }
        let signature = Signature::read(head)?;
        signature.check_claims(head, jiff::Timestamp::now())?;
        let access = service.access_key(signature.access_key()).ok_or_else(|| {
            UNKNOWN_ACCESS_KEY.with("The security token included in the request is invalid.")
        })?;
        let cached = self.keys.read().get(signature.credential()).cloned();
        if let Some((_, key)) = cached.filter(|(secret, _)| *secret == access.secret) {
            return signature.verify(head, body, &key).map(|()| access.caller);
        }
        let key = SigningKey::derive(&access.secret, signature.scope());
        signature.verify(head, body, &key)?;
        let mut keys = self.keys.write();
        if keys.len() >= KEYS_CACHED_MAX {
            keys.clear();
        }
        keys.insert(signature.credential().into(), (access.secret, key));
        Ok(access.caller)
    }
}
