//! ISO 20022's semt.002 and semt.003, a custodian's and an accountant's statement of holdings, in any version.

use std::io::BufRead;

use super::Reader;
use super::amount::Amount;
use super::camt053::{paginate, pagination};
use super::holdings::{Holding, Money, ONLY_CHANGES};
use super::pages::{Pages, date};
use crate::format::records::Element;
use crate::format::xml::Xml;
use crate::report::Refusal;

pub(super) const READER: Reader = Reader {
    noun: "semt.002 or semt.003 report",
    recognises: |start| start.trim_start().starts_with('<') && REPORTS.iter().any(|name| start.contains(name)),
    read,
};

const REPORTS: [&str; 6] = [
    "SctiesBalCtdyRpt",
    "SctiesBalAcctgRpt",
    "CtdyStmtOfHldgs",
    "AcctgStmtOfHldgs",
    "SecuritiesBalanceCustodyReport",
    "SecuritiesBalanceAccountingReport",
];

/// Some programs write the standard's full names in place of its tags.
fn tag(name: &str) -> &str {
    match name {
        "AccountBaseCurrencyAmounts" => "AcctBaseCcyAmts",
        "AccountBaseCurrencyTotalAmounts" => "AcctBaseCcyTtlAmts",
        "AccruedInterestAmount" => "AcrdIntrstAmt",
        "AggregateBalance" => "AggtBal",
        "AmortisedValue" => "AmtsdVal",
        "Amount" => "Amt",
        "BalanceForAccount" => "BalForAcct",
        "BalanceForSubAccount" => "BalForSubAcct",
        "Code" => "Cd",
        "Currency" => "Ccy",
        "CurrentFactor" => "CurFctr",
        "Date" => "Dt",
        "DateTime" => "DtTm",
        "DenominationCurrency" => "DnmtnCcy",
        "Description" => "Desc",
        "Domestic" => "Dmst",
        "FaceAmount" => "FaceAmt",
        "FinancialInstrumentAttributes" => "FinInstrmAttrbts",
        "FinancialInstrumentIdentification" => "FinInstrmId",
        "HoldingValue" => "HldgVal",
        "Identification" => "Id",
        "InstrumentCurrencyAmounts" => "InstrmCcyAmts",
        "LastPageIndicator" => "LastPgInd",
        "OtherIdentification" => "OthrId",
        "PageNumber" => "PgNb",
        "Pagination" => "Pgntn",
        "PriceDetails" => "PricDtls",
        "Proprietary" => "Prtry",
        "SafekeepingAccount" => "SfkpgAcct",
        "ShortLongIndicator" => "ShrtLngInd",
        "Sign" => "Sgn",
        "StatementBasis" => "StmtBsis",
        "StatementDateTime" => "StmtDtTm",
        "StatementGeneralDetails" => "StmtGnlDtls",
        "SubAccountDetails" => "SubAcctDtls",
        "TotalHoldingsValueOfPage" => "TtlHldgsValOfPg",
        "TotalHoldingsValueOfStatement" => "TtlHldgsValOfStmt",
        "UpdateType" => "UpdTp",
        "ValueType" => "ValTp",
        "Yielded" => "Yldd",
        other => other,
    }
}

fn element(xml: &mut Xml, has_full_names: bool, part: &mut Element) -> Result<(), Refusal> {
    xml.element(part)?;
    if has_full_names {
        let full = std::mem::replace(part, part.emptied());
        full.fields().for_each(|(path, value)| part.push(&Vec::from_iter(path.split('/').map(tag)).join("/"), value));
    }
    Ok(())
}

fn read(text: Box<dyn BufRead>, pages: &mut Pages) -> Result<(), Refusal> {
    let (mut xml, mut part) = (Xml::new(text), Element::default());
    while xml.find(|name| REPORTS.iter().any(|report| name.starts_with(report)))? {
        let (depth, has_full_names, mut has_own) = (xml.depth(), xml.name().starts_with("Securities"), false);
        pages.begin(xml.line())?;
        pages.page.values = Some(Box::default());
        while xml.next_child(depth)? {
            if tag(xml.name()) == "SubAcctDtls" {
                let mut sub_account = String::new();
                // Where the account has balances of its own, those of its sub-accounts only part them.
                while xml.next_child(depth + 1)? {
                    element(&mut xml, has_full_names, &mut part)?;
                    match tag(xml.name()) {
                        "SfkpgAcct" | "Id" => sub_account = account(&part).into(),
                        "BalForSubAcct" if !has_own => holding(&part, pages).give(pages, &sub_account)?,
                        _ => {}
                    }
                }
                continue;
            }
            element(&mut xml, has_full_names, &mut part)?;
            match tag(xml.name()) {
                "BalForAcct" => has_own = holding(&part, pages).give(pages, "").map(|()| true)?,
                "Pgntn" | "MsgPgntn" => paginate(pagination(&part, ""), pages),
                "SfkpgAcct" | "AcctDtls" => pages.page.account = account(&part).into(),
                "StmtGnlDtls" => general(&part, pages),
                "AcctBaseCcyTtlAmts" | "TtlVals" => {
                    let [of_page, of_all] =
                        ["TtlHldgsValOfPg", "TtlHldgsValOfStmt"].map(|name| money(&part, name, pages));
                    let values = pages.page.values.get_or_insert_default();
                    values.of_page.extend(of_page);
                    values.of_statement.extend(of_all);
                }
                _ => {}
            }
        }
        if pages.page.account.is_empty() || pages.page.date.is_none() {
            pages.fault(xml.line(), "it lacks its account or its date");
        }
        pages.end()?;
    }
    Ok(())
}

