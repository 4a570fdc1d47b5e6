//! The kinds of value in the settings file, each with what makes one valid.

use std::fmt;
use std::marker::PhantomData;

use clap::ValueEnum;
use jiff::civil::Date;
use serde::de::{Error, Visitor};
use serde::{Deserialize, Deserializer};

use super::typos::nearest;
use crate::access::IamArn;
use crate::pattern::Pattern;
use crate::rules::{BindingsMode, Rule, Settings, approved_principal, name_in_a_template};

pub trait Kind {
    type Value: Clone;
    /// What an error says was expected.
    const EXPECTED: &str;

    fn parse(text: &str) -> Result<Self::Value, String>;
}

/// A value that is checked while the parser still stands on it, so that an error has its line.
#[derive(Clone)]
pub struct Checked<K: Kind> {
    pub value: K::Value,
}

impl<K: Kind> Checked<K> {
    pub fn values(list: Vec<Self>) -> Vec<K::Value> {
        list.into_iter().map(|item| item.value).collect()
    }
}

impl<'de, K: Kind> Deserialize<'de> for Checked<K> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_str(TextOf(PhantomData))
    }
}

struct TextOf<K>(PhantomData<K>);

impl<K: Kind> Visitor<'_> for TextOf<K> {
    type Value = Checked<K>;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(K::EXPECTED)
    }

    fn visit_str<E: Error>(self, text: &str) -> Result<Checked<K>, E> {
        let text = text.trim();
        if ["", "~", "null"].contains(&text) {
            return Err(E::custom(format!(
                "it has no value; expected {}",
                K::EXPECTED
            )));
        }
        match K::parse(text) {
            Ok(value) => Ok(Checked { value }),
            Err(why) => Err(E::custom(format!("`{text}` is not valid: {why}"))),
        }
    }
}

/// A key with no value must not count as left out. That would widen an approval or an ignore.
pub fn given<'de, D: Deserializer<'de>, T: Deserialize<'de>>(
    deserializer: D,
) -> Result<Option<T>, D::Error> {
    T::deserialize(deserializer).map(Some)
}

/// A list whose items have gone missing must not count as empty. That would switch its rule off.
pub fn list_with_a_value<'de, D: Deserializer<'de>, T: Deserialize<'de>>(
    deserializer: D,
) -> Result<Vec<T>, D::Error> {
    deserializer.deserialize_any(ListOf(PhantomData))
}

/// A section with no value is refused, since it makes Helm drop the chart's defaults and fail.
pub fn section_with_a_value<'de, D: Deserializer<'de>, T: Deserialize<'de>>(
    deserializer: D,
) -> Result<T, D::Error> {
    deserializer.deserialize_any(SectionOf(PhantomData))
}

struct SectionOf<T>(PhantomData<T>);

impl<'de, T: Deserialize<'de>> Visitor<'de> for SectionOf<T> {
    type Value = T;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("keys such as allowedAdmins")
    }

    fn visit_unit<E: Error>(self) -> Result<T, E> {
        Err(E::custom("it has no value; leave it out, or write {}"))
    }

    fn visit_map<A: serde::de::MapAccess<'de>>(self, keys: A) -> Result<T, A::Error> {
        T::deserialize(serde::de::value::MapAccessDeserializer::new(keys))
    }
}

struct ListOf<T>(PhantomData<T>);

impl<'de, T: Deserialize<'de>> Visitor<'de> for ListOf<T> {
    type Value = Vec<T>;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a list")
    }

    fn visit_unit<E: Error>(self) -> Result<Vec<T>, E> {
        Err(E::custom(
            "it has no value; list the patterns, or write [] for none",
        ))
    }

    fn visit_seq<A: serde::de::SeqAccess<'de>>(self, items: A) -> Result<Vec<T>, A::Error> {
        Vec::deserialize(serde::de::value::SeqAccessDeserializer::new(items))
    }
}

