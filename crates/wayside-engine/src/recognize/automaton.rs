//! From a row pattern to its automaton.
//!
//! There is one state for each place at which a variable stands, once counts and permutations are written out, and
//! there are no empty moves: to enter a state is to take one row as its variable. The order of a state's successors
//! decides between matches that nothing else tells apart, so it is Esper's
//! (`match-recognize-more-order-of-all-matches`).

use foldhash::HashSet;
use wayside_epl::ast::{self, RowPattern};
use wayside_epl::{Diagnostic, Span};

use crate::expr::{Binder, Checked};

pub type StateId = u16;

/// A set of variables, with a bit for each.
pub type Variables = u64;

/// Each variable is a stream to the expressions, and so are the row at hand and each distance of `prev`.
const MAX_VARIABLES: usize = 50;
const MAX_STATES: usize = 10_000;
const MAX_MOVES: usize = 500_000;

/// Esper writes `A{1,3}` out as `A A? A?`, which n optional copies can match in 2^n ways. Those show in its rows, so
/// up to this many we do the same; more are nested, as in `A (A A?)?`, and match in one way.
const MAX_LOOSE_COPIES: usize = 6;

pub struct State {
    pub variable: usize,
    pub next: Vec<StateId>,
    /// Whether a match can end here.
    pub accepts: bool,
    /// Whether a match gains rank by the rows that it takes here.
    pub is_greedy: bool,
}

#[derive(Default)]
pub struct Automaton {
    pub states: Vec<State>,
    /// The states in which a match can begin.
    pub first: Vec<StateId>,
    pub names: Vec<String>,
    /// The variables that stand for a list of rows.
    pub groups: Variables,
}

impl Automaton {
    pub fn new(pattern: &RowPattern, span: Span, binder: &mut Binder) -> Checked<Automaton> {
        let mut builder =
            Builder { binder, span, automaton: Automaton::default(), moves: HashSet::default(), links: 0, seen: 0 };
        let Piece { first, last, .. } = builder.piece(pattern, false)?;
        let mut automaton = Automaton { first, ..builder.automaton };
        last.into_iter().for_each(|id| automaton.states[usize::from(id)].accepts = true);
        Ok(automaton)
    }

    /// The variables of these states, unless two have the same.
    pub fn variables_of(&self, states: &[StateId]) -> Option<Variables> {
        let all = states.iter().fold(0, |all: Variables, id| all | 1 << self.state(*id).variable);
        (all.count_ones() as usize == states.len()).then_some(all)
    }

    #[inline]
    pub fn state(&self, id: StateId) -> &State {
        &self.states[usize::from(id)]
    }

    /// The variables that can take a row later in a match than this one does.
    pub fn followers(&self, variable: usize) -> Variables {
        let mut open: Vec<&State> = self.states.iter().filter(|state| state.variable == variable).collect();
        let (mut reached, mut followers) = (vec![false; self.states.len()], 0);
        while let Some(state) = open.pop() {
            for &id in &state.next {
                if !std::mem::replace(&mut reached[usize::from(id)], true) {
                    followers |= 1 << self.state(id).variable;
                    open.push(self.state(id));
                }
            }
        }
        followers
    }
}

/// A part of the pattern, whose inner moves are made.
#[derive(Default)]
struct Piece {
    first: Vec<StateId>,
    last: Vec<StateId>,
    /// Whether it can match no rows.
    optional: bool,
}

#[derive(Clone, Copy, Default)]
struct Quantifier {
    optional: bool,
    repeats: bool,
    reluctant: bool,
}

fn split(pattern: &RowPattern) -> (&RowPattern, Quantifier) {
    match *pattern {
        RowPattern::Quantified { ref body, optional, repeats, reluctant } => {
            (body, Quantifier { optional, repeats, reluctant })
        }
        _ => (pattern, Quantifier::default()),
    }
}

