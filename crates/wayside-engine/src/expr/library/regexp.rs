//! Java's regular expressions: the `regexp` operator, and what `split` and `replaceAll` need.

use std::ops::Range;

use fancy_regex::{Captures, Error, Regex, RegexBuilder};
use wayside_epl::ast;
use wayside_event::Text;

use super::number::quoted;
use super::signature::{Fallible, Limit, Notation, Parsed};
use crate::expr::{Binder, Checked, Expr};

/// Only look-around and back-references backtrack. Any other expression takes time in proportion to the text.
const BACKTRACK_LIMIT: usize = 1_000_000;

/// An expression that must match all of a text.
pub struct Whole(Regex);

/// An expression that is looked for in a text.
pub struct Search(Regex);

/// Rewrites the escapes that mean something else in Java. There, `\d`, `\s` and `\w` are ASCII.
fn translate(java: &str) -> String {
    const POSIX: [&str; 13] = [
        "Alnum", "Alpha", "ASCII", "Blank", "Cntrl", "Digit", "Graph", "Lower", "Print", "Punct", "Space", "Upper",
        "XDigit",
    ];
    let (mut out, mut rest) = (String::new(), java);
    while let Some((before, escaped)) = rest.split_once('\\') {
        out += before;
        let mut letters = escaped.chars();
        let Some(letter) = letters.next() else { return out + "\\" };
        rest = letters.as_str();
        let class = |name: &str| format!("[[:{}{name}:]]", if letter.is_uppercase() { "^" } else { "" });
        let braced = rest.strip_prefix('{').and_then(|rest| rest.split_once('}'));
        let (text, after) = match (letter, braced) {
            ('d' | 'D', _) => (class("digit"), rest),
            ('s' | 'S', _) => (class("space"), rest),
            ('w' | 'W', _) => (class("word"), rest),
            ('p' | 'P', Some((name, after))) if POSIX.contains(&name) => (class(&name.to_lowercase()), after),
            ('h', _) => (r"[\t\p{Zs}]".into(), rest),
            ('H', _) => (r"[^\t\p{Zs}]".into(), rest),
            ('R', _) => (r"(?:\r\n|[\n-\r\x{85}\x{2028}\x{2029}])".into(), rest),
            ('e', _) => (r"\x1B".into(), rest),
            // Java has no `\K`, with which a match could start before the search.
            ('K', _) => ("K".into(), rest),
            ('Q', _) => {
                let (literal, after) = rest.split_once("\\E").unwrap_or((rest, ""));
                (fancy_regex::escape(literal).into_owned(), after)
            }
            _ if letter == '<' || letter == '>' || !letter.is_ascii() => (letter.into(), rest),
            _ => (format!("\\{letter}"), rest),
        };
        out += &text;
        rest = after;
    }
    out + rest
}

fn compile(translated: &str, java: &str) -> Fallible<Regex> {
    RegexBuilder::new(translated).crlf(true).backtrack_limit(BACKTRACK_LIMIT).build().map_err(|error| {
        // Positions are left out, since they are those of the translation.
        let reason = match error {
            Error::ParseError(_, reason) => reason.to_string(),
            error => error.to_string().rsplit("error: ").next().unwrap_or_default().to_owned(),
        };
        format!("{} is not a valid regular expression: {reason}", quoted(java))
    })
}

fn gave_up(_: Error) -> String {
    "the regular expression backtracks too much on this text; one without look-around and back-references never does"
        .into()
}

impl Notation for Search {
    fn parse(java: &str) -> Fallible<Search> {
        compile(&translate(java), java).map(Search)
    }
}

impl Notation for Whole {
    fn parse(java: &str) -> Fallible<Whole> {
        // Checked alone first, since the group around it would balance `a)(b`.
        let Search(alone) = Search::parse(java)?;
        compile(&format!(r"\A(?:{})\z", alone.as_str()), java).map(Whole)
    }
}

impl Whole {
    pub fn matches(&self, text: &str) -> Fallible<bool> {
        self.0.is_match(text).map_err(gave_up)
    }
}

