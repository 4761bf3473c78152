//! Draws the console's charts, as SVG of the size that its screen has room for. Floats only place the marks: the console
//! shows each value from its exact text.
//!
//! The colours are stand-ins that the console's style sheet replaces, so that a chart follows light and dark. Series `n` is
//! `#00000n`, counted from 1.

use axum::Json;
use plotters::prelude::*;
use plotters::style::text_anchor::{HPos, Pos, VPos};
use ruleoff_schema::Right;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{Body, Caller, Result, answer};
use crate::Error;

const RULE: RGBColor = RGBColor(0xdd, 0xdd, 0xdd);
const LETTER_WIDTH: i32 = 7;
const LONGEST_LABEL: usize = 16;
const MOST_SERIES: usize = 8;
/// A line with more points than this has no dots on it.
const MOST_DOTS: usize = 60;

#[derive(Clone, Copy, PartialEq, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
enum ChartKind {
    Line,
    Bar,
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Plot {
    kind: ChartKind,
    /// In pixels.
    width: u16,
    /// Along the bottom, in order: where each stands, and its label.
    #[schema(value_type = Vec<Vec<Value>>)]
    places: Vec<(f64, String)>,
    /// Each has a value or a null for each place. A line stops at a null.
    series: Vec<Vec<Option<f64>>>,
    /// Whether the scale takes in zero. That of bars always does.
    from_zero: bool,
}

#[derive(Serialize, ToSchema)]
pub struct Picture {
    svg: String,
    /// Of each place, in pixels from the left.
    across: Vec<i32>,
}

/// With a little room at both ends, also where all the numbers are the same.
fn range(numbers: impl Iterator<Item = f64>, share: f64) -> std::ops::Range<f64> {
    let (low, high) = numbers.fold((f64::MAX, f64::MIN), |(low, high), number| (low.min(number), high.max(number)));
    let room = if high - low > 1e-9 * high.abs() { (high - low) * share } else { high.abs().max(1.0) / 10.0 };
    low - room..high + room
}

/// As `1.25M`, with the digits that tell a scale's steps apart.
fn level(number: f64, scale: &std::ops::Range<f64>) -> String {
    let size = scale.start.abs().max(scale.end.abs());
    let units = [(1e12, "T"), (1e9, "B"), (1e6, "M"), (1e3, "K")];
    let (unit, suffix) = units.into_iter().find(|&(unit, _)| size >= 10.0 * unit).unwrap_or((1.0, ""));
    let decimals = (2.0 - ((scale.end - scale.start) / unit).log10().floor()).clamp(1.0, 15.0) as usize;
    match format!("{:.decimals$}", number / unit).trim_end_matches('0').trim_end_matches('.') {
        "0" | "-0" => "0".into(),
        digits => format!("{digits}{suffix}"),
    }
}

impl Plot {
    fn numbers(&self) -> impl Iterator<Item = f64> {
        self.series.iter().flatten().flatten().copied()
    }

    fn is_drawable(&self) -> bool {
        let is_modest = |number: f64| number.abs() < 1e100;
        self.series.len() <= MOST_SERIES
            && self.series.iter().all(|values| values.len() == self.places.len())
            && self.numbers().next().is_some()
            && self.numbers().chain(self.places.iter().map(|place| place.0)).all(is_modest)
    }