/// Steps to the next order, as a dictionary has them. Tells whether there was one.
fn next_permutation(order: &mut [usize]) -> bool {
    let Some(pivot) = order.windows(2).rposition(|pair| pair[0] < pair[1]) else { return false };
    order[pivot + 1..].reverse();
    let larger = order[pivot + 1..].partition_point(|&other| other < order[pivot]);
    order.swap(pivot, pivot + 1 + larger);
    true
}

/// Every piece adds a state, so the limits bound the time as well. `looped` says that a quantifier around repeats.
struct Builder<'a, 'b> {
    binder: &'a mut Binder<'b>,
    span: Span,
    automaton: Automaton,
    moves: HashSet<(StateId, StateId)>,
    /// The moves made, with those that were there already.
    links: usize,
    /// The variables so far in the innermost alternative. One that comes again is a group; as in Esper, those before
    /// the alternative do not count (`match-recognize-more-which-variables-are-groups`).
    seen: Variables,
}

impl Builder<'_, '_> {
    fn piece(&mut self, pattern: &RowPattern, looped: bool) -> Checked<Piece> {
        match pattern {
            RowPattern::Variable(_) | RowPattern::Quantified { .. } => {
                let (body, quantifier) = split(pattern);
                self.quantified(body, quantifier, looped)
            }
            RowPattern::Sequence(terms) => self.sequence(terms, looped),
            RowPattern::Counted { .. } => self.sequence([pattern], looped),
            RowPattern::Alternatives(branches) => {
                let mut choice = Piece::default();
                for branch in branches {
                    self.alternative(&mut choice, |builder| builder.piece(branch, looped))?;
                }
                Ok(choice)
            }
            RowPattern::Permute(terms) => {
                let (mut choice, mut order) = (Piece::default(), Vec::from_iter(0..terms.len()));
                loop {
                    self.alternative(&mut choice, |builder| {
                        builder.sequence(order.iter().map(|&at| &terms[at]), looped)
                    })?;
                    if !next_permutation(&mut order) {
                        return Ok(choice);
                    }
                }
            }
        }
    }

    fn alternative(&mut self, choice: &mut Piece, build: impl FnOnce(&mut Self) -> Checked<Piece>) -> Checked<()> {
        let around = std::mem::take(&mut self.seen);
        let branch = build(self)?;
        self.seen |= around;
        choice.first.extend(branch.first);
        choice.last.extend(branch.last);
        choice.optional |= branch.optional;
        Ok(())
    }

    fn quantified(&mut self, body: &RowPattern, quantifier: Quantifier, looped: bool) -> Checked<Piece> {
        let Quantifier { optional, repeats, reluctant } = quantifier;
        let piece = match body {
            // Esper ranks by `A*` and `A?` alone (`match-recognize-greedy-against-reluctant-plus`).
            RowPattern::Variable(name) => self.state(name, looped || repeats, optional && !reluctant)?,
            _ => self.piece(body, looped || repeats)?,
        };
        if repeats {
            self.link(&piece.last, &piece.first)?;
        }
        Ok(Piece { optional: piece.optional || optional, ..piece })
    }

    fn state(&mut self, name: &ast::Name, looped: bool, is_greedy: bool) -> Checked<Piece> {
        let Automaton { states, names, groups, .. } = &mut self.automaton;
        let variable = names.iter().position(|known| *known == name.text).unwrap_or_else(|| {
            names.push(name.text.clone());
            names.len() - 1
        });
        if names.len() > MAX_VARIABLES {
            return Err(Diagnostic::new(
                "limit",
                name.span,
                format!("a pattern can have at most {MAX_VARIABLES} variables"),
            )
            .help("repeat a variable, as in A{10}, and tell its rows apart by index"));
        }
        if states.len() == MAX_STATES {
            return Err(self.too_large(MAX_STATES, "steps"));
        }
        *groups |= 1 << variable & if looped { Variables::MAX } else { self.seen };
        self.seen |= 1 << variable;
        let id = states.len() as StateId;
        states.push(State { variable, next: Vec::new(), accepts: false, is_greedy });
        Ok(Piece { first: vec![id], last: vec![id], optional: false })
    }

