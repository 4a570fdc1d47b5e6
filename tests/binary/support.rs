use std::io::Write;
use std::process::{Command, Stdio};

use serde_json::{Value, json};

pub const ROLE: &str = "arn:aws:iam::111122223333:role/";

pub fn guard() -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_aws-auth-guard"));
    command.env_clear().env("KUBECONFIG", "/dev/null").current_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/tests"));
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
    pub fn could_not_run(&self, cause: &str) {
        assert!(self.code == 2 && self.stdout.is_empty() && self.stderr.contains(cause), "{cause}: {self:?}");
    }
}

pub fn run(arguments: &[&str], stdin: impl AsRef<[u8]>) -> Ran {
    let mut child =
        guard().args(arguments).stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    // It may refuse its input before reading all of it.
    let _ = child.stdin.take().unwrap().write_all(stdin.as_ref());
    let output = child.wait_with_output().unwrap();
    let text = |bytes| String::from_utf8(bytes).unwrap();
    Ran { code: output.status.code().unwrap(), stdout: text(output.stdout), stderr: text(output.stderr) }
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
    entry(name, "system:node:{{EC2PrivateDNSName}}", "system:bootstrappers, system:nodes")
}

pub fn admin(name: &str) -> String {
    entry(name, "admin", "system:masters")
}

pub fn config_map(roles: &str) -> Value {
    let metadata = json!({"name": "aws-auth", "namespace": "kube-system"});
    json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": {"mapRoles": roles}})
}

pub fn review(old: Value, new: Value) -> Value {
    let metadata = if new.is_null() { &old["metadata"] } else { &new["metadata"] };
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
    review(config_map(&(node("nodes") + &admin("ops"))), config_map(&admin("ops")))
}
