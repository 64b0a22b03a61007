//! The gRPC service. It checks what workers send, and passes it to the driver.

use std::{
    io::{self, BufWriter, Read, Seek, Write},
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering},
        mpsc::Sender,
    },
};

use bytes::Bytes;
use clones::PackSource;
use prost::Message as _;
use proto::{CHUNK_BYTES, Chunk, OUTCOME_BYTES, PROTOCOL_VERSION, from_worker::Message as Sent};
use tempfile::SpooledTempFile;
use tokio::sync::{Semaphore, mpsc, oneshot, watch};
use tokio_stream::wrappers::{ReceiverStream, UnboundedReceiverStream};
use tonic::{Request, Response, Status, Streaming, codegen::BoxStream};
use trial::{CommitId, Progress, RunState};

use crate::driver::{ConnectionId, Delivered, Message, Outbox};

/// The most slots of one worker.
pub const MAX_SLOTS: u32 = 4096;

/// The memory for outcomes that wait for the journal. A larger one waits until it has it all.
const OUTCOME_MEMORY: u32 = 32 << 20;

#[derive(Clone)]
pub(crate) struct Service(Arc<Shared>);

struct Shared {
    run: proto::Run,
    packs: PackSource,
    driver: Sender<Message>,
    progress: watch::Receiver<Progress>,
    memory: Arc<Semaphore>,
    connections: AtomicU64,
}

impl Service {
    pub fn new(
        run: proto::Run,
        packs: PackSource,
        driver: Sender<Message>,
        progress: watch::Receiver<Progress>,
    ) -> Self {
        let memory = Arc::new(Semaphore::new(OUTCOME_MEMORY as usize));
        Self(Arc::new(Shared {
            run,
            packs,
            driver,
            progress,
            memory,
            connections: AtomicU64::new(0),
        }))
    }

    fn tell(&self, message: Message) -> Result<(), Status> {
        self.0.driver.send(message).map_err(|_| run_is_over())
    }

    /// Reads one worker's stream to its end.
    async fn listen(
        &self,
        connection: ConnectionId,
        mut stream: Streaming<proto::FromWorker>,
    ) -> Result<(), Status> {
        let mut parts = Parts::default();
        while let Some(sent) = stream.message().await? {
            let message = match sent.message {
                Some(Sent::Drain(_)) => Message::Drain(connection),
                Some(Sent::Delivery(proto::Delivery { grant, part, last: true })) => {
                    let grant =
                        grant.ok_or_else(|| Status::invalid_argument("a delivery has no grant"))?;
                    let delivered = self.assemble(grant, std::mem::take(&mut parts), part).await;
                    Message::Delivered(connection, Box::new(delivered?))
                }
                Some(Sent::Delivery(delivery)) => {
                    parts.push(&delivery.part)?;
                    Message::Heard(connection)
                }
                _ => Message::Heard(connection),
            };
            self.tell(message)?;
        }
        Ok(())
    }

    async fn assemble(
        &self,
        grant: proto::Grant,
        mut parts: Parts,
        last: Bytes,
    ) -> Result<Delivered, Status> {
        let size = parts.size + last.len();
        let share = u32::try_from(size).map_or(OUTCOME_MEMORY, |size| size.min(OUTCOME_MEMORY));
        let memory =
            self.0.memory.clone().acquire_many_owned(share).await.map_err(|_| run_is_over())?;
        let outcome = if size > OUTCOME_BYTES {
            Err(format!("it is larger than {} MiB", OUTCOME_BYTES >> 20))
        } else {
            let whole = if parts.size == 0 {
                last
            } else {
                parts.push(&last).and_then(|()| parts.read())?
            };
            proto::Outcome::decode(whole).map_err(|error| error.to_string())
        };
        Ok(Delivered { grant, outcome, _memory: memory })
    }
}

#[tonic::async_trait]
impl proto::coordinator_server::Coordinator for Service {
    type WorkStream = BoxStream<proto::FromCoordinator>;
    type FetchPackStream = BoxStream<Chunk>;
    type FetchBlobStream = BoxStream<Chunk>;

    async fn describe(
        &self,
        request: Request<proto::DescribeRequest>,
    ) -> Result<Response<proto::Run>, Status> {
        let theirs = request.into_inner().protocol;
        if theirs != PROTOCOL_VERSION {
            let reason = format!(
                "the worker speaks protocol {theirs} and the coordinator {PROTOCOL_VERSION}; \
                 run the same release of cem-trial on both"
            );
            tracing::warn!(reason, "turned a worker away");
            return Err(Status::failed_precondition(reason));
        }
        if self.0.progress.borrow().state == RunState::Finished {
            return Err(run_is_over());
        }
        Ok(Response::new(self.0.run.clone()))
    }

