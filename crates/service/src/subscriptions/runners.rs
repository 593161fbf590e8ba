//! Keeps one delivery loop running for each stored subscription that is not paused.

use std::collections::BTreeMap;
use std::sync::{Arc, Weak};
use std::time::Duration;

use ackq_core::{
    Document, Error, ErrorCode, Fingerprint, Membership, ProjectName, Result, SUBSCRIPTION_KIND, Timestamp,
};
use ackq_delivery::net::without_reply;
use ackq_delivery::{DeliveryLoop, Event, Options, Progress, Status};
use parking_lot::Mutex;
use tokio::sync::oneshot;
use tokio::task::JoinHandle;
use tokio_util::task::AbortOnDropHandle;

use super::document::SubscriptionDocument;
use super::reports::{Report, Reports};
use super::source::QueueSource;
use super::target::target;
use crate::access::SERVER;
use crate::{Project, Shared};

/// How long a delivery may go on once its subscription is changed or the server stops.
const DRAIN: Duration = Duration::from_secs(5);
const REPORT_PERIOD: Duration = Duration::from_secs(1);

#[derive(Default)]
pub struct Runners {
    /// Held from reading the documents to acting on them, so that an older reading never undoes a newer one.
    turn: tokio::sync::Mutex<()>,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    /// By the project and key of the document.
    runners: BTreeMap<(ProjectName, String), Runner>,
    /// The loops of deleted subscriptions, until they have drained.
    leaving: Vec<JoinHandle<()>>,
    /// While there are other nodes.
    exchange: Option<Exchange>,
}

struct Exchange {
    others: Vec<Reports>,
    _task: AbortOnDropHandle<()>,
}

#[derive(Default)]
struct Runner {
    /// The document that it was last brought up to, and the nodes that shared its work then.
    text: String,
    membership: Option<Membership>,
    status: Status,
    /// The deliveries of its last report, and when that number was new.
    delivered: u64,
    delivered_at: Option<Timestamp>,
    /// No loop could be made of its document.
    is_broken: bool,
    /// Dropping it stops the loop.
    stop: Option<oneshot::Sender<()>>,
    task: Option<JoinHandle<()>>,
}

/// Whose deliveries and failures a status counts.
#[derive(Clone, Copy)]
pub(super) enum Counted {
    AllNodes,
    ThisNode,
}

impl Runners {
    /// The state and the last error are those of all nodes.
    pub(super) fn report(&self, document: &Document, counted: Counted) -> Report {
        let key = (document.project.clone(), document.key.clone());
        let State { runners, exchange, .. } = &mut *self.state.lock();
        let (own, name) = (runners.get_mut(&key).map(Runner::report).unwrap_or_default(), report_name(&key));
        let others =
            exchange.iter().flat_map(|exchange| &exchange.others).filter_map(|reports| reports.get(&name));
        let all = Report::of_all(&others.chain([&own]).collect::<Vec<_>>());
        match counted {
            Counted::AllNodes => all,
            Counted::ThisNode => Report { delivered: own.delivered, failed: own.failed, ..all },
        }
    }

    fn own_reports(&self) -> Reports {
        let runners = &mut self.state.lock().runners;
        let reports = runners.iter_mut().map(|(key, runner)| (report_name(key), runner.report()));
        reports.filter(|(_, report)| *report != Report::default()).collect()
    }

    /// For a server that is stopping: ends every loop, and waits for its deliveries.
    pub async fn drain(&self) {
        let _turn = self.turn.lock().await;
        let State { runners, mut leaving, .. } = std::mem::take(&mut *self.state.lock());
        leaving.extend(runners.into_values().filter_map(|runner| runner.task));
        futures_util::future::join_all(leaving).await;
    }
}

impl Shared {
    /// Starts, restarts and stops loops until they match the stored documents.
    pub(crate) async fn follow_subscriptions(self: &Arc<Self>) -> Result<()> {
        let _turn = self.runners.turn.lock().await;
        if self.stopping.initialized() {
            return Ok(());
        }
        let membership = self.store.membership();
        let documents = self.store.documents(SUBSCRIPTION_KIND).await?.into_iter();
        let mut documents: BTreeMap<_, _> = documents
            .filter_map(|document| Some(((document.project, document.key), document.value?)))
            .collect();
        {
            let State { runners, leaving, exchange } = &mut *self.runners.state.lock();
            if membership.nodes == 1 {
                *exchange = None;
            } else if exchange.is_none() {
                let _task = AbortOnDropHandle::new(tokio::spawn(keep_exchanging(Arc::downgrade(self))));
                *exchange = Some(Exchange { others: Vec::new(), _task });
            }
            leaving.retain(|task| !task.is_finished());
            let deleted = runners.extract_if(.., |key, _| !documents.contains_key(key));
            leaving.extend(deleted.filter_map(|(_, runner)| runner.task));
            let follows =
                |runner: &Runner, text: &str| runner.text == text && runner.membership == Some(membership);
            documents.retain(|key, text| !runners.get(key).is_some_and(|runner| follows(runner, text)));
        }
        for (key, text) in documents {
            let Some(tenant) = self.find(|directory| directory.project(key.0.as_str())).await? else {
                continue;
            };
            let planned = match plan(&self.open(&SERVER, tenant), &key.1, &text, membership).await {
                Err(error) if error.code == ErrorCode::Unavailable => return Err(error),
                planned => planned,
            };
            if let Err(error) = &planned {
                tracing::error!(project = key.0.as_str(), "a subscription cannot run: {error}");
            }
            self.runners.state.lock().runners.entry(key).or_default().restart(text, membership, planned);
        }
        Ok(())
    }
}

