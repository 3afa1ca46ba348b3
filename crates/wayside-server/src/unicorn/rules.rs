//! UNICORN's queries and aggregation rules, as EPL of ours.

use std::fmt::Write;

use wayside_epl::ast::StatementKind;
use wayside_event::{Schema, Type};

use super::schema::INSTANCES;
use crate::history::{Scan, Source};
use crate::machine::accounts::Account;
use crate::machine::modules::Deploy;
use crate::machine::stores::{Load, Loading};
use crate::machine::subscriptions::check_only_selects;
use crate::problem::{Problem, Result};
use crate::shape::{Rows, quoted};
use crate::writer::Writer;

/// What the names of the adapter's modules and streams start with.
pub const OWN: &str = "unicorn.";

/// Cuts off a trailing block of SPARQL, which UNICORN does not evaluate either.
pub fn without_sparql(text: &str) -> &str {
    let starts =
        text.rmatch_indices("WHERE").map(|(at, _)| at).filter(|at| text[at + 5..].trim_start().starts_with('{'));
    starts.last().filter(|_| text.trim_end().ends_with('}')).map_or(text, |at| &text[..at])
}

pub fn module_of(rule: &str, target: &str) -> String {
    let plain = |name: &str| name.chars().filter(char::is_ascii_alphanumeric).take(30).collect::<String>();
    let hash = crate::secret::token_hash(&format!("{target}/{rule}"));
    format!("{OWN}{}.{}.{}", plain(target), plain(rule), &hash[..12])
}

/// The functions that look among stored events do so in the window `TYPEWindow`. This declares each that the text
/// needs or names, and fills it from the history.
pub fn provide_windows(writer: &mut Writer, account: &Account, epl: &str) -> Result<()> {
    let (view, mut names) = (writer.machine.view(), Vec::new());
    for call in epl.to_ascii_lowercase().match_indices("valuefromevent").map(|(at, name)| &epl[at + name.len()..]) {
        let quote = call.trim_start().strip_prefix('(').and_then(|rest| rest.trim_start().strip_prefix(['\'', '"']));
        names.extend(quote.and_then(|rest| rest.split(['\'', '"']).next()));
    }
    names.extend(crate::query::words(epl).into_iter().filter_map(|word| word.strip_suffix("Window")));
    for ty in names.into_iter().filter_map(|name| view.readable_type(account, name).ok()) {
        let (name, window) = (&ty.shape.name, format!("{}Window", ty.shape.name));
        if ty.kind != wayside_engine::Kind::Stream
            || writer.machine.space(&account.name).engine.schema(&window).is_some()
        {
            continue;
        }
        let mut scan =
            Scan::new(writer.db(), vec![Source::of(ty, account, &view.options())], i64::MIN..=i64::MAX, false, None)?;
        let rows =
            std::iter::from_fn(|| scan.next().transpose()).map(|event| Ok(event?.row)).collect::<Result<Vec<_>>>()?;
        let (from, into) = (quoted(name), quoted(&window));
        let epl = format!("create window {into}#keepall as {from};\ninsert into {into} select * from {from};\n");
        writer.submit(
            &account.name,
            &Deploy { name: module_of("Window", name) + ".window", epl, ..Deploy::default() },
            &[],
        )?;
        let (schema, mut payload) = (ty.shape.schema(), Vec::new());
        wayside_store::wire::Put::bytes(&mut payload, &Rows::of(&schema, &rows).data);
        let tables = vec![Loading { name: window, columns: wayside_store::rows::names(&schema), epl: None }];
        writer.submit(&account.name, &Load { tables }, &payload)??;
    }
    Ok(())
}

