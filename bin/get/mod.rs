//! `warmlog get`: from its arguments to a query.

mod order;
mod printer;
mod rows;

use std::io::{self, Read};
use std::ops::ControlFlow;

use anyhow::{Result, bail, ensure};
use futures::TryStreamExt;
use warmlog::{Query, QueryError, Reader};
use warmlog_admin::StoreClient;
use warmlog_inspect::history::DeletedQuery;
use warmlog_inspect::objects::ResourcesQuery;
use warmlog_inspect::recording::When;

use crate::args::{GetArgs, ObjectOutput};
use crate::output::{notice, notices};
use printer::{Printer, Shape};
use rows::Rows;

/// Each takes a reading of the log.
const MAX_DELETIONS_TOLD: usize = 10;

pub async fn show(store: impl Future<Output = Result<StoreClient>>, args: GetArgs) -> Result<()> {
    let (mut query, namespace) = query(&args).await?;
    let reader = Reader(store.await?);
    let recorded = reader.0.ask(ResourcesQuery { namespace: None, at: args.at }).await?;
    notices(&recorded.notices);
    if let Some(at) = recorded.at {
        query = query.at(&at.to_string());
    }
    let is_table = matches!(args.output, ObjectOutput::Table { .. });
    let with_kind =
        is_table && reader.resource(&query.clone().ignore_errors(|_| true).on_notice(|_| ())).await.is_err();
    let rows = Rows::new(&args, &recorded.items, with_kind);
    if args.watch {
        let mut events = reader.watch(&query).await?;
        let mut printer = Printer::new(&args.output, Shape::Stream, rows);
        while let Some(event) = events.try_next().await? {
            printer.event(&event)?;
        }
        return Ok(());
    }

    let mut printer = Printer::new(&args.output, if query.is_single() { Shape::Alone } else { Shape::List }, rows);
    let mut unsorted = Vec::new();
    let mut printed = Ok(());
    let visited = reader.visit(&query, |found| {
        match args.sort_by {
            Some(_) => unsorted.push(found),
            None => printed = printer.object(&found),
        }
        if printed.is_ok() { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
    });
    let visited = visited.await;
    printed?;
    if let Some(path) = &args.sort_by {
        order::sorted(unsorted, path, is_table)?.iter().try_for_each(|found| printer.object(found))?;
    }
    if printer.is_empty() && visited.is_ok() && is_table && !args.ignore_not_found {
        notice(&namespace.map_or_else(
            || "No objects found.".into(),
            |namespace| format!("No objects found in namespace {namespace}; -A covers all."),
        ));
    }
    if !printer.is_empty() || visited.is_ok() {
        printer.finish()?;
    }
    let mut errors = match visited {
        Ok(()) => return Ok(()),
        Err(QueryError::Several(errors)) => errors,
        Err(error) => vec![error],
    };
    for error in errors.iter_mut().filter(|error| error.is_not_found()).take(MAX_DELETIONS_TOLD) {
        tell_of_deletion(error, &reader.0, recorded.at).await;
    }
    Err(QueryError::Several(errors).into())
}

async fn tell_of_deletion(error: &mut QueryError, store: &StoreClient, until: Option<When>) -> Option<()> {
    let QueryError::NotFound { resource, namespace, name, .. } = &*error else { return None };
    let (resource, namespace, name) = (resource.clone(), namespace.clone(), Some(name.clone()));
    let deleted = store.ask(DeletedQuery { resource, namespace, name, until, search: String::new() }).await.ok()?;
    *error = QueryError::NotRecorded(format!("{error}; {}", deleted.advice()?));
    Some(())
}

/// The query, and the namespace that it keeps to.
async fn query(args: &GetArgs) -> Result<(Query, Option<String>)> {
    ensure!(
        !args.words.is_empty() || !args.filenames.is_empty(),
        "name a resource, as in `warmlog get pods`, or give manifests with -f"
    );
    let mut query =
        with_words(Query::new(), &args.words)?.continue_on_error().on_notice(|text| notice(&format!("note: {text}")));
    for path in &args.filenames {
        query = if path.as_os_str() == "-" {
            let mut bytes = Vec::new();
            io::stdin().read_to_end(&mut bytes)?;
            query.manifest_bytes("standard input", &bytes)
        } else {
            query.manifests(path)
        };
    }
    query = query
        .labels(&args.selector.clone().unwrap_or_default().to_string())
        .fields(&args.field_selector.clone().unwrap_or_default().to_string());
    if matches!(args.output, ObjectOutput::Name) && args.sort_by.is_none() {
        query = query.metadata_only();
    }
    if args.ignore_not_found {
        query = query.ignore_errors(QueryError::is_not_found);
    }
    Ok(match &args.namespace {
        _ if args.all_namespaces && args.filenames.is_empty() => (query, None),
        Some(namespace) if !args.all_namespaces => {
            (query.namespace(namespace.as_str()), Some(namespace.as_str().into()))
        }
        _ => {
            let namespace = args.cluster.default_namespace().await?;
            (query.default_namespace(&namespace), Some(namespace).filter(|_| args.filenames.is_empty()))
        }
    })
}

fn with_words(query: Query, words: &[String]) -> Result<Query> {
    if words.iter().any(|word| word.contains('/')) {
        return words.iter().try_fold(query, |query, word| match word.split_once('/') {
            Some((resource, name)) => Ok(query.object(resource, name)),
            None => bail!("give every argument as RESOURCE/NAME, or none"),
        });
    }
    let Some((resources, names)) = words.split_first() else { return Ok(query) };
    Ok(names.iter().map(String::as_str).fold(resources.split(',').fold(query, Query::resource), Query::name))
}
