//! The bolt's place in its topology, and whether the groupings there bring each event to the state that it needs.

use std::collections::BTreeMap;

use serde_json::Value as Json;
use wayside_engine::shard::{Hosting, Route, Spread, Stage};
use wayside_engine::{Engine, StatementId};

use crate::Stop;

enum Grouping {
    /// To one task, by these fields. With none, that is always the same task.
    Fields(Vec<String>),
    All,
    /// To any task; with Storm's name for it.
    Other(String),
}

pub struct Input {
    pub component: String,
    pub stream: String,
    pub fields: Vec<String>,
    grouping: Grouping,
}

pub struct Topology {
    tasks: usize,
    inputs: Vec<Input>,
    /// By stream.
    outputs: BTreeMap<String, Vec<String>>,
}

fn texts(list: &Json) -> Vec<String> {
    list.as_array().into_iter().flatten().filter_map(Json::as_str).map(String::from).collect()
}

fn entries(object: &Json) -> impl Iterator<Item = (&String, &Json)> {
    object.as_object().into_iter().flatten()
}

impl Input {
    /// The type that its stream or its component is named after, or else the only one that the rules declare.
    pub fn type_in(&self, engine: &Engine) -> Option<String> {
        [&self.stream, &self.component].into_iter().find(|name| engine.schema(name).is_some()).cloned().or_else(|| {
            let is_input = |declared: &wayside_engine::Declared| declared.statement.schema.is_none();
            let mut types = engine.declared().into_iter().filter(is_input);
            types.next().filter(|_| types.next().is_none()).map(|only| only.schema.name.clone())
        })
    }

    fn describe(&self) -> String {
        let grouping = match &self.grouping {
            Grouping::Fields(fields) if fields.is_empty() => "a global grouping".into(),
            Grouping::Fields(fields) => format!("a fields grouping on {}", fields.join(", ")),
            Grouping::All => "an all grouping".into(),
            Grouping::Other(name) => format!("a {name} grouping"),
        };
        format!("stream `{}` of `{}` has {grouping}", self.stream, self.component)
    }
}

impl Topology {
    pub fn of(context: &Json) -> Result<Topology, Stop> {
        if !context["source->stream->fields"].is_object() {
            return Err(Stop::failed(
                "the handshake does not name the fields of the streams; Storm does from version 0.10 on",
            ));
        }
        let mut inputs = Vec::new();
        for (component, streams) in entries(&context["source->stream->fields"]) {
            for (stream, fields) in entries(streams).filter(|(stream, _)| !stream.starts_with("__")) {
                let given = &context["source->stream->grouping"][component][stream];
                let grouping =
                    match given["type"].as_str().unwrap_or("unknown").to_lowercase().replace('_', " ").as_str() {
                        "fields" | "global" => Grouping::Fields(texts(&given["fields"])),
                        "all" => Grouping::All,
                        other => Grouping::Other(other.into()),
                    };
                inputs.push(Input {
                    component: component.clone(),
                    stream: stream.clone(),
                    fields: texts(fields),
                    grouping,
                });
            }
        }
        Ok(Topology {
            tasks: entries(&context["task->component"]).filter(|(_, name)| **name == context["componentid"]).count(),
            outputs: entries(&context["stream->outputfields"])
                .map(|(stream, fields)| (stream.clone(), texts(fields)))
                .collect(),
            inputs,
        })
    }

    pub fn input(&self, component: &Json, stream: &Json) -> Option<&Input> {
        self.inputs.iter().find(|input| *component == input.component && *stream == input.stream)
    }

    /// The stream for a statement's rows, and its fields.
    pub fn output(&self, statement: &str) -> Option<(&String, &Vec<String>)> {
        self.outputs.get_key_value(statement).or_else(|| self.outputs.get_key_value("default"))
    }

    /// Fails unless the tasks together give the rows that one engine would.
    pub fn check(&self, engine: &Engine) -> Result<(), String> {
        let is_global = |input: &Input| matches!(&input.grouping, Grouping::Fields(fields) if fields.is_empty());
        if self.tasks == 1 || self.inputs.iter().all(is_global) {
            return Ok(());
        }
        let inputs: Vec<(String, &Input)> =
            self.inputs.iter().filter_map(|input| Some((input.type_in(engine)?, input))).collect();
        let mut keys = BTreeMap::<String, String>::new();
        for (ty, input) in &inputs {
            let key = if let Grouping::Fields(fields) = &input.grouping
                && let [key] = &fields[..]
            {
                key
            } else {
                ""
            };
            keys.entry(ty.clone())
                .and_modify(|known| known.truncate(if known == key { key.len() } else { 0 }))
                .or_insert(key.into());
        }
        let stages = engine.stages(Hosting::Cluster, &[Stage::keyed_by(keys)]);
        let name = |id: &StatementId| {
            engine.statements().find(|it| it.id == *id).map(|it| format!("`{}` of {}", it.name, it.module))
        };
        let refuse = |why: String, advice: &str| Err(format!("the bolt has {} tasks, but {why}; {advice}", self.tasks));
        let alone = "give it one task or a global grouping";
        for stage in &stages[1..] {
            let Some(id) = stage
                .reasons
                .iter()
                .map(|(id, _)| id)
                .chain(&stage.statements)
                .find(|id| !stages[0].replicas.contains(id))
            else {
                continue;
            };
            let name = name(id).unwrap_or_default();
            let fed = inputs.iter().filter(|(ty, _)| matches!(stage.inputs.get(ty), Some(Route::Key(_))));
            let fed: Vec<String> = fed.map(|(_, input)| input.describe()).collect();
            return match stage.reasons.iter().find(|(other, _)| other == id) {
                Some((_, why)) => refuse(format!("{name} cannot be split: {why}"), alone),
                None if stage.spread == Spread::Keyed && !fed.is_empty() => refuse(
                    format!("{name} is {stage}, and {}", fed.join(", and ")),
                    "use a fields grouping on just that key, or one task",
                ),
                None => refuse(
                    format!("{name} needs the inserts of other tasks"),
                    "move it to a second bolt, or use one task",
                ),
            };
        }
        for (ty, input) in &inputs {
            match (stages[0].inputs.get(ty), &input.grouping) {
                (None, _) | (Some(Route::All), Grouping::All) => {}
                (Some(Route::All), _) => {
                    return refuse(
                        format!("each needs every {ty} for its tables and variables, and {}", input.describe()),
                        "use an all grouping",
                    );
                }
                (_, Grouping::All) => {
                    return refuse(
                        format!("{}, so each would give the same rows", input.describe()),
                        "use another grouping",
                    );
                }
                _ => {}
            }
        }
        Ok(())
    }
}
