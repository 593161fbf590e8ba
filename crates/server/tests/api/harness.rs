use std::sync::Arc;
use std::time::Duration;

use ackq_server::{Bounds, Options, Server, Service};
use reqwest::header::HeaderMap;
use reqwest::{Client, RequestBuilder};
use serde_json::{Value, json};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpSocket, TcpStream};
use tokio::task::JoinHandle;

use crate::watched::Watched;

pub const PROJECT: &str = "/v1/projects/default";

/// Fails a test that would otherwise hang, and sooner than a long poll ends by itself.
pub async fn soon<T>(future: impl Future<Output = T>) -> T {
    tokio::time::timeout(Duration::from_secs(18), future).await.expect("it never happened")
}

pub fn any_port() -> Options {
    Options { port: 0, ..Options::default() }
}

/// Makes two tests of each function that takes a server, one for each store.
macro_rules! on_both_stores {
    ($($test:ident),+ $(,)?) => {
        mod embedded {
            $(#[tokio::test]
            async fn $test() {
                super::$test(super::Running::new().await).await
            })+
        }

        mod on_postgres {
            $(#[tokio::test]
            async fn $test() {
                super::$test(super::Running::on_postgres().await).await
            })+
        }
    };
}
pub(crate) use on_both_stores;

pub struct Running {
    pub url: String,
    pub store: Arc<Watched>,
    pub service: Service,
    pub task: JoinHandle<ackq_core::Result<()>>,
    client: Client,
}

impl Running {
    pub async fn new() -> Self {
        Self::with(any_port(), Bounds::default()).await
    }

    pub async fn on_postgres() -> Self {
        Self::on(Watched::on_postgres().await, any_port(), Bounds::default()).await
    }

    /// With one queue, `jobs`.
    pub async fn with_jobs(bounds: Bounds) -> Self {
        let server = Self::with(any_port(), bounds).await;
        server.declare(json!([{ "name": "jobs" }])).await.unwrap();
        server
    }

    pub async fn with(options: Options, bounds: Bounds) -> Self {
        Self::on(Watched::new(), options, bounds).await
    }

    pub async fn on(store: Arc<Watched>, options: Options, bounds: Bounds) -> Self {
        let server = Server::bind_within(options, bounds, store.clone()).await.unwrap();
        let (url, service) = (server.url(), server.service().clone());
        let task = tokio::spawn(server.run(std::future::pending()));
        Self { url, store, service, task, client: Client::builder().no_proxy().build().unwrap() }
    }

    pub async fn declare(&self, specs: Value) -> ackq_core::Result<()> {
        self.service.declare_queues(&serde_json::from_value::<Vec<_>>(specs).unwrap()).await
    }

    /// `line` is a method and a path, which is in the project unless it starts with a slash.
    pub fn request(&self, line: &str) -> RequestBuilder {
        let (method, path) = line.split_once(' ').unwrap();
        let prefix = if path.starts_with('/') { String::new() } else { format!("{PROJECT}/") };
        self.client.request(method.parse().unwrap(), format!("{}{prefix}{path}", self.url))
    }

    pub async fn ask(&self, line: &str) -> Answer {
        answer(self.request(line)).await
    }

    pub async fn tell(&self, line: &str, body: impl ToString) -> Answer {
        answer(self.request(line).body(body.to_string())).await
    }

    /// Asks again and again for what the server does in the background.
    pub async fn until(&self, line: &str, holds: impl Fn(&Value) -> bool) -> Value {
        soon(async {
            loop {
                let reply = self.ask(line).await.ok();
                if holds(&reply) {
                    return reply;
                }
            }
        })
        .await
    }

    pub async fn send(&self, bodies: &[&str]) -> Value {
        let messages: Vec<_> = bodies.iter().map(|body| json!({ "body": body })).collect();
        self.tell("POST queues/jobs/messages", json!({ "messages": messages })).await.ok()
    }

    /// Sends a list of whole messages to `jobs`.
    pub async fn post(&self, messages: Value) -> Answer {
        self.tell("POST queues/jobs/messages", json!({ "messages": messages })).await
    }

