//! Carries out a portal's statement, and sends its rows.

use arrow::datatypes::SchemaRef;
use pgwire::messages::PgWireBackendMessage as Reply;
use pgwire::messages::data::NoData;
use pgwire::messages::extendedquery::PortalSuspended;
use pgwire::messages::response::{CommandComplete, EmptyQueryResponse};
use ruleoff_query::Tokens;

use super::{Connection, MOST_PORTALS, Portal, add, unknown};
use crate::wire::control::{Control, Purpose, Request};
use crate::wire::copy::Copying;
use crate::wire::cursor::{Declaration, Fetch};
use crate::wire::rows::{self, CopyOut, Rows};
use crate::wire::values::{self, Formats};
use crate::{Error, Result};

impl Connection<'_> {
    /// Starts the portal's query, if it is one and has not been started.
    pub(super) async fn start(&mut self, portal: &mut Portal) -> Result<()> {
        let (Request::Query(tokens, _), None) = (&portal.request, &portal.rows) else { return Ok(()) };
        let (rows, doubts) = self.session.start(tokens.with(&[])?).await?;
        let schema = &rows.running.schema;
        if portal.expected.as_ref().is_some_and(|expected| *expected != values::types_of(schema))
            || !portal.names.still_fit(schema)
        {
            return Err(
                Error::refused("the result's columns have changed since it was prepared").hint("prepare it again")
            );
        }
        for doubt in doubts {
            self.socket.warn(doubt.to_string()).await?;
        }
        portal.rows = Some(rows);
        Ok(())
    }

    /// Of the rows that it sends as a query does.
    pub(super) fn columns_of(&self, portal: &Portal) -> Result<Option<SchemaRef>> {
        let source = match &portal.request {
            Request::Query(_, Purpose::Select | Purpose::Show) => portal,
            Request::Fetch(Fetch { cursor, is_move: false, .. }) => {
                self.portals.get(cursor).ok_or_else(|| unknown("cursor", cursor))?
            }
            _ => return Ok(None),
        };
        Ok(source.rows.as_ref().map(|rows| rows.running.schema.clone()))
    }

    pub(super) async fn describe(&mut self, columns: Option<SchemaRef>, formats: &Formats) -> Result<()> {
        match columns {
            Some(schema) => {
                self.socket.send_encoded(&rows::description(&schema, formats, self.session.encoding())).await
            }
            None => self.socket.send(Reply::NoData(NoData::new())).await,
        }
    }

    pub(super) async fn execute(&mut self, portal: &mut Portal, most_rows: usize) -> Result<()> {
        self.start(portal).await?;
        if let (Some(rows), true) = (&portal.rows, std::mem::replace(&mut portal.is_begun, true)) {
            self.session.may_resume(&rows.rights).await?;
        }
        // Without one, there are more rows for another `Execute`.
        let tag = match (&mut portal.request, &mut portal.rows) {
            (Request::Query(_, Purpose::Copy(how)), Some(rows)) => {
                Some(format!("COPY {}", self.copy(rows, how).await?))
            }
            (Request::Query(tokens, Purpose::Declare(cursor)), rows) => {
                self.declare(cursor, tokens.clone(), rows.take()).map(|()| Some("DECLARE CURSOR".into()))?
            }
            (Request::Query(_, purpose), Some(rows)) => {
                let sent = self.send_rows(rows, Some(&portal.formats), most_rows).await?;
                (sent < most_rows)
                    .then(|| if matches!(purpose, Purpose::Show) { "SHOW".into() } else { format!("SELECT {sent}") })
            }
            (Request::Fetch(fetch), _) => self.fetch(fetch, &portal.formats, most_rows).await?,
            (Request::Control(control), _) => Some(self.control(control).await?.into()),
            _ => return self.socket.send(Reply::EmptyQueryResponse(EmptyQueryResponse::new())).await,
        };
        let suspended = Reply::PortalSuspended(PortalSuspended::new());
        self.socket.send(tag.map_or(suspended, |tag| Reply::CommandComplete(CommandComplete::new(tag)))).await
    }

    async fn control(&mut self, control: &Control) -> Result<&'static str> {
        let tag = self.session.apply(control).await?;
        match control {
            Control::Deallocate(Some(name)) => drop(self.statements.remove(name)),
            Control::Deallocate(None) => self.statements.clear(),
            Control::DiscardAll => (self.statements, self.portals) = Default::default(),
            Control::Close(Some(name)) => drop(self.portals.remove(name).ok_or_else(|| unknown("cursor", name))?),
            Control::Close(None) => self.portals.clear(),
            Control::Commit | Control::Rollback => self.portals.retain(|_, portal| portal.is_held || !portal.is_begun),
            _ => {}
        }
        Ok(tag)
    }

    /// Gives how many there were. Without `formats`, they are passed over.
    async fn send_rows(&mut self, rows: &mut Rows, formats: Option<&Formats>, most: usize) -> Result<usize> {
        let mut sent = 0;
        while sent < most
            && let Some(batch) = rows.take(most - sent).await?
        {
            if let Some(formats) = formats {
                self.socket.send_encoded(&rows::data_rows(&batch, formats, self.session.encoding())?).await?;
            }
            sent += batch.num_rows();
        }
        Ok(sent)
    }

    async fn copy(&mut self, rows: &mut Rows, how: &Copying) -> Result<usize> {
        let ((mut out, start), mut sent) = (CopyOut::begin(how, &rows.running.schema, self.session.encoding())?, 0);
        self.socket.send_encoded(&start).await?;
        while let Some(batch) = rows.take(usize::MAX).await? {
            self.socket.send_encoded(&out.rows(&batch)?).await?;
            sent += batch.num_rows();
        }
        self.socket.send_encoded(&out.end()).await.map(|()| sent)
    }

    fn declare(
        &mut self,
        Declaration { name, is_binary, is_held }: &Declaration,
        query: Tokens,
        rows: Option<Rows>,
    ) -> Result<()> {
        if !is_held && !self.session.is_in_transaction() {
            return Err(
                Error::refused("a cursor needs a transaction").hint("send BEGIN first, or declare it WITH HOLD")
            );
        }
        if self.portals.contains_key(name) {
            return Err(Error::refused(format!("there is a cursor `{name}` already")));
        }
        let formats = if *is_binary { Formats::binary() } else { Formats::default() };
        let cursor = Portal {
            rows,
            is_begun: true,
            is_held: *is_held,
            ..Portal::new(Request::Query(query, Purpose::Select), formats)
        };
        add(&mut self.portals, Some(name.clone()), cursor, MOST_PORTALS, "open cursors and portals")
    }

    /// Gives its tag, once it has had all the rows that it asks for.
    async fn fetch(
        &mut self,
        Fetch { cursor: name, count, is_move }: &mut Fetch,
        formats: &Formats,
        most_rows: usize,
    ) -> Result<Option<String>> {
        let mut cursor = self.portals.remove(name).ok_or_else(|| unknown("cursor", name))?;
        let rows = cursor.rows.as_mut().ok_or_else(|| unknown("cursor", name))?;
        self.session.may_resume(&rows.rights).await?;
        let most = if *is_move { *count } else { most_rows.min(*count) };
        let sent = self.send_rows(rows, Some(formats).filter(|_| !*is_move), most).await?;
        self.portals.insert(name.clone(), cursor);
        *count -= sent;
        Ok((sent < most || *count == 0).then(|| format!("{} {sent}", if *is_move { "MOVE" } else { "FETCH" })))
    }
}
