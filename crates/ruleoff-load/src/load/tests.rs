use std::io::Write;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use arrow::array::{
    ArrayRef, BooleanArray, Date32Array, Decimal128Array, DictionaryArray, Float64Array, Int64Array, RecordBatch,
    RecordBatchIterator, StringArray,
};
use arrow::datatypes::Int8Type;
use arrow::error::ArrowError;
use fastrand::Rng;
use parquet::arrow::ArrowWriter;
use ruleoff_column::Heading;
use ruleoff_schema::{CommitId, Date, DateRange, Mode, Project};
use ruleoff_store::{Cancel, Control, Note, Progress, Store, StoreError};

use super::load;
use crate::error::{LoadError, Result};
use crate::options::LoadOptions;
use crate::report::LoadReport;
use crate::source::BatchSource;

const THINGS: &str = r#"
kind = "snapshot"
key = ["item"]

[columns]
item = "text"
label = "text"
cents = "decimal(6,2)"
long = "decimal"
price = "decimal(12,2)"
count = "integer"
due = "date"
is_held = "boolean"
"#;

fn load_things(store: &Store, options: LoadOptions) -> Result<(LoadReport, Vec<String>)> {
    let project = Project::from_files([("tables/things.toml".into(), THINGS.into())].into())?;
    let set = [("entity_id", "F1"), ("effective_date", "2024-01-31")].map(|(name, value)| (name.into(), value.into()));
    let options = LoadOptions { mode: Some(Mode::Upsert), set: set.into(), ..options };
    let (report, table) = (load(&project, store, &options, &Note::default(), &[])?, &project.tables["things"]);
    let batches = store.head()?.batches("things", DateRange::ALL)?;
    let rows =
        store.read(&Vec::from_iter(batches.values().flat_map(|batch| &batch.rows)), &Heading::of_table(table))?;
    Ok((report, (0..rows.len()).map(|row| rows.describe(row, table.column_names())).collect()))
}

fn of_path(path: &Path) -> LoadOptions {
    LoadOptions { paths: vec![path.into()], ..LoadOptions::default() }
}

fn of_batches(batches: Vec<Option<RecordBatch>>, first: &RecordBatch) -> LoadOptions {
    let schema = first.schema();
    let source = BatchSource::new("things", move || {
        let lost = || ArrowError::ComputeError("the connection was lost".into());
        let batches = batches.clone().into_iter().map(move |batch| batch.ok_or_else(lost));
        Ok(Box::new(RecordBatchIterator::new(batches, schema.clone())))
    });
    LoadOptions { sources: vec![Arc::new(source)], ..LoadOptions::default() }
}

/// The same rows as typed columns, and as CSV that is spelled without Arrow's help.
fn twins(rows: usize) -> (RecordBatch, String) {
    let mut rng = Rng::with_seed(1);
    let mut numbers = |most: i128| -> Vec<Option<i128>> {
        (0..rows).map(|_| (rng.u8(..10) > 0).then(|| rng.i128(-most..most))).collect()
    };
    // Some of the first are too large for their column, and most of the first three must be rounded.
    let [cents, long, price, count, due, is_held, label] =
        [10_200_000, 10i128.pow(24), 1 << 30, 1 << 62, 30_000, 2, 3].map(&mut numbers);
    let decimals = |units: &[Option<i128>], scale| {
        Decimal128Array::from(units.to_vec()).with_precision_and_scale(38, scale).unwrap()
    };
    fn each<T>(numbers: &[Option<i128>], value: impl Fn(i128) -> T) -> impl Iterator<Item = Option<T>> {
        numbers.iter().map(move |number| number.map(&value))
    }
    let name = |label: i128| ["bond", " cash ", "", "swap"][label.unsigned_abs() as usize];
    let columns: [(&str, ArrayRef); 8] = [
        ("item", Arc::new(StringArray::from_iter_values((0..rows).map(|row| format!("I{row}"))))),
        ("label", Arc::new(DictionaryArray::<Int8Type>::from_iter(each(&label, name)))),
        ("cents", Arc::new(decimals(&cents, 3))),
        ("long", Arc::new(decimals(&long, 14))),
        ("price", Arc::new(Float64Array::from_iter(each(&price, |units| units as f64 / 1e4)))),
        ("count", Arc::new(Int64Array::from_iter(each(&count, |count| count as i64)))),
        ("due", Arc::new(Date32Array::from_iter(each(&due, |days| days as i32)))),
        ("is_held", Arc::new(BooleanArray::from_iter(each(&is_held, |number| number < 0)))),
    ];
    let pointed = |units: i128, scale: u32| {
        let (sign, size, unit) = (if units < 0 { "-" } else { "" }, units.abs(), 10i128.pow(scale));
        format!("{sign}{}.{:0width$}", size / unit, size % unit, width = scale as usize)
    };
    let mut text = columns.each_ref().map(|(name, _)| *name).join(",") + "\n";
    for row in 0..rows {
        let cells = [
            Some(format!("I{row}")),
            label[row].map(|label| name(label).into()),
            cents[row].map(|units| pointed(units, 3)),
            long[row].map(|units| pointed(units, 14)),
            price[row].map(|units| pointed(units, 4)),
            count[row].map(|count| count.to_string()),
            due[row].map(|days| Date(days as i32).to_string()),
            is_held[row].map(|number| (number < 0).to_string()),
        ];
        text += &(cells.map(Option::unwrap_or_default).join(",") + "\n");
    }
    (RecordBatch::try_from_iter(columns).unwrap(), text)
}

