//! `ackq start`: turns flags and variables into a [`Plan`], and runs it here or in the background.

mod detach;
mod serve;
mod store;

use std::env;
use std::path::{Path, PathBuf, absolute};

use ackq_core::budget::MemoryBudget;
use ackq_core::{QueueSpec, Secret};
use ackq_server::{Allowed, Origin};
use ackq_worker::parse_json;
use anyhow::{Context as _, Result, anyhow};
use bytesize::ByteSize;
use clap::Args;
use clap::builder::BoolishValueParser;
use serde::{Deserialize, Serialize};

use self::store::StoreChoice;
use super::key_file::KeyFile;
use crate::cli::Global;
use crate::failure::usage;
use crate::input::read_file;
use crate::logging::LogFlags;
use crate::output::{note, print};
use crate::values;

pub const EXAMPLES: &str = r#"ackq start --detach
ackq start --port 0 --store memory --queues '[{"name":"jobs","maxReceives":3}]'
ackq start --host 0.0.0.0 --token-file /etc/ackq/token --store /var/lib/ackq"#;

/// In the home.
pub const STORE_FOLDER: &str = "data";

const TOKEN_FILE_BYTES_MAX: usize = 4096;
const QUEUES_FILE_BYTES_MAX: usize = 64 << 20;

#[derive(Args)]
pub struct Start {
    /// The address to listen on; beyond loopback it needs a token or --no-auth [default: 127.0.0.1]
    #[arg(long, env = "ACKQ_HOST", value_parser = values::host)]
    host: Option<String>,
    /// The port to listen on; 0 picks a free one [default: 8420]
    #[arg(long, env = "ACKQ_PORT", value_name = "N")]
    port: Option<u16>,
    /// The root token, which every request then needs [env: ACKQ_ROOT_TOKEN]
    #[arg(long, allow_hyphen_values = true)]
    token: Option<String>,
    /// A file that holds the root token [env: ACKQ_TOKEN_FILE]
    #[arg(long, value_name = "FILE")]
    token_file: Option<PathBuf>,
    /// Let anyone in, on any address and under any host name
    #[arg(long, env = "ACKQ_NO_AUTH", value_parser = BoolishValueParser::new())]
    no_auth: bool,
    /// Speak HTTPS, with the certificate chain in this PEM file; changes to it need no restart
    #[arg(long, env = "ACKQ_TLS_CERT", value_name = "FILE", requires = "tls_key")]
    tls_cert: Option<PathBuf>,
    /// The PEM file with that certificate's private key
    #[arg(long, env = "ACKQ_TLS_KEY", value_name = "FILE", requires = "tls_cert")]
    tls_key: Option<PathBuf>,
    /// A folder, a PostgreSQL URL, or "memory" to keep nothing past this run [default: <home>/data]
    #[arg(long, env = "ACKQ_STORE", value_name = "DIR|memory|postgres://…")]
    store: Option<PathBuf>,
    #[command(flatten)]
    key: KeyFile,
    /// The most memory to use, such as 2GiB; near it, sends are refused while receivers drain [default: 3/4 of the
    /// least of the machine's RAM, the cgroup's limit and the address-space limit]
    #[arg(long, env = "ACKQ_MEMORY_LIMIT", value_name = "SIZE", value_parser = memory_limit)]
    memory_limit: Option<u64>,
    /// Queues to make or update, as a JSON array of create requests, which may hold subscriptions and
    /// schedules; nothing is deleted
    #[arg(long, env = "ACKQ_QUEUES", value_name = "JSON|@FILE")]
    queues: Option<String>,
    /// Run in the background, logging to <home>/server.log, and return once ready
    #[arg(long, short, env = "ACKQ_DETACH", value_parser = BoolishValueParser::new())]
    detach: bool,
    /// How SQS queue URLs start [default: the host that each request names]
    #[arg(long, env = "ACKQ_PUBLIC_URL", value_name = "URL")]
    public_url: Option<String>,
    /// Where a project's token, or anyone under --no-auth beyond loopback, may push, besides public HTTPS and WSS addresses
    #[arg(long, env = "ACKQ_ALLOW_PUSH_TO", value_name = "HOST|CIDR", value_delimiter = ',')]
    #[arg(value_parser = |text: &str| text.parse::<Allowed>().map(|_| text.to_owned()))]
    allow_push_to: Vec<String>,
    /// Let pages of this origin, such as http://localhost:5173, call SQS and the HTTP API; repeatable
    #[arg(long, env = "ACKQ_ALLOW_ORIGIN", value_name = "URL", value_delimiter = ',')]
    #[arg(value_parser = |text: &str| text.parse::<Origin>().map(|_| text.to_owned()))]
    allow_origin: Vec<String>,
    /// Apply AWS's waiting periods to SQS requests
    #[arg(long, env = "ACKQ_SQS_STRICT", value_parser = BoolishValueParser::new())]
    sqs_strict: bool,
    #[command(flatten)]
    log: LogFlags,
    /// Be the background process of --detach
    #[arg(long, hide = true)]
    background: bool,
}