    /// Up to ten messages of `jobs`.
    pub async fn claim(&self) -> Value {
        self.tell("POST queues/jobs/receive", json!({ "max": 10 })).await.ok()["messages"].take()
    }

    pub async fn acknowledge(&self, messages: &Value) {
        let request = json!({ "receiptHandles": column(messages, "receiptHandle") });
        assert_eq!(self.tell("POST receipts/ack", request).await.ok(), json!({ "failed": [] }));
    }

    /// `queue` may be followed by a query.
    pub async fn peek(&self, queue: &str) -> Value {
        let (queue, query) = queue.split_once('?').unwrap_or((queue, ""));
        self.ask(&format!("GET queues/{queue}/messages?{query}")).await.ok()["messages"].take()
    }

    pub fn advance(&self, seconds: u64) {
        self.store.clock.advance(Duration::from_secs(seconds));
    }

    pub async fn counts(&self, queue: &str) -> [u64; 3] {
        let counts = &self.ask(&format!("GET queues/{queue}")).await.ok()["counts"];
        ["ready", "inFlight", "delayed"].map(|state| counts[state].as_u64().unwrap())
    }

    pub fn address(&self) -> std::net::SocketAddr {
        self.url.trim_start_matches("http://").parse().unwrap()
    }

    /// Its small buffer lets a reply that is not read block the server's writes.
    pub async fn connect(&self, sending: &str) -> TcpStream {
        let socket = TcpSocket::new_v4().unwrap();
        socket.set_recv_buffer_size(64 << 10).unwrap();
        let mut stream = socket.connect(self.address()).await.unwrap();
        stream.write_all(sending.as_bytes()).await.unwrap();
        stream
    }

    pub async fn long_poll(&self) -> TcpStream {
        let body = r#"{"waitSeconds":20}"#;
        self.connect(&(post_head("queues/jobs/receive", body.len()) + body)).await
    }
}

pub fn post_head(path: &str, length: usize) -> String {
    format!("POST {PROJECT}/{path} HTTP/1.1\r\nhost: localhost\r\ncontent-length: {length}\r\n\r\n")
}

/// All that the server sends until it closes the connection.
pub async fn rest(mut stream: TcpStream) -> String {
    let mut bytes = Vec::new();
    let _closed_or_reset = soon(stream.read_to_end(&mut bytes)).await;
    String::from_utf8(bytes).unwrap()
}

/// One small reply.
pub async fn next_reply(stream: &mut TcpStream) -> String {
    let mut bytes = Vec::new();
    while !bytes.ends_with(b"}\n") {
        assert_ne!(soon(stream.read_buf(&mut bytes)).await.unwrap(), 0);
    }
    String::from_utf8(bytes).unwrap()
}

pub fn column(rows: &Value, field: &str) -> Value {
    rows.as_array().unwrap().iter().map(|row| row[field].clone()).collect()
}

pub fn pick<const N: usize>(object: &Value, fields: [&str; N]) -> Value {
    fields.iter().map(|field| object[field].clone()).collect()
}

pub struct Answer {
    pub status: u16,
    pub headers: HeaderMap,
    pub text: String,
}

pub async fn answer(request: RequestBuilder) -> Answer {
    let response = request.send().await.unwrap();
    let (status, headers) = (response.status().as_u16(), response.headers().clone());
    Answer { status, headers, text: response.text().await.unwrap() }
}

impl Answer {
    #[track_caller]
    pub fn ok(&self) -> Value {
        self.json(200)
    }

    #[track_caller]
    pub fn json(&self, status: u16) -> Value {
        assert_eq!(self.status, status, "{}", self.text);
        assert_eq!(self.headers["content-type"], "application/json");
        serde_json::from_str(&self.text).unwrap()
    }

    #[track_caller]
    pub fn is_error(&self, status: u16, code: &str, naming: &str) {
        let error = &self.json(status)["error"];
        assert_eq!(error["code"], code, "{error}");
        assert!(error["message"].as_str().unwrap().contains(naming), "{error} should name {naming}");
    }

    #[track_caller]
    pub fn is_invalid(&self, naming: &str) {
        self.is_error(400, "invalid_request", naming);
    }
}
