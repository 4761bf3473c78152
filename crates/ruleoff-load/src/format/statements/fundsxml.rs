//! FundsXML 4. It gives a record for each fund, each of its net assets and those of its share classes, and each position.
//! A position names its asset by an id that holds only within the file, and the assets come last.

use std::io::BufRead;

use super::Reader;
use super::pages::Pages;
use crate::format::records::Element;
use crate::format::xml::Xml;
use crate::report::{Refusal, Reject};

pub(super) const READER: Reader = Reader {
    noun: "fund of FundsXML",
    recognises: |start| start.trim_start().starts_with('<') && start.contains("FundsXML4"),
    read,
};

/// Of what a position holds in turn, as another fund does.
const UNDERLYING_BYTES: usize = 1 << 10;

fn read(text: Box<dyn BufRead>, pages: &mut Pages) -> Result<(), Refusal> {
    let (mut xml, mut part) = (Xml::new(text), Element::default());
    let mut read_all = || {
        while xml.find(|name| ["DataOperation", "Funds", "AssetMasterData"].contains(&name))? {
            let (depth, is_assets) = (xml.depth(), xml.name() == "AssetMasterData");
            if xml.name() == "DataOperation" {
                xml.element(&mut part)?;
                if part.get("DataOperation") == Some("DELETE") {
                    return Err(Reject::new(
                        "it deletes an earlier delivery",
                        "take that load back with `ruleoff undo`",
                    )
                    .on_line(part.line)
                    .into());
                }
                continue;
            }
            while xml.next_child(depth)? {
                if is_assets {
                    asset(&mut xml, &mut part, pages)?
                } else {
                    Fund::default().read(&mut xml, &mut part, pages)?
                }
            }
        }
        Ok(())
    };
    // Without the assets at its end, none of its funds is whole.
    read_all().inspect_err(|_| pages.page.account.clear())
}

fn asset(xml: &mut Xml, part: &mut Element, pages: &mut Pages) -> Result<(), Refusal> {
    xml.element(part)?;
    let mut known = Element::default();
    let detail = |end: &str| {
        part.fields()
            .find(|(path, _)| path.starts_with("AssetDetails/") && path.splitn(3, '/').nth(2) == Some(end))
            .map(|(_, value)| value)
    };
    let own = [
        ("isin", "Identifiers/ISIN"),
        ("name", "Name"),
        ("asset_type", "AssetType"),
        ("asset_currency", "Currency"),
        ("country", "Country"),
    ];
    let details =
        [("contract_size", "ContractSize"), ("maturity_date", "MaturityDate"), ("coupon", "Coupon/InterestRate")];
    for (name, value) in
        own.map(|(name, path)| (name, part.get(path))).into_iter().chain(details.map(|(name, end)| (name, detail(end))))
    {
        known.push(name, value.unwrap_or_default());
    }
    pages.remember(part.get("UniqueID").unwrap_or_default(), &known);
    Ok(())
}

/// Of the amounts at a path, each of which has its currency before it.
fn amounts(part: &Element, is_it: impl Fn(&str) -> bool) -> impl Iterator<Item = (&str, &str)> {
    let pairs = part.fields().zip(part.fields().skip(1));
    pairs
        .filter(move |((first, _), (path, _))| is_it(path) && first.strip_prefix(path) == Some("/ccy"))
        .map(|((_, currency), (_, amount))| (currency, amount))
}

/// The first that it has, such as an LEI or an ISIN.
fn identifier(part: &Element) -> &str {
    let other = || part.fields().find(|(path, value)| !path.contains('/') && !value.is_empty()).map(|(_, value)| value);
    part.any(&["LEI", "ISIN"]).or_else(other).unwrap_or_default()
}

#[derive(Default)]
struct Fund {
    name: String,
    /// The dates on which it has net assets of its own. Its classes' count only on those.
    valued: hashbrown::HashSet<String>,
}

impl Fund {
    fn read(mut self, xml: &mut Xml, part: &mut Element, pages: &mut Pages) -> Result<(), Refusal> {
        let depth = xml.depth();
        pages.begin(xml.line())?;
        while xml.next_child(depth)? {
            match xml.name() {
                "Identifiers" => pages.page.account = xml.element(part).map(|()| identifier(part).into())?,
                "Names" => {
                    self.name = xml.element(part).map(|()| part.get("OfficialName").unwrap_or_default().into())?
                }
                "Currency" => {
                    let currency = xml.element(part).map(|()| part.get("Currency").unwrap_or_default())?;
                    if pages.page.account.is_empty() {
                        pages.page.account.clone_from(&self.name);
                    }
                    pages.page.currency = currency.into();
                    pages
                        .record_without_date("fund", part.line)
                        .text("name", &self.name)
                        .text("currency", currency)
                        .give()?;
                }
                // Each subfund is a fund of its own.
                "Subfunds" => {
                    while xml.next_child(depth + 1)? {
                        Fund::default().read(xml, part, pages)?;
                    }
                }
                "FundDynamicData" | "SingleFund" | "ShareClasses" => self.contents(xml, part, pages)?,
                _ => {}
            }
        }
        pages.end()
    }

