//! `warmlog replay`.

use std::io::{self, Write};

use anyhow::{Error, Result, ensure};
use warmlog_admin::StoreClient;
use warmlog_engine::text::counted;
use warmlog_hook::declarative::{AttemptReplay, Difference, Replay, ReplayReport, read_documents};
use warmlog_inspect::history::Attempts;
use warmlog_store::Key;

use crate::args::ReplayArgs;
use crate::changes::{line, print_fields, value};
use crate::output;

pub async fn replay(store: &StoreClient, args: ReplayArgs) -> Result<()> {
    let ReplayArgs { hook, controller, keys, since, until, stand_ins, ignored, format } = args;
    let stand_ins: Vec<_> =
        stand_ins.iter().map(|file| read_documents(file)).collect::<Result<_, _>>().map_err(Error::msg)?;
    let attempts = Attempts { since, until, keys: keys.iter().map(|key| Key::parse(key)).collect() };
    let replay = Replay { url: hook, controller, attempts, stand_ins: stand_ins.concat(), ignored };
    let report = replay.run(store.recording(since).await?).await.map_err(Error::msg)?;
    output::notices(&report.notices);
    // The verdict must not be lost with a reader that has seen enough.
    let printed = output::report(&report, format.output, print);

    let count = |holds: fn(&&AttemptReplay) -> bool| report.attempts.iter().filter(holds).count();
    let different = count(|attempt| !attempt.differences.is_empty());
    let skipped = count(|attempt| attempt.not_replayable.is_some());
    let same = report.attempts.len() - different - skipped;
    let calls = counted(report.attempts.len(), "call");
    let verdict = format!("{calls}: {same} the same, {different} different, {skipped} not replayable");
    ensure!(same == report.attempts.len(), verdict);
    output::notice(&verdict);
    printed
}

fn print(report: &ReplayReport) -> io::Result<()> {
    let out = &mut io::stdout().lock();
    for AttemptReplay { controller, key, position, time, differences, not_replayable } in &report.attempts {
        if !differences.is_empty() || not_replayable.is_some() {
            line(out, 0, &format!("{time:.3} @{position}  controller {controller}, {key}"))?;
        }
        not_replayable.iter().try_for_each(|why| line(out, 1, &format!("not replayable: {why}")))?;
        differences.iter().try_for_each(|difference| print_difference(out, difference))?;
    }
    Ok(())
}

fn print_difference(out: &mut dyn Write, difference: &Difference) -> io::Result<()> {
    let result = |error: &Option<String>| error.as_ref().map_or("succeeded".into(), |error| format!("failed: {error}"));
    let (title, fields) = match difference {
        Difference::Added { object, body } => (format!("+ {object}: {}", value(body)), &[][..]),
        Difference::Removed { object } => (format!("- {object}"), &[][..]),
        Difference::Changed { object, fields } => (format!("~ {object}"), &fields[..]),
        Difference::Parent { fields } => ("~ the parent".into(), &fields[..]),
        Difference::Result { recorded, replayed } => {
            (format!("it had {}; now it has {}", result(recorded), result(replayed)), &[][..])
        }
    };
    line(out, 1, &title)?;
    print_fields(out, 2, fields)
}
