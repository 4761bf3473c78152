//! How a file spells its numbers and dates. It is settled once per file, from all its values.
//!
//! ```text
//! 1,234   12,50        the second can only be a decimal comma, so the first is 1.234
//! 1,234   $12.50       the second can only be a decimal point, so the first is 1234
//! 1,234   7            nothing settles it: the file is refused, and the message names --decimal
//! ```
//!
//! The same goes for `8/4/2021` beside `8/31/2021`. So cells are first gathered as they stand, and read afterwards.

pub(crate) mod cells;
pub mod dates;
mod dressed;
mod lists;
mod months;
pub mod numbers;
pub(crate) mod typed;

use ruleoff_schema::{DecimalMark, Layout};

use crate::report::{Refusal, Reject};
use dates::DayOrder;

/// With either decimal mark.
pub(crate) fn is_number(text: &str) -> bool {
    [DecimalMark::Point, DecimalMark::Comma].into_iter().any(|mark| numbers::read(text.trim(), mark).is_some())
}

/// A cell that shows how its file is spelled, or that leaves it open.
#[derive(Clone, Debug)]
pub(crate) struct Example {
    pub line: u32,
    pub column: String,
    pub value: String,
}

/// What a file's cells say on one question that has two answers.
#[derive(Clone, Debug, Default)]
struct Question {
    /// For each answer, how many cells allow only that one, and the first of them.
    only: [(usize, Option<Example>); 2],
    /// The first cell that would read differently under each.
    open: Option<Example>,
}

impl Question {
    fn note(&mut self, answer: Option<usize>, count: usize, example: impl FnOnce() -> Example) {
        let first = match answer {
            Some(answer) => {
                self.only[answer].0 += count;
                &mut self.only[answer].1
            }
            None => &mut self.open,
        };
        first.get_or_insert_with(example);
    }

    /// The answer that most cells call for. Cells that call for the other are then bad rows.
    fn settle(&self, presumed: Option<usize>, could_be: &str, hint: &str) -> Result<usize, Refusal> {
        let refuse = |example: &Example, message: String| {
            Err(Reject::new(message, hint).on_line(example.line).in_cell(&example.column, Some(&example.value)).into())
        };
        match (&self.only, &self.open) {
            ([(first, Some(a)), (second, Some(b))], open) if open.is_some() || first == second => {
                let (rare, usual) = if first < second { (a, b) } else { (b, a) };
                refuse(rare, format!("is not written as `{}` on line {} is", usual.value, usual.line))
            }
            ([(0, _), (0, _)], Some(open)) => presumed.map_or_else(
                || refuse(open, format!("could be {could_be}, and no other value in the file settles it")),
                Ok,
            ),
            ([(first, _), (second, _)], _) => Ok(usize::from(second > first)),
        }
    }
}

#[derive(Clone, Debug, Default)]
pub struct Evidence {
    /// Point or comma.
    mark: Question,
    /// Whether a cell that leaves the mark open has a comma in it.
    open_comma: bool,
    /// Month first or day first.
    order: Question,
    /// The columns that are read as text, and in which we have spelled a workbook's number with a point.
    pub fractions_as_text: std::collections::BTreeSet<String>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Spelling {
    pub mark: DecimalMark,
    order: DayOrder,
    date_format: Option<String>,
}

impl Spelling {
    /// Of what Ruleoff itself has written.
    pub(crate) const PLAIN: Spelling =
        Spelling { mark: DecimalMark::Point, order: DayOrder::MonthFirst, date_format: None };
}

impl Evidence {
    /// Where commas part the fields, or a program wrote the values, `1.234` has its plain meaning.
    pub fn settle(&self, layout: &Layout, presumes_point: bool) -> Result<Spelling, Refusal> {
        let hint = "say which with `--decimal point` or `--decimal comma`, or with `decimal` in the feed";
        let presumed = (presumes_point && !self.open_comma).then_some(0);
        let mark = match layout.decimal {
            Some(mark) => mark,
            None => [DecimalMark::Point, DecimalMark::Comma]
                [self.mark.settle(presumed, "a whole number or have three decimals", hint)?],
        };

        let hint =
            "say which with `--date-format %m/%d/%Y` or `--date-format %d/%m/%Y`, or with `date_format` in the feed";
        let order = match layout.date_format {
            Some(_) => 0,
            None => self.order.settle(None, "month first or day first", hint)?,
        };
        Ok(Spelling {
            mark,
            order: [DayOrder::MonthFirst, DayOrder::DayFirst][order],
            date_format: layout.date_format.clone(),
        })
    }
}
