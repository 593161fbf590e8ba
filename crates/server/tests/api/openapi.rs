use std::collections::BTreeSet;

use ackq_server::Bounds;
use serde_json::{Value, json};

use crate::harness::*;

fn references(value: &Value) -> Vec<&str> {
    match value {
        Value::Object(fields) => fields.values().flat_map(references).chain(value["$ref"].as_str()).collect(),
        Value::Array(items) => items.iter().flat_map(references).collect(),
        _ => Vec::new(),
    }
}

#[tokio::test]
async fn every_reference_resolves() {
    let document = Running::new().await.ask("GET /openapi.json").await.ok();
    let references = references(&document);
    assert!(references.contains(&"#/components/schemas/NewMessage"));
    for reference in references {
        assert!(document.pointer(&reference[1..]).is_some(), "{reference}");
    }
}

#[tokio::test]
async fn it_describes_the_routes_that_are_served_and_the_manual_lists_them() {
    let server = Running::with_jobs(Bounds::default()).await;
    let document = server.ask("GET /openapi.json").await.ok();
    let mut described = BTreeSet::new();
    for (template, operations) in document["paths"].as_object().unwrap() {
        let path = template
            .replace("{project}", "default")
            .replace("{queue}", "jobs")
            .replace("{key}", "k")
            .replace("{schedule}", "nightly")
            .replace("{subscription}", "hook")
            .replace("{token}", "ci");
        let refused = server.ask(&format!("PUT {path}")).await;
        let served: BTreeSet<_> =
            refused.headers["allow"].to_str().unwrap().split(", ").map(str::to_owned).collect();
        assert_eq!(
            served,
            operations.as_object().unwrap().keys().map(|method| method.to_uppercase()).collect()
        );
        let short = template.replace("/v1/projects/{project}/", "/");
        described.extend(served.iter().map(|method| format!("{method} {short}")));
    }
    let rows =
        include_str!("../../../../docs/http-api.md").lines().filter_map(|line| line.strip_prefix("| `"));
    let listed = rows.filter_map(|row| row.split('`').next()).filter(|cell| cell.contains(" /"));
    assert_eq!(described, listed.map(str::to_owned).collect());
}

#[tokio::test]
async fn it_offers_null_only_where_that_is_taken_and_never_as_a_default() {
    let document = Running::new().await.ask("GET /openapi.json").await.ok();
    for (schema, expected) in [
        ("Filter", &[][..]),
        ("RedriveRequest/allOf/1", &["ratePerSecond"]),
        (
            "QueueSpec",
            &[
                "archiveQueue",
                "deadLetterQueue",
                "maxInFlight",
                "maxInFlightPerGroup",
                "maxReceives",
                "retentionSeconds",
            ],
        ),
        ("Reschedule", &[]),
        ("ScheduleSpec", &[]),
        ("SubscriptionSpec", &["filter", "ratePerSecond"]),
    ] {
        let fields = document.pointer(&format!("/components/schemas/{schema}/properties")).unwrap();
        let mut nullable = BTreeSet::new();
        for (name, field) in fields.as_object().unwrap() {
            assert!(field.get("default").is_none(), "{name}: {field}");
            if format!("{} {}", field["type"], field["oneOf"]).contains("\"null\"") {
                nullable.insert(name.as_str());
            }
        }
        assert_eq!(Vec::from_iter(nullable), expected, "{schema}");
    }
}

#[tokio::test]
async fn every_type_of_queue_has_the_figures_that_are_required() {
    let server = Running::new().await;
    let document = server.ask("GET /openapi.json").await.ok();
    for kind in ["standard", "fifo", "broadcast"] {
        let queue = server.tell("POST queues", json!({ "name": kind, "type": kind })).await.json(201);
        for part in document["components"]["schemas"]["QueueStats"]["allOf"].as_array().unwrap() {
            let part = part["$ref"].as_str().map_or(part, |path| document.pointer(&path[1..]).unwrap());
            assert_eq!(part["type"], "object");
            for field in part["required"].as_array().into_iter().flatten() {
                assert!(queue.get(field.as_str().unwrap()).is_some(), "{kind} lacks {field}");
            }
        }
    }
}
