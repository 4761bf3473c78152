//! Compiles a model's lookups: in reference tables, and in the batches or cells of its own entity and date.

use ruleoff_column::Heading;
use ruleoff_expr::Expression;
use ruleoff_schema::{
    DateRange, ENTITY_ID, Fingerprint, Kind, Located, Lookup, Merge, ProjectError, SOURCE, SourceRule, Table, Type,
};

use super::compile::{Draft, parse};
use super::definition::rules;
use super::needs::Needs;
use super::origin::{From, WHOLE_TABLE};
use super::relation::Relation;
use crate::frame::{MEMBER_ID, MEMBER_PATH};

type Result<T> = std::result::Result<T, ProjectError>;

/// The place among a model's lookups of the one that `fx` makes.
pub(crate) const FX: usize = 0;
pub(crate) const FX_NAME: &str = "fx()";
/// In a model from a reference table, the place of the lookup that gives the table's own columns.
pub(crate) const SELF: usize = 1;

pub(crate) struct CompiledLookup {
    pub name: String,
    /// Or a model.
    pub table: String,
    /// The name that its rows are kept under.
    pub stored_as: String,
    /// Where it is no reference table: its batches or cells. The key then starts with the entity.
    pub relation: Option<Relation>,
    pub columns: Vec<Heading>,
    pub key: Vec<Heading>,
    pub on: Vec<Expression>,
    pub at: Option<Expression>,
    /// Whether it may look at other days than the cell's, and if so how far back at most.
    pub any_date: bool,
    pub look_back_days: Option<u32>,
    /// In a report at another day: the lookup that reads the table's units at their own date.
    pub units_from: Option<usize>,
    pub optional: bool,
    pub sources: SourceRule,
    /// The model chose those sources itself.
    pub has_own_rule: bool,
    pub only_source: Option<String>,
    pub next_source: bool,
    pub max_age_days: Option<u32>,
    /// Of finding its row.
    pub needs: Needs,
    pub definition: Fingerprint,
}

impl CompiledLookup {
    fn new(name: &str, table: &str, columns: Vec<Heading>, key: Vec<Heading>) -> CompiledLookup {
        CompiledLookup {
            name: name.into(),
            table: table.into(),
            stored_as: table.into(),
            relation: None,
            columns,
            key,
            on: Vec::new(),
            at: None,
            any_date: false,
            look_back_days: None,
            units_from: None,
            optional: true,
            sources: SourceRule::default(),
            has_own_rule: false,
            only_source: None,
            next_source: false,
            max_age_days: None,
            needs: Needs::default(),
            definition: Fingerprint::of(table),
        }
    }

    /// The days that it may look at, for cells whose dates are in `window`.
    pub fn days_read(&self, window: DateRange) -> DateRange {
        match self.look_back_days {
            _ if !self.any_date => window,
            Some(days) => DateRange { first: window.first.plus(-i64::from(days)), ..window },
            None => DateRange::ALL,
        }
    }

    pub fn type_of(&self, column: &str) -> Option<Type> {
        self.columns.iter().find(|heading| heading.name == column).map(|heading| heading.ty)
    }
}

