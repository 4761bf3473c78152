//! A zip archive, unpacked into scratch files. Those are numbered, so no member's name ever reaches the file system.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read};
use std::sync::Arc;

use flate2::bufread::MultiGzDecoder;
use ruleoff_store::Control;

use super::{FileSource, check_growth};

const MOST_MEMBERS: usize = 100_000;
const MOST_DEPTH: usize = 3;

/// A workbook is a zip archive too, and so is a document of any office program.
pub(crate) fn is_archive(file: &FileSource) -> bool {
    let mut start = [0; 4];
    let has_mark = file.size > 0
        && File::open(&file.path).and_then(|mut file| file.read_exact(&mut start)).is_ok()
        && matches!(&start, b"PK\x03\x04" | b"PK\x05\x06");
    let is_document = |archive: zip::ZipArchive<File>| {
        ["[Content_Types].xml", "xl/workbook.xml", "mimetype"].iter().any(|name| archive.index_for_name(name).is_some())
    };
    // One that is cut off has lost its list of members, so only its name tells.
    let archive = has_mark.then(|| zip::ZipArchive::new(File::open(&file.path).ok()?).ok());
    archive.is_some_and(|archive| {
        archive.map_or(file.name.to_lowercase().ends_with(".zip"), |archive| !is_document(archive))
    })
}

/// All that one archive unpacks to counts against its size, with the archives and gzipped files in it.
struct Unpacking<'u> {
    control: &'u Control,
    scratch: Arc<tempfile::TempDir>,
    packed: u64,
    unpacked: u64,
    count: usize,
    members: Vec<FileSource>,
}

pub(crate) fn members(archive: &FileSource, control: &Control) -> io::Result<Vec<FileSource>> {
    let mut unpacking = Unpacking {
        control,
        scratch: tempfile::tempdir()?.into(),
        packed: archive.size,
        unpacked: 0,
        count: 0,
        members: Vec::new(),
    };
    unpacking.unpack(archive, 1).map(|()| unpacking.members)
}

impl Unpacking<'_> {
    fn unpack(&mut self, file: &FileSource, depth: usize) -> io::Result<()> {
        let mut archive = zip::ZipArchive::new(BufReader::new(File::open(&file.path)?))?;
        if self.count + archive.len() > MOST_MEMBERS || depth > MOST_DEPTH {
            return Err(io::Error::other("it has more than 100,000 members, or archives in it more than three deep"));
        }
        // Its own word on its size refuses most at once, but may be false.
        check_growth(
            self.packed,
            self.unpacked.saturating_add(archive.decompressed_size().unwrap_or(0).try_into().unwrap_or(u64::MAX)),
        )?;
        for index in 0..archive.len() {
            let member = archive.by_index(index)?;
            let name = member.name()?.replace('\\', "/");
            if name.starts_with('/') || name.split('/').any(|part| part == ".." || part.ends_with(':')) {
                return Err(io::Error::other(format!("the name of its member `{name}` leads outside it")));
            }
            self.count += 1;
            if !member.is_file()
                || name.split('/').any(|part| part != "." && part.starts_with(['.', '~']) || part == "__MACOSX")
            {
                continue;
            }
            let (path, before, mut bytes) =
                (self.scratch.path().join(self.count.to_string()), self.unpacked, BufReader::new(member));
            let is_gzipped = bytes.fill_buf()?.starts_with(&[0x1f, 0x8b]);
            let mut bytes: Box<dyn Read> =
                if is_gzipped { Box::new(MultiGzDecoder::new(bytes)) } else { Box::new(bytes) };
            let mut copy = File::create(&path)?;
            while let count @ 1.. = io::copy(&mut (&mut bytes).take(1 << 20), &mut copy)? {
                self.unpacked += count;
                check_growth(self.packed, self.unpacked)?;
                self.control.go_on().map_err(io::Error::other)?;
            }
            let member = FileSource {
                path,
                name: format!("{}/{name}", file.name),
                size: self.unpacked - before,
                scratch: Some(self.scratch.clone()),
            };
            if is_archive(&member) { self.unpack(&member, depth + 1)? } else { self.members.push(member) }
        }
        Ok(())
    }
}
