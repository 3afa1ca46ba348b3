//! Templates: statements with parameters, compiled once and started any number of times.
//!
//! An instance is a module that shares its template's plans and has a row of values of its own, so it costs only its
//! state and its entries in the filter indexes.

use std::rc::Rc;

use wayside_epl::{Diagnostic, Span};
use wayside_event::{Row, RowBuilder, Schema, Value};

use super::deploy::{Compiled, Unit};
use super::{Engine, Source};
use crate::expr::types;
use crate::statement::Plan;
use crate::{Deployment, Error, Template};

pub struct Defined {
    pub text: Rc<str>,
    /// As that of a [`Module`](super::Module).
    pub sequence: u64,
    pub plans: Vec<Rc<Plan>>,
    /// One row of this type serves all its statements.
    pub parameters: Rc<Schema>,
    pub instances: usize,
}

/// The values of an instance as a row. Every parameter needs one, if only null.
fn parameter_row<'a>(
    parameters: &Rc<Schema>,
    values: impl IntoIterator<Item = (&'a str, Value)>,
) -> Result<Row, String> {
    let (mut row, mut is_given) = (RowBuilder::new(), vec![false; parameters.fields.len()]);
    row.start(parameters);
    for (name, value) in values {
        let Some(slot) = parameters.slot(name) else {
            let error = Diagnostic::new("unknown-name", Span::default(), format!("has no parameter `{name}`"));
            return Err(error.suggest(name, parameters.fields.iter().map(|field| &field.name)).message);
        };
        if std::mem::replace(&mut is_given[slot], true) {
            return Err(format!("is given two values for `{name}`"));
        }
        let ty = &parameters.fields[slot].ty;
        let checked = Row::new(&Schema::new("", [(name, ty.clone())]), [(name, value.clone())]);
        let checked =
            checked.map_err(|_| format!("needs a value of type {ty} for `{name}`, not {}", types::describe(&value)));
        row.set(slot, checked?.value(0));
    }
    match parameters.fields.iter().zip(is_given).find(|(_, is_given)| !is_given) {
        Some((field, _)) => Err(format!("needs a value of type {} for `{}`", field.ty, field.name)),
        None => Ok(row.finish()),
    }
}

impl Engine {
    /// Compiles statements with parameters (`?:name:type`), for [`instantiate`](Engine::instantiate). Nothing runs yet.
    ///
    /// A template declares nothing, since its instances could not all declare the same name. As with a module, what it
    /// uses cannot be undeployed while it is there.
    ///
    /// ```
    /// # use wayside_engine::{Engine, Options, Type};
    /// let mut engine = Engine::new(Options::default());
    /// engine.deploy("types", "create schema Gps(bus string, speed double)")?;
    /// let template = engine.define_template("watch", "select * from Gps(bus = ?:bus:string)")?;
    /// assert_eq!(template.parameters, [("bus", Type::String).into()]);
    /// # Ok::<(), wayside_engine::Error>(())
    /// ```
    pub fn define_template(&mut self, name: &str, epl: &str) -> Result<Template, Error> {
        if self.templates.contains_key(name) {
            return Err(Error::Conflict(format!(
                "a template `{name}` exists already; remove it, or pick another name"
            )));
        }
        let Compiled { plans, parameters, warnings } = self.compile(epl, Unit::Template)?;
        plans.iter().for_each(|plan| self.count_uses(plan, true));
        let (schema, sequence) = (Schema::new("", parameters.clone()), self.next_sequence());
        self.templates
            .insert(name.into(), Defined { text: epl.into(), sequence, plans, parameters: schema, instances: 0 });
        Ok(Template { parameters, warnings })
    }

    /// Starts a template's statements as a module, with a value for each parameter. It compiles nothing.
    /// [`undeploy`](Engine::undeploy) ends the instance.
    ///
    /// ```
    /// # use wayside_engine::{Engine, Options, Row};
    /// # let mut engine = Engine::new(Options::default());
    /// engine.deploy("types", "create schema Gps(bus string, speed double)")?;
    /// engine.define_template("watch", "@name('seen') select * from Gps(bus = ?:bus:string)")?;
    /// engine.instantiate("watch", "order-17", [("bus", "b1".into())])?;
    /// engine.instantiate("watch", "order-18", [("bus", "b2".into())])?;
    ///
    /// engine.send(&Row::new(&engine.schema("Gps").unwrap(), [("bus", "b2".into())])?)?;
    /// let modules: Vec<String> = engine.outputs().map(|output| output.statement.module.clone()).collect();
    /// assert_eq!(modules, ["order-18"]);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn instantiate<'a>(
        &mut self,
        template: &str,
        module: &str,
        values: impl IntoIterator<Item = (&'a str, Value)>,
    ) -> Result<Deployment, Error> {
        self.check_free(module)?;
        let defined = self.template(template)?;
        let values = parameter_row(&defined.parameters, values)
            .map_err(|problem| Error::Invalid(format!("the template `{template}` {problem}")))?;
        defined.instances += 1;
        let plans = defined.plans.clone();
        let statements = self.launch(module, self.instance_of(template, values), plans);
        Ok(Deployment { statements, warnings: Vec::new() })
    }

    /// Removes a template. It is refused while the template has instances.
    ///
    /// ```
    /// # use wayside_engine::{Engine, Options};
    /// # let mut engine = Engine::new(Options::default());
    /// engine.define_template("alarm", "select * from pattern [timer:interval(?:seconds:int)]")?;
    /// engine.instantiate("alarm", "tea", [("seconds", 180.into())])?;
    /// assert!(engine.remove_template("alarm").is_err());
    ///
    /// engine.undeploy("tea")?;
    /// engine.remove_template("alarm")?;
    /// # Ok::<(), wayside_engine::Error>(())
    /// ```
    pub fn remove_template(&mut self, name: &str) -> Result<(), Error> {
        if self.template(name)?.instances > 0 {
            let is_instance = |source: &Source| matches!(source, Source::Instance(template, _) if **template == *name);
            let instances = self.modules.iter().filter(|(_, module)| is_instance(&module.source));
            let names = super::deploy::some_of(instances.map(|(name, _)| name.as_str()));
            return Err(Error::Conflict(format!(
                "the template `{name}` has the instances {names}; undeploy those first"
            )));
        }
        for plan in self.templates.remove(name).into_iter().flat_map(|defined| defined.plans) {
            self.count_uses(&plan, false);
        }
        Ok(())
    }

    /// All instances share their template's name, which may be as long as its text.
    pub(super) fn instance_of(&self, template: &str, values: Row) -> Source {
        Source::Instance(
            self.templates.get_key_value(template).map_or_else(|| template.into(), |(name, _)| name.clone()),
            values,
        )
    }

    pub(super) fn template(&mut self, name: &str) -> Result<&mut Defined, Error> {
        self.templates.get_mut(name).ok_or_else(|| Error::NotFound(format!("no template `{name}` is defined")))
    }
}
