//! The lab itself: every other test trusts it.

mod cluster;
mod processes;
mod proxy;
mod releases;
mod root;