    fn sequence<'p>(&mut self, terms: impl IntoIterator<Item = &'p RowPattern>, looped: bool) -> Checked<Piece> {
        let mut pieces = Vec::new();
        for term in terms {
            match term {
                RowPattern::Counted { body, low, high } => {
                    self.counted(body, low.as_deref(), high.as_deref(), looped, &mut pieces)?
                }
                _ => pieces.push(self.piece(term, looped)?),
            }
        }
        // How many pieces, from one end, can hold the row at that end.
        let reach = |required: Option<usize>, all: usize| required.map_or(all, |at| at + 1);
        let is_required = |piece: &Piece| !piece.optional;
        for (at, piece) in pieces.iter().enumerate().rev() {
            let before = pieces[..at].iter().rev();
            for earlier in before.clone().take(reach(before.clone().position(is_required), at)) {
                self.link(&earlier.last, &piece.first)?;
            }
        }
        let head = reach(pieces.iter().position(is_required), pieces.len());
        let tail = reach(pieces.iter().rev().position(is_required), pieces.len());
        Ok(Piece {
            first: pieces.iter().take(head).flat_map(|piece| &piece.first).copied().collect(),
            last: pieces.iter().rev().take(tail).flat_map(|piece| &piece.last).copied().collect(),
            optional: !pieces.iter().any(is_required),
        })
    }

    /// Appends the copies that a count stands for.
    fn counted(
        &mut self,
        body: &RowPattern,
        low: Option<&ast::Expr>,
        high: Option<&ast::Expr>,
        looped: bool,
        pieces: &mut Vec<Piece>,
    ) -> Checked<()> {
        let low = low.map_or(Ok(0), |low| self.binder.count(low, 0))?;
        let high = high.map(|high| self.binder.count(high, low.max(1) as i64)).transpose()?;
        let (body, quantifier) = split(body);
        for _ in 0..low {
            pieces.push(self.quantified(body, quantifier, looped)?);
        }
        let extra = Quantifier { optional: true, repeats: quantifier.repeats || high.is_none(), ..quantifier };
        let copies = high.map_or(1, |high| high - low);
        if copies <= MAX_LOOSE_COPIES {
            for _ in 0..copies {
                pieces.push(self.quantified(body, extra, looped)?);
            }
            return Ok(());
        }
        let mut nest = self.quantified(body, extra, looped)?;
        let mut innermost = nest.last.clone();
        for _ in 1..copies {
            let copy = self.quantified(body, extra, looped)?;
            self.link(&innermost, &copy.first)?;
            nest.last.extend(&copy.last);
            innermost = copy.last;
        }
        pieces.push(nest);
        Ok(())
    }

    fn link(&mut self, sources: &[StateId], targets: &[StateId]) -> Checked<()> {
        self.links += sources.len() * targets.len();
        if self.links > MAX_MOVES {
            return Err(self.too_large(MAX_MOVES, "ways from one step to the next"));
        }
        for &source in sources {
            let new = targets.iter().filter(|&&target| self.moves.insert((source, target)));
            self.automaton.states[usize::from(source)].next.extend(new);
        }
        Ok(())
    }

    fn too_large(&self, limit: usize, what: &str) -> Diagnostic {
        let message =
            format!("with its counts and permutations written out, this pattern has more than {limit} {what}");
        Diagnostic::new("limit", self.span, message)
            .help("write A+ and count its rows in a later variable's condition, as in A.countOf() >= 20000")
    }
}

#[cfg(test)]
mod tests {
    use super::next_permutation;

    #[test]
    fn permutations_come_in_dictionary_order() {
        let (mut order, mut all) = ([0, 1, 2], vec![[0, 1, 2]]);
        while next_permutation(&mut order) {
            all.push(order);
        }
        assert_eq!(all, [[0, 1, 2], [0, 2, 1], [1, 0, 2], [1, 2, 0], [2, 0, 1], [2, 1, 0]]);
    }
}
