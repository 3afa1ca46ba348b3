//! By which keys a select can be split.

use wayside_epl::ast::{self, ExprKind, Grouping, JoinKind, Source};

use super::property::{Property, Streams, has};
use super::{Judge, Judged, Keys, Split, combine, pattern};
use crate::select::SelectPlan;

/// What the clauses of a select ask of its key.
#[derive(Default)]
struct Demands {
    streams: Streams,
    /// Each carries the key from one property to another.
    links: Vec<[Property; 2]>,
    /// The key must be one of each list. The text names the clause.
    among: Vec<(Vec<Property>, String)>,
    is_stateful: bool,
    is_timed: bool,
    /// Whether a timer makes rows enter, or may give those of a key other than in their order of arrival.
    has_own_timers: bool,
    /// Whether its rows are not the events themselves.
    derives: bool,
    needs_priming: bool,
}

fn refuse(is_refused: bool, reason: &str) -> Judged<()> {
    if is_refused { Err(reason.into()) } else { Ok(()) }
}

impl Demands {
    fn demand<'a>(
        &mut self,
        streams: &Streams,
        at: usize,
        keys: impl IntoIterator<Item = &'a ast::Expr>,
        clause: &str,
    ) {
        let keys = keys.into_iter().filter_map(|key| streams.property(key)).map(|(_, key)| (at, key));
        self.among.push((keys.collect(), clause.into()));
    }

    fn windows(&mut self, at: usize, stream: &ast::Stream) -> Judged<()> {
        let own = Streams { list: vec![self.streams.list[at].clone()], are_tags: false };
        let names: Vec<String> = stream.windows.iter().map(|window| window.name.text.to_lowercase()).collect();
        let args = |position: usize| stream.windows[position].args.iter().map(|arg| &arg.value);
        self.is_stateful |= !names.is_empty();
        if names.first().is_some_and(|name| name == "groupwin") {
            refuse(names.iter().any(|name| name == "merge"), "`#merge` brings the rows of all keys together")?;
            self.demand(&own, at, args(0).take(1), "the first key of `#groupwin`");
            let is_timed = |name: &String| name.contains("time") || name == "hop" || name == "session";
            (self.is_timed, self.has_own_timers) = (self.is_timed || names.iter().any(is_timed), true);
            self.derives |= names[1..].iter().any(|name| crate::window::is_derived(name));
            return Ok(());
        }
        let timed = names.iter().filter(|name| name.starts_with("time")).count();
        refuse(timed > 1 || stream.union, "its stream has several time windows, or a union of windows")?;
        self.is_timed |= timed > 0;
        for (position, name) in names.iter().enumerate() {
            let has_flags = args(position)
                .skip(1)
                .any(|arg| !matches!(arg.kind, ExprKind::Literal(ast::Literal::Int(_) | ast::Literal::Long(_))));
            match name.as_str() {
                "time" | "keepall" => {}
                "unique" | "firstunique" => self.demand(&own, at, args(position), &format!("`#{name}`")),
                "time_batch" if names.len() == 1 && !has_flags => {
                    (self.has_own_timers, self.needs_priming) = (true, args(position).count() == 1);
                }
                _ => {
                    return Err(format!(
                        "what `#{name}` holds depends on the events of all keys; `#groupwin` gives each key its own"
                    ));
                }
            }
        }
        Ok(())
    }
}

