//! What `allow` says after it has changed the standing approval.

use serde::Serialize;

use super::holders::ApprovalText;
use crate::text::{listed, shown};
use crate::typed_text::{Text, text};

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Report {
    #[serde(flatten)]
    pub approval: ApprovalText,
    /// The approval that was in force before.
    pub replaced: Option<ApprovalText>,
    /// The ARNs that are approved for commands that are still running under `allow`.
    pub held_by_runs: Vec<String>,
}

impl Report {
    pub fn text(&self) -> Text {
        let ApprovalText {
            allow_removal: Some(arns),
            allow_until: Some(until),
        } = &self.approval
        else {
            return text![
                "No removal is approved.",
                self.about_earlier_approvals("withdraws", "is withdrawn too"),
            ];
        };
        text![
            format!("Until {until}, these may lose access: {arns}"),
            self.about_earlier_approvals("replaces", "stays"),
            "\nRepeat your write, then run: ",
            Text::command("aws-auth-guard allow --clear"),
        ]
    }

    fn about_earlier_approvals(&self, effect_on_standing: &str, fate_of_runs: &str) -> String {
        let mut lines = String::new();
        if let Some(old) = &self.replaced {
            let arns = shown(old.allow_removal.as_deref().unwrap_or_default());
            let end = match &old.allow_until {
                Some(end) => format!("until {}", shown(end)),
                None => "with no end".to_owned(),
            };
            lines += &format!("\nThis {effect_on_standing} the approval of {arns} ({end}).");
        }
        if !self.held_by_runs.is_empty() {
            let arns = listed(&self.held_by_runs, 10);
            lines += &format!("\nWhat running commands hold {fate_of_runs}: {arns}");
        }
        lines
    }
}
