//! The memory layout of an event. This is the only `unsafe` code in Wayside.
//!
//! A row is one allocation, never changed once made:
//!
//! ```text
//! header | words: [u64; n] | objects: [Value; m] | text: str
//! ```
//!
//! Word `i` is the slot of property `i`: an integer, the bits of a double, `offset << 32 | length` within the text,
//! or an index into the objects. The header has the not-null bits of the first 64 slots; those of a wider row follow
//! its slots, in further words. The last words of a row with a long text are the place of its first [`Memo`].
//!
//! Soundness rests on three facts, all established by [`Row::assemble`]: the header's counts describe the allocation,
//! the text is UTF-8, and a not-null bit is only set for a slot that exists. A word is never trusted: reading a slot
//! as the wrong type gives nonsense or null, and touches no other memory.
#![allow(unsafe_code)]

use std::alloc::{self, Layout};
use std::any::Any;
use std::cell::{Cell, OnceCell};
use std::fmt;
use std::ptr::{self, NonNull};
use std::rc::Rc;
use std::slice;

use crate::{Flat, RowBuilder, Schema, Type, Value};

#[repr(C)]
struct Header {
    schema: Rc<Schema>,
    present: u64,
    stamp: Cell<u64>,
    references: Cell<u32>,
    text_len: u32,
    slots: u16,
    words: u16,
    objects: u16,
    /// Whether the last object is the row that this one stands for.
    has_origin: bool,
    /// Whether [`Row::memo`] keeps anything for it elsewhere.
    has_memo: Cell<bool>,
}

const _: () = assert!(size_of::<Header>().is_multiple_of(8) && align_of::<Header>() <= 8 && align_of::<Value>() <= 8);

/// A slot, and what [`Row::memo`] keeps for it.
type Memo = OnceCell<(usize, Rc<dyn Any>)>;

const _: () = assert!(size_of::<Memo>().is_multiple_of(8) && align_of::<Memo>() <= 8);

/// The words that a row with so much text has for a [`Memo`]. Little is worked out from a short text.
#[inline]
fn memo_words(text_len: usize) -> usize {
    if text_len >= 128 { size_of::<Memo>() / 8 } else { 0 }
}

/// An immutable event. Clones share it through a count that is not atomic, so a row stays on its thread.
///
/// Reading a slot past the end gives null, so rows stay readable when their type gains a property.
pub struct Row(NonNull<Header>);

#[inline]
fn layout(words: usize, objects: usize, text_len: usize) -> Layout {
    let size = size_of::<Header>() + words * 8 + objects * size_of::<Value>() + text_len;
    Layout::from_size_align(size.next_multiple_of(8), 8).expect("a row fits in memory")
}

/// Of a short text, it looks at just the start and the end.
#[inline(always)]
fn is_ascii(text: &[u8]) -> bool {
    match (text.first_chunk(), text.last_chunk()) {
        (Some(&start), Some(&end)) if text.len() <= 16 => {
            (u64::from_ne_bytes(start) | u64::from_ne_bytes(end)) & u64::from_ne_bytes([0x80; 8]) == 0
        }
        _ => text.is_ascii(),
    }
}

/// The memory of the small rows that were freed last, by size in words. An allocator would rather hand out blocks that
/// have long left the processor's cache; these have not.
struct Spares([Stack; 48]);

/// Each block has the size of its stack, and begins with the address of the next.
struct Stack {
    top: Cell<Option<NonNull<u8>>>,
    len: Cell<u32>,
}

thread_local! {
    static SPARES: Spares = const { Spares([const { Stack { top: Cell::new(None), len: Cell::new(0) } }; 48]) };
}

impl Spares {
    const MOST: u32 = 32;

    #[inline]
    fn take(&self, layout: Layout) -> Option<NonNull<u8>> {
        let Stack { top, len } = self.0.get(layout.size() / 8)?;
        let block = top.get()?;
        // SAFETY: `keep` wrote this, and nothing else has the block.
        top.set(unsafe { block.cast().read() });
        len.set(len.get() - 1);
        Some(block)
    }

    /// Tells whether there was room. The block must be of this layout, which [`layout`] made, and out of use.
    #[inline]
    unsafe fn keep(&self, block: NonNull<u8>, layout: Layout) -> bool {
        let stack = self.0.get(layout.size() / 8).filter(|stack| stack.len.get() < Spares::MOST);
        let Some(Stack { top, len }) = stack else { return false };
        // SAFETY: a block is at least a header long, and aligned for an address.
        unsafe { block.cast().write(top.replace(Some(block))) };
        len.set(len.get() + 1);
        true
    }
}

