//! The rules of a job: files that it takes as they are, and a folder or a server that it follows.

use std::fs;
use std::path::{Path, PathBuf};

use serde_json::{Value as Json, json};
use wayside_engine::{Engine, Options};

use super::{TOKEN, cannot_write, location, token, url};
use crate::client::Connection;
use crate::rules::Rules;
use crate::{Stop, text};

/// What the names of the modules that jobs deploy on a server start with.
const OWN_MODULES: &str = "flink.";

pub struct Repository {
    /// All modules as they are now, each in a file, in an order in which they compile if there is any.
    pub paths: Vec<PathBuf>,
    /// From this one on, they are those that are followed.
    first_followed: usize,
    /// The folder or the server, for `Submit.java`.
    pub followed: Json,
}

impl Repository {
    /// `event_server` is the one that WAYSIDE_TOKEN is for, if the job has any.
    pub fn open(arguments: &[PathBuf], event_server: Option<&str>, scratch: &Path) -> Result<Repository, Stop> {
        let (live, files): (Vec<_>, Vec<_>) =
            arguments.iter().cloned().partition(|it| url(it).is_some() || it.is_dir());
        let (followed, modules) = match &live[..] {
            [] => (json!({}), Vec::new()),
            [one] if let Some(url) = url(one) => {
                let others = if event_server.is_none_or(|other| other == url) { TOKEN } else { &[] };
                let token = token(&[&["WAYSIDE_RULES_TOKEN"], others].concat(), url)?;
                (json!({ "url": url, "token": token }), fetch(url, &token, scratch)?)
            }
            [folder] => (json!({ "folder": location(folder)? }), list(folder, &files)?),
            _ => return Err(Stop::failed("a job follows one folder or one server; give the other rules as files")),
        };
        Ok(Repository { first_followed: files.len(), paths: [files, modules].concat(), followed })
    }

    /// The modules that are not followed. A file's is named as in a folder, so that its state outlives a move.
    pub fn fixed(&self, rules: &Rules) -> Result<Vec<Json>, Stop> {
        let (mut names, mut modules) = (Vec::new(), Vec::new());
        for (path, epl) in rules.modules() {
            let name = Path::new(path).file_stem().unwrap_or_default().to_string_lossy();
            if names.contains(&name) {
                return Err(Stop::failed(format!("two modules would be called `{name}`; rename {path}")));
            }
            if !self.paths[self.first_followed..].iter().any(|followed| followed == Path::new(path)) {
                modules.push(json!({ "name": name, "epl": epl }));
            }
            names.push(name);
        }
        Ok(modules)
    }
}

/// Saves a server's modules.
fn fetch(url: &str, token: &str, scratch: &Path) -> Result<Vec<PathBuf>, Stop> {
    let answer = Connection::to(url, token).open()?.request("GET", "/repository").json(&[])?;
    let modules = answer["modules"].as_array().into_iter().flatten();
    let modules = modules.filter_map(|module| module["name"].as_str().zip(module["epl"].as_str()));
    let save = |(name, epl): (&str, &str)| {
        let path = scratch.join(format!("{}.epl", name.replace(['/', '\\'], "_")));
        fs::write(&path, epl).map(|()| path).map_err(cannot_write)
    };
    modules.filter(|(name, _)| !name.starts_with(OWN_MODULES)).map(save).collect()
}

/// A folder's modules, each after those that it needs. Any that do not compile come last.
fn list(folder: &Path, before: &[PathBuf]) -> Result<Vec<PathBuf>, Stop> {
    let paths = fs::read_dir(folder).and_then(|entries| entries.map(|entry| Ok(entry?.path())).collect());
    let mut left: Vec<PathBuf> = paths.map_err(|e| Stop::failed(format!("cannot read {}: {e}", folder.display())))?;
    left.retain(|path| {
        let is_hidden = path.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"."));
        path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("epl")) && !is_hidden && path.is_file()
    });
    left.sort();
    let (mut engine, mut ordered) = (Engine::new(Options::default()), Vec::new());
    let mut deploys =
        |path: &PathBuf| text::read(path).is_ok_and(|epl| engine.deploy(&path.display().to_string(), &epl).is_ok());
    before.iter().for_each(|path| _ = deploys(path));
    loop {
        let count = ordered.len();
        ordered.extend(left.extract_if(.., |path| deploys(path)));
        if ordered.len() == count {
            return Ok([ordered, left].concat());
        }
    }
}
