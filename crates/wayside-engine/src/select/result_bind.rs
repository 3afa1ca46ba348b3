//! Binding the clauses from `group by` on.

use wayside_epl::ast::{self, ExprKind, Grouping};
use wayside_epl::{Diagnostic, Span};

use super::{Destination, ResultPlan};
use crate::aggregate::{Aggregates, AggregationPlan, Level};
use crate::expr::{Binder, Checked, Expr, KeyFn, Place, Reads, Shape, SortFn};
use crate::window::Removal;

const MOST_LEVELS: usize = 256;

/// How the tuples of a select behave.
pub struct Feed {
    pub removal: Removal,
    /// The stream that `*` stands for; `None` in a join.
    pub wildcard: Option<usize>,
    pub wants_old: bool,
    /// Whether they keep coming, so that aggregates live on.
    pub is_running: bool,
    /// Whether its present result is asked for over and over.
    pub is_polled: bool,
    /// Aggregate calls that read a table's accumulators in place of their own.
    pub substitutes: Vec<(Span, Expr)>,
}

impl Feed {
    /// Tuples that are all given at once, and never leave.
    pub fn once(wildcard: Option<usize>) -> Feed {
        Feed {
            removal: Removal::Never,
            wildcard,
            wants_old: false,
            is_running: false,
            is_polled: false,
            substitutes: Vec::new(),
        }
    }
}

pub struct BoundResult {
    pub plan: ResultPlan,
    pub destination: Option<Destination>,
    /// Whether the keys or the aggregates' arguments read an enclosing scope.
    pub is_correlated: bool,
}

fn parts(key: &ast::Expr) -> Vec<&ast::Expr> {
    if let ExprKind::List(parts) = &key.kind { parts.iter().collect() } else { vec![key] }
}

/// The sets of keys that one item of `group by` stands for, the most detailed first.
fn sets(grouping: &Grouping) -> Vec<Vec<&ast::Expr>> {
    match grouping {
        Grouping::Key(key) => vec![parts(key)],
        Grouping::Rollup(keys) => {
            (0..=keys.len()).rev().map(|count| keys[..count].iter().flat_map(parts).collect()).collect()
        }
        Grouping::Cube(keys) => {
            let count = keys.len().min(MOST_LEVELS.ilog2() as usize + 1);
            let subset = |bits: usize| {
                (0..count).filter(|at| bits >> (count - 1 - at) & 1 == 1).flat_map(|at| parts(&keys[at])).collect()
            };
            (0..1 << count).rev().map(subset).collect()
        }
        Grouping::Sets(all) => all.iter().flat_map(sets).collect(),
    }
}

/// The distinct keys of `group by`, each with its text.
type Keys = Vec<(String, Expr)>;

