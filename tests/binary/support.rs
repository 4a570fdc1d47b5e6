use std::io::Write;
use std::process::{Command, Stdio};

use serde_json::{Value, json};

pub const ROLE: &str = "arn:aws:iam::111122223333:role/";

pub fn guard() -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_aws-auth-guard"));
    command
        .env_clear()
        .env("KUBECONFIG", "/dev/null")
        .current_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/tests"));
    command
}

#[derive(Debug)]
pub struct Ran {
    pub code: i32,
    pub stdout: String,
    pub stderr: String,
}

impl Ran {
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.stdout).unwrap_or_else(|_| panic!("{self:?}"))
    }

    #[track_caller]
    pub fn ends(&self, code: i32, said: &str) -> &Self {
        assert!(
            self.code == code && self.stdout.contains(said),
            "{code}, {said}: {self:?}"
        );
        self
    }

    /// Each finding of a plan as `severity:kind`.
    pub fn kinds(&self) -> String {
        let report = self.json();
        let kinds = report["findings"]
            .as_array()
            .unwrap()
            .iter()
            .map(|each| format!("{}:{}", each["severity"], each["kind"]));
        kinds.collect::<Vec<_>>().join(" ").replace('"', "")
    }

    #[track_caller]
    pub fn could_not_run(&self, cause: &str) {
        assert!(
            self.code == 2 && self.stdout.is_empty() && self.stderr.contains(cause),
            "{cause}: {self:?}"
        );
    }
}

pub fn run(arguments: &[&str], stdin: impl AsRef<[u8]>) -> Ran {
    finish(guard().args(arguments), stdin)
}

/// Runs the words of `command_line` in a new folder that holds `files`.
pub fn run_among(files: &[(&str, &str)], command_line: &[&str]) -> Ran {
    let folder = tempfile::tempdir().unwrap();
    for (name, text) in files {
        std::fs::write(folder.path().join(name), text).unwrap();
    }
    finish(guard().args(command_line).current_dir(&folder), "")
}

/// `check` on two texts.
pub fn check(old: &str, new: &str, flags: &[&str]) -> Ran {
    run_among(
        &[("old", old), ("new", new)],
        &[&["check", "old", "new"], flags].concat(),
    )
}

pub fn finish(command: &mut Command, stdin: impl AsRef<[u8]>) -> Ran {
    let mut child = command
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()
        .unwrap();
    // It may refuse its input before reading all of it.
    let _ = child.stdin.take().unwrap().write_all(stdin.as_ref());
    let output = child.wait_with_output().unwrap();
    let text = |bytes| String::from_utf8(bytes).unwrap();
    Ran {
        code: output.status.code().unwrap(),
        stdout: text(output.stdout),
        stderr: text(output.stderr),
    }
}

pub fn file(content: impl AsRef<[u8]>) -> tempfile::TempPath {
    let mut file = tempfile::NamedTempFile::new().unwrap();
    file.write_all(content.as_ref()).unwrap();
    file.into_temp_path()
}

pub fn entry(name: &str, username: &str, groups: &str) -> String {
    format!("- rolearn: {ROLE}{name}\n  username: {username}\n  groups: [{groups}]\n")
}

pub fn node(name: &str) -> String {
    entry(
        name,
        "system:node:{{EC2PrivateDNSName}}",
        "system:bootstrappers, system:nodes",
    )
}

pub fn admin(name: &str) -> String {
    entry(name, "admin", "system:masters")
}

pub fn config_map(roles: &str) -> Value {
    let metadata = json!({"name": "aws-auth", "namespace": "kube-system"});
    json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": {"mapRoles": roles}})
}

pub fn yaml(value: &Value) -> String {
    serde_yaml::to_string(value).unwrap()
}

pub fn manifest(roles: &str) -> String {
    yaml(&config_map(roles))
}

pub fn review(old: Value, new: Value) -> Value {
    let metadata = if new.is_null() {
        &old["metadata"]
    } else {
        &new["metadata"]
    };
    let request = json!({
        "uid": "4c1b3d0e",
        "kind": {"group": "", "version": "v1", "kind": "ConfigMap"},
        "name": metadata["name"],
        "namespace": metadata["namespace"],
        "operation": if old.is_null() { "CREATE" } else if new.is_null() { "DELETE" } else { "UPDATE" },
        "userInfo": {"username": "pat", "groups": ["system:authenticated"]},
        "oldObject": old,
        "object": new,
    });
    json!({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "request": request})
}

pub fn harmful_review() -> Value {
    review(
        config_map(&(node("nodes") + &admin("ops"))),
        config_map(&admin("ops")),
    )
}
