//! `unique` and `firstunique`: the latest, or the first, row of each key.

use wayside_event::Row;

use super::{Outline, Traits, Window, plain_state};
use crate::data::key::KeyBuf;
use crate::data::{Delta, Keyed, Rows};
use crate::expr::{KeyFn, Scope};

pub struct Unique {
    pub key: KeyFn,
    pub keeps_first: bool,
}

impl Unique {
    fn delete(&self, rows: &mut Keyed<Row>, old: &[Row], scope: &Scope, out: &mut Delta) {
        for row in old {
            let found = rows.find(self.key.get(&scope.of(row), &mut KeyBuf::new()));
            out.old.extend(found.filter(|id| rows[*id].identity() == row.identity()).map(|id| rows.remove(id)));
        }
    }
}

impl Window for Unique {
    type State = Keyed<Row>;
    plain_state!();

    fn traits(&self) -> Traits {
        Traits { refuses: self.keeps_first, ..Traits::UNORDERED }
    }

    fn outline(&self) -> Outline {
        Outline::Unique
    }

    fn start(&self, _: &Scope) -> Keyed<Row> {
        Keyed::default()
    }

    #[inline]
    fn update(&self, rows: &mut Keyed<Row>, new: &[Row], old: &[Row], scope: &Scope, out: &mut Delta) {
        let mut buffer = KeyBuf::new();
        // A deleted row frees its key for `firstunique`; for `unique` it leaves after those that are replaced.
        let (before, after) = if self.keeps_first { (old, &[][..]) } else { (&[][..], old) };
        if !before.is_empty() {
            self.delete(rows, before, scope, out);
        }
        for row in new {
            let key = self.key.get(&scope.of(row), &mut buffer);
            match rows.find(key) {
                Some(_) if self.keeps_first => continue,
                Some(id) => {
                    let replaced = std::mem::replace(rows.renew(id), row.clone());
                    replaced.prefetch_followers();
                    out.old.push(replaced);
                }
                None => _ = rows.insert(key, row.clone()),
            }
            out.new.push(row.clone());
        }
        if !after.is_empty() {
            self.delete(rows, after, scope, out);
        }
    }

    fn rows<'a>(&self, rows: &'a Keyed<Row>) -> Rows<'a> {
        Box::new(rows.values())
    }

    fn merge(&self, shares: Vec<Keyed<Row>>) -> Keyed<Row> {
        Keyed::merge(shares, |_, _, row| row)
    }

    fn catch_up(&self, rows: &mut Keyed<Row>, stamp: u64) {
        rows.catch_up(stamp);
    }

    fn size(&self, rows: &Keyed<Row>) -> usize {
        rows.len()
    }
}
