//! A webhook's receiver on loopback.

use std::convert::Infallible;

use http::{HeaderMap, Request, Response, StatusCode};
use http_body_util::BodyExt;
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use tokio::net::TcpListener;
use tokio::sync::{mpsc, oneshot};

use crate::harness::soon;

/// A webhook's request, which waits for its status.
pub struct Call {
    headers: HeaderMap,
    body: String,
    pub status: oneshot::Sender<u16>,
}

pub struct Endpoint {
    pub url: String,
    pub calls: mpsc::UnboundedReceiver<Call>,
}

impl Endpoint {
    pub async fn new() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let (url, (sender, calls)) =
            (format!("http://{}/in", listener.local_addr().unwrap()), mpsc::unbounded_channel());
        let handler = service_fn(move |request: Request<Incoming>| {
            let sender = sender.clone();
            async move {
                let ((head, body), (status, answered)) = (request.into_parts(), oneshot::channel());
                let body = String::from_utf8(body.collect().await.unwrap().to_bytes().into()).unwrap();
                let _ = sender.send(Call { headers: head.headers, body, status });
                let mut response = Response::new(String::new());
                *response.status_mut() = StatusCode::from_u16(answered.await.unwrap_or(503)).unwrap();
                Ok::<_, Infallible>(response)
            }
        });
        tokio::spawn(async move {
            while let Ok((stream, _)) = listener.accept().await {
                tokio::spawn(http1::Builder::new().serve_connection(TokioIo::new(stream), handler.clone()));
            }
        });
        Self { url, calls }
    }

    pub async fn expect(&mut self, body: &str, status: u16) -> HeaderMap {
        let call = soon(self.calls.recv()).await.unwrap();
        assert_eq!(call.body, body);
        call.status.send(status).unwrap();
        call.headers
    }
}
