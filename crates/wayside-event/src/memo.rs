//! What has been worked out from a slot of a row, such as the shape in a text, kept for just as long as the row lives.
//!
//! A row with a long text has room for one. Any other lies in a table beside the rows, and a flag in the row says that it
//! must tell the table when it goes.

use std::any::Any;
use std::cell::RefCell;
use std::rc::Rc;

use foldhash::HashMap;

use crate::Row;

/// By a row's identity and a slot.
type Memos = HashMap<(usize, usize), Rc<dyn Any>>;

thread_local!(static MEMOS: RefCell<Memos> = RefCell::default());

impl Row {
    /// What `make` gave when this slot of this row was first asked for. An error is not kept.
    #[doc(hidden)]
    #[inline]
    pub fn memo<T: 'static, E>(&self, slot: usize, make: impl FnOnce() -> Result<Rc<T>, E>) -> Result<Rc<T>, E> {
        if let Some((own, memo)) = self.own_memo().and_then(|memo| memo.get())
            && *own == slot
            && let Ok(known) = memo.clone().downcast()
        {
            return Ok(known);
        }
        let key = (self.identity(), slot);
        if self.has_memo().get()
            && let Some(known) = MEMOS.with_borrow(|memos| memos.get(&key)?.clone().downcast().ok())
        {
            return Ok(known);
        }
        let made = make()?;
        let has_room = self.own_memo().is_some_and(|memo| memo.set((slot, made.clone())).is_ok());
        if !has_room && slot < self.schema().fields.len() {
            self.has_memo().set(true);
            MEMOS.with_borrow_mut(|memos| memos.insert(key, made.clone()));
        }
        Ok(made)
    }

    #[cold]
    pub(crate) fn forget_memos(&self) {
        for slot in 0..self.schema().fields.len() {
            // The table may go before the last rows of a thread that is ending.
            _ = MEMOS.try_with(|memos| {
                let mut memos = memos.borrow_mut();
                if memos.len() < memos.capacity() / 8 {
                    memos.shrink_to_fit();
                }
                memos.remove(&(self.identity(), slot))
            });
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{Schema, Type};

    #[test]
    fn a_memo_is_made_once_and_goes_with_its_row() {
        let schema = Schema::new("E", [("text", Type::String), ("other", Type::String)]);
        for text in ["a".to_owned(), "a".repeat(200)] {
            let row = Row::new(&schema, [("text", text.as_str().into())]).unwrap();
            let memos = [0, 1].map(|slot| Rc::downgrade(&row.memo(slot, || Ok::<_, ()>(Rc::new(slot))).unwrap()));
            for slot in [0, 1] {
                assert_eq!(row.clone().memo(slot, || Ok::<_, ()>(Rc::new(2))), Ok(Rc::new(slot)));
            }
            assert_eq!(row.text(0), Some(&*text));
            drop(row);
            assert!(memos.iter().all(|memo| memo.upgrade().is_none()));
        }
    }
}
