//! Strategic merge patches and three-way merges, by the list keys in a server's OpenAPI schema.

pub mod rebase;
pub mod schema;
pub mod strategic;
