//! Finding credentials in text: configuration files, command lines, URLs and errors.

use std::ops::Range;
use std::sync::LazyLock;

use regex::{Captures, Regex};

use super::names::{Place, is_credential};

/// Where a credential stands in a text, and what to call it.
pub(super) type Finding<'a> = (Range<usize>, &'a str);

/// Credentials that their own form gives away.
static FORMS: LazyLock<Vec<(&str, Regex)>> = LazyLock::new(|| {
    let forms = [
        ("a private key", r"(?s)(?<value>-----BEGIN [A-Z ]*PRIVATE KEY[A-Z ]*-----.*?(?:-----END [A-Z ]*-----|\z))"),
        ("a password in a URL", r#"://[^\s/:"']*:(?<value>[^\s/"']+)@"#),
        // A password that has a slash must not start with digits, or it could be a port and a path.
        ("a password in a URL", r#"://[\w.%-]*:(?<value>[0-9]*[^\s/"'0-9$][^\s"'@]*)@"#),
        ("a password in a URL", r#":(?<value>[^\s:"']+)@(?:tcp|unix)\("#),
        ("a password in a URL", r#"jdbc:oracle:\w+:\w+/(?<value>[^\s"'@]+)@"#),
        ("a token in a URL", r"://(?<value>[A-Za-z0-9_-]{20,})@"),
        ("a token in a URL", r"://hooks\.slack\.[a-z]+/services/\w+/\w+/(?<value>\w+)"),
        ("a password in a command", r#"\bcurl [^\n]*?(?:-u|--user) +["']?[^\s:"']+:(?<value>[^\s"'$]+)"#),
        ("a password in a command", r#"\b(?:mysql|mariadb)\w* (?:[^\n]* )?-p["']?(?<value>[^\s"'$]+)"#),
        ("a password in a command", r#"\bredis-cli (?:[^\n]* )?-a +["']?(?<value>[^\s"'$]+)"#),
        ("a password in SQL", r"(?:PASSWORD|IDENTIFIED BY|identified by|with password) '(?<value>[^'$]+)'"),
        ("a bearer token", r"Bearer +(?<value>[A-Za-z0-9._~+/-]{16,}=*)"),
        ("a basic authorization", r"Basic +(?<value>[A-Za-z0-9+/]+[A-Z0-9][A-Za-z0-9+/]{6,}=*)"),
        ("a JSON web token", r"(?<value>eyJ[A-Za-z0-9_-]{8,}\.eyJ[A-Za-z0-9_-]{8,}\.[A-Za-z0-9_-]*)"),
        ("an API token", r"\b(?<value>(?:[rs]k_live_|gh[oprsu]_|github_pat_|glpat-|xox[abps]-)[A-Za-z0-9_-]{12,})"),
    ];
    forms.map(|(what, pattern)| (what, regex(pattern))).into()
});

/// A name with its value, in the forms that need no search for where the value ends. `NAME` stands for the name.
static PAIRS: LazyLock<Vec<Regex>> = LazyLock::new(|| {
    let pairs = [
        r"<NAME>(?<value>[^<]+)</",
        r"<NAME><!\[CDATA\[(?<value>.+?)\]\]>",
        r"<name>NAME</name>\s*<value>(?<value>[^<]+)</",
        r#"(?:name|key)="NAME"\s+value="(?<value>[^"]+)""#,
        r#"name: *["']?NAME["']?,?\s+value: *["']?(?<value>[^\r\n]*[^\s"'}])"#,
        r#"\(["']NAME["'], *["'](?<value>[^"']+)["']\)"#,
        r#"(?:^|\s)--?NAME +(?:\\\r?\n\s*)?["']?(?<value>[^\s"'\\-][^\s"']*)"#,
        r#"(?m)(?:^[ \t]*|login \S+ )(?<name>requirepass|masterauth|password) +["']?(?<value>[^\s"':=]+)["']?[ \t\r]*$"#,
        // The name must have a separator, or any sentence about a password would match.
        r#"(?mi)(?:^|\s)(?<name>[a-z]+[_-][a-z_-]*(?:passwd|password|token|api-?key)) +(?<value>[^\s"':=;$]+);?[ \t\r]*$"#,
    ];
    pairs.map(|pair| regex(&pair.replace("NAME", NAME))).into()
});

const NAME: &str = r"(?<name>[A-Za-z][A-Za-z0-9_.-]*)";

static ASSIGNMENT: LazyLock<Regex> =
    LazyLock::new(|| regex(&format!(r#"{NAME}(?<quote>\\?["'])?[ \t]*(?<sign>=>|[:=])[ \t]*"#)));

/// One scalar of a YAML list, or on a line of its own.
static ITEM: LazyLock<Regex> = LazyLock::new(|| regex(r#"[^\s"',\[\]-][^\s"',\]]*"#));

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
    let by_name = by_name.filter(|(value, name)| is_credential(name, &text[value.clone()], Place::Key));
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
        if is_inside_last || !is_credential(name.as_str(), "A value", Place::Key) {
            continue;
        }
        let before = text[..name.start()].trim_end_matches([' ', '\t', '-', '"', '\'']);
        let is_bare_key = &found["sign"] == ":" && found.name("quote").is_none();
        let is_one_line = &found["sign"] == "=" && !text.contains('\n');
        let layout = match before.chars().next_back() {
            None | Some('\n') if !is_one_line => Layout::Line { indent: name.start() - before.len() },
            Some('{' | ',') if is_bare_key => Layout::Flow,
            // A header, as in `-H 'X-Api-Key: …'`.
            _ if is_bare_key && text[..name.start()].ends_with(['"', '\'']) => Layout::Quoted,
            // A sentence, as in "cannot get the token: it has expired".
            _ if is_bare_key => continue,
            _ => Layout::Word,
        };
        let values = values_in(&text[start..], layout).into_iter().map(|value| start + value.start..start + value.end);
        let values = values.filter(|value| is_credential(name.as_str(), &text[value.clone()], Place::Key));
        findings.extend(values.map(|value| (value, name.as_str())));
    }
    findings
}

/// What surrounds a name, which decides where its value ends.
#[derive(Clone, Copy)]
enum Layout {
    /// The name starts its line.
    Line {
        indent: usize,
    },
    /// It is in a YAML mapping on one line.
    Flow,
    /// It shares a pair of quotes with its value.
    Quoted,
    Word,
}

/// The value at the start of `rest`, or the items of a list.
fn values_in(rest: &str, layout: Layout) -> Vec<Range<usize>> {
    let end_at = |ends: &[char]| rest.find(ends).unwrap_or(rest.len());
    let items = |within: Range<usize>| {
        let list = &rest[within.clone()];
        let holds_mappings = list.contains('{') || list.split_whitespace().any(|word| word.ends_with(':'));
        let items = ITEM.find_iter(list).filter(|_| !holds_mappings);
        items.map(|item| within.start + item.start()..within.start + item.end()).collect()
    };
    let quote = [r#"""""#, r#"\""#, "\"", "'"].into_iter().find(|quote| rest.starts_with(quote));
    let value = match (quote, layout, rest.chars().next()) {
        (Some(quote), ..) => {
            let mut closings = rest[quote.len()..].match_indices(quote).map(|(at, _)| at + quote.len());
            let closing = closings.find(|at| quote != "\"" || !rest[..*at].ends_with('\\'));
            quote.len()..closing.unwrap_or(rest.len())
        }
        (_, _, Some('{')) => return Vec::new(),
        (_, _, Some('[')) => return items(0..end_at(&[']'])),
        (_, Layout::Line { indent }, Some('\r' | '\n')) => return items(block_in(rest, indent)),
        (_, Layout::Line { indent }, Some('|' | '>')) => block_in(rest, indent),
        (_, Layout::Line { .. }, _) => 0..end_at(&['\n']),
        (_, Layout::Flow, _) => 0..end_at(&[',', '}', '\n']),
        (_, Layout::Quoted, _) => 0..end_at(&['"', '\'', '\n']),
        (_, Layout::Word, _) => 0..end_at(&[' ', '\t', '\r', '\n', ';', '&', '"', '\'']),
    };
    let start = value.end - rest[value.clone()].trim_start().len();
    let trimmed = start..start + rest[value].trim().len();
    vec![trimmed]
}

/// A YAML block starts on the next line, and goes on for as long as its lines are indented further or are items.
fn block_in(rest: &str, indent: usize) -> Range<usize> {
    let start = rest.find('\n').map_or(rest.len(), |at| at + 1);
    let is_inside = |line: &&str| {
        let own_indent = line.len() - line.trim_start().len();
        line.trim().is_empty() || own_indent > indent || (own_indent == indent && line.trim_start().starts_with("- "))
    };
    start..start + rest[start..].split_inclusive('\n').take_while(is_inside).map(str::len).sum::<usize>()
}
