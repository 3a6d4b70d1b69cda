//! Certificates of many kinds. openssl makes those that rcgen cannot.

use std::fs;
use std::path::PathBuf;
use std::process::Command;

use rcgen::{
    BasicConstraints, CertificateParams, CustomExtension, DnType, ExtendedKeyUsagePurpose, IsCa, Issuer, KeyPair,
    KeyUsagePurpose, date_time_ymd,
};
use serde_json::{Value, json};
use warmlog_harness::Folder;

pub const RSA: &str = "rsa:2048";
pub const P256: &str = "ec -pkeyopt ec_paramgen_curve:P-256";
pub const P521: &str = "ec -pkeyopt ec_paramgen_curve:P-521";
const AUTHORITY: &str = "-addext basicConstraints=critical,CA:TRUE";

type Change = fn(&mut CertificateParams);

const PLAIN: Change = |_| ();
const CA: Change = |it| it.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
const EXPIRED: Change = |it| it.not_after = date_time_ymd(2001, 1, 1);
const EARLY: Change = |it| it.not_before = date_time_ymd(4000, 1, 1);
const FOR_CLIENTS: Change = |it| it.extended_key_usages = vec![ExtendedKeyUsagePurpose::ClientAuth];
const NO_SIGNING: Change = |it| it.key_usages = vec![KeyUsagePurpose::DigitalSignature];
const NO_INTERMEDIATES: Change = |it| it.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
const MISNAMED: Change = |it| it.subject_alt_names.clear();
const CRITICAL: Change = |it| {
    it.custom_extensions = vec![CustomExtension::from_oid_content(&[2, 999, 1], vec![5, 0])];
    it.custom_extensions[0].set_criticality(true);
};

/// A server's name, and its chain from the trusted certificate down to its own.
const CHAINS: &[(&str, &[&[Change]])] = &[
    ("own", &[&[CA]]),
    ("own-expired", &[&[CA, EXPIRED]]),
    ("own-early", &[&[CA, EARLY]]),
    ("own-for-clients", &[&[CA, FOR_CLIENTS]]),
    ("own-misnamed", &[&[CA, MISNAMED]]),
    ("issued", &[&[CA], &[PLAIN]]),
    ("intermediate", &[&[CA], &[CA], &[PLAIN]]),
    ("expired", &[&[CA], &[EXPIRED]]),
    ("misnamed", &[&[CA], &[MISNAMED]]),
    ("root-expired", &[&[CA, EXPIRED], &[PLAIN]]),
    ("root-no-authority", &[&[|it| it.is_ca = IsCa::ExplicitNoCa], &[PLAIN]]),
    ("root-no-signing", &[&[CA, NO_SIGNING], &[PLAIN]]),
    ("root-for-clients", &[&[CA, FOR_CLIENTS], &[PLAIN]]),
    ("root-critical", &[&[CA, CRITICAL], &[PLAIN]]),
    ("too-long", &[&[NO_INTERMEDIATES], &[CA], &[PLAIN]]),
    ("intermediate-no-signing", &[&[CA], &[CA, NO_SIGNING], &[PLAIN]]),
];
const P521_HASHES: [&str; 3] = ["sha256", "sha384", "sha512"];

/// The server `<name>.test` has `<name>.crt` and `<name>.key`, and the authority `<name>-root.crt`.
pub struct Pki(Folder);

impl Pki {
    pub fn new() -> Self {
        let pki = Self(Folder::new("warmlog-pki-"));
        // With no settings, openssl adds no extension of its own.
        fs::write(pki.path("openssl.cnf"), "[req]\ndistinguished_name=name\n[name]\n").unwrap();
        pki.issue("clients", P256, &format!("-subj /CN=clients {AUTHORITY}"));
        CHAINS.iter().for_each(|(name, chain)| pki.chain(name, chain));
        for hash in P521_HASHES {
            let name = format!("p521-{hash}");
            pki.issue(&format!("{name}-root"), P521, &format!("-subj /CN=root {AUTHORITY}"));
            let issuer = format!("-CA {name}-root.crt -CAkey {name}-root.key -{hash}");
            pki.issue(&name, P521, &format!("-subj /CN=server {issuer} -addext subjectAltName=DNS:{name}.test"));
        }
        pki
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.join(name)
    }

    pub fn server_flags(&self) -> String {
        let folder = self.0.display();
        let names =
            CHAINS.iter().map(|(name, _)| name.to_string()).chain(P521_HASHES.map(|hash| format!("p521-{hash}")));
        let flags =
            names.map(|name| format!(" --tls-sni-cert-key={folder}/{name}.crt,{folder}/{name}.key:{name}.test"));
        format!("--client-ca-file={folder}/clients.crt{}", String::from_iter(flags))
    }

    /// A kubeconfig's fields for a user with a certificate of X.509 version 1, and no token.
    pub fn user(&self, name: &str, group: &str, key: &str) -> Value {
        // Since 3.2, openssl must be asked for that version.
        let version = if self.openssl("req -help").contains("-x509v1") { "-x509v1" } else { "" };
        self.issue(name, key, &format!("-subj /CN={name}/O={group} -CA clients.crt -CAkey clients.key {version}"));
        assert!(self.openssl(&format!("x509 -in {name}.crt -noout -text")).contains("Version: 1 "));
        let path = |extension| self.path(&format!("{name}.{extension}"));
        json!({"token": null, "client-certificate": path("crt"), "client-key": path("key")})
    }

    pub fn openssl(&self, args: &str) -> String {
        let output = Command::new("openssl").args(args.split_whitespace()).current_dir(&*self.0).output();
        let output = output.expect("the tests need openssl");
        let printed = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
        assert!(output.status.success(), "openssl {args}: {printed}");
        printed
    }

    fn issue(&self, name: &str, key: &str, more: &str) {
        self.openssl(&format!(
            "req -x509 -config openssl.cnf -newkey {key} -nodes -keyout {name}.key -out {name}.crt {more}"
        ));
    }

    fn chain(&self, name: &str, chain: &[&[Change]]) {
        let mut issuer: Option<Issuer<KeyPair>> = None;
        let mut certificates = Vec::new();
        for (depth, changes) in chain.iter().enumerate() {
            let mut params = CertificateParams::new([format!("{name}.test")]).unwrap();
            params.distinguished_name.push(DnType::CommonName, format!("{name} {depth}"));
            changes.iter().for_each(|change| change(&mut params));
            let key = KeyPair::generate().unwrap();
            let signed = issuer.map_or_else(|| params.self_signed(&key), |issuer| params.signed_by(&key, &issuer));
            certificates.push(signed.unwrap().pem());
            fs::write(self.path(&format!("{name}.key")), key.serialize_pem()).unwrap();
            issuer = Some(Issuer::new(params, key));
        }
        fs::write(self.path(&format!("{name}-root.crt")), &certificates[0]).unwrap();
        fs::write(self.path(&format!("{name}.crt")), String::from_iter(certificates.into_iter().rev())).unwrap();
    }
}
