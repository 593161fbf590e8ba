//! A subscription as it is stored, secrets included, and how a request changes it.

use std::collections::BTreeMap;
use std::sync::Arc;

use ackq_core::*;
use ackq_delivery::net::{TargetTls, TlsParts};
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde::{Deserialize, Serialize};
use url::Url;

use super::destination::{
    HIDDEN, HIDDEN_IN_SNS, check_email, check_phone_number, destination, hide_credentials, protocol_of,
    url_of,
};
use crate::topics::SnsPart;

/// Version 1 has no TLS settings, filter or SNS part, and reads as one without them.
const VERSION: u32 = 2;
/// Rotations in quick succession each keep their old secret signing, up to this many.
const RETIRED_SECRETS_MAX: usize = 5;
const SNS_TIMEOUT_SECONDS: u32 = 15;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct SubscriptionDocument {
    pub name: SubscriptionName,
    pub queue: QueueName,
    /// Set if it copies.
    pub backlog: Option<QueueName>,
    pub destination: Destination,
    pub reach: Reach,
    pub secret: Option<Secret>,
    /// Earlier secrets, each with the time until which it signs. Oldest first.
    pub retired: Vec<(Secret, Timestamp)>,
    pub headers: BTreeMap<String, Secret>,
    #[serde(flatten)]
    pub tls: StoredTls,
    #[serde(flatten)]
    pub options: SubscriptionOptions,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub filter: Option<Arc<FilterPolicy>>,
    /// Kept without a filter too, for the next.
    #[serde(default)]
    pub filter_scope: FilterScope,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub sns: Option<SnsPart>,
    pub created_at: Timestamp,
}

#[derive(Serialize, Deserialize)]
struct Versioned<T> {
    version: u32,
    #[serde(flatten)]
    document: T,
}

/// The texts themselves, in PEM: no request can name a file of the server's.
#[serde_with::skip_serializing_none]
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct StoredTls {
    client_cert: Option<Secret>,
    client_key: Option<Secret>,
    target_ca: Option<Secret>,
}

impl StoredTls {
    /// Fails if a text is not what its field takes.
    pub fn open(&self) -> Result<Option<TargetTls>> {
        let [client_cert, client_key, target_ca] = [&self.client_cert, &self.client_key, &self.target_ca]
            .map(|text| text.clone().map(|text| text.0));
        TargetTls::of_texts(TlsParts { client_cert, client_key, target_ca })
    }

    fn with(&self, spec: &SubscriptionSpec, is_same_target: bool) -> Result<Self> {
        let filled = |text: &Option<Secret>| text.clone().filter(|text| !text.0.trim().is_empty());
        let mut changed = self.clone();
        if spec.client_cert.is_some() || filled(&spec.client_key).is_some() {
            (changed.client_cert, changed.client_key) = (filled(&spec.client_cert), filled(&spec.client_key));
        } else if self.client_cert.is_some() && !is_same_target {
            // Otherwise anyone who may change the URL could act under this certificate wherever it is trusted.
            let text =
                "the client certificate is not carried over to another target: give it again, or remove it";
            return Err(Error::invalid(text).in_field("clientCert"));
        }
        if spec.target_ca.is_some() {
            changed.target_ca = filled(&spec.target_ca);
        }
        changed.open().map(|_| changed)
    }
}

/// The addresses open to whoever named a subscription's target.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Reach {
    /// Any but link-local ones.
    Operator,
    /// Public ones over TLS, and those that the server was started to allow.
    Public,
}

/// In the form that Standard Webhooks libraries take.
pub fn new_secret() -> Secret {
    Secret(format!("whsec_{}", STANDARD.encode(rand::random::<[u8; 32]>())))
}

