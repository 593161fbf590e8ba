use std::future::pending;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use ackq_delivery::targets::{Endpoint, WebSocket};
use ackq_delivery::{Delivery, DeliveryLoop, Options, Outcome, Target};
use async_trait::async_trait;
use futures_util::future::join_all;
use futures_util::{SinkExt, StreamExt};
use parking_lot::Mutex;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio_tungstenite::tungstenite::Message;
use tokio_tungstenite::tungstenite::handshake::server::{Request, Response};
use tokio_tungstenite::tungstenite::protocol::CloseFrame;
use tokio_tungstenite::tungstenite::protocol::frame::coding::CloseCode;
use tokio_tungstenite::{accept_async, accept_hdr_async};

use crate::fakes::Queue;
use crate::peers::*;

fn local(port: u16) -> Endpoint {
    endpoint(format!("ws://127.0.0.1:{port}/"))
}

#[tokio::test]
#[allow(clippy::result_large_err)]
async fn wss_carries_the_headers_and_many_messages_in_order_to_a_peer_that_echoes() {
    let ((tls, roots), seen) = (authority(), Arc::new(Mutex::new(Vec::new())));
    let log = seen.clone();
    let port = listen(Some(tls), move |stream| {
        let log = log.clone();
        async move {
            let check = |request: &Request, response: Response| {
                assert_eq!(request.uri(), "/feed?key=1");
                assert_eq!(request.headers()["x-key"], "a, b");
                Ok(response)
            };
            let mut socket = accept_hdr_async(stream, check).await.unwrap();
            while let Some(Ok(frame)) = socket.next().await {
                if let Message::Text(text) = &frame {
                    log.lock().push(text.to_string());
                    let _ = socket.send(frame).await;
                }
            }
        }
    });
    let mut endpoint = endpoint(format!("wss://hooks.test:{}/feed?key=1", port.await));
    endpoint.dialer = endpoint.dialer.with_roots(roots).unwrap();
    endpoint.headers.push(("X-Key".into(), "a, b".into()));
    let target = WebSocket::new(endpoint).unwrap();

    // More than the buffers of both directions hold.
    let bodies: Vec<_> = (0..200).map(|number| number.to_string() + &"x".repeat(number * 1000)).collect();
    let deliveries: Vec<_> = bodies.iter().map(|body| message(body)).collect();
    let outcomes = join_all(deliveries.iter().map(|delivery| target.deliver(delivery))).await;
    assert!(outcomes.iter().all(|outcome| *outcome == Outcome::Delivered));
    assert!(*seen.lock() == bodies);
}

#[tokio::test]
async fn nothing_is_acknowledged_without_the_pong_that_follows_it() {
    let port = listen(None, |stream| async move {
        let mut socket = accept_async(stream).await.unwrap();
        for unasked in ["", "1", "ackq 0", "ackq 2"] {
            socket.send(Message::Pong(unasked.into())).await.unwrap();
        }
        pending().await
    });
    let target = WebSocket::new(Endpoint { timeout: Duration::from_secs(1), ..local(port.await) }).unwrap();
    assert!(down(target.deliver(&message("hello")).await).contains("answered no ping in 1 s"));
}

/// The fake queue's messages have only an ID.
struct SendsIds(WebSocket);

#[async_trait]
impl Target for SendsIds {
    async fn deliver(&self, delivery: &Delivery) -> Outcome {
        assert_eq!(delivery.attempt, 1);
        self.0.deliver(&message(&delivery.id)).await
    }
}

#[tokio::test]
async fn order_is_kept_across_broken_connections() {
    let (connections, seen) = (Arc::new(AtomicUsize::new(0)), Arc::new(Mutex::new(Vec::<usize>::new())));
    let (count, log) = (connections.clone(), seen.clone());
    let port = listen(None, move |stream| {
        let (is_flaky, log) = (count.fetch_add(1, Ordering::SeqCst) < 3, log.clone());
        async move {
            let mut frames = accept_async(stream).await.unwrap().take(if is_flaky { 70 } else { usize::MAX });
            while let Some(Ok(frame)) = frames.next().await {
                if let Message::Text(text) = frame {
                    log.lock().push(text.parse().unwrap());
                }
            }
        }
    });
    let target = Arc::new(SendsIds(WebSocket::new(local(port.await)).unwrap()));
    let options = Options { concurrency: 32, until_empty: true, ..Options::default() };
    DeliveryLoop::new(Queue::of(500), target, options).run(pending()).await.unwrap();

    let mut next = 0;
    for number in seen.lock().iter() {
        assert!(*number <= next, "{number} came before {next}");
        next = next.max(number + 1);
    }
    assert_eq!((next, connections.load(Ordering::SeqCst)), (500, 4));
}

#[tokio::test]
async fn a_peer_that_objects_to_a_lone_message_fails_it() {
    let port = listen(None, |stream| async move {
        let mut socket = accept_async(stream).await.unwrap();
        let code: u16 = socket.next().await.unwrap().unwrap().to_text().unwrap().parse().unwrap();
        socket.close(Some(CloseFrame { code: CloseCode::from(code), reason: "".into() })).await.unwrap();
        pending().await
    });
    let target = WebSocket::new(local(port.await)).unwrap();
    assert!(failed(target.deliver(&message("1009")).await).contains("1009"));
    assert!(down(target.deliver(&message("1001")).await).contains("1001"));
}

#[tokio::test]
async fn a_refused_connection_or_handshake_is_an_outage() {
    let (_held, closed) = closed_port();
    assert!(
        down(WebSocket::new(local(closed)).unwrap().deliver(&message("")).await).contains("cannot connect")
    );
    let port = listen(None, |mut stream| async move {
        let mut request = Vec::new();
        while !request.ends_with(b"\r\n\r\n") {
            request.push(stream.read_u8().await.unwrap());
        }
        stream.write_all(b"HTTP/1.1 429 No\r\nRetry-After: 9\r\nContent-Length: 0\r\n\r\n").await.unwrap();
    });
    let outcome = WebSocket::new(local(port.await)).unwrap().deliver(&message("")).await;
    assert!(
        matches!(outcome, Outcome::Down { retry_after: Some(delay), .. } if delay.as_secs() == 9),
        "{outcome:?}"
    );
}
