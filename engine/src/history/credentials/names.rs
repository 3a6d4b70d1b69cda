//! Telling from a name whether its value is a credential.

use heck::ToSnakeCase;

/// Anywhere in a name, as in `PGPASSWORD`.
const MARKS: [&str; 10] = [
    "password",
    "passwd",
    "passphrase",
    "secret",
    "token",
    "credential",
    "apikey",
    "accesskey",
    "privatekey",
    "requirepass",
];
/// As the last word only, or `bypass` and `auth_method` would count.
const LAST_WORDS: [&str; 7] = ["pass", "pwd", "pw", "auth", "authorization", "masterauth", "salt"];
/// Before `key`, in a name that a person chose. `topology_key` and `cache_key` are no credentials.
const KINDS_OF_KEY: [&str; 16] = [
    "account",
    "admin",
    "app",
    "auth",
    "client",
    "deploy",
    "encrypt",
    "encryption",
    "hmac",
    "jwt",
    "license",
    "master",
    "session",
    "shared",
    "signing",
    "ssh",
];
/// A name that ends in one of these is about a credential, and is none.
const ABOUT: [&str; 33] = [
    "arn",
    "audience",
    "class",
    "count",
    "dir",
    "duration",
    "enabled",
    "endpoint",
    "expiration",
    "expiry",
    "file",
    "header",
    "host",
    "issuer",
    "length",
    "lifetime",
    "mode",
    "name",
    "names",
    "namespace",
    "path",
    "policy",
    "port",
    "provider",
    "ref",
    "refs",
    "seconds",
    "secrets",
    "store",
    "ttl",
    "type",
    "uri",
    "url",
];
/// Before `secret`, these mean a Secret by its name.
const KINDS_OF_SECRET: [&str; 9] =
    ["auth", "ca", "cert", "certificate", "credentials", "existing", "from", "pull", "tls"];

/// Where a name stands.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Place {
    /// A field of a schema, or a key of a map.
    Field,
    /// An environment variable or a flag, which is also how a user name is given.
    Setting,
}

/// Whether `value` is a credential, going by `name`.
pub(super) fn is_credential(name: &str, value: &str, place: Place) -> bool {
    // An annotation's prefix names a product, such as external-secrets.io.
    let name = name.rsplit('/').next().unwrap_or(name).to_snake_case();
    let words = Vec::from_iter(name.split('_'));
    let is_named_so = match words.as_slice() {
        [.., last] if ABOUT.contains(last) => false,
        [.., kind, "secret"] if KINDS_OF_SECRET.contains(kind) && is_object_name(value) => false,
        [.., last] if LAST_WORDS.contains(last) => true,
        [.., "user" | "username"] if place == Place::Setting => true,
        [.., kind, "key"] | [.., kind, "key", "data"] if KINDS_OF_KEY.contains(kind) => true,
        _ => MARKS.iter().any(|mark| words.concat().contains(mark)),
    };
    is_named_so && !is_placeholder(value)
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

/// `name` or `namespace/name`. A long run of letters and digits is more likely to be a key.
fn is_object_name(value: &str) -> bool {
    let is_word =
        |word: &str| word.len() < 16 && word.bytes().all(|byte| byte.is_ascii_lowercase() || byte.is_ascii_digit());
    value.split(['-', '.', '/']).all(is_word)
}
