//! Statements: each is compiled to a [`Plan`], whose [`Body`] the engine runs once for each context partition.

mod assign;
mod carry;
mod create;
mod effects;
mod hints;
mod mutation;
mod query;
mod trigger;
mod update;

use std::any::Any;
use std::rc::Rc;

pub use assign::Assignments;
pub use carry::Recipe;
pub use effects::{Change, Effects, Routed};
pub use hints::Hints;
use wayside_epl::ast::{self, ExprKind, Literal, StatementKind};
use wayside_epl::{Diagnostic, Span};
use wayside_event::{Row, Schema};

use crate::catalog::{ContextInfo, Declaration, Symbol};
use crate::context::ContextState;
use crate::data::Hidden;
use crate::data::persist::{Loaded, Reader, Writer};
use crate::expr::{Binder, Checked, Scope};
use crate::inspect::Explainer;
use crate::select::{Input, Port, SelectState, SubqueryPlan};
use crate::time::NEVER;
use crate::world::{Slot, Tie};

/// What one kind of statement does. It is immutable; all that changes is in its `State` or in the world.
pub trait Body: Any {
    type State: 'static;

    fn start(&self, scope: &Scope, effects: &mut Effects) -> Self::State;

    /// A timer input fires at most one timer; the engine repeats it while one is due.
    fn handle(&self, state: &mut Self::State, input: &Input, scope: &Scope, effects: &mut Effects);

    /// The same, and tells when the next timer is due.
    #[inline(always)]
    fn react(&self, state: &mut Self::State, input: &Input, scope: &Scope, effects: &mut Effects) -> i64 {
        self.handle(state, input, scope, effects);
        self.due(state, scope)
    }

    /// Handles an input, a timer for as long as one is due, and tells when the next is.
    #[inline(always)]
    fn run(&self, state: &mut Self::State, input: &Input, scope: &Scope, effects: &mut Effects) -> i64 {
        if matches!(input, Input::Timer) {
            return self.fire(state, scope, effects);
        }
        self.react(state, input, scope, effects)
    }

    #[inline(never)]
    fn fire(&self, state: &mut Self::State, scope: &Scope, effects: &mut Effects) -> i64 {
        let (world, mut due) = (scope.world(), self.due(state, scope));
        while due <= world.now && !world.has_failed() {
            world.note_tie(|| Tie::Change(0));
            due = self.react(state, &Input::Timer, scope, effects);
            effects.note_ties(world);
        }
        world.tie.set(None);
        due
    }

    /// Adds the steps that an event goes through.
    fn explain(&self, _: &mut Explainer) {}

    /// Undoes what it has done to the stores of others.
    fn stop(&self, _: &Scope) {}

    fn due(&self, _: &Self::State, _: &Scope) -> i64 {
        NEVER
    }

    /// Whether it has a timer due that fires before those of its subqueries.
    fn precedes_subqueries(&self, _: &Self::State, _: &Scope) -> bool {
        false
    }

    /// Whether it wants [`Input::Variables`].
    fn watches_variables(&self) -> bool {
        false
    }

    /// Its present result.
    fn peek(&self, _: &Self::State, _: &Scope) -> Vec<Row> {
        Vec::new()
    }

    /// How many rows, groups and partial matches it holds.
    fn size(&self, _: &Self::State, _: &Scope) -> usize {
        0
    }

    /// One state of those of several shards. If that is kept in the world, or there is none, any of them will do.
    fn merge(&self, mut shares: Vec<Self::State>, _: &Scope) -> Self::State {
        shares.swap_remove(0)
    }

    /// In a shard: makes all that it creates from now on younger than what any shard has created before this stamp.
    fn catch_up(&self, _: &mut Self::State, _stamp: u64) {}

    /// Whether the first event has come, if its timers count from that. Shards would each see another.
    fn is_primed(&self, _: &Self::State) -> bool {
        true
    }

    fn save(&self, state: &Self::State, scope: &Scope, out: &mut Writer);

