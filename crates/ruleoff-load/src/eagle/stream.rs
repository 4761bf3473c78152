//! Walks an EagleML document, transaction by transaction.

use ruleoff_schema::Mode;

use super::{Router, Transaction};
use crate::delivery::Delivered;
use crate::format::records::Element;
use crate::format::xml::{Step, Xml};
use crate::report::{Refusal, Reject};

/// A header may stand after its records. They wait for it, up to this many.
const MOST_WAITING: usize = 10_000;
const HEADER_FIELDS: [&str; 6] =
    ["batchKey", "subBatchKey", "objectType", "action", "processingOptions", "correlationId"];

/// `xml` is just inside the root.
#[tracing::instrument(level = "debug", skip_all, name = "read_eagleml")]
pub(crate) fn read<'a>(mut router: Router<'_, 'a>, mut xml: Box<Xml>) -> Result<Delivered<'a>, Refusal> {
    let mut element = Element::default();
    loop {
        match xml.next()? {
            Step::End => return router.finish(),
            Step::Opened if xml.depth() == 1 => {}
            Step::Opened if xml.name().ends_with("Transaction") => transaction(&mut router, &mut xml)?,
            Step::Opened => {
                let name = xml.name().to_string();
                xml.element(&mut element)?;
                if let Some((_, id)) = element.fields().find(|(path, _)| path.ends_with("correlationId")) {
                    router.correlation_id.get_or_insert(id.into());
                }
                // What stands beside the transactions is about the message, unless it is a record that has strayed.
                let parents = element.fields().flat_map(|(path, _)| path.rsplit('/').skip(1));
                let mut names = [name.as_str()].into_iter().chain(parents);
                if let Some(name) = names.find(|name| router.project.eagleml.record(name).is_some()) {
                    return Err(Reject::new(
                        format!("<{name}> stands outside any transaction"),
                        "put it in a <warehouseTransaction> just inside <EagleML>",
                    )
                    .on_line(element.line)
                    .into());
                }
            }
            Step::Closed { .. } => {}
        }
    }
}

fn transaction(router: &mut Router, xml: &mut Xml) -> Result<(), Refusal> {
    let (depth, line) = (xml.depth(), xml.line());
    router.transactions += 1;
    let serial = router.transactions;
    let mut transaction =
        Transaction { name: format!("transaction {serial}, on line {line}"), line, serial, ..Transaction::default() };
    let (mut waiting, mut count, mut element): (Vec<(String, Element)>, usize, Element) = Default::default();
    while xml.next()? == Step::Opened || xml.depth() > depth {
        let name = xml.name().to_string();
        xml.element(&mut element)?;
        if name == "header" || HEADER_FIELDS.contains(&name.as_str()) {
            if count > MOST_WAITING {
                return Err(Reject::new(
                    "a transaction's header stands after its records",
                    "in a large transaction it must come first",
                )
                .on_line(element.line)
                .into());
            }
            let field = |name: &str| element.get(name).map(String::from);
            transaction.batch_key = field("batchKey").or(transaction.batch_key);
            transaction.sub_batch_key = field("subBatchKey").or(transaction.sub_batch_key);
            transaction.object_type = field("objectType").or(transaction.object_type);
            transaction.options += &field("processingOptions").unwrap_or_default();
            transaction.deletes |= field("action").is_some_and(|action| action.eq_ignore_ascii_case("DELETE"));
            router.correlation_id = router.correlation_id.take().or(field("correlationId"));
            continue;
        }
        count += 1;
        // Records that say they change a stored row are no list of all rows.
        let procedure = element.get("procedureMode").or(element.get("updateSwitch"));
        if procedure.is_some_and(|procedure| procedure.starts_with(['U', 'u', 'D', 'd'])) {
            transaction.mode.get_or_insert(Mode::Upsert);
        }
        waiting.push((name, element.clone()));
        if count > MOST_WAITING {
            transaction.mode.get_or_insert(Mode::Grouped);
            waiting.drain(..).try_for_each(|(name, element)| router.route(&transaction, &name, Some(&element)))?;
        }
    }
    transaction.mode.get_or_insert(if count > 1 { Mode::Grouped } else { Mode::Upsert });
    waiting.iter().try_for_each(|(name, element)| router.route(&transaction, name, Some(element)))?;
    if count == 0 && transaction.batch_key.is_some() {
        let implied = transaction.options.contains("batchUnderlyingReinsertMode").then_some("underlyingSMF");
        let unnamed =
            || Reject::new("a batch without records names no objectType", "say which table it clears").on_line(line);
        router.route(&transaction, transaction.object_type.as_deref().or(implied).ok_or_else(unnamed)?, None)?;
    }
    Ok(())
}
