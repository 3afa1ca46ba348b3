//! Opening a WebSocket to another Wayside server.

use std::time::Duration;

use tokio::io::{AsyncRead, AsyncWrite};
use tokio_tungstenite::tungstenite::Error;
use tokio_tungstenite::tungstenite::client::IntoClientRequest;
use tokio_tungstenite::tungstenite::protocol::WebSocketConfig;
use tokio_tungstenite::{WebSocketStream, client_async_with_config};
use wayside_connect::Dialer;

use crate::problem::{Problem, Result};

const PATIENCE: Duration = Duration::from_secs(60);

pub trait Stream: AsyncRead + AsyncWrite + Send + Unpin {}

impl<T: AsyncRead + AsyncWrite + Send + Unpin> Stream for T {}

pub type Socket = WebSocketStream<Box<dyn Stream>>;

/// `path` is under `/api/v1`. If the other server refuses, the problem has its status as `answer`.
pub async fn dial(
    url: &str,
    path: &str,
    token: &str,
    ca_file: Option<String>,
    most_bytes: Option<usize>,
) -> Result<Socket> {
    let (dialer, url) = (Dialer::new(url, ca_file)?, url.trim_end_matches('/'));
    let unfit = |why: &dyn std::fmt::Display| Problem::new(502, "unreachable", format_args!("{url}: {why}"));
    let rest = url.split_once("://").map_or("", |(_, rest)| rest);
    let mut request = format!("ws://{rest}/api/v1{path}").into_client_request().map_err(|why| unfit(&why))?;
    let bearer = format!("Bearer {}", token.trim()).parse().map_err(|_| unfit(&"the `token` is not one"))?;
    request.headers_mut().insert("authorization", bearer);
    let limits = WebSocketConfig::default().max_message_size(most_bytes).max_frame_size(most_bytes);
    let stream: Box<dyn Stream> = Box::new(dialer.connect().await?);
    match tokio::time::timeout(PATIENCE, client_async_with_config(request, stream, Some(limits))).await {
        Ok(Ok((socket, _))) => Ok(socket),
        Ok(Err(Error::Http(answer))) => {
            let problem = serde_json::from_slice::<serde_json::Value>(answer.body().as_deref().unwrap_or_default());
            let (problem, status) = (problem.unwrap_or_default(), answer.status());
            let detail = problem["detail"].as_str().unwrap_or("is it a Wayside server?");
            let told = problem.get("code").map(|_| status.as_u16());
            Err(unfit(&format_args!("the answer was {status}: {detail}")).with("answer", told))
        }
        Ok(Err(why)) => Err(unfit(&why)),
        Err(_) => Err(unfit(&"it does not answer")),
    }
}
