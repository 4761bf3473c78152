//! Puts pages together, and judges each statement: it has all its pages, its entries lead from its opening to its closing
//! balance, and its totals are those of its holdings. Of two that are the same statement, the later counts.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;

use hashbrown::{HashMap, HashSet};
use ruleoff_schema::Date;
use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::amount::Amount;
use super::holdings::Values;
use super::pages::{Linking, Page};
use crate::format::records::Element;
use crate::report::Reject;

/// One file's pages.
#[derive(Default)]
pub(crate) struct Verdicts {
    pub(super) pages: Vec<(Page, Verdict)>,
    pub(super) remembered: HashMap<String, Element>,
    /// A statement that has begun by the end of this file goes on in a later one.
    pub goes_on: bool,
}

pub(super) enum Verdict {
    Stands {
        whole: Arc<Whole>,
        entries_before: u32,
    },
    Rejected(Box<Reject>),
    /// It is sent again later in the load, or another page of its statement has the error.
    PassedOver,
}

/// What the records of all a statement's pages have in common.
pub(super) struct Whole {
    /// It follows from the content, so a statement that is sent again has the same.
    pub id: String,
    pub date: String,
    pub opening: Option<Amount>,
    /// Its id, number and opening date.
    pub described: String,
}

/// A file, and a page in it.
type Place = (usize, usize);

/// What a page has in common with the one before it.
type Link<'p> = (&'p str, &'p str, &'p str, Option<Date>, Option<u32>, Option<Amount>);

fn link(page: &Page, to_next: bool) -> Link<'_> {
    let (Page { account, currency, .. }, number) =
        (page, page.page.map(|number| number.saturating_add(to_next.into())));
    match page.linking {
        Linking::Statement => (account, "", &page.number, page.date, number, None),
        Linking::Page => (account, currency, "", None, number, None),
        Linking::Balance => (account, currency, "", None, None, if to_next { page.closing } else { page.opening }),
    }
}

/// Each statement's pages, as far as they are there.
fn statements(pages: &BTreeMap<Place, &Page>) -> Vec<Vec<Place>> {
    let (mut later, mut statements) = (HashMap::<Link, VecDeque<Place>>::new(), Vec::new());
    pages
        .iter()
        .filter(|(_, page)| page.follows_another)
        .for_each(|(&place, page)| later.entry(link(page, false)).or_default().push_back(place));
    let content = |page| (link(page, false), page.digest, page.date, page.opening, page.closing);
    let (mut used, mut contents) = (HashSet::new(), HashSet::new());
    let mut strays: Vec<_> = pages.iter().filter(|(_, page)| page.follows_another).collect();
    strays.sort_by_key(|(_, page)| page.page);
    for (&first, page) in pages.iter().filter(|(_, page)| !page.follows_another).chain(strays) {
        // A page may be sent twice.
        let is_paged = page.follows_another || page.is_followed;
        if used.contains(&first) || is_paged && page.fault.is_none() && contents.contains(&content(page)) {
            continue;
        }
        let (mut statement, mut next) = (Vec::new(), Some(first));
        while let Some(place) = next {
            let page = pages[&place];
            statement.push(place);
            if is_paged {
                used.insert(place);
                contents.insert(content(page));
            }
            let waiting = later.get_mut(&link(page, true)).filter(|_| page.is_followed);
            next = waiting
                .and_then(|waiting| std::iter::from_fn(|| waiting.pop_front()).find(|place| !used.contains(place)));
        }
        statements.push(statement);
    }
    statements
}

fn untied(opening: Option<Amount>, net: Amount, closing: Option<Amount>) -> Option<String> {
    let (opening, closing) = opening.zip(closing).filter(|&(opening, closing)| opening + net != closing)?;
    let (reached, off) = (opening + net, (opening + net - closing).abs());
    Some(format!(
        "it opens with {opening}, and its entries of {net} lead to {reached}, but it closes with {closing}: a difference of {off}"
    ))
}

