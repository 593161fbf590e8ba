//! Listeners on loopback, with TLS under a certificate authority made for the test.

use std::io;
use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

use ackq_delivery::net::{Dialer, Policy, Resolver};
use ackq_delivery::targets::Endpoint;
use ackq_delivery::{Delivery, Outcome};
use async_trait::async_trait;
use parking_lot::Mutex;
use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpListener, TcpSocket};
use tokio_rustls::TlsAcceptor;
use tokio_rustls::rustls::crypto::aws_lc_rs;
use tokio_rustls::rustls::{RootCertStore, ServerConfig};

pub trait Stream: AsyncRead + AsyncWrite + Send + Unpin {}

impl<T: AsyncRead + AsyncWrite + Send + Unpin> Stream for T {}

pub fn endpoint(url: impl Into<String>) -> Endpoint {
    let dialer = Dialer::new(Policy::NotLinkLocal).with_resolver(Names::to("127.0.0.1"));
    Endpoint { url: url.into(), headers: Vec::new(), timeout: Duration::from_secs(60), dialer }
}

pub fn message(body: &str) -> Delivery {
    Delivery { id: "m-1".into(), body: body.into(), attempt: 1, ..Delivery::default() }
}

#[track_caller]
pub fn down(outcome: Outcome) -> String {
    let Outcome::Down { reason, .. } = outcome else { panic!("{outcome:?}") };
    reason
}

#[track_caller]
pub fn failed(outcome: Outcome) -> String {
    let Outcome::Failed { reason, .. } = outcome else { panic!("{outcome:?}") };
    reason
}

/// Gives one address for every name.
pub struct Names(pub Mutex<IpAddr>);

impl Names {
    pub fn to(address: &str) -> Arc<Self> {
        Arc::new(Self(Mutex::new(address.parse().unwrap())))
    }
}

#[async_trait]
impl Resolver for Names {
    async fn resolve(&self, _: &str) -> io::Result<Vec<IpAddr>> {
        Ok(vec![*self.0.lock()])
    }
}

/// A port that is ours for as long as the socket lives, and that refuses connections.
pub fn closed_port() -> (TcpSocket, u16) {
    let socket = TcpSocket::new_v4().unwrap();
    socket.bind("127.0.0.1:0".parse().unwrap()).unwrap();
    let port = socket.local_addr().unwrap().port();
    (socket, port)
}

/// A server's side of TLS for `hooks.test`, and the roots that vouch for it.
pub fn authority() -> (TlsAcceptor, RootCertStore) {
    let mut params = CertificateParams::default();
    params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    params.distinguished_name.push(DnType::CommonName, "test authority");
    let issuer = CertifiedIssuer::self_signed(params, KeyPair::generate().unwrap()).unwrap();
    let key = KeyPair::generate().unwrap();
    let leaf = CertificateParams::new(["hooks.test".to_owned()]).unwrap().signed_by(&key, &issuer).unwrap();
    let config = ServerConfig::builder_with_provider(aws_lc_rs::default_provider().into())
        .with_safe_default_protocol_versions()
        .unwrap()
        .with_no_client_auth()
        .with_single_cert(vec![leaf.der().clone()], key.into());
    let mut roots = RootCertStore::empty();
    roots.add(issuer.der().clone()).unwrap();
    (Arc::new(config.unwrap()).into(), roots)
}

/// Hands each connection to `serve`, and gives the port.
pub async fn listen<F: Future<Output = ()> + Send>(
    tls: Option<TlsAcceptor>,
    serve: impl Fn(Box<dyn Stream>) -> F + Clone + Send + 'static,
) -> u16 {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let port = listener.local_addr().unwrap().port();
    tokio::spawn(async move {
        while let Ok((stream, _)) = listener.accept().await {
            let (tls, serve) = (tls.clone(), serve.clone());
            tokio::spawn(async move {
                let stream: Box<dyn Stream> = match tls {
                    None => Box::new(stream),
                    Some(tls) => Box::new(tls.accept(stream).await.ok()?),
                };
                serve(stream).await;
                Some(())
            });
        }
    });
    port
}
