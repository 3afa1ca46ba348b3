//! A channel, as JSON, TOML and XML describe it.

use roxmltree::Node;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value as Json};
use utoipa::ToSchema;

use super::qualities::Qualities;
use crate::machine::types::{Attribute, declare};
use crate::problem::{Problem, Result};

/// The channel, there as soon as any other is, that tells of broken promises.
pub const EXCEPTION: &str = "ChannelException";

/// All channels share it, so that a rule can pass a header on.
pub const HEADER_TYPE: &str = "ChannelHeader";

/// The properties of `header`, which is the first of every channel's events. The last two are set by the servers.
pub const HEADER: [(&str, &str); 14] = [
    ("domain", "string"),
    ("type", "string"),
    ("name", "string"),
    ("source", "string"),
    ("priority", "int"),
    ("persistent", "boolean"),
    ("expiry", "timestamp"),
    ("earliest", "timestamp"),
    ("deadline", "timestamp"),
    ("place", "string"),
    ("zone", "string"),
    ("mode", "string"),
    ("via", "string"),
    ("sent", "timestamp"),
];

#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
#[schema(as = ChannelKind)]
pub enum Kind {
    /// Each consumer gets all that it asks for.
    #[default]
    Topic,
    /// Each event goes to one consumer, and waits until there is one.
    Queue,
}

/// Which way events pass the gateway.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
pub enum Flow {
    /// From the segment to the server.
    In,
    Out,
    Both,
}

#[derive(Clone, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
#[schema(as = ChannelDefinition)]
pub struct Definition {
    pub kind: Kind,
    /// Beside `header` and `body`. More can be added later, at the end.
    pub attributes: Vec<Attribute>,
    pub qualities: Qualities,
    /// The multicast or CAN segment, of those in the settings file, that it is bound to.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub segment: Option<String>,
    /// The default is `both`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub flow: Option<Flow>,
}

pub fn attribute((name, ty): (&str, &str)) -> Attribute {
    Attribute { name: name.into(), ty: Some(ty.into()), attributes: None }
}

/// XML attributes and child elements alike are keys, and each `attribute` element is an item of `attributes`.
fn json_of(element: Node) -> Json {
    let value = |name: &str, text: &str| match name {
        "persistent" | "priority" | "max_length" | "batch" | "omissions" => text.trim().parse().unwrap_or(text.into()),
        _ => Json::from(text.trim()),
    };
    let own = element.attributes().filter(|one| one.namespace().is_none());
    let mut object: Map<_, _> = own.map(|one| (one.name().into(), value(one.name(), one.value()))).collect();
    for child in element.children().filter(Node::is_element) {
        match (child.tag_name().name(), child.text().filter(|text| !text.trim().is_empty())) {
            ("attribute", _) => {
                object
                    .entry("attributes")
                    .or_insert(Json::Array(Vec::new()))
                    .as_array_mut()
                    .into_iter()
                    .for_each(|all| all.push(json_of(child)));
            }
            ("attributes", _) => object.extend(json_of(child).as_object().cloned().unwrap_or_default()),
            (name, Some(text)) => _ = object.insert(name.into(), value(name, text)),
            (name, None) => _ = object.insert(name.into(), json_of(child)),
        }
    }
    object.into()
}

impl Definition {
    /// Tells the format from the first character.
    pub fn parse(text: &str) -> Result<Definition> {
        let wrong = |format, why: &dyn std::fmt::Display| Problem::invalid(format_args!("in the {format}: {why}"));
        match text.trim_start().as_bytes().first() {
            Some(b'{') => serde_json::from_str(text).map_err(|why| wrong("JSON", &why)),
            Some(b'<') => {
                let document = crate::unicorn::parse_xml("the description", text)?;
                let mut json = json_of(document.root_element());
                // The route names the channel.
                json.as_object_mut().map(|keys| keys.remove("name"));
                serde_json::from_value(json).map_err(|why| wrong("XML", &why))
            }
            _ if text.lines().all(|line| line.trim().is_empty() || line.trim().starts_with('#')) => {
                Err(Problem::invalid("the description is empty; with curl, send a file as `--data-binary @FILE`"))
            }
            _ => toml::from_str(text).map_err(|why| wrong("TOML", &crate::config::toml_fault(text, &why))),
        }
    }

    pub fn of_exceptions() -> Definition {
        let texts = ["channel", "kind", "consumer", "source", "detail"].map(|name| (name, "string"));
        let attributes = texts.into_iter().chain([("message", "long"), ("times", "long")]).map(attribute).collect();
        Definition { attributes, ..Definition::default() }
    }

    /// The `create schema` statements for the events of a channel of this name.
    pub fn declaration(&self, name: &str) -> Result<String> {
        if self.attributes.iter().any(|one| ["header", "body"].contains(&&*one.name)) {
            return Err(Problem::invalid("every event has a `header` and a `body`; give the attribute another name"));
        }
        let header = attribute(("header", HEADER_TYPE));
        let (all, mut epl) =
            ([&[header], &self.attributes[..], &[attribute(("body", "string"))]].concat(), String::new());
        if name == EXCEPTION {
            declare(&mut epl, HEADER_TYPE, &HEADER.map(attribute))?;
        }
        declare(&mut epl, name, &all).map(|()| epl)
    }
}
