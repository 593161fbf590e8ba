//! Stands between the command line and a test's server, and spoils the requests that the test chooses.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::{Arc, Mutex};

use crate::support::Server;

pub enum Mishap {
    /// The server acts, and only so many bytes of its reply arrive.
    CutReply(u64),
    /// The server never sees the request.
    Refusal { status: u16, code: &'static str },
}

pub struct Relay {
    pub url: String,
    seen: Arc<Mutex<Vec<String>>>,
}

impl Relay {
    /// The mishaps befall, in turn, the requests whose first line holds `victim`.
    pub fn start(server: &Server, victim: &'static str, mishaps: Vec<Mishap>) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let relay = Self { url: format!("http://{}", listener.local_addr().unwrap()), seen: Arc::default() };
        let (port, seen, mut mishaps) = (server.port(), relay.seen.clone(), mishaps.into_iter());
        std::thread::spawn(move || {
            for client in listener.incoming().flatten() {
                let _ = serve(client, port, |line| {
                    seen.lock().unwrap().push(line.to_owned());
                    line.contains(victim).then(|| mishaps.next())?
                });
            }
        });
        relay
    }

    /// How many requests had `text` in their first line.
    pub fn count(&self, text: &str) -> usize {
        self.seen.lock().unwrap().iter().filter(|line| line.contains(text)).count()
    }
}

/// One request for each connection.
fn serve(mut client: TcpStream, port: u16, choose: impl FnOnce(&str) -> Option<Mishap>) -> io::Result<()> {
    let mut reader = BufReader::new(&client);
    let head: Vec<_> =
        (&mut reader).lines().map_while(Result::ok).take_while(|line| !line.is_empty()).collect();
    let length = head.iter().find_map(|line| line.strip_prefix("content-length: ")?.parse().ok());
    let mut body = vec![0; length.unwrap_or(0)];
    reader.read_exact(&mut body)?;
    let reply_bytes = match head.first().and_then(|line| choose(line)) {
        None => u64::MAX,
        Some(Mishap::CutReply(bytes)) => bytes,
        Some(Mishap::Refusal { status, code }) => {
            let error = format!(r#"{{"error":{{"code":"{code}","message":"not now"}}}}"#);
            return write!(
                client,
                "HTTP/1.1 {status} No\r\nconnection: close\r\nretry-after: 0\r\n\r\n{error}"
            );
        }
    };
    let mut server = TcpStream::connect(("127.0.0.1", port))?;
    server.write_all(&[head.join("\r\n").as_bytes(), b"\r\nconnection: close\r\n\r\n", &body].concat())?;
    io::copy(&mut server.take(reply_bytes), &mut client).map(drop)
}
