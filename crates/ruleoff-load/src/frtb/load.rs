//! Takes all of a load's FRTB files together, since one vector may stand in several.

use ruleoff_schema::{FRTB, Mode, ProjectError};
use ruleoff_store::in_order;

use super::read::{FrtbFile, Reader};
use super::{Gathered, Piles};
use crate::Result;
use crate::apply::Applier;
use crate::intake::Setting;
use crate::load::Load;
use crate::report::{LoadReport, Refusal, Reject};
use crate::route::Routed;

impl<'a> Load<'a> {
    pub(crate) fn check_frtb(&self) -> std::result::Result<(), ProjectError> {
        match (self.files.iter().any(Routed::is_frtb), self.options.mode) {
            (true, Some(mode @ (Mode::Full | Mode::Grouped | Mode::Add))) => {
                Err(ProjectError::new(format!("the feed `{FRTB}` has no mode `{mode}`"))
                    .hint("a load replaces the vectors that it names, and with --mode batch all of their date's"))
            }
            (false, _) if self.options.parts => Err(ProjectError::new(format!("--parts is for the feed `{FRTB}`"))
                .hint("other files add to each other with --mode upsert")),
            _ => Ok(()),
        }
    }

    pub(crate) fn load_frtb<'s>(
        &'s self,
        files: Vec<&Routed<'a>>,
        jobs: usize,
        applier: &mut Applier<'s>,
        report: &mut LoadReport,
    ) -> Result<()> {
        let (project, store, options) = (self.project, self.store, self.options);
        let piles = Piles(store.temporary_file()?.into());
        let read = |file: &Routed| {
            let setting = Setting { store, options, file: &file.name() };
            Reader { project, compiler: &|| self.compiler(), setting, piles: &piles, path: &file.path }.read()
        };
        let (mut vectors, mut deliveries, mut refused): (Vec<Gathered>, _, _) = Default::default();
        let note = |(file, read): (&Routed, std::result::Result<FrtbFile<'a>, Refusal>)| -> Result<()> {
            match read {
                Ok(FrtbFile::Rows(read)) => {
                    report.files.push(read.report);
                    Vec::extend(&mut deliveries, read.deliveries);
                }
                Ok(FrtbFile::Vectors(read, gathered)) => {
                    report.files.push(read);
                    vectors.push(*gathered);
                }
                Err(refusal) => {
                    report.rejects.push(refusal.of_file(&file.name()));
                    refused = Some(file.name());
                }
            }
            self.store.control().report(ruleoff_store::Progress::Advanced { by: file.bytes });
            Ok(())
        };
        in_order(files, jobs, jobs + 1, |file| (file, read(file)), note)?;
        // Without one of its files, a delivery would leave vectors short, or remove good ones.
        if let Some(refused) = refused.filter(|_| options.parts || options.mode == Some(Mode::Batch)) {
            let reject =
                Reject::new(format!("it is one delivery with {refused}, which is rejected"), "correct that file");
            let files = report.files.iter().map(|read| reject.clone().of_file(&read.file));
            report.rejects.extend(files.collect::<Vec<_>>());
            return Ok(());
        }
        applier.add_together(deliveries)?;
        applier.add_vectors(&vectors, &piles)
    }
}
