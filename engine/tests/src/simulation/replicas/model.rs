//! What the replicas have done to the world between them, which is all that a user can see.

use std::collections::{BTreeMap, BTreeSet};

use crate::simulation::cluster::{Name, Objects};
use crate::simulation::schedule::Ending;
use crate::world::{PODS, SETS};

/// What one attempt was given.
#[derive(Clone, Debug, PartialEq)]
pub enum Input {
    Removal { uid: u64 },
    Live { revision: Option<u8>, set: [u64; 3], pods: Vec<[u64; 3]> },
}

#[derive(Debug, Default)]
pub struct Model {
    /// The attempts that have neither ended nor been cut off.
    running: BTreeMap<Name, Input>,
    /// The input of each key's last attempt that needs no retry, unless one has started on another input since.
    settled_on: BTreeMap<Name, Input>,
    /// The UIDs that the removal handler has finished with.
    pub delivered: BTreeSet<u64>,
    /// The Pods, as the listeners make them out between them.
    pub heard: Objects,
}

impl Input {
    /// An object counts by its UID, its content, and the `default` that the server has added to it.
    pub fn live(
        name: Name,
        revision: Option<u8>,
        objects: [&Objects; 2],
        default: impl Fn(usize, Name) -> u64,
    ) -> Self {
        let state = |kind: usize, name| [objects[kind][&name].uid, objects[kind][&name].content, default(kind, name)];
        let pods = objects[PODS].iter().filter(|(_, pod)| pod.owner == Some(name)).map(|(name, _)| state(PODS, *name));
        Self::Live { revision, set: state(SETS, name), pods: pods.collect() }
    }
}

impl Model {
    pub fn start(&mut self, name: Name, input: Input) {
        self.settled_on.retain(|key, settled| *key != name || *settled == input);
        assert_eq!(self.running.insert(name, input), None, "{name} runs twice at once");
    }

    pub fn end(&mut self, name: Name, ending: Ending) {
        let input = self.running.remove(&name).unwrap();
        if matches!(ending, Ending::Success | Ending::Requeue(_) | Ending::TerminalFailure) {
            if let Input::Removal { uid } = input {
                self.delivered.insert(uid);
            }
            self.settled_on.insert(name, input);
        }
    }

    pub fn check_at_rest(
        &self,
        revision: Option<u8>,
        [sets, pods]: [&Objects; 2],
        default: impl Fn(usize, Name) -> u64,
    ) {
        for &name in sets.keys() {
            let last = Input::live(name, revision, [sets, pods], &default);
            assert_eq!(self.settled_on.get(&name), Some(&last), "{name} did not settle on the final state");
        }
        let contents = |pods: &Objects| Vec::from_iter(pods.iter().map(|(name, pod)| (*name, pod.uid, pod.content)));
        assert_eq!(contents(&self.heard), contents(pods), "the listener does not have the true objects");
    }
}
