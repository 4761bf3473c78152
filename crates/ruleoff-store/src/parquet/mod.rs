//! Data files are plain Parquet, which any tool can read.
//!
//! We write the pages ourselves, because the library's writer would hash every string again and cannot be told a
//! column's codes. Reading is the library's.

mod packing;
mod pages;
mod read;
mod write;

pub(crate) use read::{read, read_whole, row_count};
pub use write::Reads;
pub(crate) use write::encode;
