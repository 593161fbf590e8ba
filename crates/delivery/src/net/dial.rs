use std::io;
use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;
use std::time::Duration;

use ackq_core::{Error, ErrorCode, Result};
use async_trait::async_trait;
use futures_util::future::select_ok;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpStream, lookup_host};
use tokio::sync::OnceCell;
use tokio::time::{sleep, timeout};
use tokio_rustls::TlsConnector;
use tokio_rustls::rustls::crypto::aws_lc_rs;
use tokio_rustls::rustls::pki_types::ServerName;
use tokio_rustls::rustls::{ClientConfig, RootCertStore};

use super::{Address, Policy};

/// For the name, the connection and TLS together. It leaves room for a probe every 10 s.
const CONNECT_TIMEOUT: Duration = Duration::from_secs(8);
/// A host's next address is tried this long after the one before, in case that stays silent.
const STAGGER: Duration = Duration::from_millis(250);

static SYSTEM_TLS: OnceCell<TlsConnector> = OnceCell::const_new();

pub(crate) trait Connection: AsyncRead + AsyncWrite + Send + Unpin {}

impl<T: AsyncRead + AsyncWrite + Send + Unpin> Connection for T {}

#[async_trait]
pub trait Resolver: Send + Sync {
    async fn resolve(&self, host: &str) -> io::Result<Vec<IpAddr>>;
}

struct SystemResolver;

#[async_trait]
impl Resolver for SystemResolver {
    async fn resolve(&self, host: &str) -> io::Result<Vec<IpAddr>> {
        Ok(lookup_host((host, 0)).await?.map(|address| address.ip()).collect())
    }
}

/// Opens connections under a policy. It resolves a name anew for each one, and connects to the very address
/// that it checked. It uses no proxy, which would resolve the name out of its sight.
#[derive(Clone)]
pub struct Dialer {
    policy: Policy,
    resolver: Arc<dyn Resolver>,
    /// Left out, the system's roots are trusted.
    tls: Option<TlsConnector>,
}

impl Dialer {
    pub fn new(policy: Policy) -> Self {
        Self { policy, resolver: Arc::new(SystemResolver), tls: None }
    }

    #[must_use]
    pub fn with_resolver(self, resolver: Arc<dyn Resolver>) -> Self {
        Self { resolver, ..self }
    }

    /// Trusts these certificate authorities alone.
    pub fn with_roots(self, roots: RootCertStore) -> io::Result<Self> {
        Ok(Self { tls: Some(connector(roots)?), ..self })
    }

    /// Refuses an address that no connection could ever be made to.
    pub(crate) fn admit(&self, address: &Address) -> Result<()> {
        let refusal = |why| Error::new(ErrorCode::Forbidden, format!("cannot push to {address}: {why}"));
        self.policy.check_host(&address.host, address.is_tls).map_err(refusal)
    }

    pub(crate) async fn connect(&self, address: &Address) -> io::Result<Box<dyn Connection>> {
        let silent = |_| Err(io::Error::other(format!("no answer in {} s", CONNECT_TIMEOUT.as_secs())));
        timeout(CONNECT_TIMEOUT, self.open(address)).await.unwrap_or_else(silent)
    }

    async fn open(&self, address: &Address) -> io::Result<Box<dyn Connection>> {
        let attempts = self.permitted(address).await?.into_iter().zip(0..).map(|(ip, place)| {
            Box::pin(async move {
                if place > 0 {
                    sleep(STAGGER * place).await;
                }
                TcpStream::connect(SocketAddr::new(ip, address.port)).await
            })
        });
        let (stream, _) = select_ok(attempts).await?;
        stream.set_nodelay(true)?;
        if !address.is_tls {
            return Ok(Box::new(stream));
        }
        let tls = match &self.tls {
            Some(tls) => tls,
            None => SYSTEM_TLS.get_or_try_init(system_connector).await?,
        };
        let name = ServerName::try_from(address.host.clone()).map_err(io::Error::other)?;
        Ok(Box::new(tls.connect(name, stream).await?))
    }

    /// Never empty.
    async fn permitted(&self, Address { host, is_tls, .. }: &Address) -> io::Result<Vec<IpAddr>> {
        let mut found = match host.parse() {
            Ok(literal) => vec![literal],
            Err(_) => self.resolver.resolve(host).await?,
        };
        let mut refusal = "its name has no address";
        found.retain(|ip| self.policy.check(host, *ip, *is_tls).map_err(|why| refusal = why).is_ok());
        if found.is_empty() { Err(io::Error::other(refusal)) } else { Ok(found) }
    }
}

async fn system_connector() -> io::Result<TlsConnector> {
    let found = tokio::task::spawn_blocking(rustls_native_certs::load_native_certs).await?;
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(found.certs);
    if roots.is_empty() {
        return Err(io::Error::other(
            "this machine has no root certificates; install its ca-certificates package or set SSL_CERT_FILE",
        ));
    }
    connector(roots)
}

fn connector(roots: RootCertStore) -> io::Result<TlsConnector> {
    let builder = ClientConfig::builder_with_provider(Arc::new(aws_lc_rs::default_provider()));
    let builder = builder.with_safe_default_protocol_versions().map_err(io::Error::other)?;
    Ok(Arc::new(builder.with_root_certificates(roots).with_no_client_auth()).into())
}
