//! What writes need from OpenAPI: what identifies an element of each list, and what the server prunes and defaults.

use std::collections::HashMap;

use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::Value;

/// A schema may refer to itself.
const MAX_REFERENCES: usize = 16;

/// The OpenAPI v3 document of one group version.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Document {
    components: Components,
}

#[derive(PartialEq, Deserialize)]
pub struct GroupVersionKind {
    pub group: String,
    pub version: String,
    pub kind: String,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Components {
    schemas: HashMap<String, Node>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Node {
    #[serde(rename = "$ref")]
    reference: Option<String>,
    all_of: Vec<Node>,
    properties: HashMap<String, Node>,
    additional_properties: Option<Child>,
    items: Option<Child>,
    default: Option<Value>,
    nullable: bool,
    #[serde(rename = "x-kubernetes-preserve-unknown-fields")]
    preserves_unknown_fields: bool,
    #[serde(rename = "x-kubernetes-group-version-kind")]
    kinds: Vec<GroupVersionKind>,
    #[serde(rename = "x-kubernetes-list-type")]
    list_type: String,
    #[serde(rename = "x-kubernetes-list-map-keys")]
    list_map_keys: Vec<String>,
    #[serde(rename = "x-kubernetes-patch-strategy")]
    patch_strategy: String,
    #[serde(rename = "x-kubernetes-patch-merge-key")]
    patch_merge_key: Option<String>,
}

#[derive(Deserialize)]
#[serde(untagged)]
enum Child {
    Node(Box<Node>),
    Other(IgnoredAny),
}

/// A place in an object. The schema may say nothing about it.
#[derive(Clone, Copy)]
pub struct Schema<'a> {
    document: &'a Document,
    node: Option<&'a Node>,
}

/// The fields that identify a list's elements. With none, an element is its own identity.
#[derive(Clone, Copy)]
pub struct Keys<'a>(pub &'a [String]);

impl Document {
    pub fn root(&self, kind: &GroupVersionKind) -> Schema<'_> {
        Schema { document: self, node: self.components.schemas.values().find(|node| node.kinds.contains(kind)) }
    }

    pub fn describes(&self, kind: &GroupVersionKind) -> bool {
        self.root(kind).node.is_some()
    }
}

impl<'a> Schema<'a> {
    pub fn field(self, name: &str) -> Self {
        self.descend(|node| node.properties.get(name).or_else(|| child(&node.additional_properties)))
    }

    pub fn items(self) -> Self {
        self.descend(|node| child(&node.items))
    }

    /// Whether the server drops a field of this name.
    pub fn prunes(self, name: &str) -> bool {
        self.field(name).node.is_none()
            && self.definitions().any(|node| !node.properties.is_empty())
            && self.definitions().all(|node| !node.preserves_unknown_fields)
    }

    /// Prunes `value` and fills in its defaults, as the server does for a custom resource.
    pub fn as_stored(self, value: &mut Value) {
        match value {
            Value::Array(items) => items.iter_mut().for_each(|item| self.items().as_stored(item)),
            Value::Object(fields) => {
                let is_kept = |name: &str, field: &Value| match self.field(name).node {
                    Some(node) => !field.is_null() || node.nullable,
                    None => !self.prunes(name),
                };
                fields.retain(|name, field| is_kept(name, field));
                for (name, node) in self.definitions().flat_map(|node| &node.properties) {
                    node.default.iter().for_each(|default| _ = fields.entry(name).or_insert_with(|| default.clone()));
                }
                fields.iter_mut().for_each(|(name, field)| self.field(name).as_stored(field));
            }
            _ => {}
        }
    }

    /// The keys that a strategic merge patch goes by, if it merges this list.
    pub(crate) fn patch_keys(self) -> Option<Keys<'a>> {
        self.definitions()
            .find(|node| node.patch_strategy.contains("merge"))
            .map(|node| Keys(node.patch_merge_key.as_slice()))
    }

    /// The keys that tell elements apart, unless the list is one whole.
    pub fn keys(self) -> Option<Keys<'a>> {
        let declared = self.definitions().find(|node| node.list_type == "map" || node.list_type == "set");
        declared.map(|node| Keys(&node.list_map_keys)).or_else(|| self.patch_keys())
    }

    /// Whether this has entries, as labels do, and not fields that belong together.
    pub(crate) fn is_map(self) -> bool {
        self.definitions().any(|node| node.additional_properties.is_some())
    }

    pub(crate) fn is_replaced_whole(self) -> bool {
        self.definitions().any(|node| node.patch_strategy == "replace")
    }

    fn descend(self, step: impl Fn(&'a Node) -> Option<&'a Node>) -> Self {
        Self { node: self.definitions().find_map(step), ..self }
    }

    /// The node, and those that it stands for.
    fn definitions(self) -> impl Iterator<Item = &'a Node> {
        let next = move |node: &&'a Node| match &node.reference {
            Some(reference) => self.document.components.schemas.get(reference.rsplit('/').next()?),
            None => node.all_of.first(),
        };
        std::iter::successors(self.node, next).take(MAX_REFERENCES)
    }
}

fn child(child: &Option<Child>) -> Option<&Node> {
    if let Some(Child::Node(node)) = child { Some(node) } else { None }
}

impl Keys<'_> {
    /// What identifies `element`, as it is shown in a path.
    pub fn of(self, element: &Value) -> String {
        let text = |value: &Value| value.as_str().map_or_else(|| value.to_string(), String::from);
        match self.0 {
            [] => text(element),
            names => Vec::from_iter(names.iter().map(|name| format!("{name}={}", text(&element[name])))).join(","),
        }
    }

    pub fn position(self, list: &[Value], id: &str) -> Option<usize> {
        list.iter().position(|element| self.of(element) == id)
    }
}
