//! The rows of the three models.

use ruleoff_column::Column;

use super::ALL;
use super::book::Book;
use super::desk::{Desk, each_desk, worst};
use super::layout::Kind;

/// The key's texts after the desk, and the numbers.
type Row<'b, const TEXTS: usize, const NUMBERS: usize> = ([&'b str; TEXTS], [Option<f64>; NUMBERS]);

fn desk_name<'b>(book: &'b Book, desk: Option<usize>) -> &'b str {
    desk.map_or(ALL, |desk| &book.trades.desks[desk])
}

fn by_desk<'b, const TEXTS: usize, const NUMBERS: usize>(
    book: &'b Book,
    rows_of: impl Fn(Desk<'b>) -> Vec<Row<'b, TEXTS, NUMBERS>> + Sync,
) -> Vec<Column> {
    let (mut desks, mut rows) = (Vec::new(), Vec::new());
    each_desk(book, rows_of, |desk, more| {
        rows.extend(more);
        desks.resize(rows.len(), Some(desk_name(book, desk)));
    });
    let texts = (0..TEXTS).map(|place| Column::from_texts(rows.iter().map(|row| Some(row.0[place]))));
    // Adding zero turns -0 into 0.
    let numbers = (0..NUMBERS).map(|place| Column::from_doubles(rows.iter().map(|row| Some(row.1[place]? + 0.0))));
    [Column::from_texts(desks)].into_iter().chain(texts).chain(numbers).collect()
}

pub(super) fn capital(book: &Book) -> Vec<Column> {
    by_desk(book, |desk| {
        let [low, medium, high] = desk.sbm().map(Some);
        let mut rows = vec![([ALL, "total"], [low, medium, high, Some(desk.capital())])];
        for charge in &desk.charges {
            let kind = charge.class.kind;
            let [low, medium, high] =
                charge.capital.map(|capital| matches!(kind, Kind::Sensitivity(..)).then_some(capital));
            rows.push((
                [kind.risk_class(), kind.measure()],
                [low, medium, high, Some(charge.capital[worst(charge.capital)])],
            ));
        }
        rows
    })
}

pub(super) fn buckets(book: &Book) -> Vec<Column> {
    by_desk(book, |desk| {
        let mut rows = Vec::new();
        for (kind, charge) in
            desk.charges.iter().flat_map(|charge| charge.buckets.iter().map(|bucket| (charge.class.kind, bucket)))
        {
            let (mut numbers, jumps) = ([None; 10], charge.jumps);
            let (start, given) = match kind {
                Kind::Sensitivity(..) => (0, [charge.capital, charge.sbm.sum].concat()),
                Kind::Default(_) => (6, vec![jumps.long, jumps.short, jumps.hedge_benefit_ratio, charge.capital[0]]),
                Kind::Residual => (9, vec![charge.capital[0]]),
            };
            numbers[start..].iter_mut().zip(given).for_each(|(number, given)| *number = Some(given));
            rows.push(([kind.risk_class(), kind.measure(), &*charge.bucket.name], numbers));
        }
        rows
    })
}

pub(super) fn allocation(book: &Book) -> Vec<Column> {
    let (layout, trades) = (&book.layout, book.trades.count());
    let first_slot = |is_later: fn(Kind) -> bool| {
        layout.classes.iter().find(|class| is_later(class.kind)).map_or(u32::MAX, |class| class.buckets[0].slots.start)
    };
    let starts = [first_slot(|kind| !matches!(kind, Kind::Sensitivity(..))), first_slot(|kind| kind == Kind::Residual)];
    let (mut by_slot, mut row_of) = (vec![0.0; layout.weights.len()], vec![usize::MAX; trades]);
    // By row: its desk, its trade, and its shares of the three charges.
    let (mut desks, mut numbers, mut shares) = (Vec::new(), Vec::new(), Vec::<[f64; 3]>::new());
    each_desk(
        book,
        |desk| (desk.marginals(layout), desk.nets),
        |desk, (marginals, nets)| {
            nets.iter().zip(marginals).for_each(|(net, marginal)| by_slot[net.slot as usize] = marginal);
            let first_row = shares.len();
            for point in book.points.of_desk(desk).flat_map(|chunk| &chunk.points) {
                let row = &mut row_of[point.trade as usize];
                if !(first_row..shares.len()).contains(row) {
                    *row = shares.len();
                    shares.push([0.0; 3]);
                    numbers.push(point.trade);
                }
                shares[*row][starts.iter().filter(|&&start| start <= point.slot).count()] +=
                    point.amount * by_slot[point.slot as usize];
            }
            desks.resize(shares.len(), Some(desk_name(book, desk)));
        },
    );
    let of = |share: &dyn Fn(&[f64; 3]) -> f64| Column::from_doubles(shares.iter().map(|shares| Some(share(shares))));
    let key = [Column::from_texts(desks), book.trades.ids().take(&numbers)];
    key.into_iter()
        .chain([0, 1, 2].map(|charge| of(&|shares| shares[charge])))
        .chain([of(&|shares| shares.iter().sum())])
        .collect()
}
