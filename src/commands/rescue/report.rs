//! What `rescue` says, as JSON and as text.

use serde::Serialize;

use crate::access::{ADMIN_POLICY, AuthMode, IamArn};
use crate::commands::{Exit, restore};
use crate::repair::rescue::{RescueStep, username};
use crate::sources::aws::Place;
use crate::sources::aws::commands::EntryFields;
use crate::typed_text::{Text, text};

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Ending {
    /// The caller can write the map, which a real request has shown.
    Rescued,
    /// Another principal has its entry, which the caller cannot try.
    Granted,
    /// Another principal has the policy, on an entry that may be for an earlier role of that name.
    Unconfirmed,
    DryRun,
    Declined,
    Refused,
    Failed,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Report {
    pub result: Ending,
    pub cluster: String,
    pub principal: String,
    pub steps: Vec<PlannedStep>,
    /// The repairs of the open losses, and then of the node roles that still lack a way in.
    pub repairs: Vec<restore::report::Report>,
    pub notes: Vec<Text>,
    /// The command that takes the access back.
    pub withdraw: Option<String>,
    /// What Terraform now needs, if it manages the cluster.
    pub terraform: Vec<Text>,
    pub message: Text,
}

#[derive(Serialize)]
pub struct PlannedStep {
    #[serde(skip)]
    pub step: RescueStep,
    pub description: String,
    pub command: String,
    pub done: bool,
}

impl PlannedStep {
    pub fn new(step: RescueStep, place: &Place, principal: &IamArn) -> Self {
        let description = match step {
            RescueStep::TurnOnEntries => {
                "Turn access entries on beside aws-auth, which keeps working. This CANNOT BE \
                 UNDONE, and takes minutes"
                    .to_owned()
            }
            RescueStep::CreateEntry => format!(
                "Create an access entry for {principal}. It hides that principal's entry in \
                 aws-auth, if there is one"
            ),
            RescueStep::AttachPolicy => {
                format!("Attach {ADMIN_POLICY} to that principal's access entry")
            }
        };
        let command = match step {
            RescueStep::TurnOnEntries => place.change_mode_and_wait(AuthMode::Both),
            RescueStep::CreateEntry => {
                let fields = EntryFields {
                    username: Some(&username(principal)),
                    ..EntryFields::default()
                };
                place.create_entry(principal, &fields)
            }
            RescueStep::AttachPolicy => place.attach_policy(principal, ADMIN_POLICY, &[]),
        };
        Self {
            step,
            description,
            command,
            done: false,
        }
    }
}

impl Report {
    pub fn end(&mut self, result: Ending, message: impl Into<Text>) {
        self.result = result;
        self.message = message.into();
    }

    pub fn note(&mut self, note: impl Into<Text>) {
        self.notes.push(note.into());
    }

    pub fn exit(&self) -> Exit {
        match self.result {
            Ending::Failed => Exit::Status(2),
            Ending::Declined | Ending::Refused => Exit::Blocked,
            _ => Exit::passed_if(self.repairs.iter().all(|repair| repair.passed())),
        }
    }

    pub fn text(&self) -> Text {
        let mut parts = Vec::new();
        if self.result == Ending::DryRun {
            // A dry run starts with a script that can be pasted as it stands.
            for step in &self.steps {
                let comment = format!("# {}.\n", step.description);
                parts.push(text![comment, Text::command(&step.command), "\n"]);
            }
        }
        parts.extend(self.repairs.iter().map(|repair| repair.text() + "\n"));
        parts.push(Text::section("Notes", &self.notes));
        parts.push(self.message.clone());
        parts.push(Text::section(
            "If Terraform manages this cluster",
            &self.terraform,
        ));
        if let Some(command) = &self.withdraw {
            parts.push(text![
                "To withdraw this access, once someone gets in another way:\n",
                Text::command(command)
            ]);
        }
        parts.retain(|part| !part.is_empty());
        Text::join(parts, "\n")
    }
}
