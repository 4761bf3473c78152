//! One connection's settings. A name that is not known is refused, since a slip in `ruleoff.as_known` would pass for today.

use std::collections::BTreeMap;
use std::time::Duration;

use ruleoff_schema::suggestion;
use ruleoff_store::Known;

use super::encoding::ClientEncoding;
use crate::{Error, Result};

pub const AS_KNOWN: &str = "ruleoff.as_known";
const ENCODING: &str = "client_encoding";
pub const ISOLATION: &str = "transaction_isolation";
/// Clients choose their catalog queries by it.
pub const SERVER_VERSION: &str = concat!("15.0 (Ruleoff ", env!("CARGO_PKG_VERSION"), ")");

const MOST_SAVEPOINTS: usize = 10_000;

#[derive(Clone, Copy, PartialEq)]
enum Change {
    Free,
    /// A client may ask for a value that starts with one of these, and so gets what there is.
    Only(&'static [&'static str]),
}

/// Each with its first value. Clients are told of the first eight whenever they change.
const SETTINGS: [(&str, &str, Change); 27] = [
    ("server_version", SERVER_VERSION, Change::Only(&[])),
    ("server_encoding", "UTF8", Change::Only(&[])),
    (ENCODING, "UTF8", Change::Free),
    ("DateStyle", "ISO, MDY", Change::Only(&["iso"])),
    ("TimeZone", "UTC", Change::Only(&[""])),
    ("integer_datetimes", "on", Change::Only(&[])),
    ("standard_conforming_strings", "on", Change::Only(&["on"])),
    ("application_name", "", Change::Free),
    (AS_KNOWN, "", Change::Free),
    ("search_path", "mart", Change::Free),
    ("statement_timeout", "0", Change::Free),
    (ISOLATION, "", Change::Free),
    ("default_transaction_isolation", "read committed", Change::Free),
    ("server_version_num", "150000", Change::Only(&[])),
    ("max_identifier_length", "63", Change::Only(&[])),
    ("transaction_read_only", "on", Change::Only(&[""])),
    ("default_transaction_read_only", "on", Change::Only(&[""])),
    ("bytea_output", "hex", Change::Only(&["hex"])),
    ("IntervalStyle", "postgres", Change::Free),
    ("extra_float_digits", "1", Change::Free),
    ("client_min_messages", "notice", Change::Free),
    ("lock_timeout", "0", Change::Free),
    ("idle_in_transaction_session_timeout", "0", Change::Free),
    ("lc_collate", "C", Change::Only(&[])),
    ("default_table_access_method", "heap", Change::Only(&[])),
    ("jit", "off", Change::Free),
    ("max_index_keys", "32", Change::Only(&[])),
];

/// Those that differ from their first value.
type Values = BTreeMap<&'static str, String>;

#[derive(Clone, Default)]
pub struct Settings {
    at_start: Values,
    current: Values,
    /// In a transaction: what a commit leaves, and what a rollback does.
    afterwards: Option<[Values; 2]>,
    /// Each with what held there, and what a commit would have left.
    savepoints: Vec<(String, [Values; 2])>,
}

fn named(name: &str) -> Result<(&'static str, &'static str, Change)> {
    SETTINGS.into_iter().find(|(known, ..)| known.eq_ignore_ascii_case(name)).ok_or_else(|| {
        Error::wrong(format!("there is no setting `{name}`")).hint(suggestion(name, SETTINGS.map(|(known, ..)| known)))
    })
}

fn known(text: &str) -> Result<Option<Known>> {
    let unreadable = |hint: String| Error::wrong(format!("{AS_KNOWN} cannot be `{text}`")).hint(hint);
    (!text.is_empty()).then(|| text.parse().map_err(unreadable)).transpose()
}

fn duration(text: &str) -> Result<Duration> {
    let (number, unit) = text.split_at(text.find(|c: char| !c.is_ascii_digit()).unwrap_or(text.len()));
    let units = [("", 1), ("ms", 1), ("s", 1000), ("min", 60_000), ("h", 3_600_000)];
    let millis = number.parse::<u32>().ok().zip(units.into_iter().find(|(name, _)| *name == unit.trim()));
    let unreadable = || Error::wrong(format!("`{text}` is no length of time")).hint("write 500ms, 30s or 5min");
    millis.map(|(number, (_, unit))| Duration::from_millis(unit) * number).ok_or_else(unreadable)
}

impl Settings {
    /// From a client's first message, which may also have `options`, such as `-c ruleoff.as_known=25`.
    pub fn at_start(parameters: &BTreeMap<String, String>) -> Result<Settings> {
        let mut settings = Settings::default();
        for (name, value) in parameters.iter().filter(|(name, _)| named(name).is_ok() || name.contains('.')) {
            settings.set(name, Some(value), false)?;
        }
        let options = parameters.get("options").map_or(String::new(), |options| options.replace("\\ ", "\0"));
        for option in options.split_whitespace().filter(|option| *option != "-c") {
            let option = option.trim_start_matches("-c").trim_start_matches("--").replace('\0', " ");
            let (name, value) = option.split_once('=').ok_or_else(|| Error::wrong("write options as -c name=value"))?;
            settings.set(name, Some(value), false)?;
        }
        Ok(Settings { at_start: settings.current.clone(), ..settings })
    }

    pub fn first_values() -> impl Iterator<Item = (&'static str, &'static str)> {
        SETTINGS.into_iter().map(|(name, first, _)| (name, first))
    }

    pub fn get(&self, name: &str) -> Result<&str> {
        match named(name).map(|(name, first, _)| (name, self.current.get(name).map_or(first, String::as_str)))? {
            (ISOLATION, "") => self.get("default_transaction_isolation"),
            (_, value) => Ok(value),
        }
    }

