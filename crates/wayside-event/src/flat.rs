//! A row without objects as bytes, which can go to another thread or process: its first not-null bits, its words and
//! its text. They mean something only beside the row's type.

use crate::Row;

/// The bytes of a row.
#[doc(hidden)]
pub struct Flat<'a> {
    pub(crate) present: u64,
    pub(crate) words: &'a [[u8; 8]],
    pub(crate) text: &'a [u8],
}

impl<'a> Flat<'a> {
    /// Appends a row that [is flat](Row::is_flat).
    #[inline]
    pub fn write(row: &Row, out: &mut Vec<u8>) {
        let (present, words, text) = row.parts();
        out.reserve(8 + words.len() * 8 + text.len());
        out.extend_from_slice(&present.to_le_bytes());
        out.extend(words.iter().flat_map(|word| word.to_le_bytes()));
        out.extend_from_slice(text.as_bytes());
    }

    /// `None` if these are not the bytes of a row with so many slots.
    #[inline]
    pub fn new(bytes: &'a [u8], slots: usize) -> Option<Flat<'a>> {
        let (present, rest) = bytes.split_first_chunk()?;
        let (words, text) = rest.split_at_checked((slots + slots.saturating_sub(1) / 64) * 8)?;
        let present = u64::from_le_bytes(*present);
        (slots >= 64 || present >> slots == 0).then_some(Flat { present, words: words.as_chunks().0, text })
    }

    /// Reads a `string` among the first 64 slots.
    #[inline]
    pub fn bytes(&self, slot: usize) -> Option<&'a [u8]> {
        let word = u64::from_le_bytes(*self.words.get(slot).filter(|_| slot < 64 && self.present >> slot & 1 == 1)?);
        self.text.get((word >> 32) as usize..)?.get(..word as u32 as usize)
    }
}
