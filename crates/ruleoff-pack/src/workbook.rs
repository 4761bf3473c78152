//! A pack as a workbook: a sheet for each section, with real numbers, their formats, and the spreadsheet's own charts.

use ruleoff_query::{SheetCell, unfit_for_sheet};
use ruleoff_schema::Chart as Kind;
use rust_xlsxwriter::{
    Chart, ChartLegendPosition, ChartLine, ChartSolidFill, ChartType, DocProperties, ExcelDateTime, Format,
    FormatAlign, FormatBorder, Workbook, Worksheet, XlsxError,
};

use crate::Result;
use crate::document::{Document, Part, series_color};

/// The titles stand above it.
const HEADER_ROW: u32 = 4;

pub(crate) fn xlsx(document: &Document) -> Result<Vec<u8>> {
    let (mut book, mut names) = (Workbook::new(), Vec::new());
    for part in &document.parts {
        names.push(sheet_name(&part.title, &names));
        let sheet = book.add_worksheet();
        lay_out(sheet, &names[names.len() - 1], document, part).map_err(unfit_for_sheet)?;
        for (column, (heading, values)) in (0..=u16::MAX).zip(&part.columns) {
            let format = Format::new().set_num_format(&heading.code);
            let format = &if heading.is_number() {
                format
            } else {
                format.set_align(FormatAlign::Left).set_indent(column.min(1) as u8)
            };
            for (row, value) in (HEADER_ROW + 1..).zip(values).filter_map(|(row, value)| Some((row, value.as_ref()?))) {
                SheetCell { row, column, format }.write(sheet, &heading.field, value)?;
            }
        }
    }
    let mut finish = || {
        if document.parts.is_empty() {
            book.add_worksheet().write_column(0, 0, [&document.title, &document.stamp])?;
        }
        // It would otherwise have the time of day in it.
        let properties = DocProperties::new().set_creation_datetime(&ExcelDateTime::from_ymd(2000, 1, 1)?);
        book.set_properties(&properties).save_to_buffer()
    };
    Ok(finish().map_err(unfit_for_sheet)?)
}

/// A sheet's name is short, lacks some characters, and differs from the others in more than case.
fn sheet_name(title: &str, taken: &[String]) -> String {
    let allowed =
        title.chars().map(|c| if c.is_control() || c.len_utf16() > 1 || "[]:*?/\\'".contains(c) { ' ' } else { c });
    let name = allowed.take(27).collect::<String>().trim().to_string();
    let is_taken = name.is_empty()
        || taken.iter().map(String::as_str).chain(["history"]).any(|other| other.to_lowercase() == name.to_lowercase());
    if is_taken { format!("{name}#{}", taken.len() + 1) } else { name }
}

/// All but the values.
fn lay_out(sheet: &mut Worksheet, name: &str, document: &Document, part: &Part) -> std::result::Result<(), XlsxError> {
    let (strong, small) = (
        Format::new().set_bold().set_font_color(document.color),
        Format::new().set_font_size(9).set_font_color(0x5b6675),
    );
    sheet
        .set_name(name)?
        .set_screen_gridlines(false)
        .set_freeze_panes(HEADER_ROW + 1, 0)?
        .set_repeat_rows(0, HEADER_ROW)?;
    sheet.set_landscape().set_print_fit_to_pages(1, 0).set_footer(format!("&L{}&R&P", document.stamp));
    if document.is_draft {
        sheet.set_header("&C&B&20DRAFT");
    }
    let (mark, subtitle) =
        (if document.is_draft { "DRAFT: " } else { "" }, document.subtitle.iter().map(|text| format!("{text}. ")));
    sheet.set_row_height(0, 24)?.write_string_with_format(
        0,
        0,
        format!("{mark}{}", document.title),
        &strong.clone().set_font_size(16),
    )?;
    sheet.write_string_with_format(1, 0, subtitle.chain([document.stamp.clone()]).collect::<String>(), &small)?;
    sheet.write_string_with_format(3, 0, &part.title, &strong)?;
    for (column, (heading, values)) in (0..=u16::MAX).zip(&part.columns) {
        let side = if heading.is_number() { FormatAlign::Right } else { FormatAlign::Left };
        let format = Format::new()
            .set_bold()
            .set_border_bottom(FormatBorder::Thin)
            .set_align(side)
            .set_indent((column > 0 && !heading.is_number()).into());
        let widest = values
            .iter()
            .map(|value| heading.show(value))
            .chain([heading.label.clone()])
            .map(|text| text.chars().count())
            .max();
        sheet.set_column_width(column, widest.unwrap_or(0).clamp(8, 60) as f64 + 4.0)?.write_string_with_format(
            HEADER_ROW,
            column,
            &heading.label,
            &format,
        )?;
    }
    let last = HEADER_ROW + part.row_count() as u32;
    let below_chart = part.chart().map_or(0, |_| HEADER_ROW + 19);
    for (row, note) in (below_chart.max(last + 2)..).zip(part.note.iter().chain(&document.footer)) {
        sheet.write_string_with_format(row, 0, note, &small)?;
    }
    let Some(kind) = part.chart() else { return Ok(()) };
    let mut chart = Chart::new(match kind {
        Kind::Bar => ChartType::Bar,
        Kind::Line => ChartType::Line,
        Kind::Area => ChartType::Area,
    });
    for (nth, column) in part.series().into_iter().enumerate() {
        let (column, color) = (column as u16, series_color(document.color, nth));
        let series = chart.add_series().set_name((name, HEADER_ROW, column));
        series.set_categories((name, HEADER_ROW + 1, 0, last, 0)).set_values((
            name,
            HEADER_ROW + 1,
            column,
            last,
            column,
        ));
        match kind {
            Kind::Line => series.set_format(ChartLine::new().set_color(color)),
            Kind::Area => series.set_format(ChartSolidFill::new().set_color(color).set_transparency(50)),
            Kind::Bar => series.set_format(ChartSolidFill::new().set_color(color)),
        };
    }
    let (across, along) = (&part.columns[0].0.code, &part.columns[part.series()[0]].0.code);
    chart.x_axis().set_num_format(if kind == Kind::Bar { along } else { across });
    chart.y_axis().set_num_format(if kind == Kind::Bar { across } else { along });
    if kind == Kind::Bar {
        chart.y_axis().set_reverse().set_label_position(rust_xlsxwriter::ChartAxisLabelPosition::Low);
    } else if part.columns[0].0.field.data_type().is_temporal() {
        chart.x_axis().set_date_axis(true);
    }
    // A title that is given as text may be taken for a formula.
    chart.title().set_name((name, 3, 0));
    chart.legend().set_position(ChartLegendPosition::Bottom);
    sheet.insert_chart(HEADER_ROW + 1, part.columns.len() as u16 + 1, chart.set_width(620).set_height(340)).map(drop)
}
