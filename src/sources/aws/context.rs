//! Works out which EKS cluster a kubeconfig context is for, as the AWS CLI, eksctl and the
//! authenticator write one.

use std::fmt;

use anyhow::Result;
use kube::config::{ExecConfig, Kubeconfig};

use super::settings::Choice;
use super::{Place, without_default_port};
use crate::text::shown;

/// The settings name two different clusters, or none that exists. Trying again cannot help.
#[derive(Debug)]
pub struct WrongCluster(pub String);

impl fmt::Display for WrongCluster {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.0)
    }
}

impl std::error::Error for WrongCluster {}

/// What a kubeconfig context says about its cluster. None of it is proof.
#[derive(Debug, Default, PartialEq)]
pub struct EksContext {
    pub name: String,
    cluster: Option<String>,
    region: Option<String>,
    account: Option<String>,
    profile: Option<String>,
    server: Option<String>,
}

impl EksContext {
    /// Reads the chosen context, or else the current one. Gives `None` if there is no such context.
    pub fn of(kubeconfig: &Kubeconfig, chosen: Option<&str>) -> Option<Self> {
        let name = chosen.or(kubeconfig.current_context.as_deref())?;
        let context = kubeconfig
            .contexts
            .iter()
            .find(|named| named.name == name)?;
        let context = context.context.as_ref()?;
        let server = kubeconfig
            .clusters
            .iter()
            .find(|cluster| cluster.name == context.cluster)
            .and_then(|cluster| cluster.cluster.as_ref()?.server.clone());
        let plugin = kubeconfig
            .auth_infos
            .iter()
            .find(|user| Some(&user.name) == context.user.as_ref())
            .and_then(|user| user.auth_info.as_ref()?.exec.as_ref());
        let flag = |names: &[&str]| flag_of(plugin?, names);
        let variable = |name: &str| variable_of(plugin?, name);

        let named = Self::from_name(&context.cluster)
            .or_else(|| Self::from_name(name))
            .unwrap_or_default();
        let cluster = flag(&["--cluster-name"])
            .or(named.cluster)
            .or_else(|| flag(&["--cluster-id", "-i"]));
        let region = server
            .as_deref()
            .and_then(region_of_endpoint)
            .map(str::to_owned)
            .or(named.region)
            .or_else(|| flag(&["--region"]))
            .or_else(|| variable("AWS_REGION"))
            .or_else(|| variable("AWS_DEFAULT_REGION"));
        Some(Self {
            name: name.to_owned(),
            cluster,
            region,
            account: named.account,
            profile: flag(&["--profile"]).or_else(|| variable("AWS_PROFILE")),
            server,
        })
    }

    /// The AWS CLI names a cluster by its ARN, and eksctl as `USER@NAME.REGION.eksctl.io`.
    fn from_name(name: &str) -> Option<Self> {
        let parts: Vec<&str> = name.split(':').collect();
        if let ["arn", _, "eks", region, account, resource] = *parts {
            return Some(Self {
                cluster: Some(resource.strip_prefix("cluster/")?.to_owned()),
                region: Some(region.to_owned()),
                account: Some(account.to_owned()),
                ..Self::default()
            });
        }
        let without_user = name.strip_suffix(".eksctl.io")?.rsplit('@').next()?;
        let (cluster, region) = without_user.split_once('.')?;
        Some(Self {
            cluster: Some(cluster.to_owned()),
            region: Some(region.to_owned()),
            ..Self::default()
        })
    }

    pub fn names_a_cluster(&self) -> bool {
        self.cluster.is_some()
    }

    /// Fills in what the flags leave open, and refuses flags that contradict the context.
    pub fn complete(&self, mut choice: Choice, may_choose_profile: bool) -> Result<Choice> {
        choice.cluster = self.agreed("cluster", &self.cluster, choice.cluster)?;
        choice.region = self.agreed("region", &self.region, choice.region)?;
        if may_choose_profile && choice.profile.is_none() {
            choice.profile = self.profile.clone();
        }
        Ok(choice)
    }

    fn agreed(
        &self,
        flag: &str,
        in_context: &Option<String>,
        in_flag: Option<String>,
    ) -> Result<Option<String>> {
        if let (Some(in_context), Some(in_flag)) = (in_context, &in_flag)
            && in_context != in_flag
        {
            return Err(self.is_for(&format!(
                "the {flag} {}, and --{flag} says {}",
                shown(in_context),
                shown(in_flag)
            )));
        }
        Ok(in_flag.or_else(|| in_context.clone()))
    }

    /// Fails if the context is for another EKS cluster, such as a namesake in another account.
    pub fn refuse_if_for_another(&self, place: &Place) -> Result<()> {
        let has_another_account = self
            .account
            .as_deref()
            .is_some_and(|account| account != place.account());
        let has_another_eks_endpoint = self.server.as_deref().is_some_and(|server| {
            region_of_endpoint(server).is_some() && !place.has_endpoint(server)
        });
        if has_another_account || has_another_eks_endpoint {
            return Err(self.is_for(&format!(
                "another cluster than {}, which these AWS credentials lead to",
                shown(&place.arn)
            )));
        }
        Ok(())
    }

