//! Reads a cell's base rows from the batches or cells that they lie in.

use std::sync::Arc;

use ruleoff_column::{Column, Exact, Heading, NO_ROW, Rows};
use ruleoff_expr::Rate;
use ruleoff_schema::{Date, EFFECTIVE_DATE, ENTITY_ID, Table};
use ruleoff_store::{Built, RowRange};

use super::Warehouse;
use crate::error::Result;
use crate::frame::{Entity, Frame, MEMBER_ID, MEMBER_PATH};
use crate::model::{ATTRIBUTE_DATE, EARLIER_CURRENCY, EARLIER_RATE, ENTRY_TYPE, EVENT_DATE, Relation};
use crate::model::{MEMBER_RATE, MEMBER_SHARE};

/// One batch or cell, as part of another cell's base rows.
#[derive(Clone, Debug)]
pub(crate) struct Piece {
    pub entity: Entity,
    pub date: Date,
    pub stored: Stored,
    pub member: Option<Arc<Member>>,
    /// In a query, the input that it is for, and the entity that this named.
    pub input: Option<(usize, Entity)>,
    /// If it is from before a change of base currency: the currency of its day, and the rate into the cell's.
    pub rebased: Option<Arc<(String, Rate)>>,
}

#[derive(Clone, Debug)]
pub(crate) enum Stored {
    /// `counted_elsewhere` has better sources' events on other dates. Keys that they have are not counted here again.
    Batch {
        source: Arc<str>,
        rows: Vec<RowRange>,
        counted_elsewhere: Vec<RowRange>,
    },
    Cell(Arc<Built>),
}

#[derive(Debug)]
pub(crate) struct Member {
    pub path: String,
    pub share: Exact,
    pub rate: Rate,
    /// The date of its batch, which is earlier than the piece's where that is a holiday of its own.
    pub sent_for: Date,
}

impl Member {
    /// Whether it has the same share and rate.
    pub fn weighs_as(&self, other: &Member) -> bool {
        let is_equal = |a: &Exact, b: &Exact| a.minus(b).zeros().is_some_and(|zeros| zeros.value(0));
        let crossed = |a: &Rate, b: &Rate| b.over.as_ref().map_or(a.times.clone(), |over| a.times.times(over));
        is_equal(&self.share, &other.share)
            && is_equal(&crossed(&self.rate, &other.rate), &crossed(&other.rate, &self.rate))
    }
}

impl Piece {
    pub fn new(entity: Entity, date: Date, stored: Stored) -> Piece {
        Piece { entity, date, stored, member: None, input: None, rebased: None }
    }

    pub fn row_count(&self) -> usize {
        match &self.stored {
            Stored::Batch { rows, .. } => rows.iter().map(|rows| rows.len as usize).sum(),
            Stored::Cell(built) => built.row_count(),
        }
    }

    /// The first of `columns` that it is a cell without.
    pub fn lacking<'h>(&self, columns: &'h [Heading]) -> Option<&'h Heading> {
        let Stored::Cell(built) = &self.stored else { return None };
        columns.iter().find(|heading| built.lacks(heading))
    }

    /// Whether a cell with these pieces has its rows in key order just as they are read.
    fn are_in_key_order(pieces: &[Piece]) -> bool {
        matches!(pieces, [] | [Piece { member: None, .. }]) && pieces.iter().all(|piece| piece.batch_rows().len() < 2)
    }

    /// Whether they can be read without their key.
    pub fn are_as_stored(pieces: &[Piece]) -> bool {
        Piece::are_in_key_order(pieces) && pieces.iter().all(Piece::counts_whole)
    }

    /// Whether no other source has a claim to any of its keys.
    pub fn counts_whole(&self) -> bool {
        self.counted_elsewhere().is_empty()
    }

    /// Whether it is for this input of a query.
    pub fn is_for(&self, input: usize) -> bool {
        self.input.as_ref().is_some_and(|(index, _)| *index == input)
    }

    pub fn batch_rows(&self) -> &[RowRange] {
        if let Stored::Batch { rows, .. } = &self.stored { rows } else { &[] }
    }

    /// A piece for each part that its batch is stored in.
    pub fn parts(&self) -> Vec<Piece> {
        let Stored::Batch { source, rows, counted_elsewhere } = &self.stored else { return vec![self.clone()] };
        let part = |rows: &RowRange| Stored::Batch {
            source: source.clone(),
            rows: vec![rows.clone()],
            counted_elsewhere: counted_elsewhere.clone(),
        };
        rows.iter().map(|rows| Piece { stored: part(rows), ..self.clone() }).collect()
    }

    fn counted_elsewhere(&self) -> &[RowRange] {
        if let Stored::Batch { counted_elsewhere, .. } = &self.stored { counted_elsewhere } else { &[] }
    }
}

