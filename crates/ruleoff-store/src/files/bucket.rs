//! Files on S3. An object is durable once its upload has been answered.

use std::ops::Range;

use bytes::Bytes;
use futures::TryStreamExt;
use object_store::aws::{AmazonS3, AmazonS3Builder};
use object_store::path::Path;
use object_store::prefix::PrefixStore;
use object_store::{ObjectStore, ObjectStoreExt};
use tokio::runtime::Handle;

use super::Listed;
use crate::store::wait;

pub(super) struct Bucket {
    objects: PrefixStore<AmazonS3>,
    runtime: Handle,
}

/// A bucket's folder, with credentials from the environment.
pub fn s3_folder(url: &url::Url) -> std::io::Result<PrefixStore<AmazonS3>> {
    let open = || {
        Ok(PrefixStore::new(
            AmazonS3Builder::from_env().with_url(url.as_str()).build()?,
            Path::from_url_path(url.path())?,
        ))
    };
    open().map_err(without_secrets)
}

/// A server's refusal may quote the credentials that it was sent.
pub fn without_secrets(error: object_store::Error) -> std::io::Error {
    let secrets = ["AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN"];
    let hide = |text: String, name| match std::env::var(name) {
        Ok(secret) if secret.len() >= 8 => text.replace(&secret, name),
        _ => text,
    };
    let is_absent =
        matches!(error, object_store::Error::NotFound { .. }) && !error.to_string().contains("NoSuchBucket");
    let kind = if is_absent { std::io::ErrorKind::NotFound } else { std::io::ErrorKind::Other };
    std::io::Error::new(kind, secrets.into_iter().fold(error.to_string(), hide))
}

impl Bucket {
    pub fn open(url: &url::Url, runtime: Handle) -> std::io::Result<Bucket> {
        Ok(Bucket { objects: s3_folder(url)?, runtime })
    }

    fn wait<T>(&self, request: impl Future<Output = object_store::Result<T>>) -> std::io::Result<T> {
        wait(&self.runtime, request).map_err(without_secrets)
    }

    pub fn put(&self, path: &str, content: Bytes) -> std::io::Result<()> {
        self.wait(self.objects.put(&path.into(), content.into())).map(drop)
    }

    pub fn get(&self, path: &str, ranges: &[Range<u64>]) -> std::io::Result<Vec<Bytes>> {
        self.wait(self.objects.get_ranges(&path.into(), ranges))
    }

    pub fn get_all(&self, path: &str) -> std::io::Result<Vec<u8>> {
        self.wait(async { self.objects.get(&path.into()).await?.bytes().await }).map(Vec::from)
    }

    pub fn remove(&self, path: &str) -> std::io::Result<()> {
        self.wait(self.objects.delete(&path.into()))
    }

    pub fn list(&self) -> std::io::Result<Vec<Listed>> {
        let listed = |object: object_store::ObjectMeta| Listed {
            path: object.location.into(),
            bytes: object.size,
            modified: object.last_modified.into(),
        };
        self.wait(self.objects.list(None).map_ok(listed).try_collect())
    }
}
