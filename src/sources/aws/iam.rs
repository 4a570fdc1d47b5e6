//! Reads the roles and users of the cluster's own account. IAM cannot see into another.

use std::collections::BTreeMap;

use aws_sdk_iam::primitives::DateTime;

use super::failure::{Cause, Failure, MissingRight, if_found};
use super::{Aws, timestamp};
use crate::access::{Fact, Facts, Iam, IamArn, Identity, Life};
use crate::aws_auth::PrincipalKey;
use crate::aws_auth::arn::SSO_PREFIX;

const PAGE: i32 = 1000;

#[derive(Clone, Copy, strum::Display)]
#[strum(serialize_all = "lowercase")]
enum IdentityKind {
    Role,
    User,
}

impl Aws {
    /// Looks these principals up. The fact is whole if it says of each whether it exists.
    pub async fn iam_facts(
        &self,
        named: impl IntoIterator<Item = IamArn>,
    ) -> Result<Fact<Iam>, Failure> {
        let named: BTreeMap<PrincipalKey, IamArn> = named
            .into_iter()
            .map(|arn| (arn.key(), arn))
            .filter(|(key, _)| key.flaw().is_none() || key.as_str().starts_with(SSO_PREFIX))
            .collect();
        let mut iam = Iam {
            was_asked: true,
            ..Iam::default()
        };
        for kind in [IdentityKind::Role, IdentityKind::User] {
            let prefix = self.arn_prefix(kind);
            let mut of_this_kind = Vec::new();
            for (key, arn) in &named {
                let unprefixed = key.as_str().trim_start_matches(SSO_PREFIX);
                if unprefixed.starts_with(&prefix) {
                    of_this_kind.push(arn);
                }
            }
            if let MissingRight(Some(failure)) = self.add(&mut iam, kind, &of_this_kind).await? {
                self.not_checked(&format!("some {kind}s in IAM are"), &failure);
            }
        }
        let seen = Fact::partial(iam.clone());
        let is_whole = named.keys().all(|key| seen.has(key).is_some());
        Ok(Fact::new(iam, is_whole))
    }

    fn arn_prefix(&self, kind: IdentityKind) -> String {
        let place = &self.place;
        format!("arn:{}:iam::{}:{kind}/", place.partition(), place.account())
    }

    /// A list takes few calls and shows near misses, but a policy may allow only single reads.
    async fn add(
        &self,
        iam: &mut Iam,
        kind: IdentityKind,
        arns: &[&IamArn],
    ) -> Result<MissingRight, Failure> {
        if arns.is_empty() {
            return Ok(MissingRight(None));
        }
        // One principal that exists needs no list.
        if let [arn] = arns
            && !is_matcher(arn)
            && let MissingRight(None) = self.add_each(iam, kind, arns).await?
            && iam.absent.is_empty()
        {
            return Ok(MissingRight(None));
        }
        let listing = self.patiently(async || self.list(kind).await).await;
        let Some(identities) = MissingRight::default().tolerate(listing)? else {
            return self.add_each(iam, kind, arns).await;
        };
        for identity in identities {
            iam.identities.insert(identity.arn.key(), identity);
        }
        iam.listed.push(self.arn_prefix(kind));
        Ok(MissingRight(None))
    }

    /// Asks for each principal that the list lacked, since a list may lag behind. Without the right
    /// to do that, the list is believed.
    pub async fn double_check_iam(&self, facts: &mut Facts) -> Result<(), Failure> {
        let Some(mut iam) = facts.iam.seen().cloned() else {
            return Ok(());
        };
        let missing: Vec<IamArn> = facts
            .named_principals()
            .filter(|arn| arn.key().flaw().is_none() && facts.iam.has(&arn.key()) == Some(false))
            .collect();
        let (roles, users): (Vec<_>, Vec<_>) = missing.iter().partition(|arn| arn.is_role());
        self.add_each(&mut iam, IdentityKind::Role, &roles).await?;
        self.add_each(&mut iam, IdentityKind::User, &users).await?;
        facts.iam = Fact::new(iam, facts.iam.is_whole());
        Ok(())
    }

    async fn list(&self, kind: IdentityKind) -> Result<Vec<Identity>, Failure> {
        Ok(match kind {
            IdentityKind::Role => {
                let roles: Result<Vec<_>, _> = self
                    .iam
                    .list_roles()
                    .max_items(PAGE)
                    .into_paginator()
                    .items()
                    .send()
                    .collect()
                    .await;
                roles
                    .map_err(Failure::of("iam:ListRoles"))?
                    .iter()
                    .map(|role| identity(role.arn(), role.create_date()))
                    .collect()
            }
            IdentityKind::User => {
                let users: Result<Vec<_>, _> = self
                    .iam
                    .list_users()
                    .max_items(PAGE)
                    .into_paginator()
                    .items()
                    .send()
                    .collect()
                    .await;
                users
                    .map_err(Failure::of("iam:ListUsers"))?
                    .iter()
                    .map(|user| identity(user.arn(), user.create_date()))
                    .collect()
            }
        })
    }

    /// Reads the principals one by one, and goes on past a missing right.
    async fn add_each(
        &self,
        iam: &mut Iam,
        kind: IdentityKind,
        arns: &[&IamArn],
    ) -> Result<MissingRight, Failure> {
        let arns = Vec::from_iter(arns.iter().copied().filter(|arn| !is_matcher(arn)));
        let answers = self.each("IAM", &arns, async |arn| {
            // A missing right must not end the other calls, so it is passed on as an answer.
            match self.patiently(async || self.get(kind, arn).await).await {
                Err(failure) if failure.cause != Cause::NotPermitted => Err(failure),
                answer => Ok(answer),
            }
        });
        let mut missing_right = MissingRight::default();
        for (arn, answer) in arns.iter().zip(answers.await?) {
            let Some(found) = missing_right.tolerate(answer)? else {
                continue;
            };
            // A user of that name may have another path, which is part of its key.
            let key = arn.key();
            if found.as_ref().is_none_or(|found| found.arn.key() != key) {
                iam.absent.insert(key);
            }
            if let Some(identity) = found {
                iam.identities.insert(identity.arn.key(), identity);
            }
        }
        Ok(missing_right)
    }

    async fn get(&self, kind: IdentityKind, arn: &IamArn) -> Result<Option<Identity>, Failure> {
        let name = arn.as_str().rsplit('/').next().unwrap_or_default();
        Ok(match kind {
            IdentityKind::Role => {
                let answer = if_found(
                    self.iam
                        .get_role()
                        .role_name(name)
                        .send()
                        .await
                        .map_err(Failure::of("iam:GetRole")),
                )?;
                answer
                    .and_then(|answer| answer.role)
                    .map(|role| identity(role.arn(), role.create_date()))
            }
            IdentityKind::User => {
                let answer = if_found(
                    self.iam
                        .get_user()
                        .user_name(name)
                        .send()
                        .await
                        .map_err(Failure::of("iam:GetUser")),
                )?;
                answer
                    .and_then(|answer| answer.user)
                    .map(|user| identity(user.arn(), user.create_date()))
            }
        })
    }
}

/// An `sso:` matcher names a permission set and no one role, so only a list can answer for it.
fn is_matcher(arn: &IamArn) -> bool {
    arn.as_str().starts_with(SSO_PREFIX)
}

fn identity(arn: &str, created: &DateTime) -> Identity {
    Identity {
        origin: "IAM".to_owned(),
        arn: IamArn::new(arn),
        life: Life::Exists,
        created: timestamp(created),
    }
}
