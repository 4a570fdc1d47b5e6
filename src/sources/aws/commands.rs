//! The same writes as commands for the AWS CLI, to be pasted into a POSIX shell.

use serde_json::json;

use super::Place;
use crate::access::{ADMIN_POLICY, AuthMode, IamArn, policy_arn};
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

    fn about(&self, verb: &str, principal: &IamArn, rest: &str) -> String {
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
            "update=$({} --query update.id --output text)\nwhile [ \"$({status})\" = InProgress ]; do sleep 5; done",
            self.change_mode(mode)
        )
    }

    pub fn create_entry(&self, principal: &IamArn, fields: &EntryFields) -> String {
        self.about("create-access-entry", principal, &fields.flags())
    }

    pub fn update_entry(&self, principal: &IamArn, fields: &EntryFields) -> String {
        self.about(
            "update-access-entry",
            principal,
            &EntryFields {
                entry_type: None,
                ..*fields
            }
            .flags(),
        )
    }

    pub fn delete_entry(&self, principal: &IamArn) -> String {
        self.about("delete-access-entry", principal, "")
    }

    /// With no namespaces, at cluster scope.
    pub fn attach_policy(&self, principal: &IamArn, name: &str, namespaces: &[String]) -> String {
        let scope = match namespaces {
            [] => "type=cluster".to_owned(),
            _ => shell_quoted(&inert_json(
                &json!({"type": "namespace", "namespaces": namespaces}).to_string(),
            )),
        };
        let policy = shell_quoted(&policy_arn(self.partition(), name));
        self.about(
            "associate-access-policy",
            principal,
            &format!("--policy-arn {policy} --access-scope {scope}"),
        )
    }

    pub fn detach_admin_policy(&self, principal: &IamArn) -> String {
        let policy = shell_quoted(&policy_arn(self.partition(), ADMIN_POLICY));
        self.about(
            "disassociate-access-policy",
            principal,
            &format!("--policy-arn {policy}"),
        )
    }
}

impl EntryFields<'_> {
    fn flags(&self) -> String {
        let mut flags = Vec::from_iter(
            self.entry_type
                .map(|name| format!("--type {}", shell_quoted(name))),
        );
        // The CLI would take such a word for a flag, a file to read or JSON.
        let is_plain = |word: &str| {
            !word.starts_with(['-', '[', '{']) && !word.contains("://") && shown(word) == word
        };
        if self
            .groups
            .iter()
            .map(String::as_str)
            .chain(self.username)
            .all(is_plain)
        {
            let groups: Vec<String> = self
                .groups
                .iter()
                .map(|group| shell_quoted(group))
                .collect();
            flags.extend(
                (!groups.is_empty()).then(|| format!("--kubernetes-groups {}", groups.join(" "))),
            );
            flags.extend(
                self.username
                    .map(|name| format!("--username {}", shell_quoted(name))),
            );
        } else {
            let fields = [("kubernetesGroups", json!(self.groups))]
                .into_iter()
                .chain(self.username.map(|name| ("username", json!(name))));
            let input = serde_json::Value::from_iter(fields).to_string();
            flags.push(format!(
                "--cli-input-json {}",
                shell_quoted(&inert_json(&input))
            ));
        }
        flags.join(" ")
    }
}
