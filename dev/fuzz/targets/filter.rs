//! A filter policy is refused, or judges a message alike however both are nested. The input is the policy, a line
//! feed and the body.
#![no_main]

use ackq_core::{Attribute, FilterPolicy, FilterScope, NewMessage};
use ackq_fuzz::plant;
use serde_json::{Map, Value, json};

const SEEDS: [&str; 6] = [
    r#"{"a":["x",1.5,true,null],"b":[{"prefix":"é"},{"suffix":"z"},{"equals-ignore-case":"İß"}]}
{"a":[0,1.5],"b":"éz"}"#,
    r#"{"a":[{"numeric":[">",-1e9,"<=",10.00001]},{"numeric":["=",0]}],"b":[{"exists":false}],"c":[{"exists":true}]}
{"a":3e0,"c":"x"}"#,
    r#"{"a":[{"anything-but":["x",2]}],"b":[{"anything-but":{"prefix":"p"}}],"c":[{"anything-but":{"wildcard":"*y"}}]}
{"a":"y","b":"q","c":"z"}"#,
    r#"{"ip":[{"cidr":"10.0.0.0/24"},{"cidr":"2001:db8::/32"}],"name":[{"wildcard":"a*b\\*c*"}]}
{"ip":"2001:db8::1","name":"a-b*c"}"#,
    r#"{"$or":[{"a":[1]},{"b":[2],"$or":[{"c":[3]},{"d":[4]}]}],"e":[5]}
{"b":2,"d":4,"e":5}"#,
    r#"{"a":{"b.c":[1],"d":{"e":["x"]}}}
{"a":[[{"b":{"c":[1]},"d.e":"x"}],[]]}"#,
];

/// Has the body's fields as attributes too, so that one input tries both scopes.
fn message(body: &str) -> NewMessage {
    let attribute = |(name, value): (String, Value)| {
        let (data_type, text) = match value {
            Value::String(text) => ("String", text),
            Value::Number(_) => ("Number", value.to_string()),
            Value::Array(_) => ("String.Array", value.to_string()),
            _ => ("Binary", value.to_string()),
        };
        (name, Attribute { data_type: data_type.into(), value: text.into() })
    };
    let fields: Map<String, Value> = serde_json::from_str(body).unwrap_or_default();
    NewMessage { attributes: fields.into_iter().map(attribute).collect(), ..NewMessage::new(body.to_owned()) }
}

/// None if the policy is refused or empty.
fn verdict(policy: &str, scope: FilterScope, body: &str) -> Option<bool> {
    let (policy, message) = (FilterPolicy::parse(policy, scope).ok()??, message(body));
    let stored: FilterPolicy = serde_json::from_value(json!(policy)).expect("a stored policy cannot be read");
    assert_eq!(stored.takes(&message), policy.takes(&message));
    Some(policy.takes(&message))
}

libfuzzer_sys::fuzz_target!(init: plant("filter", SEEDS), |input: &[u8]| {
    let input = String::from_utf8_lossy(input);
    let (policy, body) = input.split_once('\n').unwrap_or((&input, "{}"));
    verdict(policy, FilterScope::Attributes, body);
    let Some(is_taken) = verdict(policy, FilterScope::Body, body) else { return };
    // Nesting may take the body past the JSON parser's depth, or the policy past its complexity.
    let nested = format!(r#"{{"k":[{body}]}}"#);
    if serde_json::from_str::<Map<_, _>>(body).is_ok() && serde_json::from_str::<Value>(&nested).is_ok() {
        assert_ne!(verdict(&format!(r#"{{"k":{policy}}}"#), FilterScope::Body, &nested), Some(!is_taken));
    }
});
