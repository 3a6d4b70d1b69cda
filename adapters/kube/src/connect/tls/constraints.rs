//! What Go demands of each certificate in a chain. webpki demands none of it of a trusted one.

use rustls::pki_types::UnixTime;
use x509_parser::prelude::{FromDer, ParsedExtension, X509Certificate, X509Version};

#[derive(Debug)]
pub(super) struct Constraints {
    /// In seconds since 1970.
    not_before: i64,
    not_after: i64,
    is_for_servers: bool,
    is_authority: bool,
    has_unknown_critical_extension: bool,
    pub(super) max_intermediates: usize,
}

impl Constraints {
    pub(super) fn of(der: &[u8]) -> Option<Self> {
        let (_, certificate) = X509Certificate::from_der(der).ok()?;
        let basic = certificate.basic_constraints().ok()?.map(|found| found.value);
        let may_sign = certificate.key_usage().ok()?.is_none_or(|usage| usage.value.key_cert_sign());
        let purposes = certificate.extended_key_usage().ok()?.map(|found| found.value);
        let is_unknown = |extension: &ParsedExtension| extension.unsupported() || extension.error().is_some();
        let mut critical = certificate.extensions().iter().filter(|extension| extension.critical);
        Some(Self {
            not_before: certificate.validity().not_before.timestamp(),
            not_after: certificate.validity().not_after.timestamp(),
            is_for_servers: purposes.is_none_or(|purposes| purposes.any || purposes.server_auth),
            // Before version 3, a certificate had no way to say so.
            is_authority: may_sign && basic.map_or(certificate.version() != X509Version::V3, |basic| basic.ca),
            has_unknown_critical_extension: critical.any(|extension| is_unknown(extension.parsed_extension())),
            max_intermediates: basic
                .and_then(|basic| basic.path_len_constraint)
                .map_or(usize::MAX, |most| most as usize),
        })
    }

    /// An error says what the certificate is or has.
    pub(super) fn check(&self, now: UnixTime) -> Result<(), &'static str> {
        let now = now.as_secs().cast_signed();
        if now < self.not_before {
            Err("is not valid yet")
        } else if now > self.not_after {
            Err("has expired")
        } else if !self.is_for_servers {
            Err("is not meant for servers")
        } else if self.has_unknown_critical_extension {
            Err("has an unknown critical extension")
        } else {
            Ok(())
        }
    }

    pub(super) fn check_as_issuer(&self, now: UnixTime) -> Result<(), &'static str> {
        if self.is_authority { self.check(now) } else { Err("may not sign certificates") }
    }
}
