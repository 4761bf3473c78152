//! ISO 20022's camt.053, a bank account's statement, in any version. Only booked entries count. A reversal's own
//! `CdtDbtInd` says which way its money went.

use std::io::BufRead;

use super::Reader;
use super::amount::Amount;
use super::pages::{Linking, Pages, date};
use crate::format::records::Element;
use crate::format::xml::Xml;
use crate::report::Refusal;

pub(super) const READER: Reader = Reader {
    noun: "camt.053 statement",
    recognises: |start| start.trim_start().starts_with('<') && start.contains("BkToCstmrStmt"),
    read,
};

/// Of an entry's details, which may list thousands of payments.
const DETAILS_BYTES: usize = 4 << 10;

/// A page's number, and whether more follow.
type Pagination = Option<(u32, bool)>;

pub(super) fn pagination(part: &Element, prefix: &str) -> Pagination {
    let get = |name: &str| part.get(&format!("{prefix}{name}"));
    Some((get("PgNb")?.parse().ok()?, matches!(get("LastPgInd"), Some("false" | "0"))))
}

pub(super) fn paginate(pagination: Pagination, pages: &mut Pages) {
    if let Some((page, has_more)) = pagination {
        (pages.page.page, pages.page.follows_another, pages.page.is_followed) = (Some(page), page > 1, has_more);
    }
}

fn read(text: Box<dyn BufRead>, pages: &mut Pages) -> Result<(), Refusal> {
    let (mut xml, mut part) = (Xml::new(text), Element::default());
    while xml.find(|name| name.starts_with("BkToCstmrStmt"))? {
        let (depth, mut of_message) = (xml.depth(), None);
        while xml.next_child(depth)? {
            match xml.name() {
                "GrpHdr" => of_message = xml.element(&mut part).map(|()| pagination(&part, "MsgPgntn/"))?,
                "Stmt" => {
                    pages.begin(xml.line())?;
                    paginate(of_message, pages);
                    Statement::default().read(&mut xml, &mut part, pages)?;
                    pages.end()?;
                }
                _ => {}
            }
        }
    }
    Ok(())
}

#[derive(Default)]
struct Statement {
    /// The end of its period, its latest balance and its making, for one that has no closing balance.
    dates: [Option<ruleoff_schema::Date>; 3],
    summary: Option<Element>,
    /// The number and the sum of its credits and of its debits: those that are booked, and all.
    counted: [[(u32, Amount); 2]; 2],
}

/// Signed, of a balance or an entry.
fn amount(part: &Element, pages: &mut Pages) -> Option<Amount> {
    let (text, side) = (part.get("Amt").unwrap_or_default(), part.get("CdtDbtInd").unwrap_or_default());
    let amount =
        pages.known(Amount::read(text, '.').filter(|amount| *amount >= Amount::ZERO), part.line, text, "an amount")?;
    let side =
        pages.known(["CRDT", "DBIT"].iter().position(|known| *known == side), part.line, side, "CRDT or DBIT")?;
    match part.get("Amt/Ccy") {
        Some(currency) if pages.page.currency.is_empty() => pages.page.currency = currency.into(),
        Some(currency) if pages.page.currency != currency => {
            let why = format!("an amount is in {currency}, and the account in {}", pages.page.currency);
            pages.fault(part.line, why);
        }
        _ => {}
    }
    Some(amount.negated_if(side == 1))
}

fn date_in(part: &Element, names: [&str; 2], pages: &mut Pages) -> Option<ruleoff_schema::Date> {
    let text = part.any(&names)?;
    pages.known(date(text), part.line, text, "a date")
}

impl Statement {
    fn read(mut self, xml: &mut Xml, part: &mut Element, pages: &mut Pages) -> Result<(), Refusal> {
        let depth = xml.depth();
        while xml.next_child(depth)? {
            xml.element_without_much_of("NtryDtls", DETAILS_BYTES, part)?;
            let text = || part.get(xml.name()).unwrap_or_default();
            match xml.name() {
                "Ntry" => self.entry(part, pages)?,
                "Bal" => self.balance(part, pages),
                "Id" => pages.page.number = text().into(),
                "ElctrncSeqNb" | "LglSeqNb" => pages.page.number = text().into(),
                "StmtPgntn" => paginate(pagination(part, ""), pages),
                "CreDtTm" => self.dates[2] = date(text()),
                "FrToDt" => self.dates[0] = part.get("ToDtTm").and_then(date),
                "Acct" => {
                    pages.page.account =
                        part.any(&["Id/IBAN", "Id/Othr/Id", "Id/BBAN", "Id/PrtryAcct/Id"]).unwrap_or_default().into();
                    pages.page.currency = part.get("Ccy").unwrap_or_default().into();
                }
                "TxsSummry" => self.summary = Some(part.clone()),
                _ => {}
            }
        }
        pages.page.date = pages.page.date.or(self.dates.into_iter().flatten().next());
        if pages.page.account.is_empty() || pages.page.date.is_none() || pages.page.currency.is_empty() {
            pages.fault(xml.line(), "it lacks its account, its currency or its date");
        }
        pages.page.linking = Linking::Page;
        // Banks differ in whether a page's summary is of the page.
        if !pages.page.follows_another && !pages.page.is_followed {
            self.check_summary(pages);
        }
        Ok(())
    }

