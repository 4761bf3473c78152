//! Puts amounts on vertices.

use ruleoff_schema::Interpolation;

/// One vector's amounts, each at its years and, on a second axis, its underlying's.
#[derive(Clone, Copy)]
pub struct Points<'a> {
    pub years: &'a [f64],
    pub underlying_years: Option<&'a [f64]>,
    pub amounts: &'a [f64],
}

/// The vertices that an amount goes to, each with its share. `vertices` rise, and there is at least one.
#[inline]
fn shares(amount: f64, years: f64, vertices: &[f64], how: Interpolation, mut give: impl FnMut(usize, f64)) {
    let above = vertices.iter().filter(|&&vertex| vertex <= years).count();
    let below = above.saturating_sub(1);
    match (vertices[below], vertices.get(above), how) {
        (a, Some(&b), Interpolation::Linear) if a < years => {
            let share = amount * (b - years) / (b - a);
            give(below, share);
            give(above, amount - share);
        }
        (a, Some(&b), Interpolation::Nearest) if a < years && b - years < years - a => give(above, amount),
        _ => give(below, amount),
    }
}

impl Points<'_> {
    /// Fills `out` with a value for each vertex or, with two axes, each pair, where the underlying's varies fastest.
    pub fn onto(self, vertices: &[f64], how: Interpolation, out: &mut Vec<f64>) -> Result<(), String> {
        let Points { years, underlying_years, amounts } = self;
        if years.len() != amounts.len() || underlying_years.is_some_and(|years| years.len() != amounts.len()) {
            return Err("there must be as many tenors as amounts".into());
        }
        if vertices.is_empty() || !vertices.is_sorted_by(|a, b| a < b) {
            return Err("there must be vertices, and each must be later than the one before".into());
        }
        out.clear();
        out.resize(vertices.len() * underlying_years.map_or(1, |_| vertices.len()), 0.0);
        for (point, (&amount, &years)) in amounts.iter().zip(years).enumerate() {
            shares(amount, years, vertices, how, |first, share| match underlying_years {
                None => out[first] += share,
                Some(underlying) => shares(share, underlying[point], vertices, how, |second, share| {
                    out[first * vertices.len() + second] += share
                }),
            });
        }
        Ok(())
    }
}
