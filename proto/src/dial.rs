//! The two ways to a coordinator: mutual TLS, and a pipe within one process.

use std::{error::Error, io, sync::Arc, time::Duration};

use hyper_util::rt::TokioIo;
use tokio::{io::DuplexStream, sync::mpsc};
use tonic::transport::{Channel, ClientTlsConfig, Endpoint};

use crate::{
    CHUNK_BYTES, MESSAGE_BYTES, WINDOW_BYTES, coordinator_client::CoordinatorClient, tls::Keys,
};

pub type Client = CoordinatorClient<Channel>;

/// Where a coordinator is.
#[derive(Clone)]
pub struct Dialer {
    endpoint: Arc<Endpoint>,
    pipes: Option<mpsc::Sender<DuplexStream>>,
}

#[derive(Debug, thiserror::Error)]
pub enum DialError {
    #[error("--coordinator takes HOST:PORT, not {0:?}")]
    Address(String),
    #[error("the keys cannot be used: {0}")]
    Keys(String),
    #[error("{0}")]
    Unreachable(String),
}

impl Dialer {
    pub fn remote(address: &str, keys: &Keys) -> Result<Self, DialError> {
        let endpoint = Endpoint::from_shared(format!("https://{address}"))
            .ok()
            .filter(|endpoint| endpoint.uri().port_u16().is_some() && !address.contains('/'))
            .ok_or_else(|| DialError::Address(address.to_owned()))?;
        let host = endpoint.uri().host().unwrap_or_default().trim_matches(['[', ']']);
        let config = ClientTlsConfig::new().identity(keys.identity()).domain_name(host);
        let verifier = keys.coordinator_verifier().map_err(DialError::Keys)?;
        // Pings notice a coordinator that is gone without a closed socket, well within a lease.
        let endpoint = endpoint
            .tls_config_with_verifier(config, verifier)
            .map_err(|error| DialError::Keys(causes(&error)))?
            .http2_keep_alive_interval(Duration::from_secs(3))
            .keep_alive_timeout(Duration::from_secs(10));
        Ok(Self::new(endpoint, None))
    }

    /// A dialer that no other process can use, and the server's ends of its connections.
    pub fn in_process() -> (Self, mpsc::Receiver<DuplexStream>) {
        let (pipes, incoming) = mpsc::channel(1);
        (Self::new(Endpoint::from_static("http://in-process"), Some(pipes)), incoming)
    }

    fn new(endpoint: Endpoint, pipes: Option<mpsc::Sender<DuplexStream>>) -> Self {
        let endpoint = endpoint
            .initial_stream_window_size(WINDOW_BYTES)
            .initial_connection_window_size(4 * WINDOW_BYTES);
        Self { endpoint: Arc::new(endpoint), pipes }
    }

    pub async fn connect(&self) -> Result<Client, DialError> {
        let channel = if let Some(pipes) = self.pipes.clone() {
            let connector = tower::service_fn(move |_| {
                let pipes = pipes.clone();
                async move {
                    let (near, far) = tokio::io::duplex(CHUNK_BYTES);
                    pipes
                        .send(far)
                        .await
                        .map_err(|_| io::Error::from(io::ErrorKind::BrokenPipe))?;
                    Ok::<_, io::Error>(TokioIo::new(near))
                }
            });
            self.endpoint.connect_with_connector(connector).await
        } else {
            // The endpoint's own timeout would leave out the TLS handshake.
            tokio::time::timeout(Duration::from_secs(5), self.endpoint.connect())
                .await
                .map_err(|_| DialError::Unreachable("no answer within 5 s".to_owned()))?
        };
        let channel = channel.map_err(|error| DialError::Unreachable(causes(&error)))?;
        Ok(CoordinatorClient::new(channel).max_decoding_message_size(MESSAGE_BYTES))
    }
}

/// Why a call failed, in a few words.
pub fn reason(status: &tonic::Status) -> String {
    status.source().map_or_else(|| status.message().to_owned(), causes)
}

/// The deepest cause, since the layers above it all say "transport error".
fn causes(mut error: &(dyn Error + 'static)) -> String {
    while let Some(source) = error.source() {
        error = source;
    }
    error.to_string()
}
