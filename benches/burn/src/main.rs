//! Burn's Flex backend as a peer in Sconce's benchmarks. `../src/worker.rs` gives the protocol.

use std::hint::black_box;
use std::path::Path;
use std::time::Instant;
use std::{fs, io};

use anyhow::{Context, Result, anyhow, bail};
use burn::tensor::{Device, Tensor, TensorData, activation, module};
use safetensors::SafeTensors;

/// Does the work some number of times.
type Repeat = Box<dyn Fn(u32)>;

fn main() -> Result<()> {
    let mut prepared = None;
    for line in io::stdin().lines() {
        match line?.split('\t').collect::<Vec<_>>()[..] {
            ["prepare", _, work, folder] => {
                prepared = Some(prepare(work, Path::new(folder))?);
                println!("ready");
            }
            ["time", _, warm_ups, times] => {
                let (repeat, times) =
                    (prepared.as_ref().context("nothing is prepared")?, times.parse()?);
                repeat(warm_ups.parse()?);
                let start = Instant::now();
                repeat(times);
                println!("{}", start.elapsed().as_secs_f64());
            }
            ref other => bail!("unknown request {other:?}"),
        }
    }
    Ok(())
}

fn prepare(work: &str, folder: &Path) -> Result<Repeat> {
    let bytes = fs::read(folder.join("inputs.safetensors"))?;
    let inputs = SafeTensors::deserialize(&bytes)?;
    macro_rules! timed {
        (|$($x:ident: $rank:literal),+| $work:expr) => {{
            let mut names = ["0", "1"].into_iter();
            $(let $x = input::<$rank>(&inputs, names.next().unwrap_or_default())?;)+
            checked(folder, move || {
                $(let $x = $x.clone();)+
                $work
            })
        }};
    }
    match work {
        "Chain" => timed!(|x: 1| ((x * 0.5).exp() - 1.0).tanh() + 0.3),
        "Add" => timed!(|x: 1, y: 1| x + y),
        "Views" => timed!(|x: 2| x.narrow(0, 8, 32).reshape([16, 128]).transpose()),
        "SumDown" => timed!(|x: 2| x.sum_dim(0)),
        "SumAcross" => timed!(|x: 2| x.sum_dim(1)),
        "TransposeCopy" => timed!(|x: 2| x.transpose().flatten::<1>(0, 1)),
        "Softmax" => timed!(|x: 2| activation::softmax(x, 1)),
        "Linear" => {
            let (x, bias) = (input::<2>(&inputs, "0")?, input(&inputs, "2")?);
            // Burn's layer keeps its weight as `[in, out]`.
            let weight = input::<2>(&inputs, "1")?.transpose();
            let weight = weight.clone().flatten::<1>(0, 1).reshape(weight.dims());
            checked(folder, move || module::linear(x.clone(), weight.clone(), Some(bias.clone())))
        }
        other => bail!("unknown work {other:?}"),
    }
}

fn input<const D: usize>(inputs: &SafeTensors<'_>, name: &str) -> Result<Tensor<D>> {
    let stored = inputs.tensor(name)?;
    let elements: Vec<_> =
        stored.data().as_chunks().0.iter().map(|&it| f32::from_le_bytes(it)).collect();
    Ok(Tensor::from_data(TensorData::new(elements, stored.shape().to_vec()), &Device::flex()))
}

/// Writes the result of `work`, to be checked.
fn checked<const D: usize>(
    folder: &Path,
    work: impl Fn() -> Tensor<D> + 'static,
) -> Result<Repeat> {
    let elements: Vec<f32> = work().try_into_vec_as().map_err(|cause| anyhow!("{cause:?}"))?;
    fs::write(
        folder.join("output"),
        elements.iter().flat_map(|it| it.to_le_bytes()).collect::<Vec<_>>(),
    )?;
    Ok(Box::new(move |times| (0..times).for_each(|_| drop(black_box(work())))))
}
