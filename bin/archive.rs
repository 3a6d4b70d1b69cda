//! `warmlog export` and `warmlog verify`.

use std::collections::VecDeque;
use std::fs;
use std::io::{self, IsTerminal, Write};
use std::path::Path;

use anyhow::{Result, anyhow, ensure};
use bytesize::ByteSize;
use serde::Serialize;
use tempfile::NamedTempFile;
use warmlog_admin::StoreClient;
use warmlog_engine::text::counted;
use warmlog_inspect::export::ExportQuery;
use warmlog_inspect::history::{VerifyQuery, VerifyReport};
use warmlog_store::About;

use crate::args::{ExportArgs, Output};
use crate::changes::{line, stamp};
use crate::output;

/// Enough for the directory of an archive of many gigabytes.
const KEPT_BYTES: usize = 8 << 20;

#[derive(Serialize)]
struct Exported {
    file: String,
    bytes: u64,
    #[serde(flatten)]
    content: VerifyReport,
}

pub async fn export(store: &StoreClient, args: ExportArgs) -> Result<()> {
    let query = ExportQuery {
        since: args.period.since,
        until: args.period.until,
        resources: args.resources.join(","),
        namespaces: Vec::from_iter(args.namespaces.iter().map(|namespace| namespace.as_str())).join(","),
        redact: args.redact.join(","),
        keep_errors: args.keep_errors,
        no_redact: args.no_redact,
        ..ExportQuery::default()
    };
    ensure!(
        args.redact.iter().chain(&args.resources).all(|text| !text.trim().is_empty()),
        "a path or a resource is empty"
    );
    if args.file.as_os_str() == "-" {
        ensure!(!io::stdout().is_terminal(), "an archive is not text; send it to a file or a pipe");
        return export_to_stdout(store, query).await;
    }
    let name = args.file.display();
    ensure!(!args.file.exists(), "{name} exists already; choose another name, or remove it");
    let refused = |error: io::Error| anyhow!("cannot write {name}: {}", error.kind());
    // Rename the archive only after it has been verified.
    let partial = NamedTempFile::with_prefix_in(".warmlog-export-", args.file.with_file_name(".")).map_err(refused)?;
    store.export(query, partial.reopen().map_err(refused)?).await?;
    partial.as_file().sync_all().map_err(refused)?;
    let content = read_back(partial.path()).await?;
    partial.persist_noclobber(&args.file).map_err(|failure| refused(failure.error))?;

    output::notices(&content.notices);
    let exported = Exported { file: name.to_string(), bytes: fs::metadata(&args.file)?.len(), content };
    output::report(&exported, args.format.output, |Exported { file, bytes, content }| {
        line(&mut io::stdout(), 0, &format!("{file}: {} with {}", ByteSize(*bytes), extent(content)))
    })
}

async fn export_to_stdout(store: &StoreClient, query: ExportQuery) -> Result<()> {
    // A pod may have nowhere to write, so the notes are read from the archive as it passes.
    let mut out = KeepingEnd { out: io::stdout(), end: VecDeque::new() };
    store.export(query, &mut out).await?;
    let notes = About::at_end_of(out.end.make_contiguous()).map(|about| about.notes).unwrap_or_default();
    output::notices(&Vec::from_iter(notes.iter().map(|note| format!("the archive {note}"))));
    Ok(())
}

struct KeepingEnd<W> {
    out: W,
    end: VecDeque<u8>,
}

impl<W: Write> Write for KeepingEnd<W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let written = self.out.write(bytes)?;
        self.end.extend(&bytes[..written]);
        self.end.drain(..self.end.len().saturating_sub(KEPT_BYTES));
        Ok(written)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.out.flush()
    }
}

async fn read_back(archive: &Path) -> Result<VerifyReport> {
    let content = StoreClient::open(archive).await?.ask(VerifyQuery {}).await?;
    ensure!(content.damage.is_empty(), "the archive does not read back: {}", content.damage.join("; "));
    Ok(content)
}

pub async fn verify(store: &StoreClient, format: Output) -> Result<()> {
    let report = store.ask(VerifyQuery {}).await?;
    output::notices(&report.notices);
    output::report(&report, format, |report| {
        let mut out = io::stdout();
        writeln!(out, "{}: {}", if report.damage.is_empty() { "Whole" } else { "Damaged" }, extent(report))?;
        report.damage.iter().try_for_each(|damage| line(&mut out, 1, damage))
    })?;
    ensure!(
        report.damage.is_empty(),
        "it is damaged; `warmlog run` goes on from what is whole, and --since reads past old damage"
    );
    Ok(())
}

fn extent(VerifyReport { since, until, records, snapshots, .. }: &VerifyReport) -> String {
    let since = stamp(since.time, since.position);
    let until = stamp(until.time, until.position);
    format!("{} and {}, from {since} to {until}", counted(*snapshots, "snapshot"), counted(*records as usize, "record"))
}
