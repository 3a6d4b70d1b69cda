//! A changed value as lines, for people.

use std::time::Duration;

use serde_json::Value;
use similar::TextDiff;

use super::FieldChange;
use crate::yaml::to_yaml;

/// After that the lines are still right, though more of them may be marked.
const PATIENCE: Duration = Duration::from_secs(1);

impl FieldChange {
    /// Every line of both sides, each after `-`, `+` or a space. Text of several lines stands as it is, and the rest as YAML.
    pub fn as_lines(&self) -> Vec<String> {
        let sides = [&self.old, &self.new].map(Option::as_ref);
        let is_text = sides.iter().flatten().all(|side| side.is_string())
            && sides.iter().flatten().any(|side| side.as_str().is_some_and(|text| text.contains('\n')));
        let text = |side: &Value| match side.as_str().filter(|_| is_text) {
            Some(text) => text.to_owned(),
            None => to_yaml(side).unwrap_or_else(|_| side.to_string()).trim_end_matches('\n').into(),
        };
        let texts = sides.map(|side| side.map(text));
        // A last line break is a line of its own, so that a change to it shows.
        let [old, new] = texts.each_ref().map(|text| Vec::from_iter(text.iter().flat_map(|text| text.split('\n'))));
        let diff = TextDiff::configure().timeout(PATIENCE).diff_slices(&old, &new);
        diff.iter_all_changes().map(|line| format!("{}{}", line.tag(), line.value())).collect()
    }
}
