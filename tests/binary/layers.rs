//! Holds the source to the layers in `docs/architecture.md`, which is read for the table.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

const ROOT: &str = env!("CARGO_MANIFEST_DIR");
const PURE_LAYERS: [&str; 5] = ["aws_auth", "access", "rules", "history", "repair"];
const PURE_HELPERS: [&str; 5] = ["digest", "pattern", "table", "text", "typed_text"];
const IMPURE: [&str; 14] = [
    "::now(",
    "Instant",
    "SystemTime",
    "std::env",
    "std::fs",
    "std::net",
    "std::process",
    "async ",
    "tokio",
    "clap",
    "kube::",
    "axum",
    "aws_sdk",
    "tracing",
];

type Module = Vec<String>;

/// Each module's code, without its tests and comments.
fn modules() -> BTreeMap<Module, String> {
    let source = Path::new(ROOT).join("src");
    let mut found = BTreeMap::new();
    let mut open = vec![(Module::new(), source.join("lib.rs"))];
    while let Some((module, file)) = open.pop() {
        let text = std::fs::read_to_string(file).unwrap();
        let lines = text
            .lines()
            .filter(|line| !line.trim_start().starts_with("//"));
        let mut code = String::new();
        // rustfmt ends an item at the margin.
        let mut is_in_test = false;
        for line in lines {
            is_in_test |= line.starts_with("#[cfg(") && line.contains("test)");
            if !is_in_test {
                code += &format!("{line}\n");
            }
            is_in_test &= line.starts_with(' ') || !line.ends_with([';', '}']);
        }
        let declared = code
            .lines()
            .filter_map(|line| line.strip_suffix(';')?.rsplit_once("mod "))
            .map(|(_, name)| name);
        for name in declared {
            let child = [module.clone(), vec![name.to_owned()]].concat();
            let path = source.join(PathBuf::from_iter(&child));
            open.push((
                child,
                if path.is_dir() {
                    path.join("mod.rs")
                } else {
                    path.with_extension("rs")
                },
            ));
        }
        found.insert(module, code);
    }
    found
}

/// Every path that starts with `crate` or `super`, from the crate's root.
fn paths(module: &Module, code: &str) -> Vec<Module> {
    let is_in_path = |c: char| c.is_alphanumeric() || "_:".contains(c);
    let starts = code
        .match_indices("crate::")
        .chain(code.match_indices("super::"));
    let mut all = Vec::new();
    for (before, rest) in starts
        .map(|(at, _)| code.split_at(at))
        .filter(|(before, _)| !before.ends_with(is_in_path))
    {
        let (stem, rest) = rest.split_at(rest.find(|c| !is_in_path(c)).unwrap());
        let group = rest
            .strip_prefix('{')
            .filter(|_| before.ends_with("use "))
            .and_then(|rest| rest.split(';').next());
        for leaf in group
            .unwrap_or_default()
            .split(',')
            .map(|leaf| leaf.trim().split(|c| !is_in_path(c)).next().unwrap())
        {
            let mut path = module.clone();
            for word in stem
                .split("::")
                .chain(leaf.split("::"))
                .filter(|word| !word.is_empty())
            {
                match word {
                    "crate" => path.clear(),
                    "super" => drop(path.pop()),
                    _ => path.push(word.to_owned()),
                }
            }
            all.push(path);
        }
    }
    all
}

/// For each folder, the folders that it may use.
fn table() -> BTreeMap<String, BTreeSet<String>> {
    let page = std::fs::read_to_string(Path::new(ROOT).join("docs/architecture.md")).unwrap();
    let names = |cell: &str| -> Vec<String> {
        cell.split('`')
            .skip(1)
            .step_by(2)
            .map(|name| name.replace('/', ""))
            .collect()
    };
    let rows = page
        .lines()
        .skip_while(|line| !line.starts_with("| Folder"))
        .skip(2)
        .take_while(|line| line.starts_with('|'));
    let mut table = BTreeMap::<String, BTreeSet<String>>::new();
    for cells in rows.map(|row| row.split('|').collect::<Vec<_>>()) {
        let below = names(cells[3])
            .into_iter()
            .flat_map(|name| table[&name].clone().into_iter().chain([name]))
            .collect();
        table.insert(names(cells[1]).remove(0), below);
    }
    table
}

