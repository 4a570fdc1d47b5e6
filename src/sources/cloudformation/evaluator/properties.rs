//! Seeded property tests. An expression is generated as a Rust value with a plain meaning, and the
//! evaluator must agree with that meaning after the expression is written out as a template.

use std::cell::Cell;
use std::path::Path;

use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed, TestRunner};
use serde_json::{Value, json};

use super::{Evaluator, Shared};
use crate::sources::cloudformation::scope::scopes;
use crate::sources::cloudformation::unknown::is_known;
use crate::sources::cloudformation::{Assembly, Given, Parameter};

const WORDS: [&str; 4] = ["a", "b", "a/b", ""];
const PARAMETERS: [&str; 2] = ["P", "Q"];

#[derive(Clone, Debug)]
enum Expression {
    Word(&'static str),
    Parameter(usize),
    Join(Vec<Expression>),
    Sub(Vec<Expression>),
    FirstSegment(Box<Expression>),
    Select(usize, Vec<Expression>),
    /// Looks a parameter up in a mapping that gives each word with a `!` after it.
    Lookup(usize),
    If(Condition, Box<Expression>, Box<Expression>),
}

#[derive(Clone, Debug)]
enum Condition {
    Equals(usize, &'static str),
    Not(Box<Condition>),
    And(Box<Condition>, Box<Condition>),
    Or(Box<Condition>, Box<Condition>),
}

type Values = [&'static str; 2];

impl Condition {
    fn holds(&self, values: Values) -> bool {
        match self {
            Self::Equals(parameter, word) => values[*parameter] == *word,
            Self::Not(inner) => !inner.holds(values),
            Self::And(left, right) => left.holds(values) && right.holds(values),
            Self::Or(left, right) => left.holds(values) || right.holds(values),
        }
    }

    fn written(&self) -> Value {
        match self {
            Self::Equals(parameter, word) => {
                json!({"Fn::Equals": [{"Ref": PARAMETERS[*parameter]}, word]})
            }
            Self::Not(inner) => json!({"Fn::Not": [inner.written()]}),
            Self::And(left, right) => json!({"Fn::And": [left.written(), right.written()]}),
            Self::Or(left, right) => json!({"Fn::Or": [left.written(), right.written()]}),
        }
    }
}

impl Expression {
    fn meaning(&self, values: Values) -> String {
        match self {
            Self::Word(word) => (*word).to_owned(),
            Self::Parameter(parameter) => values[*parameter].to_owned(),
            Self::Join(parts) | Self::Sub(parts) => {
                let parts: Vec<String> = parts.iter().map(|part| part.meaning(values)).collect();
                parts.join("-")
            }
            Self::FirstSegment(inner) => inner.meaning(values).split('/').next().unwrap().into(),
            Self::Select(index, items) => items[index % items.len()].meaning(values),
            Self::Lookup(parameter) => format!("{}!", values[*parameter]),
            Self::If(condition, if_true, _) if condition.holds(values) => if_true.meaning(values),
            Self::If(_, _, if_false) => if_false.meaning(values),
        }
    }

    fn written(&self, conditions: &mut serde_json::Map<String, Value>) -> Value {
        let mut all = |parts: &[Self]| -> Vec<Value> {
            parts.iter().map(|part| part.written(conditions)).collect()
        };
        match self {
            Self::Word(word) => json!(word),
            Self::Parameter(parameter) => json!({"Ref": PARAMETERS[*parameter]}),
            Self::Join(parts) => json!({"Fn::Join": ["-", all(parts)]}),
            Self::Sub(parts) => {
                let names: Vec<String> = (0..parts.len()).map(|n| format!("V{n}")).collect();
                let text = format!("${{{}}}", names.join("}-${"));
                let variables: Value = names.into_iter().zip(all(parts)).collect();
                json!({"Fn::Sub": [text, variables]})
            }
            Self::FirstSegment(inner) => {
                json!({"Fn::Select": [0, {"Fn::Split": ["/", inner.written(conditions)]}]})
            }
            Self::Select(index, items) => json!({"Fn::Select": [index % items.len(), all(items)]}),
            Self::Lookup(parameter) => {
                json!({"Fn::FindInMap": ["M", {"Ref": PARAMETERS[*parameter]}, "Value"]})
            }
            Self::If(condition, if_true, if_false) => {
                let name = format!("C{}", conditions.len());
                conditions.insert(name.clone(), condition.written());
                json!({"Fn::If": [name, if_true.written(conditions), if_false.written(conditions)]})
            }
        }
    }

    /// The same meaning in other words.
    fn respelt(&self) -> Self {
        let all = |parts: &[Self]| parts.iter().map(Self::respelt).collect();
        match self {
            Self::Join(parts) => Self::Sub(all(parts)),
            Self::Sub(parts) => Self::Join(all(parts)),
            Self::Select(index, items) => items[index % items.len()].respelt(),
            Self::FirstSegment(inner) => Self::FirstSegment(inner.respelt().into()),
            Self::If(condition, if_true, if_false) => Self::If(
                condition.clone(),
                if_true.respelt().into(),
                if_false.respelt().into(),
            ),
            other => Self::Join(vec![other.clone()]),
        }
    }
}

fn word() -> impl Strategy<Value = &'static str> {
    prop::sample::select(&WORDS[..])
}

fn condition() -> impl Strategy<Value = Condition> {
    let equals =
        (0..2usize, word()).prop_map(|(parameter, word)| Condition::Equals(parameter, word));
    equals.prop_recursive(2, 4, 2, |inner| {
        let pair = (inner.clone(), inner.clone());
        prop_oneof![
            inner.prop_map(|inner| Condition::Not(inner.into())),
            pair.clone()
                .prop_map(|(left, right)| Condition::And(left.into(), right.into())),
            pair.prop_map(|(left, right)| Condition::Or(left.into(), right.into())),
        ]
    })
}

fn expression(depth: u32) -> impl Strategy<Value = Expression> {
    let leaf = prop_oneof![
        word().prop_map(Expression::Word),
        (0..2usize).prop_map(Expression::Parameter),
        (0..2usize).prop_map(Expression::Lookup),
    ];
    leaf.prop_recursive(depth, 16, 3, |inner| {
        let list = prop::collection::vec(inner.clone(), 1..4);
        prop_oneof![
            list.clone().prop_map(Expression::Join),
            list.clone().prop_map(Expression::Sub),
            (0..3usize, list).prop_map(|(index, items)| Expression::Select(index, items)),
            inner
                .clone()
                .prop_map(|inner| Expression::FirstSegment(inner.into())),
            (condition(), inner.clone(), inner).prop_map(|(condition, yes, no)| Expression::If(
                condition,
                yes.into(),
                no.into()
            )),
        ]
    })
}

/// Evaluates each expression in a template of its own, as the two sides of a change are. `given`
/// has the values of the first parameters, and the rest are unknown.
fn evaluated(expressions: &[&Expression], given: &[&str]) -> Vec<String> {
    let parameters = PARAMETERS.iter().zip(given).map(|(key, value)| Parameter {
        key: (*key).to_owned(),
        value: (*value).to_owned(),
    });
    let given = Given {
        parameters: parameters.collect(),
        ..Given::default()
    };
    let mapping: Value = WORDS
        .iter()
        .map(|word| (*word, json!({"Value": format!("{word}!")})))
        .collect();
    let mut shared = Shared::new(&given);
    let mut results = Vec::new();
    for expression in expressions {
        let mut conditions = serde_json::Map::new();
        let value = expression.written(&mut conditions);
        let template = json!({
            "Parameters": {"P": {"Type": "String"}, "Q": {"Type": "String"}},
            "Mappings": {"M": mapping},
            "Conditions": conditions,
            "Resources": {"R": {"Type": "AWS::SNS::Topic", "Properties": {"TopicName": value}}},
        });
        let no_files = |_: &Path| anyhow::bail!("no file is read");
        let assembly =
            Assembly::of_template(&template.to_string(), Path::new(""), &no_files).unwrap();
        let scopes = scopes(&assembly);
        let properties = Evaluator::new(&scopes, &mut shared)
            .unwrap()
            .properties(0, "R");
        results.push(
            properties.unwrap()["TopicName"]
                .as_str()
                .unwrap()
                .to_owned(),
        );
    }
    results
}

fn runner(cases: u32) -> TestRunner {
    TestRunner::new(Config {
        cases,
        rng_seed: RngSeed::Fixed(27),
        failure_persistence: None,
        ..Config::default()
    })
}

#[test]
fn with_every_parameter_given_an_expression_has_its_meaning() {
    let check = |(expression, values): (Expression, Values)| {
        prop_assert_eq!(
            &evaluated(&[&expression], &values)[0],
            &expression.meaning(values)
        );
        Ok(())
    };
    runner(400)
        .run(&(expression(4), [word(), word()]), check)
        .unwrap();
}

#[test]
fn a_respelt_expression_is_equal_even_where_its_value_is_unknown() {
    let unknown_cases = Cell::new(0);
    let check = |expression: Expression| {
        let results = evaluated(&[&expression, &expression.respelt()], &[]);
        prop_assert_eq!(&results[0], &results[1]);
        unknown_cases.set(unknown_cases.get() + usize::from(!is_known(&results[0])));
        Ok(())
    };
    runner(300).run(&expression(4), check).unwrap();
    assert!(unknown_cases.get() > 150, "{unknown_cases:?}");
}

/// This is what keeps an unknown value from passing for an unchanged one.
#[test]
fn what_is_taken_for_equal_or_for_known_is_so_whatever_the_unknown_parameter_is() {
    let equal_cases = Cell::new(0);
    let known_cases = Cell::new(0);
    let check = |(old, new, first): (Expression, Expression, &'static str)| {
        let results = evaluated(&[&old, &new], &[first]);
        let all_values = WORDS.map(|second| [first, second]);
        if is_known(&results[0]) {
            known_cases.set(known_cases.get() + 1);
            for values in all_values {
                prop_assert_eq!(&results[0], &old.meaning(values));
            }
        } else if results[0] == results[1] {
            equal_cases.set(equal_cases.get() + 1);
            for values in all_values {
                prop_assert_eq!(old.meaning(values), new.meaning(values));
            }
        }
        Ok(())
    };
    runner(2000)
        .run(&(expression(2), expression(2), word()), check)
        .unwrap();
    assert!(
        known_cases.get() > 300 && equal_cases.get() > 10,
        "{known_cases:?} {equal_cases:?}"
    );
}