impl Judge<'_> {
    fn of_pattern(&self, select: &ast::Select, clause: &ast::PatternClause) -> Judged<Demands> {
        let is_alone = select.from.len() == 1 && select.from[0].windows.is_empty() && select.match_recognize.is_none();
        refuse(!is_alone, "the matches of its pattern go on into a window or a join")?;
        let pattern::Atoms { streams, links, is_timed } = pattern::atoms(&clause.root, self.catalog)?;
        let judges_together = clause.discard_partials || clause.suppress_overlapping;
        refuse(is_timed && judges_together, "its annotation judges what the timers of all keys match at one instant")?;
        Ok(Demands { streams, links, is_stateful: true, is_timed, has_own_timers: is_timed, ..Demands::default() })
    }

    fn of_streams(&self, select: &ast::Select) -> Judged<Demands> {
        let mut filters = Vec::new();
        for stream in &select.from {
            match &stream.source {
                Source::Pattern(clause) => return self.of_pattern(select, clause),
                Source::Filter(filter) => filters.push((filter, stream.alias.as_ref())),
            }
        }
        let streams = Streams::of(self.catalog, filters.iter().map(|(filter, alias)| (&filter.name, *alias)));
        let derives = filters.iter().any(|(filter, _)| !filter.contained.is_empty());
        let mut demands = Demands { streams: streams.clone(), derives, ..Demands::default() };
        select.from.iter().enumerate().try_for_each(|(at, stream)| demands.windows(at, stream))?;
        refuse(derives && (demands.is_stateful || select.match_recognize.is_some()), "it keeps contained events")?;
        let ons =
            select.from.iter().enumerate().filter_map(|(at, stream)| Some((at, stream.join.as_ref()?.on.as_ref()?)));
        demands.links = match is_outer(select) {
            // A row without a partner counts too, so each stream must be found by the key alone.
            true => {
                let own =
                    |(at, on)| streams.equalities([on]).into_iter().filter(move |[from, to]| from.0 < at && to.0 == at);
                ons.flat_map(own).collect()
            }
            false => streams.equalities(ons.map(|(_, on)| on).chain(&select.condition)),
        };
        if let Some(clause) = &select.match_recognize {
            refuse(
                demands.is_stateful || clause.interval.is_some(),
                "its `match_recognize` has a window or an interval",
            )?;
            demands.demand(&streams, 0, clause.partition_by.first(), "the first key of `partition by`");
            (demands.is_stateful, demands.derives) = (true, true);
        }
        Ok(demands)
    }

    pub(super) fn select(&self, select: &ast::Select, plan: &SelectPlan) -> Judged<Split> {
        let (holds, result) = (plan.holds()?, &plan.result);
        let mut demands = self.of_streams(select)?;
        let streams = demands.streams.clone();
        let own: Vec<usize> =
            (0..streams.list.len()).filter(|at| !self.is_reference(&streams.list[*at].schema.name)).collect();
        refuse(self.plan.ports.is_empty(), "no event reaches it")?;
        let (is_join, is_aggregated) = (select.from.len() > 1, !result.aggregation.levels.is_empty());
        let is_grouped_window = |stream: &ast::Stream| {
            stream.windows.first().is_some_and(|it| it.name.text.eq_ignore_ascii_case("groupwin"))
        };
        refuse(
            self.plan.footprint.looks_into_window && !select.from.iter().all(is_grouped_window),
            "`prev` looks back on the events of all keys; `#groupwin` gives each key its own",
        )?;
        // The aggregates of a unidirectional join start afresh with each event.
        let is_one_off =
            own.len() == 1 && select.from.iter().any(|stream| stream.unidirectional) && select.into_table.is_none();
        let keeps_groups = (is_aggregated && !is_one_off) || select.output.is_some();
        if keeps_groups {
            refuse(is_outer(select), "it aggregates or holds back the rows of an outer join")?;
            refuse(
                demands.derives || (streams.are_tags && demands.is_timed),
                "it aggregates or holds back rows that a window or a pattern's timer makes",
            )?;
            let has_extras = |output: &ast::Output| output.after.is_some() || output.terminated.is_some();
            refuse(select.output.as_deref().is_some_and(has_extras), "its output clause has `after`")?;
            refuse(is_aggregated && select.group_by.is_empty(), "it aggregates the events of all keys")?;
        }
        if keeps_groups && is_aggregated {
            let aliased = |key: &ast::Expr| {
                let is_meant = |item: &&ast::SelectItem| {
                    matches!((&key.kind, &item.alias), (ExprKind::Name(name), Some(alias)) if *name == alias.text
                    && streams.list.iter().all(|stream| stream.schema.slot(name).is_none()))
                };
                streams.property(select.items.iter().find(is_meant).map_or(key, |item| &item.value))
            };
            let keys = select
                .group_by
                .iter()
                .filter_map(|grouping| if let Grouping::Key(key) = grouping { aliased(key) } else { None });
            demands.among.push((keys.filter(|(at, _)| *at == 0 || !streams.are_tags).collect(), "`group by`".into()));
        }
        let inserts_both = select.insert.as_ref().is_some_and(|insert| insert.streams == ast::Streams::Both);
        if demands.is_timed || holds.is_polled {
            refuse(result.arranges(), "its `order by`, `distinct` or `limit` is over what a timer gives for all keys")?;
            refuse(
                inserts_both || holds.passes_event_on,
                "it inserts both streams, or passes on a nested event, by a timer",
            )?;
            let gives_rows = result.wants_old || keeps_groups || demands.has_own_timers;
            refuse(is_join && gives_rows, "a timer makes its join give rows")?;
            let is_listed = holds.is_polled || select.into_table.is_some();
            refuse(is_listed && demands.has_own_timers, "it lists rows or groups that timers put in order")?;
        }
        let passes = self.passes(select, &demands);
        let is_stateful = demands.is_stateful || keeps_groups;
        let table =
            select.insert.as_ref().map(|insert| &insert.target.text).filter(|it| !self.links.inserts.contains(it));
        if !is_stateful && own.len() == 1 && !self.has_lookups() && table.is_none() {
            return Ok(Split { passes, ..Split::default() });
        }
        refuse(demands.derives && !demands.is_stateful, "it joins or looks up contained events")?;
        let is_akin = |a: &usize, b: &usize| a != b && streams.list[*a].schema.is_a(&streams.list[*b].schema.name);
        refuse(is_join && own.iter().any(|a| own.iter().any(|b| is_akin(a, b))), "it joins a type with itself")?;

        let likely: Vec<Property> = demands.among.iter().flat_map(|(keys, _)| keys).cloned().collect();
        let mut classes = streams.classes(own[0], &likely, &demands.links);
        refuse(classes.is_empty(), "its events have no text or integer that could be a key")?;
        classes.retain(|class| own.iter().all(|at| class[*at].is_some()));
        refuse(classes.is_empty(), "not all of its events must be equal in one property")?;
        for (keys, clause) in &demands.among {
            classes.retain(|class| keys.iter().any(|key| own.contains(&key.0) && has(class, key)));
            refuse(
                classes.is_empty(),
                &format!("{clause} has no text or integer property that the rest of it is keyed by"),
            )?;
        }
        let mut choices = self.choices(&streams, classes, 0)?;
        if let Some(table) = table {
            let way = |(column, ty, key): &(String, String, String)| {
                Keys::from([(table.clone(), column.clone()), (ty.clone(), key.clone())])
            };
            choices = combine(&choices, &passes.iter().map(way).collect::<Vec<_>>());
            refuse(
                choices.is_empty() || demands.is_timed || holds.is_polled,
                "it inserts into a table by a timer, or under another key",
            )?;
        }
        Ok(Split {
            choices,
            is_stateful,
            is_timed: demands.is_timed || holds.is_polled,
            needs_priming: demands.needs_priming || holds.is_polled,
            passes,
        })
    }

    fn passes(
        &self,
        select: &ast::Select,
        Demands { streams, derives, .. }: &Demands,
    ) -> Vec<(String, String, String)> {
        let Some(insert) = select.insert.as_ref().filter(|_| !derives && !is_outer(select)) else { return Vec::new() };
        let is_own = |at: usize| (at == 0 || !streams.are_tags) && !self.is_reference(&streams.list[at].schema.name);
        let passed = columns(&select.items, &insert.columns, streams).into_iter().filter(|(_, (at, _))| is_own(*at));
        passed.map(|(column, (at, key))| (column, streams.list[at].schema.name.clone(), key)).collect()
    }
}

