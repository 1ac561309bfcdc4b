//! Running a step through Sconce's public API, for the ops whose records do not.

use sconce_core::{
    Backend, DType, Device, Element, GradOptions, Scalar, Slice, Tensor, match_dtype,
};

use crate::case::{Args, Fault, SliceArg, Step, axes, operand};

/// A `match` on an op's name, with an arm for each method of a group that share their arguments.
macro_rules! methods {
    ($op:expr, $x:ident, $args:ident; $($form:ident: $($method:ident)+;)+ $($name:literal => $call:expr,)+) => {
        match $op {
            $($(stringify!($method) => methods!(@$form $x.$method, $args),)+)+
            $($name => $call,)+
            _ => return Err(unknown($op)),
        }
    };
    (@none $x:ident.$method:ident, $args:ident) => { $x.$method() };
    (@operand $x:ident.$method:ident, $args:ident) => { operand!($args, other => $x.$method(other)) };
    (@tensor $x:ident.$method:ident, $args:ident) => { $x.$method($args.tensor()?) };
    (@int $x:ident.$method:ident, $args:ident) => { $x.$method($args.int()?) };
    (@two_ints $x:ident.$method:ident, $args:ident) => { $x.$method($args.int()?, $args.int()?) };
    (@shape $x:ident.$method:ident, $args:ident) => { $x.$method($args.ints()?) };
    (@axes $x:ident.$method:ident, $args:ident) => { axes!($args, axes => $x.$method(axes)) };
    (@spread $x:ident.$method:ident, $args:ident) => { axes!($args, axes => $x.$method(axes, $args.count()?)) };
    (@scatter $x:ident.$method:ident, $args:ident) => {{
        let (axis, indices) = ($args.int()?, $args.tensor()?);
        operand!($args, source => $x.$method(axis, indices, source))
    }};
}

/// Pushes the step's results. An update pushes its receiver even when it fails.
pub(crate) fn call<B: Backend>(
    step: &Step,
    args: &mut Args<'_, Tensor<B>>,
    device: &Device<B>,
    results: &mut Vec<Tensor<B>>,
) -> Result<(), Fault> {
    let op = &*step.op;
    if step.is_update() {
        results.push(args.tensor()?);
        return update(op, &mut results[0], args);
    }
    match op {
        "drop" => drop(args.tensor()?),
        "grad" | "grad_graph" => {
            let loss = if step.args.first().is_some_and(|it| it.is_array()) {
                let total = |x: Tensor<B>| x.sum(..)?.cast(DType::F32);
                Tensor::stack(args.tensors()?.into_iter().map(total), 0)?.sum(..)?
            } else {
                args.tensor()?
            };
            *results = match op {
                "grad" => gradients(&loss, &args.tensors()?)?,
                _ => loss.gradients(args.tensors()?, GradOptions::default().create_graph(true))?,
            };
        }
        "split" => *results = args.tensor()?.split(args.counts()?, args.int()?)?,
        "chunk" => *results = args.tensor()?.chunk(args.count()?, args.int()?)?,
        "chunks" => *results = chunks(args.tensor()?, args.int()?, step.out.len())?,
        _ => match function(op, args, device)? {
            Some(result) => results.push(result),
            None => results.push(method(op, args, device)?),
        },
    }
    Ok(())
}

fn update<B: Backend>(
    op: &str,
    x: &mut Tensor<B>,
    args: &mut Args<'_, Tensor<B>>,
) -> Result<(), Fault> {
    Ok(methods! { op, x, args;
        operand: add_assign sub_assign mul_assign div_assign;
        scatter: scatter scatter_add;
        "index_add" => {
            let (axis, indices) = (args.int()?, args.tensor()?);
            operand!(args, source => x.index_add(axis, indices, source))
        },
        "slice_assign" => {
            let slices = slices(args)?;
            operand!(args, source => x.slice_assign(slices, source))
        },
    }?)
}

/// Runs `op` if it is one that has no receiver.
fn function<B: Backend>(
    op: &str,
    args: &mut Args<'_, Tensor<B>>,
    device: &Device<B>,
) -> Result<Option<Tensor<B>>, Fault> {
    let result = match op {
        "zeros" => Tensor::zeros(args.ints()?, args.dtype()?, device),
        "ones" => Tensor::ones(args.ints()?, args.dtype()?, device),
        "full" => Tensor::full(args.ints()?, args.scalar()?, args.dtype()?, device),
        "arange" => {
            Tensor::arange(args.scalar()?, args.scalar()?, args.scalar()?, args.dtype()?, device)
        }
        "linspace" => {
            Tensor::linspace(args.scalar()?, args.scalar()?, args.count()?, args.dtype()?, device)
        }
        "eye" => Tensor::eye(args.count()?, args.dtype()?, device),
        "rand" => Tensor::rand(args.ints()?, args.dtype()?, &mut args.generator()?, device),
        "randn" => Tensor::randn(args.ints()?, args.dtype()?, &mut args.generator()?, device),
        "randint" => Tensor::randint(
            args.int()?,
            args.int()?,
            args.ints()?,
            args.dtype()?,
            &mut args.generator()?,
            device,
        ),
        "cat" => Tensor::cat(args.tensors()?, args.int()?),
        "stack" => Tensor::stack(args.tensors()?, args.int()?),
        "einsum" => Tensor::einsum(args.text()?, args.tensors()?),
        "load" => {
            let (weights, name) = (args.weights()?, args.optional_text()?);
            weights.get(name.unwrap_or_default(), device)
        }
        "scalar" => {
            let value = args.scalar()?;
            match_dtype!(literal_dtype(&[value]), T => Tensor::scalar(T::from_scalar(value), device))
        }
        "from_vec" | "from_slice" => {
            let (data, shape) = (args.scalars()?, args.ints()?);
            match_dtype!(literal_dtype(&data), T => {
                Tensor::from_slice(&data.iter().copied().map(T::from_scalar).collect::<Vec<_>>(), shape, device)
            })
        }
        _ => return Ok(None),
    };
    Ok(Some(result?))
}

