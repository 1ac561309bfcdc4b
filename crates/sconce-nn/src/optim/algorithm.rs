//! The rules of the updates. Each is PyTorch's, with PyTorch's defaults.

use sconce_core::backend::AdamStep;
use sconce_core::{Backend, Result};

use super::rule::Update;
use crate::check::in_range;

/// An [`Sgd`], an [`Adam`], an [`AdamW`] or an [`RmsProp`].
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Algorithm {
    pub(super) rate: f64,
    weight_decay: f64,
    rule: Rule,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Rule {
    Sgd { momentum: f64, nesterov: bool },
    Adam { betas: [f64; 2], eps: f64, is_decoupled: bool },
    RmsProp(RmsProp),
}

/// Gradient descent, with momentum if that is set.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Sgd {
    rate: f64,
    weight_decay: f64,
    momentum: f64,
    nesterov: bool,
}

impl Sgd {
    /// With this learning rate, no momentum and no weight decay.
    pub fn new(rate: f64) -> Self {
        Self { rate, weight_decay: 0.0, momentum: 0.0, nesterov: false }
    }

    /// How much of the last step's direction is kept.
    #[must_use]
    pub fn momentum(self, momentum: f64) -> Self {
        Self { momentum, ..self }
    }

    /// Whether a step looks ahead along the momentum.
    #[must_use]
    pub fn nesterov(self, nesterov: bool) -> Self {
        Self { nesterov, ..self }
    }

    /// What share of each parameter is added to its gradient.
    #[must_use]
    pub fn weight_decay(self, weight_decay: f64) -> Self {
        Self { weight_decay, ..self }
    }
}

impl Default for Sgd {
    fn default() -> Self {
        Self::new(1e-3)
    }
}

impl From<Sgd> for Algorithm {
    fn from(Sgd { rate, weight_decay, momentum, nesterov }: Sgd) -> Self {
        Self { rate, weight_decay, rule: Rule::Sgd { momentum, nesterov } }
    }
}

