//! A bare connection to a web server, for a host that speaks a protocol of its own over it.

use tokio::io::{AsyncRead, AsyncWrite};

use crate::Result;
use crate::address::{Address, CONNECT_LIMIT};

/// Connects with TCP, and TLS if the URL asks for it.
pub struct Dialer(Address);

impl Dialer {
    /// Checks the URL.
    pub fn new(url: &str, ca_file: Option<String>) -> Result<Dialer> {
        let mut address = Address::parse(url, &[("https", 443, true), ("http", 80, false)])?;
        address.ca_file = ca_file;
        address.checked().map(Dialer)
    }

    /// Connects.
    pub async fn connect(self) -> Result<impl AsyncRead + AsyncWrite + Send + Unpin> {
        self.0.within(CONNECT_LIMIT, async { self.0.secure(self.0.tcp().await?).await }).await
    }
}
