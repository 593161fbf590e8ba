//! Builds `/openapi.json` from the table of routes and the types that they take and give.

use std::collections::BTreeMap;

use ackq_core::api::*;
use ackq_core::setting::{Kind, Setting};
use ackq_core::snapshot::Imported;
use ackq_core::{
    Filter, Identity, LimitsReply, LimitsRequest, Message, MessageState, ProjectReply, ProjectRequest,
    ProjectsReply, QueueSpec, Redrive, Reschedule, RotateSecretRequest, ScheduleReply, ScheduleSpec,
    SchedulesReply, Sent, Settings, SubscriptionOptions, SubscriptionReply, SubscriptionSpec,
    SubscriptionsReply, Summary, TokenReply, TokenRequest, TokensReply,
};
use serde_json::{Value, json};
use utoipa::openapi::{RefOr, Schema};
use utoipa::{PartialSchema, ToSchema};

use super::json::{NULLABLE_IN_QUEUE, NULLABLE_IN_REDRIVE, NULLABLE_IN_SUBSCRIPTION};
use super::query::Parameter;
use super::reply::{JSON, JSON_LINES, METRICS};
use super::routes::{
    InProject, KEY, Management, OnKey, OnProjects, OnSchedule, OnServer, OnSubscription, OnTenancy, Open,
    Operation, PROJECT, PROJECTS_PREFIX, QUEUE, ROUTES, Route, SCHEDULE, SUBSCRIPTION, TOKEN,
};
use super::stream::EVENT_STREAM;

pub(super) fn document() -> Value {
    let mut schemas = Schemas::default();
    let mut paths = json!({});
    for route in ROUTES {
        let prefix =
            if route.is_in_project() { format!("{PROJECTS_PREFIX}{{project}}") } else { String::new() };
        let path = format!("{prefix}/{}", route.path.join("/"));
        paths[path][route.method.to_lowercase()] = operation(route, &mut schemas);
    }
    let mut schemas = json!(BTreeMap::from_iter(schemas.0));
    for name in ["Filter", "Reschedule", "ScheduleSpec"] {
        forbid_nulls(&mut schemas[name], &[]);
    }
    forbid_nulls(&mut schemas["RedriveRequest"]["allOf"][1], NULLABLE_IN_REDRIVE);
    forbid_nulls(&mut schemas["QueueSpec"], &NULLABLE_IN_QUEUE);
    forbid_nulls(&mut schemas["SubscriptionSpec"], &NULLABLE_IN_SUBSCRIPTION);
    schemas["SubscriptionSpec"]["properties"]["filter"]["type"] = json!(["object", "string", "null"]);
    make_lineup_optional(&mut schemas);
    describe_settings(&mut schemas, ["Settings", "QueueSpec"], Settings::declared());
    describe_settings(
        &mut schemas,
        ["SubscriptionOptions", "SubscriptionSpec"],
        SubscriptionOptions::declared(),
    );
    json!({
        "openapi": "3.1.0",
        "info": { "title": "ackq", "version": env!("CARGO_PKG_VERSION") },
        "paths": paths,
        "security": [{ "token": [] }],
        "components": {
            "schemas": schemas,
            "securitySchemes": { "token": { "type": "http", "scheme": "bearer" } },
        },
    })
}

/// An optional field is derived as nullable, with null for its default. A generated client would send those defaults,
/// which are refused or remove a setting.
fn forbid_nulls(schema: &mut Value, nullable: &[&str]) {
    for (name, field) in schema["properties"].as_object_mut().into_iter().flatten() {
        field.as_object_mut().and_then(|field| field.remove("default"));
        if nullable.contains(&name.as_str()) {
            continue;
        }
        if let Some(kind) = field.pointer("/type/0").cloned() {
            field["type"] = kind;
        } else if let Some(schema) = field.pointer("/oneOf/0").cloned() {
            *field = schema;
        }
    }
}

/// Its fields stand among a queue's, if that is a standard one. Derived, it would be all of them or a null, and the
/// reply for any other queue is neither.
fn make_lineup_optional(schemas: &mut Value) {
    schemas["QueueStats"]["allOf"][0] = schemas["QueueStats"]["allOf"][0]["oneOf"][0].take();
    schemas["Lineup"].as_object_mut().and_then(|lineup| lineup.remove("required"));
}

/// Gives both schemas each setting's bounds. The first also lists, in order, what a form needs to offer them.
fn describe_settings(schemas: &mut Value, names: [&str; 2], declared: &[Setting]) {
    for setting in declared.iter().filter(|setting| setting.kind != Kind::DurationRange) {
        for name in names {
            let field = &mut schemas[name]["properties"][&setting.name];
            setting.min.inspect(|min| field["minimum"] = json!(min));
            setting.max.inspect(|max| field["maximum"] = json!(max));
        }
    }
    let offered: Vec<_> = declared.iter().filter(|setting| setting.flag.is_some()).collect();
    schemas[names[0]]["x-settings"] = json!(offered);
}

