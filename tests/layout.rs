//! The tree is as `ARCHITECTURE.md` describes it.
#![allow(clippy::unwrap_used)]

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};

use regex::Regex;

/// The paths in the first column of its tables.
fn paths() -> impl Iterator<Item = &'static str> {
    include_str!("../ARCHITECTURE.md").lines().filter_map(|line| line.strip_prefix("| `")?.split('`').next())
}

fn code(path: &Path) -> String {
    if path.is_dir() {
        return fs::read_dir(path).unwrap().map(|entry| code(&entry.unwrap().path())).collect();
    }
    let is_source =
        path.extension() == Some("rs".as_ref()) && !path.ends_with("fuzz.rs") && !path.ends_with("tests.rs");
    let text = if is_source { fs::read_to_string(path).unwrap() } else { String::new() };
    let lines = text.lines().take_while(|line| *line != "mod tests {");
    lines.filter(|line| !line.trim().starts_with("//")).flat_map(|line| [line, "\n"]).collect()
}

/// The first name of each path that follows `prefix::`, also inside braces.
fn names_after(prefix: &str, code: &str) -> Vec<String> {
    let uses = Regex::new(&format!(r"\b{prefix}::(?:\{{([^}}]*)\}}|(\w+))")).unwrap();
    let names = uses.captures_iter(code).flat_map(|found| found.extract::<1>().1[0].split(','));
    names.filter_map(|path| path.trim().split("::").next()).map(String::from).collect()
}

#[test]
fn every_path_exists_and_a_crate_depends_only_on_those_below_it() {
    assert_eq!(Vec::from_iter(paths().filter(|path| !Path::new(path).exists())), [""; 0]);
    let mut above = Vec::new();
    for manifest in paths().filter_map(|folder| fs::read_to_string(format!("{folder}Cargo.toml")).ok()) {
        assert!(!above.iter().any(|name| manifest.contains(&format!("\n{name}"))), "{manifest}");
        above.push(manifest.split('"').nth(1).unwrap().to_owned());
    }
    let crates = ["adapters", "engine"].iter().flat_map(|folder| fs::read_dir(folder).unwrap());
    assert_eq!(above.len(), crates.filter(|entry| !entry.as_ref().unwrap().path().ends_with("tests")).count() + 1);
}

#[test]
fn no_modules_import_each_other_in_a_circle() {
    let declared = Regex::new(r"mod (\w+);").unwrap();
    for folder in paths().filter(|path| path.ends_with('/')).map(PathBuf::from) {
        let source = if folder.join("src").exists() { folder.join("src") } else { folder };
        let root = code(&source.join(if source.ends_with("bin") { "main.rs" } else { "lib.rs" }));
        let modules = Vec::from_iter(declared.captures_iter(&root).map(|found| found.extract::<1>().1[0]));
        let mut homes = BTreeMap::from_iter(modules.iter().map(|module| (module.to_string(), *module)));
        for module in &modules {
            homes.extend(names_after(&format!("use {module}"), &root).into_iter().map(|name| (name, *module)));
        }
        let mut imports = BTreeMap::new();
        for module in modules {
            let file = source.join(format!("{module}.rs"));
            let names = names_after("crate", &code(&if file.exists() { file } else { source.join(module) }));
            imports.insert(module, BTreeSet::from_iter(names.iter().filter_map(|name| homes.get(name).copied())));
        }
        // A module that imports none of the others is in no circle.
        while let Some((&leaf, _)) = imports
            .iter()
            .find(|(module, used)| used.iter().all(|other| other == *module || !imports.contains_key(other)))
        {
            imports.remove(leaf);
        }
        assert!(imports.is_empty(), "{}: {imports:?}", source.display());
    }
}
