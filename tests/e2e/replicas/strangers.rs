//! Peers that must be refused, and tokens that change.

use std::sync::Arc;

use serde_json::{Value, json};
use tokio::io::AsyncWriteExt;
use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinSet;
use warmlog_harness::{Admin, ControlPlane, free_port, until};
use warmlog_peer::Trust;

use super::LONG;
use super::peers::TOKEN;
use crate::scene::{Scene, assert_has};

const NEW_TOKEN: &str = "fedcba9876543210fedcba9876543210";

impl Scene {
    /// Waits until `status` has the peer on this port in this state, and gives its error.
    async fn until_peer(&self, port: u16, state: &str) -> String {
        let is_it = |peer: &&Value| peer["address"] == format!("127.0.0.1:{port}") && peer["state"] == state;
        warmlog_harness::eventually(&format!("a peer to be {state}"), async || {
            let peers = self.warmlog.json("status").await["peers"].take();
            Some(peers.as_array().unwrap().iter().find(is_it)?["error"].as_str().unwrap_or_default().into())
        })
        .await
    }
}

fn frames(frames: &[&[u8]]) -> Vec<u8> {
    frames.iter().flat_map(|frame| [&(frame.len() as u32).to_be_bytes(), *frame].concat()).collect()
}

/// Each has its own identity, since a second address of one peer is set aside as spare.
fn hello(release: &str) -> Vec<u8> {
    let cluster = json!({"system_uid": null, "authorities": []});
    let hello = json!({
        "release": release, "identity": format!("\u{1b}[2Jstranger-{}", fastrand::u64(..)), "cluster": cluster, "lease": null,
        "hasFeeds": true, "isReady": true, "isLeading": true,
    });
    frames(&[hello.to_string().as_bytes(), b""])
}

/// It has the token, and says `words` to whoever dials it. No real peer can be made to.
async fn impostor(scene: &Scene, words: Vec<u8>, tasks: &mut JoinSet<()>) -> u16 {
    let trust = Arc::new(Trust::read(&scene.warmlog.path("token")).unwrap());
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let port = listener.local_addr().unwrap().port();
    tasks.spawn(async move {
        while let Ok((socket, _)) = listener.accept().await {
            let (trust, words) = (trust.clone(), words.clone());
            tokio::spawn(async move {
                let mut stream = trust.accept(socket).await.ok()?;
                stream.write_all(&words).await.ok()?;
                stream.shutdown().await.ok()?;
                tokio::io::copy(&mut stream, &mut tokio::io::sink()).await.ok()
            });
        }
    });
    port
}

#[tokio::test]
async fn a_peer_that_is_newer_or_talks_rubbish_or_stops_halfway_is_named_and_changes_nothing() {
    let (scene, _) = Scene::shared("impostors").await;
    scene.create_sets(&["a"]).await;
    scene.set_tokens(&[TOKEN]);
    // It passes both for the head of a seed and for that of news.
    let head = json!({
        "last": {"time": 1, "position": 1},
        "state": "leading", "waited": {"secs": 0, "nanos": 0}, "isGranted": false,
    });
    let message = |rest: &[&[u8]]| [hello("0.0.1"), frames(&[head.to_string().as_bytes()]), frames(rest)].concat();
    let cases = [
        (hello("999.0.0"), "it runs a newer release, 999.0.0"),
        (frames(&[b"{", b""]), "a message does not decode"),
        (vec![0xff; 64], "what no peer would"),
        (message(&[b"rubbish", b""]), "a record does not decode"),
        (message(&[&[0xff, 0xff, 1, 1, 0, 0, 0, 0], b""]), "a record of a newer release"),
        (message(&[]), "it stopped halfway"),
        (message(&[&[0xff, 0xff, 1, 0, 0, 0, 0, 0].repeat(600_000), b""]), "more than the store's size limit"),
    ];
    let mut tasks = JoinSet::new();
    let mut ports = Vec::new();
    for (words, _) in &cases {
        ports.push(impostor(&scene, words.clone(), &mut tasks).await);
    }
    let flags = format!("{LONG} --max-size 4MiB {}", scene.peer(free_port(), &ports));
    let run = scene.warmlog.run(&scene.candidate("web", &flags)).await;
    for (port, (_, cause)) in ports.into_iter().zip(cases) {
        let refusal = run
            .log()
            .lines()
            .find(|line| line.contains(&format!("seeded from peer 127.0.0.1:{port}")))
            .map(String::from);
        assert_has(&refusal.unwrap_or_else(|| run.log()), &["WARN", "is not seeded", cause]);
        assert_has(&scene.until_peer(port, "refused").await, &[cause]);
        assert_eq!(run.log().matches(&format!("peer 127.0.0.1:{port} is refused")).count(), 1, "{}", run.log());
    }
    assert_has(&run.log(), &["listed 1 object"]);
    scene.hook.next("a").await;
    assert!(!(run.log() + &scene.warmlog.text("status").await).contains('\u{1b}'));
}

