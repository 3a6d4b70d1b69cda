//! Values that are spelled the same in a flag and in the config file.

use std::fmt::Display;
use std::net::{Ipv4Addr, SocketAddr};
use std::str::FromStr;
use std::time::Duration;

use bytesize::ByteSize;
use serde::{Deserialize, Deserializer, de};
use warmlog_apimachinery::Selector;
use warmlog_engine::Backoff;

/// Reads a config value as its flag is read, so that an error has the value's line.
#[derive(Clone)]
pub struct Parsed<T>(pub T);

impl<'de, T: FromStr<Err: Display>> Deserialize<'de> for Parsed<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let text =
            Option::<String>::deserialize(deserializer)?.ok_or_else(|| de::Error::custom("a value is missing"))?;
        text.parse().map(Self).map_err(de::Error::custom)
    }
}

#[derive(Clone)]
pub struct NamespaceSelector(pub Selector);

impl FromStr for NamespaceSelector {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        warmlog_runtime::namespace_selector(text).map(Self)
    }
}

#[derive(Clone, Copy)]
pub struct Span(pub Duration);

impl FromStr for Span {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        const LONGEST: Duration = Duration::from_hours(100 * 365 * 24);
        match humantime::parse_duration(text.trim()) {
            Ok(duration) if !duration.is_zero() && duration <= LONGEST => Ok(Self(duration)),
            Ok(_) => Err(format!("{text:?} must be above zero and under 100 years")),
            Err(_) => Err(format!("{text:?} is not a duration such as 500ms, 30s, 5m or 7d")),
        }
    }
}

#[derive(Clone, Copy)]
pub struct BackoffRange(pub Backoff);

impl FromStr for BackoffRange {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (first, cap) = text.split_once("..").ok_or_else(|| format!("{text:?} is not a range such as 5s..5m"))?;
        Backoff::new(first.parse::<Span>()?.0, cap.parse::<Span>()?.0).map(Self).map_err(|error| error.to_string())
    }
}

#[derive(Clone, Copy)]
pub struct Size(pub u64);

impl FromStr for Size {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        match text.trim().parse::<ByteSize>() {
            Ok(size) if size >= ByteSize::mib(4) => Ok(Self(size.as_u64())),
            Ok(_) => Err(format!("{text:?} is below the smallest budget, which is 4MiB")),
            Err(_) => Err(format!("{text:?} is not a size such as 500MiB or 2Gi")),
        }
    }
}

/// An address to listen on. As in Go, `:8080` means every interface.
#[derive(Clone, Copy)]
pub struct Address(pub SocketAddr);

impl FromStr for Address {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let on = |host: Ipv4Addr, port: &str| port.parse().ok().map(|port| SocketAddr::from((host, port)));
        let address = match text.split_once(':') {
            None => on(Ipv4Addr::LOCALHOST, text),
            Some(("localhost", port)) => on(Ipv4Addr::LOCALHOST, port),
            Some(("", port)) => on(Ipv4Addr::UNSPECIFIED, port),
            Some(_) => text.parse().ok(),
        };
        address.map(Self).ok_or_else(|| format!("{text:?} is not an address such as 127.0.0.1:8080"))
    }
}

#[derive(Clone, Copy)]
pub struct Mode(pub u32);

impl FromStr for Mode {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        match u32::from_str_radix(text.strip_prefix("0o").unwrap_or(text), 8) {
            Ok(mode) if mode <= 0o777 && mode & 0o400 != 0 => Ok(Self(mode)),
            _ => Err(format!("{text:?} is not an octal mode that lets the owner read, such as 0600 or 0640")),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sizes_take_the_units_of_kubernetes() {
        assert_eq!(
            ["2Gi", "2GiB", "500M", "8 MiB"].map(|text| text.parse::<Size>().unwrap().0),
            [2 << 30, 2 << 30, 500_000_000, 8 << 20]
        );
        assert!(["500", "lots", "-1Gi"].iter().all(|text| text.parse::<Size>().is_err()));
    }

    #[test]
    fn an_address_is_on_loopback_unless_it_says_otherwise() {
        let address = |text: &str| text.parse::<Address>().unwrap().0.to_string();
        assert_eq!(
            ["80", "localhost:80", ":80", "[::1]:80"].map(address),
            ["127.0.0.1:80", "127.0.0.1:80", "0.0.0.0:80", "[::1]:80"]
        );
    }

    #[test]
    fn a_backoff_range_must_rise() {
        assert_eq!("5s..5m".parse::<BackoffRange>().unwrap().0, Backoff::default());
        assert!(["5m..5s", "0s..1s", "5s", "5..10"].iter().all(|text| text.parse::<BackoffRange>().is_err()));
    }
}
