//! A patch that is made against the version that was read, and rebased if the object has moved on.

use std::error::Error;
use std::time::Duration;

use futures::future::BoxFuture;
use json_patch::PatchOperation;
use kube::api::{DynamicObject, Patch, PatchParams};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use warmlog_apimachinery::patch::schema::{Document, Schema};
use warmlog_apimachinery::patch::{rebase, strategic};

use super::error::{code, from_json, to_json};
use super::mapping::{Target, kind_of, reference_to};
use super::{OpError, Ops, retry};

const DEADLINE: Duration = Duration::from_secs(30);

type Check<'a, K> = Box<dyn FnMut(&K, &K) -> Result<(), Box<dyn Error + Send + Sync>> + Send + 'a>;

/// A patch that has not been sent yet. Await it to get the object that the server stored.
#[must_use = "a patch is sent only when it is awaited"]
pub struct GuardedPatch<'a, K> {
    ops: &'a Ops,
    /// The object that was read, and the patch.
    input: Result<(Value, Edit), OpError>,
    options: Options<'a, K>,
}

struct Options<'a, K> {
    subresource: Option<&'a str>,
    check: Option<Check<'a, K>>,
    tries: u32,
    deadline: Duration,
}

enum Edit {
    Json(json_patch::Patch),
    Merge(Value),
    Strategic(Value),
}

impl Ops {
    /// Patches `object`, as the reconciler read it, with a JSON, merge or strategic merge patch.
    ///
    /// If the object has changed since, what the patch would have changed is carried over to the new
    /// version. Elements of a list are followed by the merge keys in the server's OpenAPI schema,
    /// and never by index; a list without keys is one value. If the other writer gave one of the same
    /// fields another value, the result is [`OpError::Conflict`]. A field that the patch sets to the
    /// value that it had is no change: to depend on it, use a JSON patch's `test`, or
    /// [`check`](GuardedPatch::check).
    pub fn patch<K: Serialize>(&self, object: &K, patch: &Patch<impl Serialize>) -> GuardedPatch<'_, K> {
        let change = match patch {
            Patch::Json(operations) => Ok(Edit::Json(operations.clone())),
            Patch::Merge(patch) => to_json(patch).map(Edit::Merge),
            Patch::Strategic(patch) => to_json(patch).map(Edit::Strategic),
            _ => Err(OpError::Invalid(
                "server-side apply has no version to guard; use `apply_child`, or `Api::patch`".into(),
            )),
        };
        let options = Options { subresource: None, check: None, tries: retry::TRIES, deadline: DEADLINE };
        GuardedPatch { ops: self, input: change.and_then(|change| Ok((to_json(object)?, change))), options }
    }
}

impl<'a, K> GuardedPatch<'a, K> {
    /// Sends it to a subresource that takes the whole object, such as `status` or `resize`.
    pub fn subresource(mut self, name: &'a str) -> Self {
        self.options.subresource = Some(name);
        self
    }

    /// Shows `check` the old and the new object before each try. An error ends it with [`OpError::Refused`].
    pub fn check<E>(mut self, mut check: impl FnMut(&K, &K) -> Result<(), E> + Send + 'a) -> Self
    where
        E: Into<Box<dyn Error + Send + Sync>>,
    {
        self.options.check = Some(Box::new(move |old, new| check(old, new).map_err(Into::into)));
        self
    }

    /// The most writes to try. The default is 10, and there is always one.
    pub fn tries(mut self, tries: u32) -> Self {
        self.options.tries = tries;
        self
    }

    /// The time for all of them. The default is 30 seconds.
    pub fn deadline(mut self, deadline: Duration) -> Self {
        self.options.deadline = deadline;
        self
    }
}

impl<'a, K: Serialize + DeserializeOwned + Send + 'a> IntoFuture for GuardedPatch<'a, K> {
    type Output = Result<K, OpError>;
    type IntoFuture = BoxFuture<'a, Self::Output>;

    fn into_future(self) -> Self::IntoFuture {
        let Self { ops, input, options } = self;
        let deadline = options.deadline;
        let work = async move {
            let (base, change) = input?;
            let target = ops.mapping.target(&reference_to(&base)).await?;
            from_json(&Patching { ops, target, base, change, options }.run().await?)
        };
        Box::pin(async move { tokio::time::timeout(deadline, work).await.unwrap_or(Err(OpError::TimedOut)) })
    }
}

struct Patching<'a, K> {
    ops: &'a Ops,
    target: Target,
    base: Value,
    change: Edit,
    options: Options<'a, K>,
}

