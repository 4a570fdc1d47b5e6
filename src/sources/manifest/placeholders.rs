//! Reads ARNs that hold placeholders, such as `${ACCOUNT_ID}`, in files that a pipeline renders later.
//!
//! Left as it is, a placeholder would spoil its ARN, and dropping a spoilt entry is no loss. So each
//! is taken for one valid value. `$NAME`, `$(NAME)`, `<NAME>` and a bare `NAME` in capitals are all
//! spelt `${NAME}`.

use std::collections::BTreeSet;

use crate::access::{IamArn, Map};
use crate::aws_auth::{AuthMap, Document, PrincipalKey};
use crate::pattern::Pattern;

const ACCOUNT_STEM: &str = "arn:aws:iam::111122223333";
/// This is longer than any ARN that IAM issues.
const MAX_ARN_BYTES: usize = 700;

/// The placeholders that are taken for valid values. One that only the new map has is not among
/// them, since it is more likely a failed rendering.
#[derive(Clone, Default)]
pub struct Placeholders(BTreeSet<String>);

impl Placeholders {
    /// Learns the placeholders in the old map.
    pub fn of_map(document: &Document) -> Self {
        let mut names = BTreeSet::new();
        AuthMap::tolerating(document, |arn| {
            let template = Template::read(arn)?;
            names.extend(template.placeholders);
            Some(template.spelling)
        });
        Self(names)
    }

    /// eksctl's and ACK's files are written to be rendered, so each of their placeholders counts.
    pub fn learn_all(&mut self, arns: &[IamArn]) {
        for arn in arns {
            if let Some(template) = Template::read(arn.as_mapped().as_str()) {
                self.0.extend(template.placeholders);
            }
        }
    }

    /// Reads a map, and accepts the ARNs that hold these placeholders.
    pub fn map(&self, document: Option<Document>) -> Map {
        let grants = document
            .as_ref()
            .map(|document| AuthMap::tolerating(document, |arn| self.vouch(arn)));
        Map {
            document,
            grants: grants.unwrap_or_default().into(),
        }
    }

    /// Gives the one spelling of an ARN that is valid once these placeholders are filled in.
    pub fn vouch(&self, arn: &str) -> Option<String> {
        let template = Template::read(arn)?;
        let are_known = template.placeholders.iter().all(|it| self.0.contains(it));
        are_known.then_some(template.spelling)
    }

    pub fn names(&self) -> impl Iterator<Item = &String> {
        self.0.iter()
    }
}

/// Gives the one spelling of an ARN with placeholders. Where only its partition or its account is
/// one, and a single known principal has that name, it is taken for that principal's ARN.
pub fn filled_from(known: &[IamArn], arn: &str) -> Option<String> {
    let arn = IamArn::new(arn.trim());
    let Template {
        spelling,
        placeholders,
    } = Template::read(arn.as_mapped().as_str())?;
    let Some((stated_head, _)) = spelling.split_once('/') else {
        return Some(spelling);
    };
    let mut wildcard = spelling.clone();
    for placeholder in &placeholders {
        wildcard = wildcard.replace(placeholder, "*");
    }
    let pattern = Pattern::new(&wildcard);
    // The head of an ARN is all that comes before its path.
    let heads: BTreeSet<&str> = known
        .iter()
        .filter(|other| other.name().eq_ignore_ascii_case(arn.name()))
        .filter(|other| pattern.matches(other.key().as_str()))
        .filter_map(|other| other.as_str().split('/').next())
        .collect();
    let head = match heads.first() {
        Some(only) if heads.len() == 1 => only,
        _ => stated_head,
    };
    Some(format!(
        "{head}{}{}",
        arn.path(),
        spelling.rsplit('/').next()?
    ))
}

/// An ARN whose placeholders are its only flaw.
struct Template {
    spelling: String,
    placeholders: Vec<String>,
}

impl Template {
    fn read(arn: &str) -> Option<Self> {
        if arn.len() > MAX_ARN_BYTES {
            return None;
        }
        let marked = mark_bare_names(arn);
        let mut rest = marked.as_str();
        let mut spelling = String::new();
        let mut placeholders = Vec::new();
        let mut example = String::new();
        while let Some(start) = rest.find(['$', '{', '<']) {
            let (literal, from_placeholder) = rest.split_at_checked(start)?;
            let (placeholder, after) = split_placeholder(from_placeholder)?;
            example += literal;
            example += &valid_value(&example, after);
            spelling += literal;
            spelling += &placeholder;
            placeholders.push(placeholder);
            rest = after;
        }
        let is_valid = PrincipalKey::of(&(example + rest)).flaw().is_none();
        (is_valid && !placeholders.is_empty()).then(|| Self {
            spelling: spelling + rest,
            placeholders,
        })
    }
}

