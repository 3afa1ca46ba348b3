//! Expressions that are just a property, and the properties that must be equal.

use std::rc::Rc;

use wayside_epl::ast::{self, BinaryOp, Comparison, ExprKind};
use wayside_event::{Schema, Type};

use crate::catalog::Catalog;
use crate::data::Path;

/// The position of a stream, and the dotted name of one of its properties.
pub type Property = (usize, String);

/// For each stream, the property that has the key, as far as one has been found.
pub type Class = Vec<Option<String>>;

/// A property that can be a key: equal values of its type have equal bytes.
pub fn path_of<'a>(mut schema: &'a Schema, name: &str) -> Option<(Path, &'a Type)> {
    let (mut names, mut through) = (name.split('.'), smallvec::SmallVec::new());
    loop {
        let slot = schema.slot(names.next()?)?;
        match &schema.fields[slot].ty {
            Type::Row(nested) => {
                through.push(u16::try_from(slot).ok()?);
                schema = nested;
            }
            ty @ (Type::String | Type::Byte | Type::Short | Type::Int | Type::Long | Type::Timestamp) => {
                return names.next().is_none().then_some((Path { through, slot }, ty));
            }
            _ => return None,
        }
    }
}

fn dotted(syntax: &ast::Expr) -> Option<String> {
    match &syntax.kind {
        ExprKind::Name(name) if !name.contains('.') => Some(name.clone()),
        ExprKind::Member(target, name) if !name.text.contains('.') => {
            Some(format!("{}.{}", dotted(target)?, name.text))
        }
        _ => None,
    }
}

#[derive(Clone)]
pub struct Stream {
    pub alias: Option<String>,
    pub schema: Rc<Schema>,
    /// Whether its properties can be named without the alias.
    pub is_open: bool,
}

/// The names that a clause can use.
#[derive(Clone, Default)]
pub struct Streams {
    pub list: Vec<Stream>,
    /// Whether they are the atoms of a pattern.
    pub are_tags: bool,
}

impl Streams {
    /// From the name of each type, and its alias.
    pub fn of<'a>(catalog: &Catalog, all: impl IntoIterator<Item = (&'a ast::Name, Option<&'a ast::Name>)>) -> Streams {
        let stream = |(ty, alias): (&ast::Name, Option<&ast::Name>)| Stream {
            alias: alias.map(|alias| alias.text.clone()),
            schema: catalog.types.get(&ty.text).map(|ty| ty.schema.clone()).unwrap_or_default(),
            is_open: true,
        };
        Streams { list: all.into_iter().map(stream).collect(), are_tags: false }
    }

    /// `None` unless it is a property that can be a key, and can mean nothing else.
    pub fn property(&self, syntax: &ast::Expr) -> Option<Property> {
        let name = dotted(syntax)?;
        let (first, rest) = name.split_once('.').unwrap_or((&name, ""));
        let mut meanings = self.list.iter().enumerate().flat_map(|(at, stream)| {
            let is_called = stream.alias.as_ref().unwrap_or(&stream.schema.name) == first;
            let by_alias = is_called.then_some((at, rest));
            by_alias.into_iter().chain((stream.is_open && stream.schema.slot(first).is_some()).then_some((at, &*name)))
        });
        let (at, name) = meanings.next().filter(|_| meanings.next().is_none())?;
        path_of(&self.list[at].schema, name).map(|_| (at, name.to_owned()))
    }

    /// The type and the key for a property of the rows that an expression was bound to.
    pub fn named(&self, schema: &Schema, name: String) -> Option<(String, String)> {
        let (stream, name) = match name.split_once('.') {
            Some((tag, rest)) if self.are_tags && schema.name.is_empty() => {
                (self.list.first().filter(|first| first.alias.as_deref() == Some(tag))?, rest)
            }
            _ => (self.list.iter().find(|stream| stream.schema.name == schema.name)?, &*name),
        };
        path_of(&stream.schema, name).map(|_| (stream.schema.name.clone(), name.to_owned()))
    }

    /// The pairs of properties that these conditions need to be equal, each both ways round.
    pub fn equalities<'a>(&self, conditions: impl IntoIterator<Item = &'a ast::Expr>) -> Vec<[Property; 2]> {
        let pairs = |condition: &ast::Expr| match &condition.kind {
            ExprKind::And(parts) => self.equalities(parts),
            ExprKind::Binary(BinaryOp::Compare(Comparison::Equal), left, right)
                if let (Some(left), Some(right)) = (self.property(left), self.property(right)) =>
            {
                vec![[left.clone(), right.clone()], [right, left]]
            }
            _ => Vec::new(),
        };
        conditions.into_iter().flat_map(pairs).collect()
    }

    /// For each property of the stream `first` that could be the key, the `likely` ones first: the properties that it is
    /// carried to. Each of the `links` carries it from its first to its second.
    pub fn classes(&self, first: usize, likely: &[Property], links: &[[Property; 2]]) -> Vec<Class> {
        let schema = &self.list[first].schema;
        let mut fields: Vec<_> = schema.fields.iter().filter(|field| path_of(schema, &field.name).is_some()).collect();
        fields.sort_by_key(|field| field.ty != Type::String);
        let named = likely.iter().chain(links.iter().map(|[from, _]| from)).filter(|(at, _)| *at == first);
        let mut classes = Vec::new();
        for key in named.map(|(_, key)| key).chain(fields.into_iter().map(|field| &field.name)) {
            let mut class: Class = (0..self.list.len()).map(|at| (at == first).then(|| key.clone())).collect();
            while let Some([_, to]) = links.iter().find(|[from, to]| has(&class, from) && class[to.0].is_none()) {
                class[to.0] = Some(to.1.clone());
            }
            if !classes.contains(&class) {
                classes.push(class);
            }
        }
        classes
    }
}

pub fn has(class: &Class, (at, key): &Property) -> bool {
    class[*at].as_ref() == Some(key)
}
