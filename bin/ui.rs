//! `warmlog ui`.

use std::io::{self, Write};
use std::process::Stdio;

use anyhow::Result;
use tokio::process::Command;
use warmlog_admin::server::Viewer;

use crate::args::{SourceArgs, UiArgs};
use crate::config::store_path;
use crate::output;

const OPENER: &str = if cfg!(target_os = "macos") { "open" } else { "xdg-open" };

pub async fn show(source: &SourceArgs, args: UiArgs) -> Result<()> {
    let mut viewer = Viewer::start(output::open(source).await?, args.listen.map(|address| address.0)).await?;
    let path = store_path(source.store.clone())?;
    if path.is_dir() {
        viewer.follow(path);
    }
    writeln!(io::stdout(), "{}", viewer.url())?;
    // Other users can read a command's arguments, so the token goes by way of a private file.
    let redirect_page = (!args.no_open).then(|| redirect_page(viewer.url())).transpose()?;
    if let Some(redirect_page) = &redirect_page
        && let Err(error) =
            Command::new(OPENER).arg(redirect_page.path()).stdin(Stdio::null()).stdout(Stdio::null()).spawn()
    {
        output::notice(&format!("note: open that URL in a browser; {OPENER} did not start: {error}"));
    }
    Ok(warmlog_runtime::signalled().await?)
}

fn redirect_page(url: &str) -> io::Result<tempfile::NamedTempFile> {
    let mut file = tempfile::Builder::new().prefix("warmlog-").suffix(".html").tempfile()?;
    write!(file, r#"<!doctype html><meta http-equiv="refresh" content="0; url={url}">"#)?;
    Ok(file)
}
