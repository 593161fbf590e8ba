//! A server's life: binding its port, serving, and stopping in order.

use std::io;
use std::net::SocketAddr;
use std::sync::Arc;

use ackq_core::{Error, Store};
use ackq_service::{Config, Service, root_token};
use socket2::SockRef;
use tokio::net::{TcpListener, lookup_host};

use crate::gateway::Gateway;
use crate::guard::Guard;
use crate::transport::{Acceptor, Tls, TlsError, usable_descriptors};
use crate::{Bounds, Options};

/// Room for a crowd of clients that connect at once, as after a restart.
const BACKLOG: i32 = 4096;

#[derive(Debug, thiserror::Error)]
pub enum BindError {
    #[error(
        "listening on {host} would let other machines in without a token: \
         give --token, or --no-auth to let anyone in"
    )]
    Exposed { host: String },
    #[error("the token must be printable ASCII, not empty, and with no space at either end")]
    Token,
    #[error(
        "other machines can reach {host}, and the root token is easy to guess: it needs at least {} random \
         characters. `ackq tokens generate` prints a good one",
        root_token::CHARS_MIN
    )]
    WeakToken { host: String },
    #[error("the public URL must be like https://queues.example.com, not {url:?}")]
    PublicUrl { url: String },
    #[error("port {port} on {host} is in use: stop what listens there, or choose another with --port")]
    PortInUse { host: String, port: u16 },
    #[error("cannot listen on {host}, port {port}: {cause}")]
    Listen { host: String, port: u16, cause: io::Error },
    #[error(transparent)]
    Tls(#[from] TlsError),
}

pub struct Server {
    listener: TcpListener,
    url: String,
    tls: Option<Arc<Tls>>,
    gateway: Arc<Gateway>,
    store: Arc<dyn Store>,
}

impl Server {
    /// Takes the port. Clients that connect wait until [`Server::run`].
    pub async fn bind(options: Options, store: Arc<dyn Store>) -> Result<Self, BindError> {
        Self::bind_within(options, Bounds::default(), store).await
    }

    pub async fn bind_within(
        options: Options,
        mut bounds: Bounds,
        store: Arc<dyn Store>,
    ) -> Result<Self, BindError> {
        if options.token.as_deref().is_some_and(|token| !fits_a_header(token)) {
            return Err(BindError::Token);
        }
        let address = resolve(&options).await?;
        let is_exposed = !address.ip().to_canonical().is_loopback();
        if is_exposed && options.is_local_only() {
            return Err(BindError::Exposed { host: bare_host(&options).into() });
        }
        if options.token.as_deref().is_some_and(root_token::is_weak) {
            if is_exposed {
                return Err(BindError::WeakToken { host: bare_host(&options).into() });
            }
            if options.public_url.is_some() {
                tracing::warn!("the root token is easy to guess; `ackq tokens generate` prints a good one");
            }
        }
        bounds.memory.connections = bounds.memory.connections.min(usable_descriptors());
        let guard = Guard::new(&options)?;
        let tls = match options.tls.clone() {
            Some(files) => Some(Arc::new(Tls::load(files).await?)),
            None => None,
        };
        let (listener, address) = listen(address).await.map_err(|cause| cannot_listen(&options, cause))?;
        let url = format!("{}://{address}", options.scheme());
        let config = Config {
            root_token: options.token.clone(),
            is_exposed,
            public_url: options.public_url.clone(),
            own_url: url.clone(),
            allow_push_to: options.allow_push_to.clone(),
            memory: bounds.memory,
            patience: bounds.stall,
        };
        let service = Service::new(store.clone(), config);
        let gateway = Arc::new(Gateway::new(service, guard, &options, bounds));
        Ok(Self { listener, url, tls, gateway, store })
    }

    pub fn url(&self) -> String {
        self.url.clone()
    }

    pub fn service(&self) -> &Service {
        &self.gateway.service
    }

    /// Serves until `stop`, a shutdown request or a failure of the store. Then it finishes its requests and
    /// deliveries, and closes the store.
    pub async fn run(self, stop: impl Future<Output = ()>) -> Result<(), Error> {
        let mut acceptor = Acceptor::new(self.gateway.clone(), self.tls.clone());
        let service = self.service().clone();
        let subscriptions = tokio::spawn(async move { service.follow_store().await });
        let gateway = self.gateway.clone();
        let sampling = tokio::spawn(async move { gateway.sampler.run(&gateway.service).await });
        let outcome = tokio::select! {
            biased;
            error = self.store.failure() => Err(error),
            () = stop => Ok(()),
            () = self.service().stopping() => Ok(()),
            () = acceptor.accept(&self.listener) => Ok(()),
        };
        self.service().stop();
        sampling.abort();
        acceptor.drain().await;
        let _ = subscriptions.await;
        let closed = self.store.close().await;
        // The port goes last: whoever finds it closed knows that the store is free too.
        drop(self.listener);
        outcome.and(closed)
    }
}

fn fits_a_header(token: &str) -> bool {
    !token.is_empty() && token.trim() == token && token.bytes().all(|byte| (b' '..=b'~').contains(&byte))
}

fn bare_host(options: &Options) -> &str {
    options.host.trim_matches(['[', ']'])
}

async fn resolve(options: &Options) -> Result<SocketAddr, BindError> {
    let found = lookup_host((bare_host(options), options.port)).await;
    // IPv4 first, since that is where a client looks by default.
    let first = found
        .and_then(|all| all.min_by_key(SocketAddr::is_ipv6).ok_or(io::ErrorKind::AddrNotAvailable.into()));
    first.map_err(|cause| cannot_listen(options, cause))
}

async fn listen(address: SocketAddr) -> io::Result<(TcpListener, SocketAddr)> {
    // This sets SO_REUSEADDR where that is safe, so that a restart binds at once.
    let listener = TcpListener::bind(address).await?;
    SockRef::from(&listener).listen(BACKLOG)?;
    let address = listener.local_addr()?;
    Ok((listener, address))
}

fn cannot_listen(options: &Options, cause: io::Error) -> BindError {
    let (host, port) = (bare_host(options).into(), options.port);
    match cause.kind() {
        io::ErrorKind::AddrInUse => BindError::PortInUse { host, port },
        _ => BindError::Listen { host, port, cause },
    }
}
