//! Which events of a channel a statement can want, as its text shows.

use wayside_epl::ast::{self, Pattern, PatternKind, Source, Statement, StatementKind, Stream};
use wayside_event::Schema;

use super::filter::{Filter, Reader};
use crate::query::words;

/// A filter in a statement, with the name of its stream.
type Mention<'a> = (&'a ast::Filter, Option<&'a str>);

fn steps<'a>(pattern: &'a Pattern, found: &mut Vec<Mention<'a>>) {
    match &pattern.kind {
        PatternKind::Atom { tag, filter, .. } => found.push((filter, tag.as_ref().map(|tag| &*tag.text))),
        PatternKind::Observer(_) => {}
        PatternKind::Every(inner)
        | PatternKind::EveryDistinct(_, inner)
        | PatternKind::Not(inner)
        | PatternKind::Guard(inner, _)
        | PatternKind::While(inner, _) => steps(inner, found),
        PatternKind::And(all) | PatternKind::Or(all) | PatternKind::FollowedBy { steps: all, .. } => {
            all.iter().for_each(|inner| steps(inner, found));
        }
        PatternKind::Repeat { body, until, .. } => {
            [body].into_iter().chain(until).for_each(|inner| steps(inner, found))
        }
    }
}

fn mentions<'a>(streams: impl IntoIterator<Item = &'a Stream>) -> Vec<Mention<'a>> {
    let mut found = Vec::new();
    for stream in streams {
        match &stream.source {
            Source::Filter(filter) => found.push((filter, stream.alias.as_ref().map(|alias| &*alias.text))),
            Source::Pattern(pattern) => steps(&pattern.root, &mut found),
        }
    }
    found
}

/// The filters of its streams and of the steps of its patterns. If it names the channel anywhere else, such as in a
/// subquery or a context, it may want everything.
pub fn wanted_by(statement: &Statement, text: &str, schema: &Schema) -> Filter {
    let words = words(statement.span.of(text));
    let (all, select) = match &statement.kind {
        StatementKind::Select(select) => (mentions(&select.from), Some(&**select)),
        StatementKind::On(trigger, _) => (mentions([&**trigger]), None),
        StatementKind::CreateSchema(_) | StatementKind::CreateWindow(_) => return Filter::default(),
        _ => (Vec::new(), None),
    };
    let own: Vec<_> = all.iter().filter(|(filter, _)| filter.name.text == schema.name).collect();
    let inserts =
        select.and_then(|select| select.insert.as_ref()).is_some_and(|insert| insert.target.text == schema.name);
    if words.iter().filter(|word| **word == schema.name).count() > own.len() + usize::from(inserts) {
        return Filter::everything();
    }
    // Where nothing remembers the events that `where` turns down, it is as good as a filter.
    let forgets = |select: &&ast::Select| {
        matches!(&select.from[..], [Stream { source: Source::Filter(filter), windows, .. }] if windows.is_empty() && filter.contained.is_empty())
            && (select.match_recognize.is_none() && select.output.is_none())
            && !words.iter().any(|word| word.eq_ignore_ascii_case("prior"))
    };
    let condition = select.filter(forgets).and_then(|select| select.condition.as_ref());
    let hidden: Vec<_> = all.iter().filter_map(|(_, name)| *name).collect();
    let read = |&&(filter, name): &&Mention| {
        // A tag that several steps share may stand for another's event.
        let alias = name.filter(|name| hidden.iter().filter(|other| *other == name).count() == 1);
        let (reader, conditions) =
            (Reader { schema, alias, hidden: &hidden }, filter.conditions.iter().chain(condition));
        let conditions = conditions.filter(|_| filter.contained.is_empty());
        conditions.fold(Filter::everything(), |all, condition| all.and(&reader.read(condition, true)))
    };
    own.iter().map(read).collect()
}

#[test]
fn the_filters_of_a_statement_are_found_or_else_all_is_wanted() {
    let schema = Schema::new("C", [("n", wayside_event::Type::Int), ("s", wayside_event::Type::String)]);
    for (epl, wanted) in [
        ("select * from C(n > 3, s like 'a%') as c where c.n < 9", "n > 3 and n < 9 and s like 'a%'"),
        ("select avg(n) from C(n > 3)#length(5) where n < 9", "n > 3"),
        ("select prior(1, n) from C where n < 9", "true"),
        (
            "select * from pattern [every a=C(n = 1) -> (b=C(n = 2, s = a.s) and not C(n = 3) and Other(n = 4))]",
            "n = 1 | n = 2 | n = 3",
        ),
        ("select * from pattern [n=Other -> C(n.n = 2)]", "true"),
        ("select * from C(n = 1)#lastevent a, C(n in (1, 2))#lastevent b", "n = 1 | n = 2"),
        ("on C(n = ?:n:int, s = 'a') set v = 1", "s = 'a'"),
        ("select * from C(n = 1) where exists (select * from C#lastevent)", "true"),
        ("create context K initiated by C(n = 1)", "true"),
        ("insert into C select * from Other", ""),
        ("select * from C(n > 2 and n < 3)", ""),
    ] {
        let statement = wayside_epl::parse_module(epl).unwrap().remove(0);
        assert_eq!(wanted_by(&statement, epl, &schema).conditions().join(" | "), wanted, "{epl}");
    }
}
