//! The syntax, which differs from RFC 9535's: a bare name may have dashes, slashes and escaped dots, and a dot in a quoted
//! name still separates fields.

use std::cmp::Ordering::{Equal, Greater, Less};
use std::str::FromStr;

use serde_json::Value;

use super::{Part, Path, Step, Template};

const MAX_RANGES: usize = 32;

impl FromStr for Template {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let mut open = Vec::<(Path, Vec<Part>)>::new();
        let mut parts = Vec::new();
        let mut rest = text;
        let close = |(path, mut outer): (Path, Vec<Part>), body| {
            outer.push(Part::Range(path, Self(body)));
            outer
        };
        while let Some((before, action)) = rest.split_once('{') {
            parts.push(Part::Text(before.into()));
            rest = action.trim_start_matches(' ');
            let keyword = take_name(&mut rest);
            let path = take_path(&mut rest)?;
            rest = rest.strip_prefix('}').ok_or("a { has no }")?;
            match (keyword.as_str(), &path.0[..]) {
                ("", [Step::Literal(Value::String(text))]) => parts.push(Part::Text(text.clone())),
                ("", _) => parts.push(Part::Path(path)),
                ("range", _) if open.len() == MAX_RANGES => return Err("its ranges are nested too deeply".into()),
                ("range", _) => open.push((path, std::mem::take(&mut parts))),
                ("end", _) => parts = close(open.pop().ok_or("an {end} has no {range}")?, parts),
                _ => return Err(format!("{keyword:?} is no keyword; a field begins with a dot")),
            }
        }
        parts.push(Part::Text(rest.into()));
        Ok(Self(open.into_iter().rev().fold(parts, |body, range| close(range, body))))
    }
}

impl FromStr for Path {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let bare = text.strip_prefix('{').and_then(|rest| rest.strip_suffix('}')).unwrap_or(text);
        whole_path(&format!(".{}", bare.strip_prefix('.').unwrap_or(bare)))
    }
}

fn whole_path(mut text: &str) -> Result<Path, String> {
    let path = take_path(&mut text)?;
    if text.is_empty() { Ok(path) } else { Err("a } has no {".into()) }
}

/// Up to a closing brace, or the end.
fn take_path(rest: &mut &str) -> Result<Path, String> {
    let mut steps = Vec::new();
    loop {
        *rest = rest.trim_start_matches([' ', '@', '$']);
        if rest.is_empty() || rest.starts_with('}') {
            return Ok(Path(steps));
        } else if let Some(after) = rest.strip_prefix("[?(") {
            *rest = after;
            steps.push(take_filter(rest)?);
        } else if let Some(after) = rest.strip_prefix('[') {
            let (inside, after) = after.split_once(']').ok_or("a [ has no ]")?;
            *rest = after;
            steps.push(Step::Union(inside.split(',').map(|it| subscript(it.trim())).collect::<Result<_, _>>()?));
        } else if let Some(after) = rest.strip_prefix("..") {
            if matches!(steps.last(), Some(Step::Descendants)) {
                return Err("it has .. twice in a row".into());
            }
            steps.push(Step::Descendants);
            *rest = if after.starts_with(|c: char| c == '_' || c.is_alphanumeric()) { &rest[1..] } else { after };
        } else if let Some(after) = rest.strip_prefix('.') {
            *rest = after;
            let name = take_name(rest);
            steps.push(if name == "*" { Step::Wildcard } else { Step::Field(name.replace('\\', "")) });
        } else {
            steps.push(Step::Literal(take_literal(rest)?));
        }
    }
}

/// With its backslashes.
fn take_name(rest: &mut &str) -> String {
    let is_quoted = rest.starts_with(['"', '\'']);
    let end = if is_quoted { Some(0) } else { find_unescaped(rest, |c| c.is_whitespace() || ".,[]$@{}".contains(c)) };
    let (name, after) = rest.split_at(end.unwrap_or(rest.len()));
    *rest = after;
    name.into()
}

fn find_unescaped(text: &str, mut is_it: impl FnMut(char) -> bool) -> Option<usize> {
    let mut is_escaped = false;
    text.find(|c| {
        let is_found = !is_escaped && is_it(c);
        is_escaped = c == '\\' && !is_escaped;
        is_found
    })
}

fn take_literal(rest: &mut &str) -> Result<Value, String> {
    let Some(quote) = rest.chars().next().filter(|c| "\"'".contains(*c)) else {
        let (word, after) = rest.split_at(rest.find([' ', '}']).unwrap_or(rest.len()));
        *rest = after;
        let literal = word.trim_start_matches('+').parse().ok().filter(|it: &Value| it.is_number() || it.is_boolean());
        return literal.ok_or_else(|| format!("{word:?} is no field, number or quoted text"));
    };
    let (text, after) = rest[1..].split_at(find_unescaped(&rest[1..], |c| c == quote).ok_or("a quote has no end")?);
    *rest = &after[1..];
    let as_json = if quote == '"' { text.into() } else { text.replace(r"\'", "'").replace('"', "\\\"") };
    format!("\"{}\"", as_json.replace('\t', r"\t")).parse().map_err(|_| format!("{text:?} has an unknown escape"))
}

fn take_filter(rest: &mut &str) -> Result<Step, String> {
    let mut quote = None;
    let end = find_unescaped(rest, |c| {
        if quote.take_if(|quote| *quote == c).is_none() && "\"'".contains(c) {
            quote.get_or_insert(c);
        }
        c == ')' && quote.is_none()
    });
    let (test, after) = rest.split_at(end.ok_or("a filter has no )")?);
    *rest = after.strip_prefix(")]").ok_or("a filter has no ]")?;
    let is_operator = |c| "!<>=".contains(c);
    let Some((left, after)) = test.find(is_operator).map(|at| test.split_at(at)) else {
        return Ok(Step::Filter(whole_path(test)?, None));
    };
    let (operator, right) = after.split_at(after.find(|c| !is_operator(c)).unwrap_or(after.len()));
    let passing: &[_] = match operator {
        "==" => &[Equal],
        "!=" => &[Less, Greater],
        "<" => &[Less],
        "<=" => &[Less, Equal],
        ">" => &[Greater],
        ">=" => &[Greater, Equal],
        _ => return Err(format!("{operator} is no operator; use ==, !=, <, <=, > or >=")),
    };
    Ok(Step::Filter(whole_path(left)?, Some((passing, whole_path(right)?))))
}

fn subscript(text: &str) -> Result<Path, String> {
    if let Some(name) = text.strip_prefix('\'').and_then(|rest| rest.strip_suffix('\'')) {
        return whole_path(&format!(".{name}"));
    }
    let invalid = || format!("[{text}] is no index, slice or name in single quotes");
    let number = |text: &str| (!text.is_empty()).then(|| text.parse::<i64>().map_err(|_| invalid())).transpose();
    let numbers: Vec<_> = if text == "*" { ":" } else { text }.split(':').map(number).collect::<Result<_, _>>()?;
    let step = match numbers[..] {
        [index] => Step::Index(index.unwrap_or_default()),
        [start, end] | [start, end, None] => Step::Slice { start, end, step: 1 },
        [start, end, Some(step @ 1..)] => Step::Slice { start, end, step: step.try_into().map_err(|_| invalid())? },
        _ => return Err(invalid()),
    };
    Ok(Path(vec![step]))
}
