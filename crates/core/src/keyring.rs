//! Encryption at rest: the keys that an operator gives, and the one form in which anything is encrypted with them.
//!
//! Bytes are encrypted with AES-256-GCM, under a *run key* that HKDF derives from the operator's key and a salt. Each
//! process draws its own salt and counts its nonces up from a random start. Nothing stored says which nonce comes next,
//! so no crash, torn write, reused file or restored copy can make one repeat.

use std::collections::HashMap;
use std::fmt;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use aws_lc_rs::aead::{AES_256_GCM, Aad, LessSafeKey, Nonce};
use aws_lc_rs::hkdf::{HKDF_SHA256, Prk, Salt};
use parking_lot::RwLock;
use serde::{Deserialize, Serialize};

use crate::{Error, Fingerprint, Result};

const KEY_BYTES: usize = 32;
const KEYS_MAX: usize = 16;
/// One is needed for each process whose writes are still stored. A full cache starts afresh.
const RUN_KEYS_CACHED_MAX: usize = 1024;

/// The ID of the operator's key, and the salt.
type Run = [u8; 12];
const COUNTER_BYTES: usize = 8;
const TAG_BYTES: usize = 16;

/// Names a key in stored data and in messages, and tells nothing of it.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct KeyId(pub [u8; 4]);

impl fmt::Display for KeyId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&hex::encode(self.0))
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Undecryptable {
    NeedsKey(KeyId),
    /// It was altered, or belongs elsewhere.
    Forged,
}

/// The first key encrypts. The others only decrypt, as during a rotation.
pub struct Keyring {
    keys: Vec<(KeyId, Prk)>,
    run: Run,
    run_key: LessSafeKey,
    counter: AtomicU64,
    other_runs: RwLock<HashMap<Run, Arc<LessSafeKey>>>,
}

impl Keyring {
    /// What encryption adds, all of it in front: the key's ID, the salt, the nonce and the tag.
    pub const HEADER_BYTES: usize = size_of::<Run>() + COUNTER_BYTES + TAG_BYTES;

    /// Reads a key from each line that is not blank or a comment. No error repeats any of the text.
    pub fn parse(text: &str) -> Result<Self> {
        let lines = text
            .lines()
            .map(str::trim)
            .zip(1..)
            .filter(|(line, _)| !line.is_empty() && !line.starts_with('#'));
        let keys = lines
            .map(|(line, number)| read_key(line).map_err(|error| error.at(format_args!("line {number}"))));
        let keys: Vec<_> = keys.collect::<Result<_>>()?;
        let (id, first) = keys
            .first()
            .ok_or_else(|| Error::invalid("it holds no key; `openssl rand -hex 32` makes one"))?;
        crate::check_range("the number of keys", keys.len(), 1..=KEYS_MAX)?;
        let (mut run, mut counter) = (Run::default(), [0; COUNTER_BYTES]);
        let random = aws_lc_rs::rand::fill(&mut run).and_then(|()| aws_lc_rs::rand::fill(&mut counter));
        random.expect("the system has random numbers");
        run[..4].copy_from_slice(&id.0);
        let (run_key, counter) = (derive(first, &run), u64::from_le_bytes(counter).into());
        Ok(Self { keys, run, run_key, counter, other_runs: RwLock::default() })
    }

    /// Of the key that encrypts.
    pub fn current(&self) -> KeyId {
        self.keys[0].0
    }

    pub fn ids(&self) -> impl Iterator<Item = KeyId> {
        self.keys.iter().map(|(id, _)| *id)
    }

    /// Of the key that these bytes were encrypted with, if they are long enough to say.
    pub fn key_of(encrypted: &[u8]) -> Option<KeyId> {
        encrypted.first_chunk().copied().map(KeyId)
    }

    /// Encrypts all but the first [`Self::HEADER_BYTES`], and fills those in. The same `context` is needed to decrypt.
    pub fn encrypt_in_place(&self, bytes: &mut [u8], context: &[u8]) {
        let (header, text) = bytes.split_at_mut(Self::HEADER_BYTES);
        let counter = self.counter.fetch_add(1, Relaxed).to_le_bytes();
        let tag = self.run_key.seal_in_place_separate_tag(nonce(&counter), Aad::from(context), text);
        let tag = tag.expect("nothing stored is too long for GCM");
        let (run, rest) = header.split_at_mut(size_of::<Run>());
        run.copy_from_slice(&self.run);
        rest[..COUNTER_BYTES].copy_from_slice(&counter);
        rest[COUNTER_BYTES..].copy_from_slice(tag.as_ref());
    }

    pub fn encrypt(&self, plain: &[u8], context: &[u8]) -> Vec<u8> {
        let mut bytes = [&[0; Self::HEADER_BYTES], plain].concat();
        self.encrypt_in_place(&mut bytes, context);
        bytes
    }

    pub fn decrypt(&self, encrypted: &[u8], context: &[u8]) -> Result<Vec<u8>, Undecryptable> {
        let (run, rest) = encrypted.split_first_chunk().ok_or(Undecryptable::Forged)?;
        let (counter, rest) = rest.split_first_chunk().ok_or(Undecryptable::Forged)?;
        let (tag, text) = rest.split_at_checked(TAG_BYTES).ok_or(Undecryptable::Forged)?;
        let other = (*run != self.run).then(|| self.key_of_run(run)).transpose()?;
        let (key, mut plain) = (other.as_deref().unwrap_or(&self.run_key), vec![0; text.len()]);
        let opened = key.open_separate_gather(nonce(counter), Aad::from(context), text, tag, &mut plain);
        opened.map(|()| plain).map_err(|_| Undecryptable::Forged)
    }

