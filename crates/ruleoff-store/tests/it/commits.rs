use ruleoff_schema::{CommitId, Date, DateRange, Project};
use ruleoff_store::{Batch, BatchKey, Cell, Changes, Closing, Note, Omission, RejectLog, Snapshot, Store, StoreError};

fn commit(snapshot: &Snapshot, changes: Changes) -> Result<CommitId, StoreError> {
    snapshot.commit_changes(changes, &Project::from_files(Default::default()).unwrap(), &Note::default(), String::new())
}

fn empty_batch(table: &str, entity: &str) -> Changes {
    let key = BatchKey { date: Date(0), entity: entity.into(), source: "S".into() };
    let batch = Batch { commit: CommitId::PENDING, rows: Vec::new(), marks: Default::default() };
    Changes { batches: [(table.into(), [(key, Some(batch))].into())].into(), ..Changes::default() }
}

#[test]
fn a_writer_that_was_overtaken_on_its_table_changes_nothing() {
    let folder = tempfile::tempdir().unwrap();
    let store = Store::open(folder.path()).unwrap();
    let start = store.head().unwrap();
    assert_eq!(commit(&start, empty_batch("positions", "A")).unwrap(), CommitId(1));
    assert!(matches!(commit(&start, empty_batch("positions", "B")), Err(StoreError::Conflict(CommitId(1)))));
    assert_eq!(commit(&start, empty_batch("nav", "B")).unwrap(), CommitId(2));
    assert_eq!(store.head().unwrap().batches("positions", DateRange::ALL).unwrap().len(), 1);
    assert!(start.batches("positions", DateRange::ALL).unwrap().is_empty());
}

#[test]
fn a_close_that_lands_during_a_build_wins() {
    let folder = tempfile::tempdir().unwrap();
    let store = Store::open(folder.path()).unwrap();
    let start = store.head().unwrap();
    let closing = Closing {
        reopens: false,
        commit: Default::default(),
        entities: Vec::new(),
        through: Date(0),
        models: Default::default(),
    };
    commit(&start, Changes { closing: Some(closing), ..Changes::default() }).unwrap();
    let cells = [(("m".into(), Date(0)), vec![("A".into(), Cell { failure: Some("no".into()), ..Cell::default() })])];
    assert!(matches!(
        commit(&start, Changes { cells: cells.into(), ..Changes::default() }),
        Err(StoreError::Conflict(_))
    ));
}

#[test]
fn a_reject_that_lands_during_a_close_makes_it_start_again() {
    let folder = tempfile::tempdir().unwrap();
    let start = Store::open(folder.path()).unwrap().head().unwrap();
    let reject_log = RejectLog { omissions: vec![vec![Omission::default()]], ..RejectLog::default() };
    commit(&start, Changes { reject_log, ..Changes::default() }).unwrap();
    let closing = Closing {
        reopens: false,
        commit: Default::default(),
        entities: Vec::new(),
        through: Date(0),
        models: Default::default(),
    };
    let closed = commit(&start, Changes { closing: Some(closing), ..Changes::default() });
    assert!(matches!(closed, Err(StoreError::Conflict(CommitId(1)))));
}

#[test]
fn a_newer_format_is_refused() {
    use sqlx::Connection;
    let folder = tempfile::tempdir().unwrap();
    drop(Store::open(folder.path()).unwrap());
    let url = format!("sqlite:{}", folder.path().join("store/catalog.sqlite").display());
    tokio::runtime::Runtime::new().unwrap().block_on(async {
        let mut catalog = sqlx::AnyConnection::connect(&url).await.unwrap();
        sqlx::query("UPDATE head SET format = 99").execute(&mut catalog).await.unwrap();
    });
    assert!(matches!(Store::open(folder.path()), Err(StoreError::NewerFormat { found: 99, .. })));
}
