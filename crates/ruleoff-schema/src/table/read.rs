//! Reads a file of `tables/`, which declares a table or adds to a built-in one.

use std::collections::BTreeMap;

use super::{Kind, Merge, Table, TableColumn, standard_columns};
use crate::document::{Keys, Node, Result, check_name};
use crate::edition::{former_default, is_later_column};
use crate::{Case, Date, Follows, Located, Sign, Type, suggestion};

const KEYS: &[&str] = &[
    "kind",
    "key",
    "columns",
    "additive",
    "money",
    "units",
    "merge",
    "max_age_days",
    "quote",
    "exclusive",
    "sequence",
    "total_row",
    "has_flows",
    "sign",
    "rolls_up_into",
];
const KINDS: [(&str, Kind); 3] = [("snapshot", Kind::Snapshot), ("event", Kind::Event), ("reference", Kind::Reference)];
/// A feed's `[publish]` section and a loaded file give these names another meaning.
const RESERVED: [&str; 10] =
    ["where", "mode", "duplicates", "unresolved", "once", "each", "requires", "negated", "procedure_mode", "batch_key"];

impl TableColumn {
    /// Whether a project's declaration is meant for this column, and just gives a default that it cannot have.
    fn is_miswritten_by(&self, declared: &TableColumn) -> bool {
        self.ty == declared.ty
            && declared.one_of.is_empty()
            && declared.default.as_ref().is_some_and(|default| !self.admits(default))
    }
}

impl Table {
    /// Reads a table file. With `built_in`, the file adds to that table.
    pub(crate) fn read(name: &str, document: Node, built_in: Option<Table>) -> Result<Table> {
        let is_ours = name.contains('.');
        let own_keys: &[&str] = match (name, &built_in) {
            _ if is_ours => &["derived", "made_by_feed", "calculated", "comes_in_parts"],
            ("entities", None) => &["money_in"],
            _ => &[],
        };
        let keys = document.keys(&[KEYS, own_keys].concat())?;
        let mut table = match built_in {
            Some(table) => table.extended(&keys)?,
            None => Table::declared(name, &keys)?,
        };
        table.made_by_feed = keys.get("made_by_feed", Node::text)?.map(|feed| feed.value);
        table.is_calculated = keys.or_default("calculated", Node::boolean)?;
        table.comes_in_parts = keys.or_default("comes_in_parts", Node::boolean)?;
        for name in keys.or_default("additive", Node::names)? {
            table.amount(&name)?.additive = true;
        }
        for name in keys.or_default("money", Node::names)? {
            table.amount(&name)?.money = true;
        }
        for name in keys.or_default("derived", Node::names)? {
            table.named(&name)?.is_derived = true;
        }
        if let Some(name) = keys.get("money_in", Node::text)? {
            table.money_in = Some(table.named(&name)?.name.clone());
        }
        for name in keys.or_default("units", Node::names)? {
            table.named(&name)?.is_unit = true;
        }
        let of_references = ["merge", "max_age_days", "exclusive", "quote", "units"];
        let of_snapshots = ["sequence", "rolls_up_into", "total_row", "sign", "has_flows"];
        for (key, kind) in of_references
            .map(|key| (key, Kind::Reference))
            .into_iter()
            .chain(of_snapshots.map(|key| (key, Kind::Snapshot)))
        {
            if let Some(node) = keys.node(key).filter(|_| table.kind != kind) {
                return Err(node.place().error(format!("`{key}` is for {kind} tables only")));
            }
        }
        table.exclusive = keys.get("exclusive", Node::boolean)?.unwrap_or(table.exclusive);
        table.rolls_up_into = keys.get("rolls_up_into", Node::text)?.or(table.rolls_up_into);
        if let Some(sequence) = keys.get("sequence", Node::names)? {
            sequence.iter().try_for_each(|name| table.named(name).map(drop))?;
            let is_counter =
                |name: &str| table.is_key(name) && table.column(name).is_some_and(|column| column.ty == Type::Integer);
            if let Some(first) = sequence.first().filter(|first| !is_counter(first)) {
                return Err(first.place.error("a sequence begins with an integer column of the key"));
            }
            table.sequence = sequence.into_iter().map(|name| name.value).collect();
        }
        let merge = keys.get("merge", |node| node.choice(&[("field", Merge::Field), ("row", Merge::Row)]))?;
        table.merge = merge.unwrap_or(table.merge);
        table.max_age_days = keys.get("max_age_days", Node::days)?.or(table.max_age_days);
        if let Some(quote) = keys.get("quote", Node::names)? {
            quote.iter().try_for_each(|name| table.named(name).map(drop))?;
            if let Some(first) = quote.first().filter(|_| table.merge != Merge::Row) {
                return Err(first.place.error("`quote` is for a table with `merge = \"row\"`"));
            }
            table.quote = quote.into_iter().map(|name| name.value).collect();
        }
        if let Some(sign) = keys.get("sign", |node| Sign::read(node, &table))? {
            table.sign = Some(sign);
        }
        table.has_flows = keys.get("has_flows", Node::boolean)?.unwrap_or(table.has_flows);
        if let Some(total) = keys.get("total_row", Node::text)? {
            if !matches!(&table.key[..], [only] if table.column(only).is_some_and(|key| key.ty == Type::Text)) {
                return Err(total.place.error("`total_row` is for a table whose key is one text"));
            }
            table.total_row = Some(total.value);
        }
        table.check_follows(&keys).map(|()| table)
    }

