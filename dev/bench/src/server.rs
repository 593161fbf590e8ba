//! Starts a server in a folder of its own, asks things of it, and removes both.

use std::fs::{self, File};
use std::net::SocketAddr;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use serde_json::{Value, json};
use sysinfo::{Pid, ProcessRefreshKind, ProcessesToUpdate, System};
use tempfile::TempDir;
use tokio::task::JoinSet;

use crate::options::Options;
use crate::programs::{Kind, ROOT_TOKEN};
use crate::tasks::finish;
use crate::wire::connection::Connection;
use crate::wire::{Spans, beanstalkd, http, native, resp, valkey};
use crate::work::{Protocol, Work};

const START_TIME_MAX: Duration = Duration::from_secs(120);
/// No claim lapses during a benchmark.
const VISIBILITY_SECONDS: u32 = 12 * 60 * 60;
const CREATING_CONNECTIONS: u64 = 16;

pub struct Server {
    pub address: SocketAddr,
    /// From starting the process to its first answer.
    pub start_time: Duration,
    kind: Kind,
    // Declared before the folder, so that it is dropped first.
    process: Process,
    folder: TempDir,
}

/// It is killed when it is dropped.
pub struct Process(pub Child);

impl Process {
    pub fn usage(&self) -> Result<Usage> {
        let (pid, mut system) = (Pid::from_u32(self.0.id()), System::new()?);
        let wanted = ProcessRefreshKind::nothing().with_memory().with_cpu().with_disk_usage().without_tasks();
        system.refresh_processes_specifics(ProcessesToUpdate::Some(&[pid]), false, wanted);
        let process = system.process(pid).context("the process is gone")?;
        let disk = process.disk_usage();
        Ok(Usage {
            resident_bytes: process.memory(),
            cpu: Duration::from_millis(process.accumulated_cpu_time()),
            disk_bytes: disk.total_read_bytes + disk.total_written_bytes,
        })
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

/// Totals since the process began, and its memory now.
pub struct Usage {
    pub resident_bytes: u64,
    pub cpu: Duration,
    pub disk_bytes: u64,
}

impl Server {
    /// The server that speaks the work's protocol, with the work's queues.
    pub async fn start_for(options: &Options, work: &Work) -> Result<Self> {
        let server = Self::start(options, work.protocol).await?;
        server.create_queues(work).await?;
        Ok(server)
    }

    pub async fn start(options: &Options, protocol: Protocol) -> Result<Self> {
        let kind = match protocol {
            Protocol::Native | Protocol::Sqs => Kind::Open,
            Protocol::Valkey => Kind::Valkey,
            Protocol::Beanstalkd => Kind::Beanstalkd,
        };
        Self::start_as(options, kind).await
    }

    pub async fn start_as(options: &Options, kind: Kind) -> Result<Self> {
        Self::start_in(options, kind, Self::new_folder(options)?, None).await
    }

    /// A node on the PostgreSQL at `url`.
    pub async fn start_on(options: &Options, kind: Kind, url: &str) -> Result<Self> {
        Self::start_in(options, kind, Self::new_folder(options)?, Some(url)).await
    }

    pub fn new_folder(options: &Options) -> Result<TempDir> {
        fs::create_dir_all(&options.dir)
            .and_then(|()| TempDir::new_in(&options.dir))
            .with_context(|| format!("cannot make a folder in {}", options.dir.display()))
    }

    /// Kills the process without warning and starts another on its data.
    pub async fn crash_and_restart(self, options: &Options) -> Result<Self> {
        drop(self.process);
        Self::start_in(options, self.kind, self.folder, None).await
    }

    async fn start_in(options: &Options, kind: Kind, folder: TempDir, url: Option<&str>) -> Result<Self> {
        let (data, log_path) = (folder.path().join("data"), folder.path().join("log"));
        let (mut command, given_address) = kind.command(options, &data, url)?;
        let log = File::create(&log_path)?;
        command.stdin(Stdio::null()).stdout(log.try_clone()?).stderr(log);
        let program = command.get_program().display().to_string();
        let flag = kind.flag();
        let started = Instant::now();
        let mut process =
            Process(command.spawn().with_context(|| format!("cannot run {program}; name it with {flag}"))?);
        loop {
            let output = fs::read_to_string(&log_path)?;
            if let Some(address) = kind.announced_address(&output, given_address) {
                match kind {
                    Kind::Valkey => _ = ask_valkey(address, &resp::command(&["PING"])).await?,
                    Kind::Beanstalkd => _ = beanstalkd_depth(address).await?,
                    Kind::Open | Kind::Guarded | Kind::Encrypted => {
                        exchange(&mut Connection::open(address).await?, address, "GET", "/readyz", None)
                            .await?;
                    }
                }
                return Ok(Self { address, start_time: started.elapsed(), kind, process, folder });
            }
            if process.0.try_wait()?.is_some() || started.elapsed() > START_TIME_MAX {
                bail!("{program} did not get ready. It said:\n{output}");
            }
            tokio::time::sleep(Duration::from_millis(1)).await;
        }
    }

    pub fn pid(&self) -> u32 {
        self.process.0.id()
    }

    pub async fn create_queues(&self, work: &Work) -> Result<()> {
        let (address, work) = (self.address, *work);
        match self.kind {
            Kind::Valkey => return ask_valkey(address, &valkey::create(&work.queue_name(0))).await.map(drop),
            Kind::Beanstalkd => return Ok(()),
            Kind::Open | Kind::Guarded | Kind::Encrypted => {}
        }
        let mut creators = JoinSet::new();
        for first in 0..CREATING_CONNECTIONS.min(work.queues) {
            creators.spawn(async move {
                let mut connection = Connection::open(address).await?;
                let path = format!("{}/queues", native::PROJECT_PATH);
                for number in (first..work.queues).step_by(CREATING_CONNECTIONS as usize) {
                    let name = work.queue_name(number);
                    let spec = json!({ "name": name, "visibilityTimeoutSeconds": VISIBILITY_SECONDS });
                    exchange(&mut connection, address, "POST", &path, Some(spec)).await?;
                }
                Ok(())
            });
        }
        finish(creators).await.map(drop)
    }

    /// How many messages the work's queues hold, by the server's own count.
    pub async fn depth(&self, work: &Work) -> Result<u64> {
        if self.kind == Kind::Valkey {
            return Ok(ask_valkey(self.address, &resp::command(&["XLEN", &work.queue_name(0)]))
                .await?
                .parse()?);
        }
        if self.kind == Kind::Beanstalkd {
            return beanstalkd_depth(self.address).await;
        }
        let (mut depth, mut cursor) = (0, String::new());
        loop {
            let path = format!("/queues?prefix={}-&limit=1000{cursor}", work.name);
            let page = self.call("GET", &path, None).await?;
            for queue in page["queues"].as_array().context("a list has no queues")? {
                let counts = queue["counts"].as_object().context("a queue has no counts")?;
                depth += counts.values().filter_map(Value::as_u64).sum::<u64>();
            }
            match page["nextCursor"].as_str() {
                Some(next) => cursor = format!("&cursor={next}"),
                None => return Ok(depth),
            }
        }
    }

    /// A request to ackq's API, below the default project.
    pub async fn call(&self, method: &str, path: &str, body: Option<Value>) -> Result<Value> {
        self.call_at(method, &format!("{}{path}", native::PROJECT_PATH), body).await
    }

    pub async fn call_at(&self, method: &str, path: &str, body: Option<Value>) -> Result<Value> {
        let mut connection = Connection::open(self.address).await?;
        Ok(serde_json::from_slice(exchange(&mut connection, self.address, method, path, body).await?)?)
    }

    pub fn usage(&self) -> Result<Usage> {
        self.process.usage()
    }

    /// The space that the data takes on disk, preallocated blocks included.
    pub fn folder_bytes(&self) -> Result<u64> {
        // The status is ignored: du fails when a file is removed under it, yet gives the total.
        let output = Command::new("du").arg("-sk").arg(self.folder.path().join("data")).output()?;
        let output = String::from_utf8_lossy(&output.stdout);
        Ok(output.split_whitespace().next().context("du gave no size")?.parse::<u64>()? * 1024)
    }
}

pub async fn exchange<'a>(
    connection: &'a mut Connection,
    address: SocketAddr,
    method: &str,
    path: &str,
    body: Option<Value>,
) -> Result<&'a [u8]> {
    let mut request = body.map(|body| body.to_string().into_bytes()).unwrap_or_default();
    let headers = format!("{}authorization: Bearer {ROOT_TOKEN}\r\n", native::HEADERS);
    http::frame(&http::head(method, path, address, &headers), &mut request);
    connection.write(&request).await?;
    connection.read_http().await.with_context(|| format!("{method} {path} failed"))
}

async fn ask_valkey(address: SocketAddr, command: &[u8]) -> Result<String> {
    let (mut connection, mut leaves) = (Connection::open(address).await?, Spans::new());
    connection.write(command).await?;
    let reply = connection.read_resp(1, &mut leaves).await?;
    Ok(String::from_utf8_lossy(&reply[leaves.pop().context("Valkey's reply is empty")?]).into_owned())
}

async fn beanstalkd_depth(address: SocketAddr) -> Result<u64> {
    let mut connection = Connection::open(address).await?;
    connection.write(beanstalkd::STATS).await?;
    beanstalkd::depth(connection.read_beanstalkd().await?)
}
