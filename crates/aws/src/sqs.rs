//! Amazon SQS's API, in its JSON and Query protocols, as a translation onto the service.
//!
//! A request is authenticated (`auth`, `sigv4`), read into its action's type (`form`, `input`), held to SQS's
//! own limits by the action's module, and answered through `reply`.

mod address;
mod batch;
mod call;
pub(crate) mod carried;
mod charset;
mod dead_letters;
mod dialect;
mod digest;
mod fault;
mod listing;
mod message_attributes;
mod move_tasks;
mod policy;
mod queue_attributes;
mod queues;
mod receive;
mod send;
mod settle;
mod tags;
mod waiting;

use std::sync::Arc;
use std::time::{Duration, Instant};

use ackq_core::Error;
use ackq_core::budget::Account;
use ackq_core::limits::MESSAGE_BYTES_MAX;
use ackq_service::{Action, Client, Protocol, Service};
use bytes::Bytes;
use http::Response;
use http::header::CONTENT_TYPE;
use http::request::Parts;
use http_body_util::Full;

use self::address::Address;
pub(crate) use self::address::queue_named_by;
use self::call::Call;
pub(crate) use self::dialect::SQS;
use self::dialect::operation;
use self::fault::{Fault, NO_ACTION, NO_QUEUE, Result};
pub(crate) use self::policy::string_or_list;
pub(crate) use self::send::TRACE_ID;
pub(crate) use self::tags::check_tag;
use self::waiting::WaitingPeriods;
use crate::auth::{self, Authenticator};
use crate::form;
use crate::input::Input;
use crate::reply::{Format, Reply, TARGET};
use crate::sigv4::Signature;
use ackq_core::arn::is_account;

/// Escaped for JSON, as `\u003c`, each byte of a message can take six.
pub const BODY_BYTES_MAX: usize = 8 * MESSAGE_BYTES_MAX;

/// How SQS is served.
pub struct SqsOptions {
    /// Of queue URLs.
    pub scheme: &'static str,
    /// The start of queue URLs, in place of the scheme and the request's host.
    pub public_url: Option<String>,
    /// Applies AWS's waiting periods.
    pub is_strict: bool,
}

pub struct SqsApi {
    service: Service,
    authenticator: Authenticator,
    scheme: &'static str,
    /// With no slash at its end.
    public_url: Option<String>,
    waiting: Option<WaitingPeriods>,
}

impl SqsApi {
    pub fn new(service: Service, options: SqsOptions) -> Self {
        Self {
            authenticator: Authenticator::default(),
            scheme: options.scheme,
            public_url: options.public_url.as_deref().map(|url| url.trim_end_matches('/').to_owned()),
            waiting: options.is_strict.then(|| WaitingPeriods::new(service.clone())),
            service,
        }
    }

    /// Also says how long the reply is to be held back.
    pub async fn handle(
        &self,
        head: Parts,
        body: Bytes,
        client: &Client,
    ) -> (Response<Full<Bytes>>, Duration) {
        let format = Format::of(&head);
        let mut fault = match self.answer(&head, body, format, client).await {
            Ok(reply) => return (reply.into_response(head.headers), Duration::ZERO),
            Err(fault) => fault,
        };
        let wait = auth::note_refusal(&self.service, &fault, client);
        if fault == Fault::no_queue() && format != Format::Json {
            fault = NO_QUEUE.with("The specified queue does not exist for this wsdl version.");
        }
        (Reply::refusal(&SQS, format, &fault), wait)
    }

    /// Where the body of this request is counted, if its access key tells.
    pub fn request_memory(&self, head: &Parts) -> Option<Arc<Account>> {
        self.service.request_memory_of(Signature::read(head).ok()?.access_key())
    }

    /// Words, for an SQS client, a refusal that was made before its request came here.
    pub fn refuse(head: &Parts, error: Error) -> Response<Full<Bytes>> {
        Reply::refusal(&SQS, Format::of(head), &error.into())
    }

    async fn answer(&self, head: &Parts, body: Bytes, format: Format, client: &Client) -> Result<Reply> {
        let began = Instant::now();
        let caller = self.authenticator.caller(&SQS, &self.service, head, &body, client).await?;
        let (action, input) =
            if format == Format::Json { read_json(head, body)? } else { read_query(head, &body)? };
        let access = action.access();
        caller.permit(access)?;
        let call = Call::new(self, head, &caller, client, action, input);
        let mut reply = Reply::begin(&SQS, format, operation(action));
        let outcome = perform(action, &call, &mut reply).await;
        self.service.note_request(Protocol::Sqs, access, began);
        outcome.map(|()| reply.finish(operation(action)))
    }
}

