use std::net::SocketAddr;
use std::time::Instant;

use anyhow::{Result, ensure};

use crate::wire::connection::Connection;
use crate::wire::template::Template;
use crate::wire::{Spans, beanstalkd, excerpt, http, native, resp, sqs, valkey};
use crate::work::{Protocol, Work};

/// One connection that sends, receives and acknowledges batches. Anything short of full success is an error.
pub struct Client {
    connection: Connection,
    address: SocketAddr,
    work: Work,
    queue: String,
    rng: fastrand::Rng,
    /// Counts this connection's batches from its own number, in steps of the number of connections.
    turn: u64,
    send: Template,
    receive: Template,
    acknowledge_head: String,
    sqs_opening: String,
    /// Built by a receive, for so many of its messages.
    acknowledge: Vec<u8>,
    held: usize,
    spans: Spans,
}

impl Client {
    pub async fn connect(address: SocketAddr, work: Work, number: u64) -> Result<Self> {
        let queue = work.queue_name(0);
        let (send, receive_request, acknowledge_head) = match work.protocol {
            Protocol::Native => (
                native::send(address, &queue, &work),
                native::receive(address, &queue, &work),
                native::acknowledge_head(address),
            ),
            Protocol::Sqs => (
                sqs::send(address, &queue, &work),
                sqs::receive(address, &queue, &work),
                sqs::acknowledge_head(address, work.shape.batch),
            ),
            Protocol::Valkey => {
                (valkey::send(&queue, &work), valkey::receive(&queue, number, &work), String::new())
            }
            Protocol::Beanstalkd => (beanstalkd::send(&work), beanstalkd::RECEIVE.into(), String::new()),
        };
        let mut receive = Template::default();
        receive.prepend(&receive_request);
        let mut connection = Connection::open(address).await?;
        connection.credentials = work.credentials;
        Ok(Self {
            connection,
            address,
            work,
            sqs_opening: sqs::opening(address, &queue),
            queue,
            rng: fastrand::Rng::new(),
            turn: number,
            send,
            receive,
            acknowledge_head,
            acknowledge: Vec::new(),
            held: 0,
            spans: Spans::new(),
        })
    }

    /// Sends a batch to the queue whose turn it is, and says when the request left.
    pub async fn send(&mut self) -> Result<Instant> {
        self.take_turn();
        let batch = self.work.shape.batch;
        let started = Instant::now();
        self.connection.write(&self.send.bytes).await?;
        let reply = match self.work.protocol {
            Protocol::Native | Protocol::Sqs => self.connection.read_http().await?,
            Protocol::Valkey => self.connection.read_resp(batch, &mut self.spans).await?,
            Protocol::Beanstalkd => self.connection.read_beanstalkd().await?,
        };
        let stored = match self.work.protocol {
            Protocol::Native => native::all_stored(reply, batch),
            Protocol::Sqs => sqs::all_stored(reply, batch),
            Protocol::Valkey => self.spans.len() == batch,
            Protocol::Beanstalkd => beanstalkd::is_stored(reply),
        };
        ensure!(stored, "not all of {batch} messages were stored: {}", excerpt(reply));
        Ok(started)
    }

    fn take_turn(&mut self) {
        if self.work.queues > 1 {
            self.move_to(self.turn % self.work.queues);
        }
        let mut message = self.turn * self.work.shape.batch as u64;
        self.send.refill(&mut self.rng, || {
            message += 1;
            self.work
                .tenants
                .map_or(message % self.work.groups.unwrap_or(1), |tenants| fastrand::u64(..tenants))
        });
        self.turn += self.work.shape.connections as u64;
    }

    /// Turns to the work's queue of this number.
    pub fn move_to(&mut self, number: u64) {
        let next = self.work.queue_name(number);
        self.send.rename(&self.queue, &next);
        self.receive.rename(&self.queue, &next);
        self.sqs_opening = sqs::opening(self.address, &next);
        self.queue = next;
    }

    /// Receives from the queue of the last send, and says how many messages came.
    pub async fn receive(&mut self) -> Result<usize> {
        self.start_receive().await?;
        self.finish_receive(0).await
    }

    pub async fn start_receive(&mut self) -> Result<()> {
        self.connection.write(&self.receive.bytes).await
    }

    /// The first `spared` messages are left out of the acknowledgement.
    pub async fn finish_receive(&mut self, spared: usize) -> Result<usize> {
        let Work { protocol, shape, body_bytes, .. } = self.work;
        self.spans.clear();
        let reply = match protocol {
            Protocol::Native | Protocol::Sqs => {
                let reply = self.connection.read_http().await?;
                let member = if protocol == Protocol::Sqs { &sqs::HANDLE } else { &native::HANDLE };
                http::find_strings(reply, member, &mut self.spans);
                reply
            }
            Protocol::Valkey => {
                let reply = self.connection.read_resp(1, &mut self.spans).await?;
                valkey::keep_ids(&mut self.spans);
                reply
            }
            Protocol::Beanstalkd => {
                let reply = self.connection.read_beanstalkd().await?;
                self.spans.extend(beanstalkd::reserved_id(reply)?);
                reply
            }
        };
        let count = self.spans.len();
        let plausible = count <= shape.batch && reply.len() >= count * body_bytes;
        ensure!(plausible, "a receive gave too many messages, or too few bytes: {}", excerpt(reply));

        let handles = self.spans.iter().skip(spared).map(|span| &reply[span.clone()]);
        self.held = handles.len();
        self.acknowledge.clear();
        match protocol {
            Protocol::Native => native::acknowledge(&self.acknowledge_head, handles, &mut self.acknowledge),
            Protocol::Sqs => {
                self.acknowledge.extend_from_slice(self.sqs_opening.as_bytes());
                sqs::acknowledge(&self.acknowledge_head, shape.batch, handles, &mut self.acknowledge);
            }
            Protocol::Valkey => valkey::acknowledge(&self.queue, handles, &mut self.acknowledge),
            Protocol::Beanstalkd => beanstalkd::acknowledge(handles, &mut self.acknowledge),
        }
        Ok(count)
    }

    /// Acknowledges the messages of the last receive, and says how many that was.
    pub async fn acknowledge(&mut self) -> Result<usize> {
        let count = std::mem::take(&mut self.held);
        if count == 0 {
            return Ok(0);
        }
        self.connection.write(&self.acknowledge).await?;
        let (reply, done) = match self.work.protocol {
            Protocol::Native => {
                let reply = self.connection.read_http().await?;
                (reply, native::all_acknowledged(reply))
            }
            Protocol::Sqs => {
                let reply = self.connection.read_http().await?;
                (reply, sqs::all_acknowledged(reply, self.work.shape.batch, count))
            }
            Protocol::Valkey => {
                let reply = self.connection.read_resp(valkey::ACKNOWLEDGE_REPLIES, &mut self.spans).await?;
                (reply, self.spans.iter().all(|span| resp::number(&reply[span.clone()]).ok() == Some(count)))
            }
            Protocol::Beanstalkd => {
                let reply = self.connection.read_beanstalkd().await?;
                (reply, reply == beanstalkd::ACKNOWLEDGED)
            }
        };
        ensure!(done, "not all of {count} messages were acknowledged: {}", excerpt(reply));
        Ok(count)
    }
}
