//! Reads the roles and users of the cluster's own account. IAM cannot see into another.

use std::collections::BTreeMap;

use aws_sdk_iam::primitives::DateTime;

use super::failure::{Failure, if_found, unless_forbidden};
use super::{Aws, timestamp};
use crate::access::{Fact, Facts, Iam, IamArn, Identity, Life};
use crate::aws_auth::PrincipalKey;
use crate::aws_auth::arn::SSO_PREFIX;

const PAGE: i32 = 1000;

#[derive(Clone, Copy)]
enum IdentityKind {
    Role,
    User,
}

impl Aws {
    /// Whole if it can say of each of these whether it exists.
    pub async fn iam_facts(
        &self,
        named: impl IntoIterator<Item = IamArn>,
    ) -> Result<Fact<Iam>, Failure> {
        let named = named.into_iter().map(|arn| (arn.key(), arn));
        let named: BTreeMap<PrincipalKey, IamArn> = named
            .filter(|(key, _)| key.flaw().is_none() || key.as_str().starts_with(SSO_PREFIX))
            .collect();
        let mut iam = Iam {
            was_asked: true,
            ..Iam::default()
        };
        for (kind, word) in [(IdentityKind::Role, "role"), (IdentityKind::User, "user")] {
            let prefix = format!(
                "arn:{}:iam::{}:{word}/",
                self.place.partition(),
                self.place.account()
            );
            let own = named.iter().filter(|(key, _)| {
                key.as_str()
                    .trim_start_matches(SSO_PREFIX)
                    .starts_with(&prefix)
            });
            let own: Vec<&IamArn> = own.map(|(_, arn)| arn).collect();
            // A list takes few calls and shows near misses, but a policy may allow only single reads.
            let read = match own.len() {
                0 => Ok(()),
                1 if self.add_each(&mut iam, kind, &own).await?.is_ok()
                    && iam.absent.is_empty()
                    && !own.iter().any(|arn| is_matcher(arn)) =>
                {
                    Ok(())
                }
                _ => {
                    match unless_forbidden(self.patiently(async || self.list(kind).await).await)? {
                        Ok(all) => {
                            iam.identities.extend(
                                all.into_iter()
                                    .map(|identity| (identity.arn.key(), identity)),
                            );
                            iam.listed.push(prefix);
                            Ok(())
                        }
                        Err(_) => self.add_each(&mut iam, kind, &own).await?,
                    }
                }
            };
            let _ = read.inspect_err(|failure| {
                self.not_checked(&format!("some {word}s in IAM are"), failure)
            });
        }
        let seen = Fact::partial(iam.clone());
        Ok(Fact::new(
            iam,
            named.keys().all(|key| seen.has(key).is_some()),
        ))
    }

    /// A list may lag behind. Without the right to ask for each, its word stands.
    pub async fn double_check_iam(&self, facts: &mut Facts) -> Result<(), Failure> {
        let Some(mut iam) = facts.iam.seen().cloned() else {
            return Ok(());
        };
        let missing: Vec<IamArn> = facts
            .named_principals()
            .filter(|arn| facts.iam.has(&arn.key()) == Some(false))
            .collect();
        for (kind, is_role) in [(IdentityKind::Role, true), (IdentityKind::User, false)] {
            let own: Vec<&IamArn> = missing
                .iter()
                .filter(|arn| arn.is_role() == is_role && arn.key().flaw().is_none())
                .collect();
            let _ = self.add_each(&mut iam, kind, &own).await?;
        }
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

    /// Goes on past a missing right, and gives the first as the inner failure.
    async fn add_each(
        &self,
        iam: &mut Iam,
        kind: IdentityKind,
        arns: &[&IamArn],
    ) -> Result<Result<(), Failure>, Failure> {
        let arns: Vec<&IamArn> = arns
            .iter()
            .copied()
            .filter(|arn| !is_matcher(arn))
            .collect();
        let mut outcome = Ok(());
        for (arn, read) in arns.iter().zip(
            self.each("IAM", &arns, async |arn| {
                unless_forbidden(self.patiently(async || self.get(kind, arn).await).await)
            })
            .await?,
        ) {
            match read {
                Ok(found) => {
                    // A user of that name may have another path, which is part of its key.
                    iam.absent.extend(
                        Some(arn.key()).filter(|key| {
                            found.as_ref().is_none_or(|found| found.arn.key() != *key)
                        }),
                    );
                    iam.identities
                        .extend(found.map(|identity| (identity.arn.key(), identity)));
                }
                Err(failure) => outcome = outcome.and(Err(failure)),
            }
        }
        Ok(outcome)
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