impl Draft<'_> {
    fn in_reference(&self, name: &str, table: &Table, max_age_days: Option<u32>) -> CompiledLookup {
        let (max_age_days, merges_rows) = (max_age_days.or(table.max_age_days), table.merge == Merge::Row);
        let definition =
            Fingerprint::of(&table.name).and(merges_rows).and_all(table.max_age_days).and_all(max_age_days);
        CompiledLookup {
            sources: self.project.source_rule(&table.name, Some(self.model)),
            has_own_rule: self.model.sources.contains_key(&table.name),
            max_age_days,
            definition: table.with_quote(definition),
            ..CompiledLookup::new(name, &table.name, Heading::of_table(table), Heading::key_of(table))
        }
    }

    /// With the expressions for the part of its key that goes without saying.
    fn in_own_day(&self, lookup: &Lookup, from: From) -> Result<(CompiledLookup, Vec<String>)> {
        let (mut relation, mut columns, mut key) = from.rows(self.project, self.model);
        let is_member = |heading: &Heading| {
            [MEMBER_ID, MEMBER_PATH].contains(&heading.name.as_str())
                && self.project.tables[&from.base()].column(&heading.name).is_none()
        };
        let has_members = key.iter().any(|heading| heading.name == MEMBER_PATH && is_member(heading));
        key.retain(|heading| !is_member(heading));
        columns.retain(|heading| !is_member(heading));
        let mut implied = vec![(ENTITY_ID, ENTITY_ID.to_string())];
        let mut sources = SourceRule::default();
        let stored_as = self.project.stored_name(&lookup.table).to_string();
        let mut definition = Fingerprint::of(&stored_as);
        match (from, &mut relation) {
            (From::Table(table), Relation::Table { rule, only, .. }) => {
                if let Some(source) = &lookup.source {
                    (*rule, *only) = (SourceRule::of([source]), true);
                }
                sources = rule.clone();
                if lookup.on.is_empty() {
                    columns.retain(|heading| !key.contains(heading) || heading.name == SOURCE);
                    key.clear();
                }
                // How a composite's rows are chosen, scaled and merged.
                definition = definition.and(rules(self.project, self.model, &[])).and(table.meaning(|_| true));
                definition = definition.and_all(&table.total_row);
            }
            (From::Model(_, other), _) => {
                lookup.check_key(&key.iter().map(|heading| heading.name.clone()).collect::<Vec<_>>())?;
                if other.is_for_whole_table {
                    implied[0].1 = format!("'{WHOLE_TABLE}'");
                }
                // In a composite, each member's row finds that member's.
                if has_members && self.model.group_by.is_none() && self.compiled.key.iter().any(is_member) {
                    implied.push((MEMBER_PATH, format!("coalesce({MEMBER_PATH}, '')")));
                }
            }
            (From::Table(_), Relation::Cells(_)) => {}
        }
        key.splice(0..0, implied.iter().map(|(name, _)| Heading::new(*name, Type::Text)));
        let own_day = CompiledLookup::new(&lookup.name, &lookup.table, columns, key);
        let implied = implied.into_iter().map(|(_, text)| text).collect();
        let has_own_rule = lookup.source.is_some() || self.model.sources.contains_key(&lookup.table);
        Ok((
            CompiledLookup { relation: Some(relation), stored_as, has_own_rule, sources, definition, ..own_day },
            implied,
        ))
    }

    pub(super) fn add_fx(&mut self) {
        let mut rates = self.in_reference(FX_NAME, &self.project.tables["fx_rates"], None);
        rates.definition = rates.definition.and_all(&self.project.fx_via);
        self.compiled.lookups.push(rates);
    }

    pub(super) fn add_lookup(&mut self, lookup: &Lookup) -> Result<()> {
        let text = |value: String| Located { value, place: lookup.name.place.clone() };
        let table = self.project.tables.get(&lookup.table);
        let model = || self.models.iter().enumerate().find(|(_, model)| model.name == lookup.table);
        let (mut added, implied) = match (table, model()) {
            (Some(table), _) if table.kind == Kind::Reference => {
                (self.in_reference(&lookup.name, table, lookup.max_age_days), Vec::new())
            }
            (Some(table), _) => self.in_own_day(lookup, From::Table(table))?,
            (None, Some((place, model))) => self.in_own_day(lookup, From::Model(place, model))?,
            (None, None) => return Err(lookup.name.place.error(format!("there is no model `{}`", lookup.table))),
        };
        let on: Vec<Located<String>> = implied.into_iter().map(text).chain(lookup.on.iter().cloned()).collect();
        let at = lookup.recast_at.map(|day| text(format!("date '{day}'"))).or(lookup.at.clone());
        // Rounding 1.5 to an integer key would find the wrong row.
        let exact = |ty: Type| if ty.is_exact() { Type::Decimal { precision: 38, scale: 18 } } else { ty };
        let keys: Vec<Type> = added.key.iter().map(|heading| exact(heading.ty)).collect();
        for (text, ty) in on.iter().zip(keys).chain(at.iter().map(|at| (at, Type::Date))) {
            let part = self.per_row(&parse(text)?, text, ty)?;
            added.needs.add(&part.needs);
            added.definition = added.definition.and(part.definition);
            added.on.push(part.expression);
        }
        added.at = added.on.pop_if(|_| at.is_some());
        added.definition = added.definition.and(lookup.optional).and_all(&lookup.source);
        added.look_back_days = lookup.look_back_days.filter(|_| lookup.recast_at.is_none());
        if lookup.next_source || added.look_back_days.is_some() {
            added.definition = added.definition.and(lookup.next_source).and_all(added.look_back_days);
        }
        let has_units = table.is_some_and(|table| table.columns.iter().any(|column| column.is_unit));
        let units_from = (lookup.recast_at.is_some() && has_units).then_some(self.compiled.lookups.len() + 1);
        self.compiled.lookups.push(CompiledLookup {
            any_date: added.at.is_some(),
            optional: lookup.optional,
            only_source: lookup.source.clone(),
            next_source: lookup.next_source,
            units_from,
            ..added
        });
        let name = text(format!("{}, for its units", lookup.name.value));
        units_from.map_or(Ok(()), |_| self.add_lookup(&Lookup { name, recast_at: None, ..lookup.clone() }))
    }

    /// A lookup that was added for its units need find its keys only if any is read.
    pub(super) fn spare_unread_units(&mut self) {
        let model = &mut self.compiled;
        for units in model.lookups.iter().filter_map(|lookup| lookup.units_from).collect::<Vec<_>>() {
            let mut needs = model.fields.iter().map(|field| &field.needs).chain([&model.rows_needs]);
            model.lookups[units].optional |= !needs.any(|needs| needs.looked.contains_key(&units));
        }
    }
}