    fn load(&self, input: &mut Reader, scope: &Scope) -> Loaded<Self::State>;
}

/// Implements the methods of a [`Body`] that keeps nothing.
macro_rules! stateless {
    () => {
        type State = ();

        fn start(&self, _: &Scope, _: &mut Effects) {}

        fn save(&self, (): &(), _: &Scope, _: &mut $crate::data::persist::Writer) {}

        fn load(&self, _: &mut $crate::data::persist::Reader, _: &Scope) -> $crate::data::persist::Loaded<()> {
            Ok(())
        }
    };
}

pub(crate) use stateless;

pub type BodyState = Hidden<SelectState, ContextState>;
type AnyBody = Box<dyn Body<State = BodyState>>;

/// Hides the type of a body's state.
struct Erased<B>(B);

fn erase(body: impl Body) -> AnyBody {
    Box::new(Erased(body))
}

impl<B: Body> Body for Erased<B> {
    type State = BodyState;

    fn start(&self, scope: &Scope, effects: &mut Effects) -> BodyState {
        Hidden::new(self.0.start(scope, effects))
    }

    fn handle(&self, state: &mut BodyState, input: &Input, scope: &Scope, effects: &mut Effects) {
        self.0.handle(state.own_mut(), input, scope, effects);
    }

    fn run(&self, state: &mut BodyState, input: &Input, scope: &Scope, effects: &mut Effects) -> i64 {
        self.0.run(state.own_mut(), input, scope, effects)
    }

    fn explain(&self, out: &mut Explainer) {
        self.0.explain(out);
    }

    fn stop(&self, scope: &Scope) {
        self.0.stop(scope);
    }

    fn due(&self, state: &BodyState, scope: &Scope) -> i64 {
        self.0.due(state.own(), scope)
    }

    fn precedes_subqueries(&self, state: &BodyState, scope: &Scope) -> bool {
        self.0.precedes_subqueries(state.own(), scope)
    }

    fn watches_variables(&self) -> bool {
        self.0.watches_variables()
    }

    fn peek(&self, state: &BodyState, scope: &Scope) -> Vec<Row> {
        self.0.peek(state.own(), scope)
    }

    fn size(&self, state: &BodyState, scope: &Scope) -> usize {
        self.0.size(state.own(), scope)
    }

    fn merge(&self, shares: Vec<BodyState>, scope: &Scope) -> BodyState {
        Hidden::new(self.0.merge(shares.into_iter().map(Hidden::into_own).collect(), scope))
    }

    fn catch_up(&self, state: &mut BodyState, stamp: u64) {
        self.0.catch_up(state.own_mut(), stamp);
    }

    fn is_primed(&self, state: &BodyState) -> bool {
        self.0.is_primed(state.own())
    }

    fn save(&self, state: &BodyState, scope: &Scope, out: &mut Writer) {
        self.0.save(state.own(), scope, out);
    }

    fn load(&self, input: &mut Reader, scope: &Scope) -> Loaded<BodyState> {
        Ok(Hidden::new(self.0.load(input, scope)?))
    }
}

/// When a statement sees an event, relative to the others. Within a phase, priority and then deployment decide.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Phase {
    /// `update istream` changes the event before anything else sees it.
    Update,
    /// `create context` starts and ends partitions before their statements see the event.
    Context,
    Main,
}

/// An event type, and one of its properties.
pub type Property = (Rc<Schema>, crate::data::Path);

/// What a statement's expressions touch, as far as that decides whether it can be split by key.
#[derive(Default)]
pub struct Footprint {
    /// Each access to a named window or table. One by primary key has its parts, each with the property that it is.
    pub accesses: Vec<(String, Vec<Option<Property>>)>,
    /// The indexes of the variables that it sets.
    pub assigned: Vec<usize>,
    pub looks_into_window: bool,
    /// Whether it may read `context.id`, which counts the partitions of all keys.
    pub reads_partition_id: bool,
    pub has_precedence: bool,
}

