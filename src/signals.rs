//! The signals that ask a process to stop.

use std::io;

/// With their numbers on Unix.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Stop {
    #[cfg(unix)]
    Hangup = 1,
    Interrupt = 2,
    Terminate = 15,
}

/// From its creation on, none of them ends the process, and none is missed.
#[cfg(unix)]
pub struct StopSignals([tokio::signal::unix::Signal; 3]);

#[cfg(unix)]
impl StopSignals {
    pub fn catch() -> io::Result<Self> {
        use tokio::signal::unix::{SignalKind, signal};
        Ok(Self([
            signal(SignalKind::hangup())?,
            signal(SignalKind::interrupt())?,
            signal(SignalKind::terminate())?,
        ]))
    }

    pub async fn next(&mut self) -> Stop {
        let [hangup, interrupt, terminate] = &mut self.0;
        tokio::select! {
            _ = hangup.recv() => Stop::Hangup,
            _ = interrupt.recv() => Stop::Interrupt,
            _ = terminate.recv() => Stop::Terminate,
        }
    }
}

#[cfg(windows)]
pub struct StopSignals(
    tokio::signal::windows::CtrlC,
    tokio::signal::windows::CtrlBreak,
);

#[cfg(windows)]
impl StopSignals {
    pub fn catch() -> io::Result<Self> {
        Ok(Self(
            tokio::signal::windows::ctrl_c()?,
            tokio::signal::windows::ctrl_break()?,
        ))
    }

    pub async fn next(&mut self) -> Stop {
        tokio::select! {
            _ = self.0.recv() => Stop::Interrupt,
            _ = self.1.recv() => Stop::Terminate,
        }
    }
}
