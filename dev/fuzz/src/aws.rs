//! Hands requests to the SQS and SNS protocols, with no socket between.

use std::net::Ipv4Addr;
use std::sync::LazyLock;
use std::time::Duration;

use ackq_aws::{AwsService, SnsApi, SqsApi, SqsOptions};
use ackq_core::budget::MemoryBudget;
use ackq_service::{Client, Config, Service};
use futures_util::FutureExt;
use http::{Request, StatusCode};
use http_body_util::BodyExt;
use tokio::runtime::{Builder, Runtime};

use crate::Process;

const STEPS_BEFORE_HANGING_UP: usize = 50;
const ROOM: u64 = 1 << 30;

/// Long polls need its timers to exist. It is never driven, so they never fire, and nothing is ever pushed. A receive of a
/// signed envelope leaves a key to be made on its one blocking thread.
static RUNTIME: LazyLock<Runtime> =
    LazyLock::new(|| Builder::new_current_thread().enable_time().max_blocking_threads(1).build().unwrap());

pub struct Endpoint {
    process: Process,
    sqs: SqsApi,
    sns: SnsApi,
    client: Client,
}

impl Endpoint {
    pub fn new(token: Option<&str>) -> Self {
        let process = Process::empty();
        let memory =
            MemoryBudget { transit_bytes: ROOM, connections: ROOM, scans: ROOM, ..MemoryBudget::default() };
        let config = Config {
            root_token: token.map(Into::into),
            is_exposed: false,
            public_url: None,
            own_url: "http://h".into(),
            allow_push_to: Vec::new(),
            memory,
            patience: Duration::from_secs(30),
        };
        let service = Service::new(process.store.clone(), config);
        let options = SqsOptions { scheme: "http", public_url: None, is_strict: false };
        let client = service.accept(Ipv4Addr::LOCALHOST.into()).unwrap();
        Self {
            sns: SnsApi::new(service.clone(), "http"),
            sqs: SqsApi::new(service, options),
            client,
            process,
        }
    }

    /// None for a request that waits. An answer in XML must be well formed.
    pub fn status_of(&self, request: Request<Vec<u8>>) -> Option<StatusCode> {
        let ((head, body), _timers) = (request.into_parts(), RUNTIME.enter());
        let answer = async {
            match AwsService::of(&head, &body) {
                AwsService::Sns => self.sns.handle(head, body.into(), &self.client).await,
                AwsService::Sqs | AwsService::Sts => self.sqs.handle(head, body.into(), &self.client).await,
            }
        };
        let (reply, _) = self.process.try_finish(answer, STEPS_BEFORE_HANGING_UP)?;
        let status = reply.status();
        let body = reply.into_body().collect().now_or_never().unwrap().unwrap().to_bytes();
        let text = str::from_utf8(&body).unwrap();
        if text.starts_with('<') {
            roxmltree::Document::parse(text).unwrap_or_else(|error| panic!("{error} in {text:?}"));
        }
        assert!(!status.is_server_error(), "{status}: {text}");
        Some(status)
    }
}
