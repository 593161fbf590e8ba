//! The one action of AWS's Security Token Service that frameworks call as they start: `GetCallerIdentity`.

use std::time::Duration;

use ackq_service::{Access, Client, Service};
use bytes::Bytes;
use http::Response;
use http::request::Parts;
use http_body_util::Full;

use crate::auth::{self, Authenticator};
use crate::dialect::Dialect;
use crate::fault::{INVALID_ACTION, Result, echo};
use crate::form;
use crate::reply::{Format, Operation, Reply};
use crate::sigv4::Signature;
use ackq_core::arn::Arn;

pub(crate) static STS: Dialect = Dialect {
    name: "sts",
    xml_namespace: "https://sts.amazonaws.com/doc/2011-06-15/",
    lists: &[],
    maps: &[],
    integers: &[],
};
const VERSION: &str = "2011-06-15";
const GET_CALLER_IDENTITY: Operation = Operation { name: "GetCallerIdentity", has_output: true };

pub struct StsApi {
    service: Service,
    authenticator: Authenticator,
}

impl StsApi {
    pub fn new(service: Service) -> Self {
        Self { service, authenticator: Authenticator::default() }
    }

    /// Also says how long the reply is to be held back.
    pub async fn handle(
        &self,
        head: Parts,
        body: Bytes,
        client: &Client,
    ) -> (Response<Full<Bytes>>, Duration) {
        match self.answer(&head, &body, client).await {
            Ok(reply) => (reply.into_response(head.headers), Duration::ZERO),
            Err(fault) => (
                Reply::refusal(&STS, Format::of(&head), &fault),
                auth::note_refusal(&self.service, &fault, client),
            ),
        }
    }

    async fn answer(&self, head: &Parts, body: &[u8], client: &Client) -> Result<Reply> {
        let caller = self.authenticator.caller(&STS, &self.service, head, body, client).await?;
        let fields = form::parse(&STS, head.uri.query().unwrap_or_default().as_bytes(), body)?;
        let action = fields["Action"].as_str().unwrap_or_default();
        let version = fields["Version"].as_str().unwrap_or(VERSION);
        if (action, version) != (GET_CALLER_IDENTITY.name, VERSION) {
            return Err(INVALID_ACTION.with(format!(
                "Could not find operation {} for version {}. Of STS, ackq has only GetCallerIdentity, in {VERSION}.",
                echo(action),
                echo(version)
            )));
        }
        let mut project = auth::own_project(&self.service, &caller, head).await?;
        project.admit_client(client, Access::Inquire)?;
        project.admit(Access::Inquire)?;

        let (account, signature) = (project.account(), Signature::read(head).ok());
        let (name, user_id) = match caller.identity().token.zip(signature.as_ref()) {
            Some((token, signature)) => (format!("user/{token}"), signature.access_key()),
            None => ("root".into(), account),
        };
        // The region decides the partition, and is itself no part of such an ARN.
        let region = signature.as_ref().and_then(Signature::region).unwrap_or_default();
        let arn = Arn { region: "", ..Arn::new("iam", region, account, &name) };
        let mut reply = Reply::begin(&STS, Format::of(head), GET_CALLER_IDENTITY);
        reply.text("Arn", &arn.to_string());
        reply.text("UserId", user_id);
        reply.text("Account", account);
        Ok(reply.finish(GET_CALLER_IDENTITY))
    }
}
