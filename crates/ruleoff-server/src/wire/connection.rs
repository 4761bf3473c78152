//! The simple and the extended query protocol, after the login.

use std::collections::{BTreeMap, HashMap};
use std::sync::{Arc, OnceLock};

use arrow::datatypes::Schema;

use pgwire::api::Type;
use pgwire::messages::data::{NoData, ParameterDescription};
use pgwire::messages::extendedquery::{
    Bind, BindComplete, CloseComplete, Parse, ParseComplete, PortalSuspended, TARGET_TYPE_BYTE_STATEMENT,
};
use pgwire::messages::response::{CommandComplete, EmptyQueryResponse, ReadyForQuery};
use pgwire::messages::startup::ParameterStatus;
use pgwire::messages::{PgWireBackendMessage as Reply, PgWireFrontendMessage as Message};
use ruleoff_query::Tokens;
use tokio::sync::Notify;

use super::control::{Control, Request};
use super::parameters;
use super::session::WireSession;
use super::socket::Socket;
use super::values::{self, Formats, Messages};
use crate::running::Running;
use crate::{Error, Kind, Result};

const MOST_STATEMENTS: usize = 10_000;
/// Each may hold a query's memory.
const MOST_PORTALS: usize = 32;

/// Of a statement's columns when it was first described or run. A client may go on labelling values by them.
#[derive(Clone, Default)]
struct Names(Arc<OnceLock<Vec<String>>>);

impl Names {
    /// The name of an expression, which has a bracket, may change with a parameter.
    fn still_fit(&self, schema: &Schema) -> bool {
        let now = || schema.fields().iter().map(|field| field.name().clone());
        let first = self.0.get_or_init(|| now().collect());
        let is_expression = |name: &str| name.contains('(') || name.contains("NULL");
        first.len() == now().len()
            && first.iter().zip(now()).all(|(first, now)| *first == now || is_expression(first) && is_expression(&now))
    }
}

struct Statement {
    request: Request,
    parameters: Vec<Type>,
    /// What the client has been told its columns are.
    described: Option<Vec<Type>>,
    names: Names,
}

/// A statement with its parameters put in.
struct Portal {
    request: Request,
    formats: Formats,
    expected: Option<Vec<Type>>,
    names: Names,
    rows: Option<Rows>,
}

struct Rows {
    running: Running,
    unsent: Messages,
    has_ended: bool,
}

pub struct Connection<'a> {
    socket: &'a mut Socket,
    session: WireSession,
    statements: HashMap<String, Statement>,
    portals: HashMap<String, Portal>,
    /// The settings that the client has been told.
    reported: BTreeMap<&'static str, String>,
}

fn unknown(noun: &str, name: &str) -> Error {
    Error::wrong(format!("there is no {noun} `{name}`"))
}

fn add<T>(known: &mut HashMap<String, T>, name: Option<String>, item: T, most: usize, noun: &str) -> Result<()> {
    if known.len() >= most {
        return Err(Error::new(Kind::TooLarge, format!("a connection may have {most} {noun}")));
    }
    known.insert(name.unwrap_or_default(), item);
    Ok(())
}

