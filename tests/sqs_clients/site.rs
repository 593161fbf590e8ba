//! A server, and clients that know of no other.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use http::Method;
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::support::{Server, tool};

const TOKEN: &str = "a-root-token-for-tests";

pub fn here(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/sqs_clients").join(name)
}

/// Gives its standard output, and fails the test unless it succeeds.
pub fn run(command: &mut Command) -> String {
    let output = command.output().unwrap_or_else(|error| panic!("cannot run {command:?}: {error}"));
    let (stdout, stderr) = (String::from_utf8_lossy(&output.stdout), String::from_utf8_lossy(&output.stderr));
    assert!(
        output.status.success(),
        "{:?} ended with {}:\n{stdout}\n{stderr}",
        command.get_program(),
        output.status
    );
    stdout.into_owned()
}

/// A server, and a folder for its clients to work in.
pub struct Site {
    pub server: Server,
    pub folder: TempDir,
    access_key: String,
    secret: String,
}

impl Site {
    /// Every request's signature is checked.
    pub fn guarded() -> Self {
        Self::guarded_with(&[])
    }

    pub fn guarded_with(flags: &[&str]) -> Self {
        let server = Server::start_with(&[&["--token", TOKEN], flags].concat());
        Self { access_key: "root".into(), secret: TOKEN.into(), ..Self::around(server) }
    }

    /// Likewise, and clients may ask for encryption.
    pub fn encrypted() -> Self {
        let folder = TempDir::new().unwrap();
        let key = folder.path().join("store.key");
        fs::write(&key, "0123456789abcdef".repeat(4)).unwrap();
        Self { folder, ..Self::guarded_with(&["--encryption-key-file", key.to_str().unwrap()]) }
    }

    pub fn open() -> Self {
        Self::around(Server::start())
    }

    /// For a server that checks no tokens.
    pub fn around(server: Server) -> Self {
        Self {
            server,
            folder: TempDir::new().unwrap(),
            access_key: "anyone".into(),
            secret: "anything".into(),
        }
    }

    pub fn with_roles(roles: &[&str]) -> Self {
        Self::guarded().for_member(roles)
    }

    /// Gives its clients a token of the project `shop`.
    pub fn for_member(self, roles: &[&str]) -> Self {
        self.as_root(Method::POST, "", json!({ "name": "shop" }));
        let token = self.as_root(Method::POST, "/shop/tokens", json!({ "name": "app", "roles": roles }));
        let [access_key, secret] =
            ["accessKeyId", "secretAccessKey"].map(|field| token[field].as_str().unwrap().into());
        Self { access_key, secret, ..self }
    }

    pub fn as_root(&self, method: Method, path: &str, body: Value) -> Value {
        let client = reqwest::blocking::Client::builder().no_proxy().build().unwrap();
        let request = client.request(method, format!("{}/v1/projects{path}", self.server.url()));
        request.bearer_auth(TOKEN).json(&body).send().unwrap().error_for_status().unwrap().json().unwrap()
    }

    /// A client that knows of this server alone: it inherits no profile, proxy or credentials.
    pub fn client(&self, program: impl AsRef<Path>) -> Command {
        let mut command = Command::new(program.as_ref());
        command.env_clear().current_dir(&self.folder).env("HOME", self.folder.path());
        command.env("PATH", std::env::var_os("PATH").unwrap_or_default()).envs([
            ("AWS_ENDPOINT_URL", self.server.url()),
            ("AWS_ACCESS_KEY_ID", &self.access_key),
            ("AWS_SECRET_ACCESS_KEY", &self.secret),
            ("AWS_REGION", "eu-west-1"),
            ("AWS_DEFAULT_REGION", "eu-west-1"),
            ("AWS_EC2_METADATA_DISABLED", "true"),
            ("CHECKPOINT_DISABLE", "1"),
            ("PYTHONUTF8", "1"),
            ("PYTHONDONTWRITEBYTECODE", "1"),
        ]);
        command
    }

    pub fn python(&self, environment: &str, script: &str) -> Command {
        let mut command = self.client(tool(&format!("{environment}/bin/python")));
        command.arg(here(script));
        command
    }

    /// Readies the folder for OpenTofu, with one file of this folder.
    pub fn init_tofu(&self, file: &str) {
        fs::copy(here(file), self.folder.path().join(file)).unwrap();
        run(self.tofu("init").arg("-plugin-dir").arg(tool("conda/plugins")));
    }

    pub fn tofu(&self, action: &str) -> Command {
        let mut command = self.client(tool("conda/bin/tofu"));
        command.args([action, "-input=false", "-no-color"]).env("TF_VAR_endpoint", self.server.url());
        command
    }
}
