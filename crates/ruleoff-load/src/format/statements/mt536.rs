//! SWIFT's MT536, a statement of a safekeeping account's movements. A receipt adds to the holding and, against payment, takes cash.
//!
//! Senders mark a reversal in two ways: with the direction of what it reverses, or with its own. Where a security has an
//! opening and a closing balance, those tell which. Otherwise the first is taken.

use ruleoff_schema::{Date, StatementFormat};

use super::Reader;
use super::amount::Amount;
use super::holdings::{Money, Security};
use super::pages::{Numbering, Pages};
use super::swift::{self, Blocks, Field, Message};
use crate::report::Refusal;

pub(super) const READER: Reader = Reader {
    noun: "MT536 message",
    recognises: |start| {
        start.contains(":16R:GENL")
            && start.contains(":17B::ACTI/")
            && (start.contains(":69A::STAT/") || start.contains(":69B::STAT/"))
    },
    read: |text, pages| swift::read::<Mt536>(StatementFormat::Mt536, text, pages),
};

#[derive(Default)]
struct Mt536 {
    blocks: Blocks,
    has_body: bool,
    numbering: Numbering,
    holding: Holding,
    movement: Movement,
}

#[derive(Default)]
struct Holding {
    security: Security,
    opening: Option<Amount>,
    closing: Option<Amount>,
    net: Amount,
    reversals: Vec<Movement>,
}

#[derive(Default)]
struct Movement {
    line: u32,
    reference: String,
    kind: String,
    is_delivery: Option<bool>,
    is_reversal: bool,
    quantity: Option<(&'static str, Amount)>,
    amount: Option<Money>,
    price: Option<Money>,
    /// Effective settlement, trade and intended settlement.
    dates: [Option<Date>; 3],
}

impl Movement {
    /// As its direction says.
    fn change(&self) -> Amount {
        self.quantity.map_or(Amount::ZERO, |(_, quantity)| quantity.abs().negated_if(self.is_delivery == Some(true)))
    }
}

impl Mt536 {
    fn give(&mut self, movement: &Movement, is_turned: bool, pages: &mut Pages) -> Result<(), Refusal> {
        let (change, [settled, traded, intended]) = (movement.change().negated_if(is_turned), movement.dates);
        let (date, security) = (traded.or(settled).or(intended), &self.holding.security);
        if date.is_none() || movement.quantity.is_none() || movement.is_delivery.is_none() {
            pages.fault(
                movement.line,
                format_args!("a movement of {} lacks its date, its quantity or its direction", security.shown()),
            );
        }
        let cash = movement.amount.as_ref().map(|(_, amount)| amount.abs().negated_if(change > Amount::ZERO));
        let facts = format!("{:?} {change} {cash:?} {} {}", movement.dates, movement.is_reversal, movement.kind);
        let id = self.numbering.id([&*facts, security.shown(), &movement.reference, &self.blocks.sub_account]);
        let currency = movement.amount.as_ref().or(movement.price.as_ref()).map_or("", |(currency, _)| currency);
        let price =
            movement.price.as_ref().filter(|(own, _)| own.is_empty() || own == currency).map(|&(_, price)| price);
        pages.page.first_date = pages.page.first_date.into_iter().chain(date).min();
        pages.record_without_date("movement", movement.line).text("sub_account", &self.blocks.sub_account);
        security.tell(pages);
        // Each page counts its like movements from one.
        let page = pages
            .page
            .page
            .filter(|&page| page > 1 && movement.reference.is_empty())
            .map(|page| format!("-{page}"))
            .unwrap_or_default();
        pages
            .text("movement_id", &format!("{}-{id}{page}", date.unwrap_or(Date::ALWAYS)))
            .text("reference", &movement.reference);
        pages.some("date", date).some("settle_date", settled.or(intended)).text("transaction_type", &movement.kind);
        pages
            .text("direction", if movement.is_delivery == Some(true) { "DELI" } else { "RECE" })
            .some("is_reversal", Some(movement.is_reversal));
        pages.some("quantity", Some(change)).text("currency", currency).some("amount", cash).some("price", price).give()
    }