    fn draw(&self, svg: &mut String) -> std::result::Result<Vec<i32>, DrawingAreaErrorKind<std::io::Error>> {
        let (width, is_bar) = (self.width.clamp(240, 4000), self.kind == ChartKind::Bar);
        let area = SVGBackend::with_string(svg, (width.into(), 280)).into_drawing_area();
        let scale = range(self.numbers().chain((is_bar || self.from_zero).then_some(0.0)), 0.05);
        let edges = self.places.iter().flat_map(|&(at, _)| if is_bar { [at - 0.5, at + 0.5] } else { [at, at] });
        let label = |number: &f64| level(*number, &scale);
        let letters = label(&scale.start).len().max(label(&scale.end).len()).min(20) as i32;
        let mut chart = ChartBuilder::on(&area)
            .margin_top(8)
            .margin_right(8)
            .x_label_area_size(26)
            .y_label_area_size(letters * LETTER_WIDTH + 10)
            .build_cartesian_2d(range(edges, 0.02), scale.clone())?;
        let type_at = |across| TextStyle::from(("sans-serif", 14)).pos(Pos::new(across, VPos::Center));
        chart
            .configure_mesh()
            .disable_x_mesh()
            .disable_x_axis()
            .max_light_lines(0)
            .y_labels(6)
            .bold_line_style(RULE)
            .axis_style(TRANSPARENT)
            .y_label_style(type_at(HPos::Right))
            .y_label_formatter(&label)
            .draw()?;

        let (mut across, mut taken) = (Vec::new(), 0);
        for (at, name) in &self.places {
            let (x, y) = chart.backend_coord(&(*at, scale.start));
            let cut = name.char_indices().nth(LONGEST_LABEL).map(|(end, _)| format!("{}…", &name[..end]));
            let name = cut.as_ref().unwrap_or(name);
            let half = name.chars().count() as i32 * LETTER_WIDTH / 2;
            if x - half >= taken && x + half <= i32::from(width) {
                area.draw(&PathElement::new([(x, y), (x, y + 5)], RULE))?;
                area.draw_text(name, &type_at(HPos::Center), (x, y + 15))?;
                taken = x + half + 2 * LETTER_WIDTH;
            }
            across.push(x);
        }

        let thickness = 0.76 / self.series.len() as f64;
        for (nth, values) in self.series.iter().enumerate() {
            let color = RGBColor(0, 0, nth as u8 + 1);
            let points: Vec<_> =
                self.places.iter().zip(values).map(|(place, &value)| Some((place.0, value?))).collect();
            for run in points.split(Option::is_none).filter(|run| !run.is_empty()) {
                let run_points = || run.iter().flatten().copied();
                if is_bar {
                    let left = nth as f64 * thickness - 0.38;
                    let bar = |(at, value)| {
                        Rectangle::new([(at + left, 0.0), (at + left + thickness, value)], color.filled())
                    };
                    chart.draw_series(run_points().map(bar))?;
                    continue;
                }
                chart.draw_series(LineSeries::new(run_points(), color.stroke_width(2)))?;
                if run.len() == 1 || points.len() <= MOST_DOTS {
                    chart.draw_series(run_points().map(|point| Circle::new(point, 3, color.filled())))?;
                }
            }
        }
        area.present().map(|()| across)
    }
}

/// Draws the numbers that it is sent. It reads nothing.
#[utoipa::path(post, path = "/api/chart", request_body = Plot, responses((status = OK, body = Picture)))]
pub async fn chart(Caller(caller): Caller, Body(plot): Body<Plot>) -> Result<Json<Picture>> {
    caller.may(Right::Sql)?;
    answer(move || {
        if !plot.is_drawable() {
            return Err(Error::wrong(
                "a chart takes up to 8 series, each with a number below 1e100 or a null for each place",
            ));
        }
        let mut svg = String::new();
        let across =
            plot.draw(&mut svg).map_err(|fault| Error::refused(format!("the chart cannot be drawn: {fault}")))?;
        Ok(Picture { svg, across })
    })
    .await
}

#[cfg(test)]
mod tests {
    use super::level;

    #[test]
    fn a_scale_keeps_the_digits_that_tell_its_steps_apart() {
        assert_eq!(level(12_500_000.0, &(0.0..25e6)), "12.5M");
        assert_eq!(level(12_500_020.0, &(12_500_000.0..12_500_100.0)), "12.50002M");
        assert_eq!(level(4000.0, &(3900.0..6100.0)), "4000");
        assert_eq!(level(-0.0025, &(-0.01..0.01)), "-0.0025");
    }
}
