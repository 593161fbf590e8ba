//! `DLE EOT`, which a receipt printer answers at once, and `GS r`, which it answers when it has worked off all that
//! came before. The bits are those of Epson's ESC/POS reference.

use std::time::Duration;

use tokio::net::TcpStream;

use super::status::{ANSWER_TIMEOUT, Reading, exchange};
use crate::health::{Reason, State};

const PRINTER: u8 = 1;
const OFFLINE_CAUSE: u8 = 2;
const ERROR_CAUSE: u8 = 3;
const PAPER_SENSORS: u8 = 4;

/// None if it is silent.
pub(super) async fn query(stream: &mut TcpStream, patience: Duration) -> Option<Reading> {
    let printer = real_time_status(stream, PRINTER).await?;
    let paper = real_time_status(stream, PAPER_SENSORS).await?;
    // Answers do not say which question they belong to, so none is asked after one that got no answer.
    let offline = real_time_status(stream, OFFLINE_CAUSE).await;
    let error = if offline.is_some() { real_time_status(stream, ERROR_CAUSE).await } else { None };
    let mut reading = read(printer, offline.unwrap_or(0), error.unwrap_or(0), paper);
    // A printer that is stopped would keep the command in its buffer.
    if reading.health.state != State::Stopped {
        let answer = exchange(stream, b"\x1dr\x01", patience, |reply| find(reply, 0x90, 0)).await;
        (reading.backlog, reading.is_partial) = (answer.map(|_| 0), answer.is_none());
    }
    Some(reading)
}

async fn real_time_status(stream: &mut TcpStream, which: u8) -> Option<u8> {
    exchange(stream, &[0x10, 0x04, which], ANSWER_TIMEOUT, |reply| find(reply, 0x93, 0x12)).await
}

/// Each kind of answer has fixed bits of its own. The four bytes of an automatic status report are passed over.
fn find(mut reply: &[u8], mask: u8, fixed: u8) -> Option<u8> {
    loop {
        match *reply.split_off_first()? {
            byte if byte & 0x93 == 0x10 => reply = reply.get(3..)?,
            byte if byte & mask == fixed => return Some(byte),
            _ => {}
        }
    }
}

fn read(printer: u8, offline: u8, error: u8, paper: u8) -> Reading {
    let mut reading = Reading::default();
    reading.health.state = State::Idle;
    let is_empty = paper & 0x60 != 0 || offline & 0x20 != 0;
    reading.stop_if(is_empty, Reason::NoPaper);
    reading.stop_if(offline & 0x04 != 0, Reason::CoverOpen);
    // The mechanism or the cutter.
    reading.stop_if(error & 0x0c != 0, Reason::Jammed);
    // It is offline too while somebody holds its feed button.
    let is_offline = printer & 0x08 != 0 && offline & 0x08 == 0;
    let has_error = is_offline || offline & 0x40 != 0 || error & 0x60 != 0;
    reading.stop_if(has_error && reading.health.reasons.is_empty(), Reason::Error);
    reading.health.reasons.extend((paper & 0x0c != 0 && !is_empty).then_some(Reason::PaperLow));
    reading
}

#[cfg(fuzzing)]
impl crate::Parsers {
    pub fn escpos_status(reply: &[u8]) {
        _ = (find(reply, 0x93, 0x12), find(reply, 0x90, 0));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_four_status_bytes_give_the_reasons() {
        for ([printer, offline, error, paper], state, reasons) in [
            ([0x16, 0x12, 0x12, 0x12], State::Idle, vec![]),
            ([0x1a, 0x1a, 0x12, 0x1e], State::Idle, vec![Reason::PaperLow]),
            ([0x1a, 0x32, 0x12, 0x7e], State::Stopped, vec![Reason::NoPaper]),
            ([0x1a, 0x56, 0x1a, 0x12], State::Stopped, vec![Reason::Jammed, Reason::CoverOpen]),
            ([0x1a, 0x52, 0x32, 0x12], State::Stopped, vec![Reason::Error]),
        ] {
            let health = read(printer, offline, error, paper).health;
            assert_eq!((health.state, Vec::from_iter(health.reasons)), (state, reasons));
        }
    }

    #[test]
    fn flow_control_and_automatic_reports_are_not_answers() {
        assert_eq!(find(b"\x11\x14\x00\x00\x0f\x13\x1e", 0x93, 0x12), Some(0x1e));
        assert_eq!(find(b"\x14\x00\x00\x0f\x12", 0x90, 0), None);
    }
}
