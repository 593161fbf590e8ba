//! A document, as it is recognised, cleaned and encoded for its printer. Three bytes before it stand for its job and printer.
#![no_main]

use std::sync::LazyLock;

use ackq_fuzz::plant;
use ackq_print::Parsers;
use tempfile::TempDir;

static FOLDER: LazyLock<TempDir> = LazyLock::new(|| TempDir::new().unwrap());

const SEEDS: [&[u8]; 14] = [
    b"\xff\xff\x10Warning: stray\n%PDF-1.4\n1 0 obj<<>>endobj\nstartxref\n0\n%%EOF\n</html>",
    "\x7f\0\x01^XA^CI28^FO1,1^FH^FDcafé_41^FS^CI27^FDé^FS^XZ".as_bytes(),
    "\x7f\x01\x05\x1b@\x1bt\x02Café\x1d(k\x04\01A2\0\x1dk\x04AB\0\x1b*\0\x01\0a\x1dv0\0\x01\0\x01\0a\x1dV\0".as_bytes(),
    "\x7f\x01\x05Total\t4,50 €\r\n\x0c".as_bytes(),
    b"\xff\xff\x08\xff\xfeH\0i\0\r\0\n\0",
    b"\xff\xff\x08<!-- a --><!DOCTYPE html><meta charset=\"windows-1252\"><p>caf\xe9</p>",
    b"\x0e\xff\x08sep=;\r\na;\"b;c\"\r\n1;2\r\n",
    b"\xff\xff\x09data:application/pdf;base64,JVBERi0xLjQKJVBERi0xLjQK",
    b"\xff\xff\x08\x1b%-12345X@PJL ENTER LANGUAGE=POSTSCRIPT\n%!PS\nshowpage\n%%EOF\n",
    b"\xff\xff\x08\xff\xd8\xff\xe0\0\x10JFIF\0\x01\x01\x01\0\xcb\0\xcb\0\0\xff\xda\0\0\xff\xd9",
    b"\xff\xff\x08\x89PNG\r\n\x1a\n\0\0\0\x09pHYs\0\0\x1f\x38\0\0\x1f\x38\x01\0\0\0\0\0\0\0\0IEND\xae\x42\x60\x82",
    b"\xff\xff\x08BM\x3a\0\0\0\0\0\0\0\x36\0\0\0\x28\0\0\0\x01\0\0\0\x01\0\0\0\x01\0\x18\0\0\0\0\0\x04\0\0\0\x13\x0b\0\0\x13\x0b\0\0",
    b"\xff\xff\x08II*\0\x08\0\0\0\x07\0\0\x01\x03\0\x01\0\0\0\x08\0\0\0\x01\x01\x03\0\x01\0\0\0\x01\0\0\0\x03\x01\x03\0\x01\0\0\0\x01\0\0\0\
\x06\x01\x03\0\x01\0\0\0\0\0\0\0\x11\x01\x04\0\x01\0\0\0\x62\0\0\0\x16\x01\x03\0\x01\0\0\0\x01\0\0\0\x17\x01\x04\0\x01\0\0\0\x01\0\0\0\0\0\0\0\xaa",
    b"\xff\xff\x08{\\rtf1\\ansi Hello}",
];

libfuzzer_sys::fuzz_target!(init: plant("document", SEEDS), |input: &[u8]| {
    if let Some((choices, bytes)) = input.split_first_chunk() {
        Parsers::document(&FOLDER.path().join("0.part"), *choices, bytes);
    }
});
