//! Every write to AWS. `commands.rs` spells each for the AWS CLI.

use aws_sdk_eks::types::{
    AccessScope, AccessScopeType, AuthenticationMode, UpdateAccessConfigRequest, UpdateStatus,
};

use super::Aws;
use super::commands::EntryFields;
use super::failure::Failure;
use crate::access::{ADMIN_POLICY, IamArn, policy_arn};
use crate::text::listed;

pub enum UpdateState {
    InProgress,
    Done,
    Failed(String),
}

impl Aws {
    /// Starts the switch to `API_AND_CONFIG_MAP`, and gives the ID of that update.
    pub async fn turn_on_entries(&self) -> Result<String, Failure> {
        const ACTION: &str = "eks:UpdateClusterConfig";
        let both = UpdateAccessConfigRequest::builder()
            .authentication_mode(AuthenticationMode::ApiAndConfigMap)
            .build();
        let answer = self
            .eks
            .update_cluster_config()
            .name(&self.place.name)
            .access_config(both)
            .send()
            .await;
        answer
            .map_err(Failure::of(ACTION))?
            .update
            .and_then(|update| update.id)
            .ok_or_else(|| Failure::incomplete(ACTION))
    }

    /// Asks about the update itself, since the cluster's status lags behind it.
    pub async fn update_state(&self, id: &str) -> Result<UpdateState, Failure> {
        const ACTION: &str = "eks:DescribeUpdate";
        let answer = self
            .eks
            .describe_update()
            .name(&self.place.name)
            .update_id(id)
            .send()
            .await;
        let update = answer
            .map_err(Failure::of(ACTION))?
            .update
            .ok_or_else(|| Failure::incomplete(ACTION))?;
        Ok(match update.status() {
            Some(UpdateStatus::Successful) => UpdateState::Done,
            Some(status @ (UpdateStatus::Failed | UpdateStatus::Cancelled)) => {
                let errors = update
                    .errors()
                    .iter()
                    .filter_map(|error| error.error_message());
                UpdateState::Failed(listed([status.as_str()].into_iter().chain(errors), 5))
            }
            _ => UpdateState::InProgress,
        })
    }

    pub async fn create_entry(
        &self,
        principal: &IamArn,
        fields: &EntryFields<'_>,
    ) -> Result<(), Failure> {
        let request = self
            .eks
            .create_access_entry()
            .cluster_name(&self.place.name)
            .principal_arn(principal.as_str());
        let request = request
            .r#type(fields.entry_type.unwrap_or("STANDARD"))
            .set_username(fields.username.map(str::to_owned));
        let answer = request
            .set_kubernetes_groups(listed_if_any(fields.groups))
            .send()
            .await;
        answer
            .map(drop)
            .map_err(Failure::of("eks:CreateAccessEntry"))
    }

    /// EKS resets the groups or the username if the request leaves them out.
    pub async fn update_entry(
        &self,
        principal: &IamArn,
        fields: &EntryFields<'_>,
    ) -> Result<(), Failure> {
        let request = self
            .eks
            .update_access_entry()
            .cluster_name(&self.place.name)
            .principal_arn(principal.as_str());
        let request = request
            .set_username(fields.username.map(str::to_owned))
            .set_kubernetes_groups(listed_if_any(fields.groups));
        request
            .send()
            .await
            .map(drop)
            .map_err(Failure::of("eks:UpdateAccessEntry"))
    }

    pub async fn attach_admin_policy(&self, principal: &IamArn) -> Result<(), Failure> {
        self.attach_policy(
            principal,
            &policy_arn(self.place.partition(), ADMIN_POLICY),
            &[],
        )
        .await
    }

    /// With no namespaces, the policy applies to the whole cluster. This replaces any earlier scope.
    pub async fn attach_policy(
        &self,
        principal: &IamArn,
        policy: &str,
        namespaces: &[String],
    ) -> Result<(), Failure> {
        let request = self
            .eks
            .associate_access_policy()
            .cluster_name(&self.place.name)
            .principal_arn(principal.as_str());
        let kind = if namespaces.is_empty() {
            AccessScopeType::Cluster
        } else {
            AccessScopeType::Namespace
        };
        let scope = AccessScope::builder()
            .r#type(kind)
            .set_namespaces(listed_if_any(namespaces))
            .build();
        request
            .policy_arn(policy)
            .access_scope(scope)
            .send()
            .await
            .map(drop)
            .map_err(Failure::of("eks:AssociateAccessPolicy"))
    }

    pub async fn delete_entry(&self, principal: &IamArn) -> Result<(), Failure> {
        let request = self
            .eks
            .delete_access_entry()
            .cluster_name(&self.place.name)
            .principal_arn(principal.as_str());
        request
            .send()
            .await
            .map(drop)
            .map_err(Failure::of("eks:DeleteAccessEntry"))
    }
}

fn listed_if_any(names: &[String]) -> Option<Vec<String>> {
    (!names.is_empty()).then(|| names.to_vec())
}
