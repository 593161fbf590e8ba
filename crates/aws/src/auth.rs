//! Turns a request's signature into a caller.

use std::collections::HashMap;
use std::time::Duration;

use ackq_service::{AccessKey, Caller, Client, LIMIT_PAUSE, Project, Service, TURN_PATIENCE};
use http::request::Parts;
use parking_lot::RwLock;

use super::dialect::Dialect;
use super::fault::{Fault, OVER_LIMIT, Result, THROTTLED, UNKNOWN_ACCESS_KEY, WRONG_SIGNATURE, echo};
use super::sigv4::{Signature, SigningKey};
use super::xml::is_label;
use ackq_core::arn::is_account;

/// One is needed for each access key, region and day. A full cache starts afresh.
const KEYS_CACHED_MAX: usize = 4096;
/// A larger request does not wait for its turn, since it would keep memory from other addresses meanwhile.
const WAITING_BODY_BYTES_MAX: usize = 16 << 10;

/// Deriving a signing key costs more than the rest of a check, so those that have signed a request are kept.
#[derive(Default)]
pub struct Authenticator {
    /// By credential. An entry holds until its caller is revoked.
    keys: RwLock<HashMap<String, (Caller, SigningKey)>>,
}

impl Authenticator {
    pub async fn caller(
        &self,
        dialect: &Dialect,
        service: &Service,
        head: &Parts,
        body: &[u8],
        client: &Client,
    ) -> Result<Caller> {
        if let Some(anyone) = service.anonymous(client.address) {
            return Ok(anyone);
        }
        let signature = Signature::read(head)?;
        signature.check_claims(dialect.name, head, jiff::Timestamp::now())?;
        let cached = self.cached(&signature);
        let is_new = cached.is_none();
        let (caller, key) = match cached {
            Some(cached) => cached,
            None => {
                let found = Box::pin(service.access_key(signature.access_key())).await?;
                let AccessKey { secret, caller } = found.ok_or_else(Fault::unknown_access_key)?;
                (caller, SigningKey::derive(&secret, signature.scope()))
            }
        };
        let mut outcome = Ok(());
        let mut verify = || {
            outcome = signature.verify(head, body, key.clone());
            outcome.is_ok()
        };
        if caller.is_token() {
            verify();
        } else {
            let patience = if body.len() <= WAITING_BODY_BYTES_MAX { TURN_PATIENCE } else { Duration::ZERO };
            service.try_root(client, None, patience, verify).await?;
        }
        outcome?;
        if is_new {
            let mut keys = self.keys.write();
            if keys.len() >= KEYS_CACHED_MAX {
                keys.clear();
            }
            keys.insert(signature.credential().into(), (caller.clone(), key));
        }
        Ok(caller.at(client))
    }

    fn cached(&self, signature: &Signature<'_>) -> Option<(Caller, SigningKey)> {
        self.keys.read().get(signature.credential()).filter(|(caller, _)| !caller.is_revoked()).cloned()
    }
}

/// The project of a request that names no account. Whoever may use any project can choose one by giving its account as
/// the access key.
pub async fn own_project<'a>(service: &'a Service, caller: &'a Caller, head: &Parts) -> Result<Project<'a>> {
    let signature = (!caller.is_token()).then(|| Signature::read(head).ok()).flatten();
    let chosen = match signature.as_ref().map(Signature::access_key).filter(|key| is_account(key)) {
        Some(account) => match service.project_of_account(caller, account).await? {
            // Its project was deleted since its signing key was cached. `default` must not take its place.
            None if caller.identity().tokens_checked => return Err(Fault::unknown_access_key()),
            found => found,
        },
        None => None,
    };
    Ok(chosen.unwrap_or_else(|| service.own_project(caller)))
}

/// On a server that checks no tokens, an account that no project has means `default`.
pub async fn project_of<'a>(
    service: &'a Service,
    caller: &'a Caller,
    account: &str,
) -> Result<Option<Project<'a>>> {
    let found = service.project_of_account(caller, account).await?;
    Ok(found.or_else(|| (!caller.identity().tokens_checked).then(|| service.own_project(caller))))
}

/// Why [`project_of`] found none. A token learns nothing of other projects.
pub fn no_such_account(service: &Service, caller: &Caller, account: &str) -> String {
    let account = echo(account);
    if caller.is_token() {
        format!(
            "These credentials are for the account {}, not {account}.",
            service.own_project(caller).account()
        )
    } else {
        format!("No project has the account {account}.")
    }
}

/// The region that a request was signed for.
pub fn region(head: &Parts) -> Option<String> {
    Signature::read(head).ok()?.region().filter(|region| is_label(region)).map(Into::into)
}

/// How long a refusal is held back. Wrong credentials count against their address.
pub fn note_refusal(service: &Service, fault: &Fault, client: &Client) -> Duration {
    if [UNKNOWN_ACCESS_KEY, WRONG_SIGNATURE].contains(&fault.kind) {
        service.note_wrong_token(client.address)
    } else if [THROTTLED, OVER_LIMIT].contains(&fault.kind) {
        LIMIT_PAUSE
    } else {
        Duration::ZERO
    }
}
