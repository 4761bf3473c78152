//! SWIFT's MT535, a statement of holdings. Each block `FIN` is a holding, whose aggregate balance counts and whose
//! sub-balances only part that.

use ruleoff_schema::StatementFormat;

use super::Reader;
use super::holdings::{Holding, ONLY_CHANGES};
use super::pages::Pages;
use super::swift::{self, Blocks, Field, Message};
use crate::report::Refusal;

pub(super) const READER: Reader = Reader {
    noun: "MT535 message",
    recognises: |start| {
        start.contains(":16R:GENL")
            && (start.contains(":98A::STAT/") || start.contains(":98C::STAT/") || start.contains(":98E::STAT/"))
            && (start.contains(":22F::STTY/") || start.contains("::AGGR/") || start.contains(":17B::ACTI//N"))
    },
    read: |text, pages| swift::read::<Mt535>(StatementFormat::Mt535, text, pages),
};

#[derive(Default)]
struct Mt535 {
    blocks: Blocks,
    holding: Holding,
    has_body: bool,
}

impl Message for Mt535 {
    fn starts(field: &Field) -> bool {
        Blocks::starts(field)
    }

    fn field(&mut self, field: &Field, pages: &mut Pages) -> Result<(), Refusal> {
        let ((qualifier, value), holding) = (field.qualified(), &mut self.holding);
        pages.page.values.get_or_insert_default();
        match (self.blocks.innermost(), field.tag, qualifier) {
            ("GENL", "98A" | "98C" | "98E", "STAT") => pages.page.date = field.date(value, pages),
            ("GENL", "22F", "CODE") if value == "DELT" => pages.fault(field.line, ONLY_CHANGES),
            (_, "16R", _) if field.text == "FIN" => {
                (*holding, self.has_body) = (Holding { line: field.line, ..Holding::default() }, true)
            }
            ("FIN", "35B", _) => holding.security = field.security(),
            ("FIN", "93B", "AGGR") => field
                .quantity(value, pages)
                .into_iter()
                .for_each(|(kind, quantity)| holding.add_quantity(kind, quantity)),
            ("FIN", "90A" | "90B", "MRKT" | "INDC") if holding.price.is_none() => {
                holding.price = field.price(value, pages)
            }
            ("FIN", "19A", "HOLD") => holding.values.extend(field.money(value, pages)),
            ("FIN", "19A", "ACRU") => holding.accrued.extend(field.money(value, pages)),
            ("FIA", "92A", "CUFC") => holding.factor = field.amount(value, pages),
            ("FIA", "11A", "DENO") => holding.currency = value.into(),
            ("FIN", "16S", _) => holding.give(pages, &self.blocks.sub_account)?,
            ("ADDINFO", "19A", "HOLP" | "HOLS") => {
                let (total, values) = (field.money(value, pages), pages.page.values.get_or_insert_default());
                if qualifier == "HOLP" { &mut values.of_page } else { &mut values.of_statement }.extend(total);
                self.has_body = true;
            }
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