async fn keep_exchanging(service: Weak<Shared>) {
    while let Some(service) = service.upgrade() {
        let own = serde_json::to_vec(&service.runners.own_reports()).expect("reports have text for keys");
        if let Ok(others) = service.store.exchange_reports(own).await {
            let others = others.iter().filter_map(|bytes| serde_json::from_slice(bytes).ok()).collect();
            if let Some(exchange) = &mut service.runners.state.lock().exchange {
                exchange.others = others;
            }
        }
        drop(service);
        tokio::time::sleep(REPORT_PERIOD).await;
    }
}

fn report_name((project, key): &(ProjectName, String)) -> String {
    format!("{project}/{key}")
}

/// None for a subscription that is paused, that ackq sends nothing for, or whose concurrency is all dealt out to other nodes.
async fn plan(
    project: &Project<'_>,
    key: &str,
    text: &str,
    membership: Membership,
) -> Result<Option<DeliveryLoop<QueueSource>>> {
    let document = SubscriptionDocument::parse(text)?;
    let seed = Fingerprint::of(&[key.as_bytes()]).0;
    let concurrency =
        membership.share_of(document.options.concurrency, u16::from_le_bytes([seed[0], seed[1]]).into());
    if document.options.paused || concurrency == 0 {
        return Ok(None);
    }
    let label = format!("the subscription \"{}\" of \"{}\"", document.name, document.queue);
    let placed = |error: Error| error.at(&label);
    let queue =
        project.queue(document.backlog.as_ref().unwrap_or(&document.queue).as_str()).await.map_err(placed)?;
    let policy = document.sns.as_ref().filter(|_| document.is_webhook()).map(|sns| sns.policy_in_force());
    let throttle = policy.transpose().map_err(placed)?.and_then(|policy| policy.rate_per_second());
    let options =
        Options {
            concurrency: concurrency as usize,
            rate_per_second: document.options.rate_per_second.into_iter().chain(throttle).min().map(|rate| {
                f64::from(rate) * f64::from(concurrency) / f64::from(document.options.concurrency)
            }),
            until_empty: false,
            drain: DRAIN,
        };
    let runs = Arc::default();
    let Some(target) = target(project, &document, &runs).map_err(placed)? else { return Ok(None) };
    let takes_runs =
        queue.is_fifo() && document.link().to.is_some() && document.options.rate_per_second.is_none();
    let delivery = DeliveryLoop::new(
        QueueSource::new(project, queue, &document, takes_runs.then_some(runs)),
        target,
        options,
    );
    let project = project.name().clone();
    Ok(Some(delivery.on_event(move |event| log(project.as_str(), &label, event))))
}

impl Runner {
    fn report(&mut self) -> Report {
        let Progress { delivered, failed, last_error, last_error_at, backing_off, .. } = self.status.read();
        if std::mem::replace(&mut self.delivered, delivered) != delivered {
            self.delivered_at = Some(Timestamp::now());
        }
        let (delivered_at, is_down, is_broken) = (self.delivered_at, backing_off, self.is_broken);
        Report { delivered, delivered_at, failed, is_down, is_broken, last_error, last_error_at }
    }

    /// The new loop waits for the old one, so that the two together keep the order and the concurrency.
    fn restart(
        &mut self,
        text: String,
        membership: Membership,
        planned: Result<Option<DeliveryLoop<QueueSource>>>,
    ) {
        (self.text, self.membership, self.stop) = (text, Some(membership), None);
        self.is_broken = planned.is_err();
        let delivery = match planned {
            Ok(Some(delivery)) => delivery.report_to(self.status.clone()),
            Ok(None) => return,
            Err(error) => return self.status.note_error(&error.message),
        };
        let ((stop, stopped), earlier, status) = (oneshot::channel(), self.task.take(), self.status.clone());
        self.stop = Some(stop);
        self.task = Some(tokio::spawn(async move {
            if let Some(earlier) = earlier {
                let _ = earlier.await;
            }
            if let Err(halted) = delivery.run(async { _ = stopped.await }).await {
                status.note_error(&halted.0);
            }
        }));
    }
}

/// One message's failure is kept with the message, and shown in the status.
fn log(project: &str, label: &str, event: Event<'_>) {
    match event {
        Event::TargetDown { reason } => {
            tracing::warn!(project, reason = without_reply(reason), "{label} waits for its target");
        }
        Event::TargetBack => tracing::info!(project, "{label} delivers again"),
        Event::SourceAway { reason } => tracing::warn!(project, reason, "{label} cannot claim messages"),
        Event::Unacknowledged { count, reason } => {
            tracing::warn!(project, count, reason, "{label} may deliver some messages again");
        }
        _ => {}
    }
}
