//! The 8-bit floats. `BF16` holds each of their values exactly.

use sconce_core::bf16;

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Float8 {
    E4M3,
    E5M2,
    /// The two with no infinity and no -0, whose bits mean NaN.
    E4M3Fnuz,
    E5M2Fnuz,
    /// Only an exponent.
    E8M0,
}

impl Float8 {
    /// By its name in PyTorch or in safetensors.
    pub(crate) fn named(name: &str) -> Option<Self> {
        match name {
            "float8_e4m3fn" | "F8_E4M3" => Some(Self::E4M3),
            "float8_e5m2" | "F8_E5M2" => Some(Self::E5M2),
            "float8_e4m3fnuz" | "F8_E4M3FNUZ" => Some(Self::E4M3Fnuz),
            "float8_e5m2fnuz" | "F8_E5M2FNUZ" => Some(Self::E5M2Fnuz),
            "float8_e8m0fnu" | "F8_E8M0" => Some(Self::E8M0),
            _ => None,
        }
    }

    /// The value of each byte.
    pub(crate) fn table(self) -> [bf16; 256] {
        std::array::from_fn(|byte| bf16::from_f64(self.value(byte as u8)))
    }

    fn value(self, byte: u8) -> f64 {
        let (sign, magnitude) = (if byte < 0x80 { 1.0 } else { -1.0 }, byte & 0x7f);
        let (digits, bias) = match (self, byte, magnitude) {
            (Self::E8M0, 0xff, _)
            | (Self::E4M3, _, 0x7f)
            | (Self::E5M2, _, 0x7d..)
            | (Self::E4M3Fnuz | Self::E5M2Fnuz, 0x80, _) => return f64::NAN,
            (Self::E5M2, _, 0x7c) => return sign * f64::INFINITY,
            (Self::E8M0, ..) => return 2f64.powi(i32::from(byte) - 127),
            (Self::E4M3, ..) => (3, 7),
            (Self::E5M2, ..) => (2, 15),
            (Self::E4M3Fnuz, ..) => (3, 8),
            (Self::E5M2Fnuz, ..) => (2, 16),
        };
        let (exponent, fraction) =
            (i32::from(magnitude) >> digits, i32::from(magnitude) % (1 << digits));
        let significand = if exponent == 0 { fraction } else { fraction + (1 << digits) };
        sign * f64::from(significand) * 2f64.powi(exponent.max(1) - bias - digits)
    }
}
