//! A connection with a buffer each way and a pulse, under the STOMP, MQTT and NATS clients.
//!
//! It writes only while it waits to read. So a batch goes out in few system calls, and a peer that answers while we
//! write is never blocked. All state is in the buffers, so any call can be dropped.

use std::future::poll_fn;
use std::io;
use std::pin::{Pin, pin};
use std::task::{Context, Poll, ready};
use std::time::Duration;

use bytes::{Buf, BytesMut};
use futures_util::FutureExt;
use tokio::io::{AsyncReadExt, AsyncWrite};
use tokio::time::{Instant, sleep_until};

use crate::Result;
use crate::address::{Address, Stream};

pub struct Link {
    pub address: Address,
    pub input: BytesMut,
    /// Only whole frames are added, so a beat can always follow.
    pub output: BytesMut,
    /// What to send how often, to show that we live.
    pub beat: Option<(&'static [u8], Duration)>,
    /// How long a live peer can be silent.
    pub patience: Option<Duration>,
    stream: Box<dyn Stream>,
    beaten: Instant,
    heard: Instant,
}

impl Link {
    pub async fn open(address: &Address) -> Result<Link> {
        Ok(Link::over(address, address.secure(address.tcp().await?).await?))
    }

    pub fn over(address: &Address, stream: Box<dyn Stream>) -> Link {
        let (address, input, output, now) = (address.clone(), BytesMut::new(), BytesMut::new(), Instant::now());
        Link { address, input, output, beat: None, patience: None, stream, beaten: now, heard: now }
    }

    /// Waits until `input` has grown.
    pub async fn fill(&mut self) -> Result<()> {
        loop {
            if let Some((beat, every)) = self.beat
                && self.beaten.elapsed() >= every
            {
                self.output.extend_from_slice(beat);
                self.beaten = Instant::now();
            }
            let wake = self.beat.map_or(Instant::now() + Duration::from_secs(10), |(_, every)| self.beaten + every);
            tokio::select! {
                biased;
                read = poll_fn(|context| self.poll_fill(context)) => {
                    return read.map_err(|error| self.address.failure(format_args!("the connection is lost: {error}")));
                }
                () = sleep_until(wake) => {}
            }
            if let Some(patience) = self.patience.filter(|patience| self.heard.elapsed() > *patience) {
                return Err(self.address.silent(patience));
            }
        }
    }

    /// Tells whether `input` has grown without waiting. A lost connection is left for [`Link::fill`] to find.
    pub fn fill_now(&mut self) -> bool {
        matches!(self.fill().now_or_never(), Some(Ok(())))
    }

    fn poll_fill(&mut self, context: &mut Context) -> Poll<io::Result<()>> {
        // A peer that hangs up may have said why, so reading goes on, and finds the end by itself.
        let written = self.poll_write(context);
        self.input.reserve(64 * 1024);
        if ready!(pin!(self.stream.read_buf(&mut self.input)).poll(context))? > 0 {
            self.heard = Instant::now();
            return Poll::Ready(Ok(()));
        }
        Poll::Ready(Err(match written {
            Poll::Ready(Err(error)) => error,
            _ => io::Error::other("the server has closed it"),
        }))
    }

    fn poll_write(&mut self, context: &mut Context) -> Poll<io::Result<()>> {
        while !self.output.is_empty() {
            match ready!(Pin::new(&mut self.stream).poll_write(context, &self.output))? {
                0 => return Poll::Ready(Err(io::ErrorKind::WriteZero.into())),
                written => self.output.advance(written),
            }
        }
        Pin::new(&mut self.stream).poll_flush(context)
    }

    /// Writes what the socket takes at once. The rest goes with the next wait.
    pub fn flush_now(&mut self) {
        poll_fn(|context| self.poll_write(context)).now_or_never();
    }
}
