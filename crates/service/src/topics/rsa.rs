//! RSA signatures with SHA-1, which is SNS's default and which the TLS library's safe interface only verifies.

#![allow(unsafe_code)]

use std::ptr::NonNull;

use aws_lc_sys as sys;

pub struct PrivateKey(NonNull<sys::RSA>);

// SAFETY: The library lets several threads sign with one key, and nothing here changes it.
unsafe impl Send for PrivateKey {}
unsafe impl Sync for PrivateKey {}

impl PrivateKey {
    /// None unless it is an RSA key in PKCS #8.
    pub fn from_der(der: &[u8]) -> Option<Self> {
        let len = der.len().try_into().ok()?;
        // SAFETY: At most `len` bytes are read, and none is kept. The RSA key has a count of its own, and so outlives
        // its wrapper.
        unsafe {
            let wrapper =
                NonNull::new(sys::d2i_AutoPrivateKey(std::ptr::null_mut(), &mut der.as_ptr(), len))?;
            let key = NonNull::new(sys::EVP_PKEY_get1_RSA(wrapper.as_ptr()));
            sys::EVP_PKEY_free(wrapper.as_ptr());
            key.map(Self)
        }
    }

    /// By PKCS #1 v1.5. A digest of 20 bytes is taken for SHA-1's, and any other for SHA-256's.
    pub fn sign(&self, digest: &[u8]) -> Option<Vec<u8>> {
        let hash = if digest.len() == 20 { sys::NID_sha1 } else { sys::NID_sha256 };
        // SAFETY: The key is alive, and the buffer has the `RSA_size` bytes that a signature fills.
        unsafe {
            let (mut signature, mut len) = (vec![0; sys::RSA_size(self.0.as_ptr()) as usize], 0);
            let status = sys::RSA_sign(
                hash,
                digest.as_ptr(),
                digest.len(),
                signature.as_mut_ptr(),
                &mut len,
                self.0.as_ptr(),
            );
            (status == 1).then_some(signature)
        }
    }
}

impl Drop for PrivateKey {
    fn drop(&mut self) {
        // SAFETY: This holds one count of the key, and is its last use.
        unsafe { sys::RSA_free(self.0.as_ptr()) }
    }
}