fn coerced(value: &str, from: &Type, to: &Type) -> Option<String> {
    let is_plain = |ty: &Type| !matches!(ty, Type::Row(_) | Type::Array(_) | Type::Map | Type::Null);
    match (from, to) {
        _ if from == to => Some(value.into()),
        (Type::Timestamp, Type::String) => Some(format!("formatDate({value}, \"yyyy-MM-dd'T'HH:mm:ss.SSSZ\")")),
        (Type::String, _) if to.is_integer() => Some(format!("cast(cast({value}, decimal), {to})")),
        // A number is a spreadsheet's day, unless it is far too large for one.
        (_, Type::Timestamp) if from.is_numeric() => Some(format!(
            "cast(case when {value} > 1e7 then cast({value}, long) else Math.round(({value} - 25569.0) * 864e5) end, timestamp)"
        )),
        (Type::Bool, _) if *to != Type::String => None,
        _ => (is_plain(to) && (is_plain(from) || *to == Type::String)).then(|| format!("cast({value}, {to})")),
    }
}

/// The select list that makes an event of the target from the properties of `from`, if any of them has a place there.
fn columns(prefix: &str, from: &Schema, target: &Schema) -> (String, bool) {
    let (mut list, mut is_used) = (Vec::new(), false);
    for (slot, field) in target.fields.iter().enumerate() {
        let is_time = target.start_slot == Some(slot);
        let given = from.slot(&field.name).map(|slot| &from.fields[slot].ty).filter(|ty| !is_time || **ty == field.ty);
        let value = given.and_then(|ty| coerced(&format!("{prefix}{}", quoted(&field.name)), ty, &field.ty));
        is_used |= value.is_some();
        let now = format!("cast(current_timestamp, {})", field.ty);
        let value = match value {
            Some(value) if is_time => format!("coalesce({value}, {now})"),
            Some(value) => value,
            None if is_time => now,
            None if field.name == INSTANCES => "new int[0]".into(),
            None => "null".into(),
        };
        list.push(format!("{value} as {}", quoted(&field.name)));
    }
    (list.join(", "), is_used)
}

/// A rule's rows go to a stream of their own, from which further statements fill the target.
pub fn module(writer: &mut Writer, account: &Account, name: &str, target: &str, epl: &str) -> Result<String> {
    check_only_selects(epl)?;
    let (space, statement) =
        (writer.machine.space(&account.name), wayside_epl::parse_module(epl).map_err(Problem::internal)?.remove(0));
    let (StatementKind::Select(select), Some(schema)) = (statement.kind, space.engine.schema(target)) else {
        return Err(Problem::not_found("event type", target));
    };
    let mut trial = space.blueprint().build(writer.machine.options())?;
    trial.deploy("unicorn:as written", epl).map_err(|error| Problem::epl(error, epl))?;
    let (start, items) = (select.span.start as usize, select.items[0].value.span.start as usize);
    // An item may begin with brackets that are not part of its span.
    let items = epl[..items].trim_end_matches(|c: char| c == '(' || c.is_whitespace()).len();
    let (rows, distinct) = (quoted(name), if select.distinct { "" } else { " distinct" });
    let (head, rest) = (&epl[start..items], &epl[items..statement.span.end as usize]);
    let mut text = format!("{}insert into {rows} {head}{distinct}{rest}\n;\n", &epl[..start]);
    trial.deploy(name, &text).map_err(|error| Problem::epl(error, &text))?;

    let (given, target) = (trial.schema(name).ok_or_else(Problem::bug)?, quoted(target));
    let events =
        given.fields.iter().filter(|field| schema.slot(&field.name).is_none()).filter_map(|field| match &field.ty {
            Type::Row(event) if event.slot(INSTANCES).is_some() || event.start_slot.is_some() => {
                Some((quoted(&field.name), event))
            }
            _ => None,
        });
    let events: Vec<_> = events.collect();
    for (column, event) in &events {
        let (list, _) = columns(&format!("{column}."), event, &schema);
        let _ = writeln!(text, "insert into {target} select {list} from {rows}({column} is not null);");
    }
    let (list, is_used) = columns("", &given, &schema);
    if is_used || events.is_empty() {
        let _ = writeln!(text, "insert into {target} select {list} from {rows};");
    }
    Ok(text)
}
