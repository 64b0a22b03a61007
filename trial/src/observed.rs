//! A value that may not have been measured.

use std::borrow::Cow;

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Deserializer, Serialize, Serializer};

const NOT_OBSERVED: &str = "NOT_OBSERVED";

/// A measurement, written as `"NOT_OBSERVED"` where there is none, so that it never reads as 0.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Observed<T>(pub Option<T>);

impl<T> Default for Observed<T> {
    fn default() -> Self {
        Self(None)
    }
}

impl<T: Serialize> Serialize for Observed<T> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match &self.0 {
            Some(value) => value.serialize(serializer),
            None => serializer.serialize_str(NOT_OBSERVED),
        }
    }
}

impl<'de, T: Deserialize<'de>> Deserialize<'de> for Observed<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        #[derive(Deserialize)]
        enum Marker {
            #[serde(rename = "NOT_OBSERVED")]
            NotObserved,
        }
        #[derive(Deserialize)]
        #[serde(untagged, expecting = "a measured value or \"NOT_OBSERVED\"")]
        enum Either<T> {
            Absent(Marker),
            Present(T),
        }
        Ok(match Either::deserialize(deserializer)? {
            Either::Absent(Marker::NotObserved) => Self(None),
            Either::Present(value) => Self(Some(value)),
        })
    }
}

impl<T: JsonSchema> JsonSchema for Observed<T> {
    fn inline_schema() -> bool {
        true
    }

    fn schema_name() -> Cow<'static, str> {
        format!("Observed_{}", T::schema_name()).into()
    }

    fn json_schema(generator: &mut SchemaGenerator) -> Schema {
        json_schema!({"anyOf": [generator.subschema_for::<T>(), {"const": NOT_OBSERVED}]})
    }
}
