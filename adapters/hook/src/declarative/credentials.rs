//! A webhook's TLS and authorization, which are kept in the cluster's Secrets and ConfigMaps.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use http::HeaderValue;
use serde::Deserialize;
use serde_json::Value;

use super::api::{Api, segment};
use crate::webhook::Credentials;

#[derive(Clone, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub(super) struct Security {
    /// Only in `endpointConfigs`.
    host: Option<String>,
    ca_bundle: Option<CaBundle>,
    #[serde(rename = "clientTLS")]
    client_tls: Option<ClientTls>,
    authorization: Option<Authorization>,
    basic_auth: Option<BasicAuth>,
}

#[derive(Clone, Deserialize)]
#[serde(rename_all = "camelCase")]
enum CaBundle {
    Inline(String),
    SecretRef(Reference),
    ConfigMapRef(Reference),
}

#[derive(Clone, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
struct ClientTls {
    secret_ref: Reference,
    cert_key: Option<String>,
    private_key_key: Option<String>,
}

#[derive(Clone, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
struct Authorization {
    #[serde(rename = "type")]
    scheme: Option<String>,
    secret_ref: Reference,
}

#[derive(Clone, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
struct BasicAuth {
    secret_ref: Reference,
    username_key: Option<String>,
    password_key: Option<String>,
}

#[derive(Clone, Deserialize)]
#[serde(deny_unknown_fields)]
struct Reference {
    name: String,
    namespace: String,
    key: Option<String>,
}

impl Security {
    /// An error begins with the field.
    pub(super) fn check(&self, is_for_a_host: bool) -> Result<(), &'static str> {
        match self {
            Self { host: None, .. } if is_for_a_host => Err("host: it is missing"),
            Self { host: Some(_), .. } if !is_for_a_host => Err("host: only endpointConfigs have this field"),
            Self { authorization: Some(_), basic_auth: Some(_), .. } => {
                Err("basicAuth: it cannot stand beside authorization")
            }
            Self { authorization: Some(Authorization { secret_ref: Reference { key: None, .. }, .. }), .. } => {
                Err("authorization.secretRef.key: it is missing")
            }
            _ => Ok(()),
        }
    }

    /// A webhook with any setting of its own takes none of its host's.
    pub(super) fn or_that_of_host(self, by_host: &[Self], host: &str) -> Self {
        let bare = |host: &str| host.strip_suffix(":80").or(host.strip_suffix(":443")).unwrap_or(host).to_lowercase();
        let is_unset =
            matches!(self, Self { ca_bundle: None, client_tls: None, authorization: None, basic_auth: None, .. });
        let of_host = by_host.iter().find(|other| is_unset && other.host.as_deref().map(bare) == Some(bare(host)));
        of_host.cloned().unwrap_or(self)
    }

    pub(super) async fn read(&self, api: &Api) -> Result<Credentials, String> {
        let mut credentials = Credentials::default();
        if let Some(bundle) = &self.ca_bundle {
            credentials.authorities = Some(match bundle {
                CaBundle::Inline(pem) => pem.clone().into(),
                CaBundle::SecretRef(secret) => secret.read("Secret", api).await?.value(&secret.key, "ca.crt")?,
                CaBundle::ConfigMapRef(map) => map.read("ConfigMap", api).await?.value(&map.key, "ca.crt")?,
            });
        }
        if let Some(ClientTls { secret_ref, cert_key, private_key_key }) = &self.client_tls {
            let secret = secret_ref.read("Secret", api).await?;
            credentials.certificate_and_key =
                Some((secret.value(cert_key, "tls.crt")?, secret.value(private_key_key, "tls.key")?));
        }
        if let Some(Authorization { scheme, secret_ref }) = &self.authorization {
            let token = secret_ref.read("Secret", api).await?.value(&secret_ref.key, "")?;
            let scheme = scheme.as_deref().filter(|scheme| !scheme.is_empty()).unwrap_or("Bearer");
            credentials.authorization = Some(header(scheme, token.trim_ascii())?);
        }
        if let Some(BasicAuth { secret_ref, username_key, password_key }) = &self.basic_auth {
            let secret = secret_ref.read("Secret", api).await?;
            let pair = [secret.value(username_key, "username")?, secret.value(password_key, "password")?];
            let pair = pair.map(|part| part.trim_ascii().to_vec()).join(&b':');
            credentials.authorization = Some(header("Basic", BASE64_STANDARD.encode(pair).as_bytes())?);
        }
        Ok(credentials)
    }
}

fn header(scheme: &str, token: &[u8]) -> Result<HeaderValue, String> {
    let value = HeaderValue::from_bytes(&[scheme.as_bytes(), token].join(&b' '));
    let mut value = value.map_err(|_| "the token has a character that no header can hold")?;
    value.set_sensitive(true);
    Ok(value)
}

struct Holder {
    title: String,
    object: Value,
}

impl Reference {
    async fn read(&self, kind: &str, api: &Api) -> Result<Holder, String> {
        let Self { name, namespace, .. } = self;
        let title = format!("{kind} {namespace}/{name}");
        let url = format!("/api/v1/namespaces/{}/{}s/{}", segment(namespace), kind.to_lowercase(), segment(name));
        let object = api.get_unrecorded(&url).await;
        Ok(Holder { object: object.map_err(|refusal| format!("cannot read {title}: {}", refusal.text(true)))?, title })
    }
}

impl Holder {
    fn value(&self, key: &Option<String>, default: &str) -> Result<Vec<u8>, String> {
        let key = key.as_deref().filter(|key| !key.is_empty()).unwrap_or(default);
        let text = self.object["data"][key].as_str();
        let value = match self.object["kind"] == "Secret" {
            true => text.and_then(|text| BASE64_STANDARD.decode(text).ok()),
            false => text.map(Into::into),
        };
        value.filter(|value| !value.is_empty()).ok_or_else(|| format!("{} has nothing under {key:?}", self.title))
    }
}
