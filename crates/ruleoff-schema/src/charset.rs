//! What a file's bytes stand for. The encodings of the web come from a library, which has none of a mainframe's.

use encoding_rs::Encoding;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Charset {
    Web(&'static Encoding),
    Ebcdic(&'static CodePage),
}

/// An EBCDIC code page, by how it differs from 037: where that has a letter of `theirs`, this has the one of `ours`.
#[derive(Debug, PartialEq, Eq)]
pub struct CodePage {
    number: u16,
    theirs: &'static str,
    ours: &'static str,
}

/// Code page 037, from 0x40 to 0xFE.
const LETTERS: [&str; 3] = [
    " \u{a0}âäàáãåçñ¢.<(+|&éêëèíîïìß!$*);¬-/ÂÄÀÁÃÅÇÑ¦,%_>?øÉÊËÈÍÎÏÌ`:#@'=\"",
    "Øabcdefghi«»ðýþ±°jklmnopqrªºæ¸Æ¤µ~stuvwxyz¡¿ÐÝÞ®^£¥·©§¶¼½¾[]¯¨´×",
    "{ABCDEFGHI\u{ad}ôöòóõ}JKLMNOPQR¹ûüùúÿ\\÷STUVWXYZ²ÔÖÒÓÕ0123456789³ÛÜÙÚ",
];

static CODE_PAGES: [CodePage; 21] = [
    CodePage { number: 37, theirs: "", ours: "" },
    CodePage { number: 273, theirs: "ä¢|ß!¬Ä¦@~^§[]{ö}ü\\ÖÜ", ours: "{Ä!~Ü^[ö§ß¢@¬|ä¦ü}Ö\\]" },
    CodePage { number: 277, theirs: "å¢|!$¬Å¦ø#@ØæÆ¤~^[]{}ü", ours: "}#!¤Å^$ø¦ÆØ@{[]ü¢¬|æå~" },
    CodePage {
        number: 278, theirs: "äå¢|é!$¬ÄÅ¦`#@¤~^§[]{ö}üÖ", ours: "{}§!`¤Å^#$öéÄÖ]ü¢[¬|ä¦å~@"
    },
    CodePage {
        number: 280, theirs: "àç¢|éèì!¬¦`#@°~^£§[]{ò}ù\\", ours: "{\\°!]}~é^òù£§[ì¢#@¬|à¦è`ç"
    },
    CodePage { number: 284, theirs: "ñ¢!Ñ¦#~^[]¨", ours: "¦[]#ñÑ¨¢^!~" },
    CodePage { number: 285, theirs: "¢$~^£[¯", ours: "$£‾¢[^~" },
    CodePage {
        number: 297, theirs: "àç¢|éè!¬¦`#@°µ~^£§[]¨{}ù\\", ours: "@\\°!{}§^ùµ£à[`¨¢#]¬|~éè¦ç"
    },
    CodePage { number: 500, theirs: "¢|!¬^[]", ours: "[!]^¢¬|" },
    CodePage { number: 871, theirs: "¢|!¬`@ðþæÆ~ÐÞ^[]´{ö}\\Ö", ours: "þ!ÆÖðÐ`{}]ö@[¢¬|\\Þ~æ´^" },
    CodePage { number: 1047, theirs: "¬Ý^[]¨", ours: "^[¬Ý¨]" },
    CodePage { number: 1140, theirs: "¤", ours: "€" },
    CodePage {
        number: 1141, theirs: "ä¢|ß!¬Ä¦@¤~^§[]{ö}ü\\ÖÜ", ours: "{Ä!~Ü^[ö§€ß¢@¬|ä¦ü}Ö\\]"
    },
    CodePage { number: 1142, theirs: "å¢|!$¬Å¦ø#@ØæÆ¤~^[]{}ü", ours: "}#!€Å^$ø¦ÆØ@{[]ü¢¬|æå~" },
    CodePage {
        number: 1143, theirs: "äå¢|é!$¬ÄÅ¦É`#@¤~^§[]{ö}ü\\Ö", ours: "{}§!`€Å^#$ö\\éÄÖ]ü¢[¬|ä¦å~É@"
    },
    CodePage {
        number: 1144, theirs: "àç¢|éèì!¬¦`#@°¤~^£§[]{ò}ù\\", ours: "{\\°!]}~é^òù£§[€ì¢#@¬|à¦è`ç"
    },
    CodePage { number: 1145, theirs: "ñ¢!Ñ¦#¤~^[]¨", ours: "¦[]#ñÑ€¨¢^!~" },
    CodePage { number: 1146, theirs: "¢$¤~^£[¯", ours: "$£€¯¢[^~" },
    CodePage {
        number: 1147, theirs: "àç¢|éè!¬¦`#@°¤µ~^£§[]¨{}ù\\", ours: "@\\°!{}§^ùµ£à[€`¨¢#]¬|~éè¦ç"
    },
    CodePage { number: 1148, theirs: "¢|!¬¤^[]", ours: "[!]^€¢¬|" },
    CodePage {
        number: 1149, theirs: "¢|!¬`@ðþæÆ¤~ÐÞ^[]´{ö}\\Ö", ours: "Þ!ÆÖðÐ`{}]€ö@[¢¬|\\þ~æ´^"
    },
];

impl CodePage {
    /// The one for the United States, which a copybook's data is in unless it is said to be in another.
    pub fn usual() -> &'static CodePage {
        &CODE_PAGES[0]
    }

    /// By byte. A control code that has no place in a text is `None`.
    pub fn letters(&self) -> [Option<char>; 256] {
        let mut letters = [None; 256];
        for (byte, letter) in [(0x00, '\0'), (0x05, '\t'), (0x0D, '\r'), (0x15, '\n'), (0x25, '\n')] {
            letters[byte] = Some(letter);
        }
        for (place, letter) in letters[0x40..].iter_mut().zip(LETTERS.concat().chars()) {
            let changed = self.theirs.chars().zip(self.ours.chars()).find(|&(theirs, _)| theirs == letter);
            *place = Some(changed.map_or(letter, |(_, ours)| ours));
        }
        letters
    }
}

impl std::str::FromStr for Charset {
    type Err = String;

    /// A code page is known as `037`, `cp037`, `IBM-037` and the like.
    fn from_str(name: &str) -> Result<Charset, String> {
        let small = name.to_lowercase();
        let number = ["ebcdic", "ibm", "cp"]
            .iter()
            .fold(small.as_str(), |rest, word| rest.trim_start_matches(word).trim_start_matches(['-', '_', ' ']));
        let page = CODE_PAGES.iter().find(|page| number.parse() == Ok(page.number) || small == "ebcdic");
        let web = || Encoding::for_label_no_replacement(name.as_bytes()).map(Charset::Web);
        page.map(Charset::Ebcdic)
            .or_else(web)
            .ok_or_else(|| format!("`{name}` is not an encoding such as windows-1252, utf-16le or, for EBCDIC, 037"))
    }
}

impl std::fmt::Display for Charset {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        match self {
            Charset::Web(encoding) => f.write_str(encoding.name()),
            Charset::Ebcdic(page) => write!(f, "{:03}", page.number),
        }
    }
}