impl SubscriptionDocument {
    /// It has no backlog yet.
    pub fn new(queue: &Queue, spec: &SubscriptionSpec, reach: Reach, now: Timestamp) -> Result<Self> {
        let name = spec.name.clone().ok_or_else(|| Error::invalid("a new subscription needs a name"))?;
        let destination = destination(spec, None)?;
        let mut options = SubscriptionOptions::default();
        // These are answered many at a time, by one pong or one sync.
        if matches!(destination, Destination::WebSocket { .. } | Destination::Queue { .. }) {
            options.concurrency = 100;
        }
        let is_sns =
            spec.sns.is_some() || matches!(destination, Destination::Email { .. } | Destination::Sms { .. });
        let sns = protocol_of(&destination).filter(|_| is_sns).map(|protocol| SnsPart::new(protocol, queue));
        if is_sns && !(queue.is_broadcast() && sns.is_some()) {
            let text = "only a broadcast queue delivers as SNS does, and only to a webhook, a queue, an email address or a phone";
            return Err(Error::invalid(text).in_field(if spec.sns.is_some() {
                "sns"
            } else {
                destination.field()
            }));
        }
        if is_sns {
            options.timeout_seconds = SNS_TIMEOUT_SECONDS;
        }
        if spec.copy != Some(true) && (matches!(spec.filter, Some(Some(_))) || spec.filter_scope.is_some()) {
            return Err(filter_without_copy());
        }
        let blank = Self {
            name,
            queue: queue.name.clone(),
            backlog: None,
            destination,
            reach,
            secret: None,
            retired: Vec::new(),
            headers: BTreeMap::new(),
            tls: StoredTls::default(),
            options,
            filter: None,
            filter_scope: FilterScope::default(),
            sns,
            created_at: now,
        };
        blank.overlaid(spec)
    }

    /// The parser's complaint is left out, since it could quote a secret.
    pub fn parse(text: &str) -> Result<Self> {
        let document = serde_json::from_str::<Versioned<Self>>(text)
            .ok()
            .filter(|stored| (1..=VERSION).contains(&stored.version));
        let Versioned { document, .. } = document.ok_or_else(|| {
            Error::new(
                ErrorCode::Internal,
                "a subscription's document is damaged, or was made by a newer ackq",
            )
        })?;
        document.check().map(|()| document)
    }

    pub fn to_text(&self) -> String {
        serde_json::to_string(&Versioned { version: VERSION, document: self })
            .expect("a document has only text for keys")
    }

    pub fn is_webhook(&self) -> bool {
        matches!(self.destination, Destination::Webhook { .. })
    }

    pub fn paused(&self) -> Self {
        Self { options: SubscriptionOptions { paused: true, ..self.options.clone() }, ..self.clone() }
    }

    pub fn url(&self) -> Option<Url> {
        url_of(&self.destination)
    }

    /// Of a URL only the scheme, host and port, since its path or query is often a secret.
    pub fn target_for_log(&self) -> String {
        let queue = || self.link().to.map(|to| to.to_string());
        format!("to {}", self.origin().or_else(queue).unwrap_or(self.destination.field().into()))
    }

    fn origin(&self) -> Option<String> {
        self.url().map(|url| url.origin().ascii_serialization())
    }

    pub fn link(&self) -> Link {
        let to = if let Destination::Queue { to_queue } = &self.destination {
            Some(to_queue.clone())
        } else {
            None
        };
        let held = self.options.paused || self.options.rate_per_second.is_some();
        Link {
            held,
            pending: self.is_pending(),
            filter: self.filter.clone(),
            subscriber: self.sns.as_ref().map(|sns| Arc::new(sns.subscriber(&self.queue))),
            redrive_to: self.sns.as_ref().and_then(|sns| sns.redrive_to.clone()),
            ..Link::new(self.name.clone(), self.backlog.clone(), to)
        }
    }

    pub fn is_pending(&self) -> bool {
        self.sns.as_ref().is_some_and(|sns| !sns.standing.is_confirmed())
    }

    /// None for a target that SNS does not have.
    pub fn protocol(&self) -> Option<SnsProtocol> {
        self.sns.as_ref().map(|sns| sns.protocol).or_else(|| protocol_of(&self.destination))
    }

    /// This subscription once `spec` is laid over it.
    pub fn with(&self, spec: &SubscriptionSpec) -> Result<Self> {
        if spec.name.as_ref().is_some_and(|name| *name != self.name) {
            return Err(Error::invalid("a subscription's name cannot be changed"));
        }
        if spec.copy.is_some_and(|copy| copy != self.backlog.is_some()) {
            return Err(Error::invalid("whether a subscription copies cannot be changed; make another"));
        }
        if self.backlog.is_none() && matches!(spec.filter, Some(Some(_))) {
            return Err(filter_without_copy());
        }
        self.overlaid(spec)
    }

