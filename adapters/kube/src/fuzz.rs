//! Generated watch streams, whole and damaged, arriving in pieces of any size.

use bytes::Bytes;
use fastrand::Rng;
use futures::executor::block_on_stream;
use futures::stream;
use prost::Message;
use serde_json::json;
use warmlog_apimachinery::protobuf::{ObjectMeta, Wrapper, begin_field};
use warmlog_engine::feed::Event;
use warmlog_rounds::{damage, seeds};
use warmlog_store::record::{Encoding, FeedSpec};

use crate::frames;

const MAX_BYTES: usize = 600;

fn field(number: u32, content: &[u8]) -> Vec<u8> {
    let mut bytes = Vec::new();
    begin_field(number, content.len(), &mut bytes);
    [&bytes, content].concat()
}

/// An event's bytes, and how it should be read unless it is over the limit.
fn generate(encoding: Encoding, version: u64, rng: &mut Rng) -> (Vec<u8>, Option<String>) {
    let kinds = [("ADDED", "put"), ("MODIFIED", "put"), ("DELETED", "removed"), ("BOOKMARK", "bookmark")];
    let (kind, reading) = rng.choice(kinds).unwrap();
    let name = rng.choice(["a", "system:a b", "é\"\n"]).unwrap();
    let version = version.to_string();
    let longest = if rng.u8(..20) == 0 { MAX_BYTES } else { 40 };
    let padding = "x".repeat(rng.usize(..longest));
    let (size, bytes) = match encoding {
        Encoding::Json => {
            let object = json!({"metadata": {"name": name, "resourceVersion": version}, "data": padding});
            let usual = format!(r#"{{"type":"{kind}","object":{object}}}"#);
            let with_more = format!(r#"{{"type":"{kind}","object":{object},"more":{{}}}}"#);
            let line = rng.choice([usual, with_more, format!(r#"{{"object": {object}, "type": "{kind}"}}"#)]).unwrap();
            (line.len(), (line + rng.choice(["\n", "\n\n", "\n \r\n"]).unwrap()).into_bytes())
        }
        _ => {
            let metadata = ObjectMeta { name: name.into(), resource_version: version.clone(), ..ObjectMeta::default() };
            let object = [field(1, &metadata.encode_to_vec()), field(2, padding.as_bytes())].concat();
            let mut wrapped = Vec::new();
            Wrapper::new("v1", "Pod").begin(object.len(), &mut wrapped);
            wrapped.extend(object.iter().chain(Wrapper::END));
            let frame = [field(1, kind.as_bytes()), field(2, &field(1, &wrapped))].concat();
            (frame.len(), [&(frame.len() as u32).to_be_bytes(), frame.as_slice()].concat())
        }
    };
    let name = if kind == "BOOKMARK" { "" } else { name };
    (bytes, (size <= MAX_BYTES).then(|| format!("{reading} {name} {version}")))
}

/// The events before the first error, and that error.
fn read(bytes: &[u8], spec: &FeedSpec, mut piece: impl FnMut() -> usize) -> (Vec<String>, Option<String>) {
    let mut rest = Bytes::copy_from_slice(bytes);
    let mut pieces = Vec::new();
    let mut events = Vec::new();
    while !rest.is_empty() {
        pieces.push(Ok(rest.split_to(piece().min(rest.len()))));
    }
    for event in block_on_stream(frames::events(stream::iter(pieces), spec.encoding, spec.clone(), MAX_BYTES)) {
        let (reading, name, version) = match &event {
            Ok(Event::Put(object)) => ("put", object.envelope().key.name(), &object.envelope().version),
            Ok(Event::Removed(object)) => ("removed", object.envelope().key.name(), &object.envelope().version),
            Ok(Event::Bookmark(version)) => ("bookmark", "", version),
            Err(error) => return (events, Some(error.to_string())),
        };
        assert!(!version.as_str().is_empty());
        events.push(format!("{reading} {name} {}", version.as_str()));
    }
    (events, None)
}

#[test]
fn a_watch_gives_its_whole_events_and_no_part_of_one_however_it_is_split_cut_or_damaged() {
    let mut events = 0;
    let mut too_large = 0;
    let mut refused = 0;
    for seed in seeds(2000) {
        let mut rng = Rng::with_seed(seed);
        let encoding = rng.choice([Encoding::Json, Encoding::Protobuf]).unwrap();
        let spec =
            FeedSpec { encoding, metadata_only: rng.bool(), drops_managed_fields: rng.bool(), ..FeedSpec::default() };
        let (frames, readings): (Vec<_>, Vec<_>) =
            (0..rng.u64(1..6)).map(|version| generate(encoding, version + 1, &mut rng)).unzip();
        let bytes = frames.concat();
        let expected = Vec::from_iter(readings.iter().map_while(Clone::clone));

        let (whole, error) = read(&bytes, &spec, || rng.usize(..100));
        assert_eq!(whole, expected, "seed {seed}");
        let is_over = error.map(|error| error.contains("over the limit"));
        assert_eq!(is_over, (expected.len() < frames.len()).then_some(true), "seed {seed}");

        // Whatever befalls one frame, those before it are read.
        let intact = rng.usize(..frames.len());
        let before = frames[..intact].concat();
        let mut after = frames[intact..].concat();
        let cut = &bytes[..before.len() + rng.usize(1..frames[intact].trim_ascii_end().len())];
        let (sound, error) = read(cut, &spec, || rng.usize(..100));
        // Right behind a length the codec holds no bytes, and sees an end. The feed resumes from its cursor either way.
        let is_behind_a_length = encoding == Encoding::Protobuf && cut.len() == before.len() + 4;
        assert_eq!(sound, expected[..intact.min(expected.len())], "seed {seed}");
        assert!(error.is_some() || is_behind_a_length, "seed {seed}");

        damage(&mut after, &mut rng);
        let damaged = [before, after].concat();
        let at_once = read(&damaged, &spec, || usize::MAX);
        assert!(at_once.0.starts_with(&sound), "seed {seed}");
        assert_eq!(read(&damaged, &spec, || rng.usize(..100)), at_once, "seed {seed}");

        events += whole.len();
        too_large += usize::from(is_over.is_some());
        refused += usize::from(at_once.1.is_some());
    }
    println!("{events} events read; {too_large} streams over the limit; {refused} refused once damaged");
}
