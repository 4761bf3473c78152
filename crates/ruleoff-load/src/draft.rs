//! Writes a first feed for a file that no one has mapped yet.

use std::collections::BTreeSet;
use std::path::Path;

use ruleoff_schema::{DEFAULT_SOURCE, EFFECTIVE_DATE, ENTITY_ID, Kind, Layout, Project, SOURCE, Table, Type};

use crate::error::{LoadError, Result};
use crate::format;
use crate::format::Body;
use crate::format::header::{Header, snake_case, squashed};
use crate::format::records::Element;
use crate::report::{Refusal, Reject};
use crate::source::{FileSource, Meter};
use crate::spelling::Evidence;
use crate::spelling::cells::Cells;

/// What providers call our columns, best first. A column's own name comes before any.
const SYNONYMS: [(&str, &[&str]); 17] = [
    (
        "entity_id",
        &[
            "fund_id",
            "fund_code",
            "fund",
            "fund_ticker",
            "portfolio_id",
            "portfolio",
            "account_id",
            "account_number",
            "account",
            "entity",
        ],
    ),
    (
        "effective_date",
        &["as_of_date", "as_of", "position_date", "valuation_date", "price_date", "trade_date", "report_date", "date"],
    ),
    (
        "security_id",
        &[
            "security_identifier",
            "instrument_id",
            "asset_id",
            "identifier",
            "cusip",
            "isin",
            "sedol",
            "ticker",
            "symbol",
            "security",
        ],
    ),
    (
        "quantity",
        &["shares", "shares_held", "shares_par_value", "units", "units_held", "qty", "nominal", "par_value", "balance"],
    ),
    ("market_value", &["market_value_base", "base_market_value", "market_value_usd", "val_usd", "mv", "value"]),
    ("market_value_local", &["local_market_value"]),
    ("book_cost", &["cost", "book_value", "cost_basis"]),
    ("price", &["close", "closing_price", "close_price", "last_price", "px"]),
    ("currency", &["ccy", "local_currency", "currency_code", "cur_cd"]),
    ("name", &["security_name", "company", "description", "security_description", "name_of_issuer"]),
    ("sector", &["gics_sector"]),
    ("country", &["location"]),
    ("trade_id", &["trade_number", "trade_ref", "ticket"]),
    ("trade_type", &["direction", "buy_sell"]),
    ("settle_date", &["settlement_date"]),
    ("net_assets", &["nav", "total_net_assets"]),
    ("rate", &["fx_rate", "exchange_rate"]),
];
const SAMPLE_ROWS: usize = 2000;

struct Sample {
    header: Header,
    /// For each of the header's names, some of its cells.
    columns: Vec<Vec<String>>,
    records: Option<String>,
}

pub fn draft_feed(project: &Project, path: &Path, layout: &Layout) -> Result<String> {
    let sample = Sample::read(project, path, layout).map_err(|refusal| {
        let refusal = refusal.of_file(&path.display().to_string());
        LoadError::Refused { message: refusal.to_string(), hint: refusal.hint }
    })?;
    let score = |table: &&Table| {
        let found = sample.recognised(table).into_iter().filter(|&(column, _)| table.column(column).is_some());
        let (keys, others): (Vec<_>, Vec<_>) = found.partition(|&(column, _)| table.is_key(column));
        (
            !keys.is_empty(),
            2 * others.len()
                + usize::from(table.kind == Kind::Snapshot && others.iter().any(|&(column, _)| column == "quantity"))
                    * 9,
            table.name == "positions",
        )
    };
    let main = project
        .tables
        .values()
        .filter(|table| table.rolls_up_into.is_none() && !table.name.contains('.'))
        .max_by_key(score)
        .unwrap_or(&project.tables["positions"]);
    let master = Some(&project.tables["securities"]).filter(|table| {
        main.kind != Kind::Reference && sample.recognised(table).iter().any(|&(column, _)| column == "name")
    });

    let name = path.file_name().unwrap_or_default().to_string_lossy();
    let pattern = name
        .split(|c: char| c.is_ascii_digit())
        .next()
        .filter(|start| start.len() < name.len())
        .map(|start| format!("{start}*.{}", name.rsplit('.').next().unwrap_or_default()));
    let mut lines = vec![
        format!("# A first feed for {}. Check it, and save it as feeds/NAME.toml.", one_line(&name)),
        format!("files = {}", quoted(&pattern.unwrap_or(name.into()))),
    ];
    let replaces = "# mode = \"batch\"    # if each file is whole, and so may remove stored rows that it lacks";
    lines.extend((main.kind == Kind::Snapshot).then(|| replaces.into()));
    lines.extend(sample.records.iter().map(|records| format!("records = {}", quoted(records))));
    lines.extend(layout.sheet.iter().map(|sheet| format!("sheet = {}", quoted(sheet))));
    lines.extend(layout.section.iter().map(|section| format!("section = {section}")));
    lines.extend(sample.open_questions(main, layout));
    let mut used = BTreeSet::new();
    for table in [main].into_iter().chain(master) {
        lines.push(format!("\n[publish.{}]", table.name));
        let recognised = sample.recognised(table);
        used.extend(recognised.iter().map(|&(_, place)| place));
        for column in table.column_names() {
            lines.extend(match recognised.iter().find(|&&(known, _)| known == column) {
                Some(&(_, place)) => Some(format!("{column} = {}", quoted(&sample.expression(place)))),
                None if column == SOURCE => Some(format!("# {SOURCE} = \"'{DEFAULT_SOURCE}'\"")),
                None if table.kind != Kind::Reference && [ENTITY_ID, EFFECTIVE_DATE].contains(&column)
                    || table.is_key(column) && table.column(column).is_some_and(|column| column.default.is_none()) =>
                {
                    Some(format!(
                        "# {column} = \"\"  # needed: name a column or a title here, or give --set {column}=..."
                    ))
                }
                None => None,
            });
        }
    }
    let others =
        (0..sample.columns.len()).filter(|place| !used.contains(place) && !sample.header.names[*place].is_empty());
    let others = others.map(|place| {
        (
            sample.expression(place),
            sample.columns[place].iter().find(|cell| !cell.is_empty()).cloned().unwrap_or_default(),
        )
    });
    let titles = sample.header.titles.iter().filter_map(|(_, cells)| {
        Some((format!("title.{}", snake_case(cells[0].rsplit('/').next()?)), cells.get(1)?.clone()))
    });
    let rest: Vec<String> = others
        .chain(titles.take(30))
        .map(|(name, example)| format!("#   {}, such as {}", one_line(&name), one_line(&example)))
        .collect();
    lines.extend((!rest.is_empty()).then(|| "\n# The file also has:".into()).into_iter().chain(rest));
    Ok(lines.join("\n") + "\n")
}

