//! One test binary, since each must link DataFusion.

mod commands;
mod formats;
mod frtb;
mod project;
mod scenarios;
mod simulation;
