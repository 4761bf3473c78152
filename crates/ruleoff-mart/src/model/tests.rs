//! What compiling makes of models. No store is needed.

use super::mart::Mart;

/// Of models by name and text.
pub(crate) fn compiled(models: &[(&str, &str)]) -> Mart {
    let files = models.iter().map(|(name, text)| (ruleoff_schema::Model::path_of(name), text.to_string()));
    Mart::compile(ruleoff_schema::Project::from_files(files.collect()).unwrap()).unwrap()
}

fn reads(model: &str) -> Vec<String> {
    let mart = compiled(&[("m", model)]);
    let inputs = mart.models[0].base_reads.iter().skip(1);
    inputs.map(|read| format!("{} {:?} {}", read.relation, read.extent, read.columns.join(" "))).collect()
}

#[test]
fn a_querys_columns_are_those_of_its_plan() {
    let model = "key = []
sql = 'select sum(p.quantity * q.price) as value, (select count(*) from old) as n from p join q using (security_id) where p.book_cost > 0 -- side'
inputs.p = { from = 'positions' }
inputs.q = { from = 'prices' }
inputs.old = { from = 'positions', at = 'previous' }";
    assert_eq!(
        reads(model),
        ["positions OwnDay security_id quantity book_cost", "prices Whole security_id price", "positions Elsewhere "]
    );
}

#[test]
fn a_renamed_model_changes_no_definition() {
    let definitions = |name: &str, line: &str| {
        let first = format!("{line}from = 'positions'\nfields.value = 'market_value'");
        let child = format!("from = '{name}'\ngroup_by = []\nfields.total = 'sum(first.value)'");
        let query = format!("key = []\nsql = 'select sum(value) as total from a'\ninputs.a = {{ from = '{name}' }}");
        let lookup = format!(
            "from = 'lots'\nlookups.a = {{ table = '{name}', on = ['security_id', 'side'] }}\nfields.value = 'a.value'"
        );
        let mart = compiled(&[(name, &first), ("x", &child), ("y", &query), ("z", &lookup)]);
        mart.models.iter().map(|model| (model.stored_as.clone(), model.definition)).collect::<Vec<_>>()
    };
    assert_eq!(definitions("first", ""), definitions("second", "stored_as = 'first'\n"));
}

#[test]
fn settings_are_spelled_as_stored_fingerprints_have_them() {
    use super::definition::{of_dates, of_input, of_period};
    use ruleoff_schema::{Date, Dates, Period};

    assert_eq!(of_dates(Some(Dates::MonthEnd), Date::from_ymd(1970, 1, 3)), "(Some(MonthEnd), Some(Date(2)))");
    assert_eq!((of_dates(None, None), of_period(Some(Period::Year))), ("(None, None)".into(), "Some(Year)".into()));
    let model = "key = []
sql = 'select 1 as n'
inputs.a = { from = 'nav' }
inputs.b = { from = 'positions', entity = 'entity.benchmark_id', source = 'A\"B', optional = true, max_age_days = 3 }";
    let project = compiled(&[("m", model)]).project;
    let input = &project.models["m"].query.as_ref().unwrap().inputs[1];
    assert_eq!(
        of_input(&project, input),
        r#"("b", "positions", Some("entity.benchmark_id"), false, None, Some("A\"B"), true, Some(3))"#
    );
}
