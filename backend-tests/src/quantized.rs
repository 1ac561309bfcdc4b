//! Quantised weights against the plain reference: on a backend, and in each of the host's kernels.

use half::f16;
use rayon::ThreadPoolBuilder;
use sconce_core::prelude::*;
use sconce_core::{BlockFormat, ErrorKind, QuantizedLinearOptions, QuantizedTensor};
use sconce_cpu::quantized::{Blocks, Kernel};

use crate::case::Fault;
use crate::generate::Rng;
use crate::mismatches::Report;
use crate::reference::blocks::{dequantize, product, rounded, scale_places};
use crate::verify::guarded;

type Outcome = Result<(), Fault>;
type Test<B> = fn(&Device<B>, BlockFormat, &mut Rng) -> Outcome;

pub(crate) fn on_backend<B: Backend>(device: &Device<B>, mut rng: Rng, report: Report<'_>) {
    let tests: [(_, Test<B>); 4] = [
        ("values", values),
        ("products", products),
        ("gradient", gradient),
        ("refusals", refusals),
    ];
    for &format in BlockFormat::ALL {
        for (name, test) in tests {
            report(
                &format!("{name}/{format}"),
                guarded(|| test(device, format, &mut rng)).map_err(Into::into),
            );
        }
    }
}

pub(crate) fn in_kernels(mut rng: Rng, report: Report<'_>) {
    // Rows of input, rows of weights, and blocks in a row: tails of each kind, and work for threads.
    let shapes =
        [[1, 1, 1], [1, 37, 3], [1, 700, 4], [2, 5, 1], [7, 70, 2], [131, 33, 1], [9, 300, 4]];
    for kernel in Kernel::all() {
        for &format in BlockFormat::ALL {
            for (shape, is_extreme) in shapes
                .map(|it| (it, false))
                .into_iter()
                .chain([([1, 9, 2], true), ([3, 9, 2], true)])
            {
                let outcome = guarded(|| one_kernel(kernel, format, shape, is_extreme, &mut rng));
                report(&format!("{kernel:?}/{format}/{shape:?}"), outcome.map_err(Into::into));
            }
        }
    }
}

/// Extreme codes and inputs would overflow a sum that is kept in 16 bits for too long.
fn one_kernel(
    kernel: Kernel,
    format: BlockFormat,
    [rows, columns, blocks]: [usize; 3],
    is_extreme: bool,
    rng: &mut Rng,
) -> Outcome {
    let width = blocks * format.block_len();
    let any = random_blocks(format, columns * blocks, false, rng);
    let mut values = vec![0.0; columns * width];
    Blocks { bytes: &any, format, kernel }.dequantize(&mut values)?;
    same_bits(&values, &dequantize(&any, format))?;

    let (mut bytes, mut x) =
        (random_blocks(format, columns * blocks, true, rng), inputs(rows * width, rng));
    if is_extreme {
        for (block, fill) in
            bytes.chunks_mut(format.block_bytes()).zip([0xff, 0x80, 0x7f].into_iter().cycle())
        {
            let is_scale = |at: usize| scale_places(format).contains(&(at & !1));
            block.iter_mut().enumerate().filter(|it| !is_scale(it.0)).for_each(|it| *it.1 = fill);
        }
        x.fill(-3.0);
    }
    let (weights, blocks) = (dequantize(&bytes, format), Blocks { bytes: &bytes, format, kernel });
    for (rounds, seen) in [(false, x.clone()), (true, rounded(&x))] {
        let on_threads = |count| -> Result<Vec<f32>, Fault> {
            let (mut out, linear) = (
                vec![f32::NAN; rows * columns],
                if rounds { Blocks::rounded_linear } else { Blocks::linear },
            );
            let mut work = || linear(blocks, &x, width, &mut out);
            match ThreadPoolBuilder::new().num_threads(count).build() {
                Ok(pool) => pool.install(work)?,
                Err(_) if !crate::checks::HAS_THREADS => work()?,
                Err(cause) => return Err(wrong(cause.to_string())),
            }
            Ok(out)
        };
        let found = on_threads(1)?;
        close(&found, &product(&seen, &weights, width))?;
        same_bits(&on_threads(3)?, &found)?;
    }
    Ok(())
}

