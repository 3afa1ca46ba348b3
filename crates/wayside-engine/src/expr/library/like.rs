//! `like`: `%` stands for any text and `_` for any one character.

use wayside_epl::{Diagnostic, ast};
use wayside_event::{Type, Value};

use super::signature::Parsed;
use crate::expr::cast::text_of;
use crate::expr::{Binder, Checked, Code, Expr, Shape, types};

#[derive(Clone, Copy, Debug, PartialEq)]
enum Token {
    Letter(char),
    One,
    Many,
}

#[derive(Debug)]
enum Like {
    Exact(String),
    Prefix(String),
    Suffix(String),
    Inside(String),
    General(Vec<Token>),
}

fn tokens(pattern: &str, escape: char) -> Vec<Token> {
    let (mut letters, mut tokens) = (pattern.chars(), Vec::new());
    while let Some(letter) = letters.next() {
        tokens.extend(match letter {
            _ if letter == escape => letters.next().map(Token::Letter),
            '%' => Some(Token::Many),
            '_' => Some(Token::One),
            _ => Some(Token::Letter(letter)),
        });
    }
    tokens
}

/// What every match starts with.
fn start(tokens: &[Token]) -> String {
    tokens.iter().map_while(|token| if let Token::Letter(letter) = token { Some(letter) } else { None }).collect()
}

impl Like {
    fn new(tokens: Vec<Token>) -> Like {
        let head = tokens.strip_prefix(&[Token::Many]);
        let tail = head.unwrap_or(&tokens).strip_suffix(&[Token::Many]);
        let middle = tail.or(head).unwrap_or(&tokens).iter();
        let literal = middle.map(|token| if let Token::Letter(letter) = token { Some(letter) } else { None }).collect();
        match (literal, head, tail) {
            (Some(text), None, None) => Like::Exact(text),
            (Some(text), None, Some(_)) => Like::Prefix(text),
            (Some(text), Some(_), None) => Like::Suffix(text),
            (Some(text), Some(_), Some(_)) => Like::Inside(text),
            (None, ..) => Like::General(tokens),
        }
    }

    #[inline]
    fn matches(&self, text: &str) -> bool {
        match self {
            Like::Exact(part) => text == part,
            Like::Prefix(part) => text.starts_with(part),
            Like::Suffix(part) => text.ends_with(part),
            Like::Inside(part) => text.contains(part),
            Like::General(tokens) => matches(tokens, text),
        }
    }
}

/// After a mismatch only the latest `%` needs to take more, so the cost is at most the product of the lengths.
fn matches(mut tokens: &[Token], text: &str) -> bool {
    let (mut letters, mut retry) = (text.chars(), None);
    loop {
        match tokens.split_first() {
            Some((Token::Many, [])) => return true,
            Some((Token::Many, rest)) => (tokens, retry) = (rest, Some((rest, letters.clone()))),
            token => match (token, letters.next()) {
                (None, None) => return true,
                (Some((&token, rest)), Some(letter)) if token == Token::One || token == Token::Letter(letter) => {
                    tokens = rest
                }
                _ => {
                    let Some((rest, from)) = &mut retry else { return false };
                    if from.next().is_none() {
                        return false;
                    }
                    (tokens, letters) = (rest, from.clone());
                }
            },
        }
    }
}

impl Binder<'_> {
    /// The left side of `like` and `regexp`. A number is matched as it prints.
    pub(super) fn matched_text(&mut self, syntax: &ast::Expr) -> Checked<Expr> {
        let expr = self.typed(syntax, "a string or a number", |ty| {
            *ty == Type::String || types::is_long_like(ty) || ty.is_numeric()
        })?;
        if expr.ty == Type::String {
            return Ok(expr);
        }
        let value = expr.value();
        Ok(Expr::of_value(Type::String, move |scope| Some(text_of(&value.get(scope)?).into())))
    }

    pub(in crate::expr) fn like(
        &mut self,
        value: &ast::Expr,
        pattern: &ast::Expr,
        escape: Option<&ast::Expr>,
        negated: bool,
    ) -> Checked<Expr> {
        let escape = match escape {
            Some(syntax) => {
                let letter =
                    self.text(syntax)?.as_constant().and_then(Value::as_str).and_then(|text| text.parse().ok());
                letter.ok_or_else(|| {
                    Diagnostic::new("bad-argument", syntax.span, "the escape must be one character, as in '!'")
                })?
            }
            None => '\\',
        };
        let parse = move |pattern: &str| Ok(Like::new(tokens(pattern, escape)));
        let (text, written) = (self.matched_text(value)?, self.text(pattern)?);
        let start = written.value().map(move |pattern| Some(start(&tokens(pattern.as_str()?, escape)).into()));
        let start = Expr { reads: written.reads, ..Expr::new(Type::String, Shape::Code(Code::Text(start))) };
        let (value, pattern) = (text.value(), Parsed::new(written, pattern.span, parse)?);
        let like = Expr::of_bool(move |scope| {
            Some(pattern.get(scope, parse)?.matches(value.text(scope, &mut None)?) != negated)
        });
        Ok(if negated { like } else { Expr::new(Type::Bool, Shape::Prefix([text, start].into(), like.bool())) })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn by_definition(tokens: &[Token], text: &[char]) -> bool {
        match tokens {
            [] => text.is_empty(),
            [Token::Many, rest @ ..] => (0..=text.len()).any(|taken| by_definition(rest, &text[taken..])),
            [Token::One, rest @ ..] => !text.is_empty() && by_definition(rest, &text[1..]),
            [Token::Letter(letter), rest @ ..] => text.first() == Some(letter) && by_definition(rest, &text[1..]),
        }
    }

    #[test]
    fn every_path_agrees_with_the_definition() {
        let mut random = fastrand::Rng::with_seed(1);
        let mut word =
            |letters: &[char]| (0..random.usize(..7)).map(|_| letters[random.usize(..letters.len())]).collect();
        for _ in 0..20_000 {
            let (pattern, text): (String, String) = (word(&['a', 'é', '%', '%', '_', '!']), word(&['a', 'é', '%']));
            let expected = by_definition(&tokens(&pattern, '!'), &text.chars().collect::<Vec<_>>());
            assert_eq!(Like::new(tokens(&pattern, '!')).matches(&text), expected, "{text:?} like {pattern:?}");
        }
    }
}
