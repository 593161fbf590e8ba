//! A queue's subscriptions.

use ackq_core::{
    Expected, RotateSecretRequest, Secret, SubscriptionName, SubscriptionReply, SubscriptionSpec,
    SubscriptionsReply,
};
use reqwest::Method;

use crate::endpoint::Call;
use crate::{Client, Result};

impl Client {
    /// Makes a subscription, or finds one that agrees with `spec`. The flag tells whether it is new.
    /// A signing secret that the server made is in this reply, and in no later one.
    pub async fn create_subscription(
        &self,
        queue: &str,
        spec: &SubscriptionSpec,
    ) -> Result<(SubscriptionReply, bool)> {
        self.queue_call(Method::POST, queue, "/subscriptions")?.json(spec).reply_created().await
    }

    /// All of the queue's, by name.
    pub async fn subscriptions(&self, queue: &str) -> Result<Vec<SubscriptionReply>> {
        let split = |page: SubscriptionsReply| (page.subscriptions, page.next_cursor);
        self.main.all_pages(&self.queue_path(queue, "/subscriptions")?, split).await
    }

    pub async fn subscription(&self, queue: &str, name: &str) -> Result<SubscriptionReply> {
        self.subscription_call(Method::GET, queue, name, "")?.reply().await
    }

    /// Changes what `spec` states, and leaves the rest. A `filter` of `Some(None)` removes the filter.
    pub async fn update_subscription(
        &self,
        queue: &str,
        name: &str,
        spec: &SubscriptionSpec,
    ) -> Result<SubscriptionReply> {
        self.subscription_call(Method::PATCH, queue, name, "")?.json(spec).reply().await
    }

    /// Signs with `secret`, or with one that the server makes. The old one signs beside it for 24 hours.
    pub async fn rotate_secret(
        &self,
        queue: &str,
        name: &str,
        secret: Option<Secret>,
    ) -> Result<SubscriptionReply> {
        let call = self.subscription_call(Method::POST, queue, name, "/rotate-secret")?;
        call.json(&RotateSecretRequest { secret }).reply().await
    }

    /// Deletes the subscription, with its backlog and that backlog's dead letters.
    pub async fn delete_subscription(&self, queue: &str, name: &str) -> Result<()> {
        self.delete_subscription_if(queue, name, Expected::default()).await
    }

    /// The same, unless more messages would go than are expected.
    pub async fn delete_subscription_if(&self, queue: &str, name: &str, expected: Expected) -> Result<()> {
        self.subscription_call(Method::DELETE, queue, name, "")?
            .query(&expected)
            .untimed()
            .send()
            .await
            .map(drop)
    }

    fn subscription_call(&self, method: Method, queue: &str, name: &str, rest: &str) -> Result<Call<'_>> {
        let name: SubscriptionName = name.parse()?;
        self.queue_call(method, queue, &format!("/subscriptions/{name}{rest}"))
    }
}
