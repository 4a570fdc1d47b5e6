//! Spells each write to EKS as a command for the AWS CLI, to be pasted into a POSIX shell.

use serde_json::json;

use super::Place;
use crate::access::{ADMIN_POLICY, AuthMode, EntryType, IamArn, NodeKind, policy_arn};
use crate::aws_auth::Preset;
use crate::text::{inert_json, shell_quoted, shown};

/// An access entry's fields. Those that are empty are left to EKS.
#[derive(Default)]
pub struct EntryFields<'a> {
    pub entry_type: Option<&'a str>,
    pub groups: &'a [String],
    pub username: Option<&'a str>,
}

impl Place {
    fn command(&self, verb: &str, name_flag: &str, rest: &str) -> String {
        let profile = self
            .profile
            .as_deref()
            .map(|profile| format!(" --profile {}", shell_quoted(profile)));
        let (name, region) = (shell_quoted(&self.name), shell_quoted(&self.region));
        format!(
            "aws eks {verb} {name_flag} {name} --region {region}{} {rest}",
            profile.unwrap_or_default()
        )
    }

    fn entry_command(&self, verb: &str, principal: &IamArn, rest: &str) -> String {
        let rest = format!(
            "--principal-arn {} {rest}",
            shell_quoted(principal.as_str())
        );
        self.command(verb, "--cluster-name", rest.trim_end())
    }

    pub fn change_mode(&self, mode: AuthMode) -> String {
        self.command(
            "update-cluster-config",
            "--name",
            &format!("--access-config authenticationMode={}", mode.name()),
        )
    }

    /// `aws eks wait cluster-active` can return before the update has begun.
    pub fn change_mode_and_wait(&self, mode: AuthMode) -> String {
        let status = self.command(
            "describe-update",
            "--name",
            "--update-id \"$update\" --query update.status --output text",
        );
        format!(
            "update=$({} --query update.id --output text)\n\
             while [ \"$({status})\" = InProgress ]; do sleep 5; done",
            self.change_mode(mode)
        )
    }

    pub fn create_entry(&self, principal: &IamArn, fields: &EntryFields) -> String {
        self.entry_command("create-access-entry", principal, &fields.flags())
    }

    /// Gives the commands for the access entry that does what this preset does in the map.
    pub fn create_entry_like(&self, principal: &IamArn, preset: Preset) -> Vec<String> {
        let entry_type = match preset {
            Preset::Node => NodeKind::Linux.entry_type(),
            Preset::WindowsNode => NodeKind::Windows.entry_type(),
            Preset::Fargate => NodeKind::Fargate.entry_type(),
            Preset::SessionNode => NodeKind::Hybrid.entry_type(),
            Preset::Admin => EntryType::Standard,
        };
        let mut commands = vec![self.create_entry_of_type(principal, &entry_type)];
        if preset == Preset::Admin {
            commands.push(self.attach_policy(principal, ADMIN_POLICY, &[]));
        }
        commands
    }

    pub fn create_entry_of_type(&self, principal: &IamArn, entry_type: &EntryType) -> String {
        let fields = EntryFields {
            entry_type: Some(entry_type.name()),
            ..EntryFields::default()
        };
        self.create_entry(principal, &fields)
    }

    pub fn update_entry(&self, principal: &IamArn, fields: &EntryFields) -> String {
        // An entry's type cannot be changed, so the CLI has no flag for it here.
        let fields = EntryFields {
            entry_type: None,
            ..*fields
        };
        self.entry_command("update-access-entry", principal, &fields.flags())
    }

    pub fn delete_entry(&self, principal: &IamArn) -> String {
        self.entry_command("delete-access-entry", principal, "")
    }

    /// With no namespaces, the policy applies to the whole cluster.
    pub fn attach_policy(&self, principal: &IamArn, name: &str, namespaces: &[String]) -> String {
        let scope = match namespaces {
            [] => "type=cluster".to_owned(),
            _ => shell_quoted(&inert_json(
                &json!({"type": "namespace", "namespaces": namespaces}).to_string(),
            )),
        };
        let policy = shell_quoted(&policy_arn(self.partition(), name));
        self.entry_command(
            "associate-access-policy",
            principal,
            &format!("--policy-arn {policy} --access-scope {scope}"),
        )
    }

    pub fn detach_admin_policy(&self, principal: &IamArn) -> String {
        let policy = shell_quoted(&policy_arn(self.partition(), ADMIN_POLICY));
        self.entry_command(
            "disassociate-access-policy",
            principal,
            &format!("--policy-arn {policy}"),
        )
    }
}

impl EntryFields<'_> {
    fn flags(&self) -> String {
        let mut flags = Vec::new();
        if let Some(entry_type) = self.entry_type {
            flags.push(format!("--type {}", shell_quoted(entry_type)));
        }
        let mut names = self.groups.iter().map(String::as_str).chain(self.username);
        if !names.all(is_plain_argument) {
            flags.push(format!("--cli-input-json {}", self.names_as_json()));
            return flags.join(" ");
        }
        if !self.groups.is_empty() {
            flags.push("--kubernetes-groups".to_owned());
            flags.extend(self.groups.iter().map(|group| shell_quoted(group)));
        }
        if let Some(username) = self.username {
            flags.push(format!("--username {}", shell_quoted(username)));
        }
        flags.join(" ")
    }

    fn names_as_json(&self) -> String {
        let input = match self.username {
            Some(username) => json!({"kubernetesGroups": self.groups, "username": username}),
            None => json!({"kubernetesGroups": self.groups}),
        };
        shell_quoted(&inert_json(&input.to_string()))
    }
}

/// The CLI would take any other word for a flag, for a file to read or for JSON.
fn is_plain_argument(word: &str) -> bool {
    !word.starts_with(['-', '[', '{']) && !word.contains("://") && shown(word) == word
}
