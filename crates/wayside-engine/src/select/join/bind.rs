//! Planning a join: which stream is found from which, by what index, and where each condition is checked.

use std::rc::Rc;

use wayside_epl::Diagnostic;
use wayside_epl::ast::{self, JoinKind};
use wayside_event::Type;

use super::{JoinPlan, Link, Probe, Strategy};
use crate::expr::{Binder, BoolFn, Checked, Expr, Place, Root, Shape};
use crate::select::{Origin, SourcePlan};
use crate::window::{Outline, Removal};

impl Binder<'_> {
    pub(in crate::select) fn join(
        &mut self,
        select: &ast::Select,
        sources: &[SourcePlan],
        condition: &Expr,
    ) -> Checked<JoinPlan> {
        let streams = &select.from;
        let is_outer =
            streams.iter().any(|stream| stream.join.as_ref().is_some_and(|join| join.kind != JoinKind::Inner));
        let is_self_join = is_self_join(streams, sources);
        check_streams(streams, sources, is_self_join)?;
        let stores: Vec<_> = (sources.iter())
            .map(|source| match &source.origin {
                Origin::Store(store, filter)
                    if store.table.is_some() || (self.is_on_demand && source.contained.is_none()) =>
                {
                    Some((store.clone(), filter.clone()))
                }
                _ => None,
            })
            .collect();
        let ons = streams.iter().map(|stream| self.optional(stream.join.as_ref().and_then(|join| join.on.as_ref())));
        let ons = ons.collect::<Checked<Vec<Expr>>>()?;
        let probe = |condition: &Expr, stream: usize, known: u64| {
            let store = stores[stream].as_ref().map(|(store, _)| &**store);
            Probe {
                stream,
                lookup: self.lookup(condition, stream, |reads| reads.streams & !known == 0, store),
                check: BoolFn::TRUE,
            }
        };
        let (mut admits, mut unchecked) = (Vec::new(), condition.bool());
        let strategy = if is_outer {
            let link = |stream: usize| {
                let on = &ons[stream];
                let needs = |earlier: &usize| {
                    let parts = on.conjuncts();
                    parts.iter().filter_map(crate::space::Near::of).any(|near| near.needs(*earlier))
                        || parts.iter().flat_map(Expr::comparisons).any(|(side, comparison, _)| {
                            side.path_in(*earlier).is_some()
                                && !matches!(comparison, ast::Comparison::Is | ast::Comparison::IsNot)
                        })
                };
                let backward = (0..stream).filter(needs).map(|earlier| probe(on, earlier, 1 << stream));
                Link {
                    kind: streams[stream].join.as_ref().map_or(JoinKind::Inner, |join| join.kind),
                    on: on.bool(),
                    forward: Probe { check: on.bool(), ..probe(on, stream, (1 << stream) - 1) },
                    backward: backward.max_by_key(|probe| probe.lookup.strength()),
                }
            };
            Strategy::Outer((1..streams.len()).map(link).collect())
        } else {
            // Any part of `where` that needs no state is checked as soon as its streams are known, to cut the search.
            let is_early = |part: &Expr| !part.reads.has(crate::expr::Reads::STATE);
            let parts: Vec<Expr> = ons
                .iter()
                .flat_map(Expr::conjuncts)
                .chain(condition.conjuncts().into_iter().filter(is_early))
                .collect();
            if !self.world.plain {
                unchecked = Expr::all(condition.conjuncts().into_iter().filter(|part| !is_early(part))).bool();
            }
            let own = |part: &Expr, stream: usize| {
                own_test(part, stream).filter(|_| stores[stream].is_none() && !self.world.plain)
            };
            let all_own = |stream| Expr::all(parts.iter().filter_map(|part| own(part, stream))).bool();
            admits.extend((0..streams.len()).map(all_own));
            let is_shared = |part: &&Expr| (0..streams.len()).all(|stream| own(part, stream).is_none());
            let (all, shared) = (Expr::all(parts.clone()), Expr::all(parts.iter().filter(is_shared).cloned()));
            let best = |stream: usize, known: u64| match probe(&shared, stream, known) {
                found if found.lookup.is_scan() => probe(&all, stream, known),
                found => found,
            };
            let parts = shared.conjuncts();
            let order_from = |start: usize| {
                let (mut known, mut order) = (1u64 << start, Vec::<Probe>::new());
                let candidates = |known: u64| (0..streams.len()).rev().filter(move |stream| known >> stream & 1 == 0);
                while let Some(next) =
                    candidates(known).map(|stream| best(stream, known)).max_by_key(|probe| probe.lookup.strength())
                {
                    let before = if order.is_empty() { None } else { Some(known) };
                    known |= 1 << next.stream;
                    let is_due = |part: &&Expr| {
                        part.reads.streams & !known == 0
                            && before.is_none_or(|before| part.reads.streams & !before != 0)
                    };
                    order.push(Probe { check: Expr::all(parts.iter().filter(is_due).cloned()).bool(), ..next });
                }
                order
            };
            Strategy::Inner((0..streams.len()).map(order_from).collect())
        };
        let unidirectional: u64 =
            streams.iter().enumerate().map(|(at, stream)| u64::from(stream.unidirectional) << at).sum();
        let unbounded =
            sources.iter().enumerate().map(|(at, source)| u64::from(source.removal() == Removal::Never) << at);
        let unkept = if is_self_join { 0 } else { unbounded.sum::<u64>() | unidirectional };
        let mirror = |(stream, source): (usize, &SourcePlan)| {
            let Strategy::Inner(orders) = &strategy else { return None };
            let is_scanned = orders.iter().flatten().any(|probe| probe.stream == stream && probe.lookup.is_scan());
            let is_plain = matches!(source.origin, Origin::Events(_)) && source.contained.is_none();
            source.window.clone().filter(|window| window.outline() == Outline::Unique && is_plain && !is_scanned)
        };
        let mirrored = sources.iter().enumerate().map(mirror).collect();
        Ok(JoinPlan {
            strategy,
            stores,
            admits,
            mirrored,
            unchecked,
            gives_old: true,
            unidirectional,
            unkept,
            is_self_join,
        })
    }
}

