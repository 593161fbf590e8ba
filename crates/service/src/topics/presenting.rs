//! Makes a stored copy into what its SNS subscriber gets.

use std::sync::Arc;

use ackq_core::arn::{Arn, REGION_DEFAULT};
use ackq_core::*;
use ackq_delivery::targets::{
    SNS_MESSAGE_ID, SNS_MESSAGE_TYPE, SNS_RAW_DELIVERY, SNS_SUBSCRIPTION_ARN, SNS_TOPIC_ARN,
};

use super::envelope::{self, Envelope, Kind};
use crate::{Project, Shared};

/// A certificate's path is these two around its name.
pub const CERTIFICATE_PATH: [&str; 2] = ["/SimpleNotificationService-", ".pem"];

/// Always 20 digits with no leading zero, as on AWS, so that it sorts alike as text and as a number.
pub fn sequence_number(seq: u64) -> u128 {
    10_u128.pow(19) + u128::from(seq)
}

/// A topic's numbers are not those of its queues.
pub fn topic_sequence_number(seq: u64) -> u128 {
    sequence_number(0) + 1000 * u128::from(seq)
}

/// Why raw delivery to a queue fails for this copy, if it does.
pub fn flaw_for_sqs(message: &Message) -> Option<String> {
    let count = message.attributes.len();
    let has_texts =
        message.origin.publication.as_ref().is_some_and(|publication| publication.texts.is_some());
    let is_raw = message.subscriber.as_ref().is_some_and(|subscriber| subscriber.is_raw);
    (is_raw && !has_texts && count > limits::ATTRIBUTES_MAX).then(|| {
        format!(
            "raw delivery takes at most {} attributes, and the message has {count}",
            limits::ATTRIBUTES_MAX
        )
    })
}

impl Project<'_> {
    /// Leaves other messages as they are.
    pub(crate) async fn present(&self, messages: &mut [Message]) -> Result<()> {
        if messages.iter().all(|message| message.subscriber.is_none()) {
            return Ok(());
        }
        // Boxed, so that it does not enlarge the future of every receive.
        Box::pin(self.present_copies(messages)).await
    }

    /// Other readers may share the page, so one with copies is made anew.
    pub(crate) async fn present_page(&self, page: Arc<LivePage>) -> Result<Arc<LivePage>> {
        if page.messages.iter().all(|message| message.subscriber.is_none()) {
            return Ok(page);
        }
        let mut messages = page.messages.clone();
        self.present(&mut messages).await.map(|()| Arc::new(LivePage::new(messages)))
    }

    async fn present_copies(&self, messages: &mut [Message]) -> Result<()> {
        let wrap = |(place, message): (usize, &mut Message)| Some((place, self.unpack(message)?));
        let (places, mut envelopes): (Vec<_>, Vec<_>) =
            messages.iter_mut().enumerate().filter_map(wrap).unzip();
        self.service.sign(&mut envelopes).await?;
        for (place, envelope) in places.into_iter().zip(envelopes) {
            messages[place].body = envelope.to_text();
        }
        Ok(())
    }

    /// Makes a copy into its raw form, and gives the envelope that is to be its body, if it has one.
    fn unpack(&self, message: &mut Message) -> Option<Envelope> {
        let subscriber = message.subscriber.take()?;
        let publication = publication_of(message);
        if let Some(texts) = &publication.texts {
            message.body = texts.get(&subscriber.protocol).unwrap_or(&message.body).clone();
            message.attributes.clear();
        }
        let is_fifo = subscriber.topic.is_fifo_topic();
        if is_fifo && message.seq.is_none() {
            (message.group_id, message.dedup_id) = (None, None);
        }
        if subscriber.is_raw {
            return None;
        }
        let (topic_arn, server_url) =
            (self.topic_arn(&subscriber, &publication), self.service.url(&publication));
        Some(Envelope {
            message_id: publication.id,
            sequence_number: subscriber.topic_seq.map(|seq| topic_sequence_number(seq).to_string()),
            subject: publication.subject.clone(),
            message: std::mem::take(&mut message.body),
            timestamp: publication.at.unwrap_or(message.sent_at),
            signature_version: (!is_fifo).then(|| envelope::signature_version(publication.signs_with_sha256)),
            unsubscribe_url: Some(format!(
                "{server_url}/?Action=Unsubscribe&SubscriptionArn={topic_arn}:{}",
                subscriber.id
            )),
            message_attributes: envelope::shown(std::mem::take(&mut message.attributes)),
            topic_arn,
            server_url: server_url.into(),
            ..Envelope::default()
        })
    }

    /// The headers of its push, as attributes. None for a message that is no copy, and so has its own.
    pub(crate) fn push_headers(&self, message: &Message) -> Option<Attributes> {
        let (subscriber, publication) = (message.subscriber.as_ref()?, publication_of(message));
        let topic_arn = self.topic_arn(subscriber, &publication);
        let mut headers = headers(Kind::Notification, publication.id, &topic_arn);
        headers
            .insert(SNS_SUBSCRIPTION_ARN.into(), Attribute::string(format!("{topic_arn}:{}", subscriber.id)));
        headers.extend(subscriber.is_raw.then(|| (SNS_RAW_DELIVERY.into(), Attribute::string("true"))));
        Some(headers)
    }

    pub(super) fn topic_arn(&self, subscriber: &Subscriber, publication: &Publication) -> String {
        let region = publication.region.as_deref().unwrap_or(REGION_DEFAULT);
        let account = publication.account.as_deref().unwrap_or(self.account());
        Arn::new("sns", region, account, subscriber.topic.topic()).to_string()
    }
}

/// A message that was forwarded to its topic from another queue has none of its own.
fn publication_of(message: &Message) -> Arc<Publication> {
    let stand_in = || Arc::new(Publication { id: message.message_id, ..Publication::default() });
    message.origin.publication.clone().unwrap_or_else(stand_in)
}

pub(super) fn headers(kind: Kind, id: MessageId, topic_arn: &str) -> Attributes {
    [(SNS_MESSAGE_TYPE, kind.into()), (SNS_MESSAGE_ID, &*id.to_string()), (SNS_TOPIC_ARN, topic_arn)]
        .map(|(name, value)| (name.to_owned(), Attribute::string(value)))
        .into()
}

impl Shared {
    pub(super) fn url<'a>(&'a self, publication: &'a Publication) -> &'a str {
        self.public_url.as_ref().or(publication.server_url.as_ref()).unwrap_or(&self.own_url)
    }

    /// Signs those that have a signature version.
    pub(super) async fn sign(&self, envelopes: &mut [Envelope]) -> Result<()> {
        let unsigned: Vec<_> =
            envelopes.iter_mut().filter(|envelope| envelope.signature_version.is_some()).collect();
        if unsigned.is_empty() {
            return Ok(());
        }
        let key = self.signer.key(&*self.store).await?;
        let digests: Vec<_> = unsigned.iter().map(|envelope| envelope.digest()).collect();
        let [start, end] = CERTIFICATE_PATH;
        for (envelope, signature) in unsigned.into_iter().zip(self.signer.sign(key, &digests).await?) {
            envelope.signature = Some(signature);
            envelope.signing_cert_url =
                Some(format!("{}{start}{}{end}", envelope.server_url, key.certificate_name));
        }
        Ok(())
    }
}
