//! One test binary, since each must link DataFusion.

mod commands;
mod compaction;
mod formats;
mod frtb;
mod handle;
mod layers;
mod project;

mod simulation;
mod twins;
mod upgrade;
mod upkeep;
