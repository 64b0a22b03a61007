//! Numbers as reports write them. They are kept whole until then.

use schemars::JsonSchema;
use serde::{Serialize, Serializer};

/// A number written to six places, halves away from zero, and without a point when whole.
#[derive(Clone, Copy, Debug, PartialEq, PartialOrd, JsonSchema)]
#[schemars(inline, description = "")]
pub struct Figure(pub f64);

impl Figure {
    /// The number as written.
    pub fn rounded(self) -> f64 {
        // Adding zero turns -0 into 0.
        (self.0 * 1e6).round() / 1e6 + 0.0
    }
}

impl Serialize for Figure {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let rounded = self.rounded();
        if rounded.fract() == 0.0 {
            #[expect(clippy::cast_possible_truncation, reason = "it is whole")]
            serializer.serialize_i64(rounded as i64)
        } else {
            serializer.serialize_f64(rounded)
        }
    }
}

/// A p-value. A small one keeps six digits, so that it doesn't read as 0.
#[derive(Clone, Copy, Debug, PartialEq, PartialOrd, JsonSchema)]
#[schemars(inline, description = "")]
pub struct PValue(pub f64);

impl Serialize for PValue {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        if self.0 >= 0.001 {
            return Figure(self.0).serialize(serializer);
        }
        serializer.serialize_f64(format!("{:.5e}", self.0).parse().unwrap_or(self.0))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numbers_are_written_short() {
        let figures = [1.0, -1e-9, 2.0 / 45.0, 0.007_812_5, -0.007_812_5].map(Figure);
        assert_eq!(serde_json::to_string(&figures).unwrap(), "[1,0,0.044444,0.007813,-0.007813]");
        let p_values = [1.0, 0.0625, 2.0_f64.powi(-40)].map(PValue);
        assert_eq!(serde_json::to_string(&p_values).unwrap(), "[1,0.0625,9.09495e-13]");
    }
}
