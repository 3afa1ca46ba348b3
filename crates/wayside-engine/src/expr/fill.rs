//! Writing many columns of a row at once.

use wayside_event::RowBuilder;

use super::{Code, Native, Operand, Place, Root, Scope};
use crate::data::Path;

/// The columns that are just properties of one event: their slots there, and in the new row.
struct Copies {
    /// Any one of those properties.
    source: Place,
    words: Vec<(u16, u16)>,
    texts: Vec<(u16, u16)>,
}

/// Sets slots to the values of expressions. Most of those are properties, and are copied with no dispatch.
#[derive(Default)]
pub struct Fill {
    copies: Vec<Copies>,
    computed: Vec<(usize, Code)>,
}

fn place<T: Native>(operand: &Operand<T>) -> Option<Place> {
    match operand {
        &Operand::Column { stream, slot } => {
            Some(Place { root: Root::Stream(stream.into()), path: Path::slot(slot.into()) })
        }
        &Operand::Nested { stream, event, slot } => Some(Place {
            root: Root::Stream(stream.into()),
            path: Path { through: [event][..].into(), slot: slot.into() },
        }),
        Operand::Place(place) => Some((**place).clone()),
        _ => None,
    }
}

impl Fill {
    /// The code must have the type of its slot, and no slot may come twice.
    pub fn add(&mut self, slot: usize, code: Code) {
        let source = match &code {
            Code::Bool(operand) => place(operand),
            Code::Long(operand) => place(operand),
            Code::Double(operand) => place(operand),
            Code::Text(operand) => place(operand),
            Code::Value(_) => None,
        };
        let Some(source) = source else { return self.computed.push((slot, code)) };
        let slots = (source.path.slot as u16, slot as u16);
        let is_its =
            |known: &Copies| known.source.root == source.root && known.source.path.through == source.path.through;
        let at = self.copies.iter().position(is_its).unwrap_or_else(|| {
            self.copies.push(Copies { source, words: Vec::new(), texts: Vec::new() });
            self.copies.len() - 1
        });
        let Copies { words, texts, .. } = &mut self.copies[at];
        if matches!(code, Code::Text(_)) { texts.push(slots) } else { words.push(slots) }
    }

    /// If it copies each of so many slots to the same slot, and does nothing else: a property of the event that has them.
    pub fn whole(&self, slots: usize) -> Option<&Place> {
        let ([Copies { source, words, texts }], []) = (&self.copies[..], &self.computed[..]) else { return None };
        (words.len() + texts.len() == slots && words.iter().chain(texts).all(|(from, to)| from == to)).then_some(source)
    }

    /// Leaves a slot alone if its value is null.
    pub fn write(&self, scope: &Scope, row: &mut RowBuilder) {
        for Copies { source, words, texts } in &self.copies {
            if let Some(source) = source.root.row(scope).and_then(|root| source.path.holder(root)) {
                row.copy_plain(source, words, texts);
            }
        }
        for (slot, code) in &self.computed {
            code.write(scope, row, *slot);
        }
    }
}
