use std::time::Duration;

use ackq_core::{Error, ErrorCode};
use ackq_server::{Bounds, Options, Server};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

use crate::harness::*;
use crate::watched::Watched;

const BODY: &str = r#"{"messages":[{"body":"a"}]}"#;

/// Returns once the server is waiting for the body.
async fn begin_send(server: &Running) -> TcpStream {
    let head =
        post_head("queues/jobs/messages", BODY.len()).replace("host:", "expect: 100-continue\r\nhost:");
    let mut stream = server.connect(&head).await;
    soon(stream.read_exact(&mut [0; "HTTP/1.1 100 Continue\r\n\r\n".len()])).await.unwrap();
    stream
}

#[tokio::test]
async fn a_stop_ends_polls_finishes_requests_closes_the_store_and_then_the_port() {
    let server = Running::with_jobs(Bounds { drain: Duration::from_secs(60), ..Bounds::default() }).await;
    let (address, store) = (server.address(), server.store.clone());
    let keep_open = store.may_close.lock().await;
    let (_silent, polling) = (server.connect("").await, server.long_poll().await);
    let mut sending = begin_send(&server).await;
    store.until_receives(1).await;

    server.ask("POST /v1/shutdown").await.json(202);
    assert!(rest(polling).await.ends_with("{\"messages\":[]}\n"));
    assert!(!store.closing.initialized());
    sending.write_all(BODY.as_bytes()).await.unwrap();
    assert!(rest(sending).await.contains("messageId"));

    soon(store.closing.wait()).await;
    assert!(TcpStream::connect(address).await.is_ok());
    drop(keep_open);
    soon(server.task).await.unwrap().unwrap();
    assert!(TcpStream::connect(address).await.is_err());
    assert!(Server::bind(Options { port: address.port(), ..any_port() }, Watched::new()).await.is_ok());
}

#[tokio::test]
async fn a_request_that_never_ends_does_not_keep_the_server() {
    let server = Running::with_jobs(Bounds { drain: Duration::from_millis(50), ..Bounds::default() }).await;
    let sending = begin_send(&server).await;
    server.ask("POST /v1/shutdown").await.json(202);
    soon(server.task).await.unwrap().unwrap();
    assert_eq!(rest(sending).await, "");
}

#[tokio::test]
async fn the_stop_future_ends_the_server() {
    let store = Watched::new();
    soon(Server::bind(any_port(), store.clone()).await.unwrap().run(async {})).await.unwrap();
    assert!(store.closing.initialized());
}

#[tokio::test]
async fn a_failure_of_the_store_ends_the_server_with_that_error() {
    let server = Running::new().await;
    server.ask("GET /readyz").await.ok();
    let error = Error::new(ErrorCode::Internal, "a sync failed");
    server.store.failure.set(error.clone()).unwrap();
    assert_eq!(soon(server.task).await.unwrap(), Err(error));
}
