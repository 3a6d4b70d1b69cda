//! The fault campaign. `./dev campaign` runs the same tests for more rounds.

mod damage;
mod disks;
mod kills;
mod rights;
mod rounds;
mod stage;
mod takeovers;

#[tokio::test]
async fn kills() {
    kills::run().await;
}

#[tokio::test]
async fn damage() {
    damage::run().await;
}

#[tokio::test]
async fn takeovers() {
    takeovers::run().await;
}
