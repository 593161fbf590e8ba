//! Connections to PostgreSQL, and calls of the functions in `sql/`.

mod address;
mod certificate;
mod connection;
mod fault;
mod functions;
mod hosting;
mod schema;
mod tls;

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::time::Duration;

use ackq_core::{Error, ErrorCode, Result};
pub use address::Address;
pub use connection::{Call, Connection, Event, Events};
pub use fault::{Fault, closed};
use parking_lot::Mutex;
pub use schema::{migrate, replaced};
use tokio::sync::{Notify, Semaphore};
use tokio_postgres::Row;
use tokio_postgres_rustls::MakeRustlsConnect;

use crate::cipher::Cipher;

/// Besides one for each lane, one for the heartbeat, one for readiness, and one for each export, summary, vacuum or conversion.
const SIDE_CONNECTIONS_MAX: usize = 4;
/// A request that has waited so long behind others is refused.
pub const WAIT_MAX: Duration = Duration::from_secs(5);
const CALL_TIME_MAX: Duration = Duration::from_secs(60);

/// `call!("name", argument, …)`
macro_rules! call {
    ($function:expr $(, $argument:expr)* $(,)?) => {
        $crate::database::Call { function: $function, arguments: vec![$(Box::new($argument)),*] }
    };
}
pub(crate) use call;

/// A count or a time as SQL takes it. No real one comes near the bound, which leaves room for sums.
pub fn int(number: u64) -> i64 {
    number.min(1 << 62) as i64
}

pub fn count(row: &Row, column: &str) -> u64 {
    row.get::<_, i64>(column) as u64
}

pub struct Database {
    pub address: Address,
    pub cipher: Cipher,
    tls: MakeRustlsConnect,
    events: Events,
    /// The host that last took writes, which is tried first.
    primary: AtomicUsize,
    /// The host that was seen to keep sessions, since the database was last away.
    checked: Mutex<Option<usize>>,
    idle: Mutex<Vec<Connection>>,
    side_calls: Semaphore,
    is_away: AtomicBool,
    lost: Notify,
}

impl Database {
    pub fn new(address: Address, cipher: Cipher, events: Events) -> Result<Self> {
        Ok(Self {
            tls: tls::connector(&address)?,
            address,
            cipher,
            events,
            primary: AtomicUsize::new(0),
            checked: Mutex::default(),
            idle: Mutex::default(),
            side_calls: Semaphore::new(SIDE_CONNECTIONS_MAX),
            is_away: AtomicBool::new(false),
            lost: Notify::new(),
        })
    }

    /// A connection for the caller alone.
    pub async fn connect(&self) -> Result<Connection, Fault> {
        let (hosts, mut causes) = (&self.address.hosts, Vec::new());
        let in_turn = (0..hosts.len()).cycle().skip(self.primary.load(Relaxed)).take(hosts.len());
        for index in in_turn {
            match within(self.address.connect_time_max(), self.connect_to(index)).await {
                Ok(connection) => {
                    self.primary.store(index, Relaxed);
                    return Ok(connection);
                }
                Err(fault) => causes.push(fault.cause().to_owned()),
            }
        }
        causes.dedup();
        Err(Fault::Away(causes.join("; ")))
    }

    async fn connect_to(&self, index: usize) -> Result<Connection, Fault> {
        let open = || Connection::open(&self.address.hosts[index], self.tls.clone(), self.events.clone());
        let connection = open().await?;
        if *self.checked.lock() != Some(index) {
            hosting::check_sessions([&connection.client, &open().await?.client]).await?;
            *self.checked.lock() = Some(index);
        }
        connection.set_up(&self.address.schema, &self.cipher.key_ids()).await?;
        Ok(connection)
    }

    /// While the database is away, calls fail at once. Says whether that is a change.
    pub fn set_away(&self, is_away: bool) -> bool {
        let was_away = self.is_away.swap(is_away, Relaxed);
        if is_away {
            self.lost.notify_waiters();
            self.idle.lock().clear();
            *self.checked.lock() = None;
        }
        was_away != is_away
    }

    pub fn check_present(&self) -> Result<(), Fault> {
        if self.is_away.load(Relaxed) { Err(Fault::Away("the database is away".into())) } else { Ok(()) }
    }

    /// Runs the calls as one transaction, in one round trip, and gives the rows of each.
    pub async fn transact(&self, calls: &[Call<'_>]) -> Result<Vec<Vec<Row>>, Fault> {
        let work = async {
            let idle = std::iter::from_fn(|| self.idle.lock().pop()).find(Connection::is_open);
            let mut connection = match idle {
                Some(connection) => connection,
                None => self.connect().await?,
            };
            let outcome = connection.transact(calls).await;
            if matches!(outcome, Ok(_) | Err(Fault::Stale)) {
                self.idle.lock().push(connection);
            }
            outcome
        };
        self.while_present(within(CALL_TIME_MAX, work)).await
    }

    /// On a connection of its own, and with no limit of time.
    pub async fn slow_rows(&self, call: Call<'_>) -> Result<Vec<Row>, Fault> {
        self.while_present(async { self.connect().await?.rows(call).await }).await
    }

    pub async fn while_present<T>(&self, work: impl Future<Output = Result<T, Fault>>) -> Result<T, Fault> {
        let lost = self.lost.notified();
        self.check_present()?;
        tokio::select! {
            biased;
            outcome = work => outcome,
            () = lost => Err(Fault::Unknown("the database went away".into())),
        }
    }

    pub async fn rows(&self, call: Call<'_>) -> Result<Vec<Row>> {
        let _turn =
            tokio::time::timeout(WAIT_MAX, self.side_calls.acquire()).await.map_err(|_| Fault::behind())?;
        Ok(self.transact(&[call]).await?.remove(0))
    }

    pub async fn row(&self, call: Call<'_>) -> Result<Row> {
        only(self.rows(call).await?)
    }
}

/// The row of a function that always gives one.
pub fn only(mut rows: Vec<Row>) -> Result<Row> {
    rows.pop().ok_or_else(|| Error::new(ErrorCode::Internal, "the database gave no row"))
}

pub async fn within<T>(limit: Duration, work: impl Future<Output = Result<T, Fault>>) -> Result<T, Fault> {
    let silence = |_| Fault::Unknown(format!("the database did not answer in {} s", limit.as_secs()));
    tokio::time::timeout(limit, work).await.map_err(silence)?
}
