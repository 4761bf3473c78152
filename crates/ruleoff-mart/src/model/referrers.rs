//! What a model of security or issuer details covers: the keys that other models' rows refer to.

use std::collections::BTreeSet;

use ruleoff_schema::Fingerprint;

use super::Slot;
use super::compiled::CompiledModel;
use super::definition::of_dates;
use super::needs::Needs;
use super::origin::Origin;

pub(crate) struct KeyScope {
    pub wants_held: bool,
    pub wants_all: bool,
    pub referrers: Vec<Referrer>,
}

/// How one model's rows name keys of a reference table: in a column, or by lookups.
pub(crate) struct Referrer {
    pub model: usize,
    pub column: Option<String>,
    pub lookups: Vec<usize>,
    pub needs: Needs,
}

/// Tells each model that covers what is held which models' rows refer to its table's keys.
pub(super) fn find_referrers(models: &mut [CompiledModel]) {
    for index in 0..models.len() {
        let model = &models[index];
        if !matches!(&model.origin, Origin::Keys(scope) if scope.wants_held) {
            continue;
        }
        let (mut ways, mut referrers) = (BTreeSet::new(), Vec::new());
        for (at, other) in models
            .iter()
            .enumerate()
            .filter(|(_, other)| other.table_relation().is_some() || other.is_of_keys() && other.base != model.base)
        {
            let key = &model.input_key[0];
            let column = other.inputs.contains(key).then(|| key.name.clone());
            let names_column = |on: &ruleoff_expr::Expression| {
                on.as_slot().is_some_and(|slot| other.slots[slot] == Slot::Input(key.name.clone()))
            };
            let finds = |&lookup: &usize| {
                other.lookups[lookup].table == model.base
                    && other.lookups[lookup].on.first().is_some_and(|on| !names_column(on))
            };
            let lookups: Vec<usize> = (0..other.lookups.len()).filter(finds).collect();
            let mut needs = other.rows_needs.clone();
            needs.inputs.extend(column.clone());
            for &lookup in &lookups {
                needs.add(&other.lookups[lookup].needs);
                needs.looked.entry(lookup).or_default();
            }
            // Models that refer alike count once, so that one more of them makes nothing stale.
            let rows = other.with_audience(
                other.filter_definition.and_all(&other.base_sources.0).and(of_dates(other.dates, other.since)),
            );
            let by_lookup = lookups.iter().map(|&lookup| &other.lookups[lookup]).map(|lookup| {
                lookup
                    .needs
                    .looked
                    .keys()
                    .fold(rows.and(lookup.definition), |way, &used| way.and_all(&other.lookups[used].sources.0))
            });
            let own: Vec<Fingerprint> = column.iter().map(|_| rows).chain(by_lookup).collect();
            if own.into_iter().filter(|way| ways.insert(way.0)).count() > 0 {
                referrers.push(Referrer { model: at, column, lookups, needs });
            }
        }
        let model = &mut models[index];
        (model.rows_definition, model.definition) =
            (model.rows_definition.and_all(&ways), model.definition.and_all(&ways));
        if let Origin::Keys(scope) = &mut model.origin {
            scope.referrers = referrers;
        }
    }
}
