//! Where a bolt's rules come from, and how an engine is brought in line with them.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::time::Duration;

use wayside_engine::{Engine, Error};

use crate::Stop;
use crate::client::Server;

const POLL: Duration = Duration::from_secs(1);

/// By name: the text of each, and whether it is paused.
pub type Modules = BTreeMap<String, (String, bool)>;

pub enum Repository {
    Files(PathBuf),
    Server(Server),
}

fn is_module(path: &Path) -> bool {
    let is_hidden = path.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"."));
    path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("epl")) && !is_hidden
}

impl Repository {
    pub fn read(&self) -> Result<Modules, String> {
        match self {
            Repository::Files(path) => {
                let mut files = vec![path.clone()];
                if path.is_dir() {
                    let entries = std::fs::read_dir(path).and_then(|all| all.map(|entry| Ok(entry?.path())).collect());
                    files = entries.map_err(|error| format!("cannot read {}: {error}", path.display()))?;
                    files.retain(|file| is_module(file));
                }
                files.iter().map(|file| Ok((file.display().to_string(), (crate::text::read(file)?, false)))).collect()
            }
            Repository::Server(server) => {
                let answer =
                    server.request("GET", "/repository").json(&[]).map_err(|failure| match Stop::from(failure) {
                        Stop::Failed(message) => {
                            console::strip_ansi_codes(&message).trim_start_matches("error: ").to_owned()
                        }
                        other => format!("{other:?}"),
                    })?;
                let module = |it: &serde_json::Value| {
                    Some((it["name"].as_str()?.into(), (it["epl"].as_str()?.into(), it["paused"] == true)))
                };
                Ok(answer["modules"].as_array().into_iter().flatten().filter_map(module).collect())
            }
        }
    }

    /// Tells of each change, for as long as that is wanted. It must be seen twice, since a file may be half written.
    pub fn follow(&self, modules: Modules, tell: impl Fn(Result<Modules, String>) -> bool) {
        let (mut told, mut seen) = (Ok(modules.clone()), Ok(modules));
        loop {
            std::thread::sleep(if seen == told { POLL } else { POLL / 5 });
            let before = std::mem::replace(&mut seen, self.read());
            if seen == before && seen != told {
                told = before;
                if !tell(told.clone()) {
                    return;
                }
            }
        }
    }
}

/// Modules may need each other in any order, so those that fail are tried again as long as others succeed.
pub fn apply(engine: &mut Engine, old: &Modules, new: &Modules) -> Result<(), String> {
    let epl = |modules: &Modules, name: &String| modules.get(name).map(|(epl, _)| epl.clone());
    let gone = old.keys().filter(|name| !new.contains_key(*name));
    let mut left: Vec<&String> = gone.chain(new.keys().filter(|name| epl(old, name) != epl(new, name))).collect();
    while !left.is_empty() {
        let (count, mut failure) = (left.len(), None);
        left.retain(|name| {
            let text = epl(new, name);
            let done = match (&text, old.contains_key(*name)) {
                (None, _) => engine.undeploy(name),
                (Some(text), true) => engine.replace(name, text).map(drop),
                (Some(text), false) => engine.deploy(name, text).map(drop),
            };
            let Err(error) = done else { return false };
            failure.get_or_insert(match error {
                Error::Epl(error) => error
                    .render(name, &text.unwrap_or_default(), false, false)
                    .trim_start_matches("error")
                    .trim_start_matches(": ")
                    .into(),
                other => other.to_string(),
            });
            true
        });
        failure.filter(|_| left.len() == count).map_or(Ok(()), Err)?;
    }
    let statements: Vec<_> = engine.statements().cloned().collect();
    let any_named = statements.iter().any(|statement| statement.named);
    for statement in statements {
        engine.listen(
            statement.id,
            (if any_named { statement.named } else { statement.is_select }) && !new[&statement.module].1,
        );
    }
    Ok(())
}
