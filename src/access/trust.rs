//! Whom a role's trust policy lets assume the role. Terraform and CloudFormation share this reading.

use std::collections::BTreeSet;
use std::fmt;

use serde_json::Value;

use super::node_kind::NodeKind;
use crate::pattern::Pattern;
use crate::text::shown;

/// One principal that a trust policy names.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Trustee {
    /// The policy names `*`.
    Anyone,
    /// Every principal of the account with this ID.
    Account(String),
    /// An IAM role or user, by its ARN.
    Identity(String),
    /// An AWS service, such as `ec2.amazonaws.com`.
    Service(String),
    /// An OIDC or SAML provider.
    Federated(String),
}

/// Who may assume a role. A statement that allows under a condition counts as allowing, and one
/// that denies under a condition does not count, because no plan shows what a condition will meet.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct TrustPolicy {
    trustees: BTreeSet<Trustee>,
}

impl TrustPolicy {
    /// Reads a policy document, given as an object or as JSON text.
    ///
    /// Returns `None` if the document does not show whom it trusts, for example because a value is
    /// still an unresolved intrinsic. A policy that is unknown is never taken for an empty one.
    pub fn read(document: &Value) -> Option<Self> {
        if let Value::String(text) = document {
            let parsed: Value = serde_json::from_str(text).ok()?;
            return Self::of_statements(parsed.get("Statement")?);
        }
        Self::of_statements(document.get("Statement")?)
    }

    fn of_statements(statements: &Value) -> Option<Self> {
        let mut allowed = Vec::new();
        let mut denied = Vec::new();
        for statement in one_or_many(statements) {
            let list = match statement.get("Effect")?.as_str()? {
                "Allow" => &mut allowed,
                "Deny" if has_condition(statement) => continue,
                "Deny" => &mut denied,
                _ => return None,
            };
            let trustees = trustees_in(statement.get("Principal")?)?;
            for action in ASSUME_ACTIONS {
                if applies_to(statement, action)? {
                    list.extend(trustees.iter().map(|trustee| (action, trustee.clone())));
                }
            }
        }

        let mut trustees = BTreeSet::new();
        for (action, trustee) in allowed {
            let is_denied = denied
                .iter()
                .any(|(denied_action, other)| *denied_action == action && other.covers(&trustee));
            if trustee.can_call(action) && !is_denied {
                trustees.insert(trustee);
            }
        }
        Some(Self { trustees })
    }

    pub fn trusts_nobody(&self) -> bool {
        self.trustees.is_empty()
    }

    /// Whether the service that starts this kind of node may assume the role.
    pub fn trusts_service_of(&self, kind: NodeKind) -> bool {
        self.trustees.iter().any(|trustee| match trustee {
            Trustee::Anyone => true,
            Trustee::Service(name) => kind.services().contains(&name.as_str()),
            _ => false,
        })
    }

    /// Those whom this policy trusts and the later one does not.
    pub fn dropped_by<'a>(&'a self, later: &'a Self) -> impl Iterator<Item = &'a Trustee> {
        self.trustees
            .iter()
            .filter(|trustee| !later.trustees.iter().any(|kept| kept.covers(trustee)))
    }
}

const ASSUME_ROLE: &str = "sts:assumerole";
const ASSUME_ACTIONS: [&str; 3] = [
    ASSUME_ROLE,
    "sts:assumerolewithsaml",
    "sts:assumerolewithwebidentity",
];

impl Trustee {
    /// Whether naming this one also names `other`.
    fn covers(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Anyone, _) => true,
            (Self::Account(account), Self::Identity(arn)) => arn.split(':').nth(4) == Some(account),
            _ => self == other,
        }
    }

    /// A federated caller has actions of its own, and cannot use `sts:AssumeRole`.
    fn can_call(&self, action: &str) -> bool {
        match self {
            Self::Anyone => true,
            Self::Federated(_) => action != ASSUME_ROLE,
            Self::Account(_) | Self::Identity(_) | Self::Service(_) => action == ASSUME_ROLE,
        }
    }

    /// IAM stores a bare account ID as the ARN of that account's root, so the two are the same.
    fn of_aws(name: &str) -> Self {
        if name == "*" {
            return Self::Anyone;
        }
        match name.strip_suffix(":root") {
            Some(head) => Self::Account(head.rsplit(':').next().unwrap_or(head).to_owned()),
            None if crate::aws_auth::arn::is_account(name) => Self::Account(name.to_owned()),
            None => Self::Identity(name.to_owned()),
        }
    }

    /// Other partitions end a service's name in their own domain, such as `amazonaws.com.cn`, and
    /// templates end it in a placeholder. Each of those means the same service.
    fn of_service(name: &str) -> Self {
        let name = name.to_ascii_lowercase();
        match name.split_once('.') {
            Some((service, domain))
                if domain.starts_with('$') || PARTITION_DOMAINS.contains(&domain) =>
            {
                Self::Service(format!("{service}.amazonaws.com"))
            }
            _ => Self::Service(name),
        }
    }
}

const PARTITION_DOMAINS: [&str; 6] = [
    "amazonaws.com.cn",
    "amazonaws.eu",
    "c2s.ic.gov",
    "sc2s.sgov.gov",
    "cloud.adc-e.uk",
    "csp.hci.ic.gov",
];

