mod commits;
mod files;
mod timelines;
