//! `~HS` and `~HQES`, as Zebra's ZPL Programming Guide has them. Old printers and many of other makes lack the
//! second, and the first may go unanswered while the printer is stopped.

use std::time::Duration;

use tokio::net::TcpStream;

use super::status::{ANSWER_TIMEOUT, Reading, exchange};
use crate::health::{Reason, State};

/// The error flags of `~HQES` that stop a printer. It prints on with a bad element or thermistor in its head.
const ERRORS: [(u32, Reason); 7] = [
    (0x1, Reason::NoPaper),
    (0x2, Reason::SupplyEmpty),
    (0x4, Reason::CoverOpen),
    // The cutter, and a kiosk printer's paper path.
    (0xf008, Reason::Jammed),
    (0x30, Reason::Overheated),
    // No print head is detected, or a kiosk printer cannot find its black mark.
    (0xc_0080, Reason::Error),
    (0x1_0000, Reason::Paused),
];
const WARNINGS: [(u32, Reason); 2] = [(0x4, Reason::SupplyLow), (0x8, Reason::PaperLow)];

/// None if it answers neither.
pub(super) async fn query(stream: &mut TcpStream, patience: Duration) -> Option<Reading> {
    let status = exchange(stream, b"~HS", ANSWER_TIMEOUT, host_status).await;
    let patience = if status.is_some() { patience } else { ANSWER_TIMEOUT };
    let Some((errors, warnings)) = exchange(stream, b"~HQES", patience, error_status).await else {
        return status.map(|reading| Reading { is_partial: true, ..reading });
    };
    Some(with_flags(status, errors, warnings))
}

/// Flags alone cannot show that it is ready: they lack a full rewinder, and on most models a pause.
fn with_flags(status: Option<Reading>, errors: u32, warnings: u32) -> Reading {
    let is_silent = status.is_none();
    let mut reading = status.unwrap_or_default();
    for (flags, reason) in ERRORS {
        reading.stop_if(errors & flags != 0, reason);
    }
    reading.stop_if(is_silent && errors != 0 && reading.health.reasons.is_empty(), Reason::Error);
    if reading.health.state == State::Unknown {
        reading.health.remarks = Some("it reports no error, but does not answer ~HS".to_owned());
    }
    let warned = WARNINGS.into_iter().filter(|(flags, _)| warnings & flags != 0);
    reading.health.reasons.extend(warned.map(|(_, reason)| reason));
    reading
}

/// The answer is three strings of fields, each between STX and ETX.
fn host_status(reply: &[u8]) -> Option<Reading> {
    let text = String::from_utf8_lossy(reply);
    let strings = text.split('\x02').skip(1).filter_map(|rest| Some(rest.split_once('\x03')?.0));
    let strings: Vec<Vec<_>> = strings.map(|string| string.split(',').collect()).collect();
    let [first, second, _] = strings.last_chunk()?;
    let number = |fields: &[&str], index: usize| fields.get(index)?.trim().parse::<u32>().ok();
    let flag = |fields, index| number(fields, index) == Some(1);

    // Formats in the buffer, one that is not yet whole, and labels left of the batch.
    let backlog = number(first, 4)?.saturating_add(number(first, 7)?).saturating_add(number(second, 8)?);
    let mut reading = Reading { backlog: Some(backlog), ..Reading::default() };
    reading.health.state = if backlog > 0 { State::Printing } else { State::Idle };
    reading.stop_if(flag(first, 1), Reason::NoPaper);
    reading.stop_if(flag(first, 2), Reason::Paused);
    reading.stop_if(flag(first, 11), Reason::Overheated);
    reading.stop_if(flag(second, 2), Reason::CoverOpen);
    // Only thermal transfer needs a ribbon.
    reading.stop_if(flag(second, 3) && flag(second, 4), Reason::SupplyEmpty);
    Some(reading)
}

/// The error and warning flags, from lines such as `ERRORS: 1 00000000 00000005`.
fn error_status(reply: &[u8]) -> Option<(u32, u32)> {
    let text = String::from_utf8_lossy(reply);
    let flags = |title| {
        let digits = text.split_once(title)?.1.split_whitespace().nth(2)?.get(..8)?;
        u32::from_str_radix(digits, 16).ok()
    };
    flags("ERRORS:").zip(flags("WARNINGS:"))
}

#[cfg(fuzzing)]
impl crate::Parsers {
    pub fn zpl_status(reply: &[u8]) {
        let status = host_status(reply);
        _ = error_status(reply).map(|(errors, warnings)| with_flags(status, errors, warnings));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(first: &str, second: &str) -> (State, Vec<Reason>, Option<u32>) {
        let reply = format!("\x02{first}\x03\r\n\x02{second}\x03\r\n\x021234,0\x03\r\n");
        assert!(host_status(&reply.as_bytes()[..reply.len() - 3]).is_none());
        let Reading { health, backlog, .. } = host_status(reply.as_bytes()).unwrap();
        (health.state, health.reasons.into_iter().collect(), backlog)
    }

    #[test]
    fn host_status_gives_the_stoppages_and_the_backlog() {
        let (well, direct) = ("030,0,0,1245,000,0,0,0,000,0,0,0", "001,0,0,1,0,2,6,0,00000000,1,000");
        assert_eq!(read(well, direct), (State::Idle, vec![], Some(0)));
        assert_eq!(read(well, "001,0,0,0,1,2,6,0,00000012,1,000"), (State::Printing, vec![], Some(12)));
        assert_eq!(
            read("030,1,1,1245,002,0,0,0,000,0,0,0", "001,0,1,1,1,2,6,0,00000001,1,000"),
            (
                State::Stopped,
                vec![Reason::NoPaper, Reason::CoverOpen, Reason::SupplyEmpty, Reason::Paused],
                Some(3)
            )
        );
        assert!(host_status(b"\x02a\x03\x02b\x03\x02c\x03").is_none());
    }

    #[test]
    fn a_printer_that_withholds_its_host_status_is_never_idle() {
        for (errors, state, reasons) in [
            (0, State::Unknown, vec![]),
            (0x1, State::Stopped, vec![Reason::NoPaper]),
            (0x100, State::Stopped, vec![Reason::Error]),
        ] {
            let health = with_flags(None, errors, 0).health;
            assert_eq!((health.state, Vec::from_iter(health.reasons)), (state, reasons));
        }
    }

    #[test]
    fn error_status_is_read_only_when_whole() {
        let reply = b"\x02\r\n PRINTER STATUS\r\n  ERRORS: 1 00000000 0001000B\r\n  WARNINGS: 1 00000000 00000008\x03";
        assert_eq!(error_status(reply), Some((0x1_000b, 8)));
        assert_eq!(error_status(&reply[..reply.len() - 2]), None);
    }
}
