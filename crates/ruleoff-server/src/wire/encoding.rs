//! The encoding in which a client sends and takes text.

use std::borrow::Cow;

use encoding_rs::Encoding;

use crate::{Error, Result};

#[derive(Clone, Copy, Default, PartialEq)]
pub enum ClientEncoding {
    #[default]
    Utf8,
    /// The web's encoding of that name is Windows-1252.
    Latin1,
    Other(&'static str, &'static Encoding),
}

/// By PostgreSQL's names.
const OTHERS: [(&str, &Encoding); 21] = [
    ("LATIN2", encoding_rs::ISO_8859_2),
    ("LATIN9", encoding_rs::ISO_8859_15),
    ("WIN866", encoding_rs::IBM866),
    ("WIN874", encoding_rs::WINDOWS_874),
    ("WIN1250", encoding_rs::WINDOWS_1250),
    ("WIN1251", encoding_rs::WINDOWS_1251),
    ("WIN1252", encoding_rs::WINDOWS_1252),
    ("WIN1253", encoding_rs::WINDOWS_1253),
    ("WIN1254", encoding_rs::WINDOWS_1254),
    ("WIN1255", encoding_rs::WINDOWS_1255),
    ("WIN1256", encoding_rs::WINDOWS_1256),
    ("WIN1257", encoding_rs::WINDOWS_1257),
    ("WIN1258", encoding_rs::WINDOWS_1258),
    ("KOI8R", encoding_rs::KOI8_R),
    ("SJIS", encoding_rs::SHIFT_JIS),
    ("EUC_JP", encoding_rs::EUC_JP),
    ("GBK", encoding_rs::GBK),
    ("GB18030", encoding_rs::GB18030),
    ("BIG5", encoding_rs::BIG5),
    ("UHC", encoding_rs::EUC_KR),
    ("ISO_8859_7", encoding_rs::ISO_8859_7),
];

impl ClientEncoding {
    /// As in PostgreSQL, only letters and digits count.
    pub fn named(name: &str) -> Result<ClientEncoding> {
        let bare = |name: &str| {
            name.replace(|c: char| !c.is_ascii_alphanumeric(), "").to_uppercase().replace("WINDOWS", "WIN")
        };
        let other = OTHERS.into_iter().find(|(known, _)| bare(known) == bare(name));
        match (bare(name).as_str(), other) {
            ("UTF8" | "UNICODE" | "SQLASCII" | "AUTO", _) => Ok(ClientEncoding::Utf8),
            ("LATIN1" | "ISO88591", _) => Ok(ClientEncoding::Latin1),
            (_, Some((name, encoding))) => Ok(ClientEncoding::Other(name, encoding)),
            _ => Err(Error::refused(format!("there is no encoding `{name}` here")).hint("set client_encoding to UTF8")),
        }
    }

    pub fn name(self) -> &'static str {
        match self {
            ClientEncoding::Utf8 => "UTF8",
            ClientEncoding::Latin1 => "LATIN1",
            ClientEncoding::Other(name, _) => name,
        }
    }

    pub fn decode(self, bytes: &[u8]) -> Result<Cow<'_, str>> {
        let text = match self {
            ClientEncoding::Utf8 => str::from_utf8(bytes).ok().map(Cow::from),
            ClientEncoding::Latin1 => Some(encoding_rs::mem::decode_latin1(bytes)),
            ClientEncoding::Other(_, encoding) => encoding.decode_without_bom_handling_and_without_replacement(bytes),
        };
        text.ok_or_else(|| {
            Error::wrong(format!("the text is not {}", self.name()))
                .hint("set client_encoding to what the client sends")
        })
    }

    fn try_encode(self, text: &str) -> Option<Cow<'_, [u8]>> {
        match self {
            ClientEncoding::Utf8 => Some(text.as_bytes().into()),
            ClientEncoding::Latin1 => {
                encoding_rs::mem::is_str_latin1(text).then(|| encoding_rs::mem::encode_latin1_lossy(text))
            }
            ClientEncoding::Other(_, encoding) => {
                Some(encoding.encode(text)).filter(|(.., lacks)| !lacks).map(|(bytes, ..)| bytes)
            }
        }
    }

    /// For data, in which no letter may be lost.
    pub fn encode(self, text: &str) -> Result<Cow<'_, [u8]>> {
        self.try_encode(text).ok_or_else(|| {
            let lacking = text.chars().find(|c| self.try_encode(&c.to_string()).is_none()).unwrap_or_default();
            Error::refused(format!(
                "{} has no character U+{:04X}, which the result has",
                self.name(),
                u32::from(lacking)
            ))
            .hint("set client_encoding to UTF8")
        })
    }

    /// For a message.
    pub fn encode_lossy(self, text: &str) -> Vec<u8> {
        text.chars().flat_map(|c| self.try_encode(&c.to_string()).map_or(vec![b'?'], Cow::into_owned)).collect()
    }
}
