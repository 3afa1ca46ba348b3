//! `wayside explain`: each statement's plan and output, the graph of streams between statements, and their stages.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::io::{self, Write};
use std::rc::Rc;

use wayside_engine::shard::Hosting;
use wayside_engine::{Engine, Explanation, Statement, StatementId};

use crate::Stop;
use crate::args::Check;
use crate::console::Console;
use crate::rules::Rules;
use crate::source::Source;
use crate::text::printable;

pub fn explain(args: &Check) -> Result<bool, Stop> {
    let console = Rc::new(Console::new(false));
    let rules = Rules::compile(
        &args.rules,
        &mut Source::all(&args.input, &args.setup.reading, &console)?,
        &args.setup,
        false,
        &console,
    )?;
    let (engine, _) = rules.start(0)?;
    let mut lines = Vec::new();
    // For each stream, the statements that write it and those that read it.
    let mut streams = BTreeMap::<String, [Vec<String>; 2]>::new();
    for statement in engine.statements() {
        let Explanation { steps, reads, writes, .. } =
            engine.explain(statement.id).map_err(|e| Stop::failed(e.to_string()))?;
        if steps.is_empty() {
            continue;
        }
        let place = rules.place(statement);
        lines.push(if statement.named { format!("{} ({place})", statement.name) } else { place.clone() });
        lines.extend(steps.iter().map(|step| format!("  {step}")));
        lines.extend(columns(statement).map(|columns| format!("  rows: ({columns})")));
        lines.push(String::new());
        for (side, names) in [writes, reads].into_iter().enumerate() {
            let label = if statement.named { &statement.name } else { &place };
            names.into_iter().for_each(|name| streams.entry(name).or_default()[side].push(label.clone()));
        }
    }
    lines.push("streams".into());
    for (name, [writers, readers]) in streams {
        let list = |names: Vec<String>, none: &str| if names.is_empty() { none.into() } else { names.join(", ") };
        lines.push(format!("  {} -> [{name}] -> {}", list(writers, "(input)"), list(readers, "(nobody)")));
    }
    lines.extend(stages(&engine, &rules));
    let mut out = io::stdout().lock();
    lines.iter().try_for_each(|line| writeln!(out, "{}", printable(line))).map_err(Stop::of_output)?;
    Ok(true)
}

fn stages(engine: &Engine, rules: &Rules) -> Vec<String> {
    let label = |it: &Rc<Statement>| (it.id, if it.named { it.name.clone() } else { rules.place(it) });
    let labels: HashMap<StatementId, String> = engine.statements().map(label).collect();
    let list = |ids: &[StatementId]| ids.iter().map(|id| labels[id].as_str()).collect::<Vec<_>>().join(", ");
    let (stages, on_cluster) = (engine.stages(Hosting::Threads, &[]), engine.stages(Hosting::Cluster, &[]));
    let reasons: HashSet<_> = stages.iter().flat_map(|stage| &stage.reasons).map(|(id, _)| id).collect();
    let mut lines = vec![String::new(), "stages".to_owned()];
    for (stage, number) in stages.iter().zip(1..) {
        lines.push(format!("  {number}. {stage}: {}", list(&stage.statements)));
        lines.extend(stage.reasons.iter().map(|(id, reason)| format!("     {}: {reason}", labels[id])));
        if !stage.replicas.is_empty() {
            lines.push(format!("     each worker has a copy of {}", list(&stage.replicas)));
        }
    }
    let only_there = on_cluster.iter().flat_map(|stage| &stage.reasons).filter(|(id, _)| !reasons.contains(id));
    lines.extend(only_there.map(|(id, reason)| format!("  on a cluster, {} is single: {reason}", labels[id])));
    lines
}

fn columns(statement: &Statement) -> Option<String> {
    let columns: Vec<String> =
        statement.schema.as_ref()?.fields.iter().map(|field| format!("{} {}", field.name, field.ty)).collect();
    Some(columns.join(", "))
}
