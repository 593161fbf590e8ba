//! What SNS's real clients cannot show: exact wording, races, a moved clock, and topics that meet ackq's own API.

mod links;
mod native;
mod undeliverable;
mod wording;

use serde_json::{Value, json};
use url::form_urlencoded::Serializer;

use crate::harness::{ACCOUNT, Answer, Queue, Sqs, answer, eventually, text};

type Parameters<'a> = &'a [(&'a str, &'a str)];

struct Topic<'a> {
    server: &'a Sqs,
    arn: String,
}

impl Sqs {
    async fn sns(&self, action: &str, parameters: Parameters<'_>) -> Answer {
        let mut form = Serializer::new(format!("Action={action}&Version=2010-03-31"));
        let form = form.extend_pairs(parameters).finish();
        self.query("/", &form).await
    }

    async fn create_topic(&self, name: &str) -> Topic<'_> {
        let fifo = [("Attributes.entry.1.key", "FifoTopic"), ("Attributes.entry.1.value", "true")];
        let attributes = if name.ends_with(".fifo") { &fifo[..] } else { &[] };
        let topic = self.topic(name);
        assert_eq!(
            self.sns("CreateTopic", &[&[("Name", name)], attributes].concat()).await.element("TopicArn"),
            topic.arn
        );
        topic
    }

    fn topic(&self, name: &str) -> Topic<'_> {
        Topic { server: self, arn: format!("arn:aws:sns:us-east-1:{ACCOUNT}:{name}") }
    }

    async fn native_get(&self, path: &str) -> Value {
        answer(self.http.get(format!("{}/v1/projects/default{path}", self.url))).await.ok()
    }
}

impl Topic<'_> {
    async fn call(&self, action: &str, parameters: Parameters<'_>) -> Answer {
        self.server.sns(action, &[&[("TopicArn", &*self.arn)], parameters].concat()).await
    }

    async fn try_subscribe(&self, protocol: &str, endpoint: &str, attributes: Parameters<'_>) -> Answer {
        let name = |number: usize, part| format!("Attributes.entry.{}.{part}", number + 1);
        let names: Vec<_> =
            (0..attributes.len()).map(|number| [name(number, "key"), name(number, "value")]).collect();
        let mut parameters =
            vec![("Protocol", protocol), ("Endpoint", endpoint), ("ReturnSubscriptionArn", "true")];
        for ([key_name, value_name], (key, value)) in names.iter().zip(attributes) {
            parameters.extend([(&**key_name, *key), (value_name, value)]);
        }
        self.call("Subscribe", &parameters).await
    }

    async fn subscribe(&self, queue: &Queue<'_>, attributes: Parameters<'_>) -> String {
        self.try_subscribe("sqs", &queue.arn, attributes).await.element("SubscriptionArn").into()
    }

    /// Gives the message's ID.
    async fn publish(&self, message: &str, more: Parameters<'_>) -> String {
        self.call("Publish", &[&[("Message", message)], more].concat()).await.element("MessageId").into()
    }
}

impl Answer {
    #[track_caller]
    fn refuses(&self, status: u16, code: &str, message: &str) {
        let said = self.element("Message").replace("&quot;", "\"");
        assert_eq!((self.status, self.element("Code"), &*said), (status, code, message));
    }

    #[track_caller]
    fn is_invalid(&self, what: &str) {
        self.refuses(400, "InvalidParameter", &format!("Invalid parameter: {what}"));
    }

    fn count(&self, element: &str) -> usize {
        self.text.matches(&format!("<{element}>")).count()
    }
}

fn envelope(message: &Value) -> Value {
    serde_json::from_str(text(&message["Body"])).unwrap()
}

async fn next_message(queue: &Queue<'_>) -> Value {
    let wanted = json!({"WaitTimeSeconds": 1, "AttributeNames": ["All"], "MessageAttributeNames": ["All"]});
    eventually(async || queue.receive_with(wanted.clone()).await.pop()).await
}
