//! By which keys an `on` statement can be split.

use wayside_epl::ast::{self, Action, MergeAction, Source};

use super::property::{Class, Streams, has};
use super::select::columns;
use super::{Judge, Judged, Split};

impl Judge<'_> {
    pub(super) fn trigger(&self, trigger: &ast::Stream, action: &Action) -> Judged<Split> {
        let filter = match &trigger.source {
            Source::Filter(filter) if trigger.windows.is_empty() => filter,
            _ => return Err("a pattern or a window triggers it".into()),
        };
        if !self.has_lookups() && self.links.changes.is_empty() {
            return Ok(Split::default());
        }
        let event = (&filter.name, trigger.alias.as_ref());
        let (table, alias, condition) = match action {
            _ if !filter.contained.is_empty() => return Err("contained events trigger it".into()),
            Action::Delete(target) | Action::Update(target, _) | Action::Merge { target, .. } => {
                (&target.name, target.alias.as_ref(), &target.condition)
            }
            Action::Select { select, .. }
                if let [ast::Stream { source: Source::Filter(from), alias, .. }] = &select.from[..] =>
            {
                (&from.name, alias.as_ref(), &select.condition)
            }
            _ => return Err("it sets variables, or looks up rows that other keys change".into()),
        };
        let streams = Streams::of(self.catalog, [event, (table, alias)]);
        let mut classes = streams.classes(0, &[], &streams.equalities(condition));
        classes.retain(|class| class[1].is_some() && self.keeps_key(action, &streams, class));
        let is_first =
            self.plan.footprint.accesses.first().is_some_and(|(name, parts)| *name == table.text && parts.is_empty());
        if classes.is_empty() || !is_first {
            return Err(format!("it may use or make rows of `{}` that have another key than its event", table.text));
        }
        Ok(Split { choices: self.choices(&streams, classes, 1)?, ..Split::default() })
    }

    /// Whether every row that the action leaves in the table has the key of the event.
    fn keeps_key(&self, action: &Action, streams: &Streams, class: &Class) -> bool {
        let (table, column) = (&streams.list[1].schema.name, class[1].as_deref().unwrap_or_default());
        let event = Streams { list: streams.list[..1].to_vec(), are_tags: false };
        let leaves = |assignments: &[ast::Assignment]| {
            assignments
                .iter()
                .all(|assignment| assignment.target.to_string().replace('`', "").rsplit('.').next() != Some(column))
        };
        let keeps = |action: &MergeAction| match action {
            MergeAction::Insert(select) => select.insert.as_ref().is_some_and(|insert| {
                let is_key = |(name, property): &(String, _)| name == column && has(class, property);
                let has_key = columns(&select.items, &insert.columns, &event).iter().any(is_key);
                if insert.target.text == *table { has_key } else { self.links.inserts.contains(&insert.target.text) }
            }),
            MergeAction::Update(assignments, _) => leaves(assignments),
            MergeAction::Delete(_) => true,
        };
        match action {
            Action::Update(_, assignments) => leaves(assignments),
            Action::Merge { clauses, insert, .. } => {
                clauses.iter().flat_map(|clause| &clause.actions).chain(insert).all(keeps)
            }
            Action::Select { select, .. } => {
                select.insert.iter().all(|insert| self.links.inserts.contains(&insert.target.text))
            }
            _ => true,
        }
    }
}
