//! What a run is asked to do as one of several replicas.

use std::path::PathBuf;
use std::str::FromStr;

use warmlog_apimachinery::Namespace;
use warmlog_engine::lease::Timings;

#[derive(Clone, Debug)]
pub struct LeasePlan {
    pub name: LeaseName,
    pub timings: Timings,
}

/// `name` or `namespace/name`, both safe in a URL.
#[derive(Clone, Debug)]
pub struct LeaseName {
    /// `None` for the client's own.
    pub(crate) namespace: Option<Namespace>,
    pub(crate) name: String,
}

impl FromStr for LeaseName {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (namespace, name) = text.split_once('/').map_or((None, text), |(namespace, name)| (Some(namespace), name));
        if name.len() > 253 || name.split('.').any(|label| label.parse::<Namespace>().is_err()) {
            return Err(format!("{name:?} is not a lease's name, which has lowercase letters, digits, '-' and '.'"));
        }
        Ok(Self { namespace: namespace.map(str::parse).transpose()?, name: name.into() })
    }
}

/// Where an empty store gets its first state.
#[derive(Clone, Debug, Default)]
pub struct SeedPlan {
    /// Admin URLs, archives or stores, to try in order.
    pub sources: Vec<String>,
    /// The token for the URLs.
    pub token_file: Option<PathBuf>,
    /// The authority for those that are `https`, if it is not one of the system's.
    pub ca_file: Option<PathBuf>,
}

impl SeedPlan {
    /// A peer that is away is routine, but a seed that can never work is a mistake to be told of.
    pub(crate) fn check(&self) -> Result<(), String> {
        self.sources.iter().try_for_each(|source| match source.split_once("://") {
            None if source.is_empty() => Err("a seed's source cannot be empty".into()),
            None => Ok(()),
            Some(("http" | "https", rest)) if !rest.is_empty() && !rest.contains(['@', '?']) => match self.token_file {
                Some(_) => Ok(()),
                None => Err(
                    "seeding from a URL needs --seed-token-file, or an --admin-read-token-file that the peers share"
                        .into(),
                ),
            },
            Some(_) => Err("a seed's URL has a form such as http://my-operator:8080".into()),
        })
    }
}
