//! What SWIFT's and ISO 20022's statements of holdings have in common.

use super::amount::Amount;
use super::pages::{Page, Pages};
use crate::report::Refusal;

/// An amount and its currency.
pub(super) type Money = (String, Amount);

/// What a page's holdings are worth, and what it says that they are.
#[derive(Clone, Debug, Default)]
pub(crate) struct Values {
    pub is_by_trade_date: bool,
    pub of_page: Vec<Money>,
    pub of_statement: Vec<Money>,
    /// By currency: how many holdings have a value in it, the sum of those, and of their accrued income.
    sums: Vec<(String, u32, Amount, Amount)>,
    holdings: u32,
    valued: u32,
}

impl Values {
    /// Why a total is not that of the holdings. Some senders count accrued income in it.
    fn untied(pages: &[&Values], (currency, total): &Money, of: &str) -> Option<String> {
        let sums = || pages.iter().flat_map(|values| &values.sums).filter(|sum| sum.0 == *currency);
        let count = |part: fn(&Values) -> u32| pages.iter().map(|values| part(values)).sum::<u32>();
        let (sum, accrued): (Amount, Amount) = (sums().map(|sum| sum.2).sum(), sums().map(|sum| sum.3).sum());
        // Values in other currencies, or none at all, cannot be set against it.
        let can_tell = sums().map(|sum| sum.1).sum::<u32>() == count(|values| values.valued)
            && (count(|values| values.valued) > 0 || count(|values| values.holdings) == 0);
        (can_tell && ![sum, sum + accrued].contains(total)).then(|| {
            format!(
                "the holdings of its {of} add up to {currency} {sum}, but its total is {total}: a difference of {}",
                (sum - *total).abs()
            )
        })
    }

    /// With the page that it is on.
    pub(super) fn fault(pages: &[&Page]) -> Option<(usize, String)> {
        let all: Vec<&Values> = pages.iter().filter_map(|page| page.values.as_deref()).collect();
        all.iter().enumerate().find_map(|(nth, own)| {
            let of_page = own.of_page.iter().find_map(|total| Values::untied(&[own], total, "page"));
            let of_all = || {
                own.of_statement
                    .iter()
                    .filter(|_| nth + 1 == all.len())
                    .find_map(|total| Values::untied(&all, total, "pages"))
            };
            Some((nth, of_page.or_else(of_all)?))
        })
    }
}

/// How a statement names a security.
#[derive(Default)]
pub(super) struct Security {
    pub isin: String,
    /// Its best other identifier: the kind, and the identifier.
    pub other: (String, String),
    pub name: String,
}

impl Security {
    /// `scheme` is a country, or one of ISO's codes.
    pub fn add_identifier(&mut self, scheme: &str, id: &str) {
        let kind = match scheme {
            "US" | "CA" | "CUSP" => "CUSIP",
            "GB" | "IE" | "SEDL" => "SEDOL",
            "DE" | "WKNR" => "WKN",
            "CH" | "VALO" => "VALOR",
            "TS" | "TIKR" => "TICKER",
            "" => "OTHER",
            other => other,
        };
        let is_usual = |kind: &str| ["CUSIP", "SEDOL"].contains(&kind);
        if self.other.1.is_empty() || is_usual(kind) && !is_usual(&self.other.0) {
            self.other = (kind.into(), id.trim().into());
        }
    }

    /// One with no identifier goes by its name.
    pub fn tell(&self, pages: &mut Pages) {
        let is_unnamed = self.isin.is_empty() && self.other.1.is_empty() && !self.name.is_empty();
        let (kind, id) = if is_unnamed { ("DESCRIPTION", &self.name) } else { (&*self.other.0, &self.other.1) };
        pages.text("isin", &self.isin).text("other_id_type", kind).text("other_id", id).text("name", &self.name);
    }

    pub fn shown(&self) -> &str {
        [&self.isin, &self.other.1, &self.name]
            .into_iter()
            .find(|text| !text.is_empty())
            .map_or("a security", |text| text)
    }
}

