//! What the `warmlog` command does with a [`Reader`] beyond the library's interface, which therefore has no methods for it.

use std::io::Write;

use warmlog_engine::history::{ExportQuery, Question};
use warmlog_engine::{Intervention, Receipt};

use super::archive::save;
use super::{QueryError, Reader};

/// One of the reports.
pub async fn ask<Q: Question>(reader: &Reader, question: Q) -> Result<Q::Answer, QueryError> {
    reader.ask_holding(question, ()).await
}

/// Writes an archive.
pub async fn export(reader: &Reader, query: ExportQuery, out: impl Write) -> Result<(), QueryError> {
    save(reader.archive(query, None, ()).await?, out).await
}

/// The one call that changes a store.
pub async fn intervene(reader: &Reader, intervention: Intervention) -> Result<Receipt, QueryError> {
    reader.intervene(intervention).await
}
