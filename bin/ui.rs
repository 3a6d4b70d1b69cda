//! `warmlog ui`.

use std::io::{self, Write};
use std::process::Stdio;

use anyhow::Result;
use tokio::process::Command;
use warmlog::Reader;
use warmlog_adapters::admin::Viewer;
use warmlog_adapters::run;

use crate::args::UiArgs;
use crate::output;

const OPENER: &str = if cfg!(target_os = "macos") { "open" } else { "xdg-open" };

pub async fn show(reader: Reader, args: UiArgs) -> Result<()> {
    let viewer = Viewer::start(reader, args.listen.map(|address| address.0)).await?;
    writeln!(io::stdout(), "{}", viewer.url())?;
    // Other users can read a command's arguments, so the token goes by way of a private file.
    let signpost = (!args.no_open).then(|| signpost(viewer.url())).transpose()?;
    if let Some(signpost) = &signpost
        && let Err(error) = Command::new(OPENER).arg(signpost.path()).stdin(Stdio::null()).stdout(Stdio::null()).spawn()
    {
        output::notice(&format!("note: open that URL in a browser; {OPENER} did not start: {error}"));
    }
    Ok(run::signalled().await?)
}

fn signpost(url: &str) -> io::Result<tempfile::NamedTempFile> {
    let mut file = tempfile::Builder::new().prefix("warmlog-").suffix(".html").tempfile()?;
    write!(file, r#"<!doctype html><meta http-equiv="refresh" content="0; url={url}">"#)?;
    Ok(file)
}
