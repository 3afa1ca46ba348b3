//! State whose type only its plan knows.

use std::any::{Any, TypeId};

/// The two usual types are told apart without a virtual call.
pub enum Hidden<A, B> {
    First(Box<A>),
    Second(Box<B>),
    Other(Box<dyn Any>),
}

const OWN: &str = "a plan is given its own state";

impl<A: Any, B: Any> Hidden<A, B> {
    pub fn new(state: impl Any) -> Self {
        let state: Box<dyn Any> = Box::new(state);
        let usual = state.downcast().map(Hidden::First).or_else(|state| state.downcast().map(Hidden::Second));
        usual.unwrap_or_else(Hidden::Other)
    }

    #[inline(always)]
    pub fn own<T: Any>(&self) -> &T {
        match self {
            Hidden::First(state) => (&**state as &dyn Any).downcast_ref(),
            Hidden::Second(state) => (&**state as &dyn Any).downcast_ref(),
            Hidden::Other(_) if Self::is_usual::<T>() => None,
            Hidden::Other(state) => state.downcast_ref(),
        }
        .expect(OWN)
    }

    #[inline(always)]
    pub fn own_mut<T: Any>(&mut self) -> &mut T {
        match self {
            Hidden::First(state) => (&mut **state as &mut dyn Any).downcast_mut(),
            Hidden::Second(state) => (&mut **state as &mut dyn Any).downcast_mut(),
            Hidden::Other(_) if Self::is_usual::<T>() => None,
            Hidden::Other(state) => state.downcast_mut(),
        }
        .expect(OWN)
    }

    pub fn into_own<T: Any>(self) -> T {
        let state: Box<dyn Any> = match self {
            Hidden::First(state) => state,
            Hidden::Second(state) => state,
            Hidden::Other(state) => state,
        };
        *state.downcast().expect(OWN)
    }

    #[inline(always)]
    fn is_usual<T: Any>() -> bool {
        TypeId::of::<T>() == TypeId::of::<A>() || TypeId::of::<T>() == TypeId::of::<B>()
    }
}
