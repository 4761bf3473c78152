//! Interactive Brokers' Flex statements. A record has its element's attributes, by their own names. Its user chooses which
//! sections a statement has, so one that is left out says nothing, while an empty `OpenPositions` says that nothing is held.

use std::io::BufRead;

use hashbrown::HashSet;

use super::Reader;
use super::pages::{Numbering, Pages, date};
use crate::format::records::Element;
use crate::format::xml::Xml;
use crate::report::{Refusal, Reject};

pub(super) const READER: Reader = Reader {
    noun: "Flex statement",
    recognises: |start| start.trim_start().starts_with('<') && start.contains("<FlexQueryResponse"),
    read,
};

/// A statement may have a thing at two levels of detail, and only one of them must count. These say which it has.
const WHOLE_POSITIONS: u8 = 1;
const SINGLE_PAYMENTS: u8 = 2;
const SINGLE_TRADES: u8 = 4;
const DAILY_VALUES: u8 = 8;

fn read(text: Box<dyn BufRead>, pages: &mut Pages) -> Result<(), Refusal> {
    let (mut xml, mut valued) = (Xml::new(text), HashSet::new());
    while xml.find(|name| name == "FlexStatements")? {
        let (depth, stated, first) =
            (xml.depth(), xml.attributes().get("count").and_then(|count| count.parse().ok()), pages.count());
        while xml.next_child(depth)? {
            if xml.name() == "FlexStatement" {
                statement(&mut xml, &mut valued, pages)?;
            }
        }
        if let Some(stated) = stated.filter(|&stated: &usize| stated != pages.count() - first) {
            let message = format!(
                "it has {}, but says that it has {stated}",
                ruleoff_schema::counted(pages.count() - first, "statement")
            );
            return Err(Reject::new(message, "fetch it again").on_line(xml.line()).into());
        }
    }
    Ok(())
}

/// Without its time. How it is written is the user's choice, and is settled as in any file.
fn day<'a>(attributes: &'a Element, names: &[&str]) -> Option<&'a str> {
    attributes.any(names)?.split([';', ',', ' ']).next()
}

/// `valued` has the accounts and dates whose net assets have been given, as each statement repeats those of the day before.
fn statement(xml: &mut Xml, valued: &mut HashSet<(String, String)>, pages: &mut Pages) -> Result<(), Refusal> {
    let (depth, last, mut numbering) =
        (xml.depth(), day(xml.attributes(), &["toDate"]).unwrap_or_default().to_string(), Numbering::default());
    pages.begin(xml.line())?;
    (pages.page.account, pages.page.date) = (xml.attributes().get("accountId").unwrap_or_default().into(), date(&last));
    let has = pages.foreseen().map_or(0, |page| page.hints);
    while xml.next_within(depth)? {
        let (own, line) = (xml.attributes(), xml.line());
        let level = own.get("levelOfDetail").unwrap_or_default().to_ascii_uppercase();
        let (kind, dates, hint, is_best): (_, &[&str], _, _) = match xml.name() {
            "AccountInformation" => ("account", &[], 0, true),
            "OpenPositions" => ("positions", &[], 0, true),
            "OpenPosition" => ("position", &["reportDate"], WHOLE_POSITIONS, level != "LOT"),
            "Trade" | "TradeConfirm" if ["", "EXECUTION", "ORDER"].contains(&&*level) => {
                ("trade", &["tradeDate", "dateTime"], SINGLE_TRADES, level != "ORDER")
            }
            "CashTransaction" => ("cash", &["reportDate", "dateTime", "date"], SINGLE_PAYMENTS, level != "SUMMARY"),
            "EquitySummaryByReportDateInBase" => ("nav", &["reportDate"], DAILY_VALUES, true),
            "ChangeInNAV" => ("nav", &["toDate"], DAILY_VALUES, false),
            _ => continue,
        };
        pages.page.hints |= if is_best { hint } else { 0 };
        // A trade and a payment must say when they were, and all else is as of the statement's end.
        let is_event = kind == "trade" || kind == "cash";
        let date = day(own, dates).or((!is_event).then_some(&last)).unwrap_or_default();
        pages
            .record_without_date(kind, line)
            .text("date", date)
            .some("settle_date", day(own, &["settleDateTarget", "settleDate"]));
        own.fields()
            .filter(|(name, _)| !["date", "settleDate", "account", "record", "id"].contains(name))
            .for_each(|(name, value)| _ = pages.text(name, value));
        if is_event {
            let id = match own.any(&["tradeID", "transactionID"]).filter(|id| *id != "0") {
                Some(id) if own.get("buySell").is_some_and(|side| side.contains("(Ca.)")) => format!("{id} cancelled"),
                Some(id) => id.into(),
                None => format!("{date}-{}", numbering.id(own.fields().flat_map(<[&str; 2]>::from))),
            };
            pages.text("id", &id);
        }
        if (is_best || has & hint == 0)
            && (kind != "nav" || pages.is_given() && valued.insert((pages.page.account.clone(), date.into())))
        {
            pages.give()?;
        }
    }
    pages.end()
}
