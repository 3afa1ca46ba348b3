//! JSON objects as events.
//!
//! Every format whose records are trees, or are of several types, hands them over as JSON text. So there is one
//! account of nested values, paths, `@type` and `@removed`, and a format only has to find its records.

use std::borrow::Cow;
use std::collections::{BTreeSet, HashMap, HashSet};
use std::rc::Rc;

use indexmap::IndexMap;
use wayside_event::{Row, Schema};

use super::plain::{Plain, Scratch};
use super::template::{Step, Template};
use super::value::{find, members, mended, unquote};
use crate::error::{Quoted, list};
use crate::event::EventBuilder;
use crate::layout::{Layout, fold};
use crate::lines::Lines;
use crate::reader::{Decoder, Take};
use crate::scalar::Notation;
use crate::text::utf8;
use crate::{Binding, Error, Event, Options, Setting};

/// Each costs a line of another kind one failed comparison, or a few.
const MAX_TEMPLATES: usize = 16;

/// How many unknown types are counted by name.
const MAX_SKIPPED_TYPES: usize = 20;

/// Records as JSON objects.
pub(crate) trait Feed {
    /// The next record. After an error that is not fatal, it goes on with the following one.
    fn next(&mut self) -> Result<Option<&str>, Error>;

    /// Where the last record starts.
    fn line(&self) -> u64;

    /// Whether a further record is known to have arrived.
    fn has_more(&self) -> bool {
        false
    }

    /// Its text, if its records are lines.
    fn lines(&mut self) -> Option<&mut Lines> {
        None
    }

    /// Whether a type that the user gives goes before the one that the records name.
    fn takes_any_type(&self) -> bool {
        false
    }

    /// Where in the one record that there is the real ones might lie.
    fn likely_records(&self) -> Option<&str> {
        None
    }
}

impl Feed for Lines {
    #[inline]
    fn next(&mut self) -> Result<Option<&str>, Error> {
        if self.advance()? { utf8(self.record()).map(Some) } else { Ok(None) }
    }

    fn line(&self) -> u64 {
        self.number()
    }

    fn has_more(&self) -> bool {
        self.has_line()
    }

    fn lines(&mut self) -> Option<&mut Lines> {
        Some(self)
    }
}

/// Reads a feed as events.
pub(crate) struct Records {
    feed: Box<dyn Feed>,
    meaning: Meaning,
}

struct Meaning {
    binding: Binding,
    options: Options,
    types: HashMap<String, Rc<Schema>>,
    layouts: IndexMap<String, Layout>,
    /// Roughly by how often they fit.
    templates: Vec<Template>,
    builder: EventBuilder,
    row: Box<Scratch>,
    removed: u64,
    skipped: IndexMap<Option<String>, u64>,
}

impl Records {
    pub fn new(feed: Box<dyn Feed>, notation: Notation, binding: Binding, options: &Options) -> Records {
        let meaning = Meaning {
            types: binding.types.iter().map(|schema| (schema.name.clone(), schema.clone())).collect(),
            layouts: IndexMap::new(),
            templates: Vec::new(),
            builder: EventBuilder::new(notation, &binding),
            row: Box::new([0; _]),
            removed: 0,
            skipped: IndexMap::new(),
            options: options.clone(),
            binding,
        };
        Records { feed, meaning }
    }
}

impl Meaning {
    /// Reads a record into the builder. False if it is not an event.
    #[inline]
    fn read(&mut self, line: &str) -> Result<bool, Error> {
        let fits = |template: &Template| matches!(template.read(line, &mut self.builder), Ok(true));
        match self.templates.iter().position(fits) {
            Some(0 | 1) => {}
            Some(index) => self.templates.swap(index, index - 1),
            None => {
                let template = match self.learn(line) {
                    Ok(Some(template)) => template,
                    Ok(None) => return Ok(false),
                    Err(error) => return mended(line).map_or(Err(error), |line| self.read(&line)),
                };
                let fits = template.read(line, &mut self.builder)?;
                assert!(fits, "a line fits its own template");
                if template.steps.is_empty() {
                    self.builder.start(&template.schema);
                    return Ok(true);
                }
                self.templates.truncate(MAX_TEMPLATES - 1);
                self.templates.push(template);
            }
        }
        Ok(true)
    }