    fn end_holding(&mut self, line: u32, pages: &mut Pages) -> Result<(), Refusal> {
        let reversals = std::mem::take(&mut self.holding.reversals);
        let (Holding { opening, closing, net, .. }, reversed) =
            (&self.holding, reversals.iter().map(Movement::change).sum::<Amount>());
        let ties = |net: Amount| opening.zip(*closing).is_none_or(|(opening, closing)| opening + net == closing);
        let is_turned = ties(*net - reversed) || !ties(*net + reversed);
        if let Some((opening, closing)) = opening.zip(*closing).filter(|_| is_turned && !ties(*net - reversed)) {
            let (name, reached) = (self.holding.security.shown(), opening + *net - reversed);
            pages.fault(line, format_args!("{name} opens with {opening}, and its movements lead to {reached}, but it closes with {closing}: a difference of {}", (reached - closing).abs()));
        }
        reversals.iter().try_for_each(|movement| self.give(movement, is_turned, pages))
    }
}

impl Message for Mt536 {
    fn starts(field: &Field) -> bool {
        Blocks::starts(field)
    }

    fn field(&mut self, field: &Field, pages: &mut Pages) -> Result<(), Refusal> {
        let ((qualifier, value), holding, movement) = (field.qualified(), &mut self.holding, &mut self.movement);
        match (self.blocks.innermost(), field.tag, qualifier) {
            ("GENL", "69A" | "69B", "STAT") => {
                pages.page.date = field.date(value.split_once('/').map_or("", |(_, last)| last), pages);
                pages.page.number.push_str(value);
            }
            (_, "16R", _) if field.text == "FIN" => (*holding, self.has_body) = (Holding::default(), true),
            ("FIN", "35B", _) => holding.security = field.security(),
            ("FIN", "93B", "FIOP" | "INOP") if holding.opening.is_none() => {
                holding.opening = field.quantity(value, pages).map(|(_, quantity)| quantity)
            }
            ("FIN", "93B", "FICL" | "INCL") if holding.closing.is_none() => {
                holding.closing = field.quantity(value, pages).map(|(_, quantity)| quantity)
            }
            (_, "16R", _) if field.text == "TRAN" => *movement = Movement { line: field.line, ..Movement::default() },
            ("LINK", "20C", _) if movement.reference.is_empty() && value != "NONREF" => {
                movement.reference = value.into()
            }
            ("TRANSDET", "36B", "PSTA") if movement.quantity.is_none_or(|(kind, _)| kind == "AMOR") => {
                movement.quantity = field.quantity(value, pages)
            }
            ("TRANSDET", "19A", "PSTA") => movement.amount = field.money(value, pages),
            ("TRANSDET", "90A" | "90B", "DEAL") => movement.price = field.price(value, pages),
            ("TRANSDET", "22F", "TRAN") => movement.kind = value.into(),
            ("TRANSDET", "22H", "REDE") => {
                movement.is_delivery = ["RECE", "DELI"].iter().position(|known| *known == value).map(|nth| nth == 1)
            }
            ("TRANSDET", "25D", "MOVE") => movement.is_reversal = value == "REVE",
            ("TRANSDET", "98A" | "98C" | "98E", _) => {
                if let Some(nth) = ["ESET", "TRAD", "SETT"].iter().position(|known| *known == qualifier) {
                    movement.dates[nth] = field.date(value, pages);
                }
            }
            ("TRAN", "16S", _) if movement.is_reversal => holding.reversals.push(std::mem::take(movement)),
            ("TRAN", "16S", _) => {
                let movement = std::mem::take(movement);
                holding.net += movement.change();
                self.give(&movement, false, pages)?;
            }
            ("FIN", "16S", _) => self.end_holding(field.line, pages)?,
            _ => {}
        }
        self.blocks.field(field, pages);
        Ok(())
    }

    fn end(self, line: u32, is_marked: bool, pages: &mut Pages) -> Result<(), Refusal> {
        self.blocks.end(line, is_marked, self.has_body, pages);
        Ok(())
    }
}