/// Blocks with any bits as their scales, at an odd address.
fn values<B: Backend>(device: &Device<B>, format: BlockFormat, rng: &mut Rng) -> Outcome {
    let bytes = random_blocks(format, 6 * 3, false, rng);
    let shifted =
        Tensor::from_vec([&[0], &bytes[..]].concat(), bytes.len() + 1, device)?.slice(s![1..])?;
    let weight = QuantizedTensor::from_blocks(shifted.reshape((6, -1)), format)?;
    let (expected, width) = (dequantize(&bytes, format), 3 * format.block_len());
    same_bits(&weight.dequantize()?.to_vec()?, &expected)?;
    let rows = weight.lookup(Tensor::from_array([[4i64, 0], [4, 5]], device))?;
    if rows.shape() != [2, 2, width] {
        return Err(wrong(format!("the rows have the shape {:?}", rows.shape())));
    }
    same_bits(&rows.to_vec()?, &[4, 0, 4, 5].map(|row| &expected[row * width..][..width]).concat())
}

fn weight<B: Backend>(
    device: &Device<B>,
    format: BlockFormat,
    rng: &mut Rng,
) -> Result<(QuantizedTensor<B>, Vec<f32>)> {
    let bytes = random_blocks(format, 5 * 2, true, rng);
    let blocks = Tensor::from_slice(&bytes, [5, 2 * format.block_bytes()], device);
    Ok((QuantizedTensor::from_blocks(blocks, format)?, dequantize(&bytes, format)))
}

/// A device may ignore the leave to round.
fn products<B: Backend>(device: &Device<B>, format: BlockFormat, rng: &mut Rng) -> Outcome {
    let ((weight, values), width) = (weight(device, format, rng)?, 2 * format.block_len());
    for (rows, rounds) in [(1, false), (1, true), (6, false), (6, true), (0, true)] {
        let (elements, bias) = (inputs(rows * width, rng), inputs(5, rng));
        let x = Tensor::from_slice(&elements, [rows, width], device)?;
        let x = x.transpose(0, 1)?.contiguous()?.transpose(0, 1)?.unsqueeze(0)?;
        let options = QuantizedLinearOptions::default().round_activations(rounds);
        let found = x
            .quantized_linear(&weight, Some(&Tensor::from_slice(&bias, 5, device)?), options)?
            .to_vec()?;
        let against = |x: &[f32]| {
            let sums = product(x, &values, width).into_iter().zip(bias.iter().cycle());
            close(
                &found,
                &Vec::from_iter(sums.map(|([sum, size], &bias)| {
                    [sum + f64::from(bias), size + f64::from(bias.abs())]
                })),
            )
        };
        against(&elements)
            .or_else(|fault| if rounds { against(&rounded(&elements)) } else { Err(fault) })?;
    }
    Ok(())
}

fn gradient<B: Backend>(device: &Device<B>, format: BlockFormat, rng: &mut Rng) -> Outcome {
    let ((weight, values), width) = (weight(device, format, rng)?, 2 * format.block_len());
    let (x, g) = (
        Tensor::from_vec(inputs(3 * width, rng), [3, width], device)?.requires_grad()?,
        inputs(3 * 5, rng),
    );
    let y = x.clone().quantized_linear(
        &weight,
        None,
        QuantizedLinearOptions::default().round_activations(true),
    )?;
    let gradients = (y * Tensor::from_slice(&g, [3, 5], device))?.sum(..)?.backward()?;
    let columns = Vec::from_iter((0..5 * width).map(|at| values[at % 5 * width + at / 5]));
    close(
        &gradients.get(&x).ok_or(wrong("the input has no gradient"))?.to_vec()?,
        &product(&g, &columns, 5),
    )
}

