//! The tokens that warmlog has handed on. Some clients read theirs only once.

use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;
use jiff::Timestamp;
use ring::digest::{SHA256, digest};
use serde::{Deserialize, Serialize};

/// A month of the kubelet's rotations.
const MAX_TOKENS: usize = 1024;

/// The newest comes first. It holds only hashes, and so may be saved.
#[derive(Default, Serialize, Deserialize)]
pub(super) struct Tokens(Vec<Token>);

#[derive(Serialize, Deserialize)]
struct Token {
    hash: String,
    claims: Option<Claims>,
}

#[derive(Serialize, Deserialize)]
struct Claims {
    sub: String,
    exp: i64,
}

impl Tokens {
    pub(super) fn add(&mut self, token: &str) {
        let newest = Token { hash: hash(token), claims: claims_of(token) };
        let subject = newest.claims.as_ref().map(|claims| &claims.sub);
        // Another account's token must not gain this one's rights.
        let is_of_subject =
            |earlier: &Token| earlier.claims.as_ref().is_some_and(|claims| Some(&claims.sub) == subject);
        self.0.retain(|earlier| earlier.hash != newest.hash && is_of_subject(earlier));
        self.0.insert(0, newest);
        self.0.truncate(MAX_TOKENS);
    }

    /// Whether it is the newest, or an earlier one that has not expired.
    pub(super) fn has(&self, token: &str, now: Timestamp) -> bool {
        let hash = hash(token);
        let has_time = |token: &Token| token.claims.as_ref().is_some_and(|claims| now.as_second() < claims.exp);
        self.0.iter().enumerate().any(|(age, own)| own.hash == hash && (age == 0 || has_time(own)))
    }
}

fn hash(token: &str) -> String {
    BASE64_URL_SAFE_NO_PAD.encode(digest(&SHA256, token.as_bytes()))
}

fn claims_of(token: &str) -> Option<Claims> {
    serde_json::from_slice(&BASE64_URL_SAFE_NO_PAD.decode(token.split('.').nth(1)?).ok()?).ok()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn an_earlier_token_of_the_same_account_counts_until_it_expires() {
        let jwt =
            |sub, exp| format!("a.{}.c", BASE64_URL_SAFE_NO_PAD.encode(json!({"sub": sub, "exp": exp}).to_string()));
        let all = ["static".into(), jwt("other", 500), jwt("own", 100), jwt("own", 200), jwt("own", 300)];
        let mut tokens = Tokens::default();
        all[..4].iter().for_each(|token| tokens.add(token));
        let known = |now| all.clone().map(|token| tokens.has(&token, Timestamp::from_second(now).unwrap()));
        assert_eq!([known(99), known(100)], [[false, false, true, true, false], [false, false, false, true, false]]);
    }
}
