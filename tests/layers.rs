//! The structure of the source, as `docs/architecture.md` describes it. It needs no server.
#![allow(clippy::unwrap_used)]

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::Path;
use std::sync::LazyLock;

use regex::Regex;

/// Each folder of `src` may import only those in the rows below its own.
const LAYERS: [&[&str]; 6] = [&["cli"], &["runtime"], &["store"], &["scaling", "k8s"], &["instruments"], &["api"]];

/// A module's path from its crate's root.
type Module = Vec<String>;

/// The code of each module, without comments and tests.
struct Crate(BTreeMap<Module, String>);

static USE: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"(pub(?:\([\w: ]+\))? )?\buse ([\w:]+)(?:\{([^;]*)\})?[^;]*;").unwrap());
static PATH: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"\b\w+(::\w+)+").unwrap());
static NOT_CODE: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"(?m)^\s*//.*|pub\(in [\w:]+\)|(?s)#\[cfg\(test\)\]\n(pub )?mod \w+ \{.*").unwrap());

impl Crate {
    fn read(folder: &str) -> Self {
        let mut modules = Self(BTreeMap::new());
        modules.read_folder(&Path::new(env!("CARGO_MANIFEST_DIR")).join(folder), &[]);
        modules
    }

    fn read_folder(&mut self, folder: &Path, parent: &[String]) {
        for entry in fs::read_dir(folder).unwrap() {
            let path = entry.unwrap().path();
            let name = path.file_stem().unwrap().to_str().unwrap().to_owned();
            let module = match name.as_str() {
                "tests" | "fuzz" | "simulation" | "main" => continue,
                "mod" | "lib" => parent.to_vec(),
                _ => [parent, &[name]].concat(),
            };
            if path.is_dir() {
                self.read_folder(&path, &module);
            } else if path.extension().is_some_and(|extension| extension == "rs") {
                self.0.insert(module, NOT_CODE.replace_all(&fs::read_to_string(path).unwrap(), "").into());
            }
        }
    }

    /// The paths that a module's `use` lines name, with or without those that it re-exports.
    fn used_paths(&self, module: &Module, with_re_exports: bool) -> Vec<String> {
        let lines = USE.captures_iter(&self.0[module]).filter(|line| with_re_exports || line.get(1).is_none());
        let mut paths = Vec::new();
        for line in lines {
            let items = line.get(3).map_or("", |items| items.as_str()).trim().trim_end_matches(',').split(',');
            paths.extend(items.map(|item| format!("{}{}", &line[2], item.split_whitespace().next().unwrap_or(""))));
        }
        paths
    }

    /// The module that defines what a path names, or `None` if that is in another crate.
    fn resolve(&self, from: &Module, path: &str) -> Option<Module> {
        let mut module = from.clone();
        for (index, name) in path.split("::").enumerate() {
            let child = [module.as_slice(), &[name.to_owned()]].concat();
            match name {
                "crate" => module.clear(),
                "super" => drop(module.pop()),
                "self" => {}
                _ if self.0.contains_key(&child) => module = child,
                _ if index == 0 => return None,
                _ => {
                    let re_export =
                        self.used_paths(&module, true).into_iter().find(|it| it.ends_with(&format!("::{name}")));
                    return re_export.and_then(|path| self.resolve(&module, &path)).or(Some(module));
                }
            }
        }
        Some(module)
    }

    fn imports(&self) -> BTreeMap<Module, BTreeSet<Module>> {
        let imports_of = |module: &Module| {
            let mut paths = self.used_paths(module, false);
            paths.extend(PATH.find_iter(&USE.replace_all(&self.0[module], "")).map(|path| path.as_str().to_owned()));
            paths.iter().filter_map(|path| self.resolve(module, path)).filter(|other| other != module).collect()
        };
        self.0.keys().map(|module| (module.clone(), imports_of(module))).collect()
    }

    /// The imports that run upwards or sideways, or from one part of `runtime` to another.
    fn wrong_way_imports(&self) -> Vec<String> {
        let layer = |module: &Module| {
            LAYERS.iter().position(|row| row.contains(&module[0].as_str())).expect("one of the seven folders")
        };
        let mut wrong = Vec::new();
        for (from, imports) in self.imports().iter().filter(|(from, _)| !from.is_empty()) {
            for to in imports.iter().filter(|to| !to.is_empty()) {
                let is_allowed = if from[0] != to[0] {
                    layer(from) < layer(to)
                } else {
                    from[0] != "runtime" || from.get(1) == to.get(1)
                };
                if !is_allowed {
                    wrong.push(format!("{} imports {}", from.join("::"), to.join("::")));
                }
            }
        }
        wrong
    }

    /// The modules that import themselves by way of others.
    fn modules_in_rings(&self) -> Vec<String> {
        let imports = self.imports();
        let is_in_ring = |start: &&Module| {
            let mut reached = BTreeSet::new();
            let mut open = vec![*start];
            while let Some(module) = open.pop() {
                open.extend(imports[module].iter().filter(|next| reached.insert(*next)));
            }
            reached.contains(start)
        };
        imports.keys().filter(is_in_ring).map(|module| module.join("::")).collect()
    }

    fn with(mut self, module: &str, code: &str) -> Self {
        let module: Module = module.split("::").map(str::to_owned).collect();
        self.0.get_mut(&module).unwrap().push_str(code);
        self
    }
}

#[test]
fn imports_run_one_way() {
    assert_eq!(Crate::read("src").wrong_way_imports(), [""; 0]);

    for (module, import) in [
        ("scaling::rule::answer", "use crate::k8s::{Role, WorkQueue};"),
        ("api::metric", "crate::store::Store::default()"),
        ("runtime::activator", "use super::status;"),
    ] {
        assert!(!Crate::read("src").with(module, import).wrong_way_imports().is_empty(), "{import} was not found");
    }
}

#[test]
fn no_files_import_each_other() {
    for folder in ["src", "adapters/core/src", "adapters/rabbitmq/src", "adapters/redis/src"] {
        assert_eq!(Crate::read(folder).modules_in_rings(), [""; 0], "in {folder}");
    }

    let ring = Crate::read("src").with("scaling::rule::hold", "use super::Rule;").modules_in_rings();
    assert_eq!(ring, ["scaling::rule::hold", "scaling::rule::state"]);
}

#[test]
fn scaling_and_the_store_have_no_client_runtime_or_clock() {
    let impure = Regex::new(r"\b(async|await|Client|Api|tokio::(time|spawn)|::now|Now::read|elapsed)\b").unwrap();
    let source = Crate::read("src");
    let found_in = |folder: &str| -> Vec<_> {
        let modules = source.0.iter().filter(|(module, _)| module.first().is_some_and(|first| first == folder));
        modules.filter_map(|(module, code)| Some((module.join("::"), impure.find(code)?.as_str()))).collect()
    };
    assert_eq!([found_in("scaling"), found_in("store")], [[], []]);
    assert!(!found_in("runtime").is_empty());
}
