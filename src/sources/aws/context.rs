//! Which EKS cluster a kubeconfig context is for, as the AWS CLI, eksctl and the authenticator write one.

use anyhow::{Result, ensure};
use kube::config::Kubeconfig;

use super::Place;
use super::settings::Choice;
use crate::text::shown;

#[derive(Debug, Default, PartialEq)]
pub struct EksContext {
    pub name: String,
    cluster: Option<String>,
    region: Option<String>,
    account: Option<String>,
    profile: Option<String>,
    server: Option<String>,
    certificate_authority: Option<String>,
}

#[derive(Debug, PartialEq)]
pub enum Relation {
    Same,
    /// It shows no sign of being any EKS cluster.
    Unrelated,
}

impl EksContext {
    /// `None` if there is no such context.
    pub fn of(kubeconfig: &Kubeconfig, chosen: Option<&str>) -> Option<Self> {
        let name = chosen.or(kubeconfig.current_context.as_deref())?;
        let context = kubeconfig
            .contexts
            .iter()
            .find(|context| context.name == name)?
            .context
            .as_ref()?;
        let cluster = kubeconfig
            .clusters
            .iter()
            .find(|cluster| cluster.name == context.cluster)
            .and_then(|named| named.cluster.as_ref());
        let user = kubeconfig
            .auth_infos
            .iter()
            .find(|user| Some(&user.name) == context.user.as_ref());
        let exec = user.and_then(|user| user.auth_info.as_ref()?.exec.as_ref());
        let arguments = exec
            .and_then(|exec| exec.args.as_deref())
            .filter(|all| all.iter().any(|word| word.ends_with("token")));
        let flag = |names: &[&str]| value_of(arguments?, names);
        let variable = |wanted: &str| {
            let variables = exec?.env.as_ref()?;
            variables
                .iter()
                .find(|pair| pair.get("name").is_some_and(|name| name == wanted))?
                .get("value")
                .cloned()
        };
        let server = cluster.and_then(|cluster| cluster.server.clone());
        let (in_name, region, account) = named_by(&context.cluster)
            .or_else(|| named_by(name))
            .unwrap_or_default();
        let by_server = server
            .as_deref()
            .and_then(region_of_endpoint)
            .map(str::to_owned);
        Some(Self {
            name: name.to_owned(),
            cluster: flag(&["--cluster-name"])
                .or(in_name)
                .or_else(|| flag(&["--cluster-id", "-i"])),
            region: by_server
                .or(region)
                .or_else(|| flag(&["--region"]))
                .or_else(|| variable("AWS_REGION"))
                .or_else(|| variable("AWS_DEFAULT_REGION")),
            account,
            profile: flag(&["--profile"]).or_else(|| variable("AWS_PROFILE")),
            server,
            certificate_authority: cluster
                .and_then(|cluster| cluster.certificate_authority_data.clone()),
        })
    }

    /// Fills in what the flags leave open.
    pub fn complete(&self, choice: Choice, may_choose_profile: bool) -> Result<Choice> {
        for (what, own, chosen) in [
            ("cluster", &self.cluster, &choice.cluster),
            ("region", &self.region, &choice.region),
        ] {
            if let Some((own, chosen)) = own.as_ref().zip(chosen.as_ref()) {
                ensure!(
                    own == chosen,
                    self.disagreement(&format!(
                        "the {what} {}, and --{what} says {}",
                        shown(own),
                        shown(chosen)
                    ))
                );
            }
        }
        Ok(Choice {
            cluster: choice.cluster.or(self.cluster.clone()),
            region: choice.region.or(self.region.clone()),
            profile: choice
                .profile
                .or(self.profile.clone().filter(|_| may_choose_profile)),
            ..choice
        })
    }

