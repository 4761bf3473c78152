//! The result of a query in PostgreSQL. It comes by a binary `COPY`, and goes on as typed columns.

use std::sync::Arc;
use std::time::Duration;
use std::{fmt, io};

use arrow::array::{
    ArrayRef, BooleanArray, Date32Array, Decimal128Array, Float32Array, Float64Array, Int64Array, RecordBatch,
    RecordBatchIterator, StringArray, TimestampMicrosecondArray,
};
use arrow::error::ArrowError;
use futures::TryStreamExt;
use ruleoff_schema::{Date, Fingerprint, ProjectError};
use ruleoff_store::Store;
use sqlx::{AssertSqlSafe, Column, Connection, Executor, PgConnection, SqlSafeStr, Statement, TypeInfo};
use tokio::runtime::Handle;
use tokio::sync::mpsc;

use super::{Content, Source};

const CONNECT_TIME: Duration = Duration::from_secs(15);
const BLOCK_BYTES: usize = 1 << 20;
/// From 1970 to 2000, where PostgreSQL counts from.
const EPOCH_DAYS: i64 = 10_957;
/// Other types are asked for as text.
const TYPES: [&str; 10] =
    ["BOOL", "INT2", "INT4", "INT8", "FLOAT4", "FLOAT8", "NUMERIC", "DATE", "TIMESTAMP", "TIMESTAMPTZ"];

type Failure = Box<dyn std::error::Error + Send + Sync>;

pub(crate) struct Database {
    url: url::Url,
    query: String,
    /// With the query, and without a password.
    name: String,
    runtime: Handle,
}

pub(crate) fn is_address(path: &str) -> bool {
    path.starts_with("postgres://") || path.starts_with("postgresql://")
}

impl Database {
    pub fn new(address: &str, query: &str, store: &Store) -> Result<Database, ProjectError> {
        let hint = "write postgres://USER@HOST:PORT/DATABASE, and give the password in PGPASSWORD";
        let url: url::Url = address
            .parse()
            .map_err(|error| ProjectError::new(format!("the database's address cannot be read: {error}")).hint(hint))?;
        let (user, port) = (
            if url.username().is_empty() { "" } else { "@" },
            url.port().map(|port| format!(":{port}")).unwrap_or_default(),
        );
        let query = query.trim().trim_end_matches([';', ' ', '\n']).to_string();
        let name = format!(
            "postgres://{}{user}{}{port}{} ({query})",
            url.username(),
            url.host_str().unwrap_or_default(),
            url.path()
        );
        Ok(Database { url, query, name, runtime: store.runtime().clone() })
    }
}

impl fmt::Debug for Database {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.name)
    }
}

impl Source for Database {
    fn name(&self) -> &str {
        &self.name
    }

    fn size(&self) -> u64 {
        0
    }

    fn open(&self) -> io::Result<Content> {
        let ((batches, mut taken), url, query) = (mpsc::channel(4), self.url.clone(), self.query.clone());
        self.runtime.spawn(async move {
            let ended = tokio::select! {
                ended = copy(&url, &query, &batches) => ended,
                error = ruleoff_store::silence(&url, None) => Err(error.into()),
                () = batches.closed() => return,
            };
            batches.send(ended.map(|()| None)).await.ok();
        });
        // Only a result that says that it has ended is whole.
        let runtime = self.runtime.clone();
        let mut next = move || {
            tokio::task::block_in_place(|| runtime.block_on(taken.recv()))
                .unwrap_or_else(|| Err("the reading broke off".into()))
        };
        let schema = next().map_err(io::Error::other)?.ok_or(io::ErrorKind::UnexpectedEof)?.schema();
        let all = std::iter::from_fn(move || next().map_err(ArrowError::ExternalError).transpose());
        Ok(Content::Batches(Box::new(RecordBatchIterator::new(all, schema))))
    }

