//! The SQL and the links of the README, the manual and the tour.

use std::fs;
use std::path::PathBuf;

use crate::shell::shell;
use crate::support::{TestWarehouse, in_project, walk};

/// The pages in `docs/` and its folders.
fn manual() -> Vec<PathBuf> {
    let is_page = |path: &PathBuf| path.extension().is_some_and(|extension| extension == "md");
    walk(&in_project("docs")).into_iter().filter(is_page).collect()
}

/// The manual, and the pages that lead to it.
fn pages() -> impl Iterator<Item = PathBuf> {
    let front = ["README.md", "CONTRIBUTING.md", "CHANGELOG.md"];
    manual().into_iter().chain(front.into_iter().map(in_project))
}

/// The blocks that are marked `sql` and nothing else. Another engine's are `sql flink` and so on.
fn sql_blocks(page: &str) -> Vec<&str> {
    let fenced = page.split("```").skip(1).step_by(2);
    fenced
        .filter_map(|block| {
            Some(block.strip_prefix("sql")?).filter(|sql| sql.starts_with(['\r', '\n']))
        })
        .collect()
}

/// What the shell prints for these scripts, or its error.
fn run(warehouse: &TestWarehouse, scripts: &[&str]) -> Result<String, String> {
    let mut command = shell(warehouse, &["-q", "--format", "csv"]);
    for script in scripts {
        assert!(!script.contains("://"), "an example must need no other machine: {script}");
        command.args(["-c", script]);
    }
    let output = command.current_dir(warehouse.path()).output().unwrap();
    let text = |bytes| String::from_utf8(bytes).unwrap();
    if output.status.success() { Ok(text(output.stdout)) } else { Err(text(output.stderr)) }
}

#[test]
fn the_examples_of_each_page_run_in_order_in_a_new_warehouse() {
    let (mut pages_with_sql, mut failures) = (0, Vec::new());
    for path in pages() {
        let page = fs::read_to_string(&path).unwrap();
        if let blocks @ [_, ..] = &sql_blocks(&page)[..] {
            pages_with_sql += 1;
            let error = run(&TestWarehouse::new(), blocks).err();
            failures.extend(error.map(|error| format!("{}: {error}", path.display())));
        }
    }
    assert!(failures.is_empty(), "{}", failures.join("\n"));
    assert!(pages_with_sql >= 12, "only {pages_with_sql} pages have examples");
}

#[test]
fn the_tour_shows_each_feature_and_can_be_run_twice() {
    let warehouse = TestWarehouse::new();
    let tour = fs::read_to_string(in_project("examples/tour.sql")).unwrap();
    for _ in 0..2 {
        let printed = run(&warehouse, &[&tour]).unwrap();
        for (feature, output) in [
            ("an upsert", "2,elm,paid,240.00\n"),
            ("an index lookup", "id,total\n4,61.10\n"),
            ("the index in the plan", "PaimonBTreeScanExec"),
            ("a change feed", "-U,2,new,250.00\n+U,2,paid,240.00\n-D,3,new,7.25\n"),
            ("a realtime row", "page,visitor,snapshots\n/home,7,0\n"),
            ("a compaction", "bucket,level,record_count\n0,31,3\n"),
        ] {
            assert!(printed.contains(output), "{feature} is not in:\n{printed}");
        }
    }
}

/// The name by which a link reaches a heading.
fn anchor(heading: &str) -> String {
    let mut name = heading.trim_start_matches('#').trim().to_lowercase().replace(' ', "-");
    name.retain(|c| c.is_alphanumeric() || matches!(c, '-' | '_'));
    name
}

#[test]
fn every_link_leads_to_a_file_and_a_heading() {
    let mut broken = Vec::new();
    for path in pages() {
        let page = fs::read_to_string(&path).unwrap();
        let links = page.split("](").skip(1).filter_map(|rest| rest.split(')').next());
        for link in links.filter(|link| !link.contains("://")) {
            let (file, heading) = link.split_once('#').unwrap_or((link, ""));
            let target = if file.is_empty() { path.clone() } else { path.with_file_name(file) };
            let text = fs::read_to_string(&target).unwrap_or_default();
            let has_heading = heading.is_empty()
                || text.lines().any(|line| line.starts_with('#') && anchor(line) == heading);
            if !target.exists() || !has_heading {
                broken.push(format!("{}: {link}", path.display()));
            }
        }
    }
    assert!(broken.is_empty(), "{}", broken.join("\n"));
}

#[test]
fn the_table_of_contents_lists_each_page_once() {
    let (docs, contents) = (in_project("docs"), in_project("docs/README.md"));
    let list = fs::read_to_string(&contents).unwrap();
    for path in manual().into_iter().filter(|path| *path != contents) {
        let name = path.strip_prefix(&docs).unwrap().to_str().unwrap().replace('\\', "/");
        assert_eq!(list.matches(&format!("]({name})")).count(), 1, "{name}");
    }
}