    async fn work(
        &self,
        request: Request<Streaming<proto::FromWorker>>,
    ) -> Result<Response<Self::WorkStream>, Status> {
        let mut stream = request.into_inner();
        let Some(Sent::Hello(hello)) = stream.message().await?.and_then(|sent| sent.message) else {
            return Err(Status::invalid_argument("the first message must be a Hello"));
        };
        if hello.run != self.0.run.id {
            return Err(Status::unavailable("another run has begun"));
        }
        let is_label =
            |text: &str| (1..=128).contains(&text.len()) && !text.contains(char::is_control);
        if !(1..=MAX_SLOTS).contains(&hello.slots)
            || !is_label(&hello.name)
            || !is_label(&hello.session)
        {
            return Err(Status::failed_precondition(format!(
                "a worker has 1 to {MAX_SLOTS} slots, and a printable name of 1 to 128 bytes"
            )));
        }

        let connection = ConnectionId(self.0.connections.fetch_add(1, Ordering::Relaxed));
        let (outbox, orders): (Outbox, _) = mpsc::unbounded_channel();
        // Weak, so that the stream ends when the driver lets go of it.
        let errors = outbox.downgrade();
        self.tell(Message::Hello { connection, hello, outbox })?;
        let service = self.clone();
        tokio::spawn(async move {
            let ending = service.listen(connection, stream).await;
            if let (Err(status), Some(outbox)) = (ending, errors.upgrade()) {
                _ = outbox.send(Err(status));
            }
            _ = service.tell(Message::Closed(connection));
        });
        Ok(Response::new(Box::pin(UnboundedReceiverStream::new(orders))))
    }

    async fn fetch_pack(
        &self,
        request: Request<proto::PackRequest>,
    ) -> Result<Response<Self::FetchPackStream>, Status> {
        let request = request.into_inner();
        let base: CommitId = parsed(&request.base)?;
        let held =
            request.held.iter().map(|id| parsed(id)).collect::<Result<Vec<CommitId>, _>>()?;
        let (sender, chunks) = mpsc::channel(4);
        let shared = self.0.clone();
        tokio::task::spawn_blocking(move || {
            let mut out = BufWriter::with_capacity(CHUNK_BYTES, ChunkWriter(&sender));
            match shared.packs.serve(base, &held, &mut out) {
                Ok(()) => _ = out.flush(),
                Err(error) => {
                    let message = format!("the coordinator cannot send {base}: {error}");
                    _ = sender.blocking_send(Err(Status::not_found(message)));
                }
            }
        });
        Ok(Response::new(Box::pin(ReceiverStream::new(chunks))))
    }

    async fn fetch_blob(
        &self,
        request: Request<proto::BlobRequest>,
    ) -> Result<Response<Self::FetchBlobStream>, Status> {
        let (reply, blob) = oneshot::channel();
        self.tell(Message::Blob(parsed(&request.into_inner().digest)?, reply))?;
        let blob = blob.await.map_err(|_| run_is_over())?;
        let blob = blob.ok_or_else(|| Status::not_found("the run has no such blob"))?;
        let chunks = proto::chunks(blob.into()).map(|data| Ok(Chunk { data }));
        Ok(Response::new(Box::pin(tokio_stream::iter(chunks))))
    }

    async fn status(
        &self,
        _: Request<proto::StatusRequest>,
    ) -> Result<Response<proto::StatusReply>, Status> {
        let progress_json = serde_json::to_string(&*self.0.progress.borrow());
        let progress_json = progress_json.map_err(|error| Status::internal(error.to_string()))?;
        Ok(Response::new(proto::StatusReply { progress_json }))
    }
}

/// The earlier parts of a large outcome, on disk so that many workers can send at once.
#[derive(Default)]
struct Parts {
    file: Option<SpooledTempFile>,
    size: usize,
}

impl Parts {
    /// Past the limit it only counts, so that the outcome can be refused at its end.
    fn push(&mut self, part: &[u8]) -> Result<(), Status> {
        self.size += part.len();
        if self.size > OUTCOME_BYTES {
            self.file = None;
            return Ok(());
        }
        let file = self.file.get_or_insert_with(|| SpooledTempFile::new(2 * CHUNK_BYTES));
        file.write_all(part).map_err(|error| cannot_hold(&error))
    }

    fn read(&mut self) -> Result<Bytes, Status> {
        let mut whole = Vec::with_capacity(self.size);
        if let Some(file) = &mut self.file {
            file.rewind()
                .and_then(|()| file.read_to_end(&mut whole))
                .map_err(|error| cannot_hold(&error))?;
        }
        Ok(whole.into())
    }
}

/// The worker keeps the outcome, and sends it again when it reconnects.
fn cannot_hold(error: &io::Error) -> Status {
    tracing::error!(%error, "cannot hold an outcome in the temporary folder");
    Status::resource_exhausted(format!("the coordinator cannot hold the outcome: {error}"))
}

struct ChunkWriter<'a>(&'a mpsc::Sender<Result<Chunk, Status>>);

impl Write for ChunkWriter<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let data = Bytes::copy_from_slice(&bytes[..bytes.len().min(CHUNK_BYTES)]);
        let sent = data.len();
        self.0.blocking_send(Ok(Chunk { data })).map_err(|_| io::ErrorKind::BrokenPipe)?;
        Ok(sent)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

fn parsed<T: std::str::FromStr<Err = trial::IdError>>(text: &str) -> Result<T, Status> {
    text.parse().map_err(|error: trial::IdError| Status::invalid_argument(error.to_string()))
}

fn run_is_over() -> Status {
    Status::unavailable("the run is over")
}
