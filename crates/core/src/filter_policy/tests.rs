use serde_json::json;

use super::*;
use crate::Attribute;

fn on_body(policy: &Value, body: &Value) -> bool {
    let policy = FilterPolicy::parse(&policy.to_string(), FilterScope::Body).unwrap().unwrap();
    policy.takes(&NewMessage::new(body.to_string()))
}

fn complaint(policy: &Value) -> String {
    FilterPolicy::parse(&policy.to_string(), FilterScope::Body).unwrap_err().to_string()
}

#[test]
fn each_condition_takes_its_values_and_no_others() {
    for (condition, taken, passed_over) in [
        (json!("a"), json!(["a", ["b", "a"], [["a"]]]), json!(["A", "ab", [], {"a": "a"}])),
        (json!(10), json!([10, 10.0]), json!(["10", 11])),
        (
            json!(9_007_199_254_740_993_u64),
            json!([9_007_199_254_740_993_u64]),
            json!([9_007_199_254_740_992_u64]),
        ),
        (json!(true), json!([true]), json!(["true", 1])),
        (json!(null), json!([null]), json!(["null", []])),
        (json!({"prefix": "ab"}), json!(["ab", "abc"]), json!(["cab", 1])),
        (json!({"suffix": ".png"}), json!(["a.png"]), json!(["a.PNG"])),
        (json!({"equals-ignore-case": "Éa"}), json!(["éA"]), json!(["éab"])),
        (json!({"wildcard": "a*b*b"}), json!(["abb", "a-b-b"]), json!(["ab", "abba"])),
        (json!({"wildcard": "a\\*?"}), json!(["a*?"]), json!(["ab?", "a*b"])),
        (
            json!({"anything-but": ["a", 1]}),
            json!(["b", "1", null, ["a", "b"]]),
            json!(["a", 1.0, ["a"], []]),
        ),
        (json!({"anything-but": {"prefix": "a"}}), json!(["ba"]), json!(["ab"])),
        (json!({"numeric": [">", 0, "<=", 1.5]}), json!([1, 1.5]), json!([0, 2, "1"])),
        (json!({"numeric": ["=", 3]}), json!([3.0]), json!([3.1])),
        (json!({"numeric": ["<", 0]}), json!([-1]), json!([0])),
        (json!({"exists": true}), json!([0, false, ["a"]]), json!([null, "", [], {"inner": 1}])),
        (json!({"exists": false}), json!([null, "", [], {"inner": 1}]), json!([0, false, ["a"]])),
        (json!({"cidr": "10.0.0.7/24"}), json!(["10.0.0.255"]), json!(["10.0.1.0", "::1", "ten"])),
        (json!({"cidr": "2001:db8::/32"}), json!(["2001:db8:1::1"]), json!(["2001:db9::1"])),
    ] {
        let policy = json!({ "k": [condition] });
        for (values, expected) in [(taken, true), (passed_over, false)] {
            for value in values.as_array().unwrap() {
                assert_eq!(on_body(&policy, &json!({ "k": value })), expected, "{policy} on {value}");
            }
        }
        assert_eq!(
            on_body(&policy, &json!({ "kk": "a" })),
            condition == json!({"exists": false}),
            "{policy}"
        );
    }
}

#[test]
fn a_dotted_key_is_the_same_as_a_nested_one() {
    let shapes = |leaf: Value| {
        [json!({"a": {"b": {"c": leaf}}}), json!({"a.b": {"c": leaf}}), json!({"a": {"b.c": leaf}})]
    };
    for policy in shapes(json!([1])) {
        assert!(shapes(json!(1)).iter().all(|body| on_body(&policy, body)), "{policy}");
        assert!(!on_body(&policy, &json!({"a": {"b": 1}, "c": 1, "a.bc": 1})), "{policy}");
    }
}

