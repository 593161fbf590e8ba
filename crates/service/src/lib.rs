//! The one place that authorises a request, applies its project's rates and calls the store.
//!
//! A protocol turns its credentials into a [`Caller`] and its route into an [`Access`]. It asks for a [`Project`] as
//! that caller, has the access admitted, and does the rest through the project.

mod access;
mod audit;
mod budgets;
mod config;
mod directory;
mod guesses;
mod keys;
mod measure;
mod near_miss;
mod policy;
mod project;
mod rates;
mod reset;
pub mod root_token;
mod schedules;
mod scope;
mod specs;
mod subscriptions;
mod tenancy;
pub mod topics;

use std::borrow::Cow;
use std::net::IpAddr;
use std::sync::Arc;
use std::time::{Duration, Instant};

use ackq_core::snapshot::{Imported, Items};
use ackq_core::{Error, ErrorCode, ProjectName, QueueSpec, Result, Store, TokenDocument};
use ackq_delivery::net::Allowed;
use parking_lot::Mutex;
use subtle::ConstantTimeEq;
use tokio::sync::SetOnce;

pub use self::access::{Access, Caller};
use self::access::{SERVER, Who};
use self::audit::Audit;
use self::budgets::Budgets;
pub use self::budgets::{Client, counted};
pub use self::config::Config;
use self::directory::{Directory, Tenant};
use self::guesses::Guesses;
pub use self::guesses::TURN_PATIENCE;
use self::measure::RequestTimes;
pub use self::measure::{Measurements, Protocol};
pub use self::policy::Action;
use self::policy::Policies;
pub use self::project::Project;
pub use self::scope::Survey;
use self::subscriptions::Runners;
use self::topics::Signer;

/// The SQS access key whose secret is the root token. So is any project's account.
const ROOT_ACCESS_KEY: &str = "root";
/// A refusal for a limit waits so long, holding nothing, so that a client which repeats it at once cannot use up
/// the processor time of other projects.
pub const LIMIT_PAUSE: Duration = Duration::from_millis(50);
const STORE_RETRY: Duration = Duration::from_secs(1);

/// Cheap to clone.
#[derive(Clone)]
pub struct Service(Arc<Shared>);

struct Shared {
    store: Arc<dyn Store>,
    root_token: Option<Box<str>>,
    /// Strangers can reach the server, and might guess its root token.
    is_root_at_risk: bool,
    directory: Directory,
    budgets: Arc<Budgets>,
    guesses: Mutex<Guesses>,
    policies: Policies,
    request_times: RequestTimes,
    started: Instant,
    stopping: SetOnce<()>,
    allow_push_to: Arc<[Allowed]>,
    /// Other machines can reach it.
    is_exposed: bool,
    runners: Runners,
    /// With no slash at its end.
    public_url: Option<String>,
    own_url: String,
    signer: Signer,
    /// What a reset of `default` makes again. It is held throughout, so that one does not undo another's work.
    declared: tokio::sync::Mutex<Vec<QueueSpec>>,
}

/// What an SQS signature is checked with, and who made the request if it holds.
pub struct AccessKey {
    pub secret: String,
    pub caller: Caller,
}

impl Service {
    pub fn new(store: Arc<dyn Store>, config: Config) -> Self {
        let Config { root_token, is_exposed, public_url, own_url, allow_push_to, memory, patience } = config;
        let budgets = Arc::new(Budgets::new(memory, patience));
        Self(Arc::new(Shared {
            store,
            is_root_at_risk: (is_exposed || public_url.is_some())
                && root_token.as_deref().is_some_and(root_token::can_be_guessed),
            root_token: root_token.map(Box::from),
            directory: Directory::new(budgets.clone()),
            budgets,
            guesses: Mutex::default(),
            policies: Policies::default(),
            request_times: RequestTimes::default(),
            started: Instant::now(),
            stopping: SetOnce::new(),
            allow_push_to: allow_push_to.into(),
            is_exposed,
            runners: Runners::default(),
            public_url: public_url.map(|url| url.trim_end_matches('/').into()),
            own_url,
            signer: Signer::new(memory.transit_bytes / 2),
            declared: Default::default(),
        }))
    }

