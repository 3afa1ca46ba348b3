//! One stream of a `from` clause: where its rows come from, and the window that they pass through.

use std::collections::VecDeque;
use std::rc::Rc;

use foldhash::HashMap;
use wayside_epl::Diagnostic;
use wayside_epl::ast;
use wayside_event::{Field, Row, Schema, Type, Value};

use super::{Contained, Hit, PortId};
use crate::catalog::TypeKind;
use crate::data::Delta;
use crate::data::persist::{Loaded, Persist, Reader, Writer};
use crate::expr::{Binder, BoolFn, Checked, Expr, Frame, Scope, StreamName};
use crate::pattern::{Match, PatternPlan, PatternState, Tags};
use crate::store::StorePlan;
use crate::time::NEVER;
use crate::window::{Order, Removal, Traits, WindowPlan, WindowState};

/// What a statement can be told.
pub enum Input<'a> {
    /// An event has passed the filters of these ports.
    Event(&'a [Hit]),
    /// The named window in this slot has changed.
    Change(usize, &'a Delta),
    /// Its pattern has matched.
    Matches(&'a [Row]),
    /// The variable that it declares has been given the first value in place of the second.
    Assigned(&'a Value, &'a Value),
    /// One of its timers is due.
    Timer,
    /// It has been made: read what the named windows hold.
    Preload,
    /// It has been made: start the patterns.
    Start,
    /// A variable has been set.
    Variables,
    /// Its context partition ends.
    End,
}

pub enum Origin {
    Events(PortId),
    Pattern(Box<PatternPlan>, Rc<Schema>),
    /// A named window or a table, and the filter on its rows.
    Store(Rc<StorePlan>, BoolFn),
    /// A select without `from`.
    Nothing,
}

pub struct SourcePlan {
    pub origin: Origin,
    pub contained: Option<Box<Contained>>,
    pub window: Option<WindowPlan>,
    pub windows_span: Option<wayside_epl::Span>,
    /// Whether its window asks its condition again when a variable is set.
    pub watches_variables: bool,
    /// Whether it has `#groupwin`. Esper makes a key's window with its first event, so its timers fire after the others.
    pub(super) has_late_timers: bool,
    /// Whether a snapshot that a batch sets off still shows that batch, as in Esper.
    pub(super) shows_released: bool,
    /// The type of the rows that come out.
    pub schema: Rc<Schema>,
    /// How far `prior` looks back, and the type of the rows that carry their predecessors.
    pub(super) prior: Option<(usize, Rc<Schema>)>,
}

#[derive(Default)]
pub struct SourceState {
    pub(super) pattern: Option<Box<PatternState>>,
    pub window: Option<WindowState>,
    pub(super) priors: Option<Box<Priors>>,
}

#[derive(Default)]
pub(super) struct Priors {
    recent: VecDeque<Row>,
    /// For a named window, which deletes rows by their identity: each row and the copy that was passed on.
    pub copies: HashMap<usize, (Row, Row)>,
}

impl Persist for Priors {
    fn save(&self, out: &mut Writer) {
        self.recent.save(out);
        out.all(self.copies.values());
    }

    fn load(input: &mut Reader) -> Loaded<Priors> {
        let (recent, copies): (_, Vec<(Row, Row)>) = Persist::load(input)?;
        Ok(Priors { recent, copies: copies.into_iter().map(|pair| (pair.0.identity(), pair)).collect() })
    }
}

impl SourceState {
    #[inline(always)]
    pub fn due(&self) -> i64 {
        let window = self.window.as_ref().map_or(NEVER, WindowState::due);
        self.pattern.as_ref().map_or(window, |pattern| pattern.due().min(window))
    }
}

impl SourcePlan {
    pub fn new(origin: Origin, schema: &Rc<Schema>) -> SourcePlan {
        SourcePlan {
            origin,
            contained: None,
            window: None,
            windows_span: None,
            watches_variables: false,
            has_late_timers: false,
            shows_released: false,
            schema: schema.clone(),
            prior: None,
        }
    }

    pub fn store(&self) -> Option<&Rc<StorePlan>> {
        if let Origin::Store(store, _) = &self.origin { Some(store) } else { None }
    }

    pub fn removal(&self) -> Removal {
        match (&self.window, &self.origin) {
            (_, Origin::Store(..)) => Removal::Any,
            (Some(window), _) => window.traits().removal,
            (None, _) => Removal::Never,
        }
    }

    /// The stream as expressions see it.
    pub fn name(&self, alias: Option<&ast::Name>) -> StreamName {
        StreamName { window: self.window.clone(), prior: Some(0), ..StreamName::new(alias, &self.schema) }
    }

    /// Makes rows carry as many predecessors as the expressions over `name` have asked for.
    pub fn look_back(&mut self, name: &StreamName) {
        let hidden = Field { name: "\0prior".into(), ty: Type::Row(self.schema.clone()).array() };
        let carrier = || Schema::new(&self.schema.name, self.schema.fields.iter().cloned().chain([hidden]));
        self.prior = name.prior.filter(|depth| *depth > 0).map(|depth| (depth, carrier()));
    }

    pub fn start(&self, scope: &Scope) -> SourceState {
        SourceState {
            pattern: matches!(self.origin, Origin::Pattern(..)).then(Box::default),
            window: self.window.as_ref().map(|window| window.start(scope)),
            priors: self.prior.as_ref().map(|_| Box::default()),
        }
    }

    /// Appends the change that an input makes. A timer input fires at most one timer.
    #[inline(always)]
    pub fn feed(&self, state: &mut SourceState, input: &Input, scope: &Scope, out: &mut Delta) {
        match (&self.origin, input) {
            (Origin::Events(port), Input::Event(hits)) => {
                if let Some(hit) = hits.iter().find(|hit| hit.port == *port) {
                    scope.world().is_taken.set(true);
                    self.enter(state, std::slice::from_ref(&hit.row), &[], scope, out);
                }
            }
            (_, Input::Timer) if state.pattern.as_ref().is_none_or(|pattern| pattern.due() > scope.now()) => {
                if self.prior.is_some() {
                    return self.expire_carrying(state, scope, out);
                }
                if let (Some(window), Some(state)) = (&self.window, &mut state.window)
                    && state.due() <= scope.now()
                {
                    window.expire(state, scope, out);
                }
            }
            _ => self.feed_otherwise(state, input, scope, out),
        }
    }

    /// Fires all timers of its window that are due.
    #[inline(never)]
    pub fn expire_all(&self, state: &mut SourceState, scope: &Scope, out: &mut Delta) {
        while state.pattern.is_none() && state.due() <= scope.now() && !scope.world().has_failed() {
            self.feed(state, &Input::Timer, scope, out);
        }
    }

    #[inline(never)]
    fn feed_otherwise(&self, state: &mut SourceState, input: &Input, scope: &Scope, out: &mut Delta) {
        match (&self.origin, input) {
            (_, Input::Variables) if self.watches_variables => self.pass(state, &[], &[], scope, out),
            (_, Input::Variables) => {}
            (Origin::Pattern(..), Input::Matches(rows)) => self.enter(state, rows, &[], scope, out),
            (Origin::Pattern(..), _) => {
                if let Some(matches) = self.matches(state, input, scope).filter(|matches| !matches.is_empty()) {
                    self.enter(state, &self.rows_of(matches, scope).0, &[], scope, out);
                }
            }
            (Origin::Store(store, filter), Input::Change(index, change)) if store.slot.index == *index => {
                let passing = |rows: &[Row]| -> Vec<Row> {
                    rows.iter().filter(|row| filter.holds(&scope.of(row))).cloned().collect()
                };
                match filter.is_true() {
                    true => self.enter(state, &change.new, &change.old, scope, out),
                    false => self.enter(state, &passing(&change.new), &passing(&change.old), scope, out),
                }
                out.forced |= change.forced;
            }
            (Origin::Store(store, _), Input::Preload) if store.table.is_none() => {
                self.enter(state, &self.stored_rows(scope), &[], scope, out);
            }
            _ => {}
        }
    }

    /// If the input is one for its pattern: the matches.
    #[inline(always)]
    pub fn matches(&self, state: &mut SourceState, input: &Input, scope: &Scope) -> Option<Vec<Match>> {
        let (Origin::Pattern(plan, _), Some(pattern)) = (&self.origin, &mut state.pattern) else { return None };
        let mut matches = Vec::<Match>::new();
        match input {
            Input::Event(hits) => plan.offer(pattern, hits, scope, &mut matches),
            Input::Timer if pattern.due() <= scope.now() => plan.expire(pattern, scope, &mut matches),
            Input::Start => _ = plan.start(pattern, 0, Tags::new(), scope, &mut matches),
            _ => return None,
        }
        Some(matches)
    }

    /// The rows of its pattern's matches, and how many of them make one change.
    pub fn rows_of(&self, matches: Vec<Match>, scope: &Scope) -> (Vec<Row>, usize) {
        let Origin::Pattern(plan, schema) = &self.origin else { return (Vec::new(), 1) };
        let rows = matches.iter().map(|found| plan.row(schema, &found.tags, scope)).collect();
        (rows, if plan.gives_batches() { usize::MAX } else { 1 })
    }

    #[inline(always)]
    fn enter(&self, state: &mut SourceState, new: &[Row], old: &[Row], scope: &Scope, out: &mut Delta) {
        if self.contained.is_some() || self.prior.is_some() {
            return self.enter_reshaped(state, new, old, scope, out);
        }
        self.pass(state, new, old, scope, out);
    }

    #[inline(always)]
    fn pass(&self, state: &mut SourceState, new: &[Row], old: &[Row], scope: &Scope, out: &mut Delta) {
        match (&self.window, &mut state.window) {
            (Some(window), Some(state)) => window.update(state, new, old, scope, out),
            _ => {
                out.new.extend_from_slice(new);
                out.old.extend_from_slice(old);
            }
        }
    }

    #[inline(never)]
    fn enter_reshaped(&self, state: &mut SourceState, new: &[Row], old: &[Row], scope: &Scope, out: &mut Delta) {
        let unpack = |rows: &[Row]| {
            self.contained.as_ref().map_or_else(|| rows.to_vec(), |contained| contained.unpack(rows, scope))
        };
        let (mut new, mut old) = (unpack(new), unpack(old));
        if self.prior.is_some() && self.carries_late() {
            let mut change = Delta::default();
            self.pass(state, &new, &old, scope, &mut change);
            self.carry(state, &mut change.new, &mut change.old, true, scope);
            return out.append(change);
        }
        self.carry(state, &mut new, &mut old, self.store().is_some(), scope);
        self.pass(state, &new, &old, scope, out);
    }

    /// Whether `prior` looks back on what the window gives, which is not what it is given: rows of its own making, or
    /// batches that reorder or thin out the stream.
    pub(super) fn carries_late(&self) -> bool {
        let differs = |it: Traits| it.derives || (it.order == Order::Batch && it.removal != Removal::Fifo);
        self.window.as_ref().is_some_and(|window| differs(window.traits()))
    }

    #[inline(never)]
    fn expire_carrying(&self, state: &mut SourceState, scope: &Scope, out: &mut Delta) {
        let mut change = Delta::default();
        if let (Some(window), Some(state)) = (&self.window, &mut state.window)
            && state.due() <= scope.now()
        {
            window.expire(state, scope, &mut change);
        }
        if self.carries_late() {
            self.carry(state, &mut change.new, &mut change.old, true, scope);
        }
        out.append(change);
    }

    /// Whether its window gives the rows that it is given.
    pub(super) fn keeps_events(&self) -> bool {
        self.window.as_ref().is_some_and(|window| !window.traits().derives)
    }

    /// Replaces new rows by copies that carry their predecessors, and, if it `remembers` them, old rows by theirs.
    fn carry(&self, state: &mut SourceState, new: &mut [Row], old: &mut [Row], remembers: bool, scope: &Scope) {
        let (Some((depth, carrier)), Some(priors)) = (&self.prior, &mut state.priors) else { return };
        for row in new {
            let copy = scope.world().build(|copy| {
                copy.start(carrier);
                (0..self.schema.fields.len()).for_each(|slot| copy.set(slot, row.value(slot)));
                copy.set(self.schema.fields.len(), priors.recent.iter().cloned().map(Value::Row).collect());
                copy.finish_for(row)
            });
            priors.recent.push_front(row.clone());
            priors.recent.truncate(*depth);
            if remembers && self.removal() != Removal::Never {
                priors.copies.insert(row.identity(), (row.clone(), copy.clone()));
            }
            *row = copy;
        }
        for row in old {
            *row = priors.copies.remove(&row.identity()).map_or_else(|| row.clone(), |(_, copy)| copy);
        }
    }

    /// The rows of its named window or table that pass the filter.
    pub fn stored_rows(&self, scope: &Scope) -> Vec<Row> {
        let Origin::Store(store, filter) = &self.origin else { return Vec::new() };
        let mut rows = store.rows(scope);
        rows.retain(|row| filter.holds(&scope.of(row)));
        rows
    }

    /// The rows that it holds; `None` if it holds on to nothing.
    pub fn contents(&self, state: &SourceState, scope: &Scope) -> Option<Vec<Row>> {
        let stored = || {
            let rows = self.stored_rows(scope);
            self.contained.as_ref().map_or_else(|| rows.clone(), |contained| contained.unpack(&rows, scope))
        };
        match (&self.window, &state.window, &self.origin) {
            (Some(window), Some(state), _) => Some(window.contents(state, &stored, scope)),
            (.., Origin::Store(..)) => Some(stored()),
            (.., Origin::Nothing) => Some(vec![scope.world().absent.clone()]),
            _ => None,
        }
    }

    pub fn size(&self, state: &SourceState) -> usize {
        let window = self.window.as_ref().zip(state.window.as_ref()).map_or(0, |(window, state)| window.size(state));
        window + state.pattern.as_ref().map_or(0, |pattern| pattern.size() + pattern.remembered())
    }

    #[inline]
    pub fn catch_up(&self, state: &mut SourceState, stamp: u64) {
        state.pattern.iter_mut().for_each(|pattern| pattern.catch_up(stamp));
        self.window.iter().zip(&mut state.window).for_each(|(window, state)| window.catch_up(state, stamp));
    }

    pub fn save(&self, state: &SourceState, out: &mut Writer) {
        state.pattern.iter().for_each(|pattern| pattern.save(out));
        self.window.iter().zip(&state.window).for_each(|(window, state)| window.save(state, out));
        state.priors.iter().for_each(|priors| priors.save(out));
    }

    pub fn load(&self, input: &mut Reader, scope: &Scope) -> Loaded<SourceState> {
        let mut state = SourceState::default();
        if let Origin::Pattern(plan, _) = &self.origin {
            state.pattern = Some(Box::new(PatternState::load(plan, input, scope)?));
        }
        state.window = self.window.as_ref().map(|window| window.load(input)).transpose()?;
        state.priors = self.prior.as_ref().map(|_| Persist::load(input)).transpose()?;
        Ok(state)
    }
}

impl Binder<'_> {
    /// Binds a stream. `narrowing` is a `where` clause that may as well be part of its filter. A named window is
    /// followed only if the statement `listens`; otherwise it is just read.
    pub fn source(&mut self, stream: &ast::Stream, narrowing: Vec<Expr>, listens: bool) -> Checked<SourcePlan> {
        let alias = stream.alias.as_ref();
        let mut plan = match &stream.source {
            ast::Source::Pattern(syntax) => {
                let pattern = self.pattern(syntax, Vec::new())?;
                let schema = Schema::new("", pattern.fields());
                SourcePlan::new(Origin::Pattern(Box::new(pattern), schema.clone()), &schema)
            }
            ast::Source::Filter(filter) => {
                let ty = self.any_type(&filter.name)?;
                let frame = Frame::single(alias.filter(|_| filter.contained.is_empty()), &ty.schema);
                let mut conditions = self.apart(frame, |binder| binder.conditions(&filter.conditions))?;
                conditions.extend(narrowing);
                let origin = match ty.kind {
                    TypeKind::Store(store) => {
                        self.check_context(store.context.as_ref(), &filter.name.text, filter.name.span)?;
                        if listens && store.table.is_none() && !self.consumes.contains(&store.slot) {
                            self.consumes.push(store.slot);
                        }
                        Origin::Store(store, Expr::all(conditions).bool())
                    }
                    _ => Origin::Events(self.port(&ty.schema, conditions)),
                };
                let mut plan = SourcePlan::new(origin, &ty.schema);
                if !filter.contained.is_empty() {
                    let contained = self.contained(&filter.contained, alias, &ty.schema)?;
                    (plan.schema, plan.contained) = (contained.schema.clone(), Some(Box::new(contained)));
                }
                plan
            }
        };
        if self.is_on_demand && plan.store().is_none() {
            return Err(Diagnostic::new("misplaced", stream.span, "a query can only read named windows and tables")
                .help("keep the events in a window: create window Name#time(1 hour) as Type"));
        }
        let is_derived = |window: &ast::Window| crate::window::is_derived(&window.name.text);
        if let (Some(store), Some(window)) = (plan.store(), stream.windows.first())
            && (store.table.is_some() || self.is_on_demand || !stream.windows.iter().all(is_derived))
        {
            let message = format!("`{}` holds its rows itself, and takes no data window here", store.schema.name);
            return Err(
                Diagnostic::new("misplaced", window.span, message).help("a filter or a where clause can narrow it")
            );
        }
        plan.windows_span =
            stream.windows.first().zip(stream.windows.last()).map(|(first, last)| first.span.to(last.span));
        let is_keepall = |window: &&ast::Window| window.name.text.eq_ignore_ascii_case("keepall");
        let others_bound = stream.windows.iter().any(|window| !is_keepall(&window) && !is_derived(window));
        if let Some(window) = stream.windows.iter().find(is_keepall).filter(|_| stream.union || !others_bound) {
            self.warn_unbounded(
                window.span,
                "this window never lets an event go",
                "use #time(...), #length(...) or #unique(key)",
            );
        }
        (plan.window, plan.schema) = self.windows(&stream.windows, stream.union, alias, &plan.schema)?;
        let names: Vec<String> = stream.windows.iter().map(|window| window.name.text.to_lowercase()).collect();
        // A session enters and leaves at one instant, and must be seen to do both.
        plan.has_late_timers = names.iter().any(|name| name == "groupwin") && !names.contains(&"session".into());
        plan.shows_released = names.iter().any(|name| name.ends_with("_batch") && name != "ext_timed_batch");
        plan.watches_variables = std::mem::take(&mut self.has_watching_window);
        Ok(plan)
    }
}