fn is_outer(select: &ast::Select) -> bool {
    select.from.iter().filter_map(|stream| stream.join.as_ref()).any(|join| join.kind != JoinKind::Inner)
}

/// The columns of a select list that are just a property.
pub fn columns(items: &[ast::SelectItem], renamed: &[ast::Name], streams: &Streams) -> Vec<(String, Property)> {
    let is_wild = |item: &ast::SelectItem| matches!(item.value.kind, ExprKind::Wildcard(_)) && item.alias.is_none();
    let name = |(at, item): (usize, &ast::SelectItem)| {
        renamed.get(at).or(item.alias.as_ref()).map_or_else(|| item.value.to_string(), |name| name.text.clone())
    };
    if items.iter().any(is_wild) && !renamed.is_empty() {
        return Vec::new();
    }
    let names: Vec<String> = items.iter().enumerate().map(name).collect();
    let named = names.iter().zip(items).filter_map(|(name, item)| Some((name.clone(), streams.property(&item.value)?)));
    let has_all = items.iter().any(|item| is_wild(item) && item.value.kind == ExprKind::Wildcard(None));
    let only = streams.list.iter().filter(|_| has_all && streams.list.len() == 1 && !streams.are_tags);
    let wild = only.flat_map(|stream| &stream.schema.fields).filter(|field| !names.contains(&field.name));
    named.chain(wild.map(|field| (field.name.clone(), (0, field.name.clone())))).collect()
}
