//! The pause between two writers who keep meeting.

use std::time::Duration;

pub(super) const TRIES: u32 = 10;

/// Random, so that the two do not meet again, and growing, so that a crowd thins out.
pub(super) async fn pause(tries: u32) {
    let longest = (5_u64 << tries.min(7)).min(500);
    tokio::time::sleep(Duration::from_millis(fastrand::u64(..=longest))).await;
}
