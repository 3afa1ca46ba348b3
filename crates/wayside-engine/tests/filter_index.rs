//! The filter index against its twin, which checks every filter in turn.

use fastrand::Rng;
use wayside_engine::{Engine, Options, Row, Value};

const SCHEMA: &str =
    "create schema At(x double, zone string); create schema E(bus string, code string, a double, b int, c long, at At)";
const NUMBERS: [&str; 4] = ["a", "b", "c", "at.x"];
const HUGE: i64 = 1 << 53;

fn constant(random: &mut Rng) -> String {
    match random.u8(..20) {
        0 => format!("{}L", HUGE + random.i64(0..3)),
        1 => "1.0 / 0".into(),
        2 => "cast(null, double)".into(),
        3..8 => format!("{:?}", f64::from(random.i32(-40..40)) / 4.0),
        _ => random.i32(-10..10).to_string(),
    }
}

fn word(random: &mut Rng, letters: &[char]) -> String {
    (0..random.usize(..4)).map(|_| letters[random.usize(..letters.len())]).collect()
}

/// A text in quotes or, given a list of parameters, one more of those.
fn text(text: String, parameters: &mut Option<Vec<Value>>) -> String {
    let Some(parameters) = parameters else { return format!("'{text}'") };
    parameters.push(if text == "__" { Value::Null } else { text.into() });
    format!("?:p{}:string", parameters.len() - 1)
}

fn condition(random: &mut Rng, parameters: &mut Option<Vec<Value>>) -> String {
    let (number, low, high) = (NUMBERS[random.usize(..4)], constant(random), constant(random));
    let (property, start) = (["code", "at.zone"][random.usize(..2)], word(random, &['a', 'a', 'é', '_', '%', '!']));
    match random.u8(..19) {
        12 | 13 => format!("{property} like {} escape '!'", text(start + "%", parameters)),
        14 => format!("{property} {}like {}", ["", "not "][random.usize(..2)], text(start, parameters)),
        15 => format!("{property}.startsWith({})", text(start, parameters)),
        16 => format!("{property} is not null"),
        17 | 18 => {
            let [a, b, c, d] = [(); 4].map(|()| condition(random, parameters));
            format!("({a} and {b} or {c} or {d})")
        }
        0 => format!("bus = 'b{}'", random.u8(..2)),
        1 => format!("b in ({}, {})", random.i32(-3..3), random.i32(-3..3)),
        2 => format!("({} or {})", condition(random, parameters), condition(random, parameters)),
        3 => format!("{number} in ({low}:{high}]"),
        4 => format!("{number} != {low}"),
        5..8 => format!("{number} between {low} and {high}"),
        _ => format!("{number} {} {low}", ["<", "<=", ">", ">="][random.usize(..4)]),
    }
}

fn event(engine: &Engine, random: &mut Rng) -> Row {
    let mut double = || match random.u8(..30) {
        0 => Value::Null,
        1 => [f64::NAN, f64::INFINITY, f64::NEG_INFINITY, -0.0][random.usize(..4)].into(),
        _ => (f64::from(random.i32(-44..44)) / 4.0).into(),
    };
    let (a, x) = (double(), double());
    let [code, zone] =
        [(); 2].map(|()| Value::from((random.u8(..10) > 0).then(|| word(random, &['a', 'a', 'é', '%']))));
    let at = Row::new(&engine.schema("At").unwrap(), [("x", x), ("zone", zone)]).unwrap();
    let c = random.i64(-10..10) + if random.u8(..8) == 0 { HUGE } else { 0 };
    let (bus, b) = (format!("b{}", random.u8(..3)), random.i32(-10..10));
    let values = [("bus", bus.into()), ("code", code), ("a", a), ("b", b.into()), ("c", c.into()), ("at", at.into())];
    Row::new(&engine.schema("E").unwrap(), values).unwrap()
}

/// The statements that each event reaches, while they come and go.
fn play(seed: u64, plain: bool) -> Vec<Vec<String>> {
    let (mut random, mut options) = (Rng::with_seed(seed), Options::default());
    options.plain = plain;
    let mut engine = Engine::new(options);
    engine.deploy("types", SCHEMA).unwrap();
    let (mut deployed, mut reached) = (Vec::new(), Vec::new());
    for step in 0..600 {
        if random.u8(..10) < if step < 400 { 8 } else { 1 } || deployed.is_empty() {
            let mut parameters = random.bool().then(Vec::new);
            let filter: Vec<String> = (0..random.u8(1..4)).map(|_| condition(&mut random, &mut parameters)).collect();
            let epl = format!("@name('out') select * from E({})", filter.join(", "));
            let name = format!("{step}: {epl} with {parameters:?}");
            if let Some(values) = parameters {
                let names: Vec<String> = (0..values.len()).map(|number| format!("p{number}")).collect();
                engine.define_template(&name, &epl).unwrap();
                engine.instantiate(&name, &name, names.iter().map(String::as_str).zip(values)).unwrap();
            } else {
                engine.deploy(&name, &epl).unwrap();
            }
            deployed.push(name);
        } else {
            engine.undeploy(&deployed.swap_remove(random.usize(..deployed.len()))).unwrap();
        }
        engine.send(&event(&engine, &mut random)).unwrap();
        reached.push(engine.outputs().map(|output| output.statement.module.clone()).collect());
    }
    reached
}

#[test]
fn finds_what_a_scan_finds() {
    for seed in 0..8 {
        let (indexed, scanned) = (play(seed, false), play(seed, true));
        assert!(scanned.concat().len() > 5000);
        for (step, (indexed, scanned)) in indexed.iter().zip(&scanned).enumerate() {
            assert_eq!(indexed, scanned, "seed {seed}, step {step}");
        }
    }
}

#[test]
fn each_branch_of_an_or_has_its_path() {
    let mut engine = Engine::new(Options::default());
    engine.deploy("types", SCHEMA).unwrap();
    let filter = "(code like ?:code:string or bus = 'b1' and at.zone.startsWith(?:zone:string)) or a > 5";
    engine.define_template("any", &format!("@name('out') select * from E({filter})")).unwrap();
    let deployed = engine.instantiate("any", "one", [("code", "ab%".into()), ("zone", "z".into())]).unwrap();
    let steps = engine.explain(deployed.statements[0].id).unwrap().steps.join("\n");
    assert!(steps.contains("prefix of code; or hash on bus, then prefix of at.zone; or range on a"), "{steps}");

    engine.send(&Row::new(&engine.schema("E").unwrap(), [("code", "abc".into()), ("a", 6.into())]).unwrap()).unwrap();
    assert_eq!(engine.outputs().count(), 1);
}
