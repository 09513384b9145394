//! Results of arithmetic before they are rounded, and the modes that round them.
//!
//! An operation gives a [`Rounded`]: the nearest `f64`, and the side on which the exact result
//! lies. That is enough to round once, in any mode, to any narrower format (Boldo and Melquiond,
//! "Emulation of a FMA and Correctly Rounded Sums: Proved Algorithms Using Rounding to Odd", 2008).

/// A real number, as far as rounding needs it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Rounded {
    /// The nearest `f64`.
    pub nearest: f64,
    /// A number with the sign of what is left over.
    pub error: f64,
}

impl Rounded {
    /// A number that an `f64` holds exactly.
    pub fn exact(nearest: f64) -> Self {
        Self { nearest, error: 0.0 }
    }

    /// A whole number.
    pub fn integer(number: i128) -> Self {
        let nearest = number as f64;
        Self { nearest, error: (number - nearest as i128) as f64 }
    }

    /// `a + b`, by Knuth's TwoSum.
    pub fn sum(a: f64, b: f64) -> Self {
        let nearest = a + b;
        let from_b = nearest - a;
        Self { nearest, error: (a - (nearest - from_b)) + (b - from_b) }
    }

    /// `a * b`.
    pub fn product(a: f64, b: f64) -> Self {
        let nearest = a * b;
        Self { nearest, error: a.mul_add(b, -nearest) }
    }

    /// `a * b + c`, for factors no wider than `f32`, whose product an `f64` holds exactly.
    pub fn fused_multiply_add(a: f64, b: f64, c: f64) -> Self {
        Self::sum(a * b, c)
    }

    /// `a / b`.
    pub fn quotient(a: f64, b: f64) -> Self {
        let nearest = a / b;
        Self { nearest, error: (-nearest).mul_add(b, a) * b.signum() }
    }

    /// The square root of `a`.
    pub fn square_root(a: f64) -> Self {
        let nearest = a.sqrt();
        Self { nearest, error: (-nearest).mul_add(nearest, a) }
    }
}

impl std::ops::Neg for Rounded {
    type Output = Self;

    fn neg(self) -> Self {
        Self { nearest: -self.nearest, error: -self.error }
    }
}

/// The rounding modes of IEEE 754.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Rounding {
    /// To the nearest, and a tie to the even one.
    NearestEven,
    /// To the nearest, and a tie away from zero.
    NearestAway,
    /// Towards zero.
    Zero,
    /// Towards minus infinity.
    Down,
    /// Towards plus infinity.
    Up,
}

impl Rounding {
    /// Rounds to a whole number.
    #[inline]
    pub fn to_whole(self, value: f64) -> f64 {
        match self {
            Self::NearestEven => value.round_ties_even(),
            Self::NearestAway => value.round(),
            Self::Zero => value.trunc(),
            Self::Down => value.floor(),
            Self::Up => value.ceil(),
        }
    }
}
