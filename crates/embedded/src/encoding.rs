//! The compact encoding that all stored structures use.

use postcard::ser_flavors::Flavor;

pub fn encode_into(bytes: &mut Vec<u8>, value: &impl serde::Serialize) {
    postcard::serialize_with_flavor(value, Appending(bytes)).expect("stored types have an encoding")
}

/// Postcard's own ways to append copy a byte at a time.
struct Appending<'a>(&'a mut Vec<u8>);

impl Flavor for Appending<'_> {
    type Output = ();

    #[inline]
    fn try_push(&mut self, byte: u8) -> postcard::Result<()> {
        self.0.push(byte);
        Ok(())
    }

    #[inline]
    fn try_extend(&mut self, bytes: &[u8]) -> postcard::Result<()> {
        // Most are small numbers, for which a call to copy memory costs more than the copy.
        match bytes {
            &[byte] => self.0.push(byte),
            _ => self.0.extend_from_slice(bytes),
        }
        Ok(())
    }

    fn finalize(self) -> postcard::Result<()> {
        Ok(())
    }
}
