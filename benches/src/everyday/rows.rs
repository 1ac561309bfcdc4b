//! Each workload's inputs, and its work in Sconce and in PyTorch.
//!
//! An input is `KIND:SHAPE`. `f` is normal `F32`, `p` positive, `g` tracked, `d` `F64`, `h` `BF16`,
//! `u` `U8`, `m` a mask, `s` positive definite matrices, and `iN` indices below N. `r` is a generator.

use sconce::InterpolateMode::{Cubic, Linear};
use sconce::{
    AnyBackend, AttentionOptions, Conv1dOptions, Conv2dOptions, ConvTranspose2dOptions, DType,
    Generator, InterpolateOptions, Order, PadMode, Pool2dOptions, Result, ScatterReduction,
    StftOptions,
};

type Tensor = sconce::Tensor<AnyBackend>;

pub(crate) struct Row {
    pub(crate) name: &'static str,
    pub(super) inputs: &'static str,
    pub(super) sconce: fn(&[Tensor], &mut Generator) -> Result<Tensor>,
    pub(super) pytorch: &'static str,
    pub(super) is_random: bool,
}

macro_rules! rows {
    ($list:ident, $folder:literal; $($name:ident: $inputs:literal, |$($x:ident),+ $(; $generator:ident)?| $ours:expr, $theirs:literal;)+) => {
        pub(crate) const $list: &[Row] = &[$(Row {
            name: concat!($folder, stringify!($name)),
            inputs: $inputs,
            sconce: |inputs, _generator| {
                let [$($x),+] = std::array::from_fn(|at| inputs[at].clone());
                $(let $generator = _generator;)?
                $ours
            },
            pytorch: $theirs,
            is_random: !stringify!($($generator)?).is_empty(),
        }),+];
    };
}

pub(super) use rows;

