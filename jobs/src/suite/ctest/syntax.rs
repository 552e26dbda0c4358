//! The syntax of CMake scripts: calls, comments, three kinds of argument, escapes and variables.

use std::collections::HashMap;

const MAX_CALL_BYTES: usize = 4 << 20;

/// The environment's are kept as `ENV{NAME`.
pub type Variables = HashMap<String, String>;

pub struct Call<'a> {
    /// In lower case.
    pub name: String,
    pub line: usize,
    arguments: Vec<Argument<'a>>,
}

enum Argument<'a> {
    Bracket(&'a str),
    Quoted(&'a str),
    Unquoted(&'a str),
}

impl Call<'_> {
    pub fn words(&self, variables: &Variables) -> Result<Vec<String>, String> {
        let (mut words, mut room) = (Vec::new(), MAX_CALL_BYTES);
        for argument in &self.arguments {
            match *argument {
                Argument::Bracket(text) => words.push(text.into()),
                Argument::Quoted(text) => words.push(expand(text, variables, &mut room)?),
                Argument::Unquoted(text) => {
                    let list = expand(text, variables, &mut room)?.replace("\\;", "\0");
                    let items = list.split(';').filter(|item| !item.is_empty());
                    words.extend(items.map(|item| item.replace('\0', ";")));
                }
            }
        }
        Ok(words)
    }
}

/// An error comes with the line of its call.
pub fn parse(text: &str) -> Result<Vec<Call<'_>>, (usize, String)> {
    let (mut calls, mut rest) = (Vec::new(), skip_blanks(text));
    let (mut line, mut counted) = (1, 0);
    while !rest.is_empty() {
        let start = text.len() - rest.len();
        (line, counted) = (line + text[counted..start].matches('\n').count(), start);
        let call;
        (call, rest) = read_call(rest, line).ok_or((line, "this is no complete call".into()))?;
        calls.push(call);
        rest = skip_blanks(rest);
    }
    Ok(calls)
}

fn read_call(text: &str, line: usize) -> Option<(Call<'_>, &str)> {
    let (name, rest) = text.split_at(text.find(|c: char| !c.is_ascii_alphanumeric() && c != '_')?);
    let mut rest = rest.trim_start().strip_prefix('(')?;
    let mut call = Call { name: name.to_ascii_lowercase(), line, arguments: Vec::new() };
    let mut depth = 0;
    loop {
        rest = skip_blanks(rest);
        let argument;
        (argument, rest) = match (rest.chars().next()?, bracket(rest)) {
            (')', _) if depth == 0 => return Some((call, &rest[1..])),
            (parenthesis @ ('(' | ')'), _) => {
                depth += if parenthesis == '(' { 1 } else { -1 };
                (Argument::Bracket(&rest[..1]), &rest[1..])
            }
            (_, Some((text, rest))) => (Argument::Bracket(text), rest),
            ('"', _) => {
                let (text, rest) = until(&rest[1..], |c| c == '"')?;
                (Argument::Quoted(text), &rest[1..])
            }
            _ => {
                // Quotes inside an unquoted argument stay in it, and protect blanks.
                let mut quoted = false;
                let (text, rest) = until(rest, |c| {
                    quoted ^= c == '"';
                    !quoted && (c.is_whitespace() || matches!(c, '(' | ')' | '#'))
                })?;
                (Argument::Unquoted(text), rest)
            }
        };
        call.arguments.push(argument);
    }
}

fn skip_blanks(mut text: &str) -> &str {
    while let Some(comment) = text.trim_start().strip_prefix('#') {
        text = bracket(comment).or_else(|| comment.split_once('\n')).map_or("", |(_, rest)| rest);
    }
    text.trim_start()
}

/// Splits `[=[text]=]rest`.
fn bracket(text: &str) -> Option<(&str, &str)> {
    let inner = text.strip_prefix('[')?;
    let (equals, inner) = inner.split_at(inner.find(|c| c != '=')?);
    let inner = inner.strip_prefix('[')?;
    inner.strip_prefix('\n').unwrap_or(inner).split_once(&format!("]{equals}]"))
}

/// Splits before the first such character that is not escaped.
fn until(text: &str, mut ends: impl FnMut(char) -> bool) -> Option<(&str, &str)> {
    let mut escaped = false;
    let end = text.find(|c| {
        let end = !escaped && ends(c);
        escaped = !escaped && c == '\\';
        end
    });
    Some(text.split_at(end?))
}

fn expand(mut text: &str, variables: &Variables, room: &mut usize) -> Result<String, String> {
    let mut value = String::new();
    while let Some(first) = text.chars().next() {
        if text.starts_with("${") || text.starts_with("$ENV{") {
            let name;
            (name, text) = text[1..].split_once('}').ok_or("a variable has no closing `}`")?;
            let known = variables.get(name.strip_prefix('{').unwrap_or(name));
            value += known.ok_or_else(|| format!("`${name}}}` is not set"))?;
        } else if first == '\\' {
            let mut rest = text[1..].chars();
            match rest.next() {
                Some('n') => value.push('\n'),
                Some('r') => value.push('\r'),
                Some('t') => value.push('\t'),
                Some(';') => value += "\\;",
                Some('\n') | None => {}
                Some(other) => value.push(other),
            }
            text = rest.as_str();
        } else {
            value.push(first);
            text = &text[first.len_utf8()..];
        }
        if value.len() > *room {
            return Err(format!("the arguments are over {} MiB", MAX_CALL_BYTES >> 20));
        }
    }
    *room -= value.len();
    Ok(value)
}
