//! Label selectors, in the syntax of `kubectl -l`.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Deserializer, de};
use warmlog_store::Envelope;

/// A label selector. The default one matches everything.
///
/// It prints in a canonical form, so that two spellings of one selector name the same feed.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Selector(BTreeSet<Requirement>);

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
struct Requirement {
    label: String,
    test: Test,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Test {
    In(BTreeSet<String>),
    NotIn(BTreeSet<String>),
    Exists,
    Missing,
    Above(i64),
    Below(i64),
}

#[derive(Debug, thiserror::Error)]
#[error("{term:?} {problem}")]
pub struct InvalidSelector {
    pub term: String,
    pub problem: &'static str,
}

/// A selector as objects spell it. A misspelt field would select everything, so it is an error.
#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
struct Structured {
    #[serde(alias = "matchAnnotations")]
    match_labels: Option<BTreeMap<String, String>>,
    match_expressions: Option<Vec<Expression>>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Expression {
    key: String,
    operator: Operator,
    values: Option<BTreeSet<String>>,
}

#[derive(Deserialize)]
enum Operator {
    In,
    NotIn,
    Exists,
    DoesNotExist,
}

/// It is read from `matchLabels` or `matchAnnotations`, and `matchExpressions`.
impl<'de> Deserialize<'de> for Selector {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let Structured { match_labels, match_expressions } = Structured::deserialize(deserializer)?;
        let equal = |(key, value)| Expression { key, operator: Operator::In, values: Some([value].into()) };
        let expressions = match_labels.into_iter().flatten().map(equal).chain(match_expressions.into_iter().flatten());
        let requirement = |expression: Expression| {
            let invalid = |problem| de::Error::custom(InvalidSelector { term: expression.key.clone(), problem });
            expression.requirement().map_err(invalid)
        };
        expressions.map(requirement).collect::<Result<_, _>>().map(Self)
    }
}

impl Expression {
    fn requirement(&self) -> Result<Requirement, &'static str> {
        let values: BTreeSet<_> = self.values.iter().flatten().map(|it| label_value(it)).collect::<Result<_, _>>()?;
        let test = match (&self.operator, values.is_empty()) {
            (Operator::In | Operator::NotIn, true) => return Err("needs values for its operator"),
            (Operator::Exists | Operator::DoesNotExist, false) => {
                return Err("has values, and its operator takes none");
            }
            (Operator::In, _) => Test::In(values),
            (Operator::NotIn, _) => Test::NotIn(values),
            (Operator::Exists, _) => Test::Exists,
            (Operator::DoesNotExist, _) => Test::Missing,
        };
        Ok(Requirement { label: label_name(&self.key)?, test })
    }
}

impl Selector {
    /// The selector as a map, if it is nothing but equalities.
    pub fn as_labels(&self) -> Option<BTreeMap<&str, &str>> {
        let labels: BTreeMap<_, _> = self.0.iter().map(Requirement::as_label).collect::<Option<_>>()?;
        (labels.len() == self.0.len()).then_some(labels)
    }

    pub fn matches(&self, envelope: &Envelope) -> bool {
        self.matches_labels(|name| envelope.label(name))
    }

    pub fn matches_labels<'a>(&self, value_of: impl Fn(&str) -> Option<&'a str>) -> bool {
        self.0.iter().all(|Requirement { label, test }| {
            let value = value_of(label);
            let number = || value.and_then(|value| value.parse::<i64>().ok());
            match test {
                Test::In(values) => value.is_some_and(|value| values.contains(value)),
                Test::NotIn(values) => value.is_none_or(|value| !values.contains(value)),
                Test::Exists => value.is_some(),
                Test::Missing => value.is_none(),
                Test::Above(bound) => number().is_some_and(|number| number > *bound),
                Test::Below(bound) => number().is_some_and(|number| number < *bound),
            }
        })
    }

    /// A label and value that every match has, which an index can look up.
    pub fn required_label(&self) -> Option<(&str, &str)> {
        self.0.iter().find_map(Requirement::as_label)
    }

    /// The labels that every match has, each with the values that it can have if those are few.
    pub fn required_labels(&self) -> impl Iterator<Item = (&str, Option<&BTreeSet<String>>)> {
        self.0.iter().filter_map(|Requirement { label, test }| match test {
            Test::In(values) => Some((label.as_str(), Some(values))),
            Test::Exists | Test::Above(_) | Test::Below(_) => Some((label.as_str(), None)),
            Test::NotIn(_) | Test::Missing => None,
        })
    }
}

impl Requirement {
    fn as_label(&self) -> Option<(&str, &str)> {
        match &self.test {
            Test::In(values) if values.len() == 1 => Some((&self.label, values.first()?)),
            _ => None,
        }
    }
}

impl FromStr for Selector {
    type Err = InvalidSelector;

    fn from_str(text: &str) -> Result<Self, InvalidSelector> {
        if text.trim().is_empty() {
            return Ok(Self::default());
        }
        let mut in_set = false;
        let terms = text.split(|c| {
            in_set = (in_set || c == '(') && c != ')';
            c == ',' && !in_set
        });
        let parse = |term: &str| {
            requirement(term.trim()).map_err(|problem| InvalidSelector { term: term.trim().into(), problem })
        };
        terms.map(parse).collect::<Result<_, _>>().map(Self)
    }
}

