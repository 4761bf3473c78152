//! Seeded properties of the layouts: the same random trades, written in each, load alike.

use std::io::{Cursor, Write};

use fastrand::Rng;
use ruleoff_api::LoadOptions;

use crate::opened::Opened;
use crate::statements::sorted;

const PUBLISH: &str = "[publish.trades]\nentity_id = \"'F'\"\neffective_date = \"'2024-01-31'\"\ntrade_id = 'ref'\nsecurity_id = 'code'\namount = 'amount'";
const LOADED: &str = "select trade_id, security_id, cast(amount * 100 as bigint) from warehouse.trades";

/// Its reference, its security and its amount in cents.
type Trade = (String, String, i64);

fn trades(rng: &mut Rng) -> Vec<Trade> {
    let trade = |nth| {
        let most = 10i64.pow(rng.u32(1..12));
        (format!("T{nth:03}"), (0..rng.usize(1..7)).map(|_| rng.uppercase()).collect(), rng.i64(1 - most..most))
    };
    (0..40).map(trade).collect()
}

fn spelled(cents: i64) -> String {
    format!("{}{}.{:02}", if cents < 0 { "-" } else { "" }, cents.abs() / 100, cents.abs() % 100)
}

fn check(settings: &str, copybook: &str, bytes: &[u8], trades: &[Trade]) {
    let opened = Opened::new();
    opened.project.write("feeds/own.toml", format!("{settings}\n{PUBLISH}"));
    opened.project.write("own.cpy", copybook);
    let report =
        opened.load(&[("sent.dat", bytes)], LoadOptions { feed: Some("own".into()), ..LoadOptions::default() });
    assert!(report.rejects.is_empty(), "{settings} {copybook}: {:?}", report.rejects);
    let expected = trades.iter().map(|(id, code, cents)| format!("{id},{code},{cents}")).collect();
    assert_eq!(opened.rows(LOADED), sorted(expected), "{settings} {copybook}");
}

fn ebcdic(text: &str) -> Vec<u8> {
    let byte = |letter: u8| match letter {
        b'A'..=b'I' => 0xC1 + (letter - b'A'),
        b'J'..=b'R' => 0xD1 + (letter - b'J'),
        b'S'..=b'Z' => 0xE2 + (letter - b'S'),
        b'0'..=b'9' => 0xF0 + (letter - b'0'),
        b'+' => 0x4E,
        b'-' => 0x60,
        _ => 0x40,
    };
    text.bytes().map(byte).collect()
}

fn sign(cents: i64) -> u8 {
    if cents < 0 { 0xD } else { 0xC }
}

fn zoned(cents: i64, signed_at: usize) -> Vec<u8> {
    let mut bytes = ebcdic(&format!("{:011}", cents.abs()));
    bytes[signed_at] = sign(cents) << 4 | bytes[signed_at] & 15;
    bytes
}

fn packed(cents: i64) -> Vec<u8> {
    let halves: Vec<u8> =
        format!("{:011}", cents.abs()).bytes().map(|digit| digit - b'0').chain([sign(cents)]).collect();
    halves.chunks(2).map(|pair| pair[0] << 4 | pair[1]).collect()
}

#[test]
fn each_usage_of_a_copybook_gives_its_number_in_fixed_and_variable_records() {
    type Writer = fn(i64) -> Vec<u8>;
    let usages: [(&str, Writer); 5] = [
        ("", |cents| zoned(cents, 10)),
        ("SIGN LEADING", |cents| zoned(cents, 0)),
        ("SIGN LEADING SEPARATE", |cents| ebcdic(&format!("{cents:+012}"))),
        ("COMP-3", packed),
        ("COMP", |cents| cents.to_be_bytes().into()),
    ];
    let (rng, framed) = (&mut Rng::with_seed(1), |bytes: Vec<u8>| {
        [&(bytes.len() as u16 + 4).to_be_bytes()[..], &[0, 0], &bytes].concat()
    });
    for (usage, write) in usages {
        let copybook = format!("01 TRADE.\n 05 REF PIC X(4).\n 05 AMOUNT PIC S9(9)V99 {usage}.\n 05 CODE PIC X(6).\n");
        let trades = trades(rng);
        let records = || {
            trades.iter().map(|(id, code, cents)| [ebcdic(id), write(*cents), ebcdic(&format!("{code:6}"))].concat())
        };
        let variable: Vec<_> = records().map(framed).collect();
        let blocked = variable.chunks(rng.usize(1..9)).flat_map(|block| framed(block.concat())).collect();
        for bytes in [records().flatten().collect(), variable.concat(), blocked] {
            check("copybook = 'own.cpy'", &copybook, &bytes, &trades);
        }
    }
}