    fn is_for(&self, what: &str) -> anyhow::Error {
        let message = format!(
            "the kubeconfig context {} is for {what}; choose the right --context or --profile, or \
             pass --no-kubeconfig",
            shown(&self.name)
        );
        WrongCluster(message).into()
    }
}

/// Reads a flag of `aws eks get-token` or of `aws-iam-authenticator token`, and of no other plugin.
fn flag_of(plugin: &ExecConfig, names: &[&str]) -> Option<String> {
    let arguments = plugin.args.as_ref()?;
    if !arguments.iter().any(|word| word.ends_with("token")) {
        return None;
    }
    let mut arguments = arguments.iter();
    while let Some(argument) = arguments.next() {
        if names.contains(&argument.as_str()) {
            return arguments.next().cloned();
        }
        if let Some((name, value)) = argument.split_once('=')
            && names.contains(&name)
        {
            return Some(value.to_owned());
        }
    }
    None
}

fn variable_of(plugin: &ExecConfig, wanted: &str) -> Option<String> {
    let mut variables = plugin.env.as_ref()?.iter();
    let variable = variables.find(|pair| pair.get("name").is_some_and(|name| name == wanted))?;
    variable.get("value").cloned()
}

/// An endpoint of EKS is `ID.gr7.REGION.eks.amazonaws.com`, or for IPv6 `ID.REGION.api.aws`.
fn region_of_endpoint(server: &str) -> Option<&str> {
    const SUFFIXES: [&str; 4] = [
        ".eks.amazonaws.com",
        ".eks.amazonaws.com.cn",
        ".api.aws",
        ".api.amazonwebservices.com.cn",
    ];
    let url = without_default_port(server);
    let rest = SUFFIXES
        .iter()
        .find_map(|suffix| url.strip_suffix(suffix))?;
    rest.rsplit('.').next()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    const ARN: &str = "arn:aws:eks:eu-west-1:111122223333:cluster/prod";
    const SERVER: &str = "https://A1.gr7.eu-west-1.eks.amazonaws.com";

    fn context(cluster: &str, server: &str, arguments: &str) -> EksContext {
        let env = json!([{"name": "AWS_PROFILE", "value": "ops"}]);
        let exec =
            json!({"command": "aws", "args": arguments.split(' ').collect::<Vec<_>>(), "env": env});
        let kubeconfig = json!({
            "current-context": "c",
            "contexts": [{"name": "c", "context": {"cluster": cluster, "user": "u"}}],
            "clusters": [{"name": cluster, "cluster": {"server": server}}],
            "users": [{"name": "u", "user": {"exec": exec}}],
        });
        EksContext::of(&serde_json::from_value(kubeconfig).unwrap(), None).unwrap()
    }

    #[test]
    fn each_tools_context_names_the_cluster() {
        for context in [
            context(ARN, "https://localhost:8443", ""),
            context("prod.eu-west-1.eksctl.io", SERVER, ""),
            context("alias", SERVER, "eks get-token --cluster-name=prod"),
            context(
                "alias",
                "https://tunnel",
                "--region eu-west-1 eks get-token --cluster-name prod",
            ),
            context("alias", SERVER, "token -i prod"),
        ] {
            let Choice {
                cluster,
                region,
                profile,
                ..
            } = context.complete(Choice::default(), true).unwrap();
            assert_eq!(
                [cluster, region, profile].map(Option::unwrap),
                ["prod", "eu-west-1", "ops"],
                "{context:?}"
            );
        }
    }

    #[test]
    fn a_context_for_another_cluster_is_refused() {
        let prod = context(ARN, SERVER, "");
        let other_name = Choice {
            cluster: Some("dev".into()),
            ..Choice::default()
        };
        let other_region = Choice {
            region: Some("us-east-1".into()),
            ..Choice::default()
        };
        assert!(prod.complete(other_name, true).is_err());
        assert!(prod.complete(other_region, true).is_err());

        let place = Place {
            endpoint: Some(SERVER.to_lowercase()),
            ..Place::from_arn(ARN)
        };
        let other_account = Place {
            arn: ARN.replace("1111", "9999"),
            ..place.clone()
        };
        let other_endpoint = context("alias", &SERVER.replace("A1", "B2"), "");
        assert!(prod.refuse_if_for_another(&place).is_ok());
        assert!(prod.refuse_if_for_another(&other_account).is_err());
        assert!(other_endpoint.refuse_if_for_another(&place).is_err());

        let proxy = context("kind", "https://127.0.0.1:1", "");
        assert!(proxy.refuse_if_for_another(&place).is_ok() && !proxy.names_a_cluster());
    }
}
