//! Writes a first feed for a file that no one has mapped yet, and tries it on that file.
//!
//! ```text
//! sheets, elements or arrays ─► the likeliest ─► its table ─► columns, key, which lines ─► trial load ─► text
//!          sample                           roles                   titles, keys              trial
//! ```
//!
//! What the file does not tell, such as whose it is, is left as a comment that says `needed`. It is never guessed.

mod keys;
mod roles;
mod sample;
mod titles;
mod trial;

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use ruleoff_schema::{
    DEFAULT_SOURCE, DecimalMark, EFFECTIVE_DATE, ENTITY_ID, Kind, Layout, Project, ProjectError, SECURITY_ID, SOURCE,
    Table, Type, suggestion,
};

use crate::error::{LoadError, Result};
use crate::format::{self, sheets};
use crate::merge::collapse::is_placeholder;
use crate::report::{Refusal, Reject};
use crate::source::FileSource;
use crate::spelling::cells::{Cells, TRUE_NUMBER, is_blank};
use crate::spelling::{Evidence, numbers};
use sample::{SHORT_YEARS, Sample, is_amount, is_in};

const GRAND_TOTAL: &str = "grand total";

/// As `regexp_like` takes it, and [`is_total`] mirrors.
const TOTAL: &str = r"(?i)^(sub|grand|account|transactions|portfolio|fund)?[ -]?totals?:?$";

fn is_total(cell: &str) -> bool {
    let small = cell.to_lowercase();
    let scope = small
        .trim_end_matches(':')
        .trim_end_matches('s')
        .strip_suffix("total")
        .map(|scope| scope.trim_end_matches([' ', '-']));
    scope.is_some_and(|scope| ["", "sub", "grand", "account", "transactions", "portfolio", "fund"].contains(&scope))
}

/// `table` is the one that is meant, if that is known.
pub fn draft_feed(project: &Project, path: &Path, table: Option<&str>, layout: &Layout) -> Result<String> {
    let unknown = |name: &str| {
        ProjectError::new(format!("there is no table `{name}`"))
            .hint(suggestion(name, project.tables.keys().map(String::as_str)))
    };
    let asked = table
        .map(|name| project.tables.get(name).filter(|table| table.is_open_to_files()).ok_or_else(|| unknown(name)))
        .transpose()?;
    format::cobol::check(layout)?;
    let source = FileSource {
        path: path.into(),
        name: String::new(),
        size: path.metadata().map_or(0, |file| file.len()),
        scratch: None,
    };
    let (name, ready) = (path.file_name().unwrap_or_default().to_string_lossy(), format::feeds_for(&source, layout));
    let ready = ready.first().and_then(|name| project.feeds.get(*name));
    let note = ready.map(|feed| {
        format!("# `ruleoff load` reads {} as it is, through the feed `{}`.\n", one_line(&name), feed.name)
    });
    let refused = |refusal: Refusal| {
        let refusal = refusal.of_file(&path.display().to_string());
        LoadError::Refused { message: refusal.to_string(), hint: refusal.hint }
    };
    let samples = sample::read(&source, layout, &roles::known_names(project));
    // A format of its own has no columns to draft from, unless it is XML.
    if let Some((feed, note)) = ready
        .zip(note.as_ref())
        .filter(|_| !samples.as_ref().is_ok_and(|samples| samples.iter().any(|sample| sample.records.is_some())))
    {
        return Ok(format!("{note}{}", feed.file.text));
    }
    let samples = samples.map_err(refused)?;
    let score = |sample: &&Sample| {
        (
            sample.roles(asked.unwrap_or_else(|| sample.table(project))).len().min(if sample.rows.len() > 1 {
                3
            } else {
                2
            }),
            sample.rows.len(),
            sample.names.len(),
        )
    };
    let best =
        samples.iter().rev().max_by_key(score).ok_or_else(|| {
            refused(Reject::new("it has no records", "check that it is the file that was meant").into())
        })?;
    let alike: Vec<&Sample> =
        samples.iter().filter(|other| !best.header.sheet.is_empty() && other.squashed == best.squashed).collect();
    let table = asked.unwrap_or_else(|| best.table(project));
    let mut draft = Draft::new(project, best, &alike, table, &name, layout);

    let mut tried = draft.trial(path);
    // A total line checks the rows above it, so it is left out only if it is in the way.
    let is_clean = |tried: &Result<trial::Trial>| tried.as_ref().is_ok_and(|tried| tried.rejects.is_empty());
    if !is_clean(&tried) && !draft.totals.is_empty() {
        draft.conditions.append(&mut draft.totals);
        draft.warnings.push("Its total lines are left out, as they could not be checked against its rows.".into());
        tried = draft.trial(path);
    }
    let told = tried.map_or_else(|error| vec![format!("It could not be tried: {error}")], |tried| tried.told(table));
    let mut lines = vec![format!("A first feed for {}. Check it, and save it as feeds/NAME.toml.", one_line(&name))];
    lines.extend(told.into_iter().chain(draft.warnings.clone()));
    let comments: String = lines.iter().map(|line| format!("# {}\n", line.replace(char::is_control, " "))).collect();
    Ok(comments + &note.unwrap_or_default() + &draft.text())
}

