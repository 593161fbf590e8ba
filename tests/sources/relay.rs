//! What stands between a worker and its service: a relay that can fail, TLS, and an HTTP proxy.

use std::io;
use std::sync::{Arc, LazyLock};

use parking_lot::Mutex;
use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair, KeyUsagePurpose};
use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, BufReader};
use tokio::net::{TcpListener, TcpStream};
use tokio::runtime::Runtime;
use tokio::sync::watch;
use tokio::task::JoinHandle;
use tokio_rustls::TlsAcceptor;
use tokio_rustls::rustls::ServerConfig;
use tokio_rustls::rustls::crypto::aws_lc_rs;
use tokio_rustls::rustls::pki_types::PrivateKeyDer;

/// A name that only the proxy knows.
pub const REMOTE_HOST: &str = "queue.test";
const PROXY_USER: &str = "user:p%40ss";
const PROXY_AUTHORIZATION: &str = "Basic dXNlcjpwQHNz";

static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| Runtime::new().unwrap());
static AUTHORITY: LazyLock<CertifiedIssuer<'static, KeyPair>> = LazyLock::new(|| {
    let mut params = CertificateParams::default();
    params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    params.key_usages = vec![KeyUsagePurpose::KeyCertSign];
    params.distinguished_name.push(DnType::CommonName, "Test authority");
    CertifiedIssuer::self_signed(params, KeyPair::generate().unwrap()).unwrap()
});

