//! Layers load PyTorch's weights under its names, and give its outputs. `make_layers.py` records them.

use sconce::io::Weights;
use sconce::nn::{
    Activation, Conv3d, ConvTranspose1d, ConvTranspose2d, ConvTranspose3d, Forward, GroupNorm, Gru,
    InstanceNorm, Linear, LoadOptions, Lstm, LstmOptions, LstmState, Module, MultiheadAttention,
    Sequential,
};
use sconce::prelude::*;
use sconce::{
    AnyBackend, AttentionOptions, Conv3dOptions, ConvTranspose1dOptions, ConvTranspose2dOptions,
    ErrorKind,
};

use crate::{Device, on_each};

type Any = Tensor<AnyBackend>;

fn file() -> Result<Weights> {
    Weights::open(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/data/layers.safetensors"))
}

pub(super) fn recorded(name: &str, device: &Device) -> Result<Any> {
    file()?.get(name, device)
}

fn check_with<L: Module<AnyBackend>>(
    name: &str,
    layer: L,
    device: &Device,
    run: impl FnOnce(&L, Any) -> Result<Any>,
) -> Result<()> {
    layer.load_weights(&file()?, &LoadOptions::default().prefix(&format!("{name}.weights")))?;
    let found = run(&layer, recorded(&format!("{name}.x"), device)?)?;
    let expected = recorded(&format!("{name}.y"), device)?;
    assert_eq!(found.shape(), expected.shape(), "{name}");
    assert!(found.allclose(&expected, 1e-5, 1e-5)?, "{name} on {device}: {found} for {expected}");
    Ok(())
}

fn check(
    name: &str,
    layer: impl Module<AnyBackend> + Forward<AnyBackend>,
    device: &Device,
) -> Result<()> {
    check_with(name, layer, device, |layer, x| x.apply(layer))
}

#[test]
fn convolutions_and_norms_match() {
    on_each(|device| {
        let options = Conv3dOptions::default().padding([1, 0, 1]).groups(2);
        check("conv3d", Conv3d::new(2, 4, [2, 1, 3], options, device)?, device)?;
        let options = ConvTranspose1dOptions::default().stride(2).output_padding(1);
        check("up1d", ConvTranspose1d::new(2, 3, 3, options, device)?, device)?;
        let options = ConvTranspose2dOptions::default().stride([2, 2]).groups(2);
        check("up2d", ConvTranspose2d::new(4, 6, [2, 3], options, device)?, device)?;
        let layer = ConvTranspose3d::new(2, 1, [2; 3], Default::default(), device)?;
        check("up3d", layer.without_bias(), device)?;
        check("group", GroupNorm::new(2, 4, 1e-5, device)?, device)?;
        check("instance", InstanceNorm::new(3, 1e-5), device)?;
        check("affine", InstanceNorm::affine(3, 1e-5, device)?, device)
    });
}

#[test]
fn a_sequential_and_a_tuple_name_their_layers_by_position() {
    on_each(|device| {
        let layers =
            || Ok((Linear::new(3, 4, device)?, Activation::Elu(0.5), Linear::new(4, 2, device)?));
        check("mlp", layers()?, device)?;
        let (up, elu, down) = Result::<_>::unwrap(layers());
        check("mlp", Sequential::new().with(up).with(elu).with(down), device)
    });
}

#[test]
fn attention_matches_with_stacked_and_separate_projections() {
    on_each(|device| {
        check("own", MultiheadAttention::new(6, 2, device)?, device)?;
        let cross = MultiheadAttention::with_widths(6, 3, [2, 4], device)?.without_bias();
        let real = Tensor::from_array([[true, true, false, false], [true; 4]], device)?;
        let options = AttentionOptions::default().mask(real.reshape([2, 1, 1, 4]));
        check_with("cross", cross, device, |cross, x| {
            cross.forward(x, recorded("cross.k", device), recorded("cross.v", device), options)
        })
    });
}

#[test]
fn a_stacked_bidirectional_lstm_matches() {
    on_each(|device| {
        let lstm = Lstm::new(3, 2, LstmOptions::default().layers(2).bidirectional(true), device)?;
        check_with("lstm", lstm, device, |lstm, x| {
            let (hidden, cell) = (recorded("lstm.hidden", device)?, recorded("lstm.cell", device)?);
            let misfit = LstmState { hidden: x.clone(), cell: cell.clone() };
            assert_eq!(lstm.forward(x.clone(), Some(misfit)).unwrap_err().kind(), ErrorKind::Shape);
            let (output, last) = lstm.forward(x, Some(LstmState { hidden, cell }))?;
            Tensor::cat([output, last.hidden, last.cell].map(|part| part.flatten(0, -1)), 0)
        })
    });
}

#[test]
fn a_stacked_bidirectional_gru_matches() {
    on_each(|device| {
        let gru = Gru::new(3, 2, LstmOptions::default().layers(2).bidirectional(true), device)?;
        check_with("gru", gru, device, |gru, x| {
            let (output, last) = gru.forward(x, Some(recorded("gru.hidden", device)?))?;
            Tensor::cat([output, last].map(|part| part.flatten(0, -1)), 0)
        })
    });
}

#[test]
fn sizes_that_do_not_divide_are_refused() {
    let device = Device::default();
    let errors = [
        GroupNorm::new(3, 4, 1e-5, &device).err(),
        GroupNorm::new(0, 4, 1e-5, &device).err(),
        MultiheadAttention::new(6, 4, &device).err(),
        Lstm::new(3, 0, LstmOptions::default(), &device).err(),
        ConvTranspose1d::new(2, 3, 1, ConvTranspose1dOptions::default().groups(2), &device).err(),
    ];
    assert_eq!(errors.map(|error| error.unwrap().kind()), [ErrorKind::InvalidArgument; 5]);
}