/// Where to search on after a match. Java, unlike the library's iterators, finds an empty match right after another.
fn resume(text: &str, found: Range<usize>) -> Option<usize> {
    if found.is_empty() { Some(found.end + text[found.end..].chars().next()?.len_utf8()) } else { Some(found.end) }
}

impl Search {
    /// At most `parts` parts if that is positive. If it is zero, empty parts at the end are dropped.
    pub fn split(&self, text: &str, parts: i64) -> Fallible<Vec<Text>> {
        let (mut all, mut from, mut next) = (Vec::<Text>::new(), 0, Some(0));
        while let Some(at) = next.filter(|_| all.len() as i64 + 1 != parts)
            && let Some(found) = self.0.find_from_pos(text, at).map_err(gave_up)?
        {
            if found.end() > 0 {
                all.push(text[from..found.start()].into());
            }
            (from, next) = (found.end(), resume(text, found.range()));
        }
        all.push(text[from..].into());
        while parts == 0 && from > 0 && all.pop_if(|part| part.is_empty()).is_some() {}
        Ok(all)
    }

    /// Replaces the first match, or all.
    pub fn replace(&self, text: &str, replacement: &str, all: bool, limit: Limit) -> Fallible<String> {
        let (mut out, mut from, mut next) = (String::new(), 0, Some(0));
        while let Some(at) = next
            && let Some(captures) = self.0.captures_from_pos(text, at).map_err(gave_up)?
            && let Some(found) = captures.get(0)
        {
            out += &text[from..found.start()];
            expand(replacement, &captures, &mut out, limit)?;
            (from, next) = (found.end(), resume(text, found.range()).filter(|_| all));
        }
        Ok(out + &text[from..])
    }

    /// A group of the first match.
    pub fn extract(&self, text: &str, group: i64) -> Fallible<Option<Text>> {
        let index = usize::try_from(group).ok().filter(|index| *index < self.0.captures_len());
        let index = index.ok_or_else(|| format!("the regular expression has no group {group}"))?;
        Ok(self.0.captures(text).map_err(gave_up)?.and_then(|captures| Some(captures.get(index)?.as_str().into())))
    }
}

/// Appends a replacement, in which `$1` and `${name}` are groups and `\` quotes the next character.
fn expand(replacement: &str, captures: &Captures<str>, out: &mut String, limit: Limit) -> Fallible<()> {
    let mut letters = replacement.chars();
    while let Some(letter) = letters.next() {
        match letter {
            '\\' => out.extend(letters.next()),
            '$' => {
                let rest = letters.as_str();
                let (group, after) = match rest.strip_prefix('{').and_then(|rest| rest.split_once('}')) {
                    Some((name, after)) => (captures.name(name), after),
                    None => {
                        // The number is as long as it can be while such a group exists.
                        let digits = rest.bytes().take(3).take_while(u8::is_ascii_digit).count();
                        let mut numbers =
                            (1..=digits).rev().filter_map(|length| Some((rest[..length].parse().ok()?, length)));
                        let (index, length) = numbers.find(|(index, _)| *index < captures.len()).ok_or_else(|| {
                            format!("a `$` in {replacement:?} names no group; write \\$ for the sign itself")
                        })?;
                        (captures.get(index), &rest[length..])
                    }
                };
                out.extend(group.map(|group| group.as_str()));
                letters = after.chars();
            }
            _ => out.push(letter),
        }
        limit.check(out.len())?;
    }
    Ok(())
}

impl Binder<'_> {
    pub(in crate::expr) fn regexp(&mut self, value: &ast::Expr, pattern: &ast::Expr, negated: bool) -> Checked<Expr> {
        let value = self.matched_text(value)?.value();
        let pattern = Parsed::new(self.text(pattern)?, pattern.span, Whole::parse)?;
        Ok(Expr::of_bool(move |scope| {
            let matches = pattern.get(scope, Whole::parse)?.matches(value.text(scope, &mut None)?);
            matches.map_or_else(|message| scope.fail(message), |matches| Some(matches != negated))
        }))
    }
}
