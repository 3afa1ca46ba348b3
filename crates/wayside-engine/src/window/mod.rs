//! Data windows, and the other operators that turn one stream of changes into another.
//!
//! A [`Window`] is an immutable plan; all that changes is in its `State`, of which there is one for each context
//! partition or `groupwin` key.

mod batch;
mod bind;
mod combine;
mod expression;
mod group;
mod hop;
mod sliding;
mod sorted;
mod statistics;
mod unique;

use std::rc::Rc;

pub use bind::is_derived;
pub use combine::Chain;
use wayside_event::Row;

use crate::data::persist::{Loaded, Reader, Writer};
use crate::data::{Delta, Hidden, Rows};
use crate::expr::Scope;
use crate::time::NEVER;

/// The order in which a window holds its rows.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Order {
    Arrival,
    /// Arrival order, with rows held back until their batch closes.
    Batch,
    Sorted,
}

/// In which order rows leave a stream. The fewer the possibilities, the cheaper its aggregates.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Removal {
    Never,
    /// The oldest row leaves first.
    Fifo,
    Any,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Traits {
    pub order: Order,
    /// As long as nothing is deleted from outside.
    pub removal: Removal,
    /// Whether it may turn a row away.
    pub refuses: bool,
    /// Whether it gives rows of its own making, in place of those it is given.
    pub derives: bool,
}

impl Traits {
    pub const SLIDING: Traits =
        Traits { order: Order::Arrival, removal: Removal::Fifo, refuses: false, derives: false };
    pub const BATCH: Traits = Traits { order: Order::Batch, ..Traits::SLIDING };
    pub const UNORDERED: Traits = Traits { removal: Removal::Any, ..Traits::SLIDING };
}

/// The windows that others know a shortcut through.
#[derive(Clone, Copy, PartialEq)]
pub enum Outline {
    Time,
    Length,
    Unique,
    Other,
}

pub trait Window: 'static {
    type State: 'static;

    fn traits(&self) -> Traits;

    fn outline(&self) -> Outline {
        Outline::Other
    }

    /// A size or a period that names a variable is read here, once.
    fn start(&self, scope: &Scope) -> Self::State;

    /// Takes in the `new` rows and gives up the `old` ones, which a named window deletes or another window has
    /// dropped, and which it need not have. Appends its own change to `out`.
    fn update(&self, state: &mut Self::State, new: &[Row], old: &[Row], scope: &Scope, out: &mut Delta);

    /// When [`expire`](Window::expire) has something to do.
    fn due(&self, _: &Self::State) -> i64 {
        NEVER
    }

    /// Fires the one timer that is due. Afterwards another may be.
    fn expire(&self, _: &mut Self::State, _: &Scope, _: &mut Delta) {}

    /// The rows that a query sees.
    fn rows<'a>(&self, state: &'a Self::State) -> Rows<'a>;

    /// The rows that `peek` sees. `input` gives those that the window or named window before this one holds.
    fn contents(&self, state: &Self::State, _input: &dyn Fn() -> Vec<Row>, _: &Scope) -> Vec<Row> {
        self.rows(state).cloned().collect()
    }

    /// The rows that `prev` sees from the row in `scope`.
    fn history<'a>(&self, state: &'a Self::State, _: &Scope) -> Rows<'a> {
        self.rows(state)
    }

    /// Lets `#groupwin` forget its idle keys, before this row enters.
    fn reclaim(&self, _: &mut Self::State, _: &mut crate::select::Sweep, _: &Row, _: &Scope) {}

    /// The rows that it has passed on and not yet taken back.
    fn given<'a>(&self, state: &'a Self::State) -> Rows<'a> {
        self.rows(state)
    }

    /// Gives its own size, period or condition to the state of a window that an edit has replaced. No row leaves here:
    /// those that are past the period are due, and those beyond the size leave with the next update.
    fn resize(&self, _: &mut Self::State, _: &Scope) {}

    /// How many rows it holds, also out of sight.
    fn size(&self, state: &Self::State) -> usize;

    /// Whether a fresh state would behave the same, so that this one can be dropped.
    fn is_idle(&self, state: &Self::State) -> bool {
        self.size(state) == 0 && self.due(state) == NEVER
    }

    /// One state of those of several shards. Only the windows that a plan splits by key are asked.
    fn merge(&self, _: Vec<Self::State>) -> Self::State {
        unreachable!("this window is never split")
    }

    /// As [`Body::catch_up`](crate::statement::Body::catch_up).
    fn catch_up(&self, _: &mut Self::State, _stamp: u64) {}

    /// As [`Body::is_primed`](crate::statement::Body::is_primed).
    fn is_primed(&self, _: &Self::State) -> bool {
        true
    }

    fn save(&self, state: &Self::State, out: &mut Writer);

    fn load(&self, input: &mut Reader) -> Loaded<Self::State>;
}

/// Implements `save` and `load` for an operator whose state needs no plan for that.
macro_rules! plain_state {
    () => {
        fn save(&self, state: &Self::State, out: &mut $crate::data::persist::Writer) {
            $crate::data::persist::Persist::save(state, out);
        }

        fn load(&self, input: &mut $crate::data::persist::Reader) -> $crate::data::persist::Loaded<Self::State> {
            $crate::data::persist::Persist::load(input)
        }
    };
}

