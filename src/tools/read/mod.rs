//! The sources of text for `read_file`, and the page that it returns of each.

mod html;
pub mod page;
pub mod web;
