//! However a file's points are split into rows, shuffled, or spread over files, they make the same vectors.

use std::collections::BTreeMap;

use fastrand::Rng;

use crate::project::Project;

const HEADER: &str = "AsOfDate,TradeId,DeltaCcy,RiskClass,RiskFactor,SensitivityDates,DeltaSensitivities\n";
const CLASSES: [(&str, &[f64]); 2] =
    [("GIRR", &[0.25, 0.5, 1.0, 2.0, 3.0, 5.0, 10.0, 15.0, 20.0, 30.0]), ("CSR non-Sec", &[0.5, 1.0, 3.0, 5.0, 10.0])];

/// By trade and class: months, and amounts.
type Book = BTreeMap<(String, usize), Vec<(u32, f64)>>;

fn book(rng: &mut Rng, trades: usize, points: usize) -> Book {
    let mut vector =
        |_| (0..rng.usize(points / 2 + 1..=points)).map(|_| (rng.u32(0..500), (rng.f64() - 0.5) * 1e6)).collect();
    (0..trades * 2).map(|index| ((format!("T{:05}", index / 2), index % 2), vector(index))).collect()
}

/// Some amounts are cut in two, and points are dealt out to rows of up to `width`.
fn lines(rng: &mut Rng, book: &Book, width: usize) -> Vec<String> {
    let mut lines = Vec::new();
    for ((trade, class), points) in book {
        let mut pieces = Vec::new();
        for &(months, amount) in points {
            let cut = if rng.u8(..4) == 0 { amount * rng.f64() } else { amount };
            pieces.push((format!("{months}M"), cut));
            pieces.extend((cut != amount).then(|| (format!("{}Y{}M", months / 12, months % 12), amount - cut)));
        }
        rng.shuffle(&mut pieces);
        for row in pieces.chunks(rng.usize(1..=width)) {
            let (tenors, amounts): (Vec<_>, Vec<_>) =
                row.iter().map(|(tenor, amount)| (tenor.as_str(), amount.to_string())).unzip();
            lines.push(format!(
                "2025-03-31,{trade},USD,{},F,{},{}\n",
                CLASSES[*class].0,
                tenors.join(";"),
                amounts.join(";")
            ));
        }
    }
    rng.shuffle(&mut lines);
    lines
}

/// Each vertex takes an amount times the height, at its tenor, of a tent that stands on the vertex's neighbours.
fn on_vertices(points: &[(u32, f64)], vertices: &[f64]) -> Vec<f64> {
    let height = |index: usize, years: f64| {
        let foot = vertices.get(if years < vertices[index] { index.wrapping_sub(1) } else { index + 1 });
        foot.map_or(1.0, |foot| ((years - foot) / (vertices[index] - foot)).max(0.0))
    };
    let share = |index| points.iter().map(|&(months, amount)| amount * height(index, f64::from(months) / 12.0)).sum();
    (0..vertices.len()).map(share).collect()
}

fn assert_holds(project: &Project, book: &Book) {
    let stored = project.rows("select trade_id, risk_class, sensitivities from frtb.delta order by 1, 2 desc");
    assert_eq!(stored.len(), book.len());
    for (row, ((trade, class), points)) in stored.iter().zip(book) {
        let values = row.strip_prefix(&format!("{trade},{},", CLASSES[*class].0)).expect(row);
        let (values, expected): (Vec<f64>, _) = (
            values.trim_matches(['"', '[', ']']).split(", ").map(|value| value.parse().unwrap()).collect(),
            on_vertices(points, CLASSES[*class].1),
        );
        assert_eq!(values.len(), expected.len());
        assert!(values.iter().zip(&expected).all(|(a, b)| (a - b).abs() < 1e-6), "{row} is not {expected:?}");
    }
}

fn load(project: &Project, lines: &[String], files: usize, options: &[&str]) -> String {
    let names: Vec<String> = (0..files).map(|file| format!("delta_{file}.csv")).collect();
    for (name, lines) in names.iter().zip(lines.chunks(lines.len().div_ceil(files))) {
        project.write(name, HEADER.to_string() + &lines.concat());
    }
    project.ok(&[&["load", "--feed", "frtb"], options, &names.iter().map(String::as_str).collect::<Vec<_>>()].concat())
}

#[test]
fn splitting_shuffling_and_regrouping_rows_leaves_each_vector() {
    for seed in 0..8 {
        let (mut rng, project) = (Rng::with_seed(seed), Project::new());
        let book = book(&mut rng, 20, 12);
        let (mut lines, files) = (lines(&mut rng, &book, [1, 3, 50][seed as usize % 3]), rng.usize(1..4));
        load(&project, &lines, files, &["--parts"]);
        assert_holds(&project, &book);
        rng.shuffle(&mut lines);
        assert!(load(&project, &lines, 1, &[]).ends_with("Nothing changed.\n"), "seed {seed}");
    }
}

#[test]
fn a_batch_in_several_parts_takes_corrections_and_is_replaced_whole() {
    let (mut rng, project) = (Rng::with_seed(1), Project::new());
    let (few, mut many) = (book(&mut rng, 1_200, 2), book(&mut rng, 1_000, 300));
    load(&project, &lines(&mut rng, &few, 1), 1, &[]);
    load(&project, &lines(&mut rng, &many, 200), 1, &[]);
    many.extend(few.into_iter().skip(many.len()));
    let files = || std::fs::read_dir(project.folder().join("store/files/frtb.delta")).unwrap().count();
    assert_eq!(files(), 1 + 2);

    let correction = book(&mut rng, 1, 5);
    load(&project, &lines(&mut rng, &correction, 1), 1, &[]);
    assert_eq!(files(), 1 + 2 + 1);
    many.extend(correction.clone());
    assert_holds(&project, &many);

    load(&project, &lines(&mut rng, &correction, 1), 1, &["--mode", "batch"]);
    assert_holds(&project, &correction);
    let others = book(&mut rng, 9, 5);
    load(&project, &lines(&mut rng, &others, 1), 1, &[]);
    assert_holds(&project, &others);
}