/// All that a server needs to start.
#[derive(Serialize, Deserialize)]
struct Plan {
    host: String,
    port: u16,
    token: Option<String>,
    no_auth: bool,
    /// The certificates and their key. The server reads these itself, again and again.
    tls: Option<(PathBuf, PathBuf)>,
    public_url: Option<String>,
    allow_push_to: Vec<String>,
    allow_origin: Vec<String>,
    sqs_strict: bool,
    store: StoreChoice,
    encryption_keys: Option<Secret>,
    memory_limit: Option<u64>,
    queues: Vec<QueueSpec>,
    log: LogFlags,
}

impl Start {
    /// Whether its store is the home's.
    pub fn needs_home(&self) -> bool {
        self.store.is_none() && !self.background
    }

    pub fn run(self, global: &Global) -> Result<()> {
        if self.background {
            return detach::run_in_background();
        }
        let is_detached = self.detach;
        let plan = self.plan(global)?;
        if matches!(plan.store, StoreChoice::Memory) {
            note("The store is in memory: every queue and message is lost when the server stops.");
        }
        if is_detached { detach::start(&plan, &private_home(global)?) } else { serve::run(plan, announce) }
    }

    fn plan(self, global: &Global) -> Result<Plan> {
        let token = self.root_token()?;
        if token.is_some() && self.no_auth {
            return Err(usage("there is a root token, and --no-auth asks for none; leave one of them out"));
        }
        let defaults = ackq_server::Options::default();
        Ok(Plan {
            host: self.host.unwrap_or(defaults.host),
            port: self.port.unwrap_or(defaults.port),
            token,
            no_auth: self.no_auth,
            tls: match self.tls_cert.zip(self.tls_key) {
                Some((certificates, key)) => Some((absolute(certificates)?, absolute(key)?)),
                None => None,
            },
            log: self.log,
            encryption_keys: self.key.text()?,
            memory_limit: self.memory_limit,
            public_url: self.public_url,
            allow_push_to: self.allow_push_to,
            allow_origin: self.allow_origin,
            sqs_strict: self.sqs_strict,
            queues: self.queues.as_deref().map_or(Ok(Vec::new()), declared_queues)?,
            store: match self.store {
                Some(store) => StoreChoice::parse(&store)?,
                None => StoreChoice::Folder(private_home(global)?.join(STORE_FOLDER)),
            },
        })
    }

    fn root_token(&self) -> Result<Option<String>> {
        let (mut token, mut file) = (self.token.clone(), self.token_file.clone());
        if token.is_none() && file.is_none() {
            file = env::var_os("ACKQ_TOKEN_FILE").filter(|path| !path.is_empty()).map(PathBuf::from);
            token = env::var_os("ACKQ_ROOT_TOKEN").map(|token| token.to_string_lossy().into_owned());
        }
        // An empty token is a secret that failed to arrive. It must not pass for the wish to have none.
        let (token, origin) = match (token, file) {
            (None, None) => return Ok(None),
            (Some(token), None) => (token, "--token or ACKQ_ROOT_TOKEN".to_owned()),
            (None, Some(file)) => (read_file(&file, TOKEN_FILE_BYTES_MAX)?, file.display().to_string()),
            (Some(_), Some(_)) => return Err(usage("give the root token or its file, not both")),
        };
        match token.trim() {
            "" => Err(usage(format!("{origin} is empty, where the root token should be"))),
            token if token.contains(['\n', '\r']) => {
                Err(usage(format!("{origin} has several lines; it should hold the root token alone")))
            }
            token => Ok(Some(token.to_owned())),
        }
    }
}

fn memory_limit(text: &str) -> Result<u64, String> {
    let least = ByteSize(MemoryBudget::LIMIT_BYTES_MIN);
    match text.trim().parse::<ByteSize>() {
        Ok(size) if size >= least => Ok(size.0),
        Ok(size) => Err(format!("that is {size}, and the server needs at least {least}")),
        Err(_) => Err("a size is written as 512MiB or 2GiB".into()),
    }
}

fn announce(url: &str) {
    // A server is of use even if nobody reads this.
    let _ = print(format!("ackq is listening on {url}\n"));
}

fn private_home(global: &Global) -> Result<PathBuf> {
    let home = global.home()?;
    ackq_os::private::create_folder(&home)
        .with_context(|| format!("cannot make the folder {}", home.display()))?;
    Ok(home)
}

fn declared_queues(argument: &str) -> Result<Vec<QueueSpec>> {
    const SHAPE: &str = r#"an array of create requests, such as [{"name":"jobs"}]"#;
    let Some(path) = argument.strip_prefix('@') else {
        return parse_json("--queues", argument)
            .map_err(|error| usage(format!("{error}\nIt takes @FILE or {SHAPE}.")));
    };
    parse_json(path, &read_file(Path::new(path), QUEUES_FILE_BYTES_MAX)?)
        .map_err(|error| anyhow!("{error}\nIt must hold {SHAPE}."))
}
