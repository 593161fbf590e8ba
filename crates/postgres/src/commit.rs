//! Submits requests to their lanes, and commits each lane's transactions.

use std::sync::Arc;
use std::time::{Duration, Instant};

use ackq_core::{Error, ErrorCode, QueueId, Result};
use tokio::sync::oneshot;
use tokio_postgres::Row;

use crate::database::{Call, Fault, WAIT_MAX, call, int};
use crate::lane::{Flow, Place, Step, WEIGHT_MAX, Work};
use crate::long_polls::Readiness;
use crate::node::Node;
use crate::plan::{Plan, shard};

/// About what a waiting request holds besides its messages or handles.
const REQUEST_BYTES: usize = 4096;
const STALE_TRIES_MAX: usize = 50;

impl Node {
    /// If the future is dropped, the work is too, unless its transaction has begun.
    pub async fn submit<W: Work<Self>>(&self, work: W) -> Result<W::Reply> {
        let (lane, flow) = (&self.lanes[shard(work.queue())], self.flow_of(&work));
        if lane.running_for() > WAIT_MAX {
            return Err(Fault::behind().into());
        }
        let memory = self.admission.lock().take(&flow, (REQUEST_BYTES + work.held_bytes()) as u64)?;
        // A second more for each MiB, so that a large send with many copies can still be answered.
        let running_max = WAIT_MAX + Duration::from_secs(work.weight() as u64 >> 20);
        let (waiter, reply) = oneshot::channel();
        let ticket = lane.add(&flow, work, Some((waiter, memory)))?;
        let mut place = Place::new(lane, flow, ticket, reply);
        if let Some(reply) = place.reply_within(WAIT_MAX).await {
            return reply;
        }
        if place.withdraw() {
            return Err(Fault::behind().into());
        }
        let slow = || Err(Fault::Unknown("the database is slow to answer".into()).into());
        place.reply_within(running_max).await.unwrap_or_else(slow)
    }

    /// For work that nobody waits for, and that is bounded by what the lanes have already done.
    pub fn submit_detached<W: Work<Self>>(&self, work: W) {
        _ = self.lanes[shard(work.queue())].add(&self.flow_of(&work), work, None);
    }

    /// Work on a queue that is gone fails when it is planned.
    fn flow_of<W: Work<Self>>(&self, work: &W) -> Flow {
        let project = self.catalog.read().queue(work.queue()).map(|queue| queue.project.clone());
        Flow { project: project.unwrap_or_default(), is_sending: W::IS_SEND }
    }

    pub async fn run_lane(self: Arc<Self>, index: usize) {
        let lane = &self.lanes[index];
        while let Some(steps) = lane.take() {
            if steps.is_empty() {
                lane.arrived.notified().await;
                continue;
            }
            let mut transactions = vec![steps];
            while let Some(steps) = transactions.pop() {
                lane.set_running(true);
                let outcome = self.commit(&steps).await;
                lane.set_running(false);
                match outcome {
                    Ok(results) => {
                        steps.into_iter().zip(results).for_each(|(step, rows)| step.finish(rows, &self))
                    }
                    // Nothing was stored. A send that finds no room must not take acknowledgements down with it.
                    Err(error) if steps.len() > 1 && error.code != ErrorCode::Unavailable => {
                        transactions.extend(steps.into_iter().rev().map(|step| vec![step]));
                    }
                    Err(error) => steps.into_iter().for_each(|step| step.finish(Err(error.clone()), &self)),
                }
            }
        }
    }

    async fn commit(self: &Arc<Self>, steps: &[Box<dyn Step<Self>>]) -> Result<Vec<Result<Vec<Row>>>> {
        self.renew().await?;
        for _ in 0..STALE_TRIES_MAX {
            let (calls, are_called) = self.plan(steps);
            let began = Instant::now();
            let mut results = match self.database.transact(&calls).await {
                Ok(results) => results,
                Err(Fault::Stale) => {
                    self.refresh().await?;
                    continue;
                }
                Err(fault) => return Err(self.report(fault)),
            };
            self.commits.observe(began.elapsed());
            let reports: Vec<_> =
                results.pop().into_iter().flatten().map(|row| Readiness::new(&row)).collect();
            self.publish(&reports);
            let mut results = results.into_iter().skip(1);
            let mut rows =
                |is_called: bool| if is_called { results.next().unwrap_or_default() } else { Vec::new() };
            return Ok(are_called.into_iter().map(|is_called| is_called.map(&mut rows)).collect());
        }
        Err(Fault::Stale.into())
    }

    /// The transaction's calls, and for each step whether one is its own.
    fn plan<'a>(&self, steps: &'a [Box<dyn Step<Self>>]) -> (Vec<Call<'a>>, Vec<Result<bool>>) {
        let ((now, may_expire), is_running) = (self.moment(), self.timeline.lock().is_running());
        let catalog = self.catalog.read();
        let (mut plan, mut calls) =
            (Plan::new(&self.database, &self.near_cap, &catalog), Vec::with_capacity(steps.len() + 2));
        let mut add = |call: Option<Call<'a>>| call.map(|call| calls.push(call)).is_some();
        let are_called = steps.iter().map(|step| step.call(&mut plan).map(&mut add)).collect();
        let (queues, stamps): (Vec<_>, Vec<_>) = plan.stamps.into_iter().unzip();
        let (locks, is_frozen) = (Vec::from_iter(plan.locks), catalog.is_frozen);
        let may_expire = may_expire && !is_frozen;
        calls.insert(
            0,
            call!("enter", locks, queues.clone(), stamps, is_frozen, int(now.0), is_running, may_expire),
        );
        if !plan.streams.is_empty() {
            let (streams, bytes_maxes): (Vec<_>, Vec<_>) = plan.streams.into_iter().unzip();
            calls.push(call!("trim_broadcasts", streams, bytes_maxes));
        }
        calls.push(call!("readiness", queues));
        (calls, are_called)
    }

    fn report(&self, fault: Fault) -> Error {
        match &fault {
            Fault::Full => *self.last_full.lock() = Some(Instant::now()),
            Fault::Refused(reason) => tracing::error!(reason, "PostgreSQL refused a transaction"),
            _ => self.beat_now.notify_one(),
        }
        fault.into()
    }
}

/// A request that shares its call with no other, and whose reply is the call's rows.
struct Alone(QueueId, Box<MakeCall>);

type MakeCall = dyn Fn(&mut Plan<'_>) -> Result<Call<'static>> + Send + Sync;

impl Work<Node> for Alone {
    type Reply = Vec<Row>;

    fn queue(&self) -> QueueId {
        self.0
    }

    fn weight(&self) -> usize {
        WEIGHT_MAX / 16
    }

    fn call<'a>(all: &'a [Self], plan: &mut Plan<'_>) -> Result<Option<Call<'a>>> {
        all[0].1(plan).map(Some)
    }

    fn replies(_: &[Self], rows: Vec<Row>, _: &Arc<Node>) -> Result<Vec<Self::Reply>> {
        Ok(vec![rows])
    }
}

impl Node {
    pub async fn submit_call(
        &self,
        queue: QueueId,
        call: impl Fn(&mut Plan<'_>) -> Result<Call<'static>> + Send + Sync + 'static,
    ) -> Result<Vec<Row>> {
        self.submit(Alone(queue, Box::new(call))).await
    }
}
