//! Lets clap parse the values whose types know nothing of the command line.

use clap::ValueEnum;
use clap::builder::PossibleValue;

use crate::aws_auth::Preset;
use crate::rules::Rule;

macro_rules! named_values {
    ($($type:ty => $all:expr),*) => {$(
        impl ValueEnum for $type {
            fn value_variants<'a>() -> &'a [Self] {
                $all
            }

            fn to_possible_value(&self) -> Option<PossibleValue> {
                Some(PossibleValue::new(self.name()))
            }
        }
    )*};
}

named_values!(Preset => &Preset::ALL, Rule => Rule::ALL);
