//! `information_schema` with PostgreSQL's names for types. There are no constraints, views or routines.

use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::{DataType, Field, Schema};
use datafusion::common::ScalarValue;
use datafusion::datasource::MemTable;
use datafusion::error::Result;
use datafusion::prelude::SessionContext;
use pgwire::api::Type;
use ruleoff_query::{CATALOG, SCHEMAS};

use super::{INFORMATION_SCHEMA, Table};
use crate::wire::values;

const TABLE: &str = "table_catalog table_schema table_name";
const CONSTRAINT: &str = "constraint_catalog constraint_schema constraint_name";

fn standard_name(ty: &Type) -> &str {
    match *ty {
        Type::INT8 => "bigint",
        Type::FLOAT8 => "double precision",
        Type::BOOL => "boolean",
        Type::TIMESTAMP => "timestamp without time zone",
        _ if values::item_of(ty).is_some() => "ARRAY",
        _ => ty.name(),
    }
}

pub fn register(context: &SessionContext, tables: &[Table]) -> Result<()> {
    // A name with `#` is a number. Values that a row leaves off at its end are null.
    let add = |name: &str, columns: &str, rows: Vec<Vec<Option<String>>>| -> Result<()> {
        let (mut fields, mut arrays) = (Vec::new(), Vec::new());
        for (place, column) in columns.split_whitespace().enumerate() {
            let ty = if column.starts_with('#') { DataType::Int32 } else { DataType::Utf8 };
            let texts = arrow::array::StringArray::from_iter(rows.iter().map(|row| row.get(place)?.as_ref()));
            arrays.push(arrow::compute::cast(&texts, &ty)?);
            fields.push(Field::new(column.trim_start_matches('#'), ty, true));
        }
        let batch = RecordBatch::try_new(Schema::new(fields).into(), arrays)?;
        let table = MemTable::try_new(batch.schema(), vec![vec![batch]])?;
        context.register_table(format!("{INFORMATION_SCHEMA}.{name}"), Arc::new(table)).map(drop)
    };
    let texts = |texts: &[&str]| texts.iter().map(|text| Some(text.to_string())).collect::<Vec<_>>();
    add("schemata", "catalog_name schema_name schema_owner", SCHEMAS.map(|schema| texts(&[CATALOG, schema])).into())?;
    let listed = tables.iter().map(|(schema, table, _)| texts(&[CATALOG, schema, table, "BASE TABLE", "NO"]));
    add("tables", &format!("{TABLE} table_type is_insertable_into"), listed.collect())?;
    let mut columns = Vec::new();
    for (schema, table, fields) in tables {
        for (place, field) in (1..).zip(fields.fields()) {
            let (ty, place) = (values::type_of(field.data_type()), format!("{place}"));
            let digits = match ScalarValue::try_from(field.data_type())? {
                ScalarValue::Decimal128(_, precision, scale) | ScalarValue::Decimal256(_, precision, scale) => {
                    texts(&[&precision.to_string(), &scale.to_string(), "10"])
                }
                _ => Vec::new(),
            };
            let own = [
                field.name(),
                &place,
                "YES",
                standard_name(&ty),
                CATALOG,
                "pg_catalog",
                ty.name(),
                "NO",
                "NEVER",
                "NO",
            ];
            columns.push([texts(&[CATALOG, schema, table]), texts(&own), digits].concat());
        }
    }
    let of_column = "column_name #ordinal_position is_nullable data_type udt_catalog udt_schema udt_name is_identity is_generated
        is_updatable #numeric_precision #numeric_scale #numeric_precision_radix column_default #character_maximum_length
        #character_octet_length #datetime_precision collation_name domain_name identity_generation generation_expression";
    add("columns", &format!("{TABLE} {of_column}"), columns)?;
    add("character_sets", "character_set_name", vec![texts(&["UTF8"])])?;
    let unique = "unique_constraint_catalog unique_constraint_schema unique_constraint_name";
    let empty = [
        ("views", format!("{TABLE} view_definition")),
        ("table_constraints", format!("{CONSTRAINT} {TABLE} constraint_type")),
        (
            "key_column_usage",
            format!("{CONSTRAINT} {TABLE} column_name #ordinal_position #position_in_unique_constraint"),
        ),
        ("constraint_column_usage", format!("{TABLE} column_name {CONSTRAINT}")),
        ("referential_constraints", format!("{CONSTRAINT} {unique} match_option update_rule delete_rule")),
        ("routines", "specific_name routine_catalog routine_schema routine_name routine_type data_type".into()),
    ];
    empty.iter().try_for_each(|(name, columns)| add(name, columns, Vec::new()))
}
