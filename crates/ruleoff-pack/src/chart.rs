//! A section's chart, as SVG. Its text is escaped by the library.

use chrono::{Datelike, NaiveDate};
use plotters::coord::Shift;
use plotters::prelude::*;
use plotters::style::text_anchor::{HPos, Pos, VPos};
use ruleoff_schema::Chart;

use crate::document::{Part, series_color};
use crate::{Result, broken};

type Area<'a> = DrawingArea<SVGBackend<'a>, Shift>;
/// A column of the part, its colour, and its values.
type Series = (usize, RGBColor, Vec<Option<f64>>);

const RULE: RGBColor = RGBColor(0xdd, 0xe2, 0xe8);
const LETTER_WIDTH: u32 = 6;
const LONGEST_LABEL: usize = 26;

fn type_at(across: HPos) -> TextStyle<'static> {
    ("sans-serif", 13).into_font().color(&RGBColor(0x44, 0x4f, 0x5c)).pos(Pos::new(across, VPos::Center))
}

fn numbers(series: &[Series]) -> impl Iterator<Item = f64> {
    series.iter().flat_map(|(.., values)| values.iter().flatten().copied())
}

fn span(numbers: impl Iterator<Item = f64>) -> (f64, f64) {
    let (low, high) = numbers.fold((f64::MAX, f64::MIN), |(low, high), number| (low.min(number), high.max(number)));
    match high - low {
        width if width > 1e-9 * high.abs() => (low, high),
        _ if low > high => (0.0, 1.0),
        _ => (low, high + high.abs().max(1.0)),
    }
}

pub(crate) fn svg(part: &Part, chart: Chart, color: u32) -> Result<String> {
    let of_column = |(nth, column): (usize, usize)| {
        let [_, red, green, blue] = series_color(color, nth).to_be_bytes();
        let number = |value: &Option<String>| value.as_ref()?.parse().ok().filter(|number: &f64| number.abs() < 1e100);
        (column, RGBColor(red, green, blue), part.columns[column].1.iter().map(number).collect())
    };
    let series: Vec<Series> = part.series().into_iter().enumerate().map(of_column).collect();
    let height = if chart == Chart::Bar { part.row_count() * (13 * series.len() + 6) } else { 170 };
    let mut text = String::new();
    let area = SVGBackend::with_string(&mut text, (if part.section.is_half_width { 340 } else { 704 }, height as u32))
        .into_drawing_area();
    if chart == Chart::Bar { bars(&area, part, &series) } else { lines(&area, part, &series, chart) }?;
    area.present().map_err(broken)?;
    drop(area);
    Ok(text)
}

/// They lie down, so that their names can be read, and each has its value beside it.
fn bars(area: &Area, part: &Part, series: &[Series]) -> Result<()> {
    let ((heading, names), rows) = (&part.columns[0], part.row_count() as f64);
    let shortened = |name: String| match name.char_indices().nth(LONGEST_LABEL) {
        Some((end, _)) => format!("{}…", &name[..end]),
        None => name,
    };
    let names: Vec<String> = names.iter().map(|name| shortened(heading.show(name))).collect();
    let shown = |column: usize, row: usize| part.columns[column].0.show(&part.columns[column].1[row]);
    let room = |texts: &mut dyn Iterator<Item = String>| {
        texts.map(|text| text.chars().count()).max().unwrap_or(0) as u32 * LETTER_WIDTH + 10
    };
    let left = room(&mut names.iter().cloned());
    let right =
        room(&mut series.iter().flat_map(|&(column, ..)| (0..names.len()).map(move |row| shown(column, row)))).min(120);
    let (low, high) = span(numbers(series).chain([0.0]));
    let chart = ChartBuilder::on(area)
        .margin_left(left)
        .margin_right(right)
        .build_cartesian_2d(low..high, rows..0.0)
        .map_err(broken)?;
    let thickness = 0.68 / series.len() as f64;
    for (row, name) in names.iter().enumerate() {
        area.draw_text(name, &type_at(HPos::Left), (0, chart.backend_coord(&(low, row as f64 + 0.5)).1))
            .map_err(broken)?;
        for (nth, (column, color, values)) in series.iter().enumerate() {
            let (top, value) = (row as f64 + 0.16 + nth as f64 * thickness, values[row].unwrap_or(0.0));
            if value != 0.0 {
                chart
                    .plotting_area()
                    .draw(&Rectangle::new([(0.0, top), (value, top + thickness)], color.filled()))
                    .map_err(broken)?;
            }
            let (x, y) = chart.backend_coord(&(value.max(0.0), top + thickness / 2.0));
            area.draw_text(&shown(*column, row), &type_at(HPos::Left), (x + 5, y)).map_err(broken)?;
        }
    }
    Ok(())
}

