//! From an XSD to a type, by UNICORN's rules, since its clients' queries count on those: no arrays, few types, and
//! names without punctuation.

use roxmltree::{Document, Node};

use crate::machine::intake::{ARRIVAL, Settings};
use crate::machine::types::{Advertise, Attribute, declare};
use crate::problem::{Problem, Result};
use crate::shape::quoted;

/// The timestamp of a type that takes the time of arrival.
pub const IMPORT_TIME: &str = "ImportTime";

/// Every type has this list. It is always empty, since Wayside does not follow business processes.
pub const INSTANCES: &str = "ProcessInstances";

const MOST_ATTRIBUTES: usize = 10_000;
const MOST_DEPTH: usize = 32;

pub fn parse<'a>(what: &str, xml: &'a str) -> Result<Document<'a>> {
    let wrong = |why: &dyn std::fmt::Display| Problem::invalid(format_args!("{what} is not well-formed XML: {why}"));
    wayside_formats::check_xml_depth(xml).map_err(|why| wrong(&why))?;
    Document::parse(xml.trim_start_matches('\u{feff}').trim_start()).map_err(|why| wrong(&why))
}

fn joined(name: &str) -> String {
    name.split_whitespace().collect::<Vec<_>>().join("_")
}

/// An element's name as an attribute's.
pub fn cleaned(name: &str) -> String {
    joined(name).replace(|c: char| !c.is_ascii_alphanumeric() && c != '_', "")
}

pub fn type_name(schema_name: &str) -> Result<String> {
    let name = joined(schema_name);
    match (1..=90).contains(&name.len()) && name.chars().all(|c| c.is_alphanumeric() || "-_".contains(c)) {
        true => Ok(name),
        false => Err(Problem::invalid("the name of a type has 1 to 90 letters, digits, `-` and `_`")),
    }
}

fn elements<'a, 'b>(node: Node<'a, 'b>) -> Vec<Node<'a, 'b>> {
    let inner = |child: Node<'a, 'b>| match child.tag_name().name() {
        "element" => vec![child],
        "complexType" | "sequence" | "all" | "choice" => elements(child),
        _ => Vec::new(),
    };
    node.children().flat_map(inner).collect()
}

fn local(name: &str) -> &str {
    name.rsplit(':').next().unwrap_or_default()
}

fn attributes(parent: Node, depth: usize, count: &mut usize) -> Result<Vec<Attribute>> {
    let mut all: Vec<Attribute> = Vec::new();
    for element in elements(parent) {
        *count += 1;
        if *count > MOST_ATTRIBUTES || depth > MOST_DEPTH {
            return Err(Problem::invalid(format_args!(
                "the XSD has over {MOST_ATTRIBUTES} elements, or nests them over {MOST_DEPTH} deep or within themselves"
            )));
        }
        let reference = element.attribute("ref").map(local);
        let is_meant = |other: &Node| other.has_tag_name(element.tag_name()) && other.attribute("name") == reference;
        let referred = reference.and_then(|_| element.document().root_element().children().find(is_meant));
        let name = cleaned(reference.or(element.attribute("name")).unwrap_or_default());
        let element = referred.unwrap_or(element);
        let ty = match &*local(element.attribute("type").unwrap_or_default()).to_lowercase() {
            "date" | "datetime" | "time" => "timestamp",
            "byte" | "int" | "integer" | "long" => "long",
            "float" | "double" | "decimal" => "double",
            _ => "string",
        };
        let inner = Some(attributes(element, depth + 1, count)?).filter(|inner| !inner.is_empty());
        if !name.is_empty() && all.iter().all(|other| other.name != name) {
            all.push(Attribute { name, ty: inner.is_none().then(|| ty.into()), attributes: inner });
        }
    }
    Ok(all)
}

/// Makes the attribute at this path a timestamp, and adds it if the XSD has left it out.
fn make_time(all: &mut Vec<Attribute>, path: &[String]) {
    let Some((name, rest)) = path.split_first() else { return };
    let at = all.iter().position(|one| one.name == *name).unwrap_or_else(|| {
        all.push(Attribute { name: name.clone(), ty: None, attributes: None });
        all.len() - 1
    });
    match rest {
        [] => (all[at].ty, all[at].attributes) = (Some("timestamp".into()), None),
        _ => make_time(all[at].attributes.get_or_insert_default(), rest),
    }
}

pub fn advertisement(xsd: &str, schema_name: &str, timestamp: &str) -> Result<Advertise> {
    let (name, document) = (type_name(schema_name)?, parse("the XSD", xsd)?);
    let root = document.root_element().children().find(|child| child.tag_name().name() == "element");
    let root = root.ok_or_else(|| Problem::invalid("the XSD has no `xs:element` directly in its `xs:schema`"))?;
    let (mut all, arrives) = (attributes(root, 0, &mut 0)?, ["", "Current timestamp"].contains(&timestamp.trim()));
    let path: Vec<_> = if arrives { IMPORT_TIME } else { timestamp }.splitn(MOST_DEPTH, '.').map(cleaned).collect();
    make_time(&mut all, &path);
    all.retain(|attribute| attribute.name != INSTANCES);
    all.push(Attribute { name: INSTANCES.into(), ty: Some("int[]".into()), attributes: None });
    let mut epl = String::new();
    declare(&mut epl, &name, &all)?;
    if let [time] = &path[..] {
        epl = format!("{} starttimestamp {};\n", epl.trim_end().trim_end_matches(';'), quoted(time));
    }
    let time = Some(if arrives { ARRIVAL.into() } else { path.join(".") });
    Ok(Advertise { name, epl, settings: Some(Settings { time, ..Settings::default() }), dry_run: false })
}
