//! Filters as sets of events, so that routing can ask whether one covers another and whether two overlap.
//!
//! All of it errs on one side only: towards letting an event travel. What is not understood of a condition lets everything
//! pass, covering is claimed only where it is proved, and two filters overlap unless it is proved that they do not. The
//! consumer's own server applies the condition as it was written.

mod read;
mod test;
#[cfg(test)]
pub mod twin;

use std::collections::BTreeMap;
use std::fmt;

use wayside_event::Schema;

pub use self::read::Reader;
use self::test::{Test, implies, is_possible};

/// Beyond so many alternatives, a filter lets more pass instead of growing. Adding one looks at all the others.
const MOST_ALTERNATIVES: usize = 2000;

/// The tests of each attribute, which can all hold at once.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Conjunction(BTreeMap<String, Vec<Test>>);

/// Alternatives, of which none covers another. The default lets nothing pass.
#[derive(Clone, Debug, Default)]
pub struct Filter(Vec<Conjunction>);

impl Conjunction {
    fn tests(&self, name: &str) -> &[Test] {
        self.0.get(name).map_or(&[], |tests| tests)
    }

    fn covers(&self, other: &Conjunction) -> bool {
        self.0.iter().all(|(name, tests)| tests.iter().all(|test| implies(other.tests(name), test)))
    }

    fn overlaps(&self, other: &Conjunction) -> bool {
        self.0.iter().all(|(name, tests)| is_possible(tests.iter().chain(other.tests(name))))
    }

    fn with(mut self, name: &str, new: &[Test]) -> Conjunction {
        for test in new {
            let tests = self.0.entry(name.into()).or_default();
            if !implies(tests, test) {
                tests.retain(|old| !implies(std::slice::from_ref(test), old));
                tests.push(test.clone());
            }
        }
        self
    }
}

impl fmt::Display for Conjunction {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let tests = self.0.iter().flat_map(|(name, tests)| tests.iter().map(move |test| (name, test)));
        for (at, (name, test)) in tests.enumerate() {
            write!(f, "{}{name}", if at == 0 { "" } else { " and " })?;
            test.write(f)?;
        }
        f.write_str(if self.0.is_empty() { "true" } else { "" })
    }
}

impl FromIterator<Filter> for Filter {
    /// What passes any of them.
    fn from_iter<I: IntoIterator<Item = Filter>>(filters: I) -> Filter {
        let mut all = Filter::default();
        filters.into_iter().flat_map(|filter| filter.0).for_each(|alternative| all.add(alternative));
        all
    }
}

impl Filter {
    pub fn everything() -> Filter {
        Filter(vec![Conjunction::default()])
    }

    fn of(name: String, tests: Vec<Test>) -> Filter {
        Filter(is_possible(tests.iter()).then(|| Conjunction::default().with(&name, &tests)).into_iter().collect())
    }

    /// What passes any of these conditions; nothing if there are none.
    pub fn parse(conditions: &[String], schema: &Schema) -> Filter {
        let reader = Reader { schema, alias: None, hidden: &[] };
        let read = |text: &String| wayside_epl::parse_expression(text).map(|condition| reader.read(&condition, true));
        conditions.iter().map(|text| read(text).unwrap_or_else(|_| Filter::everything())).collect()
    }

    /// As a consumer or a publisher gives them, for whom none means all.
    pub fn given(conditions: &[String], schema: &Schema) -> Filter {
        if conditions.is_empty() { Filter::everything() } else { Filter::parse(conditions, schema) }
    }

    fn add(&mut self, new: Conjunction) {
        if !self.0.iter().any(|old| old.covers(&new)) {
            self.0.retain(|old| !new.covers(old));
            self.0.push(new);
        }
        if self.0.len() > MOST_ALTERNATIVES {
            *self = Filter::everything();
        }
    }

    pub fn and(&self, other: &Filter) -> Filter {
        if self.0.len() * other.0.len() > MOST_ALTERNATIVES {
            return self.clone();
        }
        let pairs = self.0.iter().flat_map(|a| other.0.iter().filter(|b| a.overlaps(b)).map(move |b| (a, b)));
        pairs
            .map(|(a, b)| Filter(vec![b.0.iter().fold(a.clone(), |both, (name, tests)| both.with(name, tests))]))
            .collect()
    }

    /// Those of its alternatives that an event of `offered` may pass.
    pub fn towards(mut self, offered: &Filter) -> Filter {
        self.0.retain(|wanted| offered.0.iter().any(|offered| wanted.overlaps(offered)));
        self
    }

    /// A condition in EPL for each alternative, in an order that does not depend on how the filter came about.
    pub fn conditions(&self) -> Vec<String> {
        let mut all: Vec<_> = self.0.iter().map(Conjunction::to_string).collect();
        all.sort();
        all
    }
}
