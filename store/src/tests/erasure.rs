//! Erasing the bodies of a resource that has become sensitive.

use std::ops::ControlFlow;

use super::*;
use crate::record::{FeedSpec, Resource};

/// The position of each record, and the number of bodies in records and snapshots.
fn survey(rig: &Rig) -> (Vec<Position>, usize) {
    let history = History::of_stopped(&rig.store()).unwrap();
    let mut positions = Vec::new();
    let mut bodies = 0;
    let mut count = |record| {
        if let Record::Put { object, .. } | Record::Removed { object, .. } = record {
            bodies += usize::from(object.body != Body::Sensitive(None));
        }
    };
    for segment in &history.segments {
        segment.has_snapshot().then(|| segment.snapshot(&mut count).unwrap());
        let read = segment.records(None, |stamp, record| {
            positions.push(stamp.position);
            count(record);
            ControlFlow::Continue(())
        });
        assert!(read.unwrap().is_continue());
    }
    (positions, bodies)
}

#[test]
fn every_generation_loses_the_bodies_and_keeps_its_records_even_if_a_crash_comes_between() {
    let mut rig = Rig::new(1);
    let resource = Resource { plural: "configmaps".into(), ..Resource::default() };
    let erasure = Erasure { resources: vec![resource.clone()], names: |_, _| false };
    let mut log = rig.resume();
    log.erase(Erasure { resources: Vec::new(), ..erasure.clone() });
    let spec = Arc::new(FeedSpec { resource, ..FeedSpec::default() });
    log.commit(rig.now, &[Record::FeedDefined { feed: FEED, spec }]);
    for _ in 0..4 {
        rig.write(&mut log, 10);
        rig.next_day(&mut log);
    }
    rig.write(&mut log, 10);
    drop(log);
    let (positions, bodies) = survey(&rig);
    assert!(bodies > positions.len());
    let before = contents(&rig.generation(4));

    let mut bare = rig.model.clone();
    bare.0.values_mut().for_each(|object| *object = Arc::new(Object::bare(object.envelope.clone())));
    for _ in 0..2 {
        let mut log = rig.resume();
        rig.model = bare.clone();
        log.erase(erasure.clone());
        rig.maintain(&mut log);
        drop(log);
        assert_eq!(survey(&rig), (positions.clone(), 0));
        assert!(rig.read().unwrap() == rig.model);

        // As if the process had died before it came to this generation.
        before.iter().for_each(|(path, bytes)| fs::write(path, bytes).unwrap());
        fs::remove_file(rig.folder.path().join("log-1.v1/erased")).unwrap();
    }
}
