use std::collections::BTreeMap;
use std::sync::Arc;

use ackq_core::*;
use tokio_postgres::Row;

use crate::database::{Call, call, int, only};
use crate::lane::{MESSAGE_WEIGHT, Work};
use crate::node::Node;
use crate::page::column;
use crate::plan::{Plan, key};
use crate::route::{Outlook, Route, Screened};

/// By so many attempts every retry delay has reached its maximum.
const DOUBLINGS_MAX: u32 = 32;

/// Handles of one queue.
struct Settling {
    handles: Vec<Handle>,
    how: Settlement,
    /// Of a forward, as the next.
    verdicts: Verdicts,
    copies_weight: usize,
}

impl Node {
    pub async fn settle(
        &self,
        project: &ProjectName,
        handles: &[Handle],
        how: &Settlement,
    ) -> Result<Vec<Failure>> {
        how.check(handles.len())?;
        let mut by_queue = BTreeMap::<_, Vec<usize>>::new();
        handles
            .iter()
            .enumerate()
            .for_each(|(index, handle)| by_queue.entry(handle.queue).or_default().push(index));
        let mut failures = Vec::new();
        for (queue, indices) in by_queue {
            let is_ours = |catalog: &crate::catalog::Catalog| {
                catalog
                    .check_not_frozen()
                    .map(|()| catalog.queue(queue).is_ok_and(|queue| queue.project == *project))
            };
            if self.look(is_ours).await? {
                match self.submit(self.settling(project, handles, how, &indices)).await {
                    Ok(failed) => {
                        failures.extend(
                            failed.into_iter().map(|(place, error)| Failure { index: indices[place], error }),
                        );
                        continue;
                    }
                    // The queue was deleted just now.
                    Err(error) if error == Error::queue_not_found(queue) => {}
                    Err(error) => return Err(error),
                }
            }
            failures.extend(
                indices.into_iter().map(|index| Failure { index, error: Error::queue_not_found(queue) }),
            );
        }
        failures.sort_by_key(|failure| failure.index);
        Ok(failures)
    }

    /// The part of a settlement that is for the handles at `indices`.
    fn settling(
        &self,
        project: &ProjectName,
        handles: &[Handle],
        how: &Settlement,
        indices: &[usize],
    ) -> Settling {
        let handles = indices.iter().map(|&index| handles[index]).collect();
        let Settlement::Forward { to, group, contents } = how else {
            return Settling::new(handles, how.clone());
        };
        let contents: Vec<_> = indices.iter().map(|&index| contents[index].clone()).collect();
        let outlook = {
            let catalog = self.catalog.read();
            catalog
                .named(project, to.as_str())
                .map(|target| Outlook::of(&catalog, target))
                .unwrap_or_default()
        };
        let verdicts = Verdicts::new(&outlook.filters, contents.iter());
        let how = Settlement::Forward { to: to.clone(), group: group.clone(), contents };
        Settling { handles, how, verdicts, copies_weight: outlook.weight }
    }

    /// Undoes a claim that nobody was told of.
    pub(super) fn give_back(&self, handles: Vec<Handle>) {
        let how = Settlement::Release { reason: None, delay_seconds: Some(0), counted: false };
        self.submit_detached(Settling::new(handles, how));
    }
}

impl Settling {
    fn new(handles: Vec<Handle>, how: Settlement) -> Self {
        Self { handles, how, verdicts: Verdicts::default(), copies_weight: 0 }
    }
}

impl Work<Node> for Settling {
    /// The places of the handles that failed.
    type Reply = Vec<(usize, Error)>;

    fn queue(&self) -> QueueId {
        self.handles[0].queue
    }

    fn weight(&self) -> usize {
        self.handles.len() * (MESSAGE_WEIGHT + self.copies_weight)
    }

    fn held_bytes(&self) -> usize {
        let contents = if let Settlement::Forward { contents, .. } = &self.how { &contents[..] } else { &[] };
        size_of_val(&self.handles[..]) + contents.iter().map(NewMessage::size).sum::<usize>()
    }

    fn can_join(&self, first: &Self) -> bool {
        matches!(self.how, Settlement::Acknowledge | Settlement::Hide { .. }) && self.how == first.how
    }

