//! A practice project for loom. One test fails: type /fix, or ask loom to fix it.

pub mod clamp;
pub mod sign;
