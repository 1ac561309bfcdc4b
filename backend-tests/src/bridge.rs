//! Checking a backend's conversions to and from its engine's own tensor.

use sconce_core::{Backend, DType, Device, Result, Tensor, s};

/// How to convert, read and change an engine's own tensor `N` of `f32`.
///
/// [`check`](Self::check) shows that a write on either side is never seen on the other.
pub struct Bridge<B: Backend, N> {
    export: fn(Tensor<B>) -> Result<N>,
    import: fn(&N) -> Result<Tensor<B>>,
    read: fn(&N) -> Vec<f32>,
    overwrite: fn(&mut N),
}

type Arrange<B> = fn(Tensor<B>) -> Result<Tensor<B>>;

impl<B: Backend, N> Bridge<B, N> {
    /// - `export` gives a tensor to the engine.
    /// - `import` takes a tensor that the engine goes on holding.
    /// - `read` lists the elements, in row-major order.
    /// - `overwrite` sets every element to -1, in place.
    pub fn new(
        export: fn(Tensor<B>) -> Result<N>,
        import: fn(&N) -> Result<Tensor<B>>,
        read: fn(&N) -> Vec<f32>,
        overwrite: fn(&mut N),
    ) -> Self {
        Self { export, import, read, overwrite }
    }

    /// Tries each layout, with and without other handles.
    ///
    /// # Panics
    ///
    /// If a value is wrong, or a write gets through.
    pub fn check(&self, device: &Device<B>) -> Result<()> {
        let layouts: [(&str, Arrange<B>); 9] = [
            ("dense", Ok),
            ("offset", |x| x.slice(s![1..])),
            ("gaps", |x| x.slice(s![1.., 1..;2])),
            ("transposed", |x| x.transpose(0, 1)),
            ("offset and transposed", |x| x.slice(s![1..])?.transpose(0, 1)),
            ("broadcast", |x| x.slice(s![..1])?.expand([3, 6])),
            ("windows", |x| x.unfold(1, 3, 1)),
            ("scalar", |x| x.slice(s![2, 3])),
            ("empty", |x| x.slice(s![..0])),
        ];
        let parent = || Tensor::arange(0, 24, 1, DType::F32, device)?.reshape([4, 6]);
        for (name, arrange) in layouts {
            let expected = arrange(parent()?)?;
            let values = expected.to_vec::<f32>()?;
            for is_shared in [false, true] {
                let source = parent()?;
                let kept = is_shared.then(|| source.clone());
                let mut native = (self.export)(arrange(source)?)?;
                assert_eq!((self.read)(&native), values, "{name}: exported");

                let (held, changed) = ((self.import)(&native)?, (self.import)(&native)?);
                drop(changed.add(100)?);
                assert_eq!((self.read)(&native), values, "{name}: our write reached the engine");

                (self.overwrite)(&mut native);
                assert_eq!((self.read)(&native), vec![-1.0; values.len()], "{name}: overwritten");
                assert_eq!(
                    (held.shape(), &held.to_vec()?),
                    (expected.shape(), &values),
                    "{name}: imported"
                );
                let is_whole = kept.map(|kept| kept.allclose(parent(), 0.0, 0.0)).transpose()?;
                assert_ne!(is_whole, Some(false), "{name}: the engine's write reached a parent");
            }
        }
        Ok(())
    }
}
