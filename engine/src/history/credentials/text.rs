//! Finding credentials in text: configuration files, command lines, URLs and errors.

use std::ops::Range;
use std::sync::LazyLock;

use regex::{Captures, Regex};

use super::names::{Place, is_credential};

/// Where a credential stands in a text, and what to call it.
pub(super) type Finding<'a> = (Range<usize>, &'a str);

/// Credentials that their own form gives away.
static FORMS: LazyLock<[(&str, Regex); 6]> = LazyLock::new(|| {
    [
        ("a private key", r"(?s)(?<value>-----BEGIN [A-Z ]*PRIVATE KEY[A-Z ]*-----.*?(?:-----END [A-Z ]*-----|\z))"),
        ("a password in a URL", r#"://[^\s/:"']*:(?<value>[^\s/"']+)@"#),
        ("a token in a URL", r"://(?<value>[A-Za-z0-9_-]{20,})@"),
        ("a password in a URL", r#":(?<value>[^\s:"']+)@(?:tcp|unix)\("#),
        ("a bearer token", r"Bearer +(?<value>[A-Za-z0-9._~+/-]{16,}=*)"),
        ("a JSON web token", r"(?<value>eyJ[A-Za-z0-9_-]{8,}\.eyJ[A-Za-z0-9_-]{8,}\.[A-Za-z0-9_-]*)"),
    ]
    .map(|(what, pattern)| (what, regex(pattern)))
});

/// A name with its value, in the forms that need no search for where the value ends.
static PAIRS: LazyLock<[Regex; 4]> = LazyLock::new(|| {
    [
        r"<(?<name>[A-Za-z0-9_.-]+)>(?<value>[^<]+)</",
        r#"name: *["']?(?<name>[A-Za-z0-9_.-]+)["']?,?\s+value: *["']?(?<value>[^\r\n]*[^\s"'}])"#,
        r#"(?:^|\s)--?(?<name>[A-Za-z][A-Za-z0-9_.-]*) +["']?(?<value>[^\s"'-][^\s"']*)"#,
        r#"(?m)^[ \t]*(?<name>requirepass|masterauth|password) +["']?(?<value>[^\s"':=]+)["']?[ \t\r]*$"#,
    ]
    .map(regex)
});

static ASSIGNMENT: LazyLock<Regex> =
    LazyLock::new(|| regex(r#"(?<name>[A-Za-z][A-Za-z0-9_.-]*)(?<quote>\\?["'])?[ \t]*(?<sign>[:=])[ \t]*"#));

fn regex(pattern: &str) -> Regex {
    Regex::new(pattern).expect("the patterns are constant")
}

/// In order, and with none inside another.
pub(super) fn find(text: &str) -> Vec<Finding<'_>> {
    let value = |found: &Captures<'_>| found.name("value").map(|value| value.range());
    let by_form =
        FORMS.iter().flat_map(|(what, form)| form.captures_iter(text).filter_map(|it| Some((value(&it)?, *what))));
    let pairs = PAIRS.iter().flat_map(|pair| pair.captures_iter(text));
    let by_name = pairs.filter_map(|found| Some((value(&found)?, found.name("name")?.as_str())));
    let by_name = by_name.filter(|(value, name)| is_credential(name, &text[value.clone()], Place::Field));
    let mut findings = Vec::from_iter(by_form.chain(by_name).chain(assigned(text)));

    findings.sort_by_key(|(range, _)| range.start);
    findings.dedup_by(|(later, _), (earlier, _)| {
        let overlaps = later.start < earlier.end;
        earlier.end = if overlaps { earlier.end.max(later.end) } else { earlier.end };
        overlaps
    });
    findings
}

fn assigned(text: &str) -> Vec<Finding<'_>> {
    let mut findings: Vec<Finding<'_>> = Vec::new();
    for found in ASSIGNMENT.captures_iter(text) {
        let (Some(name), start) = (found.name("name"), found.get_match().end()) else { continue };
        let is_inside_last = findings.last().is_some_and(|(last, _)| start < last.end);
        if is_inside_last || !is_credential(name.as_str(), "a value", Place::Field) {
            continue;
        }
        let before = text[..name.start()].trim_end_matches([' ', '\t', '-', '"', '\'']);
        let indent = (before.is_empty() || before.ends_with('\n')).then(|| name.start() - before.len());
        // As in "cannot get the token: it has expired".
        let is_prose =
            &found["sign"] == ":" && indent.is_none() && found.name("quote").is_none() && !before.ends_with(['{', ',']);
        let value = value_in(
            &text[start..],
            indent.filter(|_| !found.get_match().as_str().ends_with('=') || text.contains('\n')),
        );
        let value = start + value.start..start + value.end;
        if !is_prose && is_credential(name.as_str(), &text[value.clone()], Place::Field) {
            findings.push((value, name.as_str()));
        }
    }
    findings
}

/// The value at the start of `rest`. `indent` is that of a name which has its line to itself.
fn value_in(rest: &str, indent: Option<usize>) -> Range<usize> {
    let end_at = |ends: &[char]| rest.find(ends).unwrap_or(rest.len());
    if let Some(quote) = ["\\\"", "\"", "'"].into_iter().find(|quote| rest.starts_with(quote)) {
        let mut closings = rest[quote.len()..].match_indices(quote).map(|(at, _)| at + quote.len());
        let closing = closings.find(|at| quote != "\"" || !rest[..*at].ends_with('\\'));
        return quote.len()..closing.unwrap_or(rest.len());
    }
    match (indent, rest.chars().next()) {
        (_, Some('{' | '[')) => 0..0,
        // A YAML block goes on for as long as its lines are indented further.
        (Some(indent), Some('|' | '>')) => {
            let body = (end_at(&['\n']) + 1).min(rest.len());
            let is_inside = |line: &&str| line.trim().is_empty() || line.len() - line.trim_start().len() > indent;
            let block = &rest[body..][..rest[body..].split_inclusive('\n').take_while(is_inside).map(str::len).sum()];
            let start = body + block.len() - block.trim_start().len();
            start..start + block.trim().len()
        }
        (Some(_), _) => 0..rest[..end_at(&['\n'])].trim_end().len(),
        (None, _) => 0..end_at(&[' ', '\t', '\r', '\n', ';', '&', '"', '\'']),
    }
}
