//! Runs a user's command to its end, and makes sure that it gets each stop signal exactly once.
//!
//! Terraform takes a second signal as an order to quit without saving its state.

use std::ffi::OsString;
use std::io;
use std::process::ExitStatus;

use tokio::process::Command;

use crate::signals::{Stop, StopSignals};

/// Returns the exit status as a shell would report it.
pub async fn run(
    program: &OsString,
    arguments: &[OsString],
    signals: &mut StopSignals,
) -> io::Result<u8> {
    let mut command = Command::new(program);
    // Only the foreground process group may read from a terminal, so there the child stays in ours.
    let group = if std::fs::File::open("/dev/tty").is_ok() {
        ProcessGroup::Shared
    } else {
        ProcessGroup::Separate
    };
    #[cfg(unix)]
    if group == ProcessGroup::Separate {
        command.process_group(0);
    }
    let mut child = command.args(arguments).spawn()?;
    loop {
        tokio::select! {
            status = child.wait() => return Ok(shell_status(status?)),
            stop = signals.next() => {
                // A terminal sends Ctrl-C and a hangup to the whole foreground group itself.
                let has_had_it = group == ProcessGroup::Shared && stop != Stop::Terminate;
                if !has_had_it && let Some(id) = child.id() {
                    forward(stop, id, group);
                }
            }
        }
    }
}

#[derive(Clone, Copy, PartialEq)]
enum ProcessGroup {
    Shared,
    Separate,
}

#[cfg(unix)]
fn forward(stop: Stop, child: u32, group: ProcessGroup) {
    use rustix::process::{Pid, Signal, kill_process, kill_process_group};

    let Some(pid) = i32::try_from(child).ok().and_then(Pid::from_raw) else {
        return;
    };
    let Some(signal) = Signal::from_named_raw(stop as i32) else {
        return;
    };
    // An error only means that the child has ended meanwhile.
    let _ = match group {
        ProcessGroup::Shared => kill_process(pid, signal),
        ProcessGroup::Separate => kill_process_group(pid, signal),
    };
}

/// On Windows, the console signals the child itself.
#[cfg(not(unix))]
fn forward(_: Stop, _: u32, _: ProcessGroup) {}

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