impl fmt::Display for Trustee {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Anyone => f.write_str("*"),
            Self::Account(account) => write!(f, "account {}", shown(account)),
            Self::Identity(name) | Self::Service(name) | Self::Federated(name) => {
                f.write_str(&shown(name))
            }
        }
    }
}

/// IAM lets a list of one item be written as the item alone.
fn one_or_many(value: &Value) -> &[Value] {
    match value {
        Value::Array(items) => items,
        item => std::slice::from_ref(item),
    }
}

fn has_condition(statement: &Value) -> bool {
    statement
        .get("Condition")
        .and_then(Value::as_object)
        .is_some_and(|conditions| !conditions.is_empty())
}

fn applies_to(statement: &Value, action: &str) -> Option<bool> {
    match statement.get("Action") {
        Some(patterns) => any_matches(patterns, action),
        None => Some(!any_matches(statement.get("NotAction")?, action)?),
    }
}

fn any_matches(patterns: &Value, action: &str) -> Option<bool> {
    let mut matches = false;
    for pattern in one_or_many(patterns) {
        matches |= Pattern::new(pattern.as_str()?).matches(action);
    }
    Some(matches)
}

fn trustees_in(principal: &Value) -> Option<Vec<Trustee>> {
    if principal == "*" {
        return Some(vec![Trustee::Anyone]);
    }
    let mut trustees = Vec::new();
    for (kind, names) in principal.as_object()? {
        for name in one_or_many(names) {
            let name = name.as_str()?;
            trustees.push(match kind.as_str() {
                "AWS" => Trustee::of_aws(name),
                // A service whose whole name is a placeholder could be any service.
                "Service" if name.starts_with('$') => return None,
                "Service" => Trustee::of_service(name),
                "Federated" => Trustee::Federated(name.to_owned()),
                _ => return None,
            });
        }
    }
    Some(trustees)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn statement(effect: &str, action: &str, principal: Value) -> Value {
        json!({"Effect": effect, "Action": action, "Principal": principal})
    }

    fn allowing(principal: Value) -> Value {
        statement("Allow", "sts:AssumeRole", principal)
    }

    fn policy(statements: Value) -> TrustPolicy {
        TrustPolicy::read(&json!({"Statement": statements})).unwrap()
    }

    #[test]
    fn every_spelling_of_trust_in_ec2_reads_the_same() {
        let plain = policy(json!([allowing(json!({"Service": "ec2.amazonaws.com"}))]));
        assert!(plain.trusts_service_of(NodeKind::Linux));
        assert!(!plain.trusts_service_of(NodeKind::Fargate));
        for statements in [
            allowing(json!({"Service": ["ec2.amazonaws.com.cn"]})),
            allowing(json!({"Service": "ec2.${AWS::URLSuffix}"})),
            statement("Allow", "STS:*", json!({"Service": "ec2.amazonaws.com"})),
            json!({"Effect": "Allow", "NotAction": "sts:TagSession", "Principal": {"Service": "ec2.amazonaws.com"}}),
        ] {
            let text = json!({"Statement": statements}).to_string();
            assert_eq!(TrustPolicy::read(&json!(text)).as_ref(), Some(&plain));
        }
    }

    #[test]
    fn a_policy_trusts_nobody_unless_someone_can_really_assume_the_role() {
        let root = json!({"AWS": "111122223333"});
        for statements in [
            json!([]),
            statement("Deny", "sts:AssumeRole", root.clone()),
            statement("Allow", "sts:TagSession", root.clone()),
            allowing(json!({"Federated": "accounts.google.com"})),
            allowing(json!({"AWS": []})),
            json!([allowing(root.clone()), statement("Deny", "*", json!("*"))]),
        ] {
            assert!(policy(statements.clone()).trusts_nobody(), "{statements}");
        }
        let mut without_mfa = statement("Deny", "*", json!("*"));
        without_mfa["Condition"] = json!({"Bool": {"aws:MultiFactorAuthPresent": "false"}});
        assert!(!policy(json!([allowing(root), without_mfa])).trusts_nobody());
    }

    #[test]
    fn a_document_that_cannot_be_read_is_unknown_and_not_empty() {
        for document in [
            Value::Null,
            json!("not JSON"),
            json!({}),
            json!({"Statement": {"Fn::If": []}}),
            json!({"Statement": allowing(json!({"AWS": {"Ref": "Account"}}))}),
            json!({"Statement": allowing(json!({"Service": "${Service}"}))}),
        ] {
            assert_eq!(TrustPolicy::read(&document), None, "{document}");
        }
    }

    #[test]
    fn a_role_is_not_dropped_while_its_account_is_trusted() {
        let account = policy(allowing(json!({"AWS": "arn:aws:iam::111122223333:root"})));
        let role = policy(allowing(json!({"AWS": "arn:aws:iam::111122223333:role/a"})));
        assert_eq!(role.dropped_by(&account).count(), 0);
        let dropped: Vec<String> = account.dropped_by(&role).map(Trustee::to_string).collect();
        assert_eq!(dropped, ["account 111122223333"]);
    }
}