    /// Parses a line in full. `None` if it is not an event.
    #[cold]
    fn learn(&mut self, line: &str) -> Result<Option<Template>, Error> {
        let mut members = members(line)?;
        let (type_name, removed) = take_marks(&mut members)?;
        if removed {
            self.removed += 1;
            return Ok(None);
        }
        let schema = match &type_name {
            Some(name) => self.types.get(name),
            None if self.binding.default_type.is_some() => self.binding.default_type.as_ref(),
            None => return Err(Error::value(line, "has no `@type`").needs(Setting::Type)),
        };
        let Some(schema) = schema else {
            if let Some(name) = type_name.as_ref().filter(|_| self.binding.refuses_unknown_types) {
                let known = list(self.binding.types.iter().map(|schema| &schema.name));
                return Err(Error::value(name, format_args!("is not among the event types: {known}")));
            }
            let has_room = self.skipped.len() < MAX_SKIPPED_TYPES || self.skipped.contains_key(&type_name);
            *self.skipped.entry(type_name.filter(|_| has_room)).or_default() += 1;
            return Ok(None);
        };
        let layout = self.layouts.entry(schema.name.clone());
        let is_first = matches!(layout, indexmap::map::Entry::Vacant(_));
        let layout = layout.or_insert_with(|| Layout::new(schema, &self.binding, &self.options));
        layout.is_exact = (is_first || layout.is_exact) && type_name.is_some();
        let picks = picks(&members, layout.wanted(&self.options));
        let names: Vec<&str> = members.iter().map(|(key, _)| &**key).chain(picks.iter().map(|p| &*p.name)).collect();
        let values = members.iter().map(|(_, raw)| *raw).chain(picks.iter().map(|pick| pick.raw));
        let values: Vec<&str> = values.map(|raw| raw.trim_matches('"')).collect();
        let mut columns = layout.columns(&names, members.len(), &self.options)?;
        layout.find_time(&mut columns, &values, &self.binding.times)?;

        let mut at = 0;
        let step = |(_, raw): &(_, &str)| {
            let start = raw.as_ptr().addr() - line.as_ptr().addr();
            let before = line.as_bytes()[at..start].into();
            at = start + raw.len();
            Step { before, column: None, picks: Vec::new() }
        };
        let mut steps: Vec<Step> = members.iter().map(step).collect();
        for column in columns {
            match column.index.checked_sub(members.len()).map(|index| &picks[index]) {
                Some(pick) => steps[pick.member].picks.push((pick.path.clone(), column)),
                None => {
                    let step = &mut steps[column.index];
                    step.column = Some(column);
                }
            }
        }
        let end = line.as_bytes()[at..].into();
        let template = Template { schema: schema.clone(), steps, end, found: layout.found.clone(), plain: None };
        Ok(Some(Template { plain: Plain::of(&template).filter(|_| !self.builder.doubts_points), ..template }))
    }

    /// The type, the time and the bytes of the row of a plain line at the start of `input`, and the length of that line.
    #[inline(always)]
    fn read_plain(&mut self, input: &[u8]) -> Option<(&Rc<Schema>, i64, &[u8], usize)> {
        let times = &self.builder.notation.times;
        for Template { schema, plain, .. } in &self.templates {
            let mut time_ms = self.builder.absent_time_ms;
            if let Some((line, row)) = plain.as_ref().and_then(|it| it.read(input, &mut self.row, times, &mut time_ms))
            {
                return Some((schema, time_ms, &self.row[..row], line));
            }
        }
        None
    }
}

/// A nested value that is wanted as if it were a member.
pub(super) struct Pick<'a> {
    pub name: String,
    /// The member that it lies in, and the folded path from there.
    member: usize,
    path: String,
    /// What it is in this record.
    pub raw: &'a str,
}

