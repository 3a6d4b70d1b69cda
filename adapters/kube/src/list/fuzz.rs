//! Generated lists, whole and damaged, arriving in pieces of any size.

use bytes::{Bytes, BytesMut};
use fastrand::Rng;
use prost::Message;
use serde_json::json;
use warmlog_apimachinery::protobuf::{List, ListMeta, Wrapper};
use warmlog_rounds::{damage, seeds};
use warmlog_store::record::Encoding;

use super::split::{Outline, Splitter};

fn generate(encoding: Encoding, rng: &mut Rng) -> (Vec<u8>, Vec<Vec<u8>>) {
    let texts = ["", "}]", "\\", "\"{[", "é\\\"", &"x".repeat(200)].map(String::from);
    let item = |rng: &mut Rng| json!({"items": [{"a": rng.choice(&texts)}], "b": rng.choice(&texts)}).to_string();
    let items = Vec::from_iter((0..rng.usize(..5)).map(|_| item(rng)));
    let bytes = if encoding == Encoding::Json {
        let mut members = [
            format!(r#""items": [ {}]"#, items.join(rng.choice([",", " ,\n"]).unwrap())),
            r#""kind":"PodList""#.into(),
            r#""metadata":{"resourceVersion":"7","continue":"[{","more":[{}]}"#.into(),
        ];
        rng.shuffle(&mut members);
        format!(" {{{}}}\n", members.join(",")).into()
    } else {
        let metadata = ListMeta { resource_version: "7".into(), token: "[{".into(), ..ListMeta::default() };
        let list = List { metadata, items: items.iter().cloned().map(Bytes::from).collect() }.encode_to_vec();
        let mut bytes = Vec::new();
        Wrapper::new("v1", "PodList").begin(list.len(), &mut bytes);
        [&bytes, &list, Wrapper::END].concat()
    };
    (bytes, items.into_iter().map(Into::into).collect())
}

fn split(mut bytes: &[u8], encoding: Encoding, rng: &mut Rng) -> Option<(Vec<Vec<u8>>, Outline)> {
    let mut splitter = Splitter::new(encoding);
    let mut buffer = BytesMut::new();
    let mut items = Vec::new();
    while !bytes.is_empty() {
        buffer.extend(bytes.split_off(..rng.usize(..=bytes.len().min(40)))?);
        while let Some(item) = splitter.next(&mut buffer).ok()? {
            items.push(item.to_vec());
        }
    }
    Some((items, splitter.finish(&buffer).ok()?))
}

#[test]
fn a_list_gives_all_its_items_however_it_is_split_and_is_refused_if_cut() {
    let mut refused = 0;
    for seed in seeds(2000) {
        let rng = &mut Rng::with_seed(seed);
        let encoding = rng.choice([Encoding::Json, Encoding::Protobuf]).unwrap();
        let (mut bytes, items) = generate(encoding, rng);
        let (read, Outline { kind, metadata }) = split(&bytes, encoding, rng).unwrap();
        assert_eq!((read, kind.as_str()), (items, "PodList"), "seed {seed}");
        assert_eq!((metadata.resource_version.as_str(), metadata.token.as_deref()), ("7", Some("[{")), "seed {seed}");

        let end = if encoding == Encoding::Json { 1 } else { Wrapper::END.len() };
        assert_eq!(split(&bytes[..rng.usize(..bytes.len() - end)], encoding, rng), None, "seed {seed}");

        damage(&mut bytes, rng);
        let damaged = split(&bytes, encoding, rng);
        assert_eq!(damaged, split(&bytes, encoding, rng), "seed {seed}");
        refused += usize::from(damaged.is_none());
    }
    println!("{refused} lists refused once damaged");
}
