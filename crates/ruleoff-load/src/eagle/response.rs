//! A load's report as an EagleML Task Status Response.

use std::collections::BTreeSet;

use crate::report::{LoadReport, Reject};

fn leaf(name: &str, value: impl ToString) -> String {
    let text = value.to_string().replace(|c: char| c.is_control() && !c.is_ascii_whitespace(), "\u{fffd}");
    format!("<{name}>{}</{name}>\n", quick_xml::escape::escape(text))
}

fn branch(name: &str, children: impl IntoIterator<Item = String>) -> String {
    let inner: String = children.into_iter().collect::<String>().lines().map(|line| format!("  {line}\n")).collect();
    format!("<{name}>\n{inner}</{name}>\n")
}

pub fn task_status_response(report: &LoadReport) -> String {
    let names: BTreeSet<&String> =
        report.files.iter().map(|file| &file.file).chain(report.rejects.iter().map(|reject| &reject.file)).collect();
    let file = |name: &String| {
        let total: usize = report.files.iter().filter(|file| file.file == *name).map(|file| file.rows).sum();
        let errors = || report.rejects.iter().filter(|reject| reject.file == *name);
        let failed = if errors().any(|reject| reject.rejected == "the file") {
            total
        } else {
            errors().map(|reject| reject.rows).sum::<usize>().min(total)
        };
        branch(
            "file",
            [leaf("fileName", name), branch("summary", [leaf("totalRecords", total), leaf("failedRecords", failed)])],
        )
    };
    let reason = |reject: &Reject| {
        let description = format!("{reject}. Rejected: {}", reject.rejected).replace('\n', " ");
        branch("reason", [leaf("reasonTypeEnum", "ERROR"), leaf("reasonCode", 1), leaf("description", description)])
    };
    let (status, severity) = if report.rejects.is_empty() { ("SUCCESS", 0) } else { ("FAILED", 1) };
    let correlation_id = report.files.iter().find_map(|file| file.correlation_id.clone()).unwrap_or_default();
    let item = [
        branch("taskIdentifier", [leaf("correlationId", correlation_id)]),
        leaf("status", status),
        leaf("severityCode", severity),
        branch("taskUnit", [branch("loadDetails", [branch("details", names.into_iter().map(file))])]),
    ];
    let root = r#"<EagleML xmlns="http://www.eagleinvsys.com/2011/EagleML-2-0" eaglemlVersion="2-0" eaglemlType="TaskStatusResponse">"#;
    let item = branch(
        "statusItem",
        item.into_iter().chain(report.rejects.iter().filter(|reject| !reject.is_echo).map(reason)),
    );
    format!("<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n{}", branch("EagleML", [item]).replacen("<EagleML>", root, 1))
}
