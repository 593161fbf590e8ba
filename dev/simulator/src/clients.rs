//! Makes up the clients' requests.

use std::sync::Arc;

use ackq_core::snapshot::{Item, StoredMessage};
use ackq_core::*;
use fastrand::Rng;
use futures_util::{FutureExt, StreamExt, TryStreamExt, stream};

use crate::keys::RESCHEDULED;
use crate::model::*;
use crate::process::Request;
use crate::queues::*;
use crate::schedules::{CRON, SCHEDULES};

pub struct Clients<'a> {
    pub store: Arc<dyn Store>,
    pub queues: &'a [Arc<Queue>],
    pub model: &'a mut Model,
    pub random: &'a mut Rng,
    pub wall: Timestamp,
    pub is_plain: bool,
}

pub async fn export(store: &dyn Store) -> Result<Vec<Item>> {
    store.export(None, false).await?.try_collect().await
}

impl Clients<'_> {
    /// `sending` out of 100 requests are sends.
    pub fn any(&mut self, sending: u32) -> Request {
        if self.random.u32(..100) < sending {
            return self.send();
        }
        match self.random.u32(..if self.is_plain { 100 } else { 135 }) {
            0..40 => {
                let queue = self.random.usize(..self.queues.len().min(REPLAY));
                self.receive(queue)
            }
            40..75 => self.acknowledge(),
            75..86 => self.release(),
            86..89 => self.repeat_send(),
            89..92 => self.redrive(),
            92..95 => self.purge(),
            95..97 => self.tag(),
            97 => self.import(),
            98..100 => self.slow_export(),
            100..110 => self.receive(KEYED),
            110..114 => self.receive(ORDERS),
            114..116 => self.cancel(),
            116..119 => self.reschedule(),
            119..122 => self.replay(),
            122..125 => self.change_schedule(),
            _ => self.publish(),
        }
    }

    pub fn send(&mut self) -> Request {
        let queue = [0, 0, 2, STRICT, BRIEF, KEYED, KEYED, ORDERS]
            [self.random.usize(..if self.is_plain { 5 } else { 8 })];
        let (first, count) = (self.model.next_number(), self.random.usize(1..=5));
        let contents = (first..first + count).map(|number| self.message(queue, number)).collect();
        let batch = self.model.sending(queue, contents, self.random.u32(..4) == 0, self.wall);
        self.send_batch(batch)
    }

    fn message(&mut self, queue: usize, number: usize) -> NewMessage {
        let len =
            if self.random.u32(..8) == 0 { self.random.usize(..1500) } else { self.random.usize(..120) };
        let mut message =
            NewMessage::new(format!("{number}:{}", self.random.alphanumeric().to_string().repeat(len)));
        if self.random.u32(..5) == 0 {
            message.attributes.insert("number".into(), Attribute::string(number.to_string()));
        }
        if self.queues[queue].is_fifo() {
            message.group_id = Some(self.random.u32(..4).to_string().into());
            message.dedup_id = (self.random.u32(..3) == 0).then(|| self.random.u32(..30).to_string().into());
        } else if self.random.u32(..12) == 0 {
            // Such stragglers are what compaction has to move.
            message.delay_seconds = Some(if queue == BRIEF { 60 } else { 300 * limits::DAY_SECONDS });
        }
        if !self.is_plain && !self.queues[queue].is_fifo() {
            message.group_id = self.random.bool().then(|| self.random.u32(..4).to_string().into());
            message.priority =
                self.random.choice(Priority::all().collect::<Vec<_>>()).filter(|level| *level != RESCHEDULED);
        }
        if queue == KEYED {
            message.key = Some(self.key().into());
            message.on_conflict = self.random.bool().then_some(OnConflict::Replace);
        }
        message
    }

    fn key(&mut self) -> String {
        format!("key-{}", self.random.u32(..12))
    }

    fn repeat_send(&mut self) -> Request {
        let batch = (0..self.model.batches.len()).rev().filter(|&batch| self.model.may_repeat(batch));
        let reach = if self.random.bool() { 3 } else { 40 };
        match batch.into_iter().nth(self.random.usize(..reach)) {
            Some(batch) => self.send_batch(batch),
            None => self.acknowledge(),
        }
    }

    fn send_batch(&mut self, batch: usize) -> Request {
        let SentBatch { queue, messages, has_key, .. } = &self.model.batches[batch];
        let contents = messages.iter().map(|&number| self.model.content(number)).collect();
        let checked = Batch::new(
            &self.queues[*queue],
            contents,
            has_key.then(|| Repeat::IdempotencyKey(batch.to_string())),
        );
        let store = self.store.clone();
        async move { store.send(checked?).await }
            .map(move |reply| Outcome::Sent { batch, reply })
            .boxed_local()
    }

    fn publish(&mut self) -> Request {
        let marks = (0..self.random.usize(1..=4)).map(|_| self.random.bool()).collect();
        let numbers = self.model.topic.publishing(marks, self.wall);
        let contents = numbers.clone().map(|number| self.model.topic.content(number)).collect();
        let (store, checked) = (self.store.clone(), Batch::new(&self.queues[TOPIC], contents, None));
        async move { store.send(checked?).await }
            .map(|reply| Outcome::Published { numbers, reply })
            .boxed_local()
    }

    pub fn receive(&mut self, queue: usize) -> Request {
        let (store, definition) = (self.store.clone(), self.queues[queue].clone());
        let (request, asked_at, were_gone) =
            (Receive::up_to(self.random.usize(1..=8)), self.wall, self.model.gone);
        Box::pin(async move {
            Outcome::Received {
                queue,
                asked_at,
                were_gone,
                reply: store.receive(&definition, &request).await,
            }
        })
    }

    fn take_claims(&mut self) -> (Vec<Claim>, Vec<Handle>) {
        let claims = &mut self.model.claims;
        let mut taken: Vec<_> =
            claims.drain(claims.len().saturating_sub(self.random.usize(1..=8))..).collect();
        taken.sort_by_key(|claim| claim.number);
        taken.dedup_by_key(|claim| claim.number);
        taken.into_iter().map(|claim| (claim, claim.handle)).unzip()
    }

    pub fn acknowledge(&mut self) -> Request {
        let (claims, handles) = self.take_claims();
        let (store, removal) = (self.store.clone(), self.model.acknowledging(&claims));
        Box::pin(async move {
            let reply = store.settle(&ProjectName::default(), &handles, &Settlement::Acknowledge).await;
            Outcome::Acknowledged { removal, claims, reply }
        })
    }

    fn release(&mut self) -> Request {
        let (claims, handles) = self.take_claims();
        claims.iter().for_each(|claim| self.model.releasing(claim.number));
        let reason = self.random.bool().then(|| "it failed".into());
        let how = Settlement::Release {
            reason,
            delay_seconds: Some(self.random.u32(..3)),
            counted: self.random.bool(),
        };
        let gives_up = !self.is_plain && self.random.u32(..4) == 0;
        let how = if gives_up { Settlement::DeadLetter { reason: None } } else { how };
        let store = self.store.clone();
        Box::pin(async move {
            store.settle(&ProjectName::default(), &handles, &how).map(|_| Outcome::Other).await
        })
    }

    fn redrive(&mut self) -> Request {
        let (store, queue) = (self.store.clone(), self.queues[[1, 3][self.random.usize(..2)]].clone());
        let plan = RedrivePlan { rate_per_second: self.random.bool().then_some(2), ..RedrivePlan::default() };
        Box::pin(async move { store.start_redrive(&queue, plan).map(|_| Outcome::Other).await })
    }

    /// One at a time, so that the purge cannot come after another's start.
    fn replay(&mut self) -> Request {
        if std::mem::replace(&mut self.model.is_starting_replay, true) {
            return self.acknowledge();
        }
        let (store, archive, replay) =
            (self.store.clone(), self.queues[ARCHIVE].clone(), self.queues[REPLAY].clone());
        let (to, rate_per_second) = (Some(replay.name.clone()), self.random.bool().then_some(2));
        let start = async move {
            if store.redrives(&archive).await?.iter().all(|redrive| redrive.status != RedriveStatus::Running)
            {
                store.purge(&replay, &Filter::default()).await?;
                store
                    .start_redrive(
                        &archive,
                        RedrivePlan { to, rate_per_second, copy: true, ..Default::default() },
                    )
                    .await?;
            }
            Ok(())
        };
        start.map(|_: Result<()>| Outcome::ReplayStarted).boxed_local()
    }

    fn cancel(&mut self) -> Request {
        let (store, queue, key) = (self.store.clone(), self.queues[KEYED].clone(), self.key());
        let asked = self.model.next_moment();
        self.model.keys.cancelling(&key, asked);
        Box::pin(async move { Outcome::Cancelled { reply: store.cancel(&queue, &key).await, key, asked } })
    }

    fn reschedule(&mut self) -> Request {
        let (store, queue, key) = (self.store.clone(), self.queues[KEYED].clone(), self.key());
        let delay_seconds = self.random.bool().then(|| self.random.u32(..3));
        let change = Reschedule { priority: Some(RESCHEDULED), delay_seconds, deliver_at: None };
        Box::pin(
            async move { Outcome::Rescheduled(store.reschedule(&queue, &key, change).await.map(Box::new)) },
        )
    }

    /// Creates, pauses or resumes one.
    fn change_schedule(&mut self) -> Request {
        let (store, queue) = (self.store.clone(), self.queues[TICKS].clone());
        let (name, paused) =
            (SCHEDULES[self.random.usize(..SCHEDULES.len())], Some(self.random.u32(..5) == 0));
        let change = async move {
            let (cron, message) = (Some(CRON.into()), Some(NewMessage::new(name)));
            let spec = ScheduleSpec { name: Some(name.parse()?), cron, message, paused, timezone: None };
            let seen = store.schedule(&queue, name).await.ok();
            let schedule = match &seen {
                Some(current) => spec.apply(&queue, current, store.now())?,
                None => spec.create(&queue, store.now())?,
            };
            store.put_schedule(&queue, schedule.clone(), seen.as_ref()).await.map(|()| Box::new(schedule))
        };
        change.map(Outcome::Scheduled).boxed_local()
    }

    fn purge(&mut self) -> Request {
        let chosen = self.model.stored_in(STRICT).take(self.random.usize(1..4));
        let (numbers, id): (Vec<_>, Vec<_>) = chosen.unzip();
        if id.is_empty() {
            return self.acknowledge();
        }
        let (store, queue, removal) =
            (self.store.clone(), self.queues[STRICT].clone(), self.model.removing(numbers, false));
        Box::pin(async move {
            Outcome::Purged { removal, reply: store.purge(&queue, &Filter { id, ..Filter::default() }).await }
        })
    }

    fn tag(&mut self) -> Request {
        self.model.tag_asked += 1;
        let (store, tag) = (self.store.clone(), self.model.tag_asked);
        let change = async move {
            let queue = store.queue(&ProjectName::default(), QUEUES[0]).await?;
            let mut settings = queue.settings.clone();
            let earlier = settings.tags.insert("tag".into(), format!("{tag:09}"));
            if earlier > settings.tags.get("tag").cloned() {
                return Err(Error::new(ErrorCode::Conflict, "a later change came first"));
            }
            store.update_queue(&queue, settings).await.map(drop)
        };
        change.map(move |reply| Outcome::Tagged { tag, reply }).boxed_local()
    }

    fn import(&mut self) -> Request {
        let name = "imported".parse().expect("a plain name");
        let definition = Box::new(Queue { id: QueueId::from_bits(1), name, ..(*self.queues[1]).clone() });
        let message = |seq| {
            let (message_id, body) = (MessageId::from_u128(seq as u128), "x".repeat(900).into());
            Item::Message(Box::new(StoredMessage {
                message_id,
                seq: seq as u64,
                body,
                ..StoredMessage::default()
            }))
        };
        let items = [Item::Queue { definition, next_seq: 99, expired: 0 }]
            .into_iter()
            .chain((1..=IMPORTED_MESSAGES).map(message));
        let (store, items) =
            (self.store.clone(), stream::iter(items).then(|item| pause().map(|()| Ok(item))).boxed());
        Box::pin(async move { Outcome::Imported { reply: store.import(items).await.map(drop) } })
    }

    /// Its messages may be removed, and their segments reused, while it reads.
    fn slow_export(&mut self) -> Request {
        let store = self.store.clone();
        let read = async move {
            store.export(None, false).await?.then(|item| pause().map(|()| item)).try_collect().await
        };
        read.map(Outcome::Exported).boxed_local()
    }
}

/// Lets others run once.
fn pause() -> impl Future<Output = ()> + Send {
    let mut has_paused = false;
    std::future::poll_fn(move |_| match std::mem::replace(&mut has_paused, true) {
        true => std::task::Poll::Ready(()),
        false => std::task::Poll::Pending,
    })
}
