//! Pages of the docs that show what commands print for an archive beside them.

use std::path::{Path, PathBuf};
use std::{env, fs};

use tokio::process::Command;

pub fn docs() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("docs")
}

/// The page `name`, with what its commands print for the archive of that name in `folder`.
pub async fn page_for(name: &str, folder: &Path) -> String {
    let binaries = Path::new(env!("CARGO_BIN_EXE_warmlog")).parent().unwrap().display();
    let mut page = String::new();
    let mut in_console = false;
    for line in fs::read_to_string(docs().join(format!("{name}.md"))).unwrap().lines() {
        let was_in_console = in_console;
        in_console = line == "```console" || (in_console && line != "```");
        if let Some(command) = line.strip_prefix("$ ").filter(|_| in_console) {
            let mut shell = Command::new("sh");
            shell
                .args(["-c", &format!("exec 2>&1; {command}")])
                .current_dir(folder)
                .env("WARMLOG_STORE", format!("{name}.warmlog"));
            let output = shell.env("PATH", format!("{binaries}:{}", env::var("PATH").unwrap())).output().await.unwrap();
            assert!(output.status.success(), "{command}: {}", String::from_utf8_lossy(&output.stdout));
            page += &format!("{line}\n{}", String::from_utf8(output.stdout).unwrap());
        } else if !(was_in_console && in_console) {
            page += &format!("{line}\n");
        }
    }
    page
}

/// With `WARMLOG_RECORD`, makes a new recording in `folder` and its page those of the docs.
pub fn keep_if_asked(name: &str, folder: &Path, page: &str) {
    if env::var_os("WARMLOG_RECORD").is_some() {
        let archive = format!("{name}.warmlog");
        fs::copy(folder.join(&archive), docs().join(archive)).unwrap();
        fs::write(docs().join(format!("{name}.md")), page).unwrap();
    }
}