    fn fingerprint(&self) -> Option<Fingerprint> {
        None
    }
}

/// The first batch has no rows.
async fn copy(
    url: &url::Url,
    query: &str,
    batches: &mpsc::Sender<Result<Option<RecordBatch>, Failure>>,
) -> Result<(), Failure> {
    let mut database = tokio::time::timeout(CONNECT_TIME, PgConnection::connect(url.as_str()))
        .await
        .map_err(|_| "it does not answer")??;
    database.execute("BEGIN READ ONLY").await?;
    let statement = database.prepare(AssertSqlSafe(query.to_string()).into_sql_str()).await?;
    let kind = |name: &str| TYPES.into_iter().find(|known| *known == name).unwrap_or("TEXT");
    let columns: Vec<(String, &str)> =
        statement.columns().iter().map(|column| (column.name().into(), kind(column.type_info().name()))).collect();
    let list = |item: &dyn Fn(usize) -> String| Vec::from_iter((0..columns.len()).map(item)).join(", ");
    let (values, names) = (list(&|nth| format!("c{nth}::{}", columns[nth].1)), list(&|nth| format!("c{nth}")));
    let sql = format!("COPY (SELECT {values} FROM ({query}\n) AS result ({names})) TO STDOUT (FORMAT binary)");
    let send = async |bytes: &[u8]| {
        batches
            .send(Ok(Some(batch(&columns, bytes).ok_or("the database sent something that is no row")?)))
            .await
            .map_err(|_| Failure::from("it was stopped"))
    };
    send(&[]).await?;
    // Each message has one row. The first has a header before it, and the last only marks the end.
    let (mut rows, mut bytes, mut header) = (database.copy_out_raw(&sql).await?, Vec::new(), 19);
    while let Some(row) = rows.try_next().await? {
        bytes.extend_from_slice(row.get(std::mem::take(&mut header)..).unwrap_or_default());
        if bytes.len() >= BLOCK_BYTES {
            send(&bytes).await?;
            bytes.clear();
        }
    }
    send(&bytes).await
}

fn batch(columns: &[(String, &str)], mut bytes: &[u8]) -> Option<RecordBatch> {
    let mut cells: Vec<Vec<Option<&[u8]>>> = vec![Vec::new(); columns.len()];
    while let Some((_, rest)) = bytes.split_first_chunk::<2>().filter(|(count, _)| **count != [0xFF; 2]) {
        bytes = rest;
        for column in &mut cells {
            let (len, rest) = bytes.split_first_chunk()?;
            let len = usize::try_from(i32::from_be_bytes(*len)).ok();
            column.push(len.map(|len| rest.get(..len)).map_or(Some(None), |cell| cell.map(Some))?);
            bytes = &rest[len.unwrap_or(0)..];
        }
    }
    let arrays = columns.iter().zip(&cells).map(|((name, kind), cells)| Some((name, array(kind, cells)?)));
    RecordBatch::try_from_iter(arrays.collect::<Option<Vec<_>>>()?).ok()
}

fn whole(bytes: &[u8]) -> i64 {
    bytes.iter().fold(if bytes.first() >= Some(&0x80) { -1 } else { 0 }, |number, &byte| number << 8 | i64::from(byte))
}

