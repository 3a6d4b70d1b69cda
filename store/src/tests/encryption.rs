use super::*;
use crate::encryption::Decryptor;

const BODY_BYTES: usize = 50_000;

fn keyring(digits: &[char]) -> Keyring {
    String::from_iter(digits.iter().map(|digit| digit.to_string().repeat(64) + "\n")).parse().unwrap()
}

fn secret(name: &str, rng: &mut Rng) -> Record {
    let bytes = b"hunter2".iter().copied().chain((0..BODY_BYTES).map(|_| rng.u8(..)));
    Record::Put { feed: FEED, object: object(name, Body::Sensitive(Some(bytes.collect()))) }
}

fn bodies(state: &Map) -> usize {
    state.0.values().filter(|object| object.body != Body::Sensitive(None)).count()
}

impl Rig {
    /// Stopped, with one secret in the newest snapshot and one in the tail.
    fn with_secrets() -> Self {
        let mut rig = Self { keys: keyring(&['a']), ..Self::new(1) };
        let mut log = rig.resume();
        for name in ["saved", "logged"] {
            rig.next_day(&mut log);
            let record = secret(name, &mut rig.rng);
            log.commit(rig.now, std::slice::from_ref(&record));
            rig.model.apply(Stamp::default(), record);
        }
        rig
    }
}

#[test]
fn only_a_restore_with_the_key_has_the_bodies() {
    let mut rig = Rig::with_secrets();
    drop(rig.resume());
    assert!(contents(rig.folder.path()).values().all(|bytes| !bytes.windows(7).any(|text| text == b"hunter2")));
    let read = rig.read().unwrap();
    assert_eq!((read.0.len(), bodies(&read)), (2, 0));
    for keys in [Keyring::default(), keyring(&['b'])] {
        rig.keys = keys;
        let opened = rig.open();
        assert_eq!((opened.new_epoch, opened.state), (None, read.clone()));
    }
}

#[test]
fn a_start_with_a_new_first_key_makes_the_old_one_needless() {
    let mut rig = Rig::with_secrets();
    rig.keys = keyring(&['b', 'a']);
    rig.maintain(&mut rig.resume());
    rig.keys = keyring(&['b']);
    drop(rig.resume());
    rig.keys = keyring(&['a']);
    assert_eq!(bodies(&rig.open().state), 0);
}

#[test]
fn sealed_generations_hold_no_ciphertext() {
    let mut rig = Rig::with_secrets();
    let mut log = rig.resume();
    rig.next_day(&mut log);
    let generations = files::entries(&rig.folder.path().join("log-1.v1")).unwrap();
    let sealed = Vec::from_iter(generations.iter().filter(|path| path.join("commits").exists()));
    assert_eq!(sealed.len(), 2);
    assert!(sealed.iter().all(|path| files::size(path) < BODY_BYTES as u64 / 10));
}

#[test]
fn damage_to_the_encrypted_bodies_costs_only_those() {
    for damage in [|bytes: &mut Vec<u8>| bytes[100] ^= 1, |bytes: &mut Vec<u8>| bytes[3] = 0xff, Vec::clear] {
        let rig = Rig::with_secrets();
        let path = rig.generation(2).join("encrypted");
        let mut bytes = fs::read(&path).unwrap();
        damage(&mut bytes);
        bytes.pop();
        fs::write(path, bytes).unwrap();
        let opened = rig.open();
        assert_eq!((opened.new_epoch, opened.state.0.len(), bodies(&opened.state)), (None, 2, 1));
    }
}

#[test]
fn a_body_does_not_decrypt_for_another_object() {
    let keys = keyring(&['a']);
    let encrypted = keys.encrypt(&secret("one", &mut Rng::with_seed(1))).unwrap();
    for (name, fits) in [("one", true), ("other", false)] {
        let bare = Record::Put { feed: FEED, object: object(name, Body::Sensitive(None)) };
        let mut record = bare.clone();
        Decryptor::new(keys.clone()).fill_in(&mut record, &encrypted);
        assert_eq!(record != bare, fits, "{name}");
    }
}

#[test]
fn a_key_file_is_read_as_people_save_it_or_refused_by_line() {
    let key = "0123456789abcdef".repeat(4);
    let problem = |text: String| text.parse::<Keyring>().err();
    assert_eq!(problem(format!("# new\r\n {} \r\n\r\n{key}", key.to_uppercase())), None);
    assert_eq!(problem("\n# none\n".into()), Some(MalformedKeys::Empty));
    for line in [&key[1..], &key[2..], &format!("{key}00"), &format!("+{}", &key[1..]), &"é".repeat(32)] {
        assert_eq!(problem(format!("{key}\n{line}\n")), Some(MalformedKeys::Line(2)), "{line}");
    }
}