#[test]
fn each_layer_uses_only_those_that_the_table_allows() {
    let table = table();
    let mut offences = BTreeSet::new();
    assert_eq!(table.len(), 10);
    assert_eq!(
        table["sources"],
        BTreeSet::from(["access".to_owned(), "aws_auth".to_owned()])
    );
    for (module, code) in modules().iter().filter(|(module, _)| !module.is_empty()) {
        let layer = &module[0];
        let is_pure =
            PURE_LAYERS.contains(&layer.as_str()) || PURE_HELPERS.contains(&layer.as_str());
        for used in paths(module, code)
            .iter()
            .filter_map(|path| path.first())
            .filter(|used| *used != layer)
        {
            let is_allowed = if table.contains_key(used) {
                table
                    .get(layer)
                    .is_some_and(|allowed| allowed.contains(used))
            } else {
                !is_pure || PURE_HELPERS.contains(&used.as_str())
            };
            if !is_allowed {
                offences.insert(format!("{} uses {used}", module.join("/")));
            }
        }
        // The settings are also the definition of their flags. Deriving a parser does no I/O.
        let defines_flags = module == &["rules", "settings"];
        let impure = IMPURE
            .iter()
            .filter(|word| is_pure && code.contains(**word))
            .filter(|word| !(defines_flags && **word == "clap"));
        offences.extend(
            impure.map(|word| format!("{} is to be pure, and has {word}", module.join("/"))),
        );
    }
    assert_eq!(offences, BTreeSet::new());
}

#[test]
fn no_files_import_each_other_in_a_circle() {
    let modules = modules();
    let home = |path: Module| {
        let depth = (0..=path.len())
            .rev()
            .find(|depth| modules.contains_key(&path[..*depth]))
            .unwrap();
        let (module, item) = (
            path[..depth].to_vec(),
            path.get(depth).cloned().unwrap_or_default(),
        );
        let mut exports = modules[&module]
            .split(';')
            .filter_map(|statement| statement.trim().strip_prefix("pub use "));
        let export = exports.find(|export| {
            export
                .split(|c: char| !c.is_alphanumeric() && c != '_')
                .any(|word| word == item)
        });
        [
            module,
            Vec::from_iter(export.and_then(|export| Some(export.split_once("::")?.0.to_owned()))),
        ]
        .concat()
    };
    let mut imports: BTreeMap<Module, BTreeSet<Module>> = BTreeMap::new();
    for (module, code) in &modules {
        // A folder's own file and its children may use each other.
        let used = paths(module, code)
            .into_iter()
            .map(home)
            .filter(|used| !module.starts_with(used));
        imports.insert(module.clone(), used.collect());
    }
    // The list of rules holds each rule's checks, and a check's findings name their rule.
    let module = |path: &str| path.split('/').map(str::to_owned).collect::<Module>();
    let of_the_list = imports.get_mut(&module("rules/catalog")).unwrap();
    assert!(of_the_list.remove(&module("rules/definition")));
    assert!(
        imports.values().flatten().count() > 500,
        "the imports were not found"
    );
    while let Some(leaf) = imports
        .iter()
        .find(|(_, used)| !used.iter().any(|used| imports.contains_key(used)))
    {
        imports.remove(&leaf.0.clone());
    }
    while let Some(top) = imports
        .keys()
        .find(|module| !imports.values().any(|used| used.contains(*module)))
    {
        imports.remove(&top.clone());
    }
    assert_eq!(
        imports
            .keys()
            .map(|module| module.join("/"))
            .collect::<Vec<_>>(),
        [""; 0]
    );
}
