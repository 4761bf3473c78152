//! Small pieces of English that messages share.

use std::fmt::Display;

/// The candidate that `name` is most likely a slip for, if any is close.
pub fn nearest<'a>(name: &str, candidates: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let name = name.to_lowercase();
    let likeness = |candidate: &str| strsim::jaro_winkler(&name, &candidate.to_lowercase());
    let best = candidates.into_iter().max_by(|a, b| likeness(a).total_cmp(&likeness(b)))?;
    (likeness(best) >= 0.75).then_some(best)
}

/// Whether a word is a name with one letter wrong, added, lost or swapped, or two in a long name. A short name has too
/// many neighbours to tell.
pub fn is_misspelling(word: &str, name: &str) -> bool {
    let most = match name.len() {
        0..5 => 0,
        5..12 => 1,
        _ => 2,
    };
    word.len().abs_diff(name.len()) <= most && (1..=most).contains(&strsim::osa_distance(word, name))
}

/// A hint for an unknown name: the nearest candidate, or else all of them.
pub fn suggestion<'a>(name: &str, candidates: impl IntoIterator<Item = &'a str>) -> String {
    let candidates: Vec<&str> = candidates.into_iter().collect();
    match nearest(name, candidates.iter().copied()) {
        Some(best) => format!("did you mean `{best}`?"),
        None if candidates.is_empty() => "there are none to choose from".into(),
        None => format!("choose from {}", candidates.join(", ")),
    }
}

/// `1234567` as `1,234,567`.
pub fn thousands(count: usize) -> String {
    match count {
        0..1000 => count.to_string(),
        _ => format!("{},{:03}", thousands(count / 1000), count % 1000),
    }
}

/// `1 row`, `2 rows`, `3 batches`, `4 entities`.
pub fn counted(count: usize, noun: &str) -> String {
    let number = thousands(count);
    match noun.strip_suffix("ty") {
        _ if count == 1 => format!("1 {noun}"),
        Some(stem) => format!("{number} {stem}ties"),
        None if noun.ends_with("ch") || noun.ends_with("ss") => format!("{number} {noun}es"),
        None => format!("{number} {noun}s"),
    }
}

/// `a`, `a and b`, `a, b and c`. A long list ends in a count.
pub fn listed(items: impl IntoIterator<Item = impl Display>) -> String {
    const SHOWN: usize = 5;
    let mut items = items.into_iter();
    let mut shown: Vec<String> = items.by_ref().take(SHOWN).map(|item| item.to_string()).collect();
    match items.count() {
        0 => {}
        rest => shown.push(format!("{} more", thousands(rest))),
    }
    match shown.split_last() {
        Some((last, before)) if !before.is_empty() => format!("{} and {last}", before.join(", ")),
        _ => shown.concat(),
    }
}

/// A name as one word of a suggested command, so that a shell does not split it or run any of it.
pub fn shell_word(name: &str) -> String {
    shlex::try_quote(name).map_or_else(|_| "NAME".into(), String::from)
}