fn one_line(text: &str) -> String {
    text.chars().filter(|c| !c.is_control()).take(60).collect()
}

/// JSON's strings are TOML's too.
fn quoted(text: &str) -> String {
    serde_json::Value::from(text).to_string()
}

impl Sample {
    fn read(project: &Project, path: &Path, layout: &Layout) -> std::result::Result<Sample, Refusal> {
        let synonyms = SYNONYMS.iter().flat_map(|(_, names)| names.iter().copied());
        let wanted: Vec<&str> = project.tables.values().flat_map(Table::column_names).chain(synonyms).collect();
        let source = FileSource { path: path.into(), name: String::new(), size: 0 };
        let open = |layout: &Layout| format::open(&source, &Meter::default(), layout, &wanted);
        let (mut opened, mut records) = (open(layout)?, None);
        if let Body::Elements(elements) = &mut opened.body
            && let Some(xml) = elements.as_xml()
        {
            records = xml.guess_name()?;
            opened = open(&Layout { records: records.clone(), ..layout.clone() })?;
        }
        let (mut header, mut columns) = (opened.header, Vec::<Vec<String>>::new());
        match opened.body {
            Body::EagleMl(_) => {
                return Err(Reject::new("it is EagleML, which needs no feed", "load it as it is").into());
            }
            Body::Table(table) => {
                columns.resize_with(header.names.len(), Vec::new);
                table.read_text(&(0..header.names.len()).collect::<Vec<_>>(), &mut |block| {
                    for (place, cells) in columns.iter_mut().enumerate() {
                        let room = SAMPLE_ROWS - cells.len();
                        cells.extend(
                            block
                                .records
                                .iter()
                                .take(room)
                                .map(|&record| block.field(record, place).trim().to_string()),
                        );
                    }
                    Ok(())
                })?;
            }
            Body::Elements(mut elements) => {
                let (mut element, mut left) = (Element::default(), 0..SAMPLE_ROWS);
                while left.next().is_some() && elements.next(&mut element)? {
                    for (name, value) in element.fields() {
                        let place = header.names.iter().position(|known| known == name).unwrap_or(columns.len());
                        header.names.extend((place == columns.len()).then(|| name.into()));
                        columns.resize_with(header.names.len(), Vec::new);
                        columns[place].push(value.into());
                    }
                }
            }
        }
        Ok(Sample { header, columns, records })
    }

    /// A table's columns that the file seems to have, each with its place.
    fn recognised<'t>(&self, table: &'t Table) -> Vec<(&'t str, usize)> {
        let place = |name: &str| self.header.names.iter().position(|known| squashed(known) == squashed(name));
        let found = |column: &'t str| {
            let synonyms =
                SYNONYMS.iter().filter(|(ours, _)| *ours == column).flat_map(|(_, theirs)| theirs.iter().copied());
            Some((column, [column].into_iter().chain(synonyms).find_map(place)?))
        };
        table.column_names().filter_map(found).collect()
    }

    /// How an expression names a column.
    fn expression(&self, place: usize) -> String {
        let (name, snake) = (&self.header.names[place], snake_case(&self.header.names[place]));
        let is_unique = self.header.names.iter().filter(|other| squashed(other) == squashed(name)).count() == 1;
        if is_unique && snake.starts_with(char::is_alphabetic) {
            snake
        } else {
            format!("\"{}\"", name.replace('"', "\"\""))
        }
    }

    /// The spelling that was stated, and a comment for what the file leaves open.
    fn open_questions(&self, table: &Table, layout: &Layout) -> Vec<String> {
        let is_open = |kind: fn(Type) -> bool| {
            let mut evidence = Evidence::default();
            for (column, place) in self.recognised(table) {
                let ty = table.column(column).map_or(Type::Text, |column| column.ty);
                let mut cells = Cells::new(column, ty, &[]);
                cells.extend(&Vec::from_iter(self.columns[place].iter().filter(|_| kind(ty)).map(String::as_str)));
                cells.add_evidence(&mut evidence, &|_| 0);
            }
            evidence.settle(layout, self.header.presumes_point).is_err()
        };
        let date = is_open(|ty| ty == Type::Date).then(|| {
            "# date_format = \"%m/%d/%Y\"  # needed: the file does not show whether the month or the day is first"
                .into()
        });
        let mark = is_open(Type::is_number).then(|| {
            "# decimal = \"point\"  # needed: the file does not show whether its decimal mark is a point or a comma"
                .into()
        });
        layout
            .date_format
            .iter()
            .map(|format| format!("date_format = {}", quoted(format)))
            .chain(date)
            .chain(mark)
            .collect()
    }
}
