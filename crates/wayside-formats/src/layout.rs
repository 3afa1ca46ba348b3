//! Which of a record's values goes to which property, and which is its time.

use std::cell::Cell;
use std::collections::HashMap;
use std::rc::Rc;

use wayside_event::{Schema, Type};

use crate::error::{Quoted, list};
use crate::event::{Column, TimePart};
use crate::text::composed;
use crate::time::is_local_date;
use crate::{Binding, Error, Options, Setting, Times, dates};

/// What is known about one event type in one input.
pub(crate) struct Layout {
    pub schema: Rc<Schema>,
    /// As the user or the schema named it, or else as found in the first record.
    time_column: Option<String>,
    time_is_optional: bool,
    ignores_time: bool,
    /// For each property, whether any record had it.
    pub found: Rc<[Cell<bool>]>,
    /// The columns that are mapped to one of its properties, and that no record has had.
    unmet: Vec<(String, String)>,
    /// A mapping that would fill a property without a column.
    suggestion: Option<String>,
    /// Whether all records have named their type and had only its properties. Then none is misspelt.
    pub is_exact: bool,
}

impl Layout {
    pub fn new(schema: &Rc<Schema>, binding: &Binding, options: &Options) -> Layout {
        let named = |ty: Option<&str>| binding.time_columns.iter().rfind(|(of, _)| of.as_deref() == ty);
        let renamed = |column| options.renames.iter().find(|(_, of)| of == column).map(|(property, _)| property);
        let named = named(Some(&schema.name)).or_else(|| named(None)).map(|(_, name)| renamed(name).unwrap_or(name));
        let time_column = named.or(schema.start_slot.map(|slot| &schema.fields[slot].name));
        let is_its = |(property, _): &&(String, String)| schema.fields.iter().any(|f| fold(&f.name) == fold(property));
        Layout {
            schema: schema.clone(),
            time_column: time_column.filter(|_| !binding.ignores_time).cloned(),
            time_is_optional: binding.absent_time_ms.is_some(),
            ignores_time: binding.ignores_time,
            found: schema.fields.iter().map(|field| Cell::new(binding.optional.contains(&field.name))).collect(),
            unmet: options.renames.iter().filter(is_its).cloned().collect(),
            suggestion: None,
            is_exact: false,
        }
    }

    /// The columns that the user has named, any of which may be the path of a nested value.
    pub fn wanted<'a>(&'a self, options: &'a Options) -> impl Iterator<Item = &'a str> {
        let mapped = options.renames.iter().map(|(_, column)| column.as_str());
        let time = self.time_column.iter().flat_map(|name| name.split('+'));
        mapped.chain(time)
    }

    /// Matches names to properties. The time is left to [`Layout::find_time`], which may need a record's values.
    /// Only the first `present` names are sure to be in the record.
    pub fn columns(&mut self, names: &[&str], present: usize, options: &Options) -> Result<Vec<Column>, Error> {
        let mut renamed = names.to_vec();
        for (pair, is_met) in options.renames.iter().zip(options.rename(&mut renamed)) {
            self.unmet.retain(|unmet| !is_met || unmet != pair);
        }
        let fields = &self.schema.fields;
        let slots = slots(&self.schema, &renamed)?;
        slots[..present].iter().flatten().for_each(|&slot| self.found[slot].set(true));
        let is_data = |name: &&&str| !name.starts_with('@') && Some(**name) != self.time_column.as_deref();
        let spare =
            || names.iter().zip(&slots).filter(|(_, slot)| slot.is_none()).map(|(name, _)| name).filter(is_data);
        self.is_exact &= spare().next().is_none();
        if self.suggestion.is_none() {
            let missing = fields.iter().zip(&*self.found).filter(|(_, found)| !found.get()).take(20);
            self.suggestion = missing.into_iter().find_map(|(field, _)| {
                let property = fold(&field.name);
                Some(format!("{}={}", field.name, spare().find(|name| fold(name).ends_with(&property))?))
            });
        }
        if spare().next().is_some() && !fields.is_empty() && slots.iter().all(Option::is_none) {
            if let [name] = names
                && name.contains([',', ';', '\t'])
            {
                let complaint = "is the only column; in a spreadsheet program, split it with Text to Columns";
                return Err(Error::value(name, complaint));
            }
            return Err(self.with_suggestion(Error::new(format!(
                "no column matches a property of {}: the columns are {}, and the properties {}",
                self.schema.name,
                list(names),
                list(fields.iter().map(|field| &field.name))
            ))));
        }
        let column = |(index, slot): (usize, Option<usize>)| {
            Column::new(index, renamed[index], slot.map(|slot| (slot, fields[slot].ty.clone())))
        };
        Ok(slots.into_iter().enumerate().map(column).collect())
    }

