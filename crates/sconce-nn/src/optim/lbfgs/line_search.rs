//! Finding a length that meets the strong Wolfe conditions, by the same steps as PyTorch.

use sconce_core::Result;

/// The least share of the first slope's promise by which the loss has to fall.
const FALL: f64 = 1e-4;
/// The greatest share of the first slope that may be left.
const FLATNESS: f64 = 0.9;

/// A place on the line.
#[derive(Clone)]
pub(super) struct Point<G> {
    pub(super) length: f64,
    pub(super) loss: f64,
    pub(super) slope: f64,
    pub(super) gradient: G,
}

/// It tries `first`, and then at most `tries` lengths, until the bracket is under `narrowest`.
pub(super) fn strong_wolfe<G: Clone>(
    origin: Point<G>,
    first: f64,
    (mut tries, narrowest): (usize, f64),
    at: &mut dyn FnMut(f64) -> Result<Point<G>>,
) -> Result<Point<G>> {
    // A loss that is NaN has not fallen.
    let has_fallen =
        |point: &Point<G>| point.loss <= origin.loss + FALL * point.length * origin.slope;
    let is_flat = |point: &Point<G>| point.slope.abs() <= -FLATNESS * origin.slope;

    // Longer and longer, until a minimum is between two points.
    let (mut before, mut point, mut growths) = (origin.clone(), at(first)?, 0);
    let ends = loop {
        if tries == 0 {
            break [origin.clone(), point];
        }
        if !has_fallen(&point) || (growths > 1 && point.loss >= before.loss) {
            break [before, point];
        }
        if is_flat(&point) {
            return Ok(point);
        }
        if point.slope >= 0.0 {
            break [before, point];
        }
        let bounds = [point.length + 0.01 * (point.length - before.length), point.length * 10.0];
        let next = at(cubic_minimum(&before, &point, bounds))?;
        (before, point, growths, tries) = (point, next, growths + 1, tries - 1);
    };

    let [mut low, mut high] = ends;
    let mut was_near_end = false;
    loop {
        if high.loss < low.loss {
            std::mem::swap(&mut low, &mut high);
        }
        let [least, most] = [low.length.min(high.length), low.length.max(high.length)];
        if tries == 0 || most - least < narrowest {
            return Ok(low);
        }
        // A try near an end narrows the bracket little, so there is no second one in a row.
        let (mut length, margin) =
            (cubic_minimum(&low, &high, [least, most]), 0.1 * (most - least));
        let is_near_end = (most - length).min(length - least) < margin;
        let is_moved = is_near_end && (was_near_end || length >= most || length <= least);
        if is_moved {
            length = if most - length < length - least { most - margin } else { least + margin };
        }
        (was_near_end, tries) = (is_near_end && !is_moved, tries - 1);
        let point = at(length)?;
        if !has_fallen(&point) || point.loss >= low.loss {
            high = point;
        } else if is_flat(&point) {
            return Ok(point);
        } else if point.slope * (high.length - low.length) >= 0.0 {
            high = std::mem::replace(&mut low, point);
        } else {
            low = point;
        }
    }
}

/// Where the cubic through two points and their slopes is least, within the bounds. Without such a place, their middle.
fn cubic_minimum<G>(a: &Point<G>, b: &Point<G>, [least, most]: [f64; 2]) -> f64 {
    let (a, b) = if a.length <= b.length { (a, b) } else { (b, a) };
    let bend = a.slope + b.slope - 3.0 * (a.loss - b.loss) / (a.length - b.length);
    let root = (bend * bend - a.slope * b.slope).sqrt();
    let found = b.length
        - (b.length - a.length) * (b.slope + root - bend) / (b.slope - a.slope + 2.0 * root);
    if found.is_nan() { (least + most) / 2.0 } else { found.max(least).min(most) }
}
