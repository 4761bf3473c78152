//! One test binary, since each must link DataFusion.

mod commands;
mod compaction;
mod formats;
mod frtb;
mod handle;
mod layers;
mod layouts;
mod opened;
mod project;

mod simulation;
mod statements;
mod twins;
mod upgrade;
mod upkeep;
