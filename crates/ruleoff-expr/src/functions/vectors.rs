//! Functions of vectors: `interpolate`, `interpolate_vega`, `curvature_at` and `vector_scale`.

use ruleoff_column::{Column, Values, Vectors};
use ruleoff_schema::Interpolation;
use ruleoff_schema::Type::{Boolean, Double, Text, Vector};

use super::curvature::read_off;
use super::{ColumnFunction, Operator, Points};

pub fn of_vectors() -> [ColumnFunction; 4] {
    [
        ColumnFunction::new(
            "interpolate(years, amounts, vertices[, method])",
            &[Vector, Vector, Vector, Text],
            Vector,
            |all| interpolate(&all[0], None, &all[1..]),
        ),
        ColumnFunction::new(
            "interpolate_vega(years, underlying_years, amounts, vertices[, method])",
            &[Vector, Vector, Vector, Vector, Text],
            Vector,
            |all| interpolate(&all[0], Some(&all[1]), &all[2..]),
        ),
        ColumnFunction::new(
            "curvature_at(risk_weights, shift_pv, weight, pv_applied, present_value)",
            &[Vector, Vector, Double, Boolean, Double],
            Double,
            curvature,
        ),
        ColumnFunction::new("vector_scale(vector, factor)", &[Vector, Double], Vector, |all| {
            Ok(Operator::Times.apply(&all[0], &all[1], 0))
        }),
    ]
}

/// An amount that has no years has no vertex either, and stays as it is.
fn interpolate(years: &Column, underlying_years: Option<&Column>, rest: &[Column]) -> Result<Column, String> {
    let (amounts, vertices, mut vectors, mut out) = (&rest[0], &rest[1], Vectors::default(), Vec::new());
    for row in 0..amounts.len() {
        let Some((years, amounts)) = years.vector(row).zip(amounts.vector(row)) else {
            vectors.push(amounts.vector(row));
            continue;
        };
        let method = rest.get(2).and_then(|methods| methods.text(row)).unwrap_or("linear");
        let how = Interpolation::NAMES.iter().find(|(name, _)| *name == method);
        let (_, how) =
            how.ok_or_else(|| format!("`{method}` is no way to interpolate: write 'linear' or 'nearest'"))?;
        let vertices = vertices
            .vector(row)
            .ok_or("there are no vertices to interpolate on: the parameter set may lack this risk class or date")?;
        let underlying_years = underlying_years.and_then(|years| years.vector(row));
        Points { years, underlying_years, amounts }.onto(vertices, *how, &mut out)?;
        vectors.push(Some(&out));
    }
    Ok(vectors.finish())
}

fn curvature(all: &[Column]) -> Result<Column, String> {
    let (weights, present_values) = (all[2].doubles(), all[4].doubles());
    let value = |row: usize| {
        let Some(values) = all[1].vector(row) else { return Ok(0.0) };
        let shifted = read_off(all[0].vector(row), values, (!all[2].is_null(row)).then(|| weights[row]))?;
        match (all[3].is_true(row), all[4].is_null(row)) {
            (true, _) => Ok(shifted),
            (false, false) => Ok(shifted - present_values[row]),
            (false, true) => {
                Err("curvature whose PV is not applied needs its trade's present value, which is null".to_string())
            }
        }
    };
    let values = (0..all[1].len()).map(value).collect::<Result<Vec<f64>, _>>()?;
    Ok(Column::new(Values::Double(values.into()), all[1].nulls().cloned()))
}