    fn call<'a>(all: &'a [Self], plan: &mut Plan<'_>) -> Result<Option<Call<'a>>> {
        let (first, queue) = (&all[0], plan.queue_to_change(all[0].queue())?);
        let handles = || all.iter().flat_map(|settling| &settling.handles);
        let archive = plan.catalog.archive(queue);
        if first.how == Settlement::Acknowledge && !queue.is_fifo() && archive.is_none() {
            let (firsts, lasts, sent_ats) = ranges(handles());
            return Ok(Some(call!("acknowledge_ranges", key(queue.id), firsts, lasts, sent_ats)));
        }
        let seqs: Vec<_> = handles().map(|handle| int(handle.seq)).collect();
        let sent_ats: Vec<_> = handles().map(|handle| int(handle.sent_at.0)).collect();
        let claims: Vec<_> = handles().map(|handle| handle.claim as i32).collect();
        let (seconds, keeps_claim, is_counted) = match &first.how {
            Settlement::Acknowledge => {
                archive.map(|id| plan.queue(id)).transpose()?;
                let (archive, name) = (archive.map(key), queue.name.to_string());
                return Ok(Some(call!("acknowledge", key(queue.id), seqs, sent_ats, claims, archive, name)));
            }
            Settlement::Forward { to, contents, .. } => {
                let target = plan
                    .catalog
                    .named(&queue.project, to.as_str())
                    .ok_or_else(|| Error::queue_not_found(to))?;
                let stops = route(
                    plan.catalog,
                    target,
                    target.settings.delay_seconds,
                    Hindrances::of(contents.iter()),
                );
                let passages = first.verdicts.passages(&stops, contents.iter());
                let way = Route::new(plan, &stops, &[Screened { size: contents.len(), passages }], false)?;
                return Ok(Some(way.add_to(call!("forward", key(queue.id), seqs, sent_ats, claims))));
            }
            Settlement::Hide { seconds, .. } => (Some(*seconds), true, false),
            Settlement::Release { delay_seconds, counted, .. } => (*delay_seconds, false, *counted),
            Settlement::DeadLetter { .. } => (Some(0), false, true),
        };
        let waits = if seconds.is_none() && is_counted {
            // One jitter for the batch keeps what was released together in order.
            let jitter = fastrand::f64();
            (0..=DOUBLINGS_MAX)
                .map(|attempts| int(queue.settings.retry_delay.millis(attempts, jitter)))
                .collect()
        } else {
            vec![i64::from(seconds.unwrap_or(0)) * 1000]
        };
        let (mut attempts_max, dead_letter_queue) =
            plan.catalog.last_attempt(queue).filter(|_| is_counted).unzip();
        if let Settlement::DeadLetter { .. } = first.how {
            attempts_max = Some(0);
        }
        dead_letter_queue.map(|id| plan.queue(id)).transpose()?;
        Ok(Some(call!(
            "hide",
            key(queue.id),
            seqs,
            sent_ats,
            claims,
            waits,
            first.how.reason().map(|reason| plan.cipher.encrypt("reason", reason.as_bytes())),
            keeps_claim,
            !keeps_claim && !is_counted,
            !first.how.takes_any_handle(),
            attempts_max.map(|most| most as i32),
            dead_letter_queue.map(key),
            queue.name.to_string(),
        )))
    }

    fn replies(all: &[Self], rows: Vec<Row>, node: &Arc<Node>) -> Result<Vec<Self::Reply>> {
        let row = only(rows)?;
        let mut starts = Vec::with_capacity(all.len());
        all.iter().fold(0, |start, settling| {
            starts.push(start);
            start + settling.handles.len()
        });
        let mut replies = vec![Vec::new(); all.len()];
        let no_dead_letter_queue = || match node.catalog.read().queue(all[0].queue()) {
            Ok(queue) => Error::no_dead_letter_queue(&queue.name),
            Err(gone) => gone,
        };
        let failures: [(_, &dyn Fn() -> Error); 3] = [
            ("gone", &Error::message_not_found),
            ("lapsed", &Error::handle_expired),
            ("refused", &no_dead_letter_queue),
        ];
        for (name, error) in failures {
            for place in column::<i64>(&row, name).map(|position| position as usize - 1) {
                let request = starts.partition_point(|&start| start <= place) - 1;
                replies[request].push((place - starts[request], error()));
            }
        }
        Ok(replies)
    }
}

/// The first and the last number, and the time of sending, of each stretch of messages that have it in common.
fn ranges<'a>(handles: impl Iterator<Item = &'a Handle>) -> (Vec<i64>, Vec<i64>, Vec<i64>) {
    let mut messages: Vec<_> = handles.map(|handle| (int(handle.seq), int(handle.sent_at.0))).collect();
    messages.sort_unstable();
    let stretches = messages.chunk_by(|a, b| b.0 - a.0 <= 1 && a.1 == b.1);
    stretches.map(|stretch| (stretch[0].0, stretch[stretch.len() - 1].0, stretch[0].1)).collect()
}
