//! A table pinned at one version, and what it needs to do its work.

mod branch;
mod compute;
mod defaults;
mod expressions;
mod load;
mod locks;
mod metrics;
mod pinned;
mod turns;
mod version;

pub use self::compute::{Compute, Resources, limit_of};
pub use self::defaults::constant_default;
pub use self::expressions::Expressions;
pub use self::metrics::{Job, Metrics, Recorder};
pub use self::pinned::{Place, Table};
pub use self::turns::Turn;
pub use self::version::Version;