fn account(part: &Element) -> &str {
    part.any(&["Id", "Id/Prtry/Id", "Id/SmplId/Prtry/Id", "Prtry/Id"]).unwrap_or_default()
}

fn general(part: &Element, pages: &mut Pages) {
    let day = part.any(&["StmtDtTm/Dt", "StmtDtTm/DtTm"]).unwrap_or_default();
    let basis = part.any(&["StmtBsis/Cd", "StmtBsis"]).unwrap_or_default();
    pages.page.date = pages.known(date(day), part.line, day, "a date");
    pages.page.number = basis.into();
    pages.page.values.get_or_insert_default().is_by_trade_date = basis == "TRAD";
    if part.any(&["UpdTp/Cd", "UpdTp"]) == Some("DELT") {
        pages.fault(part.line, ONLY_CHANGES);
    }
}

fn number(text: &str, part: &Element, pages: &mut Pages) -> Option<Amount> {
    pages.known(Amount::read(text, '.'), part.line, text, "a number")
}

/// An amount, with `Sgn` beside it in all but the earliest versions.
fn money(part: &Element, path: &str, pages: &mut Pages) -> Option<Money> {
    let (mut currency, mut amount, mut is_negative) = ("", None, false);
    for (name, value) in part.fields() {
        match name.strip_prefix(path) {
            Some("" | "/Amt") => amount = number(value, part, pages),
            Some("/Ccy" | "/Amt/Ccy") => currency = value,
            Some("/Sgn") => is_negative = ["false", "0"].contains(&value),
            _ => {}
        }
    }
    Some((currency.into(), amount?.negated_if(is_negative)))
}

fn holding(part: &Element, pages: &mut Pages) -> Holding {
    let (mut holding, mut other, mut is_short) = (Holding { line: part.line, ..Holding::default() }, "", false);
    let (mut has_amounts, mut price_currency, mut is_price) = (false, "", true);
    for (path, value) in part.fields() {
        let (first, last) = (path.split('/').next().unwrap_or_default(), path.rsplit('/').next().unwrap_or_default());
        match (first, last) {
            ("FinInstrmId" | "FinInstrmDtls", "ISIN") => holding.security.isin = value.into(),
            ("FinInstrmId" | "FinInstrmDtls", "Desc" | "Nm") => {
                holding.security.name = value.split_whitespace().collect::<Vec<_>>().join(" ")
            }
            ("FinInstrmId" | "FinInstrmDtls", "Id") if path.contains("Othr") => other = value,
            ("FinInstrmId" | "FinInstrmDtls", "Cd" | "Prtry" | "Dmst" | "DmstIdSrc" | "PrtryIdSrc")
                if !other.is_empty() =>
            {
                holding.security.add_identifier(value, std::mem::take(&mut other));
            }
            ("FinInstrmAttrbts", "CurFctr") => holding.factor = number(value, part, pages),
            ("FinInstrmAttrbts" | "FinInstrmDtls", "DnmtnCcy") => holding.currency = value.into(),
            ("AggtBal", "ShrtLngInd") => is_short = value == "SHOR",
            ("AggtBal" | "AggtQty", "Unit" | "FaceAmt" | "AmtsdVal") => {
                let kind = match last {
                    "Unit" => "UNIT",
                    "FaceAmt" => "FAMT",
                    _ => "AMOR",
                };
                number(value, part, pages).into_iter().for_each(|quantity| holding.add_quantity(kind, quantity));
            }
            // Only a percentage that is no yield, or an amount that is no premium or discount, is a price.
            ("PricDtls", "Yldd") if value == "true" || value == "1" => (holding.price, is_price) = (None, false),
            ("PricDtls", "Cd" | "ValTp") if ["DISC", "PREM", "YIEL"].contains(&value) => {
                (holding.price, is_price) = (None, false)
            }
            ("PricDtls", "Ccy") => price_currency = value,
            ("PricDtls", "Amt" | "Rate") if holding.price.is_none() && is_price => {
                holding.price = number(value, part, pages).map(|price| (price_currency.into(), price))
            }
            ("InstrmCcyAmts" | "AcctBaseCcyAmts" | "HldgVal", _) => has_amounts = true,
            _ => {}
        }
    }
    if !other.is_empty() {
        holding.security.add_identifier("", other);
    }
    holding.quantity =
        holding.quantity.map(|(kind, quantity)| (kind, if is_short { -quantity.abs() } else { quantity }));
    if has_amounts {
        holding.values.extend(
            ["InstrmCcyAmts/HldgVal", "AcctBaseCcyAmts/HldgVal", "HldgVal"]
                .into_iter()
                .filter_map(|path| money(part, path, pages)),
        );
        let accrued = ["InstrmCcyAmts/AcrdIntrstAmt", "AcctBaseCcyAmts/AcrdIntrstAmt", "AcrdIntrstAmt"];
        holding.accrued.extend(accrued.into_iter().filter_map(|path| money(part, path, pages)));
    }
    holding
}
