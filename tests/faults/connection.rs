//! One HTTP connection that never retries and never reconnects, so that a test sees each answer as it was.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::time::Duration;

use serde_json::{Value, json};

use crate::support::Server;

pub struct Connection(BufReader<TcpStream>);

#[derive(Debug)]
pub struct Answer {
    pub status: u16,
    pub has_retry_after: bool,
    pub body: String,
}

impl Answer {
    #[track_caller]
    pub fn ok(&self) -> Value {
        assert_eq!(self.status, 200, "{}", self.body);
        serde_json::from_str(&self.body).unwrap()
    }

    #[track_caller]
    pub fn says_try_later(&self, status: u16, phrases: &[&str]) {
        assert!(self.status == status && self.has_retry_after, "{self:?}");
        assert!(phrases.iter().all(|phrase| self.body.contains(phrase)), "{self:?}");
    }
}

impl Connection {
    pub fn to(server: &Server) -> Self {
        let stream = TcpStream::connect(("127.0.0.1", server.port())).unwrap();
        stream.set_read_timeout(Some(Duration::from_secs(60))).unwrap();
        Self(BufReader::new(stream))
    }

    /// Each of `headers` ends in CRLF.
    pub fn request(&mut self, line: &str, headers: &str, body: &str) -> io::Result<Answer> {
        let len = body.len();
        let request =
            format!("{line} HTTP/1.1\r\nhost: localhost\r\n{headers}content-length: {len}\r\n\r\n{body}");
        self.0.get_mut().write_all(request.as_bytes())?;
        let mut head = String::new();
        while !head.ends_with("\r\n\r\n") {
            if self.0.read_line(&mut head)? == 0 {
                return Err(io::ErrorKind::UnexpectedEof.into());
            }
        }
        let header = |name| head.lines().find_map(|line| line.strip_prefix(name));
        let mut body = vec![0; header("content-length: ").map_or(0, |len| len.parse().unwrap())];
        self.0.read_exact(&mut body)?;
        Ok(Answer {
            status: head[9..12].parse().unwrap(),
            has_retry_after: header("retry-after: ").is_some(),
            body: String::from_utf8(body).unwrap(),
        })
    }

    pub fn send(&mut self, queue: &str, bodies: &[String]) -> Answer {
        self.try_send(queue, bodies).unwrap()
    }

    pub fn try_send(&mut self, queue: &str, bodies: &[String]) -> io::Result<Answer> {
        let messages: Vec<_> = bodies.iter().map(|body| format!(r#"{{"body":"{body}"}}"#)).collect();
        self.post(&format!("queues/{queue}/messages"), &format!(r#"{{"messages":[{}]}}"#, messages.join(",")))
    }

    /// Claims all that is ready, acknowledges what is not `kept`, and gives each message's number.
    pub fn drain(&mut self, queue: &str, is_kept: impl Fn(usize) -> bool) -> Vec<usize> {
        let mut numbers = Vec::new();
        loop {
            let claim = r#"{"max":20,"visibilityTimeoutSeconds":600}"#;
            let reply = self.post(&format!("queues/{queue}/receive"), claim).unwrap().ok();
            let messages = reply["messages"].as_array().unwrap();
            if messages.is_empty() {
                return numbers;
            }
            let mut handles = Vec::new();
            for message in messages {
                let number = number_of(message["body"].as_str().unwrap());
                numbers.push(number);
                handles.extend((!is_kept(number)).then_some(&message["receiptHandle"]));
            }
            let acknowledged = self.post("receipts/ack", &json!({ "receiptHandles": handles }).to_string());
            assert_eq!(acknowledged.unwrap().ok(), json!({ "failed": [] }));
        }
    }

    pub fn post(&mut self, route: &str, body: &str) -> io::Result<Answer> {
        self.request(&format!("POST /v1/projects/default/{route}"), "", body)
    }
}

pub const PER_MEBIBYTE: usize = 16;

/// A body of 64 KiB that spells its number throughout.
pub fn bulky(number: usize) -> String {
    format!("<{number:06}>").repeat((1 << 20) / PER_MEBIBYTE / 8)
}

/// The bulky bodies of the mebibyte with this index.
pub fn mebibyte(index: usize) -> Vec<String> {
    (index * PER_MEBIBYTE..(index + 1) * PER_MEBIBYTE).map(bulky).collect()
}

pub fn numbers_in(mebibytes: usize) -> Vec<usize> {
    (0..mebibytes * PER_MEBIBYTE).collect()
}

pub fn number_of(body: &str) -> usize {
    let number = body[1..7].parse().unwrap();
    assert!(body == bulky(number), "the body of message {number} has changed");
    number
}