    fn contents(&mut self, xml: &mut Xml, part: &mut Element, pages: &mut Pages) -> Result<(), Refusal> {
        let depth = xml.depth();
        while xml.next_child(depth)? {
            match xml.name() {
                "Portfolios" | "ShareClasses" => self.contents(xml, part, pages)?,
                "TotalAssetValues" => self.values("ALL", xml, part, pages)?,
                "Portfolio" => portfolio(xml, part, pages)?,
                "ShareClass" => {
                    let mut class = String::new();
                    while xml.next_child(depth + 1)? {
                        match xml.name() {
                            "Identifiers" => {
                                class =
                                    xml.element(part).map(|()| part.get("ISIN").unwrap_or(identifier(part)).into())?
                            }
                            "Names" if class.is_empty() => {
                                class =
                                    xml.element(part).map(|()| part.get("OfficialName").unwrap_or_default().into())?
                            }
                            "TotalAssetValues" => self.values(&class, xml, part, pages)?,
                            _ => {}
                        }
                    }
                }
                _ => {}
            }
        }
        Ok(())
    }

    /// An estimate or a technical value is passed over.
    fn values(&mut self, class: &str, xml: &mut Xml, part: &mut Element, pages: &mut Pages) -> Result<(), Refusal> {
        let depth = xml.depth();
        while xml.next_child(depth)? {
            xml.element(part)?;
            let value = amounts(part, |path| path == "TotalNetAssetValue/Amount")
                .find(|(currency, _)| *currency == pages.page.currency);
            let date = part.get("NavDate").unwrap_or_default();
            if part.get("TotalAssetNature").is_some_and(|nature| nature != "OFFICIAL") {
                pages.pass_over(part.line)?;
            } else if value.is_none() && !self.valued.contains(date) {
                let why =
                    format!("its net assets of {date} are not given in its own currency, {}", pages.page.currency);
                pages.fault(part.line, why);
            } else {
                self.valued.extend((class == "ALL").then(|| date.into()));
                pages.record_without_date("nav", part.line).text("date", date).text("share_class", class);
                pages
                    .some("net_assets", value.map(|(_, amount)| amount))
                    .some("units", part.get("SharesOutstanding"))
                    .give()?;
            }
        }
        Ok(())
    }
}

fn portfolio(xml: &mut Xml, part: &mut Element, pages: &mut Pages) -> Result<(), Refusal> {
    let (depth, mut date) = (xml.depth(), String::new());
    while xml.next_child(depth)? {
        if xml.name() == "NavDate" {
            date = xml.element(part).map(|()| part.get("NavDate").unwrap_or_default().into())?;
        } else if xml.name() == "Positions" {
            pages.record_without_date("positions", xml.line()).text("date", &date).give()?;
            while xml.next_child(depth + 1)? {
                xml.element_without_much_of("Underlyings", UNDERLYING_BYTES, part)?;
                position(part, &date, pages)?;
            }
        }
    }
    Ok(())
}

fn position(part: &Element, date: &str, pages: &mut Pages) -> Result<(), Refusal> {
    let (id, isin, base) =
        (part.get("UniqueID").unwrap_or_default(), part.get("Identifiers/ISIN"), pages.page.currency.clone());
    let values = || amounts(part, |path| path == "TotalValue/Amount");
    let value_in = |wanted: &str| values().find(|(currency, _)| *currency == wanted).map(|(_, amount)| amount);
    // Each kind of position has an element of its own, with its own name for the quantity.
    let of_kind = |path: &str, ends: &[&str]| {
        path.split_once('/').is_some_and(|(kind, rest)| kind != "Underlyings" && ends.contains(&rest))
    };
    let quantity = part
        .fields()
        .find(|(path, _)| of_kind(path, &["Units", "Nominal", "Shares", "Contracts"]))
        .map(|(_, value)| value);
    let own = part.get("Currency").filter(|own| value_in(&base).or(value_in(own)).is_some());
    let currency = own.or(values().next().map(|(currency, _)| currency)).or(part.get("Currency")).unwrap_or_default();
    let price = amounts(part, |path| of_kind(path, &["Price/Amount"]))
        .find(|(own, _)| *own == currency)
        .map(|(_, price)| price);
    pages
        .record_without_date("position", part.line)
        .text("date", date)
        .text("unique_id", id)
        .some("isin", isin)
        .some("quantity", quantity);
    pages
        .text("currency", currency)
        .some("price", price)
        .some("value", value_in(&base))
        .some("value_local", value_in(currency));
    for (name, value) in
        pages.recall(id).into_iter().flat_map(Element::fields).filter(|(name, _)| *name != "isin" || isin.is_none())
    {
        pages.extra(name, value);
    }
    pages.give()
}
