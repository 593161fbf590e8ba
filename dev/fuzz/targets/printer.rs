//! What a printer answers, in IPP, ZPL or ESC/POS.
#![no_main]

use ackq_fuzz::plant;
use ackq_print::Parsers;

const ZPL: &[u8] =
    b"\x02030,0,0,1245,000,0,0,0,000,0,0,0\x03\r\n\x02000,0,0,0,0,2,4,0,00000000,1,000\x03\r\n\x021234,0\x03\
ERRORS: 1 00000000 00000005\r\nWARNINGS: 0 00000000 00000000";

fn ipp() -> Vec<u8> {
    let attributes: [(u8, &str, &[u8]); 17] = [
        (0x23, "printer-state", b"\0\0\0\x03"),
        (0x21, "printer-up-time", b"\0\0\0\x09"),
        (0x44, "printer-state-reasons", b"media-low-warning"),
        (0x35, "printer-state-message", b"\0\x02en\0\x03low"),
        (0x49, "document-format-supported", b"image/urf"),
        (0x49, "", b"image/pwg-raster"),
        (0x44, "urf-supported", b"RS300-600"),
        (0x44, "", b"W8"),
        (0x32, "pwg-raster-document-resolution-supported", b"\0\0\x01\x2c\0\0\x01\x2c\x03"),
        (0x44, "media-default", b"na_letter_8.5x11in"),
        (0x30, "printer-supply", b"index=1;type=toner;maxcapacity=100;level=5;"),
        (0x21, "marker-levels", b"\0\0\0\x05"),
        (0x42, "marker-names", b"Black"),
        (0x34, "media-col-default", b""),
        (0x4a, "", b"media-top-margin"),
        (0x21, "", b"\0\0\x01\0"),
        (0x37, "", b""),
    ];
    let field = |bytes: &[u8]| [&(bytes.len() as u16).to_be_bytes(), bytes].concat();
    let encoded =
        attributes.map(|(tag, name, value)| [vec![tag], field(name.as_bytes()), field(value)].concat());
    [b"\x01\x01\0\0\0\0\0\x01\x04", &encoded.concat()[..], b"\x03"].concat()
}

libfuzzer_sys::fuzz_target!(init: plant("printer", [&ipp()[..], ZPL, b"\x10\0\0\0\x12"]), |input: &[u8]| {
    Parsers::ipp_reply(input);
    Parsers::zpl_status(input);
    Parsers::escpos_status(input);
});
