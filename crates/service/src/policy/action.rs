//! The 23 actions of SQS's API, version 2012-11-05. A policy names requests of either protocol by these.

use crate::Access;

#[derive(Debug, Clone, Copy, PartialEq, Eq, strum::EnumString, strum::IntoStaticStr)]
pub enum Action {
    AddPermission,
    CancelMessageMoveTask,
    ChangeMessageVisibility,
    ChangeMessageVisibilityBatch,
    CreateQueue,
    DeleteMessage,
    DeleteMessageBatch,
    DeleteQueue,
    GetQueueAttributes,
    GetQueueUrl,
    ListDeadLetterSourceQueues,
    ListMessageMoveTasks,
    ListQueueTags,
    ListQueues,
    PurgeQueue,
    ReceiveMessage,
    RemovePermission,
    SendMessage,
    SendMessageBatch,
    SetQueueAttributes,
    StartMessageMoveTask,
    TagQueue,
    UntagQueue,
}

impl Action {
    pub fn name(self) -> &'static str {
        self.into()
    }

    pub fn access(self) -> Access {
        use Action::*;
        match self {
            SendMessage | SendMessageBatch => Access::Send,
            ReceiveMessage => Access::Receive,
            DeleteMessage | DeleteMessageBatch | ChangeMessageVisibility | ChangeMessageVisibilityBatch => {
                Access::Settle
            }
            CreateQueue => Access::Create,
            GetQueueAttributes | GetQueueUrl | ListDeadLetterSourceQueues | ListQueueTags | ListQueues => {
                Access::LookUp
            }
            ListMessageMoveTasks => Access::Read,
            AddPermission
            | CancelMessageMoveTask
            | DeleteQueue
            | PurgeQueue
            | RemovePermission
            | SetQueueAttributes
            | StartMessageMoveTask
            | TagQueue
            | UntagQueue => Access::Administer,
        }
    }

    /// What it counts as in the policy of a topic.
    pub(super) fn on_topic(self) -> Option<&'static str> {
        use Action::*;
        match self {
            SendMessage | SendMessageBatch => Some("Publish"),
            ReceiveMessage => Some("Subscribe"),
            DeleteQueue => Some("DeleteTopic"),
            SetQueueAttributes => Some("SetTopicAttributes"),
            _ => None,
        }
    }

    /// Its name in a policy, where a batch goes by the single action.
    pub fn permission(self) -> &'static str {
        self.name().trim_end_matches("Batch")
    }
}