impl Drop for Spares {
    fn drop(&mut self) {
        for layout in (0..self.0.len()).flat_map(|words| Layout::from_size_align(words * 8, 8)) {
            while let Some(block) = self.take(layout) {
                // SAFETY: the block was allocated with the layout of its stack.
                unsafe { alloc::dealloc(block.as_ptr(), layout) }
            }
        }
    }
}

impl Row {
    /// Makes a row of a builder's parts, leaving `objects` empty. `present` has the first 64 not-null bits.
    #[inline]
    pub(crate) fn assemble<W: Copy>(
        schema: Rc<Schema>,
        present: u64,
        (words, word_of): (&[W], impl Fn(W) -> u64),
        objects: &mut Vec<Value>,
        text: &str,
        has_origin: bool,
    ) -> Row {
        let (slots, all_words) = (schema.fields.len(), words.len() + memo_words(text.len()));
        assert!(slots <= words.len() && (slots >= 64 || present >> slots == 0));
        let text_len = text.len().try_into().expect("a row holds less than 4 GiB of text");
        let count = |count: usize| u16::try_from(count).expect("a type has at most Schema::MAX_FIELDS properties");
        let counts = (count(all_words), count(objects.len()));
        let layout = layout(all_words, objects.len(), text.len());
        // SAFETY: the layout is never empty and has room for each part at the offset written to. The objects are
        // moved: their vector forgets them.
        unsafe {
            let spare = SPARES.try_with(|spares| spares.take(layout)).ok().flatten();
            let Some(base) = spare.or_else(|| NonNull::new(alloc::alloc(layout))).map(NonNull::cast::<Header>) else {
                alloc::handle_alloc_error(layout)
            };
            // Made any earlier, it would be copied here from the stack, which stalls.
            base.write(Header {
                schema,
                present,
                stamp: Cell::new(0),
                references: Cell::new(1),
                text_len,
                slots: slots as u16,
                words: counts.0,
                objects: counts.1,
                has_origin,
                has_memo: Cell::new(false),
            });
            let row = Row(base);
            words.iter().enumerate().for_each(|(at, word)| row.words_ptr().add(at).write(word_of(*word)));
            if let Some(memo) = row.memo_ptr() {
                memo.write(Memo::new());
            }
            if !objects.is_empty() {
                ptr::copy_nonoverlapping(objects.as_ptr(), row.objects_ptr(), objects.len());
                objects.set_len(0);
            }
            ptr::copy_nonoverlapping(text.as_ptr(), row.text_ptr(), text.len());
            row
        }
    }

    #[inline]
    fn header(&self) -> &Header {
        // SAFETY: the allocation lives while any clone does.
        unsafe { self.0.as_ref() }
    }

    #[inline]
    pub(crate) fn has_memo(&self) -> &Cell<bool> {
        &self.header().has_memo
    }

    #[inline]
    fn words_ptr(&self) -> *mut u64 {
        self.0.as_ptr().wrapping_add(1).cast()
    }

    #[inline]
    fn memo_ptr(&self) -> Option<*mut Memo> {
        let words = memo_words(self.header().text_len as usize);
        (words > 0).then(|| self.objects_ptr().cast::<u64>().wrapping_sub(words).cast())
    }

    #[inline]
    pub(crate) fn own_memo(&self) -> Option<&Memo> {
        // SAFETY: `assemble` wrote one here.
        self.memo_ptr().map(|memo| unsafe { &*memo })
    }

    /// The first 64 not-null bits, the words without the memo, and the text.
    #[inline]
    pub(crate) fn parts(&self) -> (u64, &[u64], &str) {
        let (header, text_len) = (self.header(), self.header().text_len as usize);
        // SAFETY: `assemble` copied this many words, and a `str` of this length, here.
        unsafe {
            let words = slice::from_raw_parts(self.words_ptr(), usize::from(header.words) - memo_words(text_len));
            (header.present, words, str::from_utf8_unchecked(slice::from_raw_parts(self.text_ptr(), text_len)))
        }
    }

    /// A copy as another type, whose slots must be of the same types. `None` if it has objects, or more or fewer slots.
    #[doc(hidden)]
    pub fn copy_as(&self, schema: &Rc<Schema>) -> Option<Row> {
        let (present, words, text) = self.parts();
        (self.header().objects == 0 && usize::from(self.header().slots) == schema.fields.len())
            .then(|| Row::assemble(schema.clone(), present, (words, u64::from), &mut Vec::new(), text, false))
    }

