//! When a feed's dictionary is trained: on its first objects, and again once later ones compress worse.

use std::mem;
use std::sync::Arc;

use warmlog_store::{Dictionaries, Dictionary, Packer};

const SAMPLES_TO_TRAIN: usize = 100;
const MAX_SAMPLE_BYTES: usize = 16 << 10;
/// Each stays in memory for the bodies that were packed with it.
const MAX_DICTIONARIES: usize = 8;
/// One object in this many is measured, or taken as a sample.
const STRIDE: usize = 20;
/// How many times larger bodies must be to try another dictionary, and how many times smaller it must make them.
const WORTHWHILE: f64 = 1.25;

/// A feed's first objects.
#[derive(Default)]
pub struct Samples {
    bodies: Vec<Box<[u8]>>,
    has_trained: bool,
}

#[derive(Default)]
pub(super) struct Training {
    first: Samples,
    seen: usize,
    /// The share of their size that bodies kept at the last trial. It starts at zero, so each run has one trial: the first
    /// page may be like no other, and objects may have changed while the process was down.
    accepted: f64,
    stage: Stage,
}

enum Stage {
    Measuring(Sizes),
    /// Half are to train a dictionary, and half to try it on.
    Sampling(Vec<Box<[u8]>>),
}

#[derive(Default)]
struct Sizes {
    count: usize,
    plain: usize,
    packed: usize,
}

fn sample(body: &[u8]) -> &[u8] {
    &body[..body.len().min(MAX_SAMPLE_BYTES)]
}

impl Samples {
    /// Returns a trained dictionary at most once.
    pub fn add<'a>(&mut self, bodies: impl Iterator<Item = &'a [u8]> + Clone) -> Option<Dictionary> {
        if self.has_trained {
            return None;
        }
        // A page is sorted by name, and neighbours are more alike than the feed as a whole.
        let stride = (bodies.clone().count() / SAMPLES_TO_TRAIN).max(1);
        self.bodies.extend(bodies.step_by(stride).map(|body| sample(body).into()));
        self.has_trained = self.bodies.len() >= SAMPLES_TO_TRAIN;
        self.has_trained.then(|| Dictionary::train(&mem::take(&mut self.bodies)))?
    }
}

impl Training {
    /// Takes in the bodies that are about to be packed, and gives the dictionary to add first, if any.
    pub(super) fn add<'a>(
        &mut self,
        mut bodies: impl Iterator<Item = &'a [u8]> + Clone,
        current: &Dictionaries,
        packer: &mut Packer,
    ) -> Option<Arc<Dictionary>> {
        match current.as_slice().len() {
            0 => self.first.add(bodies).map(Arc::new),
            MAX_DICTIONARIES.. => None,
            _ => bodies.find_map(|body| self.review(sample(body), current, packer)),
        }
    }

    fn review(&mut self, body: &[u8], current: &Dictionaries, packer: &mut Packer) -> Option<Arc<Dictionary>> {
        self.seen += 1;
        match &mut self.stage {
            _ if !self.seen.is_multiple_of(STRIDE) => {}
            Stage::Measuring(sizes) => {
                sizes.add(body, current, packer);
                if sizes.count == SAMPLES_TO_TRAIN && mem::take(sizes).share() > self.accepted * WORTHWHILE {
                    self.stage = Stage::Sampling(Vec::new());
                }
            }
            Stage::Sampling(samples) => {
                samples.push(body.into());
                if samples.len() == 2 * SAMPLES_TO_TRAIN {
                    let samples = mem::take(samples);
                    self.stage = Stage::default();
                    return self.try_another(&samples, current, packer);
                }
            }
        }
        None
    }

    fn try_another(
        &mut self,
        samples: &[Box<[u8]>],
        current: &Dictionaries,
        packer: &mut Packer,
    ) -> Option<Arc<Dictionary>> {
        let mut share_with = |dictionaries: &Dictionaries| {
            let mut sizes = Sizes::default();
            samples.iter().skip(1).step_by(2).for_each(|body| sizes.add(body, dictionaries, packer));
            sizes.share()
        };
        self.accepted = share_with(current);
        let candidate = Arc::new(Dictionary::train(&Vec::from_iter(samples.iter().step_by(2)))?);
        let mut renewed = current.clone();
        renewed.push(candidate.clone());
        let then = share_with(&renewed);
        (then * WORTHWHILE <= self.accepted).then(|| {
            self.accepted = then;
            candidate
        })
    }
}

impl Default for Stage {
    fn default() -> Self {
        Self::Measuring(Sizes::default())
    }
}

impl Sizes {
    fn add(&mut self, body: &[u8], dictionaries: &Dictionaries, packer: &mut Packer) {
        self.count += 1;
        self.plain += body.len();
        self.packed += packer.pack(dictionaries, body).map_or(body.len(), |packed| packed.stored_size());
    }

    fn share(&self) -> f64 {
        self.packed as f64 / self.plain as f64
    }
}

#[cfg(test)]
mod tests {
    use fastrand::Rng;

    use super::*;

    #[derive(Default)]
    struct Feed {
        training: Training,
        dictionaries: Dictionaries,
        packer: Packer,
    }

    impl Feed {
        /// Takes in bodies that share 600 bytes, which `kind` decides. Gives the packed size of the last.
        fn take(&mut self, count: usize, kind: u64, own_bytes: usize) -> usize {
            let noise = |rng: &mut Rng, length| Vec::from_iter((0..length).map(|_| rng.alphanumeric() as u8));
            let shared = noise(&mut Rng::with_seed(kind), 600);
            let mut rng = Rng::with_seed(1000 + kind);
            let bodies = Vec::from_iter((0..count).map(|_| [shared.clone(), noise(&mut rng, own_bytes)].concat()));
            for page in bodies.chunks(500) {
                let trained = self.training.add(page.iter().map(Vec::as_slice), &self.dictionaries, &mut self.packer);
                trained.into_iter().for_each(|dictionary| self.dictionaries.push(dictionary));
            }
            self.packer.pack(&self.dictionaries, &bodies[count - 1]).unwrap().stored_size()
        }
    }

    #[test]
    fn a_dictionary_is_replaced_once_it_is_stale_and_only_by_a_better_one() {
        let mut feed = Feed::default();
        assert!(feed.take(10_000, 1, 20) < 100);
        // No dictionary can help with these.
        assert!(feed.take(10_000, 1, 200) > 150);
        assert_eq!(feed.dictionaries.as_slice().len(), 1);

        assert!(feed.take(500, 2, 20) > 400);
        assert!(feed.take(10_000, 2, 20) < 100);
        assert_eq!(feed.dictionaries.as_slice().len(), 2);
    }

    #[test]
    fn a_first_page_that_is_like_no_other_does_not_decide() {
        let mut feed = Feed::default();
        feed.take(500, 1, 20);
        assert!(feed.take(7000, 2, 20) < 100);
    }

    #[test]
    fn a_dictionary_that_went_stale_before_a_restart_is_replaced() {
        let mut feed = Feed::default();
        feed.take(10_000, 1, 20);
        feed.training = Training::default();
        assert!(feed.take(7000, 2, 20) < 100);
    }

    #[test]
    fn a_feed_keeps_a_bounded_number() {
        let mut feed = Feed::default();
        (0..12).for_each(|kind| _ = feed.take(8000, kind, 20));
        assert_eq!(feed.dictionaries.as_slice().len(), MAX_DICTIONARIES);
    }
}
