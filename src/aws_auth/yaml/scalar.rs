//! Gives each scalar its type by the rules of YAML 1.1, as go-yaml applies them.
//!
//! This matters because `no`, `12` and `1e3` are not strings, so they leave a string field empty.

use base64::Engine;
use base64::engine::general_purpose::STANDARD as BASE64;
use libyaml_safer::ScalarStyle;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Type {
    Text,
    Null,
    Bool,
    Integer,
    /// An integer too large for `i64`. The conversion to JSON takes it as a value, but not as a
    /// key.
    HugeInteger,
    Float,
    /// `.nan` or `.inf`, which JSON cannot hold.
    NotFinite,
}

pub const MERGE_TAG: &str = "tag:yaml.org,2002:merge";

/// Returns the scalar's type, or the reason why go-yaml gives up on the document.
///
/// A `!!binary` scalar is decoded in place.
pub fn resolve(
    text: &mut String,
    tag: Option<&str>,
    style: ScalarStyle,
) -> Result<Type, &'static str> {
    let Some(tag) = tag else {
        return Ok(if style == ScalarStyle::Plain {
            implicit_type(text)
        } else {
            Type::Text
        });
    };
    let wanted = tag.strip_prefix("tag:yaml.org,2002:").unwrap_or_default();
    match (wanted, implicit_type(text)) {
        ("binary", _) => {
            let decoded = BASE64.decode(text.replace(['\r', '\n'], ""));
            let bytes = decoded.map_err(|_| "a !!binary value is not base64")?;
            *text = String::from_utf8_lossy(&bytes).into_owned();
            Ok(Type::Text)
        }
        ("null", found @ Type::Null)
        | ("bool", found @ Type::Bool)
        | ("int", found @ (Type::Integer | Type::HugeInteger))
        | ("float", found @ (Type::Integer | Type::Float | Type::NotFinite)) => Ok(found),
        ("timestamp", _)
            if text.parse::<jiff::civil::Date>().is_ok()
                || text.parse::<jiff::Timestamp>().is_ok() =>
        {
            Ok(Type::Text)
        }
        ("null" | "bool" | "int" | "float" | "timestamp", _) => Err("a value does not fit its tag"),
        _ => Ok(Type::Text),
    }
}

/// The type of a scalar that has no quotes and no tag.
fn implicit_type(text: &str) -> Type {
    match text {
        "" | "~" | "null" | "Null" | "NULL" => Type::Null,
        "y" | "Y" | "yes" | "Yes" | "YES" | "true" | "True" | "TRUE" | "on" | "On" | "ON" => {
            Type::Bool
        }
        "n" | "N" | "no" | "No" | "NO" | "false" | "False" | "FALSE" | "off" | "Off" | "OFF" => {
            Type::Bool
        }
        ".nan" | ".NaN" | ".NAN" | ".inf" | ".Inf" | ".INF" => Type::NotFinite,
        "+.inf" | "+.Inf" | "+.INF" | "-.inf" | "-.Inf" | "-.INF" => Type::NotFinite,
        _ if text.starts_with('.') && has_underscores_only_between_digits(text) => {
            float_or_text(&text.replace('_', ""))
        }
        _ if text.starts_with(|c: char| c.is_ascii_digit() || c == '+' || c == '-') => {
            let digits = text.replace('_', "");
            integer(&digits).unwrap_or_else(|| float_or_text(&digits))
        }
        _ => Type::Text,
    }
}

fn has_underscores_only_between_digits(text: &str) -> bool {
    text.as_bytes()
        .windows(2)
        .all(|pair| !pair.contains(&b'_') || pair.iter().any(u8::is_ascii_digit))
        && !text.ends_with('_')
}

fn float_or_text(text: &str) -> Type {
    if text.parse::<f64>().is_ok_and(f64::is_finite) {
        Type::Float
    } else {
        Type::Text
    }
}

/// The type of an integer literal as Go parses it, in any base. `None` if the text is not one.
fn integer(text: &str) -> Option<Type> {
    let unsigned = text.strip_prefix(['+', '-']).unwrap_or(text);
    let (radix, digits) = match unsigned.split_at_checked(2) {
        Some(("0x" | "0X", digits)) => (16, digits),
        Some(("0o" | "0O", digits)) => (8, digits),
        Some(("0b" | "0B", digits)) => (2, digits),
        _ if unsigned.starts_with('0') => (8, unsigned),
        _ => (10, unsigned),
    };
    // go-yaml accepts a sign after the prefix only in a binary number, as in `0b-1`.
    if digits.starts_with(['+', '-']) && !text.starts_with("0b") {
        return None;
    }
    let magnitude = i128::from_str_radix(digits, radix).ok()?;
    let value = if text.starts_with('-') {
        -magnitude
    } else {
        magnitude
    };
    if i64::try_from(value).is_ok() {
        Some(Type::Integer)
    } else if u64::try_from(value).is_ok() && text == unsigned {
        Some(Type::HugeInteger)
    } else {
        None
    }
}
