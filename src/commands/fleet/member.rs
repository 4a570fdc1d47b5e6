//! Each cluster is read by a copy of this program, in a session of its own. A credential plugin
//! blocks its caller and may open the terminal, so only a process can be timed out cleanly.

use std::process::Stdio;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use tokio::io::AsyncReadExt;
use tokio::process::{Child, Command};

use super::Member;
use super::membership::{CONTEXT_VARIABLE, member_context};
use crate::commands::Exit;
use crate::kube_api::causes;
use crate::render::access_sheet;
use crate::render::output::{ListOutputFlag, OutputFlag, print};
use crate::render::terminal::{WIDTH_VARIABLE, table_width};

/// A plugin that gets no answer may ask for ever.
const MAX_REMARK_BYTES: u64 = 4096;

/// What a command found in one cluster.
#[derive(Default, Serialize, Deserialize)]
pub struct Summary {
    pub passed: bool,
    /// It saw too little to pass or fail.
    pub is_inconclusive: bool,
    pub json: Value,
    pub text: String,
    /// Its row in the fleet's table.
    pub cells: Vec<String>,
    /// What the row leaves out, and someone should act on.
    pub advice: Vec<String>,
    /// Its part of the CSV.
    pub rows: Vec<access_sheet::Row>,
}

impl Summary {
    pub fn of(report: &impl Serialize, passed: bool) -> Result<Self> {
        Ok(Self {
            passed,
            json: serde_json::to_value(report)?,
            ..Self::default()
        })
    }

    /// To the user, or in a member to the process that started it.
    pub fn deliver(self, report: &impl Serialize, output: &OutputFlag) -> Result<Exit> {
        if member_context().is_some() {
            return answer(Ok(self));
        }
        let status = self.status();
        output.report(report, || self.text)?;
        Ok(Exit::Status(status))
    }

    pub fn deliver_list(
        self,
        report: &impl Serialize,
        output: &ListOutputFlag,
        context: &str,
    ) -> Result<Exit> {
        match output.unless_csv() {
            Some(output) => self.deliver(report, &output),
            None if member_context().is_some() => answer(Ok(self)),
            None => {
                print(access_sheet::of([(context, Ok(&self.rows[..]))].into_iter())?.trim_end())?;
                Ok(Exit::Status(self.status()))
            }
        }
    }

    pub fn status(&self) -> u8 {
        if self.is_inconclusive {
            2
        } else {
            u8::from(!self.passed)
        }
    }
}

pub fn enter_if_member() {
    #[cfg(unix)]
    if member_context().is_some() {
        // It fails only in a process that leads a group, and `read` starts none.
        let _ = rustix::process::setsid();
    }
}

pub fn answer(outcome: Result<Summary, String>) -> Result<Exit> {
    print(&serde_json::to_string(&outcome)?)?;
    Ok(Exit::Passed)
}

/// Also gives what the member and its plugin wrote to standard error.
pub async fn read(context: String, timeout: Duration) -> (Member, String) {
    let mut said = Vec::new();
    let outcome = run(&context, timeout, &mut said)
        .await
        .unwrap_or_else(|error| Err(causes(&error)));
    (
        Member { context, outcome },
        String::from_utf8_lossy(&said).into_owned(),
    )
}

async fn run(
    context: &str,
    timeout: Duration,
    said: &mut Vec<u8>,
) -> Result<Result<Summary, String>> {
    let mut command = Command::new(std::env::current_exe()?);
    command
        .args(std::env::args_os().skip(1))
        .env(CONTEXT_VARIABLE, context)
        .kill_on_drop(true);
    command.envs(table_width().map(|width| (WIDTH_VARIABLE, width.to_string())));
    command
        .stdin(Stdio::null())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped());
    let mut session = Session(command.spawn().context("cannot start a reader")?);
    let (mut stdout, stderr) = session
        .0
        .stdout
        .take()
        .zip(session.0.stderr.take())
        .context("it has no pipes")?;
    let mut answer = Vec::new();
    let listen = async move { stderr.take(MAX_REMARK_BYTES).read_to_end(said).await };
    let ended = async { tokio::join!(session.0.wait(), stdout.read_to_end(&mut answer), listen).0 };
    let ended = tokio::time::timeout(timeout, ended).await;
    // An answer counts even if an agent that the plugin started still holds a pipe.
    match (serde_json::from_slice(&answer), ended) {
        (Ok(outcome), _) => Ok(outcome),
        (Err(_), Ok(status)) => bail!("its reader ended without an answer ({})", status?),
        (Err(_), Err(_)) => bail!(
            "timed out after {timeout:?}: the cluster does not answer, or its credential plugin hangs or wants a login. \
             Try it alone with --context"
        ),
    }
}

/// Takes the member's plugin with it, unless the member has ended by itself.
struct Session(Child);

impl Drop for Session {
    fn drop(&mut self) {
        #[cfg(unix)]
        if let Some(leader) = self
            .0
            .id()
            .and_then(|id| rustix::process::Pid::from_raw(id.try_into().ok()?))
        {
            let _ = rustix::process::kill_process_group(leader, rustix::process::Signal::KILL);
        }
    }
}
