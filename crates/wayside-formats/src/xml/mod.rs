//! XML records, one at a time and in constant memory, handed over as JSON.
//!
//! Attributes and children become members under their local names, and repeated children an array. An element with
//! only text is a string; one that has more keeps its text as `value`.

mod names;
mod outline;
mod tokens;

use std::io::Read;
use std::rc::Rc;

use indexmap::IndexMap;
use serde_json::value::RawValue;

pub(crate) use self::names::{NAMESPACE, decoded, element_name, write_escaped};
use self::outline::Outline;
use self::tokens::{Token, Tokens};
use crate::archive::stem;
use crate::bytes::Pass;
use crate::error::{Quoted, list};
use crate::input::Origin;
use crate::json::{Feed, write_key, write_text};
use crate::layout::fold;
use crate::text::utf8;
use crate::{Binding, Error, Setting};

/// How much of a document is looked at to find its records.
const HEAD_BYTES: u64 = 1 << 20;

type Attributes = Vec<(String, String)>;

pub(crate) struct Elements {
    tokens: Tokens,
    /// The folded names that lead to a record, ending with its own. Empty if the root is the record.
    path: Vec<String>,
    /// The folded names of the elements that are open.
    open: Vec<String>,
    /// Until a record is found, the names that were met instead.
    others: Option<Vec<String>>,
    wanted: String,
    likely_records: Option<String>,
    is_exported: bool,
    /// The type that the present document names.
    located: Option<String>,
    /// `None` in a survey.
    binding: Option<Binding>,
    line: u64,
    record: Vec<u8>,
}

struct Element {
    attributes: Attributes,
    children: IndexMap<String, Vec<Element>>,
    /// With that of its children, if it has text of its own beside them.
    text: String,
    has_text: bool,
}

impl Elements {
    pub fn open(origin: &Rc<Origin>, pass: Pass, binding: Option<&Binding>) -> Result<Elements, Error> {
        let head = origin.text(if pass == Pass::Last { Pass::Ahead } else { pass })?.take(HEAD_BYTES);
        let outline = Outline::of(Tokens::new(Box::new(head)), origin.bytes.is_whole())?;
        let located = |binding: &Binding| {
            let name = outline.located.as_ref()?;
            binding.types.iter().find(|schema| fold(&schema.name) == fold(name)).cloned()
        };
        let schema = binding.and_then(|binding| binding.default_type.clone().or_else(|| located(binding)));
        let (records, likely_records) = outline.records(&origin.options, schema.as_deref());
        let wanted = records.unwrap_or_default();
        let steps = wanted.split('/').filter(|step| !step.is_empty());
        let path: Vec<String> = steps.map(|step| fold(local(step))).collect();
        Ok(Elements {
            tokens: Tokens::new(origin.text(pass)?),
            others: (!path.is_empty() && !outline.is_exported).then(Vec::new),
            path,
            open: Vec::new(),
            wanted,
            likely_records,
            is_exported: outline.is_exported,
            located: None,
            binding: binding.cloned(),
            line: 1,
            record: Vec::new(),
        })
    }

    /// Goes to the start of the next record.
    fn advance(&mut self) -> Result<Option<(String, Attributes)>, Error> {
        loop {
            self.tokens.begin_record();
            let (name, attributes) = match self.tokens.next()? {
                Some(Token::Start(name, attributes)) => (name, attributes),
                Some(Token::End) => {
                    self.open.pop();
                    continue;
                }
                Some(Token::Text(_)) => continue,
                None => return Ok(None),
            };
            if self.open.is_empty() {
                self.located = located_type(&attributes);
            }
            self.open.push(fold(&name));
            if if self.is_exported { self.open.len() == 2 } else { self.open.ends_with(&self.path) } {
                self.open.pop();
                (self.line, self.others) = (self.tokens.line, None);
                return Ok(Some((name, attributes)));
            }
            let others = self.others.as_mut().filter(|others| others.len() <= 20 && !others.contains(&name));
            others.into_iter().for_each(|others| others.push(name.clone()));
        }
    }

    fn element(&mut self, attributes: Attributes) -> Result<Element, Error> {
        let mut element = Element { attributes, children: IndexMap::new(), text: String::new(), has_text: false };
        loop {
            match self.tokens.next()? {
                Some(Token::Start(name, attributes)) => {
                    let child = self.element(attributes)?;
                    if child.has_text {
                        element.text += &child.text;
                    }
                    element.children.entry(name).or_default().push(child);
                }
                Some(Token::Text(text)) => {
                    element.has_text |= !text.trim_ascii().is_empty();
                    element.text += &text;
                }
                _ => return Ok(element),
            }
        }
    }

    /// The type that the user gave goes first, then the one that the document names, then the element's own name.
    fn type_name(&self, element: &str) -> Result<Option<String>, Error> {
        let binding = match &self.binding {
            _ if self.is_exported => return Ok(Some(decoded(element))),
            None => return Ok(self.located.clone()),
            Some(binding) if binding.default_type.is_some() => return Ok(None),
            Some(binding) => binding,
        };
        let known = |name: &str| {
            let names = || binding.types.iter().map(|schema| &schema.name);
            names().find(|known| *known == name).or_else(|| names().find(|known| fold(known) == fold(name))).cloned()
        };
        let name = self.located.as_deref().and_then(known).or_else(|| known(element)).or(self.located.clone());
        let complaint = "is not an event type, and no `xsi:noNamespaceSchemaLocation` names one";
        name.map(Some).ok_or_else(|| Error::value(element, complaint).needs(Setting::Type))
    }
}

