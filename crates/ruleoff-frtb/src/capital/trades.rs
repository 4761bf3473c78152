//! Numbers the trades and their desks.

use std::sync::Arc;

use hashbrown::HashMap;
use parking_lot::Mutex;
use ruleoff_column::{Column, Dictionary, Heading, Interner, NO_ROW, Rows, Values};
use ruleoff_mart::MEMBER_PATH;
use ruleoff_schema::Type;

use super::ALL;

pub(super) const TRADE_ID: &str = "trade_id";

pub(super) struct Trades {
    /// Those of `frtb.trades`. A trade's number is its row here, if it has one.
    pub rows: Rows,
    ids: Arc<Dictionary>,
    /// By the code of an id.
    numbers: Vec<u32>,
    /// By row: a place in `desks`, or the place after the last for a trade that has none.
    desk_of: Vec<u32>,
    pub desks: Vec<String>,
    /// Those that only sensitivities name. They are numbered on from the rows, in no set order.
    others: Mutex<Interner>,
}

/// The members of a composite may use one id for different trades.
pub(super) fn trade_ids(rows: &Rows) -> Column {
    let ids = rows.column_or_nulls(&Heading::new(TRADE_ID, Type::Text));
    let Some(paths) = rows.get(MEMBER_PATH) else { return ids };
    Column::from_texts((0..rows.len()).map(|row| Some(format!("{}/{}", paths.text(row)?, ids.text(row)?))))
}

impl Trades {
    pub fn new(rows: Rows, books: &Rows) -> Result<Trades, String> {
        let (mut desks, mut desk_of_book) = (Interner::default(), HashMap::new());
        for row in 0..books.len() {
            if let [Some(book), Some(desk)] = ["book", "desk"].map(|name| books.get(name)?.text(row)) {
                desk_of_book.insert(book, desks.intern(desk));
            }
        }
        if desks.find(ALL).is_some() {
            return Err(format!(
                "frtb.books has a desk called {ALL}, which is the name of the whole entity; give the desk another name"
            ));
        }
        let (none, booked) = (desks.size() as u32, rows.column_or_nulls(&Heading::new("book", Type::Text)));
        let desk_of = booked.as_text().map_or_else(Vec::new, |(codes, names)| {
            let by_code: Vec<u32> = names.iter().map(|book| desk_of_book.get(book).copied().unwrap_or(none)).collect();
            (0..codes.len()).map(|row| if booked.is_null(row) { none } else { by_code[codes[row] as usize] }).collect()
        });
        let column = trade_ids(&rows);
        let (codes, ids) =
            column.as_text().map_or((&[][..], Interner::default().finish()), |(codes, ids)| (codes, ids.clone()));
        let mut numbers = vec![NO_ROW; ids.size()];
        (0..).zip(codes).for_each(|(row, &code)| numbers[code as usize] = row);
        let desks = (0..none).map(|desk| desks.get(desk).into()).collect();
        Ok(Trades {
            rows: rows.with(Heading::new(TRADE_ID, Type::Text), column),
            ids,
            numbers,
            desk_of,
            desks,
            others: Mutex::default(),
        })
    }

    /// Each row's trade.
    pub fn numbers(&self, rows: &Rows) -> Vec<u32> {
        let ids = trade_ids(rows);
        let Some((codes, names)) = ids.as_text() else { return Vec::new() };
        let (mut numbers, mut likely) = (Vec::with_capacity(codes.len()), 0);
        for run in codes.chunk_by(|a, b| a == b) {
            let id = names.get(run[0]);
            let code = self.ids.find(id, likely).inspect(|code| likely = code + 1);
            let known = code.map(|code| self.numbers[code as usize]).filter(|&number| number != NO_ROW);
            let number = known.unwrap_or_else(|| self.rows.len() as u32 + self.others.lock().intern(id));
            numbers.resize(numbers.len() + run.len(), number);
        }
        numbers
    }

    /// Of all that have been numbered.
    pub fn count(&self) -> usize {
        self.rows.len() + self.others.lock().size()
    }

    /// By number.
    pub fn ids(&self) -> Column {
        let (others, known) = (self.others.lock(), self.rows.column_or_nulls(&Heading::new(TRADE_ID, Type::Text)));
        Column::concat(
            Type::Text,
            &[&known, &Column::from_texts((0..others.size() as u32).map(|other| Some(others.get(other))))],
        )
    }

    pub fn id(&self, trade: u32) -> String {
        match (trade as usize).checked_sub(self.rows.len()) {
            Some(other) => self.others.lock().get(other as u32).into(),
            None => self.rows.shown(trade as usize, TRADE_ID),
        }
    }

    #[inline]
    pub fn desk(&self, trade: u32) -> usize {
        self.desk_of.get(trade as usize).map_or(self.desks.len(), |&desk| desk as usize)
    }

    pub fn text(&self, trade: u32, column: &str) -> Option<&str> {
        self.rows.get(column).filter(|_| (trade as usize) < self.rows.len())?.text(trade as usize)
    }

    pub fn number(&self, trade: u32, column: &str) -> Option<f64> {
        number(&self.rows, column, trade as usize)
    }
}

/// Of rows that are [`in_doubles`].
pub(super) fn number(rows: &Rows, column: &str, row: usize) -> Option<f64> {
    rows.get(column).filter(|numbers| row < numbers.len())?.double(row)
}

/// With doubles for their decimals, and without the columns that are empty.
pub(super) fn in_doubles(mut rows: Rows) -> Rows {
    rows.drop_empty_columns();
    for (heading, column) in rows.clone().iter().filter(|(heading, _)| heading.ty.is_number()) {
        rows.set(
            Heading::new(&heading.name, Type::Double),
            Column::new(Values::Double(column.doubles()), column.nulls().cloned()),
        );
    }
    rows
}
