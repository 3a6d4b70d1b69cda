//! JSONPath as Kubernetes has it, in `-o jsonpath`, custom columns, `--sort-by` and a CRD's printer columns.

mod parse;

use std::cmp::Ordering;

use serde_json::Value;

/// Text with paths in braces, such as `{range .items[*]}{.metadata.name}{"\n"}{end}`.
#[derive(Clone, Debug)]
pub struct Template(Vec<Part>);

/// It parses with or without its braces and its first dot.
#[derive(Clone, Debug, Default)]
pub struct Path(Vec<Step>);

#[derive(Clone, Debug)]
enum Part {
    Text(String),
    Path(Path),
    Range(Path, Template),
}

#[derive(Clone, Debug)]
enum Step {
    Field(String),
    Wildcard,
    Descendants,
    Index(i64),
    Slice {
        start: Option<i64>,
        end: Option<i64>,
        step: usize,
    },
    Union(Vec<Path>),
    /// The elements in which the path finds something, or something that compares so with the other.
    Filter(Path, Option<(&'static [Ordering], Path)>),
    Literal(Value),
}

impl Template {
    /// `escape` is given the text of each value.
    pub fn render(&self, root: &Value, escape: &impl Fn(String) -> String) -> Result<String, String> {
        let render = |part: &Part| match part {
            Part::Text(text) => Ok(text.clone()),
            Part::Path(path) => Ok(Vec::from_iter(path.find(root)?.into_iter().map(text).map(escape)).join(" ")),
            Part::Range(path, body) => path.find(root)?.into_iter().map(|item| body.render(item, escape)).collect(),
        };
        self.0.iter().map(render).collect()
    }
}

impl Path {
    /// A field that is missing gives nothing, but an index that is missing is an error.
    pub fn find<'a>(&'a self, root: &'a Value) -> Result<Vec<&'a Value>, String> {
        self.find_in(vec![root])
    }

    fn find_in<'a>(&'a self, values: Vec<&'a Value>) -> Result<Vec<&'a Value>, String> {
        self.0.iter().try_fold(values, |values, step| {
            let found: Result<Vec<_>, _> = match step {
                Step::Union(paths) => paths.iter().map(|path| path.find_in(values.clone())).collect(),
                _ => values.into_iter().map(|value| step.take(value)).collect(),
            };
            Ok(found?.concat())
        })
    }
}

impl Step {
    fn take<'a>(&'a self, value: &'a Value) -> Result<Vec<&'a Value>, String> {
        match (self, value) {
            (Self::Literal(literal), _) => Ok(vec![literal]),
            (_, Value::Null) => Ok(Vec::new()),
            (Self::Field(name), _) => Ok(Vec::from_iter(value.get(name))),
            (Self::Wildcard, _) => Ok(members(value)),
            (Self::Descendants, _) => {
                let mut found = Vec::new();
                let mut left = vec![value];
                while let Some(next) = left.pop() {
                    let members = members(next);
                    found.extend((!members.is_empty()).then_some(next));
                    left.extend(members.into_iter().rev());
                }
                Ok(found)
            }
            (Self::Index(index), Value::Array(items)) => {
                let item = place(*index, items.len()).and_then(|place| items.get(place));
                Ok(vec![item.ok_or_else(|| format!("the index {index} is outside a list of {}", items.len()))?])
            }
            (Self::Slice { start, end, step }, Value::Array(items)) => {
                let start = start.map_or(Some(0), |start| place(start, items.len()));
                let end = end.map_or(Some(items.len()), |end| place(end, items.len()));
                let slice = start.zip(end).and_then(|(start, end)| items.get(start..end));
                let slice = slice.ok_or_else(|| format!("a slice is outside a list of {}", items.len()))?;
                Ok(slice.iter().step_by(*step).collect())
            }
            (Self::Filter(left, comparison), Value::Array(items)) => {
                let keep = |item| match comparison {
                    None => Ok(left.find(item).is_ok_and(|found| !found.is_empty()).then_some(item)),
                    Some((passing, right)) => {
                        let order = compare(&left.find(item)?, &right.find(item)?)?;
                        Ok(order.is_some_and(|order| passing.contains(&order)).then_some(item))
                    }
                };
                items.iter().map(keep).filter_map(Result::transpose).collect()
            }
            _ => Err("brackets with an index or a filter follow something that is no list".into()),
        }
    }
}

fn members(value: &Value) -> Vec<&Value> {
    let items = value.as_array().into_iter().flatten();
    items.chain(value.as_object().into_iter().flat_map(|fields| fields.values())).collect()
}

/// A negative index counts from the end.
fn place(index: i64, length: usize) -> Option<usize> {
    usize::try_from(index).ok().or_else(|| length.checked_add_signed(index.try_into().ok()?))
}

fn compare(left: &[&Value], right: &[&Value]) -> Result<Option<Ordering>, String> {
    match (left, right) {
        ([], _) | (_, []) => Ok(None),
        ([Value::String(left)], [Value::String(right)]) => Ok(Some(left.cmp(right))),
        ([Value::Bool(left)], [Value::Bool(right)]) => Ok(Some(left.cmp(right))),
        ([Value::Number(left)], [Value::Number(right)]) if left.is_f64() == right.is_f64() => Ok(left
            .as_i64()
            .cmp(&right.as_i64())
            .then(left.as_f64().partial_cmp(&right.as_f64()).unwrap_or(Ordering::Equal))
            .into()),
        ([_], [_]) => Err("a filter compares values of different types".into()),
        _ => Err("a filter can compare only one value with one".into()),
    }
}

/// As Go prints it.
pub fn text(value: &Value) -> String {
    match value {
        Value::String(text) => text.clone(),
        Value::Number(number) if let Some(float) = number.as_f64().filter(|_| number.is_f64()) => {
            let scientific = format!("{float:e}");
            match scientific.split_once('e').and_then(|(digits, power)| Some((digits, power.parse::<i32>().ok()?))) {
                Some((digits, power)) if !(-4..6).contains(&power) => format!("{digits}e{power:+03}"),
                _ => float.to_string(),
            }
        }
        _ => value.to_string().replace('<', r"\u003c").replace('>', r"\u003e").replace('&', r"\u0026"),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn the_paths_of_real_crds_are_followed() {
        let object = json!({"labels": {"a.b/c-d": 1}, "conditions": [{"type": "Ready", "status": 2}]});
        let found = |path: &str| path.parse::<Path>().ok()?.find(&object).ok()?.first()?.as_i64();
        let paths = [
            r".labels.a\.b/c-d",
            r"{.labels['a\.b/c-d']}",
            r#"conditions[?(@.type == 'Ready')].status"#,
            ".conditions[-1:].status",
            ".labels['a.b/c-d']",
            ".é[",
        ];
        assert_eq!(paths.map(found), [Some(1), Some(1), Some(2), Some(2), None, None]);
    }

    #[test]
    fn no_template_panics() {
        let pieces =
            ["{", "}", ".", "..", "a", "é", "[", "]", "[?(", ")]", "@", "==", "'", "\"", "\\", "-", "9", ":", ",", "*"];
        let pieces = [&pieces[..], &["{range .a[*]}", "{end}", "{.a", "[-9223372036854775808]", " "]].concat();
        let object = json!({"a": [{"a": 9, "é": [null]}, "9"]});
        let rendered = (0..50_000).filter_map(|seed| {
            let mut rng = fastrand::Rng::with_seed(seed);
            let template = String::from_iter((0..rng.usize(..9)).map(|_| pieces[rng.usize(..pieces.len())]));
            format!("{{{template}}}").parse::<Template>().ok()?.render(&object, &|text| text).ok()
        });
        assert!(rendered.count() > 1000);
    }
}
