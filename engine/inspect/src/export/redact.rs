//! Blanking values, wherever in a record a copy of them may stand.

use serde_json::Value;

use crate::history::Pattern;

const LAST_APPLIED: &str = "kubectl.kubernetes.io/last-applied-configuration";
/// A pointer that can be read in more ways than this has its whole value blanked.
const MAX_READINGS: usize = 64;
/// JSON that is quoted in more strings than this is dropped. Each string would allow another 127 levels of recursion.
const MAX_QUOTINGS: usize = 3;

pub(super) struct Redaction {
    /// Each with its text, and whether it has matched.
    patterns: Vec<(Pattern, String, bool)>,
    /// How many strings the value being visited is inside.
    quotings: usize,
}

impl Redaction {
    pub(super) fn new(paths: &[String]) -> Result<Self, String> {
        Ok(Self {
            patterns: paths
                .iter()
                .map(|path| Ok((path.parse()?, path.clone(), false)))
                .collect::<Result<_, String>>()?,
            quotings: 0,
        })
    }

    pub(super) fn is_empty(&self) -> bool {
        self.patterns.is_empty()
    }

    pub(super) fn notes(&self) -> impl Iterator<Item = String> {
        self.patterns.iter().map(|(_, path, matched)| match matched {
            true => format!("has {path} blanked"),
            false => format!("was to have {path} blanked, but no field matched it"),
        })
    }

    /// An object, a list of them, or a patch of any kind.
    pub(super) fn apply(&mut self, value: &mut Value) {
        let is_operation = |element: &Value| element["op"].is_string() && element["path"].is_string();
        match value.as_array_mut().filter(|elements| elements.iter().all(is_operation)) {
            Some(operations) => operations.iter_mut().for_each(|operation| self.apply_to_operation(operation)),
            None => self.visit(value, &mut Vec::new(), false),
        }
    }

    /// A JSON patch says in a pointer where its value goes. A number in it may be an index or a field's name.
    fn apply_to_operation(&mut self, operation: &mut Value) {
        let pointer = operation["path"].as_str().unwrap_or_default().to_owned();
        let Some(value) = operation.get_mut("value") else { return };
        let mut readings = vec![(Vec::new(), false)];
        for segment in pointer.split('/').skip(1) {
            let as_index = (segment == "-" || segment.parse::<usize>().is_ok()).then(|| readings.clone());
            for (names, is_hit) in &mut readings {
                names.push(segment.replace("~1", "/").replace("~0", "~"));
                *is_hit |= self.matches(names);
            }
            readings.extend(as_index.into_iter().flatten());
            if readings.len() > MAX_READINGS {
                readings = vec![(Vec::new(), true)];
            }
        }
        readings.into_iter().for_each(|(mut names, is_hit)| self.visit(value, &mut names, is_hit));
    }

    /// In managedFields a key quotes a value: `v:` a member of a set, and `k:` the fields that name an element.
    fn visit_managed(&mut self, value: &mut Value, names: &mut Vec<String>, is_hit: bool) {
        let Some(entries) = value.as_object_mut() else { return };
        entries.retain(|key, value| match key.split_once(':') {
            Some(("f", name)) => {
                names.push(name.into());
                let is_hit = is_hit || self.patterns.iter().any(|(pattern, ..)| pattern.ends(names));
                self.visit_managed(value, names, is_hit);
                names.pop();
                true
            }
            Some(("k" | "v", quoted)) => self.unquote(quoted).is_some_and(|quoted| {
                let mut blanked = quoted.clone();
                self.visit_quoted(&mut blanked, names, is_hit);
                self.visit_managed(value, names, is_hit);
                blanked == quoted
            }),
            _ => true,
        });
    }

    fn unquote(&self, text: &str) -> Option<Value> {
        (self.quotings < MAX_QUOTINGS).then(|| serde_json::from_str(text).ok()).flatten()
    }

    fn visit_quoted(&mut self, value: &mut Value, names: &mut Vec<String>, is_hit: bool) {
        self.quotings += 1;
        self.visit(value, names, is_hit);
        self.quotings -= 1;
    }

    fn matches(&mut self, names: &[String]) -> bool {
        let hits = self.patterns.iter_mut().filter(|(pattern, ..)| pattern.ends(names));
        hits.map(|(.., matched)| *matched = true).count() > 0
    }

    /// It keeps the shape and the types, so that the object still decodes.
    fn visit(&mut self, value: &mut Value, names: &mut Vec<String>, is_hit: bool) {
        match value {
            _ if matches!(names.as_slice(), [.., list, name] if list == "managedFields" && name == "fieldsV1") => {
                self.visit_managed(value, &mut Vec::new(), is_hit)
            }
            Value::Array(elements) => elements.iter_mut().for_each(|element| self.visit(element, names, is_hit)),
            Value::Object(fields) => {
                for (name, value) in fields {
                    names.push(name.clone());
                    if !is_identity(names) {
                        let is_hit = self.matches(names) || is_hit;
                        self.visit(value, names, is_hit);
                    }
                    names.pop();
                }
            }
            Value::String(text) if is_hit => *text = blank_like(text).into(),
            Value::Number(_) if is_hit => *value = 0.into(),
            Value::Bool(flag) if is_hit => *flag = false,
            Value::String(text) if names.last().is_some_and(|name| name == LAST_APPLIED) => {
                *text = self.unquote(text).map_or_else(String::new, |mut applied| {
                    self.visit_quoted(&mut applied, &mut Vec::new(), false);
                    applied.to_string()
                });
            }
            _ => {}
        }
    }
}

