use std::collections::HashMap;
use std::future::poll_fn;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;

use ackq_core::QueueId;
use futures_util::{FutureExt, TryStreamExt, future};
use tokio::sync::mpsc::UnboundedSender;
use tokio_postgres::error::{DbError, Severity};
use tokio_postgres::types::ToSql;
use tokio_postgres::{AsyncMessage, Client, Config, Row, RowStream, Statement};
use tokio_postgres_rustls::MakeRustlsConnect;
use tokio_util::task::AbortOnDropHandle;

use super::fault::{Fault, describe};
use super::functions::DIGEST;
use super::hosting::check_server;

const SESSION: &str = include_str!("../../sql/session.sql");
/// A notice of `expire`.
const EXPIRED: &str = "AQ002";

pub struct Call<'a> {
    pub function: &'static str,
    pub arguments: Vec<Box<dyn ToSql + Send + Sync + 'a>>,
}

/// What PostgreSQL says unasked.
pub enum Event {
    Notified(String),
    Expired(QueueId, u64),
}

pub type Events = UnboundedSender<Event>;

pub struct Connection {
    pub client: Client,
    statements: HashMap<&'static str, Statement>,
    /// A commit whose wait for the standby is cancelled succeeds, with only a warning.
    was_warned: Arc<AtomicBool>,
    _driver: AbortOnDropHandle<()>,
}

impl Connection {
    /// It has told the server nothing yet.
    pub(super) async fn open(host: &Config, tls: MakeRustlsConnect, events: Events) -> Result<Self, Fault> {
        let connected = host.connect(tls).await;
        let (client, mut driver) = connected.map_err(|error| Fault::Away(describe(&error)))?;
        let was_warned = Arc::new(AtomicBool::new(false));
        let warned = was_warned.clone();
        let driver = tokio::spawn(async move {
            while let Some(Ok(message)) = poll_fn(|context| driver.poll_message(context)).await {
                let event = match message {
                    AsyncMessage::Notification(message) => Some(Event::Notified(message.payload().into())),
                    AsyncMessage::Notice(notice) => {
                        warned.fetch_or(notice.parsed_severity() == Some(Severity::Warning), SeqCst);
                        expiry(&notice)
                    }
                    _ => None,
                };
                event.map(|event| events.send(event));
            }
        });
        Ok(Self { client, statements: HashMap::new(), was_warned, _driver: AbortOnDropHandle::new(driver) })
    }

    pub(super) async fn set_up(&self, schema: &str, key_ids: &[String]) -> Result<(), Fault> {
        check_server(&self.client).await?;
        let own = format!(
            "SET search_path = \"{schema}\"; SET ackq.functions_digest = '{}'; SET ackq.key_ids = '{{{}}}';",
            *DIGEST,
            key_ids.join(",")
        );
        Ok(self.client.batch_execute(&(own + SESSION)).await?)
    }

    pub fn is_open(&self) -> bool {
        !self.client.is_closed()
    }

    async fn prepare(&mut self, call: &Call<'_>) -> Result<(), Fault> {
        if !self.statements.contains_key(call.function) {
            let places: Vec<_> = (1..=call.arguments.len()).map(|place| format!("${place}")).collect();
            let text = format!("SELECT * FROM {}({})", call.function, places.join(", "));
            self.statements.insert(call.function, self.client.prepare(&text).await?);
        }
        Ok(())
    }

    async fn start(&self, call: &Call<'_>) -> Result<RowStream, tokio_postgres::Error> {
        let arguments: Vec<&(dyn ToSql + Sync)> = call.arguments.iter().map(|boxed| &**boxed as _).collect();
        self.client.query_raw(&self.statements[call.function], arguments).await
    }

    pub async fn stream(&mut self, call: Call<'_>) -> Result<RowStream, Fault> {
        self.prepare(&call).await?;
        Ok(self.start(&call).await?)
    }

    pub async fn rows(&mut self, call: Call<'_>) -> Result<Vec<Row>, Fault> {
        Ok(self.transact(&[call]).await?.remove(0))
    }

    /// Several calls are sent at once with their BEGIN and COMMIT, so no lock is held while a reply travels.
    pub async fn transact(&mut self, calls: &[Call<'_>]) -> Result<Vec<Vec<Row>>, Fault> {
        for call in calls {
            self.prepare(call).await?;
        }
        self.was_warned.store(false, SeqCst);
        let this = &*self;
        let command = |text| this.client.batch_execute(text).map(|done| done.map(|()| None)).boxed();
        let mut requests = Vec::with_capacity(calls.len() + 2);
        requests.extend((calls.len() > 1).then(|| command("BEGIN")));
        for call in calls {
            requests.push(async move { this.start(call).await?.try_collect().await.map(Some) }.boxed());
        }
        requests.extend((calls.len() > 1).then(|| command("COMMIT")));
        // The driver queues a request when it is first polled.
        for request in &mut requests {
            if let Some(done) = request.now_or_never() {
                *request = future::ready(done).boxed();
            }
        }
        let (mut results, mut first_error) = (Vec::with_capacity(calls.len()), None);
        for request in requests {
            match request.await {
                Ok(rows) => results.extend(rows),
                Err(error) => _ = first_error.get_or_insert(error),
            }
        }
        match first_error {
            Some(error) => Err(error.into()),
            None if self.was_warned.load(SeqCst) => Err(Fault::Unknown(
                "the commit came with a warning, and may not have reached the standby".into(),
            )),
            None => Ok(results),
        }
    }
}

fn expiry(notice: &DbError) -> Option<Event> {
    let queue = notice.detail().filter(|_| notice.code().code() == EXPIRED)?.parse().ok()?;
    Some(Event::Expired(QueueId::from_bits(queue), notice.message().parse().ok()?))
}
