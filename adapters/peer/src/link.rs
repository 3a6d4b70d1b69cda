//! Messages over one connection. A message is a frame of JSON, frames of records, and an empty frame.

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use bytes::{Bytes, BytesMut};
use futures::{SinkExt, StreamExt};
use serde::Serialize;
use serde::de::DeserializeOwned;
use tokio::net::TcpStream;
use tokio::sync::watch;
use tokio::time::timeout;
use tokio_rustls::TlsStream;
use tokio_util::codec::{Framed, LengthDelimitedCodec};
use warmlog_store::{Keyring, Record};

use crate::{Hello, PeerError, Trust};

/// A start waits this long for a peer that is frozen.
const HANDSHAKE_DEADLINE: Duration = Duration::from_secs(3);
const FRAME_DEADLINE: Duration = Duration::from_secs(5);
const FRAME_BYTES: usize = 256 << 10;
/// Far above any one record.
const MAX_FRAME_BYTES: usize = 256 << 20;

/// This process's end of its links.
#[derive(Clone)]
pub struct Station {
    /// `None` while the token file is unusable.
    pub trust: watch::Receiver<Option<Arc<Trust>>>,
    pub keys: Keyring,
    /// The most that one message may hold.
    pub max_bytes: u64,
}

pub struct Link {
    frames: Framed<TlsStream<TcpStream>, LengthDelimitedCodec>,
    /// Its tokens are those that the link was made with, until they are marked as changed.
    station: Station,
}

impl Station {
    /// Gives the peer's hello, which is yet to be checked.
    pub async fn dial(&self, address: SocketAddr, own: &Hello) -> Result<(Link, Hello), PeerError> {
        self.open(own, async |trust| trust.connect(address).await).await
    }

    /// The same for a peer that has dialled.
    pub async fn answer(&self, socket: TcpStream, own: &Hello) -> Result<(Link, Hello), PeerError> {
        self.open(own, async |trust| trust.accept(socket).await).await
    }

    async fn open(
        &self,
        own: &Hello,
        secure: impl AsyncFnOnce(Arc<Trust>) -> Result<TlsStream<TcpStream>, PeerError>,
    ) -> Result<(Link, Hello), PeerError> {
        let mut station = self.clone();
        let trust = station.trust.borrow_and_update().clone().ok_or(PeerError::NoToken)?;
        let greet = async {
            let stream = secure(trust).await?;
            let frames = LengthDelimitedCodec::builder().max_frame_length(MAX_FRAME_BYTES).new_framed(stream);
            let mut link = Link { frames, station };
            link.send(own, []).await?;
            let hello = link.receive(|_, _| ()).await?;
            Ok((link, hello))
        };
        timeout(HANDSHAKE_DEADLINE, greet).await.unwrap_or(Err(PeerError::Silent))
    }
}

impl Link {
    pub async fn send(
        &mut self,
        head: &impl Serialize,
        records: impl IntoIterator<Item = Record>,
    ) -> Result<(), PeerError> {
        self.write(serde_json::to_vec(head)?).await?;
        let mut frame = Vec::new();
        for record in records {
            self.station.keys.pack(&record, &mut frame);
            if frame.len() >= FRAME_BYTES {
                self.write(std::mem::take(&mut frame)).await?;
            }
        }
        if !frame.is_empty() {
            self.write(frame).await?;
        }
        self.write(Vec::new()).await?;
        Ok(timeout(FRAME_DEADLINE, SinkExt::<Bytes>::flush(&mut self.frames))
            .await
            .map_err(|_| PeerError::Silent)??)
    }

    /// What `take` was given counts only if the whole message arrives.
    pub async fn receive<T: DeserializeOwned>(&mut self, mut take: impl FnMut(&T, Record)) -> Result<T, PeerError> {
        let head = self.read(false).await?;
        let mut bytes = head.len() as u64;
        let head = serde_json::from_slice(&head)?;
        loop {
            let frame = self.read(true).await?;
            bytes += frame.len() as u64;
            if bytes > self.station.max_bytes {
                return Err(PeerError::TooLarge);
            }
            if frame.is_empty() {
                return Ok(head);
            }
            self.station.keys.unpack(&frame, |record| take(&head, record))?;
        }
    }

    async fn write(&mut self, frame: Vec<u8>) -> Result<(), PeerError> {
        self.check_tokens()?;
        Ok(timeout(FRAME_DEADLINE, self.frames.feed(Bytes::from(frame))).await.map_err(|_| PeerError::Silent)??)
    }

    async fn read(&mut self, has_begun: bool) -> Result<BytesMut, PeerError> {
        let error = match timeout(FRAME_DEADLINE, self.frames.next()).await {
            Ok(Some(Ok(frame))) => return self.check_tokens().map(|()| frame),
            Ok(Some(Err(error))) => error.into(),
            Ok(None) => PeerError::Closed,
            Err(_) => PeerError::Silent,
        };
        let has_begun = has_begun || !self.frames.read_buffer().is_empty();
        Err(if has_begun && !error.is_refusal() { PeerError::Halfway } else { error })
    }

    /// A link must not outlive the token that it was made with.
    fn check_tokens(&self) -> Result<(), PeerError> {
        if self.station.trust.has_changed().unwrap_or(true) { Err(PeerError::Rotated) } else { Ok(()) }
    }
}
