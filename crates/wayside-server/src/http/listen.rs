//! Connections: accepting them, TLS, their limits, and letting them finish.

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use axum::response::IntoResponse;
use axum::routing::get;
use axum::{Extension, Router};
use hyper::server::conn::http1;
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::time::timeout;
use tokio_rustls::TlsAcceptor;
use tokio_rustls::rustls::ServerConfig;
use tokio_rustls::rustls::pki_types::pem::PemObject;
use tokio_rustls::rustls::pki_types::{CertificateDer, PrivateKeyDer};

use crate::config::Tls;
use crate::problem::{Problem, Result};
use crate::service::Service;

/// For a handshake, and for the head of a request.
const PATIENCE: Duration = Duration::from_secs(60);

/// For the requests under way when the server stops.
const GRACE: Duration = Duration::from_secs(5);

/// So many connections past the limit are told so; any more are only closed.
const TURNED_AWAY: usize = 64;

/// The other end of a connection. It counts as open while a copy of this lives.
#[derive(Clone)]
pub struct Peer {
    pub address: SocketAddr,
    _place: Arc<OwnedSemaphorePermit>,
}

pub struct Listener {
    socket: TcpListener,
    tls: Option<TlsAcceptor>,
}

fn acceptor(Tls { certificate, key }: &Tls) -> Result<TlsAcceptor> {
    let unreadable = |path: &std::path::Path, error| {
        Problem::invalid(format_args!("cannot read {} as PEM: {error}", path.display()))
    };
    let chain = CertificateDer::pem_file_iter(certificate).and_then(Iterator::collect);
    let chain = chain.map_err(|error| unreadable(certificate, error))?;
    let key = PrivateKeyDer::from_pem_file(key).map_err(|error| unreadable(key, error))?;
    let config = ServerConfig::builder_with_provider(crate::prepare_tls())
        .with_safe_default_protocol_versions()
        .and_then(|builder| builder.with_no_client_auth().with_single_cert(chain, key));
    let wrong = |error| Problem::invalid(format_args!("cannot use {} with its key: {error}", certificate.display()));
    Ok(Arc::new(config.map_err(wrong)?).into())
}

async fn answer(
    stream: impl AsyncRead + AsyncWrite + Unpin + Send + 'static,
    router: Router,
    peer: Peer,
    service: Service,
) {
    let routes = TowerToHyperService::new(router);
    let with_peer = hyper::service::service_fn(move |mut request: hyper::Request<hyper::body::Incoming>| {
        request.extensions_mut().insert(peer.clone());
        hyper::service::Service::call(&routes, request)
    });
    let mut builder = http1::Builder::new();
    let connection = builder.timer(TokioTimer::new()).header_read_timeout(PATIENCE);
    let mut connection = std::pin::pin!(connection.serve_connection(TokioIo::new(stream), with_peer).with_upgrades());
    tokio::select! {
        _ = connection.as_mut() => return,
        () = service.stopped() => connection.as_mut().graceful_shutdown(),
    }
    let _ = connection.await;
}

async fn open(stream: TcpStream, tls: Option<TlsAcceptor>, router: Router, peer: Peer, service: Service) {
    let _ = stream.set_nodelay(true);
    match tls {
        None => answer(stream, router, peer, service).await,
        Some(tls) => {
            if let Ok(Ok(stream)) = timeout(PATIENCE, tls.accept(stream)).await {
                answer(stream, router, peer, service).await;
            }
        }
    }
}

impl Listener {
    /// `option` is the one that names the address.
    pub async fn bind(address: SocketAddr, tls: Option<&Tls>, option: &str) -> Result<Listener> {
        let tls = tls.map(acceptor).transpose()?;
        let taken =
            |error| Problem::invalid(format_args!("cannot listen on {address}: {error}; choose another with {option}"));
        Ok(Listener { socket: TcpListener::bind(address).await.map_err(taken)?, tls })
    }

    pub fn url(&self) -> String {
        let address = self.socket.local_addr().map(|address| address.to_string()).unwrap_or_default();
        format!("http{}://{address}", if self.tls.is_some() { "s" } else { "" })
    }

    /// Returns when the server stops, and the requests under way have been answered.
    pub async fn serve(self, service: Service, router: Router) {
        let most = service.config.limits.connections.min(1 << 20);
        let (places, spare) = (Arc::new(Semaphore::new(most)), Arc::new(Semaphore::new(TURNED_AWAY)));
        let full = Problem::too_many(format_args!("the server has {most} connections, which is its limit"), 1);
        let alive = || async { ([("connection", "close")], super::operations::health().await) };
        let refusal =
            Router::new().route("/healthz", get(alive)).fallback(|Extension(problem): Extension<Problem>| async {
                ([("connection", "close")], problem).into_response()
            });
        let refusal = refusal.layer(Extension(full));
        loop {
            let (stream, address) = tokio::select! {
                () = service.stopped() => break,
                accepted = self.socket.accept() => match accepted {
                    Ok(accepted) => accepted,
                    Err(error) => {
                        tracing::warn!(error = error.to_string(), "cannot accept a connection");
                        tokio::time::sleep(Duration::from_millis(100)).await;
                        continue;
                    }
                },
            };
            let place = places.clone().try_acquire_owned().map(|place| (place, &router));
            if let Ok((place, router)) =
                place.or_else(|_| spare.clone().try_acquire_owned().map(|place| (place, &refusal)))
            {
                let peer = Peer { address, _place: Arc::new(place) };
                tokio::spawn(open(stream, self.tls.clone(), router.clone(), peer, service.clone()));
            }
        }
        drop(self.socket);
        let _ = timeout(GRACE, places.acquire_many(most as u32)).await;
    }
}
