//! Curvature is a value at each risk weight. It is read off between them, and never shared out.

/// The value at a weight. `weights` rise. A single value that came without a weight is read without one.
pub fn read_off(weights: Option<&[f64]>, values: &[f64], at: Option<f64>) -> Result<f64, String> {
    let (weights, at) = match (weights, values, at) {
        (None, &[only], None) => return Ok(only),
        (None, _, Some(at)) => {
            return Err(format!("curvature that came without a risk weight cannot be read at {at}; ask at null"));
        }
        (Some(weights), _, Some(at)) if weights.len() == values.len() => (weights, at),
        (Some(_), _, None) => return Err("curvature that came with risk weights cannot be read at null".into()),
        _ => return Err("there must be as many risk weights as values".into()),
    };
    match weights.iter().position(|&weight| weight >= at) {
        Some(index) if weights[index] == at => Ok(values[index]),
        Some(above @ 1..) => {
            let (a, b) = (weights[above - 1], weights[above]);
            Ok(values[above - 1] + (values[above] - values[above - 1]) * (at - a) / (b - a))
        }
        _ => Err(format!(
            "curvature cannot be read at {at}, which is outside the risk weights that were sent: {weights:?}"
        )),
    }
}
