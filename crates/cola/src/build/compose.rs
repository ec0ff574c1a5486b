//! How a merge joins two values of one key.

use std::sync::Arc;

use headwater_base::Result;

type Function = dyn Fn(&[u8], &[u8], &[u8], &mut Vec<u8>) -> Result<()> + Send + Sync;

/// Joins the older and the newer value of a key into one.
///
/// It must be associative, since merges may group a key's history in any way. It need not commute.
/// A merge never drops a key, so a tombstone is a value like any other.
#[derive(Clone, derive_more::Debug)]
#[debug("Compose {{ .. }}")]
pub struct Compose(pub(super) Arc<Function>);

impl Compose {
    /// Calls `function(key, older, newer, out)`, which writes the result to the empty `out`.
    pub fn new(
        function: impl Fn(&[u8], &[u8], &[u8], &mut Vec<u8>) -> Result<()> + Send + Sync + 'static,
    ) -> Self {
        Self(Arc::new(function))
    }

    /// Keeps the newer value.
    pub fn newest() -> Self {
        Self::new(|_, _, newer, out| {
            out.extend_from_slice(newer);
            Ok(())
        })
    }

    /// Keeps both values, the older one first.
    pub fn concatenate() -> Self {
        Self::new(|_, older, newer, out| {
            out.extend_from_slice(older);
            out.extend_from_slice(newer);
            Ok(())
        })
    }
}
