//! What is claimed of seeded filters, held against the engine's verdict on every event of a small world.

use std::rc::Rc;

use fastrand::Rng;
use wayside_engine::{Condition, Options};
use wayside_event::{Row, Schema, Type, Value};

use super::Filter;

fn pick<'a>(random: &mut Rng, choices: &'a str) -> &'a str {
    random.choice(choices.split('|').collect::<Vec<_>>()).unwrap()
}

/// A condition on `n int`, `x double`, `s string` and `b boolean`. A plain one has nothing that routing leaves out.
pub fn condition(random: &mut Rng, depth: u8, is_plain: bool) -> String {
    let (sign, name) = (pick(random, "=|!=|<|<=|>|>="), pick(random, "n|x"));
    let numbers = if is_plain { "0|1|2" } else { "0|1|2|0.5|-0.0|1.0|2L|1.5f|null" };
    let (a, b, text) = (
        pick(random, numbers),
        pick(random, numbers),
        pick(random, if is_plain { "a|b" } else { "|a|b|ab|a_|%|!|\\'" }),
    );
    let mut inner = || condition(&mut random.fork(), depth - 1, is_plain);
    if depth > 0 {
        let (left, right) = (inner(), inner());
        return match random.u8(..if is_plain { 3 } else { 4 }) {
            0 => format!("({left}) and ({right})"),
            1 => format!("({left}) or ({right})"),
            2 => left,
            _ => format!("not ({left})"),
        };
    }
    match random.u8(..if is_plain { 9 } else { 15 }) {
        0 | 1 => format!("{name} {sign} {a}"),
        2 => format!("{a} {sign} {name}"),
        3 => format!(
            "{name} {}",
            pick(random, "between A and B|in (A:B]|in [A:B)|in (A, B)|not in (A, B)").replace('A', a).replace('B', b)
        ),
        4 => format!("s {} '{text}'", pick(random, "=|!=")),
        5 => format!("s like '{}'", pick(random, "T%|%T|%T%").replace('T', text)),
        6 => format!("s.{}('{text}')", pick(random, "startsWith|endsWith|contains")),
        7 => format!("{} is {}null", pick(random, "n|x|s|b"), pick(random, "|not ")),
        8 => pick(random, "b|not b|b = true|b != true").into(),
        9 => format!("{name} {} {a}", pick(random, "is|is not")),
        10 => format!("{name} not between {a} and {b}"),
        11 => format!(
            "s {}like '{}'{}",
            pick(random, "|not "),
            pick(random, "a_|_b|a%b|a!_|!!%|%!%|a\\\\_|a!b"),
            pick(random, "| escape '!'")
        ),
        12 => format!("s {sign} '{text}'"),
        13 => format!("s {}in ('{text}', 'b')", pick(random, "|not ")),
        _ => pick(random, "n + 1 > x|n % 2 = 0|s.length() > 1|true|false").into(),
    }
}

struct World {
    schema: Rc<Schema>,
    events: Vec<Row>,
}

impl World {
    fn new() -> World {
        let schema = Schema::new("E", [("n", Type::Int), ("x", Type::Double), ("s", Type::String), ("b", Type::Bool)]);
        let texts = "|a|b|aa|bb|ab|ba|aba|bab|c|a_|%|!|'".split('|').map(Value::from);
        let reals = [-1.0, -0.0, 0.5, 1.0, 1.5, 2.0, 3.0, f64::NAN].map(Value::from);
        let columns: [Vec<Value>; 4] =
            [(-1..4).map(Value::Int).collect(), reals.into(), texts.collect(), vec![true.into(), false.into()]];
        let with_column = |rows: Vec<Vec<Value>>, column: &Vec<Value>| {
            let values = || column.iter().cloned().chain([Value::Null]);
            rows.iter().flat_map(|row| values().map(|value| [&row[..], &[value]].concat())).collect()
        };
        let rows = columns.iter().fold(vec![Vec::new()], with_column);
        let events = rows.into_iter().map(|row| Row::new(&schema, ["n", "x", "s", "b"].into_iter().zip(row)).unwrap());
        World { events: events.collect(), schema }
    }

    /// Whether each event passes, unless the engine refuses the condition.
    fn judge(&self, epl: &str) -> Option<Vec<bool>> {
        let condition = Condition::new(&self.schema, epl, Options::default()).ok()?;
        Some(self.events.iter().map(|event| condition.holds(event)).collect())
    }

    fn passing(&self, filter: &Filter) -> Vec<bool> {
        let epl = filter.conditions().iter().fold("false".to_owned(), |all, one| format!("{all} or {one}"));
        self.judge(&epl).unwrap_or_else(|| panic!("{epl} does not compile"))
    }

    fn filters(&self, is_plain: bool) -> Vec<(String, Filter, Vec<bool>)> {
        let mut random = Rng::with_seed(9);
        let texts = (0..600).map(|number| condition(&mut random, number as u8 % 3, is_plain));
        let judged = texts.filter_map(|text| Some((self.judge(&text)?, text)));
        judged.map(|(truth, text)| (text.clone(), Filter::parse(&[text], &self.schema), truth)).collect()
    }
}

fn is_within(inner: &[bool], outer: &[bool]) -> bool {
    inner.iter().zip(outer).all(|(inner, outer)| !inner || *outer)
}

#[test]
fn a_filter_lets_pass_all_that_its_condition_does_and_a_plain_one_no_more() {
    let world = World::new();
    for is_plain in [true, false] {
        let filters = world.filters(is_plain);
        assert!(filters.len() > 500);
        for (text, filter, truth) in filters {
            let passing = world.passing(&filter);
            assert!(
                is_within(&truth, &passing) && (!is_plain || truth == passing),
                "{text} as {:?}",
                filter.conditions()
            );
            assert_eq!(Filter::parse(&filter.conditions(), &world.schema).conditions().len(), filter.0.len(), "{text}");
        }
    }
}

#[test]
fn covering_and_overlap_are_never_wrongly_claimed() {
    let world = World::new();
    for is_plain in [true, false] {
        let alternatives = world.filters(is_plain).into_iter().flat_map(|(_, filter, _)| filter.0).step_by(2);
        let all: Vec<_> = alternatives.map(|one| (world.passing(&Filter(vec![one.clone()])), one)).collect();
        let (mut covered, mut apart) = (0, 0);
        for ((passes_a, a), (passes_b, b)) in all.iter().flat_map(|a| all.iter().map(move |b| (a, b))) {
            let share_one = || passes_a.iter().zip(passes_b).any(|(a, b)| *a && *b);
            assert!(!a.covers(b) || is_within(passes_b, passes_a), "`{a}` does not cover `{b}`");
            // The world has a witness for any two plain ones that overlap.
            assert!(if a.overlaps(b) { !is_plain || share_one() } else { !share_one() }, "`{a}` and `{b}`");
            covered += usize::from(a != b && !a.0.is_empty() && a.covers(b));
            apart += usize::from(!a.overlaps(b));
        }
        assert!(covered > 1000 && apart > 1000, "{covered} {apart}");
    }
}
