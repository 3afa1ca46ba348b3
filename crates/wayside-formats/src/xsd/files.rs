//! The files of a schema, and what they define by name.

use std::cell::Cell;
use std::collections::HashMap;
use std::io::Read;
use std::rc::Rc;

use roxmltree::{Document, Node, ParsingOptions};

use crate::bytes::{Bytes, Pass};
use crate::error::{Notes, Quoted, list};
use crate::input::Origin;
use crate::layout::fold;
use crate::text::utf8;
use crate::xml::{NAMESPACE, check_depth, local};
use crate::{Error, MAX_RECORD_BYTES, Options};

pub(super) const XS: &str = "http://www.w3.org/2001/XMLSchema";

const MAX_FILE_BYTES: usize = 4 * MAX_RECORD_BYTES;

/// A document in any encoding, as text.
pub fn text(bytes: &[u8]) -> Result<String, Error> {
    if bytes.len() > MAX_FILE_BYTES {
        return Err(
            Error::new(format!("the document is larger than the limit of {} MiB", MAX_FILE_BYTES >> 20)).fatal()
        );
    }
    let (bytes, options) = (Bytes::held(Box::<[u8]>::from(bytes)), Options::default());
    let mut text = Vec::new();
    Rc::new(Origin { bytes, options, encoding: Cell::new(None), notes: Notes::default() })
        .text(Pass::Last)?
        .read_to_end(&mut text)?;
    Ok(utf8(&text).map_err(Error::fatal)?.trim_start().to_owned())
}

fn parse<'a>(name: &str, text: &'a Result<String, Error>) -> Result<Document<'a>, Error> {
    let text = text.as_ref().map_err(Error::clone)?;
    check_depth(text).map_err(|error| error.in_part(name))?;
    let options = ParsingOptions { allow_dtd: true, nodes_limit: 2_000_000, ..ParsingOptions::default() };
    let refusal = match Document::parse_with_options(text, options) {
        Ok(document) if document.root_element().tag_name().name() == "schema" => return Ok(document),
        Ok(document) => Error::value(document.root_element().tag_name().name(), "is its root, so this is not an XSD"),
        Err(error) => Error::new(format!("invalid XML: {}", error.to_string().escape_debug())),
    };
    Err(refusal.in_part(name).fatal())
}

/// The first file and all that it refers to, and a warning for each that is missing.
pub(super) fn reachable<'a>(
    files: &[(&str, &[u8])],
    texts: &'a [Result<String, Error>],
) -> Result<(Vec<Document<'a>>, Vec<Error>), Error> {
    let paths: Vec<Vec<&str>> = files.iter().map(|(name, _)| normal(Vec::new(), name)).collect();
    let (mut order, mut documents, mut missing) = (vec![0], Vec::new(), Vec::new());
    while let Some(&index) = order.get(documents.len()) {
        let document = parse(files[index].0, &texts[index])?;
        let links = children(document.root_element());
        for link in links.filter(|link| ["include", "import", "redefine", "override"].contains(&kind(*link))) {
            let location = link.attribute("schemaLocation").unwrap_or_default().trim();
            let wanted = normal(paths[index][..paths[index].len().saturating_sub(1)].to_vec(), location);
            // An upload has lost its folders, and an address on the web stands for a file of that name.
            let likeness =
                |path: &Vec<&str>| path.iter().rev().zip(wanted.iter().rev()).take_while(|(a, b)| a == b).count();
            let by_name = (0..paths.len()).rev().filter(|&other| !location.is_empty() && likeness(&paths[other]) > 0);
            let by_namespace = || {
                let quoted =
                    ['"', '\''].map(|q| format!("targetNamespace={q}{}{q}", link.attribute("namespace").unwrap_or("")));
                texts.iter().position(|text| text.as_ref().is_ok_and(|text| quoted.iter().any(|it| text.contains(it))))
            };
            match by_name.max_by_key(|&other| likeness(&paths[other])).or_else(by_namespace) {
                Some(found) if !order.contains(&found) => order.push(found),
                None if !location.is_empty() && !location.ends_with("/xml.xsd") => missing.push(location.to_owned()),
                _ => {}
            }
        }
        documents.push(document);
    }
    let message = format!("the XSD refers to {}, which it was not given with; nothing is fetched", list(&missing));
    Ok((documents, (!missing.is_empty()).then(|| Error::new(message)).into_iter().collect()))
}

fn normal<'a>(mut folder: Vec<&'a str>, path: &'a str) -> Vec<&'a str> {
    for step in path.split(['/', '\\']) {
        match step {
            "" | "." => {}
            ".." => _ = folder.pop(),
            _ => folder.push(step),
        }
    }
    folder
}

