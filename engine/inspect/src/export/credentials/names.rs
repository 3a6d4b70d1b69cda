//! Telling from a name whether its value is a credential.

use heck::ToSnakeCase;

/// Anywhere in a name, as in `PGPASSWORD`.
const MARKS: &str = "password passwd passphrase secret token credential apikey accesskey privatekey requirepass";
/// As the last word only, or `auth_method` would count.
const LAST_WORDS: &str = "pwd pw auth authorization masterauth salt sig";
/// Words that only look like a credential's name.
const LOOKALIKES: &str = "bypass compass tokenizer tokenize through";
/// Before `key`, in a name that a person chose. `topology_key` and `cache_key` are no credentials.
const KINDS_OF_KEY: &str = "account admin app auth client deploy encrypt encryption hmac jwt license master session \
    shared signing ssh";
/// A name that ends in one of these is about a credential, and is none.
const ABOUT: &str = "arn audience backend class count dir duration enabled endpoint expiration expiry file header host \
    issuer len length lifetime limit mode name names namespace path policy port provider ref refs review seconds size \
    store timeout ttl type uri url";
/// A name that starts with one of these is a switch or a number.
const SWITCHES: &str = "allow disable enable max min no num use";
/// Before `secret`, these mean a Secret by its name.
const KINDS_OF_SECRET: &str = "auth ca cert certificate credentials existing from password pull ssl tls user users";
/// The names of Secrets often end in one of these.
const ENDS_OF_SECRET_NAMES: &str = "cert certs credentials creds tls";
const FILE_TYPES: &str = "conf json properties txt yaml yml";

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Place {
    /// A field of an object's schema.
    Schema,
    /// A key of a map, a flag, or a name in a text.
    Key,
    /// An environment variable, which is also how a user name is given.
    Variable,
}

fn has(list: &str, word: &str) -> bool {
    list.split(' ').any(|listed| listed == word)
}

fn words_of(name: &str) -> Vec<String> {
    // An annotation's prefix names a product, such as external-secrets.io.
    let name = name.rsplit('/').next().unwrap_or(name);
    let stem = name.rsplit_once('.').filter(|(_, end)| has(FILE_TYPES, end)).map_or(name, |(stem, _)| stem);
    stem.to_snake_case().split('_').map(String::from).collect()
}

pub(super) fn is_credential(name: &str, value: &str, place: Place) -> bool {
    let words = words_of(name);
    let words = Vec::from_iter(words.iter().map(String::as_str));
    let is_named_so = match words.as_slice() {
        [.., last] if has(ABOUT, last) => false,
        [first, _, ..] if has(SWITCHES, first) => false,
        _ if words.iter().any(|word| has(LOOKALIKES, word)) => false,
        ["existing", "secret", .., "key"] => false,
        [.., "secret" | "secrets"] if names_a_secret(&words, value, place) => false,
        [.., last] if has(LAST_WORDS, last) || last.ends_with("pass") => true,
        [.., _, "pass", _] => true,
        [.., "user" | "username"] => place == Place::Variable && value.parse::<u32>().is_err(),
        [.., kind, "key"] | [.., kind, "key", "data"] if has(KINDS_OF_KEY, kind) => true,
        _ => MARKS.split(' ').any(|mark| words.concat().contains(mark)),
    };
    is_named_so && !is_placeholder(value) && !is_path(value)
}

/// A user name is masked only where it is given, because it is often also the name of an image or a host.
pub(super) fn is_user(name: &str) -> bool {
    words_of(name).last().is_some_and(|last| has("user username", last))
}

pub(super) fn may_name_a_secret(name: &str) -> bool {
    words_of(name).last().is_some_and(|last| has("secret secrets credentials", last))
}

fn names_a_secret(words: &[&str], value: &str, place: Place) -> bool {
    let is_likely = match words {
        [.., "secrets"] => true,
        ["secret"] => place == Place::Schema,
        // As a variable, this is a signing key.
        [.., "auth", _] if place == Place::Variable => false,
        [.., kind, _] => has(KINDS_OF_SECRET, kind),
        _ => false,
    };
    let is_named_like_one = value.rsplit_once('-').is_some_and(|(_, end)| has(ENDS_OF_SECRET_NAMES, end));
    (is_likely || is_named_like_one) && value.split(',').all(is_object_name)
}

/// Whether all that is under a field refers to other objects, or selects them.
pub(super) fn is_reference(field: &str) -> bool {
    ["Ref", "Refs", "References", "Selector", "Labels"].iter().any(|end| field.ends_with(end))
        || ["labels", "selector", "managedFields", "imagePullSecrets", "secretName"].contains(&field)
}

/// A switch, or a reference to a variable or a template's value.
fn is_placeholder(value: &str) -> bool {
    let is_variable = |name: &str| name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_');
    let between = |open, close| value.strip_prefix(open).and_then(|rest: &str| rest.strip_suffix(close));
    ["", "true", "false", "null"].contains(&value.trim())
        || between("$(", ")").or(between("${", "}")).is_some_and(is_variable)
        || between("{{", "}}").is_some()
}

fn is_path(value: &str) -> bool {
    value.strip_prefix('/').is_some_and(|rest| rest.contains('/') && is_object_name(&rest.replace('_', "-")))
}

/// `name` or `namespace/name`. A long run of letters and digits is more likely to be a key.
fn is_object_name(value: &str) -> bool {
    let is_word =
        |word: &str| word.len() < 16 && word.bytes().all(|byte| byte.is_ascii_lowercase() || byte.is_ascii_digit());
    value.split(['-', '.', '/']).all(is_word)
}
