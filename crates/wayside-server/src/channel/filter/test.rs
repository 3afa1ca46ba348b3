//! Tests of one attribute, and what can be told from several of them together.

use std::cmp::Ordering;
use std::fmt;

use wayside_epl::ast::Comparison::{self, *};

/// A constant, as its attribute is compared with it: a `Whole` for an integer or a time, and else a finite `Real`.
#[derive(Clone, Copy, Debug, PartialEq, PartialOrd)]
pub enum Number {
    Whole(i64),
    Real(f64),
}

/// All but `Null` fail for null.
#[derive(Clone, Debug, PartialEq)]
pub enum Test {
    Null,
    NotNull,
    Bool(bool),
    /// Never with `is` or `is not`.
    Number(Comparison, Number),
    Equals(String),
    Differs(String),
    Starts(String),
    Ends(String),
    Contains(String),
}

/// The comparison that fails where this one holds, but for NaN.
pub fn opposite(comparison: Comparison) -> Comparison {
    match comparison {
        Equal => NotEqual,
        NotEqual => Equal,
        Less => GreaterOrEqual,
        LessOrEqual => Greater,
        Greater => LessOrEqual,
        GreaterOrEqual => Less,
        Is => IsNot,
        IsNot => Is,
    }
}

impl Number {
    /// Its place among all numbers of its kind, where neighbours differ by 1.
    fn place(self) -> i128 {
        match self {
            Number::Whole(whole) => whole.into(),
            Number::Real(real) if real < 0.0 => -i128::from(real.abs().to_bits()),
            Number::Real(real) => real.abs().to_bits().into(),
        }
    }
}

impl Test {
    fn admits_text(&self, text: &str) -> bool {
        match self {
            Test::Equals(other) => text == other,
            Test::Differs(other) => text != other,
            Test::Starts(part) => text.starts_with(part),
            Test::Ends(part) => text.ends_with(part),
            Test::Contains(part) => text.contains(part),
            other => *other == Test::NotNull,
        }
    }

    fn excludes(&self, other: &Test) -> bool {
        match (self, other) {
            (Test::Null, other) => *other != Test::Null,
            (Test::Bool(a), Test::Bool(b)) => a != b,
            (Test::Equals(text), other) => !other.admits_text(text),
            (Test::Starts(a), Test::Starts(b)) => !a.starts_with(b) && !b.starts_with(a),
            (Test::Ends(a), Test::Ends(b)) => !a.ends_with(b) && !b.ends_with(a),
            _ => false,
        }
    }

    /// Without the attribute's name before it.
    pub fn write(&self, out: &mut impl fmt::Write) -> fmt::Result {
        let mut text = |word: &str, text: &str, around: [&str; 2]| {
            let is_like = word == "like";
            let text =
                if is_like { text.replace('!', "!!").replace('%', "!%").replace('_', "!_") } else { text.into() };
            let escape = if is_like && text.contains('!') { " escape '!'" } else { "" };
            write!(out, " {word} {}{escape}", crate::shape::literal(&format!("{}{text}{}", around[0], around[1])))
        };
        match self {
            Test::Equals(other) => text("=", other, ["", ""]),
            Test::Differs(other) => text("!=", other, ["", ""]),
            Test::Starts(part) => text("like", part, ["", "%"]),
            Test::Ends(part) => text("like", part, ["%", ""]),
            Test::Contains(part) => text("like", part, ["%", "%"]),
            Test::Null => out.write_str(" is null"),
            Test::NotNull => out.write_str(" is not null"),
            Test::Bool(value) => write!(out, " = {value}"),
            Test::Number(comparison, number) => {
                let signs =
                    [(Less, "<"), (LessOrEqual, "<="), (Greater, ">"), (GreaterOrEqual, ">="), (NotEqual, "!=")];
                let sign = signs.iter().find(|(known, _)| known == comparison).map_or("=", |(_, sign)| sign);
                match number {
                    Number::Whole(whole) if i32::try_from(*whole).is_ok() => write!(out, " {sign} {whole}"),
                    Number::Whole(whole) => write!(out, " {sign} {whole}L"),
                    Number::Real(real) => write!(out, " {sign} {real:?}"),
                }
            }
        }
    }
}

/// Whether any value may pass all of these. NaN passes only `!=`, which much else passes too.
pub fn is_possible<'a>(tests: impl Iterator<Item = &'a Test> + Clone) -> bool {
    let (mut low, mut high, mut holes) = (i128::from(i64::MIN), i128::from(i64::MAX), Vec::new());
    for test in tests.clone() {
        match test {
            Test::Number(NotEqual, number) => holes.push(number.place()),
            Test::Number(comparison, number) => {
                let bound = number.place() + i128::from(*comparison == Greater) - i128::from(*comparison == Less);
                low = if matches!(comparison, Less | LessOrEqual) { low } else { low.max(bound) };
                high = if matches!(comparison, Greater | GreaterOrEqual) { high } else { high.min(bound) };
            }
            _ if tests.clone().any(|other| test.excludes(other)) => return false,
            _ => {}
        }
    }
    low.cmp(&high) != Ordering::Greater && (low..=high).any(|place| !holes.contains(&place))
}

/// Whether every value that passes all of `tests`, as some does, is known to pass `wanted`.
pub fn implies(tests: &[Test], wanted: &Test) -> bool {
    let rules_out = |test: Test| !is_possible(tests.iter().chain([&test]));
    let has_part = |is_enough: &dyn Fn(&Test, &str) -> bool| {
        tests.iter().any(|test| match test {
            Test::Equals(text) => wanted.admits_text(text),
            Test::Starts(part) | Test::Ends(part) | Test::Contains(part) => is_enough(test, part),
            _ => false,
        })
    };
    match wanted {
        _ if tests.contains(wanted) => true,
        _ if tests.is_empty() || tests.contains(&Test::Null) => false,
        Test::NotNull => true,
        Test::Number(NotEqual, number) => rules_out(Test::Number(Equal, *number)),
        // NaN passes neither a comparison nor its opposite, but only another of its like can rule that out.
        Test::Number(comparison, number) => rules_out(Test::Number(opposite(*comparison), *number)),
        Test::Differs(text) => rules_out(Test::Equals(text.clone())),
        Test::Starts(_) => has_part(&|test, part| matches!(test, Test::Starts(_)) && wanted.admits_text(part)),
        Test::Ends(_) => has_part(&|test, part| matches!(test, Test::Ends(_)) && wanted.admits_text(part)),
        Test::Contains(_) => has_part(&|_, part| wanted.admits_text(part)),
        _ => false,
    }
}