    /// Whether [`Layout::find_time`] can do without values.
    pub fn knows_time(&self) -> bool {
        self.time_column.is_some() || self.ignores_time
    }

    /// Marks the time among all of a record's columns, and drops those that are not needed.
    pub fn find_time(&mut self, columns: &mut Vec<Column>, values: &[&str], times: &Times) -> Result<(), Error> {
        if !self.knows_time() {
            self.time_column = Some(match obvious_time(columns, values, times) {
                Err(error) if self.time_is_optional && !error.is_fatal() => "@time".to_owned(),
                found => found?,
            });
        }
        if let Some(wanted) = &self.time_column {
            match (time_among(columns, wanted), wanted.split_once('+')) {
                (Ok(index), _) => columns[index].time = TimePart::Whole,
                (Err(_), Some((date, time))) => {
                    for (half, name) in [date, time].into_iter().enumerate() {
                        let index = time_among(columns, name)?;
                        columns[index].time = TimePart::Half(half);
                    }
                }
                _ if self.time_is_optional && wanted == "@time" => {}
                (Err(error), None) => return Err(error),
            }
        }
        columns.retain(|column| column.time != TimePart::None || column.property.is_some());
        columns.iter_mut().for_each(Column::prepare);
        Ok(())
    }

    /// Adds its part of [`Reader::lessons`](crate::Reader::lessons).
    pub fn lessons(&self, options: &Options, all: &mut std::collections::BTreeSet<String>) {
        let found =
            self.found.iter().enumerate().filter(|(_, found)| found.get()).map(|(slot, _)| format!("has {slot}"));
        let met = options.renames.iter().filter(|pair| !self.unmet.contains(pair)).map(|pair| format!("maps {pair:?}"));
        let others = [Some(format!("time {:?}", self.time_column)), (!self.is_exact).then(|| "is loose".to_owned())];
        all.extend(found.chain(met).chain(others.into_iter().flatten()).map(|it| format!("{} {it}", self.schema.name)));
    }

    /// Names the properties that no record had, since a misspelt column looks just like a missing one.
    pub fn warnings(&self) -> Vec<Error> {
        let unmet = self.unmet.iter().map(|(property, column)| {
            Error::new(format!("there is no column {} to map to {}", Quoted(column), Quoted(property)))
        });
        let fields = self.schema.fields.iter().zip(&*self.found);
        let missing: Vec<&String> = fields.filter(|(_, found)| !found.get()).map(|(field, _)| &field.name).collect();
        let verb = if missing.len() == 1 { "is" } else { "are" };
        let missing = (!self.is_exact && (1..self.found.len()).contains(&missing.len())).then(|| {
            let message = format!("no column for {} of {}, which {verb} null", list(missing), self.schema.name);
            self.with_suggestion(Error::new(message))
        });
        unmet.chain(missing).collect()
    }

    fn with_suggestion(&self, error: Error) -> Error {
        match &self.suggestion {
            Some(mapping) => error.suggests(Setting::Map, mapping),
            None => error,
        }
    }
}

/// A name without the things that people vary: case, spaces and punctuation. `@time` stays apart from `time`.
pub(crate) fn fold(name: &str) -> String {
    composed(name).chars().filter(|&c| c.is_alphanumeric() || c == '@').flat_map(char::to_lowercase).collect()
}

