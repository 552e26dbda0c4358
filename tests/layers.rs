//! Imports go one way: between the layers of each crate, and between the files of each folder.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use regex::Regex;

/// Each may import only those before it.
const LAYERS: [(&str, &str); 3] = [
    (
        "controller/src",
        "policy views first_release error system options store change_log writer services http controller",
    ),
    (
        "controller/src/policy",
        "model journal blame fleet plan run dispatch results gate bisect farm",
    ),
    (
        "agent/src",
        "activity deadline logging settings text platform process client error update devices cache sandbox watch host health owner link shard commands",
    ),
];

/// A module's path from its crate's root.
type Module = Vec<String>;

/// Each module's source, without its comments and tests.
fn sources(folder: &Path, module: &Module, all: &mut BTreeMap<Module, String>) {
    for path in folder.read_dir().unwrap().map(|entry| entry.unwrap().path()) {
        let name = path.file_stem().unwrap().to_str().unwrap();
        let inner = [module.clone(), vec![name.to_owned()]].concat();
        if path.is_dir() && name != "tests" {
            sources(&path, &inner, all);
        } else if path.extension().is_some_and(|it| it == "rs")
            && !["tests", "main"].contains(&name)
        {
            let text = std::fs::read_to_string(&path).unwrap();
            let code = text.split("#[cfg(test)]\nmod tests {").next().unwrap().lines();
            let code = Vec::from_iter(code.filter(|line| !line.trim_start().starts_with("//")));
            all.insert(
                if ["mod", "lib"].contains(&name) { module.clone() } else { inner },
                code.join("\n"),
            );
        }
    }
}

/// Each module, with those that it names. A name that a folder re-exports counts as its `mod.rs`.
fn imports(sources: &BTreeMap<Module, String>) -> BTreeSet<(Module, Module)> {
    let path = Regex::new(r"\b((?:crate|super)(?:::\w+)*)::(?:\{([^;]*)\}|(\w+|\*))").unwrap();
    let mut imports = BTreeSet::new();
    for (from, source) in sources {
        for found in path.captures_iter(source) {
            let mut prefix = from.clone();
            for part in found[1].split("::") {
                match part {
                    "crate" => prefix.clear(),
                    "super" => prefix.truncate(prefix.len() - 1),
                    name => prefix.push(name.to_owned()),
                }
            }
            for item in found.get(2).or(found.get(3)).unwrap().as_str().split(',') {
                let mut to = prefix.clone();
                to.extend(item.trim().split("::").map(String::from));
                while !sources.contains_key(&to) {
                    to.pop();
                }
                imports.insert((from.clone(), to));
            }
        }
    }
    imports
}

/// What breaks the rule, in words. `layers` gives the order of some folders' members.
fn faults(sources: &BTreeMap<Module, String>, layers: &BTreeMap<Module, Vec<&str>>) -> Vec<String> {
    let (mut faults, mut siblings) = (Vec::new(), BTreeSet::new());
    for (from, to) in imports(sources) {
        let shared = from.iter().zip(&to).take_while(|(a, b)| a == b).count();
        let fault = format!("{} imports {}", from.join("::"), to.join("::"));
        match (from.get(shared), to.get(shared)) {
            (None, _) => {}
            (Some(_), None) => faults.push(format!("{fault}, which holds it")),
            (Some(own), Some(other)) => {
                let rank = |name| layers[&from[..shared]].iter().position(|it| it == name);
                if layers.contains_key(&from[..shared])
                    && !(rank(other).is_some() && rank(other) < rank(own))
                {
                    faults.push(format!("{fault}, which is not listed before it"));
                }
                siblings.insert((from[..=shared].join("::"), to[..=shared].join("::")));
            }
        }
    }
    // An import that nothing leads to, or that leads no further, is in no cycle.
    loop {
        let (importers, imported): (BTreeSet<_>, BTreeSet<_>) = siblings.iter().cloned().unzip();
        let before = siblings.len();
        siblings.retain(|(from, to)| imported.contains(from) && importers.contains(to));
        if siblings.len() == before {
            faults.extend(
                siblings.iter().map(|(from, to)| format!("{from} imports {to} in a cycle")),
            );
            return faults;
        }
    }
}

#[test]
fn imports_go_one_way() {
    for root in ["controller/src", "agent/src"] {
        let mut all = BTreeMap::new();
        sources(&Path::new(env!("CARGO_MANIFEST_DIR")).join(root), &Vec::new(), &mut all);
        let layers = LAYERS.iter().filter_map(|(folder, order)| {
            let module = folder.strip_prefix(root)?.split('/').skip(1).map(String::from).collect();
            Some((module, order.split(' ').collect()))
        });
        assert!(imports(&all).len() > 100);
        assert_eq!(faults(&all, &layers.collect()), [""; 0], "in {root}");
    }
}

#[test]
fn each_kind_of_fault_is_found() {
    let files = [
        ("", ""),
        ("low", "use crate::high::a::Thing;"),
        ("high", "pub struct Own;"),
        ("high/a", "use super::{Own, b};"),
        ("high/b", "fn f() { crate::high::a::g() }"),
    ];
    let module =
        |path: &str| path.split('/').filter(|it| !it.is_empty()).map(String::from).collect();
    let sources = files.map(|(path, source)| (module(path), source.to_owned()));
    assert_eq!(
        faults(&sources.into(), &BTreeMap::from([(Vec::new(), vec!["low", "high"])])),
        [
            "high::a imports high, which holds it",
            "low imports high::a, which is not listed before it",
            "high::a imports high::b in a cycle",
            "high::b imports high::a in a cycle",
        ]
    );
}
