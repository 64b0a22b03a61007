//! The gRPC service between coordinator and workers.