/// Gathers the schema of each type that is referred to.
#[derive(Default)]
struct Schemas(Vec<(String, RefOr<Schema>)>);

impl Schemas {
    fn content<T: ToSchema>(&mut self) -> Value {
        self.0.push((T::name().into(), T::schema()));
        T::schemas(&mut self.0);
        json!({ JSON: { "schema": { "$ref": format!("#/components/schemas/{}", T::name()) } } })
    }
}

/// Gives the content of a request or a reply; null if it has none.
type Content = fn(&mut Schemas) -> Value;

/// An operation's ID, its summary, its request and its reply.
fn describe(operation: Operation) -> (&'static str, &'static str, Content, Content) {
    use InProject::*;
    use Management::*;
    use OnServer::*;
    use Open::*;
    let none: Content = |_| Value::Null;
    let lines: Content = |_| json!({ JSON_LINES: { "schema": { "type": "string" } } });
    let metrics: Content = |_| json!({ METRICS: { "schema": { "type": "string" } } });
    let object: Content = |_| json!({ JSON: { "schema": { "type": "object" } } });
    let events: Content = |schemas| json!({ EVENT_STREAM: schemas.content::<StreamEvent>()[JSON] });
    let (spec, subscription) = (of::<SubscriptionSpec>(), of::<SubscriptionReply>());
    let (message, schedule) = (of::<Message>(), of::<ScheduleReply>());
    fn of<T: ToSchema>() -> Content {
        Schemas::content::<T>
    }
    let (queue, messages, settled) = (of::<QueueReply>(), of::<MessagesReply>(), of::<SettleReply>());
    let (project, token, limits) = (of::<ProjectReply>(), of::<TokenReply>(), of::<LimitsReply>());
    match operation {
        Operation::Open(operation) => match operation {
            Health => ("health", "Says that the server is running", none, object),
            Readiness => ("readiness", "Says whether the server can take requests", none, object),
            Description => ("openapi", "Gives this description", none, object),
        },
        Operation::OnServer(operation) => match operation {
            Export => ("export", "Streams a snapshot", none, lines),
            ExportAndFreeze => {
                ("exportAndFreeze", "Streams a snapshot, and can stop all changes", none, lines)
            }
            Import => ("import", "Adds all of a snapshot, or nothing", lines, of::<Imported>()),
            Shutdown => ("shutdown", "Asks the server to finish its requests and exit", none, object),
            Identify => ("whoami", "Says whose the token is and what it may do", none, of::<Identity>()),
            Metrics => ("metrics", "Gives metrics for Prometheus", none, metrics),
            Projects(OnProjects::Create) => {
                ("createProject", "Makes a project", of::<ProjectRequest>(), project)
            }
            Projects(OnProjects::List) => {
                ("listProjects", "Lists projects by name", none, of::<ProjectsReply>())
            }
            Projects(OnProjects::Get) => ("getProject", "Gives a project's account", none, project),
            Projects(OnProjects::Delete) => ("deleteProject", "Deletes a project and all in it", none, none),
        },
        Operation::InProject(operation) => match operation {
            Send => ("send", "Stores a batch, whole or not at all", of::<SendRequest>(), of::<SendReply>()),
            Receive => ("receive", "Claims messages", of::<ReceiveRequest>(), messages),
            Acknowledge => {
                ("acknowledge", "Removes or archives claimed messages", of::<AckRequest>(), settled)
            }
            ChangeVisibility => {
                ("changeVisibility", "Sets when claims end", of::<VisibilityRequest>(), settled)
            }
            Release => ("release", "Gives claimed messages back", of::<ReleaseRequest>(), settled),
            Stream => {
                ("stream", "Gives a broadcast queue's messages live, as events or by WebSocket", none, events)
            }
            Key(operation) => match operation {
                OnKey::Find => ("findKey", "Shows the message that has a key", none, message),
                OnKey::Reschedule => (
                    "reschedule",
                    "Changes a waiting message's time or priority",
                    of::<Reschedule>(),
                    message,
                ),
                OnKey::Cancel => ("cancel", "Removes a key's waiting message", none, none),
            },
            Manage(Schedule(operation)) => match operation {
                OnSchedule::Create => ("createSchedule", "Makes a schedule", of::<ScheduleSpec>(), schedule),
                OnSchedule::List => {
                    ("listSchedules", "Lists a queue's schedules", none, of::<SchedulesReply>())
                }
                OnSchedule::Get => ("getSchedule", "Gives a schedule and its next times", none, schedule),
                OnSchedule::Update => (
                    "updateSchedule",
                    "Changes, pauses or resumes a schedule",
                    of::<ScheduleSpec>(),
                    schedule,
                ),
                OnSchedule::Run => ("runSchedule", "Sends a schedule's message now", none, of::<Sent>()),
                OnSchedule::Delete => ("deleteSchedule", "Deletes a schedule", none, none),
            },
            Manage(Subscription(operation)) => match operation {
                OnSubscription::Create => ("createSubscription", "Makes a subscription", spec, subscription),
                OnSubscription::List => {
                    ("listSubscriptions", "Lists a queue's subscriptions", none, of::<SubscriptionsReply>())
                }
                OnSubscription::Get => {
                    ("getSubscription", "Gives a subscription and its status", none, subscription)
                }
                OnSubscription::Update => {
                    ("updateSubscription", "Changes a subscription", spec, subscription)
                }
                OnSubscription::RotateSecret => {
                    ("rotateSecret", "Replaces a webhook's secret", of::<RotateSecretRequest>(), subscription)
                }
                OnSubscription::Delete => {
                    ("deleteSubscription", "Deletes a subscription and its backlog", none, none)
                }
            },
            Manage(Tenancy(operation)) => match operation {
                OnTenancy::CreateToken => {
                    ("createToken", "Makes a token and shows it, once", of::<TokenRequest>(), token)
                }
                OnTenancy::ListTokens => ("listTokens", "Lists tokens by name", none, of::<TokensReply>()),
                OnTenancy::GetToken => ("getToken", "Gives a token's roles and queues", none, token),
                OnTenancy::DeleteToken => ("deleteToken", "Revokes a token", none, none),
                OnTenancy::Reset => {
                    ("resetProject", "Deletes all queues, and makes the declared ones again", none, none)
                }
                OnTenancy::GetLimits => ("getLimits", "Gives each limit and its use", none, limits),
                OnTenancy::SetLimits => ("setLimits", "Changes limits", of::<LimitsRequest>(), limits),
            },
            Manage(CreateQueue) => ("createQueue", "Makes a queue", of::<QueueSpec>(), queue),
            Manage(ListQueues) => ("listQueues", "Lists queues by name", none, of::<QueuesReply>()),
            Manage(GetQueue) => ("getQueue", "Gives a queue's settings and counts", none, queue),
            Manage(UpdateQueue) => ("updateQueue", "Changes a queue's settings", of::<QueueSpec>(), queue),
            Manage(DeleteQueue) => ("deleteQueue", "Deletes a queue and its messages", none, none),
            Manage(Peek) => ("peek", "Shows messages without claiming them", none, messages),
            Manage(Summarize) => ("summarize", "Counts messages by source and reason", none, of::<Summary>()),
            Manage(ListGroups) => ("listGroups", "Lists the deepest groups", none, of::<GroupsReply>()),
            Manage(Purge) => ("purge", "Removes messages", of::<Filter>(), of::<PurgeReply>()),
            Manage(StartRedrive) => {
                ("startRedrive", "Starts to move or copy messages", of::<RedriveRequest>(), of::<Redrive>())
            }
            Manage(GetRedrive) => ("getRedrive", "Gives the latest redrive", none, of::<Redrive>()),
            Manage(CancelRedrive) => ("cancelRedrive", "Stops the running redrive", none, of::<Redrive>()),
        },
    }
}

