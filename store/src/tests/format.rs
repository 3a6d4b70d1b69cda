use super::*;
use crate::record::EpochCause;

fn frame_of(record: &Record) -> Vec<u8> {
    let mut frame = Vec::new();
    crate::frames::write_frame(record, &mut frame);
    frame
}

fn put(body: Body) -> Record {
    Record::Put { feed: FEED, object: object("a", body) }
}

#[test]
fn a_put_has_the_documented_bytes() {
    let frame = frame_of(&put(Body::Packed { dictionary: Some(0), frame: [0xAB].into() }));
    let expected: &[&[u8]] = &[
        b"\x11\x00\x02\x01\x37\x00\x00\x00",
        b"\x01\x06shop/a\x03u-1\x017\x01\x04",
        b"\x01\x03app\x03web",
        b"\x01\x02v1\x04Node\x01n\x03u-0\x01\x00",
        b"\x01\x01f\x01\x0a\x00",
        b"\x00\x01\x00\x01\xAB",
        b"\x00\x00",
    ];
    assert_eq!(frame, expected.concat());
}

#[test]
fn a_sensitive_body_is_never_encoded_or_printed() {
    let record = put(Body::Sensitive(Some(b"hunter2".as_slice().into())));
    assert_eq!(frame_of(&record), frame_of(&put(Body::Sensitive(None))));
    assert!(format!("{record:?}").contains("body: Sensitive,"));
}

#[test]
fn an_unknown_optional_record_is_passed_over_and_keeps_its_position() {
    let mut rig = Rig::new(1);
    let mut log = rig.resume();
    log.parts().0.commit_frames(rig.now, b"\xff\x00\x01\x00\x02\x00\x00\x00hi", 1).unwrap();
    rig.write(&mut log, 2);
    let next = log.next_position();
    drop(log);
    assert_eq!(rig.resume().next_position(), next);
}

#[test]
fn a_later_optional_version_is_read_as_far_as_it_is_known() {
    let record = put(Body::Sensitive(None));
    let mut frame = frame_of(&record);
    frame.extend(b"new");
    frame[2..4].copy_from_slice(&[3, 0]);
    frame[4] += 3;
    assert_eq!(crate::frames::read_frames(&frame).unwrap(), [Some(record)]);
}

#[test]
fn a_record_that_must_be_understood_and_is_not_starts_a_log_beside() {
    for frame in [b"\xff\x00\x01\x01\x00\x00\x00\x00", b"\x02\x00\x03\x01\x00\x00\x00\x00"] {
        let mut rig = Rig::new(2);
        let mut log = rig.resume();
        rig.write(&mut log, 2);
        log.parts().0.commit_frames(rig.now, frame, 1).unwrap();
        drop(log);

        assert!(matches!(rig.read(), Err(Error::Newer(_))));
        let opened = rig.open();
        assert_eq!((opened.new_epoch, opened.state), (Some(EpochCause::NewerFormat), Map::default()));
        drop(opened.log);

        // The newer release would find its record where it left it.
        fs::remove_dir_all(rig.folder.path().join("log-2.v1")).unwrap();
        assert!(matches!(rig.read(), Err(Error::Newer(_))));
    }
}

#[test]
fn a_newer_format_is_left_untouched_even_by_retention() {
    let mut rig = Rig::new(3);
    rig.retention.max_bytes = 1;
    drop(rig.store().lock().unwrap());
    let newer = rig.folder.path().join("log-4.v2");
    fs::create_dir(&newer).unwrap();
    fs::write(newer.join("anything"), "of the future").unwrap();
    let before = contents(&newer);

    let mut opened = rig.open();
    assert_eq!(opened.new_epoch, Some(EpochCause::NewerFormat));
    rig.write(&mut opened.log, 3);
    drop(opened);
    rig.resume();
    assert_eq!(contents(&newer), before);
}

#[test]
fn mangled_frames_never_panic() {
    let mut rng = Rng::with_seed(4);
    let refused = (0..5000).filter(|_| {
        let mut frame = frame_of(&random_record(&mut rng));
        frame[0] = rng.u8(..60);
        let at = rng.usize(..frame.len().min(60));
        frame[at] = rng.u8(..);
        crate::frames::read_frames(&frame).is_err()
    });
    assert!(refused.count() > 2500);
}

#[test]
fn bodies_survive_the_arrival_of_a_dictionary() {
    let pod = |n: u32| {
        format!(
            r#"{{"kind":"Pod","metadata":{{"name":"web-{n}"}},"spec":{{"restartPolicy":"Always","dnsPolicy":"ClusterFirst","schedulerName":"default-scheduler"}}}}"#
        )
    };
    let mut packer = Packer::default();
    let mut dictionaries = Dictionaries::default();
    let before = packer.pack(&dictionaries, pod(1).as_bytes()).unwrap();
    dictionaries.push(Arc::new(Dictionary::train(&(0..200).map(pod).collect::<Vec<_>>()).unwrap()));
    let after = packer.pack(&dictionaries, pod(1).as_bytes()).unwrap();

    assert!(frame_of(&put(after.clone())).len() + 50 < frame_of(&put(before.clone())).len());
    assert_eq!(dictionaries.unpack(&before).unwrap().unwrap(), pod(1).as_bytes());
    assert_eq!(dictionaries.unpack(&after).unwrap().unwrap(), pod(1).as_bytes());
    assert!(Dictionaries::default().unpack(&after).is_err());
}
