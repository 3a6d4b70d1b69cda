//! A feed's first objects, from which its dictionary is trained.

use warmlog_store::Dictionary;

const SAMPLES_TO_TRAIN: usize = 100;
const MAX_SAMPLE_BYTES: usize = 16 << 10;

#[derive(Default)]
pub struct Samples {
    bodies: Vec<Box<[u8]>>,
    has_trained: bool,
}

impl Samples {
    /// Returns a trained dictionary at most once.
    pub fn add<'a>(&mut self, bodies: impl Iterator<Item = &'a [u8]> + Clone) -> Option<Dictionary> {
        if self.has_trained {
            return None;
        }
        // A page is sorted by name, and neighbours are more alike than the feed as a whole.
        let stride = (bodies.clone().count() / SAMPLES_TO_TRAIN).max(1);
        self.bodies.extend(bodies.step_by(stride).map(|body| body[..body.len().min(MAX_SAMPLE_BYTES)].into()));
        self.has_trained = self.bodies.len() >= SAMPLES_TO_TRAIN;
        self.has_trained.then(|| Dictionary::train(&std::mem::take(&mut self.bodies)))?
    }
}
