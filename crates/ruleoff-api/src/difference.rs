//! How two texts differ, line by line.

use std::collections::HashMap;

/// The lines that go, after `-`, and those that come, after `+`. Each change stands under the TOML section that it is in.
pub fn difference(old: &str, new: &str) -> Vec<String> {
    let (old, new): (Vec<&str>, Vec<&str>) = (old.lines().collect(), new.lines().collect());
    // By the places at which they start, how many lines the two remainders share at most. One text is always short.
    let mut shared = HashMap::new();
    let count = |shared: &HashMap<_, usize>, places| shared.get(&places).copied().unwrap_or_default();
    for (i, j) in (0..old.len()).rev().flat_map(|i| (0..new.len()).rev().map(move |j| (i, j))) {
        let skipping = count(&shared, (i + 1, j)).max(count(&shared, (i, j + 1)));
        shared.insert((i, j), if old[i] == new[j] { 1 + count(&shared, (i + 1, j + 1)) } else { skipping });
    }
    let (mut i, mut j, mut section, mut lines) = (0, 0, None, Vec::new());
    while i < old.len() || j < new.len() {
        if old.get(i) == new.get(j) {
            section = Some(old[i]).filter(|line| line.starts_with('[')).or(section);
            (i, j) = (i + 1, j + 1);
            continue;
        }
        lines.extend(section.take().map(|section| format!("  {section}")));
        if j == new.len() || i < old.len() && count(&shared, (i + 1, j)) >= count(&shared, (i, j + 1)) {
            lines.push(format!("- {}", old[i]));
            i += 1;
        } else {
            lines.push(format!("+ {}", new[j]));
            j += 1;
        }
    }
    lines
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_changed_lines_are_shown_under_their_section() {
        let lines =
            difference("from = 1\n[checks]\nc\n[fields]\na\nb\nmine\n", "from = 1\n[checks]\nc\n[fields]\nA\nb\n");
        assert_eq!(lines, ["  [fields]", "- a", "+ A", "- mine"]);
        assert_eq!(difference("", "a\n"), ["+ a"]);
    }
}