    /// The row of this type that has these [bytes](Flat), unless its text is not UTF-8.
    #[doc(hidden)]
    #[inline]
    pub fn of_flat(schema: &Rc<Schema>, bytes: &[u8]) -> Option<Row> {
        let Flat { present, words, text } = Flat::new(bytes, schema.fields.len())?;
        // SAFETY: ASCII is UTF-8.
        let text =
            if is_ascii(text) { unsafe { str::from_utf8_unchecked(text) } } else { str::from_utf8(text).ok()? };
        Some(Row::assemble(schema.clone(), present, (words, u64::from_le_bytes), &mut Vec::new(), text, false))
    }

    #[inline]
    fn objects_ptr(&self) -> *mut Value {
        self.words_ptr().wrapping_add(self.header().words.into()).cast()
    }

    #[inline]
    fn text_ptr(&self) -> *mut u8 {
        self.objects_ptr().wrapping_add(self.header().objects.into()).cast()
    }

    #[inline]
    fn objects(&self) -> &[Value] {
        // SAFETY: `assemble` put this many values here.
        unsafe { slice::from_raw_parts(self.objects_ptr(), self.header().objects.into()) }
    }

    #[inline]
    fn word(&self, slot: usize) -> Option<u64> {
        if slot >= 64 {
            return self.wide_word(slot);
        }
        // SAFETY: the bit is only set for a slot that exists.
        (self.header().present >> slot & 1 == 1).then(|| unsafe { *self.words_ptr().add(slot) })
    }

    #[cold]
    fn wide_word(&self, slot: usize) -> Option<u64> {
        let (slots, present) = self.parts().1.split_at(self.header().slots.into());
        let word = *slots.get(slot)?;
        (present.get(slot / 64 - 1)? >> (slot % 64) & 1 == 1).then_some(word)
    }

    /// The row's type.
    #[inline]
    pub fn schema(&self) -> &Rc<Schema> {
        &self.header().schema
    }

    /// Whether a slot is null.
    #[inline]
    pub fn is_null(&self, slot: usize) -> bool {
        self.word(slot).is_none()
    }

    /// Reads a `boolean` slot.
    #[inline]
    pub fn bool(&self, slot: usize) -> Option<bool> {
        self.word(slot).map(|word| word != 0)
    }

    /// Reads a `byte`, `short`, `int`, `long` or `timestamp` slot.
    #[inline]
    pub fn long(&self, slot: usize) -> Option<i64> {
        self.word(slot).map(|word| word as i64)
    }

    /// Reads a `float` or `double` slot.
    #[inline]
    pub fn double(&self, slot: usize) -> Option<f64> {
        self.word(slot).map(f64::from_bits)
    }

    /// Reads a `string` slot.
    #[inline]
    pub fn text(&self, slot: usize) -> Option<&str> {
        let word = self.word(slot)?;
        // SAFETY: `assemble` copied a `str` of this length here.
        let text = unsafe {
            str::from_utf8_unchecked(slice::from_raw_parts(self.text_ptr(), self.header().text_len as usize))
        };
        let start = (word >> 32) as usize;
        text.get(start..start.checked_add(word as u32 as usize)?)
    }

    /// Reads a `string` slot as bytes, which spares the check that it starts and ends between characters.
    #[doc(hidden)]
    #[inline(always)]
    pub fn bytes(&self, slot: usize) -> Option<&[u8]> {
        let word = self.word(slot)?;
        // SAFETY: `assemble` copied this many bytes here.
        let text = unsafe { slice::from_raw_parts(self.text_ptr(), self.header().text_len as usize) };
        text.get((word >> 32) as usize..)?.get(..word as u32 as usize)
    }

    /// Reads a slot of any other type: a decimal, nested event, array, map or object.
    #[inline]
    pub fn object(&self, slot: usize) -> Option<&Value> {
        self.objects().get(self.word(slot)? as usize)
    }

    /// Reads a slot, whatever its type.
    pub fn value(&self, slot: usize) -> Value {
        let (Some(word), Some(field)) = (self.word(slot), self.schema().fields.get(slot)) else { return Value::Null };
        match field.ty {
            Type::Bool => Value::Bool(word != 0),
            Type::Byte | Type::Short | Type::Int => Value::Int(word as i32),
            Type::Long => Value::Long(word as i64),
            Type::Timestamp => Value::Timestamp(word as i64),
            Type::Float => Value::Float(f64::from_bits(word) as f32),
            Type::Double => Value::Double(f64::from_bits(word)),
            Type::String => self.text(slot).into(),
            _ => self.object(slot).cloned().unwrap_or_default(),
        }
    }

    /// Reads a property by name; null if the type has none of that name.
    pub fn get(&self, name: &str) -> Value {
        self.schema().slot(name).map_or(Value::Null, |slot| self.value(slot))
    }

    /// The values of all slots, in order.
    pub fn values(&self) -> impl Iterator<Item = Value> {
        (0..self.header().slots.into()).map(|slot| self.value(slot))
    }

