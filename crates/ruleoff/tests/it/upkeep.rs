//! Damage is found and named, strays are removed, and a backup opens whole.

use std::fs;
use std::path::{Path, PathBuf};

use ruleoff_column::{Column, Heading, Rows};
use ruleoff_schema::Type;
use ruleoff_store::Store;

use crate::project::{Project, copy_folder};

const HEADER: &str = "entity_id,effective_date,security_id,quantity,market_value\n";
const TOTALS: &str = "select entity_id, total from mart.totals order by 1";

fn load(project: &Project, rows: &str) {
    project.write("positions.csv", format!("{HEADER}{rows}"));
    project.ok(&["load", "positions.csv"]);
}

/// Commit 1 loads, 2 builds, 3 corrects F1 and 4 builds again.
fn built() -> Project {
    let project = Project::local();
    project.write("models/totals.toml", "from = 'positions'\ngroup_by = []\n[fields]\ntotal = 'sum(market_value)'\n");
    for rows in ["F1,2024-01-31,A,1,10\nF2,2024-01-31,A,1,20\n", "F1,2024-01-31,A,1,11\n"] {
        load(&project, rows);
        project.ok(&["build"]);
    }
    project
}

/// Oldest first.
fn files(project: &Project, owner: &str) -> Vec<PathBuf> {
    let mut files = project.files(owner);
    files.sort_by_key(|file| file.metadata().unwrap().modified().unwrap());
    files
}

fn refusal(project: &Project, words: &[&str]) -> String {
    let ran = project.run(words);
    assert_eq!(ran.code, Some(1), "{words:?}\n{}{}", ran.stdout, ran.stderr);
    ran.stdout + &ran.stderr
}

#[test]
fn a_damaged_or_missing_file_is_named_with_its_cells() {
    let project = built();
    let [first, second] = &files(&project, "totals")[..] else { panic!() };
    let sound = fs::read(first).unwrap();
    let flipped = [&sound[..20], &[sound[20] ^ 1], &sound[21..]].concat();
    for content in [Some(flipped), Some(sound[..sound.len() - 9].into()), Some(fs::read(second).unwrap()), None] {
        content.map_or_else(|| fs::remove_file(first), |content| fs::write(first, content)).unwrap();
        for words in [&["verify"][..], &["sql", TOTALS], &["backup", &format!("copy{}", fastrand::u64(..))]] {
            let said = refusal(&project, words);
            assert!(said.contains(first.file_name().unwrap().to_str().unwrap()), "{said}");
            assert!(said.contains("the cell of totals for F2 on 2024-01-31"), "{said}");
        }
        assert_eq!(project.rows("select total from mart.totals where entity_id = 'F1'"), ["11"]);
    }
    fs::write(first, sound).unwrap();
    assert!(project.ok(&["verify", "--rebuild"]).contains("Compared 2 cells"));
}

#[test]
fn without_a_backup_open_cells_are_remade_and_the_rest_is_backed_up() {
    let project = built();
    fs::remove_file(&files(&project, "totals")[0]).unwrap();
    project.ok(&["build", "--force"]);
    assert_eq!(project.rows(TOTALS), ["F1,11", "F2,20"]);
    assert!(refusal(&project, &["backup", "copy"]).contains("but for 1 damaged file"));
    assert_eq!(project.ok(&["-C", "copy", "sql", TOTALS, "--format", "csv"]), "entity_id,total\nF1,11\nF2,20\n");
    assert!(refusal(&project, &["-C", "copy", "sql", TOTALS, "--as-known", "2"]).contains("it is missing"));
}

#[test]
fn a_catalog_that_is_no_database_is_named() {
    let project = built();
    fs::write(project.folder().join("store/catalog.sqlite"), "x".repeat(5000)).unwrap();
    let said = refusal(&project, &["status"]);
    assert!(said.contains("catalog.sqlite, which is the store's record of its data, is damaged"), "{said}");
    assert!(said.contains("the latest copy that `ruleoff backup` made"), "{said}");
}

#[test]
fn a_build_over_a_damaged_batch_stops_until_that_is_sent_again() {
    let project = built();
    fs::write(&files(&project, "positions")[0], "").unwrap();
    let said = refusal(&project, &["build", "--force"]);
    assert!(said.contains("the batch of positions for F2 on 2024-01-31 from DEFAULT; and 1 earlier version"), "{said}");
    assert_eq!(project.rows("select max(commit_id) from system.commits"), ["4"]);

    project.write("positions.csv", format!("{HEADER}F2,2024-01-31,A,1,21\n"));
    project.ok(&["load", "positions.csv", "--mode", "batch"]);
    project.ok(&["build"]);
    assert_eq!(project.rows(TOTALS), ["F1,11", "F2,21"]);
}

fn edit_catalog(project: &Project, sql: &'static str) {
    use sqlx::Connection;
    let url = format!("sqlite:{}", project.folder().join("store/catalog.sqlite").display());
    tokio::runtime::Runtime::new().unwrap().block_on(async {
        let mut catalog = sqlx::SqliteConnection::connect(&url).await.unwrap();
        sqlx::raw_sql(sql).execute(&mut catalog).await.unwrap();
    });
}

