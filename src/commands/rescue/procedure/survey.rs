//! What a rescue can learn before it acts.

use anyhow::Result;

use crate::access::{Eks, Fact, Facts, Iam, IamArn};
use crate::commands::cluster::site::Site;
use crate::rules::Settings;
use crate::sources::aws::{Aws, AwsCaller, Cause};

/// The principal with its path, what IAM says of it, and whether that path is only a guess.
pub async fn identify(
    aws: &Aws,
    named: IamArn,
    cluster: &Eks,
) -> Result<(IamArn, Fact<Iam>, bool)> {
    let iam = match aws.iam_facts([named.clone()]).await {
        // IAM has one endpoint for the world, which a private network may not reach.
        Err(failure) if failure.cause == Cause::Unavailable => {
            (aws.voice.remark)(&format!("note: IAM is not checked: {failure}"));
            Fact::Unknown
        }
        iam => iam?,
    };
    let mut principal = iam
        .seen()
        .and_then(|iam| iam.identities.get(&named.key()))
        .map(|identity| identity.arn.clone());
    let lacks_path = named.is_role() && named.path() == "/";
    if principal.is_none() && lacks_path {
        let with_entries = aws
            .principals_with_entries(cluster)
            .await
            .unwrap_or_default();
        principal = with_entries
            .into_iter()
            .filter(|arn| arn.key() == named.key())
            .max_by_key(|arn| arn.is(&named));
    }
    let is_path_a_guess = principal.is_none() && lacks_path;
    Ok((principal.unwrap_or(named), iam, is_path_a_guess))
}

/// The map and the nodes, as far as the caller may read them. They show whether nodes use a role.
pub async fn look(site: &Site, caller: &AwsCaller, settings: Settings) -> Facts {
    let looked = async {
        let mut connection = site.connect_as(caller).await?;
        // What it could not see is said once, with the question.
        connection.remark = |_| {};
        anyhow::Ok(
            connection
                .whole_state(settings, connection.map_if_permitted().await?)
                .await
                .facts,
        )
    };
    looked.await.unwrap_or_default()
}