rows! {
    ROWS, "everyday/";
    log: "p:1500,700", |a| a.log(),
        "a.log()";
    log1p: "p:1500,700", |a| a.log1p(),
        "a.log1p()";
    sqrt: "p:1500,700", |a| a.sqrt(),
        "a.sqrt()";
    sin: "f:1500,700", |a| a.sin(),
        "a.sin()";
    erf: "f:1500,700", |a| a.erf(),
        "a.erf()";
    softplus: "f:1500,700", |a| a.softplus(),
        "F.softplus(a)";
    gelu: "f:1500,700", |a| a.gelu(),
        "F.gelu(a)";
    pow_2: "f:1500,700", |a| a.pow(2.0),
        "a.pow(2.0)";
    pow_real: "p:1500,700", |a| a.pow(0.37),
        "a.pow(0.37)";
    pow_tensor: "p:1500,700 f:1500,700", |a, b| a.pow(b),
        "a.pow(b)";
    round: "f:1500,700", |a| a.round(),
        "a.round()";
    atan2: "f:1500,700 f:1500,700", |a, b| a.atan2(b),
        "a.atan2(b)";
    rem: "f:1500,700", |a| a.rem(0.3),
        "a.remainder(0.3)";
    exp_f64: "d:1500,700", |a| a.exp(),
        "a.exp()";
    tanh_f64: "d:1500,700", |a| a.tanh(),
        "a.tanh()";
    add_bf16: "h:1500,700 h:1500,700", |a, b| a + b,
        "a + b";
    silu_bf16: "h:1500,700", |a| a.silu(),
        "F.silu(a)";
    add_i64: "i99:1500,700 i99:1500,700", |a, b| a + b,
        "a + b";
    cast_to_bf16: "f:1500,700", |a| a.cast(DType::BF16),
        "a.bfloat16()";
    cast_from_u8: "u:1500,700", |a| a.cast(DType::F32),
        "a.float()";
    cast_to_i64: "f:1500,700", |a| a.cast(DType::I64),
        "a.long()";
    compare: "f:1500,700 f:1500,700", |a, b| a.lt(b),
        "a < b";
    where: "m:1500,700 f:1500,700 f:1500,700", |a, b, c| a.where_cond(b, c),
        "torch.where(a, b, c)";
    masked_fill: "f:12,300,300 m:300,300", |a, b| a.masked_fill(b, -1e9),
        "a.masked_fill(b, -1e9)";
    clamp: "f:1500,700", |a| a.clamp(-0.5, 0.5),
        "a.clamp(-0.5, 0.5)";
    add_points: "f:300000,3 f:3", |a, b| a + b,
        "a + b";
    scale_points: "f:300000,3 f:300000,1", |a, b| a * b,
        "a * b";
    add_channels: "f:8,96,28,28 f:96,1,1", |a, b| a + b,
        "a + b";
    add_transposed: "f:1000,1000 f:1000,1000", |a, b| a + b.transpose(0, 1),
        "a + b.T";
    sum_all: "f:1500,700", |a| a.sum(..),
        "a.sum()";
    sum_short_rows: "f:300000,3", |a| a.sum(1),
        "a.sum(1)";
    sum_few_columns: "f:300000,3", |a| a.sum(0),
        "a.sum(0)";
    sum_channels: "f:8,96,28,28", |a| a.sum([0, 2, 3]),
        "a.sum((0, 2, 3))";
    mean_pixels: "f:32,512,7,7", |a| a.mean([2, 3]),
        "a.mean((2, 3))";
    sum_bf16: "h:1500,700", |a| a.sum(1),
        "a.sum(1)";
    max_rows: "f:1500,700", |a| a.max(1),
        "a.amax(1)";
    argmax_rows: "f:1500,700", |a| a.argmax(1),
        "a.argmax(1)";
    argmax_channels: "f:21,224,224", |a| a.argmax(0),
        "a.argmax(0)";
    var_rows: "f:1500,700", |a| a.var(1, 1),
        "a.var(1)";
    logsumexp: "f:1500,700", |a| a.logsumexp(1),
        "a.logsumexp(1)";
    any: "m:1500,700", |a| a.any(1),
        "a.any(1)";
    cumsum_rows: "f:1500,700", |a| a.cumsum(1),
        "a.cumsum(1)";
    cumsum_columns: "f:1500,700", |a| a.cumsum(0),
        "a.cumsum(0)";
    softmax_channels: "f:21,224,224", |a| a.softmax(0),
        "a.softmax(0)";
    softmax_short_rows: "f:100000,10", |a| a.softmax(1),
        "a.softmax(1)";
    log_softmax: "f:64,32000", |a| a.log_softmax(1),
        "a.log_softmax(1)";
    layer_norm: "f:1500,768 f:768", |a, b| a.layer_norm(&b, Some(&b), 1e-5),
        "F.layer_norm(a, (768,), b, b)";
    batch_norm: "f:8,96,28,28 p:96", |a, b| a.batch_norm(&b, &b, &b, Some(&b), 1e-5),
        "F.batch_norm(a, b, b, b, b)";
    take_rows: "f:30000,256 i30000:4000", |a, b| a.index_select(0, b),
        "a.index_select(0, b)";
    take_columns: "f:1500,700 i700:300", |a, b| a.index_select(1, b),
        "a.index_select(1, b)";
    gather: "f:1500,700 i700:1500,300", |a, b| a.gather(1, b),
        "a.gather(1, b)";
    scatter_add: "f:1500,700 i700:1500,300 f:1500,300", |a, b, c| updated(a, |a| a.scatter_add(1, b, c)),
        "a.scatter_add(1, b, c)";
    index_add: "f:5000,64 i5000:20000 f:20000,64", |a, b, c| updated(a, |a| a.index_add(0, b, c)),
        "a.index_add(0, b, c)";
    masked_select: "f:1500,700 m:1500,700", |a, b| a.masked_select(b),
        "a.masked_select(b)";
    nonzero: "m:1500,700", |a| a.nonzero(),
        "a.nonzero()";
    sort_rows: "f:300,700", |a| a.sort(1, Order::Ascending),
        "a.sort(dim=1, stable=True)[0]";
    argsort_long: "f:200000", |a| a.argsort(0, Order::Ascending),
        "a.argsort(stable=True)";
    topk_vocabulary: "f:150000", |a| a.topk(40, 0).map(|it| it.0),
        "a.topk(40)[0]";
    topk_search: "f:64,10000", |a| a.topk(10, 1).map(|it| it.0),
        "a.topk(10)[0]";
    cat_columns: "f:1500,350 f:1500,350", |a, b| Tensor::cat([a, b], 1),
        "torch.cat([a, b], 1)";
    stack_pairs: "f:1500,350 f:1500,350", |a, b| Tensor::stack([a, b], 2),
        "torch.stack([a, b], 2)";
    stack_batch: "f:3,32,32", |a| Tensor::stack(vec![a; 256], 0),
        "torch.stack([a] * 256)";
    channels_first: "f:480,640,3", |a| a.permute([2, 0, 1])?.contiguous(),
        "a.permute(2, 0, 1).contiguous()";
    channels_last: "f:8,96,28,28", |a| a.permute([0, 2, 3, 1])?.contiguous(),
        "a.permute(0, 2, 3, 1).contiguous()";
    pad: "f:8,96,28,28", |a| a.pad([(0, 0), (0, 0), (1, 1), (1, 1)], 0.0),
        "F.pad(a, (1, 1, 1, 1))";
    flip: "f:8,96,28,28", |a| a.flip(3),
        "a.flip(3)";
    roll: "f:8,56,56,48", |a| a.roll(3, 2),
        "a.roll(3, 2)";
    repeat_interleave: "f:8,96,28,14", |a| a.repeat_interleave(2, 3),
        "a.repeat_interleave(2, 3)";
    tril: "f:1000,1000", |a| a.tril(0),
        "a.tril()";
    rand: "f:1500,700", |a; r| a.rand_like(r),
        "torch.rand_like(a)";
    randn: "f:1500,700", |a; r| a.randn_like(r),
        "torch.randn_like(a)";
    dropout: "f:1500,700", |a; r| a.dropout(0.1, r),
        "F.dropout(a, 0.1)";
    multinomial: "p:8,32000", |a; r| a.multinomial(1, r),
        "a.multinomial(1)";
    matmul: "f:600,700 f:700,500", |a, b| a.matmul(b),
        "a @ b";
    matmul_f64: "d:400,500 d:500,300", |a, b| a.matmul(b),
        "a @ b";
    matmul_tiny_batches: "f:20000,4,4 f:20000,4,4", |a, b| a.matmul(b),
        "a @ b";
    matmul_batches: "f:96,64,48 f:96,48,64", |a, b| a.matmul(b),
        "a @ b";
    matrix_vector: "f:1500,700 f:700", |a, b| a.matmul(b),
        "a @ b";
    vector_matrix: "f:1500 f:1500,700", |a, b| a.matmul(b),
        "a @ b";
    gram: "f:60000,16", |a| a.clone().transpose(0, 1)?.matmul(a),
        "a.T @ a";
    transform_points: "f:300000,3 f:3,3", |a, b| a.matmul(b),
        "a @ b";
    dot: "f:1000000 f:1000000", |a, b| a.matmul(b),
        "a @ b";
    einsum_scores: "f:4,100,8,48 f:4,100,8,48", |a, b| Tensor::einsum("bihd,bjhd->bhij", [a, b]),
        "torch.einsum('bihd,bjhd->bhij', a, b)";
    einsum_rows: "f:1500,700 f:1500,700", |a, b| Tensor::einsum("ij,ij->i", [a, b]),
        "torch.einsum('ij,ij->i', a, b)";
    conv_3x3: "f:4,48,40,40 f:64,48,3,3", |a, b| a.conv2d(b, None, conv().padding([1, 1])),
        "F.conv2d(a, b, padding=1)";
    conv_1x1: "f:4,144,28,28 f:32,144,1,1", |a, b| a.conv2d(b, None, conv()),
        "F.conv2d(a, b)";
    conv_first: "f:32,1,28,28 f:16,1,5,5", |a, b| a.conv2d(b, None, conv()),
        "F.conv2d(a, b)";
    conv_depthwise: "f:4,144,28,28 f:144,1,3,3", |a, b| a.conv2d(b, None, conv().padding([1, 1]).groups(144)),
        "F.conv2d(a, b, padding=1, groups=144)";
    conv_depthwise_7: "f:2,96,28,28 f:96,1,7,7", |a, b| a.conv2d(b, None, conv().padding([3, 3]).groups(96)),
        "F.conv2d(a, b, padding=3, groups=96)";
    conv1d: "f:1,80,1500 f:256,80,3", |a, b| a.conv1d(b, None, Conv1dOptions::default().padding(1)),
        "F.conv1d(a, b, padding=1)";
    max_pool: "f:8,48,56,56", |a| a.max_pool2d(pool()),
        "F.max_pool2d(a, 2)";
    avg_pool: "f:8,48,56,56", |a| a.avg_pool2d(pool()),
        "F.avg_pool2d(a, 2)";
    attention: "f:1,6,700,64", |a| a.clone().attention(&a, &a, attend()),
        "F.scaled_dot_product_attention(a, a, a)";
    attention_causal: "f:1,6,700,64", |a| a.clone().attention(&a, &a, attend().causal(true)),
        "F.scaled_dot_product_attention(a, a, a, is_causal=True)";
    attention_step: "f:1,8,1,64 f:1,8,3000,64", |a, b| a.attention(&b, &b, attend()),
        "F.scaled_dot_product_attention(a, b, b)";
    cross_entropy: "f:256,8000 i8000:256", |a, b| a.cross_entropy(b),
        "F.cross_entropy(a, b)";
    grad_gelu: "g:1500,700", |a| grad(&a, a.clone().gelu()),
        "grad(F.gelu(a), a)";
    grad_relu: "g:1500,700", |a| grad(&a, a.clone().relu()),
        "grad(a.relu(), a)";
    grad_softmax: "g:1500,700", |a| grad(&a, a.clone().softmax(1)),
        "grad(a.softmax(1), a)";
    grad_layer_norm: "g:1500,768 g:768", |a, b| grad(&a, a.clone().layer_norm(&b, Some(&b), 1e-5)),
        "grad(F.layer_norm(a, (768,), b, b), a, b)";
    grad_cross_entropy: "g:256,8000 i8000:256", |a, b| grad(&a, a.clone().cross_entropy(b)),
        "grad(F.cross_entropy(a, b), a)";
    grad_embedding: "g:10000,128 i10000:4000", |a, b| grad(&a, a.clone().index_select(0, b)),
        "grad(F.embedding(b, a), a)";
    grad_linear: "g:512,384 g:768,384", |a, b| grad(&a, a.clone().linear(&b, None)),
        "grad(F.linear(a, b), a, b)";
    grad_conv: "g:8,32,28,28 g:48,32,3,3", |a, b| grad(&a, a.clone().conv2d(&b, None, conv().padding([1, 1]))),
        "grad(F.conv2d(a, b, padding=1), a, b)";
    grad_depthwise: "g:4,96,28,28 g:96,1,3,3", |a, b| grad(&a, a.clone().conv2d(&b, None, conv().padding([1, 1]).groups(96))),
        "grad(F.conv2d(a, b, padding=1, groups=96), a, b)";
    grad_max_pool: "g:8,48,56,56", |a| grad(&a, a.clone().max_pool2d(pool())),
        "grad(F.max_pool2d(a, 2), a)";
    grad_avg_pool: "g:8,48,56,56", |a| grad(&a, a.clone().avg_pool2d(pool())),
        "grad(F.avg_pool2d(a, 2), a)";
    grad_attention: "g:4,6,256,64", |a| grad(&a, a.clone().attention(&a, &a, attend().causal(true))),
        "grad(F.scaled_dot_product_attention(a, a, a, is_causal=True), a)";
    grad_time_steps: "g:200,32,64", |a| grad(&a, (1..200).try_fold(a.clone().select(0, 0)?, |h, t| (h + a.clone().select(0, t))?.tanh())),
        "grad(functools.reduce(lambda h, x: (h + x).tanh(), a.unbind()), a)";
    upsample_nearest: "f:4,32,56,56", |a| a.interpolate([112, 112], resample()),
        "F.interpolate(a, (112, 112))";
    upsample_linear: "f:4,32,56,56", |a| a.interpolate([112, 112], resample().mode(Linear)),
        "F.interpolate(a, (112, 112), mode='bilinear')";
    shrink_cubic: "f:1,3,480,640", |a| a.interpolate([224, 224], resample().mode(Cubic).antialias(true)),
        "F.interpolate(a, (224, 224), mode='bicubic', antialias=True)";
    grid_sample: "f:4,32,56,56 f:4,40,40,2", |a, b| a.grid_sample(b, Default::default()),
        "F.grid_sample(a, b, align_corners=False)";
    pad_reflect: "f:8,96,28,28", |a| a.pad_with([(0, 0), (0, 0), (1, 1), (1, 1)], PadMode::Reflect),
        "F.pad(a, (1, 1, 1, 1), 'reflect')";
    pixel_shuffle: "f:4,64,56,56", |a| a.pixel_shuffle(2),
        "F.pixel_shuffle(a, 2)";
    adaptive_pool: "f:8,48,56,56", |a| a.adaptive_avg_pool([5, 5]),
        "F.adaptive_avg_pool2d(a, 5)";
    conv_transposed: "f:4,48,20,20 f:48,32,4,4", |a, b| a.conv_transpose2d(b, None, doubling().padding([1, 1])),
        "F.conv_transpose2d(a, b, stride=2, padding=1)";
    conv3d: "f:1,16,12,24,24 f:24,16,3,3,3", |a, b| a.conv3d(b, None, Default::default()),
        "F.conv3d(a, b)";
    im2col: "f:4,32,28,28", |a| a.im2col([3, 3], conv().padding([1, 1])),
        "F.unfold(a, 3, padding=1)";
    group_norm: "f:8,96,28,28 f:96", |a, b| a.group_norm(8, &b, Some(&b), 1e-5),
        "F.group_norm(a, 8, b, b)";
    index_pairs: "f:1500,700 i700:200000 i700:200000", |a, b, c| a.index(0, [b, c]),
        "a[b, c]";
    scatter_max: "f:1500,700 i700:1500,300 f:1500,300", |a, b, c| updated(a, |a| a.scatter_reduce(1, b, c, ScatterReduction::Max)),
        "a.scatter_reduce(1, b, c, 'amax')";
    one_hot: "i100:5000", |a| a.one_hot(100),
        "F.one_hot(a, 100)";
    leaky_relu: "f:1500,700", |a| a.leaky_relu(0.1),
        "F.leaky_relu(a, 0.1)";
    hardswish: "f:1500,700", |a| a.hardswish(),
        "F.hardswish(a)";
    erfc: "f:1500,700", |a| a.erfc(),
        "a.erfc()";
    lerp: "f:1500,700 f:1500,700", |a, b| a.lerp(b, 0.3),
        "a.lerp(b, 0.3)";
    normalize: "f:1500,700", |a| a.normalize(2.0, 1, 1e-12),
        "F.normalize(a)";
    cdist: "f:500,64 f:400,64", |a, b| a.cdist(b, 2.0),
        "torch.cdist(a, b)";
    median: "f:300,701", |a| a.median(1),
        "a.median(1)[0]";
    cummax: "f:1500,700", |a| a.cummax(1),
        "a.cummax(1)[0]";
    bincount: "i1000:500000", |a| a.bincount(0),
        "a.bincount()";
    unique: "i1000:200000", |a| a.unique().map(|it| it.0),
        "a.unique(return_inverse=True, return_counts=True)[0]";
    rfft: "f:1000,512", |a| a.rfft(1),
        "torch.view_as_real(torch.fft.rfft(a))";
    stft: "f:160000 p:400", |a, b| a.stft(b, StftOptions::default().hop(160)),
        "torch.view_as_real(torch.stft(a, 400, 160, window=b, return_complex=True))";
}

/// The gradient at `x` of the sum of the squares of `y`.
fn grad(x: &Tensor, y: Result<Tensor>) -> Result<Tensor> {
    let gradients = y?.square()?.sum(..)?.backward()?;
    gradients.get(x).cloned().map_or_else(|| x.zeros_like(), Ok)
}

fn updated(mut x: Tensor, update: impl FnOnce(&mut Tensor) -> Result<()>) -> Result<Tensor> {
    update(&mut x).map(|()| x)
}

fn conv() -> Conv2dOptions {
    Conv2dOptions::default()
}

fn doubling() -> ConvTranspose2dOptions {
    ConvTranspose2dOptions::default().stride([2, 2])
}

fn pool() -> Pool2dOptions {
    Pool2dOptions::default()
}

fn attend() -> AttentionOptions<AnyBackend> {
    AttentionOptions::default()
}

fn resample() -> InterpolateOptions {
    InterpolateOptions::default()
}
