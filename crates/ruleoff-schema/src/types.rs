use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

/// The type of a table's column or a model's field.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Type {
    Text,
    Integer,
    Double,
    Boolean,
    Date,
    /// Microseconds, in UTC.
    Timestamp,
    Decimal {
        precision: u8,
        scale: u8,
    },
    /// A list of doubles. Files write it as `1.5;2;-3`.
    Vector,
    /// A list of texts, written alike.
    Labels,
}

impl Type {
    /// Plain `decimal`.
    pub const DECIMAL: Type = Type::Decimal { precision: 30, scale: 12 };
    pub const MAX_PRECISION: u8 = 38;
    pub const NAMES: [&str; 9] =
        ["text", "integer", "double", "boolean", "date", "timestamp", "decimal", "vector", "labels"];

    pub fn is_number(self) -> bool {
        self.is_exact() || self == Type::Double
    }

    /// Of a list, the type of its items.
    pub fn item(self) -> Option<Type> {
        match self {
            Type::Vector => Some(Type::Double),
            Type::Labels => Some(Type::Text),
            _ => None,
        }
    }

    pub fn is_exact(self) -> bool {
        self.digits().is_some()
    }

    /// How many digits an exact type has before and after the point.
    pub fn digits(self) -> Option<(u8, u8)> {
        match self {
            Type::Integer => Some((19, 0)),
            Type::Decimal { precision, scale } => Some((precision - scale, scale)),
            _ => None,
        }
    }

    /// Whether every value of `other` is also a value of this type.
    pub fn holds(self, other: Type) -> bool {
        match (self, self.digits(), other.digits()) {
            (Type::Decimal { .. }, Some(ours), Some(theirs)) => ours.0 >= theirs.0 && ours.1 >= theirs.1,
            _ => self == other,
        }
    }

    /// A type to query the values of both in. Numbers stay numbers, so it may have more digits than a stored type can.
    pub fn union(self, other: Type) -> Type {
        let digits = |ty: Type| ty.digits().or((ty == Type::Double).then_some((30, Type::MAX_PRECISION)));
        match (digits(self), digits(other)) {
            _ if self.holds(other) => self,
            (Some(a), Some(b)) => Type::Decimal { precision: a.0.max(b.0) + a.1.max(b.1), scale: a.1.max(b.1) },
            _ => Type::Text,
        }
    }

    /// Plain `decimal`, and what is computed from it, is shown without trailing zeros.
    pub fn drops_trailing_zeros(self) -> bool {
        matches!(self, Type::Decimal { precision: 30.., scale: 12.. })
    }
}

impl fmt::Display for Type {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(match *self {
            Type::Text => "text",
            Type::Integer => "integer",
            Type::Double => "double",
            Type::Boolean => "boolean",
            Type::Date => "date",
            Type::Timestamp => "timestamp",
            Type::Vector => "vector",
            Type::Labels => "labels",
            Type::DECIMAL => "decimal",
            Type::Decimal { precision, scale } => return write!(f, "decimal({precision},{scale})"),
        })
    }
}

impl FromStr for Type {
    type Err = String;

    fn from_str(text: &str) -> Result<Type, String> {
        let name: String = text.split_whitespace().collect::<String>().to_lowercase();
        Ok(match name.as_str() {
            "text" => Type::Text,
            "integer" => Type::Integer,
            "double" => Type::Double,
            "boolean" => Type::Boolean,
            "date" => Type::Date,
            "timestamp" => Type::Timestamp,
            "decimal" => Type::DECIMAL,
            "vector" => Type::Vector,
            "labels" => Type::Labels,
            _ => {
                let digits = name.strip_prefix("decimal(").and_then(|rest| rest.strip_suffix(')'));
                let digits = digits.ok_or_else(|| format!("unknown type `{text}`"))?;
                let (precision, scale) = digits.split_once(',').unwrap_or((digits, "0"));
                match (precision.parse(), scale.parse()) {
                    (Ok(precision @ 1..=Type::MAX_PRECISION), Ok(scale)) if scale <= precision => {
                        Type::Decimal { precision, scale }
                    }
                    _ => return Err(format!("`{text}` needs a precision from 1 to 38 and a scale no larger")),
                }
            }
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parsed(text: &str) -> Type {
        text.parse().unwrap()
    }

    #[test]
    fn a_union_loses_no_digit() {
        assert_eq!(parsed("decimal(18,2)").union(parsed("decimal(10,4)")), parsed("decimal(20,4)"));
        assert_eq!(Type::Integer.union(parsed("decimal(5,2)")), parsed("decimal(21,2)"));
        assert_eq!(Type::Date.union(Type::Integer), Type::Text);
    }

    #[test]
    fn impossible_decimals_are_refused() {
        for text in ["decimal(0,0)", "decimal(39,2)", "decimal(4,5)", "decimal(", "money"] {
            assert!(text.parse::<Type>().is_err(), "{text}");
        }
    }
}