pub(crate) use plain_state;

/// The state of a window of any kind.
pub struct WindowState {
    /// What the window last said, since the engine asks after every input.
    due: i64,
    state: Hidden<sliding::Timed, sliding::Counted>,
}

impl WindowState {
    #[inline]
    pub fn due(&self) -> i64 {
        self.due
    }
}

/// A window of any kind.
pub type WindowPlan = Rc<dyn Window<State = WindowState>>;

/// Hides the type of a window's state.
pub fn erase(window: impl Window) -> WindowPlan {
    Rc::new(Erased(window))
}

struct Erased<W>(W);

impl<W: Window> Erased<W> {
    fn hide(&self, state: W::State) -> WindowState {
        WindowState { due: self.0.due(&state), state: Hidden::new(state) }
    }

    #[inline(always)]
    fn change(&self, WindowState { due, state }: &mut WindowState, change: impl FnOnce(&mut W::State)) {
        let state = state.own_mut();
        change(state);
        *due = self.0.due(state);
    }
}

impl<W: Window> Window for Erased<W> {
    type State = WindowState;

    fn traits(&self) -> Traits {
        self.0.traits()
    }

    fn outline(&self) -> Outline {
        self.0.outline()
    }

    fn start(&self, scope: &Scope) -> WindowState {
        self.hide(self.0.start(scope))
    }

    fn update(&self, state: &mut WindowState, new: &[Row], old: &[Row], scope: &Scope, out: &mut Delta) {
        self.change(state, |state| self.0.update(state, new, old, scope, out));
    }

    fn due(&self, state: &WindowState) -> i64 {
        state.due
    }

    fn expire(&self, state: &mut WindowState, scope: &Scope, out: &mut Delta) {
        self.change(state, |state| self.0.expire(state, scope, out));
    }

    fn rows<'a>(&self, state: &'a WindowState) -> Rows<'a> {
        self.0.rows(state.state.own())
    }

    fn contents(&self, state: &WindowState, input: &dyn Fn() -> Vec<Row>, scope: &Scope) -> Vec<Row> {
        self.0.contents(state.state.own(), input, scope)
    }

    fn history<'a>(&self, state: &'a WindowState, scope: &Scope) -> Rows<'a> {
        self.0.history(state.state.own(), scope)
    }

    fn given<'a>(&self, state: &'a WindowState) -> Rows<'a> {
        self.0.given(state.state.own())
    }

    fn reclaim(&self, state: &mut WindowState, sweep: &mut crate::select::Sweep, row: &Row, scope: &Scope) {
        self.change(state, |state| self.0.reclaim(state, sweep, row, scope));
    }

    fn resize(&self, state: &mut WindowState, scope: &Scope) {
        self.change(state, |state| self.0.resize(state, scope));
    }

    fn size(&self, state: &WindowState) -> usize {
        self.0.size(state.state.own())
    }

    fn is_idle(&self, state: &WindowState) -> bool {
        self.0.is_idle(state.state.own())
    }

    fn merge(&self, shares: Vec<WindowState>) -> WindowState {
        self.hide(self.0.merge(shares.into_iter().map(|share| share.state.into_own()).collect()))
    }

    fn catch_up(&self, state: &mut WindowState, stamp: u64) {
        self.0.catch_up(state.state.own_mut(), stamp);
    }

    fn is_primed(&self, state: &WindowState) -> bool {
        self.0.is_primed(state.state.own())
    }

    fn save(&self, state: &WindowState, out: &mut Writer) {
        self.0.save(state.state.own(), out);
    }

    fn load(&self, input: &mut Reader) -> Loaded<WindowState> {
        Ok(self.hide(self.0.load(input)?))
    }
}

/// Takes `old` out of `rows`, and reports those that were there.
#[inline]
pub fn delete<T>(rows: &mut crate::data::RowList<T>, old: &[Row], out: &mut Delta) {
    for row in old {
        if rows.remove(row) {
            out.old.push(row.clone());
        }
    }
}

/// The value of a size argument.
fn size_of(size: &crate::expr::LongFn, scope: &Scope) -> usize {
    let size = size.get(scope).and_then(|size| usize::try_from(size).ok()).filter(|size| *size > 0);
    size.or_else(|| scope.fail("the size of a window must be 1 or more")).unwrap_or(1)
}

/// The value of a period argument.
fn period_of(period: &crate::time::PeriodFn, scope: &Scope) -> crate::time::Period {
    let period = period.get(scope).filter(|period| period.is_positive());
    let shortest = crate::time::Period { months: 0, ms: 1 };
    period.or_else(|| scope.fail("the period of a window must be 1 millisecond or more")).unwrap_or(shortest)
}

/// When a period ends that began when another did, which `ends` at this time.
fn postponed(ends: i64, (old, new): (crate::time::Period, crate::time::Period), scope: &Scope) -> i64 {
    let zone = &scope.world().time_zone;
    if ends == NEVER || old == new { ends } else { new.after(old.before(ends, zone), zone) }
}

/// The time that a row carries. One without is an error, and is kept out of the window.
fn time_of(time: &crate::expr::LongFn, row: &Row, scope: &Scope) -> Option<i64> {
    time.get(&scope.of(row)).or_else(|| scope.fail("the window's timestamp is null in this event"))
}