fn refusals<B: Backend>(device: &Device<B>, format: BlockFormat, rng: &mut Rng) -> Outcome {
    let ((weight, _), width) = (weight(device, format, rng)?, 2 * format.block_len());
    let filled = |len: usize, value: f64, dtype| Tensor::full([len], value, dtype, device);
    let times = |x: Tensor<B>, bias| {
        x.quantized_linear(&weight, bias, QuantizedLinearOptions::default()).err()
    };
    let can_be_made = matches!(format, BlockFormat::Q4_0 | BlockFormat::Q8_0);
    let of_value = if can_be_made { ErrorKind::InvalidArgument } else { ErrorKind::Unsupported };
    let table = [
        (times(filled(width + 1, 1.0, DType::F32)?, None), ErrorKind::Shape),
        (times(filled(width, 1.0, DType::I64)?, None), ErrorKind::DType),
        (
            times(filled(width, 1.0, DType::F32)?, Some(&filled(4, 1.0, DType::F32)?)),
            ErrorKind::Shape,
        ),
        (weight.lookup(filled(1, 5.0, DType::I64)).err(), ErrorKind::Index),
        (
            QuantizedTensor::from_blocks(filled(format.block_bytes() + 1, 0.0, DType::U8), format)
                .err(),
            ErrorKind::Shape,
        ),
        (
            QuantizedTensor::from_blocks(filled(format.block_bytes(), 0.0, DType::F32), format)
                .err(),
            ErrorKind::DType,
        ),
        (filled(width - 1, 1.0, DType::F32)?.quantize(format).err(), ErrorKind::Shape),
        (filled(width, f64::NAN, DType::F32)?.quantize(format).err(), of_value),
        (filled(width, 1e7, DType::F32)?.quantize(format).err(), of_value),
    ];
    match table
        .iter()
        .enumerate()
        .find(|(_, (error, kind))| error.as_ref().is_none_or(|it| it.kind() != *kind))
    {
        Some((number, (error, kind))) => {
            Err(wrong(format!("call {number} gave {error:?}, and not {kind:?}")))
        }
        None => Ok(()),
    }
}

/// Random bytes. The scales are small numbers if they are to be `tame`, and else often special ones.
fn random_blocks(format: BlockFormat, count: usize, tame: bool, rng: &mut Rng) -> Vec<u8> {
    let mut bytes = Vec::from_iter((0..count * format.block_bytes()).map(|_| rng.bits() as u8));
    for block in bytes.chunks_mut(format.block_bytes()) {
        for &place in scale_places(format) {
            let any = rng.bits() as u16;
            let scale = match tame {
                true => f16::from_f64((rng.unit() - 0.5) * rng.pick(&[1e-4, 1e-2])).to_bits(),
                false => {
                    rng.pick(&[any, any, any, any & 0x83ff, any & 0xfc00, any | 0x7c00, 0x8000])
                }
            };
            block[place..][..2].copy_from_slice(&scale.to_le_bytes());
        }
    }
    bytes
}

/// Runs of 32 of several sizes, and some of zeros.
fn inputs(len: usize, rng: &mut Rng) -> Vec<f32> {
    let sizes =
        Vec::from_iter((0..len.div_ceil(32)).map(|_| rng.pick(&[0.0, 0.1, 1.0, 1.0, 1.0, 30.0])));
    (0..len).map(|at| ((rng.unit() - 0.4) * sizes[at / 32]) as f32).collect()
}

fn same_bits(found: &[f32], expected: &[f32]) -> Outcome {
    agree(found, expected, |a, b| a.to_bits() == b.to_bits() || (a.is_nan() && b.is_nan()))
}

fn close(found: &[f32], expected: &[[f64; 2]]) -> Outcome {
    agree(found, expected, |found, [sum, size]| (f64::from(found) - sum).abs() <= 1e-5 * size)
}

fn agree<T: Copy + std::fmt::Debug>(
    found: &[f32],
    expected: &[T],
    fits: impl Fn(f32, T) -> bool,
) -> Outcome {
    let misfit = found.iter().zip(expected).position(|(&found, &expected)| !fits(found, expected));
    match misfit {
        _ if found.len() != expected.len() => {
            Err(wrong(format!("has {} elements, not {}", found.len(), expected.len())))
        }
        Some(at) => Err(wrong(format!("element {at} is {}, not {:?}", found[at], expected[at]))),
        None => Ok(()),
    }
}

fn wrong(message: impl Into<String>) -> Fault {
    Fault::Malformed(message.into())
}
