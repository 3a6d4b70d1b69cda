//! What the replicas have done to the world between them, which is all that a user can see.

use std::collections::{BTreeMap, BTreeSet};

use crate::simulation::cluster::{Name, Objects};
use crate::simulation::lookups::{Lookup, Wanted};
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
    follows_reads: bool,
    /// The attempts that have neither ended nor been cut off.
    running: BTreeMap<Name, Input>,
    /// The input of each key's last attempt that needs no retry, unless one has started on another input since.
    settled_on: BTreeMap<Name, Input>,
    /// The UIDs that the removal handler has finished with.
    pub delivered: BTreeSet<u64>,
    /// The Pods, as the listeners make them out between them.
    pub heard: Objects,
}

impl Model {
    pub fn new(follows_reads: bool) -> Self {
        Self { follows_reads, ..Self::default() }
    }

    /// With followed reads, what an attempt reads next depends on what it has found.
    pub fn lookups(&self, name: Name, [sets, pods]: [&Objects; 2]) -> Vec<Lookup> {
        let first = (sets[&name].content % 6) as Name;
        let second = pods.get(&first).map_or(Wanted::LabelledFor(name), |pod| Wanted::Named((pod.content % 6) as Name));
        let wanted = if self.follows_reads { vec![Wanted::Named(first), second] } else { vec![Wanted::OwnedBy(name)] };
        wanted.into_iter().map(|wanted| Lookup { kind: PODS, wanted }).collect()
    }

    /// An object counts by its UID, its content, and the `default` that the server has added to it.
    pub fn input(
        &self,
        name: Name,
        revision: Option<u8>,
        objects: [&Objects; 2],
        default: impl Fn(usize, Name) -> u64,
    ) -> Input {
        let state = |kind: usize, name| [objects[kind][&name].uid, objects[kind][&name].content, default(kind, name)];
        let found = self.lookups(name, objects).into_iter().flat_map(|lookup| lookup.answer(objects[PODS]));
        Input::Live { revision, set: state(SETS, name), pods: found.map(|(name, ..)| state(PODS, name)).collect() }
    }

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
            let last = self.input(name, revision, [sets, pods], &default);
            assert_eq!(self.settled_on.get(&name), Some(&last), "{name} did not settle on the final state");
        }
        let contents = |pods: &Objects| Vec::from_iter(pods.iter().map(|(name, pod)| (*name, pod.uid, pod.content)));
        assert_eq!(contents(&self.heard), contents(pods), "the listener does not have the true objects");
    }
}
