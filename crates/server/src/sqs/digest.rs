//! The MD5 digests with which SDKs check that a message crossed the wire intact.

use std::fmt;

use ackq_core::Attributes;
use md5::{Digest as _, Md5};

/// Shown in lower-case hexadecimal.
#[derive(Clone, Copy)]
pub struct Digest([u8; 16]);

impl Digest {
    pub fn of_body(body: &str) -> Self {
        Self(Md5::digest(body).into())
    }

    /// None if there are no attributes.
    pub fn of_attributes(attributes: &Attributes) -> Option<Self> {
        let with_length =
            |md5: Md5, bytes: &[u8]| md5.chain_update((bytes.len() as u32).to_be_bytes()).chain_update(bytes);
        (!attributes.is_empty()).then(|| {
            let mut md5 = Md5::new();
            for (name, attribute) in attributes {
                md5 = with_length(with_length(md5, name.as_bytes()), attribute.data_type.as_bytes());
                md5.update([if attribute.base_type() == "Binary" { 2 } else { 1 }]);
                md5 = with_length(md5, &attribute.value);
            }
            Self(md5.finalize().into())
        })
    }
}

impl fmt::Display for Digest {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut digits = [0; 32];
        hex::encode_to_slice(self.0, &mut digits).map_err(|_| fmt::Error)?;
        f.write_str(str::from_utf8(&digits).map_err(|_| fmt::Error)?)
    }
}