    /// The event that this row stands for. That is the row itself, unless it is an event laid out again as one of
    /// its supertypes or as a variant type.
    #[inline]
    pub fn origin(&self) -> &Row {
        match self.objects().last() {
            Some(Value::Row(origin)) if self.header().has_origin => origin,
            _ => self,
        }
    }

    /// A number that all clones of this row share, and no other live row has.
    #[inline]
    pub fn identity(&self) -> usize {
        self.0.as_ptr().addr()
    }

    /// Whether it has only numbers, booleans and texts.
    #[doc(hidden)]
    #[inline]
    pub fn is_flat(&self) -> bool {
        self.header().objects == 0
    }

    /// A number by which rows of different threads are put in order. It is no part of the row's value.
    #[doc(hidden)]
    #[inline]
    pub fn stamp(&self) -> &Cell<u64> {
        &self.header().stamp
    }

    /// Whether it has no other clone.
    #[doc(hidden)]
    #[inline]
    pub fn is_unique(&self) -> bool {
        self.header().references.get() == 1
    }

    /// Has the processor fetch its start, which will soon be read.
    #[doc(hidden)]
    #[inline(always)]
    pub fn prefetch(&self) {
        self.prefetch_at(0);
    }

    /// The same for memory some rows further on. Rows that were made one after the other mostly lie so, and are used so.
    #[doc(hidden)]
    #[inline(always)]
    pub fn prefetch_followers(&self) {
        self.prefetch_at(1536);
    }

    #[inline(always)]
    #[cfg_attr(not(target_arch = "x86_64"), expect(unused_variables))]
    fn prefetch_at(&self, offset: usize) {
        #[cfg(target_arch = "x86_64")]
        for line in [0, 64] {
            use std::arch::x86_64::{_MM_HINT_T0, _mm_prefetch};
            // SAFETY: a prefetch may name any address, and every such processor has the instruction.
            unsafe { _mm_prefetch::<_MM_HINT_T0>(self.0.as_ptr().cast::<i8>().wrapping_add(offset + line)) }
        }
    }

    /// The bytes that this row takes, without what its objects point to.
    pub fn size_bytes(&self) -> usize {
        self.layout().size()
    }

    #[inline]
    fn layout(&self) -> Layout {
        let header = self.header();
        layout(header.words.into(), header.objects.into(), header.text_len as usize)
    }

    /// The row that stands for no event, such as the missing side of an outer join. All its slots read as null.
    #[doc(hidden)]
    pub fn absent() -> Row {
        thread_local!(static ABSENT: Row = {
            let mut builder = RowBuilder::new();
            builder.start(&Rc::new(Schema { route: u32::MAX, ..Schema::default() }));
            builder.finish()
        });
        ABSENT.with(Row::clone)
    }

    /// Whether this is [`Row::absent`].
    #[doc(hidden)]
    #[inline]
    pub fn is_absent(&self) -> bool {
        self.header().slots == 0 && self.schema().route == u32::MAX
    }

    #[inline(never)]
    fn free(&mut self) {
        if self.has_memo().get() {
            self.forget_memos();
        }
        let layout = self.layout();
        // SAFETY: this was the last clone; each part is dropped once and the layout is the one allocated.
        unsafe {
            if self.header().objects > 0 {
                ptr::drop_in_place(ptr::slice_from_raw_parts_mut(self.objects_ptr(), self.header().objects.into()));
            }
            if let Some(memo) = self.memo_ptr() {
                ptr::drop_in_place(memo);
            }
            ptr::drop_in_place(self.0.as_ptr());
            if SPARES.try_with(|spares| spares.keep(self.0.cast(), layout)) != Ok(true) {
                alloc::dealloc(self.0.as_ptr().cast(), layout);
            }
        }
    }
}

impl Clone for Row {
    #[inline]
    fn clone(&self) -> Row {
        let references = &self.header().references;
        references.set(references.get().checked_add(1).expect("a row has fewer than 2^32 clones"));
        Row(self.0)
    }
}

impl Drop for Row {
    #[inline]
    fn drop(&mut self) {
        let references = &self.header().references;
        references.set(references.get() - 1);
        if references.get() == 0 {
            self.free();
        }
    }
}

/// Rows are equal when their types and values are.
impl PartialEq for Row {
    fn eq(&self, other: &Row) -> bool {
        self.0 == other.0 || (self.schema() == other.schema() && self.values().eq(other.values()))
    }
}

impl fmt::Debug for Row {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.schema().name)?;
        f.debug_map().entries(self.schema().fields.iter().map(|field| &field.name).zip(self.values())).finish()
    }
}