#[test]
fn damage_to_the_catalog_is_found() {
    let moved_entry = built();
    edit_catalog(&moved_entry, "UPDATE entries SET commit_id = 1 WHERE commit_id = 4");
    assert!(refusal(&moved_entry, &["sql", TOTALS]).contains("does not match its checksum"));

    let lost_entry = built();
    edit_catalog(&lost_entry, "DELETE FROM entries WHERE commit_id = 3");
    assert!(refusal(&lost_entry, &["verify"]).contains("commit 3 has 0 of its"));

    let earlier_head = built();
    edit_catalog(&earlier_head, "UPDATE head SET commit_id = 2");
    assert!(refusal(&earlier_head, &["sql", TOTALS]).contains("its head is 2"));

    let lost_record = built();
    edit_catalog(&lost_record, "DELETE FROM files");
    assert!(refusal(&lost_record, &["compact"]).contains("none were removed"));
    assert_eq!(lost_record.rows(TOTALS), ["F1,11", "F2,20"]);

    let emptied = built();
    fs::write(emptied.folder().join("store/catalog.sqlite"), "").unwrap();
    assert!(refusal(&emptied, &["sql", TOTALS]).contains("missing or empty"));
}

#[test]
fn no_damage_to_a_key_in_the_catalog_gives_an_old_number() {
    let project = built();
    let path = project.folder().join("store/catalog.sqlite");
    let sound = fs::read(&path).unwrap();
    let mut refusals = 0;
    for place in (0..sound.len()).filter(|&place| sound[place..].starts_with(b"cellstotals")) {
        fs::write(&path, [&sound[..place], b"d", &sound[place + 1..]].concat()).unwrap();
        let ran = project.run(&["sql", TOTALS, "--format", "csv"]);
        assert!(ran.code == Some(1) || ran.stdout == "entity_id,total\nF1,11\nF2,20\n", "{}", ran.stdout);
        refusals += usize::from(ran.code == Some(1));
    }
    assert!(refusals >= 2);
}

#[test]
fn an_older_catalog_does_not_pass_for_the_latest() {
    let project = built();
    let path = project.folder().join("store/catalog.sqlite");
    let older = fs::read(&path).unwrap();
    load(&project, "F1,2024-01-31,A,1,12\n");
    fs::write(path, older).unwrap();
    for words in [&["sql", TOTALS][..], &["verify"], &["compact"]] {
        assert!(refusal(&project, words).contains("have had a commit 5"));
    }
    fs::remove_file(project.folder().join("store/files/_claim")).unwrap();
    assert_eq!(project.rows(TOTALS), ["F1,11", "F2,20"]);
}

#[test]
fn a_copy_of_a_project_leaves_the_files_of_the_original_alone() {
    let (project, copy, files) = (built(), Project::local(), tempfile::tempdir().unwrap());
    project.ok(&["backup", "backup"]);
    let settings = |files: &Path| format!("[store]\nfiles = '{}'\n", files.display());
    project.write("ruleoff.toml", settings(files.path()));
    project.ok(&["migrate-store"]);
    copy_folder(project.folder(), copy.folder());
    assert!(refusal(&copy, &["compact"]).contains("belong to the catalog"));
    project.write("backup/ruleoff.toml", settings(files.path()));
    assert!(refusal(&project, &["-C", "backup", "migrate-store"]).contains("belong to the catalog"));
    assert_eq!(project.rows(TOTALS), ["F1,11", "F2,20"]);

    project.write("backup/ruleoff.toml", settings(Path::new("store/files")));
    assert!(refusal(&project, &["-C", "backup", "migrate-store"]).contains("within store/"));
    copy.write("backup/ruleoff.toml", settings(&project.folder().join("backup/store/files")));
    project.write("backup/ruleoff.toml", "");
    assert!(refusal(&copy, &["-C", "backup", "migrate-store"]).contains("belong to the catalog"));

    project.write("ruleoff.toml", settings(Path::new("elsewhere")));
    assert!(refusal(&project, &["migrate-store"]).contains("has none of the store's files"));
}

#[test]
fn a_project_that_was_moved_takes_its_claim_along() {
    let (project, home) = (built(), Project::local());
    project.write("ruleoff.toml", format!("[store]\nfiles = '{}'\n", home.folder().join("files").display()));
    project.ok(&["migrate-store"]);
    project.ok(&["backup", "restored"]);
    copy_folder(project.folder(), &home.folder().join("moved"));
    // Its old place now has a catalog with files of its own.
    copy_folder(&home.folder().join("moved/restored"), project.folder());
    assert!(!project.read("ruleoff.toml").lines().any(|line| line.starts_with('[')));
    home.ok(&["-C", "moved", "status"]);
    copy_folder(&home.folder().join("moved"), &home.folder().join("copy"));
    assert!(refusal(&home, &["-C", "copy", "compact"]).contains("belong to the catalog"));
}

