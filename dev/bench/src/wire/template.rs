use memchr::memmem;

use super::Spans;
use crate::work::Work;

pub const NUMBER_DIGITS: usize = 8;
const DEDUP_ID_BYTES: usize = 24;

/// A prebuilt request with gaps of fixed size, which are filled anew before each use.
#[derive(Debug, Default)]
pub struct Template {
    pub bytes: Vec<u8>,
    random: Spans,
    numbers: Spans,
    priorities: Spans,
    digits: Spans,
}

impl Template {
    pub fn text(&mut self, text: &str) -> &mut Self {
        self.bytes.extend_from_slice(text.as_bytes());
        self
    }

    /// A gap for random text.
    pub fn random(&mut self, bytes: usize) -> &mut Self {
        let gap = self.gap(bytes);
        self.random.push(gap);
        self
    }

    /// A gap for the next number that a refill is given.
    pub fn number(&mut self) -> &mut Self {
        let gap = self.gap(NUMBER_DIGITS);
        self.numbers.push(gap);
        self
    }

    /// The JSON members of one message, under the names of its body, group, dedup ID and delay.
    pub fn json_message(&mut self, work: &Work, [body, group, dedup_id, delay]: [&str; 4]) -> &mut Self {
        self.text(&format!(r#""{body}":""#)).random(work.body_bytes).text("\"");
        if work.groups.is_some() {
            self.text(&format!(r#","{group}":""#)).number();
            self.text(&format!(r#"","{dedup_id}":""#)).random(DEDUP_ID_BYTES).text("\"");
        }
        if work.has_own_times {
            let digits = self.text(&format!(r#","{delay}":1"#)).gap(5);
            self.digits.push(digits);
        } else if work.delay_seconds > 0 {
            self.text(&format!(r#","{delay}":{}"#, work.delay_seconds));
        }
        self
    }

    /// The JSON members of a message's group and priority.
    pub fn json_tenant(&mut self) -> &mut Self {
        let priority = self.text(r#","groupId":""#).number().text(r#"","priority":"#).gap(1);
        self.priorities.push(priority);
        self
    }

    fn gap(&mut self, bytes: usize) -> std::ops::Range<usize> {
        let start = self.bytes.len();
        self.bytes.resize(start + bytes, b'0');
        start..start + bytes
    }

    pub fn prepend(&mut self, head: &[u8]) {
        self.bytes.splice(..0, head.iter().copied());
        for gap in self
            .random
            .iter_mut()
            .chain(&mut self.numbers)
            .chain(&mut self.priorities)
            .chain(&mut self.digits)
        {
            *gap = gap.start + head.len()..gap.end + head.len();
        }
    }

    /// Makes the first mention of `text` a gap for random text.
    pub fn randomize(&mut self, text: &str) {
        self.random.extend(memmem::find(&self.bytes, text.as_bytes()).map(|start| start..start + text.len()));
    }

    /// Swaps the first mention of a name for another of the same length.
    pub fn rename(&mut self, old: &str, new: &str) {
        if let Some(start) = memmem::find(&self.bytes, old.as_bytes()) {
            self.bytes[start..start + old.len()].copy_from_slice(new.as_bytes());
        }
    }

    pub fn refill(&mut self, rng: &mut fastrand::Rng, mut next_number: impl FnMut() -> u64) {
        for gap in &self.random {
            let (words, rest) = self.bytes[gap.clone()].as_chunks_mut::<8>();
            words.fill_with(|| random_text(rng));
            rest.copy_from_slice(&random_text(rng)[..rest.len()]);
        }
        for gap in &self.priorities {
            self.bytes[gap.start] = b"159"[rng.usize(..3)];
        }
        for gap in &self.digits {
            self.bytes[gap.clone()].fill_with(|| rng.u8(b'0'..=b'9'));
        }
        for gap in &self.numbers {
            let mut number = next_number();
            for digit in self.bytes[gap.clone()].iter_mut().rev() {
                *digit = b'0' + (number % 10) as u8;
                number /= 10;
            }
        }
    }
}

/// Eight characters of six random bits each, from `0` to `O` and from `]` to `|`: none needs escaping in JSON.
fn random_text(rng: &mut fastrand::Rng) -> [u8; 8] {
    const EACH_BYTE: u64 = 0x0101_0101_0101_0101;
    let bits = rng.u64(..);
    let run_starts = EACH_BYTE * u64::from(b'0') + (bits >> 5 & EACH_BYTE) * u64::from(b']' - b'0');
    (run_starts + (bits & (EACH_BYTE * 31))).to_le_bytes()
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;

    use super::*;
    use crate::work::{Protocol, Shape};

    #[test]
    fn random_text_has_64_characters_that_json_leaves_alone() {
        let mut rng = fastrand::Rng::with_seed(1);
        let seen: HashSet<u8> = (0..1000).flat_map(|_| random_text(&mut rng)).collect();
        assert_eq!(seen.len(), 64);
        assert!(seen.iter().all(|byte| byte.is_ascii_graphic() && !b"\"\\".contains(byte)));
    }

    #[test]
    fn each_refill_gives_a_new_message_of_the_same_form() {
        let work = Work { groups: Some(1000), ..Work::new(Protocol::Native, Shape::new(1, 1), 21) };
        let mut template = Template::default();
        template.json_message(&work, ["body", "group", "dedup", "delay"]).text("}");
        template.prepend(br#"{"queue":"old","#);
        template.rename("old", "new");
        let mut rng = fastrand::Rng::with_seed(1);
        let [first, second] = [907, 8].map(|group| {
            template.refill(&mut rng, || group);
            serde_json::from_slice::<serde_json::Value>(&template.bytes).unwrap()
        });
        assert_eq!([&first["group"], &second["group"], &second["queue"]], ["00000907", "00000008", "new"]);
        assert_eq!(second["body"].as_str().unwrap().len(), 21);
        assert_ne!(first["body"].as_str().unwrap()[16..], second["body"].as_str().unwrap()[16..]);
        assert_ne!(first["dedup"], second["dedup"]);
    }
}