macro_rules! adam {
    ($(#[$doc:meta])+ $Adam:ident, $decay:literal, $is_decoupled:literal) => {
        $(#[$doc])+
        #[derive(Clone, Copy, Debug, PartialEq)]
        pub struct $Adam {
            rate: f64,
            weight_decay: f64,
            betas: [f64; 2],
            eps: f64,
        }

        impl $Adam {
            /// With this learning rate.
            pub fn new(rate: f64) -> Self {
                Self { rate, weight_decay: $decay, betas: [0.9, 0.999], eps: 1e-8 }
            }

            /// How much of the running mean, and of the running mean square, each step keeps. The
            /// defaults are 0.9 and 0.999.
            #[must_use]
            pub fn betas(self, first: f64, second: f64) -> Self {
                Self { betas: [first, second], ..self }
            }

            /// What is added to the divisor. The default is 1e-8.
            #[must_use]
            pub fn eps(self, eps: f64) -> Self {
                Self { eps, ..self }
            }

            #[doc = concat!("The strength of the weight decay. The default is ", $decay, ".")]
            #[must_use]
            pub fn weight_decay(self, weight_decay: f64) -> Self {
                Self { weight_decay, ..self }
            }
        }

        impl Default for $Adam {
            fn default() -> Self {
                Self::new(1e-3)
            }
        }

        impl From<$Adam> for Algorithm {
            fn from($Adam { rate, weight_decay, betas, eps }: $Adam) -> Self {
                Self { rate, weight_decay, rule: Rule::Adam { betas, eps, is_decoupled: $is_decoupled } }
            }
        }
    };
}

adam! {
    /// Adam. Its weight decay is added to the gradient.
    Adam, 0.0, false
}

adam! {
    /// Adam with a weight decay that shrinks the parameters directly.
    AdamW, 0.01, true
}

/// Divides each gradient by the root of its running mean square.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct RmsProp {
    rate: f64,
    weight_decay: f64,
    alpha: f64,
    eps: f64,
    momentum: f64,
    centered: bool,
}

impl RmsProp {
    /// With this learning rate.
    pub fn new(rate: f64) -> Self {
        Self { rate, weight_decay: 0.0, alpha: 0.99, eps: 1e-8, momentum: 0.0, centered: false }
    }

    /// How much of the running mean square each step keeps. The default is 0.99.
    #[must_use]
    pub fn alpha(self, alpha: f64) -> Self {
        Self { alpha, ..self }
    }

    /// What is added to the root. The default is 1e-8.
    #[must_use]
    pub fn eps(self, eps: f64) -> Self {
        Self { eps, ..self }
    }

    /// How much of the last step's direction is kept. The default is 0.
    #[must_use]
    pub fn momentum(self, momentum: f64) -> Self {
        Self { momentum, ..self }
    }

    /// Whether it divides by the running standard deviation instead.
    #[must_use]
    pub fn centered(self, centered: bool) -> Self {
        Self { centered, ..self }
    }

    /// What share of each parameter is added to its gradient. The default is 0.
    #[must_use]
    pub fn weight_decay(self, weight_decay: f64) -> Self {
        Self { weight_decay, ..self }
    }
}

impl Default for RmsProp {
    fn default() -> Self {
        Self::new(1e-2)
    }
}

impl From<RmsProp> for Algorithm {
    fn from(settings: RmsProp) -> Self {
        Self {
            rate: settings.rate,
            weight_decay: settings.weight_decay,
            rule: Rule::RmsProp(settings),
        }
    }
}

pub(super) fn checked_rate(rate: f64) -> Result<f64> {
    in_range("the learning rate", rate, 0.0..=f64::MAX)
}

impl Algorithm {
    pub(super) fn checked(self) -> Result<Self> {
        checked_rate(self.rate)?;
        in_range("the weight decay", self.weight_decay, 0.0..=f64::MAX)?;
        match self.rule {
            Rule::Sgd { momentum, .. } => in_range("the momentum", momentum, 0.0..=f64::MAX)?,
            Rule::Adam { betas, eps, .. } => {
                betas
                    .into_iter()
                    .try_for_each(|beta| in_range("a beta", beta, 0.0..1.0).map(drop))?;
                in_range("eps", eps, 0.0..=f64::MAX)?
            }
            Rule::RmsProp(RmsProp { alpha, eps, momentum, .. }) => {
                in_range("alpha", alpha, 0.0..=1.0)?;
                in_range("eps", eps, 0.0..=f64::MAX)?;
                in_range("the momentum", momentum, 0.0..=f64::MAX)?
            }
        };
        Ok(self)
    }

    /// What a checkpoint calls it, and each of its moments.
    pub(super) fn names(&self) -> (&'static str, &'static [&'static str]) {
        match self.rule {
            Rule::Sgd { momentum: 0.0, .. } => ("sgd", &[]),
            Rule::Sgd { .. } => ("sgd with momentum", &["momentum_buffer"]),
            Rule::Adam { is_decoupled, .. } => {
                (if is_decoupled { "adamw" } else { "adam" }, &["exp_avg", "exp_avg_sq"])
            }
            Rule::RmsProp(settings) => match (settings.centered, settings.momentum > 0.0) {
                (false, false) => ("rmsprop", &["square_avg"]),
                (false, true) => ("rmsprop with momentum", &["square_avg", "momentum_buffer"]),
                (true, false) => ("centered rmsprop", &["square_avg", "grad_avg"]),
                (true, true) => (
                    "centered rmsprop with momentum",
                    &["square_avg", "grad_avg", "momentum_buffer"],
                ),
            },
        }
    }

    pub(super) fn apply<B: Backend>(&self, update: Update<'_, B>) -> Result<()> {
        let Update { value, gradient: mut g, state, rate, step } = update;
        let is_decoupled = matches!(self.rule, Rule::Adam { is_decoupled: true, .. });
        if self.weight_decay > 0.0 && !is_decoupled {
            g.add_assign(&*value * self.weight_decay)?;
        }
        match (self.rule, state) {
            (Rule::Adam { betas, eps, .. }, [mean, square]) => {
                let shrink = if is_decoupled { 1.0 - rate * self.weight_decay } else { 1.0 };
                AdamStep::new(step, betas, rate, eps, shrink).apply([value, mean, square], g)
            }
            (Rule::Sgd { momentum, nesterov }, [velocity]) => {
                velocity.mul_assign(momentum)?;
                velocity.add_assign(&g)?;
                let direction =
                    if nesterov { (g + &*velocity * momentum)? } else { velocity.clone() };
                value.sub_assign(direction * rate)
            }
            (
                Rule::RmsProp(RmsProp { alpha, eps, momentum, centered, .. }),
                [square, others @ ..],
            ) => {
                square.mul_assign(alpha)?;
                square.add_assign(g.clone().square()? * (1.0 - alpha))?;
                let (means, velocities) = others.split_at_mut(centered.into());
                let mut spread = square.clone();
                for mean in means {
                    mean.add_assign((&g - &*mean)? * (1.0 - alpha))?;
                    spread = (spread - mean.clone().square())?;
                }
                let mut direction = (g / (spread.sqrt()? + eps))?;
                for velocity in velocities {
                    velocity.mul_assign(momentum)?;
                    velocity.add_assign(direction)?;
                    direction = velocity.clone();
                }
                value.sub_assign(direction * rate)
            }
            _ => value.sub_assign(g * rate),
        }
    }
}
