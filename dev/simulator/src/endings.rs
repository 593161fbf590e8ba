//! How a run ends once its crashes are over: with proof of progress, or with damage at rest.

use std::sync::Arc;
use std::time::Duration;

use ackq_core::snapshot::Item;
use ackq_core::{Clock, Filter, Schedule, Store};
use ackq_embedded::stepped::{Geometry, MemoryDisk, Setup, check_disk, salvage_disk};
use ackq_embedded::{Report, StorageError};
use anyhow::{Context, Result, ensure};

use crate::clients::export;
use crate::model::Outcome;
use crate::process::{Process, Request};
use crate::queues::{REPLAY, TICKS};
use crate::run::Run;

/// What an idle store may keep beyond twice its live data, in segments.
const ALLOWANCE_SEGMENTS: usize = 13;
/// What a stored message or a remembered ID may add to its body.
const OVERHEAD_BYTES: usize = 200;

impl Run<'_> {
    /// With no more faults, and no more space than before, all can be drained and sends work again.
    pub fn recover_and_drain(&mut self) -> Result<()> {
        let process = self.start()?;
        if !self.is_plain {
            self.end_schedules(&process)?;
        }
        self.rest_until_idle(&process)?;
        self.audit(&process)?;
        self.check_size(&process)?;
        for _ in 0..1000 {
            if self.model.stored().next().is_none() {
                break;
            }
            self.pass(Duration::from_secs(301 * 24 * 3600));
            for queue in 0..self.queues.len().min(TICKS) {
                let receive = self.clients(&process).receive(queue);
                self.succeed(&process, receive)?;
                while !self.model.claims.is_empty() {
                    let acknowledge = self.clients(&process).acknowledge();
                    self.succeed(&process, acknowledge)?;
                }
            }
            self.audit(&process)?;
        }
        ensure!(self.model.stored().next().is_none(), "some messages are never delivered");
        if let Some(replay) = self.queues.get(REPLAY) {
            process.finish(process.store.purge(replay, &Filter::default()))??;
        }
        self.rest(&process)?;
        self.check_size(&process)?;
        self.check_conversion_has_ended(&process)?;
        let send = self.clients(&process).send();
        self.succeed(&process, send).context("after the drain")
    }

    /// No run may stay owed without a refusal. They are deleted, since a store with schedules is never idle.
    fn end_schedules(&mut self, process: &Process) -> Result<()> {
        self.audit(process)?;
        self.rest(process)?;
        self.audit(process)?;
        let (store, queue) = (&process.store, &self.queues[TICKS]);
        self.model.schedules.are_ending = true;
        for Schedule { name, next_at, .. } in process.finish(store.schedules(queue, "", usize::MAX))?? {
            ensure!(
                next_at.is_none_or(|next_at| next_at > store.now()),
                "{name} is overdue and does not run"
            );
            process.finish(store.delete_schedule(queue, name.as_str()))??;
        }
        Ok(())
    }

    fn succeed(&mut self, process: &Process, request: Request) -> Result<()> {
        let outcome = process.finish(request)?;
        if let Outcome::Sent { reply: Err(error), .. }
        | Outcome::Received { reply: Err(error), .. }
        | Outcome::Acknowledged { reply: Err(error), .. } = outcome
        {
            return Err(error).context("the store makes no progress");
        }
        self.model.judge(outcome)
    }

    fn rest(&mut self, process: &Process) -> Result<()> {
        for _ in 0..6 {
            process.settle()?;
            self.pass(Duration::from_secs(6));
        }
        process.settle()?;
        self.judge_answers(process)
    }

    /// An expiry is a write, and a store that writes keeps spare segments.
    fn rest_until_idle(&mut self, process: &Process) -> Result<()> {
        let messages = || -> Result<usize> {
            let items = process.finish(export(&*process.store))??;
            Ok(items.iter().filter(|item| matches!(item, Item::Message(_))).count())
        };
        loop {
            let before = messages()?;
            self.rest(process)?;
            if messages()? == before {
                return Ok(());
            }
        }
    }

    fn check_size(&mut self, process: &Process) -> Result<()> {
        let size = |item: &Item| match item {
            Item::Message(message) => {
                OVERHEAD_BYTES + message.body.len() + 3 * message.last_error.as_ref().map_or(0, String::len)
            }
            Item::Queue { .. } | Item::Redrive { .. } => 10 * OVERHEAD_BYTES,
            Item::Reply { sent, .. } => sent.len() * OVERHEAD_BYTES,
            _ => OVERHEAD_BYTES,
        };
        let live: usize = process.finish(export(&*process.store))??.iter().map(size).sum();
        let (used, allowance) =
            (self.disk.0.lock().used_bytes(), ALLOWANCE_SEGMENTS * self.geometry.segment_bytes as usize);
        ensure!(used <= 2 * live + allowance, "{live} live bytes take {used} on disk");
        Ok(())
    }

    /// A flipped bit stops the store, or costs one message in plain view, or lies where it does no harm.
    pub fn suffer_damage(&mut self) -> Result<()> {
        let process = self.start()?;
        self.audit(&process)?;
        self.work(&process)?;
        process.settle()?;
        self.judge_answers(&process)?;
        self.audit(&process)?;
        process.settle()?;
        drop(process);
        ensure!(self.check()?.problems.is_empty(), "a check finds damage in a sound store");

        self.disk.0.lock().flip_bit();
        self.tally.bit_flips += 1;
        let (problems, process) = (self.check()?.problems, self.start());
        self.model.may_be_damaged = !problems.is_empty();
        match process {
            Ok(process) => {
                self.work(&process)?;
                self.rest(&process)?;
                if self.try_audit(&process)? {
                    return Ok(());
                }
                let failure = process.finish(process.store.failure())?;
                ensure!(
                    failure.message.contains("`ackq salvage"),
                    "the store fails with no way on: {failure}"
                );
            }
            Err(StorageError::Damaged { .. }) => {}
            Err(error) => return Err(error.into()),
        }
        self.tally.refused_starts += 1;
        ensure!(!problems.is_empty(), "a check misses damage that stops the store");
        self.salvage()
    }

    fn check(&mut self) -> Result<Report> {
        Ok(check_disk(Arc::new(self.disk.clone()), self.keys.keyring())?)
    }

    /// The damage was to no body, so every body must come through, though maybe in another queue.
    fn salvage(&mut self) -> Result<()> {
        let (disk, clock) = (Arc::new(MemoryDisk::default()), self.clock.clone() as Arc<dyn Clock>);
        let setup = Setup { seed: Some(0), ..Setup::new(disk, Geometry::MEMORY, clock) };
        let fresh = Process::start(setup, self.random.fork())?;
        let report =
            fresh.finish(salvage_disk(Arc::new(self.disk.clone()), self.keys.keyring(), &*fresh.store))??;
        ensure!(!report.problems.is_empty(), "a salvage lists no damage");
        let items = fresh.finish(export(&*fresh.store))??;
        for (number, content) in self.model.stored().filter(|(number, _)| !self.model.may_be_gone(*number)) {
            let is_it = |item: &Item| matches!(item, Item::Message(message) if message.body == content.body);
            ensure!(items.iter().any(is_it), "a salvage loses message {number}: {report:?}");
        }
        Ok(())
    }
}