/// Those of the `wanted` names that are no member, but start like one that has or may have values in it.
pub(super) fn picks<'a, 'b>(members: &[(Cow<str>, &'a str)], wanted: impl Iterator<Item = &'b str>) -> Vec<Pick<'a>> {
    let may_nest = |index: &usize| members[*index].1.starts_with(['{', '[', 'n']) || members[*index].1 == "\"\"";
    let parents: Vec<usize> = (0..members.len()).filter(may_nest).collect();
    if parents.is_empty() {
        return Vec::new();
    }
    let keys: Vec<String> = members.iter().map(|(key, _)| fold(key)).collect();
    let mut known: HashSet<String> = keys.iter().cloned().collect();
    let pick = |name: &str| {
        let whole = Some(fold(name)).filter(|whole| known.insert(whole.clone()))?;
        let ways = parents.iter().filter(|&&member| !keys[member].is_empty()).filter_map(|&member| {
            let path = whole.strip_prefix(&keys[member])?;
            let raw = find(members[member].1, path).ok().flatten().unwrap_or("null");
            Some(Pick { name: name.to_owned(), member, path: path.to_owned(), raw })
        });
        ways.min_by_key(|pick| (pick.raw == "null", pick.path.len()))
    };
    wanted.filter_map(pick).collect()
}

/// Removes `@type` and `@removed`, and returns their values.
pub(super) fn take_marks(members: &mut Vec<(Cow<str>, &str)>) -> Result<(Option<String>, bool), Error> {
    let (mut type_name, mut removed) = (None, false);
    for (key, raw) in members.extract_if(.., |(key, _)| key == "@type" || key == "@removed") {
        match (&*key, raw) {
            (_, "null") | ("@removed", "false") => {}
            ("@removed", "true") => removed = true,
            ("@removed", _) => return Err(Error::value(raw, "is not `true` or `false`").within(&key)),
            _ if type_name.is_some() => return Err(Error::new("the key `@type` is there twice")),
            _ if raw.starts_with('"') => type_name = Some(unquote(raw)?.into_owned()),
            _ => return Err(Error::value(raw, "is not the name of a type").within(&key)),
        }
    }
    Ok((type_name, removed))
}

impl Decoder for Records {
    fn next(&mut self) -> Result<Option<Event>, Error> {
        if let Some(lines) = self.feed.lines()
            && let (ahead, line) = lines.ahead()
            && let Some((schema, time_ms, row, length)) = self.meaning.read_plain(ahead)
            && let Some(row) = Row::of_flat(schema, row)
        {
            lines.pass(length, 1);
            return Ok(Some(Event { row, time_ms, line }));
        }
        let error = loop {
            match self.feed.next().and_then(|line| line.map(|line| self.meaning.read(line)).transpose()) {
                Ok(Some(true)) => return Ok(Some(self.meaning.builder.finish(self.feed.line()))),
                Ok(Some(false)) => {}
                Ok(None) => return Ok(None),
                Err(error) => break error,
            }
        };
        Err(match self.feed.likely_records() {
            Some(path)
                if matches!(error.setting(), None | Some(Setting::TimeColumn | Setting::Map))
                    && !error.is_about_a_value() =>
            {
                error.suggests(Setting::Records, path)
            }
            _ => error,
        })
    }

    fn take_plain(&mut self, take: Take) -> u64 {
        let Some(lines) = self.feed.lines() else { return 0 };
        let (ahead, mut at, mut count) = (lines.ahead().0, 0, 0);
        while let Some((schema, time_ms, row, length)) = self.meaning.read_plain(&ahead[at..])
            && take(schema, time_ms, row)
        {
            (at, count) = (at + length, count + 1);
        }
        lines.pass(at, count);
        count
    }

    fn line(&self) -> u64 {
        self.feed.line()
    }

    fn builder(&self) -> &EventBuilder {
        &self.meaning.builder
    }

    fn lines(&mut self) -> Option<&mut Lines> {
        self.feed.lines()
    }

    fn lessons(&self, all: &mut BTreeSet<String>) {
        self.meaning.layouts.values().for_each(|layout| layout.lessons(&self.meaning.options, all));
    }

    fn warnings(&mut self, ended: bool) -> Vec<Error> {
        if !ended {
            return Vec::new();
        }
        let Meaning { layouts, skipped, removed, .. } = &mut self.meaning;
        let records = |count: u64| if count == 1 { "1 record".to_owned() } else { format!("{count} records") };
        let mut warnings: Vec<Error> = layouts.drain(..).flat_map(|(_, layout)| layout.warnings()).collect();
        if let Some(path) = self.feed.likely_records().filter(|_| !warnings.is_empty()) {
            warnings.push(Error::new("the whole document is taken to be one record").suggests(Setting::Records, path));
        }
        for (name, count) in skipped.drain(..) {
            let types = name.map_or("other unknown types".into(), |name| format!("the unknown type {}", Quoted(&name)));
            warnings.push(Error::new(format!("skipped {} of {types}", records(count))));
        }
        if let count @ 1.. = std::mem::take(removed) {
            warnings.push(Error::new(format!("skipped {} marked `@removed`", records(count))));
        }
        warnings
    }
}
