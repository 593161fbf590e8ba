//! Gathers the figures that monitoring shows.

use std::sync::Arc;
use std::time::{Duration, Instant};

use ackq_core::*;

use super::access::SERVER;
use super::{Access, Caller, Service, budgets};

const PROTOCOLS: [&str; 3] = ["http", "sqs", "sns"];
const OPERATIONS: [&str; 4] = ["send", "receive", "settle", "other"];

const STORE_BUDGET: &str = "store_bytes";
const STALL_POLL: Duration = Duration::from_millis(200);

#[derive(Clone, Copy)]
pub enum Protocol {
    Http,
    Sqs,
    Sns,
}

#[derive(Default)]
pub(super) struct RequestTimes([[Histogram; OPERATIONS.len()]; PROTOCOLS.len()]);

#[derive(Debug)]
pub struct Measurements {
    /// Empty while the store is stalled or away.
    pub projects: Vec<ProjectMeasurements>,
    /// Only for the root, since they tell of every project.
    pub server: Option<ServerMeasurements>,
}

#[derive(Debug)]
pub struct ProjectMeasurements {
    pub name: ProjectName,
    pub queues: Vec<(Arc<Queue>, QueueStats)>,
    pub subscriptions: Vec<SubscriptionReply>,
    pub limits: Vec<LimitUse>,
    /// The calls that each rate has refused.
    pub refused: [(Limit, u64); Limit::RATES.len()],
    pub budgets: Vec<(&'static str, Use)>,
}

#[derive(Debug)]
pub struct ServerMeasurements {
    /// None while the store is stalled or away.
    pub store: Option<Figures>,
    pub is_store_ready: bool,
    pub memory_limit_bytes: u64,
    pub budgets: Vec<(&'static str, Use)>,
    /// By protocol and operation.
    pub requests: Vec<(&'static str, &'static str, Latencies)>,
    pub wrong_tokens: u64,
}

impl Service {
    pub fn note_request(&self, protocol: Protocol, access: Access, began: Instant) {
        let operation = match access {
            Access::Send => 0,
            Access::Receive => 1,
            Access::Settle => 2,
            _ => 3,
        };
        self.0.request_times.0[protocol as usize][operation].observe(began.elapsed());
    }

    /// Those of every project, subscriptions' backlogs included.
    pub async fn all_queues(&self) -> Result<Vec<(Arc<Queue>, QueueStats)>> {
        let mut queues = Vec::new();
        for project in self.visible_projects(&SERVER).await? {
            queues.extend(project.all_queues(Listing { backlogs: true, ..Listing::default() }).await?);
        }
        Ok(queues)
    }

    /// All that the caller may see. The operator is told of the server even while its store does not answer.
    pub async fn measure(&self, caller: &Caller) -> Result<Measurements> {
        if caller.is_token() {
            let _turn = self.own_project(caller).tenant.accounts.scan().await?;
            let projects = self.unless_stalled(self.measure_projects(caller)).await?;
            return Ok(Measurements { projects, server: None });
        }
        let stored = async {
            let _turn = self.0.budgets.unassigned.scan().await?;
            let (projects, figures) = (self.measure_projects(caller).await?, self.0.store.figures().await?);
            Ok((projects, Some(figures), self.0.store.ready().await.is_ok()))
        };
        let (projects, store, is_store_ready) = match self.unless_stalled(stored).await {
            Err(error) if error.code == ErrorCode::Unavailable => (Vec::new(), None, false),
            stored => stored?,
        };
        let requests = PROTOCOLS.into_iter().zip(&self.0.request_times.0).flat_map(|(protocol, times)| {
            OPERATIONS
                .into_iter()
                .zip(times)
                .map(move |(operation, times)| (protocol, operation, times.read()))
        });
        let pools = self.0.budgets.pools.iter().map(|pool| Use { used: pool.used(), most: pool.capacity() });
        let of_store = self.0.store.memory().map(|memory| (STORE_BUDGET, memory.whole));
        let server = ServerMeasurements {
            store,
            is_store_ready,
            memory_limit_bytes: self.0.budgets.memory_limit_bytes,
            budgets: budgets::NAMES.into_iter().zip(pools).chain(of_store).collect(),
            requests: requests.collect(),
            wrong_tokens: self.0.guesses.lock().total,
        };
        Ok(Measurements { projects, server: Some(server) })
    }

    async fn unless_stalled<T>(&self, work: impl Future<Output = Result<T>>) -> Result<T> {
        let stalled = async {
            loop {
                tokio::time::sleep(STALL_POLL).await;
                match self.0.store.ready().await {
                    Err(error) if error.code == ErrorCode::Unavailable => return Err(error),
                    _ => {}
                }
            }
        };
        tokio::select! {
            biased;
            outcome = work => outcome,
            stall = stalled => stall,
        }
    }

    async fn measure_projects(&self, caller: &Caller) -> Result<Vec<ProjectMeasurements>> {
        let memory = self.0.store.memory();
        let (mut projects, documents) = (Vec::new(), self.0.store.documents(SUBSCRIPTION_KIND).await?);
        for project in self.visible_projects(caller).await? {
            let everything = Listing { backlogs: true, limit: usize::MAX, ..Listing::default() };
            let queues = match caller.narrowed() {
                Some(token) => project.list_covered(token, &everything).await?,
                None => project.all_queues(everything).await?,
            };
            let accounts = project.tenant.accounts.all();
            let uses = accounts.map(|account| Use { used: account.held(), most: account.allowance() });
            let of_store = memory.as_ref().and_then(|memory| memory.projects.get(project.name()));
            projects.push(ProjectMeasurements {
                budgets: budgets::NAMES
                    .into_iter()
                    .zip(uses)
                    .chain(of_store.map(|&of| (STORE_BUDGET, of)))
                    .collect(),
                name: project.name().clone(),
                subscriptions: project.subscriptions_among(&queues, &documents).await?,
                queues,
                limits: project.limits().await?.limits,
                refused: Limit::RATES.map(|rate| (rate, project.tenant.rates.of(rate).refused())),
            });
        }
        Ok(projects)
    }
}
