//! Ranged reads, and create-if-absent over a network that loses replies.

use std::io::{self, ErrorKind};
use std::ops::Range;
use std::time::Duration;

use bytes::Bytes;
use object_store::path::Path;
use object_store::{
    OBJECT_STORE_COALESCE_DEFAULT, ObjectStore, ObjectStoreExt, PutMode, PutPayload,
    coalesce_ranges,
};

use crate::storage::Clock;
use crate::storage::file_io::Question;

pub fn io_error(cause: object_store::Error) -> io::Error {
    match cause {
        object_store::Error::NotFound { .. } => io::Error::new(ErrorKind::NotFound, cause),
        _ => io::Error::other(cause),
    }
}

/// Turns "no such object" into `None`.
fn optional<T>(result: object_store::Result<T>) -> object_store::Result<Option<T>> {
    match result {
        Err(object_store::Error::NotFound { .. }) => Ok(None),
        other => other.map(Some),
    }
}

pub async fn read(store: &dyn ObjectStore, path: &Path) -> object_store::Result<Option<Bytes>> {
    optional(async { store.get(path).await?.bytes().await }.await)
}

/// The store's own `get_ranges` panics on an object that was cut short.
pub async fn read_ranges(
    store: &dyn ObjectStore,
    path: &Path,
    ranges: &[Range<u64>],
) -> io::Result<Vec<Bytes>> {
    if ranges.iter().any(|range| range.start > range.end) {
        return Err(io::Error::from(ErrorKind::UnexpectedEof));
    }
    let fetch = |range: Range<u64>| async move {
        if range.is_empty() {
            return Ok(Bytes::new());
        }
        match store.get_range(path, range.clone()).await {
            Ok(bytes) if bytes.len() as u64 == range.end - range.start => Ok(bytes),
            Ok(_) => Err(io::Error::from(ErrorKind::UnexpectedEof)),
            // A range that starts beyond the end fails as an outage would.
            Err(object_store::Error::Generic { .. })
                if store.head(path).await.is_ok_and(|meta| meta.size < range.end) =>
            {
                Err(io::Error::from(ErrorKind::UnexpectedEof))
            }
            Err(cause) => Err(io_error(cause)),
        }
    };
    coalesce_ranges(ranges, fetch, OBJECT_STORE_COALESCE_DEFAULT).await
}

/// Deletes an object that nothing reads, and whose name will never hold anything of worth. What
/// stays is an orphan, which `remove_orphan_files` finds.
///
/// A server may close the connection on which it refused a put, and the client never resends a
/// delete that ran into that. So this tries twice.
pub async fn discard(store: &dyn ObjectStore, path: &Path) {
    if optional(store.delete(path).await).is_err() {
        let _ = store.delete(path).await;
    }
}

/// Whether the store refuses to create an object that exists. Some accept the condition and
/// overwrite all the same. `probe` is a name for nothing else.
pub async fn honours_conditions(
    store: &dyn ObjectStore,
    probe: &Path,
) -> object_store::Result<bool> {
    use object_store::Error::{AlreadyExists, NotImplemented, NotSupported, Precondition};
    // Two would do, but another process may delete the probe between them.
    const PUTS: usize = 3;
    let mut created = 0;
    while created < PUTS {
        match store.put_opts(probe, PutPayload::from_static(b"?"), PutMode::Create.into()).await {
            Ok(_) => created += 1,
            Err(AlreadyExists { .. } | Precondition { .. }) => break,
            Err(NotImplemented { .. } | NotSupported { .. }) => return Ok(false),
            Err(cause) => return Err(cause),
        }
    }
    if created > 0 {
        discard(store, probe).await;
    }
    Ok(created < PUTS)
}

/// Creates the object unless it exists, and says whether `content` is what it now holds.
///
/// No failure proves that the put did not land: a resent request even collides with itself. So
/// the stored bytes decide, and the put is repeated while there are none. Once the object
/// `may_have_gone` again they prove nothing either, and a put that may have landed is an error.
pub async fn create(
    store: &dyn ObjectStore,
    clock: &dyn Clock,
    path: &Path,
    content: Bytes,
    may_have_gone: &Question<'_>,
) -> object_store::Result<bool> {
    const ATTEMPTS: u32 = 5;
    let (mut attempt, mut doubt) = (1, None);
    loop {
        let put = store.put_opts(path, content.clone().into(), PutMode::Create.into()).await;
        let Err(failure) = put else { return Ok(true) };
        // What raised the doubt is the cause to report, rather than a later collision.
        let failure = doubt.take().unwrap_or(failure);
        let is_in_doubt = !matches!(failure, object_store::Error::AlreadyExists { .. });
        let mut is_absent = false;
        while !is_absent {
            match read(store, path).await {
                Ok(Some(stored)) if stored == content => return Ok(true),
                Ok(Some(_)) if !is_in_doubt => return Ok(false),
                Ok(stored) => match may_have_gone().await {
                    Ok(true) if is_in_doubt => return Err(failure),
                    Ok(has_gone) if has_gone || stored.is_some() => return Ok(false),
                    answer => is_absent = answer.is_ok(),
                },
                Err(cause) if attempt == ATTEMPTS => return Err(cause),
                Err(_) => {}
            }
            if attempt == ATTEMPTS {
                return Err(failure);
            }
            clock.sleep(Duration::from_millis(10 << attempt)).await;
            attempt += 1;
        }
        doubt = is_in_doubt.then_some(failure);
    }
}
