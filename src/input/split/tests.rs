use std::io::{Cursor, Read};

use super::*;

/// Gives one byte to each read, so that every boundary falls everywhere.
struct Trickle(Cursor<Vec<u8>>);

impl Read for Trickle {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.0.read(&mut buffer[..1])
    }
}

/// Each record as `line:text` or `line!fault`, and what was set aside.
fn split(framing: Framing, input: impl AsRef<[u8]>) -> (Vec<String>, Vec<u8>) {
    let run = |text| {
        let mut splitter = Splitter::new(text, framing, 1000);
        let (mut records, mut aside) = (Vec::new(), Vec::new());
        while let Some(Record { line, text }) = splitter.next().unwrap() {
            records.push(text.map_or_else(
                |fault| {
                    splitter.skip_faulty(&mut aside).unwrap();
                    format!("{line}!{fault}")
                },
                |text| format!("{line}:{text}"),
            ));
        }
        (records, aside)
    };
    let source = || Cursor::new(input.as_ref().to_vec());
    let at_once = run(Text::new(source()));
    assert_eq!(run(Text::new(Trickle(source()))), at_once);
    at_once
}

fn utf16(text: &str, to_bytes: fn(u16) -> [u8; 2]) -> Vec<u8> {
    format!("\u{feff}{text}").encode_utf16().flat_map(to_bytes).collect()
}

#[test]
fn values_keep_their_text() {
    let input = "{\"b\": 1.10, \"a\":123456789012345678901234567890}\n\n[\n  1,\n  \"\\u00e9\"\n]\n1 2 \"x\"\n{}{} -1.5e3";
    let expected = [
        "1:{\"b\": 1.10, \"a\":123456789012345678901234567890}",
        "3:[\n  1,\n  \"\\u00e9\"\n]",
        "7:1",
        "7:2",
        "7:\"x\"",
        "8:{}",
        "8:{}",
        "8:-1.5e3",
    ];
    assert_eq!(split(Framing::Json, input).0, expected);
}

#[test]
fn every_way_of_saving_reads_alike() {
    let clean = "{\n  \"name\": \"Zoë 😀\"\n}\n\n7\n";
    for framing in [Framing::Json, Framing::Lines] {
        let crlf = clean.replace('\n', "\r\n");
        for saved in [
            format!("\u{feff}{clean}").into_bytes(),
            format!("{clean} \n\t\n ").into_bytes(),
            clean.replace('7', "\u{feff}7").into_bytes(),
            clean.trim_end().into(),
            crlf.clone().into_bytes(),
            utf16(&crlf, u16::to_le_bytes),
            utf16(clean, u16::to_be_bytes),
        ] {
            assert_eq!(split(framing, &saved), split(framing, clean), "{saved:?}");
        }
    }
    assert_eq!(split(Framing::Lines, "  a \n\nb").0, ["1:  a ", "3:b"]);
    assert_eq!(split(Framing::Lines, "a\rb\r").0, ["1:a", "2:b"]);
    assert_eq!(split(Framing::Lines, "a\r".repeat(999)).0.len(), 999);
    assert_eq!(split(Framing::Lines, "a\rb\nc").0, ["1:a\rb", "2:c"]);
}

#[test]
fn bad_bytes_are_never_replaced() {
    let (records, aside) = split(Framing::Json, b"\"caf\xe9\"\n1\n");
    assert_eq!(
        (records, aside),
        (vec![format!("1!{}", Fault::NotUtf8), "2:1".into()], b"\"caf\xe9\"\n".into())
    );
    let lone_surrogate = b"\xff\xfea\0\x00\xd8\n\0b\0";
    assert_eq!(split(Framing::Lines, lone_surrogate).0, [format!("1!{}", Fault::NotUtf8), "2:b".into()]);
    let unmarked = &utf16("{}", u16::to_le_bytes)[2..];
    for framing in [Framing::Json, Framing::Lines] {
        assert_eq!(split(framing, unmarked).0, [format!("1!{}", Fault::HoldsNul)]);
    }
}

#[test]
fn no_part_of_a_bad_value_becomes_a_record() {
    for bad in [
        "200 OK\n",
        "1,2,3\n",
        "{\"a\":1},\n",
        "{\"cut\":\n",
        "{\"cut\":\"sho\n",
        "{\n  \"a\": oops,\n\n  \"b\": [\n    1\n  ]\n}\n",
    ] {
        let (records, aside) = split(Framing::Json, format!("true\n{bad}{{}}\n{{}}\n"));
        let after = 2 + bad.lines().count();
        assert!(records[1].starts_with("2!is not JSON"), "{records:?}");
        assert_eq!(records[2..], [format!("{after}:{{}}"), format!("{}:{{}}", after + 1)]);
        assert_eq!(aside, bad.as_bytes());
    }
}

#[test]
fn a_fault_is_placed_in_the_whole_input() {
    let (records, _) = split(Framing::Json, "1\n  [1,]\n{\n  \"a\" 1\n}\n[");
    let expected = [
        "2!is not JSON (expected value at column 6)",
        "3!is not JSON (expected `:` at line 4, column 7)",
        "6!is not JSON (the input ends in the middle of it)",
    ];
    assert_eq!(records[1..], expected);
}

#[test]
fn a_value_without_end_is_refused_and_a_stream_without_line_ends_is_not() {
    for framing in [Framing::Json, Framing::Lines] {
        let mut splitter = Splitter::new(Text::new(io::repeat(b'[')), framing, 1000);
        assert_eq!(splitter.next().unwrap(), Some(Record { line: 1, text: Err(Fault::TooLarge) }));
    }
    assert_eq!(split(Framing::Json, "{\"a\":1}".repeat(999)).0, vec!["1:{\"a\":1}"; 999]);
}
