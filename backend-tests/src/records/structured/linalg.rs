//! The factorisations. A naive reference for one would be a second implementation of it, so they have no
//! records: `linalg.jsonl` checks them against PyTorch.

use sconce_core::Backend;

use super::Method;

pub(super) fn methods<B: Backend>() -> [(&'static str, Method<B>); 11] {
    [
        ("cholesky", |args| Ok(vec![args.tensor()?.cholesky()?])),
        ("solve", |args| Ok(vec![args.tensor()?.solve(args.tensor()?)?])),
        ("inv", |args| Ok(vec![args.tensor()?.inv()?])),
        ("det", |args| Ok(vec![args.tensor()?.det()?])),
        ("slogdet", |args| Ok(<[_; 2]>::from(args.tensor()?.slogdet()?).into())),
        ("qr", |args| Ok(<[_; 2]>::from(args.tensor()?.qr()?).into())),
        ("svd", |args| Ok(<[_; 3]>::from(args.tensor()?.svd()?).into())),
        ("eigh", |args| Ok(<[_; 2]>::from(args.tensor()?.eigh()?).into())),
        ("lstsq", |args| Ok(vec![args.tensor()?.lstsq(args.tensor()?)?])),
        ("pinv", |args| Ok(vec![args.tensor()?.pinv()?])),
        ("matrix_exp", |args| Ok(vec![args.tensor()?.matrix_exp()?])),
    ]
}