    fn overlaid(&self, spec: &SubscriptionSpec) -> Result<Self> {
        let destination = destination(spec, Some(&self.destination))?;
        // A URL that was copied from a reply would replace the credentials with their stand-in.
        if url_of(&destination)
            .is_some_and(|url| url.username() == HIDDEN || url.password() == Some(HIDDEN_IN_SNS))
        {
            return Err(Error::invalid(format!(
                "{HIDDEN} only stands for the URL's user and password; give the real ones"
            ))
            .in_field(destination.field()));
        }
        let origin = |destination: &Destination| url_of(destination).map(|url| url.origin());
        let mut headers = self.headers.clone();
        headers.retain(|kept, _| !spec.headers.keys().any(|name| name.eq_ignore_ascii_case(kept)));
        // Otherwise anyone who may change the URL could have the values sent to them.
        if let Some(kept) =
            headers.keys().next().filter(|_| origin(&destination) != origin(&self.destination))
        {
            return Err(Error::invalid(format!(
                "the header {} is not carried over to another host: give it again, or remove it",
                quoted(kept)
            ))
            .in_field("headers"));
        }
        headers.extend(spec.headers.iter().filter_map(|(name, value)| Some((name.clone(), value.clone()?))));
        // A project's token may change the target of such a one, and the certificate may be the operator's.
        let is_same_target = match self.reach {
            Reach::Public => destination == self.destination,
            Reach::Operator => origin(&destination) == origin(&self.destination),
        };
        let tls = self.tls.with(spec, is_same_target)?;
        let (options, sns) = (self.options.with(spec), self.sns_with(spec, &destination)?);
        let filter_scope = spec.filter_scope.unwrap_or(self.filter_scope);
        let filter = self.filter_with(spec, filter_scope)?;
        let mut changed =
            Self { destination, headers, tls, options, filter, filter_scope, sns, ..self.clone() };
        if spec.secret.is_some() && spec.secret != self.secret {
            (changed.secret, changed.retired) = (spec.secret.clone(), Vec::new());
        }
        changed.check().map(|()| changed)
    }

    fn filter_with(&self, spec: &SubscriptionSpec, scope: FilterScope) -> Result<Option<Arc<FilterPolicy>>> {
        let given = spec.filter.as_ref().map(|filter| match filter {
            Some(serde_json::Value::String(text)) => text.clone(),
            Some(policy) => policy.to_string(),
            None => String::new(),
        });
        // One that says the same keeps its text, and so counts as unchanged.
        let kept =
            self.filter.as_ref().filter(|kept| given.as_ref().is_none_or(|given| kept.is_same_as(given)));
        let text = kept.map(|kept| kept.text()).or(given.as_deref()).unwrap_or_default();
        Ok(FilterPolicy::parse(text, scope)?.map(Arc::new))
    }

    fn sns_with(&self, spec: &SubscriptionSpec, destination: &Destination) -> Result<Option<SnsPart>> {
        let Some(mut sns) = self.sns.clone() else {
            let problem = "a subscription cannot be made to deliver as SNS does later; make another";
            return spec.sns.map_or(Ok(None), |_| Err(FieldError::new("sns", problem).into()));
        };
        if spec.sns.is_some() && matches!(destination, Destination::Email { .. } | Destination::Sms { .. }) {
            return Err(FieldError::new("sns", "it is for a webhook or a queue").into());
        }
        sns.is_raw = spec.sns.map_or(sns.is_raw, |form| form == SnsDelivery::Raw);
        if self.is_webhook() {
            sns.protocol = protocol_of(destination).unwrap_or(sns.protocol);
        }
        Ok(Some(sns))
    }

    /// The same, but with just the headers of `spec`.
    pub fn redeclared(&self, spec: &SubscriptionSpec) -> Result<Self> {
        let bare = Self { headers: BTreeMap::new(), ..self.clone() };
        // Certificates that were added since stay, unless the new URL cannot have them.
        bare.with(spec).or_else(|_| Self { tls: StoredTls::default(), ..bare }.with(spec))
    }

