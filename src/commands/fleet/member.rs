//! Reads one cluster of a fleet, by running a copy of this program in a session of its own.
//!
//! A kubeconfig's credential plugin blocks its caller and may open the terminal. Only a separate
//! process can be cut off from the terminal and timed out cleanly.

use std::process::Stdio;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use tokio::io::AsyncReadExt;
use tokio::process::{Child, Command};

use super::membership::CONTEXT_VARIABLE;
use super::summary::Summary;
use crate::kube_api::causes;

/// A plugin that gets no answer may repeat its question for ever.
const MAX_STDERR_BYTES: u64 = 4096;

pub struct Member {
    pub context: String,
    /// What it found, or why the cluster could not be read.
    pub outcome: Result<Summary, String>,
    /// What the member and its plugin wrote to standard error.
    pub stderr: String,
}

/// Detaches a member from the terminal. In any other process it does nothing.
pub fn enter_if_member() {
    #[cfg(unix)]
    if super::membership::member_context().is_some() {
        // This fails only in the leader of a process group, and a member is never started as one.
        let _ = rustix::process::setsid();
    }
}

impl Member {
    pub async fn read(context: String, timeout: Duration) -> Self {
        let mut stderr = Vec::new();
        let outcome = match run(&context, timeout, &mut stderr).await {
            Ok(answer) => answer,
            Err(error) => Err(causes(&error)),
        };
        let stderr = String::from_utf8_lossy(&stderr).into_owned();
        Self {
            context,
            outcome,
            stderr,
        }
    }

    pub fn error(&self) -> Option<&str> {
        self.outcome.as_ref().err().map(String::as_str)
    }
}

/// Runs the member and returns its answer. The outer error means that it gave none.
async fn run(
    context: &str,
    timeout: Duration,
    stderr: &mut Vec<u8>,
) -> Result<Result<Summary, String>> {
    let mut session = Session::start(context).context("cannot start a reader")?;
    let mut stdout_pipe = session.leader.stdout.take().context("it has no pipes")?;
    let stderr_pipe = session.leader.stderr.take().context("it has no pipes")?;
    let mut stdout = Vec::new();
    // This owns the pipe so as to close it at the limit. Otherwise its writer would block.
    let read_stderr = async move { stderr_pipe.take(MAX_STDERR_BYTES).read_to_end(stderr).await };
    let finish = async {
        let (status, _, _) = tokio::join!(
            session.leader.wait(),
            stdout_pipe.read_to_end(&mut stdout),
            read_stderr
        );
        status
    };
    let finished = tokio::time::timeout(timeout, finish).await;
    // An answer counts even after a timeout, since an agent that the plugin started may hold a
    // pipe.
    if let Ok(answer) = serde_json::from_slice(&stdout) {
        return Ok(answer);
    }
    match finished {
        Ok(status) => bail!("its reader ended without an answer ({})", status?),
        Err(_) => bail!(
            "timed out after {timeout:?}: the cluster does not answer, or its credential plugin \
             hangs or wants a login. Try it alone with --context"
        ),
    }
}

/// A member and its plugin. Dropping this kills both, unless the member has ended by itself.
struct Session {
    leader: Child,
}

impl Session {
    fn start(context: &str) -> std::io::Result<Self> {
        let leader = Command::new(std::env::current_exe()?)
            .args(std::env::args_os().skip(1))
            .env(CONTEXT_VARIABLE, context)
            .stdin(Stdio::null())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .kill_on_drop(true)
            .spawn()?;
        Ok(Self { leader })
    }
}

#[cfg(unix)]
impl Drop for Session {
    fn drop(&mut self) {
        use rustix::process::{Pid, Signal, kill_process_group};

        let id = self.leader.id().and_then(|id| i32::try_from(id).ok());
        if let Some(leader) = id.and_then(Pid::from_raw) {
            let _ = kill_process_group(leader, Signal::KILL);
        }
    }
}
