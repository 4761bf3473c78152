//! `fx(amount, from, to[, date])`.

use ruleoff_column::{Column, Exact, QUOTIENT_SCALE, SortKeys};
use ruleoff_schema::{Type, currency_code};

use super::{Failure, Result, Scope, Selection};
use crate::functions::Operator;
use crate::node::{NoRate, Node};

/// An amount is multiplied by one number and then, if a leg is an inverse rate, divided by another. Each has one row.
#[derive(Clone, Debug)]
pub struct Rate {
    pub times: Exact,
    pub over: Option<Exact>,
}

impl Rate {
    pub fn one() -> Rate {
        Rate { times: Exact::whole(vec![1]), over: None }
    }

    /// This rate, followed by another.
    pub fn then(&self, next: &Rate) -> Rate {
        let over = [&self.over, &next.over].into_iter().flatten().cloned().reduce(|a, b| a.times(&b));
        Rate { times: self.times.times(&next.times), over }
    }
}

/// Of a scope whose slots are the arguments.
pub(crate) fn convert_all(scope: &dyn Scope, arguments: usize) -> Result<Column> {
    convert(Selection { scope, rows: None }, NoRate::Fails, &(0..arguments).map(Node::Slot).collect::<Vec<_>>(), None)
}

pub(super) fn convert(at: Selection, no_rate: NoRate, arguments: &[Node], last_scale: Option<u32>) -> Result<Column> {
    let columns = at.values(arguments)?;
    let [amount, from, to, date @ ..] = &columns[..] else { return Err(Failure("fx() needs three arguments".into())) };
    // A rate is found once for each distinct pair and date, and only where there is an amount to convert.
    let pairs = SortKeys::of(at.len(), &columns[1..]).groups();
    let mut needed_by: Vec<Option<usize>> = pairs.first_rows.iter().map(|&row| Some(row as usize)).collect();
    if amount.null_count() > 0 {
        needed_by.fill(None);
        (0..at.len())
            .rev()
            .filter(|&row| !amount.is_null(row))
            .for_each(|row| needed_by[pairs.ids[row] as usize] = Some(row));
    }
    let rate = |row: usize| {
        let uses_it = |&other: &usize| pairs.ids[other] == pairs.ids[row] && !amount.is_null(other);
        let users = || (0..at.len()).filter(uses_it).map(|index| at.row(index)).collect();
        let rate = match (from.text(row), to.text(row), date.first().map(|date| date.date(row))) {
            (Some(from), Some(to), _) if currency_code(from) == currency_code(to) => Ok(Rate::one()),
            (Some(_), Some(_), Some(None)) => Err(Failure("there is no rate for a null date".into())),
            (Some(from), Some(to), date) => at.scope.rate(from, to, date.flatten(), &users),
            (Some(from), None, _) => Err(Failure(format!(
                "there is no currency to convert {from} into (load the fund's base_currency into the table `entities`)"
            ))),
            (None, ..) => Err(Failure(
                "an amount cannot be converted, as it has no currency (load the currency of its row or its security)"
                    .into(),
            )),
        };
        rate.map_err(|failure| Failure(format!("{failure}, for {}", at.describe(row))))
    };
    let rates: Vec<Result<Rate>> = needed_by.into_iter().map(|row| row.map_or(Ok(Rate::one()), rate)).collect();
    let mut amount = amount.clone();
    if let Some(failure) = rates.iter().find_map(|rate| rate.as_ref().err()) {
        if no_rate == NoRate::Fails {
            return Err(failure.clone());
        }
        let has_rate: Vec<bool> = pairs.ids.iter().map(|&pair| rates[pair as usize].is_ok()).collect();
        amount = amount.with_nulls(Some(&has_rate.into()));
    }
    let rates: Vec<Rate> = rates.into_iter().map(|rate| rate.unwrap_or_else(|_| Rate::one())).collect();
    let per_row = |numbers: Vec<&Exact>| Column::exact(Exact::concat(&numbers), None).take(&pairs.ids);
    let product = Operator::Times.apply(&amount, &per_row(rates.iter().map(|rate| &rate.times).collect()), 0);
    if rates.iter().all(|rate| rate.over.is_none()) {
        return Ok(product);
    }
    let one = Rate::one().times;
    let divisors = per_row(rates.iter().map(|rate| rate.over.as_ref().unwrap_or(&one)).collect());
    let quotient = Operator::Over.apply(&product, &divisors, last_scale.unwrap_or(QUOTIENT_SCALE));
    if last_scale.is_some() {
        return Ok(quotient);
    }
    // A row that needed no division stays exact, whatever the rows beside it needed.
    let pick =
        |(row, &pair): (u32, &u32)| if rates[pair as usize].over.is_some() { row + at.len() as u32 } else { row };
    Ok(Column::concat(Type::DECIMAL, &[&product, &quotient]).take(&(0..).zip(&pairs.ids).map(pick).collect::<Vec<_>>()))
}