impl<'a> Connection<'a> {
    pub fn new(socket: &'a mut Socket, session: WireSession) -> Connection<'a> {
        Connection { socket, session, statements: HashMap::new(), portals: HashMap::new(), reported: BTreeMap::new() }
    }

    pub async fn serve(mut self, cancel: &Arc<Notify>) -> Result<()> {
        self.ready().await?;
        // After an error, the rest of an extended query is skipped.
        let mut awaits_sync = false;
        while let Some(message) =
            self.socket.receive().await?.filter(|message| !matches!(message, Message::Terminate(_)))
        {
            let ends_query =
                matches!(message, Message::Sync(_)) || matches!(message, Message::Query(_)) && !awaits_sync;
            let handled = tokio::select! {
                handled = async { if awaits_sync { Ok(()) } else { self.handle(message).await } } => handled,
                () = cancel.notified() => Err(Error::new(Kind::Stopped, "the query was cancelled")),
            };
            match handled {
                Err(failure) if failure.kind == Kind::NotLoggedIn => return Err(failure),
                Err(failure) => {
                    self.session.note_error();
                    self.socket.refuse("ERROR", &failure).await?;
                    awaits_sync = true;
                }
                Ok(()) => {}
            }
            if ends_query {
                awaits_sync = false;
                self.ready().await?;
            }
        }
        Ok(())
    }

    async fn ready(&mut self) -> Result<()> {
        if !self.session.is_in_transaction() {
            self.portals.clear();
        }
        for (name, value) in self.session.reported() {
            if self.reported.insert(name, value.clone()).as_ref() != Some(&value) {
                self.socket.send(Reply::ParameterStatus(ParameterStatus::new(name.into(), value))).await?;
            }
        }
        self.socket.send(Reply::ReadyForQuery(ReadyForQuery::new(self.session.status()))).await?;
        self.socket.flush().await
    }

    async fn handle(&mut self, message: Message) -> Result<()> {
        match message {
            Message::Query(query) => self.simple_query(&query.query).await,
            Message::Parse(parse) => self.parse(parse).await,
            Message::Bind(bind) => self.bind(bind).await,
            Message::Describe(describe) if describe.target_type == TARGET_TYPE_BYTE_STATEMENT => {
                self.describe_statement(&describe.name.unwrap_or_default()).await
            }
            Message::Describe(describe) => {
                let (name, mut portal) = self.take_portal(describe.name)?;
                let described = self.describe(&mut portal).await?.unwrap_or(Reply::NoData(NoData::new()));
                self.portals.insert(name, portal);
                self.socket.send(described).await
            }
            Message::Execute(execute) => {
                let (name, mut portal) = self.take_portal(execute.name)?;
                let most_rows = usize::try_from(execute.max_rows).ok().filter(|&rows| rows > 0);
                self.execute(&mut portal, most_rows.unwrap_or(usize::MAX)).await?;
                self.portals.insert(name, portal);
                Ok(())
            }
            Message::Close(close) => {
                let name = close.name.unwrap_or_default();
                if close.target_type == TARGET_TYPE_BYTE_STATEMENT {
                    self.statements.remove(&name);
                } else {
                    self.portals.remove(&name);
                }
                self.socket.send(Reply::CloseComplete(CloseComplete::new())).await
            }
            Message::Flush(_) => self.socket.flush().await,
            Message::Sync(_) => Ok(()),
            _ => Err(Error::wrong("this message of the protocol is not supported")),
        }
    }

    /// It is put back only after a success, so an error stops its query.
    fn take_portal(&mut self, name: Option<String>) -> Result<(String, Portal)> {
        let name = name.unwrap_or_default();
        self.portals.remove_entry(&name).ok_or_else(|| unknown("portal", &name))
    }

    async fn simple_query(&mut self, sql: &str) -> Result<()> {
        let mut statements = Tokens::split(sql)?;
        statements.resize_with(statements.len().max(1), Tokens::default);
        // Outside a transaction, the statements of one message stand or fall together.
        let mut before = self.session.settings_outside_transaction();
        for tokens in statements {
            if let Err(failure) = self.simple_statement(tokens).await {
                before.into_iter().for_each(|settings| self.session.restore(settings));
                return Err(failure);
            }
            before.take_if(|_| self.session.is_in_transaction());
        }
        Ok(())
    }

    async fn simple_statement(&mut self, tokens: Tokens) -> Result<()> {
        let (request, formats, names) = (Request::read(tokens)?, Formats::default(), Names::default());
        let mut portal = Portal { request, formats, expected: None, names, rows: None };
        if let Some(described) = self.describe(&mut portal).await? {
            self.socket.send(described).await?;
        }
        self.execute(&mut portal, usize::MAX).await
    }

    async fn parse(&mut self, parse: Parse) -> Result<()> {
        let tokens =
            if Tokens::split(&parse.query)?.is_empty() { Tokens::default() } else { Tokens::of_one(&parse.query)? };
        let mut declared: Vec<_> =
            parse.type_oids.iter().map(|&oid| Type::from_oid(oid).filter(|ty| *ty != Type::UNKNOWN)).collect();
        declared.resize(declared.len().max(tokens.parameter_count()), None);
        let inferred = if declared.contains(&None) { self.session.infer(&tokens).await? } else { HashMap::new() };
        let settle = |(place, ty): (usize, Option<Type>)| {
            ty.unwrap_or_else(|| parameters::undeclared(&tokens, place, &inferred))
        };
        let parameters = declared.into_iter().enumerate().map(settle).collect();
        let statement =
            Statement { request: Request::read(tokens)?, parameters, described: None, names: Names::default() };
        add(&mut self.statements, parse.name, statement, MOST_STATEMENTS, "prepared statements")?;
        self.socket.send(Reply::ParseComplete(ParseComplete::new())).await
    }

    async fn describe_statement(&mut self, name: &str) -> Result<()> {
        let statement = self.statements.get_mut(name).ok_or_else(|| unknown("prepared statement", name))?;
        let mut columns = Reply::NoData(NoData::new());
        if let Request::Query(tokens) = &statement.request {
            let samples: Vec<_> = statement.parameters.iter().map(parameters::sample).collect();
            let schema = self.session.start(tokens.with(&samples)?).await?.0.schema.clone();
            statement.names = Names::default();
            statement.names.still_fit(&schema);
            (statement.described, columns) =
                (Some(values::types_of(&schema)), values::description(&schema, &Formats::default()));
        }
        let types = ParameterDescription::new(statement.parameters.iter().map(Type::oid).collect());
        self.socket.send(Reply::ParameterDescription(types)).await?;
        self.socket.send(columns).await
    }

    async fn bind(&mut self, bind: Bind) -> Result<()> {
        let name = bind.statement_name.unwrap_or_default();
        let statement = self.statements.get(&name).ok_or_else(|| unknown("prepared statement", &name))?;
        let (formats, given) =
            (Formats(bind.parameter_format_codes), statement.parameters.iter().zip(&bind.parameters));
        let values = given
            .enumerate()
            .map(|(place, (ty, bytes))| parameters::read(ty, bytes.as_deref(), formats.is_binary(place)));
        let request = match &statement.request {
            Request::Query(tokens) => {
                Request::Query(Tokens::of_one(&tokens.with(&values.collect::<Result<Vec<_>>>()?)?)?)
            }
            other => other.clone(),
        };
        let portal = Portal {
            request,
            formats: Formats(bind.result_column_format_codes),
            expected: statement.described.clone(),
            names: statement.names.clone(),
            rows: None,
        };
        add(&mut self.portals, bind.portal_name, portal, MOST_PORTALS, "open portals")?;
        self.socket.send(Reply::BindComplete(BindComplete::new())).await
    }

    /// Starts the portal's query, if it is one and has not been started.
    async fn describe(&mut self, portal: &mut Portal) -> Result<Option<Reply>> {
        if let (Request::Query(tokens), None) = (&portal.request, &portal.rows) {
            let (running, doubts) = self.session.start(tokens.with(&[])?).await?;
            if portal.expected.as_ref().is_some_and(|expected| *expected != values::types_of(&running.schema))
                || !portal.names.still_fit(&running.schema)
            {
                return Err(
                    Error::refused("the result's columns have changed since it was prepared").hint("prepare it again")
                );
            }
            for doubt in doubts {
                self.socket.warn(doubt.to_string()).await?;
            }
            portal.rows = Some(Rows { running, unsent: Messages::default(), has_ended: false });
        }
        Ok(portal.rows.as_ref().map(|rows| values::description(&rows.running.schema, &portal.formats)))
    }

    async fn execute(&mut self, portal: &mut Portal, most_rows: usize) -> Result<()> {
        self.describe(portal).await?;
        let complete = |tag: String| Reply::CommandComplete(CommandComplete::new(tag));
        let rows = match (&portal.request, &mut portal.rows) {
            (_, Some(rows)) => rows,
            (Request::Control(control), _) => {
                let tag = self.session.apply(control).await?;
                match control {
                    Control::Deallocate(Some(name)) => drop(self.statements.remove(name)),
                    Control::Deallocate(None) | Control::DiscardAll => self.statements.clear(),
                    _ => {}
                }
                return self.socket.send(complete(tag.into())).await;
            }
            _ => return self.socket.send(Reply::EmptyQueryResponse(EmptyQueryResponse::new())).await,
        };
        let mut sent = 0;
        while sent < most_rows {
            while rows.unsent.is_empty() && !rows.has_ended {
                match rows.running.next().await? {
                    Some(batch) => rows.unsent = Messages::of(&batch, &portal.formats)?,
                    None => rows.has_ended = true,
                }
            }
            if rows.unsent.is_empty() {
                return self.socket.send(complete(format!("SELECT {sent}"))).await;
            }
            let (messages, count) = rows.unsent.take(most_rows - sent);
            self.socket.send_encoded(messages).await?;
            sent += count;
        }
        self.socket.send(Reply::PortalSuspended(PortalSuspended::new())).await
    }
}