fn read_json(head: &Parts, body: Bytes) -> Result<(Action, Input)> {
    let target = head.headers.get(TARGET).and_then(|target| target.to_str().ok()).unwrap_or_default();
    let name = target.strip_prefix("AmazonSQS.");
    let action = name
        .and_then(|name| name.parse().ok())
        .ok_or_else(|| Fault::invalid_action(name.unwrap_or(target)))?;
    Ok((action, Input::Json(body)))
}

fn read_query(head: &Parts, body: &[u8]) -> Result<(Action, Input)> {
    let content_type = head.headers.get(CONTENT_TYPE).and_then(|value| value.to_str().ok());
    let form = if content_type.is_some_and(|value| value.contains("json")) { b"" } else { body };
    let fields = form::parse(&SQS, head.uri.query().unwrap_or_default().as_bytes(), form)?;
    let name = fields["Action"].as_str().ok_or_else(|| NO_ACTION.with("The request names no action."))?;
    // A path with no account may just as well be part of the client's endpoint.
    let is_at_queue = Address::of_url(head.uri.path()).account.is_some_and(is_account);
    let action = Action::try_from(name)
        .ok()
        .filter(|action| !(is_at_queue && matches!(action, Action::CreateQueue | Action::ListQueues)))
        .ok_or_else(|| Fault::invalid_action(name))?;
    Ok((action, Input::Form(fields)))
}

/// The rarer actions are boxed, so that their state does not enlarge the future of every request.
async fn perform(action: Action, call: &Call<'_>, reply: &mut Reply) -> Result<()> {
    use Action::*;
    match action {
        SendMessage => send::send_message(call, reply).await,
        SendMessageBatch => send::send_message_batch(call, reply).await,
        ReceiveMessage => receive::receive_message(call, reply).await,
        DeleteMessage | ChangeMessageVisibility => settle::settle_one(call, action).await,
        DeleteMessageBatch | ChangeMessageVisibilityBatch => settle::settle_batch(call, action, reply).await,
        CreateQueue => Box::pin(queues::create_queue(call, reply)).await,
        GetQueueUrl => Box::pin(queues::get_queue_url(call, reply)).await,
        GetQueueAttributes => Box::pin(queues::get_queue_attributes(call, reply)).await,
        SetQueueAttributes => Box::pin(queues::set_queue_attributes(call)).await,
        PurgeQueue => Box::pin(queues::purge_queue(call)).await,
        DeleteQueue => Box::pin(queues::delete_queue(call)).await,
        ListQueues => Box::pin(listing::list_queues(call, reply)).await,
        ListDeadLetterSourceQueues => Box::pin(listing::list_dead_letter_source_queues(call, reply)).await,
        TagQueue => Box::pin(tags::tag_queue(call)).await,
        UntagQueue => Box::pin(tags::untag_queue(call)).await,
        ListQueueTags => Box::pin(tags::list_queue_tags(call, reply)).await,
        AddPermission => Box::pin(policy::add_permission(call)).await,
        RemovePermission => Box::pin(policy::remove_permission(call)).await,
        StartMessageMoveTask => Box::pin(move_tasks::start(call, reply)).await,
        ListMessageMoveTasks => Box::pin(move_tasks::list(call, reply)).await,
        CancelMessageMoveTask => Box::pin(move_tasks::cancel(call, reply)).await,
    }
}

#[cfg(test)]
mod tests {
    use ackq_core::ErrorCode;

    use super::*;

    #[test]
    fn a_full_disk_is_a_server_fault_that_sdks_retry() {
        let request = http::Request::post("/").header(TARGET, "AmazonSQS.SendMessage").body(()).unwrap();
        let full = Error::new(ErrorCode::StorageFull, "the disk is full");
        let response = SqsApi::refuse(&request.into_parts().0, full);
        assert_eq!(response.status(), 503);
        assert_eq!(response.headers()["x-amzn-query-error"], "ServiceUnavailable;Receiver");
        let body = response.into_body().into_inner().unwrap();
        assert!(body.ends_with(br#""message":"the disk is full"}"#), "{body:?}");
    }
}