pub fn authority_pem() -> String {
    AUTHORITY.pem()
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Fault {
    #[default]
    None,
    /// Closes every new connection.
    Away,
    LosesRequests,
    LosesReplies,
    /// Loses all replies from the first that holds this text.
    LosesRepliesFrom(&'static str),
}

#[derive(Default)]
struct State {
    fault: Fault,
    has_lost: bool,
}

pub struct Relay {
    listener: Listener,
    state: Arc<Mutex<State>>,
    cuts: watch::Sender<()>,
}

impl Relay {
    /// With `protocol` it ends TLS, and offers that by ALPN.
    pub fn to(port: u16, protocol: Option<&str>) -> Self {
        let (state, cuts) = (Arc::new(Mutex::new(State::default())), watch::Sender::new(()));
        let (shared, all_cuts, tls) = (state.clone(), cuts.clone(), protocol.map(acceptor));
        let listener = Listener::serve(move |client| {
            let (state, mut cut, tls) = (shared.clone(), all_cuts.subscribe(), tls.clone());
            async move {
                if state.lock().fault == Fault::Away {
                    return Ok(());
                }
                let passing = async {
                    match tls {
                        Some(tls) => pass(tls.accept(client).await?, port, &state).await,
                        None => pass(client, port, &state).await,
                    }
                };
                tokio::select! { biased; _ = cut.changed() => Ok(()), ended = passing => ended }
            }
        });
        Self { listener, state, cuts }
    }

    pub fn port(&self) -> u16 {
        self.listener.port
    }

    pub fn fail(&self, fault: Fault) {
        *self.state.lock() = State { fault, has_lost: false };
        if fault == Fault::Away {
            self.cuts.send_replace(());
        }
    }

    pub fn has_lost(&self) -> bool {
        self.state.lock().has_lost
    }

    /// Breaks the connections that there are, and passes new ones.
    pub fn mend(&self) {
        // Held throughout, or a client that reconnects at once would lose its request on the new connection.
        let mut state = self.state.lock();
        self.cuts.send_replace(());
        *state = State::default();
    }
}

async fn pass(client: impl AsyncRead + AsyncWrite, port: u16, state: &Mutex<State>) -> io::Result<()> {
    let service = TcpStream::connect(("127.0.0.1", port)).await?;
    service.set_nodelay(true)?;
    let ((requests, to_client), (replies, to_service)) = (tokio::io::split(client), service.into_split());
    let loses_request = |_: &[u8]| {
        let mut state = state.lock();
        state.has_lost |= state.fault == Fault::LosesRequests;
        // A task that is running when its connection is cut would otherwise still pass on a later request.
        matches!(state.fault, Fault::LosesRequests | Fault::Away)
    };
    let loses_reply = |bytes: &[u8]| {
        let mut state = state.lock();
        if matches!(state.fault, Fault::LosesRepliesFrom(text) if String::from_utf8_lossy(bytes).contains(text))
        {
            state.fault = Fault::LosesReplies;
        }
        state.has_lost |= state.fault == Fault::LosesReplies;
        state.fault == Fault::LosesReplies
    };
    tokio::select! {
        ended = copy(requests, to_service, loses_request) => ended,
        ended = copy(replies, to_client, loses_reply) => ended,
    }
}

async fn copy(
    mut from: impl AsyncRead + Unpin,
    mut to: impl AsyncWrite + Unpin,
    is_lost: impl Fn(&[u8]) -> bool,
) -> io::Result<()> {
    let (mut buffer, mut has_gap) = (vec![0; 64 << 10], false);
    while let count @ 1.. = from.read(&mut buffer).await? {
        has_gap |= is_lost(&buffer[..count]);
        if !has_gap {
            to.write_all(&buffer[..count]).await?;
            to.flush().await?;
        }
    }
    // The end is lost with the rest.
    if has_gap { std::future::pending().await } else { to.shutdown().await }
}

fn acceptor(protocol: &str) -> TlsAcceptor {
    let key = KeyPair::generate().unwrap();
    let mut params = CertificateParams::new([REMOTE_HOST.to_owned(), "127.0.0.1".to_owned()]).unwrap();
    params.use_authority_key_identifier_extension = true;
    let chain = vec![params.signed_by(&key, &AUTHORITY).unwrap().der().clone()];
    let builder = ServerConfig::builder_with_provider(Arc::new(aws_lc_rs::default_provider()));
    let builder = builder.with_safe_default_protocol_versions().unwrap().with_no_client_auth();
    let mut config =
        builder.with_single_cert(chain, PrivateKeyDer::Pkcs8(key.serialize_der().into())).unwrap();
    config.alpn_protocols = vec![protocol.into()];
    Arc::new(config).into()
}

/// Wants a password, and tunnels to the places that it has been told of and no others.
pub struct Proxy {
    listener: Listener,
    routes: Arc<Mutex<Vec<(String, u16)>>>,
    asked: Arc<Mutex<Vec<String>>>,
}

impl Proxy {
    pub fn start() -> Self {
        let routes = Arc::new(Mutex::new(Vec::<(String, u16)>::new()));
        let asked = Arc::new(Mutex::new(Vec::new()));
        let shared = (routes.clone(), asked.clone());
        let listener = Listener::serve(move |client| {
            let (routes, asked) = shared.clone();
            async move {
                let (mut client, mut head) = (BufReader::new(client), String::new());
                while !head.ends_with("\r\n\r\n") && client.read_line(&mut head).await? > 0 {}
                let target = head.split(' ').nth(1).unwrap_or_default();
                asked.lock().push(target.to_owned());
                let route = routes.lock().iter().find(|(known, _)| known == target).map(|(_, port)| *port);
                let Some(port) = route.filter(|_| head.contains(PROXY_AUTHORIZATION)) else {
                    return client.write_all(b"HTTP/1.1 403 Forbidden\r\nContent-Length: 0\r\n\r\n").await;
                };
                let mut service = TcpStream::connect(("127.0.0.1", port)).await?;
                client.write_all(b"HTTP/1.1 200 OK\r\n\r\n").await?;
                tokio::io::copy_bidirectional(&mut client, &mut service).await.map(drop)
            }
        });
        Self { listener, routes, asked }
    }

    pub fn url(&self) -> String {
        format!("http://{PROXY_USER}@127.0.0.1:{}", self.listener.port)
    }

    pub fn route(&self, remote_port: u16, to: &Relay) {
        self.routes.lock().push((format!("{REMOTE_HOST}:{remote_port}"), to.port()));
    }

    /// Each `HOST:PORT` that a tunnel was asked for, once.
    pub fn asked(&self) -> Vec<String> {
        let mut asked = self.asked.lock().clone();
        asked.sort();
        asked.dedup();
        asked
    }
}

struct Listener {
    port: u16,
    task: JoinHandle<()>,
}

impl Listener {
    fn serve<F>(serve: impl Fn(TcpStream) -> F + Send + 'static) -> Self
    where
        F: Future<Output = io::Result<()>> + Send + 'static,
    {
        let listener = RUNTIME.block_on(TcpListener::bind("127.0.0.1:0")).unwrap();
        let port = listener.local_addr().unwrap().port();
        let task = RUNTIME.spawn(async move {
            while let Ok((client, _)) = listener.accept().await {
                let _ = client.set_nodelay(true);
                tokio::spawn(serve(client));
            }
        });
        Self { port, task }
    }
}

impl Drop for Listener {
    fn drop(&mut self) {
        self.task.abort();
    }
}