/// A compiled statement. It is immutable, and shared by all its partitions and by all instances of its template.
pub struct Plan {
    pub body: AnyBody,
    pub ports: Box<[Port]>,
    pub subqueries: Box<[Rc<SubqueryPlan>]>,
    /// Whether a port has a condition that the filter index cannot check.
    pub has_late_filters: bool,
    pub context: Option<Rc<ContextInfo>>,
    pub phase: Phase,
    pub priority: i32,
    /// Whether an event that reaches it goes no further.
    pub drops: bool,
    /// Whether the statements after it need not know that it has run, nor it which those are.
    pub is_ordinary: bool,
    pub consumes: Vec<Slot>,
    /// The stores that its expressions read, and how, to explain it.
    pub lookups: Box<[(String, String)]>,
    pub footprint: Footprint,
    pub uses: Vec<Symbol>,
    pub declares: Vec<Declaration>,
    /// The numbers that its declarations are filed under.
    pub reserved: Vec<usize>,
    pub name: Option<String>,
    pub is_select: bool,
    pub span: Span,
    /// The type of the rows that it reports.
    pub schema: Option<Rc<Schema>>,
}

#[derive(Default)]
struct Annotations {
    name: Option<String>,
    priority: Option<i32>,
    drops: bool,
}

/// Other annotations (`@description`, `@public`, most hints, ...) change nothing here.
fn annotations(syntax: &[ast::Annotation]) -> Checked<Annotations> {
    let mut annotations = Annotations::default();
    for ast::Annotation { name, args } in syntax {
        let value = args.first().map(|arg| &arg.value.kind);
        let usage = |usage: &str| Err(Diagnostic::new("bad-argument", name.span, format!("write {usage}")));
        match (name.text.to_lowercase().as_str(), value) {
            ("name", Some(ExprKind::Literal(Literal::String(name)))) => annotations.name = Some(name.trim().into()),
            ("name", _) => return usage("@name('a name')"),
            ("priority", Some(ExprKind::Literal(Literal::Int(priority)))) => annotations.priority = Some(*priority),
            ("priority", _) => return usage("@priority(a whole number)"),
            ("drop", _) => annotations.drops = true,
            ("hook", _) => {
                return Err(Diagnostic::new(
                    "unsupported",
                    name.span,
                    "`@hook` names a Java class, and there is no JVM here",
                )
                .help("remove it"));
            }
            _ => {}
        }
    }
    Ok(annotations)
}

impl<'a> Binder<'a> {
    /// Compiles one statement of a module. What it declares is for the caller to add to the catalog.
    pub fn statement(&mut self, syntax: &'a ast::Statement) -> Checked<Plan> {
        let annotations = annotations(&syntax.annotations)?;
        self.declared = &syntax.expressions;
        syntax.context.iter().try_for_each(|context| self.enter_context(context))?;
        self.hints = self.read_hints(syntax)?;
        let (body, schema) = self.body(syntax)?;
        self.check_keyed_types(syntax)?;
        let phase = match syntax.kind {
            StatementKind::UpdateStream(..) => Phase::Update,
            StatementKind::CreateContext { .. } => Phase::Context,
            _ => Phase::Main,
        };
        let ends_partitions = matches!(&self.declares[..], [Declaration::Context(own), ..] if own.ends);
        Ok(Plan {
            body,
            is_ordinary: !annotations.drops && phase != Phase::Update && !ends_partitions,
            has_late_filters: self.ports.iter().any(|port| !port.late.is_true()),
            ports: std::mem::take(&mut self.ports).into(),
            subqueries: std::mem::take(&mut self.subqueries).into(),
            context: self.context.take(),
            phase,
            priority: annotations.priority.unwrap_or(annotations.drops.into()),
            drops: annotations.drops,
            consumes: std::mem::take(&mut self.consumes),
            lookups: std::mem::take(&mut self.lookups).into(),
            footprint: Footprint { looks_into_window: self.looks_into_window, ..std::mem::take(&mut self.footprint) },
            uses: std::mem::take(&mut self.uses),
            declares: std::mem::take(&mut self.declares),
            reserved: std::mem::take(&mut self.reserved),
            name: annotations.name,
            is_select: matches!(&syntax.kind, StatementKind::Select(select) if select.insert.is_none() && select.into_table.is_none()),
            span: syntax.span,
            schema,
        })
    }