/// The fields that identify an object, which are never blanked.
fn is_identity(names: &[String]) -> bool {
    match names {
        [name] => name == "kind" || name == "apiVersion",
        [metadata, name] => {
            metadata == "metadata" && ["name", "namespace", "uid", "resourceVersion"].contains(&&**name)
        }
        _ => false,
    }
}

/// Typed clients refuse an empty time or quantity.
fn blank_like(text: &str) -> &'static str {
    let number = text.trim_end_matches(['n', 'u', 'm', 'k', 'K', 'M', 'G', 'T', 'P', 'E', 'i']);
    match text.parse::<jiff::Timestamp>() {
        Ok(_) if text.contains('.') => "1970-01-01T00:00:00.000000Z",
        Ok(_) => "1970-01-01T00:00:00Z",
        Err(_) if number.parse::<f64>().is_ok_and(f64::is_finite) => "0",
        Err(_) => "",
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn redacted(path: &str, mut value: Value) -> Value {
        Redaction::new(&[path.into()]).unwrap().apply(&mut value);
        value
    }

    #[test]
    fn copies_in_annotations_and_patches_are_blanked_too() {
        let spec = |value: &str| json!({"spec": {"containers": [{"env": [{"name": "KEY", "value": value}]}]}});
        let annotated = |value| json!({"metadata": {"annotations": {LAST_APPLIED: spec(value).to_string()}}, "items": [spec(value)]});
        assert_eq!(redacted("env.value", annotated("secret")), annotated(""));
        let patch = |value: &str| {
            json!([
                {"op": "replace", "path": "/spec/containers/0/env/0/value", "value": value},
                {"op": "add", "path": "/spec/containers/0/env/-", "value": {"name": "KEY", "value": value}},
                {"op": "add", "path": "/spec/containers/0/image", "value": "kept"},
            ])
        };
        assert_eq!(redacted("env.value", patch("secret")), patch(""));
    }

    #[test]
    fn json_quoted_within_itself_without_end_is_dropped_and_overflows_no_stack() {
        // With this spelling of the escapes, the length does not double at each level.
        let quote = |json: String| format!("\"{}\"", json.replace('\\', "\\u005c").replace('"', "\\u0022"));
        let nest = |json: String| ["[".repeat(120), json, "]".repeat(120)].concat();
        let in_annotation = |json| format!(r#"{{"{LAST_APPLIED}":{}}}"#, quote(nest(json)));
        let in_key =
            |json| format!(r#"{{"managedFields":{{"fieldsV1":{{{}:1}}}}}}"#, quote(format!("k:{}", nest(json))));
        for wrap in [&in_annotation as &dyn Fn(String) -> String, &in_key] {
            let json = (0..200).fold(r#"{"key":"secret"}"#.to_owned(), |json, _| wrap(json));
            assert!(!redacted("key", serde_json::from_str(&json).unwrap()).to_string().contains("secret"));
        }
    }

    #[test]
    fn a_field_that_is_only_named_like_one_of_managed_fields_is_blanked() {
        let object = |value: &str| json!({"data": {"fieldsV1": value}});
        assert_eq!(redacted("data", object("secret")), object(""));
    }

    #[test]
    fn a_number_in_a_pointer_may_be_a_name() {
        let patch = |value: &str| json!([{"op": "add", "path": "/items/0/data/8080", "value": value}]);
        assert_eq!(redacted("items.data.8080", patch("secret")), patch(""));
        assert_eq!(redacted("data.8081", patch("kept")), patch("kept"));
    }

    #[test]
    fn managed_fields_do_not_quote_what_is_blanked() {
        let object = |finalizers: Value, ports: Value| {
            let fields = json!({"f:metadata": {"f:finalizers": finalizers}, "f:containers": {r#"k:{"name":"a"}"#: {"f:ports": ports}}});
            json!({"metadata": {"managedFields": [{"fieldsV1": fields}]}})
        };
        let finalizers = json!({".": {}, r#"v:"secret""#: {}});
        let ports = json!({r#"k:{"containerPort":31337}"#: {}});
        let whole = object(finalizers.clone(), ports.clone());
        assert_eq!(redacted("finalizers", whole.clone()), object(json!({".": {}}), ports));
        assert_eq!(redacted("ports.containerPort", whole), object(finalizers, json!({})));
    }

    #[test]
    fn times_and_quantities_still_parse() {
        let status = json!({"status": ["2026-03-01T03:12:00Z", "2026-03-01T03:12:00.123456Z", "128Mi", "0.5", "Mi"]});
        let blanked = json!({"status": ["1970-01-01T00:00:00Z", "1970-01-01T00:00:00.000000Z", "0", "0", ""]});
        assert_eq!(redacted("status", status), blanked);
    }

    #[test]
    fn a_name_that_stays_is_not_reported_as_blanked() {
        let mut redaction = Redaction::new(&["metadata.name".into()]).unwrap();
        redaction.apply(&mut json!({"metadata": {"name": "a"}}));
        assert!(redaction.notes().eq(["was to have metadata.name blanked, but no field matched it"]));
    }

    #[test]
    fn shapes_and_identity_stay() {
        let object =
            json!({"kind": "K", "metadata": {"name": "a", "labels": {"b": "c"}}, "spec": {"n": [7, true, "x"]}});
        assert_eq!(
            redacted("*", object),
            json!({"kind": "K", "metadata": {"name": "a", "labels": {"b": ""}}, "spec": {"n": [0, false, ""]}})
        );
    }
}
