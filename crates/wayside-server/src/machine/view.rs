//! What other threads need for every request, so that they need not ask the machine.

use std::collections::BTreeMap;
use std::sync::Arc;

use wayside_engine::{Kind, Options};

use super::accounts::{Account, Token};
use super::connectors::Connector;
use super::intake::Settings;
use super::{Machine, links};
use crate::channel::segment::Bound;
use crate::config::{Clock, EngineLimits, Timing};
use crate::problem::{Problem, Result};
use crate::shape::Shape;

/// A copy of a part of the machine, as of the last commit.
#[derive(Default)]
pub struct View {
    pub accounts: BTreeMap<String, Arc<Account>>,
    pub tokens: BTreeMap<String, Arc<Token>>,
    pub connectors: BTreeMap<String, Arc<Connector>>,
    /// Each with its epoch.
    pub links: BTreeMap<String, (String, links::Settings)>,
    /// The channels of each segment.
    pub bound: BTreeMap<String, Vec<Bound>>,
    pub has_standby: bool,
    pub is_synchronous: bool,
    pub is_fenced: bool,
    pub timing: Timing,
    limits: EngineLimits,
    /// By space and name.
    types: BTreeMap<String, BTreeMap<String, TypeView>>,
}

pub struct TypeView {
    /// Where it is declared.
    pub space: String,
    pub shape: Shape,
    pub kind: Kind,
    pub settings: Settings,
}

impl Machine {
    pub fn view(&self) -> View {
        let types = self.spaces().map(|space| {
            let types = space.declared().map(|declared| {
                let (name, shape) = (declared.schema.name.clone(), Shape::of(&declared.schema));
                let settings = space.repository.settings.get(&name).cloned().unwrap_or_default();
                (name, TypeView { space: space.name.to_string(), shape, kind: declared.kind, settings })
            });
            (space.name.to_string(), types.collect())
        });
        let (state, mut bound) = (&self.state, BTreeMap::<_, Vec<_>>::new());
        for (name, channel) in &state.channels {
            if let Some((segment, number)) = channel.definition.segment.clone().zip(channel.number) {
                bound.entry(segment).or_default().push(Bound {
                    name: name.clone(),
                    number,
                    definition: channel.definition.clone(),
                });
            }
        }
        let links = state
            .links
            .iter()
            .map(|(name, link)| (name.clone(), (link.epoch.clone(), link.settings.clone())))
            .collect();
        let (accounts, tokens, timing) = (state.accounts.clone(), state.tokens.clone(), state.timing.clone());
        View {
            accounts,
            tokens,
            connectors: state.connectors.clone(),
            links,
            bound,
            has_standby: state.succession.has_standby,
            is_synchronous: state.succession.is_synchronous,
            is_fenced: state.succession.is_fenced,
            timing,
            limits: state.limits,
            types: types.collect(),
        }
    }
}

impl View {
    pub fn options(&self) -> Options {
        self.limits.options(&self.timing)
    }

    pub fn is_on_event_clock(&self) -> bool {
        self.timing.clock == Some(Clock::Event)
    }

    /// The types of an account's space, and the shared ones that those do not hide. It may have no right to them.
    fn types<'a>(&'a self, account: &Account) -> impl Iterator<Item = &'a TypeView> + use<'a> {
        let own = self.types.get(&account.name);
        let shared = self.types.get("").into_iter().flatten();
        let shared = shared.filter(move |(name, _)| own.is_none_or(|own| !own.contains_key(*name)));
        own.into_iter().flatten().chain(shared).map(|(_, ty)| ty)
    }

    /// The types of which an account may read any event.
    pub fn readable<'a>(&'a self, account: &'a Account) -> impl Iterator<Item = &'a TypeView> {
        let options = self.options();
        let is_ajar = move |ty: &TypeView| account.read_gate(&ty.shape.schema(), &options).is_ajar();
        self.types(account).filter(move |ty| ty.space == account.space() || is_ajar(ty))
    }

    /// The streams that an account can name in a batch: those that it may publish or read.
    pub fn nameable<'a>(&'a self, account: &'a Account) -> impl Iterator<Item = &'a TypeView> {
        let is_ajar = move |ty: &TypeView| {
            let (schema, options) = (ty.shape.schema(), self.options());
            account.publish_gate(&schema, &options).is_ajar() || account.read_gate(&schema, &options).is_ajar()
        };
        self.types(account).filter(move |ty| ty.kind == Kind::Stream && (ty.space == account.space() || is_ajar(ty)))
    }

    pub fn readable_type<'a>(&'a self, account: &'a Account, name: &str) -> Result<&'a TypeView> {
        self.readable(account).find(|ty| ty.shape.name == name).ok_or_else(|| Problem::not_found("type", name))
    }
}