fn one_line(text: &str) -> String {
    text.chars().filter(|c| !c.is_control()).take(60).collect()
}

/// JSON's strings are TOML's too.
fn quoted(text: &str) -> String {
    serde_json::Value::from(text).to_string()
}

fn sql_text(text: &str) -> String {
    format!("'{}'", text.replace('\'', "''"))
}

struct Draft<'d> {
    project: &'d Project,
    sample: &'d Sample,
    table: &'d Table,
    /// The lines at its top.
    settings: Vec<String>,
    conditions: Vec<String>,
    /// Those that would leave out total lines.
    totals: Vec<String>,
    definitions: Vec<(&'static str, String)>,
    columns: BTreeMap<&'d str, String>,
    /// The file's columns that it reads.
    used: BTreeSet<usize>,
    warnings: Vec<String>,
    /// What the trial takes where the file leaves its spelling open.
    presumed: Layout,
}

impl<'d> Draft<'d> {
    /// `alike` are the sheets that have the sample's header.
    fn new(
        project: &'d Project,
        sample: &'d Sample,
        alike: &[&Sample],
        table: &'d Table,
        name: &str,
        layout: &Layout,
    ) -> Draft<'d> {
        let (conditions, totals, definitions, columns, used, warnings) = Default::default();
        let pattern =
            name.split(|c: char| c.is_ascii_digit()).next().filter(|start| (1..name.len()).contains(&start.len()));
        let pattern = pattern.map_or(name.replace(['[', ']', '{', '}'], "?"), |start| {
            format!("{}*.{}", start.replace(['[', ']', '{', '}'], "?"), name.rsplit('.').next().unwrap_or_default())
        });
        let (settings, presumed) = (vec![format!("files = {}", quoted(&pattern))], layout.clone());
        let mut draft = Draft {
            project,
            sample,
            table,
            settings,
            conditions,
            totals,
            definitions,
            columns,
            used,
            warnings,
            presumed,
        };
        let mut roles = sample.roles(table);
        // An amount beside a currency of its own is not in the fund's.
        if let Some(amount) = roles.remove("amount") {
            roles
                .entry(
                    if roles.contains_key("currency")
                        && table.column("amount_local").is_some()
                        && !roles.contains_key("amount_local")
                    {
                        "amount_local"
                    } else {
                        "amount"
                    },
                )
                .or_insert(amount);
        }
        let value = table.columns.iter().find(|column| table.is_attribute(&column.name) && column.ty.is_number());
        roles.extend(
            value
                .zip(sample.series())
                .filter(|(value, _)| !roles.contains_key(&*value.name))
                .map(|(value, place)| (&*value.name, place)),
        );
        roles.iter().for_each(|(column, &place)| draft.take(column, place));
        let rows = draft.choose_lines(&roles);
        draft.choose_key(&roles, &rows, alike.len() > 1);
        let date = (!roles.contains_key(EFFECTIVE_DATE)
            && (table.kind != Kind::Reference || table.max_age_days.is_some()))
        .then(|| titles::date(&sample.header, name))
        .flatten();
        draft.columns.extend(date.clone().map(|(expression, _)| (EFFECTIVE_DATE, expression)));
        let entity = if alike.len() > 1 {
            titles::entity(&sample.header).or(Some("sheet.name".into()))
        } else {
            titles::entity(&sample.header)
        };
        draft.columns.extend(
            entity
                .filter(|_| !roles.contains_key(ENTITY_ID) && table.kind != Kind::Reference)
                .map(|entity| (ENTITY_ID, entity)),
        );
        draft.set_layout(layout, alike);
        draft.set_spelling(&roles, &rows, date.map(|(_, date)| date), layout);
        draft
    }

    fn take(&mut self, column: &'d str, place: usize) {
        let (sample, ty) = (self.sample, self.table.column(column).map_or(Type::Text, |column| column.ty));
        let mut expression = sample.expression(place);
        if ty == Type::Date && sample.filled(place).any(|cell| cell.contains(" as of ")) {
            expression = format!("regexp_replace({expression}, '^.* as of ', '')");
        }
        let units = ["lakh", "lacs", "crore", "thousand", "million", "000"]
            .into_iter()
            .find(|unit| ty.is_number() && sample.squashed[place].contains(unit));
        self.warnings.extend(units.map(|_| format!("The header of {expression} names a unit. Multiply by that, unless the fund's other amounts are in it too.")));
        self.columns.insert(column, expression);
        self.used.insert(place);
    }

    /// Leaves out headings and notes. Gives the rows that are left, without totals.
    fn choose_lines(&mut self, roles: &BTreeMap<&str, usize>) -> Vec<usize> {
        let (sample, table, mut rows) = (self.sample, self.table, Vec::from_iter(0..self.sample.rows.len()));
        let amounts = roles
            .iter()
            .filter(|(name, _)| table.column(name).is_some_and(|column| column.additive))
            .map(|(_, &place)| place)
            .collect();
        let labels = sample.identifiers().into_iter().chain(sample.role("name", Type::Text));
        let needs: Vec<Vec<usize>> = match table.kind {
            Kind::Snapshot => vec![amounts, labels.clone().filter(|_| table.is_key(SECURITY_ID)).collect()],
            Kind::Event => vec![roles.get(EFFECTIVE_DATE).copied().into_iter().collect()],
            Kind::Reference => vec![sample.series().into_iter().collect()],
        };
        // What follows a grand total is notes, even where it looks like rows.
        let is_end = |row: usize, place: usize| sample.cell(row, place).eq_ignore_ascii_case(GRAND_TOTAL);
        let end = labels.clone().find_map(|place| Some((rows.iter().position(|&row| is_end(row, place))?, place)));
        if let Some((end, place)) = end.filter(|&(end, _)| end + 1 < rows.len()) {
            let totals = format!("count(*) filter (where lower({}) = '{GRAND_TOTAL}')", sample.expression(place));
            self.conditions.push(format!("{totals} over (partition by sheet.name rows unbounded preceding) = 0"));
            rows.truncate(end);
        }
        // A note at the foot needs no condition.
        let is_row = |&row: &usize| sample.rows[row].iter().filter(|cell| !cell.is_empty()).count() > 1;
        rows.truncate(rows.iter().rposition(is_row).map_or(0, |last| last + 1));
        for places in needs.into_iter().filter(|places| !places.is_empty()) {
            let before = rows.len();
            rows.retain(|&row| places.iter().any(|&place| !sample.value(row, place).is_empty()));
            let any = Vec::from_iter(places.iter().map(|&place| format!("{} is not null", sample.expression(place))))
                .join(" or ");
            self.conditions
                .extend((rows.len() < before).then(|| if places.len() > 1 { format!("({any})") } else { any }));
            self.used.extend(places.iter().filter(|_| rows.len() < before));
        }
        for place in labels.chain(roles.get(EFFECTIVE_DATE).copied()).filter(|_| table.kind != Kind::Reference) {
            let before = rows.len();
            rows.retain(|&row| !is_total(sample.cell(row, place)));
            self.totals.extend(
                (rows.len() < before)
                    .then(|| format!("not regexp_like(coalesce({}, ''), '{TOTAL}')", sample.expression(place))),
            );
        }
        rows
    }

    /// With `has_more`, other sheets have lines that `rows` does not show.
    fn choose_key(&mut self, roles: &BTreeMap<&str, usize>, rows: &[usize], has_more: bool) {
        let (sample, table) = (self.sample, self.table);
        if let Some([from, to]) = sample.pair().filter(|_| table.is_key("from_currency")) {
            self.columns.extend([("from_currency", sql_text(&from)), ("to_currency", sql_text(&to))]);
        }
        if let ([key], Kind::Event) = (&table.key[..], table.kind)
            && let Some(&place) = roles.get(&**key)
        {
            let ids: BTreeSet<_> = rows
                .iter()
                .map(|&row| (sample.value(row, place), roles.get(ENTITY_ID).map(|&entity| sample.cell(row, entity))))
                .collect();
            // Lines without a key of their own are numbered by their content.
            if ids.len() < rows.len() || ids.iter().any(|(id, _)| id.is_empty()) {
                self.columns.remove(&**key);
            }
        }
        if !table.is_key(SECURITY_ID) {
            return;
        }
        let candidates = Vec::from_iter(sample.identifiers().into_iter().chain(sample.role("name", Type::Text)));
        let others = table.identity().into_iter().filter(|&name| name != SECURITY_ID);
        let within: Vec<(&str, usize)> = others.filter_map(|name| Some((name, *roles.get(name)?))).collect();
        let Some(key) = keys::find(sample, rows, &candidates, &Vec::from_iter(within.iter().map(|&(_, place)| place)))
        else {
            // A lone series is named by its header, unless that only says what its numbers are.
            let code = sample
                .series()
                .filter(|_| sample.role("price", Type::DECIMAL).is_none())
                .and_then(|place| sample.names[place].split_whitespace().next_back());
            return self.columns.extend(code.map(|code| (SECURITY_ID, sql_text(code))));
        };
        self.used.extend(key.places);
        if !key.repeats && !has_more || table.kind == Kind::Reference {
            return drop(self.columns.insert(SECURITY_ID, key.expression));
        }
        let parts = Vec::from_iter(
            within
                .iter()
                .map(|(name, _)| self.columns[name].clone())
                .chain(["sheet.name".into(), "listing".into()])
                .filter(|part| part != "sheet.name" || !sample.header.sheet.is_empty()),
        );
        self.definitions = vec![
            ("listing", key.expression),
            ("nth", format!("row_number() over (partition by {})", parts.join(", "))),
        ];
        self.columns.insert(SECURITY_ID, "case when nth = 1 then listing else listing || ' #' || nth end".into());
        self.warnings
            .push("Lines that share an identifier are kept apart, and the later ones get ` #2` and so on.".into());
    }

    fn set_layout(&mut self, layout: &Layout, alike: &[&Sample]) {
        let sample = self.sample;
        let replaces = "# mode = \"batch\"    # if each file is whole, and so may remove stored rows that it lacks";
        self.settings.extend((self.table.kind == Kind::Snapshot).then(|| replaces.into()));
        let sheet = if alike.len() > 1 { sheets::ALL } else { &sample.header.sheet };
        let texts = [
            ("records", sample.records.clone()),
            ("sheet", Some(sheet.into()).filter(|_| !sheet.is_empty())),
            (
                "copybook",
                layout
                    .copybook
                    .as_ref()
                    .and_then(|path| std::path::absolute(path).ok())
                    .map(|path| path.display().to_string()),
            ),
            ("encoding", layout.encoding.map(|encoding| encoding.to_string())),
            ("delimiter", layout.delimiter.map(|byte| char::from(byte).into())),
        ];
        self.settings.extend(texts.into_iter().filter_map(|(key, value)| Some(format!("{key} = {}", quoted(&value?)))));
        self.settings.extend(layout.section.map(|section| format!("section = {section}")));
        // A column of numbers knows most of these by itself, but not where a condition reads it as text.
        let cells = |other: &'_ Sample| -> BTreeSet<String> {
            let all = (0..other.rows.len()).flat_map(|row| self.used.iter().map(move |&place| other.cell(row, place)));
            all.filter(|cell| is_placeholder(cell) && !cell.starts_with(['0', '9', '#'])).map(String::from).collect()
        };
        let lists = [
            ("null_values", alike.iter().copied().chain([sample]).flat_map(cells).collect()),
            (
                "repeated",
                BTreeSet::from_iter(
                    sample
                        .repeated
                        .iter()
                        .filter(|place| self.used.contains(place))
                        .map(|&place| sample.expression(place)),
                ),
            ),
        ];
        for (key, values) in lists.into_iter().filter(|(_, values)| !values.is_empty()) {
            self.settings
                .push(format!("{key} = [{}]", Vec::from_iter(values.iter().map(|value| quoted(value))).join(", ")));
        }
    }

    /// What was stated or can be told of its dates and numbers, and a comment for what the file leaves open.
    fn set_spelling(
        &mut self,
        roles: &BTreeMap<&'d str, usize>,
        rows: &[usize],
        title_date: Option<&str>,
        layout: &Layout,
    ) {
        let (sample, table) = (self.sample, self.table);
        let of_type = |is_it: fn(Type) -> bool| {
            roles.iter().filter(move |(name, _)| table.column(name).is_some_and(|column| is_it(column.ty)))
        };
        let cells = |is_it: fn(Type) -> bool| -> Vec<&str> {
            let all = of_type(is_it).flat_map(|(_, &place)| rows.iter().map(move |&row| sample.value(row, place)));
            all.filter(|cell| !is_blank(cell)).map(|cell| cell.rsplit(" as of ").next().unwrap_or(cell)).collect()
        };
        let is_open = |ty: Type, texts: &[&str]| {
            let (mut cells, mut evidence) = (Cells::new("", ty, &[]), Evidence::default());
            cells.extend(texts);
            cells.add_evidence(&mut evidence, &|_| 0);
            evidence.settle(layout, sample.header.presumes_point).is_err()
        };
        let dates = [cells(|ty| ty == Type::Date), title_date.into_iter().collect()].concat();
        let short: Vec<&str> = SHORT_YEARS
            .into_iter()
            .filter(|format| !dates.is_empty() && dates.iter().all(|date| is_in(date, format)))
            .collect();
        match (&layout.date_format, &short[..]) {
            (Some(format), _) => self.settings.push(format!("date_format = {}", quoted(format))),
            (None, [only]) => self.settings.push(format!("date_format = {}", quoted(only))),
            (None, []) if !is_open(Type::Date, &dates) => {}
            (None, _) => {
                let formats = short.iter().copied().chain(["%m/%d/%Y", "%d.%m.%Y", "%d-%m-%Y"]);
                let format = formats
                    .into_iter()
                    .find(|format| dates.iter().all(|date| is_in(date, format)))
                    .unwrap_or("%m/%d/%Y");
                self.settings.push(format!(
                    "# date_format = {}  # needed: the file does not show whether the month or the day is first",
                    quoted(format)
                ));
                self.presumed.date_format = Some(format.into());
            }
        }

        let amounts = cells(Type::is_number);
        let only = |mark, other| {
            amounts.iter().any(|cell| {
                !cell.starts_with(TRUE_NUMBER)
                    && numbers::read(cell, mark).is_some()
                    && numbers::read(cell, other).is_none()
            })
        };
        let is_grouped = |cell: &&str| is_amount(cell) && cell.matches(['.', ',']).count() > 1;
        let has_both = only(DecimalMark::Point, DecimalMark::Comma)
            && only(DecimalMark::Comma, DecimalMark::Point)
            && !amounts.iter().any(is_grouped);
        if let Some(mark) = layout.decimal.or(has_both.then_some(DecimalMark::Point)) {
            self.settings.push(format!("decimal = \"{}\"", if mark == DecimalMark::Point { "point" } else { "comma" }));
        } else if is_open(Type::DECIMAL, &amounts) {
            self.settings.push("# decimal = \"point\"  # needed: the file does not show whether its decimal mark is a point or a comma".into());
            self.presumed.decimal = Some(DecimalMark::Point);
        }
        if has_both && layout.decimal.is_none() {
            self.warnings.push(
                "Its numbers have both decimal points and decimal commas, and neither is taken to part thousands."
                    .into(),
            );
            of_type(Type::is_number).for_each(|(name, _)| {
                self.columns.entry(name).and_modify(|text| *text = format!("replace({text}, ',', '.')"));
            });
        }
    }

    /// The columns that no row can do without, and that it does not give.
    fn lacking(&self) -> impl Iterator<Item = &'d str> {
        let is_numbered = |name: &str| self.table.kind == Kind::Event && self.table.key == [name];
        crate::map::required(self.table).filter(move |name| !self.columns.contains_key(name) && !is_numbered(name))
    }

    fn trial(&self, path: &Path) -> Result<trial::Trial> {
        let stand_in = |name: &str| if name == EFFECTIVE_DATE { "2000-01-01" } else { "1" };
        trial::run(
            self.project,
            self.text(),
            path,
            self.table,
            self.lacking().map(|name| (name.into(), stand_in(name).into())).collect(),
            self.presumed.clone(),
        )
    }

    fn text(&self) -> String {
        let (sample, table, mut lines, mut used) = (self.sample, self.table, self.settings.clone(), self.used.clone());
        lines.extend(
            (!self.conditions.is_empty()).then(|| format!("where = {}", quoted(&self.conditions.join(" and ")))),
        );
        lines.extend((!self.definitions.is_empty()).then(|| "\n[define]".into()));
        lines.extend(self.definitions.iter().map(|(name, expression)| format!("{name} = {}", quoted(expression))));
        lines.push(format!("\n[publish.{}]", table.name));
        lines.extend(table.column_names().filter_map(|column| match self.columns.get(column) {
            Some(expression) => Some(format!("{column} = {}", quoted(expression))),
            None if column == SOURCE => Some(format!("# {SOURCE} = \"'{DEFAULT_SOURCE}'\"")),
            None => self.lacking().any(|name| name == column).then(|| {
                format!("# {column} = \"\"  # needed: name a column or a title here, or give --set {column}=...")
            }),
        }));
        let master = &self.project.tables["securities"];
        let mut roles = sample.roles(master);
        if let Some(security) =
            self.columns.get(SECURITY_ID).filter(|_| table.kind == Kind::Snapshot && roles.contains_key("name"))
        {
            roles.retain(|name, _| master.is_attribute(name));
            lines.push(format!("\n[publish.securities]\n{SECURITY_ID} = {}", quoted(security)));
            lines.extend(self.columns.get(EFFECTIVE_DATE).map(|date| format!("{EFFECTIVE_DATE} = {}", quoted(date))));
            lines.extend(
                master
                    .column_names()
                    .filter_map(|name| Some(format!("{name} = {}", quoted(&sample.expression(*roles.get(name)?))))),
            );
            used.extend(roles.values());
        }
        let others = (0..sample.names.len()).filter(|place| !used.contains(place));
        let others = others.filter_map(|place| {
            Some((
                sample.expression(place),
                sample.filled(place).next().or((!sample.names[place].is_empty()).then_some(""))?,
            ))
        });
        let rest: Vec<String> = others
            .take(200)
            .chain(titles::labelled(&sample.header).take(30))
            .map(|(name, example)| format!("#   {}, such as {}", one_line(&name), one_line(example)))
            .collect();
        lines.extend((!rest.is_empty()).then(|| "\n# The file also has:".into()).into_iter().chain(rest));
        lines.join("\n") + "\n"
    }
}
