//! Signs envelopes, with a key that the server makes once and keeps in its store.
//!
//! A signature costs as much as hundreds of sends. It is made when the first copy of a message is read, and remembered
//! for the other copies and for later attempts.

use std::collections::{HashMap, VecDeque};
use std::sync::{Arc, OnceLock};

use ackq_core::{Document, Error, ErrorCode, Fingerprint, ProjectName, Result, Secret, Store, Timestamp};
use aws_lc_rs::digest::Digest;
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use parking_lot::Mutex;
use rcgen::{CertificateParams, DnType, KeyPair, PKCS_RSA_SHA256, RsaKeySize};
use serde::{Deserialize, Serialize};
use tokio::sync::{OnceCell, Semaphore};
use tokio::task::spawn_blocking;

use super::rsa::PrivateKey;

/// A document's key is its certificate's name. Nodes that race, and imports, may leave several, and all are served.
const SIGNING_KEY_KIND: &str = "signing-key";
const VERSION: u32 = 1;
/// What one remembered signature takes in memory.
const ENTRY_BYTES: u64 = 512;
/// So many are made before another request has its turn.
const SIGNATURES_A_TURN: usize = 10;

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct KeyDocument {
    version: u32,
    created_at: Timestamp,
    /// In PEM.
    certificate: String,
    /// PKCS #8, in base 64.
    private_key: Secret,
}

pub struct SigningKey {
    pub certificate_name: String,
    private: PrivateKey,
}

/// Filled by whoever needs it first. None if that failed.
type Signature = Arc<OnceLock<Option<Vec<u8>>>>;

pub struct Signer {
    key: OnceCell<Arc<SigningKey>>,
    remembered: Mutex<Remembered>,
    capacity: usize,
    /// One for each processor, so that signing leaves the runtime's threads their share.
    turns: Arc<Semaphore>,
}

#[derive(Default)]
struct Remembered {
    by_digest: HashMap<Fingerprint, Signature>,
    oldest_first: VecDeque<Fingerprint>,
}

impl Signer {
    pub fn new(memory_bytes: u64) -> Self {
        let turns = Arc::new(Semaphore::new(std::thread::available_parallelism().map_or(1, usize::from)));
        Self {
            key: OnceCell::new(),
            remembered: Mutex::default(),
            capacity: (memory_bytes / ENTRY_BYTES) as usize,
            turns,
        }
    }

    /// The store's oldest, or else a new one.
    pub async fn key(&self, store: &dyn Store) -> Result<&Arc<SigningKey>> {
        let load = async || {
            let oldest = stored(store).await?.into_iter().min_by_key(|(_, document)| document.created_at);
            let (certificate_name, document) = match oldest {
                Some(oldest) => oldest,
                None => make(store).await?,
            };
            let der = STANDARD.decode(document.private_key.0).ok();
            let private = der.as_deref().and_then(PrivateKey::from_der).ok_or_else(unreadable)?;
            Ok(Arc::new(SigningKey { certificate_name, private }))
        };
        self.key.get_or_try_init(load).await
    }

    /// In base 64, one for each digest.
    pub async fn sign(&self, key: &Arc<SigningKey>, digests: &[Digest]) -> Result<Vec<String>> {
        let signatures: Vec<_> = digests.iter().map(|digest| (*digest, self.entry(digest))).collect();
        let missing: Vec<_> = signatures.iter().filter(|(_, signature)| signature.get().is_none()).collect();
        for part in missing.chunks(SIGNATURES_A_TURN) {
            let (key, turn) = (key.clone(), self.turns.clone().acquire_owned().await);
            let part: Vec<_> =
                part.iter().filter(|(_, signature)| signature.get().is_none()).copied().cloned().collect();
            if !part.is_empty() {
                let sign = move || {
                    for (digest, signature) in part {
                        signature.get_or_init(|| key.private.sign(digest.as_ref()));
                    }
                    drop(turn);
                };
                spawn_blocking(sign).await.map_err(failed)?;
            }
        }
        let encoded = |(_, signature): &(_, Signature)| Some(STANDARD.encode(signature.get()?.as_ref()?));
        signatures.iter().map(encoded).collect::<Option<_>>().ok_or_else(unreadable)
    }

    fn entry(&self, digest: &Digest) -> Signature {
        let key = Fingerprint(std::array::from_fn(|place| digest.as_ref()[place]));
        let Remembered { by_digest, oldest_first } = &mut *self.remembered.lock();
        if let Some(signature) = by_digest.get(&key) {
            return signature.clone();
        }
        if oldest_first.len() >= self.capacity {
            oldest_first.pop_front().map(|oldest| by_digest.remove(&oldest));
        }
        oldest_first.push_back(key);
        by_digest.entry(key).or_default().clone()
    }
}

/// In PEM.
pub async fn certificate(store: &dyn Store, name: &str) -> Result<Option<String>> {
    Ok(stored(store)
        .await?
        .into_iter()
        .find(|(own, _)| own == name)
        .map(|(_, document)| document.certificate))
}

async fn stored(store: &dyn Store) -> Result<Vec<(String, KeyDocument)>> {
    let read = |Document { key, value, .. }| {
        let document = serde_json::from_str::<KeyDocument>(&value?).ok()?;
        (document.version == VERSION).then_some((key, document))
    };
    store
        .documents(SIGNING_KEY_KIND)
        .await?
        .into_iter()
        .map(|document| read(document).ok_or_else(unreadable))
        .collect()
}

async fn make(store: &dyn Store) -> Result<(String, KeyDocument)> {
    let generate = || {
        let pair = KeyPair::generate_rsa_for(&PKCS_RSA_SHA256, RsaKeySize::_2048)?;
        let mut parameters = CertificateParams::default();
        parameters.distinguished_name.push(DnType::CommonName, "ackq notifications");
        Ok::<_, rcgen::Error>((parameters.self_signed(&pair)?.pem(), pair.serialize_der()))
    };
    let (certificate, private_key) = spawn_blocking(generate).await.map_err(failed)?.map_err(failed)?;
    let name = hex::encode(Fingerprint::of(&[certificate.as_bytes()]).0);
    let private_key = Secret(STANDARD.encode(private_key));
    let document = KeyDocument { version: VERSION, created_at: store.now(), certificate, private_key };
    let (project, value) = (ProjectName::default(), Some(serde_json::to_string(&document).map_err(failed)?));
    store
        .put_document(Document { kind: SIGNING_KEY_KIND.into(), project, key: name.clone(), value }, None)
        .await?;
    Ok((name, document))
}

fn failed(cause: impl std::fmt::Display) -> Error {
    Error::new(ErrorCode::Internal, format!("a notification could not be signed: {cause}"))
}

fn unreadable() -> Error {
    failed("the stored key is damaged, or was made by a newer ackq")
}

#[cfg(test)]
mod tests {
    use aws_lc_rs::digest::{SHA256, digest};

    use super::*;

    #[test]
    fn the_copies_of_a_message_share_one_signature_until_newer_ones_take_its_room() {
        let signer = Signer::new(2 * ENTRY_BYTES);
        let entry = |text: &str| signer.entry(&digest(&SHA256, text.as_bytes()));
        let (first, second) = (entry("first"), entry("second"));
        assert!(Arc::ptr_eq(&first, &entry("first")) && !Arc::ptr_eq(&first, &second));
        entry("third");
        assert!(Arc::ptr_eq(&second, &entry("second")) && !Arc::ptr_eq(&first, &entry("first")));
    }
}
