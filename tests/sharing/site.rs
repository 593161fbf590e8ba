//! A server with a root token, and clients of it that speak either protocol.

use std::process::Command;
use std::time::Duration;

use reqwest::blocking::{Client, Response};
use serde_json::{Value, json};

use crate::support::Server;

pub const ROOT: &str = "a-root-token-for-tests";
pub const ACCOUNT: &str = "123456789012";

pub struct Site {
    pub server: Server,
    /// In the project `shop`, which has [`ACCOUNT`].
    pub root: User,
}

impl Site {
    pub fn new() -> Self {
        Self::with(&[])
    }

    pub fn with(flags: &[&str]) -> Self {
        let site = Self::empty(flags);
        site.root.call("POST /v1/projects", json!({ "name": "shop", "account": ACCOUNT })).is(201);
        site
    }

    /// Without even the project `shop`.
    pub fn empty(flags: &[&str]) -> Self {
        let server = Server::start_with(&[&["--token", ROOT, "--log-format", "json"], flags].concat());
        Self { root: User::at(&server).with(ROOT, ACCOUNT, ROOT), server }
    }

    /// The root, in a new project.
    pub fn project(&self, name: &str) -> User {
        let made = self.root.call("POST /v1/projects", json!({ "name": name })).is(201);
        self.root.with(ROOT, text(&made["account"]), ROOT).inside(name)
    }
}

#[derive(Clone)]
pub struct User {
    http: Client,
    url: String,
    project: String,
    pub token: String,
    pub access_key: String,
    pub secret: String,
}

impl User {
    /// With no credentials.
    pub fn at(server: &Server) -> Self {
        // With no connections kept, a restart of the server leaves none stale.
        let http = Client::builder().no_proxy().pool_max_idle_per_host(0).timeout(Duration::from_secs(60));
        let (url, none) = (server.url().to_owned(), String::new);
        Self {
            http: http.build().unwrap(),
            url,
            project: "shop".into(),
            token: none(),
            access_key: none(),
            secret: none(),
        }
    }

    pub fn with(&self, token: &str, access_key: &str, secret: &str) -> Self {
        Self { token: token.into(), access_key: access_key.into(), secret: secret.into(), ..self.clone() }
    }

    pub fn inside(&self, project: &str) -> Self {
        Self { project: project.into(), ..self.clone() }
    }

    /// Makes a token, and gives its holder. `roles` and `queues` are separated by spaces.
    pub fn grant(&self, name: &str, roles: &str, queues: &str) -> Self {
        let [roles, queues] = [roles, queues].map(|words| Vec::from_iter(words.split_whitespace()));
        let mut request = json!({ "name": name, "roles": roles });
        if !queues.is_empty() {
            request["queues"] = json!(queues);
        }
        let made = self.call("POST tokens", request).is(201);
        self.with(text(&made["token"]), text(&made["accessKeyId"]), text(&made["secretAccessKey"]))
    }

    /// `route` is a method and a path, which is inside the project unless it starts with a slash.
    pub fn open(&self, route: &str, body: String) -> Response {
        let (method, path) = route.split_once(' ').unwrap();
        let start =
            if path.starts_with('/') { String::new() } else { format!("/v1/projects/{}/", self.project) };
        let request =
            self.http.request(method.parse().unwrap(), format!("{}{start}{path}", self.url)).body(body);
        if self.token.is_empty() { request } else { request.bearer_auth(&self.token) }.send().unwrap()
    }

    pub fn call(&self, route: &str, body: Value) -> Answer {
        Answer::of(self.open(route, body.to_string()))
    }

    pub fn ask(&self, route: &str) -> Answer {
        Answer::of(self.open(route, String::new()))
    }

    pub fn create(&self, queues: &str) {
        queues.split(' ').for_each(|name| _ = self.call("POST queues", json!({ "name": name })).is(201));
    }

    pub fn send(&self, queue: &str, body: &str) -> Answer {
        self.call(&format!("POST queues/{queue}/messages"), json!({ "messages": [{ "body": body }] }))
    }