fn method<B: Backend>(
    op: &str,
    args: &mut Args<'_, Tensor<B>>,
    device: &Device<B>,
) -> Result<Tensor<B>, Fault> {
    let x = args
        .tensor()
        .map_err(|fault| if crate::records::find(op).is_some() { fault } else { unknown(op) })?;
    Ok(methods! { op, x, args;
        none: requires_grad zeros_like ones_like contiguous compact nonzero
            exp expm1 log log1p log2 log10 sqrt rsqrt recip sin cos tan asin acos atan sinh cosh tanh
            asinh acosh atanh erf sigmoid silu gelu gelu_tanh softplus is_nan is_inf is_finite
            neg abs sign square floor ceil round trunc relu not
            exp2 erfc erfinv lgamma digamma logit log_sigmoid mish hardsigmoid hardswish;
        operand: add sub mul div floor_div rem pow maximum minimum atan2 hypot logaddexp copysign
            eq ne lt le gt ge and or xor fmod xlogy shl shr clamp_min clamp_max;
        tensor: masked_select matmul cross_entropy;
        int: squeeze unsqueeze tril triu argmax argmax_keepdim argmin argmin_keepdim
            softmax log_softmax;
        two_ints: select flatten transpose roll;
        shape: reshape expand tile;
        axes: permute flip sum sum_keepdim prod prod_keepdim mean mean_keepdim max max_keepdim
            min min_keepdim any any_keepdim all all_keepdim logsumexp logsumexp_keepdim;
        spread: var var_keepdim std std_keepdim;
        "clone" => Ok(x),
        "detach" => Ok(x.detach()),
        "full_like" => x.full_like(args.scalar()?),
        "rand_like" => x.rand_like(&mut args.generator()?),
        "randn_like" => x.randn_like(&mut args.generator()?),
        "multinomial" => x.multinomial(args.count()?, &mut args.generator()?),
        "dropout" => x.dropout(args.real()?, &mut args.generator()?),
        "cast" => x.cast(args.dtype()?),
        "to_device" => x.to_device(device),
        "to_backend" => x.to_backend(device),
        "slice" => x.slice(slices(args)?),
        "slice_clamped" => x.slice_clamped(slices(args)?),
        "narrow" => x.narrow(args.int()?, args.int()?, args.count()?),
        "unfold" => x.unfold(args.int()?, args.count()?, args.count()?),
        "repeat_interleave" => x.repeat_interleave(args.count()?, args.int()?),
        "pad" => x.pad(args.pairs()?, args.scalar()?),
        "clamp" => operand!(args, low => operand!(args, high => x.clamp(low, high))),
        "where_cond" => operand!(args, a => operand!(args, b => x.where_cond(a, b))),
        "masked_fill" => {
            let mask = args.tensor()?;
            operand!(args, value => x.masked_fill(mask, value))
        },
        "index_select" => x.index_select(args.int()?, args.tensor()?),
        "gather" => x.gather(args.int()?, args.tensor()?),
        "linear" => x.linear(args.tensor()?, args.optional()?.as_ref()),
        "rope" => x.rope(args.tensor()?, args.tensor()?),
        "rope_interleaved" => x.rope_interleaved(args.tensor()?, args.tensor()?),
    }?)
}

/// A leaf that the loss does not depend on gets zeros.
fn gradients<B: Backend>(
    loss: &Tensor<B>,
    leaves: &[Tensor<B>],
) -> sconce_core::Result<Vec<Tensor<B>>> {
    let found = loss.backward()?;
    leaves
        .iter()
        .map(|leaf| found.get(leaf).cloned().map_or_else(|| leaf.zeros_like(), Ok))
        .collect()
}

fn chunks<B: Backend>(x: Tensor<B>, axis: i64, count: usize) -> Result<Vec<Tensor<B>>, Fault> {
    Ok(match count {
        1 => x.chunks::<1>(axis)?.into(),
        2 => x.chunks::<2>(axis)?.into(),
        3 => x.chunks::<3>(axis)?.into(),
        4 => x.chunks::<4>(axis)?.into(),
        _ => return Err(Fault::Malformed(format!("a step can name 1 to 4 chunks, got {count}"))),
    })
}

fn slices<T>(args: &mut Args<'_, T>) -> Result<Vec<Slice>, Fault> {
    let slice = |arg| match arg {
        SliceArg::Ellipsis => Slice::ELLIPSIS,
        SliceArg::Index(index) => Slice::from(index),
        SliceArg::Range { start, end: Some(end), step } => {
            Slice::from(start.unwrap_or(0)..end).step(step)
        }
        SliceArg::Range { start, end: None, step } => Slice::from(start.unwrap_or(0)..).step(step),
    };
    Ok(args.slices()?.into_iter().map(slice).collect())
}

fn literal_dtype(values: &[Scalar]) -> DType {
    match values {
        [Scalar::Bool(_), ..] => DType::Bool,
        _ if values.iter().all(|value| matches!(value, Scalar::Int(_))) => DType::I64,
        _ => DType::F64,
    }
}

fn unknown(op: &str) -> Fault {
    Fault::Malformed(format!("unknown op `{op}`"))
}
