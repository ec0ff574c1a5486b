//! One client: its login, and then its messages in their order.

mod conversation;
mod copy;
mod execute;
mod extended;
mod login;
mod portal;
mod runner;
mod session;
mod state;
mod wire;

pub use self::conversation::serve;
use self::state::Connection;