    /// The caller of every request on a server that checks no tokens; none on one that does.
    pub fn anonymous(&self, peer: IpAddr) -> Option<Caller> {
        self.0.root_token.is_none().then_some(Caller { peer: Some(peer), ..Caller::new(Who::Anyone) })
    }

    /// Slow if the client's address has given many wrong tokens.
    pub async fn authenticate(&self, token: Option<&[u8]>, client: &Client) -> Result<Caller> {
        let caller = |who| Ok(Caller::new(who).at(client));
        let refuse = |text| Err(Error::new(ErrorCode::Unauthorized, text));
        let Some(root) = &self.0.root_token else { return caller(Who::Anyone) };
        let Some(token) = token else {
            return refuse("this server needs a token, as \"Authorization: Bearer TOKEN\"");
        };
        let is_root = || root.as_bytes().ct_eq(token).into();
        match TokenDocument::split_bearer(token) {
            None if self.try_root(client, Some(token), TURN_PATIENCE, is_root).await? => {
                return caller(Who::Root);
            }
            None => {}
            // A root token of this shape was made as a project's, and is as random.
            Some(_) if is_root() => return caller(Who::Root),
            Some((id, secret)) => {
                if let Some(known) = self.0.find(|directory| directory.token(id)).await?
                    && known.document.secret.0.as_bytes().ct_eq(secret).into()
                {
                    return caller(Who::Token(known));
                }
            }
        }
        pause(self.note_wrong_token(client.address)).await;
        refuse("the token is not valid on this server")
    }

    pub async fn access_key(&self, id: &str) -> Result<Option<AccessKey>> {
        let Some(root) = &self.0.root_token else { return Ok(None) };
        let key = |secret: &str, who| AccessKey { secret: secret.into(), caller: Caller::new(who) };
        if id == ROOT_ACCESS_KEY {
            return Ok(Some(key(root, Who::Root)));
        }
        let find = |directory: &Directory| match directory.token(id) {
            Some(token) => Some(key(&token.document.secret.0, Who::Token(token.clone()))),
            None => directory.account(id).map(|_| key(root, Who::Root)),
        };
        self.0.find(find).await
    }

    /// A project's token is told the same of every other project, whether it exists or not.
    pub async fn project<'a>(&'a self, caller: &'a Caller, name: &str) -> Result<Project<'a>> {
        let own = self.own_project(caller);
        if own.name().as_str() == name {
            return Ok(own);
        }
        let name: ProjectName = name.parse()?;
        if caller.is_token() {
            let own = own.name();
            let text =
                format!("the token belongs to the project \"{own}\", not \"{name}\"; use --project {own}");
            return Err(Error::new(ErrorCode::Forbidden, text));
        }
        let tenant = self.0.find(|directory| directory.project(name.as_str())).await?;
        Ok(self.0.open(caller, tenant.ok_or_else(|| Error::project_not_found(&name))?))
    }

    /// The project of a request that names none.
    pub fn own_project<'a>(&'a self, caller: &'a Caller) -> Project<'a> {
        let tenant = caller.token().map_or(&self.0.directory.default, |token| &token.tenant);
        Project { service: &self.0, tenant: Cow::Borrowed(tenant), caller, client: None }
    }

