#![no_main]

use std::sync::LazyLock;

use ruleoff_fuzz::{PARSERS, Parser};

static CHOSEN: LazyLock<&Parser> = LazyLock::new(|| {
    let name = std::env::var("PARSER").unwrap_or_default();
    PARSERS.iter().find(|parser| parser.name == name).expect("PARSER names a parser")
});

fn sow() {
    for (number, seed) in (CHOSEN.seeds)().iter().enumerate() {
        std::fs::write(format!("corpus/seed-{number}"), seed).expect("there is a folder for the corpus");
    }
}

libfuzzer_sys::fuzz_target!(init: sow(), |bytes: &[u8]| (CHOSEN.check)(bytes));