    fn balance(&mut self, part: &Element, pages: &mut Pages) {
        let (kind, date) = (part.any(&["Tp/CdOrPrtry/Cd", "Tp/Cd"]), date_in(part, ["Dt/Dt", "Dt/DtTm"], pages));
        self.dates[1] = self.dates[1].max(date.filter(|_| kind != Some("FWAV")));
        match kind {
            Some(kind @ ("OPBD" | "PRCD"))
                if !pages.page.follows_another && (kind == "OPBD" || pages.page.opening.is_none()) =>
            {
                (pages.page.opening, pages.page.opening_date) = (amount(part, pages), date);
            }
            Some("CLBD") if !pages.page.is_followed => {
                (pages.page.closing, pages.page.date) = (amount(part, pages), date)
            }
            _ => {}
        }
    }

    fn entry(&mut self, part: &Element, pages: &mut Pages) -> Result<(), Refusal> {
        let Some(amount) = amount(part, pages) else { return Ok(()) };
        let is_booked = part.any(&["Sts", "Sts/Cd"]).is_none_or(|status| status == "BOOK");
        for counted in &mut self.counted[usize::from(!is_booked)..] {
            let (count, sum) = &mut counted[usize::from(part.get("CdtDbtInd") == Some("DBIT"))];
            (*count, *sum) = (*count + 1, *sum + amount.abs());
        }
        if !is_booked {
            return pages.pass_over(part.line);
        }
        let (booked, value) =
            (date_in(part, ["BookgDt/Dt", "BookgDt/DtTm"], pages), date_in(part, ["ValDt/Dt", "ValDt/DtTm"], pages));
        let code = ["BkTxCd/Domn/Cd", "BkTxCd/Domn/Fmly/Cd", "BkTxCd/Domn/Fmly/SubFmlyCd"].map(|name| part.get(name));
        let kind = if let [Some(domain), Some(family), Some(kind)] = code {
            [domain, family, kind].join("/")
        } else {
            part.get("BkTxCd/Prtry/Cd").unwrap_or_default().into()
        };
        let reference =
            part.get("NtryDtls/TxDtls/Refs/EndToEndId").filter(|id| *id != "NOTPROVIDED").or(part.get("NtryRef"));
        let description = part.any(&["AddtlNtryInf", "NtryDtls/TxDtls/RmtInf/Ustrd", "NtryDtls/TxDtls/AddtlTxInf"]);
        pages
            .entry(part.line, amount, booked)
            .some("value_date", value)
            .text("type", &kind)
            .some("reference", reference);
        pages.some("bank_reference", part.get("AcctSvcrRef")).some("description", description).give()
    }

    /// A summary may count the entries that are not booked.
    fn check_summary(&self, pages: &mut Pages) {
        let Some(summary) = &self.summary else { return };
        for (group, noun, sides) in
            [("TtlNtries", "entries", 0..2), ("TtlCdtNtries", "credits", 0..1), ("TtlDbtNtries", "debits", 1..2)]
        {
            let counts = self.counted.map(|counted| counted[sides.clone()].iter().map(|side| side.0).sum::<u32>());
            let sums = self.counted.map(|counted| counted[sides.clone()].iter().map(|side| side.1).sum::<Amount>());
            let stated = |name: &str| summary.get(&format!("{group}/{name}"));
            if let Some(count) =
                stated("NbOfNtries").filter(|count| !count.parse().is_ok_and(|count| counts.contains(&count)))
            {
                pages.fault(summary.line, format_args!("it has {} {noun}, but its summary says {count}", counts[0]));
            }
            if let Some(sum) =
                stated("Sum").and_then(|sum| Amount::read(sum, '.')).filter(|sum| !sums.contains(&sum.abs()))
            {
                pages.fault(
                    summary.line,
                    format_args!(
                        "its {noun} add up to {}, but its summary says {sum}: a difference of {}",
                        sums[0],
                        (sums[0] - sum).abs()
                    ),
                );
            }
        }
    }
}