    /// The project that an SQS account stands for. To a project's token there is none but its own.
    pub async fn project_of_account<'a>(
        &'a self,
        caller: &'a Caller,
        account: &str,
    ) -> Result<Option<Project<'a>>> {
        let own = self.own_project(caller);
        if own.account() == account {
            return Ok(Some(own));
        }
        if caller.is_token() {
            return Ok(None);
        }
        let tenant = self.0.find(|directory| directory.account(account)).await?;
        Ok(tenant.map(|tenant| self.0.open(caller, tenant)))
    }

    async fn visible_projects<'a>(&'a self, caller: &'a Caller) -> Result<Vec<Project<'a>>> {
        if caller.is_token() {
            return Ok(vec![self.own_project(caller)]);
        }
        self.0.refresh().await?;
        Ok(self.0.directory.projects().into_iter().map(|tenant| self.0.open(caller, tenant)).collect())
    }

    /// Makes or updates queues of the project `default`, listed in any order, with their subscriptions and schedules.
    /// It deletes nothing.
    pub async fn declare_queues(&self, specs: &[QueueSpec]) -> Result<()> {
        let mut declared = self.0.declared.lock().await;
        *declared = self.own_project(&SERVER).declare_queues(specs).await?;
        Ok(())
    }

    pub async fn export(&self, caller: &Caller, project: Option<&str>, freeze: bool) -> Result<Items> {
        let project = match project {
            Some(name) => Some(self.project(caller, name).await?),
            None => None,
        };
        let name = project.as_ref().map(Project::name);
        let audit = Audit::new(caller, name, if freeze { "server.freeze" } else { "server.export" });
        audit.of(self.0.store.export(name, freeze)).await
    }

    pub async fn import(&self, caller: &Caller, items: Items) -> Result<Imported> {
        let items = self.own_project(caller).confine_imports(items);
        self.0.following(Audit::new(caller, None, "server.import").of(self.0.store.import(items))).await
    }

    /// Keeps tokens, limits and delivery loops in step with the store, whoever changes it, until the server stops.
    /// Returns once the loops have drained.
    pub async fn follow_store(&self) {
        let step = async || self.0.store.watch_documents(Some(self.0.catch_up().await?)).await;
        let follow = async {
            loop {
                if step().await.is_err() {
                    tokio::time::sleep(STORE_RETRY).await;
                }
            }
        };
        tokio::select! {
            () = follow => {}
            () = self.stopping() => {}
        }
        self.0.runners.drain().await;
    }

    pub fn is_store_encrypted(&self) -> bool {
        self.0.store.is_encrypted()
    }

    /// Whether a request for encryption at rest may be taken. A server with no token is a stand-in, and only keeps it.
    pub fn accepts_encryption(&self) -> bool {
        self.is_store_encrypted() || self.0.root_token.is_none()
    }

    /// The time by the store's clock.
    pub fn now(&self) -> ackq_core::Timestamp {
        self.0.store.now()
    }

    pub async fn ready(&self) -> Result<()> {
        if self.is_stopping() {
            return Err(Error::new(ErrorCode::Unavailable, "the server is stopping"));
        }
        self.0.store.ready().await
    }

    /// Asks the server to finish its requests and exit.
    pub fn shut_down(&self, caller: &Caller) {
        Audit::new(caller, None, "server.stop").done();
        self.stop();
    }

    pub fn stop(&self) {
        let _ = self.0.stopping.set(());
    }

    pub fn is_stopping(&self) -> bool {
        self.0.stopping.initialized()
    }

    /// Resolves once the server has been asked to stop.
    pub async fn stopping(&self) {
        self.0.stopping.wait().await;
    }
}

impl Shared {
    fn open<'a>(self: &'a Arc<Self>, caller: &'a Caller, tenant: Arc<Tenant>) -> Project<'a> {
        Project { service: self, tenant: Cow::Owned(tenant), caller, client: None }
    }

    /// Counted from the server's start.
    fn second(&self) -> u32 {
        self.started.elapsed().as_secs() as u32
    }

    async fn find<T>(&self, find: impl Fn(&Directory) -> Option<T>) -> Result<Option<T>> {
        self.directory.find(&*self.store, find).await
    }

    async fn refresh(&self) -> Result<u64> {
        self.directory.refresh(&*self.store).await
    }

    /// Gives the revision of the metadata documents that all now follows.
    async fn catch_up(self: &Arc<Self>) -> Result<u64> {
        let revision = self.refresh().await?;
        self.follow_subscriptions().await.map(|()| revision)
    }

    /// Makes a change to metadata documents, and returns once it is in effect here. If the request is dropped or the store
    /// goes away in between, [`Service::follow_store`] sees to that.
    async fn following<T>(self: &Arc<Self>, change: impl Future<Output = Result<T>>) -> Result<T> {
        let outcome = change.await?;
        let _ = self.catch_up().await;
        Ok(outcome)
    }
}

/// Boxed, so that the timer does not enlarge the future of every request.
pub async fn pause(duration: Duration) {
    if !duration.is_zero() {
        Box::pin(tokio::time::sleep(duration)).await;
    }
}