#[derive(Default)]
pub(super) struct Holding {
    pub line: u32,
    pub security: Security,
    /// With its kind: `UNIT`, `FAMT` for a face amount, or `AMOR` for what is left of one.
    pub quantity: Option<(&'static str, Amount)>,
    pub factor: Option<Amount>,
    /// A percentage has no currency.
    pub price: Option<Money>,
    /// That it is denominated in.
    pub currency: String,
    pub values: Vec<Money>,
    pub accrued: Vec<Money>,
}

impl Holding {
    /// A face amount goes before the amortised one that stands beside it.
    pub fn add_quantity(&mut self, kind: &'static str, quantity: Amount) {
        if self.quantity.is_none_or(|(known, _)| known == "AMOR") {
            self.quantity = Some((kind, quantity));
        }
    }

    pub fn give(&self, pages: &mut Pages, sub_account: &str) -> Result<(), Refusal> {
        let Some((kind, quantity)) = self.quantity else {
            pages.fault(self.line, format_args!("{} has no quantity", self.security.shown()));
            return Ok(());
        };
        let of = |amounts: &[Money], currency: &str| {
            amounts.iter().find(|(known, _)| known == currency).map(|&(_, amount)| amount)
        };
        let totals = pages.page.values.get_or_insert_default();
        (totals.holdings, totals.valued) = (totals.holdings + 1, totals.valued + u32::from(!self.values.is_empty()));
        for (nth, (currency, value)) in
            self.values.iter().enumerate().filter(|(nth, (currency, _))| of(&self.values[..*nth], currency).is_none())
        {
            let place = totals.sums.iter().position(|sum| sum.0 == *currency).unwrap_or(totals.sums.len());
            // A damaged file may have any number of currencies.
            totals.sums.extend(
                (place == totals.sums.len() && place < 300 && nth < 300)
                    .then(|| (currency.clone(), 0, Amount::ZERO, Amount::ZERO)),
            );
            if let Some(sum) = totals.sums.get_mut(place) {
                (sum.1, sum.2, sum.3) =
                    (sum.1 + 1, sum.2 + *value, sum.3 + of(&self.accrued, currency).unwrap_or_default());
            }
        }

        // All its amounts are given in one currency: its own, if it has a value in that.
        let quoted_in = self
            .price
            .as_ref()
            .map(|(currency, _)| currency)
            .filter(|currency| !currency.is_empty())
            .unwrap_or(&self.currency);
        let has_all = |currency: &&String| {
            of(&self.values, currency).is_some() && (self.accrued.is_empty() || of(&self.accrued, currency).is_some())
        };
        let valued_in = || self.values.iter().map(|(currency, _)| currency);
        let currency =
            [quoted_in].into_iter().chain(valued_in()).find(has_all).or(valued_in().next()).unwrap_or(quoted_in);
        let currency = if currency.is_empty() {
            self.accrued.first().map_or(currency, |(currency, _)| currency)
        } else {
            currency
        };
        if !self.accrued.is_empty() && of(&self.accrued, currency).is_none() {
            pages.fault(
                self.line,
                format_args!("the accrued income of {} is not in {currency}, as its value is", self.security.shown()),
            );
        }
        let price =
            self.price.as_ref().filter(|_| quoted_in == currency || quoted_in.is_empty()).map(|&(_, price)| price);
        pages.record("holding", self.line).text("sub_account", sub_account);
        self.security.tell(pages);
        pages
            .some("quantity", Some(quantity))
            .text("quantity_type", kind)
            .some("factor", self.factor.filter(|_| kind == "FAMT"));
        pages.text("currency", currency).some("price", price).some("value", of(&self.values, currency));
        pages.some("accrued", of(&self.accrued, currency)).give()
    }
}

pub(super) const ONLY_CHANGES: &str = "it lists only what has changed, and a complete statement is needed";
