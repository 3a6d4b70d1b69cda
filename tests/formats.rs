//! What earlier releases wrote must open, whole, in this one.
//!
//! Each folder of `fixtures/` has a store, an archive of it, and what their release answered about them.
//! They are never written again: a new layout or a new version of frames gets a new folder.
#![allow(clippy::unwrap_used)]

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::Value;
use tempfile::TempDir;
use warmlog_engine::State;
use warmlog_harness::Warmlog;
use warmlog_store::{Log, Retention, Store, Time};

fn each_format() -> Vec<PathBuf> {
    let folders = fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures")).unwrap();
    let folders = Vec::from_iter(folders.map(|folder| folder.unwrap().path()));
    assert!(folders.iter().any(|folder| folder.ends_with("format-1")));
    folders
}

fn unpack(format: &Path) -> TempDir {
    let folder = TempDir::new().unwrap();
    let unpacked = Command::new("tar").arg("-xzf").arg(format.join("store.tar.gz")).current_dir(&folder).status();
    assert!(unpacked.unwrap().success());
    folder
}

/// A later release may add fields.
fn holds(answer: &Value, recorded: &Value) -> bool {
    match (answer, recorded) {
        (Value::Object(answer), Value::Object(recorded)) => {
            recorded.iter().all(|(name, value)| answer.get(name).is_some_and(|found| holds(found, value)))
        }
        (Value::Array(answer), Value::Array(recorded)) => {
            answer.len() == recorded.len() && answer.iter().zip(recorded).all(|(found, value)| holds(found, value))
        }
        _ => answer == recorded,
    }
}

async fn assert_answers(format: &Path, source: &Path) {
    let warmlog = Warmlog::new(env!("CARGO_BIN_EXE_warmlog"), PathBuf::new());
    let answers: Value = serde_json::from_slice(&fs::read(format.join("answers.json")).unwrap()).unwrap();
    assert!(answers.as_object().unwrap().len() > 5);
    for (command, recorded) in answers.as_object().unwrap() {
        let answer = warmlog.json(&format!("{command} --store {}", source.display())).await;
        assert!(holds(&answer, recorded), "{command} on {} gave\n{answer}\nand not\n{recorded}", source.display());
    }
}

#[tokio::test]
async fn an_archive_answers_as_it_did() {
    for format in each_format() {
        assert_answers(&format, &format.join("archive.warmlog")).await;
    }
}

#[tokio::test]
async fn a_store_answers_as_it_did_and_a_writer_goes_on_with_its_log() {
    for format in each_format() {
        let folder = unpack(&format);
        let path = folder.path().join("store");
        assert_answers(&format, &path).await;

        let opened = Log::open::<State>(Store::at(&path).unwrap().lock().unwrap(), Retention::default(), Time::now());
        let opened = opened.unwrap();
        assert_eq!((&opened.new_epoch, opened.log.is_durable()), (&None, true));
        assert!(opened.state.cache().tables().any(|(_, table)| table.count() > 0));
        opened.log.close().unwrap();
        assert_answers(&format, &path).await;
    }
}
