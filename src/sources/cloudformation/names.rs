//! What each principal is called. One whose ARN the template does not give goes by its logical ID.

use std::collections::{HashMap, HashSet};

use serde_json::Value;

use super::deployment::{Deployment, Resource};
use super::resource_type::ResourceType;
use super::template::map_strings;
use super::unknown::{Doubt, UniqueNames, Unknown, Unknowns, is_known};
use crate::access::{BeforeAfter, IamArn};

pub struct Names {
    unknowns: Unknowns,
    /// The roles and users that the templates declare, by their ARN in lower case.
    by_arn: HashMap<String, IamArn>,
    /// The same, by the ARN that aws-auth must hold. For a role, that one has no path.
    by_mapped_arn: HashMap<String, IamArn>,
    /// The declared roles, by their name in lower case.
    by_role_name: HashMap<String, IamArn>,
    logical_ids: HashSet<String>,
    /// Those of them that the old side has, and that a live cluster may know by their ARN.
    deployed_logical_ids: HashSet<String>,
    /// Other words by which an approval may name a principal.
    pub aliases: Vec<(String, IamArn)>,
}

impl Names {
    /// `goes_by_arn` picks those who keep their ARN even though its account is not known.
    pub fn new(
        sides: &BeforeAfter<Deployment>,
        unknowns: Unknowns,
        goes_by_arn: impl Fn(&Resource, &IamArn) -> bool,
    ) -> Self {
        let principals = || {
            let resources = sides.iter().flat_map(|side| side.resources.values());
            resources.filter(|resource| resource.resource_type.is_principal())
        };
        let mut addresses: HashMap<String, HashSet<&str>> = HashMap::new();
        for principal in principals() {
            let with_that_id = addresses.entry(principal.logical_id.to_lowercase());
            with_that_id.or_default().insert(&principal.address);
        }

        let mut names = Self {
            unknowns,
            by_arn: HashMap::new(),
            by_mapped_arn: HashMap::new(),
            by_role_name: HashMap::new(),
            logical_ids: HashSet::new(),
            deployed_logical_ids: HashSet::new(),
            aliases: Vec::new(),
        };
        let mut unique = UniqueNames::default();
        let mut named_addresses = HashSet::new();
        for principal in principals() {
            let is_shared = addresses
                .get(&principal.logical_id.to_lowercase())
                .is_some_and(|all| all.len() > 1);
            let id = if is_shared {
                &principal.address
            } else {
                &principal.logical_id
            };
            // The old side comes first, so a second one at an address replaces the first.
            let is_first = named_addresses.insert(&principal.address);
            let arn = IamArn::new(names.unknowns.spell(&principal.arn));
            let name = if let Some(name) = names.by_arn.get(&principal.arn.to_lowercase()) {
                name.clone()
            } else if is_known(&principal.arn) || goes_by_arn(principal, &arn) {
                arn
            } else {
                let stand_in = unique.claim(&stand_in(principal, id, is_first));
                names.logical_ids.insert(stand_in.clone());
                if is_first && sides.before.resources.contains_key(&principal.address) {
                    names.deployed_logical_ids.insert(stand_in.clone());
                }
                IamArn::new(stand_in)
            };
            if is_first {
                for alias in [id, &principal.address] {
                    names.aliases.push((alias.clone(), name.clone()));
                }
            }
            names.add(principal, name);
        }
        names
    }

    fn add(&mut self, principal: &Resource, name: IamArn) {
        let arn = IamArn::new(principal.arn.to_lowercase());
        self.by_mapped_arn
            .entry(arn.as_mapped().as_str().to_owned())
            .or_insert_with(|| name.as_mapped());
        if principal.resource_type == ResourceType::Role {
            self.by_role_name
                .insert(principal.name.to_lowercase(), name.clone());
        }
        self.by_arn.insert(arn.as_str().to_owned(), name);
    }

    pub fn unknowns(&self) -> &Unknowns {
        &self.unknowns
    }

    /// The principal that a resolved ARN stands for.
    pub fn principal(&self, arn: &str) -> IamArn {
        match self.by_arn.get(&arn.to_lowercase()) {
            Some(name) => name.clone(),
            None => IamArn::new(self.unknowns.spell(arn)),
        }
    }

    /// What a role that is given by its name is called in its principal's key.
    pub fn role_name(&self, name: &str) -> String {
        match self.by_role_name.get(&name.to_lowercase()) {
            Some(principal) => principal.name().to_owned(),
            None => IamArn::new(self.unknowns.spell(name)).name().to_owned(),
        }
    }

    /// The text as a report shows it, with no marker left in it.
    pub fn spell(&self, text: &str) -> String {
        self.unknowns.spell(&replace_arns(text, &self.by_arn))
    }

    /// The same for the text of aws-auth. A role's ARN with its path stays an ARN there, since it
    /// matches nobody.
    pub fn spell_in_map(&self, text: &str) -> String {
        self.unknowns
            .spell(&replace_arns(text, &self.by_mapped_arn))
    }

    pub fn spell_all(&self, value: &Value) -> Value {
        map_strings(value, &mut |text| self.spell(text))
    }

    /// Whether an ARN in a map that [`Self::spell_in_map`] wrote will be valid once it is deployed.
    pub fn will_be_valid_in_map(&self, spelt: &str) -> bool {
        let arn = IamArn::new(spelt);
        let never_matches = arn.as_mapped() != arn
            || spelt.contains(":instance-profile/")
            || spelt.contains(":assumed-role/");
        self.logical_ids.contains(spelt) || (spelt.contains("${") && !never_matches)
    }

    /// Whether `--resources` or the account's ID would turn this name into an ARN.
    pub fn lacks_deployed_arn(&self, name: &IamArn) -> bool {
        self.deployed_logical_ids.contains(name.as_str())
            || name.as_str().contains("${AWS::AccountId}")
    }

    /// The worst unknown in a value that has at least this much doubt. The ARN of a declared
    /// principal has none, since we know whose it is.
    pub fn doubtful(&self, value: &Value, least: Doubt) -> Option<&Unknown> {
        let rest = map_strings(value, &mut |text| replace_arns(text, &self.by_arn));
        let worst = self.unknowns.worst_in(&rest)?;
        (worst.doubt >= least).then_some(worst)
    }
}

fn stand_in(principal: &Resource, id: &str, is_first: bool) -> String {
    let kind = match principal.resource_type {
        ResourceType::User => "user/",
        _ => "",
    };
    let id = id.replace(|c: char| !c.is_ascii_alphanumeric() && c != '.', "-");
    let suffix = if is_first { "" } else { ".new" };
    format!("{kind}{id}{suffix}")
}

/// Replaces each word that holds a marker and is one of these ARNs.
fn replace_arns(text: &str, names: &HashMap<String, IamArn>) -> String {
    let ends_word = |c: char| c.is_whitespace() || "\"'\\[]{},".contains(c);
    let mut result = String::with_capacity(text.len());
    for piece in text.split_inclusive(ends_word) {
        let word = piece.trim_end_matches(ends_word);
        match names.get(&word.to_lowercase()) {
            Some(name) if !is_known(word) => {
                result.push_str(name.as_str());
                result.push_str(piece.strip_prefix(word).unwrap_or_default());
            }
            _ => result.push_str(piece),
        }
    }
    result
}
