//! `warmlog get`: from its arguments to a query.

use std::io::{self, Read};
use std::ops::ControlFlow;

use anyhow::{Result, bail, ensure};
use futures::TryStreamExt;
use warmlog::{Query, QueryError, Reader};
use warmlog_admin::StoreClient;

use crate::args::{GetArgs, ObjectOutput};
use crate::objects::{Layout, Printer};
use crate::output::notice;

pub async fn show(store: impl Future<Output = Result<StoreClient>>, args: GetArgs) -> Result<()> {
    let (query, namespace) = query(&args).await?;
    let reader = Reader(store.await?);
    if args.watch {
        return watch(&reader, &query, &args).await;
    }
    let with_kind = args.output == ObjectOutput::Table
        && reader.resource(&query.clone().ignore_errors(|_| true).on_notice(|_| ())).await.is_err();
    let layout = if query.is_single() { Layout::Alone } else { Layout::List };
    let mut printer = Printer::new(args.output, layout, args.all_namespaces || !args.filenames.is_empty(), with_kind);

    let mut printed = Ok(());
    let visited = reader.visit(&query, |found| {
        printed = printer.object(&found);
        if printed.is_ok() { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
    });
    let visited = visited.await;
    printed?;
    if printer.is_empty() && visited.is_ok() && args.output == ObjectOutput::Table && !args.ignore_not_found {
        notice(&namespace.map_or_else(
            || "No objects found.".into(),
            |namespace| format!("No objects found in namespace {namespace}; -A covers all."),
        ));
    }
    if !printer.is_empty() || visited.is_ok() {
        printer.finish()?;
    }
    Ok(visited?)
}

async fn watch(reader: &Reader, query: &Query, args: &GetArgs) -> Result<()> {
    let mut events = reader.watch(query).await?;
    let mut printer =
        Printer::new(args.output, Layout::Stream, args.all_namespaces || !args.filenames.is_empty(), false);
    while let Some(event) = events.try_next().await? {
        printer.event(&event)?;
    }
    Ok(())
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
    if matches!(args.output, ObjectOutput::Table | ObjectOutput::Name) {
        query = query.metadata_only();
    }
    if let Some(at) = args.at {
        query = query.at(&at.to_string());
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
