//! A result's rows as messages.

use arrow::array::{Array, ArrayRef, RecordBatch};
use arrow::datatypes::Schema;
use bytes::BufMut;
use ruleoff_query::postgres_text;

use super::copy::Copying;
use super::encoding::ClientEncoding;
use super::session::Rights;
use super::socket::without_zeros;
use super::values::{self, Formats};
use crate::Result;
use crate::running::Running;

const ROW_DESCRIPTION: u8 = b'T';
const DATA_ROW: u8 = b'D';
const COPY_OUT: u8 = b'H';
const COPY_DATA: u8 = b'd';
const COPY_DONE: u8 = b'c';
/// A signature, no flags and no extension.
const BINARY_HEADER: &[u8] = b"PGCOPY\n\xff\r\n\0\0\0\0\0\0\0\0\0";

/// A query whose rows are taken a few at a time.
pub struct Rows {
    pub running: Running,
    /// Those under which it was started.
    pub rights: Rights,
    unsent: Option<RecordBatch>,
    has_ended: bool,
}

impl Rows {
    pub fn new(running: Running, rights: Rights) -> Rows {
        Rows { running, rights, unsent: None, has_ended: false }
    }

    /// At least one and at most `most`, until there are none.
    pub async fn take(&mut self, most: usize) -> Result<Option<RecordBatch>> {
        while self.unsent.as_ref().is_none_or(|batch| batch.num_rows() == 0) && !self.has_ended {
            self.unsent = self.running.next().await?;
            self.has_ended = self.unsent.is_none();
        }
        Ok(self.unsent.as_mut().map(|batch| {
            let count = most.min(batch.num_rows());
            std::mem::replace(batch, batch.slice(count, batch.num_rows() - count)).slice(0, count)
        }))
    }
}

#[inline]
pub fn message(to: &mut Vec<u8>, kind: u8, body: impl FnOnce(&mut Vec<u8>)) {
    to.extend_from_slice(&[kind, 0, 0, 0, 0]);
    let start = to.len() - 4;
    body(to);
    let length = (to.len() - start) as i32;
    to[start..start + 4].copy_from_slice(&length.to_be_bytes());
}

pub fn description(schema: &Schema, formats: &Formats, encoding: ClientEncoding) -> Vec<u8> {
    let mut bytes = Vec::new();
    message(&mut bytes, ROW_DESCRIPTION, |body| {
        body.put_i16(schema.fields().len() as i16);
        for (place, field) in schema.fields().iter().enumerate() {
            let ty = values::type_of(field.data_type());
            body.extend(encoding.encode_lossy(&without_zeros(field.name())));
            // The end of the name, and no table or place in it.
            body.put_bytes(0, 7);
            body.put_u32(ty.oid());
            body.put_i16(values::size_of(&ty));
            body.put_i32(values::modifier(field.data_type()));
            body.put_i16(formats.is_binary(place).into());
        }
    });
    bytes
}

/// A message for each row, with the count of its values and each one's length. `before` goes in front of the first.
fn tuples(
    kind: u8,
    batch: &RecordBatch,
    formats: &Formats,
    encoding: ClientEncoding,
    mut before: &[u8],
) -> Result<Vec<u8>> {
    let encode = |(place, array): (usize, &ArrayRef)| values::encoded(array, formats.is_binary(place), encoding);
    let columns = batch.columns().iter().enumerate().map(encode).collect::<Result<Vec<_>>>()?;
    let mut bytes = Vec::with_capacity(batch.num_rows() * (8 + 20 * columns.len()));
    for row in 0..batch.num_rows() {
        message(&mut bytes, kind, |body| {
            body.extend_from_slice(std::mem::take(&mut before));
            body.extend_from_slice(&(columns.len() as i16).to_be_bytes());
            columns.iter().for_each(|column| values::put(body, column.is_valid(row).then(|| column.value(row))));
        });
    }
    Ok(bytes)
}

pub fn data_rows(batch: &RecordBatch, formats: &Formats, encoding: ClientEncoding) -> Result<Vec<u8>> {
    tuples(DATA_ROW, batch, formats, encoding, &[])
}

/// The messages of one `COPY`. Clients count on a message for each row, and on the binary header coming with the first.
pub struct CopyOut<'c> {
    copying: &'c Copying,
    encoding: ClientEncoding,
    quoted: Vec<bool>,
    header: &'static [u8],
}

impl CopyOut<'_> {
    /// With its first messages.
    pub fn begin<'c>(
        copying: &'c Copying,
        schema: &Schema,
        encoding: ClientEncoding,
    ) -> Result<(CopyOut<'c>, Vec<u8>)> {
        let (encoding, mut bytes, width) = (copying.encoding.unwrap_or(encoding), Vec::new(), schema.fields().len());
        message(&mut bytes, COPY_OUT, |body| {
            body.put_u8(copying.lines.is_none().into());
            body.put_i16(width as i16);
            (0..width).for_each(|_| body.put_i16(copying.lines.is_none().into()));
        });
        if let Some(lines) = copying.lines.as_ref().filter(|lines| lines.has_header) {
            let mut line = String::new();
            lines.spell(schema.fields().iter().map(|field| (Some(field.name().as_str()), false)), &mut line);
            message(&mut bytes, COPY_DATA, |body| body.extend(encoding.encode_lossy(&line)));
        }
        let quoted = copying.lines.as_ref().map(|lines| lines.quoted_in(schema)).transpose()?.unwrap_or_default();
        Ok((CopyOut { copying, encoding, quoted, header: BINARY_HEADER }, bytes))
    }

    pub fn rows(&mut self, batch: &RecordBatch) -> Result<Vec<u8>> {
        let Some(lines) = &self.copying.lines else {
            return tuples(COPY_DATA, batch, &Formats::binary(), self.encoding, std::mem::take(&mut self.header));
        };
        let columns =
            batch.columns().iter().map(|array| postgres_text(array)).collect::<std::result::Result<Vec<_>, _>>()?;
        let (mut bytes, mut line) = (Vec::with_capacity(batch.num_rows() * (8 + 16 * columns.len())), String::new());
        for row in 0..batch.num_rows() {
            line.clear();
            lines.spell(
                columns
                    .iter()
                    .map(|texts| texts.is_valid(row).then(|| texts.value(row)))
                    .zip(self.quoted.iter().copied()),
                &mut line,
            );
            let encoded = self.encoding.encode(&line)?;
            message(&mut bytes, COPY_DATA, |body| body.extend_from_slice(&encoded));
        }
        Ok(bytes)
    }

    pub fn end(self) -> Vec<u8> {
        let mut bytes = Vec::new();
        if self.copying.lines.is_none() {
            message(&mut bytes, COPY_DATA, |body| body.extend(self.header.iter().chain(&[0xff, 0xff])));
        }
        message(&mut bytes, COPY_DONE, |_| {});
        bytes
    }
}
