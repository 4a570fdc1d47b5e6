//! `${ACCOUNT_ID}` in a file that a pipeline renders later. Left as it is, it would spoil the ARN,
//! and dropping a spoilt entry is no loss.

use std::collections::BTreeSet;

use crate::access::{Fact, IamArn, Map};
use crate::aws_auth::{AuthMap, Document, PrincipalKey};
use crate::pattern::Pattern;

const ROLE_STEM: &str = "arn:aws:iam::111122223333:role";

/// Those that spoil an ARN of the old file. Each stands for one valid value.
#[derive(Clone, Default)]
pub struct Placeholders(BTreeSet<String>);

impl Placeholders {
    /// Reads the old map, and learns its placeholders.
    pub fn learn_from(document: Document, is_whole: bool) -> (Self, Fact<Map>) {
        let mut known = BTreeSet::new();
        let grants = AuthMap::tolerating(&document, |arn| {
            let (spelling, placeholders) = read(arn)?;
            known.extend(placeholders);
            Some(spelling)
        });
        (
            Self(known),
            Fact::new(
                Map {
                    document: Some(document),
                    grants,
                },
                is_whole,
            ),
        )
    }

    pub fn map(&self, document: Option<Document>) -> Map {
        let grants = document
            .as_ref()
            .map(|document| AuthMap::tolerating(document, |arn| self.vouch(arn)));
        Map {
            document,
            grants: grants.unwrap_or_default(),
        }
    }

    /// One spelling for an ARN that is valid once its placeholders are filled in.
    pub fn vouch(&self, arn: &str) -> Option<String> {
        read(arn)
            .filter(|(_, placeholders)| placeholders.iter().all(|own| self.0.contains(own)))
            .map(|(spelling, _)| spelling)
    }

    /// eksctl's and ACK's files are written to be rendered, so each of their placeholders counts.
    pub fn learn_all<'a>(&mut self, arns: impl Iterator<Item = &'a str>) {
        self.0.extend(
            arns.filter_map(|arn| read(IamArn::new(arn).as_mapped().as_str()))
                .flat_map(|(_, placeholders)| placeholders),
        );
    }

    pub fn names(&self) -> impl Iterator<Item = &String> {
        self.0.iter()
    }
}

/// One spelling for an ARN with placeholders. Where only its partition or its account is one, and one
/// known principal has that name, it is taken for that principal's.
pub fn filled_from(known: &[IamArn], arn: &str) -> Option<String> {
    let arn = IamArn::new(arn.trim());
    let (spelling, placeholders) = read(arn.as_mapped().as_str())?;
    let pattern = Pattern::new(
        &placeholders
            .iter()
            .fold(spelling.clone(), |text, own| text.replace(own, "*")),
    );
    let matching = known.iter().filter(|own| {
        own.name().eq_ignore_ascii_case(arn.name()) && pattern.matches(own.key().as_str())
    });
    let heads: BTreeSet<&str> = matching
        .filter_map(|own| own.as_str().split('/').next())
        .collect();
    let head = heads
        .first()
        .filter(|_| heads.len() == 1)
        .copied()
        .or(spelling.split('/').next())?;
    Some(if spelling.contains('/') {
        format!("{head}{}{}", arn.path(), spelling.rsplit('/').next()?)
    } else {
        spelling
    })
}

/// The ARN with `$NAME` spelt `${NAME}`, and its placeholders. `None` unless they are its only flaw.
fn read(arn: &str) -> Option<(String, Vec<String>)> {
    // Longer than any ARN that IAM issues.
    let mut rest = Some(arn).filter(|arn| arn.len() <= 700)?;
    let (mut spelling, mut filled, mut placeholders) = (String::new(), String::new(), Vec::new());
    while let Some(start) = rest.find(['$', '{']) {
        let (literal, marked) = rest.split_at_checked(start)?;
        let (placeholder, after) = split_placeholder(marked)?;
        filled += literal;
        filled += &stand_in(&filled, after);
        spelling += &format!("{literal}{placeholder}");
        placeholders.push(placeholder);
        rest = after;
    }
    let is_valid = !placeholders.is_empty() && PrincipalKey::of(&(filled + rest)).flaw().is_none();
    is_valid.then(|| (spelling + rest, placeholders))
}

fn split_placeholder(text: &str) -> Option<(String, &str)> {
    if let Some(inside) = text.strip_prefix("${") {
        inside
            .split_once('}')
            .map(|(name, after)| (format!("${{{}}}", name.trim()), after))
    } else if let Some(inside) = text.strip_prefix("{{") {
        inside
            .split_once("}}")
            .map(|(name, after)| (format!("{{{{ {} }}}}", name.trim()), after))
    } else {
        let word = text.strip_prefix('$')?;
        let (name, after) = word.split_at_checked(
            word.find(|c: char| !c.is_ascii_alphanumeric() && c != '_')
                .unwrap_or(word.len()),
        )?;
        (!name.is_empty()).then(|| (format!("${{{name}}}"), after))
    }
}

/// A value that is valid between this much of an ARN and the text after it.
fn stand_in(before: &str, after: &str) -> String {
    match (before.matches(':').count(), after.chars().next()) {
        (0, Some(':')) if after.starts_with(":iam:") => "arn:aws".to_owned(),
        (0, Some(':')) => ROLE_STEM.trim_end_matches(":role").to_owned(),
        (0, Some('/')) => ROLE_STEM.to_owned(),
        (0, _) => format!("{ROLE_STEM}/x"),
        (1, _) => "aws".to_owned(),
        (4, _) => "111122223333".to_owned(),
        (_, Some('/')) if before.ends_with(':') => "role".to_owned(),
        _ if before.ends_with(':') => "role/x".to_owned(),
        _ if !before.contains('/') => "/x".to_owned(),
        _ => "x".to_owned(),
    }
}

#[cfg(test)]
mod tests {
    use super::read;

    #[test]
    fn a_placeholder_may_stand_for_any_part_and_excuses_no_other_flaw() {
        for (arn, spelling) in [
            ("$NODE_ROLE", Some("${NODE_ROLE}")),
            (
                "arn:${P}:iam::$ID:role/$ENV-nodes",
                Some("arn:${P}:iam::${ID}:role/${ENV}-nodes"),
            ),
            ("${PREFIX}:user/pat", Some("${PREFIX}:user/pat")),
            (
                "arn:aws:iam::{{.Values.id}}:role/a",
                Some("arn:aws:iam::{{ .Values.id }}:role/a"),
            ),
            ("arn:aws:iam::${ID}:role/team/a", None),
            ("arn:aws:iam::${ID}:instance-profile/a", None),
            ("arn:aws:iam::${ID:role/a", None),
            ("arn:aws:iam::1:role/a", None),
        ] {
            assert_eq!(
                read(arn).map(|(spelling, _)| spelling).as_deref(),
                spelling,
                "{arn}"
            );
        }
    }
}
