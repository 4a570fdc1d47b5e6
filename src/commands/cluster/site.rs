//! One cluster seen from both sides: through the EKS API, and through its own API server.

use anyhow::{Result, bail};

use super::connection::{Connection, Target};
use super::identity::{self, Identity};
use crate::kube_api::{self, causes};
use crate::rules::{ClusterState, Settings};
use crate::sources::aws::context::EksContext;
use crate::sources::aws::{Aws, AwsCaller, Choice, Voice, WrongCluster};
use crate::text::shown;

pub struct Site {
    pub aws: Aws,
    target: Target,
    login: Login,
}

/// How the command logs in to the API server.
enum Login {
    Kubeconfig(EksContext),
    ServiceAccount,
    AwsCaller,
}

/// How to log in where there is no kubeconfig.
#[derive(Clone, Copy, PartialEq)]
pub enum Fallback {
    AwsCaller,
    /// As the pod if it runs in one, and otherwise as the AWS caller.
    ServiceAccount,
}

pub struct Options {
    pub choice: Choice,
    pub ignores_kubeconfig: bool,
    pub fallback: Fallback,
    /// Whether the context's profile may stand in for one that is not given.
    pub may_choose_profile: bool,
}

impl Site {
    pub async fn open(target: Target, options: Options, voice: Voice) -> Result<Self> {
        let login = Login::choose(&target, &options)?;
        let mut choice = options.choice;
        if let Login::Kubeconfig(context) = &login {
            choice = context.complete(choice, options.may_choose_profile)?;
        }
        let aws = Aws::open(choice, voice).await?;
        if let Login::Kubeconfig(context) = &login {
            context.refuse_if_for_another(&aws.place)?;
        }
        Ok(Self { aws, target, login })
    }

    /// Connects for a command that only reads AWS. It refuses a cluster that is shown to be another.
    pub async fn connect(&self) -> Result<Connection> {
        let connection = self.connect_unchecked().await?;
        let place = &self.aws.place;
        match identity::compare(&connection, place).await? {
            Identity::Unproved => self.require_the_users_word()?,
            identity => identity.refuse_if_different(&connection, place)?,
        }
        Ok(connection)
    }

    /// Connects for a command that stores what AWS shows, or writes to AWS what was stored.
    pub async fn connect_proved(&self) -> Result<Connection> {
        let connection = self.connect_unchecked().await?;
        identity::require_same_cluster(&connection, &self.aws.place).await?;
        Ok(connection)
    }

    /// Connects to the endpoint that EKS gives, which needs no proof.
    pub async fn connect_as(&self, caller: &AwsCaller) -> Result<Connection> {
        Connection::with(
            self.aws.login(caller).await?,
            Some(self.aws.place.arn.clone()),
            self.target.namespace.clone(),
            self.aws.voice.remark,
        )
    }

    async fn connect_unchecked(&self) -> Result<Connection> {
        match self.login {
            Login::Kubeconfig(_) | Login::ServiceAccount => {
                Connection::open(self.target.clone(), self.aws.voice.remark).await
            }
            Login::AwsCaller => self.connect_as(&self.aws.caller().await?).await,
        }
    }

    /// Without proof, the context must name the cluster, or the user must have named the context.
    fn require_the_users_word(&self) -> Result<()> {
        let Login::Kubeconfig(context) = &self.login else {
            return Ok(());
        };
        if context.names_a_cluster() {
            return Ok(());
        }
        let doubt = format!(
            "nothing shows that the kubeconfig context {} is for {}",
            shown(&context.name),
            shown(&self.aws.place.arn)
        );
        if self.target.context.is_none() {
            bail!(WrongCluster(format!(
                "{doubt}; if it is, name it with --context, or else pass --no-kubeconfig"
            )));
        }
        (self.aws.voice.remark)(&format!("note: {doubt}, but for your word"));
        Ok(())
    }

    /// Reads the map, RBAC, the nodes, EKS and IAM, as far as the caller may. Someone who is locked
    /// out gets no connection, and still gets AWS's side.
    pub async fn survey(&self, settings: Settings) -> Result<(ClusterState, Option<Connection>)> {
        let (mut state, connection) = match self.survey_cluster(settings.clone()).await {
            Ok((state, connection)) => (state, Some(connection)),
            Err(error) if error.is::<WrongCluster>() => return Err(error),
            Err(error) => {
                let why = causes(&error);
                (self.aws.voice.remark)(&format!("note: the cluster itself is not checked: {why}"));
                let state = ClusterState {
                    policy: settings.into_policy().into(),
                    ..ClusterState::default()
                };
                (state, None)
            }
        };
        let creators = state.policy.declared.creators.clone();
        state.facts = self.aws.inform(state.facts, creators).await?;
        Ok((state, connection))
    }

    async fn survey_cluster(&self, settings: Settings) -> Result<(ClusterState, Connection)> {
        let connection = self.connect().await?;
        let map = connection.map_if_permitted().await?;
        Ok((connection.whole_state(settings, map).await, connection))
    }
}

impl Login {
    fn choose(target: &Target, options: &Options) -> Result<Self> {
        if options.ignores_kubeconfig {
            return Ok(Self::AwsCaller);
        }
        // A kubeconfig that is missing or broken is no reason to stop, since AWS has all that it
        // takes to log in.
        if let Ok(kubeconfig) = kube_api::kubeconfig(target.kubeconfig.as_deref())
            && let Some(context) = EksContext::of(&kubeconfig, target.context.as_deref())
        {
            return Ok(Self::Kubeconfig(context));
        }
        if let Some(name) = &target.context {
            bail!("the kubeconfig has no context {}", shown(name));
        }
        if options.fallback == Fallback::ServiceAccount && kube::Config::incluster().is_ok() {
            return Ok(Self::ServiceAccount);
        }
        Ok(Self::AwsCaller)
    }
}
