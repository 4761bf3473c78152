//! One test binary, since each must link DataFusion.

mod commands;
mod project;
mod scenarios;
mod simulation;
