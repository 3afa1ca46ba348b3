//! Where a server is, and how to reach it: TCP, and TLS over it.

use std::fmt::{self, Display};
use std::sync::Arc;
use std::time::Duration;

use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpStream;
use tokio_rustls::TlsConnector;
use tokio_rustls::rustls::crypto::CryptoProvider;
use tokio_rustls::rustls::pki_types::pem::PemObject;
use tokio_rustls::rustls::pki_types::{CertificateDer, ServerName};
use tokio_rustls::rustls::{ClientConfig, RootCertStore};

use crate::settings::Given;
use crate::{Failure, Result};

/// For making a connection.
pub const CONNECT_LIMIT: Duration = Duration::from_secs(10);
/// For any answer after that.
pub const ANSWER_LIMIT: Duration = Duration::from_secs(60);

pub trait Stream: AsyncRead + AsyncWrite + Send + Unpin {}

impl<T: AsyncRead + AsyncWrite + Send + Unpin> Stream for T {}

/// A URL's scheme, its usual port, and whether it means TLS.
pub type Scheme = (&'static str, u16, bool);

/// It shows itself as scheme, host and port, which are no secret.
#[derive(Clone)]
pub struct Address {
    scheme: &'static str,
    host: String,
    port: u16,
    /// The path and the query.
    pub rest: String,
    pub is_tls: bool,
    pub ca_file: Option<String>,
}

impl Address {
    /// Reads the `url` of a broker, which has no path, and `ca_file`.
    pub fn of_broker(given: &mut Given, schemes: &[Scheme]) -> Result<Address> {
        let address = Address::read(given, schemes)?;
        if !matches!(address.rest.as_str(), "" | "/") {
            return Err(Failure(format!("`url` must end after the port: {address}")));
        }
        address.checked()
    }

    pub fn read(given: &mut Given, schemes: &[Scheme]) -> Result<Address> {
        let url = given.needed("url", &format!("{}://localhost:{}", schemes[0].0, schemes[0].1))?;
        Ok(Address { ca_file: given.text("ca_file")?, ..Address::parse(&url, schemes)? })
    }

    pub fn parse(url: &str, schemes: &[Scheme]) -> Result<Address> {
        let wrong = || {
            let forms: Vec<_> = schemes.iter().map(|(scheme, port, _)| format!("{scheme}://HOST:{port}")).collect();
            Failure(format!("`url` must have the form {}", forms.join(" or ")))
        };
        // A password may hold a slash, so the path is searched too.
        if url.split('?').next().is_some_and(|place| place.contains('@')) {
            let advice = "give them as `user` and `password`, which are kept secret, and write any other @ as %40";
            return Err(Failure(format!("`url` must not hold credentials; {advice}")));
        }
        let (scheme, rest) = url.split_once("://").ok_or_else(wrong)?;
        let &(scheme, port, is_tls) = schemes.iter().find(|it| it.0.eq_ignore_ascii_case(scheme)).ok_or_else(wrong)?;
        let (server, rest) = rest.split_at(rest.find(['/', '?']).unwrap_or(rest.len()));
        let (host, port) = match server.rsplit_once(':').filter(|_| !server.ends_with(']')) {
            Some((host, port)) => (host, port.parse().map_err(|_| wrong())?),
            None => (server, port),
        };
        let address = Address { scheme, host: host.into(), port, rest: rest.into(), is_tls, ca_file: None };
        ServerName::try_from(address.host()).map_err(|_| wrong())?;
        Ok(address)
    }

    /// Nobody should believe that a connection is encrypted when it is not.
    pub fn checked(self) -> Result<Address> {
        if self.ca_file.is_some() && !self.is_tls {
            return Err(Failure("there is a `ca_file`, but `url` does not ask for TLS; change one of them".into()));
        }
        Ok(self)
    }

    fn host(&self) -> &str {
        self.host.trim_matches(['[', ']'])
    }

    pub fn failure(&self, what: impl Display) -> Failure {
        Failure(format!("{self}: {what}"))
    }

    pub async fn within<T>(&self, limit: Duration, work: impl Future<Output = Result<T>>) -> Result<T> {
        tokio::time::timeout(limit, work).await.unwrap_or_else(|_| Err(self.silent(limit)))
    }

    pub fn silent(&self, limit: Duration) -> Failure {
        self.failure(format_args!("no answer in {} s; check the server and the network", limit.as_secs()))
    }

    pub fn unreachable(&self, why: impl Display) -> Failure {
        self.failure(format_args!("cannot connect: {why}; check `url`, and that the server runs"))
    }

    /// Read anew for each connection, so that a renewed file needs no restart.
    pub fn authorities(&self) -> Result<Vec<CertificateDer<'static>>> {
        let Some(file) = &self.ca_file else { return Ok(Vec::new()) };
        let read = CertificateDer::pem_file_iter(file).and_then(Iterator::collect::<std::result::Result<Vec<_>, _>>);
        match read {
            Ok(certificates) if !certificates.is_empty() => Ok(certificates),
            Ok(_) => Err(Failure(format!("the `ca_file` {file} has no certificate; it must be in PEM form"))),
            Err(error) => Err(Failure(format!("cannot read the `ca_file` {file}: {error}"))),
        }
    }

    pub fn tls(&self) -> Result<ClientConfig> {
        let mut roots = RootCertStore { roots: webpki_roots::TLS_SERVER_ROOTS.to_vec() };
        for certificate in self.authorities()? {
            roots.add(certificate).map_err(|error| Failure(format!("the `ca_file` is of no use: {error}")))?;
        }
        let provider = CryptoProvider::get_default().ok_or_else(|| self.failure("this program has no TLS"))?;
        let builder = ClientConfig::builder_with_provider(provider.clone()).with_safe_default_protocol_versions();
        Ok(builder.map_err(|error| self.failure(error))?.with_root_certificates(roots).with_no_client_auth())
    }

    pub async fn tcp(&self) -> Result<TcpStream> {
        let stream = TcpStream::connect((self.host(), self.port)).await.map_err(|error| self.unreachable(error))?;
        stream.set_nodelay(true).map_err(|error| self.failure(error))?;
        Ok(stream)
    }

    /// Starts TLS, if the URL asks for it.
    pub async fn secure(&self, stream: TcpStream) -> Result<Box<dyn Stream>> {
        if !self.is_tls {
            return Ok(Box::new(stream));
        }
        let name = ServerName::try_from(self.host().to_owned()).map_err(|error| self.failure(error))?;
        let advice = "check the port, and name a private authority in `ca_file`";
        match TlsConnector::from(Arc::new(self.tls()?)).connect(name, stream).await {
            Ok(stream) => Ok(Box::new(stream)),
            Err(error) => Err(self.failure(format_args!("TLS has failed: {error}; {advice}"))),
        }
    }
}

impl Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}://{}:{}", self.scheme, self.host, self.port)
    }
}