/// Marks a name in capitals that stands for the whole ARN, its partition or its account, as in
/// files that `sed` fills in. Anywhere else, such a name is a valid part of an ARN.
fn mark_bare_names(arn: &str) -> String {
    let is_bare_name = |field: &str| {
        field.contains(|c: char| c.is_ascii_uppercase())
            && field.len() > 1
            && field
                .chars()
                .all(|c| c.is_ascii_uppercase() || c.is_ascii_digit() || "_-".contains(c))
            && !field.starts_with(|c: char| c.is_ascii_digit())
    };
    if is_bare_name(arn) {
        return format!("${{{arn}}}");
    }
    let mut fields: Vec<String> = arn.split(':').map(str::to_owned).collect();
    for position in [1, 4] {
        if let Some(field) = fields.get_mut(position)
            && is_bare_name(field)
            && !crate::aws_auth::arn::is_partition(&field.to_lowercase())
        {
            *field = format!("${{{field}}}");
        }
    }
    fields.join(":")
}

/// Splits off the placeholder that the text starts with, in its one spelling.
fn split_placeholder(text: &str) -> Option<(String, &str)> {
    if let Some(inside) = text.strip_prefix("{{") {
        let (expression, after) = inside.split_once("}}")?;
        return Some((format!("{{{{ {} }}}}", expression.trim()), after));
    }
    let (name, after) = if let Some(inside) = text.strip_prefix("${") {
        inside.split_once('}')?
    } else if let Some(inside) = text.strip_prefix("$(") {
        inside.split_once(')')?
    } else if let Some(inside) = text.strip_prefix('<') {
        inside.split_once('>')?
    } else {
        let word = text.strip_prefix('$')?;
        let end = word.find(|c: char| !c.is_ascii_alphanumeric() && c != '_');
        word.split_at_checked(end.unwrap_or(word.len()))?
    };
    // AWS's own example is <ARN of instance role (not instance profile)>, and an approval is one word.
    let name = name.trim().replace(' ', "_");
    (!name.is_empty()).then(|| (format!("${{{name}}}"), after))
}

/// Gives a value that is valid between this much of an ARN and the text after it.
fn valid_value(before: &str, after: &str) -> String {
    let field = before.matches(':').count();
    match (field, after.chars().next()) {
        (0, Some(':')) if after.starts_with(":iam:") => "arn:aws".to_owned(),
        (0, Some(':')) => ACCOUNT_STEM.to_owned(),
        (0, Some('/')) => format!("{ACCOUNT_STEM}:role"),
        (0, _) => format!("{ACCOUNT_STEM}:role/x"),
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
    use super::Template;

    #[test]
    fn a_placeholder_may_stand_for_any_part_and_excuses_no_other_flaw() {
        for (arn, spelling) in [
            ("$NODE_ROLE", Some("${NODE_ROLE}")),
            ("NODE_ROLE", Some("${NODE_ROLE}")),
            ("$(NODE_ROLE)", Some("${NODE_ROLE}")),
            ("<ARN of role>", Some("${ARN_of_role}")),
            (
                "arn:aws:iam::<ID>:role/<NAME>",
                Some("arn:aws:iam::${ID}:role/${NAME}"),
            ),
            (
                "arn:aws:iam::ACCOUNT_ID:role/OPS",
                Some("arn:aws:iam::${ACCOUNT_ID}:role/OPS"),
            ),
            (
                "arn:${P}:iam::$ID:role/$ENV-nodes",
                Some("arn:${P}:iam::${ID}:role/${ENV}-nodes"),
            ),
            ("${PREFIX}:user/pat", Some("${PREFIX}:user/pat")),
            (
                "arn:aws:iam::{{.Values.id}}:role/a",
                Some("arn:aws:iam::{{ .Values.id }}:role/a"),
            ),
            ("nodes", None),
            ("ARN:AWS:IAM::111122223333:ROLE/OPS", None),
            ("arn:aws:iam::1111O2223333:role/a", None),
            ("arn:aws:iam::${ID}:role/team/a", None),
            ("arn:aws:iam::${ID}:instance-profile/a", None),
            ("arn:aws:iam::${ID:role/a", None),
            ("arn:aws:iam::1:role/a", None),
        ] {
            let read = Template::read(arn).map(|template| template.spelling);
            assert_eq!(read.as_deref(), spelling, "{arn}");
        }
    }
}
