//! One cluster from both sides, AWS's and its own, made sure to be the same one.

use anyhow::{Result, ensure};

use super::connection::{Connection, Target};
use crate::kube_api;
use crate::kube_api::causes;
use crate::rules::{ClusterState, Settings};
use crate::sources::aws::context::{EksContext, Relation};
use crate::sources::aws::{Aws, AwsCaller, Choice, Voice};
use crate::text::shown;

pub struct Site {
    pub aws: Aws,
    target: Target,
    /// The kubeconfig's, if there is one.
    context: Option<(String, Relation)>,
    is_in_pod: bool,
}

pub struct Options {
    pub choice: Choice,
    pub ignores_kubeconfig: bool,
    /// In a pod with no kubeconfig, it logs in as that pod and not as the AWS caller.
    pub prefers_service_account: bool,
    /// Whether the context's profile may stand in for one that is not given.
    pub may_choose_profile: bool,
}

impl Site {
    pub async fn open(target: Target, options: Options, voice: Voice) -> Result<Self> {
        // A kubeconfig that is missing or broken is no reason to stop: AWS has all that it takes to log in.
        let kubeconfig = kube_api::kubeconfig(target.kubeconfig.as_deref())
            .ok()
            .filter(|_| !options.ignores_kubeconfig);
        let context = kubeconfig
            .and_then(|kubeconfig| EksContext::of(&kubeconfig, target.context.as_deref()));
        ensure!(
            context.is_some() || target.context.is_none(),
            "the kubeconfig has no context {}",
            shown(target.context.as_deref().unwrap_or_default())
        );
        let choice = match &context {
            Some(context) => context.complete(options.choice, options.may_choose_profile)?,
            None => options.choice,
        };
        let aws = Aws::open(choice, voice).await?;
        let context = context
            .map(|context| anyhow::Ok((context.name.clone(), context.relation_to(&aws.place)?)))
            .transpose()?;
        let is_in_pod = options.prefers_service_account
            && !options.ignores_kubeconfig
            && kube::Config::incluster().is_ok();
        Ok(Self {
            aws,
            target,
            context,
            is_in_pod,
        })
    }

    /// Fails where the cluster's facts might be joined with another cluster's.
    fn check_context(&self) -> Result<()> {
        if let Some((name, Relation::Unrelated)) = &self.context {
            let doubt = format!(
                "nothing shows that the kubeconfig context {} is for {}",
                shown(name),
                shown(&self.aws.place.arn)
            );
            ensure!(
                self.target.context.is_some(),
                "{doubt}; if it is, name it with --context, or else pass --no-kubeconfig"
            );
            (self.aws.voice.remark)(&format!("note: {doubt}, but for your word"));
        }
        Ok(())
    }

    /// By the kubeconfig if there is one, and otherwise as the AWS caller.
    pub async fn connect(&self) -> Result<Connection> {
        self.check_context()?;
        self.connect_unchecked().await
    }

    async fn connect_unchecked(&self) -> Result<Connection> {
        if self.context.is_some() || self.is_in_pod {
            Connection::open(self.target.clone(), self.aws.voice.remark).await
        } else {
            self.connect_as(&self.aws.caller().await?).await
        }
    }

    pub async fn connect_as(&self, caller: &AwsCaller) -> Result<Connection> {
        let name = Some(self.aws.place.arn.clone());
        Connection::with(
            self.aws.login(caller).await?,
            name,
            self.target.namespace.clone(),
            self.aws.voice.remark,
        )
    }

    /// All five facts, as far as they can be read. Someone who is locked out still gets AWS's.
    pub async fn survey(&self, settings: Settings) -> Result<(ClusterState, Option<Connection>)> {
        self.check_context()?;
        let reached = async {
            let connection = self.connect_unchecked().await?;
            anyhow::Ok((connection.map_if_permitted().await?, connection))
        };
        let (mut state, connection) = match reached.await {
            Ok((map, connection)) => (
                connection.whole_state(settings, map).await,
                Some(connection),
            ),
            Err(error) => {
                (self.aws.voice.remark)(&format!(
                    "note: the cluster itself is not checked: {}",
                    causes(&error)
                ));
                (
                    ClusterState {
                        policy: settings.into_policy().into(),
                        ..ClusterState::default()
                    },
                    None,
                )
            }
        };
        state.facts = self
            .aws
            .inform(state.facts, state.policy.declared.creators.clone())
            .await?;
        Ok((state, connection))
    }
}
