//! What differs between operating systems.

mod open_files;

pub use open_files::raise_open_file_limit;

pub mod disk;
pub mod private;
