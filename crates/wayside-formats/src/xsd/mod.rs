//! Event types from XML Schema, and back.
//!
//! An XSD is read for the shape of its documents and never to validate them, so one that a validator refuses mostly
//! still gives a type. Only the files that are handed in are read.
//!
//! ```
//! use wayside_formats::{declaration, xsd};
//!
//! let file = r#"<schema xmlns="http://www.w3.org/2001/XMLSchema"><element name="truck"><complexType>
//!     <sequence><element name="seen" type="dateTime"/><element name="stop" type="string" maxOccurs="9"/></sequence>
//! </complexType></element></schema>"#;
//! let mut choice = xsd::Choice::default();
//! choice.time = Some("seen".into());
//! let (truck, _warnings) = xsd::read(&[("Truck.xsd", file.as_bytes())], &choice)?;
//! assert_eq!(declaration(&truck), "create schema Truck(seen timestamp, stop string[]) starttimestamp seen;\n");
//! # Ok::<(), wayside_formats::Error>(())
//! ```

mod choice;
pub(crate) mod files;
mod types;
mod write;

use std::rc::Rc;

use wayside_event::Schema;

pub use self::choice::Choice;
use self::files::{Definitions, own};
use self::types::Types;
pub use self::write::write;
use crate::Error;
use crate::archive::stem;
use crate::survey::tidy;

/// How often a type is unfolded within itself. Below that, its element is a `map`.
pub const MAX_RECURSION: usize = 3;

/// The type that the first of these files describes, and the warnings about it. Each file comes with its name or path,
/// by which `include` and `import` find the others.
pub fn read(files: &[(&str, &[u8])], choice: &Choice) -> Result<(Rc<Schema>, Vec<Error>), Error> {
    let (main, _) = files.first().ok_or_else(|| Error::new("there is no XSD").fatal())?;
    let name = choice.name.clone().unwrap_or_else(|| tidy(stem(main)));
    let texts = files.iter().map(|(name, bytes)| files::text(bytes).map_err(|error| error.in_part(name)));
    let texts: Vec<Result<String, Error>> = texts.collect();
    let (documents, mut warnings) = files::reachable(files, &texts)?;
    let definitions = Definitions::of(&documents);
    let root = definitions.root(choice.element.as_deref(), &name, &mut warnings)?;
    let mut types = Types::new(&definitions, &name);
    let fields = types.root(root)?;
    warnings.append(&mut types.warnings);
    let mut choice = choice.clone();
    choice.time = choice.time.or(own(root, "time").map(str::to_owned));
    Ok((choice.apply(&Schema::new(name, fields))?, warnings))
}
