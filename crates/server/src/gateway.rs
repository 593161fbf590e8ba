//! Hands each request to its protocol.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use ackq_aws::{AwsService, SnsApi, SqsApi, SqsOptions, StsApi};
use ackq_service::{Client, Service, pause};
use bytes::Bytes;
use http::header::{CONNECTION, CONTENT_TYPE, HeaderName, HeaderValue};
use http::request::Parts;
use http::{Method, Request};
use http_body_util::{Either, Full};
use hyper::body::Incoming;

use crate::api::Api;
use crate::cors::{self, Cors};
use crate::guard::Guard;
use crate::secure_routes::SecureRoutes;
use crate::transport::{Overdraft, Response, Upload};
use crate::ui::{Sampler, Ui};
use crate::{Bounds, Options};

const AMZ_TARGET: HeaderName = HeaderName::from_static("x-amz-target");

pub(crate) struct Gateway {
    pub service: Service,
    pub bounds: Bounds,
    pub sampler: Sampler,
    overdraft: Arc<Overdraft>,
    guard: Guard,
    cors: Cors,
    secure_routes: SecureRoutes,
    api: Api,
    sqs: SqsApi,
    sns: SnsApi,
    sts: StsApi,
}

impl Gateway {
    pub fn new(service: Service, guard: Guard, options: &Options, bounds: Bounds) -> Self {
        let overdraft = Arc::<Overdraft>::default();
        Self {
            guard,
            cors: Cors(options.allow_origin.clone()),
            secure_routes: SecureRoutes::new(options),
            api: Api::new(service.clone(), bounds, overdraft.clone()),
            sqs: SqsApi::new(
                service.clone(),
                SqsOptions {
                    scheme: options.scheme(),
                    public_url: options.public_url.clone(),
                    is_strict: options.sqs_strict,
                },
            ),
            sns: SnsApi::new(service.clone(), options.scheme()),
            sts: StsApi::new(service.clone()),
            sampler: Sampler::new(),
            service,
            bounds,
            overdraft,
        }
    }

    pub async fn handle(&self, request: Request<Incoming>, client: &Client) -> Response {
        let (head, body) = request.into_parts();
        client.is_secure.store(self.secure_routes.carried(&head.headers), Relaxed);
        let is_crowded = || self.service.open_connections() > self.bounds.memory.roomy_connections;
        let mut upload = Upload::new(body, self.bounds.stall, is_crowded);
        self.sampler.wake();
        let is_action = is_aws_action(&head);
        let mut response = if !is_action && Ui::owns(&head) {
            Box::pin(self.ui().handle(head, &mut upload, client)).await
        } else {
            let (is_aws, origin) =
                (is_action || !Api::owns(head.uri.path()), self.cors.origin_of(&head.headers));
            let mut response = match (is_aws, self.guard.check_call(&head.headers, origin.is_some())) {
                (_, Ok(())) if origin.is_some() && cors::is_preflight(&head) => {
                    cors::answer_preflight(&head.headers)
                }
                (true, Ok(())) => self.handle_aws(head, &mut upload, client).await.map(Either::Left),
                (true, Err(error)) => SqsApi::refuse(&head, error).map(Either::Left),
                (false, Ok(())) => self.api.handle(head, &mut upload, client).await,
                (false, Err(error)) => Api::refuse(head, error),
            };
            self.cors.mark(origin, response.headers_mut());
            response
        };
        if !upload.keeps_connection() || client.is_turned_away() {
            response.headers_mut().insert(CONNECTION, HeaderValue::from_static("close"));
        }
        response.map(|body| match body {
            Either::Left(whole) => {
                Either::Left(Full::new(client.count_reply(whole.into_inner().unwrap_or_default())))
            }
            streamed => streamed,
        })
    }

    fn ui(&self) -> Ui<'_> {
        let Self { service, api, guard, sampler, overdraft, .. } = self;
        Ui { service, api, guard, sampler, overdraft }
    }

    async fn handle_aws(
        &self,
        head: Parts,
        upload: &mut Upload,
        client: &Client,
    ) -> http::Response<Full<Bytes>> {
        let account = || self.sqs.request_memory(&head).unwrap_or_else(|| client.request_memory());
        let (body, share) = match upload.read(ackq_aws::BODY_BYTES_MAX, account, &self.overdraft).await {
            Ok(read) => read,
            Err(error) => return SqsApi::refuse(&head, error),
        };
        let (response, wait) = match AwsService::of(&head, &body) {
            AwsService::Sqs => self.sqs.handle(head, body, client).await,
            AwsService::Sns => self.sns.handle(head, body, client).await,
            AwsService::Sts => Box::pin(self.sts.handle(head, body, client)).await,
        };
        drop(share);
        pause(wait).await;
        response
    }
}

/// Whether the request is for one of AWS's services even at one of the server's own paths, as it is for a queue named `metrics` or `ui`.
fn is_aws_action(head: &Parts) -> bool {
    if head.method == Method::POST && head.headers.contains_key(AMZ_TARGET) {
        return true;
    }
    let is_form = |kind: &HeaderValue| kind.as_bytes().starts_with(b"application/x-www-form-urlencoded");
    !head.uri.path().trim_matches('/').contains('/')
        && (head.method == Method::POST && head.headers.get(CONTENT_TYPE).is_some_and(is_form)
            || head.uri.query().is_some_and(|query| query.split('&').any(|pair| pair.starts_with("Action=")))
            || cors::is_preflight(head))
}