/// With the page that it is on, and its line.
fn fault(pages: &[&Page]) -> Option<(usize, u32, String)> {
    let (first, last) = (pages.first()?, pages.last()?);
    let on = |nth: usize, why: String| (nth, pages[nth].line, why);
    let own = pages.iter().enumerate().find_map(|(nth, page)| page.fault.clone().map(|(line, why)| (nth, line, why)));
    let lacks = |nth: usize, number: Option<u32>, which: &str| {
        Some(on(
            nth,
            number.map_or(format!("it lacks the page {which} this one"), |number| {
                format!("it lacks page {number}, which comes {which} this one")
            }),
        ))
    };
    let is_skip = |pair: &[&Page]| {
        pair[0].number == pair[1].number && pair[0].page.zip(pair[1].page).is_some_and(|(a, b)| b > a.saturating_add(1))
    };
    own.or_else(|| {
        first.follows_another.then(|| lacks(0, first.page.filter(|&page| page > 1).map(|page| page - 1), "before"))?
    })
    .or_else(|| {
        last.is_followed.then(|| lacks(pages.len() - 1, last.page.map(|page| page.saturating_add(1)), "after"))?
    })
    .or_else(|| {
        pages.windows(2).position(is_skip).and_then(|nth| lacks(nth, pages[nth].page.map(|page| page + 1), "after"))
    })
    .or_else(|| {
        pages.iter().enumerate().find_map(|(nth, page)| Some(on(nth, untied(page.opening, page.net, page.closing)?)))
    })
    .or_else(|| untied(first.opening, pages.iter().map(|page| page.net).sum(), last.closing).map(|why| on(0, why)))
    .or_else(|| Values::fault(pages).map(|(nth, why)| on(nth, why)))
}

fn whole(pages: &[&Page]) -> Whole {
    let (first, last) = (pages[0], pages[pages.len() - 1]);
    let date = last.date.map(|date| date.to_string()).unwrap_or_default();
    // Where the balance does not move, only their numbers tell two statements with like entries apart.
    let number = if first.opening.is_some() && first.opening == last.closing { &*first.number } else { "" };
    let facts =
        format!("{} {} {:?} {:?} {number} {}", first.account, last.currency, first.opening, last.closing, first.hints);
    let digest = pages.iter().fold(0, |digest, page| xxh3_64_with_seed(facts.as_bytes(), digest ^ page.digest));
    let id = format!("{}-{:012x}", date.replace('-', ""), digest >> 16);
    let number =
        Some(first.number.replace(|c: char| c.is_whitespace() || c == ';', "_")).filter(|number| !number.is_empty());
    let described = format!(
        "{id} {} {}",
        number.unwrap_or("-".into()),
        first.opening_date.map_or("-".into(), |date| date.to_string())
    );
    Whole { id, date, opening: first.opening, described }
}

/// The files of one load that have one format, in its order.
pub(crate) fn judge(files: &mut [&mut Verdicts]) {
    let all = files
        .iter()
        .enumerate()
        .flat_map(|(file, own)| own.pages.iter().enumerate().map(move |(nth, (page, _))| ((file, nth), page)));
    let pages: BTreeMap<Place, &Page> = all.collect();
    let mut statements = statements(&pages);
    statements.sort_by_key(|statement| statement.iter().max().copied());
    let (mut verdicts, mut standing) = (Vec::new(), HashMap::new());
    for statement in &statements {
        let own: Vec<&Page> = statement.iter().map(|place| pages[place]).collect();
        if let Some((nth, line, why)) = fault(&own) {
            let Page { account, date, .. } = own[nth];
            let of = if account.is_empty() { String::new() } else { format!(" of the account {account}") };
            let which = format!("the statement{of}{}", date.map(|date| format!(" for {date}")).unwrap_or_default());
            let hint = if why.contains("lacks") {
                "load all its pages in one command, or ask for it again"
            } else {
                "ask for it again; none of it was loaded"
            };
            let reject = Reject {
                rejected: which.clone(),
                rows: 0,
                ..Reject::new(format!("{which} does not stand: {why}"), hint).on_line(line)
            };
            verdicts.push((statement[nth], Verdict::Rejected(reject.into())));
            continue;
        }
        // An account has one set of holdings a day, and those by trade date go before those that have settled.
        let (whole, first) = (Arc::new(whole(&own)), own[0]);
        let is_by_trade_date = first.values.as_ref().map(|values| values.is_by_trade_date);
        let name = (&first.account, if first.values.is_some() { whole.date.clone() } else { whole.id.clone() });
        if standing.get(&name).is_none_or(|&(_, _, earlier)| earlier <= is_by_trade_date) {
            standing.insert(name, (statement, whole, is_by_trade_date));
        }
    }
    let mut goes_on = vec![false; files.len()];
    for (statement, whole, _) in standing.into_values() {
        let mut entries_before = 0;
        for place in statement {
            verdicts.push((*place, Verdict::Stands { whole: whole.clone(), entries_before }));
            entries_before += pages[place].entries;
        }
        let in_files = || statement.iter().map(|&(file, _)| file);
        goes_on[in_files().min().unwrap_or(0)..in_files().max().unwrap_or(0)].fill(true);
    }
    verdicts.into_iter().for_each(|((file, nth), verdict)| files[file].pages[nth].1 = verdict);
    files.iter_mut().zip(goes_on).for_each(|(file, goes_on)| file.goes_on = goes_on);
}
