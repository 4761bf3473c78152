//! What a cell is built from. It names stored rows, and the last commit that had any bearing on them.

use std::collections::BTreeMap;
use std::sync::Arc;

use ruleoff_schema::{CommitId, Date, DateRange};

use super::pieces::{Piece, Stored};
use crate::frame::Entity;

#[derive(Clone, Debug)]
pub(crate) enum CellInput {
    Rows(Arc<BaseRows>),
    /// Why no cell can be built, such as sources that no rule ranks.
    Unusable(Arc<str>),
    /// The entity's calendar expects a batch, and none has come. Or one of its accounts has sent none, and this says which.
    Awaited(Option<Arc<str>>),
}

#[derive(Clone, Debug, Default)]
pub(crate) struct BaseRows {
    /// Another one makes the cell stale, whatever it holds.
    pub source: Arc<str>,
    /// No commit after this one has had any bearing on the rows.
    pub changed: CommitId,
    /// Where that commit is the store's upgrade: the last one before it.
    pub changed_before_upgrade: Option<CommitId>,
    pub pieces: Pieces,
    /// Where a model asks for it: the date of the entity's first batch.
    pub inception: Option<Date>,
    /// Other models' cells that it reads, or would have if they were built.
    pub reaches: Vec<Reach>,
}

/// Most cells are only looked at, and never read. So their lists share what they can, and are not copied until then.
#[derive(Clone, Debug)]
pub(crate) struct Pieces {
    list: List,
    rows: usize,
}

#[derive(Clone, Debug)]
enum List {
    /// The first so many of a list, such as the cells of a period share.
    Start(Arc<[Piece]>, usize),
    /// A query's inputs, in order.
    OfInputs(Vec<InputPieces>, std::sync::OnceLock<Vec<Piece>>),
}

/// One of a query's inputs, the entity that it named, and that one's pieces.
pub(crate) type InputPieces = (usize, Entity, Pieces);

impl Default for Pieces {
    fn default() -> Pieces {
        Pieces { list: List::Start(Arc::default(), 0), rows: 0 }
    }
}

impl std::ops::Deref for Pieces {
    type Target = [Piece];

    fn deref(&self) -> &[Piece] {
        match &self.list {
            List::Start(all, len) => &all[..*len],
            List::OfInputs(inputs, all) => all.get_or_init(|| {
                let mut all = Vec::with_capacity(inputs.iter().map(|(.., pieces)| pieces.len()).sum());
                for (input, entity, pieces) in inputs {
                    all.extend(
                        pieces.iter().map(|piece| Piece { input: Some((*input, entity.clone())), ..piece.clone() }),
                    );
                }
                all
            }),
        }
    }
}

impl Pieces {
    pub fn new(all: impl Into<Arc<[Piece]>>) -> Pieces {
        let all: Arc<[Piece]> = all.into();
        Pieces::start_of(all.clone(), all.len(), all.iter().map(Piece::row_count).sum())
    }

    /// `rows` are those of the first `len`.
    pub(super) fn start_of(all: Arc<[Piece]>, len: usize, rows: usize) -> Pieces {
        Pieces { list: List::Start(all, len), rows }
    }

    pub fn of_inputs(inputs: Vec<InputPieces>) -> Pieces {
        Pieces {
            rows: inputs.iter().map(|(.., pieces)| pieces.rows).sum(),
            list: List::OfInputs(inputs, Default::default()),
        }
    }
}

#[derive(Clone, Debug)]
pub(crate) struct Reach {
    pub model: usize,
    pub entity: Entity,
    pub dates: DateRange,
}

impl CellInput {
    pub fn base_rows(&self) -> Option<&BaseRows> {
        self.shared().map(|base_rows| &**base_rows)
    }

    pub fn shared(&self) -> Option<&Arc<BaseRows>> {
        match self {
            CellInput::Rows(base_rows) => Some(base_rows),
            CellInput::Unusable(_) | CellInput::Awaited(_) => None,
        }
    }
}

impl BaseRows {
    /// As `changed`, but of the data alone.
    pub fn sent(&self) -> CommitId {
        self.changed_before_upgrade.unwrap_or(self.changed)
    }

    /// Whether it is just one stored batch, whose rows are in key order.
    pub fn is_own_batch(&self) -> bool {
        matches!(&self.pieces[..], [Piece { member: None, stored: Stored::Batch { counted_elsewhere, .. }, .. }] if counted_elsewhere.is_empty())
    }

    pub fn row_count(&self) -> usize {
        self.pieces.rows
    }
}

pub(crate) type CellInputs = BTreeMap<Entity, CellInput>;
