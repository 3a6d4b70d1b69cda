//! Carrying a change over to a newer version of its object: a three-way merge.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Map, Value};

use super::schema::{Keys, Schema};

/// One place in three versions of an object. `None` is a field that is absent.
#[derive(Clone, Copy)]
struct Versions<'a> {
    base: Option<&'a Value>,
    ours: Option<&'a Value>,
    theirs: Option<&'a Value>,
}

/// Theirs with our changes, or the paths where both changed.
pub fn rebase(base: &Value, ours: &Value, theirs: &Value, schema: Schema<'_>) -> Result<Value, Vec<String>> {
    Merge { conflicts: Vec::new(), theirs_is_fuller_base: false }.run([base, ours, theirs], schema)
}

/// Makes the change from `old` to `new`, both as a Rust type has them, to `full`, which is `old` with
/// all that the type lacks.
pub fn transplant(old: &Value, new: &Value, full: &Value, schema: Schema<'_>) -> Result<Value, Vec<String>> {
    Merge { conflicts: Vec::new(), theirs_is_fuller_base: true }.run([old, new, full], schema)
}

/// Carries out the nulls of a merge patch for fields that `typed` lacks, which no comparison shows.
pub fn remove_unseen(full: &mut Value, typed: &Value, patch: &Value) {
    for (name, value) in patch.as_object().into_iter().flatten() {
        match full.get_mut(name) {
            Some(_) if value.is_null() && typed.get(name).is_none() => {
                drop(full.as_object_mut().map(|fields| fields.remove(name)))
            }
            Some(inner) => remove_unseen(inner, &typed[name], value),
            None => {}
        }
    }
}

/// Whether the place that a JSON pointer names in `base` holds the same in `theirs`, wherever it has moved.
pub fn is_unchanged<'a>(pointer: &str, base: &'a Value, theirs: &'a Value, mut schema: Schema<'_>) -> bool {
    let mut base = Some(base);
    let mut theirs = Some(theirs);
    for token in pointer.split('/').skip(1).map(|token| token.replace("~1", "/").replace("~0", "~")) {
        if let Some(Value::Array(list)) = base {
            let Some(keys) = schema.keys() else { break };
            base = token.parse().ok().and_then(|index: usize| list.get(index));
            let find = |list: &'a Vec<Value>| list.get(keys.position(list, &keys.of(base?))?);
            theirs = theirs.and_then(Value::as_array).and_then(find);
            schema = schema.items();
        } else {
            let field = |value: Option<&'a Value>| value?.get(&token);
            base = field(base);
            theirs = field(theirs);
            schema = schema.field(&token);
        }
    }
    base == theirs
}

struct Merge {
    conflicts: Vec<String>,
    /// Then nothing in theirs is a change, and its lists have the same elements at the same indexes.
    theirs_is_fuller_base: bool,
}

type Elements<'a> = (Vec<String>, BTreeMap<String, &'a Value>);

impl Merge {
    fn run(mut self, [base, ours, theirs]: [&Value; 3], schema: Schema<'_>) -> Result<Value, Vec<String>> {
        let merged = self.value(Versions { base: Some(base), ours: Some(ours), theirs: Some(theirs) }, schema, "");
        if self.conflicts.is_empty() { Ok(merged.unwrap_or_default()) } else { Err(self.conflicts) }
    }