#[cfg(unix)]
#[test]
fn only_its_owner_can_read_a_new_store_and_no_query_writes_into_it() {
    use std::os::unix::fs::PermissionsExt;
    let project = built();
    project.ok(&["backup", "copy"]);
    for store in ["store", "copy/store"] {
        assert_eq!(project.folder().join(store).metadata().unwrap().permissions().mode() & 0o777, 0o700);
    }
    assert_eq!(project.run(&["sql", TOTALS, "--output", "store/catalog.sqlite"]).code, Some(2));
    project.ok(&["sql", TOTALS, "--output", "totals.txt"]);
    assert_eq!(project.read("totals.txt"), "entity_id,total\nF1,11\nF2,20\n");
}

#[test]
fn a_rebuild_finds_a_cell_that_only_looks_fresh() {
    let project = built();
    let store = Store::open(project.folder()).unwrap();
    let (head, date) = (store.head().unwrap(), "2024-01-31".parse().unwrap());
    let swapped = head.cell("totals", "F2", date).unwrap().unwrap();
    let mut wrong = head.cell("totals", "F1", date).unwrap().unwrap();
    std::sync::Arc::make_mut(wrong.built.as_mut().unwrap()).parts.fill(swapped.built.unwrap().parts[0].clone());
    let changes = ruleoff_store::Changes {
        cells: [(("totals".into(), date), vec![("F1".into(), wrong)])].into(),
        ..Default::default()
    };
    head.commit_changes(
        changes,
        &ruleoff_schema::Project::open(project.folder()).unwrap(),
        &Default::default(),
        String::new(),
    )
    .unwrap();
    project.ok(&["verify"]);
    assert!(refusal(&project, &["verify", "--rebuild"]).contains("`total` is 20 in row 1, and a clean build gives 11"));
}

#[test]
fn compact_removes_strays_and_spares_a_running_writer() {
    let project = built();
    let folder = project.folder().join("store/files/positions");
    let (stray, foreign) = (folder.join(format!("{:032}.parquet", 7)), folder.join("mine.parquet"));
    [&stray, &foreign].iter().for_each(|file| fs::write(file, "x").unwrap());
    let store = Store::open(project.folder()).unwrap();
    let uncommitted = store
        .write("positions", &[Rows::new(1).with(Heading::new("n", Type::Integer), Column::whole(vec![1]))])
        .unwrap();
    assert!(project.ok(&["compact"]).contains("Merged 4 small files into 2"));
    assert!(stray.exists() && project.folder().join("store/files").join(&uncommitted.file.path).exists());
    drop(uncommitted);
    assert!(project.ok(&["compact"]).contains("Removed 1 file"));
    assert!(!stray.exists() && foreign.exists());
    project.ok(&["verify", "--rebuild"]);
    assert_eq!(project.ok(&["sql", TOTALS, "--format", "csv", "--as-known", "2"]), "entity_id,total\nF1,10\nF2,20\n");
}

#[test]
fn a_backup_is_a_project_with_all_its_history() {
    let project = built();
    project.ok(&["compact"]);
    project.ok(&["backup", "copy"]);
    assert!(refusal(&project, &["backup", "copy"]).contains("not an empty folder"));
    fs::remove_dir_all(project.folder().join("store")).unwrap();
    project.ok(&["-C", "copy", "verify", "--rebuild"]);
    for (commit, total) in [("2", "10"), ("4", "11")] {
        assert!(
            project
                .ok(&["-C", "copy", "sql", TOTALS, "--format", "csv", "--as-known", commit])
                .contains(&format!("F1,{total}\n"))
        );
    }
}

#[test]
fn a_purge_leaves_no_byte_of_its_dates_and_gives_the_space_back() {
    let project = Project::local();
    project.write("models/held.toml", "from = 'positions'\n[fields]\nquantity = 'quantity'\n");
    let old = (0..5000).map(|number| format!("F1,2023-12-29,FORGOTTEN{},{number}\n", number * 7919));
    let rows: String = old.chain(["F1,2024-01-31,KEPT,1\n".into()]).collect();
    project.write("positions.csv", format!("entity_id,effective_date,security_id,quantity\n{rows}"));
    project.ok(&["load", "positions.csv"]);
    project.ok(&["build"]);
    project.ok(&["close", "--through", "2024-01-31"]);
    let bytes = || {
        ["positions", "held"]
            .iter()
            .flat_map(|owner| project.files(owner))
            .flat_map(|file| std::fs::read(file).unwrap())
            .collect::<Vec<u8>>()
    };
    let has_old = |bytes: &[u8]| bytes.windows(9).any(|word| word == b"FORGOTTEN");
    let before = bytes();
    project.ok(&["purge", "--before", "2024-01-01", "--reason", "Retention", "--yes"]);
    assert!(has_old(&before) && !has_old(&bytes()) && bytes().len() * 5 < before.len());
    assert_eq!(project.rows("select security_id from mart.held"), ["KEPT"]);
}