    fn key_of_run(&self, run: &Run) -> Result<Arc<LessSafeKey>, Undecryptable> {
        if let Some(key) = self.other_runs.read().get(run) {
            return Ok(key.clone());
        }
        let id = KeyId(std::array::from_fn(|place| run[place]));
        let (_, secret) = self.keys.iter().find(|(own, _)| *own == id).ok_or(Undecryptable::NeedsKey(id))?;
        let (key, mut cache) = (Arc::new(derive(secret, run)), self.other_runs.write());
        if cache.len() >= RUN_KEYS_CACHED_MAX {
            cache.clear();
        }
        cache.insert(*run, key.clone());
        Ok(key)
    }
}

/// Why `what` cannot be read, when it needs the key `needed` and `given` lacks that.
pub fn missing_key(what: impl fmt::Display, needed: KeyId, given: Option<&Keyring>) -> String {
    let Some(given) = given else {
        return format!("{what} is encrypted; give its key with --encryption-key-file");
    };
    let ids: Vec<_> = given.ids().map(|id| id.to_string()).collect();
    format!(
        "{what} needs the encryption key with the ID {needed}, and --encryption-key-file has only {}; add that key to \
         the file, on a line of its own",
        ids.join(", ")
    )
}

fn read_key(line: &str) -> Result<(KeyId, Prk)> {
    let mut key = [0; KEY_BYTES];
    hex::decode_to_slice(line, &mut key).map_err(|_| {
        let found = match line.bytes().all(|byte| byte.is_ascii_hexdigit()) {
            true => format!("this has {}", line.len()),
            false => "this has other characters".into(),
        };
        Error::invalid(format!(
            "a key is 64 hexadecimal digits, as `openssl rand -hex 32` prints them, and {found}"
        ))
    })?;
    let hash = Fingerprint::of(&[b"ackq key ID", &key]).0;
    Ok((
        KeyId(std::array::from_fn(|place| hash[place])),
        Salt::new(HKDF_SHA256, b"ackq at rest").extract(&key),
    ))
}

fn derive(secret: &Prk, run: &Run) -> LessSafeKey {
    LessSafeKey::new(secret.expand(&[run], &AES_256_GCM).expect("one key is not too long for HKDF").into())
}

fn nonce(counter: &[u8; COUNTER_BYTES]) -> Nonce {
    Nonce::assume_unique_for_key(std::array::from_fn(|place| counter.get(place).copied().unwrap_or(0)))
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;

    use super::*;

    fn keyring(digits: &str) -> Keyring {
        Keyring::parse(&digits.chars().map(|digit| digit.to_string().repeat(64) + "\n").collect::<String>())
            .unwrap()
    }

    #[test]
    fn any_process_that_has_the_key_on_any_line_can_decrypt() {
        let (old, encrypted) = (keyring("a"), keyring("a").encrypt(b"text", b"here"));
        assert_eq!(encrypted.len(), Keyring::HEADER_BYTES + 4);
        for digits in ["a", "A", "ba"] {
            assert_eq!(keyring(digits).decrypt(&encrypted, b"here").unwrap(), b"text");
        }
        assert_eq!(keyring("b").decrypt(&encrypted, b"here"), Err(Undecryptable::NeedsKey(old.current())));
    }

    #[test]
    fn a_changed_bit_a_cut_or_another_context_is_refused() {
        let keys = keyring("a");
        let encrypted = keys.encrypt(b"text", b"here");
        assert_eq!(keys.decrypt(&encrypted, b"there"), Err(Undecryptable::Forged));
        for place in 0..encrypted.len() {
            let mut changed = encrypted.clone();
            changed[place] ^= 1;
            assert!(
                keys.decrypt(&changed, b"here").is_err()
                    && keys.decrypt(&encrypted[..place], b"here").is_err()
            );
        }
    }

    #[test]
    fn the_same_text_in_the_same_place_is_never_encrypted_alike() {
        let runs = (0..50).map(|_| keyring("a"));
        let texts = runs
            .flat_map(|keys| [(); 2].map(|()| keys.encrypt(&[0; 16], b"")[Keyring::HEADER_BYTES..].to_vec()));
        assert_eq!(texts.collect::<HashSet<_>>().len(), 100);
    }

    #[test]
    fn a_bad_file_is_refused_without_being_quoted() {
        let good = "c".repeat(64);
        assert_eq!(
            Keyring::parse(&format!("# 2030\r\n\r\n  {good} \r\n")).unwrap().current(),
            keyring("c").current()
        );
        for (text, cause) in [
            ("\n", "it holds no key"),
            (&format!("{good}\n{}", &good[..32]), "line 2: a key is 64 hexadecimal digits"),
            ("cccc+base64=", "other characters"),
        ] {
            let message = Keyring::parse(text).err().unwrap().message;
            assert!(message.contains(cause) && !message.contains("cccc"), "{message}");
        }
    }
}