    fn check_follows(&self, keys: &Keys) -> Result<()> {
        for (name, _) in keys.or_default("columns", Node::entries)? {
            let Some(column) = self.column(&name) else { continue };
            let fits = |follows: &Follows| {
                self.kind == Kind::Reference
                    && self.is_attribute(&name)
                    && self.column(&follows.column).is_some_and(|followed| followed.ty == Type::Text)
                    && self.with_followed(&name).nth(self.columns.len()).is_none()
            };
            if !column.follows.as_ref().is_none_or(fits) && former_default(&self.name, &name).is_none() {
                let error = name.place.error(format!("`{}` cannot follow that column", name.value));
                return Err(error.hint("in a reference table, a column outside the key may follow another, of text"));
            }
        }
        Ok(())
    }

    fn declared(name: &str, keys: &Keys) -> Result<Table> {
        let kind = keys.require("kind", |node| node.choice(&KINDS))?;
        let columns = standard_columns(kind);
        let mut key = keys.require("key", Node::names)?;
        key.retain(|name| !columns.iter().any(|standard| standard.name == name.value));
        let names = key.iter().map(|name| name.value.clone()).collect();
        let mut table = Table {
            name: name.into(),
            kind,
            key: names,
            columns,
            merge: Merge::Field,
            max_age_days: None,
            quote: Vec::new(),
            total_row: None,
            has_flows: false,
            sign: None,
            exclusive: false,
            sequence: Vec::new(),
            rolls_up_into: None,
            money_in: None,
            made_by_feed: None,
            is_calculated: false,
            comes_in_parts: false,
        };
        table.add_columns(keys)?;
        for name in &key {
            if let ty @ (Type::Double | Type::Vector | Type::Labels) = table.named(name)?.ty {
                return Err(name
                    .place
                    .error(format!("a `{ty}` column cannot be part of a key"))
                    .hint("use a decimal or text"));
            }
        }
        if let Some(node) = keys.node("key").filter(|_| key.is_empty() && kind != Kind::Snapshot) {
            return Err(node.place().error(format!("a table of kind `{kind}` needs a key column of its own")));
        }
        if let Some(name) =
            key.iter().find(|name| kind == Kind::Reference && table.column(name).is_some_and(|column| column.optional))
        {
            return Err(name.place.error("the key of a reference table cannot be optional"));
        }
        if kind == Kind::Reference {
            table
                .columns
                .sort_by_key(|column| table.key.iter().position(|key| *key == column.name).unwrap_or(usize::MAX));
        }
        Ok(table)
    }

    fn extended(mut self, keys: &Keys) -> Result<Table> {
        let same_kind = keys.get("kind", |node| node.choice(&KINDS))?.is_none_or(|kind| kind == self.kind);
        let same_key = keys.get("key", Node::names)?.is_none_or(|key| key.iter().map(|k| &k.value).eq(&self.key));
        for (key, same) in [("kind", same_kind), ("key", same_key)] {
            if let Some(node) = keys.node(key).filter(|_| !same) {
                let error = node.place().error(format!("the {key} of the built-in table `{}` is fixed", self.name));
                return Err(error.hint("leave it out to add columns, or give your own table another name"));
            }
        }
        self.add_columns(keys)?;
        Ok(self)
    }

