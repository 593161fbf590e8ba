//! The end of the log in memory: it gives bytes their place and gathers them into frames for the writer.

use std::collections::VecDeque;

use ackq_core::{Keyring, MessageId, NewMessage, Timestamp};

use super::{Codec, Envelope, Frame, Geometry, Position};
use crate::rules::Place;

/// Whoever appends has checked [`LogBuffer::free_bytes`] first.
pub struct LogBuffer {
    /// Stamped on each frame, so that a restart never goes back in time.
    pub now: Timestamp,
    /// The last segment that is ready on disk.
    pub last_segment: u32,
    codec: Codec,
    geometry: Geometry,
    open: Frame,
    closed: VecDeque<Frame>,
    closed_bytes: usize,
    /// A written frame whose buffers the next can use.
    spare: Option<Frame>,
}

impl LogBuffer {
    pub fn new(codec: Codec, geometry: Geometry, end: Position, last_segment: u32) -> Self {
        let (open, closed) = (Frame::new(end), VecDeque::new());
        Self {
            now: Timestamp::default(),
            last_segment,
            codec,
            geometry,
            open,
            closed,
            closed_bytes: 0,
            spare: None,
        }
    }

    pub fn segment(&self) -> u32 {
        self.open.position.segment
    }

    /// How many bytes of log lie between the start of `segment` and the next byte to be appended.
    pub fn bytes_from(&self, segment: u32) -> u64 {
        let end = u64::from(self.open.position.offset) + self.open.len() as u64;
        u64::from(self.segment() - segment) * self.geometry.segment() + end
    }

    pub fn free_bytes(&self) -> u64 {
        let ready = u64::from(self.last_segment + 1 - self.segment()) * self.geometry.segment();
        ready.saturating_sub(self.bytes_from(self.segment()))
    }

    /// Bytes that the writer has not taken yet.
    pub fn waiting_bytes(&self) -> usize {
        self.closed_bytes + if self.open.is_empty() { 0 } else { self.open.len() }
    }

    /// The frame that holds the last thing appended.
    pub fn last_frame(&self) -> u64 {
        self.open.position.frame - u64::from(self.open.is_empty())
    }

    pub fn append_message(&mut self, id: MessageId, message: &NewMessage) -> Place {
        let place = self.append(Envelope::bytes_max(message), |bytes| {
            crate::encode_into(bytes, &Envelope::new(id, message))
        });
        self.open.message_bytes += place.len as usize;
        place
    }

    pub fn append_blob(&mut self, payload: &[u8]) -> Place {
        self.append(payload.len(), |bytes| bytes.extend_from_slice(payload))
    }

    fn append(&mut self, bytes_max: usize, write: impl FnOnce(&mut Vec<u8>)) -> Place {
        self.make_room(self.codec.header_bytes() + bytes_max);
        let Frame { position, bytes, blobs, .. } = &mut self.open;
        let start = bytes.len();
        bytes.resize(start + self.codec.header_bytes(), 0);
        write(bytes);
        let len = (bytes.len() - start) as u32;
        let place = Place { segment: position.segment, offset: position.offset + start as u32, len };
        blobs.push(place);
        place
    }

    /// They go into one frame, and so are stored whole or not at all. Blobs mean nothing until a record
    /// points at them, so a command's blobs may lie in earlier frames.
    pub fn append_records(&mut self, records: &[u8]) {
        let header_bytes = if self.codec.keyring.is_some() { Keyring::HEADER_BYTES } else { 0 };
        self.make_room(header_bytes + records.len());
        if self.open.records.is_empty() {
            self.open.records.resize(header_bytes, 0);
        }
        self.open.records.extend_from_slice(records);
    }

    /// Adds an empty frame, which shows recovery that the one before it was synced.
    pub fn append_seal(&mut self) {
        self.cut();
        self.make_room(0);
        self.close();
    }

    /// Leaves the rest of its segment unused, and starts the next with an empty frame.
    pub fn leave_segment(&mut self) {
        if self.cut().offset > 0 {
            self.enter_next_segment();
        }
        self.append_seal();
    }

    /// Ends the open frame, and says where the next will start unless it needs a new segment.
    pub fn cut(&mut self) -> Position {
        if !self.open.is_empty() {
            self.close();
        }
        self.open.position
    }

    /// Ends the open frame if it has records. Recovery can then erase the blobs that follow, unless more records do.
    pub fn cut_after_records(&mut self) {
        if !self.open.records.is_empty() {
            self.close();
        }
    }

    pub fn take_frame(&mut self) -> Option<Frame> {
        if self.closed.is_empty() {
            self.cut();
        }
        self.closed.pop_front().inspect(|frame| self.closed_bytes -= frame.len())
    }

    pub fn give_back(&mut self, written: Frame) {
        self.spare = Some(written);
    }

    /// Lets go of buffers that a busy spell has grown.
    pub fn shrink(&mut self) {
        self.spare = None;
        self.open.bytes.shrink_to_fit();
        self.open.records.shrink_to_fit();
        self.open.blobs.shrink_to_fit();
    }

    fn make_room(&mut self, bytes: usize) {
        let fits = |frame: &Frame| {
            frame.position.offset as usize + frame.len() + bytes <= self.geometry.segment_bytes as usize
        };
        if !fits(&self.open) {
            self.enter_next_segment();
            assert!(
                self.open.len() + bytes <= self.geometry.segment_bytes as usize,
                "{bytes} bytes fit no segment"
            );
        }
        assert!(self.segment() <= self.last_segment, "the log was appended to without room");
    }

    fn enter_next_segment(&mut self) {
        let next = self.cut();
        self.open.position = Position { segment: next.segment + 1, offset: 0, ..next };
    }

    fn close(&mut self) {
        let Position { segment, offset, frame } = self.open.position;
        let padded = (self.open.len() as u32).next_multiple_of(self.geometry.block_bytes);
        let position = Position { segment, offset: offset + padded, frame: frame + 1 };
        let mut next = self.spare.take().unwrap_or_else(|| Frame::new(position));
        next.reset(position);
        self.open.time = self.now;
        self.closed_bytes += self.open.len();
        self.closed.push_back(std::mem::replace(&mut self.open, next));
    }
}