/// If the condition compares a property of this stream with a constant: the same, on a row by itself.
fn own_test(condition: &Expr, stream: usize) -> Option<Expr> {
    condition.comparisons().into_iter().find_map(|(side, comparison, other)| {
        let path = side.path_in(stream).filter(|_| other.as_constant().is_some())?.clone();
        let side = Expr::new(side.ty.clone(), Shape::Place(Place { root: Root::Stream(0), path }));
        Some(Expr::new(Type::Bool, Shape::Compare(comparison, Rc::new([side, other.clone()]))))
    })
}

fn is_self_join(streams: &[ast::Stream], sources: &[SourcePlan]) -> bool {
    let type_of = |stream: &ast::Stream| match &stream.source {
        ast::Source::Filter(filter) if filter.conditions.is_empty() || !filter.contained.is_empty() => {
            Some(filter.name.text.clone())
        }
        _ => None,
    };
    sources.iter().all(|source| source.window.is_none() && source.store().is_none())
        && streams.iter().all(|stream| type_of(stream).is_some() && type_of(stream) == type_of(&streams[0]))
}

fn check_streams(streams: &[ast::Stream], sources: &[SourcePlan], is_self_join: bool) -> Checked<()> {
    let is_table = |source: &SourcePlan| source.store().is_some_and(|store| store.table.is_some());
    let marked: Vec<_> = streams.iter().filter(|stream| stream.unidirectional).collect();
    let all_full =
        streams.iter().filter_map(|stream| stream.join.as_ref()).filter(|join| join.kind == JoinKind::Full).count() + 1
            == streams.len();
    if marked.len() > 1 && !(all_full && marked.len() == streams.len()) {
        return Err(Diagnostic::new("misplaced", marked[1].span, "only one stream of a join can be unidirectional")
            .help("or all of them, in a full outer join"));
    }
    for (at, (stream, source)) in streams.iter().zip(sources).enumerate() {
        let error = |message, help| Err(Diagnostic::new("misplaced", stream.span, message).help(help));
        if stream.unidirectional && (source.window.is_some() || is_table(source)) {
            return error(
                "a unidirectional stream only triggers the join, so it cannot hold rows",
                "drop its window, or `unidirectional`",
            );
        }
        let meets_only_tables = sources.iter().enumerate().all(|(other, source)| other == at || is_table(source));
        if !stream.unidirectional
            && source.window.is_none()
            && source.store().is_none()
            && !meets_only_tables
            && !is_self_join
        {
            return error(
                "this stream needs a data window, to say how long its events can be joined",
                "add one such as #time(1 min), #unique(key) or #keepall, or mark the stream `unidirectional`",
            );
        }
    }
    Ok(())
}