    /// Receives one message, and gives a request that settles it.
    pub fn claim(&self, queue: &str) -> Value {
        let received = self.ask(&format!("POST queues/{queue}/receive")).is(200);
        json!({ "receiptHandles": [text(&received["messages"][0]["receiptHandle"])] })
    }

    /// Makes a dead letter of a new message, on a queue that allows one attempt.
    pub fn fail_one(&self, queue: &str) {
        self.send(queue, "doomed").is(200);
        assert_eq!(self.call("POST receipts/release", self.claim(queue)).is(200), json!({ "failed": [] }));
    }

    pub fn ready(&self, queue: &str) -> u64 {
        self.ask(&format!("GET queues/{queue}")).is(200)["counts"]["ready"].as_u64().unwrap()
    }

    /// The names in a list, separated by spaces.
    pub fn names(&self, route: &str, list: &str) -> String {
        let reply = self.ask(route).is(200);
        Vec::from_iter(reply[list].as_array().unwrap().iter().map(|item| text(&item["name"]))).join(" ")
    }

    /// A request of SQS's JSON protocol.
    pub fn sqs(&self, action: &str, body: Value) -> Answer {
        let (target, body) = (format!("X-Amz-Target: AmazonSQS.{action}"), body.to_string());
        self.signed(
            "sqs",
            &["-H", "Content-Type: application/x-amz-json-1.0", "-H", &target, "--data", &body],
        )
    }

    pub fn sns(&self, action: &str, parameters: &[(&str, &str)]) -> Answer {
        let pairs = parameters
            .iter()
            .chain(&[("Action", action)])
            .map(|(name, value)| format!("{name}={value}"))
            .collect::<Vec<_>>();
        self.signed("sns", &Vec::from_iter(pairs.iter().flat_map(|pair| ["--data-urlencode", pair])))
    }

    /// By curl, with these arguments of its.
    fn signed(&self, service: &str, arguments: &[&str]) -> Answer {
        let mut curl = Command::new("curl");
        curl.args(["--disable", "--silent", "--show-error", "--noproxy", "*", "--write-out", "%{http_code}"]);
        if !self.access_key.is_empty() {
            let (scope, user) =
                (format!("aws:amz:us-east-1:{service}"), format!("{}:{}", self.access_key, self.secret));
            curl.args(["--aws-sigv4", &scope, "--user", &user]);
        }
        let output = curl.args(arguments).arg(format!("{}/", self.url)).output().unwrap();
        assert!(output.status.success(), "{output:?}");
        let output = String::from_utf8(output.stdout).unwrap();
        let (text, status) = output.split_at(output.len() - 3);
        Answer { status: status.parse().unwrap(), text: text.into() }
    }

    /// The value of the metric whose name and labels are `series`.
    pub fn metric(&self, series: &str) -> Option<f64> {
        let text = self.ask("GET /metrics").text;
        text.lines().find_map(|line| line.strip_prefix(series)?.strip_prefix(' ')?.parse().ok())
    }
}

#[derive(Debug)]
pub struct Answer {
    pub status: u16,
    pub text: String,
}

impl Answer {
    pub fn of(response: Response) -> Self {
        Self { status: response.status().as_u16(), text: response.text().unwrap() }
    }

    #[track_caller]
    pub fn is(&self, status: u16) -> Value {
        assert_eq!(self.status, status, "{}", self.text);
        serde_json::from_str(&self.text).unwrap_or_default()
    }

    /// `code` is the error's code or SQS's type, and `words` are in its message.
    #[track_caller]
    pub fn fails(&self, status: u16, code: &str, words: &str) {
        let body = self.is(status);
        let found = body["error"]["code"]
            .as_str()
            .or(body["__type"].as_str().and_then(|name| name.rsplit('#').next()));
        assert!(found == Some(code) && self.text.contains(words), "{}", self.text);
    }
}

#[track_caller]
pub fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_else(|| panic!("{value} is not text"))
}

/// Of a queue of the project `shop`.
pub fn arn(queue: &str) -> String {
    format!("arn:aws:sqs:us-east-1:{ACCOUNT}:{queue}")
}

/// A schedule that does not run by itself.
pub fn yearly() -> Value {
    json!({ "name": "yearly", "cron": "0 0 1 1 *", "message": { "body": "hush-body" }, "paused": true })
}
