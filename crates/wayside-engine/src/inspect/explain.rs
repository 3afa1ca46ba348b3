//! A statement's plan in words.

use std::collections::BTreeSet;

use wayside_epl::Span;
use wayside_event::{Schema, Type};

use crate::data::Path;
use crate::expr::Expr;
use crate::select::{AccessPath, Port, PortId};
use crate::statement::Plan;

/// How a statement works, and where it stands among the others.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Explanation {
    /// The steps that an event goes through, for people to read. Their wording may change.
    pub steps: Vec<String>,
    /// The streams, named windows and tables whose rows it takes or looks up, by name.
    pub reads: BTreeSet<String>,
    /// The streams, named windows and tables that it inserts into or changes, by name.
    pub writes: BTreeSet<String>,
}

/// Collects an [`Explanation`] from the parts of a plan.
pub struct Explainer<'a> {
    text: &'a str,
    ports: &'a [Port],
    pub explanation: Explanation,
}

/// The dotted name of a property.
pub fn path_name(schema: &Schema, path: &Path) -> String {
    let (mut schema, mut names) = (schema, Vec::new());
    for field in path.through.iter().map(|slot| usize::from(*slot)).chain([path.slot]) {
        let Some(field) = schema.fields.get(field) else { break };
        names.push(field.name.as_str());
        if let Type::Row(nested) = &field.ty {
            schema = nested;
        }
    }
    names.join(".")
}

/// A piece of a module on one line.
pub fn quote(span: Span, text: &str) -> String {
    match span.of(text).split_whitespace().collect::<Vec<_>>().join(" ") {
        words if words.is_empty() => "a condition of a declared expression".into(),
        words => format!("`{words}`"),
    }
}

impl<'a> Explainer<'a> {
    pub fn explain(plan: &'a Plan, text: &'a str) -> Explanation {
        let mut out = Explainer { text, ports: &plan.ports, explanation: Explanation::default() };
        if let Some(context) = &plan.context {
            let by_key = plan.ports.iter().any(|port| port.correlation.is_some());
            let finds = if !context.broadcasts || by_key {
                "an event finds its partitions by key"
            } else {
                "an event goes to all of them"
            };
            out.step(format!("runs once in each partition of context {}; {finds}", context.name));
        }
        for subquery in &plan.subqueries {
            subquery.explain(&mut out);
        }
        plan.body.explain(&mut out);
        for (store, how) in &plan.lookups {
            out.explanation.reads.insert(store.clone());
            out.step(format!("an expression finds rows of {store} by {how}"));
        }
        out.explanation
    }

    pub fn step(&mut self, step: impl Into<String>) {
        self.explanation.steps.push(step.into());
    }

    pub fn quote(&self, span: Span) -> String {
        quote(span, self.text)
    }

    /// The parts of a condition, joined by "and".
    pub fn condition(&self, condition: &Expr) -> String {
        condition.conjuncts().iter().map(|part| self.quote(part.span)).collect::<Vec<_>>().join(" and ")
    }

    /// Which events a port takes, and how the filter index finds it.
    pub fn port(&mut self, port: PortId) -> String {
        let Port { schema, paths, condition, .. } = &self.ports[port as usize];
        self.explanation.reads.insert(schema.name.clone());
        if condition.conjuncts().is_empty() {
            return format!("every {}", schema.name);
        }
        let describe = |path: &AccessPath| {
            let hashed: Vec<String> = path.hashed.iter().map(|(path, _)| path_name(schema, path)).collect();
            let hash = (!hashed.is_empty()).then(|| format!("hash on {}", hashed.join(", ")));
            let mut ranged: Vec<String> =
                path.ranges.iter().map(|range| path_name(schema, &range.number.path)).collect();
            ranged.dedup();
            let range = (!ranged.is_empty()).then(|| format!("range on {}", ranged.join(", ")));
            let range = path.near.as_ref().map(|near| near.0.explain(schema)).or(range);
            let prefixed: Vec<String> = path.prefixes.iter().map(|(path, _)| path_name(schema, path)).collect();
            hash.into_iter()
                .chain((!prefixed.is_empty()).then(|| format!("prefix of {}", prefixed.join(", "))))
                .chain(range)
                .reduce(|hash, range| format!("{hash}, then {range}"))
                .unwrap_or("none, each event is checked".into())
        };
        let index: Vec<String> = paths.iter().map(describe).collect();
        format!("{} where {} (filter index: {})", schema.name, self.condition(condition), index.join("; or "))
    }
}