    fn value(&mut self, at: Versions<'_>, schema: Schema<'_>, path: &str) -> Option<Value> {
        let Versions { base, ours, theirs } = at;
        if ours == base || ours == theirs {
            return theirs.cloned();
        }
        if theirs == base {
            return ours.cloned();
        }
        if self.theirs_is_fuller_base {
            match (base, ours, theirs) {
                (Some(Value::Array(base)), Some(Value::Array(ours)), Some(Value::Array(full)))
                    if base.len() == full.len() && schema.keys().is_none() =>
                {
                    return Some(self.fuller_elements(base, ours, full, schema.items(), path));
                }
                (_, Some(Value::Object(_)), Some(Value::Object(_)))
                | (_, Some(Value::Array(_)), Some(Value::Array(_))) => {}
                _ => return ours.cloned(),
            }
        }
        let present = || [base, ours, theirs].into_iter().flatten();
        // The server drops a map or list with its last entry, so an absent one may only be empty.
        let may_be_empty = ours.is_some() && theirs.is_some() || schema.keys().is_some() || schema.is_map();
        let merged = match schema.keys() {
            _ if !may_be_empty => None,
            _ if present().all(Value::is_object) => Some(self.fields(at, schema, path)),
            Some(keys) => self.elements(at, keys, schema.items(), path),
            None => None,
        };
        match merged {
            Some(merged) if ours.is_none() || theirs.is_none() => Some(merged).filter(|merged| !is_empty(merged)),
            Some(merged) => Some(merged),
            None => {
                self.conflicts.push(path.trim_start_matches('.').into());
                ours.cloned()
            }
        }
    }

    fn fields(&mut self, at: Versions<'_>, schema: Schema<'_>, path: &str) -> Value {
        let names: BTreeSet<_> =
            [at.ours, at.theirs].into_iter().flatten().filter_map(Value::as_object).flat_map(Map::keys).collect();
        let merge = |name: &String| {
            let [base, ours, theirs] = [at.base, at.ours, at.theirs].map(|object| object?.get(name));
            Some((
                name.clone(),
                self.value(Versions { base, ours, theirs }, schema.field(name), &format!("{path}.{name}"))?,
            ))
        };
        Value::Object(names.into_iter().filter_map(merge).collect())
    }

    /// An element that is unchanged, or edited in place, keeps what the type lacks. Where it cannot be
    /// told which element was edited, that would be lost, and the list conflicts.
    fn fuller_elements(
        &mut self,
        base: &[Value],
        ours: &[Value],
        full: &[Value],
        schema: Schema<'_>,
        path: &str,
    ) -> Value {
        let mut free: BTreeSet<usize> = (0..base.len()).collect();
        let mut claim = |(index, element): (usize, &Value)| {
            let same = [index]
                .into_iter()
                .chain(free.iter().copied())
                .find(|at| free.contains(at) && base[*at] == *element)?;
            free.take(&same)
        };
        let mut sources: Vec<_> = ours.iter().enumerate().map(&mut claim).collect();
        for (index, source) in sources.iter_mut().enumerate().filter(|_| ours.len() == base.len()) {
            *source = source.or_else(|| free.take(&index));
        }
        if sources.contains(&None) && free.iter().any(|index| base[*index] != full[*index]) {
            self.conflicts.push(path.trim_start_matches('.').into());
        }
        let merge = |(element, source): (&Value, Option<usize>)| {
            let at = Versions {
                base: source.map(|index| &base[index]),
                ours: Some(element),
                theirs: source.map(|index| &full[index]),
            };
            self.value(at, schema, path)
        };
        ours.iter().zip(sources).filter_map(merge).collect()
    }

    /// Returns `None` if the elements cannot be told apart, or both sides put them in another order.
    fn elements(&mut self, at: Versions<'_>, keys: Keys<'_>, schema: Schema<'_>, path: &str) -> Option<Value> {
        let base = by_key(at.base, keys)?;
        let ours = by_key(at.ours, keys)?;
        let theirs = by_key(at.theirs, keys)?;
        let merge = |id: String| {
            let [base, ours, theirs] = [&base, &ours, &theirs].map(|(_, elements)| elements.get(&id).copied());
            let at = Versions { base, ours, theirs };
            let path = format!("{path}[{id}]");
            // An element that is absent was removed, and not emptied.
            if !self.theirs_is_fuller_base
                && base.is_some()
                && ours.is_some() != theirs.is_some()
                && ours.or(theirs) != base
            {
                self.conflicts.push(path.trim_start_matches('.').into());
                return ours.cloned();
            }
            self.value(at, schema, &path)
        };
        Some(order(&base.0, &ours.0, &theirs.0)?.into_iter().filter_map(merge).collect())
    }
}

