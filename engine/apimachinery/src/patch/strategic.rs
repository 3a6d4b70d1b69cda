//! Applying a strategic merge patch, to learn what it would change. The server applies the real one.

use serde_json::{Map, Value};

use super::schema::{Keys, Schema};

const DIRECTIVE: &str = "$patch";
const RETAIN_KEYS: &str = "$retainKeys";
const DELETE_FROM_LIST: &str = "$deleteFromPrimitiveList/";
const SET_ORDER: &str = "$setElementOrder/";

/// Returns `None` if the patch deletes the value. An error says what is wrong with the patch.
pub fn apply(old: Option<&Value>, patch: &Value, schema: Schema<'_>) -> Result<Option<Value>, String> {
    Ok(match (patch, schema.patch_keys()) {
        (Value::Null, _) => None,
        (Value::Object(patch), _) => {
            let old = old.and_then(Value::as_object).filter(|_| !schema.is_replaced_whole());
            Some(apply_fields(old.cloned().unwrap_or_default(), patch, schema)?.into())
        }
        (Value::Array(patch), Some(keys)) => Some(apply_elements(list(old), patch, keys, schema.items())?.into()),
        _ => Some(patch.clone()),
    })
}

fn apply_fields(
    old: Map<String, Value>,
    patch: &Map<String, Value>,
    schema: Schema<'_>,
) -> Result<Map<String, Value>, String> {
    let mut new = match patch.get(DIRECTIVE).map(Value::as_str) {
        None => old.clone(),
        Some(Some("replace")) => Map::new(),
        Some(Some("delete")) => return Ok(Map::new()),
        Some(_) => return Err(format!("{DIRECTIVE} must be \"replace\" or \"delete\"")),
    };
    if let Some(kept) = patch.get(RETAIN_KEYS) {
        new.retain(|name, _| list(Some(kept)).iter().any(|kept| kept == name));
    }
    let is_directive = |name: &str| {
        [DIRECTIVE, RETAIN_KEYS, DELETE_FROM_LIST, SET_ORDER].iter().any(|prefix| name.starts_with(prefix))
    };
    for (name, value) in patch.iter().filter(|(name, _)| !is_directive(name)) {
        match apply(new.get(name), value, schema.field(name))? {
            Some(value) => new.insert(name.clone(), value),
            None => new.remove(name),
        };
    }
    for (directive, values) in patch {
        let values = list(Some(values));
        if let Some(Value::Array(elements)) =
            directive.strip_prefix(DELETE_FROM_LIST).and_then(|name| new.get_mut(name))
        {
            elements.retain(|element| !values.contains(element));
        }
        if let Some(name) = directive.strip_prefix(SET_ORDER)
            && let (Some(Value::Array(elements)), Some(keys)) = (new.get_mut(name), schema.field(name).patch_keys())
        {
            *elements = arrange(std::mem::take(elements), values, list(old.get(name)), keys);
        }
    }
    Ok(new)
}

fn apply_elements(old: &[Value], patch: &[Value], keys: Keys<'_>, schema: Schema<'_>) -> Result<Vec<Value>, String> {
    let is_replace = |element: &Value| element[DIRECTIVE] == "replace";
    if patch.iter().any(is_replace) {
        return Ok(patch.iter().filter(|element| element[DIRECTIVE].is_null()).cloned().collect());
    }
    let mut new = old.to_vec();
    for element in patch {
        if let Some(key) = keys.0.iter().find(|key| element[key].is_null()) {
            return Err(format!("an element of a list lacks its merge key {key:?}"));
        }
        let id = keys.of(element);
        match keys.position(&new, &id) {
            _ if element[DIRECTIVE] == "delete" => new.retain(|other| keys.of(other) != id),
            Some(index) => new[index] = apply(Some(&new[index]), element, schema)?.unwrap_or_default(),
            None => new.extend(apply(None, element, schema)?),
        }
    }
    Ok(arrange(new, patch, old, keys))
}

/// As the server does: the elements that `wanted` names go in its order, and each of the others
/// stays ahead of a named one only if it stood ahead of it in `old`.
fn arrange(elements: Vec<Value>, wanted: &[Value], old: &[Value], keys: Keys<'_>) -> Vec<Value> {
    let place = |list: &[Value], element: &Value| keys.position(list, &keys.of(element));
    let (mut named, others): (Vec<_>, Vec<_>) =
        elements.into_iter().partition(|element| place(wanted, element).is_some());
    named.sort_by_key(|element| place(wanted, element));
    let mut others = others.into_iter().peekable();
    let mut arranged = Vec::new();
    for element in named {
        while let Some(other) =
            others.next_if(|other| place(old, other).zip(place(old, &element)).is_some_and(|(a, b)| a < b))
        {
            arranged.push(other);
        }
        arranged.push(element);
    }
    arranged.extend(others);
    arranged
}

fn list(value: Option<&Value>) -> &[Value] {
    value.and_then(Value::as_array).map_or(&[], Vec::as_slice)
}
