//! Completes a record with what its transaction says, and with its identifiers in the order that they are tried.

use std::borrow::Cow;

use super::{accounts, parse_date};
use crate::format::records::Element;
use crate::report::Reject;
use crate::rows::identifiers::Identifier;

/// Fields that are read here and not through the map.
pub(super) const DIRECT: [&str; 18] = [
    "entityId",
    "effectiveDate",
    "sourceName",
    "underlyingType",
    "procedureMode",
    "updateSwitch",
    "primaryAssetId",
    "primaryAssetType",
    "cusip",
    "isin",
    "sedol",
    "ticker",
    "id",
    "idType",
    "battingOrder",
    "xrefAccountId",
    "xrefAccountIdType",
    "entityBattingOrder",
];
const CROSS_REFERENCES: &str = "xrefIdentifiers/";

pub(super) fn is_read_directly(name: &str) -> bool {
    DIRECT.contains(&name)
        || [CROSS_REFERENCES, accounts::CROSS_REFERENCES, "ruleoff_"].iter().any(|start| name.starts_with(start))
}

/// What a transaction says of all its records.
#[derive(Default)]
pub(super) struct Fixed<'t> {
    /// A record may leave these out, and may not say otherwise.
    pub fields: Vec<(&'t str, &'t str)>,
    /// The kind and identifier for a record that has none.
    pub security: Option<(&'t str, &'t str)>,
    /// Where an account gives the entity, which then takes the place of the record's own.
    pub entity: Option<&'t str>,
    pub group: Option<&'t str>,
    pub sub_batch: Option<&'t str>,
    pub deletes: bool,
}

/// The fields under `prefix`, cut into a list each time that one of them comes again.
pub(super) fn repetitions<'e>(element: &'e Element, prefix: &str) -> Vec<Vec<(&'e str, &'e str)>> {
    let mut lists: Vec<Vec<(&str, &str)>> = Vec::new();
    for field in element.fields().filter(|(name, _)| name.starts_with(prefix)) {
        match lists.last_mut().filter(|list| !list.iter().any(|(name, _)| *name == field.0)) {
            Some(list) => list.push(field),
            None => lists.push(vec![field]),
        }
    }
    lists
}

/// The record itself or, given a child's name, a record for each such child.
pub(super) fn each<'e>(element: &'e Element, child: Option<&str>) -> Vec<Cow<'e, Element>> {
    let Some(prefix) = child.map(|child| format!("{child}/")) else { return vec![Cow::Borrowed(element)] };
    let with = |list: Vec<(&str, &str)>| {
        let mut one = element.emptied();
        element
            .fields()
            .filter(|(name, _)| !name.starts_with(&prefix))
            .chain(list)
            .for_each(|(name, value)| one.push(name, value));
        Cow::Owned(one)
    };
    Some(repetitions(element, &prefix).into_iter().map(with).collect::<Vec<_>>())
        .filter(|all| !all.is_empty())
        .unwrap_or(vec![Cow::Borrowed(element)])
}

fn identifiers(element: &Element) -> Vec<Identifier<'_>> {
    let primary = element.get("primaryAssetId").map(|id| Identifier {
        is_primary: true,
        ..Identifier::new(element.get("primaryAssetType").unwrap_or("INTERNAL"), id)
    });
    let named = ["cusip", "isin", "sedol", "ticker"]
        .into_iter()
        .filter_map(|kind| Some(Identifier::new(kind, element.get(kind)?)));
    let crossed = repetitions(element, CROSS_REFERENCES).into_iter().filter_map(|fields| {
        let field = |end: &str| {
            fields.iter().find(|(name, value)| name.ends_with(end) && !value.is_empty()).map(|&(_, value)| value)
        };
        Some(Identifier::new(field("/xIdType")?, field("/xId")?))
    });
    let typed = element.get("idType").zip(element.get("id")).map(|(kind, id)| Identifier::new(kind, id));
    let mut all: Vec<Identifier> = primary.into_iter().chain(named).chain(crossed).chain(typed).collect();
    if let Some(order) = element.get("battingOrder") {
        let is_named = |identifier: &Identifier, kind: &str| {
            kind.eq_ignore_ascii_case(identifier.kind)
                || identifier.is_primary && kind.eq_ignore_ascii_case("primaryAssetId")
        };
        all.sort_by_key(|identifier| {
            order.split([',', ':', ';', '|', ' ']).position(|kind| is_named(identifier, kind)).unwrap_or(usize::MAX)
        });
    }
    all
}

/// Also gives what is wrong with it, if it disagrees with its batch key.
pub(super) fn completed(element: &Element, fixed: &Fixed) -> (Element, Option<Reject>) {
    let (mut whole, mut fault) = (element.emptied(), None);
    for (name, value) in element.fields().filter(|&(name, _)| name != "entityId" || fixed.entity.is_none()) {
        match fixed.fields.iter().find(|(fixed, _)| *fixed == name) {
            Some(&(_, says))
                if !value.is_empty()
                    && value != says
                    && (name != "effectiveDate" || parse_date(value) != parse_date(says)) =>
            {
                fault = Some(
                    Reject::new(format!("disagrees with the batch key, which says {says}"), "correct one of them")
                        .in_cell(name, Some(value)),
                );
            }
            Some(_) => {}
            None => whole.push(if name == "updateSwitch" { "procedureMode" } else { name }, value),
        }
    }
    fixed.fields.iter().for_each(|(name, value)| whole.push(name, value));
    if let Some(entity) = fixed.entity.filter(|_| whole.get("entityId").is_none()) {
        whole.push("entityId", entity);
    }
    if fixed.deletes && whole.get("procedureMode").is_none() {
        whole.push("procedureMode", "DELETE");
    }
    let mut identifiers = identifiers(element);
    identifiers.extend(fixed.security.filter(|_| identifiers.is_empty()).map(|(kind, id)| Identifier::new(kind, id)));
    if !identifiers.is_empty() {
        whole.push("ruleoff_security_id", &Identifier::join(identifiers));
    }
    fixed.group.iter().for_each(|group| whole.push("ruleoff_group", group));
    fixed.sub_batch.iter().for_each(|part| whole.push("ruleoff_sub_batch", part));
    (whole, fault)
}

/// In an upsert, a missing `accruedIncome` means the stored one, so a value with income cannot be taken apart.
pub(super) fn lacks_income(element: &Element) -> Option<Reject> {
    let value = element
        .get("marketValueIncome")
        .filter(|_| element.get("marketValueBase").or(element.get("accruedIncome")).is_none())?;
    Some(
        Reject::new("does not tell the market value on its own", "send accruedIncome or marketValueBase with it")
            .in_cell("marketValueIncome", Some(value)),
    )
}
