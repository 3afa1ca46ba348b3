//! By which keys a pattern can be split.
//!
//! It must be `every a=Type -> ...`, so that each event starts a match of its own whatever the other keys do, and each
//! later atom must compare a property with that of an earlier event.

use wayside_epl::ast::{Filter, Name, Pattern, PatternKind};

use super::Judged;
use super::property::{Property, Streams};
use crate::catalog::Catalog;

pub struct Atoms {
    /// The first is the one under `every`.
    pub streams: Streams,
    pub links: Vec<[Property; 2]>,
    /// Whether a timer can complete a match.
    pub is_timed: bool,
}

fn children(pattern: &Pattern) -> Vec<&Pattern> {
    match &pattern.kind {
        PatternKind::Atom { .. } | PatternKind::Observer(_) => Vec::new(),
        PatternKind::Every(child)
        | PatternKind::EveryDistinct(_, child)
        | PatternKind::Not(child)
        | PatternKind::Guard(child, _)
        | PatternKind::While(child, _) => vec![child],
        PatternKind::And(all) | PatternKind::Or(all) | PatternKind::FollowedBy { steps: all, .. } => {
            all.iter().collect()
        }
        PatternKind::Repeat { body, until, .. } => [body].into_iter().chain(until).map(Box::as_ref).collect(),
    }
}

fn descendants(pattern: &Pattern) -> Vec<&Pattern> {
    [pattern].into_iter().chain(children(pattern).into_iter().flat_map(descendants)).collect()
}

fn is_timer(pattern: &Pattern) -> bool {
    matches!(pattern.kind, PatternKind::Observer(_))
}

/// Whether a timer may start another. Only what an event starts has a stamp, and so an order among all shards.
fn chains_timers(pattern: &Pattern) -> bool {
    let has_timer = |pattern: &&Pattern| descendants(pattern).into_iter().any(is_timer);
    let chains = match &pattern.kind {
        PatternKind::FollowedBy { steps, .. } => steps.iter().filter(has_timer).count() > 1,
        PatternKind::Every(body) | PatternKind::EveryDistinct(_, body) | PatternKind::Repeat { body, .. } => {
            has_timer(&&**body)
        }
        _ => false,
    };
    chains || children(pattern).into_iter().any(chains_timers)
}

pub fn atoms(pattern: &Pattern, catalog: &Catalog) -> Judged<Atoms> {
    let lead = match &pattern.kind {
        PatternKind::FollowedBy { limits, .. } if limits.iter().any(Option::is_some) => {
            return Err("the limit on its `->` counts the matches of all keys".into());
        }
        PatternKind::FollowedBy { steps, .. } => &steps[0],
        _ => pattern,
    };
    if !matches!(&lead.kind, PatternKind::Every(atom) if matches!(atom.kind, PatternKind::Atom { tag: Some(_), .. })) {
        return Err("its pattern does not begin with `every a=Type`, so one key's match holds up the others'".into());
    }
    if chains_timers(pattern) {
        return Err("a timer of its pattern starts another".into());
    }
    let all = descendants(pattern);
    let filter = |pattern: &&'_ Pattern| match &pattern.kind {
        PatternKind::Atom { tag, filter, .. } => Some((tag.clone(), filter.clone())),
        _ => None,
    };
    let filters: Vec<(Option<Name>, Filter)> = all.iter().filter_map(filter).collect();
    let lead_tag = filters[0].0.as_ref().map(|tag| &tag.text);
    if filters.iter().any(|(_, filter)| !filter.contained.is_empty())
        || filters[1..].iter().any(|(tag, _)| tag.as_ref().map(|tag| &tag.text) == lead_tag)
    {
        return Err("its pattern has contained events, or uses its first tag twice".into());
    }
    let mut streams = Streams::of(catalog, filters.iter().map(|(tag, filter)| (&filter.name, tag.as_ref())));
    streams.are_tags = true;
    for stream in &mut streams.list {
        stream.is_open = false;
        stream.alias.get_or_insert_default();
    }
    let mut links = Vec::new();
    for (at, (_, filter)) in filters.iter().enumerate() {
        streams.list[at].is_open = true;
        links.extend(streams.equalities(&filter.conditions).into_iter().filter(|[from, to]| from.0 < at && to.0 == at));
        streams.list[at].is_open = false;
    }
    Ok(Atoms { streams, links, is_timed: all.into_iter().any(is_timer) })
}