#[test]
fn typed_columns_load_as_the_same_rows_do_from_csv() {
    let (folder, (batch, text)) = (tempfile::tempdir().unwrap(), twins(1500));
    let [csv, parquet] = ["things.csv", "things.parquet"].map(|name| folder.path().join(name));
    std::fs::write(&csv, text).unwrap();
    let mut writer = ArrowWriter::try_new(std::fs::File::create(&parquet).unwrap(), batch.schema(), None).unwrap();
    writer.write(&batch).unwrap();
    writer.close().unwrap();
    let outcome = |options, header_lines: u32| {
        let home = tempfile::tempdir().unwrap();
        let (report, rows) = load_things(&Store::open(home.path()).unwrap(), options).unwrap();
        let rejects = report.rejects.into_iter().map(|reject| {
            (reject.line.map(|line| line - header_lines), reject.column, reject.value, reject.message, reject.rejected)
        });
        (rows, report.tables[0].rows, report.tables[0].rounded, rejects.collect::<Vec<_>>())
    };
    let plain = outcome(of_path(&csv), 1);
    assert!(plain.0.len() > 1400 && plain.2 > 3000 && plain.3.len() > 10);
    assert_eq!(outcome(of_path(&parquet), 0), plain);
    let parts = vec![Some(batch.slice(0, 7)), Some(batch.slice(7, 1493))];
    assert_eq!(outcome(of_batches(parts, &batch), 0), plain);
}

#[test]
fn a_stream_that_breaks_off_or_changes_its_columns_loads_nothing() {
    let (home, (batch, _)) = (tempfile::tempdir().unwrap(), twins(10));
    let store = Store::open(home.path()).unwrap();
    let swapped = batch.project(&[0, 1, 3, 2, 4, 5, 6, 7]).unwrap();
    for (second, why) in [(None, "the connection was lost"), (Some(swapped), "its columns change")] {
        let (report, rows) = load_things(&store, of_batches(vec![Some(batch.clone()), second], &batch)).unwrap();
        assert!(rows.is_empty() && report.rejects[0].message.contains(why), "{report:?}");
    }
}

#[test]
fn one_large_file_reports_its_progress_and_can_be_cancelled() {
    let home = tempfile::tempdir().unwrap();
    let (store, path) = (Store::open(home.path()).unwrap(), home.path().join("things.csv"));
    let mut file = std::fs::File::create(&path).unwrap();
    writeln!(file, "item,padding").unwrap();
    (0..400).for_each(|row| writeln!(file, "I{row},{}", "x".repeat(8000)).unwrap());
    let size = file.metadata().unwrap().len();
    let watched = |cancels: bool| {
        let (cancel, done) = (Cancel::default(), Arc::new(AtomicU64::new(0)));
        let (flag, count) = (cancel.clone(), done.clone());
        let watcher = move |progress| {
            if let Progress::Advanced { by } = progress {
                count.fetch_add(by, Relaxed);
                cancels.then(|| flag.raise());
            }
        };
        let loaded = load_things(&store.under(Control { watcher: Some(Arc::new(watcher)), cancel }), of_path(&path));
        (loaded, done.load(Relaxed))
    };
    let (cancelled, done) = watched(true);
    assert!(matches!(cancelled, Err(LoadError::Store(StoreError::Cancelled))) && done < size / 2);
    assert_eq!(store.head().unwrap().commit(), CommitId::NONE);
    let (loaded, done) = watched(false);
    assert_eq!((loaded.unwrap().1.len(), done), (400, size));
}
