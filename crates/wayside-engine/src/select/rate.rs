//! When an output clause lets rows out: after a period, a count of events, at a crontab's times or on a condition.

use wayside_epl::ast::{self, OutputRate};
use wayside_event::{Row, Schema, Type};

use crate::data::persist::record;
use crate::expr::{Binder, BoolFn, Checked, Frame, LongFn, Reads, Scope};
use crate::statement::Assignments;
use crate::time::{CrontabFn, NEVER, PeriodFn};

/// A condition on the counts so far, and the variables to set when it holds.
pub struct When {
    condition: BoolFn,
    then: Assignments,
    counts: std::rc::Rc<Schema>,
    pub reads_variables: bool,
}

pub enum Rate {
    Period(PeriodFn),
    Events(LongFn),
    Crontab(CrontabFn),
    When(When),
}

/// What has happened since rows last went out.
#[derive(Clone)]
pub struct Meter {
    /// Rows that entered and left since then, and ever.
    recent: (i64, i64),
    total: (i64, i64),
    pub last_output: i64,
    /// The time from which a period is counted: that of the first change.
    origin: Option<i64>,
    pub due: i64,
}

record!(Meter { recent, total, last_output, origin, due });

impl Default for Meter {
    fn default() -> Meter {
        Meter { recent: (0, 0), total: (0, 0), last_output: 0, origin: None, due: NEVER }
    }
}

impl When {
    fn counts(&self, meter: &Meter, scope: &Scope) -> Row {
        scope.world().build(|row| {
            row.start(&self.counts);
            let counts = [meter.recent.0, meter.recent.1, meter.total.0, meter.total.1];
            counts
                .into_iter()
                .chain([meter.last_output])
                .enumerate()
                .for_each(|(slot, count)| row.set_long(slot, count));
            row.finish()
        })
    }

    /// Tells whether the condition holds, and if so starts counting afresh.
    pub fn fires(&self, meter: &mut Meter, scope: &Scope) -> bool {
        let counts = self.counts(meter, scope);
        let fires = self.condition.holds(&scope.of(&counts));
        if fires {
            (meter.recent, meter.last_output) = ((0, 0), scope.now());
        }
        fires
    }

    pub fn then(&self, meter: &Meter, scope: &Scope) {
        self.then.set_variables(&scope.of(&self.counts(meter, scope)));
    }
}

impl Meter {
    pub fn has_counted(&self) -> bool {
        self.total != (0, 0)
    }

    pub fn count(&mut self, new: usize, old: usize) {
        let (new, old) = (new as i64, old as i64);
        (self.recent, self.total) =
            ((self.recent.0 + new, self.recent.1 + old), (self.total.0 + new, self.total.1 + old));
    }
}

impl Rate {
    /// Sets the timer, if the rate has one.
    pub fn schedule(&self, meter: &mut Meter, scope: &Scope) {
        meter.due = match self {
            Rate::Period(period) => period.next_from(*meter.origin.get_or_insert(scope.now()), scope),
            Rate::Crontab(crontab) => crontab.next(scope.now(), scope),
            Rate::Events(_) | Rate::When(_) => NEVER,
        };
    }

    /// Tells, after a change was counted, whether rows go out now.
    #[inline(always)]
    pub fn is_reached(&self, meter: &mut Meter, scope: &Scope) -> bool {
        (meter.due == NEVER || !matches!(self, Rate::Period(PeriodFn::Fixed(_)))) && self.looks_reached(meter, scope)
    }

    #[inline(never)]
    fn looks_reached(&self, meter: &mut Meter, scope: &Scope) -> bool {
        match self {
            Rate::Events(count) => {
                let is_reached = count.get(scope).is_some_and(|count| meter.recent.0.max(meter.recent.1) >= count);
                meter.recent = if is_reached { (0, 0) } else { meter.recent };
                is_reached
            }
            Rate::When(when) => {
                let counts = meter.clone();
                let fires = when.fires(meter, scope);
                if fires {
                    when.then(&counts, scope);
                }
                fires
            }
            Rate::Period(_) | Rate::Crontab(_) => {
                // A period that is a variable may have changed.
                if meter.due == NEVER || matches!(self, Rate::Period(PeriodFn::Computed(_))) {
                    self.schedule(meter, scope);
                }
                false
            }
        }
    }

    /// For `output first` by group, whose quiet time runs from the group's own last row: counts a tuple, and
    /// tells whether one may go out.
    pub fn opens(&self, meter: &mut Meter, leaving: bool, scope: &Scope) -> bool {
        meter.count((!leaving).into(), leaving.into());
        let opens = match self {
            Rate::Period(_) | Rate::Crontab(_) => meter.origin.is_none() || scope.now() >= meter.due,
            Rate::Events(_) => meter.origin.is_none() || self.is_reached(meter, scope),
            Rate::When(_) => self.is_reached(meter, scope),
        };
        if opens {
            (meter.origin, meter.recent) = (Some(scope.now()), (0, 0));
            self.schedule(meter, scope);
        }
        opens
    }
}

impl Binder<'_> {
    pub(super) fn when(&mut self, condition: Option<&ast::Expr>, then: &[ast::Assignment]) -> Checked<When> {
        let names = ["count_insert", "count_remove", "count_insert_total", "count_remove_total"];
        let counts = Schema::new(
            "",
            names.map(|name| (name, Type::Int)).into_iter().chain([("last_output_timestamp", Type::Long)]),
        );
        self.apart(Frame::single(None, &counts), |binder| {
            let condition = binder.optional(condition)?;
            let (then, reads_variables) = (binder.assignments(then, None)?, condition.reads.has(Reads::VOLATILE));
            Ok(When { condition: condition.bool(), then, counts: counts.clone(), reads_variables })
        })
    }

    pub(super) fn rate(&mut self, syntax: &OutputRate, span: wayside_epl::Span) -> Checked<Rate> {
        self.apart(Frame::default(), |binder| {
            Ok(match syntax {
                OutputRate::Period(period) => Rate::Period(binder.positive_period(period)?),
                OutputRate::Events(count) => Rate::Events(binder.integer(count)?.long()),
                OutputRate::Crontab(fields) => Rate::Crontab(binder.crontab(fields, span)?),
                OutputRate::When(condition, then) => Rate::When(binder.when(Some(condition), then)?),
            })
        })
    }
}
