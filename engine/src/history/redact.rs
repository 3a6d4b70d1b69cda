//! Blanking values, wherever in a record a copy of them may stand.

use serde_json::Value;

use super::Pattern;

const LAST_APPLIED: &str = "kubectl.kubernetes.io/last-applied-configuration";
/// Without these an object is no longer one.
const IDENTITY: [&str; 4] = ["name", "namespace", "uid", "resourceVersion"];

pub(super) struct Redaction {
    /// Each with its text, and whether it has matched.
    patterns: Vec<(Pattern, String, bool)>,
}

impl Redaction {
    pub(super) fn new(paths: &[String]) -> Result<Self, String> {
        Ok(Self {
            patterns: paths
                .iter()
                .map(|path| Ok((path.parse()?, path.clone(), false)))
                .collect::<Result<_, String>>()?,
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

    /// A JSON patch says in a pointer where its value goes.
    fn apply_to_operation(&mut self, operation: &mut Value) {
        let segments = operation["path"].as_str().unwrap_or_default().split('/').skip(1);
        let fields = segments.filter(|segment| *segment != "-" && segment.parse::<usize>().is_err());
        let mut names = Vec::from_iter(fields.map(|name| name.replace("~1", "/").replace("~0", "~")));
        let is_hit = (1..=names.len()).any(|length| self.matches(&names[..length]));
        if let Some(value) = operation.get_mut("value") {
            self.visit(value, &mut names, is_hit);
        }
    }

    fn matches(&mut self, names: &[String]) -> bool {
        let hits = self.patterns.iter_mut().filter(|(pattern, ..)| pattern.ends(names));
        hits.map(|(.., matched)| *matched = true).count() > 0
    }

    /// It keeps the shape and the types, so that the object still decodes.
    fn visit(&mut self, value: &mut Value, names: &mut Vec<String>, is_hit: bool) {
        match value {
            _ if matches!(names.as_slice(), [metadata, name] if metadata == "metadata" && IDENTITY.contains(&name.as_str())) =>
                {}
            _ if matches!(names.as_slice(), [name] if name == "kind" || name == "apiVersion") => {}
            Value::Array(elements) => elements.iter_mut().for_each(|element| self.visit(element, names, is_hit)),
            Value::Object(fields) => {
                for (name, value) in fields {
                    names.push(name.clone());
                    let is_hit = self.matches(names) || is_hit;
                    self.visit(value, names, is_hit);
                    names.pop();
                }
            }
            Value::String(text) if is_hit => text.clear(),
            Value::Number(_) if is_hit => *value = 0.into(),
            Value::Bool(flag) if is_hit => *flag = false,
            Value::String(text) if names.last().is_some_and(|name| name == LAST_APPLIED) => {
                *text = serde_json::from_str(text).map_or_else(
                    |_| String::new(),
                    |mut applied: Value| {
                        // One inside another is of no use, and could nest without end.
                        applied
                            .pointer_mut("/metadata/annotations")
                            .and_then(Value::as_object_mut)
                            .map(|all| all.remove(LAST_APPLIED));
                        self.visit(&mut applied, &mut Vec::new(), false);
                        applied.to_string()
                    },
                );
            }
            _ => {}
        }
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
    fn shapes_and_identity_stay() {
        let object =
            json!({"kind": "K", "metadata": {"name": "a", "labels": {"b": "c"}}, "spec": {"n": [7, true, "x"]}});
        assert_eq!(
            redacted("*", object),
            json!({"kind": "K", "metadata": {"name": "a", "labels": {"b": ""}}, "spec": {"n": [0, false, ""]}})
        );
    }
}