impl Feed for Elements {
    fn next(&mut self) -> Result<Option<&str>, Error> {
        let Some((name, attributes)) = self.advance()? else {
            let Some(others) = self.others.take() else { return Ok(None) };
            let message = format!("there is no element {}, among {}", Quoted(&self.wanted), list(others));
            return Err(Error::new(message).needs(Setting::Records).fatal());
        };
        let element = self.element(attributes)?;
        self.tokens.begin_record().map_or(Ok(()), Err)?;
        let is_row = self.is_exported && element.attribute("w:time").is_none();
        let type_name = if is_row { None } else { self.type_name(&name)? };
        let out = &mut self.record;
        out.clear();
        out.push(b'{');
        let time = element.attribute("w:time").filter(|_| self.is_exported);
        for (key, text) in [("@type", type_name.as_deref()), ("@time", time)] {
            if let Some(text) = text {
                write_key(out, key);
                write_text(out, text);
            }
        }
        if self.is_exported && element.attribute("w:removed") == Some("true") {
            out.extend(b",\"@removed\":true");
        }
        element.write_members(out, self.is_exported)?;
        out.push(b'}');
        utf8(out).map(Some)
    }

    fn line(&self) -> u64 {
        self.line
    }

    fn takes_any_type(&self) -> bool {
        !self.is_exported
    }

    fn likely_records(&self) -> Option<&str> {
        self.likely_records.as_deref().filter(|_| !self.is_exported)
    }
}

impl Element {
    fn attribute(&self, name: &str) -> Option<&str> {
        self.attributes.iter().find(|(key, _)| key == name).map(|(_, value)| value.as_str())
    }

    fn data(&self, is_exported: bool) -> impl Iterator<Item = (&str, &str)> {
        let all = self.attributes.iter().filter(move |_| !is_exported);
        all.filter_map(|(name, value)| Some((data_name(name)?, value.as_str())))
    }

    /// In an export, text is exactly as it stands, `w:json` marks a value as JSON, and `w:lists` names the arrays that
    /// would not be seen as such.
    fn write(&self, out: &mut Vec<u8>, is_exported: bool) -> Result<(), Error> {
        let is_nil = |(name, value): &(String, String)| name.ends_with(":nil") && matches!(value.trim(), "true" | "1");
        if self.attributes.iter().any(is_nil) {
            out.extend(b"null");
        } else if is_exported && self.attribute("w:json").is_some() {
            let text = decoded(&self.text);
            let json = serde_json::from_str::<&RawValue>(&text).map_err(|_| Error::value(&text, "is not JSON"))?;
            out.extend(json.get().as_bytes());
        } else if !self.children.is_empty() || self.data(is_exported).next().is_some() || self.lists().next().is_some()
        {
            out.push(b'{');
            self.write_members(out, is_exported)?;
            out.push(b'}');
        } else if is_exported {
            write_text(out, &decoded(&self.text));
        } else {
            write_text(out, self.text.trim_ascii());
        }
        Ok(())
    }

    fn lists(&self) -> impl Iterator<Item = &str> {
        self.attribute("w:lists").unwrap_or_default().split_whitespace()
    }

    fn write_members(&self, out: &mut Vec<u8>, is_exported: bool) -> Result<(), Error> {
        let mut has_value = self.children.contains_key("value");
        for (name, value) in self.data(is_exported) {
            has_value |= name == "value";
            let is_taken = self.children.contains_key(name);
            write_key(out, &if is_taken { format!("{name}_attribute") } else { name.to_owned() });
            write_text(out, value.trim_ascii());
        }
        if self.has_text {
            write_key(out, if has_value { "text" } else { "value" });
            write_text(out, self.text.trim_ascii());
        }
        let empty = self.lists().filter(|name| !self.children.contains_key(*name)).map(|name| (name, &[][..]));
        for (name, all) in self.children.iter().map(|(name, all)| (name.as_str(), &all[..])).chain(empty) {
            write_key(out, &if is_exported { decoded(name) } else { name.to_owned() });
            let is_list = all.len() != 1 || self.lists().any(|listed| listed == name);
            out.extend(is_list.then_some(b'['));
            for (index, child) in all.iter().enumerate() {
                out.extend((index > 0).then_some(b','));
                child.write(out, is_exported)?;
            }
            out.extend(is_list.then_some(b']'));
        }
        Ok(())
    }
}

pub(crate) fn local(name: &str) -> &str {
    name.rsplit(':').next().unwrap_or(name)
}

/// The local name of an attribute, unless it is about XML itself.
fn data_name(name: &str) -> Option<&str> {
    match name.split_once(':') {
        Some(("xmlns" | "xsi", _) | ("xml", "space") | (_, "nil" | "schemaLocation" | "noNamespaceSchemaLocation")) => {
            None
        }
        Some((_, local)) => Some(local),
        None => Some(name).filter(|name| *name != "xmlns"),
    }
}

/// `Truck` for `xsi:noNamespaceSchemaLocation="schemas/Truck.xsd"`.
fn located_type(attributes: &[(String, String)]) -> Option<String> {
    let (_, location) = attributes.iter().find(|(name, _)| local(name) == "noNamespaceSchemaLocation")?;
    Some(stem(location.trim()).to_owned()).filter(|name| !name.is_empty())
}

/// Refuses a document that nests too deep for a parser that recurses.
pub fn check_depth(text: &str) -> Result<(), Error> {
    use quick_xml::events::Event::{End, Eof, Start};
    let (mut reader, mut depth) = (quick_xml::Reader::from_str(text), 0usize);
    while depth <= 4 * crate::MAX_DEPTH {
        match reader.read_event() {
            Ok(Start(_)) => depth += 1,
            Ok(End(_)) => depth = depth.saturating_sub(1),
            Ok(Eof) | Err(_) => return Ok(()),
            _ => {}
        }
    }
    Err(Error::new(format!("elements nest deeper than the limit of {}", 4 * crate::MAX_DEPTH)).fatal())
}
