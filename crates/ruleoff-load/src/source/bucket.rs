//! An object on S3, or all those under a prefix. They are fetched into scratch files, since a file may be read twice.

use std::fs::File;
use std::io;
use std::sync::Arc;

use ruleoff_store::{Bucket, Store};

use super::FileSource;

/// The objects at an address, and whether it names just one.
pub(crate) struct Objects {
    bucket: Bucket,
    root: String,
    /// The key and size of each.
    pub listed: Vec<(String, u64)>,
    pub is_one: bool,
    scratch: Arc<tempfile::TempDir>,
}

impl Objects {
    pub fn at(address: &str, store: &Store) -> io::Result<Objects> {
        // A key is taken as it is written, since it may have a `#` or a `%` in it.
        let (bucket, key) =
            address.trim_start_matches("s3://").split_once('/').unwrap_or((address.trim_start_matches("s3://"), ""));
        let root = format!("s3://{bucket}");
        let bucket = Bucket::open(&root.parse().map_err(io::Error::other)?, store.runtime().clone())?;
        let size = if key.is_empty() || key.ends_with('/') { None } else { bucket.size(key)? };
        let listed = match size {
            Some(size) => vec![(key.into(), size)],
            None => {
                let is_shown = |path: &str| {
                    !path.get(key.len()..).unwrap_or_default().split('/').any(|part| part.starts_with(['.', '~']))
                };
                bucket
                    .list(key)?
                    .into_iter()
                    .filter(|object| object.bytes > 0 && is_shown(&object.path))
                    .map(|object| (object.path, object.bytes))
                    .collect()
            }
        };
        if listed.is_empty() {
            return Err(io::Error::other("there is no such object, and none under it"));
        }
        Ok(Objects { bucket, root, listed, is_one: size.is_some(), scratch: tempfile::tempdir()?.into() })
    }

    pub fn name(&self, nth: usize) -> String {
        format!("{}/{}", self.root, self.listed[nth].0)
    }

    pub fn fetch(&self, nth: usize) -> io::Result<FileSource> {
        let path = self.scratch.path().join(nth.to_string());
        let size = self.bucket.copy_to(&self.listed[nth].0, &mut File::create(&path)?)?;
        Ok(FileSource { path, name: self.name(nth), size, scratch: Some(self.scratch.clone()) })
    }
}
