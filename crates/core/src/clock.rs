use std::fmt;
use std::time::{Duration, Instant, SystemTime, UNIX_EPOCH};

use parking_lot::Mutex;
use serde::{Deserialize, Deserializer, Serialize, Serializer, de};
use utoipa::ToSchema;

/// Milliseconds since the Unix epoch; RFC 3339 in JSON.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash, ToSchema)]
#[schema(value_type = String, format = DateTime)]
pub struct Timestamp(pub u64);

impl Timestamp {
    pub fn now() -> Self {
        Self(SystemTime::now().duration_since(UNIX_EPOCH).map_or(0, |since| since.as_millis() as u64))
    }

    pub fn plus_seconds(self, seconds: u32) -> Self {
        self.plus_millis(u64::from(seconds) * 1000)
    }

    pub fn plus_millis(self, millis: u64) -> Self {
        Self(self.0.saturating_add(millis))
    }

    /// Zero if `earlier` is in fact later.
    pub fn since(self, earlier: Self) -> Duration {
        Duration::from_millis(self.0.saturating_sub(earlier.0))
    }
}

impl fmt::Display for Timestamp {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let millis = i64::try_from(self.0).unwrap_or(i64::MAX);
        write!(f, "{:.3}", jiff::Timestamp::from_millisecond(millis).unwrap_or(jiff::Timestamp::MAX))
    }
}

impl std::str::FromStr for Timestamp {
    type Err = crate::Error;

    fn from_str(text: &str) -> crate::Result<Self> {
        let parsed: jiff::Timestamp = text.parse().map_err(|_| {
            let text = crate::error::quoted(text);
            crate::Error::invalid(format!("{text} is not a time such as 2030-01-31T22:15:00Z"))
        })?;
        Ok(Self(parsed.as_millisecond().max(0) as u64))
    }
}

impl Serialize for Timestamp {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        if serializer.is_human_readable() {
            serializer.collect_str(self)
        } else {
            self.0.serialize(serializer)
        }
    }
}

impl<'de> Deserialize<'de> for Timestamp {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        if deserializer.is_human_readable() {
            String::deserialize(deserializer)?.parse().map_err(de::Error::custom)
        } else {
            u64::deserialize(deserializer).map(Self)
        }
    }
}

/// Both of a machine's clocks at one moment.
#[derive(Debug, Clone, Copy)]
pub struct Reading {
    /// May step in either direction.
    pub wall: Timestamp,
    /// Never steps; its zero is arbitrary.
    pub steady: Duration,
}

pub trait Clock: Send + Sync + 'static {
    fn read(&self) -> Reading;

    /// Registers a call for whenever the clock is moved by hand, so that sleepers can wake.
    fn on_move(&self, _wake: Box<dyn Fn() + Send + Sync>) {}
}

pub struct SystemClock(Instant);

impl Default for SystemClock {
    fn default() -> Self {
        Self(Instant::now())
    }
}

impl Clock for SystemClock {
    fn read(&self) -> Reading {
        Reading { wall: Timestamp::now(), steady: self.0.elapsed() }
    }
}

/// A clock that stands still until a test moves it.
pub struct ManualClock {
    reading: Mutex<Reading>,
    sleepers: Mutex<Vec<Box<dyn Fn() + Send + Sync>>>,
}

impl ManualClock {
    pub fn new(wall: Timestamp) -> Self {
        Self { reading: Mutex::new(Reading { wall, steady: Duration::ZERO }), sleepers: Mutex::default() }
    }

    /// Lets time pass.
    pub fn advance(&self, by: Duration) {
        self.change(|reading| {
            reading.wall = reading.wall.plus_millis(by.as_millis() as u64);
            reading.steady += by;
        });
    }

    /// Steps the wall clock alone, as an operator or a time server would.
    pub fn set_wall(&self, wall: Timestamp) {
        self.change(|reading| reading.wall = wall);
    }

    fn change(&self, change: impl FnOnce(&mut Reading)) {
        change(&mut self.reading.lock());
        self.sleepers.lock().iter().for_each(|wake| wake());
    }
}

impl Clock for ManualClock {
    fn read(&self) -> Reading {
        *self.reading.lock()
    }

    fn on_move(&self, wake: Box<dyn Fn() + Send + Sync>) {
        self.sleepers.lock().push(wake);
    }
}
