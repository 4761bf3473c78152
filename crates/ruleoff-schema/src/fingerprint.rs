use std::fmt::Display;

use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64_with_seed;

/// A digest of a definition. It is stored, so it is made from text alone, the same on every platform.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Fingerprint(pub u64);

impl Fingerprint {
    pub fn of(part: impl Display) -> Fingerprint {
        Fingerprint::default().and(part)
    }

    pub fn and(self, part: impl Display) -> Fingerprint {
        Fingerprint(xxh3_64_with_seed(part.to_string().as_bytes(), self.0))
    }

    pub fn and_all(self, parts: impl IntoIterator<Item = impl Display>) -> Fingerprint {
        parts.into_iter().fold(self, Fingerprint::and).and(";")
    }
}

impl Display for Fingerprint {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(f, "{:016x}", self.0)
    }
}
