//! Why a query failed.

use warmlog_engine::NoAnswer;

/// A query failed, in whole or in part.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum QueryError {
    /// A named object is not in the store.
    #[error("{resource} {name:?} is not in the store{}", namespace.as_ref().map(|it| format!(" in namespace {it}")).unwrap_or_default())]
    #[non_exhaustive]
    NotFound {
        /// The plural name and the group.
        resource: String,
        /// Where it was looked for.
        namespace: Option<String>,
        /// Its name.
        name: String,
    },
    /// No feed covers the resource, or the namespace.
    #[error("{0}")]
    NotRecorded(String),
    /// A manifest cannot be read, or names no object.
    #[error("{file}{}: {problem}", line.map(|line| format!(":{line}")).unwrap_or_default())]
    #[non_exhaustive]
    Manifest {
        /// The file.
        file: String,
        /// The line, counted from 1, unless the file cannot be read at all.
        line: Option<u64>,
        /// What is wrong there.
        problem: String,
    },
    /// The query can never work.
    #[error("{0}")]
    Invalid(String),
    /// The store cannot be read, or a feed has not caught up.
    #[error("{0}")]
    Unavailable(String),
    /// Each error of a query that went on past them.
    #[error("{}", Vec::from_iter(.0.iter().map(ToString::to_string)).join("; "))]
    Several(Vec<QueryError>),
}

impl QueryError {
    /// Whether it is [`NotFound`](Self::NotFound).
    pub fn is_not_found(&self) -> bool {
        matches!(self, Self::NotFound { .. })
    }

    pub(super) fn unavailable(cause: impl ToString) -> Self {
        Self::Unavailable(cause.to_string())
    }

    pub(super) fn from_engine(error: NoAnswer) -> Self {
        match error {
            NoAnswer::Invalid(problem) => Self::Invalid(problem),
            NoAnswer::NotRecorded(problem) => Self::NotRecorded(problem),
            NoAnswer::Unavailable(problem) => Self::Unavailable(problem),
        }
    }
}
