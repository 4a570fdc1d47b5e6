//! Holds the docs to the program, and to each other.

use std::path::{Path, PathBuf};

use crate::support::{finish, guard, run};

const ROOT: &str = env!("CARGO_MANIFEST_DIR");

fn page(path: impl AsRef<Path>) -> String {
    std::fs::read_to_string(Path::new(ROOT).join(path)).unwrap()
}

#[test]
fn every_rule_has_an_explanation_and_a_name_that_ignore_takes() {
    let rules = run(&["explain", "-o", "json"], "").json();
    let (rules, listed) = (rules.as_array().unwrap(), run(&["explain"], "").stdout);
    assert!(rules.len() > 50);
    for entry in rules {
        let [name, detail, remedy] =
            ["rule", "detail", "remedy"].map(|field| entry[field].as_str().unwrap());
        assert!(
            listed.contains(name) && detail.ends_with('.') && remedy.ends_with('.'),
            "{entry}"
        );
        run(&["explain", name], "").ends(0, detail).ends(0, remedy);
    }
    let names: Vec<&str> = rules
        .iter()
        .map(|entry| entry["rule"].as_str().unwrap())
        .collect();
    run(
        &[
            "plan",
            "plans/cluster-destroyed.json",
            "--ignore",
            &names.join(","),
        ],
        "",
    )
    .ends(0, "Passed");
    run(&["explain", "last_admin_lots"], "").could_not_run("last_admin_lost");
}

#[test]
fn the_docs_list_the_rules_as_explain_does() {
    let tables = run(&["explain", "-o", "markdown"], "").stdout;
    assert!(
        page("docs/rules.md").contains(&tables),
        "paste `aws-auth-guard explain -o markdown` into docs/rules.md"
    );
}

#[test]
fn the_readmes_example_without_a_cluster_prints_what_it_shows() {
    let readme = page("README.md");
    let example = readme
        .split("```console\n$ aws-auth-guard ")
        .nth(1)
        .unwrap()
        .split("```")
        .next()
        .unwrap();
    let (command, shown) = example.split_once('\n').unwrap();
    let ran = finish(guard().args(command.split(' ')).current_dir(ROOT), "");
    let words = |text: &str| text.split_whitespace().collect::<Vec<_>>().join(" ");
    assert_eq!((ran.code, words(&ran.stdout)), (1, words(shown)));
}

#[test]
fn every_link_leads_to_a_page_and_a_heading() {
    let docs = std::fs::read_dir(Path::new(ROOT).join("docs"))
        .unwrap()
        .map(|page| page.unwrap().path());
    let top_level = [
        "README.md",
        "SECURITY.md",
        "CHANGELOG.md",
        "CONTRIBUTING.md",
    ];
    let pages: Vec<PathBuf> = docs
        .chain(top_level.map(|name| Path::new(ROOT).join(name)))
        .collect();
    let anchor = |line: &str| {
        let heading = line
            .trim_start_matches('#')
            .trim()
            .to_lowercase()
            .replace(' ', "-");
        heading.replace(|c: char| !c.is_alphanumeric() && c != '-' && c != '_', "")
    };
    let mut broken = Vec::new();
    for path in &pages {
        for link in page(path)
            .split("](")
            .skip(1)
            .map(|rest| rest.split(')').next().unwrap())
        {
            let (file, heading) = link.split_once('#').unwrap_or((link, ""));
            let target = if file.is_empty() {
                path.clone()
            } else {
                path.with_file_name(file)
            };
            let has_heading = || {
                page(&target)
                    .lines()
                    .any(|line| line.starts_with('#') && anchor(line) == heading)
            };
            if !link.starts_with("https://")
                && !(target.exists() && (heading.is_empty() || has_heading()))
            {
                broken.push(format!("{}: {link}", path.display()));
            }
        }
    }
    assert_eq!(broken, [""; 0]);
}
