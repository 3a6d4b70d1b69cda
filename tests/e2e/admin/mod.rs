//! The admin endpoint, as an HTTP client meets it.

mod access;
mod document;
mod limits;
mod objects;
mod page;
mod records;
