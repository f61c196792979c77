//! Data flows one way: no ring of imports among the top-level modules of `src`.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::Path;

use regex::Regex;

type Imports = BTreeMap<String, BTreeSet<String>>;

/// Without its tests, which may use any module.
fn text_of(path: &Path) -> String {
    match fs::read_dir(path) {
        _ if path.file_stem() == Some("tests".as_ref()) => String::new(),
        Ok(entries) => entries.map(|entry| text_of(&entry.unwrap().path())).collect(),
        Err(_) => fs::read_to_string(path).unwrap().split("mod tests {").next().unwrap().to_owned(),
    }
}

/// The words after `crate::`, and all the words of a `crate::{…}`.
fn named_in(text: &str) -> BTreeSet<String> {
    let paths = Regex::new(r"crate::(\w+|\{[^;]*\})").unwrap();
    let words = paths.find_iter(text).flat_map(|path| path.as_str().split(|c: char| !c.is_alphanumeric() && c != '_'));
    words.map(str::to_owned).collect()
}

/// What is left once every module that imports none of the rest has been taken away, again and again.
fn tangle(mut imports: Imports) -> Imports {
    loop {
        let left: BTreeSet<_> = imports.keys().cloned().collect();
        imports.retain(|module, named| {
            named.retain(|other| other != module && left.contains(other));
            !named.is_empty()
        });
        if imports.len() == left.len() {
            return imports;
        }
    }
}

#[test]
fn no_modules_import_each_other() {
    let mut imports = Imports::new();
    for entry in fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/src")).unwrap() {
        let path = entry.unwrap().path();
        let module = path.file_stem().unwrap().to_str().unwrap().to_owned();
        imports.entry(module).or_default().extend(named_in(&text_of(&path)));
    }
    assert_eq!(tangle(imports.clone()), Imports::new());

    imports.get_mut("signal").unwrap().extend(named_in("use crate::{clock::Now, status};"));
    assert!(tangle(imports).contains_key("store"), "a ring through signal, status and store was not found");
}
