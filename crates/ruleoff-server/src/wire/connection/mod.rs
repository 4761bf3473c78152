//! The simple and the extended query protocol, after the login.

mod execution;

use std::collections::{BTreeMap, HashMap};
use std::sync::{Arc, OnceLock};

use arrow::datatypes::Schema;

use pgwire::api::Type;
use pgwire::messages::data::ParameterDescription;
use pgwire::messages::extendedquery::{
    Bind, BindComplete, CloseComplete, Parse, ParseComplete, TARGET_TYPE_BYTE_STATEMENT,
};
use pgwire::messages::response::ReadyForQuery;
use pgwire::messages::startup::ParameterStatus;
use pgwire::messages::{PgWireBackendMessage as Reply, PgWireFrontendMessage as Message};
use ruleoff_query::Tokens;
use tokio::sync::Notify;

use super::control::{Purpose, Request};
use super::parameters;
use super::rows::Rows;
use super::session::WireSession;
use super::socket::Socket;
use super::values::{self, Formats};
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

/// A statement with its parameters put in. A cursor is one too.
struct Portal {
    request: Request,
    formats: Formats,
    expected: Option<Vec<Type>>,
    names: Names,
    rows: Option<Rows>,
    /// Whether it has sent some of its rows.
    is_begun: bool,
    is_held: bool,
}

impl Portal {
    fn new(request: Request, formats: Formats) -> Portal {
        Portal {
            request,
            formats,
            expected: None,
            names: Names::default(),
            rows: None,
            is_begun: false,
            is_held: false,
        }
    }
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
        return Err(Error::new(Kind::TooLarge, format!("a connection may have at most {most} {noun}"))
            .hint("close some of them, or connect again"));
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
        while let Some((message, sql)) =
            self.socket.receive_request().await?.filter(|(message, _)| !matches!(message, Message::Terminate(_)))
        {
            let ends_query =
                matches!(message, Message::Sync(_)) || matches!(message, Message::Query(_)) && !awaits_sync;
            let handled = tokio::select! {
                handled = async { if awaits_sync { Ok(()) } else { self.handle(message, &sql).await } } => handled,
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
            self.portals.retain(|_, portal| portal.is_held);
        }
        self.socket.1 = self.session.encoding();
        for (name, value) in self.session.reported() {
            if self.reported.insert(name, value.clone()).as_ref() != Some(&value) {
                self.socket.send(Reply::ParameterStatus(ParameterStatus::new(name.into(), value))).await?;
            }
        }
        self.socket.send(Reply::ReadyForQuery(ReadyForQuery::new(self.session.status()))).await?;
        self.socket.flush().await
    }

    async fn handle(&mut self, message: Message, sql: &[u8]) -> Result<()> {
        let sql = self.session.encoding().decode(sql)?;
        match message {
            Message::Query(_) => self.simple_query(&sql).await,
            Message::Parse(parse) => self.parse(Parse::new(parse.name, sql.into(), parse.type_oids)).await,
            Message::Bind(bind) => self.bind(bind).await,
            Message::Describe(describe) if describe.target_type == TARGET_TYPE_BYTE_STATEMENT => {
                self.describe_statement(&describe.name.unwrap_or_default()).await
            }
            Message::Describe(describe) => {
                let (name, mut portal) = self.take_portal(describe.name)?;
                self.start(&mut portal).await?;
                let schema = self.columns_of(&portal)?;
                self.describe(schema, &portal.formats).await?;
                self.portals.insert(name, portal);
                Ok(())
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
        let request = Request::read(tokens)?;
        let cursor = if let Request::Fetch(fetch) = &request { self.portals.get(&fetch.cursor) } else { None };
        let formats = cursor.map(|cursor| cursor.formats.clone()).unwrap_or_default();
        let mut portal = Portal::new(request, formats);
        self.start(&mut portal).await?;
        if let Some(schema) = self.columns_of(&portal)? {
            self.describe(Some(schema), &portal.formats).await?;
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
        let types = ParameterDescription::new(statement.parameters.iter().map(Type::oid).collect());
        let columns = match &statement.request {
            Request::Query(tokens, Purpose::Select | Purpose::Show) => {
                let samples: Vec<_> = statement.parameters.iter().map(parameters::sample).collect();
                let schema = self.session.start(tokens.with(&samples)?).await?.0.running.schema.clone();
                (statement.names, statement.described) = (Names::default(), Some(values::types_of(&schema)));
                statement.names.still_fit(&schema);
                Some(schema)
            }
            other => {
                let portal = Portal::new(other.clone(), Formats::default());
                self.columns_of(&portal)?
            }
        };
        self.socket.send(Reply::ParameterDescription(types)).await?;
        self.describe(columns, &Formats::default()).await
    }

    async fn bind(&mut self, bind: Bind) -> Result<()> {
        let name = bind.statement_name.unwrap_or_default();
        let statement = self.statements.get(&name).ok_or_else(|| unknown("prepared statement", &name))?;
        let (formats, given) =
            (Formats(bind.parameter_format_codes), statement.parameters.iter().zip(&bind.parameters));
        let values = given.enumerate().map(|(place, (ty, bytes))| {
            parameters::read(ty, bytes.as_deref(), formats.is_binary(place), self.session.encoding())
        });
        let request = match &statement.request {
            Request::Query(tokens, purpose) => {
                Request::Query(Tokens::of_one(&tokens.with(&values.collect::<Result<Vec<_>>>()?)?)?, purpose.clone())
            }
            other => other.clone(),
        };
        let (expected, names) = (statement.described.clone(), statement.names.clone());
        let portal = Portal { expected, names, ..Portal::new(request, Formats(bind.result_column_format_codes)) };
        add(&mut self.portals, bind.portal_name, portal, MOST_PORTALS, "open portals")?;
        self.socket.send(Reply::BindComplete(BindComplete::new())).await
    }
}
