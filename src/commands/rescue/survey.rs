//! Finds out what a rescue can know before it acts.

use anyhow::Result;

use crate::access::{Eks, Fact, Facts, Iam, IamArn};
use crate::commands::cluster::site::Site;
use crate::rules::Settings;
use crate::sources::aws::{Aws, AwsCaller, Cause};

pub struct Identified {
    /// The ARN with its path, which an access entry needs.
    pub principal: IamArn,
    pub iam: Fact<Iam>,
    pub is_path_a_guess: bool,
}

/// STS leaves a role's path out, so this looks for it in IAM, and then among the access entries.
pub async fn identify(aws: &Aws, named: IamArn, cluster: &Eks) -> Result<Identified> {
    let iam = match aws.iam_facts([named.clone()]).await {
        // IAM has one endpoint for the world, which a private network may not reach.
        Err(failure) if failure.cause == Cause::Unavailable => {
            (aws.voice.remark)(&format!("note: IAM is not checked: {failure}"));
            Fact::Unknown
        }
        iam => iam?,
    };
    let mut found = iam
        .seen()
        .and_then(|iam| iam.identities.get(&named.key()))
        .map(|identity| identity.arn.clone());
    let lacks_path = named.is_role() && named.path() == "/";
    if found.is_none() && lacks_path {
        let with_entries = aws.principals_with_entries(cluster).await;
        found = with_entries
            .unwrap_or_default()
            .into_iter()
            .filter(|arn| arn.key() == named.key())
            .max_by_key(|arn| arn.is(&named));
    }
    Ok(Identified {
        is_path_a_guess: found.is_none() && lacks_path,
        principal: found.unwrap_or(named),
        iam,
    })
}

/// Reads the map and the nodes as far as the caller may, since they show whether nodes use a role.
pub async fn read_cluster(site: &Site, caller: &AwsCaller, settings: Settings) -> Facts {
    let Ok(mut connection) = site.connect_as(caller).await else {
        return Facts::default();
    };
    // What could not be read is said once, with the question.
    connection.remark = |_| {};
    match connection.map_if_permitted().await {
        Ok(map) => connection.whole_state(settings, map).await.facts,
        Err(_) => Facts::default(),
    }
}
