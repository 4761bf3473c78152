use std::time::Duration;

use crate::document::{Node, Result};

/// What one request may take of a server.
#[derive(Clone, Copy, Debug)]
pub struct Limits {
    pub query_time: Duration,
    pub query_bytes: u64,
    pub upload_bytes: u64,
    pub login_time: Duration,
}

impl Default for Limits {
    fn default() -> Limits {
        Limits {
            query_time: Duration::from_secs(60),
            query_bytes: 1 << 30,
            upload_bytes: 1 << 30,
            login_time: Duration::from_secs(12 * 3600),
        }
    }
}

impl Limits {
    pub(super) fn read(section: Node) -> Result<Limits> {
        let (keys, usual) =
            (section.keys(&["query_seconds", "query_memory", "upload_size", "login_seconds"])?, Limits::default());
        let size = |node: Node| parse_size(&node.text()?).map_err(|message| node.place().error(message));
        let time = |what: &str, node: Node| match node.number_of("seconds")? {
            0 => Err(node.place().error(format!("{what} needs at least a second"))),
            seconds => Ok(Duration::from_secs(seconds.into())),
        };
        Ok(Limits {
            query_time: keys.get("query_seconds", |node| time("a query", node))?.unwrap_or(usual.query_time),
            query_bytes: keys.get("query_memory", size)?.unwrap_or(usual.query_bytes),
            upload_bytes: keys.get("upload_size", size)?.unwrap_or(usual.upload_bytes),
            login_time: keys.get("login_seconds", |node| time("a login", node))?.unwrap_or(usual.login_time),
        })
    }
}

pub fn parse_size(text: &str) -> std::result::Result<u64, String> {
    let (number, unit) = text.split_at(text.find(char::is_alphabetic).unwrap_or(text.len()));
    let unit = unit.to_uppercase();
    let power = ["K", "M", "G", "T"]
        .iter()
        .position(|prefix| ["", "B", "IB"].iter().any(|rest| unit == format!("{prefix}{rest}")));
    let bytes =
        number.trim().parse::<f64>().ok().zip(power).map(|(number, power)| number * 1024f64.powi(power as i32 + 1));
    bytes
        .filter(|&bytes| bytes >= 1.0)
        .map(|bytes| bytes as u64)
        .ok_or_else(|| "write a size such as 512MB or 4GB".into())
}
