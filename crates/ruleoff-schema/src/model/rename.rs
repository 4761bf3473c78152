//! Gives a model another name in all of a project's files, and leaves their comments and layout as they are.

use std::ops::Range;
use std::sync::Arc;

use crate::document::{self, Node, Result, check_name};
use crate::{Located, Model, Project, ProjectError, ProjectFile, ProjectFiles, SETTINGS};

/// Where a model's file, and the settings, may name a model. `*` is any key.
const IN_MODELS: [&[&str]; 3] = [&["from"], &["inputs", "*", "from"], &["lookups", "*", "table"]];
const IN_SETTINGS: [&[&str]; 2] = [&["roles", "*", "shared_models"], &["publish", "*", "models"]];
const STEPS: &[&str] = &["jobs", "*", "steps"];

/// The model's file may have either name already, and the other files may use either. So this also finishes a renaming that
/// was begun by hand, or cut off. `stored_as` is written into the file unless that has the key.
pub fn with_model_renamed(mut files: ProjectFiles, [old, new]: [&str; 2], stored_as: &str) -> Result<ProjectFiles> {
    let (old_path, new_path) = (Model::path_of(old), Model::path_of(new));
    let text = match (files.remove(&old_path), files.remove(&new_path)) {
        (Some(text), None) | (None, Some(text)) => text,
        (Some(_), Some(_)) => {
            return Err(ProjectError::new(format!("there is a model `{new}` already")).hint("choose another name"));
        }
        (None, None) => return Err(ProjectError::new(format!("there is neither {old_path} nor {new_path}"))),
    };
    let file = Arc::new(ProjectFile { path: new_path.clone(), text });
    let has_stored_name = document::read(&file, |node| {
        check_name(&Located { value: new.into(), place: node.place() })?;
        Ok(!found(node, &["stored_as"]).is_empty())
    })?;
    let mut text = file.text.clone();
    if !has_stored_name {
        let comments = text.split_inclusive('\n').take_while(|line| line.starts_with('#') && line.ends_with('\n'));
        let line = format!("stored_as = \"{stored_as}\"  # The name that its cells are kept under.\n");
        text.insert_str(comments.map(str::len).sum(), &line);
    }
    files.insert(new_path, text);

    // A model may bear the name of a table. In other models that name then means the table.
    let mut tables = files.clone();
    tables.retain(|path, _| path.starts_with("tables/"));
    let is_table = Project::from_files(tables)?.tables.contains_key(old);
    for (path, text) in &mut files {
        let places = match path.as_str() {
            SETTINGS => &IN_SETTINGS[..],
            _ if path.starts_with("models/") && !is_table => &IN_MODELS[..],
            _ => continue,
        };
        let file = Arc::new(ProjectFile { path: path.clone(), text: text.clone() });
        let mut edits: Vec<(Range<usize>, String)> = document::read(&file, |node| {
            let names = places.iter().flat_map(|keys| found(node, keys)).filter(|name| name.value == old);
            let steps = found(node, STEPS).into_iter().map(|step| step.place.span);
            let steps = steps.map(|span| (span.clone(), in_step(&text[span], old, new)));
            Ok(names.map(|name| (name.place.span, format!("\"{new}\""))).chain(steps).collect())
        })?;
        // From the end, so that the earlier places stay where they are.
        edits.sort_by_key(|(span, _)| std::cmp::Reverse(span.start));
        edits.into_iter().for_each(|(span, written)| text.replace_range(span, &written));
    }
    Ok(files)
}

/// The texts at the end of a path of keys.
fn found(node: Node, keys: &[&str]) -> Vec<Located<String>> {
    let Some((first, rest)) = keys.split_first() else {
        return node.items().into_iter().filter_map(|item| item.text().ok()).collect();
    };
    let entries = node.entries().unwrap_or_default().into_iter();
    entries.filter(|(key, _)| *first == "*" || key.value == *first).flat_map(|(_, node)| found(node, rest)).collect()
}

/// A job's step names a model in SQL, in the list after `--model`, or as what a command is about.
fn in_step(step: &str, old: &str, new: &str) -> String {
    let is_in_name = |letter: char| letter.is_alphanumeric() || letter == '_';
    let (mut written, mut end) = (String::new(), 0);
    for (start, _) in step.match_indices(old) {
        let (before, after) = (&step[..start], &step[start + old.len()..]);
        let lead = before.trim_end_matches(|letter| is_in_name(letter) || letter == ',').trim_end_matches([' ', '=']);
        let is_named =
            before.ends_with("mart.") || ["--model", "report", "explain"].iter().any(|word| lead.ends_with(word));
        if is_named && !before.ends_with(is_in_name) && !after.starts_with(is_in_name) {
            written.extend([&step[end..start], new]);
            end = start + old.len();
        }
    }
    written + &step[end..]
}

#[cfg(test)]
mod tests {
    use super::in_step;

    #[test]
    fn only_the_models_in_a_step_are_renamed() {
        let renamed = |step| in_step(step, "nav", "net");
        assert_eq!(renamed("build --model navy,nav --entity nav"), "build --model navy,net --entity nav");
        assert_eq!(renamed("sql 'select nav from mart.nav' -o nav.csv"), "sql 'select nav from mart.net' -o nav.csv");
        assert_eq!(renamed("report nav --date 2024-01-31"), "report net --date 2024-01-31");
    }
}