pub(super) fn children<'a>(node: Node<'a, 'a>) -> impl Iterator<Item = Node<'a, 'a>> {
    node.children().filter(Node::is_element)
}

pub(super) fn kind<'a>(node: Node<'a, 'a>) -> &'a str {
    node.tag_name().name()
}

/// Some generators leave a prefix in the name.
pub(super) fn name<'a>(node: Node<'a, 'a>) -> &'a str {
    local(node.attribute("name").or(node.attribute("ref")).unwrap_or_default().trim())
}

/// An attribute with which [`write`](super::write) says what XML Schema cannot.
pub(super) fn own<'a>(node: Node<'a, 'a>, attribute: &str) -> Option<&'a str> {
    node.attribute((NAMESPACE, attribute))
}

fn target<'a>(node: Node<'a, 'a>) -> Option<&'a str> {
    node.document().root_element().attribute("targetNamespace")
}

pub(super) struct Definitions<'a> {
    documents: &'a [Document<'a>],
    /// By kind and local name. Simple and complex types are of the kind `type`.
    named: HashMap<(&'a str, &'a str), Vec<Node<'a, 'a>>>,
    /// The elements that may stand in for the one of this name.
    pub substitutes: HashMap<&'a str, Vec<Node<'a, 'a>>>,
}

impl<'a> Definitions<'a> {
    pub fn of(documents: &'a [Document<'a>]) -> Definitions<'a> {
        let mut all = Definitions { documents, named: HashMap::new(), substitutes: HashMap::new() };
        for node in documents.iter().flat_map(|document| children(document.root_element())) {
            let kind = if kind(node).ends_with("Type") { "type" } else { kind(node) };
            all.named.entry((kind, name(node))).or_default().push(node);
            if let Some(head) = node.attribute("substitutionGroup") {
                all.substitutes.entry(local(head)).or_default().push(node);
            }
        }
        all
    }

    /// What a name in `from` refers to. If its namespace has nothing of that name, any other will do.
    pub fn find(&self, kind: &'a str, from: Node<'a, 'a>, qualified: &'a str) -> Option<Node<'a, 'a>> {
        let prefix = qualified.trim().split_once(':').map(|(prefix, _)| prefix);
        let namespace = from.lookup_namespace_uri(prefix);
        let found = self.named.get(&(kind, local(qualified.trim())))?;
        let exact = found.iter().find(|node| target(**node) == namespace);
        exact.or(found.first().filter(|_| namespace != Some(XS) || prefix.is_none())).copied()
    }

    /// The element or the type that describes an event.
    pub fn root(
        &self,
        wanted: Option<&str>,
        type_name: &str,
        warnings: &mut Vec<Error>,
    ) -> Result<Node<'a, 'a>, Error> {
        let everything = || self.documents.iter().flat_map(Document::descendants).filter(Node::is_element);
        let globals = |count| {
            let tops = self.documents.iter().take(count).flat_map(|document| children(document.root_element()));
            tops.filter(|node| kind(*node) == "element").collect::<Vec<_>>()
        };
        let (own, all) = (globals(1), globals(usize::MAX));
        let tops = if own.is_empty() { &all } else { &own };
        let names = list(tops.iter().map(|node| name(*node)));
        if let Some(wanted) = wanted {
            let is_definition =
                |node: &Node| node.has_attribute("name") && ["element", "complexType"].contains(&kind(*node));
            let candidates = || all.iter().copied().chain(everything().filter(is_definition));
            let found = candidates().find(|node| name(*node) == local(wanted));
            let missing =
                || Error::new(format!("the XSD has no element {}; at its top are {names}", Quoted(wanted))).fatal();
            return found.or_else(|| candidates().find(|node| fold(name(*node)) == fold(wanted))).ok_or_else(missing);
        }
        let referred: std::collections::HashSet<&str> =
            everything().filter_map(|node| node.attribute("ref")).map(local).collect();
        let is_free = |node: &&Node| !referred.contains(name(**node)) && !node.has_attribute("substitutionGroup");
        let free: Vec<&Node> = tops.iter().filter(is_free).collect();
        if let Some(called) = tops.iter().find(|node| fold(name(**node)) == fold(type_name)) {
            return Ok(*called);
        }
        let first = free.first().copied().or(tops.first());
        let first =
            *first.ok_or_else(|| Error::new("the XSD has no element at its top; name one of its types").fatal())?;
        if free.len() > 1 {
            warnings
                .push(Error::new(format!("of the elements {names}, {} is taken for the event", Quoted(name(first)))));
        }
        Ok(first)
    }
}