#[test]
fn keys_under_a_list_must_hold_in_one_of_its_items() {
    let policy = json!({"items": {"size": ["S"], "colour": ["red"]}});
    let items = json!([{"size": "S", "colour": "blue"}, {"size": "L", "colour": "red"}]);
    assert!(!on_body(&policy, &json!({ "items": items })));
    assert!(on_body(&policy, &json!({"items": [items, [{"size": "S", "colour": "red"}]], "empty": []})));
}

#[test]
fn any_branch_of_an_or_will_do() {
    let policy = json!({"a": [1], "$or": [{"b": [1]}, {"c": [1], "$or": [{"d": [1]}, {"e": [1]}]}]});
    for (keys, expected) in [("ab", true), ("ace", true), ("ac", false), ("ad", false), ("bcd", false)] {
        let body: Value = keys.chars().map(|key| (key.to_string(), json!(1))).collect();
        assert_eq!(on_body(&policy, &body), expected, "{keys}");
    }
    assert!(on_body(&json!({"$or": [{"prefix": "a"}, {"suffix": "b"}]}), &json!({"$or": "cb"})));
}

#[test]
fn a_body_that_is_no_object_is_passed_over() {
    let policy = FilterPolicy::parse(r#"{"a":[{"exists":false}]}"#, FilterScope::Body).unwrap().unwrap();
    let taken =
        ["{}", "[{}]", "text", "1", &"[".repeat(100_000)].map(|body| policy.takes(&NewMessage::new(body)));
    assert_eq!(taken, [true, false, false, false, false]);
}

#[test]
fn no_valid_json_elsewhere_in_a_body_hides_its_fields() {
    let text = r#"{"a":[{"prefix":"x"},{"numeric":[">",5]}]}"#;
    let policy = FilterPolicy::parse(text, FilterScope::Body).unwrap().unwrap();
    let takes = |fields: String| policy.takes(&NewMessage::new(format!(" \n{{{fields}}}")));
    let nested = |levels: usize| format!("{}7{}", "[".repeat(levels), "]".repeat(levels));
    for odd in [r#""x\ud83d""#, "1e999", &nested(63)] {
        assert!(takes(format!(r#""a": {odd}"#)), "{odd}");
    }
    for odd in [r#""\ud83d""#, "-1e999", &nested(64), &nested(100_000)] {
        assert!(takes(format!(r#""z":{odd}, "\udc00":1, "\u0061":"x""#)) && !takes(format!(r#""a":{odd}"#)));
    }
    assert!(!takes(r#""a":"x", "z":[1,]"#.into()));
}

#[test]
fn a_long_list_excludes_each_of_its_values() {
    let excluded: Value = (0..200).rev().flat_map(|n| [json!(n * 2), json!(format!("{n}"))]).collect();
    let policy = json!({"k": [{"anything-but": excluded}]});
    for n in 0..400 {
        let taken = [json!(n), json!(f64::from(n)), json!(format!("{n}"))]
            .map(|k| on_body(&policy, &json!({"k": k})));
        assert_eq!(taken, [n % 2 == 1, n % 2 == 1, n >= 200], "{n}");
    }
}

#[test]
fn attributes_are_read_by_their_types() {
    let takes = |condition: Value, data_type: &str, value: &str| {
        let policy = FilterPolicy::parse(&json!({ "a.b": [condition] }).to_string(), FilterScope::Attributes);
        let attribute = Attribute { data_type: data_type.into(), value: value.into() };
        let attributes = [("a.b".to_owned(), attribute)].into();
        policy.unwrap().unwrap().takes(&NewMessage { attributes, ..NewMessage::default() })
    };
    assert!(takes(json!(100), "Number", "1e2") && !takes(json!(100), "String", "100"));
    assert!(takes(json!("x"), "String.Array", r#"[1, "x"]"#) && !takes(json!("x"), "String", r#"["x"]"#));
    assert!(!takes(json!("x"), "Binary", "x") && takes(json!({"exists": false}), "Binary", "x"));
    let absent = FilterPolicy::parse(r#"{"a":[{"exists":false}]}"#, FilterScope::Attributes);
    assert!(!absent.unwrap().unwrap().takes(&NewMessage::new("no attributes at all")));
    assert_eq!(FilterPolicy::parse(r#"{"a":{"b":[1]}}"#, FilterScope::Attributes), Err(BadFilter::Nested));
}

#[test]
fn a_bad_condition_is_named_as_aws_names_it() {
    for (condition, expected) in [
        (json!(["a"]), "Match value must be String, number, true, false, or null"),
        (json!({"start": "a"}), "Unrecognized match type start"),
        (json!({"prefix": "a", "suffix": "b"}), "Only one key allowed in match expression"),
        (json!({"suffix": ["a"]}), "suffix match pattern must be a string"),
        (json!({"cidr": 1}), "prefix match pattern must be a string"),
        (json!({"exists": "no"}), "exists match pattern must be either true or false."),
        (json!({"anything-but": {"exists": true}}), "Unsupported anything-but pattern: exists"),
        (json!({"cidr": "10.0.0.0"}), "Malformed CIDR, one '/' required"),
        (json!({"cidr": "10.0.0.0/x"}), "Malformed CIDR, mask bits must be an integer"),
        (json!({"cidr": "10.0/8"}), "Nonstandard IP address: 10.0"),
        (json!({"numeric": []}), "Invalid member in numeric match: ]"),
        (json!({"numeric": [3, ">"]}), "Invalid member in numeric match: 3"),
        (json!({"numeric": ["~", 3]}), "Unrecognized numeric range operator: ~"),
        (json!({"numeric": ["=", "3"]}), "Value of equals must be numeric"),
        (json!({"numeric": [">", 1, "<"]}), "Value of < must be numeric"),
        (json!({"numeric": ["<", 9, ">", 1]}), "Too many elements in numeric expression"),
        (json!({"numeric": [">", 1, 2]}), "Bad value in numeric range: 2"),
        (json!({"numeric": [">", 1, ">", 2]}), "Bad numeric range operator: >"),
        (json!({"numeric": [">", 2, "<", 1]}), "Bottom must be less than top"),
        (json!({"numeric": [">", 1, "<", 2, "<"]}), "Too many terms in numeric range expression"),
        (json!({"wildcard": "*a*b*c*"}), "A pattern can not have more than 3 wildcards"),
    ] {
        assert_eq!(complaint(&json!({ "k": [condition] })), expected);
    }
    assert_eq!(complaint(&json!({"k": "a"})), "\"k\" must be an object or an array");
    assert_eq!(complaint(&json!({"k": []})), "Empty arrays are not allowed");
}

#[test]
fn the_limits_are_those_of_sns() {
    let values = |count: usize| json!(Vec::from_iter(0..count));
    let is_allowed = |policy: Value| FilterPolicy::parse(&policy.to_string(), FilterScope::Body).is_ok();
    assert!(
        is_allowed(json!({"a": values(150)})) && is_allowed(json!({"a": {"b": values(15)}, "c": values(5)}))
    );
    assert!(is_allowed(json!({"$or": [{"a": values(75)}, {"b": values(75)}]})));
    let stars = json!({"wildcard": "*a*"});
    for policy in [
        json!({"a": values(151)}),
        json!({"a": {"b": values(76)}}),
        json!({"c": values(2), "$or": [{"a": values(38)}, {"b": values(38)}]}),
        json!({"a": vec![stars; 5]}),
    ] {
        assert_eq!(complaint(&policy), "Filter policy is too complex");
    }
    let six: Value = (0..6).map(|key| (key.to_string(), values(1))).collect();
    assert_eq!(complaint(&six), "Filter policy can not have more than 5 keys");
    assert_eq!(["", " {} "].map(|text| FilterPolicy::parse(text, FilterScope::Body)), [Ok(None), Ok(None)]);
}
