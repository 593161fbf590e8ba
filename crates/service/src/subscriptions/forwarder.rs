//! The target that moves messages into another queue of their project, each in one step.

use std::collections::HashMap;
use std::sync::Arc;

use ackq_core::{ErrorCode, Handle, NewMessage, QueueName, Settlement};
use ackq_delivery::{Delivery, Outcome, Target};
use async_trait::async_trait;
use bytestring::ByteString;
use parking_lot::Mutex;

use crate::project::OwnedProject;

pub struct Forwarder {
    pub(super) project: OwnedProject,
    pub to: QueueName,
    pub runs: Arc<Runs>,
    /// As in SNS, a missing queue fails the message.
    pub is_sns: bool,
}

/// The messages of each FIFO group that were claimed together. The loop delivers them one by one, and a sync for
/// each would keep a backlog from ever catching up with batched sends, so the first takes the rest along.
#[derive(Default)]
pub struct Runs(Mutex<HashMap<Option<ByteString>, Run>>);

struct Run {
    handles: Vec<Handle>,
    contents: Vec<NewMessage>,
    has_moved: bool,
}

impl Runs {
    pub fn note<'a>(&self, claimed: impl Iterator<Item = &'a Delivery>) {
        let run = |group: &[&Delivery]| {
            let (handles, contents) =
                group.iter().filter_map(|delivery| handle_and_content(delivery)).unzip();
            (group[0].group_id.clone(), Run { handles, contents, has_moved: false })
        };
        let claimed = Vec::from_iter(claimed);
        let groups = claimed.chunk_by(|a, b| a.group_id == b.group_id);
        self.0
            .lock()
            .extend(groups.filter(|group| group.iter().all(|delivery| delivery.flaw.is_none())).map(run));
    }

    /// What is left to move for this delivery.
    fn due(&self, delivery: &Delivery) -> (Vec<Handle>, Vec<NewMessage>) {
        let mut runs = self.0.lock();
        let is_its = |run: &&Run| delivery.handle.is_some_and(|handle| run.handles.contains(&handle));
        let Some(run) = runs.get(&delivery.group_id).filter(is_its) else {
            return handle_and_content(delivery).into_iter().unzip();
        };
        let due =
            if run.has_moved { Default::default() } else { (run.handles.clone(), run.contents.clone()) };
        if run.handles.last() == delivery.handle.as_ref() {
            runs.remove(&delivery.group_id);
        }
        due
    }

    fn note_moved(&self, delivery: &Delivery, handles: &[Handle]) {
        if let Some(run) = self.0.lock().get_mut(&delivery.group_id) {
            run.has_moved |= run.handles == handles;
        }
    }
}

#[async_trait]
impl Target for Forwarder {
    async fn deliver(&self, delivery: &Delivery) -> Outcome {
        if let Some(reason) = delivery.flaw.clone() {
            return Outcome::Rejected { reason };
        }
        let (handles, contents) = self.runs.due(delivery);
        if handles.is_empty() {
            return Outcome::Settled;
        }
        let how = Settlement::Forward { to: self.to.clone(), group: delivery.group_id.clone(), contents };
        let failures = match self.project.borrow().settle(&handles, &how).await {
            Ok(failures) => failures,
            Err(error) if error.code == ErrorCode::QueueNotFound => {
                let reason = missing_target(&self.to, self.is_sns);
                return if self.is_sns { Outcome::Rejected { reason } } else { Outcome::down(reason) };
            }
            Err(error) => return Outcome::down(error.message),
        };
        if let Some(failure) =
            failures.into_iter().find(|failure| failure.error.code != ErrorCode::MessageNotFound)
        {
            return Outcome::down(failure.error.message);
        }
        self.runs.note_moved(delivery, &handles);
        Outcome::Settled
    }
}

/// Its handle, and what filters look at.
fn handle_and_content(delivery: &Delivery) -> Option<(Handle, NewMessage)> {
    let content =
        NewMessage { attributes: delivery.attributes.clone(), ..NewMessage::new(delivery.body.clone()) };
    Some((delivery.handle?, content))
}

pub fn missing_target(to: &QueueName, is_sns: bool) -> String {
    match is_sns {
        true => format!("the queue \"{to}\" does not exist; messages are dead letters until it does"),
        false => format!("the queue \"{to}\" was deleted; messages wait until there is one of that name"),
    }
}