    fn check(&self) -> Result<()> {
        self.options.check()?;
        if self.secret.is_some() && !self.has_secret() {
            let text = match self.is_webhook() {
                true => {
                    "SNS's requests are signed with the server's certificate, so this webhook has no secret"
                }
                false => "only a webhook is signed, so only a webhook has a secret",
            };
            return Err(Error::invalid(text).in_field("secret"));
        }
        let target = match &self.destination {
            Destination::Queue { .. } => "forwards to a queue",
            Destination::Email { email } => check_email(email).map(|()| "is by email")?,
            Destination::Sms { sms } => check_phone_number(sms).map(|()| "is by SMS")?,
            _ => return Ok(()),
        };
        if !self.headers.is_empty() {
            return Err(
                Error::invalid(format!("a subscription that {target} sends no headers")).in_field("headers")
            );
        }
        if self.tls != StoredTls::default() {
            let field = if self.tls.client_cert.is_some() { "clientCert" } else { "targetCa" };
            return Err(Error::invalid(format!("a subscription that {target} uses no TLS")).in_field(field));
        }
        Ok(())
    }

    /// Whether its requests are signed as Standard Webhooks specifies.
    pub fn has_secret(&self) -> bool {
        self.is_webhook() && self.sns.is_none()
    }

    /// Without `shows_url`, it has as much of a URL as the log does.
    pub fn destination_as_sns_shows(&self, shows_url: bool) -> Destination {
        let Some(mut url) = self.url() else { return self.destination.clone() };
        if !shows_url {
            return Destination::Webhook { webhook: url.origin().ascii_serialization() };
        }
        match url.password().is_some() && url.set_password(Some(HIDDEN_IN_SNS)).is_ok() {
            true => Destination::Webhook { webhook: url.into() },
            false => self.destination.clone(),
        }
    }

    /// The secrets that still sign once the present one is replaced.
    pub fn retired_after_rotation(&self, now: Timestamp, until: Timestamp) -> Vec<(Secret, Timestamp)> {
        let earlier = self.retired.iter().filter(|(_, until)| *until > now).cloned();
        let mut retired: Vec<_> = earlier.chain(self.secret.clone().map(|secret| (secret, until))).collect();
        retired.split_off(retired.len().saturating_sub(RETIRED_SECRETS_MAX))
    }

    /// Without `shows_url`, the reply has as much of it as the log does.
    pub fn into_reply(
        mut self,
        shows_url: bool,
        dead_letter_queue: Option<QueueName>,
        status: SubscriptionStatus,
        now: Timestamp,
    ) -> SubscriptionReply {
        let origin = self.origin().unwrap_or_default();
        if let Destination::Webhook { webhook: url }
        | Destination::WebSocket { ws: url }
        | Destination::Workflow { temporal: url, .. } = &mut self.destination
        {
            if shows_url { hide_credentials(url) } else { *url = origin }
        }
        let form = |sns: &SnsPart| if sns.is_raw { SnsDelivery::Raw } else { SnsDelivery::Envelope };
        let has_form = matches!(self.destination, Destination::Webhook { .. } | Destination::Queue { .. });
        SubscriptionReply {
            sns: self.sns.as_ref().filter(|_| has_form).map(form),
            filter: self.filter.as_ref().map(|filter| filter.to_json()),
            filter_scope: self.filter.map(|filter| filter.scope()),
            name: self.name,
            queue: self.queue,
            destination: self.destination,
            copy: self.backlog.is_some(),
            secret: None,
            previous_secret_until: self.retired.last().map(|(_, until)| *until).filter(|until| *until > now),
            headers: self.headers.into_keys().collect(),
            has_client_cert: self.tls.client_cert.is_some(),
            has_target_ca: self.tls.target_ca.is_some(),
            options: self.options,
            backlog_queue: self.backlog,
            dead_letter_queue,
            status,
            created_at: self.created_at,
        }
    }
}

fn filter_without_copy() -> Error {
    FieldError::new("filter", "only a subscription that copies can have a filter, and this one consumes")
        .into()
}
