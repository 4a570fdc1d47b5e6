//! Builds plans in the shape that Terraform gives them.

use serde_json::{Value, json};

use crate::support::{ROLE, Ran, config_map, run_among};

pub const BOTH: &str = "API_AND_CONFIG_MAP";

/// A resource's type and values.
#[derive(Clone)]
pub struct Thing(pub &'static str, pub Value);

impl Thing {
    pub fn with(mut self, field: &str, value: Value) -> Self {
        self.1[field] = value;
        self
    }

    fn planned(&self, actions: &[&str], before: &Value, after: &Value) -> Value {
        // `?` stands for a value that is known only after apply.
        let mut after = after.clone();
        let unknown = after
            .as_object_mut()
            .into_iter()
            .flatten()
            .filter(|(_, value)| **value == "?");
        let unknown: Value = unknown
            .map(|(field, value)| (field.clone(), json!(!value.take().is_null())))
            .collect();
        json!({"type": self.0, "mode": "managed", "change": {"actions": actions, "before": before, "after": after, "after_unknown": unknown}})
    }

    pub fn kept(&self) -> Value {
        self.planned(&["no-op"], &self.1, &self.1)
    }

    pub fn created(&self) -> Value {
        self.planned(&["create"], &Value::Null, &self.1)
    }

    pub fn destroyed(&self) -> Value {
        self.planned(&["delete"], &self.1, &Value::Null)
    }

    pub fn forgotten(&self) -> Value {
        self.planned(&["forget"], &self.1, &Value::Null)
    }

    pub fn updated_to(&self, new: &Self) -> Value {
        self.planned(&["update"], &self.1, &new.1)
    }

    pub fn replaced_by(&self, new: &Self) -> Value {
        self.planned(&["delete", "create"], &self.1, &new.1)
    }
}

pub fn cluster(mode: &str) -> Thing {
    let access = json!([{"authentication_mode": mode, "bootstrap_cluster_creator_admin_permissions": false}]);
    Thing(
        "aws_eks_cluster",
        json!({"name": "prod", "role_arn": format!("{ROLE}cluster"), "access_config": access}),
    )
}

pub fn access_entry(role: &str, entry_type: &str) -> Thing {
    Thing(
        "aws_eks_access_entry",
        json!({"cluster_name": "prod", "principal_arn": format!("{ROLE}{role}"), "type": entry_type}),
    )
}

pub fn admin_policy(role: &str) -> Thing {
    let policy = "arn:aws:eks::aws:cluster-access-policy/AmazonEKSClusterAdminPolicy";
    let values = json!({"cluster_name": "prod", "principal_arn": format!("{ROLE}{role}"), "policy_arn": policy, "access_scope": [{"type": "cluster"}]});
    Thing("aws_eks_access_policy_association", values)
}

pub fn role(name: &str) -> Thing {
    Thing(
        "aws_iam_role",
        json!({"name": name, "path": "/", "arn": format!("{ROLE}{name}")}),
    )
}

pub fn node_group(role: &str) -> Thing {
    Thing(
        "aws_eks_node_group",
        json!({"cluster_name": "prod", "node_role_arn": format!("{ROLE}{role}")}),
    )
}

pub fn map_data(roles: &str) -> Thing {
    Thing(
        "kubernetes_config_map_v1_data",
        json!({"metadata": [config_map("")["metadata"]], "data": {"mapRoles": roles}}),
    )
}

pub fn plan(changes: &[Value]) -> Value {
    let addressed = changes.iter().enumerate().map(|(index, change)| {
        let mut change = change.clone();
        change["address"] = json!(format!("{}.r{index}", change["type"].as_str().unwrap()));
        change
    });
    json!({"format_version": "1.2", "resource_changes": addressed.collect::<Value>()})
}

/// With the live map if there is one, and with the files `none` and `nodes` to pass as `--approvals`.
pub fn judge(plan: &Value, live: Option<&Value>, flags: &[&str]) -> Ran {
    let (plan, map, approval) = (
        plan.to_string(),
        live.map(Value::to_string).unwrap_or_default(),
        format!("{ROLE}nodes"),
    );
    let files = [
        ("plan", &*plan),
        ("live", &map),
        ("none", ""),
        ("nodes", &approval),
    ];
    run_among(
        &files,
        &[
            &["plan", "plan", "--output=json"],
            &["--aws-auth=live"][..usize::from(live.is_some())],
            flags,
        ]
        .concat(),
    )
}

#[track_caller]
pub fn expect(changes: &[Value], live_roles: Option<&str>, flags: &[&str], kinds: &str) -> Ran {
    let ran = judge(&plan(changes), live_roles.map(config_map).as_ref(), flags);
    assert_eq!(ran.kinds(), kinds, "{}", ran.stdout);
    assert_eq!(ran.code, i32::from(kinds.contains("blocked")), "{ran:?}");
    ran
}