impl<K: Serialize + DeserializeOwned> Patching<'_, K> {
    async fn run(mut self) -> Result<Value, OpError> {
        let version = self.base["metadata"]["resourceVersion"].clone();
        if !version.is_string() {
            return Err(OpError::Invalid(
                "the object has no resourceVersion; patch one that was read from the server".into(),
            ));
        }
        let document = match self.change {
            Edit::Strategic(_) => self.ops.mapping.schema(&self.target.resource).await?,
            _ => Default::default(),
        };
        let wanted = self.wanted(&document)?;
        self.options.allow(&self.base, &wanted)?;

        let mut sent =
            Self::send(self.ops, &self.target, self.options.subresource, self.change.guarded(version.clone())).await;
        if let (Edit::Strategic(_), Some(415)) = (&self.change, code(&sent)) {
            let kind = &self.target.resource.kind;
            return Err(OpError::Unsupported(format!(
                "{kind} is a custom resource, which takes no strategic merge patch; use a merge or JSON patch"
            )));
        }
        let mut tried = version;
        for tries in 1.. {
            // A patch that does not fit the new version fails before its guard is looked at.
            if !matches!(code(&sent), Some(409 | 422)) {
                break;
            }
            if tries > 1 {
                retry::pause(tries).await;
            }
            let latest = to_json(&self.target.api.get(&self.target.name).await?)?;
            if latest["metadata"]["resourceVersion"] == tried {
                break;
            }
            let document = self.ops.mapping.schema(&self.target.resource).await?;
            let rebased = self.rebased(&wanted, &latest, document.root(&kind_of(&self.target.resource)))?;
            if tries >= self.options.tries && rebased != latest {
                return Err(OpError::Contended { tries });
            }
            self.options.allow(&latest, &rebased)?;
            if rebased == latest {
                return Ok(latest);
            }
            tried = latest["metadata"]["resourceVersion"].clone();
            // Indexes are safe here: they come from the very version that the guard names.
            let patch = Edit::Json(json_patch::diff(&latest, &rebased)).guarded(tried.clone());
            sent = Self::send(self.ops, &self.target, self.options.subresource, patch).await;
        }
        to_json(&sent?)
    }

    /// The object that was read, with the patch applied.
    fn wanted(&self, document: &Document) -> Result<Value, OpError> {
        let mut wanted = self.base.clone();
        match &self.change {
            Edit::Json(operations) => json_patch::patch(&mut wanted, operations).map_err(|error| error.to_string()),
            Edit::Merge(patch) => {
                json_patch::merge(&mut wanted, patch);
                Ok(())
            }
            Edit::Strategic(patch) => {
                strategic::apply(Some(&self.base), patch, document.root(&kind_of(&self.target.resource)))
                    .map(|new| wanted = new.unwrap_or_default())
            }
        }
        .map_err(|problem| OpError::Invalid(format!("the patch does not apply to the object: {problem}")))?;
        if reference_to(&wanted) != reference_to(&self.base) {
            return Err(OpError::Invalid("a patch may not change its object's name, namespace, UID or kind".into()));
        }
        wanted["metadata"]["resourceVersion"] = self.base["metadata"]["resourceVersion"].clone();
        Ok(wanted)
    }

    fn rebased(&self, wanted: &Value, latest: &Value, schema: Schema<'_>) -> Result<Value, OpError> {
        if latest["metadata"]["uid"] != self.base["metadata"]["uid"] {
            return Err(OpError::Replaced);
        }
        // The Rust type may lack fields or add defaults. They are no change of theirs, and must not be lost.
        let theirs = to_json(&from_json::<K>(latest)?)?;
        let conflict = |paths| OpError::Conflict { paths };
        let merged = rebase::rebase(&self.base, wanted, &theirs, schema).map_err(conflict)?;
        let mut rebased = rebase::transplant(&theirs, &merged, latest, schema).map_err(conflict)?;
        match &self.change {
            Edit::Merge(patch) | Edit::Strategic(patch) => rebase::remove_unseen(&mut rebased, &theirs, patch),
            Edit::Json(operations) => {
                let read = operations.iter().filter_map(|operation| match operation {
                    PatchOperation::Test(test) => Some(test.path.as_str()),
                    PatchOperation::Copy(copy) => Some(copy.from.as_str()),
                    _ => None,
                });
                let changed: Vec<_> = read
                    .filter(|pointer| !rebase::is_unchanged(pointer, &self.base, &theirs, schema))
                    .map(String::from)
                    .collect();
                if !changed.is_empty() {
                    return Err(conflict(changed));
                }
            }
        }
        Ok(rebased)
    }

    async fn send(
        ops: &Ops,
        target: &Target,
        subresource: Option<&str>,
        patch: Patch<Value>,
    ) -> kube::Result<DynamicObject> {
        let params = PatchParams { field_manager: Some(ops.field_manager.to_string()), ..PatchParams::default() };
        match subresource {
            Some(subresource) => target.api.patch_subresource(subresource, &target.name, &params, &patch).await,
            None => target.api.patch(&target.name, &params, &patch).await,
        }
    }
}

impl<K: DeserializeOwned> Options<'_, K> {
    fn allow(&mut self, old: &Value, new: &Value) -> Result<(), OpError> {
        let Some(check) = &mut self.check else { return Ok(()) };
        check(&from_json(old)?, &from_json(new)?).map_err(OpError::Refused)
    }
}

impl Edit {
    /// The patch, made to fail with a 409 unless the object is at `version`.
    fn guarded(&self, version: Value) -> Patch<Value> {
        let with_version = |patch: &Value| {
            let mut patch = patch.clone();
            json_patch::merge(&mut patch, &json!({"metadata": {"resourceVersion": version}}));
            patch
        };
        match self {
            Self::Merge(patch) => Patch::Merge(with_version(patch)),
            Self::Strategic(patch) => Patch::Strategic(with_version(patch)),
            Self::Json(operations) => {
                let path = json_patch::jsonptr::PointerBuf::from_tokens(["metadata", "resourceVersion"]);
                let guard = PatchOperation::Add(json_patch::AddOperation { path, value: version.clone() });
                Patch::Json(json_patch::Patch(operations.iter().cloned().chain([guard]).collect()))
            }
        }
    }
}
