//! What the reading commands share: opening the store, and printing.

use std::io::{self, Write};
use std::path::PathBuf;
use std::{env, fs};

use anyhow::{Result, anyhow};
use jiff::Timestamp;
use serde::Serialize;
use tabwriter::TabWriter;
use warmlog_admin::StoreClient;
use warmlog_engine::text::{human_duration, is_terminal_control, printable};
use warmlog_inspect::yaml::to_yaml;

use crate::args::{Output, SourceArgs};

pub async fn open(SourceArgs { store, token_file, ca_file }: &SourceArgs) -> Result<StoreClient> {
    let store = crate::config::store_path(store.clone())?;
    let Some(url) = store.to_str().filter(|text| text.contains("://")) else {
        return Ok(StoreClient::open(&store).await?);
    };
    let token = match token_file {
        Some(file) => {
            fs::read_to_string(file).map_err(|error| anyhow!("cannot read the token in {}: {error}", file.display()))?
        }
        None => env::var("WARMLOG_TOKEN").map_err(|_| {
            anyhow!(
                "an admin URL needs the token in its store's admin.token; add --token-file FILE, or set WARMLOG_TOKEN"
            )
        })?,
    };
    let read = |file: &PathBuf| fs::read(file).map_err(|error| anyhow!("cannot read {}: {error}", file.display()));
    Ok(StoreClient::connect(url, &token, ca_file.as_ref().map(read).transpose()?.as_deref())?)
}

pub fn notices(notices: &[String]) {
    notices.iter().for_each(|text| notice(&format!("note: {text}")));
}

/// Prints `value` as data, or lets `for_people` print it.
pub fn report<T: Serialize>(value: &T, output: Output, for_people: impl FnOnce(&T) -> io::Result<()>) -> Result<()> {
    match output {
        Output::Table => for_people(value)?,
        Output::Json => writeln!(io::stdout(), "{}", json(value)?)?,
        Output::Yaml => write!(io::stdout(), "{}", yaml(value)?)?,
    }
    Ok(())
}

/// JSON may hold DEL, the C1 controls and the marks of direction as they are.
fn is_left_raw(c: char) -> bool {
    c >= '\u{7f}' && is_terminal_control(c)
}

pub fn json(value: &impl Serialize) -> Result<String> {
    let text = serde_json::to_string_pretty(value)?;
    if !text.contains(is_left_raw) {
        return Ok(text);
    }
    Ok(text.chars().map(|c| if is_left_raw(c) { format!("\\u{:04x}", u32::from(c)) } else { c.into() }).collect())
}

pub fn yaml(value: &impl Serialize) -> Result<String> {
    to_yaml(&serde_json::to_value(value)?).map_err(anyhow::Error::msg)
}

/// Prints aligned columns, under their titles if there are any. No cell can break a line or steer the terminal.
pub fn table<Row: AsRef<[String]>>(header: &[&str], rows: impl IntoIterator<Item = Row>) -> io::Result<()> {
    let mut out = TabWriter::new(io::BufWriter::new(io::stdout().lock())).padding(3);
    if !header.is_empty() {
        writeln!(out, "{}", Vec::from_iter(header.iter().map(|title| printable(title))).join("\t"))?;
    }
    for row in rows {
        writeln!(out, "{}", Vec::from_iter(row.as_ref().iter().map(|cell| printable(cell))).join("\t"))?;
    }
    out.flush()
}

/// A remark beside the output, which a pipe does not get.
pub fn notice(text: &str) {
    let _ = writeln!(io::stderr(), "{}", printable(text));
}

/// `5s ago` or `in 5s`.
pub fn relative_to(now: Timestamp, time: Timestamp) -> String {
    let distance = human_duration(now.duration_since(time).unsigned_abs());
    if time > now { format!("in {distance}") } else { format!("{distance} ago") }
}

pub fn relative(time: Timestamp) -> String {
    relative_to(Timestamp::now(), time)
}

pub fn or_dash(text: Option<&str>) -> String {
    text.filter(|text| !text.is_empty()).unwrap_or("-").into()
}