#[test]
fn fixed_width_json_spreadsheets_and_archives_give_their_rows() {
    for trades in (0..3).map(|seed| trades(&mut Rng::with_seed(seed))) {
        let each = |write: &dyn Fn(&str, &str, String) -> String| {
            Vec::from_iter(trades.iter().map(|(id, code, cents)| write(id, code, spelled(*cents))))
        };
        let fixed = each(&|id, code, amount| format!("{id}{amount:>14}{code}\n")).concat();
        check("columns = { ref = [1, 4], amount = [5, 14], code = [19, 6] }", "", fixed.as_bytes(), &trades);

        let objects = each(&|id, code, amount| {
            format!(r#"{{"ref": "{id}", "note": "\"]}},", "code": "{code}", "amount": {amount}}}"#)
        });
        check("", "", format!("[{}]", objects.join(",\n")).as_bytes(), &trades);
        let nested =
            format!(r#"{{"others": [{{"ref": "X"}}], "data": {{"trades": [{}]}}, "count": 40}}"#, objects.join(","));
        check("records = 'data.trades'", "", nested.as_bytes(), &trades);

        let cell = |kind: &str, text: &str| format!("<Cell><Data ss:Type=\"{kind}\">{text}</Data></Cell>");
        let head = ["Ref", "Code", "Amount"].map(|name| cell("String", name)).concat();
        let rows = each(&|id, code, amount| {
            format!("<Row>{}{}{}</Row>", cell("String", id), cell("String", code), cell("Number", &amount))
        });
        let sheet = |(nth, rows): (usize, &[String])| {
            format!("<Worksheet ss:Name=\"S{nth}\"><Table><Row>{head}</Row>{}</Table></Worksheet>", rows.concat())
        };
        check(
            "sheet = '*'",
            "",
            format!("<Workbook>{}</Workbook>", String::from_iter(rows.chunks(15).enumerate().map(sheet))).as_bytes(),
            &trades,
        );

        let lines = each(&|id, code, amount| format!("{id},{code},{amount}\n"));
        check(
            "",
            "",
            &archive(
                lines
                    .chunks(15)
                    .enumerate()
                    .map(|(nth, lines)| (format!("in/{nth}.csv"), format!("ref,code,amount\n{}", lines.concat()))),
            ),
            &trades,
        );
    }
}

fn archive(members: impl IntoIterator<Item = (String, String)>) -> Vec<u8> {
    let mut archive = zip::ZipWriter::new(Cursor::new(Vec::new()));
    for (name, text) in members {
        archive.start_file(name, zip::write::SimpleFileOptions::default()).unwrap();
        archive.write_all(text.as_bytes()).unwrap();
    }
    archive.finish().unwrap().into_inner()
}

#[test]
fn an_archive_loads_as_a_folder_unless_it_is_cut_too_large_or_leads_outside() {
    let (opened, nav) =
        (Opened::new(), |amount| format!("entity_id,effective_date,net_assets\nF,2024-01-31,{amount}\n"));
    let load = |bytes: &[u8]| opened.load(&[("day.zip", bytes)], LoadOptions::default()).rejects;
    let members =
        [("nav_10.csv", nav(2)), ("nav_9.csv", nav(1)), ("__MACOSX/nav.csv", "?".into()), ("notes.pdf", "?".into())];
    let whole = archive(members.map(|(name, text)| (name.into(), text)));
    let refused = [
        (archive([("nav.csv".into(), nav(3)), ("../nav.csv".into(), nav(3))]), "leads outside"),
        (archive([("nav.csv".into(), nav(3) + &"\n".repeat(100 << 20))]), "250 times"),
        (whole[..whole.len() - 30].to_vec(), "archive"),
    ];
    assert!(load(&whole).is_empty());
    for (bytes, why) in refused {
        let rejects = load(&bytes);
        assert!(rejects[0].message.contains(why), "{rejects:?}");
    }
    assert_eq!(opened.rows("select cast(net_assets as bigint) from warehouse.nav"), ["2"]);
}
