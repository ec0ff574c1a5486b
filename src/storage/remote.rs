//! Object stores: connecting to one, and create-if-absent over a network that loses replies.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use object_store::aws::AmazonS3Builder;
use object_store::azure::MicrosoftAzureBuilder;
use object_store::gcp::GoogleCloudStorageBuilder;
use object_store::path::Path;
use object_store::{ObjectStore, ObjectStoreExt, PutMode};
use url::Url;

use crate::error::{Error, Result};

/// A client for the bucket of `url`, configured by the provider's usual environment variables.
pub fn connect(url: &Url) -> Result<Arc<dyn ObjectStore>> {
    fn shared(store: impl ObjectStore) -> Arc<dyn ObjectStore> {
        Arc::new(store)
    }
    let store = match url.scheme() {
        "s3" | "s3a" => AmazonS3Builder::from_env().with_url(url.as_str()).build().map(shared),
        "gs" => GoogleCloudStorageBuilder::from_env().with_url(url.as_str()).build().map(shared),
        "az" | "abfs" | "abfss" => {
            MicrosoftAzureBuilder::from_env().with_url(url.as_str()).build().map(shared)
        }
        other => {
            return Err(Error::unsupported(format!(
                "{other}:// is not supported: use a local path, s3://, gs:// or az://"
            )));
        }
    };
    store.map_err(|cause| Error::invalid(format!("cannot use {}://: {cause}", url.scheme())))
}

/// Turns "no such object" into `None`.
pub fn optional<T>(result: object_store::Result<T>) -> object_store::Result<Option<T>> {
    match result {
        Err(object_store::Error::NotFound { .. }) => Ok(None),
        other => other.map(Some),
    }
}

pub async fn read(store: &dyn ObjectStore, path: &Path) -> object_store::Result<Option<Bytes>> {
    optional(async { store.get(path).await?.bytes().await }.await)
}

/// Creates the object unless it exists, and says whether `content` is what it now holds.
///
/// No failure proves that the put did not land: a resent request even collides with itself. So
/// the stored bytes decide, and the put is repeated while there are none.
pub async fn create(
    store: &dyn ObjectStore,
    path: &Path,
    content: Bytes,
) -> object_store::Result<bool> {
    const ATTEMPTS: u32 = 5;
    let mut attempt = 1;
    loop {
        let put = store.put_opts(path, content.clone().into(), PutMode::Create.into()).await;
        let Err(failure) = put else { return Ok(true) };
        if let Ok(Some(stored)) = read(store, path).await {
            return Ok(stored == content);
        }
        if attempt == ATTEMPTS {
            return Err(failure);
        }
        tokio::time::sleep(Duration::from_millis(10 << attempt)).await;
        attempt += 1;
    }
}
