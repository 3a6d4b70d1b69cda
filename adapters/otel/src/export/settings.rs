//! The `OTEL_*` variables that say whether and where to export. The SDK reads the rest itself.

use std::time::Duration;

use http::Uri;
use opentelemetry_otlp::Protocol;
use warmlog_http::client::parse_url;

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(10);

#[derive(Clone, Copy, Debug)]
pub(super) enum Signal {
    Traces,
    Metrics,
}

#[derive(Clone, Debug)]
pub(super) struct Destination {
    pub(super) protocol: Protocol,
    pub(super) url: Uri,
    pub(super) timeout: Duration,
    /// The file of the authority to trust, in place of the system's.
    pub(super) certificate: Option<String>,
}

/// An empty variable counts as one that is not set.
pub(super) fn variable(name: &str) -> Option<String> {
    let value = std::env::var_os(name)?.to_string_lossy().trim().to_owned();
    (!value.is_empty()).then_some(value)
}

impl Signal {
    pub(super) fn name(self) -> &'static str {
        match self {
            Self::Traces => "traces",
            Self::Metrics => "metrics",
        }
    }

    /// `None` unless an endpoint or the exporter is named. An error names the variable at fault.
    pub(super) fn destination(self, read: impl Fn(&str) -> Option<String>) -> Result<Option<Destination>, String> {
        let signal = self.name().to_uppercase();
        let named = |name: String| read(&name).map(|value| (name, value));
        let own = |setting: &str| named(format!("OTEL_EXPORTER_OTLP_{signal}_{setting}"));
        let either = |setting: &str| own(setting).or_else(|| named(format!("OTEL_EXPORTER_OTLP_{setting}")));

        match named(format!("OTEL_{signal}_EXPORTER")) {
            None if either("ENDPOINT").is_none() => return Ok(None),
            Some((_, exporter)) if exporter.eq_ignore_ascii_case("none") => return Ok(None),
            Some((name, list)) if !list.split(',').any(|exporter| exporter.trim().eq_ignore_ascii_case("otlp")) => {
                return Err(format!("{name} is {list:?}, and warmlog has only otlp and none"));
            }
            _ => {}
        }
        let protocol = match either("PROTOCOL") {
            None => Protocol::HttpBinary,
            Some((_, protocol)) if protocol.eq_ignore_ascii_case("http/protobuf") => Protocol::HttpBinary,
            Some((_, protocol)) if protocol.eq_ignore_ascii_case("grpc") => Protocol::Grpc,
            Some((name, other)) => {
                return Err(format!("{name} is {other:?}, and warmlog speaks only http/protobuf and grpc"));
            }
        };
        let timeout = match either("TIMEOUT") {
            None => DEFAULT_TIMEOUT,
            Some((name, text)) => match text.parse::<u32>() {
                Ok(millis @ 1..) => Duration::from_millis(millis.into()),
                _ => return Err(format!("{name} is {text:?}, and must be a number of milliseconds above zero")),
            },
        };
        let port = if protocol == Protocol::Grpc { 4317 } else { 4318 };
        let (name, endpoint) = either("ENDPOINT").unwrap_or((String::new(), format!("http://localhost:{port}")));
        let url = match protocol {
            Protocol::Grpc => endpoint,
            _ if own("ENDPOINT").is_some() => endpoint,
            _ => format!("{}/v1/{}", endpoint.trim_end_matches('/'), self.name()),
        };
        // The value is not quoted, because it may hold a password.
        let url = parse_url(&url)
            .ok_or_else(|| format!("{name} must be a URL such as http://collector:{port}, with no user"))?;
        let certificate = either("CERTIFICATE").map(|(_, path)| path);
        Ok(Some(Destination { protocol, url, timeout, certificate }))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn traces(variables: &str) -> Result<Option<String>, String> {
        let variables = variables.replace('~', "OTEL_EXPORTER_OTLP_");
        let read =
            |name: &str| variables.split(' ').find_map(|pair| Some(pair.strip_prefix(name)?.strip_prefix('=')?.into()));
        Ok(Signal::Traces.destination(read)?.map(|destination| destination.url.to_string()))
    }

    #[test]
    fn a_signal_is_exported_only_when_asked_and_its_own_variables_win() {
        for (variables, url) in [
            ("", None),
            ("~METRICS_ENDPOINT=http://a ~PROTOCOL=nonsense", None),
            ("~ENDPOINT=http://a OTEL_TRACES_EXPORTER=none", None),
            ("OTEL_TRACES_EXPORTER=otlp", Some("http://localhost:4318/v1/traces")),
            ("~ENDPOINT=https://a/base/", Some("https://a/base/v1/traces")),
            ("~ENDPOINT=http://a ~TRACES_ENDPOINT=http://b/own", Some("http://b/own")),
        ] {
            assert_eq!(traces(variables), Ok(url.map(Into::into)), "{variables}");
        }
    }

    #[test]
    fn a_bad_value_is_named() {
        for bad in ["~PROTOCOL=http/json", "~TIMEOUT=5s", "OTEL_TRACES_EXPORTER=zipkin", "~TRACES_ENDPOINT=a:4318"] {
            let error = traces(&format!("~ENDPOINT=http://a {bad}")).unwrap_err();
            assert!(error.contains(bad.trim_start_matches('~').split('=').next().unwrap()), "{error}");
        }
        assert!(!traces("~ENDPOINT=http://me:hunter2@a").unwrap_err().contains("hunter2"));
    }
}
