//! The 21 actions of SNS's API, version 2010-03-31, that do not concern SMS or mobile push.

use ackq_service::Access;

use super::fault::{Fault, INVALID_ACTION, NO_ACTION, Result, echo};
use crate::reply::Operation;

/// The names of the others each have one of these.
const MARKS_OF_OTHERS: [&str; 5] = ["Platform", "Endpoint", "SMS", "PhoneNumber", "OriginationNumbers"];

#[derive(Debug, Clone, Copy, PartialEq, Eq, strum::EnumString, strum::IntoStaticStr)]
pub enum Action {
    AddPermission,
    ConfirmSubscription,
    CreateTopic,
    DeleteTopic,
    GetDataProtectionPolicy,
    GetSubscriptionAttributes,
    GetTopicAttributes,
    ListSubscriptions,
    ListSubscriptionsByTopic,
    ListTagsForResource,
    ListTopics,
    Publish,
    PublishBatch,
    PutDataProtectionPolicy,
    RemovePermission,
    SetSubscriptionAttributes,
    SetTopicAttributes,
    Subscribe,
    TagResource,
    Unsubscribe,
    UntagResource,
}

impl Action {
    pub fn named(name: Option<&str>) -> Result<Self> {
        let name = name.ok_or_else(|| NO_ACTION.with("The request names no action."))?;
        name.parse().map_err(|_| match MARKS_OF_OTHERS.iter().any(|mark| name.contains(mark)) {
            true => INVALID_ACTION
                .with(format!("ackq sends no SMS and no mobile push, so it has no action {}.", echo(name))),
            false => Fault::invalid_action(name),
        })
    }

    pub fn name(self) -> &'static str {
        self.into()
    }

    /// Its name in a policy, where a batch goes by the single action.
    pub fn permission(self) -> &'static str {
        self.name().trim_end_matches("Batch")
    }

    pub fn access(self) -> Access {
        use Action::*;
        match self {
            Publish | PublishBatch => Access::Send,
            CreateTopic => Access::Create,
            // A confirmation's token is its proof.
            ConfirmSubscription
            | GetDataProtectionPolicy
            | GetTopicAttributes
            | ListTagsForResource
            | ListTopics => Access::LookUp,
            GetSubscriptionAttributes | ListSubscriptions | ListSubscriptionsByTopic => Access::Read,
            AddPermission
            | DeleteTopic
            | PutDataProtectionPolicy
            | RemovePermission
            | SetSubscriptionAttributes
            | SetTopicAttributes
            | Subscribe
            | TagResource
            | Unsubscribe
            | UntagResource => Access::Administer,
        }
    }

    pub fn operation(self) -> Operation {
        use Action::*;
        let is_bare = matches!(
            self,
            AddPermission
                | DeleteTopic
                | PutDataProtectionPolicy
                | RemovePermission
                | SetSubscriptionAttributes
                | SetTopicAttributes
                | Unsubscribe
        );
        Operation { name: self.name(), has_output: !is_bare }
    }
}
