use ruleoff_column::{Column, SortKeys};
use ruleoff_schema::Type;

/// A key of any columns as one text column, which is what timelines are searched by. It is null where any part is.
pub fn key_column(parts: &[Column]) -> Column {
    match parts {
        [only] if only.as_text().is_some() => only.clone(),
        _ => {
            let groups = SortKeys::of(parts.first().map_or(0, Column::len), parts).groups();
            // As a plain decimal, a number has one spelling whatever its type or scale. The length keeps parts apart.
            let part = |part: &Column, row: u32| {
                part.spelled(row as usize, Type::DECIMAL).map(|text| format!("{}:{text}", text.len()))
            };
            let keys =
                groups.first_rows.iter().map(|&row| parts.iter().map(|p| part(p, row)).collect::<Option<String>>());
            Column::from_texts(keys).take(&groups.ids)
        }
    }
}
