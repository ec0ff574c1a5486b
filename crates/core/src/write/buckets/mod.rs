//! Which partition and bucket each new row goes to.

mod assigner;
mod dynamic;
mod fixed;
mod router;

pub use self::router::Router;
