//! The factorisations, on one large matrix and on many small ones. Each computes all of its factors.

use super::rows::{Row, rows};

rows! {
    LINALG, "linalg/";
    cholesky_512: "s:512,512", |a| a.cholesky(),
        "torch.linalg.cholesky(a)";
    cholesky_4x4: "s:10000,4,4", |a| a.cholesky(),
        "torch.linalg.cholesky(a)";
    solve_512: "s:512,512 f:512,512", |a, b| a.solve(b),
        "torch.linalg.solve(a, b)";
    solve_4x4: "s:10000,4,4 f:10000,4,4", |a, b| a.solve(b),
        "torch.linalg.solve(a, b)";
    solve_triangular_512: "s:512,512 f:512,512", |a, b| a.solve_triangular(b, true),
        "torch.linalg.solve_triangular(a, b, upper=True)";
    solve_triangular_4x4: "s:10000,4,4 f:10000,4,4", |a, b| a.solve_triangular(b, true),
        "torch.linalg.solve_triangular(a, b, upper=True)";
    inv_512: "s:512,512", |a| a.inv(),
        "torch.linalg.inv(a)";
    inv_4x4: "s:10000,4,4", |a| a.inv(),
        "torch.linalg.inv(a)";
    slogdet_512: "s:512,512", |a| a.slogdet().map(|it| it.1),
        "torch.linalg.slogdet(a)[1]";
    slogdet_4x4: "s:10000,4,4", |a| a.slogdet().map(|it| it.1),
        "torch.linalg.slogdet(a)[1]";
    qr_512: "s:512,512", |a| a.qr().map(|it| it.1),
        "torch.linalg.qr(a)[1]";
    qr_4x4: "s:10000,4,4", |a| a.qr().map(|it| it.1),
        "torch.linalg.qr(a)[1]";
    svd_512: "s:512,512", |a| a.svd().map(|it| it.1),
        "torch.linalg.svd(a, False)[1]";
    svd_4x4: "s:10000,4,4", |a| a.svd().map(|it| it.1),
        "torch.linalg.svd(a, False)[1]";
    eigh_512: "s:512,512", |a| a.eigh().map(|it| it.0),
        "torch.linalg.eigh(a)[0]";
    eigh_4x4: "s:10000,4,4", |a| a.eigh().map(|it| it.0),
        "torch.linalg.eigh(a)[0]";
    lstsq_512: "s:512,512 f:512,512", |a, b| a.lstsq(b),
        "torch.linalg.lstsq(a, b)[0]";
    lstsq_4x4: "s:10000,4,4 f:10000,4,4", |a, b| a.lstsq(b),
        "torch.linalg.lstsq(a, b)[0]";
    pinv_512: "s:512,512", |a| a.pinv(),
        "torch.linalg.pinv(a)";
    pinv_4x4: "s:10000,4,4", |a| a.pinv(),
        "torch.linalg.pinv(a)";
    matrix_exp_512: "s:512,512", |a| a.matrix_exp(),
        "torch.linalg.matrix_exp(a)";
    matrix_exp_4x4: "s:10000,4,4", |a| a.matrix_exp(),
        "torch.linalg.matrix_exp(a)";
}