fn is_empty(value: &Value) -> bool {
    value.as_object().is_some_and(Map::is_empty) || value.as_array().is_some_and(Vec::is_empty)
}

fn by_key<'a>(list: Option<&'a Value>, keys: Keys<'_>) -> Option<Elements<'a>> {
    let list = list.map_or(Some([].as_slice()), |list| Some(list.as_array()?))?;
    let ids: Vec<_> = list.iter().map(|element| keys.of(element)).collect();
    let elements: BTreeMap<_, _> = ids.iter().cloned().zip(list).collect();
    (elements.len() == ids.len()).then_some((ids, elements))
}

/// Every id of either side, in the order of the side that changed it.
fn order(base: &[String], ours: &[String], theirs: &[String]) -> Option<Vec<String>> {
    let shared = |ids: &'_ [String]| {
        Vec::from_iter(ids.iter().filter(|id| [base, ours, theirs].iter().all(|ids| ids.contains(id))).cloned())
    };
    let (leading, following) = match (shared(ours) == shared(base), shared(theirs) == shared(base)) {
        (true, _) => (theirs, ours),
        (false, true) => (ours, theirs),
        (false, false) if shared(ours) == shared(theirs) => (theirs, ours),
        (false, false) => return None,
    };
    let mut merged = leading.to_vec();
    for (index, id) in following.iter().enumerate().filter(|(_, id)| !leading.contains(id)) {
        // Insert it before its next neighbour, so that appended elements stay at the end.
        let next = following[index + 1..].iter().find_map(|next| merged.iter().position(|placed| placed == next));
        merged.insert(next.unwrap_or(merged.len()), id.clone());
    }
    Some(merged)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::patch::schema::{Document, GroupVersionKind};

    fn with_schema<T>(test: impl FnOnce(Schema<'_>) -> T) -> T {
        let keyed = json!({"x-kubernetes-list-type": "map", "x-kubernetes-list-map-keys": ["name"]});
        let thing = json!({
            "x-kubernetes-group-version-kind": [{"group": "", "version": "v1", "kind": "Thing"}],
            "properties": {"keyed": keyed, "set": {"x-kubernetes-list-type": "set"}, "labels": {"additionalProperties": {}}},
        });
        let document: Document = serde_json::from_value(json!({"components": {"schemas": {"Thing": thing}}})).unwrap();
        test(document.root(&GroupVersionKind { group: String::new(), version: "v1".into(), kind: "Thing".into() }))
    }

    fn merged(field: &str, versions: [Value; 3]) -> Result<Value, Vec<String>> {
        let [base, ours, theirs] =
            versions.map(|value| if value.is_null() { json!({}) } else { json!({field: value}) });
        with_schema(|schema| rebase(&base, &ours, &theirs, schema)).map(|merged| merged[field].clone())
    }

    #[test]
    fn a_list_with_no_keys_is_one_value() {
        assert_eq!(merged("args", [json!([1]), json!([1, 2]), json!([0, 1])]), Err(vec!["args".into()]));
    }

    #[test]
    fn a_map_or_set_that_one_side_emptied_still_merges() {
        assert_eq!(
            merged("labels", [json!({"a": "1"}), json!({"a": "1", "b": "2"}), json!(null)]),
            Ok(json!({"b": "2"}))
        );
        assert_eq!(merged("set", [json!(["a"]), json!(null), json!(["a", "b"])]), Ok(json!(["b"])));
        assert_eq!(merged("set", [json!(null), json!(["ours"]), json!(["theirs"])]), Ok(json!(["theirs", "ours"])));
    }

    #[test]
    fn a_change_inside_what_the_other_side_removed_conflicts() {
        let one = json!([{"name": "a", "x": "1"}]);
        let edited = json!([{"name": "a", "x": "1", "y": "2"}]);
        assert_eq!(merged("keyed", [one.clone(), edited.clone(), json!([])]), Err(vec!["keyed[name=a]".into()]));
        assert_eq!(merged("keyed", [one, json!([]), edited]), Err(vec!["keyed[name=a]".into()]));
        assert_eq!(
            merged("probe", [json!({"path": "/"}), json!({"path": "/", "host": "h"}), json!(null)]),
            Err(vec!["probe".into()])
        );
    }

    #[test]
    fn one_side_may_reorder_and_two_may_not() {
        assert_eq!(merged("set", [json!([1, 2, 3]), json!([3, 1, 2]), json!([1, 4, 2, 3])]), Ok(json!([3, 1, 4, 2])));
        assert_eq!(merged("set", [json!([1, 2, 3]), json!([3, 1, 2]), json!([2, 1, 3])]), Err(vec!["set".into()]));
    }

    #[test]
    fn elements_with_one_key_make_the_list_one_value() {
        let twice = |x| json!([{"name": "a", "x": x}, {"name": "a"}]);
        assert_eq!(merged("keyed", [twice(1), twice(2), json!([{"name": "b"}])]), Err(vec!["keyed".into()]));
    }

    #[test]
    fn a_list_with_no_keys_keeps_what_the_type_lacks_or_conflicts() {
        let old = json!({"list": [{"x": 1}, {"x": 2}]});
        let full = json!({"list": [{"x": 1, "h": "a"}, {"x": 2, "h": "b"}]});
        let changed = |list| {
            with_schema(|schema| transplant(&old, &json!({"list": list}), &full, schema)).map(|new| new["list"].clone())
        };
        assert_eq!(changed(json!([{"x": 9}, {"x": 2}])), Ok(json!([{"x": 9, "h": "a"}, {"x": 2, "h": "b"}])));
        assert_eq!(
            changed(json!([{"x": 0}, {"x": 1}, {"x": 2}])),
            Ok(json!([{"x": 0}, {"x": 1, "h": "a"}, {"x": 2, "h": "b"}]))
        );
        assert_eq!(changed(json!([{"x": 2}])), Ok(json!([{"x": 2, "h": "b"}])));
        assert_eq!(changed(json!([{"x": 9}])), Err(vec!["list".into()]));
    }

    #[test]
    fn a_pointer_follows_its_element() {
        let base = json!({"keyed": [{"name": "a", "x": 1}], "args": [1, 2]});
        let theirs = json!({"keyed": [{"name": "new"}, {"name": "a", "x": 1, "y": 2}], "args": [1, 3]});
        let unchanged = |pointer| with_schema(|schema| is_unchanged(pointer, &base, &theirs, schema));
        assert_eq!(
            ["/keyed/0/x", "/keyed/0/name", "/keyed/0", "/keyed/0/y", "/args/0"].map(unchanged),
            [true, true, false, false, false]
        );
    }

    #[test]
    fn changes_to_different_elements_give_what_one_after_the_other_gives() {
        let mut rng = fastrand::Rng::with_seed(3);
        for _ in 0..2000 {
            let base: Vec<_> = (0..6).map(|n| json!({"name": n, "x": 0})).collect();
            let edits: Vec<_> = (0..9).map(|_| (rng.bool(), rng.u8(..3))).collect();
            let edit = |mut list: Vec<Value>, side| {
                for (n, (_, how)) in edits.iter().enumerate().filter(|(_, (whose, _))| *whose == side) {
                    match (list.iter().position(|element| element["name"] == n), how) {
                        (None, _) => list.push(json!({"name": n})),
                        (Some(index), 0) => drop(list.remove(index)),
                        (Some(index), _) => list[index]["x"] = json!(how),
                    }
                }
                list
            };
            let ours = edit(base.clone(), true);
            let theirs = edit(base.clone(), false);
            let expected = edit(theirs.clone(), true);
            assert_eq!(merged("keyed", [base, ours, theirs].map(Value::from)), Ok(expected.into()));
        }
    }
}