/// Any text that is not empty.
#[derive(Clone)]
pub struct Filled;

impl Kind for Filled {
    type Value = String;
    const EXPECTED: &str = "text";

    fn parse(text: &str) -> Result<String, String> {
        Ok(text.to_owned())
    }
}

/// The name of one Kubernetes group or user.
#[derive(Clone)]
pub struct Name;

impl Kind for Name {
    type Value = String;
    const EXPECTED: &str = "a name";

    fn parse(text: &str) -> Result<String, String> {
        // YAML joins an item that is indented too far to the one before it.
        if text.contains(", ") || text.contains(" - ") {
            return Err("it looks like several names; give each as an item of its own".into());
        }
        Ok(text.to_owned())
    }
}

#[derive(Clone)]
pub struct OnePattern;

impl Kind for OnePattern {
    type Value = Pattern;
    const EXPECTED: &str = "an ARN, which may hold a *";

    fn parse(text: &str) -> Result<Pattern, String> {
        Ok(Settings::one_pattern(text)?)
    }
}

#[derive(Clone)]
pub struct Creator;

impl Kind for Creator {
    type Value = IamArn;
    const EXPECTED: &str = "an ARN";

    fn parse(text: &str) -> Result<IamArn, String> {
        Ok(Settings::principal(text)?)
    }
}

/// One principal, by any name that a report may give it.
#[derive(Clone)]
pub struct Principal;

impl Kind for Principal {
    type Value = IamArn;
    const EXPECTED: &str = "an ARN";

    fn parse(text: &str) -> Result<IamArn, String> {
        Ok(approved_principal(text, name_in_a_template)?)
    }
}

/// One principal, or a pattern for several.
#[derive(Clone)]
pub struct Principals;

impl Kind for Principals {
    type Value = Pattern;
    const EXPECTED: &str = OnePattern::EXPECTED;

    fn parse(text: &str) -> Result<Pattern, String> {
        if text.contains('*') {
            return OnePattern::parse(text);
        }
        Ok(Pattern::new(Principal::parse(text)?.key().as_str()))
    }
}

#[derive(Clone)]
pub struct ClusterName;

impl Kind for ClusterName {
    type Value = String;
    const EXPECTED: &str = "the name of an EKS cluster";

    fn parse(text: &str) -> Result<String, String> {
        let is_allowed = |byte: u8| byte.is_ascii_alphanumeric() || b"-_".contains(&byte);
        if !text.bytes().all(is_allowed) {
            return Err("give one cluster's name, which has only letters, digits, - and _".into());
        }
        Ok(text.to_owned())
    }
}

#[derive(Clone)]
pub struct Bindings;

impl Kind for Bindings {
    type Value = BindingsMode;
    const EXPECTED: &str = "enforce, warn or off";

    fn parse(text: &str) -> Result<BindingsMode, String> {
        // Helm reads an unquoted off as false, so the chart takes that too.
        let word = if text == "false" { "off" } else { text };
        BindingsMode::from_str(word, false).map_err(|_| format!("expected {}", Self::EXPECTED))
    }
}

impl Kind for Date {
    type Value = Self;
    const EXPECTED: &str = "a day such as 2027-01-31";

    fn parse(text: &str) -> Result<Self, String> {
        // jiff would also take a time, and drop it.
        match text.parse::<Self>() {
            Ok(day) if day.to_string() == text => Ok(day),
            _ => Err(format!("expected {}", Self::EXPECTED)),
        }
    }
}

impl Kind for Rule {
    type Value = Self;
    const EXPECTED: &str = "the name of a rule";

    fn parse(text: &str) -> Result<Self, String> {
        Self::try_from(text.to_owned()).map_err(|_| {
            let names = Self::ALL.iter().map(|rule| rule.name());
            format!(
                "no rule has that name; the nearest is `{}`",
                nearest(text, names)
            )
        })
    }
}