/// The property that each name stands for: the one spelled the same, or else one still free that folds the same.
pub(crate) fn slots(schema: &Schema, names: &[&str]) -> Result<Vec<Option<usize>>, Error> {
    // Records mostly have some of the properties, in their order.
    let mut rest = schema.fields.iter().enumerate();
    let in_order = names.iter().map(|name| Some(Some(rest.find(|(_, field)| field.name == *name)?.0)));
    if let Some(slots) = in_order.collect() {
        return Ok(slots);
    }
    let mut slots = vec![None; names.len()];
    let mut taken_by: Vec<Option<&str>> = vec![None; schema.fields.len()];
    for spell in [str::to_owned, fold] {
        let mut free: HashMap<String, Vec<usize>> = HashMap::new();
        for (slot, field) in schema.fields.iter().enumerate().filter(|(slot, _)| taken_by[*slot].is_none()) {
            free.entry(spell(&field.name)).or_default().push(slot);
        }
        free.remove("");
        if free.is_empty() {
            break;
        }
        for (name, found) in names.iter().zip(&mut slots).filter(|(_, found)| found.is_none()) {
            let Some(candidates) = free.get(&spell(name)) else { continue };
            let [slot] = candidates[..] else {
                let properties = list(candidates.iter().map(|&slot| &schema.fields[slot].name));
                return Err(Error::new(format!("the column {} could be any of {properties}", Quoted(name))));
            };
            if let Some(other) = taken_by[slot].replace(name) {
                let (both, property) = (list([other, name]), Quoted(&schema.fields[slot].name));
                return Err(Error::new(format!("two columns ({both}) stand for {property}; rename or remove one")));
            }
            *found = Some(slot);
        }
    }
    Ok(slots)
}

fn time_among(columns: &[Column], wanted: &str) -> Result<usize, Error> {
    let mut matching: Vec<usize> = (0..columns.len()).filter(|&index| columns[index].name == wanted).collect();
    if matching.is_empty() {
        let wanted = fold(wanted);
        matching.extend((0..columns.len()).filter(|&index| fold(&columns[index].name) == wanted));
    }
    let [index] = matching[..] else {
        let how_many = if matching.is_empty() { "no" } else { "more than one" };
        let names = list(columns.iter().map(|column| &column.name));
        let message = format!("there is {how_many} column {} for the time, among {names}", Quoted(wanted));
        return Err(Error::new(message).needs(Setting::TimeColumn));
    };
    Ok(index)
}

fn obvious_time(columns: &[Column], values: &[&str], times: &Times) -> Result<String, Error> {
    if columns.iter().any(|column| column.name == "@time") {
        return Ok("@time".to_owned());
    }
    let is_time = |column: &&Column| {
        let (name, value) = (fold(&column.name), values[column.index]);
        let is_epoch = || value.parse::<f64>().is_ok_and(|number| number >= 1e8);
        ["time", "ts", "datetime", "eventtime", "epoch"].contains(&name.as_str())
            || name.ends_with("timestamp")
            || matches!(column.property, Some((_, Type::Timestamp)))
            || times.written(value).map_or_else(|| is_local_date(value) && value.contains(':'), |date| date.has_time)
            || (name.contains("time") || column.name.ends_with("_at") || column.name.ends_with("_ts")) && is_epoch()
    };
    let names = |is_meant: &dyn Fn(&&Column) -> bool| columns.iter().filter(is_meant).map(|c| &c.name).collect();
    let candidates: Vec<&String> = names(&is_time);
    let days: Vec<&String> = names(&|column| times.written(values[column.index]).is_some_and(|date| !date.has_time));
    let clocks: Vec<&String> = names(&|column| matches!(dates::time_of_day(values[column.index]), Some((_, ""))));
    let error = match (&candidates[..], &days[..], &clocks[..]) {
        (_, [day], [clock]) if candidates.contains(clock) && candidates.iter().all(|c| c == day || c == clock) => {
            return Ok(format!("{day}+{clock}"));
        }
        ([name], ..) => return Ok((*name).clone()),
        ([], ..) => {
            let names = list(columns.iter().map(|column| &column.name));
            let error = Error::new(format!("no column is plainly the time, among {names}"));
            match (days.first(), clocks.first()) {
                (Some(day), Some(clock)) => error.suggests(Setting::TimeColumn, format!("{day}+{clock}")),
                (Some(day), None) => error.suggests(Setting::TimeColumn, *day),
                _ => error,
            }
        }
        _ => Error::new(format!("the time could be any of {}", list(candidates))).fatal(),
    };
    Err(error.needs(Setting::TimeColumn))
}
