//! Ctrl-C, and `SIGTERM`, by which a supervisor asks for the same.

#[cfg(unix)]
use tokio::signal::unix::{Signal, SignalKind, signal};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Interrupt {
    CtrlC,
    Terminate,
}

impl Interrupt {
    /// Ends the process with the status that shells report for one that the signal ended.
    pub fn exit(self) -> ! {
        std::process::exit(match self {
            Self::CtrlC => 128 + 2,
            Self::Terminate => 128 + 15,
        })
    }
}

/// Once there is one of these, neither signal ends the process by itself any more.
pub struct Interrupts {
    #[cfg(unix)]
    signals: [Signal; 2],
}

impl Interrupts {
    pub fn listen() -> headwater::Result<Self> {
        Ok(Self {
            #[cfg(unix)]
            signals: [listen_for(SignalKind::interrupt())?, listen_for(SignalKind::terminate())?],
        })
    }

    #[cfg(unix)]
    pub async fn next(&mut self) -> Interrupt {
        let [interrupt, terminate] = &mut self.signals;
        tokio::select! {
            _ = interrupt.recv() => Interrupt::CtrlC,
            _ = terminate.recv() => Interrupt::Terminate,
        }
    }

    #[cfg(not(unix))]
    pub async fn next(&mut self) -> Interrupt {
        let _ = tokio::signal::ctrl_c().await;
        Interrupt::CtrlC
    }
}

#[cfg(unix)]
fn listen_for(kind: SignalKind) -> headwater::Result<Signal> {
    signal(kind).map_err(|cause| {
        let message = format!("cannot listen for Ctrl-C: {cause}");
        headwater::Error::new(headwater::ErrorKind::Resources, message)
    })
}
