//! Files that we write, read back by us and by the Parquet library's ordinary reader.

use std::fs::File;

use fastrand::Rng;
use parquet::arrow::arrow_reader::ParquetRecordBatchReaderBuilder;
use ruleoff_column::{Column, Exact, Heading, Rows, Units, Values};
use ruleoff_schema::Type;
use ruleoff_store::Store;

fn random_rows(rng: &mut Rng, len: usize) -> Rows {
    let (bits, distinct, null_share) = (rng.u32(1..=64), rng.usize(1..3000), [0, 0, 3, 10][rng.usize(..4)]);
    let wholes = |rng: &mut Rng, bits: u32| (0..len).map(|_| rng.i64(..) >> (64 - bits)).collect::<Vec<_>>();
    let decimal = |units: Units, rng: &mut Rng| Column::exact(Exact { units, scale: rng.u32(0..=6) }, None);
    let wide = Units::Wide((0..len).map(|_| rng.i128(..) >> 30).collect());
    let columns = [
        ("text", Type::Text, Column::from_texts((0..len).map(|_| Some(format!("näme {}", rng.usize(..distinct)))))),
        ("runs", Type::Text, Column::from_texts((0..len).map(|row| Some((row / 100).to_string())))),
        ("integer", Type::Integer, Column::whole(wholes(rng, bits))),
        ("date", Type::Date, Column::whole(wholes(rng, 20))),
        ("time", Type::Timestamp, Column::whole(wholes(rng, 52))),
        ("truth", Type::Boolean, Column::whole((0..len).map(|_| rng.i64(0..2)).collect())),
        ("double", Type::Double, Column::new(Values::Double((0..len).map(|_| rng.f64()).collect()), None)),
        ("narrow", Type::Decimal { precision: 38, scale: 6 }, decimal(Units::Narrow(wholes(rng, bits).into()), rng)),
        ("wide", Type::Decimal { precision: 38, scale: 6 }, decimal(wide, rng)),
    ];
    columns.into_iter().fold(Rows::new(len), |rows, (name, ty, column)| {
        let valid: Vec<bool> = (0..len).map(|_| rng.u8(..10) >= null_share).collect();
        rows.with(Heading::new(name, ty), column.with_nulls(Some(&valid.into())))
    })
}

fn spelled(rows: &Rows) -> Vec<Vec<Option<String>>> {
    rows.iter().map(|(heading, column)| (0..rows.len()).map(|row| column.spelled(row, heading.ty)).collect()).collect()
}

#[test]
fn every_type_reads_back_whole_and_in_part() {
    let folder = tempfile::tempdir().unwrap();
    let store = Store::open(folder.path()).unwrap();
    for seed in 0..40 {
        let mut rng = Rng::with_seed(seed);
        let lens = [[1, 0, 2], [33, 129, 257], [130, 8200, 31]][if seed % 10 == 0 { 2 } else { seed as usize % 2 }];
        let chunks: Vec<Rows> = lens.iter().map(|&len| random_rows(&mut rng, len)).collect();
        let (all, written) = (Rows::concat(&chunks), store.write("t", &chunks).unwrap());

        let cut = rng.usize(..all.len());
        let read = store.read(&[&written.rows(cut..all.len()), &written.rows(0..cut / 2)], &all.headings()).unwrap();
        let expected = Rows::concat(&[all.slice(cut..all.len()), all.slice(0..cut / 2)]);
        assert_eq!(spelled(&read), spelled(&expected), "seed {seed}");

        let file = File::open(folder.path().join("store/files").join(&written.file.path)).unwrap();
        let reader = ParquetRecordBatchReaderBuilder::try_new(file).unwrap().with_batch_size(all.len());
        let batch = reader.build().unwrap().next().unwrap().unwrap();
        let plain = all.iter().zip(batch.columns()).fold(Rows::new(all.len()), |rows, ((heading, _), array)| {
            rows.with(heading.clone(), Column::from_arrow(array).unwrap())
        });
        assert_eq!(spelled(&plain), spelled(&all), "seed {seed}");
    }
}

#[test]
fn a_missing_file_is_named() {
    let folder = tempfile::tempdir().unwrap();
    let store = Store::open(folder.path()).unwrap();
    let rows = random_rows(&mut Rng::with_seed(0), 3);
    let written = store.write("t", std::slice::from_ref(&rows)).unwrap();
    std::fs::remove_file(folder.path().join("store/files").join(&written.file.path)).unwrap();
    let error = store.read(&[&written.rows(0..3)], &rows.headings()).unwrap_err();
    assert!(error.to_string().contains(&written.file.path), "{error}");
}

#[test]
fn no_flipped_bit_gives_other_rows() {
    let folder = tempfile::tempdir().unwrap();
    let store = Store::open(folder.path()).unwrap();
    // The larger has many blocks, and more than one read of its end takes in.
    for (len, stride) in [(5, 1), (20_000, 4999)] {
        let rows = random_rows(&mut Rng::with_seed(1), len);
        let written = store.write("t", std::slice::from_ref(&rows)).unwrap();
        let place = folder.path().join("store/files").join(&written.file.path);
        let (sound, expected, mut refused) = (std::fs::read(&place).unwrap(), spelled(&rows.slice(2..4)), 0);
        for at in (0..sound.len()).step_by(stride) {
            let mut content = sound.clone();
            content[at] ^= 1 << (at % 8);
            std::fs::write(&place, content).unwrap();
            match store.read(&[&written.rows(2..4)], &rows.headings()) {
                Ok(read) => assert_eq!(spelled(&read), expected, "byte {at}"),
                Err(error) => refused += usize::from(error.damaged_file() == Some(&written.file.path)),
            }
        }
        assert!(if stride == 1 { refused == sound.len() } else { refused > 0 }, "{refused} of {}", sound.len());
    }
}