    fn body(&mut self, syntax: &ast::Statement) -> Checked<(AnyBody, Option<Rc<Schema>>)> {
        let store = |create: crate::store::CreateStore| {
            let schema = create.store.schema.clone();
            (erase(create), Some(schema))
        };
        let declares_only = |done: Checked<()>| done.map(|()| (erase(create::Nothing), None));
        Ok(match &syntax.kind {
            StatementKind::Select(select) if select.from.is_empty() => {
                return Err(Diagnostic::new(
                    "misplaced",
                    select.span,
                    "this select has no `from`, so nothing would ever trigger it",
                )
                .help("name a stream: select ... from Type"));
            }
            StatementKind::Select(select) => {
                let (plan, _) = self.select(select)?;
                let schema = plan.result.schema.clone();
                (erase(plan), Some(schema))
            }
            StatementKind::On(trigger, action) => {
                self.trigger(trigger, action).map(|(body, schema)| (erase(body), Some(schema)))?
            }
            StatementKind::UpdateStream(target, set) => {
                self.update_stream(target, set).map(|(body, schema)| (erase(body), Some(schema)))?
            }
            StatementKind::CreateSchema(schema) => declares_only(self.create_schema(schema))?,
            StatementKind::CreateExpression(expression) => {
                declares_only(self.declare(Declaration::Expression(Rc::new(expression.clone())), expression.name.span))?
            }
            StatementKind::CreateVariable { name, ty, constant, initial } => {
                let variable = self.create_variable(name, ty, *constant, initial.as_ref())?;
                let schema = variable.schema.clone();
                (erase(variable), Some(schema))
            }
            StatementKind::CreateWindow(window) => store(self.create_window(window)?),
            StatementKind::CreateTable { name, columns } => store(self.create_table(name, columns)?),
            StatementKind::CreateIndex { name, on, unique, columns } => {
                (erase(self.create_index(name, on, *unique, columns)?), None)
            }
            StatementKind::CreateContext { name, levels } => (erase(self.create_context(name, levels)?), None),
            StatementKind::Update(..)
            | StatementKind::Set(_)
            | StatementKind::Delete(_)
            | StatementKind::InsertValues(..) => {
                return Err(Diagnostic::new(
                    "misplaced",
                    syntax.span,
                    "this runs once, so it is a query and cannot be deployed",
                )
                .help("put `on EventType` before it to run it on each event"));
            }
        })
    }

    /// A statement in a context that partitions by key must read a type that has the key.
    fn check_keyed_types(&self, syntax: &ast::Statement) -> Checked<()> {
        let (Some(context), Some(name), StatementKind::Select(_)) = (&self.context, &syntax.context, &syntax.kind)
        else {
            return Ok(());
        };
        let has_key =
            |types: &&Vec<Rc<Schema>>| self.ports.iter().any(|port| types.iter().any(|ty| port.schema.is_a(&ty.name)));
        match context.keyed_types.iter().find(|types| !has_key(types)) {
            Some(types) if !self.ports.is_empty() && self.consumes.is_empty() => {
                let names: Vec<&str> = types.iter().map(|ty| ty.name.as_str()).collect();
                Err(Diagnostic::new(
                    "misplaced",
                    name.span,
                    format!("`{}` partitions {}, which this statement does not read", name.text, names.join(" and ")),
                )
                .help("add this statement's event type to the context"))
            }
            _ => Ok(()),
        }
    }
}