impl Binder<'_> {
    /// The keys, and for each level a bit for each key that it has.
    fn levels(&mut self, select: &ast::Select) -> Checked<(Keys, Vec<u64>)> {
        let (mut keys, mut levels) = (Keys::new(), vec![0]);
        let too_many = || {
            Diagnostic::new(
                "limit",
                select.span,
                format!("`group by` can have 64 keys and {MOST_LEVELS} levels at most"),
            )
        };
        for grouping in &select.group_by {
            let mut own = Vec::new();
            for set in sets(grouping) {
                let mut bits = 0u64;
                for key in set {
                    let text = format!("{key:#}");
                    let at = keys.iter().position(|(known, _)| *known == text).unwrap_or(keys.len());
                    if at == keys.len() {
                        keys.push((text, self.bind(key)?));
                    }
                    bits |= 1u64.checked_shl(at as u32).ok_or_else(too_many)?;
                }
                own.push(bits);
            }
            levels = levels.iter().flat_map(|before| own.iter().map(move |bits| before | bits)).collect();
            if levels.len() > MOST_LEVELS {
                return Err(too_many());
            }
        }
        Ok((keys, levels))
    }

    /// Binds the select list, `insert into`, `group by`, `having`, `order by` and `limit` in the present frame.
    pub fn result(&mut self, select: &ast::Select, feed: Feed) -> Checked<BoundResult> {
        let aliases: Vec<_> = select
            .items
            .iter()
            .filter_map(|item| Some((item.alias.as_ref()?.text.clone(), item.value.clone())))
            .collect();
        let needs_aliases = !select.group_by.is_empty() || select.having.is_some() || !select.order_by.is_empty();
        let aliases = if needs_aliases { aliases } else { Vec::new() };
        (self.frame().aliases, self.frame().properties) = (aliases.clone(), Vec::new());
        let (keys, levels) = self.levels(select)?;
        let grouped_by = std::mem::take(&mut self.frame().properties);
        let is_rollup = select.group_by.iter().any(|grouping| !matches!(grouping, Grouping::Key(_)));
        let place = |key: &Expr| if let Shape::Place(place) = &key.shape { Some(place.clone()) } else { None };
        let frame = self.frame();
        frame.rollup = keys.iter().filter(|_| is_rollup).map(|(text, key)| (text.clone(), place(key))).collect();
        frame.aggregates = Some(Aggregates::new(feed.removal));
        frame.aggregates.iter_mut().for_each(|aggregates| {
            (aggregates.substitutes, aggregates.is_running) = (feed.substitutes.clone(), feed.is_running)
        });
        frame.aliases.clear();
        frame.shows_partition_keys = !is_rollup && select.from.iter().all(|stream| stream.join.is_none());

        let columns = self.columns_for(&select.items, feed.wildcard, select.insert.as_ref())?;
        // A property is fixed within a group if it is a key, or lies inside one.
        let is_key = |property: &Option<Place>| {
            grouped_by.iter().any(|key| match (key, property) {
                (Some(key), Some(property)) => key.covers(property),
                (key, _) => key.is_none(),
            })
        };
        let shows_only_keys = std::mem::take(&mut self.frame().properties).iter().all(is_key)
            && self.frame().aggregates.iter().flat_map(|aggregates| &aggregates.local_keys).all(is_key);
        self.frame().aliases = aliases;
        let having = self.optional(select.having.as_ref())?;
        let asks_only_keys = std::mem::take(&mut self.frame().properties).iter().all(is_key);
        let aggregates_before = self.frame().aggregates.as_ref().map_or(0, |aggregates| aggregates.plans.len());
        let order = self.order_by(select)?;
        let frame = self.frame();
        let sorts_only_keys = frame.properties.iter().all(is_key);
        (frame.rollup, frame.aliases) = (Vec::new(), Vec::new());
        let aggregates = frame.aggregates.take().unwrap_or_else(|| Aggregates::new(feed.removal));

        if let Some(having) = select.having.as_ref().filter(|_| !keys.is_empty() && shows_only_keys && !asks_only_keys)
        {
            return Err(Diagnostic::new(
                "misplaced",
                having.span,
                "this statement gives a row for each group, but `having` reads a property that differs within a group",
            )
            .help("put that condition in `where`, or wrap the property in an aggregate"));
        }
        if let Some(key) = select.order_by.first().filter(|_| aggregates.plans.len() > aggregates_before) {
            return Err(Diagnostic::new(
                "misplaced",
                key.value.span,
                "`order by` has an aggregate that is not in the select list",
            )
            .help("select it too"));
        }
        let is_aggregated = aggregates.calls > 0 || !select.group_by.is_empty();
        let per_group = is_aggregated && shows_only_keys && asks_only_keys && (sorts_only_keys || keys.is_empty());
        if is_rollup && !per_group {
            return Err(Diagnostic::new(
                "misplaced",
                select.span,
                "with a rollup, cube or grouping sets, only keys and aggregates can be selected",
            ));
        }
        let tracks_arrivals = feed.is_polled && per_group && feed.removal == Removal::Fifo && !self.world.plain;

        let level = |bits: &u64| Level {
            key: KeyFn::new(keys.iter().enumerate().filter(|(at, _)| bits >> at & 1 == 1).map(|(_, (_, key))| key)),
            rolled_up: !bits,
            aggregates: aggregates.plans.clone(),
            tracks_arrivals: tracks_arrivals && *bits != 0,
            keeps_empty: self.hints.keeps_groups,
        };
        let aggregation = AggregationPlan {
            levels: levels.iter().filter(|_| is_aggregated).map(level).collect(),
            locals: aggregates.locals.into_iter().flatten().map(|(_, level)| level).collect(),
        };
        let (projection, schema, destination) = match &select.insert {
            Some(insert) => {
                self.insert_into(insert, columns).map(|(projection, schema, to)| (projection, schema, Some(to)))?
            }
            None => columns.plain().map(|(projection, schema)| (projection, schema, None))?,
        };
        let reads = self.reads_so_far();
        let is_steady = !(reads.has(Reads::VOLATILE | Reads::PARTITION) || self.looks_into_window)
            && self.subqueries.is_empty()
            && aggregation.locals.is_empty();
        let is_listed = feed.is_polled && feed.is_running && select.insert.is_none() && order.0.is_empty();
        let plan = ResultPlan {
            reuses_rows: is_steady && is_listed && !self.world.plain,
            width: self.frame().streams.len().max(1),
            aggregation,
            per_group,
            is_running: feed.is_running,
            wants_old: feed.wants_old,
            lists_groups: tracks_arrivals || feed.removal == Removal::Never,
            has_steady_keys: keys.iter().all(|(_, key)| !key.reads.has(Reads::VOLATILE | Reads::STATE)),
            having: having.bool(),
            having_checked: Box::new(having),
            projection,
            schema,
            distinct: select.distinct,
            order,
            limit: self.amount(select.limit.as_ref())?,
            offset: self.amount(select.offset.as_ref())?,
        };
        let is_correlated = aggregates.is_correlated || keys.iter().any(|(_, key)| key.reads.is_correlated());
        Ok(BoundResult { plan, destination, is_correlated })
    }

    /// In `order by`, an alias comes before a property of the same name.
    fn order_by(&mut self, select: &ast::Select) -> Checked<SortFn> {
        let mut keys = Vec::new();
        for key in &select.order_by {
            let aliases = std::mem::take(&mut self.frame().aliases);
            let named =
                aliases.iter().find(|(alias, _)| matches!(&key.value.kind, ExprKind::Name(name) if name == alias));
            let aliased = named.map(|(_, value)| self.bind(value));
            self.frame().aliases = aliases;
            keys.push((aliased.unwrap_or_else(|| self.bind(&key.value))?.value(), key.descending));
        }
        Ok(SortFn(keys))
    }

    /// A number that does not depend on events.
    pub fn amount(&mut self, syntax: Option<&ast::Expr>) -> Checked<Option<crate::expr::LongFn>> {
        let bind = |syntax| self.apart(Default::default(), |binder| binder.integer(syntax)).map(|amount| amount.long());
        syntax.map(bind).transpose()
    }
}
