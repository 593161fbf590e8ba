//! Holds requests of any protocol to the `Deny` statements of their queue's or topic's policy, if tokens are checked.

mod action;
mod denial;

use std::collections::HashMap;
use std::sync::Arc;

use ackq_core::{Error, ErrorCode, Handle, Queue, Result, SQS_POLICY};
use parking_lot::RwLock;

pub use self::action::Action;
use self::denial::Denial;
use super::Project;
use super::access::Who;

/// A cache whose policies have more text than this starts afresh.
const CACHED_BYTES_MAX: usize = 2 << 20;

/// The policies that were read lately.
#[derive(Default)]
pub(super) struct Policies(RwLock<Cache>);

#[derive(Default)]
struct Cache {
    by_text: HashMap<String, Arc<[Denial]>>,
    bytes: usize,
}

impl Policies {
    fn denials(&self, text: &str) -> Arc<[Denial]> {
        if let Some(denials) = self.0.read().by_text.get(text) {
            return denials.clone();
        }
        let (denials, mut cache) = (Arc::<[_]>::from(Denial::all_in(text)), self.0.write());
        if cache.bytes > CACHED_BYTES_MAX {
            *cache = Cache::default();
        }
        cache.bytes += text.len();
        cache.by_text.insert(text.into(), denials.clone());
        denials
    }
}

impl Project<'_> {
    fn is_bound_by_policies(&self) -> bool {
        matches!(self.caller.who, Who::Root | Who::Token(_))
    }

    /// Why a new policy must be refused, if it must.
    pub fn unenforceable_part(&self, policy: &str) -> Option<String> {
        if !self.is_bound_by_policies() || policy.is_empty() {
            return None;
        }
        let part = Denial::all_in(policy).into_iter().find_map(|denial| denial.unknown_part)?;
        Some(format!(
            "ackq cannot enforce a Deny with {part}. It enforces one whose Principal is \"*\" and whose Condition, if \
             any, is Bool on aws:SecureTransport"
        ))
    }

    /// As [`Project::queue_or_hint`], for a request that does what `action` does in SQS.
    pub async fn queue_for(&self, action: Action, name_or_id: &str) -> Result<Arc<Queue>> {
        let queue = self.queue_or_hint(name_or_id).await?;
        self.check_policy(action, &queue).map(|()| queue)
    }

    /// A handle whose queue is missing or out of reach is left to fail alone.
    pub async fn check_policies_of(&self, action: Action, handles: &[Handle]) -> Result<()> {
        if !self.is_bound_by_policies() || !self.service.store.may_have_policies() {
            return Ok(());
        }
        for run in handles.chunk_by(|a, b| a.queue == b.queue) {
            match self.queue(&run[0].queue.to_string()).await {
                Ok(queue) => self.check_policy(action, &queue)?,
                Err(error) if matches!(error.code, ErrorCode::QueueNotFound | ErrorCode::Forbidden) => {}
                Err(error) => return Err(error),
            }
        }
        Ok(())
    }

    pub fn check_policy(&self, action: Action, queue: &Queue) -> Result<()> {
        use Action::*;
        let mends =
            matches!(action, GetQueueUrl | GetQueueAttributes | SetQueueAttributes | RemovePermission);
        if !queue.name.has_topic_suffix() {
            self.check_denials("sqs", action.permission(), mends, queue)?;
        }
        match action.on_topic().filter(|_| queue.is_broadcast()) {
            Some(action) => self.check_topic_policy(action, queue),
            None => Ok(()),
        }
    }

    /// `action` is one of SNS's.
    pub fn check_topic_policy(&self, action: &str, topic: &Queue) -> Result<()> {
        let mends = matches!(action, "GetTopicAttributes" | "SetTopicAttributes" | "RemovePermission");
        self.check_denials("sns", action, mends, topic)
    }

    /// No policy may keep the root from an action that `mends` it.
    fn check_denials(&self, service: &str, action: &str, mends: bool, queue: &Queue) -> Result<()> {
        let is_bound = self.is_bound_by_policies() && (self.caller.is_token() || !mends);
        let Some(text) = queue.settings.sqs.get(SQS_POLICY).filter(|_| is_bound) else { return Ok(()) };
        let (denials, action) = (self.service.policies.denials(text), format!("{service}:{action}"));
        let name = queue.name.topic();
        let Some(denial) = denials.iter().find(|denial| denial.applies(&action, name, self.caller.is_secure))
        else {
            return Ok(());
        };
        let detail = match &denial.unknown_part {
            Some(part) => format!(
                ", since ackq cannot evaluate a Deny with {part}; the root token can set another Policy"
            ),
            None if !denial.applies(&action, name, true) => " without TLS".into(),
            None => String::new(),
        };
        let owner = if service == "sqs" { "SQS policy of the queue" } else { "policy of the topic" };
        Err(Error::new(ErrorCode::Forbidden, format!("the {owner} \"{name}\" denies {action}{detail}")))
    }
}