fn requirement(term: &str) -> Result<Requirement, &'static str> {
    if let Some(label) = term.strip_prefix('!') {
        return Ok(Requirement { label: label_name(label.trim())?, test: Test::Missing });
    }
    let (label, rest) =
        term.split_at(term.find(|c: char| c.is_whitespace() || "=!<>(".contains(c)).unwrap_or(term.len()));
    let rest = rest.trim_start();
    let after = |operator| rest.strip_prefix(operator).map(str::trim);
    let number = |text: &str| text.parse().map_err(|_| "compares with something that is not a whole number");
    let test = if rest.is_empty() {
        Test::Exists
    } else if let Some(value) = after("==").or_else(|| after("=")) {
        Test::In([label_value(value)?].into())
    } else if let Some(value) = after("!=") {
        Test::NotIn([label_value(value)?].into())
    } else if let Some(set) = after("in") {
        Test::In(value_set(set)?)
    } else if let Some(set) = after("notin") {
        Test::NotIn(value_set(set)?)
    } else if let Some(bound) = after(">") {
        Test::Above(number(bound)?)
    } else if let Some(bound) = after("<") {
        Test::Below(number(bound)?)
    } else {
        return Err("has no operator; use =, !=, in (a,b) or notin (a,b)");
    };
    Ok(Requirement { label: label_name(label)?, test })
}

fn value_set(text: &str) -> Result<BTreeSet<String>, &'static str> {
    let values =
        text.strip_prefix('(').and_then(|text| text.strip_suffix(')')).ok_or("needs its values in parentheses")?;
    values.split(',').map(|value| label_value(value.trim())).collect()
}

fn is_word(text: &str, longest: usize) -> bool {
    let alphanumeric = |c: char| c.is_ascii_alphanumeric();
    text.len() <= longest
        && text.starts_with(alphanumeric)
        && text.ends_with(alphanumeric)
        && text.chars().all(|c| alphanumeric(c) || "-_.".contains(c))
}

fn label_name(text: &str) -> Result<String, &'static str> {
    let valid = match text.split_once('/') {
        Some((prefix, name)) => is_word(prefix, 253) && is_word(name, 63),
        None => is_word(text, 63),
    };
    if valid { Ok(text.into()) } else { Err("does not start with a label name, such as app or example.com/tier") }
}

fn label_value(text: &str) -> Result<String, &'static str> {
    if text.is_empty() || is_word(text, 63) {
        Ok(text.into())
    } else {
        Err("has a value that no label can have: use up to 63 letters, digits, '-', '_' and '.'")
    }
}

impl fmt::Display for Selector {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let joined = |values: &BTreeSet<String>| Vec::from_iter(values.iter().map(String::as_str)).join(",");
        let term = |Requirement { label, test }: &Requirement| match test {
            Test::In(values) if values.len() == 1 => format!("{label}={}", joined(values)),
            Test::In(values) => format!("{label} in ({})", joined(values)),
            Test::NotIn(values) if values.len() == 1 => format!("{label}!={}", joined(values)),
            Test::NotIn(values) => format!("{label} notin ({})", joined(values)),
            Test::Exists => label.clone(),
            Test::Missing => format!("!{label}"),
            Test::Above(bound) => format!("{label}>{bound}"),
            Test::Below(bound) => format!("{label}<{bound}"),
        };
        f.write_str(&Vec::from_iter(self.0.iter().map(term)).join(","))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn spellings_of_one_selector_print_alike() {
        for text in ["b in (y, x), a==1, !c", " a = 1,!c,b in(x,y),a in (1)"] {
            assert_eq!(text.parse::<Selector>().unwrap().to_string(), "a=1,b in (x,y),!c");
        }
    }

    #[test]
    fn the_form_of_objects_means_the_same_and_a_misspelling_selects_nothing_by_accident() {
        let read = |json: &str| serde_json::from_str::<Selector>(json).map(|selector| selector.to_string()).ok();
        let both = r#"{"matchLabels": {"a": "1"}, "matchExpressions": [
            {"key": "b", "operator": "NotIn", "values": ["y", "x"]}, {"key": "c", "operator": "DoesNotExist"}]}"#;
        assert_eq!([read(both), read("{}")], [Some("a=1,b notin (x,y),!c".into()), Some(String::new())]);
        let empty_set = r#"{"matchExpressions": [{"key": "a", "operator": "NotIn"}]}"#;
        for json in [r#"{"a": "1"}"#, r#"{"matchLabels": {"a": "1,b"}}"#, empty_set] {
            assert_eq!(read(json), None, "{json}");
        }
    }

    #[test]
    fn errors_quote_the_term() {
        for (text, term) in [("a=1,", ""), ("a=b=c", "a=b=c"), ("x,a in b", "a in b"), ("a b", "a b"), ("a>x", "a>x")] {
            assert_eq!(text.parse::<Selector>().unwrap_err().term, term);
        }
    }

    #[test]
    fn whatever_parses_survives_printing() {
        let mut rng = fastrand::Rng::with_seed(1);
        let pieces = ["a", "b/c", "1", "=", "!", " in ", " notin ", "(", ")", ",", ">", " ", "é"];
        let mut parsed = 0;
        for _ in 0..20_000 {
            let text: String = (0..rng.usize(1..7)).map(|_| pieces[rng.usize(..pieces.len())]).collect();
            if let Ok(selector) = text.parse::<Selector>() {
                assert_eq!(selector.to_string().parse::<Selector>().unwrap(), selector, "{text}");
                parsed += 1;
            }
        }
        assert!(parsed > 1000);
    }
}
