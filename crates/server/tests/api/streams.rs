use std::time::Duration;

use ackq_server::{Bounds, Options};
use futures_util::{SinkExt, StreamExt};
use serde_json::{Value, json};
use tokio::net::TcpStream;
use tokio_tungstenite::tungstenite::Message;
use tokio_tungstenite::{WebSocketStream, client_async};

use crate::harness::*;

async fn broadcasting(bounds: Bounds) -> Running {
    let server = Running::with(any_port(), bounds).await;
    server.tell("POST queues", json!({ "name": "jobs", "type": "broadcast" })).await.json(201);
    server
}

async fn websocket(server: &Running) -> WebSocketStream<TcpStream> {
    let url = format!("ws://{}{PROJECT}/queues/jobs/stream", server.address());
    client_async(url, server.connect("").await).await.unwrap().0
}

async fn next_json(socket: &mut WebSocketStream<TcpStream>) -> Value {
    loop {
        if let Message::Text(text) = soon(socket.next()).await.unwrap().unwrap() {
            return serde_json::from_str(&text).unwrap();
        }
    }
}

#[tokio::test]
async fn both_kinds_of_reader_get_each_message_and_then_the_reason_for_the_end() {
    for (ending, code) in [("DELETE queues/jobs", "queue_not_found"), ("POST /v1/shutdown", "unavailable")] {
        let server = broadcasting(Bounds::default()).await;
        assert_eq!(server.send(&["unheard"]).await["messages"][0]["copies"], 0);
        let events = server.request("GET queues/jobs/stream").send().await.unwrap();
        assert_eq!(events.headers()["content-type"], "text/event-stream");
        let mut socket = websocket(&server).await;
        let bodies = ["one\n\ndata: two", "é"];
        assert_eq!(server.send(&bodies).await["messages"][0]["copies"], 2);
        server.ask(ending).await;

        let text = soon(events.text()).await.unwrap();
        let data: Vec<Value> =
            text.lines().filter_map(|line| serde_json::from_str(line.strip_prefix("data: ")?).ok()).collect();
        assert_eq!(column(&json!(data[..2]), "body"), json!(bodies));
        assert!(text.contains("\n\nevent: error\n") && data[2]["error"]["code"] == code, "{text}");
        for expected in data {
            assert_eq!(next_json(&mut socket).await, expected);
        }
        assert!(soon(socket.next()).await.unwrap().unwrap().is_close());
    }
}

#[tokio::test]
async fn an_idle_stream_is_kept_alive_past_the_limits_on_other_connections() {
    let (idle, keep_alive) = (Duration::from_millis(20), Duration::from_millis(60));
    let server = broadcasting(Bounds { idle, keep_alive, ..Bounds::default() }).await;
    let fresh = reqwest::Client::builder().no_proxy().build().unwrap();
    let mut events = fresh.get(format!("{}{PROJECT}/queues/jobs/stream", server.url)).send().await.unwrap();
    let mut socket = websocket(&server).await;
    for _ in 0..2 {
        assert!(soon(events.chunk()).await.unwrap().unwrap().starts_with(b":\n\n"));
        assert!(soon(socket.next()).await.unwrap().unwrap().is_ping());
    }
}

#[tokio::test]
async fn a_reader_that_leaves_is_no_longer_counted() {
    let server = broadcasting(Bounds::default()).await;
    let events = server.request("GET queues/jobs/stream").send().await.unwrap();
    let mut socket = websocket(&server).await;
    assert_eq!(server.ask("GET queues/jobs").await.ok()["readers"], 2);
    drop(events);
    socket.send(Message::Close(None)).await.unwrap();
    assert!(soon(socket.next()).await.unwrap().unwrap().is_close());
    server.until("GET queues/jobs", |queue| queue["readers"] == 0).await;
}

#[tokio::test]
async fn a_stream_is_guarded_like_any_route_and_is_only_for_broadcast_queues() {
    let server = Running::with_jobs(Bounds::default()).await;
    server.ask("GET queues/jobs/stream").await.is_invalid("only a broadcast queue");
    let upgrade = |server: &Running| server.request("GET queues/jobs/stream").header("upgrade", "websocket");
    answer(upgrade(&server)).await.is_invalid("Sec-WebSocket-Key");
    answer(upgrade(&server).header("origin", "https://other.example")).await.is_error(
        403,
        "forbidden",
        "other sites",
    );
    let guarded =
        Running::with(Options { token: Some("s3cret".into()), ..any_port() }, Bounds::default()).await;
    answer(upgrade(&guarded)).await.is_error(401, "unauthorized", "token");
    broadcasting(Bounds::default()).await.ask("POST queues/jobs/receive").await.is_invalid("read its stream");
}