fn successes(operation: Operation) -> &'static [(&'static str, &'static str)] {
    match operation {
        Operation::InProject(InProject::Manage(
            Management::CreateQueue
            | Management::Schedule(OnSchedule::Create)
            | Management::Subscription(OnSubscription::Create),
        ))
        | Operation::OnServer(OnServer::Projects(OnProjects::Create)) => {
            &[("200", "It exists as asked"), ("201", "Made")]
        }
        Operation::InProject(InProject::Manage(
            Management::DeleteQueue
            | Management::Schedule(OnSchedule::Delete)
            | Management::Subscription(OnSubscription::Delete)
            | Management::Tenancy(OnTenancy::DeleteToken | OnTenancy::Reset),
        ))
        | Operation::OnServer(OnServer::Projects(OnProjects::Delete)) => &[("204", "Deleted")],
        Operation::InProject(InProject::Manage(Management::Tenancy(OnTenancy::CreateToken))) => {
            &[("201", "Made")]
        }
        Operation::InProject(InProject::Key(OnKey::Cancel)) => &[("204", "Cancelled")],
        Operation::OnServer(OnServer::Shutdown) => &[("202", "Stopping")],
        _ => &[("200", "Done")],
    }
}

fn operation(route: &Route, schemas: &mut Schemas) -> Value {
    let (id, summary, request, reply) = describe(route.operation);
    let mut described = json!({
        "operationId": id,
        "summary": summary,
        "parameters": parameters(route),
        "responses": { "default": { "description": "An error", "content": schemas.content::<ErrorReply>() } },
    });
    if let content @ Value::Object(_) = request(schemas) {
        described["requestBody"] = json!({ "content": content });
    }
    for (status, description) in successes(route.operation) {
        described["responses"][status] = match reply(schemas) {
            Value::Null => json!({ "description": description }),
            content => json!({ "description": description, "content": content }),
        };
    }
    if matches!(route.operation, Operation::Open(_)) {
        described["security"] = json!([]);
    }
    described
}