impl Warehouse<'_> {
    /// Each cell's rows, in the order of `key`.
    pub fn read_pieces(
        &self,
        relation: &Relation,
        cells: &[(&Entity, &[Piece])],
        headings: &[Heading],
        key: &[Heading],
    ) -> Result<Frame> {
        let pieces: Vec<&Piece> = cells.iter().flat_map(|&(_, pieces)| pieces).collect();
        let is_stored = |heading: &&Heading| match relation {
            _ if [ENTITY_ID, EFFECTIVE_DATE].contains(&heading.name.as_str()) => false,
            Relation::Table { name, .. } => self.mart.table(name).column(&heading.name).is_some(),
            Relation::Cells(model) => self.mart.models[*model].columns().contains(heading),
        };
        let (stored, made): (Vec<&Heading>, Vec<&Heading>) = headings.iter().partition(is_stored);
        let stored: Vec<Heading> = stored.into_iter().cloned().collect();
        let read = match relation {
            Relation::Table { name, .. } => self.read_batches(self.mart.table(name), &pieces, &stored)?,
            Relation::Cells(_) => {
                let cells = pieces.iter().filter_map(|piece| {
                    if let Stored::Cell(built) = &piece.stored { Some((&piece.entity, &**built)) } else { None }
                });
                Frame::of_cells(self.head.store(), &cells.collect::<Vec<_>>(), &stored)?
            }
        };
        let mut read = scaled(&pieces, read, |name| self.measure(relation, name));
        let is_plain = cells.iter().all(|(_, pieces)| Piece::are_in_key_order(pieces));
        let mut piece_of_row = None;
        for heading in made {
            let column = match heading.name.as_str() {
                MEMBER_ID | MEMBER_PATH if pieces.iter().all(|piece| piece.member.is_none()) => continue,
                MEMBER_ID => {
                    Column::from_texts(pieces.iter().map(|piece| piece.member.as_ref().map(|_| &piece.entity)))
                }
                MEMBER_PATH => {
                    Column::from_texts(pieces.iter().map(|piece| piece.member.as_ref().map(|member| &member.path)))
                }
                ENTITY_ID => {
                    Column::from_texts(pieces.iter().map(|piece| piece.input.as_ref().map(|(_, entity)| entity)))
                }
                EFFECTIVE_DATE | EVENT_DATE | ATTRIBUTE_DATE => {
                    Column::whole(pieces.iter().map(|piece| piece.date.days()).collect())
                }
                EARLIER_CURRENCY => Column::from_texts(pieces.iter().map(|piece| Some(&piece.rebased.as_ref()?.0))),
                EARLIER_RATE => {
                    rates(heading, pieces.iter().map(|piece| piece.rebased.as_ref().map(|then| then.1.clone())))
                }
                MEMBER_RATE => {
                    rates(heading, pieces.iter().map(|piece| piece.member.as_ref().map(|member| member.rate.clone())))
                }
                MEMBER_SHARE => {
                    let share = |member: &Arc<Member>| Rate { times: member.share.clone(), over: None };
                    rates(heading, pieces.iter().map(|piece| piece.member.as_ref().map(share)))
                }
                ENTRY_TYPE => Column::of_text("event", pieces.len()),
                _ => continue,
            };
            let ids = piece_of_row.get_or_insert_with(|| read.groups().ids);
            read.rows.set(heading.clone(), column.take(ids));
        }
        let mut sizes = read.cells().map(|(_, rows)| rows.len());
        let frame = Frame::new(
            read.rows.clone(),
            cells.iter().map(|&(entity, pieces)| (entity.clone(), sizes.by_ref().take(pieces.len()).sum())),
        );
        Ok(if is_plain { frame } else { frame.sorted(key) })
    }

    pub(super) fn measure(&self, relation: &Relation, name: &str) -> Measure {
        match relation {
            Relation::Table { name: table, .. } => {
                let column = self.mart.table(table).column(name);
                column.map_or(Measure::default(), |column| Measure {
                    is_additive: column.additive,
                    is_money: column.money,
                })
            }
            Relation::Cells(model) => Measure {
                is_additive: false,
                is_money: self.mart.models[*model].money.iter().any(|money| money == name),
            },
        }
    }

    /// A cell of the frame for each piece.
    fn read_batches(&self, table: &Table, pieces: &[&Piece], headings: &[Heading]) -> Result<Frame> {
        let store = self.head.store();
        let ranges: Vec<&RowRange> = pieces.iter().flat_map(|piece| piece.batch_rows()).collect();
        let sizes = pieces.iter().map(|piece| (piece.entity.clone(), piece.row_count()));
        let frame = Frame::new(self.mart.read_table(table, headings, &|stored| store.read(&ranges, stored))?, sizes);
        if pieces.iter().all(|piece| piece.counted_elsewhere().is_empty()) {
            return Ok(frame);
        }
        let key: Vec<Heading> = headings.iter().filter(|heading| table.is_key(&heading.name)).cloned().collect();
        let ranges: Vec<&RowRange> = pieces.iter().flat_map(|piece| piece.counted_elsewhere()).collect();
        let sizes = pieces
            .iter()
            .map(|piece| (piece.entity.clone(), piece.counted_elsewhere().iter().map(|rows| rows.len as usize).sum()));
        let counted = Frame::new(store.read(&ranges, &key)?, sizes);
        let kept: Vec<u32> = (0..)
            .zip(frame.matches(&counted, &key))
            .filter(|&(_, other)| other == NO_ROW)
            .map(|(row, _)| row)
            .collect();
        Ok(frame.take(&kept))
    }
}

