//! The methods that backends with only host buffers have in common.

/// Inside the `impl Backend` of a [`HostBackend`](crate::HostBackend), defines the methods that
/// compute as calls to this crate. The items of `sconce_core::backend`, and `DType`, `Result` and
/// `Scalar`, must be in scope.
///
/// It leaves out the methods that move or describe a buffer, and `copy_into`, `matmul` and
/// `index_select`, for which an engine may have a kernel as good.
#[macro_export]
macro_rules! host_methods {
    () => {
        fn reuses_storage(_: &Self::Device) -> bool {
            true
        }

        fn host_cells_mut(storage: &mut Self::Storage) -> Option<$crate::__backend::HostSliceMut<'_>> {
            <Self as $crate::HostBackend>::as_host_mut(storage)
        }

        fn fill(_: &Self::Device, dtype: DType, len: usize, value: Scalar) -> Result<Self::Storage> {
            $crate::fill::<Self>(dtype, len, value)
        }

        $crate::host_methods! {
            download(x: View<'_, Self>) -> HostData;
            cast(x: View<'_, Self>, dtype: DType) -> Self::Storage;
            unary(op: UnaryOp, x: View<'_, Self>) -> Self::Storage;
            unary_in_place(op: UnaryOp, x: ViewMut<'_, Self>) -> bool;
            binary(op: BinaryOp, lhs: Operand<'_, Self>, rhs: Operand<'_, Self>) -> Self::Storage;
            binary_in_place(
                op: BinaryOp, x: ViewMut<'_, Self>, side: Side, other: Operand<'_, Self>
            ) -> bool;
            compare(op: CompareOp, lhs: View<'_, Self>, rhs: Operand<'_, Self>) -> Self::Storage;
            select(mask: View<'_, Self>, a: View<'_, Self>, b: View<'_, Self>) -> Self::Storage;
            select_in_place(
                mask: View<'_, Self>, x: ViewMut<'_, Self>, side: Side, other: View<'_, Self>
            ) -> bool;
            reduce(op: ReduceOp, x: View<'_, Self>, axes: usize) -> Self::Storage;
            rows(op: RowOp<'_, Self>, x: View<'_, Self>) -> Option<Self::Storage>;
            rows_in_place(op: RowOp<'_, Self>, x: ViewMut<'_, Self>) -> bool;
            linear(
                x: View<'_, Self>, weight: View<'_, Self>, bias: Option<View<'_, Self>>
            ) -> Option<Self::Storage>;
            conv2d(
                x: View<'_, Self>, weight: View<'_, Self>, bias: Option<View<'_, Self>>,
                sliding: $crate::__backend::Convolution
            ) -> Option<Self::Storage>;
            attention(op: $crate::__backend::Attention<'_, Self>) -> Option<Self::Storage>;
            adam(
                step: $crate::__backend::AdamStep, state: [ViewMut<'_, Self>; 3],
                gradient: View<'_, Self>
            ) -> bool;
            gather(x: View<'_, Self>, axis: usize, indices: View<'_, Self>) -> Self::Storage;
            scatter(
                op: ScatterOp, target: ViewMut<'_, Self>, axis: usize, indices: View<'_, Self>,
                source: View<'_, Self>
            ) -> ();
        }
    };
    ($($method:ident($($argument:ident: $Type:ty),+) -> $Output:ty;)+) => {$(
        fn $method($($argument: $Type),+) -> Result<$Output> {
            $crate::$method($($argument),+)
        }
    )+};
}