fn parameters(route: &Route) -> Vec<Value> {
    let parameter = |place: &str, name: &str, (description, schema): (&str, Value)| {
        let required = place == "path";
        json!({ "in": place, "name": name, "required": required, "description": description, "schema": schema })
    };
    let mut all = Vec::new();
    if route.is_in_project() || route.path.contains(&PROJECT) {
        all.push(parameter("path", "project", ("The project's name, such as `default`", text())));
    }
    for (segment, description) in [
        (QUEUE, "The queue's name or ID"),
        (KEY, "The message's key"),
        (SCHEDULE, "The schedule's name"),
        (SUBSCRIPTION, "The subscription's name"),
        (TOKEN, "The token's name"),
    ] {
        if route.path.contains(&segment) {
            all.push(parameter("path", segment.trim_matches(['{', '}']), (description, text())));
        }
    }
    if route.operation == Operation::InProject(InProject::Send) {
        let description = "Repeated within 48 hours, it gives the first reply and stores nothing";
        all.push(parameter("header", "Idempotency-Key", (description, text())));
        let description = "The W3C trace context of each message that has none; ignored if it is not valid";
        all.push(parameter("header", "traceparent", (description, text())));
    }
    all.extend(route.query.iter().map(|&known| parameter("query", known.name(), describe_parameter(known))));
    all
}

fn text() -> Value {
    json!({ "type": "string" })
}

fn describe_parameter(parameter: Parameter) -> (&'static str, Value) {
    let texts = json!({ "type": "array", "items": text() });
    let (flag, number) = (json!({ "type": "boolean" }), json!({ "type": "integer", "minimum": 0 }));
    let time = json!({ "type": "string", "format": "date-time" });
    match parameter {
        Parameter::Id => ("Only messages with one of these IDs", texts),
        Parameter::State => ("Only messages in this state", json!(MessageState::schema())),
        Parameter::Group => ("Only messages of this group", text()),
        Parameter::Contains => ("Text that the body holds", text()),
        Parameter::Source => ("The queue that a dead letter or an archived message came from", text()),
        Parameter::ErrorContains => ("Text that the last reason holds", text()),
        Parameter::NoSource => ("Only messages that were sent straight to this queue", flag),
        Parameter::ErrorEquals => ("The whole of the last reason", text()),
        Parameter::NoError => ("Only messages that have no reason", flag),
        Parameter::BeforeSeq => {
            ("Only messages that had arrived when the queue's `nextSeq` was this", number)
        }
        Parameter::Since => ("Sent at or after this time", time),
        Parameter::Until => ("Sent before this time", time),
        Parameter::Prefix => ("The start of the name", text()),
        Parameter::Tag => ("`KEY=VALUE`, or `KEY` for any value; a queue must have each", texts),
        Parameter::Backlogs => ("Also the queues that subscriptions own", flag),
        Parameter::Owner => ("Only the queues that this queue's subscriptions own", text()),
        Parameter::DeadLetterQueue => ("Only queues whose dead letters go to this one", text()),
        Parameter::ArchiveQueue => ("Only queues whose archive is this one", text()),
        Parameter::ToQueue => ("Only queues with a subscription that forwards to this one", text()),
        Parameter::IfMessagesAtMost => {
            ("Refuses with `conflict` if it would take more messages than this", number)
        }
        Parameter::IfRevision => ("Refuses with `conflict` unless this is the queue's `revision`", number),
        Parameter::IfId => {
            ("Only if this is the running redrive's `id`, or the token's `accessKeyId`", text())
        }
        Parameter::Limit => ("At most so many", json!({ "type": "integer", "minimum": 1 })),
        Parameter::Cursor => ("The `nextCursor` of the page before", text()),
        Parameter::Project => ("Only this project", text()),
        Parameter::Freeze => ("Refuses all changes until the next start", flag),
    }
}