fn array(kind: &str, cells: &[Option<&[u8]>]) -> Option<ArrayRef> {
    let wholes = cells.iter().map(|cell| cell.map(whole));
    // `infinity` is an open end.
    let (first, last) = (Date::ALWAYS.days(), Date::FOREVER.days());
    Some(match kind {
        "BOOL" => Arc::new(BooleanArray::from_iter(wholes.map(|cell| cell.map(|number| number != 0)))),
        "INT2" | "INT4" | "INT8" => Arc::new(Int64Array::from_iter(wholes)),
        "FLOAT4" => Arc::new(Float32Array::from_iter(wholes.map(|cell| cell.map(|bits| f32::from_bits(bits as u32))))),
        "FLOAT8" => Arc::new(Float64Array::from_iter(wholes.map(|cell| cell.map(|bits| f64::from_bits(bits as u64))))),
        "DATE" => Arc::new(Date32Array::from_iter(
            wholes.map(|cell| cell.map(|days| (days + EPOCH_DAYS).clamp(first, last) as i32)),
        )),
        "TIMESTAMP" | "TIMESTAMPTZ" => {
            const DAY: i64 = 86_400_000_000;
            Arc::new(TimestampMicrosecondArray::from_iter(wholes.map(|cell| {
                cell.map(|time| time.saturating_add(EPOCH_DAYS * DAY).clamp(first * DAY, last * DAY + DAY - 1))
            })))
        }
        "NUMERIC" => decimals(cells),
        _ => Arc::new(
            cells.iter().map(|cell| cell.map(str::from_utf8).transpose()).collect::<Result<StringArray, _>>().ok()?,
        ),
    })
}

/// A `numeric` is four numbers, and then its digits to the base 10,000.
struct Numeric<'n> {
    /// The power of that base that its first digit has.
    weight: i32,
    sign: u16,
    scale: u32,
    digits: &'n [[u8; 2]],
}

const NEGATIVE: u16 = 0x4000;

impl<'n> Numeric<'n> {
    fn of(bytes: &'n [u8]) -> Numeric<'n> {
        let (pairs, _) = bytes.as_chunks();
        let word = |nth: usize| pairs.get(nth).map_or(u16::MAX, |&pair| u16::from_be_bytes(pair));
        Numeric {
            weight: (word(1) as i16).into(),
            sign: word(2),
            scale: word(3).into(),
            digits: pairs.get(4..).unwrap_or_default(),
        }
    }

    fn units(&self, scale: u32) -> Option<i128> {
        let digits = self.digits.iter().take(if self.digits.len() <= 9 { 9 } else { 0 });
        let size = digits.fold(0i128, |size, &digit| size * 10_000 + i128::from(u16::from_be_bytes(digit)));
        let power = 4 * (self.weight + 1 - self.digits.len() as i32) + scale as i32;
        let unit = 10i128
            .checked_pow(power.unsigned_abs())
            .filter(|_| self.digits.len() <= 9 && self.sign & !NEGATIVE == 0)?;
        let size = match i64::try_from(size) {
            Ok(small) if power < 0 => i128::from(small / i64::try_from(unit).ok()?),
            _ if power < 0 => size / unit,
            _ => size.checked_mul(unit).filter(|&size| size < 10i128.pow(38))?,
        };
        Some(if self.sign == NEGATIVE { -size } else { size })
    }

    /// `NaN` and the infinities are bad rows.
    fn text(&self) -> String {
        let digits: String = self.digits.iter().map(|&digit| format!("{:04}", u16::from_be_bytes(digit))).collect();
        match self.sign {
            0 | NEGATIVE => format!("{}0.{digits}0e{}", if self.sign == 0 { "" } else { "-" }, 4 * (self.weight + 1)),
            _ => "#NUM!".into(),
        }
    }
}

/// As text, where 38 digits cannot hold them all.
fn decimals(cells: &[Option<&[u8]>]) -> ArrayRef {
    let numbers = || cells.iter().map(|cell| cell.map(Numeric::of));
    let scale = numbers().flatten().map(|number| number.scale).max().unwrap_or(0);
    let exact: Option<Decimal128Array> =
        numbers().map(|number| number.map_or(Some(None), |number| number.units(scale).map(Some))).collect();
    match exact.zip(i8::try_from(scale).ok()).and_then(|(exact, scale)| exact.with_precision_and_scale(38, scale).ok())
    {
        Some(exact) => Arc::new(exact),
        None => Arc::new(StringArray::from_iter(numbers().map(|number| number.map(|number| number.text())))),
    }
}
