//! A pack as one HTML file, which needs no other and runs no script. The template escapes every value.

use std::sync::LazyLock;

use minijinja::Environment;
use ruleoff_schema::RowsAs;
use serde::Serialize;

use crate::document::{Document, Part, series_color};
use crate::{Result, broken, chart};

static TEMPLATES: LazyLock<std::result::Result<Environment<'static>, minijinja::Error>> = LazyLock::new(|| {
    let mut templates = Environment::new();
    templates.add_template("page.html", include_str!("page.html")).map(|()| templates)
});

#[derive(Serialize)]
struct Page<'a> {
    title: &'a str,
    subtitle: &'a Option<String>,
    footer: &'a Option<String>,
    stamp: &'a str,
    is_draft: bool,
    color: String,
    sections: Vec<Shown<'a>>,
}

#[derive(Serialize)]
struct Shown<'a> {
    title: &'a str,
    note: &'a Option<String>,
    is_half_width: bool,
    is_empty: bool,
    as_figures: bool,
    svg: Option<String>,
    /// Each series' label and colour.
    legend: Vec<(&'a str, String)>,
    /// Each column's label, and whether it has numbers.
    headings: Vec<(&'a str, bool)>,
    rows: Vec<Vec<String>>,
}

fn shown<'a>(part: &'a Part, color: u32) -> Result<Shown<'a>> {
    let (section, series) = (part.section, part.chart().map(|_| part.series()).filter(|series| series.len() > 1));
    let legend = series
        .into_iter()
        .flatten()
        .enumerate()
        .map(|(nth, column)| (&*part.columns[column].0.label, format!("#{:06x}", series_color(color, nth))));
    let rows = if section.rows == RowsAs::Hidden && part.chart().is_some() { 0 } else { part.row_count() };
    Ok(Shown {
        title: &part.title,
        note: &part.note,
        is_half_width: section.is_half_width,
        is_empty: part.row_count() == 0,
        as_figures: section.rows == RowsAs::Figures,
        svg: part.chart().map(|kind| chart::svg(part, kind, color)).transpose()?,
        legend: legend.collect(),
        headings: part.columns.iter().map(|(heading, _)| (&*heading.label, heading.is_number())).collect(),
        rows: (0..rows)
            .map(|row| part.columns.iter().map(|(heading, values)| heading.show(&values[row])).collect())
            .collect(),
    })
}

pub(crate) fn html(document: &Document) -> Result<Vec<u8>> {
    let &Document { ref title, ref subtitle, ref footer, ref stamp, is_draft, color, ref parts } = document;
    let sections = parts.iter().map(|part| shown(part, color)).collect::<Result<_>>()?;
    let page = Page { title, subtitle, footer, stamp, is_draft, color: format!("#{color:06x}"), sections };
    let template = TEMPLATES.as_ref().map_err(broken)?.get_template("page.html").map_err(broken)?;
    Ok(template.render(minijinja::value::Serde(&page)).map_err(broken)?.into_bytes())
}