/// Where there is none, it is 1.
fn rates(heading: &Heading, rates: impl Iterator<Item = Option<Rate>>) -> Column {
    let (scale, one) = (heading.ty.digits().map_or(0, |(_, scale)| scale.into()), Rate::one().times);
    let number = |rate: Option<Rate>| {
        rate.map_or(one.clone(), |Rate { times, over }| times.over(over.as_ref().unwrap_or(&one), scale))
    };
    let numbers: Vec<Exact> = rates.chain([None]).map(number).collect();
    Column::exact(Exact::concat(&numbers.iter().collect::<Vec<_>>()), None)
}

#[derive(Clone, Copy, Default)]
pub(super) struct Measure {
    pub is_additive: bool,
    pub is_money: bool,
}

/// Members' additive columns times their shares, and all money in the cell's currency. Each is rounded once.
fn scaled(pieces: &[&Piece], mut frame: Frame, measure: impl Fn(&str) -> Measure) -> Frame {
    if pieces.iter().all(|piece| piece.member.is_none() && piece.rebased.is_none()) {
        return frame;
    }
    let ids = frame.groups().ids;
    let mut rows: Rows = frame.rows.clone();
    for (heading, values) in frame.rows.iter() {
        let Measure { is_additive, is_money } = measure(&heading.name);
        if !is_additive && !is_money {
            continue;
        }
        let factor = |piece: &&Piece| {
            let share = piece
                .member
                .as_ref()
                .filter(|_| is_additive)
                .map(|member| Rate { times: member.share.clone(), over: None });
            let rates = piece.member.iter().map(|member| &member.rate).chain(piece.rebased.iter().map(|then| &then.1));
            rates.filter(|_| is_money).fold(share.unwrap_or(Rate::one()), |all, rate| all.then(rate))
        };
        let (factors, one): (Vec<Rate>, _) = (pieces.iter().map(factor).collect(), Rate::one().times);
        let by_row = |numbers: Vec<&Exact>| Column::exact(Exact::concat(&numbers), None).take(&ids);
        let times = by_row(factors.iter().map(|factor| &factor.times).collect());
        let over = by_row(factors.iter().map(|factor| factor.over.as_ref().unwrap_or(&one)).collect());
        let product = ruleoff_expr::Operator::Times.apply(values, &times, 0);
        let scale = heading.ty.digits().map_or(0, |(_, scale)| scale.into());
        rows.set(heading.clone(), ruleoff_expr::Operator::Over.apply(&product, &over, scale));
    }
    frame.rows = rows;
    frame
}

/// A column that a cell was built without would read as null, and `coalesce` would make a number of that.
pub(crate) fn built_without(model: &str, entity: &str, date: Date, column: &str) -> String {
    format!(
        "{model} for {entity} on {date} was built without `{column}`; add that first, with `ruleoff build --fields {column}` or `restate`"
    )
}