    pub fn set(&mut self, name: &str, value: Option<&str>, is_local: bool) -> Result<()> {
        let (name, first, change) = named(name)?;
        let mut value = value.or(self.at_start.get(name).map(String::as_str)).unwrap_or(first).to_string();
        match (name, change) {
            (_, Change::Only(starts))
                if value == first || starts.iter().any(|start| value.to_lowercase().starts_with(start)) =>
            {
                return Ok(());
            }
            (_, Change::Only(_)) => {
                return Err(Error::refused(format!("`{name}` is always {first}"))
                    .hint("leave this setting out of the client's options"));
            }
            (AS_KNOWN, _) => drop(known(&value)?),
            (ENCODING, _) => value = ClientEncoding::named(&value)?.name().into(),
            ("statement_timeout", _) => drop(duration(&value)?),
            _ => {}
        }
        match &mut self.afterwards {
            None if is_local => {
                return Err(Error::refused(format!("`{name}` cannot be set locally outside a transaction"))
                    .hint("send BEGIN first, or use SET without LOCAL"));
            }
            Some([committed, _]) if !is_local => drop(committed.insert(name, value.clone())),
            _ => {}
        }
        self.current.insert(name, value);
        Ok(())
    }

    pub fn reset(&mut self) {
        self.current = self.at_start.clone();
        self.afterwards.iter_mut().for_each(|[committed, _]| *committed = self.at_start.clone());
    }

    pub fn begin(&mut self) {
        self.afterwards.get_or_insert([self.current.clone(), self.current.clone()]);
    }

    pub fn save(&mut self, name: &str) -> Result<()> {
        let [committed, _] = self
            .afterwards
            .as_ref()
            .ok_or_else(|| Error::refused("a savepoint needs a transaction").hint("send BEGIN first"))?;
        if self.savepoints.len() >= MOST_SAVEPOINTS {
            return Err(Error::refused(format!("a transaction may have at most {MOST_SAVEPOINTS} savepoints"))
                .hint("RELEASE some, or end the transaction"));
        }
        self.savepoints.push((name.into(), [self.current.clone(), committed.clone()]));
        Ok(())
    }

    fn savepoint(&self, name: &str) -> Result<usize> {
        let place = self.savepoints.iter().rposition(|(known, _)| known == name);
        place.ok_or_else(|| Error::refused(format!("there is no savepoint `{name}`")))
    }

    pub fn release(&mut self, name: &str) -> Result<()> {
        self.savepoint(name).map(|place| self.savepoints.truncate(place))
    }

    pub fn roll_back_to(&mut self, name: &str) -> Result<()> {
        let place = self.savepoint(name)?;
        self.savepoints.truncate(place + 1);
        let [current, committed] = self.savepoints[place].1.clone();
        self.current = current;
        self.afterwards = self.afterwards.take().map(|[_, before]| [committed, before]);
        Ok(())
    }

    pub fn end(&mut self, commits: bool) {
        self.savepoints.clear();
        if let Some([committed, before]) = self.afterwards.take() {
            self.current = if commits { committed } else { before };
        }
    }

    pub fn reported(&self) -> Vec<(&'static str, String)> {
        SETTINGS[..8].iter().map(|&(name, ..)| (name, self.get(name).unwrap_or_default().into())).collect()
    }

    pub fn encoding(&self) -> ClientEncoding {
        self.current.get(ENCODING).and_then(|name| ClientEncoding::named(name).ok()).unwrap_or_default()
    }

    pub fn as_known(&self) -> Result<Option<Known>> {
        known(self.get(AS_KNOWN)?)
    }

    /// A client may shorten the server's limit, and not lengthen it.
    pub fn time_limit(&self, most: Duration) -> Result<Duration> {
        Ok(Some(duration(self.get("statement_timeout")?)?)
            .filter(|own| !own.is_zero())
            .map_or(most, |own| own.min(most)))
    }

    /// Where a table without a schema is: the first on the search path that exists.
    pub fn schema(&self) -> Result<String> {
        let names = self.get("search_path")?.split(',').map(|name| name.trim().trim_matches('"'));
        let first = names.into_iter().find(|name| ruleoff_query::SCHEMAS.contains(name));
        Ok(first.unwrap_or(ruleoff_query::SCHEMAS[0]).into())
    }

    /// Whether all queries of a transaction are to read one commit.
    pub fn repeats_reads(&self) -> Result<bool> {
        Ok(!self.get(ISOLATION)?.to_lowercase().starts_with("read"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_transaction_keeps_or_takes_back_what_it_set() {
        for (is_local, commits, left) in
            [(false, true, "2"), (false, false, "1"), (true, true, "1"), (true, false, "1")]
        {
            let mut settings = Settings::default();
            settings.set(AS_KNOWN, Some("1"), false).unwrap();
            settings.begin();
            settings.set(AS_KNOWN, Some("2"), is_local).unwrap();
            settings.save("before").unwrap();
            settings.set(AS_KNOWN, Some("3"), false).unwrap();
            settings.roll_back_to("before").unwrap();
            assert_eq!(settings.get(AS_KNOWN).unwrap(), "2");
            settings.end(commits);
            assert_eq!(settings.get(AS_KNOWN).unwrap(), left);
        }
    }

    #[test]
    fn a_client_can_only_shorten_the_time_limit() {
        for (asked, seconds) in [("0", 60), ("5000", 5), ("30s", 30), ("2min", 60)] {
            let mut settings = Settings::default();
            settings.set("statement_timeout", Some(asked), false).unwrap();
            assert_eq!(settings.time_limit(Duration::from_secs(60)).unwrap().as_secs(), seconds);
        }
    }
}
