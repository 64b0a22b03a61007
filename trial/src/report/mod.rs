//! Reports: the raw records of a run, and everything derived from them.

mod raw;

pub use raw::{
    AgentRecord, ArmRecord, Attempt, CemCounts, CemReplay, Change, Check, CorvintRecord, Header,
    Prologue, RawLane, RawPairEvidence, RawScore, RawSide, Sandboxing,
};
