//! Files on S3. An object is durable once its upload has been answered.

use std::io;
use std::ops::Range;

use bytes::Bytes;
use futures::TryStreamExt;
use object_store::GetOptions;
use object_store::aws::{AmazonS3, AmazonS3Builder};
use object_store::path::Path;
use object_store::prefix::PrefixStore;
use object_store::{OBJECT_STORE_COALESCE_DEFAULT, ObjectStore, ObjectStoreExt, coalesce_ranges};
use tokio::runtime::Handle;

use super::Listed;
use crate::store::wait;

/// Each request has 30 seconds, so a large file goes in parts, one at a time. S3 takes none smaller, and no more of them.
const PART_BYTES: usize = 5 << 20;
const MOST_PARTS: usize = 10_000;
/// A download that runs out of time goes on where it was, but only a few times.
const PIECE_BYTES: u64 = 16 << 20;

/// A bucket's folder, with credentials from the environment. Its calls block.
pub struct Bucket {
    objects: PrefixStore<AmazonS3>,
    runtime: Handle,
}

/// A server's refusal may quote the credentials that it was sent.
fn without_secrets(error: object_store::Error) -> io::Error {
    let secrets = ["AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN"];
    let hide = |text: String, name| match std::env::var(name) {
        Ok(secret) if secret.len() >= 8 => text.replace(&secret, name),
        _ => text,
    };
    let is_absent =
        matches!(error, object_store::Error::NotFound { .. }) && !error.to_string().contains("NoSuchBucket");
    let kind = if is_absent { io::ErrorKind::NotFound } else { io::ErrorKind::Other };
    io::Error::new(kind, secrets.into_iter().fold(error.to_string(), hide))
}

/// The library reads no profile, and would use whatever other credentials it found.
fn refuse_profiles() -> io::Result<()> {
    let is_set = |name: &&str| std::env::var_os(name).is_some_and(|profile| !profile.is_empty());
    ["AWS_PROFILE", "AWS_DEFAULT_PROFILE"].into_iter().find(is_set).map_or(Ok(()), |name| {
        Err(io::Error::other(format!(
            "{name} is set, and Ruleoff does not read profiles. Export the profile's keys, as \
             `aws configure export-credentials --format env` prints them, and unset {name}"
        )))
    })
}

impl Bucket {
    pub fn open(url: &url::Url, runtime: Handle) -> io::Result<Bucket> {
        refuse_profiles()?;
        let open = || {
            let bucket = AmazonS3Builder::from_env().with_url(url.as_str()).build()?;
            Ok(PrefixStore::new(bucket, Path::from_url_path(url.path())?))
        };
        Ok(Bucket { objects: open().map_err(without_secrets)?, runtime })
    }

    fn wait<T>(&self, request: impl Future<Output = object_store::Result<T>>) -> io::Result<T> {
        wait(&self.runtime, request).map_err(without_secrets)
    }

    /// No reader sees a part of it.
    pub fn put(&self, path: &str, content: Bytes) -> io::Result<()> {
        if content.len() <= PART_BYTES {
            return self.wait(self.objects.put(&path.into(), content.into())).map(drop);
        }
        let mut upload = self.wait(self.objects.put_multipart(&path.into()))?;
        let sent = self.wait(async {
            for part in content.chunks(PART_BYTES.max(content.len().div_ceil(MOST_PARTS))) {
                upload.put_part(content.slice_ref(part).into()).await?;
            }
            upload.complete().await.map(drop)
        });
        // Parts that are left are not listed, and are still charged for.
        sent.inspect_err(|_| drop(self.wait(upload.abort())))
    }

    pub(super) fn get(&self, path: &str, ranges: &[Range<u64>]) -> io::Result<Vec<Bytes>> {
        let path = &Path::from(path);
        let get = |Range { start, end }: Range<u64>| async move {
            let mut pieces = Vec::new();
            for start in (start..end).step_by(PIECE_BYTES as usize) {
                pieces.push(self.objects.get_range(path, start..end.min(start + PIECE_BYTES)).await?);
            }
            Ok(if let [whole] = &pieces[..] { whole.clone() } else { pieces.concat().into() })
        };
        self.wait(coalesce_ranges(ranges, get, OBJECT_STORE_COALESCE_DEFAULT))
    }

    pub fn get_all(&self, path: &str) -> io::Result<Vec<u8>> {
        self.wait(async { self.objects.get(&path.into()).await?.bytes().await }).map(Vec::from)
    }

    /// Of an object that someone else has named. `None` if there is none.
    pub fn size(&self, key: &str) -> io::Result<Option<u64>> {
        match self.wait(async { self.objects.head(&Path::parse(key)?).await }) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
            found => found.map(|object| Some(object.size)),
        }
    }

    /// One version of such an object, a piece at a time. Gives its size.
    pub fn copy_to(&self, key: &str, copy: &mut impl io::Write) -> io::Result<u64> {
        let path = Path::parse(key).map_err(io::Error::other)?;
        let object = self.wait(self.objects.head(&path))?;
        for start in (0..object.size).step_by(PIECE_BYTES as usize) {
            let range = Some((start..object.size.min(start + PIECE_BYTES)).into());
            let options = GetOptions { range, if_match: object.e_tag.clone(), ..GetOptions::default() };
            copy.write_all(&self.wait(async { self.objects.get_opts(&path, options).await?.bytes().await })?)?;
        }
        Ok(object.size)
    }

    pub fn remove(&self, path: &str) -> io::Result<()> {
        self.wait(self.objects.delete(&path.into()))
    }

    /// All that is in a folder, at any depth.
    pub fn list(&self, folder: &str) -> io::Result<Vec<Listed>> {
        let listed = |object: object_store::ObjectMeta| Listed {
            path: object.location.into(),
            bytes: object.size,
            modified: object.last_modified.into(),
        };
        self.wait(self.objects.list(Some(&Path::parse(folder).map_err(io::Error::other)?)).map_ok(listed).try_collect())
    }
}
