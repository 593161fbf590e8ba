//! The rules that concern several queues, or a queue and a document. Every store applies these, so that all refuse
//! the same changes in the same words.

use std::sync::Arc;

use crate::*;

/// A store's queues and metadata documents, as they stand during one change.
pub trait Definitions {
    fn definition(&self, project: &ProjectName, name: &QueueName) -> Option<&Arc<Queue>>;

    /// The stored value under the key of `like`.
    fn document(&self, like: &Document) -> Option<&str>;

    /// The queue called `name` beside `source`, if messages may move there.
    fn destination(&self, source: &Queue, name: &QueueName) -> Option<QueueId> {
        let target = self.definition(&source.project, name)?;
        (target.id != source.id && target.kind == source.kind).then_some(target.id)
    }

    /// After how many attempts the queue's messages become dead letters, and where they go.
    fn last_attempt(&self, queue: &Queue) -> Option<(u32, QueueId)> {
        let settings = &queue.settings;
        Some((settings.max_receives?, self.destination(queue, settings.dead_letter_queue.as_ref()?)?))
    }

    /// Where the queue's acknowledged messages go.
    fn archive(&self, queue: &Queue) -> Option<QueueId> {
        self.destination(queue, queue.settings.archive_queue.as_ref()?)
    }

    /// Where a redrive of `queue` takes a message that came from `origin`.
    fn redrive_destination(
        &self,
        queue: &Queue,
        plan: &RedrivePlan,
        origin: Option<&QueueName>,
    ) -> Result<QueueId, RedriveFailure> {
        let name = plan.to.as_ref().or(origin).ok_or(RedriveFailure::NoSource)?;
        self.destination(queue, name)
            .ok_or_else(|| RedriveFailure::DestinationMissing { queue: name.clone() })
    }

    /// Checks the dead-letter queue and the archive that a queue is to have, unless it had them `before`.
    fn check_destinations(&self, queue: &Queue, before: &Settings) -> Result<()> {
        let settings = &queue.settings;
        for (noun, field, name, earlier) in [
            ("dead-letter queue", "deadLetterQueue", &settings.dead_letter_queue, &before.dead_letter_queue),
            ("archive", "archiveQueue", &settings.archive_queue, &before.archive_queue),
        ] {
            let is_new = |name: &&QueueName| **name != queue.name && earlier.as_ref() != Some(name);
            let Some(name) = name.as_ref().filter(is_new) else { continue };
            let missing = || Error::invalid(format!("the {noun} \"{name}\" does not exist; create it first"));
            let target = self.definition(&queue.project, name).ok_or_else(missing);
            target
                .and_then(|target| queue.check_can_move_to(target))
                .map_err(|error| error.in_field(field))?;
        }
        Ok(())
    }

    fn check_redrive_target(&self, source: &Queue, plan: &RedrivePlan) -> Result<()> {
        let Some(name) = &plan.to else { return Ok(()) };
        let target = self.definition(&source.project, name).ok_or_else(|| Error::queue_not_found(name))?;
        if target.id == source.id {
            return Err(Error::invalid("a queue cannot be redriven into itself").in_field("to"));
        }
        source.check_can_move_to(target).map_err(|error| error.in_field("to"))
    }

    /// Fails while the queue's subscription exists. After a salvage it may not.
    fn check_deletable(&self, queue: &Queue) -> Result<()> {
        let subscription =
            |owner: &Owner| self.definition(&queue.project, &owner.queue)?.link(owner.subscription.as_str());
        match queue.owner.as_ref().and_then(subscription) {
            Some(_) => queue.check_unowned("deleted by itself; delete the subscription"),
            None => Ok(()),
        }
    }

    /// Checks a link that `queue` is to have, apart from cycles and caps. Gives the queues to make for it.
    fn admit_link(&self, queue: &Queue, link: &Link) -> Result<Vec<(QueueName, QueueType, Settings)>> {
        let before = queue.link(link.name.as_str());
        if before.is_some_and(|before| before.backlog != link.backlog) {
            return Err(Error::invalid("a subscription's backlog cannot be changed"));
        }
        if queue.is_broadcast() && link.backlog.is_none() {
            return Err(Error::invalid("on a broadcast queue every subscription copies"));
        }
        let mut keeps_order = queue.is_sequenced();
        if let Some(to) = link.to.as_ref().filter(|_| before.is_none_or(|before| before.to != link.to)) {
            keeps_order |= match self.definition(&queue.project, to) {
                Some(target) => {
                    target.check_unowned("forwarded to").map_err(|error| error.in_field("toQueue"))?;
                    target.is_fifo()
                }
                None if link.subscriber.is_some() => to.has_fifo_suffix(),
                None => return Err(Error::queue_not_found(to)),
            };
        }
        let (None, Some(backlog)) = (before, &link.backlog) else { return Ok(Vec::new()) };
        let kind = QueueType::for_new_queue(backlog, keeps_order.then_some(QueueType::Fifo))?;
        let dead = backlog.dead_letter_name(false)?;
        if let Some(taken) =
            [backlog, &dead].into_iter().find_map(|name| self.definition(&queue.project, name))
        {
            let text = format!("the subscription needs a queue named \"{}\", and one exists", taken.name);
            return Err(Error::new(ErrorCode::QueueExists, text));
        }
        let mut settings = queue.settings.for_backlog(dead.clone());
        if link.subscriber.is_some() {
            // Its delivery policy decides when to give up.
            settings.max_receives = Some(limits::SNS_ATTEMPTS_MAX);
        }
        Ok(vec![(dead, kind, Settings::default()), (backlog.clone(), kind, settings)])
    }

    /// The queues that are deleted with a subscription.
    fn owned_by(&self, queue: &Queue, link: &Link) -> Vec<Arc<Queue>> {
        let dead = link.backlog.as_ref().and_then(|backlog| backlog.dead_letter_name(false).ok());
        let found = link.backlog.iter().chain(&dead).filter_map(|name| self.definition(&queue.project, name));
        found.filter(|found| found.owner.is_some()).cloned().collect()
    }

    /// Hands a change of a queue's settings down to its backlogs, and gives those that change.
    fn backlogs_following(&self, before: &Queue, after: &Queue) -> Vec<Queue> {
        let follow = |link: &Link| {
            let backlog = self.definition(&after.project, link.backlog.as_ref()?)?;
            let settings = backlog.settings.following(&before.settings, &after.settings);
            (settings != backlog.settings).then(|| backlog.revised(settings, after.modified_at))
        };
        after.links.iter().filter_map(follow).collect()
    }

    /// Checks a document that is to replace `expected`.
    fn check_document(&self, document: &Document, expected: Option<&str>) -> Result<()> {
        document.check()?;
        if self.document(document) != expected {
            return Err(Error::new(ErrorCode::Conflict, "the document was changed meanwhile; try again"));
        }
        Ok(())
    }

    /// An import may repeat a document, but not change it.
    fn check_imported_document(&self, document: &Document) -> Result<()> {
        let Document { kind, key, value, .. } = document;
        if self.document(document).is_some_and(|kept| Some(kept) != value.as_deref()) {
            return Err(Error::new(
                ErrorCode::Conflict,
                format!("the {kind:?} document {key:?} exists already"),
            ));
        }
        Ok(())
    }
}
