//! Which line is the header, and what becomes of the lines that are no rows.

use super::support::*;

fn trees() -> Run {
    Run::into([column("city", STRING), column("tree", STRING), column("age", BIGINT)])
}

#[test]
fn a_line_that_could_be_data_is_no_title() {
    let wide = "Bern,elm,x\nRiga,fir,y\nGraz,yew,z\nPisa,bay,w\n";
    for file in [
        format!("city,tree\nRome,oak\nOslo,ash\n{wide}"),
        format!("city,tree\n{wide}"),
        format!("city\nRome\n{wide}"),
        format!("city,,\n{wide}"),
        "city,tree\nRome,oak,old\nOslo,ash,12\nBern,elm,30\n".to_owned(),
        "city,tree\nRome,oak\n\nid,n,m\n1,2,3\n4,5,6\n".to_owned(),
        "name\nAnn\nBo\nid,n\n1,2\n3,4\n5,6\n".to_owned(),
    ] {
        Run::create().rejecting().csv(&file).fails_at_once(&["line 1 above it", "--skip-lines"]);
    }
    let whole = ["Rome,oak,1", "Rome, oak, 1", "Rome,,\nOslo,,", "#1 city,oak,5"];
    for above in whole.into_iter().chain(["Rome,oak\nOslo,ash", "7", "city\nRome"]) {
        let file = format!("{above}\ncity,tree,age\nBern,elm,3\n");
        trees().csv(file).fails(&["line 1 above it", "--skip-lines"]);
    }
    trees().csv("town,plant\nRome,oak\ncity,elm\nOslo,ash\n").fails(&["line 1 above it"]);
}

#[test]
fn the_flag_decides_which_line_is_the_header() {
    let table = Run::create().flags("--skip-lines 0").rejecting();
    assert_eq!(table.csv("city,tree\nRome,oak\nBern,elm,x\nRiga,fir,y\n").rows(), ["Rome|oak"]);
    assert_eq!(table.rejects().len(), 2);
    assert_eq!(table.csv("color\nred;blue\ntan;teal\n").rows(), ["red;blue", "tan;teal"]);
    let table = Run::create().flags("--skip-lines 1");
    assert_eq!(table.csv("Trees\ncity;tree\nRome;oak\n").rows(), ["Rome|oak"]);
}

#[test]
fn a_delimiter_in_the_values_of_the_only_column_is_text() {
    for values in
        ["red;blue", "red\nred;blue", "red;blue\ngreen", "red\na;b\nc;d\ne;f", "a|b\nc|d\ne"]
    {
        let outcome = Run::create().csv(format!("color\n{values}\n"));
        assert_eq!(outcome.rows(), values.lines().collect::<Vec<_>>());
        assert_eq!(outcome.statements, ["CREATE TABLE t (color STRING)"]);
    }
    Run::create().csv("color\nred;blue\ntan;teal\n").fails(&["--skip-lines", "0 or 1"]);
}

#[test]
fn true_titles_are_skipped_and_counted() {
    for title in [
        "Trees",
        "Trees,,",
        "Trees, by city",
        "Exported,2024-05-01",
        "Parks\nTrees\n",
        "# a, b\n# c, d",
    ] {
        for table in [trees(), Run::create()] {
            let outcome = table.csv(format!("{title}\ncity,tree,age\nRome,oak,3\n"));
            assert_eq!(outcome.rows(), ["Rome|oak|3"], "{title}");
            assert_eq!(outcome.skipped.titles, title.split('\n').count() as u64);
        }
    }
    for title in ["Trees\n", "Trees,\n,", "# Trees"] {
        let outcome = Run::create().csv(format!("{title}\ncity,tree\nRome,oak\n"));
        assert_eq!(outcome.rows(), ["Rome|oak"], "{title}");
    }
    let semicolons = "Trees\ncity;age\nRome;3\nOslo;4\n";
    assert_eq!(Run::create().csv(semicolons).rows(), ["Rome|3", "Oslo|4"]);
    let preamble = "Account;123\nPeriod;May\n\ncity;tree;age\nRome;oak;3\n";
    assert_eq!(trees().csv(preamble).rows(), ["Rome|oak|3"]);
}