/// Where each row stands along the axis, and the places that are labelled. Dates stand as far apart as they are.
fn axis(part: &Part) -> (Vec<f64>, Vec<(f64, String)>) {
    let ((heading, values), most) = (&part.columns[0], if part.section.is_half_width { 4 } else { 8 });
    let day = |value: &Option<String>| {
        value.as_ref().filter(|_| heading.field.data_type().is_temporal())?.parse::<NaiveDate>().ok()
    };
    let (days, place) =
        (values.iter().map(day).collect::<Option<Vec<_>>>(), |day: NaiveDate| f64::from(day.num_days_from_ce()));
    let places: Vec<f64> = days
        .as_ref()
        .map_or((0..values.len()).map(|row| row as f64).collect(), |days| days.iter().copied().map(place).collect());
    if let Some((&first, &last)) = days.as_ref().and_then(|days| days.iter().min().zip(days.iter().max())) {
        let month = |day: NaiveDate| day.year() * 12 + day.month0() as i32;
        let months = month(last) - month(first);
        if let Some(step) = [1, 2, 3, 6, 12, 24, 60, 120].into_iter().find(|step| months >= 3 && months / step < most) {
            let starts = (month(first) + 1..=month(last)).filter(|month| month % step == 0);
            let starts = starts.filter_map(|month| NaiveDate::from_ymd_opt(month / 12, month as u32 % 12 + 1, 1));
            return (
                places,
                starts
                    .map(|day| (place(day), day.format(if step < 12 { "%b %Y" } else { "%Y" }).to_string()))
                    .collect(),
            );
        }
    }
    let labelled = places.iter().zip(values).step_by(values.len().div_ceil(most as usize).max(1));
    let labels = labelled.map(|(&place, value)| (place, heading.show(value))).collect();
    (places, labels)
}

fn lines(area: &Area, part: &Part, series: &[Series], kind: Chart) -> Result<()> {
    let ((places, labels), heading) = (axis(part), part.columns[series[0].0].0);
    let ((first, last), (low, high)) =
        (span(places.iter().copied()), span(numbers(series).chain((kind == Chart::Area).then_some(0.0))));
    let (spare, label) = ((high - low) / 20.0, |number: &f64| heading.show(&Some(format!("{number:.10}"))));
    let mut chart = ChartBuilder::on(area)
        .margin_top(6)
        .margin_right(28)
        .x_label_area_size(20)
        .y_label_area_size(label(&high).len().max(label(&low).len()).min(20) as u32 * LETTER_WIDTH + 12)
        .build_cartesian_2d(first..last, low - spare..high + spare)
        .map_err(broken)?;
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
        .draw()
        .map_err(broken)?;
    for (place, text) in labels {
        let (x, y) = chart.backend_coord(&(place, low - spare));
        area.draw(&PathElement::new([(x, y), (x, y + 4)], RULE.stroke_width(2))).map_err(broken)?;
        area.draw_text(&text, &type_at(HPos::Center), (x, y + 13)).map_err(broken)?;
    }
    for (_, color, values) in series.iter().rev() {
        let points: Vec<Option<(f64, f64)>> =
            places.iter().zip(values).map(|(&place, &value)| Some((place, value?))).collect();
        // A line stops where a value is lacking.
        for run in points.split(Option::is_none).filter(|run| !run.is_empty()) {
            let points = run.iter().flatten().copied();
            match kind {
                _ if run.len() == 1 => chart.draw_series(points.map(|point| Circle::new(point, 2, color.filled()))),
                Chart::Area => {
                    chart.draw_series(AreaSeries::new(points, 0.0, color.mix(0.2)).border_style(color.stroke_width(2)))
                }
                _ => chart.draw_series(LineSeries::new(points, color.stroke_width(2))),
            }
            .map_err(broken)?;
        }
    }
    Ok(())
}