    fn add_columns(&mut self, keys: &Keys) -> Result<()> {
        for (name, node) in keys.or_default("columns", Node::entries)? {
            check_name(&name)?;
            if RESERVED.contains(&name.as_str()) {
                return Err(name.place.error(format!("`{}` is reserved, and cannot name a column", name.value)));
            }
            let column = read_column(&name, node)?;
            // Such a default is read afresh each time, so stored rows follow it.
            let takes_default = self.kind == Kind::Reference && self.is_attribute(&name);
            match self.columns.iter_mut().find(|known| known.name == name.value) {
                None => self.columns.push(column),
                Some(known)
                    if known.ty == column.ty
                        && (column.default.is_none() || takes_default && known.default.is_none())
                        && column.default.as_ref().is_none_or(|default| known.admits(default))
                        && (column.case.is_none() || column.case == known.case)
                        && (!column.is_entity || known.is_entity)
                        && (column.follows.is_none() && column.one_of.is_empty() && column.spellings.is_empty())
                        && (!column.optional || known.optional) =>
                {
                    known.default = known.default.take().or(column.default)
                }
                Some(known) if is_later_column(&self.name, &name) && !known.is_miswritten_by(&column) => {
                    *known = column
                }
                Some(known) => {
                    let message = format!("`{}` already has `{}`, of type {}", self.name, known.name, known.ty);
                    let hint = match &known.one_of[..] {
                        [] => "leave it out, or choose another name".into(),
                        values => format!("its values are {}; `one_of` lists others in their place", values.join(", ")),
                    };
                    return Err(name.place.error(message).hint(hint));
                }
            }
        }
        Ok(())
    }

    fn named(&mut self, name: &Located<String>) -> Result<&mut TableColumn> {
        match self.columns.iter().position(|column| column.name == name.value) {
            Some(index) => Ok(&mut self.columns[index]),
            None => {
                let error = name.place.error(format!("`{}` has no column `{}`", self.name, name.value));
                Err(error.hint(suggestion(name, self.column_names())))
            }
        }
    }

    fn amount(&mut self, name: &Located<String>) -> Result<&mut TableColumn> {
        let (is_key, is_ours) = (self.is_key(name), !self.is_open_to_files());
        match self.named(name)? {
            column if (column.ty.is_number() || column.ty == Type::Vector && is_ours) && !is_key => Ok(column),
            _ => Err(name.place.error(format!("`{}` is not an amount", name.value))),
        }
    }
}

fn read_column(name: &str, node: Node) -> Result<TableColumn> {
    if !node.is_table() {
        return Ok(TableColumn::new(name, node.column_type()?));
    }
    let keys = node.keys(&[
        "type",
        "default",
        "optional",
        "case",
        "entity",
        "one_of",
        "spellings",
        "follows",
        "values",
        "needed",
    ])?;
    let ty = keys.require("type", Node::column_type)?;
    match keys.get("default", Node::scalar)? {
        Some(default) if !spells(ty, &default) => {
            Err(default.place.error(format!("`{}` cannot be the default of a {ty} column", default.value)))
        }
        default => Ok(TableColumn {
            default: default.map(|text| text.value),
            optional: keys.or_default("optional", Node::boolean)?,
            case: keys.get("case", |node| node.choice(&Case::NAMES))?,
            is_entity: keys.or_default("entity", Node::boolean)?,
            one_of: keys.or_default("one_of", Node::names)?.into_iter().map(|value| value.value).collect(),
            spellings: keys.or_default("spellings", read_spellings)?,
            follows: Follows::read(&keys, |value| spells(ty, value))?,
            needed: keys.get("needed", Node::text)?.map(|text| text.value),
            ..TableColumn::new(name, ty)
        }),
    }
}

fn read_spellings(node: Node) -> Result<BTreeMap<String, String>> {
    node.entries()?.into_iter().map(|(spelling, value)| Ok((spelling.value, value.text()?.value))).collect()
}

fn spells(ty: Type, text: &str) -> bool {
    match ty {
        Type::Text => !text.is_empty(),
        Type::Integer => text.parse::<i64>().is_ok(),
        Type::Double => text.parse::<f64>().is_ok_and(f64::is_finite),
        Type::Boolean => text.parse::<bool>().is_ok(),
        Type::Date => text.parse::<Date>().is_ok(),
        Type::Timestamp | Type::Vector | Type::Labels => false,
        Type::Decimal { precision, scale } => {
            let digits = text.strip_prefix('-').unwrap_or(text);
            let (whole, fraction) = digits.split_once('.').unwrap_or((digits, ""));
            !whole.is_empty()
                && whole.bytes().chain(fraction.bytes()).all(|byte| byte.is_ascii_digit())
                && whole.trim_start_matches('0').len() <= usize::from(precision - scale)
                && fraction.len() <= usize::from(scale)
        }
    }
}