#[tokio::test]
async fn a_wrong_token_another_cluster_and_another_lease_are_refused_by_name_at_both_ends() {
    let (own, _) = Scene::shared("guarded").await;
    own.create_sets(&["a"]).await;
    let port = free_port();
    let mut run = own.warmlog.run(&own.candidate("web", &format!("{LONG} {}", own.peer(port, &[])))).await;
    let other_plane = ControlPlane::start().await;
    let strangers = [
        (own.replica().await, NEW_TOKEN, "web", "it has none of this process's peer tokens"),
        (Scene::on(&other_plane, "guarded").await, TOKEN, "web", "it belongs to another cluster"),
        (own.replica().await, TOKEN, "shard", "it stands for another lease"),
    ];
    for (stranger, token, lease, cause) in strangers {
        stranger.set_tokens(&[token]);
        let flags = format!("{LONG} {}", stranger.peer(free_port(), &[port]));
        let refused = stranger.warmlog.run(&stranger.candidate(lease, &flags)).await;
        assert_has(&refused.log(), &[&format!("not seeded from peer 127.0.0.1:{port}: {cause}"), "listed"]);
        assert_has(&stranger.until_peer(port, "refused").await, &[cause]);
        run.wait_for(&format!("calls from 127.0.0.1 is refused: {cause}")).await;
    }

    // The port has no other use, even for the admin's token.
    let mut socket = TcpStream::connect(("127.0.0.1", port)).await.unwrap();
    let request = format!("GET /v1/status HTTP/1.1\r\nauthorization: Bearer {}\r\n\r\n", Admin::of(&own.warmlog).token);
    socket.write_all(request.as_bytes()).await.unwrap();
    let mut answer = Vec::new();
    let _ = tokio::io::copy(&mut socket, &mut answer).await;
    assert!(answer.len() <= "a TLS alert".len(), "{answer:?}");
    run.wait_for("is refused: it sent what no peer would").await;
    assert_eq!(own.election().await["leading"], true);
}

#[tokio::test]
async fn tokens_rotate_while_peers_run_and_a_revoked_one_loses_its_link() {
    let (one, _) = Scene::shared("peers-rotated").await;
    let two = one.replica().await;
    let ports = [(); 2].map(|()| free_port());
    let mut first = one.warmlog.run(&one.watch(&format!("pods {}", one.peer(ports[0], &[])))).await;
    let mut second = two.warmlog.run(&two.watch(&format!("pods {}", two.peer(ports[1], &ports)))).await;
    two.until_peer(ports[0], "linked").await;

    two.set_tokens(&[NEW_TOKEN, TOKEN]);
    second.wait_for("the peer tokens in token have changed").await;
    two.until_peer(ports[0], "linked").await;
    one.set_tokens(&[NEW_TOKEN]);
    first.wait_for("the peer tokens in token have changed").await;
    let logs = first.log() + &second.log();
    assert!(!logs.contains("is refused"), "{logs}");

    two.set_tokens(&[TOKEN]);
    assert_has(&two.until_peer(ports[0], "refused").await, &["none of this process's peer tokens"]);
    two.set_tokens(&[NEW_TOKEN]);
    two.until_peer(ports[0], "linked").await;
    one.set_tokens(&["short"]);
    first.wait_for("this process has no peers until that is mended").await;
    until("the link to end", async || two.warmlog.json("status").await["peers"][0]["state"] != "linked").await;
}

#[tokio::test]
async fn mistakes_in_the_settings_are_named_at_the_start() {
    let (scene, _) = Scene::shared("peer-mistakes").await;
    let taken = TcpListener::bind("127.0.0.1:0").await.unwrap();
    std::fs::write(scene.warmlog.path("short"), format!("{TOKEN}\nsecret\n")).unwrap();
    for (flags, cause) in [
        ("--peers 127.0.0.1:1".into(), "add --peer-token-file"),
        ("--peer-token-file token".into(), "needs --peers"),
        ("--peers 127.0.0.1:1 --peer-token-file short".into(), "at least 32 characters"),
        ("--peers 127.0.0.1:1 --peer-token-file absent".into(), "No such file"),
        ("--peers http://127.0.0.1:1".into(), "not a host and a port"),
        (scene.peer(taken.local_addr().unwrap().port(), &[]), "cannot listen for peers"),
    ] {
        let message = scene.warmlog.refusal(&format!("run {} {flags}", scene.watch("pods"))).await;
        assert!(message.contains(cause) && !message.contains("secret"), "{message}");
    }
    assert!(!scene.warmlog.store().exists());
}