#[test]
fn joined_files_may_differ_in_their_columns() {
    let file = "city,tree\nRome,oak\ncity,tree,age\nOslo,ash,3\nBern,elm,4\n\
                AGE,City,tree\n5,Riga,\"fir\ncity,age\"\ncity,age\nGraz,6\n";
    let outcome = trees().csv(file);
    let rows = ["Rome|oak", "Oslo|ash|3", "Bern|elm|4", "Riga|fir\ncity,age|5", "Graz|6"];
    assert_eq!(outcome.rows(), rows);
    assert_eq!(outcome.skipped, Skipped { headers: 3, ..Skipped::default() });
    trees().csv(format!("{file}Pisa,x\n")).fails(&["line 11", "\"x\""]);

    let file = "city,tree\nRome,oak\nage,city,tree\n3,Oslo,ash\n4,Bern,elm\n";
    let created = Run::create().csv(file);
    assert_eq!(created.statements, ["CREATE TABLE t (city STRING, tree STRING, age BIGINT)"]);
    assert_eq!(created.rows(), ["Rome|oak", "Oslo|ash|3", "Bern|elm|4"]);
    trees().csv("city,tree\nRome,oak\ncity,tree,new\nOslo,ash,x\n").fails(&["line 3", "\"new\""]);
}

#[test]
fn another_header_stops_the_run_if_it_could_be_a_row() {
    for second in ["id,name,phone", "ID,Name,City"] {
        let file = format!("id,name,city\n1,Bob,Rome\n{second}\n2,Ann,555\n");
        Run::create().csv(file).fails(&["line 3", "joined on"]);
    }
    let contacts = Run::into(["name", "email", "phone"].map(|name| column(name, STRING)));
    contacts.csv("name,email\nBob,b@c\nname,phone\nAnn,555\n").fails(&["line 3", "joined on"]);

    let file = "city,tree\nRome,oak\ntree,city\nash,Oslo\n";
    let outcome = trees().rejecting().csv(file);
    outcome.fails(&["line 3", "joined on"]);
    assert_eq!(outcome.rows_so_far(), ["Rome|oak"]);
    let rows = trees().flags("--skip-lines 0").csv(file).rows();
    assert_eq!(rows, ["Rome|oak", "tree|city", "ash|Oslo"]);
}

#[test]
fn a_line_that_equals_the_header_is_counted_or_written() {
    let file = "city,tree\nRome,oak\ncity,tree\n";
    let outcome = trees().csv(file);
    assert_eq!((outcome.rows().len(), outcome.skipped.headers), (1, 1));
    assert_eq!(trees().flags("--skip-lines 0").csv(file).rows(), ["Rome|oak", "city|tree"]);
    assert_eq!(trees().csv("city\nRome\ncity\n").rows(), ["Rome", "city"]);
    assert_eq!(trees().csv("age\n1\nage\n2\n").rows(), ["1", "2"]);
    let table = Run::into([column("city", STRING), column("tree", STRING)]);
    assert_eq!(table.flags("--no-header").csv(file).rows().len(), 3);
}

#[test]
fn every_line_is_a_row_or_is_counted() {
    let csv = "```csv\nTrees\n\ncity,age\n\nRome,1\n,\n \n\n\ncity,age\nOslo,2\n```\n\n";
    let json = "\n// trees\n{\"age\":1}\n \n\n{\"age\":2}\n```\n";
    for end in ["\n", "\r\n", "\r"] {
        let outcome = trees().csv(csv.replace('\n', end));
        let skipped =
            Skipped { titles: 3, blank: 6, headers: 1, comments: 1, ..Skipped::default() };
        assert_eq!((outcome.rows().len(), outcome.skipped), (2, skipped));
        let outcome = trees().json(json.replace('\n', end));
        let skipped = Skipped { blank: 3, comments: 2, ..Skipped::default() };
        assert_eq!((outcome.rows().len(), outcome.skipped), (2, skipped));
    }
    assert_eq!(trees().flags("--skip-lines 5").csv("city\nRome\n").skipped.titles, 2);
}
