//! What the text decoders share: their caches, and matrices in half precision.

use sconce::io::Weights;
use sconce::nn::{KvCache, LoadOptions, Module, Param};
use sconce::prelude::*;
use sconce::{AttentionOptions, Error, ErrorKind};

use crate::ModelFiles;
use crate::config::join_heads;

/// Checks that `ids` can follow what `caches` hold, and has `read` add them from that position. If it
/// fails, the caches are as they were.
pub(crate) fn extend<B: Backend>(
    ids: &Tensor<B>,
    caches: &mut [KvCache<B>],
    [layers, max_length]: [usize; 2],
    read: impl FnOnce(usize, usize, &mut [KvCache<B>]) -> Result<Tensor<B>>,
) -> Result<Tensor<B>> {
    let [_, length] = ids.dims().map_err(|error| error.in_op("token ids"))?;
    let start = caches.first().map_or(0, KvCache::len);
    if caches.len() != layers || caches.iter().any(|cache| cache.len() != start) {
        let message = format!("the model needs {layers} caches of one length");
        return Err(Error::new(ErrorKind::InvalidArgument, message));
    }
    let end = start.saturating_add(length);
    if end > max_length {
        let message = format!("{end} tokens are more than the model's {max_length}");
        return Err(Error::new(ErrorKind::Shape, message));
    }
    read(start, length, caches)
        .inspect_err(|_| caches.iter_mut().for_each(|cache| cache.truncate(start)))
}

/// Attention to what a cache holds, in its dtype, with the heads joined again as `F32`.
pub(crate) fn attend<B: Backend>(
    queries: Tensor<B>,
    (keys, values): (Tensor<B>, Tensor<B>),
    options: AttentionOptions<B>,
) -> Result<Tensor<B>> {
    join_heads(queries.cast(keys.dtype())?.attention(keys, values, options)?)?.cast(DType::F32)
}

/// What a `config.json` calls the dtype of its weights.
pub(crate) fn stored_dtype(name: Option<&str>) -> DType {
    match name {
        Some("bfloat16") => DType::BF16,
        Some("float16") => DType::F16,
        _ => DType::F32,
    }
}

/// Gives the matrices of a new model `dtype`, which says what they are loaded as, and what room they
/// will need.
pub(crate) fn set_matrix_dtype<B: Backend>(model: &impl Module<B>, dtype: DType) -> Result<()> {
    if dtype.widened() != DType::F32 {
        let message = format!("a decoder's weights can be F32, F16 or BF16, not {dtype}");
        return Err(Error::new(ErrorKind::DType, message));
    }
    let mut matrices = model.parameters().into_iter().filter(|(_, it)| it.shape().len() == 2);
    matrices.try_for_each(|(_, matrix)| matrix.to_dtype(dtype))
}

/// As in `transformers`, a head of its own in the file outranks a tie in the config.
pub(crate) fn untie_if_apart<B: Backend>(
    head: &mut Param<B>,
    weights: &Weights,
    table: &str,
) -> Result<()> {
    if weights.are_equal(table, "lm_head.weight").is_ok_and(|same| !same) {
        *head = Param::new(head.get()?, "weight");
    }
    Ok(())
}

/// Loads the weights. Without a `dtype`, matrices that are quantised or in half precision stay so. All else
/// becomes `F32`.
pub(crate) fn load<B: Backend>(
    model: &impl Module<B>,
    (files, weights): (&ModelFiles, &Weights),
    dtype: Option<DType>,
    options: LoadOptions,
) -> Result<()> {
    let options = match dtype {
        Some(_) => options.dequantize(true),
        None => options.stored_dtypes(),
    };
    let report = files.load_from(weights, model, options.allow_unused(true))?;
    if let Some(name) = report.unused.first() {
        let config = if files.gguf()?.is_some() { "architecture" } else { "config.json" };
        return Err(files.unsupported(format!("has {name}, which its {config} has no use for")));
    }
    model.parameters().iter().try_for_each(|(_, parameter)| {
        let stays = parameter.shape().len() == 2 && parameter.dtype().widened() == DType::F32;
        if stays { Ok(()) } else { parameter.set(parameter.get()?.cast(DType::F32)?) }
    })
}