    /// Fails if it is for another EKS cluster, such as one of the same name in another account.
    pub fn relation_to(&self, place: &Place) -> Result<Relation> {
        let host = |url: &str| {
            url.trim_end_matches('/')
                .trim_end_matches(":443")
                .to_lowercase()
        };
        let is_same_server =
            self.server.as_deref().map(host) == place.endpoint.as_deref().map(host);
        let is_other = self
            .account
            .as_deref()
            .is_some_and(|account| account != place.account())
            || (!is_same_server
                && self
                    .server
                    .as_deref()
                    .and_then(region_of_endpoint)
                    .is_some());
        let found = format!(
            "another cluster than {}, which these AWS credentials lead to",
            shown(&place.arn)
        );
        ensure!(!is_other, self.disagreement(&found));
        let is_same_authority = self.certificate_authority.is_some()
            && self.certificate_authority == place.certificate_authority;
        Ok(
            if is_same_server || is_same_authority || self.cluster.is_some() {
                Relation::Same
            } else {
                Relation::Unrelated
            },
        )
    }

    fn disagreement(&self, what: &str) -> String {
        format!(
            "the kubeconfig context {} is for {what}; choose the right --context or --profile, or pass --no-kubeconfig",
            shown(&self.name)
        )
    }
}

fn value_of(arguments: &[String], flags: &[&str]) -> Option<String> {
    let following = arguments.iter().skip(1).map(Some).chain([None]);
    arguments
        .iter()
        .zip(following)
        .find_map(|(argument, next)| match argument.split_once('=') {
            Some((flag, value)) => flags.contains(&flag).then(|| value.to_owned()),
            None => next.filter(|_| flags.contains(&argument.as_str())).cloned(),
        })
}

/// The cluster, region and account in a cluster's ARN, or in eksctl's `USER@NAME.REGION.eksctl.io`.
fn named_by(name: &str) -> Option<(Option<String>, Option<String>, Option<String>)> {
    let owned = |text: &str| Some(text.to_owned());
    if let ["arn", _, "eks", region, account, resource] =
        name.split(':').collect::<Vec<_>>().as_slice()
    {
        return Some((
            owned(resource.strip_prefix("cluster/")?),
            owned(region),
            owned(account),
        ));
    }
    let (cluster, region) = name
        .strip_suffix(".eksctl.io")?
        .rsplit('@')
        .next()?
        .split_once('.')?;
    Some((owned(cluster), owned(region), None))
}

/// `ID.gr7.REGION.eks.amazonaws.com`, or for IPv6 `ID.REGION.api.aws`.
fn region_of_endpoint(server: &str) -> Option<&str> {
    let host = server.trim_end_matches('/').trim_end_matches(":443");
    let suffixes = [
        ".eks.amazonaws.com",
        ".eks.amazonaws.com.cn",
        ".api.aws",
        ".api.amazonwebservices.com.cn",
    ];
    suffixes
        .iter()
        .find_map(|suffix| host.strip_suffix(suffix))?
        .rsplit('.')
        .next()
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
        assert!(
            prod.complete(
                Choice {
                    cluster: Some("dev".into()),
                    ..Choice::default()
                },
                true
            )
            .is_err()
        );
        assert!(
            prod.complete(
                Choice {
                    region: Some("us-east-1".into()),
                    ..Choice::default()
                },
                true
            )
            .is_err()
        );
        let place = Place {
            arn: ARN.into(),
            endpoint: Some(SERVER.to_lowercase()),
            ..Place::default()
        };
        assert_eq!(prod.relation_to(&place).unwrap(), Relation::Same);
        assert!(
            prod.relation_to(&Place {
                arn: ARN.replace("1111", "9999"),
                ..place.clone()
            })
            .is_err()
        );
        assert!(
            context("alias", &SERVER.replace("A1", "B2"), "")
                .relation_to(&place)
                .is_err()
        );
        assert_eq!(
            context("kind", "https://127.0.0.1:1", "")
                .relation_to(&place)
                .unwrap(),
            Relation::Unrelated
        );
    }
}
