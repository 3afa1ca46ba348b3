//! What a Wayside server must know to feed the job, and to take its rows.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};
use wayside_engine::shard::Stage;
use wayside_engine::{Engine, Kind, Statement, Type};

/// The types that the rules read and do not insert themselves, each with those of them that are its subtypes.
pub fn inputs(engine: &Engine, stages: &[Stage]) -> BTreeMap<String, Vec<String>> {
    let explained = engine.statements().filter_map(|statement| engine.explain(statement.id).ok());
    let written: BTreeSet<String> = explained.flat_map(|explanation| explanation.writes).collect();
    let mut types = engine.declared();
    types.retain(|ty| {
        let is_read = stages.iter().flat_map(|stage| stage.inputs.keys()).any(|name| ty.schema.is_a(name));
        ty.kind == Kind::Stream && is_read && !written.contains(&ty.schema.name)
    });
    let subtypes = |name: &str| {
        let subtypes = types.iter().filter(|ty| ty.schema.name != name && ty.schema.is_a(name));
        subtypes.map(|ty| ty.schema.name.clone()).collect()
    };
    types.iter().map(|ty| (ty.schema.name.clone(), subtypes(&ty.schema.name))).collect()
}

/// The type as which a statement's rows are published.
pub fn type_name(prefix: &str, statement: &str) -> String {
    format!("{prefix}{}", statement.replace('`', "'"))
}

/// The columns and their types, by the name of every statement that has ever given rows. None is forgotten, since a
/// server refuses to remove a type that a subscription uses.
#[derive(Default, Serialize, Deserialize)]
pub struct ResultTypes(BTreeMap<String, Vec<(String, String)>>);

/// A nested event is declared as a map, so that it does not clash with the server's own type of that name.
fn spelled(ty: &Type) -> String {
    match ty {
        Type::Array(item) => spelled(item) + "[]",
        Type::Row(_) => Type::Map.to_string(),
        Type::Null => Type::Any.to_string(),
        plain => plain.to_string(),
    }
}

impl ResultTypes {
    /// Statements of one name share a type, which has the columns of them all.
    pub fn update(&mut self, statements: &[&Statement]) {
        let mut types: BTreeMap<String, Vec<(String, String)>> = BTreeMap::new();
        for (name, schema) in statements.iter().filter_map(|it| Some((&it.name, it.schema.as_ref()?))) {
            let columns = types.entry(name.clone()).or_default();
            for field in &schema.fields {
                match columns.iter_mut().find(|(column, _)| *column == field.name) {
                    Some((_, ty)) if *ty == spelled(&field.ty) => {}
                    Some((_, ty)) => *ty = Type::Any.to_string(),
                    None => columns.push((field.name.clone(), spelled(&field.ty))),
                }
            }
        }
        self.0.append(&mut types);
    }

    /// Declares the types, and perhaps for each a statement with the original's name, to subscribe to in its place.
    pub fn module(&self, prefix: &str, with_statements: bool) -> String {
        let declare = |(name, columns): (&String, &Vec<(String, String)>)| {
            let columns: Vec<String> =
                columns.iter().map(|(column, ty)| format!("`{}` {ty}", column.replace('`', "'"))).collect();
            let (ty, columns) = (type_name(prefix, name), columns.join(", "));
            let name = name.replace('\\', r"\\").replace('\'', r"\'");
            let statement = with_statements.then(|| format!("@name('{name}') select * from `{ty}`;\n"));
            format!("create schema `{ty}`({columns});\n{}", statement.unwrap_or_default())
        };
        self.0.iter().map(declare).collect()
    }
}
