//! The values of an event, in the order of its channel's attributes, with no names and no padding.

use crate::Error;

/// A value of fixed size, written with its lowest byte first. `i8` to `i64` are EPL's `byte`, `short`, `int` and `long`.
pub trait Scalar: Sized {
    #[doc(hidden)]
    fn write(self, out: PayloadWriter) -> Result<PayloadWriter, Error>;
    #[doc(hidden)]
    fn read(input: &mut PayloadReader) -> Result<Self, Error>;
}

macro_rules! scalars {
    ($($ty:ty),*) => {$(
        impl Scalar for $ty {
            fn write(self, out: PayloadWriter) -> Result<PayloadWriter, Error> {
                out.bytes(&self.to_le_bytes())
            }

            fn read(input: &mut PayloadReader) -> Result<$ty, Error> {
                let (bytes, rest) = input.0.split_first_chunk().ok_or(Error::Short)?;
                input.0 = rest;
                Ok(<$ty>::from_le_bytes(*bytes))
            }
        }
    )*};
}

scalars!(u8, u16, u32, u64, i8, i16, i32, i64, f32, f64);

impl Scalar for bool {
    fn write(self, out: PayloadWriter) -> Result<PayloadWriter, Error> {
        out.put(u8::from(self))
    }

    fn read(input: &mut PayloadReader) -> Result<bool, Error> {
        input.get().map(|byte: u8| byte != 0)
    }
}

/// Writes values into a buffer.
pub struct PayloadWriter<'a> {
    buffer: &'a mut [u8],
    length: usize,
}

impl<'a> PayloadWriter<'a> {
    /// Starts at the buffer's start.
    pub fn new(buffer: &'a mut [u8]) -> PayloadWriter<'a> {
        PayloadWriter { buffer, length: 0 }
    }

    pub(crate) fn bytes(mut self, bytes: &[u8]) -> Result<Self, Error> {
        self.buffer[self.length..].get_mut(..bytes.len()).ok_or(Error::Long)?.copy_from_slice(bytes);
        self.length += bytes.len();
        Ok(self)
    }

    /// Adds a number or a boolean.
    pub fn put(self, value: impl Scalar) -> Result<Self, Error> {
        value.write(self)
    }

    /// Adds a text of up to 255 bytes, after its length.
    pub fn put_text(self, text: &str) -> Result<Self, Error> {
        self.put(u8::try_from(text.len()).map_err(|_| Error::Long)?)?.bytes(text.as_bytes())
    }

    /// What has been written.
    pub fn finish(self) -> &'a [u8] {
        &self.buffer[..self.length]
    }
}

/// Reads what a [`PayloadWriter`] has written.
pub struct PayloadReader<'a>(&'a [u8]);

impl<'a> PayloadReader<'a> {
    /// Starts at the first value.
    pub fn new(payload: &'a [u8]) -> PayloadReader<'a> {
        PayloadReader(payload)
    }

    /// Takes a number or a boolean.
    pub fn get<T: Scalar>(&mut self) -> Result<T, Error> {
        T::read(self)
    }

    /// Takes a text.
    pub fn get_text(&mut self) -> Result<&'a str, Error> {
        let length = usize::from(self.get::<u8>()?);
        str::from_utf8(self.0.split_off(..length).ok_or(Error::Short)?).map_err(|_| Error::Text)
    }

    /// What is yet to be read.
    pub fn rest(&self) -> &'a [u8] {
        self.0
    }
}
