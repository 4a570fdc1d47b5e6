//! Runs a user's command to its end, passing on each signal to stop exactly once. Terraform takes
//! a second one as an order to quit without saving its state.

use std::ffi::OsString;
use std::io;
use std::process::ExitStatus;

use tokio::process::Command;

use crate::signals::{Stop, StopSignals};

/// As a shell would give it.
pub async fn run(
    program: &OsString,
    arguments: &[OsString],
    signals: &mut StopSignals,
) -> io::Result<u8> {
    let mut command = Command::new(program);
    // A terminal signals its whole foreground group, and only that group may read from it.
    let shares_terminal = std::fs::File::open("/dev/tty").is_ok();
    #[cfg(unix)]
    if !shares_terminal {
        command.process_group(0);
    }
    let mut child = command.args(arguments).spawn()?;
    loop {
        tokio::select! {
            status = child.wait() => return Ok(shell_status(status?)),
            stop = signals.next() => {
                if let Some(id) = child.id().filter(|_| !shares_terminal || stop == Stop::Terminate) {
                    pass_on(stop, id, !shares_terminal);
                }
            }
        }
    }
}

#[cfg(unix)]
fn pass_on(stop: Stop, child: u32, leads_group: bool) {
    use rustix::process::{Pid, Signal, kill_process, kill_process_group};
    let target = i32::try_from(child)
        .ok()
        .and_then(Pid::from_raw)
        .zip(Signal::from_named_raw(stop as i32));
    if let Some((pid, signal)) = target {
        // It may have ended meanwhile.
        let _ = if leads_group {
            kill_process_group(pid, signal)
        } else {
            kill_process(pid, signal)
        };
    }
}

/// The console has told the child itself.
#[cfg(not(unix))]
fn pass_on(_: Stop, _: u32, _: bool) {}

fn shell_status(status: ExitStatus) -> u8 {
    #[cfg(unix)]
    let code = status
        .code()
        .or(std::os::unix::process::ExitStatusExt::signal(&status).map(|signal| 128 + signal));
    #[cfg(not(unix))]
    let code = status.code();
    code.and_then(|code| u8::try_from(code).ok())
        .unwrap_or(u8::MAX)
}
